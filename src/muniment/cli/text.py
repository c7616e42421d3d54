"""Lines for a terminal: safe text, short lists, columns and sections."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from muniment.model.reports import Problem

SCREENFUL = 20
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """The text with its control characters as escapes, so that what was published cannot steer the terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def problems(found: Sequence[Problem], label: str) -> Iterator[str]:
    """A screenful of problems, each after the label."""
    yield from (f"  {label}  {item.what}: {item.problem}" for item in found[:SCREENFUL])
    if found[SCREENFUL:]:
        yield "  … and more; --json lists them."


def grid(rows: Sequence[Sequence[object]], indent: str = "") -> Iterator[str]:
    """Aligned columns, numbers to the right. Nothing is cut, so that a token can always be copied."""
    cells = [[_cell(value) for value in row] for row in rows]
    numeric = [any(type(cell) is int for cell in column) for column in zip(*rows, strict=True)]
    widths = [min(max(map(len, column)), 100) for column in zip(*cells, strict=True)]
    for row in cells:
        yield indent + "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        )


def _cell(value: object) -> str:
    if value is None:
        return ""
    if type(value) is int:
        return f"{value:,}"
    return plain(str(value))


def sections(parts: Mapping[str, Iterable[str | None]]) -> Iterator[str]:
    """Each label with its lines beside it. One without lines is left out."""
    for label, lines in parts.items():
        margin = label
        for line in filter(None, lines):
            yield f"  {margin:<10} {line}"
            margin = ""


def more(shown: int, total: int) -> Iterator[str]:
    """A line that says how many were left out, if any were."""
    if shown < total:
        yield f"… and {total - shown:,} more. Raise --limit, or use --json."


def recorded(run: int | None, warnings: Sequence[str]) -> Iterator[str]:
    """The run that recorded some work, if one did, and its warnings."""
    if run:
        yield f"Recorded as run {run}."
    yield from (f"warning: {warning}" for warning in warnings)
