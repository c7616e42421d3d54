"""The delivered table: `jurisdiction`, `entity`, and for each field its value and its token."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from muniment.resolve.moment import Moment
from muniment.resolve.preferred import preferred_batches

_TYPES = {
    "integer": pa.int64(),
    "float": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
}
_DECIMAL_DIGITS = 38


def text_schema(fields: Sequence[str]) -> pa.Schema:
    names = ["jurisdiction", "entity", *(name for field in fields for name in (field, f"{field}_token"))]
    return pa.schema([(name, pa.string()) for name in names])


def typed_schema(moment: Moment, fields: Sequence[str]) -> pa.Schema:
    """A decimal gets the scale that its values need. One too wide for any stays text, rather than lose a digit."""
    decimals = [name for name in fields if moment.fields[name].type == "decimal"]
    units, places = dict.fromkeys(decimals, 0), {name: moment.fields[name].places or 0 for name in decimals}
    for batch in preferred_batches(moment, decimals, tokens=False) if decimals else ():
        for name in decimals:
            digits = pc.ascii_ltrim(batch[f"{name}.value"], "-")
            point, length = pc.find_substring(digits, "."), pc.binary_length(digits)
            before = pc.if_else(pc.less(point, 0), length, point)
            units[name] = max(units[name], pc.max(before).as_py() or 0)
            places[name] = max(places[name], (pc.max(pc.subtract(length, before)).as_py() or 0) - 1)
    kinds = {name: _TYPES[moment.fields[name].type] for name in fields if moment.fields[name].type in _TYPES}
    kinds |= {
        name: pa.decimal128(_DECIMAL_DIGITS, places[name])
        for name in decimals
        if units[name] + places[name] <= _DECIMAL_DIGITS
    }
    return pa.schema([(name, kinds.get(name, pa.string())) for name in text_schema(fields).names])


def delivered(moment: Moment, fields: Sequence[str], schema: pa.Schema, *, tokens: bool = True) -> Iterator[pa.Table]:
    names = ["jurisdiction", "entity", *(f"{field}.{part}" for field in fields for part in ("value", "token"))]
    for batch in preferred_batches(moment, fields, tokens=tokens):
        yield pa.table(
            [_cast(batch[name], kind) for name, kind in zip(names, schema.types, strict=True)], schema=schema
        )


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    return (pc.ascii_rtrim(column, "Z") if pa.types.is_timestamp(kind) else column).cast(kind)
