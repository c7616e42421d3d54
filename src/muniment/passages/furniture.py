"""What a page has besides its text: running headers and footers, and its printed number."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

_EDGE = 3
"""So many lines at the top of a page, and at its foot, may be furniture."""
_NUMBER_ALONE = re.compile(r"\W*(?:page|pg|p)?\W*(\d{1,4})(?: of \d+| ?/ ?\d+)?\W*", re.IGNORECASE)
_NUMBER_IN_LINE = re.compile(r"\bpage\W*(\d{1,4})\b|^(\d{1,4}) | (\d{1,4})$", re.IGNORECASE)
_FEWEST_RUNNING = 5
"""On fewer pages, "District 1", "District 2" and so on could pass for a header with the page's number."""


class Furniture(NamedTuple):
    """Of a document, by the index of each page."""

    lines: dict[int, set[int]]
    """The indexes of the lines that are furniture."""
    printed: dict[int, int]
    """The number that is printed on it."""


def furniture_of(pages: Sequence[Sequence[str]]) -> Furniture:
    """The furniture of pages that are given as their lines, from top to bottom."""
    repeated: dict[str, list[tuple[int, int]]] = defaultdict(list)
    numbered: dict[tuple[str, int], list[tuple[int, int]]] = defaultdict(list)
    for page, lines in enumerate(pages):
        filled = [index for index, line in enumerate(lines) if line.strip()]
        for index in sorted({*filled[:_EDGE], *filled[-_EDGE:]}):
            line = " ".join(lines[index].split())
            repeated[line].append((page, index))
            for rest, number in _page_numbers(line):
                numbered[rest, number - page].append((page, index))

    found = Furniture(defaultdict(set), {})
    for line, places in repeated.items():
        if _is_running(line, places, pages):
            for page, index in places:
                found.lines[page].add(index)
    for (rest, offset), places in sorted(numbered.items(), key=lambda item: len(item[1])):
        fewest = 2
        if rest and "page" not in rest.lower():
            fewest = _FEWEST_RUNNING
        if len({page for page, _ in places}) >= fewest:
            for page, index in places:
                found.lines[page].add(index)
                found.printed[page] = page + offset
    return found


def _page_numbers(line: str) -> list[tuple[str, int]]:
    """Each number in a line that could be its page's, after the rest of the line."""
    if alone := _NUMBER_ALONE.fullmatch(line):
        return [("", int(alone[1]))]
    found = []
    for match in _NUMBER_IN_LINE.finditer(line):
        rest = line[: match.start(match.lastindex or 0)] + line[match.end() :]
        if not re.search(r"\b(district|zone|area)\W*$", rest, re.IGNORECASE):
            found.append((rest, int(match[match.lastindex or 0])))
    return found


def _is_running(line: str, places: list[tuple[int, int]], pages: Sequence[Sequence[str]]) -> bool:
    """Whether a line is at the same edge of many pages. A standard that each district repeats is no footer."""
    if re.search(r":\s*\d|\d\s*(feet|foot|ft|acres?|sq|stories|percent|%)(?![a-z])", line, re.IGNORECASE):
        return False
    edges = Counter(index * 2 < len(pages[page]) for page, index in dict(places).items())
    return max(edges.values()) >= max(2, 0.4 * len(pages))
