"""Lookup tables, read from their stored bytes like any publication."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from muniment.columns import Cells, filled, texts, trimmed
from muniment.errors import InputError, suggest
from muniment.model.names import find_column
from muniment.model.rules import Lookup
from muniment.model.state import MEMBER_SPAN, ReadOptions
from muniment.read.reading import Reading, open_reading
from muniment.store.blobs import Blobs
from muniment.work import scratch


@dataclass(frozen=True)
class TableRows:
    """Some columns of a reference table, trimmed."""

    name: str
    counts: str
    positions: list[int]
    rows: list[tuple[str, ...]]
    numeric: bool
    """Whether the last column holds numbers as numbers."""

    def locator(self, row: int) -> dict[str, int | str]:
        return {self.counts: self.positions[row] % MEMBER_SPAN}

    def place(self, row: int) -> str:
        return f"{self.counts} {self.positions[row] % MEMBER_SPAN}"


def open_table(
    path: Path, name: str, options: ReadOptions, columns: Sequence[str], folder: Path
) -> tuple[Reading, list[str]]:
    reading = open_reading(path, name, options, columns, folder)
    found = []
    for column in columns:
        if (index := find_column((column,), reading.columns)) is None:
            raise InputError(f'{name} has no column "{column}".', suggest(column, reading.columns))
        found.append(reading.columns[index])
    return reading, found


def read_table(blobs: Blobs, address: str, name: str, options: ReadOptions, columns: Sequence[str]) -> TableRows:
    positions, rows = [], []
    with scratch() as folder:
        reading, found = open_table(blobs.copy(address, folder / "table"), name, options, columns, folder)
        counts = reading.layouts[0].counts
        for batch in reading.batches(found):
            for position, fault in zip(batch.positions.to_pylist(), batch.faults.to_pylist(), strict=True):
                if fault:
                    raise InputError(f"{name}, {counts} {position % MEMBER_SPAN}: {fault}.", "Mend that row.")
                positions.append(position)
            rows += zip(*(trimmed(cells).to_pylist() for cells in batch.cells), strict=True)
    return TableRows(name, counts, positions, rows, reading.is_numeric(found[-1]))


def options_of(lookup: Lookup) -> ReadOptions:
    return ReadOptions(encoding=lookup.encoding, sheet=lookup.sheet)


class LookupTable:
    def __init__(self, blobs: Blobs, lookup: Lookup, name: str) -> None:
        self.table = read_table(blobs, lookup.table, name, options_of(lookup), (lookup.match, lookup.take))
        self.rows: dict[str, int] = {}
        for index, (code, taken) in enumerate(self.table.rows):
            first = self.rows.setdefault(code, index) if code else index
            if (earlier := self.table.rows[first][1]) != taken:
                raise InputError(
                    f'{name} gives "{code}" two values of {lookup.take}: "{earlier}" at {self.table.place(first)} and '
                    f'"{taken}" at {self.table.place(index)}.',
                    "Remove one of those rows.",
                )
        self._codes = texts(self.rows)
        self.taken = texts(self.table.rows[index][1] for index in self.rows.values())

    def take(self, codes: pa.Array) -> Cells:
        found = pc.index_in(codes, self._codes)
        cells = Cells.of(pc.fill_null(self.taken.take(found), ""))
        return cells.refuse(pc.and_(found.is_null(), filled(codes)), "not in the lookup table")
