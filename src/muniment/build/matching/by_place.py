"""Links by place. A point is of the one entity that contains it, and a polygon of each that it covers enough of.

Polygons that stand together and have the same mapped values add their shares, as if the map had been dissolved.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.build.matching.found import FOUND, Found, Survivor, as_table, of_one_entity
from muniment.build.matching.targets import Targets
from muniment.columns import texts
from muniment.model.periods import Period, joined
from muniment.model.rules import MATCHED
from muniment.model.state import Source
from muniment.resolve.moment import Moment
from muniment.resolve.records import Record, Trail
from muniment.rules.overlay import Meetings, Overlay

_SHAPES = 16_384
"""How many entities' shapes are in memory at once."""


class _Pool(NamedTuple):
    """Polygons that cover parts of one entity for a period, and say the same of it. Most are alone."""

    entity: str
    parcel: Any
    period: Period
    shares: dict[int, float]
    """Each record's own."""


class _Map:
    """What each of a source's polygons says, and when."""

    def __init__(self, moment: Moment, source: Source, records: pa.Table) -> None:
        self._moment, self._definition = moment, source.definition
        self._keys, self._origins = records["key"].to_pylist(), records["origin"].to_pylist()
        self._trail = Trail(moment.blobs, replace(source, links=None), set(self._keys), source.definition.stated)
        self._unmatched = {d.key for d in moment.decisions.standing if d.kind == "unmatch" and d.source == source.name}
        self.days, self.says = cache(self._days), cache(self._says)
        self.ever_says = cache(lambda record: {self.says(record, day) for day in self.days(record)} - {None})

    def _days(self, record: int) -> set[str]:
        return self._trail.days(self._keys[record])

    def _says(self, record: int, day: str) -> frozenset[tuple[str, ...]] | None:
        """The values of the rows that have this shape, or None if it does not stand on that day."""
        _, rows = self._trail.in_force(self._keys[record], day) or (0, [])
        return frozenset(self._values(row) for row in rows if row.origin(MATCHED) == self._origins[record]) or None

    def _values(self, row: Record) -> tuple[str, ...]:
        """Two cells in quarantine are the same only if their raw text is."""
        values = []
        for field in self._definition.stated:
            raw = map(row.raw, self._definition.slots(field)) if row.reason(field) else ()
            values.append("\0".join([row.value(field), *raw]))
        return tuple(values)

    def is_detached(self, record: int, entity: str, day: str) -> bool:
        key = self._keys[record]
        return key in self._unmatched and not self._moment.on(day).decisions.attach(self._definition, key, entity)


def by_place(
    moment: Moment, source: Source, records: pa.Table, batches: Iterable[Targets], survivor: Survivor
) -> pa.Table:
    """A table of `found.FOUND`. `records` has the `origin`, `key` and `value` of each of the source's shapes."""
    via = source.definition.match.via
    assert via
    overlay, least = Overlay(records["value"]), via.min_overlap or 0
    polygons = cache(lambda: _Map(moment, source, records))
    points = defaultdict[int, list[tuple[str, Period]]](list)
    found = [FOUND.empty_table()]
    for batch in _in_pieces(batches):
        met = overlay.meet(batch.value)
        is_point = np.isnan(met.shares)
        for record, row in zip(met.records[is_point].tolist(), met.entities[is_point].tolist(), strict=True):
            points[record].append((batch.entity[row].as_py(), _period_of(batch, row)))
        alone = ~is_point
        if via.matching > 1:
            pools, pooled = _pools(polygons, batch, met)
            found.append(as_table(joined(_pooled_links(overlay, pools, least))))
            alone[pooled] = False
        found.append(_lone_links(batch, met, alone & (met.shares >= least)))
    of_points = (link for item in points.items() for link in of_one_entity(*item, _all_are_meant, survivor))
    return pa.concat_tables([*found, as_table(of_points)])


def _all_are_meant(entities: list[str]) -> list[tuple[str, str | None]]:
    return [(entity, None) for entity in entities]


def _in_pieces(batches: Iterable[Targets]) -> Iterator[Targets]:
    for batch in batches:
        for start in range(0, len(batch.entity), _SHAPES):
            yield Targets(*(column[start : start + _SHAPES] for column in batch))


def _period_of(batch: Targets, row: int) -> Period:
    return Period(batch.since[row].as_py(), batch.until[row].as_py())


def _written(share: float) -> str:
    return f"{share:g}"


def _lone_links(batch: Targets, met: Meetings, chosen: Any) -> pa.Table:
    rows, nothing = pa.array(met.entities[chosen]), pa.nulls(int(chosen.sum()), pa.string())
    shares = pc.dictionary_encode(pa.array(met.shares[chosen]))
    written = texts(map(_written, shares.dictionary.to_pylist())).take(shares.indices)
    entity, since, until = (column.take(rows) for column in (batch.entity, batch.since, batch.until))
    return pa.table([pa.array(met.records[chosen]), entity, written, nothing, nothing, since, until], schema=FOUND)


def _pools(polygons: Callable[[], _Map], batch: Targets, met: Meetings) -> tuple[list[_Pool], list[int]]:
    """For the entities that two polygons with the same values cover parts of; and which meetings those stand for."""
    partial = np.flatnonzero(met.shares < 1)
    records, by_row = met.records.tolist(), defaultdict[int, list[int]](list)
    for index, row in zip(partial.tolist(), met.entities[partial].tolist(), strict=True):
        by_row[row].append(index)
    pools: list[_Pool] = []
    pooled: list[int] = []
    for row, indexes in by_row.items():
        said = [values for index in indexes for values in polygons().ever_says(records[index])] if indexes[1:] else []
        if len(set(said)) < len(said):
            shares = {records[index]: float(met.shares[index]) for index in indexes}
            whole = _Pool(batch.entity[row].as_py(), met.parcels[indexes[0]], _period_of(batch, row), shares)
            pools += _through_time(polygons(), whole)
            pooled += indexes
    return pools, pooled


def _through_time(polygons: _Map, whole: _Pool) -> Iterator[_Pool]:
    for period in whole.period.cut_at(day for record in whole.shares for day in polygons.days(record)):
        groups = defaultdict[object, dict[int, float]](dict)
        for record, share in whole.shares.items():
            said = polygons.says(record, period.since)
            joins = said and not polygons.is_detached(record, whole.entity, period.since)
            groups[said if joins else record][record] = share
        yield from (whole._replace(period=period, shares=shares) for shares in groups.values())


def _pooled_links(overlay: Overlay, pools: list[_Pool], least: float) -> Iterator[tuple[Found, Period]]:
    several = [pool for pool in pools if len(pool.shares) > 1]
    parcels, groups = [pool.parcel for pool in several], [list(pool.shares) for pool in several]
    totals = iter(overlay.shares_together(parcels, groups) if several else ())
    for pool in pools:
        largest = max(pool.shares.values())
        total = next(totals) if len(pool.shares) > 1 else largest
        for record, share in pool.shares.items():
            # A sliver adds its share, but attaches only where it takes slivers to reach the threshold.
            if share >= least or largest < least <= total:
                own = _written(share) if share != total else None
                yield Found(record, pool.entity, _written(total), own), pool.period
