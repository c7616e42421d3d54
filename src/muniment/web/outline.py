"""A shape as an SVG path, north up, with a scale."""

import math
from typing import NamedTuple

import numpy as np
import shapely

WIDTH, HEIGHT, _MARGIN = 320, 220, 30
_METRES_PER_DEGREE = 111_195
_ROUND_LENGTHS = [first * 10**power for power in range(9) for first in (1, 2, 5)]
_LONGEST_BAR = 90


class Outline(NamedTuple):
    """An SVG path, and a scale bar that is `bar` pixels long and stands for `distance`."""

    path: str
    bar: float
    distance: str
    centre: tuple[float, float]
    zoom: float
    """For a map that shows it among its neighbours."""


def outline(wkt: str) -> Outline:
    """Fit a shape, given in degrees, into WIDTH by HEIGHT."""
    shape = shapely.from_wkt(wkt)
    west, south, east, north = shape.bounds
    centre = (west + east) / 2, (south + north) / 2
    metres = np.array([math.cos(math.radians(centre[1])), -1]) * _METRES_PER_DEGREE
    width, height = np.maximum(np.abs([east - west, north - south] * metres), 10)
    scale = min((WIDTH - 2 * _MARGIN) / width, (HEIGHT - 2 * _MARGIN) / height)
    flat = shapely.transform(shape, lambda points: (points - centre) * metres * scale + (WIDTH / 2, HEIGHT / 2 - 6))
    parts = shapely.get_parts(shapely.get_parts(flat.simplify(0.2)))
    areas = [_with_area(part) for part in parts]
    rings = (shapely.get_coordinates(ring).tolist() for ring in shapely.get_rings(areas))
    path = "".join(f"M{' '.join(f'{x:.1f},{y:.1f}' for x, y in ring)}Z" for ring in rings)
    length = max((length for length in _ROUND_LENGTHS if length * scale <= _LONGEST_BAR), default=1)
    distance = f"{length} m" if length < 1000 else f"{length // 1000:,} km"
    zoom = min(18, math.log2(6e6 / max(width, height)))
    return Outline(path=path, bar=round(length * scale, 1), distance=distance, centre=centre, zoom=round(zoom, 1))


def _with_area(part: shapely.Geometry) -> shapely.Geometry:
    """A line becomes a band and a point a dot, so that either can be seen."""
    if part.area:
        return part
    if part.length:
        return part.buffer(2)
    return part.buffer(6)
