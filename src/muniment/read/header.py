"""Finding the header among the first rows of a grid, below any titles.

The columns that the project asks for settle it. Without them, a header shows by contrast: it has words where the rows
below have numbers, dates or codes. Among words alone, it is the first row unless that resembles the others.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise, takewhile
from statistics import median_high

from muniment.model.names import fold, unnamed
from muniment.read.protocol import Row, hits
from muniment.support.errors import UnreadableError

SAMPLE_ROWS = 100
MAX_COLUMNS = 16_384
EXTRA_HEADER = "a second row of column names, not a record (if it is one, say where the header is with `skip_lines`)"
_FIGURE = re.compile(r"""[-+($€£="]*\.?\d[-+\d.,:/' TZE]*(?:[AP]M)?[)%€"]*""")
_PERIOD = re.compile(r"(?:19|20)\d\d(?:-\d\d){0,2}")
_NO_VALUE = {"na", "n/a", "#n/a", "nan", "null", "none", "nil", "unknown", "tbd"}


def filled_count(cells: Sequence[str]) -> int:
    """How many of the cells are not blank."""
    return sum(1 for cell in cells if cell.strip())


def find_header(sample: Sequence[Row], hints: Sequence[str], skip_lines: int | None = None) -> Row | None:
    """The header, or None if the table starts with a record. With `skip_lines`, the sample starts after them."""
    if not sample:
        raise UnreadableError("it is empty.", "Export or download it again.")
    if skip_lines is not None:
        return sample[0]
    named = max(sample, key=lambda row: (hits(row.cells, hints), filled_count(row.cells)))
    if hits(named.cells, hints):
        return named
    if len(sample) > 2 and _is_of_placeholders(sample[0]) and (real := _Grid(sample[1:]).header()):
        return real
    return _Grid(sample).header()


def _is_of_placeholders(row: Row) -> bool:
    """Whether pandas wrote it, having taken a blank line or a title for the header."""
    return len(row.cells) > 2 and all(cell == f"Unnamed: {index}" for index, cell in enumerate(row.cells) if index)


def count_extra_headers(sample: Sequence[Row], header: Row) -> int:
    """How many rows straight under the header name the columns again, in another language or as labels."""
    below = [row for row in sample if row.position > header.position]
    if not below or any(_FIGURE.fullmatch(cell) for _, cell in _filled(below[0])):
        return 0  # as in nearly every table, which is spared the closer look
    grid = _Grid(below)
    return len(list(takewhile(lambda row: grid.names_again(row, header), below[:3])))


class _Grid:
    """A table's first rows, and which of their cells are values: figures, or codes shaped like their column's."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self._columns: dict[int, list[str]] = {}
        counts = [filled_count(row.cells) for row in rows]
        several = [count for count in counts if count > 1]
        self._usual_count = median_high(several) if 10 * len(several) > len(rows) else 1
        self._wide = [row for row, count in zip(rows, counts, strict=True) if self._is_wide(count)]
        for row in self._wide:
            for index, cell in _filled(row):
                self._columns.setdefault(index, []).append(cell)
        self._code_shapes = {index: _code_shapes(cells) for index, cells in self._columns.items()}
        self._of_values = {
            index
            for index, cells in self._columns.items()
            if 2 * sum(self._is_value(index, cell) for cell in cells) >= len(cells)
        }

    def header(self) -> Row | None:
        return self._full_header() or self._header_with_blanks()

    def _full_header(self) -> Row | None:
        records = {row.position for row in self._wide if self._is_record(row)}
        candidates = [row for row in self._wide if row.position not in records]
        if not candidates:
            return None
        best = max(candidates, key=lambda row: (len(self._words_over_values(row)), filled_count(row.cells)))
        if not self._words_over_values(best):
            best = next(row for row in candidates if row is best or self._lacks_a_few_names(row, best))
            if self._resembles_rows_below(best):
                return None
        # A line such as "Exported, 2024-03-14" may stand above a header. Whole records may not.
        full = min(self._usual_count, filled_count(best.cells))
        above = [
            row.position
            for row in self._wide
            if row.position < best.position and row.position in records and filled_count(row.cells) >= full
        ]
        below = sum(row.position > best.position for row in self._wide)
        if best.position - 1 in above or len(above) > min(5, below):
            return None
        return best

    def _header_with_blanks(self) -> Row | None:
        """A row of several names straight above the first record, however many of its cells are blank."""
        first = next((row for row in self._wide if self._is_record(row) or self._resembles_rows_below(row)), None)
        if first is None:
            return None
        return self._names_above(first)

    def _names_above(self, row: Row) -> Row | None:
        above = next((other for other in self._rows if other.position + 1 == row.position), None)
        if above is None or filled_count(above.cells) < 2:
            return None
        if all(_could_be_name(cell) and not self._is_value(index, cell) for index, cell in _filled(above)):
            return above
        return None

    def _resembles_rows_below(self, row: Row) -> bool:
        """Whether a row of words is a record: its cells come again in their columns, or others are built like them."""
        cells = _filled(row)
        # Files that are joined end to end repeat their header.
        below = [dict(_filled(other)) for other in self._wide if other.position > row.position]
        below = [other for other in below if other != dict(cells)]
        recurring = alike = 0
        for index, cell in cells:
            column = [other[index] for other in below if index in other]
            if cell in column:
                recurring += 1
                alike += 1
            elif _is_built_like(cell, column):
                alike += 1
        if recurring and self._names_above(row):
            return True
        return 4 * recurring >= len(cells) or 2 * alike >= len(cells)

    def names_again(self, row: Row, header: Row) -> bool:
        cells = dict(_filled(row))
        if row.fault or row is self._rows[-1] or 2 * len(cells) <= filled_count(header.cells):
            return False
        for index, cell in cells.items():
            if self._is_value(index, cell) or self._columns.get(index, []).count(cell) > 1:
                return False
        words = {index for index in self._words_over_values(row) if self._others_are_values(index, row)}
        if len({cells[index] for index in words}) > 1:
            return True
        # One word among figures may be a remark, unless it stands where a table has its ids.
        return 0 in words and len(cells) > 1 and len(self._rows) > 2

    def _is_wide(self, count: int) -> bool:
        return count >= min(2, self._usual_count) and 2 * count >= self._usual_count

    def _is_value(self, index: int, cell: str) -> bool:
        return bool(_FIGURE.fullmatch(cell)) or _shape(cell) in self._code_shapes.get(index, ())

    def _others_are_values(self, index: int, row: Row) -> bool:
        """Whether a column has nothing but values, once any rows of names are past."""
        later = [other for other in self._wide if other.position > row.position and index < len(other.cells)]
        cells = [other.cells[index].strip() for other in later if other.cells[index].strip()]
        kinds = [self._is_value(index, cell) for cell in cells]
        return any(kinds) and kinds == sorted(kinds)

    def _words_over_values(self, row: Row) -> list[int]:
        return [
            index
            for index, cell in _filled(row)
            if index in self._of_values and _could_be_name(cell) and not self._is_value(index, cell)
        ]

    def _is_record(self, row: Row) -> bool:
        values = [
            cell for index, cell in _filled(row) if self._is_value(index, cell) and not self._is_lone_year(index, cell)
        ]
        if _are_periods(values) and row.position == self._first_with_values():
            return False
        return bool(values) and len(values) >= len(self._words_over_values(row))

    def _is_lone_year(self, index: int, cell: str) -> bool:
        """Whether a year stands over a column of codes, which it names."""
        if index not in self._of_values or not _PERIOD.fullmatch(cell):
            return False
        others = self._columns[index][1:]
        return bool(others) and not any(map(_FIGURE.fullmatch, others))

    def _first_with_values(self) -> int:
        return next(row.position for row in self._wide if any(self._is_value(*cell) for cell in _filled(row)))

    def _lacks_a_few_names(self, row: Row, fullest: Row) -> bool:
        """Whether a row reaches across the table, as a header with blank cells does and a title does not."""
        most = filled_count(fullest.cells)
        touches_the_table = row.position + 1 == self._next_wide(row)
        spare = most // 2 if touches_the_table else most // 4
        if filled_count(row.cells) < most - max(1, spare):
            return False
        return _filled(row)[-1][0] >= self._usual_reach

    def _next_wide(self, row: Row) -> int | None:
        return next((other.position for other in self._wide if other.position > row.position), None)

    @cached_property
    def _usual_reach(self) -> int:
        return median_high(_filled(row)[-1][0] for row in self._wide)


def _filled(row: Row) -> list[tuple[int, str]]:
    return [(index, cell.strip()[:200]) for index, cell in enumerate(row.cells) if cell.strip()]


@lru_cache(maxsize=4096)
def _shape(cell: str) -> str:
    """R10-2 and C4-1 are both a9-9."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell))


def _code_shapes(cells: Sequence[str]) -> set[str]:
    """The shapes with digits that recur in a column."""
    counts = Counter(map(_shape, cells))
    return {shape for shape, count in counts.items() if "9" in shape and count > max(1, len(cells) // 10)}


def _is_built_like(cell: str, column: Sequence[str]) -> bool:
    """As "Elm Street" is like "Oak Street", and "Li, Wei" or an e-mail address is like another by its marks."""
    words, marks = cell.split(), set(cell) & set(",@")
    if marks and 2 * sum(marks <= set(other) for other in column) > len(column):
        return True
    endings = [other.split()[-1] for other in column if len(other.split()) == len(words)]
    return len(words) > 1 and words[-1] in endings


def _could_be_name(cell: str) -> bool:
    return fold(cell) not in _NO_VALUE and any(map(str.isalpha, cell))


def _are_periods(cells: Sequence[str]) -> bool:
    """Whether they are a run of years, dates or ordinals, which may well name columns."""
    counting = all(map(str.isdecimal, cells)) and {int(b) - int(a) for a, b in pairwise(cells)} in ({1}, {-1})
    if not all(map(_PERIOD.fullmatch, cells)):
        return counting and len(cells) > 5
    in_order = list(cells) in (sorted(set(cells)), sorted(set(cells), reverse=True))
    return counting or (in_order and len(cells) > 3)


def name_columns(header: Sequence[str]) -> list[str]:
    """A name for every column. Repeated names are all numbered, so that none is picked by accident."""
    if len(header) > MAX_COLUMNS:
        raise UnreadableError(f"it has more than the limit of {MAX_COLUMNS:,} columns.", "Check its separator.")
    names = [cell.strip() or unnamed(index) for index, cell in enumerate(header)]
    totals, seen = Counter(names), Counter[str]()
    for index, name in enumerate(names):
        if totals[name] > 1:
            seen[name] += 1
            names[index] = f"{name} ({seen[name]})"
    return names
