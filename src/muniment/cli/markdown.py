"""Markdown for a comment on GitHub, in which published text stays text and any report fits.

Whatever we did not write goes in a code span. A backslash would not do: GitHub finds @mentions, #123, addresses and
:emoji: after it has parsed the Markdown, everywhere but in code.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import count, groupby
from typing import NamedTuple

from muniment.cli.text import plain
from muniment.explain.words import clipped
from muniment.support.errors import some

MOST_ROWS = 50
"""Of a list that --limit does not bound. A comment is read by a person."""
_NAMES_SHOWN = 6
MOST_BYTES = 60_000
"""GitHub takes 65,536 characters. The rest is for whatever a job adds around the report."""
_LONGEST_SENTENCE = 600
_OUR_COMMAND = re.compile(r"`((?:muniment|git) [^`]*)`")
_HARMLESS_WORD = re.compile(r"""[("]?(?:[A-Za-z]+(?:['-][a-z]+)?|[0-9]+(?:[-,.:][0-9]+)*%?)[)"]?[,.;:]?""")
_LIKE_A_COMMIT = re.compile("[0-9a-fA-F]{7}")
_LIST_MARKER = re.compile(r"[0-9]+[.)]")


def code(text: str, length: int = 80) -> str:
    """The text, cut to a length, with its line breaks and other controls written as escapes."""
    text = plain(clipped(text, length))
    if not text:
        return ""
    runs = {len(run) for run in re.findall("`+", text)}
    fence = "`" * next(size for size in count(1) if size not in runs)
    # A parser takes one space from each end, unless there is nothing else.
    if text.strip(" ") and {text[0], text[-1]} & {"`", " "}:
        text = f" {text} "
    return f"{fence}{text}{fence}"


def prose(sentence: str) -> str:
    """One of our messages, which may quote anything. Only plain words and numbers stay outside code."""
    pieces = _OUR_COMMAND.split(clipped(sentence, _LONGEST_SENTENCE))
    written = []
    for index, piece in enumerate(pieces):
        if index % 2:
            written.append(code(piece, _LONGEST_SENTENCE))
            continue
        for harmless, words in groupby(filter(None, piece.split(" ")), _is_harmless):
            text = " ".join(words)
            if not harmless:
                text = code(text, _LONGEST_SENTENCE)
            written.append(text)
    line = ""
    for text in written:
        if line and text[0] not in ".,":
            line += " "
        line += text
    if marker := _LIST_MARKER.match(line):
        return f"{marker[0][:-1]}\\{line[marker.end() - 1 :]}"
    return line


def _is_harmless(word: str) -> bool:
    return word in (".", ",") or bool(_HARMLESS_WORD.fullmatch(word) and not _LIKE_A_COMMIT.search(word))


class Section(NamedTuple):
    """Part of a report: lines that open it, and items of which the last may be left out."""

    opening: list[str]
    items: list[str]
    total: int
    """How many items there are, listed or not."""


def bullets(title: str, items: Sequence[str], *, most: int | None = None) -> Section:
    """A section that lists its items, or at `most` so many."""
    return Section([f"### {title}", ""], [f"- {item}" for item in items[:most]], len(items))


def table(
    title: str,
    header: Sequence[str],
    rows: Sequence[Sequence[str | int]],
    *,
    most: int | None = None,
    total: int | None = None,
) -> Section:
    """Texts are Markdown already. Numbers go to the right."""
    first_row = rows[0] if rows else header
    rule = ["--:" if isinstance(cell, int) else "---" for cell in first_row]
    opening = [f"### {title}", "", _row(header), _row(rule)]
    if total is None:
        total = len(rows)
    return Section(opening, [_row(row) for row in rows[:most]], total)


def _row(cells: Sequence[str | int]) -> str:
    return f"| {' | '.join(map(_cell, cells))} |"


def _cell(cell: str | int) -> str:
    if isinstance(cell, int):
        return f"{cell:,}"
    # A table is split at its bars before code spans are looked for, so a bar needs its backslash even in one.
    return cell.replace("|", "\\|")


def document(opening: Sequence[str], sections: Sequence[Section]) -> Iterator[str]:
    """Sections without items are left out. If the rest are too long, each says how many of its items it lacks."""
    sections = [section for section in sections if section.items]
    fixed = list(opening)
    for section in sections:
        fixed += ["", *section.opening, "", _left_out(section.total)]
    shown = _fitting(sections, MOST_BYTES - sum(map(_size, fixed)))
    yield from opening
    for section, number in zip(sections, shown, strict=True):
        yield from ("", *section.opening, *section.items[:number])
        if number < section.total:
            yield from ("", _left_out(section.total - number))


def _fitting(sections: Sequence[Section], room: int) -> list[int]:
    """How many items of each fit. They take turns, so that a long table does not push out a warning."""
    shown = [0] * len(sections)
    for turn in range(max((len(section.items) for section in sections), default=0)):
        for index, section in enumerate(sections):
            if shown[index] == turn < len(section.items) and _size(section.items[turn]) <= room:
                room -= _size(section.items[turn])
                shown[index] += 1
    return shown


def _size(line: str) -> int:
    return len(line.encode(errors="backslashreplace")) + 1


def _left_out(number: int) -> str:
    return f"… and {number:,} more."


def code_names(names: Sequence[str]) -> str:
    """The first few names as code, and how many more there are."""
    return some([code(name) for name in names], _NAMES_SHOWN, ", ")


def code_value(value: str | None) -> str:
    """A value as code, or "(none)"."""
    return "(none)" if value is None else code(value)
