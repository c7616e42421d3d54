"""Which one entity a shape lies in: the one that contains a point, or that covers the largest share of a polygon."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from muniment.build.matching.claims_met import ClaimsMet
from muniment.build.matching.found import FOUND, FoundLink, Survivor, as_table, of_one_entity
from muniment.model.periods import Period, joined
from muniment.rules.overlay import Meetings, ShapeOverlay
from muniment.support.columns import texts

_SHAPES = 16_384
"""How many shapes of the larger side are in memory at once."""


def within(shapes: pa.Array, met: ClaimsMet, least: float, survivor: Survivor) -> pa.Table:
    """A table of `found.FOUND`, whose entities are numbers of the rows of `met`. A line lies in nothing."""
    is_polygon = pc.match_substring(shapes, "POLYGON")
    of_points, of_polygons = (pc.indices_nonzero(mask).cast(pa.int64()) for mask in (pc.invert(is_polygon), is_polygon))
    points = ShapeOverlay(shapes.take(of_points))
    containing = defaultdict[int, list[tuple[str, Period]]](list)
    kept = [texts([])]
    for batch in met.batches():
        if len(of_polygons):
            kept.append(batch.value)
        for start in range(0, len(batch.value) if len(of_points) else 0, _SHAPES):
            meetings = points.meet(batch.value[start : start + _SHAPES])
            for point, row in zip(meetings.records.tolist(), (meetings.entities + start).tolist(), strict=True):
                period = Period(batch.since[row].as_py(), batch.until[row].as_py())
                containing[of_points[point].as_py()].append((batch.entity[row].as_py(), period))
    links: list[tuple[FoundLink, Period]] = []
    for record, near in containing.items():
        links += of_one_entity(record, near, _all_are_meant, survivor)

    found = [as_table(links)]
    if len(of_polygons):
        cover = _Cover(ShapeOverlay(pa.concat_arrays(kept)), met.rows, least, survivor)
        for start in range(0, len(of_polygons), _SHAPES):
            records = of_polygons[start : start + _SHAPES]
            found += cover.links(records, shapes.take(records))
    return pa.concat_tables(found)


def _all_are_meant(rows: list[str]) -> list[tuple[str, str | None]]:
    return [(row, None) for row in rows]


class _Cover:
    """The other entities' polygons, through time."""

    def __init__(self, overlay: ShapeOverlay, rows: pa.Table, least: float, survivor: Survivor) -> None:
        self._overlay, self._rows, self._least, self._survivor = overlay, rows, least, survivor

    def links(self, records: pa.Array, shapes: pa.Array) -> Iterator[pa.Table]:
        """Tables of FOUND for some polygons. Most lie in just one other, and take no step of Python."""
        meetings = self._overlay.meet(shapes)
        meetings = Meetings(*(column[~np.isnan(meetings.shares)] for column in meetings))
        alone = np.bincount(meetings.entities, minlength=len(shapes))[meetings.entities] == 1
        chosen = alone & (meetings.shares >= self._least)
        rows = pa.array(meetings.records[chosen])
        shares = pc.dictionary_encode(pa.array(meetings.shares[chosen]))
        written = texts(f"{share:g}" for share in shares.dictionary.to_pylist()).take(shares.indices)
        nothing = pa.nulls(len(rows), pa.string())
        period = (self._rows[name].take(rows) for name in ("since", "until"))
        own = records.take(pa.array(meetings.entities[chosen]))
        yield pa.table([own, rows.cast(pa.string()), written, nothing, nothing, *period], schema=FOUND)

        crowded = defaultdict[int, dict[int, float]](dict)
        shape_of = {}
        for row, index, share, shape in zip(*(column[~alone].tolist() for column in meetings), strict=True):
            crowded[index][row], shape_of[index] = share, shape
        links: list[tuple[FoundLink, Period]] = []
        for index, by_row in crowded.items():
            links += joined(self._through_time(records[index].as_py(), shape_of[index], by_row))
        yield as_table(links)

    def _through_time(self, record: int, shape: Any, shares: dict[int, float]) -> Iterator[tuple[FoundLink, Period]]:
        periods = {row: Period(self._cell("since", row), self._cell("until", row)) for row in shares}
        for period in Period().cut_at(day for own in periods.values() for day in own):
            standing = {row: share for row, share in shares.items() if periods[row].has(period.since)}
            by_entity = defaultdict[str, list[int]](list)
            for row in standing:
                by_entity[self._survivor(str(row))].append(row)
            totals = {entity: self._share(shape, rows, standing) for entity, rows in by_entity.items()}
            largest = max(totals.values(), default=0)
            if not largest or largest < self._least:
                continue
            leading = [entity for entity, total in totals.items() if total == largest]
            for entity in leading:
                row = min(by_entity[entity], key=partial(self._largest_first, standing))
                doubt = "ambiguous" if len(leading) > 1 else None
                yield FoundLink(record, str(row), f"{largest:g}", doubt=doubt), period

    def _largest_first(self, shares: dict[int, float], row: int) -> tuple[float, str]:
        return -shares[row], self._cell("token", row)

    def _share(self, shape: Any, own: list[int], standing: dict[int, float]) -> float:
        """What one entity's polygons cover together, less the ground that newer ones of others have taken."""
        covered = []
        for row in own:
            newer = [other for other in standing if other not in own and self._is_newer(other, row)]
            covered.append((row, [other for other in newer if self._overlay.overlap(row, other)]))
        if len(own) == 1 and not covered[0][1]:
            return standing[own[0]]
        if not shapely.area(shape):
            return 1.0
        return self._overlay.share(shape, covered)

    def _is_newer(self, one: int, other: int) -> bool:
        dates = self._cell("date", one), self._cell("date", other)
        return all(dates) and bool(dates[0] > dates[1])

    def _cell(self, column: str, row: int) -> Any:
        return self._rows[column][row].as_py()
