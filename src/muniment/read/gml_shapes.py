"""One pass over a GML file, to settle which of a feature's shapes is its `geometry`, and in which systems they are.

A parcel often has a label's point beside its outline, and GDAL would keep whichever comes last. So the lesser shapes
are cut out, and each leaves a ticket, which GDAL reads as an ordinary attribute. A property is lesser, in all features
of a type, if any of them has it beside a better one: one called `geometry`, else a polygon, else a line.
"""

import mmap
import re
from collections import defaultdict
from collections.abc import Iterator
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
TICKET = re.compile(r"@shape([0-9]+);")
"""Its number is the shape's place among those that were cut out of its property, from 0."""


class Holder(NamedTuple):
    """A property that holds shapes, spelled as in GDAL's .gfs."""

    feature_type: str
    path: str


class CutShape(NamedTuple):
    xml: bytes
    system: str


class Findings(NamedTuple):
    """What the pass found."""

    systems: set[str]
    """The `srsName`s of the shapes that are left, or else the bounds'."""
    dimension: str | None
    """The `srsDimension` of the bounds, which holds for shapes that give none."""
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


def cut_lesser_shapes(path: Path) -> Findings:
    """Edits the file. Raises ExpatError if it is unsound."""
    survey = _Survey()
    cut: dict[Holder, list[CutShape]] = defaultdict(list)
    systems = set()
    with path.open("r+b") as file:
        survey.parser.ParseFile(file)
        lesser = set(_lesser_holders(survey.features, survey.ranks))
        with mmap.mmap(file.fileno(), 0) as data:
            for shapes in survey.features:
                main = next((shape for shape in shapes if shape.holder not in lesser), None)
                for shape in shapes:
                    if shape is main:
                        systems.add(shape.system)
                    else:
                        cut[shape.holder].append(_cut(data, shape, len(cut[shape.holder])))
            for shape in survey.empty:
                if element := _EMPTY_ELEMENT.match(data, shape.start):
                    data[shape.start : element.end()] = b" " * len(element[0])
    return Findings(systems - {""} or survey.of_bounds, survey.dimension, dict(cut), lesser, survey.declarations)


def _lesser_holders(features: list[list[_Shape]], ranks: dict[Holder, int]) -> Iterator[Holder]:
    for holders in {frozenset(shape.holder for shape in shapes) for shapes in features if len(shapes) > 1}:
        # Among equals the name decides, so that the order of the features does not.
        best = min(holders, key=lambda holder: (-ranks[holder], holder.path))
        yield from holders - {best}


def _cut(data: mmap.mmap, shape: _Shape, number: int) -> CutShape:
    """A shape with a part is always longer than its ticket, so nothing else moves."""
    end_tag = _END_TAG.match(data, shape.end_tag)
    assert end_tag, "the parser met one here"
    xml = data[shape.start : end_tag.end()]
    data[shape.start : end_tag.end()] = f"@shape{number};".encode().ljust(len(xml))
    return CutShape(xml, shape.system)


class _Survey:
    def __init__(self) -> None:
        self.features: list[list[_Shape]] = []
        """The shapes of each."""
        self.empty: list[_Shape] = []
        self.ranks: dict[Holder, int] = {}
        self.of_bounds: set[str] = set()
        self.dimension: str | None = None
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
        elif parent.lower().endswith(("member", "members")):
            self._open_features.append(_Feature(name, len(self._open), []))
        elif system:
            self.of_bounds.add(system)
            self.dimension = self.dimension or attributes.get("srsDimension")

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
