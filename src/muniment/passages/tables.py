"""What stands over the cells of a table's row: the heading of each column, and a caption that gives their unit."""

import re
from collections.abc import Iterator
from itertools import pairwise

from muniment.passages.document import Flow, Span
from muniment.passages.measures import cells_of, units_of_labels

_ROWS_WITHIN = 60
_CODE = re.compile(r"[A-Z][A-Z\d&/-]{0,7}")


def cells_in(flow: Flow, row: int) -> list[Span]:
    """The cells of numbers with which a line ends."""
    start, end = flow.lines[row]
    line = flow.text[start:end]
    starts = [*cells_of(line), len(line)]
    return [(start + first, start + len(line[:last].rstrip(" |\t"))) for first, last in pairwise(starts)]


def columns_of(flow: Flow, row: int) -> list[str]:
    """The heading of each of a row's `cells_in`. Empty if the document does not show them."""
    cells = cells_in(flow, row)
    if len(cells) < 2:
        return []
    found = _by_position(flow, cells) or _by_count(flow, row, len(cells))
    return [" ".join(heading.replace("|", " ").split()) for heading in found]


def _lines_above(flow: Flow, row: int) -> Iterator[int]:
    """Up to the prose before a table."""
    for index in range(row - 1, max(row - _ROWS_WITHIN, -1), -1):
        line = flow.line(index)
        if re.search(r"[a-z]{4}[.:]$|^(?i:table|section) \d", line) and "\t" not in line:
            return
        yield index


def _by_count(flow: Flow, row: int, count: int) -> list[str]:
    """The nearest line that has a heading for each cell: between tabs or bars, or as districts' codes."""
    own = _parts(flow, row)
    for index in _lines_above(flow, row):
        line, parts = flow.line(index), _parts(flow, index)
        if len(cells_of(line)) > 1 or not re.search(r"[^\W\d]", line):
            continue
        if len(own) > count and len(parts) == len(own) and all(map(str.strip, parts[-count:])):
            if not any(re.match(r"\s*\d", part) for part in parts[-count:]):
                return parts[-count:]
        elif 0 <= len(line.split()) - count <= 1 and all(map(_CODE.fullmatch, line.split()[-count:])):
            return line.split()[-count:]
    return []


def _parts(flow: Flow, index: int) -> list[str]:
    """A line's cells, with any that are blank at its ends."""
    start, end = flow.lines[index]
    whole = flow.cut(flow.text.rfind("\n", 0, start) + 1, flow.text.find("\n", end))
    return re.split(r"[\t|]", whole.strip("| "))


def _by_position(flow: Flow, cells: list[Span]) -> list[str]:
    """On a PDF's page: the words that stand over each cell."""
    middles = [flow.middles.get(flow.in_file(start)) for start, _ in cells]
    across = [middle for middle in middles if middle is not None]
    if len(across) < len(cells) or across != sorted(across):
        return []
    gaps = [right - left for left, right in pairwise(across)]
    reaches = [min(pair) / 2 for pair in pairwise([gaps[0], *gaps, gaps[-1]])]
    seen = flow.as_seen or flow
    at = seen.from_file(flow.in_file(cells[0][0]))
    headings = [""] * len(cells)
    for index in _lines_above(seen, seen.line_at(at)):
        start, end = seen.lines[index]
        line = seen.text[start:end]
        if seen.page_at(start) != seen.page_at(at):
            break
        if len(cells_of(line)) >= len(cells) / 2 and len(cells_of(line)) > 1:
            if any(units_of_labels(heading) for heading in headings):  # a row of the table before
                break
            continue
        for word in reversed(list(re.finditer(r"\S+", line))):
            middle = seen.middles.get(seen.in_file(start + word.start()))
            for column, (centre, reach) in enumerate(zip(across, reaches, strict=True)):
                if middle is not None and abs(middle - centre) < reach:
                    headings[column] = f"{word[0].translate(flow.glyphs)} {headings[column]}"
    return headings if all(headings) else []
