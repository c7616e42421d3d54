"""Matching by place. A polygon attaches to each entity that it overlaps enough; a point to the one that contains it."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import shapely

from muniment.rules import geometry


class Meetings(NamedTuple):
    records: list[int]
    entities: list[int]
    shares: list[float | None]
    """Of the entity's area; None for a point."""


class Overlay:
    def __init__(self, records: pa.Array, min_overlap: float) -> None:
        self._shapes, self._least = geometry.read(records), min_overlap
        self._dimensions = shapely.get_dimensions(self._shapes)
        self._tree = shapely.STRtree(self._shapes)
        self._flat = geometry.flattened(self._shapes)
        shapely.prepare(self._shapes[self._dimensions == 2])

    def meet(self, shapes: pa.Array) -> Meetings:
        """Indexes into the records, and into these shapes of entities."""
        parcels = geometry.read(shapes)
        entity, record = self._tree.query(parcels)
        touching = shapely.intersects(self._shapes[record], parcels[entity]) & (self._dimensions[record] != 1)
        entity, record = entity[touching], record[touching]
        polygon = self._dimensions[record] == 2
        shares = np.where(polygon, 1.0, np.nan)
        # Most parcels lie wholly inside one district, which is far quicker to show than to measure.
        split = polygon & (shapely.get_dimensions(parcels[entity]) == 2)
        split[split] = ~shapely.covers(self._shapes[record[split]], parcels[entity[split]])
        shares[split] = _shares(geometry.flattened(parcels[entity[split]]), self._flat[record[split]])
        kept = ~polygon | ((shares >= self._least) & (shares > 0))
        found = [None if share != share else share for share in shares[kept].tolist()]
        return Meetings(record[kept].tolist(), entity[kept].tolist(), found)


def _shares(parcels: Any, districts: Any) -> Any:
    try:
        common = shapely.intersection(parcels, districts)
    except shapely.errors.GEOSException:  # projecting can make two very close edges cross
        common = shapely.intersection(shapely.make_valid(parcels), shapely.make_valid(districts))
    return np.round(shapely.area(common) / shapely.area(parcels), 4)
