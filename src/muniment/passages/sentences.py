"""The passage around some words: the whole of their sentence, or of their line in a list or table."""

import re
import unicodedata
from collections.abc import Sequence

from muniment.model.citations import CLOSE, LEFT_OUT, OPEN, unmarked
from muniment.passages.document import Flow, Span
from muniment.passages.headings import heading_at, heading_in, list_style, opens_item, without_numbering
from muniment.passages.measures import (
    BETWEEN_COLUMNS,
    is_label_of_stories,
    is_own_standard,
    lacks_units,
    unit_of_caption,
    units_of_columns,
    units_of_labels,
)
from muniment.passages.tables import columns_of

_FULL_STOP = re.compile(r"(?<=[.!?])[\"”’)]?\s+(?=[\"“(]?[A-Z])")
_SHORTENED = re.compile(r"(?:\b(?:sq|ft|no|sec|art|min|max|approx|st|rd|ave|cu|ac|[a-z])|^\W*[\d.]+)\.$", re.IGNORECASE)
_UNFINISHED = re.compile(r"(?:,|\w-|\b(?:an?|and|at|be|by|exceed|for|from|in|is|least|of|on|or|than|the|to|with))$")
_FULL_LINE = 9
"""A line of so many words was probably broken only because it was full."""
_MOST_LINES, _MOST_CHARACTERS, _HEADINGS_WITHIN = 12, 800, 25


def sentence_around(flow: Flow, span: Span) -> Span:
    """The sentence or sentences that a span lies in."""
    first, last = flow.line_at(span[0]), flow.line_at(span[1] - 1)
    top, bottom = max(first - _MOST_LINES, 0), min(last + _MOST_LINES, len(flow.lines) - 1)
    while first > top and not _has_stop(flow, first, span[0]) and _runs_on(flow.line(first - 1), flow.line(first)):
        first -= 1
    while last < bottom and _runs_on(flow.line(last), flow.line(last + 1)):
        last += 1
    start = max(min(flow.lines[first][0], span[0]), span[0] - _MOST_CHARACTERS)
    end = min(max(flow.lines[last][1], span[1]), span[1] + _MOST_CHARACTERS)
    for stop in _stops(flow.text, start, end):
        if stop.end() <= span[0]:
            start = stop.end()
        elif stop.start() >= span[1]:
            return start, stop.start()
    return start, end


def lead_in(flow: Flow, offset: int) -> int | None:
    """If the sentence at an offset is an item of a list: the line that the list hangs from."""
    own = flow.line_at(sentence_around(flow, (offset, offset + 1))[0])
    if flow.line(flow.line_at(offset)) != without_numbering(flow.line(flow.line_at(offset))):
        own = flow.line_at(offset)
    if without_numbering(flow.line(own)) == flow.line(own):
        return None
    for index in range(own - 1, max(own - _HEADINGS_WITHIN, -1), -1):
        line = flow.line(index)
        is_item = without_numbering(line) != line
        if is_item and list_style(line) == list_style(flow.line(own)):
            continue
        if is_item or line.endswith(":") or heading_at(flow, index):
            return index
    return None


def marked_passage(flow: Flow, spans: Sequence[Span]) -> str:
    """The sentences of some spans with those spans marked. A table's row comes after the headings with its units."""
    groups: list[tuple[Span, list[Span]]] = []
    for span in spans:
        start, end = sentence_around(flow, span)
        if groups and start < groups[-1][0][1]:
            groups[-1] = (groups[-1][0][0], end), [*groups[-1][1], span]
        else:
            groups.append(((start, end), [span]))
    parts = []
    for (start, end), own in groups:
        text, at = "", start
        for first, last in own:
            text += f"{_cut(flow, at, first)}{OPEN}{_cut(flow, first, last)}{CLOSE}"
            at = last
        parts.append(text + _cut(flow, at, end))
    headings = _headings_with_units(flow, flow.line_at(spans[-1][1] - 1), groups[-1][0][0])
    if headings and not any(headings in unmarked(part)[0] for part in parts):
        parts.insert(len(parts) - 1, headings)
    return tidied(f"\n{LEFT_OUT}\n".join(parts))


def tidied(text: str) -> str:
    """With single spaces, no blank lines, and ligatures as their letters."""
    text = re.sub("[ﬀ-ﬆ]", lambda ligature: unicodedata.normalize("NFKC", ligature[0]), text)
    return re.sub(r"\s*\n\s*", "\n", re.sub(r"[^\S\n\u2009\u202f]+", " ", text)).strip()


def _cut(flow: Flow, start: int, end: int) -> str:
    return flow.cut(start, end).replace(OPEN, "[").replace(CLOSE, "]")


def _stops(text: str, start: int, end: int) -> list[re.Match[str]]:
    found = []
    for stop in _FULL_STOP.finditer(text, start, end):
        line_start = text.rfind("\n", max(stop.start() - 12, 0), stop.start()) + 1
        if not _SHORTENED.search(text[max(line_start, stop.start() - 12, 0) : stop.start()]):
            found.append(stop)
    return found


def _has_stop(flow: Flow, line: int, before: int) -> bool:
    return bool(_stops(flow.text, flow.lines[line][0], before))


def _runs_on(line: str, following: str) -> bool:
    """Whether the break between two lines falls inside a sentence."""
    if line.count("\t") > 1 and following.count("\t") > 1:  # two rows of a table
        return False
    if _UNFINISHED.search(line) and not re.match(r"\(?\w{1,3}[.)]\s+[A-Z]", following):
        return True
    if opens_item(following):
        return False
    if re.match(r"[a-z:(]", following):
        return True
    if line.endswith(":"):
        return bool(re.fullmatch(r"[\d.,/ ]+\D{0,20}", following))
    is_prose = len(re.findall(r"[a-z]{2,}", line)) >= _FULL_LINE and not re.search(r"[.;!?]$|:\s*\d", line)
    return is_prose and not heading_in(line) and ":" not in following[:40]


def _headings_with_units(flow: Flow, row: int, shown_from: int) -> str:
    """What a row of plain numbers takes its units from, unless the passage has that already."""
    if not lacks_units(flow.line(row)):
        return ""
    lines, columns = _column_headings(flow, row), columns_of(flow, row)
    if len(lines) == 1 and unit_of_caption(flow.line(lines[0])):
        if not any(is_own_standard(flow.line(index)) for index in range(lines[0] + 1, row)):
            columns = []
        else:
            lines = []
    if any(map(units_of_labels, columns)):
        return BETWEEN_COLUMNS.join(columns)
    if lines and flow.lines[lines[-1]][1] <= shown_from:
        return "\n".join(map(flow.line, lines))
    return ""


def _column_headings(flow: Flow, row: int) -> list[int]:
    """The lines above a row of plain numbers that give the units of its columns."""
    if not lacks_units(flow.line(row)):
        return []
    found: list[int] = []
    for index in range(row - 1, max(row - _HEADINGS_WITHIN, -1), -1):
        line = flow.line(index)
        heading = heading_at(flow, index)
        if not found and unit_of_caption(line) and re.search(r"\d", line):  # "Table 3: Setbacks (feet)"
            return [index]
        if not found and is_label_of_stories(line):
            is_own_group = all(re.search(r"\d$", flow.line(between)) for between in range(index + 1, row))
            if not is_own_group:
                break
        if units_of_columns(line):
            found.insert(0, index)
            continue
        opens_section = heading and heading.rank in ("major", "section")
        if opens_section or (found and re.search(r"\d", line)) or line.endswith(".") or units_of_labels(line):
            break
    return found
