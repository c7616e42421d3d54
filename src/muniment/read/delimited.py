"""Delimited text. A position is the line on which a record starts, as an editor shows it.

Arrow parses every block that is well formed. Any other block is read a record at a time, so that a ragged row or a
stray quote costs one line and not its neighbours. Both ways give the same cells.
"""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from msgspec.structs import replace

from muniment.model.layout import Layout, ReadOptions
from muniment.read.header import EXTRA_HEADER, SAMPLE_ROWS, count_extra_headers, filled_count, find_header, name_columns
from muniment.read.protocol import Batch, ColumnTraits, Member, Row, Sheet, batches_of, hits, without_header
from muniment.read.text import detect_encoding, open_text, refuse_markup
from muniment.support.columns import filled, may_hold, trimmed, whole
from muniment.support.errors import UnreadableError
from muniment.support.work import THREADS

MAX_LINE = 16 << 20
BLOCK = 2 << 20
_Parsed = tuple[Batch, int] | None
_SEPARATORS = ",;\t|"
_DOS_END = "\x1a"
_STRAY_QUOTE = 'a quote is not closed or not doubled (if this file never quotes cells, set `quote = ""`)'

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    """The file's table. Raises UnreadableError if it is not delimited text, or its columns have no names."""
    layout = options if isinstance(options, Layout) else _detect(member, options, hints)
    if not (layout.header or layout.columns):
        return without_header(member, layout)
    with open_text(member.path, str(layout.encoding)) as file:
        header = _Lines(file, layout).skip_to_records()
    padding = [""] * ((layout.width or 0) - len(header))
    columns = name_columns([*header, *padding][: layout.width])
    column_traits = dict.fromkeys(range(len(columns)), ColumnTraits(semicolons=layout.separator == ";"))
    return Sheet(layout, columns, partial(_batches, member, layout), column_traits)


class _Score(NamedTuple):
    """How well one separator explains the start of a file. The first member that differs decides."""

    hinted_names: int
    fitting_rows: int
    width: int
    rare_mark: bool


class _Trial(NamedTuple):
    """One separator's score, and the layout that goes with it."""

    score: _Score
    layout: Layout
    sample: list[Row]
    header: Row | None


def _detect(member: Member, options: ReadOptions, hints: Sequence[str]) -> Layout:
    encoding = options.encoding or detect_encoding(member.path)
    with open_text(member.path, encoding) as file:
        skipped = "\n" * sum(1 for _ in islice(file, options.skip_lines or 0))
        start = skipped + _without_nuls(file.read(1 << 20))
    refuse_markup(start)
    plain = Layout(
        encoding=encoding,
        quote='"' if options.quote is None else options.quote,
        skip_lines=options.skip_lines,
        columns=options.columns,
        short_rows=options.short_rows,
    )
    # Those that the file lacks would all read it as one column, so one of them stands for the rest.
    lacking = [separator for separator in _SEPARATORS if separator not in start]
    separators = options.separator or [separator for separator in _SEPARATORS if separator not in lacking[1:]]
    trials = [_try(start, replace(plain, separator=separator), hints) for separator in separators]
    _, layout, sample, header = max(trials, key=lambda trial: trial.score)
    if options.columns and not any(_fits(row.cells, layout) for row in sample):
        raise UnreadableError(
            f"`columns` names {len(options.columns)}, but line {sample[0].position} has {len(sample[0].cells)} cells.",
            "Name every column, in order.",
        )
    if header and options.skip_lines is None:
        layout = replace(layout, extra_headers=count_extra_headers(sample, header))
    return replace(layout, quote_assumed=options.quote is None)


def _try(start: str, layout: Layout, hints: Sequence[str]) -> _Trial:
    """Read the start of a file with the layout's separator, and find its header, width and padding."""
    rows = _Lines(io.StringIO(start, newline=""), replace(layout, padded=True)).rows(to_the_end=True)
    sample = list(islice(rows, SAMPLE_ROWS))
    # With `columns` there is no header to look for, and the first row shows how cells are spaced.
    header = find_header(sample, hints, 0 if layout.columns else layout.skip_lines)
    first = header or max(sample, key=lambda row: len(row.cells))
    if layout.columns:
        header = None
    names = layout.columns or first.cells
    below = [row.cells for row in sample if not header or row.position > header.position]
    line = next(islice(io.StringIO(start, newline=""), first.position - 1, None))
    layout = replace(
        layout,
        header=header.position if header else None,
        width=_width(names, below),
        padded=line.count(f"{layout.separator} ") >= len(first.cells) - 1 > 0,
    )
    return _Trial(_score(layout, header, below, hints), layout, sample, header)


def _score(layout: Layout, header: Row | None, below: Sequence[Sequence[str]], hints: Sequence[str]) -> _Score:
    width = layout.width or 0
    fitting = 0
    if width > 1:
        fitting = sum(len(cells) > 1 and _fits(cells, layout) for cells in below)
        if header:
            fitting += 1
    return _Score(
        hinted_names=hits(header.cells, hints) if header else 0,
        fitting_rows=fitting,
        width=width,
        # In "T1;1,5" both marks give two cells, and it is the comma that also turns up inside cells.
        rare_mark=not header and fitting > 0 and layout.separator != ",",
    )


def _width(names: Sequence[str], below: Sequence[Sequence[str]]) -> int:
    """A separator at the end of the header alone, or of every row but the header, is not raggedness."""
    if not below:
        return len(names)
    usual = Counter(map(len, below)).most_common(1)[0][0]
    spare = [names[usual:], *(cells[len(names) :] for cells in below if len(cells) == usual)]
    if any(map(filled_count, spare)):
        return len(names)
    return usual


def _fits(cells: Sequence[str], layout: Layout) -> bool:
    if layout.short_rows == "pad" and list(cells) != [_DOS_END]:
        return len(cells) <= (layout.width or 0)
    return len(cells) == layout.width


def _batches(member: Member, layout: Layout, wanted: Sequence[int]) -> Iterator[Batch]:
    with open_text(member.path, str(layout.encoding)) as file, ThreadPoolExecutor(THREADS) as pool:
        lines = _Lines(file, layout)
        lines.skip_to_records()
        labels = islice(lines.rows(to_the_end=True), layout.extra_headers)
        yield from batches_of((row._replace(fault=EXTRA_HEADER) for row in labels), wanted)
        yield from batches_of((_check_width(row, layout) for row in lines.rows()), wanted)
        while True:
            while len(lines.ahead) < 2 * THREADS and (block := lines.block()):
                lines.ahead.append((block, pool.submit(_parse_whole, block, layout)))
            if not lines.ahead:
                return
            block, future = lines.ahead.popleft()
            if parsed := future.result():
                (positions, cells, faults), length = parsed
                yield Batch(pc.add(positions, lines.number), [cells[index] for index in wanted], faults)
                lines.number += length
            else:
                lines.waiting.extend(io.StringIO(block, newline=""))
                yield from batches_of((_check_width(row, layout) for row in lines.rows()), wanted)


def _check_width(row: Row, layout: Layout) -> Row:
    if row.fault or _fits(row.cells, layout):
        return row
    fault = f"a ragged row: {len(row.cells)} cells where the header has {layout.width}"
    if len(row.cells) < (layout.width or 0) and not layout.short_rows:
        fault += ' (if its last cells are blank, set `short_rows = "pad"`)'
    return row._replace(fault=fault)


def _refuse_swallowed_rows(lines: Sequence[str], first: int, layout: Layout) -> None:
    """Two stray quotes, such as an inch mark after an unclosed one, make one cell of all the rows between them."""
    separator, width = str(layout.separator), layout.width or 0
    split = [line.split(separator) for line in lines if line.strip()]
    rows = [cells for cells in split if len(cells) == width and filled_count(cells) > 1]
    if len(rows) < 2 or 2 * len(rows) <= len(split):
        return
    # An address or a remark has a space after each of its commas.
    as_prose = all(cells[1].startswith(" ") for cells in rows[1:])
    if as_prose and separator in ",;" and not layout.padded:
        return
    raise UnreadableError(
        f"lines {first} to {first + len(lines) - 1} look like {len(rows)} rows, but quotes make them one.",
        """If this file never quotes cells, set `quote = ""`. If they are one row, set `quote = '"'`.""",
    )


def _may_swallow_rows(cells: Sequence[pa.Array], breaks: pa.Array, layout: Layout) -> bool:
    """False only if `_refuse_swallowed_rows` would pass every record: none holds a row's worth of separators."""
    tall = pc.greater(breaks, 0)
    inside = reduce(pc.add, (pc.count_substring(column.filter(tall), layout.separator) for column in cells))
    return bool(pc.greater_equal(inside, len(cells) - 1).true_count)


def _grammar(layout: Layout) -> str:
    """Whole records, every quote closed, in a form that both RE2 and Python match in linear time."""
    mark, separator = (f"\\x{ord(str(character)):02x}" for character in (layout.quote, layout.separator))
    space = " " if layout.padded else ""
    quoted = f"{mark}[^{mark}]*(?:{mark}{mark}[^{mark}]*)*{mark} *"
    bare = f"[^{space}{mark}{separator}\\r\\n][^{separator}\\r\\n]*"
    padding = " *" if layout.padded else ""
    return f"^(?:{padding}(?:{quoted}|{bare})?[{separator}\\r\\n])*$"


def _parse_whole(block: str, layout: Layout) -> _Parsed:
    """The records of a well-formed block, its lines counted from 0, and how many it has. None for any other block."""
    quoted = bool(layout.quote) and str(layout.quote) in block
    if layout.padded or block.startswith("\ufeff"):
        return None
    data = block.encode()
    if quoted and not pc.match_substring_regex(pa.array([data], pa.binary()), _grammar(layout))[0].as_py():
        return None
    table = _arrow_table(data, layout)
    if table is None:
        return None
    cells = [whole(column) for column in table.columns]
    positions, length = pa.arange(0, len(table)), len(table)
    breaks = [_line_breaks(column) for column in cells if quoted and may_hold(column, b"\n", b"\r")]
    if breaks:
        inner = reduce(pc.add, breaks).cast(pa.int64())
        if layout.quote_assumed and _may_swallow_rows(cells, inner, layout):
            return None
        breaks_above = pc.subtract(pc.cumulative_sum(inner), inner)
        positions = pc.add(positions, breaks_above)
        length += pc.sum(inner).as_py()
    kept = _filled_rows(cells)
    if kept.false_count:
        positions = positions.filter(kept)
        cells = [column.filter(kept) for column in cells]
    return Batch(positions, cells, pa.nulls(len(positions), pa.string())), length


def _arrow_table(data: bytes, layout: Layout) -> pa.Table | None:
    """Every cell as text, or None if a row is ragged."""
    names = [str(index) for index in range(layout.width or 0)]
    try:
        return arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=layout.separator,
                quote_char=layout.quote or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None


def _filled_rows(cells: Sequence[pa.Array]) -> pa.Array:
    """Whether each row has a cell that is not blank. The first column usually settles it."""
    kept = filled(trimmed(cells[0]))
    for column in cells[1:]:
        if kept.false_count:
            kept = pc.or_(kept, filled(trimmed(column)))
    return kept


def _line_breaks(column: pa.Array) -> pa.Array:
    if not may_hold(column, b"\r"):
        return pc.count_substring(column, "\n")
    feeds, returns, pairs = (pc.count_substring(column, end) for end in ("\n", "\r", "\r\n"))
    return pc.subtract(pc.add(feeds, returns), pairs)


class _Lines:
    """A file's lines, numbered, with room to put some back."""

    def __init__(self, file: TextIO, layout: Layout) -> None:
        self._file, self._layout = file, layout
        self._sound = re.compile(_grammar(layout)) if layout.quote else None
        self.waiting: deque[str] = deque()
        """Lines to be read a record at a time."""
        self.ahead: deque[tuple[str, Future[_Parsed]]] = deque()
        """The blocks after those, which Arrow is parsing."""
        self.number = 1
        """The number of the next line."""

    def skip_to_records(self) -> Sequence[str]:
        """Pass the titles and the header, and return the columns' names."""
        layout = self._layout
        titles = layout.skip_lines or 0
        if layout.header:
            titles = layout.header - 1
        for _ in range(titles):
            self._line()
            self.number += 1
        if layout.columns:
            return layout.columns
        return next((row.cells for row in self.rows(to_the_end=True)), [])

    def block(self) -> str:
        """Whole lines, ending outside quotes if a count of them is any guide."""
        pieces = [_without_nuls(self._file.read(BLOCK)), self._read_line()]
        mark = self._layout.quote
        if mark:
            marks = sum(piece.count(mark) for piece in pieces if mark in piece)
            while marks % 2 and len(pieces) < 1000:
                more = self._read_line()
                if not more:
                    break
                pieces.append(more)
                marks += more.count(mark)
        return _ended("".join(pieces))

    def rows(self, *, to_the_end: bool = False) -> Iterator[Row]:
        """The records that start in the waiting lines. Empty rows are passed over."""
        taken: list[str] = []

        def take() -> str:
            taken.append(self._line())
            return _ended(taken[-1])

        while self.waiting or to_the_end:
            taken.clear()
            try:
                cells = next(self._reader(iter(take, "")), None)
            except csv.Error:
                cells = []
            if cells is None:
                return
            text, fault = _ended("".join(taken)), None
            if self._sound and str(self._layout.quote) in text and not self._sound.match(text):
                # Only the first line is lost. The others are read again.
                self.waiting.extendleft(filter(None, reversed(taken[1:])))
                del taken[1:]
                cells = taken[0].rstrip("\r\n").split(self._layout.separator)
                fault = _STRAY_QUOTE
            if len(taken) > 1 and self._layout.quote_assumed:
                _refuse_swallowed_rows(taken, self.number, self._layout)
            position = self.number
            self.number += len(taken)
            if filled_count(cells):
                yield Row(position, cells, fault)

    def _reader(self, lines: Iterator[str]) -> Iterator[list[str]]:
        layout = self._layout
        return csv.reader(
            lines,
            delimiter=str(layout.separator),
            quotechar=layout.quote or None,
            quoting=csv.QUOTE_MINIMAL if layout.quote else csv.QUOTE_NONE,
            skipinitialspace=layout.padded,
        )

    def _line(self) -> str:
        if not self.waiting and self.ahead:
            block, _ = self.ahead.popleft()
            self.waiting.extend(io.StringIO(block, newline=""))
        if self.waiting:
            return self.waiting.popleft()
        return self._read_line()

    def _read_line(self) -> str:
        line = self._file.readline(MAX_LINE)
        if len(line) >= MAX_LINE:
            problem = f"a line at or after line {self.number} is longer than the limit of {MAX_LINE >> 20} MiB."
            raise UnreadableError(problem, "Check that the file is delimited text.")
        return _without_nuls(line)


def _without_nuls(text: str) -> str:
    """Databases pad cells with NULs. Text of nothing else keeps a space, so as not to pass for the file's end."""
    if not text:
        return ""
    return text.replace("\0", "") or " "


def _ended(text: str) -> str:
    """The text with a line end, unless it is empty."""
    if not text or text.endswith(("\n", "\r")):
        return text
    return text + "\n"
