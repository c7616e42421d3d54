"""Esri JSON shapes. Its rings are one flat list: a clockwise ring is a shell, and any other a hole in one."""

import math
from collections.abc import Sequence
from typing import Any

import shapely

from muniment.support.columns import RefusedError


def shape_of(given: dict[str, Any]) -> Any:
    """A Shapely shape from an Esri one. Raises RefusedError for curves, and for coordinates that are no numbers."""
    if "curveRings" in given or "curvePaths" in given:
        raise RefusedError("it has true curves; fetch it without returnTrueCurves")
    if "rings" in given:
        return _polygons([ring for ring in map(_points, given["rings"]) if len(set(ring)) >= 3])
    if "paths" in given:
        return shapely.MultiLineString([path for path in map(_points, given["paths"]) if len(path) >= 2])
    if "points" in given:
        points = _points(given["points"])
    else:
        points = _points([(given["x"], given.get("y"))])
    if len(points) == 1:
        return shapely.Point(points[0])
    return shapely.MultiPoint(points)


def _points(written: Sequence[Sequence[Any]]) -> list[tuple[float, float]]:
    points = [(float(point[0]), float(point[1])) for point in written if point[0] is not None]
    if all(math.isnan(x) for x, _ in points):
        return []
    if not all(math.isfinite(x + y) for x, y in points):
        raise RefusedError("a coordinate is not a number")
    return points


def _polygons(rings: list[list[tuple[float, float]]]) -> Any:
    if len(rings) == 1:
        return shapely.polygons(rings[0])
    areas = [shapely.Polygon(ring) for ring in rings]
    shells = sorted((area for area in areas if not area.exterior.is_ccw), key=lambda area: area.area)
    holes: list[list[Any]] = [[] for _ in shells]
    for area in areas:
        if not area.exterior.is_ccw:
            continue
        around = _shell_around(area, shells)
        if around is None:  # a hole in nothing is a shell that was wound the wrong way
            shells.append(area)
            holes.append([])
        else:
            holes[around].append(area.exterior)
    return shapely.MultiPolygon(
        [shapely.Polygon(shell.exterior, inner) for shell, inner in zip(shells, holes, strict=True)]
    )


def _shell_around(hole: Any, shells: list[Any]) -> int | None:
    """The index of the first shell that a hole lies in."""
    inside = hole.representative_point()
    for index, shell in enumerate(shells):
        if shell.area > hole.area and shell.intersects(inside):
            return index
    return None
