"""A seal: a commitment to rows, of which some can be shown without the others. docs/seals.md is the specification."""

from typing import Literal

from muniment.model.canonical import Frozen
from muniment.model.names import MAIN
from muniment.model.runs import Subject

SEAL = "seal"
"""The topic of a run that seals what was stored without a suitable seal."""
KEY, ENTITY = "(record key)", "(record entity)"
Groups = tuple[tuple[str, ...], ...]
"""The names of columns, in the groups that are disclosed together."""


class Seal(Frozen, frozen=True):
    """Where a seal is stored. `step` names what was sealed, and in which groups."""

    step: str
    address: str
    """Of its `SealHeader`."""
    secrets: str

    @property
    def blobs(self) -> tuple[str, str]:
        """The addresses of its two blobs."""
        return self.address, self.secrets


class SealSubject(Frozen, frozen=True):
    """What a seal's rows are: a capture's `records`, the `rows` of a rule's table, or a decision's `corrections`."""

    kind: Literal["records", "rows", "corrections"]
    of: str
    """The address of the capture or the table, or the decision's act."""
    source: str | None = None
    reader: str | None = None
    published: str | None = None
    occurrence: int = 0
    entity_kind: str = MAIN
    """Of the entities that its records or corrections name."""


class SealGroup(Frozen, frozen=True):
    """Some columns, and the root of the tree over their cells."""

    columns: tuple[str, ...]
    root: str


class SealHeader(Frozen, frozen=True):
    """The part of a seal that anyone may see."""

    subject: SealSubject
    rows: int
    groups: tuple[SealGroup, ...]

    @property
    def columns(self) -> Groups:
        """The columns of each group."""
        return tuple(group.columns for group in self.groups)


class Sealing(Subject, frozen=True):
    """Seals that were made when a bundle first needed them."""

    seals: tuple[Seal, ...]
    captures: tuple[tuple[str, int], ...]
    """Those that they are of, each by its source and number. A purge of any one removes these seals."""


class OpenedRow(Frozen, frozen=True, omit_defaults=False):
    """One row's cells in one group, with the salt that makes them a leaf of that group's tree."""

    group: int
    index: int
    position: int
    salt: str
    cells: tuple[str, ...]


class SealPath(Frozen, frozen=True, omit_defaults=False):
    """The hashes that lead from the opened rows of a group to its root."""

    group: int
    path: tuple[str, ...]
