"""A whole GeoJSON FeatureCollection, read without decoding its coordinates, which are most of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from muniment.model.layout import Layout
from muniment.read.crs_names import DEGREES, named_by
from muniment.read.features import record_of, sheet_of_features, with_system
from muniment.read.json_text import TRUNCATION_FLAG, compact, decode_as_written
from muniment.read.protocol import Sheet


class _Feature(msgspec.Struct):
    properties: msgspec.Raw = msgspec.Raw(b"null")
    geometry: msgspec.Raw = msgspec.Raw(b"null")
    id: msgspec.Raw = msgspec.Raw(b"null")
    crs: Any = None


class _Collection(msgspec.Struct, rename={"more": TRUNCATION_FLAG, "reference": "spatialReference"}):
    type: str
    features: list[_Feature]
    properties: dict[str, Any] | None = None
    crs: Any = None
    reference: Any = None
    more: bool = False


def collection_of(text: str, layout: Layout, hints: Sequence[str]) -> Sheet | None:
    """None if it is no FeatureCollection, or if it needs the slower decoder, as Python's NaN does."""
    if '"FeatureCollection"' not in text[:4096] + text[-4096:]:
        return None
    try:
        found = msgspec.json.decode(text, type=_Collection)
    except msgspec.MsgspecError:
        return None
    if found.type != "FeatureCollection":
        return None
    crs = named_by(found.crs) or named_by(found.reference) or DEGREES
    records = (_record(feature, crs) for feature in found.features)
    sheet = sheet_of_features(layout, enumerate(records, 1), hints, crs)
    return replace(sheet, truncated=found.more or (found.properties or {}).get(TRUNCATION_FLAG) is True)


def _record(feature: _Feature, crs: str) -> object:
    shape = compact(feature.geometry)
    if feature.crs:
        shape = with_system(shape, named_by(feature.crs), crs)
    return record_of(_decoded(feature.properties), _decoded(feature.id), shape)


def _decoded(raw: msgspec.Raw) -> object:
    return decode_as_written(str(raw, "utf-8"))
