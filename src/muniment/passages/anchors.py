"""Following a passage into another edition, by its words and its surroundings.

A passage is confirmed only at a place that has all of these, and only if there is one such place:
1. The quoted words, in a sentence that is the same throughout.
2. The same headings above it, back to one that the document has only once, and the same district and sections.
3. The same district last named before it, and the same line that introduces its list or heads its table.
4. Where either edition repeats the quote: no rival whose words before it are clearly more like the other's.
5. The same wording throughout its section, the same footnotes, and the same headings over its table's columns.
6. The same "Applicability" in the parts that it comes under, and the same sentences elsewhere that name those parts.
The numbers of sections and list items may differ, and so may the amounts of other standards.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

from muniment.passages.document import Document, Flow
from muniment.passages.headings import NAMED_DISTRICT, Heading, heading_at, keys_of, opens_item, without_numbering
from muniment.passages.measures import lacks_units, measures_in
from muniment.passages.provisions import (
    EXCEPTIONS,
    REPEAL,
    SCOPE,
    footnotes,
    full_wording,
    lines_that_bear,
    mentions,
    number_of,
    wording,
)
from muniment.passages.quotes import Occurrence, likenesses, occurrences
from muniment.passages.sentences import sentence_around
from muniment.passages.tables import cells_in, columns_of
from muniment.passages.words import RAISED

_MOST_HEADINGS, _INTRODUCED_WITHIN = 12, 30
_MOST_MENTIONS = 3
"""A district's heading may also be in the contents and a list. One that comes more often is of every district."""
_SECTIONS_WITHIN = 60
"""Headings."""
_WORDS_JUST_BEFORE, _WORDS_BEFORE = 60, 120
_CLEAR_LEAD = 1.5
_NEAR_UNDER_HEADING, _NEAR_ELSEWHERE = 0.4, 0.6


class _Setting(NamedTuple):
    headings: tuple[str, ...]
    sections: tuple[str, ...]
    district: str
    named: str
    introduction: str
    wording: str
    repeals: int
    scopes: tuple[str, ...]
    mentions: tuple[str, ...]


class _Outline:
    """The headings of one flow."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._lines: list[int] = []
        self._headings: list[Heading] = []
        for index in range(len(flow.lines)):
            heading = heading_at(flow, index)
            if not heading:
                continue
            if heading.rank != "item" or heading.of_district or heading.is_styled or not self._is_in_list(index):
                self._lines.append(index)
                self._headings.append(heading)
        self._counts = Counter(heading.words for heading in self._headings)
        self._wordings: dict[tuple[int, ...], str] = {}

    def _is_in_list(self, index: int) -> bool:
        """Whether an item has another right beside it, as those of a list of uses have."""
        beside = (other for other in (index - 1, index + 1) if 0 <= other < len(self._flow.lines))
        return any(re.match(r"\d+\.(?!\d)", self._flow.line(other)) for other in beside)

    def depth(self, offset: int) -> int:
        """How many of the headings above an offset it takes to tell where that is."""
        above = list(islice(self._above(offset), _MOST_HEADINGS))
        seen: set[str] = set()
        for count, heading in enumerate(above, 1):
            is_told = any(self._counts[words] == 1 for words in seen)
            # A heading that comes again, such as "Dimensional Requirements", is that of the district before.
            if is_told and (heading.words in seen or heading.rank == "major"):
                return count - 1
            is_unique_section = heading.rank == "section" and self._counts[heading.words] == 1
            is_district = heading.of_district and self._counts[heading.words] <= _MOST_MENTIONS
            if is_unique_section or is_district or heading.rank == "major":
                return count + self._is_second_line(self._count_above(offset) - count)
            seen.add(heading.words)
        return len(above)

    def _is_second_line(self, index: int) -> bool:
        """Whether a heading may only continue the one on the line before it."""
        if not index or self._headings[index].rank != "plain" or self._headings[index - 1].rank == "major":
            return False
        starts_in_mid_name = self._headings[index].words.startswith(("district", "zone"))
        return starts_in_mid_name and self._lines[index - 1] + 1 == self._lines[index]

    def setting(self, offset: int, depth: int) -> _Setting:
        """What an offset comes under."""
        flow, count = self._flow, self._count_above(offset)
        top = 0
        if depth and count >= depth:
            top = flow.lines[self._lines[count - depth]][0]
        named = NAMED_DISTRICT.findall(flow.cut(max(top, offset - 3000), offset))
        district, enclosing = self.district(offset), list(self._enclosing(offset))
        numbers = [number_of(self._headings[index].text) for index in enclosing]
        parts: list[int | str] = [*enclosing, *_with_parents(numbers)]
        return _Setting(
            headings=tuple(heading.words for heading in islice(self._above(offset), depth)),
            sections=tuple(self._sections(offset)),
            district=district.words if district else "",
            named=keys_of(named[-1]) if named else "",
            introduction=_comparable(self._introduction(offset, count)),
            wording=self._wording(offset, depth),
            repeals=sum(map(self._is_repealed, enclosing)),
            scopes=tuple(words for part in parts for words in self._scopes.get(part, ())),
            mentions=tuple(sorted(self._mentions_of(numbers))),
        )

    @cached_property
    def _mentions(self) -> dict[str, set[str]]:
        return mentions(self._flow)

    def _mentions_of(self, numbers: Sequence[str]) -> set[str]:
        """The sentences that name any of these parts, or something inside the first."""
        found: set[str] = set()
        for number, sentences in self._mentions.items():
            if number in numbers or (numbers and number.startswith(f"{numbers[0]}.")):
                found |= sentences
        return found

    @cached_property
    def _scopes(self) -> dict[int | str, list[str]]:
        """The wording under each heading such as "Applicability", by the heading or the number of what it is for."""
        found: dict[int | str, list[str]] = defaultdict(list)
        bounds = [*self._lines, len(self._flow.lines)]
        for index, heading in enumerate(self._headings):
            if heading.rank == "major" or not (SCOPE.search(heading.text) or EXCEPTIONS.search(heading.text)):
                continue
            last = index + 1
            while last < len(self._headings) and not self._closes(last, index):
                last += 1
            words = full_wording(self._flow, range(bounds[index], bounds[last]))
            parents = [one for one in self._enclosing(self._flow.lines[bounds[index]][0]) if one != index]
            is_of_district = any(self._headings[one].of_district for one in parents)
            if not (is_of_district or SCOPE.search(heading.text)):
                continue  # among general rules, "Height Exemptions" is a subject of its own
            if parents:
                found[parents[0]].append(words)
            elif len(heading.number) > 1:
                found[".".join(heading.number[:-1])].append(words)
        return found

    def _wording(self, offset: int, depth: int) -> str:
        """That of the section that an offset is in."""
        flow, count = self._flow, self._count_above(offset)
        first = self._opening(count, depth)
        last = count
        while last < len(self._headings) and not self._closes(last, first):
            last += 1
        bounds = [0, *self._lines, len(flow.lines)]
        inner = [n for n in range(first + 1, last) if self._headings[n].rank == "item"]
        titled = [self._lines[n] for n in inner if self._headings[n].text == flow.line(self._lines[n])]
        lines = lines_that_bear(flow, range(bounds[first + 1], bounds[last + 1]), titled, flow.line_at(offset))
        if lines not in self._wordings:
            self._wordings[lines] = wording(flow, lines)
        return self._wordings[lines]

    def _opening(self, count: int, depth: int) -> int:
        """Which heading opens the section under so many. Where none is clear, it is the one that tells the place."""
        for index in reversed(range(max(count - _SECTIONS_WITHIN, 0), count)):
            heading = self._headings[index]
            if heading.rank == "major":
                break
            if _is_numbered_or_styled(heading) or (heading.of_district and not heading.text.endswith(":")):
                return index
        return max(count - max(depth, 1), -1)

    def _closes(self, index: int, opening: int) -> bool:
        heading = self._headings[index]
        if opening < 0:
            return heading.rank != "plain" or heading.of_district or heading.is_styled
        opened = self._headings[opening]
        if heading.rank == "section" and opened.number:
            is_part = heading.number[:-1] == opened.number or heading.text.lower().startswith("table")
            return not is_part
        if _is_numbered_or_styled(heading):
            return True
        if _is_numbered_or_styled(opened):
            return False
        return heading.of_district or (not opened.of_district and heading.rank == opened.rank)

    def _enclosing(self, offset: int) -> Iterator[int]:
        """Which headings an offset is surely under: its district's, its sections' and its article's."""
        number: tuple[str, ...] | None = None
        has_district = False
        for index in reversed(range(self._count_above(offset))):
            heading = self._headings[index]
            if heading.rank == "major":
                yield index
                return
            if heading.rank == "section":
                if number is None or (heading.number != number and number[: len(heading.number)] == heading.number):
                    number = heading.number
                    has_district = has_district or heading.of_district
                    yield index
            elif heading.of_district and not has_district and (number is None or self._stands_over(index, number)):
                has_district = not heading.text.endswith(":")
                yield index

    def _stands_over(self, index: int, number: tuple[str, ...]) -> bool:
        """Whether a district's heading, which has no number, is the title of a run of sections that has this one."""
        heading, line = self._headings[index], self._lines[index]
        if heading.rank != "plain" or heading.text.endswith(":"):
            return False
        if index and self._lines[index - 1] == line - 1:
            if self._headings[index - 1].rank == "major":
                return True
            if self._headings[index - 1].of_district:  # the last in a list of districts
                return False
        first = next(n for n in range(index + 1, len(self._headings)) if self._headings[n].rank == "section")
        if self._headings[first].number[:1] != number[:1]:
            return False
        # A district with standards of its own before the next section ends there.
        between = self._flow.cut(self._flow.lines[line][1], self._flow.lines[self._lines[first]][0])
        is_last = not any(other.of_district for other in self._headings[index + 1 : first])
        return is_last and not any(measure.unit for measure in measures_in(between))

    def headings_over(self, offset: int) -> list[str]:
        """The headings that an offset is surely under, the nearest first."""
        return [self._headings[index].text for index in self._enclosing(offset)]

    def words_over(self, offset: int) -> list[str]:
        """The nearest heading above an offset, and the line that introduces its list or heads its table."""
        lines = [heading.text for heading in islice(self._above(offset), 1)]
        return [*lines, self._introduction(offset, self._count_above(offset))]

    def _is_repealed(self, index: int) -> bool:
        """Whether a heading, or the line under it, says so."""
        lines = self._flow.lines[self._lines[index] : self._lines[index] + 2]
        return bool(REPEAL.search(self._flow.cut(lines[0][0], lines[-1][1])))

    def district(self, offset: int) -> Heading | None:
        """The nearest heading of a district above an offset, within its article."""
        for heading in islice(self._above(offset), _SECTIONS_WITHIN):
            if heading.of_district:
                return heading
            if heading.rank == "major":
                break
        return None

    def title(self, offset: int) -> str:
        """The heading by which a person would find an offset."""
        above = list(islice(self._above(offset), self.depth(offset)))
        return above[-1].text if above else ""

    def _sections(self, offset: int) -> Iterator[str]:
        """The numbered section that an offset is in, and those that it is a part of; or else its article."""
        number: tuple[str, ...] | None = None
        for heading in islice(self._above(offset), _SECTIONS_WITHIN):
            if heading.rank == "major":
                if number is None and not self.district(offset):
                    yield heading.words
                return
            if heading.rank != "section":
                continue
            if number is None or (
                len(heading.number) < len(number) and number[: len(heading.number)] == heading.number
            ):
                yield heading.words
                number = heading.number
                if len(number) <= 1:
                    return

    def offsets_of(self, words: str) -> list[int]:
        """Where the headings with these words are."""
        located = zip(self._lines, self._headings, strict=True)
        return [self._flow.lines[line][0] for line, heading in located if heading.words == words]

    def _count_above(self, offset: int) -> int:
        return bisect_right(self._lines, self._flow.line_at(offset))

    def _above(self, offset: int) -> Iterator[Heading]:
        """The nearest first."""
        return map(self._headings.__getitem__, reversed(range(self._count_above(offset))))

    def _introduction(self, offset: int, count: int) -> str:
        """The nearest line under the last heading that ends in a colon or, above a row, that has no numbers."""
        flow = self._flow
        own = flow.line_at(offset)
        top = max(self._lines[count - 1] if count else -1, own - _INTRODUCED_WITHIN)
        if own - top < _INTRODUCED_WITHIN and top >= 0 and flow.line(top).endswith(":"):
            top -= 1
        is_row = lacks_units(flow.line(own)) or (
            len(measures_in(flow.line(own))) > 1 and not flow.line(own).endswith(".")
        )
        for index in range(own - 1, top, -1):
            line = flow.line(index)
            is_label = len(line.split()) <= 4 and line[0].isupper() and not opens_item(line)
            heads_table = (is_row or is_label) and not re.search(r"\d|\.$", line)
            if line.endswith(":") or heads_table:
                start, end = sentence_around(flow, flow.lines[index])
                return flow.cut(start, end)
        return ""


class Anchoring:
    """A document, with what it takes to say where its passages are."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self._found: dict[str, list[Occurrence]] = {}
        self._pairs: dict[Occurrence, set[tuple[str, str]]] = {}
        self._selected: dict[tuple[str, tuple[int, ...]], dict[object, list[Occurrence]]] = {}

    @property
    def nbytes(self) -> int:
        """Roughly how much memory it takes, by which it is weighed in a cache."""
        return 100 * sum(len(page.text) for page in self.document.pages)

    @cached_property
    def _outlines(self) -> list[tuple[Flow, _Outline]]:
        return [(flow, _Outline(flow)) for flow in self.document.flows]

    def occurrences(self, quote: str) -> list[Occurrence]:
        """Every place at which a quote is."""
        if quote not in self._found:
            self._found[quote] = occurrences(self.document, quote)
        return self._found[quote]

    def title(self, place: Occurrence) -> str:
        """The heading by which a person would find a place."""
        return dict(self._outlines)[place.flow].title(place.spans[-1][0])

    def headings_over(self, place: Occurrence) -> list[str]:
        """The headings that a place is surely under, in any order of reading."""
        return [heading for outline, offset in self._offsets(place) for heading in outline.headings_over(offset)]

    def words_over(self, place: Occurrence) -> list[str]:
        """What else stands over a place and may bear on it, in any order of reading."""
        return [words for outline, offset in self._offsets(place) for words in outline.words_over(offset)]

    def follow(self, place: Occurrence, quote: str, other: "Anchoring") -> Occurrence | None:
        """The same passage in the same setting in another edition. None if there is not exactly one."""
        depths = [outline.depth(offset) for outline, offset in self._offsets(place)]
        if len(depths) != len(other.document.flows):  # one is a PDF and the other is not
            depths = depths[:1]
        wanted = self._selector(place, depths)
        twins, fitting = (one._by_selector(quote, tuple(depths)).get(wanted, []) for one in (self, other))
        if len(twins) != len(fitting):
            return None
        if len(twins) > 1 or not any(depths):
            before = _words_before(place, _WORDS_JUST_BEFORE)
            twins = [one for one in twins if _words_before(one, _WORDS_JUST_BEFORE) == before]
            fitting = [one for one in fitting if _words_before(one, _WORDS_JUST_BEFORE) == before]
        if len(twins) != 1 or len(fitting) != 1:
            return None
        if self._has_better_match(quote, place, fitting[0]) or other._has_better_match(quote, fitting[0], place):
            return None
        return fitting[0]

    def _has_better_match(self, quote: str, own: Occurrence, theirs: Occurrence) -> bool:
        """Whether another place here is led up to more as theirs is. That guards against a heading that was missed."""
        rivals = [place for place in self.occurrences(quote) if place != own]
        if not rivals or _words_before(own, _WORDS_JUST_BEFORE) == _words_before(theirs, _WORDS_JUST_BEFORE):
            return False
        for place in (own, *rivals):
            if place not in self._pairs:
                self._pairs[place] = _pairs_before(place)
        wanted = _pairs_before(theirs)
        shared = len(wanted & self._pairs[own])
        return any(len(wanted & self._pairs[place]) > _CLEAR_LEAD * shared for place in rivals)

    def _by_selector(self, quote: str, depths: tuple[int, ...]) -> dict[object, list[Occurrence]]:
        if (quote, depths) not in self._selected:
            found = self._selected[quote, depths] = defaultdict(list)
            for place in self.occurrences(quote):
                found[self._selector(place, depths)].append(place)
        return self._selected[quote, depths]

    def nearest(self, place: Occurrence, other: "Anchoring") -> Occurrence | None:
        """What in another edition is most like a passage, under the same heading if it can be."""
        sentence = place.flow.cut(*sentence_around(place.flow, place.spans[-1]))
        title = keys_of(without_numbering(self.title(place)))
        found = likenesses(other.document, sentence)
        if pages := other._pages_under(title):
            found = likenesses(other.document, sentence, pages) + found
        near = []
        for ratio, like in found:
            is_under_it = bool(title) and keys_of(without_numbering(other.title(like))) == title
            if ratio >= _NEAR_ELSEWHERE or (is_under_it and ratio >= _NEAR_UNDER_HEADING):
                near.append(((is_under_it, ratio), like))
        if not near:
            return None
        return max(near, key=lambda item: item[0])[1]

    def _pages_under(self, title: str) -> set[int]:
        flow, outline = self._outlines[0]
        pages = {flow.page_at(offset) + more for offset in outline.offsets_of(title) for more in (0, 1)}
        return {page for page in pages if page <= len(self.document.pages)}

    def _offsets(self, place: Occurrence) -> list[tuple[_Outline, int]]:
        """A file may give a heading after the table that it heads, so each order has its say."""
        at = place.flow.in_file(place.spans[-1][0])
        return [(outline, flow.from_file(at)) for flow, outline in self._outlines]

    def _selector(self, place: Occurrence, depths: Sequence[int]) -> tuple[object, ...]:
        flow = place.flow
        sentences = [_comparable(flow.cut(*sentence_around(flow, span))) for span in place.spans]
        # A sentence may have the quoted words twice, as a row does that gives two columns the same value.
        start, end = sentence_around(flow, place.spans[-1])
        row = flow.line_at(place.spans[-1][1] - 1)
        columns = columns_of(flow, row)
        later_cells = [cell for cell in cells_in(flow, row) if cell[0] >= place.spans[-1][1]]
        if columns and later_cells:  # they are of other districts or standards, and only their number matters
            end = later_cells[0][0]
            sentences[-1] = f"{_comparable(flow.cut(start, end))} {len(later_cells)}"
        sentences.append(_comparable(flow.cut(start, place.spans[-1][0])))
        sentences += [*map(keys_of, columns), *footnotes(flow, (start, end))]
        located = zip(self._offsets(place), depths, strict=False)
        return *sentences, *(outline.setting(offset, depth) for (outline, offset), depth in located)


def _is_numbered_or_styled(heading: Heading) -> bool:
    return heading.rank in ("major", "section") or (heading.is_styled and heading.rank != "item")


def _with_parents(numbers: Sequence[str]) -> list[str]:
    """4.1.7 is a part of 4.1 and of 4, though they may have no headings."""
    return sorted({number.rsplit(".", depth)[0] for number in numbers for depth in range(number.count(".") + 1)})


def _comparable(sentence: str) -> str:
    return keys_of(re.sub(f"[{RAISED}]", "", without_numbering(sentence.strip())))


def _words_before(place: Occurrence, count: int) -> Sequence[str]:
    index = place.flow.body
    first, _ = index.within(place.spans[0])
    return index.keys[max(first - count, 0) : first]


def _pairs_before(place: Occurrence) -> set[tuple[str, str]]:
    return set(pairwise(_words_before(place, _WORDS_BEFORE)))
