"""xlsx, xlsb, xls and ods. A position is the row number that a spreadsheet shows."""

import re
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import ParseError

import python_calamine as calamine

from muniment.model.layout import Layout, ReadOptions
from muniment.model.names import is_unnamed
from muniment.read import ods_gaps, xlsb_parts
from muniment.read.header import EXTRA_HEADER, SAMPLE_ROWS, count_extra_headers, filled_count, find_header, name_columns
from muniment.read.protocol import NUMBERS, Member, Row, Sheet, batches_of, choose, hits, without_header
from muniment.read.workbook_zeros import Shown, padded_cells
from muniment.read.xlsx_parts import is_sparse
from muniment.support.errors import UnreadableError, suggest

_Grid = dict[int, Sequence[object]]
"""The values of each row that has any, by its number."""
_DAMAGE = (calamine.CalamineError, zipfile.BadZipFile, zlib.error, ParseError, struct.error, OSError)
_NO_FORMATS = "its number formats cannot be read, so leading zeros that it shows are missing; save it as xlsx"
_NOTES = re.compile(
    r"notes?|read ?me|about|info(rmation)?|metadata|cover|contents|legend|(data )?dictionary", re.IGNORECASE
)


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    """One sheet's table. Raises UnreadableError if the workbook is damaged, or the table is in doubt."""
    zeros = options.zeros if isinstance(options, Layout) else True
    try:
        source, gaps = ods_gaps.closed_up(member.path)
        with source, calamine.CalamineWorkbook.from_filelike(source) as book:
            name = _choose_sheet(book, member.path, options, hints)
            grid = ods_gaps.reopened(_grid(book, member.path, name), gaps.get(name))
        shown = padded_cells(member.path, name) if zeros else {}
    except _DAMAGE as error:
        raise _damaged(error) from None
    rows = [row for row in _rows(grid, shown or {}) if row.position > (options.skip_lines or 0)]
    header, extra_headers = _header(rows, options, hints)
    layout = Layout(
        sheet=name,
        counts="row",
        header=header.position if header else None,
        skip_lines=options.skip_lines,
        columns=options.columns,
        extra_headers=extra_headers,
        zeros=zeros,
        note=_NO_FORMATS if shown is None else None,
    )
    names = header.cells if header else options.columns
    if not names:
        return without_header(member, layout)
    records = [row for row in rows if row.position > (layout.header or 0)]
    records[:extra_headers] = [row._replace(fault=EXTRA_HEADER) for row in records[:extra_headers]]
    numeric = dict.fromkeys(_columns_with_fractions(grid, records), NUMBERS)
    width = max(map(len, grid.values()))
    padding = [""] * (width - len(names))
    columns = name_columns([*names, *padding])
    blank = {index for index, name in enumerate(columns) if is_unnamed(name)}
    if blank:
        blank -= {index for row in records for index, cell in enumerate(row.cells) if cell}
    return Sheet(layout, columns, partial(batches_of, records), numeric, blank=blank)


def _columns_with_fractions(grid: _Grid, records: Sequence[Row]) -> Iterator[int]:
    """The column of each cell that is held as a number, and is not whole."""
    for row in records:
        for index, cell in enumerate(grid[row.position]):
            if isinstance(cell, float) and not cell.is_integer():
                yield index


def _header(rows: Sequence[Row], options: ReadOptions, hints: Sequence[str]) -> tuple[Row | None, int]:
    """The header if there is one, and how many more rows of names follow it."""
    if options.columns and rows:
        return None, 0
    if isinstance(options, Layout):
        for row in rows:
            if row.position == options.header:
                return row, options.extra_headers
    sample = rows[:SAMPLE_ROWS]
    header = find_header(sample, hints, options.skip_lines)
    if header and options.skip_lines is None:
        return header, count_extra_headers(sample, header)
    return header, 0


def _choose_sheet(book: calamine.CalamineWorkbook, path: Path, options: ReadOptions, hints: Sequence[str]) -> str:
    if options.sheet is not None:
        if options.sheet not in book.sheet_names:
            raise UnreadableError(f'it has no sheet "{options.sheet}".', suggest(options.sheet, book.sheet_names))
        return options.sheet
    visible = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == calamine.SheetTypeEnum.WorkSheet and sheet.visible == calamine.SheetVisibleEnum.Visible
    ]
    if len(visible) == 1:
        return visible[0]
    samples = {}
    for name in visible:
        if rows := _rows(_grid(book, path, name, SAMPLE_ROWS), {}):
            samples[name] = rows
    if not samples:
        raise UnreadableError("it is empty.", "Export or download it again.")
    headers = {name: find_header(sample, hints) for name, sample in samples.items()}
    columns = {name: header.cells if header else [] for name, header in headers.items()}
    if not any(hits(names, hints) for names in columns.values()):
        tables = {name: columns[name] for name, sample in samples.items() if _is_table(name, sample)}
        columns = tables or columns
    return choose(columns, hints, "sheet")


def _is_table(name: str, sample: Sequence[Row]) -> bool:
    """Notes have a cell to a row, or a label and its text, or a name that says what they are."""
    wide = [row for row in sample if filled_count(row.cells) > 1]
    labelled = [row for row in wide if filled_count(row.cells) == 2 and row.cells[0].rstrip().endswith(":")]
    return len(wide) - len(labelled) > 1 and not _NOTES.fullmatch(name.strip())


def _grid(book: calamine.CalamineWorkbook, path: Path, name: str, limit: int | None = None) -> _Grid:
    rows: Iterable[Sequence[object]]
    if is_sparse(path, name):
        rows = _streamed(path, name)
    else:
        xlsb_parts.refuse_sparse(path, name)
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        rows = sheet.to_python(skip_empty_area=False, nrows=limit, preserve_errors=True)
    numbered = enumerate(islice(rows, limit), 1)
    return {number: cells for number, cells in numbered if any(cell != "" for cell in cells)}


def _streamed(path: Path, name: str) -> Iterator[Sequence[object]]:
    """calamine lays out every cell up to the farthest. openpyxl is slower for each cell, but passes over the gaps."""
    import openpyxl  # type: ignore[import-untyped]  # slow to load, and seldom needed

    try:
        with (
            path.open("rb") as file,
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book,
        ):
            sheet = book[name]
            sheet.reset_dimensions()
            for cells in sheet.iter_rows(values_only=True):
                yield cells and [_as_calamine_gives(cell) for cell in cells]
    except (LookupError, TypeError, ValueError, OSError) as error:  # openpyxl has no error of its own for damage
        raise _damaged(error) from None


def _damaged(error: Exception) -> UnreadableError:
    advice = "Download it again, or save it again without a password."
    return UnreadableError(f"the workbook cannot be opened: {error}.", advice)


def _as_calamine_gives(cell: object) -> object:
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date()
    if cell is None:
        return ""
    return cell


def _rows(grid: _Grid, shown: Shown) -> list[Row]:
    texts = {number: [_text(cell) for cell in cells] for number, cells in grid.items()}
    for (number, index), pad in shown.items():
        cells = grid.get(number, ())
        if index < len(cells) and type(cells[index]) in (int, float):
            texts[number][index] = pad(texts[number][index])
    return [Row(number, cells) for number, cells in texts.items() if filled_count(cells)]


def _text(cell: object) -> str:
    match cell:
        case str():
            return cell
        case bool():
            return "true" if cell else "false"
        case float() if cell.is_integer() and abs(cell) < 2**53:
            return str(int(cell))
        case float():
            return f"{Decimal(repr(cell)):f}"
        case datetime() | date() | time():
            return cell.isoformat()
        case calamine.CellError():
            return cell.value
    return str(cell)
