"""Bytes as text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from muniment.errors import UnreadableError

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_UTF8_LETTER = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2[\x80-\x84][\x80-\xbf]")
_BLOCK = 1 << 18


def detect_encoding(path: Path) -> str:
    # Only bytes beyond plain ASCII tell encodings apart, and the first of them may come late.
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK), b"")
        sample = next((block + file.read(_BLOCK) for block in blocks if not block.isascii() or b"\0" in block), None)
    if sample is None:
        return "utf-8"
    found = encoding_of(sample.rstrip(b"\x1a"))  # DOS ends a file with Ctrl-Z
    if found == "windows-1252" and _UTF8_LETTER.search(sample):
        return "utf-8"  # with a stray byte, which the reading will name, rather than garble all the rest
    return found


def encoding_of(sample: bytes) -> str:
    import chardet

    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(sample))["encoding"]
    if found is None:
        raise UnreadableError(
            "it is not text, nor any other format that can be read.",
            "Check that it is the right file. If it is text with control characters, set `encoding`.",
        )
    return "utf-8" if found == "ascii" else found.lower()


def refuse_markup(start: str) -> None:
    if re.match(r"\s*<(!doctype|html|head|body|\?xml|!--)", start, re.IGNORECASE):
        raise UnreadableError("it is a web page or XML, not a table.", "It may be an error page: download it again.")


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
    except UnicodeError:
        with path.open(encoding=encoding, errors="replace", newline="") as file:
            line = next((number for number, text in enumerate(file, 1) if "\ufffd" in text), 1)
        raise UnreadableError(
            f"line {line} is not valid {encoding}.", 'Mend that line, or set `encoding`, as to "cp1252" or "latin-1".'
        ) from None
