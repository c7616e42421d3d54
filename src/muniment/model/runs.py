"""A run: one entry of the ledger. It holds names and digests only, so that evidence can be destroyed without it."""

import msgspec

from muniment.model.canonical import Frozen, version_of

STATE = "state"
"""The topic of the runs that change what the store says."""
REVISION, EVERYWHERE = "revision", "*"
"""What `previous` calls a run that has `revised`, and what that holds if the change is not of one jurisdiction."""
CLOCK = "clock"
"""What `previous` calls a run that has `rewinds`."""


class Named(Frozen, frozen=True):
    """An address, with a name for people."""

    name: str
    address: str


class Subject(Frozen, frozen=True, kw_only=True):
    """What a run records, if not a new state."""

    blobs: tuple[str, ...] = ()
    """Whatever else it keeps in the store."""


class Run(Frozen, frozen=True):
    """Who did what and when, and the address of the `state` that it left."""

    format: int
    store: str
    id: str
    position: int
    """From 1. Its leaf index in the Merkle log is one less."""
    kind: str
    actor: str
    time: str
    software: dict[str, str]
    state: str
    signer: str
    """The verifier key that signs its checkpoint."""
    sources: tuple[str, ...] = ()
    """The sources that it changed."""
    captures: tuple[Named, ...] = ()
    rules: tuple[Named, ...] = ()
    """Each with its version or, if it may name someone, with `salted` of that."""
    secret: str | None = None
    """The address of the random bytes from which those rules' salts are made."""
    decisions: tuple[str, ...] = ()
    seals: tuple[str, ...] = ()
    revised: tuple[str, ...] = ()
    """The jurisdictions in which the state before it holds a claim or a match that its own lacks."""
    topic: str = STATE
    subject: str | None = None
    """For any other topic, the address of what the run records: a delivery, a plan."""
    previous: dict[str, int] = msgspec.field(default_factory=dict)
    """The last earlier run of each topic, so that a reader can step over all the others."""
    rewinds: bool = False
    """The run before it was dated ahead of this one's clock. No earlier run is taken to be later than this one."""

    @property
    def latest(self) -> dict[str, int]:
        """The `previous` of the next run."""
        topics = [self.topic]
        if self.revised:
            topics.append(REVISION)
        if self.rewinds:
            topics.append(CLOCK)
        return self.previous | dict.fromkeys(topics, self.position)


def salt_of(secret: bytes, version: str) -> str:
    """A rule's salt in one run. It tells nothing of any other rule's."""
    return version_of(secret.hex(), version)


def salted(secret: bytes, version: str) -> str:
    """What a run lists in place of a version. Its entry goes into every bundle, where that would confirm a guess."""
    return version_of(salt_of(secret, version), version)
