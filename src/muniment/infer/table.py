"""A whole table as trimmed text, ready to be looked at column by column."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from muniment.build.spool import Keeper, with_repeated_headers
from muniment.model.names import BOX, is_unnamed
from muniment.model.rules import ENGINE, MatchRule, Term
from muniment.read.protocol import ColumnTraits
from muniment.read.reading import Reading
from muniment.rules import match
from muniment.support.columns import filled, trimmed, whole, without_zero_fraction


@dataclass(frozen=True)
class TextTable:
    column_traits: dict[str, ColumnTraits]
    """For each column, in the file's order."""
    parts: list[pa.Table]
    """The cells of those columns, apart from a layer's shapes."""

    @classmethod
    def read(cls, reading: Reading, scratch: Path) -> "TextTable":
        """Rows that the reader finds unsound are left out, and so is a header that comes again."""
        column_traits = {name: reading.traits(name) for name in _worth_reading(reading)}
        names = [name for name, traits in column_traits.items() if not traits.crs]
        keep, parts = Keeper(scratch), []
        if not names:
            return cls(column_traits, [])
        for batch in reading.batches(names):
            part = pa.table([trimmed(column) for column in batch.cells], names=names)
            sound = with_repeated_headers(batch.faults, dict(zip(names, batch.cells, strict=True))).is_null()
            parts.append(keep(_rows_where(part, sound)))
        return cls(column_traits, parts)

    @property
    def rows(self) -> int:
        """How many it has."""
        return sum(map(len, self.parts))

    def cells(self, column: str) -> list[pa.Array]:
        """One column, part by part."""
        return [whole(part[column]) for part in self.parts]

    def sample(self, most: int) -> dict[str, list[str]]:
        """Each column's cells in rows that are spread evenly, with a blank for none."""
        if not self.parts:
            return {}
        rows = pa.concat_tables(self.parts).take(pa.arange(0, self.rows, self.rows // most + 1))
        return {name: [cell or "" for cell in rows[name].to_pylist()] for name in rows.column_names}

    def distinct(self, column: str) -> set[str]:
        """A column's different cells, written as keys are, and without blanks."""
        return {cell for part in self.cells(column) for cell in without_zero_fraction(part).to_pylist() if cell}

    def has_blanks(self, column: str) -> bool:
        """Whether any row has nothing in a column."""
        return any(filled(part).true_count < len(part) for part in self.cells(column))

    def fields(self) -> list[str]:
        """The columns that should become fields: those with a name, and those without one that hold anything."""
        return [
            name
            for name in self.column_traits
            if not is_unnamed(name) or any(filled(part).true_count for part in self.cells(name))
        ]

    def with_usable(self, key: Sequence[str], *, repeats: bool = False) -> "TextTable":
        """Only the rows that would be records under this key. A row of totals should not decide a column's type."""
        if not (key and self.parts and set(key).issubset(self.parts[0].column_names)):
            return self
        attributes = tuple((column,) for column in key)
        rule = MatchRule(ENGINE, key=Term(attributes))
        if repeats:
            rule = MatchRule(ENGINE, content=attributes, repeats=True)
        parts = []
        for part in self.parts:
            cells: match.Attributes = {(column,): whole(part[column]) for column in key}
            usable = match.identify(rule, cells, pa.nulls(len(part), pa.string()), None)["reason"].is_null()
            parts.append(_rows_where(part, usable))
        return TextTable(self.column_traits, parts)


def _rows_where(part: pa.Table, wanted: pa.Array) -> pa.Table:
    if not wanted.false_count:
        return part  # without a copy
    return part.filter(wanted)


def _worth_reading(reading: Reading) -> list[str]:
    unnamed = set(reading.unnamed_columns)
    return [name for name in reading.columns if name != BOX and (name in unnamed or not is_unnamed(name))]


def offered_columns(reading: Reading) -> list[str]:
    """The columns that have a name, and those without one that hold anything."""
    unnamed, held = reading.unnamed_columns, set[str]()
    if unnamed:
        for batch in reading.batches(unnamed):
            held.update(batch.filled_among(unnamed))
    return [name for name in reading.columns if name != BOX and (name in held or not is_unnamed(name))]
