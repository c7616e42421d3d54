"""What an xlsb file says of its cells that calamine does not pass on: their number formats, and how far they reach.

Its members are those of an xlsx file, with records in place of XML. A record is a type, a size and that many bytes.
The names here are those of Microsoft's specification, [MS-XLSB].
"""

import struct
import zipfile
from collections.abc import Container, Iterator
from pathlib import Path

from muniment.read.xlsx_parts import MOST_CELLS, is_zip, linked_part, part_named, too_sparse

_ROW_HDR, _FMT, _XF, _WS_DIM, _BUNDLE_SH, _BEGIN_CELL_XFS = 0, 44, 47, 148, 156, 617
_CELLS_WITH_VALUES = range(2, 12)


def is_xlsb(archive: zipfile.ZipFile) -> bool:
    """Whether a workbook is in Excel's binary format."""
    return part_named(archive, "xl/workbook.bin") is not None


def number_formats(archive: zipfile.ZipFile) -> dict[int, str]:
    """By the number of each cell style, its number format, unless that is a built-in one."""
    codes: dict[int, str] = {}
    used: list[int] = []
    for kind, body in _records(archive, part_named(archive, "xl/styles.bin")):
        if kind == _FMT:
            codes[struct.unpack_from("<H", body)[0]] = _string(body, 2)[0]
        elif kind == _BEGIN_CELL_XFS:
            used.clear()  # those before were named styles, which cells do not point to
        elif kind == _XF:
            used.append(struct.unpack_from("<H", body, 2)[0])
    return {style: codes[number] for style, number in enumerate(used) if number in codes}


def cells_in_styles(archive: zipfile.ZipFile, sheet: str, styles: Container[int]) -> Iterator[tuple[int, int, int]]:
    """The row (from 1), column (from 0) and style of each cell that has one of these styles."""
    return (cell for cell in _cells(archive, _part_of(archive, sheet)) if cell[2] in styles)


def refuse_sparse(path: Path, sheet: str) -> None:
    """Raises UnreadableError for an xlsb sheet that would fill the memory with its empty cells."""
    if not is_zip(path):
        return
    with zipfile.ZipFile(path) as archive:
        if not (part := _part_of(archive, sheet)):
            return
        most = max(MOST_CELLS, part.file_size)
        declared = next((body for kind, body in _records(archive, part) if kind == _WS_DIM), bytes(16))
        _, last_row, _, last_column = struct.unpack_from("<4I", declared)
        if (last_row + 1) * (last_column + 1) <= most:
            return
        # What it declares includes cells that have only a format, which cost nothing.
        height = width = 0
        for row, column, _ in _cells(archive, part):
            height, width = max(height, row), max(width, column + 1)
    if height * width > most:
        raise too_sparse(sheet, height, width)


def _cells(archive: zipfile.ZipFile, part: zipfile.ZipInfo | None) -> Iterator[tuple[int, int, int]]:
    row = 0
    for kind, body in _records(archive, part):
        if kind == _ROW_HDR:
            row = struct.unpack_from("<I", body)[0] + 1
        elif kind in _CELLS_WITH_VALUES:
            column, style_and_flags = struct.unpack_from("<II", body)
            yield row, column, style_and_flags & 0xFFFFFF


def _part_of(archive: zipfile.ZipFile, sheet: str) -> zipfile.ZipInfo | None:
    for kind, body in _records(archive, part_named(archive, "xl/workbook.bin")):
        if kind == _BUNDLE_SH:
            link, end = _string(body, 8)
            if _string(body, end)[0] == sheet:
                return linked_part(archive, "xl/_rels/workbook.bin.rels", link)
    return None


def _records(archive: zipfile.ZipFile, part: zipfile.ZipInfo | None) -> Iterator[tuple[int, bytes]]:
    if not part:
        return
    data = archive.read(part)
    at = 0
    while at < len(data):
        kind, at = _number(data, at)
        size, at = _number(data, at)
        yield kind, data[at : at + size]
        at += size


def _number(data: bytes, at: int) -> tuple[int, int]:
    """A number, and where it ends. Each byte gives seven bits, the lowest first, and says whether another follows."""
    number = 0
    for count, byte in enumerate(data[at : at + 4]):
        number |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return number, at + count + 1
    raise struct.error("a record is cut short")


def _string(body: bytes, at: int) -> tuple[str, int]:
    """A string, and where it ends. A length of -1 means that there is none."""
    end = at + 4 + 2 * max(struct.unpack_from("<i", body, at)[0], 0)
    return body[at + 4 : end].decode("utf-16-le", "replace"), end
