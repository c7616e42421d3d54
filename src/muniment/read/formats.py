"""Which reader a file is for. A setting decides, then content, and the name only where content cannot."""

import re
from pathlib import Path, PurePosixPath

from muniment.model.layout import ReadOptions
from muniment.read.protocol import Member
from muniment.support.markup import MAX_HTML

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson", ".geojson", ".geojsonl", ".geojsons", ".topojson", ".esrijson"}
PAGE_SUFFIXES = {".html", ".htm"}
XML_SUFFIXES = {".gml", ".kml", ".kmz", ".xml"}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LAYER_FILES = {
    b"SQLite format 3\0": ".gpkg",
    b"fgb\x03": ".fgb",
    b"\0\0'\n": ".shp",
    b"\x03.[\x01-\x0c][\x01-\x1f]": ".dbf",
}
_XML_ROOT = re.compile(rb"(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>\[]*(?:\[.*?\])?\s*>)*+<([\w.:-]+)([^>]*)", re.DOTALL)
_NOT_FEATURES = re.compile(rb"html|schema|feed|rss|rdf|metadata|.._metadata|.*capabilities|.*exceptionreport")


def recognise(member: Member, name: str, options: ReadOptions) -> str:
    """The name of the reader for a file."""
    # No text holds the signatures that come first, so they cannot contradict a setting for text.
    if member.reader and member.path.suffix not in XML_SUFFIXES:
        return member.reader
    start = _start(member.path, 4096)
    if start.startswith(_WORKBOOKS):
        return "workbook"
    if start.startswith(b"PAR1") and _ends_as_parquet(member.path):
        return "parquet"
    if options.spans:
        return "fixed"
    if options.separator or options.quote or options.columns or options.skip_lines is not None:
        return "delimited"
    return member.reader or _by_content(member, start, PurePosixPath(name.lower().removesuffix(".gz")).suffix)


def layer_suffix(path: Path) -> str | None:
    """The ending under which GDAL should be given a file, if it is a layer."""
    start = _start(path, 1 << 16)
    for magic, suffix in _LAYER_FILES.items():
        if re.match(magic, start, re.DOTALL):
            return suffix
    root = _XML_ROOT.match(_letters(start))
    if not root:
        return None
    name, attributes = root[1].rpartition(b":")[2].lower(), root[2]
    if name == b"kml" or re.search(rb'xmlns=["\']http://(www.opengis.net|earth.google.com)/kml', attributes):
        return ".kml"
    if b"opengis.net/gml" in start.replace(b"\0", b"") and not _NOT_FEATURES.fullmatch(name):
        return ".gml"
    return ".gml" if name == b"featurecollection" else None


def _by_content(member: Member, start: bytes, suffix: str) -> str:
    if start.startswith(b"%PDF-"):
        return "pdf"
    if start.startswith(b"PAR1") and (b"\0" in start or suffix in (".parquet", ".geoparquet")):
        return "parquet"  # cut short, as its reader will say
    text = _letters(start)
    if text.startswith(b"<"):
        if member.name and suffix in PAGE_SUFFIXES:
            return "listing"
        if b"application/ld+json" in _letters(_start(member.path, MAX_HTML + len(start))).lower():
            return "listing"
    if suffix in JSON_SUFFIXES or re.match(rb"(\[\s*)?(\{\s*\"|\]\s*$)", text):
        return "json"
    return "delimited"


def _start(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _letters(start: bytes) -> bytes:
    """ASCII is recognisable in UTF-16 too, once its zeros and any byte order mark are gone."""
    return start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff\x1e \t\r\n")


def _ends_as_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 8, 0))
        end = file.read()
    return end.endswith(b"PAR1") and b"\0" in end  # the zero is in the footer's length
