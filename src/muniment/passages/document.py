"""A document's text, in the order in which its file has it and, for a PDF, as its pages read across."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, compress, pairwise
from types import MappingProxyType
from typing import NamedTuple

from muniment.passages.furniture import furniture_of
from muniment.passages.words import RAISED, WORD, key_of, letters_of_glyphs, masked

Span = tuple[int, int]
_AROUND_WORDS = re.compile(f"({WORD.pattern})")


class PageText(NamedTuple):
    """One page. A file without pages is one long page."""

    text: str
    rows: Sequence[Sequence[Span]] = ()
    """Where the layout is known: each row from top to bottom, as spans of `text` from left to right."""
    headings: Collection[str] = ()
    """The lines that the file itself styles as headings."""
    middles: Mapping[int, float] = MappingProxyType({})
    """On a PDF's page with a table: how far across the middle of each word is, by the offset of its start."""


class WordIndex:
    """A text's words with their keys run together, so that spaces and hyphens make no difference."""

    def __init__(self, text: str, glyphs: dict[int, str]) -> None:
        pieces = _AROUND_WORDS.split(text)
        words, ends = pieces[1::2], list(accumulate(map(len, pieces)))
        known = {word: key_of(word.translate(glyphs)) for word in set(words)}
        keys = list(map(known.__getitem__, words))
        self.starts, self._ends = list(compress(ends[::2], keys)), list(compress(ends[1::2], keys))
        self.keys = list(filter(None, keys))
        self._joined = "".join(keys)
        self._offsets = [0, *accumulate(map(len, self.keys))]

    def find(self, wanted: str, first: int = 0, last: int | None = None) -> Iterator[Span]:
        """Each run of whole words, from word `first` up to `last`, whose keys spell this."""
        end = len(self._joined)
        if last is not None and last < len(self.keys):
            end = self._offsets[last]
        at = self._joined.find(wanted, self._offsets[first], end)
        while at >= 0:
            start, stop = bisect_left(self._offsets, at), bisect_left(self._offsets, at + len(wanted))
            if self._offsets[start] == at and self._offsets[stop] == at + len(wanted):
                yield start, stop
            at = self._joined.find(wanted, at + 1, end)

    def in_text(self, words: Span) -> Span:
        """Where a run of words is in the flow's text."""
        return self.starts[words[0]], self._ends[words[1] - 1]

    def within(self, span: Span) -> Span:
        """The run of words that start in a span of the flow's text."""
        return bisect_left(self.starts, span[0]), bisect_left(self.starts, span[1])

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """Where each word is, with every number alike."""
        found = defaultdict(list)
        for position, key in enumerate(self.keys):
            found[masked(key)].append(position)
        return dict(found)


class Flow:
    """All of a document's text in one order. In `text`, furniture is blank, so a sentence runs on over a page."""

    def __init__(self, whole: str, text: str, pieces: Sequence[Span], pages: Sequence[int], glyphs: dict[int, str]):
        """`pieces` pairs offsets of this flow with those of the file's order. `pages` has where each page starts."""
        self.text, self.glyphs = text, glyphs
        self._whole, self._pieces, self._pages = whole, pieces, pages
        self.styled: Collection[str] = ()
        """As `PageText.headings`."""
        self.middles: Mapping[int, float] = {}
        """As `PageText.middles`, by offsets in the file's order."""
        self.as_seen: Flow | None = None
        """The same text as its pages read across, if this is not that."""

    @cached_property
    def body(self) -> WordIndex:
        """Its words without furniture and footnote marks."""
        return WordIndex(re.sub(f"[{RAISED}]", " ", self.text), self.glyphs)

    @cached_property
    def other_indexes(self) -> list[WordIndex]:
        """The other ways in which its words may have been copied: with those, and without the letters of glyphs."""
        found = [WordIndex(self._whole, self.glyphs)]
        if self.glyphs:
            found.append(WordIndex(self._whole, {}))
        return found

    @cached_property
    def lines(self) -> list[Span]:
        """Those that are not blank, without the space around them."""
        return [match.span() for match in re.finditer(r"\S(?:[^\n]*\S)?", self.text)]

    def line_at(self, offset: int) -> int:
        """The index of the last line that starts by an offset."""
        return max(bisect_right(self.lines, (offset, len(self.text))) - 1, 0)

    def line(self, index: int) -> str:
        """A line's text."""
        return self.cut(*self.lines[index])

    def cut(self, start: int, end: int) -> str:
        """Some of its text, with letters in place of glyphs."""
        if not self.glyphs:
            return self.text[start:end]
        return self.text[start:end].translate(self.glyphs)

    def page_at(self, offset: int) -> int:
        """The page that an offset is on, from 1."""
        return bisect_right(self._pages, offset)

    def span_of_page(self, page: int) -> Span:
        """Where a page is in its text."""
        return self._pages[page - 1], self._pages[page]

    def in_file(self, offset: int) -> int:
        """The offset of the same character in the file's order."""
        own, other = self._pieces[bisect_right(self._pieces, (offset, len(self.text) * 2)) - 1]
        return other + offset - own

    def from_file(self, offset: int) -> int:
        """The reverse of `in_file`."""
        other, own = self._pieces_by_file[bisect_right(self._pieces_by_file, (offset, len(self.text) * 2)) - 1]
        return own + offset - other

    @cached_property
    def _pieces_by_file(self) -> list[Span]:
        return sorted((other, own) for own, other in self._pieces)


class Document:
    """Pages, ready to be searched. The first of its `flows` is in the file's order."""

    def __init__(self, pages: Sequence[PageText], *, paged: bool = True) -> None:
        self.pages, self.paged = pages, paged
        self._whole = "".join(f"{page.text}\n" for page in pages)
        self._starts = [0, *accumulate(len(page.text) + 1 for page in pages)]
        self.glyphs = letters_of_glyphs(self._whole)
        rows = [page.rows or _rows_of_lines(page.text) for page in pages]
        lines = []
        for page, own in zip(pages, rows, strict=True):
            lines.append([" ".join([page.text[start:end] for start, end in row]) for row in own])
        furniture = furniture_of(lines)
        self.printed = {index + 1: number for index, number in furniture.printed.items()}
        """The number that is printed on each page that has one."""
        self.bodies = []
        """The text of each page, with its furniture blank."""
        for index, page in enumerate(pages):
            spans = [span for row in furniture.lines.get(index, ()) for span in rows[index][row]]
            self.bodies.append(_blanked(page.text, spans))

    @cached_property
    def flows(self) -> list[Flow]:
        """The orders in which it can be read."""
        text = "".join(f"{body}\n" for body in self.bodies)
        found = [Flow(self._whole, text, [(0, 0)], self._starts, self.glyphs)]
        if any(page.rows for page in self.pages):
            found.append(self._across(text))
            found[0].as_seen = found[1]
        located = zip(self.pages, self._starts, strict=False)
        middles = {base + at: middle for page, base in located for at, middle in page.middles.items()}
        for flow in found:
            flow.styled, flow.middles = {line for page in self.pages for line in page.headings}, middles
        return found

    def _across(self, text: str) -> Flow:
        whole, body, pieces, starts, length = [], [], [], [0], 0
        for page, base in zip(self.pages, self._starts, strict=False):
            for row in page.rows:
                for start, end in row:
                    pieces.append((length, base + start))
                    length += end - start + 1
                whole.append(" ".join([page.text[start:end] for start, end in row]))
                body.append(" ".join([text[base + start : base + end] for start, end in row]))
            starts.append(length)
        return Flow("\n".join(whole), "\n".join(body), pieces, starts, self.glyphs)

    def on_pages(self, flow: Flow, spans: Sequence[Span]) -> list[tuple[int, int, int]]:
        """The characters in some spans of a flow, as runs: each a page, and a span of that page's text."""
        runs: list[tuple[int, int, int]] = []
        for start, end in spans:
            for word in re.finditer(r"\S+", flow.text[start:end]):
                at = flow.in_file(start + word.start())
                page = bisect_right(self._starts, at)
                first = at - self._starts[page - 1]
                if runs and runs[-1][0] == page and runs[-1][2] + 1 == first:
                    runs[-1] = page, runs[-1][1], first + len(word[0])
                else:
                    runs.append((page, first, first + len(word[0])))
        return runs


def _rows_of_lines(text: str) -> list[list[Span]]:
    ends = [-1, *(match.start() for match in re.finditer("\n", text)), len(text)]
    return [[(before + 1, end)] for before, end in pairwise(ends)]


def _blanked(text: str, spans: Sequence[Span]) -> str:
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return text
