"""Lookup tables, read from their stored bytes like any publication."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.layout import MEMBER_SPAN, Layout, ReadOptions
from muniment.model.names import Attribute, find_column
from muniment.model.rules import Lookup
from muniment.read.header import EXTRA_HEADER
from muniment.read.reading import Reading, open_reading
from muniment.rules.keys import without_formula
from muniment.store.blobs import Blobs
from muniment.support.columns import Cells, blanks, filled, texts, trimmed
from muniment.support.errors import InputError, suggest
from muniment.support.work import scratch


@dataclass(frozen=True)
class TableRows:
    """Some columns of a reference table, trimmed."""

    name: str
    counts: str
    positions: list[int]
    rows: list[tuple[str, ...]]
    numeric: list[bool]
    """For each column, whether the format holds its numbers as numbers."""
    semicolons: bool = False
    """Whether they separate its cells."""

    def locator(self, row: int) -> dict[str, int | str]:
        return {self.counts: self.positions[row] % MEMBER_SPAN}

    def place(self, row: int) -> str:
        return f"{self.counts} {self.positions[row] % MEMBER_SPAN}"


def open_table(path: Path, name: str, options: ReadOptions, columns: Sequence[Attribute], folder: Path) -> Reading:
    reading = open_reading(path, name, options, [spelling for column in columns for spelling in column], folder)
    for column in columns:
        if find_column(column, reading.columns) is None:
            raise InputError(f'{name} has no column "{column[0]}".', suggest(column[0], reading.columns))
    return reading


def read_rows(
    blobs: Blobs,
    address: str,
    name: str,
    options: ReadOptions,
    columns: Sequence[Attribute],
    optional: Sequence[Attribute] = (),
) -> TableRows:
    """An optional column that the table lacks is blank."""
    positions: list[int] = []
    rows: list[tuple[str, ...]] = []
    with scratch() as folder:
        reading = open_table(blobs.copy(address, folder / "table"), name, options, columns, folder)
        indexes = [find_column(column, reading.columns) for column in (*columns, *optional)]
        found, counts = [reading.columns[index] for index in indexes if index is not None], reading.layouts[0].counts
        for batch in reading.batches(found):
            for position, fault in zip(batch.positions.to_pylist(), batch.faults.to_pylist(), strict=True):
                if fault and fault != EXTRA_HEADER:  # a row of labels is a code that nothing looks up
                    raise InputError(f"{name}, {counts} {position % MEMBER_SPAN}: {fault}.", "Mend that row.")
                positions.append(position)
            read = map(trimmed, batch.cells)
            cells = [blanks(len(batch.positions)) if index is None else next(read) for index in indexes]
            rows += zip(*(column.to_pylist() for column in cells), strict=True)
    column_traits = [reading.traits(column) for column in found]
    return TableRows(
        name, counts, positions, rows, [traits.numeric for traits in column_traits], column_traits[0].semicolons
    )


def options_of(lookup: Lookup) -> ReadOptions:
    """How to read a lookup's table so that it says what it said when the rule was defined."""
    if lookup.reader == "workbook/1":
        return Layout(sheet=lookup.sheet, zeros=False)
    quote = '"' if lookup.reader == "delimited/1" else lookup.quote
    return ReadOptions(encoding=lookup.encoding, sheet=lookup.sheet, quote=quote)


class LookupTable:
    def __init__(self, blobs: Blobs, lookup: Lookup, name: str) -> None:
        self.table = read_rows(blobs, lookup.table, name, options_of(lookup), [(lookup.match,), (lookup.take,)])
        self.rows: dict[str, int] = {}
        for index, (code, taken) in enumerate(self.table.rows):
            first = self.rows.setdefault(code, index) if code else index
            if (earlier := self.table.rows[first][1]) != taken:
                raise InputError(
                    f'{name} gives "{code}" two values of {lookup.take}: "{earlier}" at {self.table.place(first)} and '
                    f'"{taken}" at {self.table.place(index)}.',
                    "Remove one of those rows.",
                )
        if lookup.reader != "delimited/1":
            # A source's ="007" is looked up as 007, which its table may well write in the same way.
            bare = without_formula(texts(self.rows)).to_pylist()
            self.rows = dict(zip(bare, self.rows.values(), strict=True)) | self.rows
        self._codes = texts(self.rows)
        self.taken = texts(self.table.rows[index][1] for index in self.rows.values())

    def take(self, codes: pa.Array) -> Cells:
        found = pc.index_in(codes, self._codes)
        cells = Cells.of(pc.fill_null(self.taken.take(found), ""))
        return cells.refuse(pc.and_(found.is_null(), filled(codes)), "not in the lookup table")
