"""What is recorded of purges, and of the keys that sign the ledger."""

from typing import Literal

import msgspec

from muniment.model.runs import Subject

PURGE, KEYS = "purge", "key"
PURGE_BEGUN, PURGE_DONE = "purge", "purge done"
ERASURE_BEGUN, ERASURE_DONE = "erasure", "erasure done"
"""These runs have the topic PURGE too, since they also remove blobs while no other run may commit."""
REMOVAL_DONE = (PURGE_DONE, ERASURE_DONE)


class Purge(Subject, frozen=True):
    """What a purge removes, and why. It is recorded before any blob goes."""

    captures: tuple[tuple[str, int], ...]
    """Each one's source and number."""
    reason: str
    links: tuple[str, ...] = ()
    """The tables of matches that were made against them."""
    subjects: tuple[str, ...] = ()
    """The subjects of earlier runs that quote them."""
    replies: dict[str, dict[str, str]] = msgspec.field(default_factory=dict)
    """For each source, its geocoders' replies without those that only these captures asked for."""


class Swept(Subject, frozen=True):
    """How many blobs a purge or an erasure removed, and how many it could not."""

    removed: int
    remaining: int
    receipt: str | None = None
    """Of an erasure."""


class KeyChange(Subject, frozen=True):
    """Its signer vouches for the key, and so for the runs that it has signed. A retired key may sign no more."""

    change: Literal["add", "retire"]
    key: str
    reason: str
