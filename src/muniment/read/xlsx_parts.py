"""What an xlsx file says of its cells that calamine does not pass on: their number formats, and how far they reach."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

_DENSE_CELLS = 2_000_000
"""A rectangle of this many cells costs little, however empty it is."""


def is_zip(path: Path) -> bool:
    """By its first bytes. An xls file may hold a zip archive near its end, where zipfile would look."""
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def number_formats(archive: zipfile.ZipFile) -> dict[int, str]:
    """By the number of each cell style, its number format, unless that is a built-in one."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {item.get("numFmtId"): item.get("formatCode", "") for item in styles.iterfind("{*}numFmts/{*}numFmt")}
    used = (style.get("numFmtId") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {number: codes[name] for number, name in enumerate(used) if name in codes}


def cells_in_styles(archive: zipfile.ZipFile, sheet: str, styles: Iterable[int]) -> Iterator[tuple[int, int, int]]:
    """The row (from 1), column (from 0) and style of each cell that has one of these styles."""
    if not (part := _part_of(archive, sheet)):
        return
    # A pattern passes over the other cells many times faster than a parser would.
    wanted = "|".join(map(str, styles))
    cell = rf"""<(?:\w+:)?c(?=[^>]*\ss=["']({wanted})["'])[^>]*\sr=["']([A-Z]+)(\d+)"""
    for found in re.finditer(cell.encode(), archive.read(part)):
        yield int(found[3]), _column_number(found[2]) - 1, int(found[1])


def is_sparse(path: Path, sheet: str) -> bool:
    """Whether a sheet says that it reaches over far more cells than it could hold, as with a note in its last row."""
    if not is_zip(path):
        return False
    with zipfile.ZipFile(path) as archive:
        if not (part := _part_of(archive, sheet)):
            return False
        with archive.open(part) as file:
            corner = re.search(rb"""dimension ref=["'](?:\w+:)?([A-Z]{1,3})(\d{1,7})""", file.read(8192))
        if not corner:
            return False
        return _column_number(corner[1]) * int(corner[2]) > max(_DENSE_CELLS, part.file_size)


def _part_of(archive: zipfile.ZipFile, sheet: str) -> zipfile.ZipInfo | None:
    """The member that holds a sheet's cells. None in a workbook of another format."""
    parts = {part.filename.lower(): part for part in archive.infolist()}
    book, links = parts.get("xl/workbook.xml"), parts.get("xl/_rels/workbook.xml.rels")
    if not (book and links):
        return None
    targets = {link.get("Id"): link.get("Target", "") for link in ElementTree.fromstring(archive.read(links))}
    for entry in ElementTree.fromstring(archive.read(book)).iterfind("{*}sheets/{*}sheet"):
        if entry.get("name") == sheet:
            link = next((value for name, value in entry.items() if name.endswith("}id")), None)
            return parts.get("xl/" + targets.get(link, "").lower().lstrip("/").removeprefix("xl/"))
    return None


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number
