"""Shapes as SVG paths, north up, with a scale."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import shapely

from muniment.explain.sketches import Sketch, SketchFrame


class Outline(NamedTuple):
    """An SVG path, and a scale bar that is `bar` pixels long and stands for `distance`."""

    path: str
    bar: float
    distance: str
    centre: tuple[float, float]
    zoom: float
    """For a map that shows it among its neighbours."""


class Figure(NamedTuple):
    """A sketch, with an SVG path for each of its layers."""

    sketch: Sketch
    paths: list[str]


def outline(wkt: str) -> Outline:
    """Fit a shape, given in degrees, into a sketch's frame."""
    shape = shapely.from_wkt(wkt)
    frame = SketchFrame([shape])
    zoom = min(18, math.log2(6e6 / frame.longest_side))
    path = _path(frame.polygons(shape))
    return Outline(path=path, bar=frame.bar, distance=frame.distance, centre=frame.centre, zoom=round(zoom, 1))


def figures(sketches: Sequence[Sketch]) -> list[Figure]:
    """Sketches as a page draws them."""
    return [Figure(sketch, [_path(layer.polygons) for layer in sketch.layers]) for sketch in sketches]


def _path(polygons: Sequence[shapely.Polygon]) -> str:
    rings = (ring.coords for polygon in polygons for ring in shapely.get_rings(polygon))
    return "".join(f"M{' '.join(f'{x:.1f},{y:.1f}' for x, y in ring)}Z" for ring in rings)
