"""Small operations on Arrow columns of text, in which a blank is the empty string."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

NO_TEXT = pa.scalar(None, pa.string())
_ZERO = pa.scalar(0, pa.int32())
PART_ROWS = 131_072
_WIDE_PART_ROWS = 32_768
_PART_BYTES = 128 << 20


class Cells(NamedTuple):
    """Values as canonical text. Where one is blank, a reason means quarantined."""

    values: pa.Array
    reasons: pa.Array

    @classmethod
    def of(cls, values: pa.Array) -> "Cells":
        """These values, with none in quarantine."""
        return cls(values, pa.nulls(len(values), pa.string()))

    def then(self, step: Callable[[pa.Array], "Cells"]) -> "Cells":
        """Apply a step that keeps blanks blank. The first reason stands."""
        values, reasons = step(self.values)
        if self.reasons.null_count < len(self.reasons):
            reasons = pc.coalesce(self.reasons, reasons)
        return Cells(values, reasons)

    def refuse(self, where: pa.Array, reason: str | pa.Array) -> "Cells":
        """Quarantine the cells that are marked. One that has a reason already keeps it."""
        if not where.true_count:
            return self
        reasons = pc.coalesce(self.reasons, pc.if_else(where, reason, NO_TEXT))
        return Cells(pc.if_else(where, "", self.values), reasons)

    def patch(self, where: pa.Array, cells: "Cells") -> "Cells":
        """Put `cells` in the places marked."""
        if where.true_count == len(where):
            return cells
        return Cells(*(pc.replace_with_mask(old, where, new) for old, new in zip(self, cells, strict=True)))


class RefusedError(Exception):
    """One cell cannot become a value. The message is its reason in quarantine."""


def each_distinct(columns: Sequence[pa.Array], convert: Callable[..., str]) -> Cells:
    """Call Python once for each distinct row of the columns."""
    rows, places = distinct_rows(columns)
    values: list[str] = []
    reasons: list[str | None] = []
    for row in rows:
        try:
            values.append(convert(*row))
            reasons.append(None)
        except RefusedError as refusal:
            values.append("")
            reasons.append(str(refusal))
    return Cells(texts(values).take(places), texts(reasons).take(places))


def distinct_rows(columns: Sequence[pa.Array]) -> tuple[list[tuple[str, ...]], pa.Array]:
    """The distinct rows, and for each given row its place among them."""
    if len(columns) == 1:
        coded = pc.dictionary_encode(columns[0])
        return [(text,) for text in coded.dictionary.to_pylist()], coded.indices
    seen: dict[tuple[str, ...], int] = {}
    places = [seen.setdefault(row, len(seen)) for row in zip(*(column.to_pylist() for column in columns), strict=True)]
    return list(seen), pa.array(places, pa.int32())


def texts(values: Iterable[str | None]) -> pa.Array:
    """A column of these texts."""
    return pa.array(values, pa.string())


def blanks(rows: int) -> pa.Array:
    """A column of empty texts."""
    return pa.repeat("", rows)


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The column as one array, copied only if it is in several chunks."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks == 1:
        return column.chunk(0)
    return column.combine_chunks()


def trimmed(column: pa.Array) -> pa.Array:
    """The column without white space at the ends of its cells."""
    data = column.buffers()[2]
    # As signed bytes, all white space is at most 32, and a column of numbers has none.
    if data and pc.min(pa.Array.from_buffers(pa.int8(), data.size, [None, data])).as_py() > 32:
        return column
    return pc.utf8_trim_whitespace(column)


def filled(column: pa.Array) -> pa.Array:
    """For each cell, whether it is not blank."""
    return pc.greater(pc.binary_length(column), _ZERO)


def at_most(column: pa.Array, length: int) -> pa.Array:
    """For each cell, whether it has no more than so many bytes."""
    return pc.less_equal(pc.binary_length(column), pa.scalar(length, pa.int32()))


def without_zero_fraction(column: pa.Array) -> pa.Array:
    """A whole number that passed through a double: 12.00 is 12."""
    if not may_hold(column, b".0"):
        return column
    return pc.replace_substring_regex(column, r"^(-?[0-9]+)\.0+$", r"\1")


def null_if_blank(column: pa.Array) -> pa.Array:
    """The column with null in place of each blank."""
    present = filled(column)
    if not present.false_count:
        return column
    return pc.if_else(present, column, NO_TEXT)


def may_hold(column: pa.Array, *needles: bytes) -> bool:
    """False only if no cell holds any of these. Far quicker than asking cell by cell."""
    data = column.buffers()[2]
    return data is not None and any(map(data.to_pybytes().__contains__, needles))


def joined(*pieces: str | pa.Array) -> pa.Array:
    """Columns and fixed texts, joined row by row."""
    return pc.binary_join_element_wise(*pieces, "")


def in_parts(tables: Iterable[pa.Table], *, wide: bool = False) -> Iterator[pa.Table]:
    """The same rows, regrouped into parts of bounded size. Those of `wide` rows are shorter."""
    rows = min(PART_ROWS, _WIDE_PART_ROWS) if wide else PART_ROWS
    waiting = None
    for table in tables:
        waiting = table if waiting is None else pa.concat_tables([waiting, table])
        while len(waiting) >= rows or (len(waiting) and waiting.nbytes >= _PART_BYTES):
            yield waiting.slice(0, rows)
            waiting = waiting.slice(rows)
    if waiting is not None and len(waiting):
        yield waiting


def counts_rows(cells: pa.Array | pa.ChunkedArray) -> bool:
    """Whether the cells are the numbers from 0 or 1 upward, each once, as an export's row numbers are."""
    if len(cells) < 3 or not pc.all(pc.match_substring_regex(cells, "^[0-9]{1,9}$"), skip_nulls=False).as_py():
        return False
    numbers = cells.cast(pa.int64())
    first, last = pc.min(numbers).as_py(), pc.max(numbers).as_py()
    return bool(first <= 1 and last - first + 1 == len(numbers) == pc.count_distinct(numbers).as_py())
