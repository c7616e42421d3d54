"""Links by place. A point is of the one entity that contains it, and a polygon of each that it covers enough of.

Polygons that stand together and have the same mapped values add their shares, as if the map had been dissolved. Where
a polygon lies over an older one with other values, as a rezoning does, that ground is no longer the older one's.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.build.matching.found import FOUND, FoundLink, Survivor, as_table, of_one_entity
from muniment.build.matching.targets import Targets
from muniment.model.clock import END_OF_TIME
from muniment.model.decisions.records import UnmatchDecision
from muniment.model.periods import Period, joined
from muniment.model.rules import MATCHED
from muniment.model.state import Source
from muniment.resolve.records import KeyHistory, Record, date_of
from muniment.resolve.view import StoreView
from muniment.rules.overlay import Meetings, ShapeOverlay
from muniment.support.columns import texts

_SHAPES = 16_384
"""How many entities' shapes are in memory at once."""


class _Parcel(NamedTuple):
    """An entity's shape for a period, and the polygons that meet it."""

    entity: str
    shape: Any
    period: Period
    shares: dict[int, float]
    """Each record's own."""


class _Saying(NamedTuple):
    """What a polygon says on a day."""

    values: frozenset[tuple[str, ...]]
    date: str


class _Map:
    """What each of a source's polygons says, and when."""

    def __init__(self, view: StoreView, source: Source, records: pa.Table, overlay: ShapeOverlay) -> None:
        self._view = view
        self._source = source
        self._overlay = overlay
        self._keys = records["key"].to_pylist()
        self._origins = records["origin"].to_pylist()
        self._key_history = KeyHistory(
            view.blobs, replace(source, links=None), set(self._keys), source.definition.stated
        )
        self._unmatched = {d.key for d in view.decisions.standing_of(UnmatchDecision) if d.source == source.name}
        self._dates_differ = source.definition.match.effective or not all(table.complete for table in source.tables)
        # One polygon lies over many entities, so each of these is asked the same thing many times.
        self._days = cache(self._find_days)
        self._says = cache(self._find_saying)
        self._ever_says = cache(self._find_all_values)
        self._overlap = cache(overlay.overlap)

    def _find_days(self, record: int) -> set[str]:
        return self._key_history.days(self._keys[record])

    def _find_saying(self, record: int, day: str) -> _Saying | None:
        """Of the rows that have this shape. None if it does not stand on that day."""
        _, standing = self._key_history.in_force(self._keys[record], day) or (0, [])
        rows = [row for row in standing if row.origin(MATCHED) == self._origins[record]]
        if not rows:
            return None
        confirmed = self._source.last_confirmation(day)
        return _Saying(frozenset(map(self._values, rows)), max(date_of(self._source, row, confirmed) for row in rows))

    def _find_all_values(self, record: int) -> set[object]:
        sayings = [self._says(record, day) for day in self._days(record)]
        return {saying.values for saying in sayings if saying}

    def _values(self, row: Record) -> tuple[str, ...]:
        """Two cells in quarantine are the same only if their raw text is."""
        definition = self._source.definition
        values = []
        for field in definition.stated:
            cells = [row.value(field)]
            if row.reason(field):
                cells += [row.raw(slot) for slot in definition.slots(field)]
            values.append("\0".join(cells))
        return tuple(values)

    def bear_on_each_other(self, shares: dict[int, float]) -> bool:
        """Whether some of the polygons over one entity could ever add to each other's shares, or take from them."""
        said = [values for record, share in shares.items() if share < 1 for values in self._ever_says(record)]
        if len(set(said)) < len(said):
            return True
        return bool(self._dates_differ) and any(self._overlap(*pair) for pair in combinations(sorted(shares), 2))

    def links(self, parcel: _Parcel, least: float) -> Iterator[tuple[FoundLink, Period]]:
        """The parcel's links to the polygons that cover at least this share of it, alone or with others alike."""
        days = [day for record in parcel.shares for day in self._days(record)]
        for period in parcel.period.cut_at(days):
            sayings = self._standing(parcel, period.since)
            for group in _groups_alike(parcel.shares, sayings):
                total = self._share(parcel, group, sayings)
                largest = max(parcel.shares[record] for record in group)
                # A sliver adds its share, but attaches only where it takes slivers to reach the threshold.
                needs_slivers = largest < least <= total
                for record in group:
                    own = parcel.shares[record]
                    if own >= least or needs_slivers:
                        own_share = _written(own) if own != total else None
                        yield FoundLink(record, parcel.entity, _written(total), own_share), period

    def _standing(self, parcel: _Parcel, day: str) -> dict[int, _Saying]:
        """What the polygons over a parcel say on a day, without any that a person has taken from it."""
        found = {}
        for record in parcel.shares:
            saying = self._says(record, day)
            if saying and not self._is_taken_from(parcel.entity, self._keys[record], day):
                found[record] = saying
        return found

    def _is_taken_from(self, entity: str, key: str, day: str) -> bool:
        if key not in self._unmatched:
            return False
        return self._view.on(day).decisions.attach(self._source.definition, key, entity) is None

    def _share(self, parcel: _Parcel, group: list[int], sayings: dict[int, _Saying]) -> float:
        """The share of the parcel that a group covers, less the ground that newer polygons have taken."""
        covered = []
        for record in group:
            date = sayings[record].date if record in sayings else END_OF_TIME
            newer = [other for other, saying in sayings.items() if other not in group and saying.date > date]
            over_it = [other for other in newer if self._overlap(*sorted((record, other)))]
            covered.append((record, over_it))
        intact = [parcel.shares[record] for record, over_it in covered if not over_it]
        if 1 in intact or (intact and len(group) == 1):
            return max(intact)
        if not parcel.shape.area:
            return 1.0 if intact else 0.0
        return self._overlay.share(parcel.shape, covered)


def _groups_alike(records: Iterable[int], sayings: dict[int, _Saying]) -> list[list[int]]:
    """The polygons that say the same go together. One that does not stand is a group by itself."""
    groups = defaultdict[object, list[int]](list)
    for record in records:
        if record in sayings:
            groups[sayings[record].values].append(record)
        else:
            groups[record].append(record)
    return list(groups.values())


def by_place(
    view: StoreView, source: Source, records: pa.Table, batches: Iterable[Targets], survivor: Survivor
) -> pa.Table:
    """Link each shape to the entities that it lies on. Returns a table of `found.FOUND`.

    `records` has the `origin`, `key` and `value` of each of the source's shapes.
    """
    via = source.definition.match.via
    assert via
    overlay = ShapeOverlay(records["value"])
    least = via.min_overlap or 0
    # The map's history is read only if some entity lies under several polygons.
    polygons = cache(lambda: _Map(view, source, records, overlay))
    points = defaultdict[int, list[tuple[str, Period]]](list)
    found = [FOUND.empty_table()]
    for batch in _in_pieces(batches):
        met = overlay.meet(batch.value)
        is_point = np.isnan(met.shares)
        for record, row in zip(met.records[is_point].tolist(), met.entities[is_point].tolist(), strict=True):
            points[record].append((batch.entity[row].as_py(), _period_of(batch, row)))
        alone = ~is_point
        if via.matching > 1:
            links: list[tuple[FoundLink, Period]] = []
            for indexes, parcel in _met_by_several(batch, met, polygons):
                links += joined(polygons().links(parcel, least))
                alone[indexes] = False
            found.append(as_table(links))
        found.append(_lone_links(batch, met, alone & (met.shares >= least)))
    of_points: list[tuple[FoundLink, Period]] = []
    for record, containing in points.items():
        of_points += of_one_entity(record, containing, _all_are_meant, survivor)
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
    """The links of the `chosen` meetings, whose shares no other polygon bears on."""
    rows = pa.array(met.entities[chosen])
    nothing = pa.nulls(len(rows), pa.string())
    shares = pc.dictionary_encode(pa.array(met.shares[chosen]))
    written = texts(map(_written, shares.dictionary.to_pylist())).take(shares.indices)
    entity, since, until = (column.take(rows) for column in (batch.entity, batch.since, batch.until))
    return pa.table([pa.array(met.records[chosen]), entity, written, nothing, nothing, since, until], schema=FOUND)


def _met_by_several(batch: Targets, met: Meetings, polygons: Callable[[], _Map]) -> Iterator[tuple[list[int], _Parcel]]:
    """The entities whose polygons bear on each other's shares, each with the indexes of those meetings."""
    is_polygon = ~np.isnan(met.shares)
    crowded = np.bincount(met.entities[is_polygon], minlength=len(batch.entity)) > 1
    chosen = np.flatnonzero(is_polygon & crowded[met.entities])
    by_row = defaultdict[int, list[int]](list)
    for index, row in zip(chosen.tolist(), met.entities[chosen].tolist(), strict=True):
        by_row[row].append(index)
    records, own_shares = met.records.tolist(), met.shares.tolist()
    for row, indexes in by_row.items():
        shares = {records[index]: own_shares[index] for index in indexes}
        if polygons().bear_on_each_other(shares):
            yield indexes, _Parcel(batch.entity[row].as_py(), met.parcels[indexes[0]], _period_of(batch, row), shares)
