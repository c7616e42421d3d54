"""Bytes as text."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from muniment.errors import UnreadableError

_BLOCK = 1 << 20
_ASCII_TO_SPACES = b" " * 128 + bytes(range(128, 256))


def detect_encoding(path: Path) -> str:
    """A form of Unicode, or else Windows-1252. Raises UnreadableError for a file that is neither, or is not text."""
    with path.open("rb") as file:
        start = file.read(4096)
        # This tells the forms of Unicode apart, with or without a byte-order mark, in text of any kind.
        encoding: str | None = json.detect_encoding(start)
        file.seek(0)
        if encoding == "utf-8":
            encoding = _utf8_or_western(file)
    _refuse_binary(start.decode(encoding or "windows-1252", "ignore"))
    if encoding is None:
        raise UnreadableError(
            "it is neither UTF-8 nor in a Western alphabet.",
            'Set `encoding` to the one that it was saved in, such as "cp1251" (Cyrillic), "cp1253" (Greek), '
            '"cp932" (Japanese), "cp949" (Korean), "gb18030" or "cp950" (Chinese).',
        )
    return encoding


def _utf8_or_western(file: BinaryIO) -> str | None:
    """UTF-8 even with stray bytes. Reading that names their line, where Windows-1252 would garble the rest."""
    letters = western = strays = accents = in_whole_words = 0
    while block := file.read(_BLOCK) + file.readline(_BLOCK):
        if block.isascii():
            continue
        text = block.decode("utf-8", "ignore")
        if len(text.encode()) == len(block):
            return "utf-8"
        plain = len(text.encode("ascii", "ignore"))
        letters += len(text) - plain
        western += len(text.encode("cp1252", "ignore")) - plain
        strays += len(block) - len(text.encode())
        accents += len(block) - plain
        # Western words have an accent here and there. Russian or Korean ones would be nothing but accents.
        words = (run for run in block.translate(_ASCII_TO_SPACES).split() if len(set(run)) > 3)
        in_whole_words += sum(len(word) for word in words if word.decode("utf-8", "ignore").encode() != word)
    if 2 * in_whole_words > accents:
        return None
    # Windows-1252 can spell a UTF-8 letter by chance, as with é before », but seldom, and never a Western one.
    return "utf-8" if western or 10 * letters >= strays else "windows-1252"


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
            "Mend that line. If the whole file was saved in another encoding, name that one with `encoding`.",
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
