"""Which lines are headings: those that the file styles so, and those that are worded as headings are."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from muniment.passages.document import Flow
from muniment.passages.measures import cells_of, measures_in
from muniment.passages.words import WORD, key_of

_NUMBERING = re.compile(
    r"(?P<major>(?:article|chapter|part|appendix)\s+(?:[\dIVXLC]+|[A-Z])\b)[\s.:–—-]*"
    r"|(?P<section>(?:§+\s*|(?:section|sec\.|table)\s+)[\dIVX][\w.-]*|\d+(?:[.-]\d+)+[A-Z]?|\d{3,4}(?=\.?\s))[\s.:–—-]*"
    r"|(?P<item>\(?(?:\d{1,2}|[a-z]|[ivx]{2,4})[.)]|[•·▪*–-]\s)\s*",
    re.IGNORECASE,
)
_MINOR_WORDS = re.compile(r"a|an|and|as|at|by|for|from|in|of|on|or|per|the|to|with|within|s")
_CODE = r"\b[A-Z]{1,4}-?\d{1,3}[A-Z]?\b"
_OF_DISTRICT = re.compile(
    rf"(?i:\b(?:district|zone|overlay)\b)|^{_CODE}|^[A-Z]{{1,3}} ?[-–—] |\([A-Z][A-Z\d-]{{0,5}}\)$"
)
_OF_ANY_DISTRICT = re.compile(
    r"districts?|zones?|zoning|overlay|boundar\w+|regulations|standards|requirements|dimensional|purpose|uses|other"
    r"|general|cont\w*|d|the|this|each|in|of|for|and|which|they|are|located",
    re.IGNORECASE,
)
NAMED_DISTRICT = re.compile(
    rf"(?:\b(?!The\b|Zoning\b|Each\b|Any\b|This\b)[A-Z][\w/-]*\s+){{1,3}}(?:[Zz]oning\s+)?(?i:district|zone)\b|{_CODE}"
)
"""A district, where a sentence names one."""
_HEADS_COLUMNS = re.compile(rf"{_CODE}\S*\s+{_CODE}")
_MOST_WORDS = 12


class Heading(NamedTuple):
    """A line that is a heading, or starts with one."""

    words: str
    """Their keys, without its numbering, which an amendment may shift."""
    text: str
    rank: str
    """`major` for an article, `section` for anything else with a section's number, `item` in a list, or `plain`."""
    of_district: bool
    number: tuple[str, ...] = ()
    """Of a section: 3.2.1 comes under 3.2."""
    is_styled: bool = False


def without_numbering(line: str) -> str:
    """A line without the number of its section or list item."""
    numbering = _NUMBERING.match(line)
    if not numbering or any(one.unit and one.spans[0][0] == 0 for one in measures_in(line[:40])):
        return line
    return line[numbering.end() :]


def opens_item(line: str) -> bool:
    """Whether a line starts with the number of a section or list item, and a new sentence."""
    numbering = _NUMBERING.match(line)
    if not numbering:
        return False
    rest = line[numbering.end() :]
    return not rest[:1].islower() or bool(numbering["item"] and not re.match(r"\(\d", line))


def list_style(line: str) -> str:
    """The same for each item of one list."""
    return re.sub(r"\d+", "1", re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", line.split()[0])))


def keys_of(text: str) -> str:
    """What a text is compared by."""
    return "".join(map(key_of, WORD.findall(text)))


def heading_at(flow: Flow, index: int) -> Heading | None:
    """The heading that a flow has on a line."""
    line = flow.line(index)
    return heading_in(line, is_styled=line in flow.styled)


@lru_cache(maxsize=1 << 15)
def heading_in(line: str, *, is_styled: bool = False) -> Heading | None:
    """The heading that a line is, or that it starts with, as in "B. Village District. The purpose is…"."""
    numbering = _NUMBERING.match(line)
    rank, title, number = "plain", line, tuple[str, ...]()
    if numbering and without_numbering(line) != line:
        rank, title = str(numbering.lastgroup), line[numbering.end() :]
        number = tuple(re.findall(r"\d+", numbering["section"] or ""))
    if is_styled and len(title.split()) <= 2 * _MOST_WORDS and not title.endswith((".", ":")):
        return Heading(keys_of(title or line), line, rank, _names_a_district(title), number, is_styled=True)
    run_in = re.match(r"(.{3,80}?)(?:[.:]\s+(?=[A-Z])|\.$)", title)
    if run_in and (numbering or _names_a_district(run_in[1])):
        title = run_in[1]
    if not title and rank != "item" and not re.search(r"^\d|\.$", line):  # its title is on the next line
        return Heading(keys_of(line), line, rank, of_district=False, number=number)
    if not _is_a_title(title, rank):
        named = NAMED_DISTRICT.findall(line) if line.endswith(":") else []
        if len(named) != 1:
            return None
        return Heading(keys_of(named[0]), line, "plain", of_district=True)  # "In the Mill District these apply:"
    return Heading(keys_of(title), line[: line.index(title) + len(title)], rank, _names_a_district(title), number)


def _is_a_title(title: str, rank: str) -> bool:
    words = re.findall(r"[^\W\d_]+", title)
    if not words or len(words) > _MOST_WORDS or words[0][0].islower() or re.search(r"[.,;]$|\.{4}|:\s*\d", title):
        return False
    is_titled = all(word[0].isupper() or _MINOR_WORDS.fullmatch(word) for word in words)
    is_short = len(words) <= 6 and (rank in ("major", "section") or _names_a_district(title))
    if rank == "plain" and (title.endswith("-") or len(cells_of(title)) > 1 or _HEADS_COLUMNS.search(title)):
        return False
    if not (is_titled or is_short) or _MINOR_WORDS.fullmatch(words[-1]):
        return False
    is_a_row = re.search(r"\d\S* +\d\S*$", title) or (
        rank != "section" and re.search(r"\d", title) and any(one.unit for one in measures_in(title))
    )
    return not is_a_row


def is_of_another_district(heading: Heading, keys: Collection[str]) -> bool:
    """Whether a heading names a district, and does so with other words than these."""
    named = NAMED_DISTRICT.search(heading.text)
    words = WORD.findall(named[0] if named else without_numbering(heading.text))
    return heading.of_district and any(
        key_of(word) not in keys for word in words if not _OF_ANY_DISTRICT.fullmatch(word)
    )


def _names_a_district(title: str) -> bool:
    """Whether a title has the name of one, as "District Boundaries" has not."""
    return bool(_OF_DISTRICT.search(title)) and any(
        not _OF_ANY_DISTRICT.fullmatch(word) for word in re.findall(r"\w+", title)
    )
