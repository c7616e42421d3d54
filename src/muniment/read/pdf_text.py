"""A PDF's text with its layout, and where on a page some of that text is."""

import ctypes
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import pypdfium2

from muniment.passages.document import PageText, Span
from muniment.passages.words import RAISED, raised
from muniment.support.errors import UnreadableError

MAX_PAGES = 10_000
PDFIUM_IN_USE = Lock()
Box = tuple[float, float, float, float]
"""Left, bottom, right and top, in points."""

_SAME_ROW, _TALLEST_ROW = 4.5, 7.5
"""Points. Baselines are one row while each is so near the last, and all are so near the first."""
_LEAST_RISE, _WIDEST_LETTER = 1.5, 20
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\ud800-\udfff\uffff]")
_BROKEN_WORD = re.compile("[\x02\ufffe\xad]")
"""How PDFium gives a hyphen at the end of a line. It leaves out the line break."""
_LINE = re.compile(r"\S(?:[^\n\x02\ufffe]*[^\s\x02\ufffe])?[\x02\ufffe]?")
_WORD = re.compile(r"\S+")
_MARK_ON_ITS_OWN = re.compile(r"\n(\d{1,2})(?!\d)( ?\r\n)?")
_ROW_OF_NUMBERS = re.compile(r"\d[%*]? +\d[\d,.]*%?(?: n/a)? ?\r?$", re.MULTILINE | re.IGNORECASE)


class _Piece(NamedTuple):
    height: float
    across: float
    span: Span


@contextmanager
def open_pdf(path: Path) -> Iterator[Any]:
    """A PDF, for one thread at a time. Raises UnreadableError if it is damaged, locked or too long."""
    try:
        with PDFIUM_IN_USE, closing(pypdfium2.PdfDocument(path)) as document:
            if len(document) > MAX_PAGES:
                raise UnreadableError(f"it has more than the limit of {MAX_PAGES:,} pages.", "Split it.")
            yield document
    except pypdfium2.PdfiumError as error:
        raise UnreadableError(
            f"the PDF cannot be opened: {error}", "Download it again, or remove its password."
        ) from None


def characters_of(page: Any) -> str:
    """A text page's characters, each at its own index."""
    text: str = page.get_text_range()
    if len(text) == page.count_chars() and max(text, default="") <= "\uffff":
        return text
    codes = (pypdfium2.raw.FPDFText_GetUnicode(page, index) for index in range(page.count_chars()))
    return "".join(chr(code) if code <= 0xFFFF else " " for code in codes)


def page_text(page: Any) -> PageText:
    """A text page with its rows, and with footnote marks as superscripts, so that 35¹ is not 351."""
    characters = _with_marks_rejoined(characters_of(page), page)
    lines = [line.span() for line in _LINE.finditer(characters)]
    if not lines:
        return PageText("")
    origins = _Origins(page, max(lines, key=lambda span: span[1] - span[0])[0])
    text = _UNPRINTABLE.sub(" ", _BROKEN_WORD.sub("-", characters))
    text = _with_marks_raised(text, page, origins)
    rows: list[list[_Piece]] = []
    top = baseline = math.inf
    for piece in sorted((piece for line in lines for piece in origins.level_pieces(text, line)), reverse=True):
        if baseline - piece.height > _SAME_ROW or top - piece.height > _TALLEST_ROW:
            rows.append([])
            top = piece.height
        baseline = piece.height
        rows[-1].append(piece)
    for row in rows:
        if len(row) > 1:  # one's words may stand between another's
            row[:] = sorted((word for one in row for word in origins.words(text, one.span)), key=lambda one: one.across)
        for before, (height, _, (start, end)) in pairwise(row):  # a mark may be drawn long after its line
            is_raised = height - before.height > _LEAST_RISE
            if is_raised and text[start:end].isdigit() and _is_smaller(page, start, before.span[1] - 1):
                text = text[:start] + raised(text[start:end]) + text[end:]
    return PageText(text, [_joined(text, row) for row in rows if row], middles=_middles(text, origins))


def boxes_of(page: Any, spans: Iterable[Span]) -> list[Box]:
    """Boxes that cover some spans of a text page, and nothing else."""
    found: list[Box] = []
    for start, end in spans:
        found += [page.get_rect(index) for index in range(page.count_rects(start, end - start))]
    return found


class _Origins:
    """Where characters stand, with the page turned so that its text runs from left to right."""

    def __init__(self, page: Any, typical: int) -> None:
        quarters = round(pypdfium2.raw.FPDFText_GetCharAngle(page, typical) / (math.pi / 2)) % 4
        self._cos, self._sin = ((1, 0), (0, 1), (-1, 0), (0, -1))[quarters]
        self._page, self._x, self._y = page.raw, ctypes.c_double(), ctypes.c_double()

    def of(self, index: int) -> tuple[float, float]:
        """How high a character's baseline is, and how far across."""
        pypdfium2.raw.FPDFText_GetCharOrigin(self._page, index, self._x, self._y)
        x, y = self._x.value, self._y.value
        return x * self._sin + y * self._cos, x * self._cos - y * self._sin

    def words(self, text: str, span: Span) -> list[_Piece]:
        return [_Piece(*self.of(word.start()), word.span()) for word in _WORD.finditer(text, *span)]

    def level_pieces(self, text: str, line: Span) -> list[_Piece]:
        """A line as one piece, if it ends on the baseline on which it starts; or else its words."""
        last = line[0] + max(len(text[line[0] : line[1]].rstrip(f"{RAISED} ")) - 1, 0)
        (height, across), (last_height, last_across) = self.of(line[0]), self.of(last)
        if abs(height - last_height) < 0.5 and across <= last_across:
            return [_Piece(height, across, line)]
        return self.words(text, line)


def _middles(text: str, origins: _Origins) -> dict[int, float]:
    """Only where there is a table, since it is slow."""
    if not _ROW_OF_NUMBERS.search(text):
        return {}
    words = (word.span() for word in _WORD.finditer(text))
    return {start: (origins.of(start)[1] + origins.of(end - 1)[1]) / 2 for start, end in words}


def _with_marks_rejoined(characters: str, page: Any) -> str:
    """PDFium gives a high superscript, such as that of m², as a line of its own. Put it back in its line."""
    for mark in _MARK_ON_ITS_OWN.finditer(characters):
        start, end = mark.span(1)
        before = len(characters[:start].rstrip()) - 1
        if before < 0:
            continue
        origins = _Origins(page, before)
        (level, across), (baseline, last_across) = origins.of(start), origins.of(before)
        is_next_to_it = _LEAST_RISE < level - baseline < _TALLEST_ROW and 0 < across - last_across < _WIDEST_LETTER
        if not (is_next_to_it and _is_smaller(page, start, before)):
            continue
        if mark.end() < len(characters) and abs(origins.of(mark.end())[0] - baseline) < 0.5:
            end = mark.end()
        joined = (" " * (start - before - 1) + raised(mark[1])).ljust(end - before - 1)
        characters = characters[: before + 1] + joined + characters[end:]
    return characters


def _with_marks_raised(text: str, page: Any, origins: _Origins) -> str:
    for number in re.finditer(r"\d+(?:,\d{1,2})*(?![\d/⁄])", text):
        lead = text[max(number.start() - 3, 0) : number.start()]
        before, last = number.start() - len(lead) + len(lead.rstrip()) - 1, number.end() - 1
        if not lead.strip() or lead[-1] == "\n":
            before = number.start()
        level = origins.of(last)[0]
        if not (_LEAST_RISE < level - origins.of(before)[0] < _TALLEST_ROW and _is_smaller(page, last, before)):
            continue
        first = last
        while first > number.start() and abs(origins.of(first - 1)[0] - level) < 0.5:
            first -= 1
        text = text[:first] + raised(text[first : last + 1]) + text[last + 1 :]
    return text


def _is_smaller(page: Any, index: int, other: int) -> bool:
    (_, bottom, _, top), (_, usual_bottom, _, usual_top) = (page.get_charbox(at, loose=True) for at in (index, other))
    return bool(top - bottom < 0.9 * (usual_top - usual_bottom))


def _joined(text: str, row: list[_Piece]) -> list[Span]:
    """Words that follow each other in the file too are one span."""
    spans: list[Span] = []
    for _, _, (start, end) in row:
        if spans and spans[-1][1] + 1 == start and text[start - 1] == " ":
            spans[-1] = spans[-1][0], end
        else:
            spans.append((start, end))
    return spans
