"""The result of a query, in a file. It is run once, and written as its rows come."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from muniment.deliver import export, result_types, views
from muniment.deliver.outgoing import Outgoing, OutgoingColumn, Typed
from muniment.resolve.view import StoreView
from muniment.rules import numbers
from muniment.support.columns import whole
from muniment.support.engine import Database
from muniment.support.sql import quoted
from muniment.support.work import scratch

_DOUBLE_DIGITS = 15
_LAYER_TYPES = {
    "integer": pa.int64(),
    "decimal": pa.float64(),
    "float": pa.float64(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
}


def save(view: StoreView, query: str, path: Path) -> tuple[int, str]:
    """Run a query and write its result to a file. Returns the number of rows, and the file's address."""
    with Database() as db, scratch() as folder:
        return export.write(_Result(db, view, query, folder), path)


class _Result(Outgoing):
    name = "result"
    noun = "rows"
    keys = 0
    canonical = False
    without_shapes = "Select one under its own name, or write .parquet or .csv."

    def __init__(self, db: Database, view: StoreView, query: str, folder: Path) -> None:
        self._db = db
        self._view = view
        self._folder = folder
        with views.plain_errors(view):
            views.prepare(db, view, query)
            relation = db.connection.sql(query)
            db.connection.register("_result", relation)
        self._names = _distinct(relation.columns)
        columns = []
        self._as_text: list[str] = []
        self._as_typed: list[str] = []
        fields = views.fields_of_result(view, query, relation.columns)
        for index, (field, type_) in enumerate(zip(fields, relation.types, strict=True)):
            # By position, since a query may repeat a name.
            cell = f"#{index + 1}"
            column, text = result_types.described(self._names[index], cell, type_, field)
            columns.append(column)
            self._as_text.append(text)
            self._as_typed.append(cell if result_types.fits_parquet(type_) else text)
        self.columns = columns

    def _batches(self, expressions: Sequence[str]) -> Iterator[pa.Table]:
        """The first is empty, and gives the types."""
        selected = ", ".join(f"{expression} AS {quoted(f'_{n}')}" for n, expression in enumerate(expressions))
        with views.plain_errors(self._view):
            for batch in self._db.batches(f"SELECT {selected} FROM _result"):
                yield batch.rename_columns(self._names)

    def text(self) -> Iterator[pa.Table]:
        for batch in filter(len, self._batches(self._as_text)):
            cells = batch.columns
            for index, column in enumerate(self.columns):
                if column.kind == "float":
                    cells[index] = _without_exponent(whole(cells[index]))
            yield pa.table(cells, self._names)

    def typed(self) -> Typed:
        batches = self._batches(self._as_typed)
        return Typed(next(batches).schema, batches)

    def plainly_typed(self) -> Typed:
        """A column's type depends on all of its values, so the rows wait in a scratch file until those are known."""
        spool = str(self._folder / "rows")
        texts = pa.schema([(name, pa.string()) for name in self._names])
        typed = [column for column in self.columns if column.kind in _LAYER_TYPES]
        with pa.ipc.new_stream(spool, texts) as writer:
            for batch in self.text():
                typed = [column for column in typed if _fits_a_layer(column, batch[column.name])]
                writer.write_table(batch)
        types = {column.name: _LAYER_TYPES[column.kind] for column in typed}
        schema = pa.schema([(name, types.get(name, pa.string())) for name in self._names])

        def batches() -> Iterator[pa.Table]:
            with pa.OSFile(spool) as file:
                for batch in pa.ipc.open_stream(file):
                    yield pa.Table.from_batches([batch]).cast(schema)

        return Typed(schema, batches())


def _distinct(names: Sequence[str]) -> list[str]:
    """Repeated names are all numbered, as on the screen. To a GeoPackage, "a" and "A" are one name."""
    totals = Counter(name.casefold() for name in names)
    taken, distinct = set(totals), []
    for name in names:
        unique, number = name, 0
        while totals[name.casefold()] > 1 and unique.casefold() in taken:
            number += 1
            unique = f"{name} ({number})"
        taken.add(unique.casefold())
        distinct.append(unique)
    return distinct


def _without_exponent(cells: pa.Array) -> pa.Array:
    """A float field's 1e-07 is 0.0000001, as in an export."""
    short = pc.fill_null(pc.match_substring(cells, "e"), False)
    if not short.true_count:
        return cells
    given = cells.filter(short)
    plain, reasons = numbers.parse(given, "float", numbers.CHOICE.usual, None)
    return pc.replace_with_mask(cells, short, pc.if_else(reasons.is_valid(), given, plain))


def _fits_a_layer(column: OutgoingColumn, cells: pa.ChunkedArray) -> bool:
    """Whether the layer's own type holds these values without loss."""
    try:
        values = cells.cast(_LAYER_TYPES[column.kind])
    except pa.ArrowInvalid:
        return False
    if column.kind == "decimal":
        digits = pc.binary_length(pc.replace_substring_regex(cells, "[-.]", ""))
        return bool((pc.max(digits).as_py() or 0) <= _DOUBLE_DIGITS)
    if pa.types.is_floating(values.type):
        return bool(pc.all(pc.is_finite(values), min_count=0).as_py())
    return True
