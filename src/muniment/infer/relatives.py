"""How a new source's entities are related to those that the store already has in its jurisdiction."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.infer import names
from muniment.infer.names import KeyRank
from muniment.infer.references import Ids, Spelling, spelling_of
from muniment.infer.table import TextTable
from muniment.model.names import MAIN, fold, names_a_row_number
from muniment.resolve.attached import attached_rows
from muniment.resolve.preferred import preferred_batches
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, read_part
from muniment.support.engine import Database

_SAMPLE = 3_000


class Referrer(NamedTuple):
    """A field of another kind, whose values are the cells of one of the new table's columns."""

    kind: str
    field: str
    column: str
    found: int


class Relatives:
    """The other kinds. They are named here as the store names them."""

    def __init__(self, view: StoreView, jurisdiction: str, kind: str) -> None:
        here = tuple(ref for ref in view.whole.sources if ref.jurisdiction == jurisdiction)
        self._view = view.with_state(replace(view.whole, sources=here))
        self._others = [other for other in self._view.kinds() if other.kind != kind and other.sources()]
        self._kind = kind
        self.is_main = kind == MAIN
        """Whether the new source is of the main kind."""

    def has_text_field(self, column: str) -> bool:
        """Whether another kind has one with this column's name."""
        fields = (field for other in self._others for field in other.fields.values() if field.type == "text")
        return any(names.words_of(field.name) == names.words_of(column) for field in fields)

    def references(self, table: TextTable, personal: Collection[str]) -> dict[str, Spelling]:
        """For each kind whose ids the table holds, where it holds them."""
        if not self._others:
            return {}
        sample = table.sample(_SAMPLE)
        found: dict[str, Spelling] = {}
        for other in self._others:
            taken = {*personal, *(column for spelling in found.values() for column in spelling.columns)}
            # Every table has its own row numbers, so they match by chance.
            free = {one: cells for one, cells in sample.items() if one not in taken and not names_a_row_number(one)}
            named = [column for column in free if _suggests(column, other)]
            if spelling := spelling_of(Ids(_ids_of(other)), free, named):
                found[other.kind] = spelling
        return found

    def referrers(self, table: TextTable, columns: Sequence[str]) -> list[Referrer]:
        """The field of each kind that best matches one of these columns. All are for the same column."""
        if not self._others:
            return []
        ids = {column: Ids(table.distinct(column)) for column in columns}
        found = [
            Referrer(other.kind, field, column, count)
            for other in self._others
            for field, values, repeats in self._possible_referrers(other)
            for column in columns
            if (count := ids[column].found_among(values, named=self._is_named(field, column, repeats)))
        ]
        found.sort(key=lambda one: -one.found)
        best: dict[str, Referrer] = {}
        for one in found:
            if one.column == found[0].column:
                best.setdefault(one.kind, one)
        return list(best.values())

    def _is_named(self, field: str, column: str, repeats: bool) -> bool:
        if self._kind in field.lower():
            return True
        if names.key_rank(field) == KeyRank.PARCEL_ID == names.key_rank(column):
            return True
        if names.key_rank(field) == KeyRank.PLAIN_ID:
            return False
        # Two tables may each number their own rows under one name, such as `record_id`.
        return names.words_of(field) == names.words_of(column) and (repeats or names.key_rank(field) != KeyRank.SOME_ID)

    def _possible_referrers(self, other: StoreView) -> Iterator[tuple[str, list[str], bool]]:
        """Text fields, some values of each, and whether those repeat. An address in two tables is no reference."""
        fields = [field for field in other.fields.values() if field.refers == self._kind]
        if not fields:
            fields = [one for one in other.fields.values() if one.type == "text" and not (one.refers or one.personal)]
            fields = [one for one in fields if not names_a_row_number(one.name)]
        for field in fields:
            values = _some_values(other, field.name)
            repeats = len(values) >= 2 * len(set(values))
            if field.refers or repeats or names.names_a_code(field.name) or self._kind in field.name.lower():
                distinct = list(set(values))
                yield field.name, distinct, len(distinct) < len(values)

    def count(self, kind: str, field: str) -> tuple[int, int]:
        """How many entities have a value for a reference, and how many of those values are no entity's id."""
        view = self._view.of_kind(kind)
        ids = set(_ids_of(view.of_kind(str(view.fields[field].refers))))
        stated = dangling = 0
        for batch in preferred_batches(view, [field], tokens=False):
            for one in pc.value_counts(batch[f"{field}.value"].drop_null()).to_pylist():
                stated += one["counts"]
                if one["values"] not in ids:
                    dangling += one["counts"]
        return stated, dangling


def _suggests(column: str, other: StoreView) -> bool:
    """Whether a column is named like a kind, or like what its sources call their ids."""
    if other.kind_name in fold(column):
        return True
    rank = names.key_rank(column)
    if rank <= KeyRank.RELATED_PARCEL_ID:
        return other.kind == MAIN or names.key_rank(other.kind_name) == KeyRank.PARCEL_ID
    if rank == KeyRank.PLAIN_ID:  # every table has its own
        return False
    terms = [source.definition.match.entity or source.definition.match.key for source in other.sources()]
    return any(fold(column) == fold(attribute[0]) for term in terms if term for attribute in term.attributes)


def _ids_of(view: StoreView) -> list[str]:
    ids = []
    with Database() as db:
        for source in view.sources():
            if source.tables:
                rows = attached_rows(db, view, source, Shape())
                ids += [entity for (entity,) in db.rows(f"SELECT DISTINCT entity FROM {rows} WHERE entity NOT NULL")]
    return ids


def _some_values(view: StoreView, field: str) -> list[str]:
    """Those in the first part of each source's last table."""
    values: list[str] = []
    for source in view.sources():
        if source.tables and source.tables[-1].parts and field in source.tables[-1].columns:
            last, shape = len(source.tables) - 1, Shape.of(source.definition, field)
            rows = read_part(view.blobs, source.definition, source.tables[last], last, 0, shape)
            values += filter(None, rows[f"{field}.value"].to_pylist())
    return values
