"""What is compared of the section that a passage is in, so that an exception or a repeal beside it is noticed."""

import re
from collections.abc import Iterator, Sequence

from muniment.passages.document import Flow, Span
from muniment.passages.headings import keys_of, without_numbering
from muniment.passages.numerals import IN_WORDS
from muniment.passages.words import FRACTIONS, RAISED, raised

REPEAL = re.compile(r"\b(?:repealed|rescinded|deleted|superseded|expired|reserved)\b", re.IGNORECASE)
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
    text = "\n".join(without_numbering(flow.line(index)) for index in lines)
    text = _HISTORY.sub(lambda note: " ".join(REPEAL.findall(note[0])), text)
    return keys_of(_CODE_OR_AMOUNT.sub(lambda found: found["kept"] or " ", text))


def lines_that_bear(flow: Flow, section: range, subheadings: Sequence[int], own: int) -> tuple[int, ...]:
    """A section's lines, without its other titled subsections, such as "B. Uses". One of exceptions stays."""
    starts = [index for index in subheadings if _style(flow.line(index)) == _style(flow.line(subheadings[0]))]
    if not starts or own < starts[0]:
        return tuple(section)
    lines = list(range(section.start, starts[0]))
    for start, stop in zip(starts, [*starts[1:], section.stop], strict=True):
        if start <= own < stop or _BEARS_ON_OTHERS.search(flow.line(start)):
            lines += range(start, stop)
    return tuple(lines)


def _style(line: str) -> str:
    """The same for each item of one list."""
    return re.sub(r"\d+", "1", re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", line.split()[0])))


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
