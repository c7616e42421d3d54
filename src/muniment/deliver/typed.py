"""The delivered table: `jurisdiction`, `entity`, and for each field its value and its token."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from muniment.deliver.outgoing import Outgoing, OutgoingColumn, Typed
from muniment.resolve.preferred import preferred_batches
from muniment.resolve.view import StoreView
from muniment.resolve.withheld_columns import as_delivered, without_withheld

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
    """The delivered table's columns, all as text."""
    names = ["jurisdiction", "entity", *(name for field in fields for name in (field, f"{field}_token"))]
    return pa.schema([(name, pa.string()) for name in names])


def typed_schema(view: StoreView, fields: Sequence[str], *, doubles: bool = False) -> pa.Schema:
    """The delivered table's columns, each with a type that holds all its values without loss, or else as text.

    A decimal gets the scale that its values need; with `doubles`, it is a double if it has few enough digits.
    """
    kinds = {}
    measures: dict[str, _Digits | _Zones] = {}
    for name in fields:
        field = view.fields[name]
        if field.type == "decimal":
            measures[name] = _Digits(field.places or 0, doubles=doubles)
        elif field.type == "timestamp":
            measures[name] = _Zones()
        elif field.type in _TYPES:
            kinds[name] = _TYPES[field.type]
    if measures:
        for batch in preferred_batches(view, list(measures), tokens=False):
            for name, measure in measures.items():
                measure.add(without_withheld(view.blobs, batch[f"{name}.value"], None))
    kinds |= {name: measure.kind() for name, measure in measures.items()}
    return pa.schema([(name, kinds.get(name, pa.string())) for name in text_schema(fields).names])


class _Digits:
    """The most digits that a decimal field's values have before the point, and after it."""

    def __init__(self, places: int, *, doubles: bool) -> None:
        self._units = 0
        self._places = places
        self._doubles = doubles

    def add(self, values: pa.ChunkedArray) -> None:
        digits = pc.ascii_ltrim(values, "-")
        point = pc.find_substring(digits, ".")
        length = pc.binary_length(digits)
        before = pc.if_else(pc.less(point, 0), length, point)
        point_and_after = pc.subtract(length, before)
        self._units = max(self._units, pc.max(before).as_py() or 0)
        self._places = max(self._places, (pc.max(point_and_after).as_py() or 0) - 1)

    def kind(self) -> pa.DataType:
        digits = self._units + self._places
        if self._doubles and digits <= _DOUBLE_DIGITS:
            return pa.float64()
        if not self._doubles and digits <= _DECIMAL_DIGITS:
            return pa.decimal128(_DECIMAL_DIGITS, self._places)
        return pa.string()


class _Zones:
    """Whether a timestamp field's values are in UTC, have no zone, or are some of each."""

    def __init__(self) -> None:
        self._in_utc: set[bool] = set()

    def add(self, values: pa.ChunkedArray) -> None:
        self._in_utc.update(pc.unique(pc.ends_with(values.drop_null(), "Z")).to_pylist())

    def kind(self) -> pa.DataType:
        if self._in_utc == {True, False}:
            return pa.string()
        if True in self._in_utc:
            return pa.timestamp("us", "UTC")
        return pa.timestamp("us")


def delivered(view: StoreView, fields: Sequence[str], schema: pa.Schema, *, tokens: bool = True) -> Iterator[pa.Table]:
    """Yield the delivered table in batches, with the types of `schema`. Without `tokens`, none is computed."""
    for batch in preferred_batches(view, fields, tokens=tokens):
        columns = [batch["jurisdiction"], batch["entity"]]
        for name in fields:
            columns += as_delivered(view.blobs, view.fields[name].type, batch[f"{name}.value"], batch[f"{name}.token"])
        yield pa.table([column.cast(kind) for column, kind in zip(columns, schema.types, strict=True)], schema=schema)


class Entities(Outgoing):
    """The delivered table, in the form that the writers take."""

    name = TABLE
    noun = "entities"
    keys = 2
    canonical = True
    without_shapes = "Map one, or export as .parquet or .csv."

    def __init__(self, view: StoreView, fields: Sequence[str]) -> None:
        self._view = view
        self._fields = fields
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
        schema = typed_schema(self._view, self._fields, doubles=True)
        for index, column in enumerate(list(schema)):
            if pa.types.is_timestamp(column.type):
                schema = schema.set(index, column.with_type(pa.string()))
        return Typed(schema, delivered(self._view, self._fields, schema))
