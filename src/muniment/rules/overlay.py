"""Matching by place: which entities a polygon overlaps, and by how much; and which contain a point."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import shapely

from muniment.rules import geometry


class Meetings(NamedTuple):
    """Arrays with an item for each pair that meets, in the order of the entities."""

    records: Any
    entities: Any
    shares: Any
    """Of the entity's area; NaN for a point."""
    parcels: Any
    """The entity's shape."""


class Overlay:
    def __init__(self, records: pa.Array) -> None:
        self._shapes = geometry.read(records)
        self._dimensions = shapely.get_dimensions(self._shapes)
        self._tree = shapely.STRtree(self._shapes)
        self._flat = geometry.flattened(self._shapes)
        shapely.prepare(self._shapes[self._dimensions == 2])

    def meet(self, shapes: pa.Array) -> Meetings:
        """Indexes into the records, and into these shapes of entities. A line meets nothing."""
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
        kept = ~polygon | (shares > 0)
        return Meetings(record[kept], entity[kept], shares[kept], parcels[entity[kept]])

    def shares_together(self, parcels: Sequence[Any], groups: Sequence[Sequence[int]]) -> list[float]:
        """How much of each parcel a group of records covers. Ground that two of them cover counts once."""
        flat = shapely.make_valid(geometry.flattened(np.array(parcels, dtype=object)))
        owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        pieces = _common(flat[owners], self._flat[np.concatenate(groups)])
        starts = np.flatnonzero(np.diff(owners)) + 1
        covered = [shapely.union_all(own) for own in np.split(pieces, starts)]
        shares: list[float] = np.round(shapely.area(covered) / shapely.area(flat), 4).tolist()
        return shares


def _shares(parcels: Any, districts: Any) -> Any:
    return np.round(shapely.area(_common(parcels, districts)) / shapely.area(parcels), 4)


def _common(parcels: Any, districts: Any) -> Any:
    try:
        return shapely.intersection(parcels, districts)
    except shapely.errors.GEOSException:  # projecting can make two very close edges cross
        return shapely.intersection(shapely.make_valid(parcels), shapely.make_valid(districts))
