"""The tables that rules consult, such as lookups and rates, read from their stored bytes like any publication."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from muniment.model.layout import MEMBER_SPAN, Layout, ReadOptions, in_words
from muniment.model.names import Attribute, find_column
from muniment.model.rules import Lookup
from muniment.read.header import EXTRA_HEADER
from muniment.read.reading import Reading, open_reading
from muniment.store.blobs import Blobs
from muniment.support.columns import blanks, trimmed
from muniment.support.errors import InputError, suggest
from muniment.support.work import scratch

RETYPE = "Copy its table into a CSV file or a workbook."


@dataclass(frozen=True)
class TableRows:
    """Some columns of a reference table, trimmed."""

    name: str
    counts: str
    columns: list[str]
    """The first name under which each was asked for."""
    positions: list[int]
    rows: list[tuple[str, ...]]
    numeric: list[bool]
    """For each column, whether the format holds its numbers as numbers."""
    semicolons: bool = False
    """Whether they separate its cells."""

    def locator(self, row: int) -> dict[str, int | str]:
        """Where a row is, for an answer."""
        page, number = divmod(self.positions[row], MEMBER_SPAN)
        if self.counts == "match":
            return {"page": page + 1, "match": number}
        return {self.counts: number}

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        return in_words(self.locator(row))


def open_table(
    path: Path, name: str, options: ReadOptions, columns: Sequence[Attribute], folder: Path, if_a_pdf: str = RETYPE
) -> Reading:
    """Open a table. Raises InputError if it lacks one of the columns, or is a PDF without a pattern."""
    try:
        reading = open_reading(path, name, options, [spelling for column in columns for spelling in column], folder)
    except InputError as error:
        if "`pattern` whose" in (error.advice or ""):  # the reader's advice is meant for a source
            error.advice = if_a_pdf
        raise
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
    """These columns of a stored table, and then the optional ones, which are blank if it lacks them."""
    positions: list[int] = []
    rows: list[tuple[str, ...]] = []
    with scratch() as folder:
        reading = open_table(blobs.copy(address, folder / "table"), name, options, columns, folder)
        indexes = [find_column(column, reading.columns) for column in (*columns, *optional)]
        found = [reading.columns[index] for index in indexes if index is not None]
        counts = reading.layouts[0].counts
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
        name=name,
        counts=counts,
        columns=[column[0] for column in (*columns, *optional)],
        positions=positions,
        rows=rows,
        numeric=[traits.numeric for traits in column_traits],
        semicolons=column_traits[0].semicolons,
    )


def options_of(lookup: Lookup) -> ReadOptions:
    """How to read a lookup's table so that it says what it said when the rule was defined."""
    if lookup.reader == "workbook/1":
        return Layout(sheet=lookup.sheet, zeros=False)
    quote = '"' if lookup.reader == "delimited/1" else lookup.quote
    return ReadOptions(encoding=lookup.encoding, sheet=lookup.sheet, quote=quote, pattern=lookup.pattern)
