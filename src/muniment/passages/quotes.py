"""Finding a quote as people paste it. Spacing, hyphens, punctuation and letter case make no difference; digits do."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from muniment.passages.document import Document, Flow, Span, WordIndex
from muniment.passages.headings import NAMED_DISTRICT, heading_at, is_of_another_district, without_numbering
from muniment.passages.measures import cells_of, measures_in
from muniment.passages.sentences import lead_in, sentence_around
from muniment.passages.standards import later_labels
from muniment.passages.words import GLYPHS, NUMBER, RAISED, WORD, key_of, masked

_ELLIPSIS = re.compile(r"…|\.(?: ?\.){2,}")
_SPACED_FRACTION = re.compile(r"(?<=\d)(?: /|/ | / )(?=\d)")
_PLAIN_NUMBER = re.compile(r"(?<![\w.,-])\d+(?:[.,/]\d+)*(?![A-Z\d])")
_MOST_LEFT_OUT = 800
"""Words, for each ellipsis."""
_RAREST, _MOST_VOTES, _CANDIDATES, _SLACK = 6, 500, 8, 4


class Occurrence(NamedTuple):
    """One place at which a quote is: a span of a flow for each of its parts."""

    flow: Flow
    spans: tuple[Span, ...]

    @property
    def page(self) -> int:
        """The page on which its last part starts. Earlier parts only say which is meant."""
        return self.flow.page_at(self.spans[-1][0])

    @property
    def pages(self) -> range:
        """All that it touches."""
        return range(self.flow.page_at(self.spans[0][0]), self.flow.page_at(self.spans[-1][1] - 1) + 1)


class Likeness(NamedTuple):
    """Words that are like a quote. `ratio` is 1 if they differ in nothing but their numbers."""

    ratio: float
    place: Occurrence


def keys_in(document: Document, text: str) -> list[str]:
    """The keys of the words of a text that was copied from a document."""
    return list(filter(None, (key_of(word.translate(document.glyphs)) for word in WORD.findall(text))))


def essence_of(quote: str) -> list[str]:
    """All that decides where a quote is found, so that two with the same essence are found in the same places."""
    parts = ("".join(map(key_of, WORD.findall(part))) for part in _ELLIPSIS.split(quote))
    return [*filter(None, parts), *re.findall(f"[{GLYPHS}]", quote)]


def occurrences(document: Document, quote: str) -> list[Occurrence]:
    """Every place at which a quote is, in order."""
    parts = list(filter(None, (keys_in(document, part) for part in _ELLIPSIS.split(quote))))
    if not parts:
        return []
    found = _places(parts, [(flow, flow.body) for flow in document.flows])
    found = found or _places(parts, [(flow, index) for flow in document.flows for index in flow.other_indexes])
    if not found and _SPACED_FRACTION.search(quote):
        return occurrences(document, _SPACED_FRACTION.sub("/", quote))
    return found


def leaves_out_too_much(document: Document, quote: str) -> bool:
    """Of a quote that is not found: whether its parts are there in order, so that only an ellipsis is at fault."""
    parts = list(filter(None, (keys_in(document, part) for part in _ELLIPSIS.split(quote))))
    indexes = ((flow, index) for flow in document.flows for index in (flow.body, *flow.other_indexes))
    return len(parts) > 1 and any(any(_chains(flow, index, parts, checked=False)) for flow, index in indexes)


def _places(parts: Sequence[list[str]], indexes: Sequence[tuple[Flow, WordIndex]]) -> list[Occurrence]:
    numbers = [key for key in parts[-1] if key.startswith(NUMBER)]
    found: dict[int, Occurrence] = {}
    for flow, index in indexes:
        own = {}  # of the ways to reach the same last word, the later leaves out less
        for runs in _chains(flow, index, parts):
            last_word = index.starts[runs[-1][1] - 1]
            spans = tuple(_with_closing_marks(flow, index.in_text(run)) for run in runs)
            is_furniture = not any(flow.text[start:end].strip() for start, end in spans)
            # "Lot area (acres): 2" is not found in "Lot area (acres)²: 0.5".
            takes_mark_for_value = flow.text[last_word] in RAISED and len(numbers) == 1
            if not (is_furniture or takes_mark_for_value):
                own[flow.in_file(last_word)] = Occurrence(flow, spans)
        found = own | found
    return [found[at] for at in sorted(found)]


def _with_closing_marks(flow: Flow, span: Span) -> Span:
    start, end = span
    text = flow.text[start:end]
    if flow.text[end : end + 1] == ")" and text.count("(") > text.count(")"):
        return start, end + 1
    return span


def _chains(flow: Flow, index: WordIndex, parts: Sequence[list[str]], *, checked: bool = True) -> Iterator[list[Span]]:
    """For each run of words that is the first part, the nearest runs after it that are the others."""
    for first in index.find("".join(parts[0])):
        runs = [first]
        for part in parts[1:]:
            after = runs[-1][1]
            following = next(index.find("".join(part), after, after + _MOST_LEFT_OUT), None)
            if not following:
                break
            if checked and not _may_leave_out(flow, index, (after, following[0]), parts[0], part):
                break
            if checked and _strays(flow, index.in_text(runs[-1]), index.in_text(following)):
                break
            runs.append(following)
        else:
            yield runs


def _may_leave_out(flow: Flow, index: WordIndex, gap: Span, opening: list[str], part: list[str]) -> bool:
    """An ellipsis must not lead from one district or one standard to the number of another."""
    if gap[0] == gap[1]:
        return True
    start, end = index.in_text((gap[0] - 1, gap[0]))[1], index.starts[gap[1]]
    first_line, last_line = flow.line_at(start - 1), flow.line_at(end)
    for line in range(first_line + 1, last_line + 1):
        heading = heading_at(flow, line)
        is_quoted = line == last_line and not any(key.startswith(NUMBER) for key in part)
        if heading and is_of_another_district(heading, opening) and not is_quoted:
            return False
    numbers = [n for n, key in enumerate(part) if key.startswith(NUMBER)]
    if not numbers:
        return True
    label = part[: numbers[0]]
    if len(label) > 1:  # the same label with another number came first
        ends = (stop for _, stop in index.find("".join(label), *gap))
        return not any(index.keys[stop].startswith(NUMBER) for stop in ends)
    return True


def _strays(flow: Flow, earlier: Span, later: Span) -> bool:
    """Whether an ellipsis passes one provision's amounts for another's, without quoting that other's label."""
    amount = _first_amount(flow.cut(*later))
    if amount is None:
        return False
    line = flow.line_at(earlier[1] - 1)
    is_row = len(cells_of(flow.line(line))) > 1
    _, end = sentence_around(flow, (earlier[1] - 1, earlier[1]))
    if is_row:
        _, end = flow.lines[line]
    if later[0] < end:
        labels = later_labels(flow.cut(earlier[0], later[1]))
        left_out = [at for at in labels if earlier[1] <= earlier[0] + at <= later[0]]
        return bool(left_out) and earlier[0] + left_out[-1] != later[0]
    if _leads_to_own_item(flow, earlier, later):
        return False
    passes_amount = _has_amount(flow.cut(earlier[0], later[0]))
    if not re.search(r"[^\W\d]{2}", flow.cut(*later)[:amount]):  # it has no label at all
        return passes_amount or bool(re.search(r"\d|\n.*\w.*\n", flow.cut(earlier[1], later[0])))
    if _opens_provision(flow, later):
        return False
    if is_row:
        return True
    if NAMED_DISTRICT.search(flow.cut(*earlier)):
        return False
    if heading := heading_at(flow, line):
        crossed = (heading_at(flow, index) for index in range(line + 1, flow.line_at(later[0]) + 1))
        return not heading.of_district and any(one and one.rank == heading.rank for one in crossed)
    return passes_amount


def _leads_to_own_item(flow: Flow, earlier: Span, later: Span) -> bool:
    """Whether one span ends the lead-in of a list, such as "the greater of:", and the other opens an item of it."""
    line, item = flow.line_at(earlier[1] - 1), flow.line_at(later[0])
    ends_lead_in = flow.cut(earlier[1], flow.lines[line][1]).strip() == ":"
    opens_item = not without_numbering(flow.cut(flow.lines[item][0], later[0]))
    return ends_lead_in and opens_item and lead_in(flow, later[0]) == line


def _opens_provision(flow: Flow, span: Span) -> bool:
    """Whether no word but a list's numbering comes before a span in its sentence, or in its line of a list."""
    start, _ = sentence_around(flow, span)
    if flow.text[span[0]].isupper():
        start = max(start, flow.lines[flow.line_at(span[0])][0])
    return not re.search(r"[^\W\d]{3}", flow.cut(start, span[0]))


def _has_amount(text: str) -> bool:
    return any(measure.unit for measure in measures_in(text))


def _first_amount(text: str) -> int | None:
    """Where a text first has a number that is no part of a code. One in words counts if it has a unit."""
    starts = [measure.spans[0][0] for measure in measures_in(text) if measure.unit]
    return min([*starts, *(number.start() for number in _PLAIN_NUMBER.finditer(text))], default=None)


def likenesses(document: Document, quote: str, pages: Collection[int] = ()) -> list[Likeness]:
    """The places that are most like a quote, on these pages or on any, the likest first."""
    wanted = keys_in(document, _ELLIPSIS.split(quote.strip(" .…"))[-1])
    blurred = list(map(masked, wanted))
    scored = []
    for flow in document.flows:
        index = flow.body
        for start in _likely_starts(flow, blurred, pages):
            keys = index.keys[start : start + len(wanted) + 2 * _SLACK]
            matcher = SequenceMatcher(None, blurred, list(map(masked, keys)), autojunk=False)
            blocks = matcher.get_matching_blocks()[:-1]
            if not blocks:
                continue
            first, last = blocks[0].b, blocks[-1].b + blocks[-1].size
            ratio = 2 * sum(block.size for block in blocks) / (len(wanted) + max(last - first, len(wanted)))
            same_keys = len(set(wanted).intersection(keys[first:last]))
            place = Occurrence(flow, (index.in_text((start + first, start + last)),))
            if not pages or place.pages[-1] in pages:
                scored.append((ratio, same_keys, place))
    scored.sort(key=lambda item: item[:2], reverse=True)
    return [Likeness(ratio, place) for ratio, _, place in scored]


def _likely_starts(flow: Flow, wanted: list[str], pages: Collection[int]) -> list[int]:
    """Each of the quote's rarest words votes for the places at which the quote would then start."""
    positions = flow.body.positions
    known = [(len(positions[key]), n, key) for n, key in enumerate(wanted) if key in positions]
    bounds = [flow.body.within(flow.span_of_page(page)) for page in pages]
    votes: Counter[int] = Counter()
    for _, n, key in sorted(known)[:_RAREST]:
        own = positions[key]
        if pages:
            own = [at for first, last in bounds for at in own[bisect_left(own, first) : bisect_left(own, last)]]
        votes.update({(at - n) // _SLACK for at in own[:_MOST_VOTES]})
    return [max(bucket * _SLACK - _SLACK // 2, 0) for bucket, _ in votes.most_common(_CANDIDATES)]
