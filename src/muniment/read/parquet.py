"""Parquet. Struct members are named by dotted path. A position is the row's number, from 1."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from muniment.columns import Cells, each_distinct, texts, whole
from muniment.errors import UnreadableError
from muniment.model.state import Layout, ReadOptions
from muniment.read.header import name_columns
from muniment.read.protocol import Batch, Member, Sheet


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    with _opened(member) as file:
        schema = _flat(file.schema_arrow.empty_table()).schema

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        first = 1
        with _opened(member) as file:
            for batch in file.iter_batches():
                table, rows = _flat(pa.Table.from_batches([batch])), len(batch)
                cells = [pc.fill_null(_as_text(whole(table.column(index))), "") for index in wanted]
                yield Batch(pa.arange(first, first + rows), cells, pa.nulls(rows, pa.string()))
                first += rows

    numeric = frozenset(index for index, kind in enumerate(schema.types) if _has_fractions(kind))
    return Sheet(Layout(counts="row"), name_columns(schema.names), batches, numeric)


@contextmanager
def _opened(member: Member) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(member.path) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise UnreadableError(f"it is not sound Parquet: {error}", "Download it again.") from None


def _flat(table: pa.Table) -> pa.Table:
    return _flat(table.flatten()) if any(map(pa.types.is_struct, table.schema.types)) else table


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
    if not _has_fractions(kind):
        return written
    # Arrow writes large and small numbers with an exponent, which would spoil an id that was stored as a float.
    exponent = pc.match_substring(written, "e", ignore_case=True)
    plain = each_distinct([written.filter(exponent)], lambda text: f"{Decimal(text):f}")
    return Cells.of(written).patch(exponent, plain).values


def _written(value: object) -> str | None:
    if isinstance(value, list | dict):
        return msgspec.json.encode(value).decode()
    return value.hex() if isinstance(value, bytes) else None if value is None else str(value)
