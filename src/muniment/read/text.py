"""Bytes as text."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from muniment.errors import UnreadableError

_BLOCK = 1 << 20


def detect_encoding(path: Path) -> str:
    """A form of Unicode, or else Windows-1252. Raises UnreadableError for a file that is neither, or is not text."""
    with path.open("rb") as file:
        start = file.read(4096)
        # This tells the forms of Unicode apart, with or without a byte-order mark, in text of any kind.
        encoding: str = json.detect_encoding(start)
        file.seek(0)
        if encoding == "utf-8" and not _is_meant_as_utf8(file):
            encoding = "windows-1252"
        _refuse_binary(start.decode(encoding, "ignore"))
        if encoding == "windows-1252":
            file.seek(0)
            _refuse_other_scripts(file)
    return encoding


def _is_meant_as_utf8(file: BinaryIO) -> bool:
    """True also of UTF-8 with stray bytes. Reading that names their line, where Windows-1252 would garble the rest."""
    letters = strays = 0
    while block := file.read(_BLOCK) + file.readline(_BLOCK):
        if block.isascii():
            continue
        text = block.decode("utf-8", "ignore")
        plain = len(text.encode("ascii", "ignore"))
        letters += len(text) - plain
        strays += len(block) - len(text.encode())
        # Windows-1252 can spell a UTF-8 letter by chance, as with é before », but seldom, and never a Western one.
        if 10 * letters >= strays or len(text.encode("cp1252", "ignore")) > plain:
            return True
    return not strays


def _refuse_other_scripts(file: BinaryIO) -> None:
    """Western words have an accent here and there. Russian, Greek or Chinese ones would be nothing but accents."""
    accents = in_whole_words = 0
    while block := file.read(_BLOCK):
        for run in re.findall(rb"[\x80-\xff]+", block):
            accents += len(run)
            if len(set(run)) > 3:
                in_whole_words += len(run)
    if 2 * in_whole_words > accents:
        raise UnreadableError(
            "it is neither UTF-8 nor in a Western alphabet.",
            'Set `encoding`, as to "cp1251" (Cyrillic), "cp1253" (Greek), "cp932" (Japanese) or "gb18030" (Chinese).',
        )


def _refuse_binary(start: str) -> None:
    controls = sum(not (letter.isprintable() or letter.isspace() or letter in "\0\x1a\ufeff") for letter in start)
    if controls > 1 + len(start) // 20:
        raise UnreadableError(
            "it is not text, nor any other format that can be read.",
            "Check that it is the right file. If it is text with control characters, set `encoding`.",
        )


def refuse_markup(start: str) -> None:
    """Raises UnreadableError if a file that starts so is a web page or XML."""
    if re.match(r"\s*<(!doctype|html|head|body|\?xml|!--)", start, re.IGNORECASE):
        raise UnreadableError("it is a web page or XML, not a table.", "It may be an error page: download it again.")


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The file after any byte-order mark, with its own line ends. Raises UnreadableError, naming a line in error."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
    except UnicodeError:
        raise UnreadableError(
            f"line {_first_invalid_line(path, encoding)} is not valid {encoding}.",
            'Mend that line, or set `encoding`, as to "cp1252" or "latin-1".',
        ) from None


def _first_invalid_line(path: Path, encoding: str) -> int:
    # A file may hold the replacement character itself, so that alone does not mark the line.
    with (
        suppress(UnicodeError),
        path.open(encoding=encoding, errors="replace") as marked,
        path.open(encoding=encoding, errors="ignore") as cleaned,
    ):
        for number, line in enumerate(marked, 1):
            if line != cleaned.readline():
                return number
    return 1
