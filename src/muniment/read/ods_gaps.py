"""An ods workbook without its long runs of empty rows, such as the million above a note in Z1048576.

calamine lays out every cell up to the farthest as soon as it opens an ods file. So it is given a copy in which each
such run is one row, and the rows get their own numbers back afterwards.
"""

import html
import io
import re
import zipfile
from pathlib import Path
from typing import BinaryIO, TypeVar

from muniment.read.xlsx_parts import MOST_CELLS, is_zip, too_sparse

T = TypeVar("T")
Gaps = dict[int, int]
"""By a row's number in the copy, how many rows were left out after it."""

_LONG_RUN = 100
_TABLE, _ROW, _VALUE = b"<table:table", b"<table:table-row", b"office:value-type"
_NAME = re.compile(rb"""table:name=(["'])(.*?)\1""")
_ROWS_REPEATED = re.compile(rb"""[^>]*?table:number-rows-repeated=["'](\d{1,9})""")
_MANY_COLUMNS = re.compile(rb"""table:number-columns-repeated=["'](\d{3,9})""")


def closed_up(path: Path) -> tuple[BinaryIO, dict[str, Gaps]]:
    """The open file or its copy, and each sheet's gaps. Raises UnreadableError if a sheet is still far too large."""
    if not is_zip(path):
        return path.open("rb"), {}
    with zipfile.ZipFile(path) as archive:
        if "content.xml" not in archive.namelist():
            return path.open("rb"), {}
        pieces = re.split(_TABLE + rb"(?=\s)", archive.read("content.xml"))
        gaps = {}
        for index in range(1, len(pieces)):
            named = _NAME.search(pieces[index])
            name = html.unescape(named[2].decode(errors="replace")) if named else ""
            pieces[index], gaps[name] = _close_up(name, pieces[index])
        if not any(gaps.values()):
            return path.open("rb"), {}
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w") as rewritten:
            rewritten.writestr("content.xml", _TABLE.join(pieces))
            for name in {"mimetype", "META-INF/manifest.xml"}.intersection(archive.namelist()):
                rewritten.writestr(name, archive.read(name))
    copy.seek(0)
    return copy, gaps


def reopened(rows: dict[int, T], gaps: Gaps | None) -> dict[int, T]:
    """Rows of the copy, under the numbers that the sheet shows."""
    if not gaps:
        return rows
    renumbered, waiting, left_out = {}, sorted(gaps, reverse=True), 0
    for number, row in rows.items():
        while waiting and waiting[-1] < number:
            left_out += gaps[waiting.pop()]
        renumbered[number + left_out] = row
    return renumbered


def _close_up(name: str, table: bytes) -> tuple[bytes, Gaps]:
    # Most sheets end in a million empty rows, which calamine passes over by itself.
    end = max(table.rfind(_VALUE), 0)
    start, *rows = re.split(_ROW + rb"(?=[\s/>])", table[: end + len(_VALUE)])
    gaps: Gaps = {}
    height = width = 0
    for index, row in enumerate(rows):
        repeated = _ROWS_REPEATED.match(row)
        count = int(repeated[1]) if repeated else 1
        if _VALUE in row:
            width = max(width, sum(map(int, _MANY_COLUMNS.findall(row, 0, row.rfind(_VALUE)))))
        elif repeated and count >= _LONG_RUN:
            rows[index] = row[: repeated.start(1)] + b"1" + row[repeated.end(1) :]
            gaps[height + 1] = count - 1
            count = 1
        height += count
    if height * width > max(MOST_CELLS, len(table)):
        raise too_sparse(name, height + sum(gaps.values()), width)
    return _ROW.join([start, *rows]) + table[end + len(_VALUE) :], gaps
