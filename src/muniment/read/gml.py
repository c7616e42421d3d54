"""GML, made ready for GDAL: a copy in UTF-8 that names no schema, and settings that keep GDAL to that one file."""

import json
import re
import shutil
import xml.etree.ElementTree as ET
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

import pyproj

from muniment.errors import UnreadableError, listed
from muniment.read.crs_names import short_name
from muniment.read.gdal import configured, pyogrio
from muniment.read.gml_shapes import Findings, keep_best_shapes
from muniment.read.text import open_text

_SETTINGS = {
    "GML_DOWNLOAD_SCHEMA": "NO",
    "GML_DOWNLOAD_WFS_SCHEMA": "NO",
    "GML_USE_SCHEMA_IMPORT": "NO",
    "GML_SKIP_RESOLVE_ELEMS": "ALL",
    "GML_SKIP_CORRUPTED_FEATURES": "NO",
    "GML_FIELDTYPES": "ALWAYS_STRING",  # or a parcel 00123 would be 123
    "GML_ATTRIBUTES_TO_OGR_FIELDS": "YES",
}
_HEAD = 1 << 17
_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*\?>")
_REACHES_OUT = re.compile(r"<!DOCTYPE|<OGRVRTDataSource|<OGRWFSDataSource|WFS_Capabilities", re.IGNORECASE)
"""A DTD, or the marks by which GDAL would give the file to a driver that opens others."""
MARKUP_COLUMN = re.compile(r"(.*_)?(srsName|srsDimension|lowerCorner|upperCorner)")
"""What GDAL takes for an attribute, though it only describes a feature's bounds."""


class Prepared(NamedTuple):
    """A GML file that GDAL may open, with `settings` in force."""

    path: Path
    settings: dict[str, str]
    crs: str | None
    truncated: bool


def encoding_of_xml(path: Path) -> str:
    """The encoding that an XML file declares, by its byte order mark or in its first line."""
    with path.open("rb") as file:
        start = file.read(200)
    declared = re.match(rb"\s*<\?xml[^>]*encoding\s*=\s*[\"']([\w.-]+)", start)
    if not declared or declared[1].lower().startswith(b"utf"):
        return json.detect_encoding(start)
    try:
        "".encode(encoding := declared[1].decode())
    except LookupError:
        raise UnreadableError(f'it declares the unknown encoding "{encoding}".', "Set `encoding`.") from None
    return encoding


def prepare(path: Path, encoding: str) -> Prepared:
    """`path` is a scratch copy, in a folder of its own. Raises UnreadableError if the XML is not sound."""
    copy = path.with_name("prepared.gml")
    with open_text(path, encoding) as source, copy.open("w", encoding="utf-8", newline="") as target:
        head = '<?xml version="1.0" encoding="UTF-8"?>' + _DECLARATION.sub("", source.read(_HEAD))
        if found := _REACHES_OUT.search(head):
            problem = f'it has "{found[0]}", which may refer to other files, and those are never opened.'
            raise UnreadableError(problem, "Export it again as plain GML, or as a GeoPackage.")
        target.write(re.sub(r"schemaLocation(?=\s*=)", "unusedLocation", head))
        shutil.copyfileobj(source, target)
    try:
        findings = keep_best_shapes(copy)
    except expat.ExpatError as error:  # GDAL would keep the features that come before it
        raise not_xml(error.lineno, error.code) from None
    crs, northing_first = _system(sorted(findings.systems))
    settings = _SETTINGS | {
        "GML_SWAP_COORDINATES": "YES" if northing_first else "NO",
        "GML_REGISTRY": str(_empty_registry(path)),  # GDAL's own names schemas on the web
    }
    _survey_layers(copy, settings, findings)
    return Prepared(copy, settings, crs, _is_one_page(head))


def not_xml(line: int, code: int) -> UnreadableError:
    """The error for a fault that expat found."""
    return UnreadableError(
        f"line {line} is not valid XML: {expat.ErrorString(code)}.", "If it was cut short, download it again."
    )


def _survey_layers(path: Path, settings: dict[str, str], findings: Findings) -> None:
    """GDAL notes a file's layers in a .gfs beside it, and then reads by those notes, which are corrected here."""
    with configured(settings), suppress(pyogrio.errors.GeometryError):
        pyogrio.list_layers(path)
    noted = path.with_suffix(".gfs")
    if not noted.exists():
        return
    # pyogrio refuses a layer that is noted as mixed shapes in 3D.
    layers = ET.fromstring(re.sub(rb"<GeometryType>-?2147483648<", b"<GeometryType>0<", noted.read_bytes()))
    for layer in layers:
        for column in layer.findall("PropertyDefn"):
            if _holds_no_data(column, findings):
                layer.remove(column)
    noted.write_bytes(ET.tostring(layers, encoding="utf-8"))


def _holds_no_data(column: ET.Element, findings: Findings) -> bool:
    """GDAL makes a column of a namespace's declaration, and of a property that held only a lesser shape."""
    path = column.findtext("ElementPath", "")
    if path in findings.emptied:
        return column.findtext("Width", "0") == "0"
    return path.rpartition("|")[2] in findings.declarations


def _empty_registry(beside: Path) -> Path:
    registry = beside.with_name("registry.xml")
    registry.write_text("<gml_registry/>")
    return registry


def _system(names: list[str]) -> tuple[str | None, bool]:
    """The one system that these name, and whether it puts the northing or latitude first."""
    systems = {(short_name(name), _is_northing_first(name)) for name in names}
    if len(systems) > 1:
        raise UnreadableError(
            f"its shapes are in different coordinate systems: {listed(names)}.",
            "Export it again in one system.",
        )
    return systems.pop() if systems else (None, False)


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
    attributes = dict(re.findall(r"([\w:]+)\s*=\s*[\"']([^\"']*)", root[1] if root else ""))
    matched, returned = attributes.get("numberMatched", ""), attributes.get("numberReturned", "")
    if matched.isdecimal() and returned.isdecimal():
        return int(matched) > int(returned)
    return bool(attributes.get("next"))
