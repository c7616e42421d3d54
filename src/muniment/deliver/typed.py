"""The delivered table: `jurisdiction`, `entity`, and for each field its value and its token."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from muniment.deliver.outgoing import Outgoing, OutgoingColumn, Typed
from muniment.resolve.preferred import preferred_batches
from muniment.resolve.view import StoreView

TABLE = "entities"
"""Its name as a layer or a sheet."""
_TYPES = {
    "integer": pa.int64(),
    "float": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
}
_DECIMAL_DIGITS, _DOUBLE_DIGITS = 38, 15


def text_schema(fields: Sequence[str]) -> pa.Schema:
    names = ["jurisdiction", "entity", *(name for field in fields for name in (field, f"{field}_token"))]
    return pa.schema([(name, pa.string()) for name in names])


def typed_schema(view: StoreView, fields: Sequence[str], *, doubles: bool = False) -> pa.Schema:
    """A decimal gets the scale that its values need. What no type holds without loss stays text."""
    decimals = [name for name in fields if view.fields[name].type == "decimal"]
    units, places = dict.fromkeys(decimals, 0), {name: view.fields[name].places or 0 for name in decimals}
    zoned: dict[str, set[bool]] = {name: set() for name in fields if view.fields[name].type == "timestamp"}
    for batch in preferred_batches(view, [*decimals, *zoned], tokens=False) if decimals or zoned else ():
        for name in decimals:
            digits = pc.ascii_ltrim(batch[f"{name}.value"], "-")
            point, length = pc.find_substring(digits, "."), pc.binary_length(digits)
            before = pc.if_else(pc.less(point, 0), length, point)
            units[name] = max(units[name], pc.max(before).as_py() or 0)
            places[name] = max(places[name], (pc.max(pc.subtract(length, before)).as_py() or 0) - 1)
        for name, seen in zoned.items():
            seen.update(pc.unique(pc.ends_with(batch[f"{name}.value"].drop_null(), "Z")).to_pylist())
    kinds = {name: _TYPES[view.fields[name].type] for name in fields if view.fields[name].type in _TYPES}
    kinds |= {
        name: pa.timestamp("us", "UTC" if True in seen else None) for name, seen in zoned.items() if len(seen) < 2
    }
    kinds |= {
        name: pa.float64() if doubles else pa.decimal128(_DECIMAL_DIGITS, places[name])
        for name in decimals
        if units[name] + places[name] <= (_DOUBLE_DIGITS if doubles else _DECIMAL_DIGITS)
    }
    return pa.schema([(name, kinds.get(name, pa.string())) for name in text_schema(fields).names])


def delivered(view: StoreView, fields: Sequence[str], schema: pa.Schema, *, tokens: bool = True) -> Iterator[pa.Table]:
    names = ["jurisdiction", "entity", *(f"{field}.{part}" for field in fields for part in ("value", "token"))]
    for batch in preferred_batches(view, fields, tokens=tokens):
        yield pa.table([batch[name].cast(kind) for name, kind in zip(names, schema.types, strict=True)], schema=schema)


class Entities(Outgoing):
    """The same, for a writer."""

    name, noun, keys, canonical = TABLE, "entities", 2, True
    without_shapes = "Map one, or export as .parquet or .csv."

    def __init__(self, view: StoreView, fields: Sequence[str]) -> None:
        self._view, self._fields = view, fields
        columns = [OutgoingColumn("jurisdiction", "text"), OutgoingColumn("entity", "text")]
        for name in fields:
            columns += [OutgoingColumn(name, view.fields[name].type), OutgoingColumn(f"{name}_token", "token")]
        self.columns = columns

    def text(self) -> Iterator[pa.Table]:
        return delivered(self._view, self._fields, text_schema(self._fields))

    def typed(self) -> Typed:
        schema = typed_schema(self._view, self._fields)
        return Typed(schema, delivered(self._view, self._fields, schema))

    def plainly_typed(self) -> Typed:
        # A decimal that a double would change stays text, as does a time with its zone.
        typed = typed_schema(self._view, self._fields, doubles=True)
        schema = pa.schema([(f.name, pa.string() if pa.types.is_timestamp(f.type) else f.type) for f in typed])
        return Typed(schema, delivered(self._view, self._fields, schema))
