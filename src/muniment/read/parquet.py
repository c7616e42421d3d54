"""Parquet. Struct members are named by dotted path. A position is the row's number, from 1."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from muniment.model.layout import Layout, ReadOptions
from muniment.read.arrow_text import as_text, column_traits_of
from muniment.read.containers import ALWAYS_ALLOWED, MAX_RATIO
from muniment.read.crs_names import shapes_in
from muniment.read.geoparquet import as_wkt, shape_columns
from muniment.read.header import name_columns
from muniment.read.protocol import Batch, Member, Sheet
from muniment.support.errors import UnreadableError

_BYTES_A_VALUE = 8
_SMALL_CHUNK = 1 << 18
"""Larger chunks hold many different texts, and are four times slower to read as a dictionary."""


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    """The rows of a Parquet file. A GeoArrow point is offered whole, after its `x` and `y`."""
    room = max(ALWAYS_ALLOWED, MAX_RATIO * member.path.stat().st_size)
    with _opened(member) as file:
        _require(_least_size(file.metadata), room)
        schema = _flat(file.schema_arrow.empty_table()).schema
        shapes = shape_columns(file)
        points = [name for name in file.schema_arrow.names if name in shapes and name not in schema.names]
        points = [name for name in points if shapes[name].is_geoarrow]
        coded = _coded_texts(file)
    names = [*schema.names, *points]

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        first, size = 1, 0
        with _opened(member, coded) as file:
            for batch in file.iter_batches():
                table, rows = pa.Table.from_batches([batch]), len(batch)
                columns = [*_flat(table).columns, *(table[name] for name in points)]
                size += sum(_decoded_size(columns[index]) for index in wanted)
                _require(size, room)
                cells = [cells_of(columns[index], names[index]) for index in wanted]
                yield Batch(pa.arange(first, first + rows), cells, pa.nulls(rows, pa.string()))
                first += rows

    def cells_of(column: pa.ChunkedArray, name: str) -> pa.Array:
        if name in shapes and shapes[name].is_geoarrow:
            return as_wkt(column, shapes[name].encoding)
        return as_text(column)

    column_traits = column_traits_of(schema) | {
        names.index(name): shapes_in(shapes[name].crs) for name in shapes if name in names
    }
    return Sheet(Layout(counts="row"), name_columns(names), batches, column_traits, virtual=len(points))


def _chunks(metadata: pq.FileMetaData) -> Iterator[pq.ColumnChunkMetaData]:
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        yield from map(group.column, range(group.num_columns))


def _least_size(metadata: pq.FileMetaData) -> int:
    """What the footer shows of the unpacked size: that of the pages, or of the column with the most values."""
    pages = 0
    values: dict[str, int] = {}
    for chunk in _chunks(metadata):
        pages += chunk.total_uncompressed_size
        values[chunk.path_in_schema] = values.get(chunk.path_in_schema, 0) + chunk.num_values
    return max(pages, _BYTES_A_VALUE * max(values.values(), default=0))


def _coded_texts(file: pq.ParquetFile) -> list[str]:
    """The columns that store each text once. They are read so, to be measured before every row gets its copy."""
    coded = set(file.schema_arrow.names)
    for chunk in _chunks(file.metadata):
        has_deltas = any(encoding.startswith("DELTA") for encoding in chunk.encodings)
        if has_deltas or not chunk.has_dictionary_page or chunk.total_compressed_size > _SMALL_CHUNK:
            coded.discard(chunk.path_in_schema)
    plain = (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())
    return [field.name for field in file.schema_arrow if field.name in coded and field.type in plain]


def _decoded_size(column: pa.ChunkedArray) -> int:
    """The bytes of a column's texts and lists. Numbers are bounded by the count of rows."""
    if pa.types.is_primitive(column.type):
        return 0
    if not pa.types.is_dictionary(column.type) or pa.types.is_primitive(column.type.value_type):
        return int(column.nbytes)
    return sum(pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0 for part in column.chunks)


def _require(size: int, room: int) -> None:
    if size > room:
        raise UnreadableError(
            f"it unpacks to more than the limit of {MAX_RATIO} times its size (and {ALWAYS_ALLOWED >> 20} MiB).",
            "If it is genuine, split it, or save it without compression and dictionaries.",
        )


@contextmanager
def _opened(member: Member, coded: list[str] | None = None) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(member.path, read_dictionary=coded) as file:
            yield file
    except MemoryError:  # Arrow's is also an ArrowException, and no fault of the file
        raise
    except (pa.ArrowException, OSError) as error:
        raise UnreadableError(f"it is not sound Parquet: {error}", "Download it again.") from None


def _flat(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table
