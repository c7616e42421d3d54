"""Exports, and other tables in their formats. Each format is one function and one line of WRITERS."""

import re
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from muniment.deliver.files import Output, replacing
from muniment.deliver.outgoing import Outgoing, OutgoingColumn
from muniment.deliver.typed import Entities
from muniment.model.rules import NUMERIC
from muniment.resolve.view import StoreView
from muniment.support.columns import in_parts, joined, may_hold, texts, whole
from muniment.support.engine import compute
from muniment.support.errors import InputError
from muniment.support.sql import literal
from muniment.support.work import in_order

_FORMULA = r"'*[=+\-@\t\r]"
_HARMLESS = r"^[-+]?[0-9]*\.?[0-9]*$"
_NOTHING, _COMMA, _END = (pa.scalar(text, pa.large_string()) for text in ("", ",", "\n"))
_CACHED_ROWS = 2048
"""Lines are joined, hashed and written while they are still in the processor's cache."""
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_TEXT, _SHEET_DIGITS = 1_048_575, 16_384, 32_767, 15


def export(view: StoreView, path: Path, fields: Sequence[str]) -> tuple[int, str]:
    """Write the preferred values and their tokens to a file. Returns the number of entities, and the file's address."""
    return write(Entities(view, fields), path)


def write(table: Outgoing, path: Path) -> tuple[int, str]:
    """Whole or not at all, in the format that the name ends with. Returns the number of rows, and the address."""
    writer = WRITERS.get(path.suffix.lower())
    if not writer:
        raise InputError(
            f"{path.name} names no format that export writes.", f"End it with one of {', '.join(WRITERS)}."
        )
    others = [name for name in _tables_in(path) if name != table.name]
    if others:
        problem = f'{path} also holds "{others[0]}", which an export over it would destroy.'
        raise InputError(problem, "Export to another file.")
    with replacing(path) as draft:
        output = Output(draft)
        rows = writer(table, output)
        return rows, output.address


def _tables_in(path: Path) -> list[str]:
    """People keep their own layers and sheets beside an export."""
    if not (path.suffix.lower() in (".gpkg", ".xlsx") and path.is_file() and path.stat().st_size):
        return []
    import python_calamine as calamine

    try:
        if path.suffix.lower() == ".xlsx":
            with calamine.CalamineWorkbook.from_path(path) as book:
                return book.sheet_names
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            names = db.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
            return [name for (name,) in names if not name.startswith(("gpkg_", "rtree_", "sqlite_"))]
    except (sqlite3.Error, calamine.CalamineError) as error:
        raise InputError(
            f"What {path} holds cannot be seen: {error}.", "Close it, or export to another file."
        ) from None


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """An apostrophe before whatever a spreadsheet would run. `as_written` undoes it."""
    if not may_hold(whole(column), b"=", b"+", b"-", b"@", b"\t", b"\r"):
        return column
    risky = pc.match_substring_regex(column, f"^{_FORMULA}")
    if not pc.any(risky).as_py():
        return column
    risky = pc.and_not(risky, pc.match_substring_regex(column, _HARMLESS))
    return pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column)


def as_written(column: pa.Array) -> pa.Array:
    """The cells of an exported CSV, without the apostrophes that `as_text` put in."""
    return pc.replace_substring_regex(column, f"^'({_FORMULA})", r"\1")


def write_graded(table: pa.Table, grades: pa.Table, path: Path) -> None:
    """Write somebody's table with the columns of its grades beside it, as CSV or Parquet."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path.name} names no format for a graded table.", "End it with .csv or .parquet.")
    columns = {name: side[name] for side in (table, grades) for name in side.column_names}
    with replacing(path) as draft:
        if path.suffix.lower() == ".parquet":
            pq.write_table(pa.table(columns), draft, compression="zstd")
        else:
            names = as_text(pa.chunked_array([list(columns)])).to_pylist()
            arrow_csv.write_csv(pa.table(list(map(as_text, columns.values())), names), str(draft))


def _csv(table: Outgoing, output: Output) -> int:
    names = [column.name for column in table.columns]
    rows = 0

    def cell(column: OutgoingColumn, cells: pa.Array) -> pa.Array:
        is_text = column.kind in ("text", "json") or (column.kind == "geometry" and not table.canonical)
        if is_text:
            cells = as_text(cells)
        elif not table.canonical and may_hold(cells, b"-inf", b"-nan"):
            cells = pc.replace_substring_regex(cells, "^-(inf|nan)", r"'-\1")
        if is_text and may_hold(cells, b'"'):
            cells = pc.replace_substring(cells, '"', '""')
        if is_text or column.kind == "geometry":
            cells = joined('"', cells, '"')
        if len(names) == 1:  # readers skip an empty line
            cells = pc.fill_null(cells, '""')
        return cells.cast(pa.large_string())

    with output.open() as file:
        file.write(_header(names))
        for batch in table.text():
            cells = pa.record_batch([cell(column, whole(batch[column.name])) for column in table.columns], names)
            for start in range(0, len(cells), _CACHED_ROWS):
                file.write(_lines(cells.slice(start, _CACHED_ROWS)))
            rows += len(batch)
    return rows


def _header(names: Sequence[str]) -> bytes:
    cells = []
    for name in as_text(texts(names)).to_pylist():
        if not re.fullmatch(r"\w+", name):
            name = '"' + name.replace('"', '""') + '"'
        cells.append(name)
    return ",".join(cells).encode() + b"\n"


def _lines(batch: pa.RecordBatch) -> pa.Buffer:
    """Arrow's own writer would search every token for quotes, and take three times as long."""
    *cells, last = batch.columns
    ended = pc.binary_join_element_wise(last, _NOTHING, _END, null_handling="replace")
    made = pc.binary_join_element_wise(*cells, ended, _COMMA, null_handling="replace")
    return made.buffers()[2][: pc.sum(pc.binary_length(made)).as_py()]


def _parquet(table: Outgoing, output: Output, *, shapes: bool = False) -> int:
    written, batches = table.typed()
    rows = 0
    if shapes or any(column.kind == "geometry" for column in table.columns):
        from muniment.deliver import geo

        names = geo.shapes_among(table)
        written = geo.with_wkb(written.empty_table(), names).schema.with_metadata(geo.geoparquet_metadata(names))
        batches = (geo.with_wkb(batch, names) for batch in batches)
    searched = [column.name for column in table.columns if column.kind != "token"]
    repeating = [name for name in searched if name != "entity"]
    packing = {"compression": "zstd", "use_dictionary": repeating, "write_statistics": searched}
    pages = {"dictionary_pagesize_limit": 1 << 16, "data_page_size": 1 << 16}
    with output.open() as file, pq.ParquetWriter(file, written, **packing, **pages) as writer:
        # The writer keeps a note of every column of every group of rows, so a wide table's must not be too short.
        for batch in in_parts(batches, wide=True):
            writer.write_table(batch)
            rows += len(batch)
    return rows


def _layer(driver: str, suffix: str, table: Outgoing, output: Output) -> int:
    from muniment.deliver import geo

    return geo.write_layer(table, output.path, driver, suffix)


def _json_lines(table: Outgoing, output: Output) -> int:
    members = []
    rows = 0
    for index, column in enumerate(table.columns):
        cell = f"cell_{index}"
        if column.bare:
            cell = f"if({cell} IN ('inf', '-inf', 'nan', '-nan'), to_json({cell}), {cell}::JSON)"
        members.append(f"{literal(column.name)}, {cell}")
    query = f"SELECT json_object({', '.join(members)})::VARCHAR FROM given"

    def lines(batch: pa.Table) -> list[bytes]:
        given = {f"cell_{index}": whole(cells) for index, cells in enumerate(batch.columns)}
        written: list[bytes] = compute(given, query).column(0).cast(pa.binary()).to_pylist()
        return written

    with output.open() as file:
        for batch in in_order(lines, table.text()):
            file.write(b"\n".join(batch) + b"\n")
            rows += len(batch)
    return rows


def _workbook(table: Outgoing, output: Output) -> int:
    import xlsxwriter

    kinds = [column.kind for column in table.columns]
    if len(kinds) > _SHEET_COLUMNS:
        raise InputError(f"A sheet holds at most {_SHEET_COLUMNS:,} columns.", "Export as .csv or .parquet.")
    rows = 0
    with xlsxwriter.Workbook(str(output.path), {"constant_memory": True, "use_zip64": True}) as book:
        sheet = book.add_worksheet(table.name)
        dated = book.add_format({"num_format": "yyyy-mm-dd"})
        bold = book.add_format({"bold": True})
        for index, column in enumerate(table.columns):
            _write_text(sheet, 0, index, column.name, bold)
        sheet.freeze_panes(1, table.keys)
        sheet.set_column(0, len(kinds) - 1, 16)
        for batch in table.text():
            if rows + len(batch) > _SHEET_ROWS:
                raise InputError(f"A sheet holds at most {_SHEET_ROWS:,} {table.noun}.", "Export as .csv or .parquet.")
            for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                rows += 1
                _write_row(sheet, table, rows, cells, dated)
    return rows


def _write_row(sheet: Any, table: Outgoing, row: int, cells: Sequence[str | None], dated: object) -> None:
    """What a spreadsheet's numbers and dates cannot hold exactly stays text."""
    for index, (column, text) in enumerate(zip(table.columns, cells, strict=True)):
        if text is None:
            continue
        if _is_sheet_number(column, text):
            sheet.write_number(row, index, float(text))
        elif column.kind == "date" and len(text) == len("1900-03-01") and text >= "1900-03-01":
            sheet.write_datetime(row, index, date.fromisoformat(text), dated)
        elif column.kind == "boolean":
            sheet.write_boolean(row, index, text == "true")
        elif len(text) > _SHEET_TEXT:
            which = cells[table.keys - 1] if table.keys else f"row {row:,}"
            problem = f"{column.name} of {which} is longer than a cell's {_SHEET_TEXT:,} characters."
            raise InputError(problem, "Export as .csv or .parquet, or leave that field out.")
        else:
            _write_text(sheet, row, index, text)


def _is_sheet_number(column: OutgoingColumn, text: str) -> bool:
    exact = column.kind in NUMERIC and len(text.replace(".", "").lstrip("-")) <= _SHEET_DIGITS
    return (exact or column.kind == "double") and text[-1].isdigit()  # not inf or nan


def _write_text(sheet: Any, row: int, column: int, text: str, style: object = None) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # xlsxwriter would take it for markup
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, column, text, style)


WRITERS: dict[str, Callable[[Outgoing, Output], int]] = {
    ".csv": _csv,
    ".parquet": _parquet,
    ".jsonl": _json_lines,
    ".xlsx": _workbook,
    ".geoparquet": partial(_parquet, shapes=True),
    ".gpkg": partial(_layer, "GPKG", ".gpkg"),
    ".geojson": partial(_layer, "GeoJSON", ".geojson"),
}
