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


class ShapeOverlay:
    """The shapes of one source's records, indexed so that entities' shapes can be laid over them."""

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

    def overlap(self, one: int, other: int) -> bool:
        """Whether two of the records have ground in common."""
        return bool(shapely.relate_pattern(self._shapes[one], self._shapes[other], "2********"))

    def share(self, parcel: Any, records: Sequence[tuple[int, Sequence[int]]]) -> float:
        """How much of a parcel some records cover, each without the ground of the others that come with it.

        Ground that two of them cover counts once.
        """
        flat, pieces = geometry.flattened(np.array([parcel])), []
        for record, over_it in records:
            own, *taken = _common(flat, self._flat[[record, *over_it]])
            if taken:
                own = shapely.difference(own, shapely.union_all(taken))
            pieces.append(own)
        return float(np.round(shapely.union_all(pieces).area / flat[0].area, 4))


def _shares(parcels: Any, districts: Any) -> Any:
    return np.round(shapely.area(_common(parcels, districts)) / shapely.area(parcels), 4)


def _common(parcels: Any, districts: Any) -> Any:
    try:
        return shapely.intersection(parcels, districts)
    except shapely.errors.GEOSException:  # projecting can make two very close edges cross
        return shapely.intersection(shapely.make_valid(parcels), shapely.make_valid(districts))
