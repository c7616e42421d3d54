"""The stored pages of an ArcGIS layer. Its metadata names the columns, says which are dates, and labels coded ones.

Cells stay as the server wrote them: a date is its milliseconds, and `geometry` its Esri JSON.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from muniment.model.layout import Layout, ReadOptions
from muniment.model.names import LABEL
from muniment.read.crs_names import short_name
from muniment.read.esri_zones import TimeSettings, date_traits
from muniment.read.features import ESRI_TYPES
from muniment.read.header import name_columns
from muniment.read.pages import decode, metadata_and_pages, page_batches, query_of, text_of
from muniment.read.protocol import GEOMETRY, Batch, ColumnTraits, Member, Sheet, asked_for

_WHOLE = {f"esriFieldType{name}" for name in ("OID", "SmallInteger", "Integer", "BigInteger")}
_FRACTIONAL = {"esriFieldTypeSingle", "esriFieldTypeDouble"}
_DATE = "esriFieldTypeDate"
_ISO_TIMES = {f"esriFieldType{name}" for name in ("DateOnly", "TimeOnly", "TimestampOffset")}


class _Code(msgspec.Struct):
    code: Any = None
    name: Any = None


class _Domain(msgspec.Struct, rename="camel"):
    coded_values: list[_Code] | None = None


class _Field(msgspec.Struct):
    name: str
    type: str = ""
    domain: _Domain | None = None


class _Subtype(msgspec.Struct):
    id: Any = None
    code: Any = None
    name: Any = None
    domains: dict[str, _Domain | None] | None = None


class _Metadata(TimeSettings, rename="camel"):
    fields: list[_Field] | None = None
    geometry_type: str | None = None
    extent: dict[str, Any] | None = None
    type_id_field: str | None = None
    subtype_field: str | None = None
    types: list[_Subtype] | None = None
    subtypes: list[_Subtype] | None = None


class _Feature(msgspec.Struct):
    attributes: dict[str, msgspec.Raw] = {}
    geometry: msgspec.Raw = msgspec.Raw(b"null")


class _Page(msgspec.Struct, rename="camel"):
    features: list[_Feature]
    spatial_reference: dict[str, Any] | None = None


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    """Read a folder that holds the metadata and then the pages."""
    path, pages = metadata_and_pages(member.path)
    metadata = decode(path, _Metadata)
    first = decode(pages[0], _Page) if pages else _Page([])
    fields = [field for field in metadata.fields or () if field.type != "esriFieldTypeGeometry"]
    # A request for some fields only leaves the others out of every feature.
    sent = {name.lower(): name for feature in first.features for name in feature.attributes}
    if sent:
        fields = [field for field in fields if field.name.lower() in sent]
    keys = {field.name: sent.get(field.name.lower(), field.name) for field in fields}
    getters: list[Callable[[_Feature], str]] = [_cell(keys[field.name]) for field in fields]
    names = [field.name for field in fields]
    column_traits = {index: _traits(metadata, field) for index, field in enumerate(fields)}
    without_shapes = query_of(member.path, options).get("returngeometry", "").lower() == "false"
    if metadata.geometry_type and not without_shapes:
        reference = first.spatial_reference or (metadata.extent or {}).get("spatialReference")
        column_traits[len(names)] = ColumnTraits(crs=_crs(reference), declared="geometry")
        names.append(GEOMETRY)
        getters.append(lambda feature: text_of(feature.geometry))
    labellers = {}
    for field in fields:
        if labeller := _labeller(metadata, field, keys):
            labellers[field.name + LABEL] = labeller
    labels = asked_for(hints, labellers)
    getters += [labellers[name] for name in labels]

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        def columns(page: Path) -> tuple[int, list[list[str]]]:
            features = decode(page, _Page).features
            return len(features), [list(map(getters[index], features)) for index in wanted]

        return page_batches(pages, columns)

    numbers = tuple(field.name for field in fields if field.type in _WHOLE | _FRACTIONAL)
    times = tuple(
        (field.name, field.type.removeprefix("esriFieldType"), column_traits[index].zone or "UTC")
        for index, field in enumerate(fields)
        if field.type == _DATE or field.type in _ISO_TIMES
    )
    zoneless = bool(metadata.dates_in_unknown_timezone)
    layout = Layout(
        counts="feature", paged=True, narrowed=without_shapes, numbers=numbers, times=times, zoneless=zoneless
    )
    return Sheet(layout, name_columns([*names, *labels]), batches, column_traits, virtual=len(labels))


def _traits(metadata: _Metadata, field: _Field) -> ColumnTraits:
    if field.type == _DATE:
        return date_traits(metadata, field.name)
    return ESRI_TYPES.get(field.type.removeprefix("esriFieldType"), ColumnTraits(declared="text"))


def _cell(key: str) -> Callable[[_Feature], str]:
    return lambda feature: text_of(feature.attributes.get(key))


def _crs(reference: dict[str, Any] | None) -> str | None:
    given = reference or {}
    code = given.get("latestWkid") or given.get("wkid")
    if isinstance(code, int):
        return short_name(str(code))
    text = given.get("wkt") or given.get("wkt2")
    return str(text) if text else None


def _labeller(metadata: _Metadata, field: _Field, keys: dict[str, str]) -> Callable[[_Feature], str] | None:
    """What gives a feature's label for a field, if it has labels. A subtype's domain comes before the field's."""
    subtypes = {}
    for subtype in metadata.subtypes or metadata.types or ():
        given = subtype.code if subtype.id is None else subtype.id
        subtypes[_plain(given)] = subtype
    subtype_field = (metadata.subtype_field or metadata.type_id_field or "").lower()
    subtype_key = next((key for name, key in keys.items() if name.lower() == subtype_field), "")
    own = _labels(field.domain)
    if not own and field.name.lower() == subtype_field:
        own = {code: str(subtype.name) for code, subtype in subtypes.items()}
    by_subtype = {}
    for code, subtype in subtypes.items():
        if labels := _labels((subtype.domains or {}).get(field.name)):
            by_subtype[code] = labels
    if not (own or by_subtype):
        return None
    code_of, subtype_of = _cell(keys[field.name]), _cell(subtype_key)

    def label(feature: _Feature) -> str:
        labels = by_subtype.get(_plain(subtype_of(feature)), own)
        return labels.get(_plain(code_of(feature)), "")

    return label


def _labels(domain: _Domain | None) -> dict[str, str]:
    if not (domain and domain.coded_values):
        return {}
    return {_plain(item.code): str(item.name) for item in domain.coded_values}


def _plain(code: object) -> str:
    return str(code).strip().removesuffix(".0")
