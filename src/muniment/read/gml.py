"""GML, made ready for GDAL: a copy in UTF-8 that names no schema, and settings that keep GDAL to that one file."""

import json
import re
import secrets
import shutil
import struct
import xml.etree.ElementTree as ET
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

import pyarrow as pa
import pyarrow.compute as pc
import pyproj

from muniment.read.crs_names import short_name
from muniment.read.gdal import configured, faults, pyogrio
from muniment.read.gml_shapes import STAND_IN_WKB, TICKET, CutShape, Holder, ShapesFound, sort_shapes
from muniment.read.text import open_text
from muniment.support.columns import texts
from muniment.support.errors import UnreadableError, listed

_SETTINGS = {
    "GML_DOWNLOAD_SCHEMA": "NO",
    "GML_DOWNLOAD_WFS_SCHEMA": "NO",
    "GML_USE_SCHEMA_IMPORT": "NO",
    "GML_SKIP_RESOLVE_ELEMS": "ALL",
    "GML_SKIP_CORRUPTED_FEATURES": "NO",
    "GML_FIELDTYPES": "ALWAYS_STRING",  # or a parcel 00123 would be 123
    "GML_ATTRIBUTES_TO_OGR_FIELDS": "YES",
}
_NOTES_ON_SHAPES = """<GMLFeatureClassList><GMLFeatureClass><Name>shape</Name><ElementPath>shape</ElementPath>
<PropertyDefn><Name>n</Name><ElementPath>n</ElementPath><Type>Integer</Type></PropertyDefn>
</GMLFeatureClass></GMLFeatureClassList>"""
"""The .gfs of a file that holds nothing but numbered shapes."""
_HEAD = 1 << 17
_COLLECTION = 7
_UNREADABLE = "unreadable coordinates"
"""Stands for such a shape, so that its rule refuses it."""
_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*\?>")
_REACHES_OUT = re.compile(r"<!DOCTYPE|<OGRVRTDataSource|<OGRWFSDataSource|WFS_Capabilities", re.IGNORECASE)
"""A DTD, or the marks by which GDAL would give the file to a driver that opens others."""


class _System(NamedTuple):
    crs: str | None
    northing_first: bool


@dataclass(frozen=True)
class OtherShapes:
    """A column of the shapes that features have besides their `geometry`. They are decoded only if it is read."""

    shapes: list[CutShape]
    findings: ShapesFound
    beside: Path

    @property
    def crs(self) -> str | None:
        """The one coordinate system that its shapes are in, if they name one."""
        return _system(_systems_of(self.shapes, self.findings)).crs

    def redeem(self, tickets: pa.Array) -> pa.Array:
        """Hex WKB for each cell that GDAL gave. A property that is repeated gives a collection."""
        return texts(map(self._shape, tickets.to_pylist()))

    def _shape(self, cell: str) -> str:
        shapes = [self._decoded[int(number)] for number in TICKET.findall(cell)]
        if not shapes:
            return cell
        if len(shapes) == 1:
            return shapes[0]
        if _UNREADABLE in shapes:
            return _UNREADABLE
        # WKB's own way to write one: its byte order, its type, its count of members, and the members.
        return struct.pack("<BII", 1, _COLLECTION, len(shapes)).hex() + "".join(shapes)

    @cached_property
    def _decoded(self) -> list[str]:
        systems = _systems_of(self.shapes, self.findings)
        with faults():
            wkbs = _read_shapes((shape.xml for shape in self.shapes), self.findings.dimension, systems, self.beside)
        return [wkb.hex() if wkb else _UNREADABLE for wkb in wkbs]


class Prepared(NamedTuple):
    """A GML file that GDAL may open, with `settings` in force."""

    path: Path
    settings: dict[str, str]
    crs: str | None
    truncated: bool
    others: dict[str, dict[str, OtherShapes]]
    """By layer, and then by column."""


def encoding_of_xml(path: Path) -> str:
    """The encoding that an XML file declares, by its byte order mark or in its first line."""
    with path.open("rb") as file:
        start = file.read(200)
    declared = re.match(rb"\s*<\?xml[^>]*encoding\s*=\s*[\"']([\w.-]+)", start)
    if not declared or declared[1].lower().startswith(b"utf"):
        return json.detect_encoding(start)
    encoding = declared[1].decode()
    try:
        "".encode(encoding)
    except LookupError:
        raise UnreadableError(f'it declares the unknown encoding "{encoding}".', "Set `encoding`.") from None
    return encoding


def prepare(path: Path, encoding: str) -> Prepared:
    """Make the copy that GDAL may open. Raises UnreadableError if the XML is not sound.

    `path` is a scratch copy, in a folder of its own.
    """
    recoded, copy = path.with_name("recoded.gml"), path.with_name("prepared.gml")
    head = _recode(path, encoding, recoded)
    try:
        findings = sort_shapes(recoded, copy, partial(_unreadable, path))
    except expat.ExpatError as error:  # GDAL would keep the features that come before it
        raise not_xml(error.lineno, error.code) from None
    recoded.unlink()
    settings = _settings(copy, findings.systems, findings.dimension)
    others: dict[str, dict[str, OtherShapes]] = {}
    with _noted_layers(copy, settings) as layers:
        for layer in layers:
            _remove_declarations(layer, findings)
            others[layer.findtext("Name", "")] = {
                name: OtherShapes(shapes, findings, path) for name, shapes in _columns_of_tickets(layer, findings)
            }
    if sum(map(len, others.values())) < len(findings.cut):
        problem = "it has shapes that belong to no one feature, as in a join of several types."
        raise UnreadableError(problem, "Export one type of feature at a time.")
    return Prepared(
        path=copy, settings=settings, crs=_system(findings.systems).crs, truncated=_is_one_page(head), others=others
    )


def _recode(path: Path, encoding: str, recoded: Path) -> str:
    """Write the file again in UTF-8, without the address of its schema, and return its start."""
    with open_text(path, encoding) as source, recoded.open("w", encoding="utf-8", newline="") as target:
        head = '<?xml version="1.0" encoding="UTF-8"?>' + _DECLARATION.sub("", source.read(_HEAD))
        if found := _REACHES_OUT.search(head):
            problem = f'it has "{found[0]}", which may refer to other files, and those are never opened.'
            raise UnreadableError(problem, "Export it again as plain GML, or as a GeoPackage.")
        target.write(re.sub(r"schemaLocation(?=\s*=)", "unusedLocation", head))
        shutil.copyfileobj(source, target)
    return head


def not_xml(line: int, code: int) -> UnreadableError:
    """The error for a fault that expat found."""
    return UnreadableError(
        f"line {line} is not valid XML: {expat.ErrorString(code)}.", "If it was cut short, download it again."
    )


@contextmanager
def _noted_layers(path: Path, settings: dict[str, str]) -> Iterator[list[ET.Element]]:
    """GDAL notes a file's layers in a .gfs beside it, and then reads by those notes, which may be corrected here."""
    with configured(settings), suppress(pyogrio.errors.GeometryError):
        pyogrio.list_layers(path)
    noted = path.with_suffix(".gfs")
    if not noted.exists():
        yield []
        return
    # pyogrio refuses a layer that is noted as mixed shapes in 3D.
    root = ET.fromstring(re.sub(rb"<GeometryType>-?2147483648<", b"<GeometryType>0<", noted.read_bytes()))
    yield root.findall("GMLFeatureClass")
    noted.write_bytes(ET.tostring(root, encoding="utf-8"))


def _remove_declarations(layer: ET.Element, findings: ShapesFound) -> None:
    """GDAL makes a column of a namespace's declaration."""
    for column in layer.findall("PropertyDefn"):
        if column.findtext("ElementPath", "").rpartition("|")[2] in findings.declarations:
            layer.remove(column)


def _columns_of_tickets(layer: ET.Element, findings: ShapesFound) -> Iterator[tuple[str, list[CutShape]]]:
    """Each one's name, and the shapes that its tickets stand for."""
    for column in layer.findall("PropertyDefn"):
        holder = Holder(layer.findtext("ElementPath", ""), column.findtext("ElementPath", ""))
        name = column.find("Name")
        if name is None or holder not in findings.cut:
            continue
        # GDAL would name it by the end of its path, which may be the main shape's name too.
        name.text = holder.path.replace("|", ".")
        if holder not in findings.lesser:
            name.text += "_others"
        yield name.text, findings.cut[holder]


def _read_shapes(shapes: Iterable[bytes], dimension: str, systems: set[str], beside: Path) -> list[bytes | None]:
    """The WKB of each piece of XML, or None if GDAL cannot read it. Curves become straight lines."""
    path, count = beside.with_name(f"{secrets.token_hex(8)}.gml"), 0
    with path.open("wb") as file:
        file.write(b'<gml:FeatureCollection xmlns:gml="http://www.opengis.net/gml">')
        for xml in shapes:
            bare = xml.replace(b"srsName", b"unusedName")  # GDAL refuses a name that it takes for a link
            file.write(b"<gml:featureMember><shape><n>%d</n><at>%s</at></shape></gml:featureMember>" % (count, bare))
            count += 1
        file.write(b"</gml:FeatureCollection>")
    path.with_suffix(".gfs").write_text(_NOTES_ON_SHAPES)
    settings = _settings(path, systems, dimension) | {"GML_SKIP_CORRUPTED_FEATURES": "YES"}
    with configured(settings):
        _, _, wkbs, [numbers] = pyogrio.raw.read(path, columns=["n"])
    path.unlink()
    found = dict(zip(numbers.tolist(), wkbs, strict=True))
    return [found.get(number) for number in range(count)]


def _unreadable(beside: Path, shapes: Iterable[bytes], dimension: str) -> list[int]:
    return [number for number, wkb in enumerate(_read_shapes(shapes, dimension, set(), beside)) if wkb is None]


def without_stand_ins(shapes: pa.Array) -> pa.Array:
    """A layer's `geometry`, with text that its rule refuses in place of each shape that could not be read."""
    return pc.if_else(pc.equal(shapes, STAND_IN_WKB), _UNREADABLE, shapes)


def _systems_of(shapes: list[CutShape], findings: ShapesFound) -> set[str]:
    return {shape.system for shape in shapes if shape.system} or findings.systems


def _settings(path: Path, systems: set[str], dimension: str) -> dict[str, str]:
    return _SETTINGS | {
        "GML_SWAP_COORDINATES": "YES" if _system(systems).northing_first else "NO",
        "GML_SRS_DIMENSION_IF_MISSING": dimension,
        "GML_REGISTRY": str(_empty_registry(path)),  # GDAL's own names schemas on the web
    }


def _empty_registry(beside: Path) -> Path:
    registry = beside.with_name("registry.xml")
    registry.write_text("<gml_registry/>")
    return registry


def _system(names: set[str]) -> _System:
    """The one system that these name, and whether it puts the northing or latitude first."""
    systems = {_System(short_name(name), _is_northing_first(name)) for name in names}
    if len(systems) > 1:
        raise UnreadableError(
            f"its shapes are in different coordinate systems: {listed(sorted(names))}.",
            "Export it again in one system.",
        )
    if not systems:
        return _System(crs=None, northing_first=False)
    return systems.pop()


def _is_northing_first(name: str) -> bool:
    """A URN or an OGC address follows the authority's order of axes. The older spellings put x first."""
    if not re.match(r"urn:|https?://www\.opengis\.net/def/crs", name, re.IGNORECASE) or "crs84" in name.lower():
        return False
    try:
        axes = pyproj.CRS(short_name(name)).axis_info
    except pyproj.exceptions.CRSError:
        return False
    return [axis.direction for axis in axes[:2]] == ["north", "east"]


def _is_one_page(head: str) -> bool:
    """A WFS server says on its reply's first element whether it had more."""
    root = re.search(r"<[\w.:-]+\s([^>]*)", head)
    if not root:
        return False
    attributes = dict(re.findall(r"([\w:]+)\s*=\s*[\"']([^\"']*)", root[1]))
    matched, returned = attributes.get("numberMatched", ""), attributes.get("numberReturned", "")
    if matched.isdecimal() and returned.isdecimal():
        return int(matched) > int(returned)
    return bool(attributes.get("next"))
