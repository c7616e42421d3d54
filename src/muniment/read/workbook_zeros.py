"""The leading zeros that a workbook shows. It holds the ZIP code 07030 as 7030, with the number format 00000.

calamine reads values and not formats, so the formats are looked up here. A sheet is gone through a second time only if
its workbook has such a format.
"""

import io
import re
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from muniment.read import xlsb_parts, xlsx_parts

Shown = dict[tuple[int, int], Callable[[str], str]]
"""By row (from 1) and column (from 0): what turns a cell's plain number into the text that the sheet shows."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_PADDING = re.compile(rb'min-integer-digits="(?:[2-9]|\d\d)"')


def padded_cells(path: Path, sheet: str) -> Shown | None:
    """The cells of a sheet whose format pads a number with zeros. None if its formats cannot be read."""
    if not xlsx_parts.is_zip(path):
        try:
            return _of_xls(path, sheet)
        except Exception:  # xlrd is stricter than calamine, and fails with errors of every class
            return None
    with zipfile.ZipFile(path) as archive:
        if "content.xml" in archive.namelist():
            return _of_ods(archive, sheet)
        return _of_excel(archive, sheet)


def _mask(number_format: str) -> str | None:
    """00000-0000 from the format 00000\\-0000;@. None for a format that is not zeros and marks between them."""
    first = re.sub(r"\[\$-\w+\]|_.", "", number_format).split(";")[0]
    mask = re.sub(r'["\\]', "", first).strip().lstrip("#")
    if re.fullmatch(r"00+\.0+", first):
        return first.partition(".")[0]
    if re.fullmatch(r"0+\.0+", first) or not re.fullmatch(r"00+|0+(?:[-./ ]0+)+", mask):
        return None
    return mask


def _masks(number_format: str) -> list[str]:
    """The masks of a format, of which a number takes the first that it fits. ZIP+4 has a short and a long one."""
    sections = [number_format]
    if both := re.fullmatch(r"\[<=9+\]([^;]+);([^;]+)", number_format):
        sections = list(both.groups())
    return [mask for mask in map(_mask, sections) if mask]


def _fill(masks: list[str], number: str) -> str:
    whole, point, fraction = number.partition(".")
    if not whole.isdigit():
        return number
    mask = next((mask for mask in masks if mask.count("0") >= len(whole)), masks[-1])
    if mask.isdigit():
        return whole.zfill(len(mask)) + point + fraction
    if fraction:
        return number
    digits = whole.zfill(mask.count("0"))
    spare = len(digits) - mask.count("0")
    return digits[:spare] + mask.replace("0", "{}").format(*digits[spare:])


def _fillers(formats: dict[int, str]) -> dict[int, Callable[[str], str]]:
    """Of the styles with these number formats, those that pad."""
    masks_of = {style: _masks(code) for style, code in formats.items()}
    return {style: partial(_fill, masks) for style, masks in masks_of.items() if masks}


def _of_excel(archive: zipfile.ZipFile, sheet: str) -> Shown:
    parts = xlsb_parts if xlsb_parts.is_xlsb(archive) else xlsx_parts
    fillers = _fillers(parts.number_formats(archive))
    if not fillers:
        return {}
    return {(row, column): fillers[style] for row, column, style in parts.cells_in_styles(archive, sheet, fillers)}


def _of_xls(path: Path, sheet: str) -> Shown:
    import xlrd  # type: ignore[import-untyped]  # only the old format needs it

    options = {"formatting_info": True, "on_demand": True, "ragged_rows": True, "ignore_workbook_corruption": True}
    with xlrd.open_workbook(file_contents=path.read_bytes(), logfile=io.StringIO(), **options) as book:
        codes = {key: number_format.format_str or "" for key, number_format in book.format_map.items()}
        fillers = _fillers({style.xf_index: codes.get(style.format_key, "") for style in book.xf_list})
        if not fillers:
            return {}
        rows = enumerate(book.sheet_by_name(sheet).get_rows(), 1)
        return {
            (row, column): fillers[cell.xf_index]
            for row, cells in rows
            for column, cell in enumerate(cells)
            if cell.xf_index in fillers
        }


def _of_ods(archive: zipfile.ZipFile, sheet: str) -> Shown:
    """An OpenDocument cell holds the text that it shows, beside its value."""
    parts = {name: archive.read(name) for name in ("content.xml", "styles.xml") if name in archive.namelist()}
    if not any(map(_ODS_PADDING.search, parts.values())):
        return {}
    tables = ElementTree.fromstring(parts["content.xml"]).iter(f"{_TABLE}table")
    table = next(table for table in tables if table.get(f"{_TABLE}name") == sheet)
    shown: Shown = {}
    first_row = 1
    for row in table.iter(f"{_TABLE}table-row"):
        rows = range(first_row, first_row + int(row.get(f"{_TABLE}number-rows-repeated", 1)))
        first_row, first_column = rows.stop, 0
        for cell in row:
            columns = range(first_column, first_column + int(cell.get(f"{_TABLE}number-columns-repeated", 1)))
            first_column = columns.stop
            text = cell.findtext("{*}p") or ""
            if re.fullmatch(r"0\d+|\d+(?:-\d+)+", text):
                filler = partial(_fill, [re.sub(r"\d", "0", text)])
                shown.update({(number, column): filler for number in rows for column in columns})
    return shown
