"""GeoJSON: a feature's properties are its attributes, beside `geometry` and, if it has one, `id`."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from muniment.read.json_text import TRUNCATION_FLAG, compact, decode_as_written, decode_document
from muniment.read.protocol import GEOMETRY


class Features(NamedTuple):
    records: Iterable[object]
    crs: str
    truncated: bool


class _Feature(msgspec.Struct):
    properties: msgspec.Raw = msgspec.Raw(b"null")
    geometry: msgspec.Raw = msgspec.Raw(b"null")
    id: msgspec.Raw = msgspec.Raw(b"null")


class _Collection(msgspec.Struct, rename={"more": TRUNCATION_FLAG}):
    features: list[_Feature]
    properties: dict[str, Any] | None = None
    crs: dict[str, Any] | None = None
    more: bool = False


def features_of(text: str) -> Features | None:
    """None if it is not a FeatureCollection."""
    if '"FeatureCollection"' not in text[:4096] + text[-4096:]:
        return None
    with suppress(msgspec.MsgspecError):
        found = msgspec.json.decode(text, type=_Collection)
        return _features(
            found, (_record(_decoded(f.properties), _decoded(f.id), compact(f.geometry)) for f in found.features)
        )
    # Python writes NaN for a missing number, which only the slower decoder accepts.
    with suppress(msgspec.MsgspecError, LookupError, TypeError, AttributeError, UnicodeError):
        document: Any = decode_document(text)
        records = [
            _record(f.get("properties"), f.get("id"), msgspec.json.encode(f[GEOMETRY]).decode().removeprefix("null"))
            for f in document["features"]
        ]
        return _features(msgspec.convert(document | {"features": []}, _Collection), records)
    return None


def _decoded(raw: msgspec.Raw) -> object:
    return decode_as_written(str(raw, "utf-8"))


def _record(given: object, identifier: object, shape: str) -> object:
    properties = given or {}
    if isinstance(properties, dict):
        if identifier is not None and not any(name.lower() == "id" for name in properties):
            properties["id"] = identifier
        if GEOMETRY in properties:
            properties["properties.geometry"] = properties[GEOMETRY]
        properties[GEOMETRY] = shape
    return properties


def _features(collection: _Collection, records: Iterable[object]) -> Features:
    named = (collection.crs or {}).get("properties")
    crs = str(named.get("name", "EPSG:4326")) if isinstance(named, dict) else "EPSG:4326"
    return Features(records, crs, collection.more or (collection.properties or {}).get(TRUNCATION_FLAG) is True)
