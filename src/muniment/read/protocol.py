"""What a reader is given and what it gives back. Every cell is text, exactly as published; a missing one is empty."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.layout import Layout, ReadOptions
from muniment.model.names import fold
from muniment.model.rules import Type
from muniment.support.columns import filled, texts, trimmed
from muniment.support.errors import UnreadableError, listed

GEOMETRY = "geometry"
"""What a layer's shapes are called, whatever its format calls them."""
_NO_HEADER = "(no header)"
_BATCH_ROWS = 32_768


class Member(NamedTuple):
    """A file to read: the capture itself, or one that was packed inside it."""

    name: str
    path: Path
    reader: str | None = None
    """If that is already known."""


class Batch(NamedTuple):
    positions: pa.Array
    cells: list[pa.Array]
    faults: pa.Array
    """Why a row is not a sound record, or null."""

    def filled_among(self, names: Sequence[str]) -> list[str]:
        """Given the names of its last columns, those in which a sound row has a cell."""
        columns = zip(reversed(names), reversed(self.cells), strict=False)
        return [name for name, cells in columns if pc.and_(filled(trimmed(cells)), self.faults.is_null()).true_count]


class Row(NamedTuple):
    position: int
    cells: Sequence[str]
    fault: str | None = None


class ColumnTraits(NamedTuple):
    """What the format itself says of a column, which its text alone would not."""

    numeric: bool = False
    """It holds fractions as numbers, so their point is beyond doubt."""
    epoch: bool = False
    """It holds times, as milliseconds from 1970."""
    crs: str | None = None
    declared: Type | None = None
    """The type that the file or service gives it. None where the format has no types."""
    quoted: bool = False
    """All of its values are JSON strings. That declares no type, since JSON has no other way to write a date."""
    zone: str | None = None
    """With `epoch`: the IANA time zone in which its publisher counts days. None means UTC."""
    wall_clock: bool = False
    """With `epoch`: the times are local ones, counted as if they were UTC, and their zone is unknown."""
    semicolons: bool = False
    """Semicolons separate its file's cells, as they do where the comma marks decimals."""


NUMBERS = ColumnTraits(numeric=True)


@dataclass(frozen=True)
class Sheet:
    layout: Layout
    columns: list[str]
    batches: Callable[[Sequence[int]], Iterator[Batch]]
    """The records, with the columns at these indexes."""
    column_traits: Mapping[int, ColumnTraits] = field(default_factory=dict)
    virtual: int = 0
    """How many of the last columns exist only because they were asked for."""
    truncated: bool = False
    unended: bool = False
    """Its records are lines, and the last has no line end."""
    blank: Container[int] = ()
    """The indexes of columns that are known to hold nothing. A stray note far to the right leaves thousands."""


class Reader(Protocol):
    """A module of this package. `options` is a whole `Layout` when an earlier reading is replayed."""

    def read(self, member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
        """A file's table. `hints` are the columns that the project asks for. Raises UnreadableError."""


def without_header(member: Member, layout: Layout) -> Sheet:
    """Refuse a table that has no header. One of an archive's is refused only if it is chosen or read."""
    if not member.name:
        raise _no_header()

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        raise _no_header()

    return Sheet(layout, [_NO_HEADER], batches)


def _no_header() -> UnreadableError:
    return UnreadableError(
        "it seems to have no header: its first row looks like a record.",
        'Name its columns in order, with `columns = ["id", "price", …]`. '
        "If it has a header, say how many lines come before it, as with `skip_lines = 0`.",
    )


def batches_of(rows: Iterable[Row], wanted: Sequence[int]) -> Iterator[Batch]:
    """Rows in batches, with the columns at these indexes. A cell that a row lacks is blank."""
    source = iter(rows)
    while some := list(islice(source, _BATCH_ROWS)):
        yield Batch(
            pa.array([row.position for row in some], pa.int64()),
            [texts([row.cells[index] if index < len(row.cells) else "" for row in some]) for index in wanted],
            texts([row.fault for row in some]),
        )


def asked_for(hints: Sequence[str], offered: Iterable[str]) -> list[str]:
    """Of the columns that a reader makes only on request, those that were requested."""
    wanted = set(map(fold, hints))
    return [name for name in offered if fold(name) in wanted]


def hits(names: Iterable[str], hints: Sequence[str]) -> int:
    """How many of the columns that the project asks for are among these."""
    return len(_folded(tuple(hints)).intersection(fold(name[:500]) for name in names))


@lru_cache(maxsize=8)
def _folded(hints: tuple[str, ...]) -> frozenset[str]:
    """Each of a hundred rows is tried as the header, with each separator."""
    return frozenset(map(fold, hints))


def choose(candidates: dict[str, Sequence[str]], hints: Sequence[str], setting: str) -> str:
    """The one candidate (a sheet, a member, a list) that has the wanted columns. A close rival is an ambiguity."""
    scores = {name: hits(columns, hints) for name, columns in candidates.items()}
    best = max(scores.values())
    rivals = [name for name, score in scores.items() if score * 2 > best or not best]
    if len(rivals) > 1:
        raise UnreadableError(
            f"it holds several tables that could be meant: {listed(rivals)}.", f"Name one with `{setting}`."
        )
    if _NO_HEADER in candidates[rivals[0]]:
        raise _no_header()
    return rivals[0]
