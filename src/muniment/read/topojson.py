"""TopoJSON: shapes that share their borders, as numbered arcs, made into GeoJSON features.

GDAL (3.12) is not asked, because it loses records and changes values without an error. It drops every object without a
shape, as 410 of the 3,641 counties in a simplified map of the US are, and every nested collection. It also
retypes properties: an id beyond 64 bits becomes 9223372036854775807, and `true` among numbers becomes 1.
"""

from functools import cache
from itertools import accumulate
from typing import Any

_LEVELS = {"LineString": 0, "MultiLineString": 1, "Polygon": 1, "MultiPolygon": 2}
"""How many lists lie around the list of arcs that makes one line."""
_Point = tuple[float, float]


def is_topology(document: Any) -> bool:
    """Whether a decoded JSON document is TopoJSON."""
    return (
        isinstance(document, dict) and document.get("type") == "Topology" and isinstance(document.get("objects"), dict)
    )


def wrap_lone_shapes(topology: Any) -> None:
    """Make each named object a collection, so that every layer is a list."""
    for name, shape in topology["objects"].items():
        if isinstance(shape, dict) and "geometries" not in shape:
            topology["objects"][name] = {"geometries": [shape]}


def as_features(topology: dict[str, Any], shapes: list[Any]) -> list[Any]:
    """A feature for each shape. One whose arcs are unsound keeps its own text, which a geometry rule refuses."""
    arcs = _Arcs(topology)
    features = []
    for shape in shapes:
        if not isinstance(shape, dict):
            features.append(shape)
            continue
        try:
            geometry = arcs.geometry(shape)
        except (LookupError, TypeError, ValueError, AttributeError):
            geometry = {"unsound": shape.get("arcs")}
        features.append(shape | {"type": "Feature", "geometry": geometry})
    return features


class _Arcs:
    def __init__(self, topology: dict[str, Any]) -> None:
        self._topology = topology
        self._transform = topology.get("transform")
        self._arc = cache(self._decode_arc)

    def geometry(self, shape: dict[str, Any]) -> dict[str, Any] | None:
        kind = shape.get("type")
        if kind is None:
            return None
        if kind == "GeometryCollection":
            return {"type": kind, "geometries": list(filter(None, map(self.geometry, shape["geometries"])))}
        if kind == "Point":
            return {"type": kind, "coordinates": self._placed(_pair(shape["coordinates"]))}
        if kind == "MultiPoint":
            return {"type": kind, "coordinates": [self._placed(_pair(point)) for point in shape["coordinates"]]}
        return {"type": kind, "coordinates": self._lines(shape["arcs"], _LEVELS[kind])}

    def _lines(self, numbers: list[Any], levels: int) -> list[Any]:
        if levels:
            return [self._lines(inner, levels - 1) for inner in numbers]
        line: list[_Point] = []
        for written in numbers:
            number = int(bytes(written))
            if number >= 0:
                points = self._arc(number)
            else:  # -1 is the first arc backwards, -2 the second, and so on
                points = self._arc(~number)[::-1]
            if line:  # an arc starts where the last one ended
                points = points[1:]
            line += points
        return line

    def _decode_arc(self, number: int) -> list[_Point]:
        points = [_pair(point) for point in self._topology["arcs"][number]]
        if self._transform:  # each point is then a step from the one before
            points = list(accumulate(points, lambda at, step: (at[0] + step[0], at[1] + step[1])))
        return [self._placed(point) for point in points]

    def _placed(self, point: _Point) -> _Point:
        if not self._transform:
            return point
        scale, shift = _pair(self._transform["scale"]), _pair(self._transform["translate"])
        return point[0] * scale[0] + shift[0], point[1] * scale[1] + shift[1]


def _pair(written: list[Any]) -> _Point:
    return float(bytes(written[0])), float(bytes(written[1]))
