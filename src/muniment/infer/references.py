"""Which cells of a table are the ids of other entities, judged by their contents."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from muniment.infer import names
from muniment.support.columns import texts, without_zero_fraction
from muniment.support.engine import Database
from muniment.support.sql import quoted, single_quoted

_MOST_PARTS, _MOST_COLUMNS, _MOST_PADDING = 4, 12, 4
_KEPT = 20
"""How many beginnings of an id are carried on to its next part."""
_SEPARATORS = "-:./ "
_PART_NAME = re.compile(
    r"(tax)?(boro|borough|ward|district|township|range|sec|section|book|page|map|sheet|plat|square|major|minor|blk"
    r"|block|lot|sub|sublot|suffix|parcel|unit)(code|id|no|nbr|num|number)?"
)
_LONG_ID, _MANY = 8, 20
"""So many ids of that length are no accident, however small a share of the column they are."""
_SOME = 3
"""Enough of them, under a name that suggests them."""
_SPARSE = 100
"""Numbers that fill more than one place in this many of their range may well be met by chance."""


class IdPart(NamedTuple):
    """One column's share of an id."""

    column: str
    width: int = 0
    """It is filled with zeros to this width."""
    separator: str = ""
    """What comes before it."""


class Spelling(NamedTuple):
    """How a row's cells make an id, and how many different ids were found so."""

    parts: tuple[IdPart, ...]
    found: int

    @property
    def columns(self) -> list[str]:
        """In the order of the id."""
        return [part.column for part in self.parts]

    @property
    def sql(self) -> str | None:
        """None if the id is one column as it stands."""
        if len(self.parts) == 1 and not self.parts[0].width:
            return None
        pieces = []
        for part in self.parts:
            if part.separator:
                pieces.append(single_quoted(part.separator))
            if part.width:
                pieces.append(f"lpad({_in_sql(part.column)}, {part.width}, '0')")
            else:
                pieces.append(_in_sql(part.column))
        return " || ".join(pieces)


def _in_sql(column: str) -> str:
    """Without quotes where it can do without, since the project file would have to escape them."""
    if re.fullmatch(r"[A-Za-z]\w*", column, re.ASCII) and column.lower() not in _keywords():
        return column
    return quoted(column)


@cache
def _keywords() -> set[str]:
    with Database() as db:
        return {word for (word,) in db.rows("SELECT keyword_name FROM duckdb_keywords()")}


class Ids:
    """The ids of one kind of entity, in one jurisdiction."""

    def __init__(self, ids: Collection[str]) -> None:
        self.all = set(ids)
        self._sorted = sorted(self.all)
        numbers = [int(one) for one in self._sorted if one.isdecimal() and len(one) < 100]
        self._dense = bool(numbers) and len(numbers) * _SPARSE > max(numbers) - min(numbers)
        self.separators = ["", *(mark for mark in _SEPARATORS if any(mark in one for one in self._sorted))]

    def one_starts_with(self, text: str) -> bool:
        """Whether any id does."""
        index = bisect_left(self._sorted, text)
        return index < len(self._sorted) and self._sorted[index].startswith(text)

    def found_among(self, values: Collection[str], *, named: bool) -> int:
        """How many different values are ids, or 0 if that could be chance.

        `named` says that the values' name suggests these ids. Without that, 3 bedrooms would be parcel 3.
        """
        distinct = set(values) - {""}
        found = distinct & self.all
        long = sum(len(one) >= _LONG_ID for one in found)
        if 2 * len(found) < min(len(distinct), len(self.all)) and long < (_SOME if named else _MANY):
            return 0
        if named or long == len(found):
            return len(found)
        telling = [one for one in found if len(one) > 1 and not (one.isdecimal() and self._dense)]
        return len(found) if len(telling) > 1 else 0


def spelling_of(ids: Ids, sample: Mapping[str, Sequence[str]], named: Collection[str]) -> Spelling | None:
    """The column of a sample of rows that holds these ids, or else the columns that together do.

    `named` are the columns whose names suggest these ids.
    """
    by_name = sorted(sample, key=lambda column: (column not in named, names.key_rank(column)))
    as_read = {column: without_zero_fraction(texts(cells)).to_pylist() for column, cells in sample.items()}
    found = [Spelling((IdPart(one),), ids.found_among(as_read[one], named=one in named)) for one in by_name]
    best = max(found, key=lambda spelling: spelling.found, default=None)
    # A column that lost its leading zeros still matches the ids that have none.
    columns = best.columns if best and best.found else _possible_parts(sample)
    found += _put_together(ids, {column: sample[column] for column in columns}, named, list(sample))
    best = max(found, key=lambda spelling: spelling.found, default=None)
    return best if best and best.found else None


def _possible_parts(sample: Mapping[str, Sequence[str]]) -> list[str]:
    def could_be(column: str) -> bool:
        if names.names_a_date(column) or (names.names_a_quantity(column) and not names.names_a_code(column)):
            return False
        cells = sample[column]
        return 2 * sum(bool(re.fullmatch(r"[0-9][0-9A-Z]*", cell)) for cell in cells) > len(cells)

    return sorted(filter(could_be, sample), key=lambda column: not _names_a_part(column))[:_MOST_COLUMNS]


class _Beginning(NamedTuple):
    parts: tuple[IdPart, ...]
    texts: dict[int, str]
    """For each row whose cells so far begin some id."""


def _put_together(
    ids: Ids, sample: Mapping[str, Sequence[str]], named: Collection[str], order: Sequence[str]
) -> Iterator[Spelling]:
    """Ids grow one column at a time, and only the ways that begin the most different ids go on."""
    rows = max(map(len, sample.values()), default=0)
    beginnings = [_Beginning((), dict.fromkeys(range(rows), ""))]
    for length in range(1, _MOST_PARTS + 1):
        beginnings = [longer for one in beginnings for longer in _lengthened(one, ids, sample)]
        for one in beginnings:
            values = [_spell(one.parts, sample, row) for row in range(rows)] if _is_whole(one, ids) else []
            as_parts = length > 1 and _are_named_parts(one.parts, order)
            found = ids.found_among(values, named=as_parts or all(part.column in named for part in one.parts))
            # Small numbers in almost any order make some block and lot that exists.
            if length == 1 or 2 * found >= rows or as_parts:
                yield Spelling(one.parts, found)
        if length > 1:  # The first part, such as a borough, may be the same throughout.
            beginnings = sorted(
                beginnings, key=lambda one: (not _are_named_parts(one.parts, order), -len(set(one.texts.values())))
            )[:_KEPT]


def _are_named_parts(parts: Sequence[IdPart], order: Sequence[str]) -> bool:
    """Whether each is named as a part of a parcel's id, and they come in the table's order."""
    places = [order.index(part.column) for part in parts]
    return places == sorted(places) and all(_names_a_part(part.column) for part in parts)


def _names_a_part(column: str) -> bool:
    return bool(_PART_NAME.fullmatch("".join(names.words_of(column))))


def _is_whole(beginning: _Beginning, ids: Ids) -> bool:
    return not ids.all.isdisjoint(beginning.texts.values())


def _spell(parts: Sequence[IdPart], sample: Mapping[str, Sequence[str]], row: int) -> str:
    if not all(sample[part.column][row] for part in parts):
        return ""
    return "".join(part.separator + sample[part.column][row].zfill(part.width) for part in parts)


def _lengthened(beginning: _Beginning, ids: Ids, sample: Mapping[str, Sequence[str]]) -> Iterator[_Beginning]:
    used = {part.column for part in beginning.parts}
    for column, cells in sample.items():
        if column in used:
            continue
        lengths = {len(cell) for cell in cells if cell}
        longest = max(lengths, default=0)
        widths = [0, *(width for width in range(longest, longest + _MOST_PADDING + 1) if lengths != {width})]
        for separator in ids.separators if used else [""]:
            for width in widths:
                texts = {
                    row: text + separator + cells[row].zfill(width)
                    for row, text in beginning.texts.items()
                    if cells[row]
                }
                begun = set(filter(ids.one_starts_with, set(texts.values())))
                if begun:
                    parts = (*beginning.parts, IdPart(column, width, separator))
                    yield _Beginning(parts, {row: text for row, text in texts.items() if text in begun})
