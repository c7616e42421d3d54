"""One pass over a GML file, to settle which of a feature's shapes is its `geometry`, and in which systems they are.

A parcel often has a label's point beside its outline, and GDAL would keep whichever comes last. So the lesser shapes
are cut out, and each leaves a ticket, which GDAL reads as an ordinary attribute. A property is lesser, in all features
of a type, if any of them has it beside a better one: one called `geometry`, else a polygon, else a line.

GDAL would also stop at a shape that it cannot read, or else drop its feature. Such a shape gives way to a stand-in.
"""

import mmap
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

_RANKS = {
    **dict.fromkeys(("Point", "MultiPoint"), 0),
    **dict.fromkeys(("LineString", "MultiLineString", "Curve", "MultiCurve", "CompositeCurve", "OrientableCurve"), 1),
    **dict.fromkeys(("Polygon", "MultiPolygon", "Surface", "MultiSurface", "CompositeSurface", "MultiGeometry"), 2),
    **dict.fromkeys(("Solid", "MultiSolid", "CompositeSolid", "OrientableSurface", "PolyhedralSurface"), 2),
}
_NAMED_RANK = 3
_GML = "http://www.opengis.net/gml"
_END_TAG = re.compile(rb"</[^>]*>")
_EMPTY_ELEMENT = re.compile(rb"<[^>]*/>|<[^>]*>[^<]*</[^>]*>")
_RING = re.compile(rb"LinearRing[^>]*>\s*<(?:[\w.-]+:)?posList[^>]*>([^<]*)")
TICKET = re.compile(r"@shape([0-9]+);")
"""Its number is the shape's place among those that were cut out of its property, from 0."""
_STAND_IN = b"<Point><coordinates>1e99,1e99</coordinates></Point>"
STAND_IN_WKB = struct.pack("<BIdd", 1, 1, 1e99, 1e99).hex()
Unreadable = Callable[[Iterable[bytes], str], Iterable[int]]
"""Given the XML of some shapes and their `srsDimension`, the places of those that GDAL cannot read."""


class Holder(NamedTuple):
    """A property that holds shapes, spelled as in GDAL's .gfs."""

    feature_type: str
    path: str


class CutShape(NamedTuple):
    xml: bytes
    system: str


class ShapesFound(NamedTuple):
    """What the pass found."""

    systems: set[str]
    """The `srsName`s of the shapes that are left, or else the bounds'."""
    dimension: str
    """How many numbers make a position, in a shape that has no `srsDimension`."""
    cut: dict[Holder, list[CutShape]]
    lesser: set[Holder]
    """The properties that have no shape left. Any other in `cut` is repeated, and has kept each feature's first."""
    declarations: set[str]
    """Where a namespace is declared, as `element@prefix` or `element@xmlns`."""


@dataclass(slots=True)
class _Shape:
    holder: Holder
    depth: int
    start: int
    system: str
    end_tag: int = 0
    has_parts: bool = False


class _Feature(NamedTuple):
    type: str
    depth: int
    shapes: list[_Shape]


def sort_shapes(source: Path, target: Path, unreadable: Unreadable) -> ShapesFound:
    """Write the file again, with tickets and stand-ins. Raises ExpatError if it is unsound."""
    survey = _Survey()
    with source.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        survey.parser.ParseFile(file)
        lesser = set(_lesser_holders(survey.features, survey.ranks))
        edits = [(_span(data, shape), b"") for shape in survey.empty]
        kept: list[_Shape] = []
        cut: dict[Holder, list[CutShape]] = defaultdict(list)
        for shapes in survey.features:
            main = next((shape for shape in shapes if shape.holder not in lesser), None)
            for shape in shapes:
                if shape is main:
                    kept.append(shape)
                    continue
                span = _span(data, shape)
                ticket = b"@shape%d;" % len(cut[shape.holder])
                edits.append((span, ticket))
                cut[shape.holder].append(CutShape(data[span], shape.system))
        dimension = _dimension_of_rings(data[_span(data, shape)] for shape in kept) or survey.dimension
        for number in unreadable((data[_span(data, shape)] for shape in kept), dimension):
            edits.append((_span(data, kept[number]), _STAND_IN))
        _write_edited(data, edits, target)
    systems = {shape.system for shape in kept if shape.system} or survey.of_bounds
    return ShapesFound(
        systems=systems, dimension=dimension, cut=dict(cut), lesser=lesser, declarations=survey.declarations
    )


def _lesser_holders(features: list[list[_Shape]], ranks: dict[Holder, int]) -> Iterator[Holder]:
    """The properties that some feature has beside a better one."""
    found_together = {frozenset(shape.holder for shape in shapes) for shapes in features if len(shapes) > 1}
    for holders in found_together:
        # Among equals the depth and the name decide, so that the order of the features does not.
        best = min(holders, key=lambda holder: (-ranks[holder], holder.path.count("|"), holder.path))
        yield from holders - {best}


def _dimension_of_rings(shapes: Iterable[bytes]) -> str | None:
    """A ring ends where it starts, which shows whether it has heights. GDAL assumes them in CityGML, and only there."""
    for xml in shapes:
        if b"srsDimension" in xml:
            continue
        ring = _RING.search(xml)
        if not ring:
            continue
        numbers = ring[1].split()
        fitting = [size for size in (2, 3) if _is_ring(numbers, size)]
        if len(fitting) == 1:
            return str(fitting[0])
    return None


def _is_ring(numbers: list[bytes], size: int) -> bool:
    positions, left_over = divmod(len(numbers), size)
    return positions >= 4 and not left_over and numbers[:size] == numbers[-size:]


def _span(data: mmap.mmap, shape: _Shape) -> slice:
    """Where a shape's XML lies in the file."""
    if shape.has_parts:
        last = _END_TAG.match(data, shape.end_tag)
    else:
        last = _EMPTY_ELEMENT.match(data, shape.start)
    if not last:
        return slice(shape.start, shape.start)
    return slice(shape.start, last.end())


def _write_edited(data: mmap.mmap, edits: list[tuple[slice, bytes]], target: Path) -> None:
    with target.open("wb") as file, memoryview(data) as view:
        written_to = 0
        for span, replacement in sorted(edits, key=lambda edit: edit[0].start):
            file.write(view[written_to : span.start])
            file.write(replacement)
            written_to = span.stop
        file.write(view[written_to:])


class _Survey:
    """Notes where each shape lies, and whose it is, as `parser` goes through a file."""

    def __init__(self) -> None:
        self.features: list[list[_Shape]] = []
        """The shapes of each."""
        self.empty: list[_Shape] = []
        self.ranks: dict[Holder, int] = {}
        self.of_bounds: set[str] = set()
        self.dimension = "2"
        """What the file leads one to expect, if its rings do not show it."""
        self.declarations: set[str] = set()
        self._prefixes: list[str] = []
        """Those that the next element declares."""
        self._open: list[str] = []
        self._open_features: list[_Feature] = []
        self._shape: _Shape | None = None
        self.parser = expat.ParserCreate(namespace_separator=" ")
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.StartNamespaceDeclHandler = lambda prefix, _: self._prefixes.append(prefix or "xmlns")

    def _start(self, qualified: str, attributes: dict[str, str]) -> None:
        namespace, _, name = qualified.rpartition(" ")
        parent = self._open[-1] if self._open else ""
        self._open.append(name)
        while self._prefixes:
            self.declarations.add(f"{name}@{self._prefixes.pop()}")
        system = attributes.get("srsName", "").strip()
        if self._shape:
            self._shape.has_parts = True
            self._shape.system = self._shape.system or system
        elif name in _RANKS and namespace.startswith(_GML):
            holder = self._holder()
            rank = _NAMED_RANK if parent == "geometry" else _RANKS[name]
            self.ranks[holder] = max(rank, self.ranks.get(holder, 0))
            self._shape = _Shape(holder, len(self._open), self.parser.CurrentByteIndex, system)
        elif parent.lower().endswith(("member", "members")) and self._may_be_feature(name):
            self._open_features.append(_Feature(name, len(self._open), []))
        elif name == "CityModel":
            self.dimension = "3"
        elif system:
            self.of_bounds.add(system)
            self.dimension = attributes.get("srsDimension", self.dimension)

    def _may_be_feature(self, name: str) -> bool:
        """A collection or a join has features as its members. The members of a feature are only its properties."""
        return not (self._open_features or name.endswith(("FeatureCollection", "Tuple")))

    def _holder(self) -> Holder:
        if not self._open_features:
            return Holder("", "")
        feature = self._open_features[-1]
        return Holder(feature.type, "|".join(self._open[feature.depth : -1]))

    def _end(self, _: str) -> None:
        depth = len(self._open)
        self._open.pop()
        if self._shape and self._shape.depth == depth:
            self._shape.end_tag = self.parser.CurrentByteIndex
            if not self._shape.has_parts:
                self.empty.append(self._shape)
            elif self._open_features:
                self._open_features[-1].shapes.append(self._shape)
            else:
                self.features.append([self._shape])
            self._shape = None
        elif self._open_features and self._open_features[-1].depth == depth:
            self.features.append(self._open_features.pop().shapes)
