"""What is recorded of an erasure, and what the API says about one. docs/erasure.md describes it."""

import msgspec

from muniment.model.canonical import Frozen
from muniment.model.captures import Redaction
from muniment.model.decisions.suppressions import Suppressed
from muniment.model.runs import Subject
from muniment.support.errors import counted

OWED = "erasure owed"
"""The topic and the kind of a run that notes an erasure which could not be made yet."""
REDACTED_FILES = "the files of which the store has only a redacted copy"
"""Among what a bundle leaves out. No option encloses them."""


class RedactedCapture(Frozen, frozen=True):
    """What an erasure left of one capture, and of the tables that were made from it."""

    source: str
    number: int
    redaction: Redaction
    replaced: dict[str, str] = msgspec.field(default_factory=dict)
    """For blobs that other tables may share, by `in_part`."""


def in_part(records: str, address: str) -> str:
    """What to call a blob that is aligned with some records. The same bytes may be about others elsewhere."""
    return f"{records} {address}"


class Destroyed(Frozen, frozen=True, omit_defaults=False):
    """How much an erasure destroys."""

    cells: int = 0
    """Counted in each capture that had them."""
    corrections: int = 0
    reasons: int = 0
    documents: int = 0

    def __add__(self, other: "Destroyed") -> "Destroyed":
        return Destroyed(*map(sum, zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)))


class Erasure(Subject, frozen=True, kw_only=True):
    """What an erasure destroys, and what takes its place. It is recorded before any blob goes."""

    reason: str
    suppression: int
    """The run of the suppression. Later releases are redacted for as long as that stands."""
    suppressed: tuple[Suppressed, ...]
    """Those of its entities that no hold protected."""
    entities: tuple[tuple[str, str, str], ...] = ()
    """The kind, jurisdiction and id of those, and of each other entity that the suppression reached."""
    captures: tuple[RedactedCapture, ...] = ()
    replaced: dict[str, str] = msgspec.field(default_factory=dict)
    """For each blob that is destroyed wherever it is named, the address of what is left of it."""
    subjects: tuple[str, ...] = ()
    """The subjects of earlier runs that quote the cells."""
    destroyed: Destroyed = Destroyed()


class Owed(Subject, frozen=True, kw_only=True):
    """Entities whose erasure was asked for, and why they could only be suppressed."""

    suppression: int
    suppressed: tuple[Suppressed, ...]
    why: str


class Mention(Frozen, frozen=True):
    """Somewhere that has the same text as an erased cell, and that the erasure leaves as it is."""

    where: str
    """An entity, a place in a file, or a run."""
    column: str
    same_as: str | None = None
    """The erased column whose text it has."""


class RedactedFile(Frozen, frozen=True):
    """A capture that an erasure replaces with a redacted copy."""

    source: str
    number: int
    """From 1."""
    name: str
    date: str
    address: str
    """Of the original."""
    copies: tuple[str, ...] = ()
    """The addresses of its redacted copies. A file that no reader understands has none."""


class Erased(Frozen, frozen=True, kw_only=True, omit_defaults=False):
    """An erasure, or its plan. It holds none of the erased text."""

    entities: list[str]
    """Those that were named, and that no hold protects."""
    related: int = 0
    """How many others it reaches: the entities that refer to those, or are merged with or split from them."""
    captures: list[RedactedFile] = msgspec.field(default_factory=list)
    destroyed: Destroyed = Destroyed()
    blobs: int = 0
    elsewhere: list[Mention] = msgspec.field(default_factory=list)
    """The first of the other places in which the same text appears."""
    more_elsewhere: int = 0
    deliveries: list[str] = msgspec.field(default_factory=list)
    """What has left the store, and may hold copies."""
    originals: list[str] = msgspec.field(default_factory=list)
    """The project's own files that still hold the cells."""
    owed: list[str] = msgspec.field(default_factory=list)
    """Why all or some of it cannot be done yet."""
    suppression: int | None = None
    """The run that suppressed them. None in a plan."""
    run: int | None = None
    """The run that erased them. None in a plan, and if all of it is owed."""
    receipt: str | None = None
    """The signed receipt's text."""
    receipt_file: str | None = None

    @property
    def in_words(self) -> str:
        """What is destroyed, such as "6 cells in 2 captures, 1 correction"."""
        own = self.destroyed
        typed = {"correction": own.corrections, "reason": own.reasons, "filed document": own.documents}
        cells = f"{counted(own.cells, 'cell')} in {counted(len(self.captures), 'capture')}"
        return ", ".join([cells, *(counted(count, noun) for noun, count in typed.items() if count)])
