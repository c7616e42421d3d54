"""Bytes as text."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import rs_chardet

from muniment.support.errors import UnreadableError

_WESTERN = "windows-1252"
_BLOCK = 1 << 20
_WORD = re.compile(rb"[@-~\x80-\xff]+")
_LATIN = re.compile("[\u00a0-\u017f\u1e00-\u20ff\ufffd]")
_PYTHON_NAMES = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "GBK": "gb18030", "Big5": "cp950"}


def detect_encoding(path: Path) -> str:
    """A form of Unicode, or else Windows-1252. Raises UnreadableError for a file that is neither, or is not text."""
    with path.open("rb") as file:
        start = file.read(4096)
        # This tells the forms of Unicode apart, with or without a byte-order mark, in text of any kind.
        encoding: str = json.detect_encoding(start)
        _refuse_binary(start.decode(encoding, "replace"))
        if encoding != "utf-8":
            return encoding
        file.seek(0)
        words: set[bytes] = set()
        while block := file.read(_BLOCK) + file.readline(_BLOCK):
            if block.isascii():
                continue
            if _is_utf8(block):
                return "utf-8"
            encoding = _WESTERN
            words.update(word for word in _WORD.findall(block) if not word.isascii())
    if _are_meant_as_utf8(words):
        return "utf-8"
    _refuse_other_code_pages(sorted(word for word in words if len(word) > 2))  # £ and m³ tell of no language
    return encoding


def _is_utf8(data: bytes) -> bool:
    return len(data.decode("utf-8", "ignore").encode()) == len(data)


def _are_meant_as_utf8(words: set[bytes]) -> bool:
    """Even with stray bytes. Reading then names their line, where a code page would garble all the rest."""
    sound = [word.decode() for word in words if _is_utf8(word)]
    # A code page spells a UTF-8 letter by chance, as with é before », but seldom, and hardly ever a Latin one.
    latin = [word for word in sound if _LATIN.search(word)]
    return 2 * len(sound) >= len(words) or 50 * len(latin) >= len(words)


def accents_read_as(path: Path, encoding: str) -> bool:
    """Whether all of the file is valid in an encoding, and some of it is beyond ASCII."""
    plain = True
    try:
        with path.open(encoding=encoding, newline="") as file:
            while block := file.read(_BLOCK):
                plain &= block.isascii()
    except UnicodeError:
        return False
    return not plain


def _refuse_other_code_pages(words: list[bytes]) -> None:
    """The detector can confuse neighbours such as Baltic and Turkish, so its answer is offered and never used."""
    likely = _likely_code_page(b" ".join(words) + b" ")
    for word in words:
        there, western = word.decode(likely, "replace"), word.decode(_WESTERN, "replace")
        if there != western:
            raise UnreadableError(
                f'its encoding seems to be {likely}, which gives "{there[:80]}" where cp1252 gives "{western[:80]}".',
                f'Set `encoding` to "{likely}" or "cp1252", whichever is right, or to another that it was saved in.',
            )


def _likely_code_page(words: bytes) -> str:
    name: str = rs_chardet.detect_rs_enc_name(words)
    if name != _WESTERN:
        return _PYTHON_NAMES.get(name, name.lower().replace("windows-", "cp"))
    # The detector knows neither DOS nor the old Macintosh, whose accents would be signs inside words.
    western = words.decode(_WESTERN, "replace")
    if re.search("[a-z][ŽŸ]|[a-z][Œ¿§‹›˜][a-z]", western):
        return "mac_roman"
    if re.search("[A-Za-z][‚ƒ„†‡ˆ‰¢¤¥¡]|[a-z][Š“”£™][a-z]", western):
        return "cp850"
    # It lets the Baltic š and ž pass for the Icelandic ð and þ, and the Hungarian ő for the Portuguese õ.
    text = western.lower()
    if re.search("[ðþ]", text) and not re.search("[áíóúý]", text):
        return "cp1257"
    if re.search("õ(?!e)", text) and re.search("[áéó]", text) and "ã" not in text:
        return "cp1250"
    # Nor does it mind a ñ where no Western word has one, as in the Polish Poznań.
    if re.search("[a-z]ñ(?![aeiouáéíóú])", text) and not re.search("ñ[aeouáéíóú]", text):
        return "cp1250"
    return _WESTERN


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
        advice = "Mend that line. If the whole file was saved in another encoding, name that one with `encoding`."
        if accents_read_as(path, "utf-8"):
            advice = f'It is in UTF-8. To read old and new releases both, write encoding = ["utf-8", "{encoding}"].'
        raise UnreadableError(f"line {_first_invalid_line(path, encoding)} is not valid {encoding}.", advice) from None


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
