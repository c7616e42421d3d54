"""One pass over a GML file, to settle which shape each feature has and in which systems.

A parcel often has a label's point beside its outline, and GDAL would keep whichever comes last. So all but a feature's
best shapes are blanked out: those in a property called `geometry`, else polygons, else lines.
"""

import mmap
import re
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


@dataclass
class _Shape:
    rank: int
    depth: int
    start: int
    holder: str
    end_tag: int = 0
    has_parts: bool = False
    system: str | None = None


class Findings(NamedTuple):
    """What the pass found. Paths are spelled as in GDAL's .gfs."""

    systems: set[str]
    """The shapes' `srsName`s, or else the bounds'."""
    emptied: set[str]
    """The paths of the properties whose shapes were blanked out."""
    declarations: set[str]
    """Where a namespace is declared, as `element@prefix` or `element@xmlns`."""


def keep_best_shapes(path: Path) -> Findings:
    """Edits the file. Raises ExpatError if it is unsound."""
    survey = _Survey()
    with path.open("r+b") as file:
        survey.parser.ParseFile(file)
        with mmap.mmap(file.fileno(), 0) as data:
            for shape in survey.lesser:
                if shape.has_parts and (tag := _END_TAG.match(data, shape.end_tag)):
                    data[shape.start : tag.end()] = b" " * (tag.end() - shape.start)
    emptied = {shape.holder for shape in survey.lesser}
    return Findings(survey.of_shapes or survey.of_bounds, emptied, survey.declarations)


class _Survey:
    def __init__(self) -> None:
        self.of_shapes: set[str] = set()
        self.of_bounds: set[str] = set()
        self.lesser: list[_Shape] = []
        self.declarations: set[str] = set()
        self._prefixes: list[str] = []
        """Those that the next element declares."""
        self._open: list[str] = []
        self._shape: _Shape | None = None
        self._features: list[tuple[int, list[_Shape]]] = []
        """The depth of each feature that is open, and its shapes so far."""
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
            rank = _NAMED_RANK if parent == "geometry" else _RANKS[name]
            holder = "|".join(self._open[self._features[-1][0] : -1]) if self._features else ""
            self._shape = _Shape(rank, len(self._open), self.parser.CurrentByteIndex, holder, system=system)
        elif parent.lower().endswith(("member", "members")):
            self._features.append((len(self._open), []))
        elif system:
            self.of_bounds.add(system)

    def _end(self, _: str) -> None:
        depth = len(self._open)
        self._open.pop()
        if self._shape and self._shape.depth == depth:
            self._shape.end_tag = self.parser.CurrentByteIndex
            if self._features:
                self._features[-1][1].append(self._shape)
            else:
                self._settle([self._shape])
            self._shape = None
        elif self._features and self._features[-1][0] == depth:
            self._settle(self._features.pop()[1])

    def _settle(self, shapes: list[_Shape]) -> None:
        best = max((shape.rank for shape in shapes), default=0)
        for shape in shapes:
            if shape.rank < best:
                self.lesser.append(shape)
            elif shape.system:
                self.of_shapes.add(shape.system)
