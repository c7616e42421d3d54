"""PDF. Each match of the source's pattern is a record, and the pattern's named groups are its columns.

The pattern sees a page's text with each run of white space as one space. Then it sees what is left at the foot of each
page together with what is left at the top of the next, without their headers and footers. A position counts pages,
then the matches that start on one.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from muniment.model.citations import GroupPlace, box_cell
from muniment.model.layout import MEMBER_SPAN, Layout, ReadOptions
from muniment.model.names import BOX
from muniment.passages.document import Document, PageText
from muniment.read.pdf_text import characters_of, open_pdf
from muniment.read.protocol import Member, Row, Sheet, batches_of
from muniment.support.errors import InputError, UnreadableError

_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_Place = tuple[int, int]
"""The index of a page, and of a character on it."""


class _Seen(NamedTuple):
    """Some text as the pattern sees it, with the place of each character."""

    text: str
    places: list[_Place]


class _Match(NamedTuple):
    cells: list[str]
    whole: list[_Place]
    groups: dict[str, list[_Place]]
    """These and `whole` leave out white space."""


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    """A record for each match of `pattern` in the text of the document's pages."""
    if not options.pattern:
        raise InputError("a PDF has no columns.", "Give the source a `pattern` whose named groups are its columns.")
    pattern = re.compile(options.pattern)
    by_group = options.by_group if isinstance(options, Layout) else True
    rows: list[Row] = []
    with open_pdf(member.path) as document:
        texts = [_UNPRINTABLE.sub(" ", characters_of(page.get_textpage())) for page in document]
        matches = [list(_matches(pattern, _seen([(index, text, 0, len(text))]))) for index, text in enumerate(texts)]
        if by_group:
            _add_those_over_pages(pattern, texts, matches)
        for index, own in enumerate(matches):
            pages = {n: document[n].get_textpage() for n in {n for match in own for n, _ in match.whole}}
            for number, match in enumerate(own, 1):
                rows.append(Row(index * MEMBER_SPAN + number, [*match.cells, _boxes(match, pages, by_group)]))
    scans = [index + 1 for index, text in enumerate(texts) if not text.strip()]
    if len(scans) == len(texts):
        raise UnreadableError("it is a scan without text.", "Run it through OCR, and add the result.")
    if not rows:
        advice = "It sees each page with single spaces; a scanned page's text may have stray ones, which \\s* allows."
        raise UnreadableError("`pattern` matches nothing in it.", advice)
    layout = Layout(pattern=options.pattern, counts="match", paged=True, note=_note_on(scans), by_group=by_group)
    return Sheet(layout, [*pattern.groupindex, BOX], partial(batches_of, rows), virtual=1)


def _note_on(scans: list[int]) -> str | None:
    if not scans:
        return None
    unread = ", ".join(map(str, scans[:20]))
    if len(scans) > 20:
        unread += f" and {len(scans) - 20:,} more"
    return f"it has pages without text, which were not read: {unread}"


def _seen(stretches: Sequence[tuple[int, str, int, int]]) -> _Seen:
    """Each stretch is a page's index and text, and where to start and end. A space goes between two."""
    characters: list[str] = []
    places: list[_Place] = []
    for page, text, start, end in stretches:
        if characters and characters[-1] != " ":
            characters.append(" ")
            places.append(places[-1])
        for piece in re.finditer(r"\s+|\S", text[start:end]):
            if not piece[0].isspace() or characters[-1:] != [" "]:
                characters.append(" " if piece[0].isspace() else piece[0])
                places.append((page, start + piece.start()))
    return _Seen("".join(characters), places)


def _matches(pattern: re.Pattern[str], seen: _Seen) -> Iterator[_Match]:
    def places(span: tuple[int, int]) -> list[_Place]:
        return [seen.places[at] for at in range(*span) if seen.text[at] != " "]

    for found in pattern.finditer(seen.text):
        if found[0].strip():
            groups = {name: places(found.span(name)) for name in pattern.groupindex}
            yield _Match(list(found.groupdict("").values()), places(found.span()), groups)


def _add_those_over_pages(pattern: re.Pattern[str], texts: Sequence[str], matches: list[list[_Match]]) -> None:
    bodies = Document([PageText(text) for text in texts]).bodies
    taken_up_to = 0
    for index in range(len(texts) - 1):
        own, following = matches[index], matches[index + 1]
        start = own[-1].whole[-1][1] + 1 if own else taken_up_to
        end = following[0].whole[0][1] if following else len(texts[index + 1])
        seen = _seen([(index, bodies[index], start, len(texts[index])), (index + 1, bodies[index + 1], 0, end)])
        taken_up_to = 0
        for match in _matches(pattern, seen):
            if match.whole[0][0] != match.whole[-1][0]:
                own.append(match)
                taken_up_to = match.whole[-1][1] + 1


def _boxes(match: _Match, pages: dict[int, Any], by_group: bool) -> str:
    """The box around a match on its first page and, `by_group`, that around each group on each of its pages."""

    def around(places: Sequence[_Place]) -> str:
        left, bottom, right, top = zip(*(pages[page].get_charbox(at) for page, at in places), strict=True)
        return " ".join(f"{edge:.0f}" for edge in (min(left), min(bottom), max(right), max(top)))

    groups = []
    for name, places in match.groups.items() if by_group else ():
        for page, on_page in groupby((place for place in places if place[0] in pages), key=lambda place: place[0]):
            own = list(on_page)
            groups.append(GroupPlace(name, page + 1, own[0][1], own[-1][1] + 1, around(own)))
    return box_cell(around([place for place in match.whole if place[0] == match.whole[0][0]]), groups)
