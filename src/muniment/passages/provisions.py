"""What is compared of the section that a passage is in, so that an exception or a repeal beside it is noticed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from muniment.passages.document import Flow, Span
from muniment.passages.headings import heading_at, keys_of, list_style, without_numbering
from muniment.passages.measures import measures_in
from muniment.passages.numerals import IN_WORDS
from muniment.passages.sentences import sentence_around
from muniment.passages.words import FRACTIONS, RAISED, raised

REPEAL = re.compile(r"\b(?:repealed|rescinded|deleted|superseded|expired|reserved)\b", re.IGNORECASE)
SCOPE = re.compile(r"\b(?:applicability|application of|scope)\b", re.IGNORECASE)
"""In the heading of a part that says where the parts beside it apply."""
EXCEPTIONS = re.compile(r"\b(?:exceptions?|exemptions?)\b", re.IGNORECASE)
_PART = r"\d+(?:[.-]\d+)*|\b(?-i:[IVXLC]+)\b"
_MENTION = re.compile(
    r"(?:§|\b(?:(?:sub)?sections?|secs?\.|regulations?|clauses?|paragraphs?|articles?|chapters?|tables?))\s*"
    rf"((?:{_PART})(?:(?:\(\w+\))*(?:,|,?\s+(?:and|or|to|through))\s+(?:{_PART}))*)",
    re.IGNORECASE,
)
_HISTORY = re.compile(r"[(\[](?:ord\b|ordinance|amended|added|adopted|revised)[^()\[\]]{0,200}[)\]]", re.IGNORECASE)
_CODE_OR_AMOUNT = re.compile(
    r"(?P<kept>\b(?-i:[A-Z][A-Z\d]{0,3})(?:-\s*)?\d\w*(?:-\s*\d+)?|\b(?:19|20)\d\d\b)"
    rf"|\d+(?:[.,/]\d+)*|[{FRACTIONS}{RAISED}]|{IN_WORDS}",
    re.IGNORECASE,
)
_BEARS_ON_OTHERS = re.compile(r"except|exempt|applica|waive|modif|note|repeal", re.IGNORECASE)
_MARK = re.compile(rf"(?<![m\s])[{RAISED}]+|(?<!m) +[{RAISED}]+|\[\d{{1,2}}\]|\*+|[†‡]")
_MOST_LINES_OF_NOTE = 6


def wording(flow: Flow, lines: Sequence[int]) -> str:
    """The keys of some lines, without amounts, numbering, or notes of their history. Codes and years stay."""
    return _without_amounts("\n".join(without_numbering(flow.line(index)) for index in lines))


def _without_amounts(text: str) -> str:
    text = _HISTORY.sub(lambda note: " ".join(REPEAL.findall(note[0])), text)
    return keys_of(_CODE_OR_AMOUNT.sub(lambda found: found["kept"] or " ", text))


def full_wording(flow: Flow, lines: Sequence[int]) -> str:
    """As `wording`, but with the amounts that have a unit."""
    return wording(flow, lines) + _amounts("\n".join(map(flow.line, lines)))


def number_of(heading: str) -> str:
    """The number by which a sentence would name a section or an article, such as 8.2 or VIII."""
    found = re.search(_PART, heading.removesuffix(without_numbering(heading)))
    return found[0] if found else ""


def mentions(flow: Flow) -> dict[str, set[str]]:
    """By the number of a section or an article, the wording of each sentence that names it."""
    found = defaultdict(set)
    for mention in _MENTION.finditer(flow.text):
        line = flow.line_at(mention.start())
        is_heading = flow.lines[line][0] == mention.start() and heading_at(flow, line)
        sentence = flow.cut(*sentence_around(flow, mention.span()))
        is_in_contents = re.search(r"\.{4}", sentence)
        is_prose = re.search(r"\b[a-z]{2}", sentence) or REPEAL.search(sentence)
        if is_prose and not (is_heading or is_in_contents):
            for number in re.findall(_PART, re.sub(r"\(\w+\)", "", mention[1])):
                found[number].add(_without_amounts(without_numbering(sentence)) + _amounts(sentence))
    return found


def _amounts(text: str) -> str:
    return "".join(f" {measure.amount} {measure.unit}" for measure in measures_in(text) if measure.unit)


def lines_that_bear(flow: Flow, section: range, subheadings: Sequence[int], own: int) -> tuple[int, ...]:
    """A section's lines, without its other titled subsections, such as "B. Uses". One of exceptions stays."""
    starts = [one for one in subheadings if list_style(flow.line(one)) == list_style(flow.line(subheadings[0]))]
    if not starts or own < starts[0]:
        return tuple(section)
    lines = list(range(section.start, starts[0]))
    for start, stop in zip(starts, [*starts[1:], section.stop], strict=True):
        if start <= own < stop or _BEARS_ON_OTHERS.search(flow.line(start)):
            lines += range(start, stop)
    return tuple(lines)


def footnotes(flow: Flow, span: Span) -> Iterator[str]:
    """For each mark in a span, the keys of the next note that starts with it, wherever that is."""
    for found in _MARK.finditer(flow.text, *span):
        mark = found[0].strip()
        spellings = re.escape(mark)
        if mark[0] in RAISED:
            digits = mark.translate(str.maketrans(raised("0123456789"), "0123456789"))
            spellings += rf"|{digits}(?=\.?\s+[A-Z])"
        note = re.compile(rf"^[^\S\n]*(?:{spellings})(?![*{RAISED}])\s*(?=\w)", re.MULTILINE).search(flow.text, span[1])
        if not note:
            yield ""
            continue
        first = last = flow.line_at(note.end())
        bottom = min(first + _MOST_LINES_OF_NOTE, len(flow.lines) - 1)
        while last < bottom and not flow.line(last).endswith("."):
            last += 1
        yield keys_of(flow.cut(note.end(), flow.lines[last][1]))
