"""Typed Arrow columns as text, for the formats that have types."""

from decimal import Decimal

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.rules import Type
from muniment.read.protocol import ColumnTraits
from muniment.support.columns import Cells, each_distinct, may_hold, texts, whole


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column of any Arrow type as text: bytes in hexadecimal, nested values as JSON, and null as a blank."""
    return pc.fill_null(_as_text(whole(column)), "")


def column_traits_of(schema: pa.Schema) -> dict[int, ColumnTraits]:
    """What each column's type says of it, by the column's index."""
    return {
        index: ColumnTraits(numeric=_has_fractions(kind), declared=_declared(kind))
        for index, kind in enumerate(schema.types)
    }


def _declared(kind: pa.DataType) -> Type:
    if pa.types.is_dictionary(kind):
        return _declared(kind.value_type)
    if pa.types.is_integer(kind):
        return "integer"
    if pa.types.is_decimal(kind):
        return "decimal"
    if pa.types.is_floating(kind):
        return "float"
    if pa.types.is_boolean(kind):
        return "boolean"
    if pa.types.is_date(kind):
        return "date"
    if pa.types.is_timestamp(kind):
        return "timestamp"
    return "text"


def _has_fractions(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _as_text(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _as_text(column.dictionary_decode())
    if isinstance(kind, pa.BaseExtensionType) and kind != pa.uuid():
        return _as_text(column.storage)
    if pa.types.is_nested(kind) or "binary" in str(kind) or kind == pa.uuid():
        return texts(map(_written, column.to_pylist()))
    written = pc.fill_null(column.cast(pa.string()), "")
    if not (_has_fractions(kind) and may_hold(written, b"e", b"E")):
        return written
    # Arrow writes large and small numbers with an exponent, which would spoil an id that was stored as a float.
    exponent = pc.match_substring(written, "e" if pa.types.is_floating(kind) else "E")
    plain = each_distinct([written.filter(exponent)], lambda text: f"{Decimal(text):f}")
    return Cells.of(written).patch(exponent, plain).values


def _written(value: object) -> str | None:
    if isinstance(value, list | dict):
        return msgspec.json.encode(value).decode()
    if isinstance(value, bytes):
        return value.hex()
    if value is None:
        return None
    return str(value)
