"""Whether a passage is of the district whose row cites it, as far as the document uses the table's own ids."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from muniment.passages.anchors import Anchoring
from muniment.passages.headings import keys_of, without_numbering
from muniment.passages.quotes import Occurrence
from muniment.passages.sentences import sentence_around
from muniment.passages.tables import cells_in, columns_of

_APPLIES_IN = re.compile(r"\b(?:in|within|for)\s((?:(?!\b(?:of|from|to)\b)[^.:;]){1,80}?)\b(?:district|zone)", re.I)
_LONGEST_ABBREVIATION = 3


class Belonging(NamedTuple):
    """Whose a passage is."""

    column: int | None = None
    """In a row with a column for each district, the district's own."""
    other: str = ""
    """The district that it is of instead."""
    is_own: bool = False
    """Whether the document shows that it is this district's, and not only that it is no other's."""


class Districts:
    """The ids of a table's rows, as a document would write them."""

    def __init__(self, ids: Collection[str]) -> None:
        self._ids = {keys_of(one): one for one in sorted(ids) if re.search(r"[^\W\d_]", one)}
        longest_first = sorted(self._ids.values(), key=len, reverse=True)
        spellings = "|".join(map(_spelling, longest_first)) or "(?!)"
        self._pattern = re.compile(rf"(?<![\w&-])(?:{spellings})(?![\w&]|[-.]\w)")

    def belonging(self, text: Anchoring, place: Occurrence, own: str) -> Belonging:
        """Look at a row's label, its columns, and then the passage's sentence and headings."""
        if keys_of(own) not in self._ids:
            return Belonging()
        own, flow = self._ids[keys_of(own)], place.flow
        start, end = place.spans[-1]
        row = flow.line_at(end - 1)
        cells = cells_in(flow, row)
        if cells and self._pattern.match(flow.line(row)):
            return _among(self._named(flow.cut(flow.lines[row][0], cells[0][0])), own)
        columns = [self._named(heading) for heading in columns_of(flow, row)]
        quoted = [n for n, (first, _) in enumerate(cells[: len(columns)]) if start <= first < end]
        owned = [n for n in quoted if own in columns[n]]
        if len(owned) == 1:
            return Belonging(column=owned[0], is_own=True)
        if quoted and (any(own in names for names in columns) or all(columns[n] for n in quoted)):
            return _among([name for n in quoted for name in columns[n]] or ["another column"], own)
        sentences = [flow.cut(*sentence_around(flow, span)) for span in place.spans]
        said = [found[1] for sentence in sentences for found in _APPLIES_IN.finditer(sentence)]
        said += map(without_numbering, text.headings_over(place))
        named = [name for words in said for name in self._named(words)]
        if own not in named and any(own in self._named(sentence) for sentence in sentences):
            return Belonging()
        return _among(named, own)

    def narrowed(self, text: Anchoring, places: Sequence[Occurrence], own: str) -> Sequence[Occurrence]:
        """Of several places, the district's own if it has exactly one. Otherwise all of them."""
        if len(places) > 1:
            owned = list(islice((place for place in places if self.belonging(text, place, own).is_own), 2))
            if len(owned) == 1:
                return owned
        return places

    def _named(self, text: str) -> list[str]:
        return [self._ids[key] for key in map(keys_of, self._pattern.findall(text)) if key in self._ids]


def _among(named: list[str], own: str) -> Belonging:
    if own in named or not named:
        return Belonging(is_own=own in named)
    return Belonging(other=named[0])


def _spelling(name: str) -> str:
    """R-1 is also R1. An id such as IN is one only in capitals."""
    runs = re.findall(r"[^\W\d_]+|\d+(?:\.\d+)?", name)
    spelling = r"[\s&/_–-]{0,3}".join(map(re.escape, runs))
    if name.isalpha() and len(name) <= _LONGEST_ABBREVIATION:
        return name.upper()
    return f"(?i:{spelling})"


def in_column(place: Occurrence, column: int | None) -> Occurrence:
    """A quoted row with only its label and one of its cells."""
    if column is None:
        return place
    start, end = place.spans[-1]
    cells = cells_in(place.flow, place.flow.line_at(end - 1))
    if column >= len(cells) or not start <= cells[column][0] < end:
        return place
    cell, label = (cells[column][0], min(cells[column][1], end)), place.flow.text[start : cells[0][0]].rstrip()
    if not label:
        return place._replace(spans=(*place.spans[:-1], cell))
    return place._replace(spans=(*place.spans[:-1], (start, start + len(label)), cell))


def narrowings(place: Occurrence) -> Iterator[Occurrence]:
    """A place, and all that `in_column` can make of it."""
    yield place
    for column in range(len(cells_in(place.flow, place.flow.line_at(place.spans[-1][1] - 1)))):
        yield in_column(place, column)
