"""Which row of a batch wins each field of each entity. `resolve.entities` takes the same steps for one entity.

1. Of each source's rows for an entity one leads, and only that one speaks, unless the source combines its records.
2. A field takes the best claim of the rows that speak.
3. A field that goes with another takes its value from the row that won that one, even if that is erased.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.captures import ERASED
from muniment.model.state import FieldDefinition
from muniment.resolve import selection
from muniment.resolve.competitors import Competitors
from muniment.store.tables import raw_name
from muniment.support.columns import filled, whole
from muniment.support.engine import compute
from muniment.support.sql import quoted

_NO = pa.array([False])


class Winners:
    """The row that wins each field, for each entity of one batch."""

    def __init__(self, competitors: Competitors, columns: Mapping[str, pa.Array]) -> None:
        """The columns are of a batch in entity order, and `s` is each row's source."""
        self._competitors, self._columns = competitors, columns
        entity = columns["entity"]
        self._repeats = _same_as_previous(entity)
        self.uncontested = not self._repeats.true_count
        """Each entity has just one row."""
        self.entities = entity if self.uncontested else entity.filter(pc.invert(self._repeats))
        self.rows: dict[str, pa.Array] = {}
        """For each field and entity, the row that wins, or null. A field is absent if each row wins for its entity."""
        stated = [field for field in competitors.fields if field.name in competitors.stating]
        if not self.uncontested:
            self.rows = self._best([field for field in stated if not field.partner], self.speaking)
        for field in stated:
            if field.partner:
                self._follow(field, field.partner)

    @cached_property
    def entity_of_row(self) -> pa.Array:
        """Each row's entity, as an index into `entities`."""
        return pc.subtract(pc.cumulative_sum(pc.invert(self._repeats).cast(pa.int64())), 1)

    @cached_property
    def lead_of_row(self) -> pa.Array:
        """For each row, the one that leads among its source's rows for its entity."""
        leads = pa.arange(0, len(self._repeats))
        for ordered in self._ordered_by_source.values():
            first = pc.invert(_same_as_previous(self._columns["entity"].take(ordered)))
            leads = _placed(leads, ordered, pc.fill_null_forward(pc.if_else(first, ordered, None)))
        return leads

    @cached_property
    def speaking(self) -> pa.Array:
        """Which rows may give a preferred value."""
        combining = [s for s, source in enumerate(self._competitors.sources) if source.definition.combines]
        leading = pc.equal(self.lead_of_row, pa.arange(0, len(self._repeats)))
        return pc.or_(leading, self._of_sources(combining))

    @cached_property
    def _ordered_by_source(self) -> dict[int, pa.Array]:
        """For each source, its rows for the entities of which it has several: entity by entity, the best first."""
        found = {}
        for s in sorted({s for stating in self._competitors.stating.values() for s in stating}):
            own = pc.indices_nonzero(self._of_sources([s])).cast(pa.int64())
            several = own.filter(_has_a_twin(self.entity_of_row.take(own)))
            if len(several):
                key = selection.sort_key(selection.record_order(self._competitors.sources[s]))
                found[s] = whole(compute(self._given(several), f"SELECT n FROM given ORDER BY e, {key}")["n"])
        return found

    @cached_property
    def _rank(self) -> pa.Array:
        """Lower for the better of two rows of one source and entity."""
        rank = pa.repeat(0, len(self._repeats))
        for ordered in self._ordered_by_source.values():
            rank = _placed(rank, ordered, pa.arange(0, len(ordered)))
        return rank

    def _best(self, fields: Sequence[FieldDefinition], eligible: pa.Array) -> dict[str, pa.Array]:
        if not fields:
            return {}
        rows = pc.indices_nonzero(eligible).cast(pa.int64())
        given = self._given(rows)
        given |= {"contested": _has_a_twin(given["e"]), "rank": self._rank.take(rows)}
        picks = []
        for field in fields:
            key = selection.sort_key(selection.criteria(field, self._competitors.sources), last="rank")
            picks.append(f"arg_min(n, if(contested, {key}, ''::BLOB)) FILTER ({quoted(f'{field.name}.value')} <> '')")
        best = compute(given, f"SELECT e, {', '.join(picks)} FROM given GROUP BY e")
        places = pc.index_in(pa.arange(0, len(self.entities)), whole(best["e"]))
        return {field.name: whole(won).take(places) for field, won in zip(fields, best.columns[1:], strict=True)}

    def _follow(self, field: FieldDefinition, partner: str) -> None:
        competitors, everyone = self._competitors, pa.arange(0, len(self._repeats))
        shared = pa.nulls(len(self.entities), pa.int64())
        if partner in competitors.stating:
            shared = self._stating(partner, self.rows.get(partner, everyone))
            if shared.null_count:
                shared = pc.coalesce(shared, self._erased_winners(partner))
        outright = [
            s for s in competitors.stating[field.name] if not field.follows_partner(competitors.sources[s].definition)
        ]
        if outright:
            eligible = pc.or_(pc.is_in(everyone, shared), pc.and_(self.speaking, self._of_sources(outright)))
            self.rows |= self._best([field], eligible)
            return
        rows = self._stating(field.name, shared)
        if not self.uncontested or rows.null_count > self._stating(field.name, everyone).null_count:
            self.rows[field.name] = rows

    def _erased_winners(self, field: str) -> pa.Array:
        """For each entity, the row that would win a field if its cells had not been erased, or null."""
        values, erased = self._columns[f"{field}.value"], pa.repeat(False, len(self._repeats))
        for s in self._competitors.stating[field]:
            source = self._competitors.sources[s]
            if any(capture.redacted for capture in source.captures):
                for slot in source.definition.slots(field):
                    is_erased = pc.and_(pc.equal(self._columns[raw_name(slot)], ERASED), pc.equal(values, ""))
                    erased = pc.or_(erased, pc.fill_null(pc.and_(self._of_sources([s]), is_erased), False))
        if not erased.true_count:
            return pa.nulls(len(self.entities), pa.int64())
        restored = Winners(self._competitors, {**self._columns, f"{field}.value": pc.if_else(erased, ERASED, values)})
        return restored._stating(field, restored.rows.get(field, pa.arange(0, len(self._repeats))))

    def _stating(self, field: str, rows: pa.Array) -> pa.Array:
        """These rows, with a null for each that has no value for the field."""
        return pc.if_else(filled(self._columns[f"{field}.value"]).take(rows), rows, None)

    def _of_sources(self, indexes: Sequence[int]) -> pa.Array:
        return pc.is_in(self._columns["s"], pa.array(indexes, self._columns["s"].type))

    def _given(self, rows: pa.Array) -> dict[str, pa.Array]:
        """Some rows for a query, each with `n`, its place in the batch, and `e`, its entity's."""
        given = {**self._columns, "e": self.entity_of_row}
        if len(rows) < len(self._repeats):
            given = {name: column.take(rows) for name, column in given.items()}
        return given | {"n": rows}


def _same_as_previous(column: pa.Array) -> pa.Array:
    return pa.concat_arrays([_NO, pc.equal(column[1:], column[:-1])])[: len(column)]


def _has_a_twin(column: pa.Array) -> pa.Array:
    """Of a sorted column, the cells that equal a neighbour."""
    repeats = _same_as_previous(column)
    return pc.or_(repeats, pa.concat_arrays([repeats[1:], _NO])[: len(column)])


def _placed(column: pa.Array, rows: pa.Array, cells: pa.Array) -> pa.Array:
    """The column, with these cells in these rows."""
    return pc.coalesce(pc.scatter(cells, rows, max_index=len(column) - 1), column)
