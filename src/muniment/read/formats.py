"""Which reader a file is for. Content decides, and the name only where content cannot."""

import re
from pathlib import PurePosixPath

from muniment.markup import MAX_HTML
from muniment.model.layout import ReadOptions
from muniment.read.protocol import Member

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson", ".geojson"}
PAGE_SUFFIXES = {".html", ".htm"}
_MAGIC = {b"PAR1": "parquet", b"PK\x03\x04": "workbook", b"\xd0\xcf\x11\xe0": "workbook", b"%PDF-": "pdf"}


def recognise(member: Member, name: str, options: ReadOptions) -> str:
    if member.reader:
        return member.reader
    with member.path.open("rb") as file:
        start = file.read(4096)
        if reader := next((reader for magic, reader in _MAGIC.items() if start.startswith(magic)), None):
            return reader
        text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")
        if (
            text.startswith(b"<")
            and b"application/ld+json" in (start + file.read(MAX_HTML)).replace(b"\0", b"").lower()
        ):
            return "listing"
    suffix = PurePosixPath(name.lower().removesuffix(".gz")).suffix
    if member.name and suffix in PAGE_SUFFIXES and text.startswith(b"<"):
        return "listing"
    if options.spans:
        return "fixed"
    return "json" if re.match(rb"(\[\s*)?(\{\s*\"|\]\s*$)", text) or suffix in JSON_SUFFIXES else "delimited"
