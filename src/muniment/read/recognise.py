"""Which reader a file is for. A setting decides, then content, and the name only where content cannot."""

import re
from pathlib import Path, PurePosixPath

from muniment.model.layout import ReadOptions
from muniment.read.formats import FORMATS, XML_ENDINGS, UnreadFile, first_bytes, letters
from muniment.read.protocol import Member

_LAYER_FILES = {
    b"SQLite format 3\0": ".gpkg",
    b"fgb\x03": ".fgb",
    b"\0\0'\n": ".shp",
    b"\x03.[\x01-\x0c][\x01-\x1f]": ".dbf",
}
_XML_ROOT = re.compile(rb"(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>\[]*(?:\[.*?\])?\s*>)*+<([\w.:-]+)([^>]*)", re.DOTALL)
_NOT_FEATURES = re.compile(rb"html|schema|feed|rss|rdf|metadata|.._metadata|.*capabilities|.*exceptionreport")


def reader_for(member: Member, name: str, options: ReadOptions) -> str:
    """The name of the reader for a file that was published under this name."""
    # A layer in XML is text, so a setting for text may still claim it.
    if member.reader and member.path.suffix not in XML_ENDINGS:
        return member.reader
    file = UnreadFile(
        path=member.path,
        start=first_bytes(member.path, 4096),
        ending=PurePosixPath(name.lower().removesuffix(".gz")).suffix,
        packed=bool(member.name),
    )
    for entry in FORMATS:
        if entry.certain and entry.certain(file):
            return entry.name
    for entry in FORMATS:
        if entry.asked_for and entry.asked_for(options):
            return entry.name
    if member.reader:
        return member.reader
    for entry in FORMATS:
        if entry.likely and entry.likely(file):
            return entry.name
    return "delimited"


def layer_suffix(path: Path) -> str | None:
    """The ending under which GDAL should be given a file, if it is a layer."""
    start = first_bytes(path, 1 << 16)
    for magic, suffix in _LAYER_FILES.items():
        if re.match(magic, start, re.DOTALL):
            return suffix
    root = _XML_ROOT.match(letters(start))
    if not root:
        return None
    name, attributes = root[1].rpartition(b":")[2].lower(), root[2]
    if name == b"kml" or re.search(rb'xmlns=["\']http://(www.opengis.net|earth.google.com)/kml', attributes):
        return ".kml"
    if b"opengis.net/gml" in start.replace(b"\0", b"") and not _NOT_FEATURES.fullmatch(name):
        return ".gml"
    if name == b"featurecollection":
        return ".gml"
    return None
