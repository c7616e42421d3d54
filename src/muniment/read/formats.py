"""The formats: for each one its reader, that reader's version, and how a file of it is recognised.

To add a format, write a module with a function `read` (see `protocol.Reader`), and give it an entry in `FORMATS`.
A reader is imported only when a file needs it, so nothing here may import one.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from muniment.model.layout import ReadOptions

JSON_ENDINGS = (".json", ".jsonl", ".ndjson", ".geojson", ".geojsonl", ".geojsons", ".topojson", ".esrijson")
PAGE_ENDINGS = (".html", ".htm")
XML_ENDINGS = (".gml", ".kml", ".kmz", ".xml")


class UnreadFile(NamedTuple):
    """What a format is recognised by."""

    path: Path
    start: bytes
    """Its first 4,096 bytes."""
    ending: str
    """That of its published name, in lower case and without .gz."""
    packed: bool
    """It is a member of an archive or folder."""


class Format(NamedTuple):
    """A format. `recognise.reader_for` asks every format `certain`, then `asked_for`, then `likely`."""

    name: str
    version: int
    """It must rise whenever the reader gives any file different records."""
    module: str
    endings: tuple[str, ...] = ()
    """The members of an archive that have one of these are read without being named. Of .xml, only GML and KML."""
    certain: Callable[[UnreadFile], bool] | None = None
    """Whether a file has a signature that no text holds, so that a setting for text cannot be meant for it."""
    asked_for: Callable[[ReadOptions], bool] | None = None
    """Whether a source has a setting that only this format has."""
    likely: Callable[[UnreadFile], bool] | None = None
    """Whether a file's content suggests it, or its name where content cannot."""
    paged: bool = False
    """Several files may be the pages of one feed, and each may leave out the columns that it has nothing for."""
    empty_page: bytes = b""
    """For a service: a reply without records."""


def first_bytes(path: Path, size: int) -> bytes:
    """The start of a file."""
    with path.open("rb") as file:
        return file.read(size)


def letters(start: bytes) -> bytes:
    """The start of a text without zeros, byte order mark or leading space, so that ASCII shows in UTF-16 too."""
    return start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff\x1e \t\r\n")


def _is_workbook(file: UnreadFile) -> bool:
    # Any other zip has been unpacked by now.
    return file.start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def _is_whole_parquet(file: UnreadFile) -> bool:
    if not file.start.startswith(b"PAR1"):
        return False
    with file.path.open("rb") as opened:
        opened.seek(max(file.path.stat().st_size - 8, 0))
        end = opened.read()
    return end.endswith(b"PAR1") and b"\0" in end  # the zero is in the footer's length


def _is_cut_parquet(file: UnreadFile) -> bool:
    """Its reader will say that it is cut short."""
    return file.start.startswith(b"PAR1") and (b"\0" in file.start or file.ending in (".parquet", ".geoparquet"))


def _is_listing(file: UnreadFile) -> bool:
    from muniment.support.markup import MAX_HTML  # with the parser of HTML, which a version number need not wait for

    if not letters(file.start).startswith(b"<"):
        return False
    if file.packed and file.ending in PAGE_ENDINGS:
        return True
    page = letters(first_bytes(file.path, MAX_HTML + len(file.start)))
    return b"application/ld+json" in page.lower()


def _is_json(file: UnreadFile) -> bool:
    return file.ending in JSON_ENDINGS or bool(re.match(rb"(\[\s*)?(\{\s*\"|\]\s*$)", letters(file.start)))


def _describes_delimited(options: ReadOptions) -> bool:
    return bool(options.separator or options.quote or options.columns) or options.skip_lines is not None


FORMATS = (
    Format(
        "workbook",
        version=2,
        module="muniment.read.workbook",
        endings=(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
        certain=_is_workbook,
    ),
    Format(
        "parquet",
        version=2,
        module="muniment.read.parquet",
        endings=(".parquet", ".geoparquet"),
        certain=_is_whole_parquet,
        likely=_is_cut_parquet,
    ),
    Format(
        "pdf",
        version=2,
        module="muniment.read.pdf",
        endings=(".pdf",),
        likely=lambda file: file.start.startswith(b"%PDF-"),
    ),
    Format("listing", version=1, module="muniment.read.listing", endings=PAGE_ENDINGS, likely=_is_listing),
    Format("json", version=2, module="muniment.read.json_records", endings=JSON_ENDINGS, likely=_is_json, paged=True),
    Format("fixed", version=2, module="muniment.read.fixed", asked_for=lambda options: bool(options.spans)),
    Format(
        "delimited",
        version=2,
        module="muniment.read.delimited",
        endings=("", ".csv", ".tsv", ".tab", ".psv", ".txt", ".dat"),
        asked_for=_describes_delimited,
    ),
    # `members.unpack` recognises a layer, because it must gather and rename its files for GDAL.
    Format(
        "gis", version=2, module="muniment.read.gis", endings=(".shp", ".dbf", ".gdb", ".gpkg", ".fgb", *XML_ENDINGS)
    ),
    # A service's pages are known by the capture's origin.
    Format("arcgis", version=2, module="muniment.read.arcgis", empty_page=b'{"features":[]}'),
    Format("socrata", version=2, module="muniment.read.socrata", empty_page=b"[]"),
    # Its version also covers `passages`: where a quote is found, and what its sentence says.
    Format("document", version=1, module="muniment.read.documents"),
    # What a worker declared has a version, but no file to read.
    Format("stamps", version=1, module=""),
)
"""Where two recognise a file in the same round, the earlier is chosen. A file that none recognises is delimited."""

_BY_NAME = {entry.name: entry for entry in FORMATS}


def format_of(reader: str) -> Format:
    """The format of a reader that is given as "json" or as "json/2"."""
    return _BY_NAME[reader.partition("/")[0]]
