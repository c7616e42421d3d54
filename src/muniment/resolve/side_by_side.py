"""Putting a wide table together from groups of its columns that were each made in a pass of their own."""

import tempfile
from collections.abc import Iterable, Iterator

import pyarrow as pa

_PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


def side_by_side(passes: Iterable[Iterable[pa.Table]]) -> Iterator[pa.Table]:
    """The first batch of every pass as one table, then the second, and so on. Meanwhile they wait in a scratch file.

    The passes must have the same rows in the same order, and cut them at the same places.
    """
    with tempfile.TemporaryFile(prefix="muniment-") as file:
        places: list[list[tuple[int, int]]] = []
        for batches in passes:
            places.append([(file.tell(), file.write(_packed(batch))) for batch in batches])
        for pieces in zip(*places, strict=True):
            columns: dict[str, pa.ChunkedArray] = {}
            for start, size in pieces:
                file.seek(start)
                piece = pa.ipc.open_stream(file.read(size), options=_ONE_THREAD).read_all()
                columns.update(zip(piece.column_names, piece.columns, strict=True))
            yield pa.table(columns)


def _packed(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=_PACKED) as writer:
        writer.write_table(table)
    return sink.getvalue()
