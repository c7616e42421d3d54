"""Parquet. Struct members are named by dotted path. A position is the row's number, from 1."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from muniment.errors import UnreadableError
from muniment.model.layout import Layout, ReadOptions
from muniment.read.arrow_text import as_text, natures_of
from muniment.read.header import name_columns
from muniment.read.protocol import Batch, Member, Nature, Sheet


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    with _opened(member) as file:
        schema = _flat(file.schema_arrow.empty_table()).schema
        systems = {name: crs for name, crs in _coordinate_systems(file.schema_arrow).items() if name in schema.names}

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        first = 1
        with _opened(member) as file:
            for batch in file.iter_batches():
                table, rows = _flat(pa.Table.from_batches([batch])), len(batch)
                cells = [as_text(table.column(index)) for index in wanted]
                yield Batch(pa.arange(first, first + rows), cells, pa.nulls(rows, pa.string()))
                first += rows

    natures = natures_of(schema) | {schema.names.index(name): Nature(crs=crs) for name, crs in systems.items()}
    return Sheet(Layout(counts="row"), name_columns(schema.names), batches, natures)


def _coordinate_systems(schema: pa.Schema) -> dict[str, str]:
    """GeoParquet names each geometry column's. One that names none is in longitude and latitude."""
    try:
        columns = msgspec.json.decode((schema.metadata or {}).get(b"geo", b"{}")).get("columns", {})
        systems = {name: column.get("crs", "EPSG:4326") for name, column in columns.items() if name in schema.names}
    except (msgspec.MsgspecError, AttributeError):
        raise UnreadableError("its GeoParquet metadata is damaged.", "Download it again.") from None
    return {
        name: crs if isinstance(crs, str) else msgspec.json.encode(crs).decode() for name, crs in systems.items() if crs
    }


@contextmanager
def _opened(member: Member) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(member.path) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise UnreadableError(f"it is not sound Parquet: {error}", "Download it again.") from None


def _flat(table: pa.Table) -> pa.Table:
    return _flat(table.flatten()) if any(map(pa.types.is_struct, table.schema.types)) else table
