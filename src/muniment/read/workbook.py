"""xlsx, xls and ods. A position is the row number that a spreadsheet shows."""

from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from itertools import islice

import python_calamine as calamine

from muniment.errors import UnreadableError, suggest
from muniment.model.layout import Layout, ReadOptions
from muniment.read.header import SAMPLE_ROWS, filled_count, find_header, name_columns
from muniment.read.protocol import NUMBERS, Member, Row, Sheet, batches_of, choose


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    try:
        with member.path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            name = _choose_sheet(book, options, hints)
            grid = _grid(book, name)
    except calamine.CalamineError as error:
        advice = "Download it again, or save it again without a password."
        raise UnreadableError(f"the workbook cannot be opened: {error}.", advice) from None
    rows = _rows(grid)
    first = options.header if isinstance(options, Layout) else None
    header = next((row for row in rows if row.position == first), None) or find_header(rows[:SAMPLE_ROWS], hints)
    numeric = {
        index: NUMBERS
        for cells in islice(grid, header.position, None)
        for index, cell in enumerate(cells)
        if isinstance(cell, float) and not cell.is_integer()
    }
    records = [row for row in rows if row.position > header.position]
    layout = Layout(sheet=name, counts="row", header=header.position)
    return Sheet(layout, name_columns(header.cells), partial(batches_of, records), numeric)


def _choose_sheet(book: calamine.CalamineWorkbook, options: ReadOptions, hints: Sequence[str]) -> str:
    if options.sheet is not None:
        if options.sheet not in book.sheet_names:
            raise UnreadableError(f'it has no sheet "{options.sheet}".', suggest(options.sheet, book.sheet_names))
        return options.sheet
    shown = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == calamine.SheetTypeEnum.WorkSheet and sheet.visible == calamine.SheetVisibleEnum.Visible
    ]
    if len(shown) == 1:
        return shown[0]
    samples = {name: _rows(_grid(book, name, SAMPLE_ROWS)) for name in shown}
    headers = {name: find_header(sample, hints).cells for name, sample in samples.items() if sample}
    if not headers:
        raise UnreadableError("it is empty.", "Export or download it again.")
    return choose(headers, hints, "sheet")


def _grid(book: calamine.CalamineWorkbook, name: str, rows: int | None = None) -> Sequence[Sequence[object]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    return sheet.to_python(skip_empty_area=False, nrows=rows, preserve_errors=True)


def _rows(grid: Sequence[Sequence[object]]) -> list[Row]:
    rows = (Row(number, [_text(cell) for cell in cells]) for number, cells in enumerate(grid, 1))
    return [row for row in rows if filled_count(row.cells)]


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
