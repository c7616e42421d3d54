"""What the API returns to someone who is looking around: search, evidence, health and maps."""

from typing import Literal

from muniment.model.answers import Answer, Conflicts, Quarantine
from muniment.model.reports import Pending

ShadeBy = Literal["value", "source", "disagreement"]
_NEAR = 6


class Hit(Answer, frozen=True):
    """An entity that a search found, with its street address."""

    entity: str
    address: str | None
    kind: str | None = None
    """Of the entity. None in a store that has only one kind."""
    near: bool = False
    """The text is not its whole id or address, so it may be another entity than the one that was meant."""
    retired: Literal["merged", "split"] | None = None


class Searched(Answer, frozen=True):
    """Where a search looked in one kind: the ids of its `entities`, and the `field` that some are `addressed` by."""

    kind: str | None
    entities: int
    field: str | None
    addressed: int


class Hits(Answer, frozen=True):
    """The results of a search. All are counted, however few are listed."""

    count: int
    hits: list[Hit]
    exact: bool = False
    """The text is the whole id, address or token of the first, and of no other that stands."""
    token: str | None = None
    searched: list[Searched] = []
    """Given only if nothing was found."""


class Arrival(Answer, frozen=True, kw_only=True):
    """A release that a run brought. It is SOURCE#NUMBER."""

    source: str
    number: int
    name: str
    address: str
    held_because: list[str]
    """Empty unless that run held it."""
    values_stand: bool
    """Only the end of the keys that it lacks was held."""
    status: str
    """Today's."""
    advice: str | None
    """What to do, if it is still held."""
    follows_another: bool
    comparable: bool


class ExcerptCell(Answer, frozen=True):
    """A published cell, and whether the claim `used` it, or it is a `key` that tells its record or its entity."""

    column: str
    text: str
    used: bool
    key: bool


class Neighbour(Answer, frozen=True):
    """The record just before or after the one that is shown."""

    number: int
    cells: list[str]


class Excerpt(Answer, frozen=True):
    """A record as it was published."""

    reader: str
    number: int
    cells: list[ExcerptCell]
    neighbours: list[Neighbour]
    box: str | None
    """For a passage of a PDF."""

    @property
    def near(self) -> dict[int, ExcerptCell]:
        """The cells that were used, the key, and as many beside them as fit a page."""
        used = [n for n, cell in enumerate(self.cells) if cell.used] or [0]

        def distance(n: int) -> int:
            if self.cells[n].key:
                return 0
            return min(abs(n - other) for other in used)

        needed = sum(cell.used or cell.key for cell in self.cells)
        nearest = sorted(range(len(self.cells)), key=distance)[: max(_NEAR, needed + 1)]
        return {n: self.cells[n] for n in sorted(nearest)}


class Excerpts(Answer, frozen=True):
    """The published record behind a claim, and the row of any table that it was looked up in."""

    record: Excerpt | None
    looked_up: Excerpt | None
    misquoted: list[str] = []


class FieldHealth(Answer, frozen=True):
    """How many entities have a value for a field."""

    field: str
    required: bool
    populated: int


class KindHealth(Answer, frozen=True):
    """How many entities a kind has, and how many of them have a value for each field."""

    kind: str
    entities: int
    fields: list[FieldHealth]


class SourceHealth(Answer, frozen=True):
    """A source's size, age and completeness."""

    source: str
    jurisdiction: str
    records: int
    captures: int
    latest: str | None
    completeness: dict[str, float | None]
    """For each of its fields, the share of the records in its standing captures that give a value."""


class Health(Answer, frozen=True):
    """The whole store at a glance."""

    entities: int
    fields: list[FieldHealth]
    sources: list[SourceHealth]
    pending: Pending
    quarantine: Quarantine
    conflicts: Conflicts
    kinds: list[KindHealth] = []
    """Every kind that is covered. `entities` and `fields` are those of the first."""


class Shade(Answer, frozen=True):
    """One entry of a map's legend, and how many entities have it."""

    label: str
    entities: int


class Legend(Answer, frozen=True):
    """How a map of one field is shaded."""

    field: str
    by: ShadeBy
    ordered: bool
    shades: list[Shade]
    """An entity's shade is its place in this list."""
    without: int
    """How many have a shape and no value."""
