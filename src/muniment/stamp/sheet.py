"""A source's declarations in one run: rows in memory, written to the store a part at a time."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, compress, groupby
from operator import not_

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model import stamps
from muniment.store.blobs import Blobs
from muniment.store.tables import RECORDS, REJECTS, put_table
from muniment.support.columns import NO_TEXT, null_if_blank, texts

Row = list[str]
"""Key, entity, date, confidence, interim values, place, each attribute's text, then each field's value and step."""
INTERIM = len(RECORDS) - 1
RAW = INTERIM + 2
_BETWEEN = "\x1f"
_PART_ROWS = 16_384
_HELD_ROWS = 256
"""Rows are packed while they are still in the processor's cache, and before the garbage collector meets them."""


class DeclaredRows:
    """Collects rows, packs them a few hundred at a time, and has another thread write each full part."""

    def __init__(self, blobs: Blobs, fields: dict[str, tuple[str, ...]]) -> None:
        self._blobs = blobs
        self.attributes = list(dict.fromkeys(name for names in fields.values() for name in names))
        self.raws = {field: [RAW + self.attributes.index(name) for name in names] for field, names in fields.items()}
        self.values = {field: RAW + len(self.attributes) + 2 * n for n, field in enumerate(fields)}
        self._fields = fields
        self.blank = [""] * 2 * len(fields)
        self.width = RAW + len(self.attributes) + len(self.blank)
        self.records = 0
        self._rejects: list[tuple[int, str, str, str]] = []
        # Rows that may still change, and how many there must be before they are looked at again.
        self._rows: list[tuple[int, Row, Callable[[], object]]] = []
        self._due = _HELD_ROWS
        # Packed rows that wait for their part to fill.
        self._positions: list[int] = []
        self._pieces: list[bytes | pa.Array] = []
        self._pool = ThreadPoolExecutor(1)
        self._parts: list[Future[str]] = []

    def blank_without(self, absent: list[str]) -> list[str]:
        """As `blank`, for a record that lacks these attributes. Until it is stamped, their field quotes nothing."""
        cells = []
        for names in self._fields.values():
            cells += ["", "" if set(names).isdisjoint(absent) else stamps.LEFT_OUT]
        return cells

    def add(self, position: int, row: Row, holder: Callable[[], object]) -> None:
        """A row can change for as long as its holder is alive, so it is written only after that, or at the end."""
        self.records += 1
        self._rows.append((position, row, holder))
        if len(self._rows) >= self._due:
            alive = [holder() is not None for _, _, holder in self._rows]
            self._take(list(compress(self._rows, map(not_, alive))))
            self._rows = list(compress(self._rows, alive))
            self._due = 2 * len(self._rows) + _HELD_ROWS

    def reject(self, position: int, key: str, entity: str, reason: str) -> None:
        """Note a record that goes to quarantine whole."""
        self._rejects.append((position, key, entity, reason))

    def put_rejects(self) -> str | None:
        """Store the table of those records, if there are any, and return its address."""
        if not self._rejects:
            return None
        columns = [list(column) for column in zip(*sorted(self._rejects), strict=True)]
        return put_table(self._blobs, pa.table(columns, schema=REJECTS))

    def close(self) -> tuple[str, ...]:
        """Write the rows that are left, and return the addresses of all the parts."""
        with self._pool:
            self._take(self._rows, last=True)
            return tuple(part.result() for part in self._parts)

    def _take(self, rows: list[tuple[int, Row, Callable[[], object]]], *, last: bool = False) -> None:
        for start in range(0, len(rows), _HELD_ROWS):
            positions, cells, _ = zip(*rows[start : start + _HELD_ROWS], strict=True)
            self._positions += positions
            self._pieces.append(_pack(cells))
            if len(self._positions) >= _PART_ROWS:
                self._flush()
        if last and self._pieces:
            self._flush()

    def _flush(self) -> None:
        if self._parts:
            self._parts[-1].result()  # so that at most one part waits in memory
        self._parts.append(self._pool.submit(self._write, self._positions, self._pieces))
        self._positions, self._pieces = [], []

    def _write(self, positions: list[int], pieces: list[bytes | pa.Array]) -> str:
        flat = _unpack(pieces)
        cells = [flat.take(pa.arange(index, len(flat), self.width)) for index in range(self.width)]
        own = [pa.array(positions, pa.int64()), *map(null_if_blank, cells[:INTERIM]), *cells[INTERIM:RAW]]
        columns = dict(zip([*RECORDS.names, *stamps.INTERIM, *stamps.PLACE], own, strict=True))
        for field, at in self.values.items():
            raws, value = [cells[index] for index in self.raws[field]], cells[at]
            columns |= {stamps.raw_cell(field, n)[0]: raw for n, raw in enumerate(raws)}
            if raws:  # a value that is the same as its raw text is not stored a second time
                value = pc.if_else(pc.equal(value, raws[-1]), NO_TEXT, value)
            columns[stamps.value_cell(field)[0]] = value
            columns[stamps.step_cell(field)[0]] = cells[at + 1]
        return put_table(self._blobs, pa.table(columns))


def _pack(rows: Sequence[Row]) -> bytes | pa.Array:
    """Joining cells and having Arrow split them is far quicker than handing it each, unless one holds the mark."""
    joined = _BETWEEN.join(map(_BETWEEN.join, rows)).encode()
    if joined.count(_BETWEEN.encode()) == len(rows) * len(rows[0]) - 1:
        return joined
    return texts(list(chain(*rows)))


def _unpack(pieces: list[bytes | pa.Array]) -> pa.Array:
    """Every cell of every row, in one array."""
    arrays = []
    for is_joined, group in groupby(pieces, lambda piece: isinstance(piece, bytes)):
        if is_joined:
            arrays.append(pc.split_pattern(pa.array(list(group), pa.string()), _BETWEEN).flatten())
        else:
            arrays.extend(group)
    return pa.concat_arrays(arrays)
