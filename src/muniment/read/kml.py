"""KML. Its placemarks are one table, whatever folders they are in. A position is the placemark's place, from 1.

GDAL is given only the shapes, so it meets no link, style or schema, and cannot retype an attribute.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree as ET

from muniment.model.layout import Layout, ReadOptions
from muniment.model.names import fold
from muniment.read.crs_names import DEGREES
from muniment.read.features import record_of, sheet_of_features
from muniment.read.gdal import faults, pyogrio
from muniment.read.gml import encoding_of_xml, not_xml
from muniment.read.json_text import MAX_DEPTH
from muniment.read.protocol import Member, Sheet
from muniment.read.text import open_text
from muniment.support.errors import UnreadableError, suggest

_SHAPES = ("Point", "LineString", "LinearRing", "Polygon", "MultiGeometry")
_PARTS = (*_SHAPES, "outerBoundaryIs", "innerBoundaryIs", "coordinates")
_OWN = {
    "name": "name",
    "description": "description",
    "address": "address",
    "when": "TimeStamp/when",
    "begin": "TimeSpan/begin",
    "end": "TimeSpan/end",
}
"""The columns for a placemark's own elements, and where those are."""
_NUMBER = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
_COORDINATES = re.compile(rf"(?:\s*+{_NUMBER}\s*,\s*{_NUMBER}(?:\s*,\s*{_NUMBER})?(?:\s++|$))*+\s*")


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    """With `layer`, only the placemarks in the folder of that name."""
    root = _parse(member.path, options.encoding or encoding_of_xml(member.path))
    placemarks = list(_placemarks(root, []))
    # In a KMZ, the links may be to other members, which are read in their turn.
    if not placemarks and not member.name and root.find(".//NetworkLink") is not None:
        problem = "it has no placemarks, only links to other files, and those are never opened."
        raise UnreadableError(problem, "Download the file that it links to.")
    if options.layer is not None:
        known = {folder for folders, _ in placemarks for folder in folders}
        if options.layer not in known:
            raise UnreadableError(f'it has no folder "{options.layer}".', suggest(options.layer, known))
        placemarks = [(folders, placemark) for folders, placemark in placemarks if options.layer in folders]
    shapes = _shapes([placemark for _, placemark in placemarks])
    records = (
        record_of(_attributes(placemark, folders), placemark.get("id"), shape)
        for (folders, placemark), shape in zip(placemarks, shapes, strict=True)
    )
    layout = Layout(encoding=options.encoding, layer=options.layer, counts="feature")
    sheet = sheet_of_features(layout, enumerate(records, 1), hints, DEGREES)
    # In XML everything is text, so that says nothing of a column's type.
    return replace(sheet, column_traits={index: traits for index, traits in sheet.column_traits.items() if traits.crs})


def _parse(path: Path, encoding: str) -> ET.Element:
    parser = ET.XMLParser()  # it loads no DTD or outside entity, and stops an entity that swells
    try:
        with open_text(path, encoding) as file:
            parser.feed(file.read(1 << 16).lstrip())
            while text := file.read(1 << 20):
                parser.feed(text)
        root: ET.Element = parser.close()
    except ET.ParseError as error:
        raise not_xml(error.position[0], error.code) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # each version of KML has its own namespace
    return root


def _placemarks(element: ET.Element, folders: list[str]) -> Iterator[tuple[list[str], ET.Element]]:
    _require_shallow(len(folders))
    if element.tag == "Placemark":
        yield folders, element
    elif element.tag in ("kml", "Document", "Folder"):
        inner = [*folders, element.findtext("name", "").strip()]
        for child in element:
            yield from _placemarks(child, inner)


def _attributes(placemark: ET.Element, folders: list[str]) -> dict[str, object]:
    """The publisher's own data keeps its names. One that is given twice becomes a list."""
    values: dict[str, list[str]] = {}
    for data in placemark.iterfind("ExtendedData/*"):
        for name, text in _extended(data, []):
            values.setdefault(name, []).append(text)
    attributes: dict[str, object] = {name: given[0] if len(given) == 1 else given for name, given in values.items()}
    taken = set(map(fold, attributes))
    own = {name: placemark.findtext(where) for name, where in _OWN.items()}
    if folders:
        own["folder"] = folders[-1]
    for name, written in own.items():
        if written:
            column = f"placemark.{name}" if name in taken else name
            attributes[column] = written
    return attributes


def _extended(element: ET.Element, path: list[str]) -> Iterator[tuple[str, str]]:
    """The names and texts in a piece of extended data. Elements of the publisher's own are named by their path."""
    _require_shallow(len(path))
    name = element.get("name")
    if name is not None and element.tag in ("Data", "SimpleArrayData"):
        for text in [value.text or "" for value in element.iterfind("value")] or [""]:
            yield name, text
    elif len(element) or element.tag == "SchemaData":
        for child in element:
            yield from _extended(child, [*path, element.tag])
    else:
        yield name or ".".join([*path, element.tag]), element.text or ""


def _shapes(placemarks: list[ET.Element]) -> list[str]:
    """Hex WKB. Unsound coordinates, which GDAL would read in part, stay as text for the geometry rule to refuse."""
    document = ET.Element("Document")
    cells, sound = [""] * len(placemarks), []
    for index, placemark in enumerate(placemarks):
        shape = next((child for child in placemark if child.tag in _SHAPES), None)
        if shape is None:
            continue
        if shape.tag == "LinearRing":  # GDAL writes no WKB for a ring on its own
            shape.tag = "LineString"
        written = [part.text or "" for part in shape.iter("coordinates")]
        if all(map(_COORDINATES.fullmatch, written)):
            sound.append(index)
            _copy_shape(shape, ET.SubElement(document, "Placemark"), 0)
        else:
            cells[index] = f"coordinates {' '.join(written)}"
    if sound:
        kml = b'<kml xmlns="http://www.opengis.net/kml/2.2">%s</kml>' % ET.tostring(document)
        with faults():
            _, _, wkbs, _ = pyogrio.raw.read(kml, columns=[])
            for index, wkb in zip(sound, wkbs, strict=True):
                cells[index] = wkb.hex() if wkb else "unreadable coordinates"
    return cells


def _copy_shape(shape: ET.Element, parent: ET.Element, depth: int) -> None:
    _require_shallow(depth)
    rings = shape.findall("LinearRing")
    if shape.tag == "innerBoundaryIs" and len(rings) > 1:  # as Google Earth writes, though GDAL would keep only one
        for ring in rings:
            _copy_shape(ring, ET.SubElement(parent, shape.tag), depth + 1)
        return
    copy = ET.SubElement(parent, shape.tag)
    if shape.tag == "coordinates":
        copy.text = ",".join(part.strip() for part in (shape.text or "").split(","))
    for child in shape:
        if child.tag in _PARTS:
            _copy_shape(child, copy, depth + 1)


def _require_shallow(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise UnreadableError(
            f"it nests deeper than the limit of {MAX_DEPTH} levels.", "Check that it is the right file."
        )
