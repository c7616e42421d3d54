"""PDF. Each match of the source's pattern on a page is a record, and the pattern's named groups are its columns.

The pattern sees a page's text with each run of white space as one space. A position counts pages, then matches.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from threading import Lock
from typing import Any

import pypdfium2

from muniment.model.layout import MEMBER_SPAN, Layout, ReadOptions
from muniment.model.names import BOX
from muniment.read.protocol import Member, Row, Sheet, batches_of
from muniment.support.errors import InputError, UnreadableError

MAX_PAGES = 10_000
PDFIUM_IN_USE = Lock()


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    """A record for each match of `pattern` in the text of the document's pages."""
    if not options.pattern:
        raise InputError("a PDF has no columns.", "Give the source a `pattern` whose named groups are its columns.")
    pattern = re.compile(options.pattern)
    rows: list[Row] = []
    scans: list[int] = []
    try:
        with PDFIUM_IN_USE, closing(pypdfium2.PdfDocument(member.path)) as document:
            pages = len(document)
            if pages > MAX_PAGES:
                raise UnreadableError(f"it has more than the limit of {MAX_PAGES:,} pages.", "Split it.")
            for index in range(pages):
                text = document[index].get_textpage()
                rows += _matches(pattern, text, index)
                if not text.get_text_range().strip():
                    scans.append(index + 1)
    except pypdfium2.PdfiumError as error:
        raise UnreadableError(
            f"the PDF cannot be opened: {error}", "Download it again, or remove its password."
        ) from None
    if len(scans) == pages:
        raise UnreadableError("it is a scan without text.", "Run it through OCR, and add the result.")
    if not rows:
        advice = "It sees each page with single spaces; a scanned page's text may have stray ones, which \\s* allows."
        raise UnreadableError("`pattern` matches nothing in it.", advice)
    layout = Layout(pattern=options.pattern, counts="match", paged=True, note=_note_on(scans))
    return Sheet(layout, [*pattern.groupindex, BOX], partial(batches_of, rows), virtual=1)


def _note_on(scans: list[int]) -> str | None:
    if not scans:
        return None
    unread = ", ".join(map(str, scans[:20]))
    if len(scans) > 20:
        unread += f" and {len(scans) - 20:,} more"
    return f"it has pages without text, which were not read: {unread}"


def _character(code: int) -> str:
    """A space for a control code, half of a surrogate pair, or anything past U+FFFD."""
    if 32 <= code < 0xD800 or 0xE000 <= code < 0xFFFE:
        return chr(code)
    return " "


def _matches(pattern: re.Pattern[str], page: Any, index: int) -> Iterator[Row]:
    """A page's records, each with the box around its text."""
    codes = (pypdfium2.raw.FPDFText_GetUnicode(page, place) for place in range(page.count_chars()))
    characters = "".join(map(_character, codes))
    # Each piece is one character of `text`, and knows its place on the page.
    pieces = list(re.finditer(r"\s+|\S", characters))
    text = "".join(" " if piece[0].isspace() else piece[0] for piece in pieces)
    matches = (found for found in pattern.finditer(text) if found[0].strip())
    for number, found in enumerate(matches, 1):
        boxes = [page.get_charbox(piece.start()) for piece in pieces[slice(*found.span())] if not piece[0].isspace()]
        left, bottom, right, top = zip(*boxes, strict=True)
        box = " ".join(f"{edge:.0f}" for edge in (min(left), min(bottom), max(right), max(top)))
        yield Row(index * MEMBER_SPAN + number, [*found.groupdict("").values(), box])
