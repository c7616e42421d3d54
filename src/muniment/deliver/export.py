"""Exports. Each format is one function and one line of WRITERS."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import date
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from muniment.columns import joined, may_hold, whole
from muniment.deliver.files import Output, replacing
from muniment.deliver.typed import TABLE, delivered, text_schema, typed_schema
from muniment.engine import compute
from muniment.errors import InputError
from muniment.model.rules import NUMERIC
from muniment.resolve.moment import Moment
from muniment.sql import literal, quoted
from muniment.work import in_order

_FORMULA = r"'*[=+\-@\t\r]"
_HARMLESS = r"^[-+]?[0-9]*\.?[0-9]*$"
_NOTHING, _COMMA, _END = (pa.scalar(text, pa.large_string()) for text in ("", ",", "\n"))
_CACHED_ROWS = 2048
"""Lines are joined, hashed and written while they are still in the processor's cache."""
_SHEET_ROWS, _SHEET_TEXT, _SHEET_DIGITS = 1_048_575, 32_767, 15


def export(moment: Moment, path: Path, fields: Sequence[str]) -> tuple[int, str]:
    """Returns the number of entities, and the file's address."""
    writer = WRITERS.get(path.suffix.lower())
    if not writer:
        raise InputError(
            f"{path.name} names no format that export writes.", f"End it with one of {', '.join(WRITERS)}."
        )
    if others := [name for name in _tables_in(path) if name != TABLE]:
        problem = f'{path} also holds "{others[0]}", which an export over it would destroy.'
        raise InputError(problem, "Export to another file.")
    with replacing(path) as draft:
        return writer(moment, fields, output := Output(draft)), output.address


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
    return pc.replace_substring_regex(column, f"^'({_FORMULA})", r"\1")


def write_graded(table: pa.Table, grades: pa.Table, path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path.name} names no format for a graded table.", "End it with .csv or .parquet.")
    columns = {name: side[name] for side in (table, grades) for name in side.column_names}
    with replacing(path) as draft:
        if path.suffix.lower() == ".parquet":
            pq.write_table(pa.table(columns), draft, compression="zstd")
        else:
            names = as_text(pa.chunked_array([list(columns)])).to_pylist()
            arrow_csv.write_csv(pa.table(list(map(as_text, columns.values())), names), str(draft))


def _csv(moment: Moment, fields: Sequence[str], output: Output) -> int:
    schema, rows = text_schema(fields), 0
    texts = {"jurisdiction", "entity", *(name for name in fields if moment.fields[name].type == "text")}
    shapes = {name for name in fields if moment.fields[name].type == "geometry"}

    def cell(name: str, column: pa.Array) -> pa.Array:
        if name in texts:
            column = as_text(column)
            column = pc.replace_substring(column, '"', '""') if may_hold(column, b'"') else column
        return (joined('"', column, '"') if name in texts or name in shapes else column).cast(pa.large_string())

    with output.open() as file:
        file.write(",".join(schema.names).encode() + b"\n")
        for batch in delivered(moment, fields, schema):
            cells = pa.record_batch([cell(name, whole(batch[name])) for name in schema.names], schema.names)
            for start in range(0, len(cells), _CACHED_ROWS):
                file.write(_lines(cells.slice(start, _CACHED_ROWS)))
            rows += len(batch)
    return rows


def _lines(batch: pa.RecordBatch) -> pa.Buffer:
    """Arrow's own writer would search every token for quotes, and take three times as long."""
    *cells, last = batch.columns
    ended = pc.binary_join_element_wise(last, _NOTHING, _END, null_handling="replace")
    made = pc.binary_join_element_wise(*cells, ended, _COMMA, null_handling="replace")
    return made.buffers()[2][: pc.sum(pc.binary_length(made)).as_py()]


def _parquet(moment: Moment, fields: Sequence[str], output: Output, *, shapes: bool = False) -> int:
    schema, rows = typed_schema(moment, fields), 0
    batches, written = delivered(moment, fields, schema), schema
    if shapes or any(moment.fields[name].type == "geometry" for name in fields):
        from muniment.deliver import geo

        names = geo.shapes_among(moment, fields)
        written = geo.with_wkb(schema.empty_table(), names).schema.with_metadata(geo.geoparquet_metadata(names))
        batches = (geo.with_wkb(batch, names) for batch in batches)
    plain = ["jurisdiction", *fields]
    packing = {"compression": "zstd", "use_dictionary": plain, "write_statistics": [*plain, "entity"]}
    pages = {"dictionary_pagesize_limit": 1 << 16, "data_page_size": 1 << 16}
    with output.open() as file, pq.ParquetWriter(file, written, **packing, **pages) as writer:
        for batch in batches:
            writer.write_table(batch)
            rows += len(batch)
    return rows


def _layer(driver: str, suffix: str, moment: Moment, fields: Sequence[str], output: Output) -> int:
    from muniment.deliver import geo

    return geo.write_layer(moment, fields, output.path, driver, suffix)


def _json_lines(moment: Moment, fields: Sequence[str], output: Output) -> int:
    schema, rows = text_schema(fields), 0
    members = ", ".join(f"{literal(name)}, {quoted(name)}" for name in schema.names)
    query = f"SELECT json_object({members})::VARCHAR FROM given"

    def lines(batch: pa.Table) -> list[bytes]:
        written: list[bytes] = (
            compute({name: whole(batch[name]) for name in schema.names}, query).column(0).cast(pa.binary()).to_pylist()
        )
        return written

    with output.open() as file:
        for batch in in_order(lines, delivered(moment, fields, schema)):
            file.write(b"\n".join(batch) + b"\n")
            rows += len(batch)
    return rows


def _workbook(moment: Moment, fields: Sequence[str], output: Output) -> int:
    import xlsxwriter

    schema, rows = text_schema(fields), 0
    kinds = [moment.fields[name].type if name in fields else "text" for name in schema.names]
    with xlsxwriter.Workbook(str(output.path), {"constant_memory": True, "use_zip64": True}) as book:
        sheet, dated = book.add_worksheet(TABLE), book.add_format({"num_format": "yyyy-mm-dd"})
        sheet.write_row(0, 0, schema.names, book.add_format({"bold": True}))
        sheet.freeze_panes(1, 2)
        sheet.set_column(0, len(kinds) - 1, 16)
        for batch in delivered(moment, fields, schema):
            if rows + len(batch) > _SHEET_ROWS:
                raise InputError(f"A sheet holds at most {_SHEET_ROWS:,} entities.", "Export as .csv or .parquet.")
            for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                rows += 1
                for index, (kind, text) in enumerate(zip(kinds, cells, strict=True)):
                    if text is None:
                        continue
                    # What a spreadsheet's numbers and dates cannot hold exactly stays text.
                    if kind in NUMERIC and len(text.replace(".", "").lstrip("-")) <= _SHEET_DIGITS:
                        sheet.write_number(rows, index, float(text))
                    elif kind == "date" and text >= "1900-03-01":
                        sheet.write_datetime(rows, index, date.fromisoformat(text), dated)
                    elif kind == "boolean":
                        sheet.write_boolean(rows, index, text == "true")
                    elif len(text) > _SHEET_TEXT:
                        problem = (
                            f"{schema.names[index]} of {cells[1]} is longer than a cell's {_SHEET_TEXT:,} characters."
                        )
                        raise InputError(problem, "Export as .csv or .parquet, or leave that field out.")
                    elif text.startswith("<r>") and text.endswith("</r>"):  # xlsxwriter would take it for markup
                        sheet.write_rich_string(rows, index, text[:1], text[1:2], text[2:])
                    else:
                        sheet.write_string(rows, index, text)
    return rows


WRITERS: dict[str, Callable[[Moment, Sequence[str], Output], int]] = {
    ".csv": _csv,
    ".parquet": _parquet,
    ".jsonl": _json_lines,
    ".xlsx": _workbook,
    ".geoparquet": partial(_parquet, shapes=True),
    ".gpkg": partial(_layer, "GPKG", ".gpkg"),
    ".geojson": partial(_layer, "GeoJSON", ".geojson"),
}
