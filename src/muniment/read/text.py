"""Bytes as text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from muniment.errors import UnreadableError

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_BLOCK = 1 << 18


def detect_encoding(path: Path) -> str:
    # Only bytes beyond plain ASCII tell encodings apart, and the first of them may come late.
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK), b"")
        sample = next((block + file.read(_BLOCK) for block in blocks if not block.isascii() or b"\0" in block), None)
    if sample is None:
        return "utf-8"
    import chardet

    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(sample))["encoding"]
    if found is None:
        raise UnreadableError(
            "it is not text, nor a workbook, Parquet, gzip or zip.",
            "Check that it is the right file. If it is text with control characters, set `encoding`.",
        )
    return "utf-8" if found == "ascii" else found.lower()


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
            f"line {line} is not valid {encoding}.", 'Name its encoding, for example `encoding = "latin-1"`.'
        ) from None
