"""What an xlsx file says of its cells that calamine does not pass on: their number formats, and how far they reach."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

from muniment.support.errors import UnreadableError

MOST_CELLS = 20_000_000
"""The largest rectangle of mostly empty cells that calamine is left to lay out, at 32 bytes for each."""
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


def too_sparse(sheet: str, height: int, width: int) -> UnreadableError:
    """For the formats that cannot be read past their gaps, as xlsx can."""
    return UnreadableError(
        f'sheet "{sheet}" reaches over {height:,} rows and at least {width:,} columns, which are nearly all empty.',
        "Delete the cells that lie far from the table, or save the workbook as xlsx.",
    )


def _part_of(archive: zipfile.ZipFile, sheet: str) -> zipfile.ZipInfo | None:
    """The member that holds a sheet's cells. None in a workbook of another format."""
    if not (book := part_named(archive, "xl/workbook.xml")):
        return None
    for entry in ElementTree.fromstring(archive.read(book)).iterfind("{*}sheets/{*}sheet"):
        if entry.get("name") == sheet:
            link = next((value for name, value in entry.items() if name.endswith("}id")), None)
            return linked_part(archive, "xl/_rels/workbook.xml.rels", link)
    return None


def part_named(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo | None:
    """A workbook's member, whatever the case of its name."""
    return next((part for part in archive.infolist() if part.filename.lower() == name.lower()), None)


def linked_part(archive: zipfile.ZipFile, links: str, link: str | None) -> zipfile.ZipInfo | None:
    """The member to which an id leads, by the list of links in the member `links`."""
    if not (part := part_named(archive, links)):
        return None
    targets = {item.get("Id"): item.get("Target", "") for item in ElementTree.fromstring(archive.read(part))}
    return part_named(archive, "xl/" + targets.get(link, "").lower().lstrip("/").removeprefix("xl/"))


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number
