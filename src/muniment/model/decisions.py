"""Decisions: a person's recorded acts. Each is a blob, so that its reason and values stay out of the ledger."""

from hashlib import sha256
from typing import Literal

from muniment.model import tokens
from muniment.model.canonical import Frozen, version_of
from muniment.model.runs import Named

Kind = Literal[
    "accept",
    "withdraw",
    "correct",
    "match",
    "unmatch",
    "merge",
    "split",
    "revert",
    "retain",
    "approve",
    "hold",
    "dismiss",
]


WAS, NOW = "\0was", "\0now"
"""In the reason for a lapse, where the value that was corrected goes, and the one that took its place."""


def digest(*texts: str) -> str:
    return sha256(tokens.encode(texts)).hexdigest()[:32]


class Said(Frozen, frozen=True):
    """What the sources said of a field when it was corrected. It holds digests, since a decision outlives a purge."""

    value: str | None = None
    source: str | None = None
    raw: str | None = None
    keys: tuple[tuple[str, str], ...] = ()
    """Each source and key whose record named the entity."""


class Correction(Frozen, frozen=True):
    jurisdiction: str
    entity: str
    field: str
    value: str
    said: Said
    line: int | None = None
    """Its line in the table of corrections that it came from."""
    unit: str | None = None


class Decision(Frozen, frozen=True):
    kind: Kind
    reason: str
    run: int = 0
    run_id: str = ""
    actor: str = ""
    time: str = ""
    source: str | None = None
    captures: tuple[int, ...] = ()
    partial: bool = False
    key: str | None = None
    jurisdiction: str | None = None
    entity: str | None = None
    successors: tuple[str, ...] = ()
    effective: str | None = None
    reverts: int | None = None
    years: int | None = None
    corrections: tuple[Correction, ...] = ()
    evidence: tuple[Named, ...] = ()
    act: str | None = None
    """For corrections, the hash of what was decided, without who or when."""
    occurrence: int = 0
    plan: str | None = None
    target: str | None = None
    delivery: int | None = None

    def measure_act(self) -> str:
        rows = [(item.jurisdiction, item.entity, item.field, item.value) for item in self.corrections]
        return version_of(self.reason, [file.address for file in self.evidence], rows)

    def token(self, number: int) -> str:
        """Of its correction with this number, from 1."""
        item, act = self.corrections[number - 1], str(self.act)
        context = tokens.correction_context(act, self.occurrence, item.field)
        return tokens.make(tokens.prefix_of(act), number, context, (item.jurisdiction, item.entity, item.value), "c")


class Review(Frozen, frozen=True):
    """What a later run found about a correction (`number` from 1) or another decision (`number` 0)."""

    decision: int
    number: int
    run: int
    lapsed: str | None = None
    """Why it lapsed. It still applies to dates before `date`."""
    date: str | None = None
    """It may be still to come."""
    capture: tuple[str, int] | None = None
    """The capture that made it lapse, for good unless that is withdrawn. Any other lapse ends with its cause."""
    said: Said | None = None
    """The same raw text, as a repaired rule now reads it."""
    since: str | None = None
    """It does not apply before this day, when a matched key named another entity or another record led."""
