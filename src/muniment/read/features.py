"""Features of GeoJSON and Esri JSON: their attributes go by their own names, beside `geometry` and any `id`."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from muniment.model.layout import Layout
from muniment.model.names import fold
from muniment.read.crs_names import DEGREES, declared_by, shapes_in, short_name
from muniment.read.json_columns import Record, sheet_of
from muniment.read.json_text import decode_as_written, encoded
from muniment.read.protocol import GEOMETRY, ColumnTraits, Sheet
from muniment.support.errors import UnreadableError

_GEOJSON, _ESRI = "properties", "attributes"
"""The member in which each keeps a feature's attributes."""
_ESRI_MEMBERS = {_ESRI, GEOMETRY, "centroid", "symbol", "popupInfo", "layerId", "layerName", "geometryType"}
ESRI_TYPES = {
    **dict.fromkeys(("OID", "SmallInteger", "Integer", "BigInteger"), ColumnTraits(declared="integer")),
    **dict.fromkeys(("Single", "Double"), ColumnTraits(numeric=True, declared="float")),
    "Date": ColumnTraits(epoch=True, declared="timestamp"),
    "DateOnly": ColumnTraits(declared="date"),
    "TimestampOffset": ColumnTraits(declared="timestamp"),
}
"""What each of Esri's types of field says of its column, by its name after `esriFieldType`."""


def sheet_of_list(
    layout: Layout,
    records: Iterable[Record],
    sample: Sequence[object],
    holders: Sequence[dict[str, Any]],
    hints: Sequence[str],
) -> Sheet:
    """Any list of records, which may be features. `holders` are the objects around it, from the outermost in."""
    wrapper = _wrapper(sample, holders)
    crs = next(filter(None, map(declared_by, reversed(holders))), None)
    is_collection = len(holders) == 1 and holders[0].get("type") == "FeatureCollection"
    if wrapper is None or (not is_collection and _asked_by_path(sample, wrapper, hints)):
        return sheet_of(layout, records, hints, crs or DEGREES)
    if wrapper == _GEOJSON:
        crs = crs or DEGREES
    elif holders and holders[-1].get("transform"):
        raise UnreadableError("its coordinates are quantized for drawing.", "Fetch it without quantizationParameters.")
    elif crs is None:
        crs = next(filter(None, (declared_by(one.get(GEOMETRY)) for one in sample if isinstance(one, dict))), None)
    unwrapped = ((position, _unwrapped(feature, wrapper, crs)) for position, feature in records)
    sheet = sheet_of_features(layout, unwrapped, hints, crs)
    if wrapper == _ESRI and holders:
        return replace(
            sheet,
            column_traits={**sheet.column_traits, **_esri_column_traits(holders[-1].get("fields"), sheet.columns)},
        )
    return sheet


def are_features(sample: Sequence[object]) -> bool:
    """Whether the records that begin so, with no object around them, are features."""
    return _wrapper(sample, []) is not None


def sheet_of_features(layout: Layout, records: Iterable[Record], hints: Sequence[str], crs: str | None) -> Sheet:
    """From what `record_of` gave for each feature."""
    sheet = sheet_of(layout, records, hints, crs)
    if GEOMETRY not in sheet.columns:
        return sheet
    return replace(sheet, column_traits={**sheet.column_traits, sheet.columns.index(GEOMETRY): shapes_in(crs)})


def record_of(attributes: object, identifier: object, shape: str) -> object:
    """One object with a feature's attributes, its id, and the text of its shape."""
    record = attributes or {}
    if isinstance(record, dict):
        if identifier is not None and not any(name.lower() == "id" for name in record):
            record["id"] = identifier
        if GEOMETRY in record:
            record["properties.geometry"] = record[GEOMETRY]
        record[GEOMETRY] = shape
    return record


def with_system(shape: str, own: str | None, usual: str | None) -> str:
    """A feature's own system goes into its shape, since a rule sees only the cell."""
    if not own or short_name(own) == short_name(usual or "") or not shape.startswith("{"):
        return shape
    decoded = decode_as_written(shape)
    if declared_by(decoded):
        return shape
    return encoded(decoded | {"crs": own})


def _wrapper(sample: Sequence[object], holders: Sequence[dict[str, Any]]) -> str | None:
    """The member in which the records keep their attributes, if they are features."""
    first = next((record for record in sample if isinstance(record, dict)), {})
    if _ESRI in first and first.keys() <= _ESRI_MEMBERS:
        return _ESRI
    in_collection = bool(holders) and holders[-1].get("type") == "FeatureCollection"
    if (first.get("type") == "Feature" or in_collection) and (_GEOJSON in first or GEOMETRY in first):
        return _GEOJSON
    if first.keys() - {"type", "id"} == {_GEOJSON, GEOMETRY}:
        return _GEOJSON
    return None


def _asked_by_path(sample: Sequence[object], wrapper: str, hints: Sequence[str]) -> bool:
    """A project may name a feature's parts as it would those of any other JSON, as in `attributes.pin`."""
    first = next(record for record in sample if isinstance(record, dict))
    attributes = first[wrapper] if isinstance(first.get(wrapper), dict) else {}
    members = set(map(fold, first)) - set(map(fold, attributes)) - {"type", "id", GEOMETRY}
    return any(hint.startswith(f"{GEOMETRY}.") or hint.partition(".")[0] in members for hint in map(fold, hints))


def _unwrapped(feature: object, wrapper: str, crs: str | None) -> object:
    if not isinstance(feature, dict):
        return feature
    if wrapper == _ESRI and GEOMETRY not in feature:
        return feature.get(wrapper)  # a table's row
    shape = with_system(encoded(feature.get(GEOMETRY)), declared_by(feature), crs)
    # A copy, because a list is sampled before it is read.
    return record_of(copy(feature.get(wrapper)), feature.get("id"), shape)


def _esri_column_traits(fields: object, columns: list[str]) -> dict[int, ColumnTraits]:
    if not isinstance(fields, list):
        return {}
    column_traits = {}
    for field in fields:
        if isinstance(field, dict) and field.get("name") in columns:
            kind = str(field.get("type")).removeprefix("esriFieldType")
            if kind in ESRI_TYPES:
                column_traits[columns.index(field["name"])] = ESRI_TYPES[kind]
    return column_traits
