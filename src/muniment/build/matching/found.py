"""What both ways of matching find, and how a point or an address, which is of one entity, comes to be in doubt."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import pyarrow as pa

from muniment.model.periods import Period, joined
from muniment.resolve.links import LINKS

T = TypeVar("T")
FOUND = LINKS.remove(0).set(0, pa.field("record", pa.int64()))
"""Links, with the index of their record in place of its origin and key."""
Survivor = Callable[[str], str]
"""The id that answers for an entity, after the merges that hold on every day."""


class FoundLink(NamedTuple):
    """A record's link to an entity. `own_share` is given only where other polygons add to its `share`."""

    record: int
    entity: str
    share: str | None = None
    own_share: str | None = None
    doubt: str | None = None


def as_table(links: Iterable[tuple[FoundLink, Period]]) -> pa.Table:
    """The links as a table of FOUND."""
    rows = [(*link, *period) for link, period in links]
    if not rows:
        return FOUND.empty_table()
    columns = zip(*rows, strict=True)
    return pa.table([pa.array(column, kind) for column, kind in zip(columns, FOUND.types, strict=True)], schema=FOUND)


def of_one_entity(
    record: int,
    near: Sequence[tuple[T, Period]],
    judge: Callable[[list[T]], list[tuple[str, str | None]]],
    survivor: Survivor,
) -> Iterator[tuple[FoundLink, Period]]:
    """A record's links through time. Given what is `near` it on a day, `judge` gives entities, each with any doubt."""
    parts = []
    for period in Period().cut_at(day for _, own in near for day in own):
        meant = judge([item for item, own in near if own.has(period.since)])
        several = len({survivor(entity) for entity, _ in meant}) > 1
        for entity, doubt in meant:
            parts.append((FoundLink(record, entity, doubt="ambiguous" if several else doubt), period))
    return joined(parts)
