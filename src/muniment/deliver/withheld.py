"""Which of a record's raw cells may go out beside a delivered row.

A cell goes out only as evidence for a value that its record gave the row. It is withheld if it is personal, or if any
field that reads it was blanked or overruled, even a field that is not delivered. Nothing is withheld that the row
itself delivers, letter for letter.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.names import PLACEHOLDER, Attribute, fold
from muniment.model.state import Source, SourceDefinition
from muniment.resolve.competitors import Competitors
from muniment.resolve.privacy import privacy_of
from muniment.resolve.view import StoreView
from muniment.store.tables import raw_name
from muniment.support.columns import filled, texts, trimmed

Rows = Mapping[str, pa.Array]
PersonalColumns = Mapping[str, Collection[str]]
"""By source, the names of its personal columns, as `fold` gives them."""


def personal_columns(view: StoreView) -> dict[str, list[str]]:
    """The personal columns of each source that has any."""
    privacy = privacy_of(view)
    found = {source.name: sorted(privacy.columns(source)) for source in view.sources()}
    return {name: columns for name, columns in found.items() if columns}


def is_from_a_service(source: Source) -> bool:
    """Whether its records can be linked to by a query for their keys."""
    return any(capture.origin and capture.origin.kind != "url" for capture in source.captures)


def with_fields_sharing_cells(view: StoreView, jurisdiction: str, fields: Sequence[str]) -> list[str]:
    """These fields, and the others whose values decide whether their cells and links are withheld."""
    found = list(fields)
    for source in view.sources(jurisdiction):
        definition = source.definition
        if definition.fields.keys().isdisjoint(fields):
            continue
        quoted = [definition.attributes[slot] for slot in definition.quoted(*fields)]
        names = _names(definition, [*quoted, *_in_link(source)])
        found += [*_readers(definition, names), *_derived_from(definition, names)]
    return list(dict.fromkeys(found))


class DeliveredRows(NamedTuple):
    """A batch of delivered rows, and the records that speak of them."""

    records: Rows
    won: Mapping[str, pa.Array]
    """For each delivered field that a source states, which of the records gives each row its value, or null."""
    preferred: Mapping[str, pa.Array]
    """For each other field of `with_fields_sharing_cells`, each row's preferred value."""


class WithheldCells:
    """Judges the cells of some records of one source. Each method gives a boolean for each record."""

    def __init__(
        self,
        competitors: Competitors,
        source: Source,
        personal: Collection[str],
        delivered: DeliveredRows,
        *,
        at: pa.Array,
        beside: pa.Array,
    ) -> None:
        """`at` picks the records. `beside` says which delivered row each would go out with."""
        self._competitors = competitors
        self._source = source
        self._definition = source.definition
        self._personal = personal
        self._delivered = delivered
        self._at = at
        self._beside = beside
        self._gives = {
            field: pc.fill_null(pc.equal(won.take(beside), at), False) for field, won in delivered.won.items()
        }

    def shows_cell(self, slot: int, fields: Sequence[str]) -> pa.Array:
        """Whether a cell may be quoted as evidence for any of these delivered fields."""
        names = _names(self._definition, [self._definition.attributes[slot]])
        is_evidence = self._any(self._gives[field] for field in self._resting_on(names) if field in fields)
        if not names.isdisjoint(self._personal):
            return pc.and_(is_evidence, self._row_delivers(slot, names))
        withheld = self._any(self._is_not_upheld(field) for field in _readers(self._definition, names))
        # A derived value that lost is no reason: its inputs may have won.
        withheld = pc.or_(withheld, self._any(map(self._is_struck_out, _derived_from(self._definition, names))))
        if pc.and_(is_evidence, withheld).true_count:
            withheld = pc.and_not(withheld, self._row_delivers(slot, names))
        return pc.and_not(is_evidence, withheld)

    def hides_link(self) -> pa.Array:
        """Whether a record's link would spell out a cell that is personal, blanked or corrected.

        A value that merely lost does not count: each source has its own ids, and its links need them.
        """
        definition = self._definition
        linked = _names(definition, _in_link(self._source))
        found = []
        for slot, attribute in enumerate(definition.attributes):
            names = _names(definition, [attribute]) & linked
            if not names or raw_name(slot) not in self._delivered.records:
                continue
            withheld = filled(trimmed(self._cells(slot)))
            if names.isdisjoint(self._personal):
                fields = [*_readers(definition, names), *_derived_from(definition, names)]
                withheld = pc.and_(withheld, self._any(map(self._is_struck_out, fields)))
            found.append(pc.and_not(withheld, self._row_delivers(slot, names)))
        return self._any(found)

    def _is_not_upheld(self, field: str) -> pa.Array:
        """The record's value is blank, in quarantine, or not the one that the row has."""
        if field in self._gives and not self._gives[field].false_count:
            return self._any([])
        return pc.fill_null(pc.not_equal(self._said(field), self._value(field)), True)

    def _is_struck_out(self, field: str) -> pa.Array:
        """The value was corrected, or its rule gave none. A derived one that only lacks an input does not count."""
        inputs = self._definition.fields[field].rule.inputs
        is_blanked = pc.and_not(self._is_blank(field), self._any(self._is_blank(item.field) for item in inputs))
        if field not in self._competitors.corrections:
            return is_blanked
        corrected = texts(entity for entity, *_ in self._competitors.corrections[field])
        is_corrected = pc.is_in(self._delivered.records["entity"].take(self._at), corrected)
        return pc.or_(is_blanked, is_corrected)

    def _is_blank(self, field: str) -> pa.Array:
        return pc.fill_null(pc.equal(self._said(field), ""), True)

    def _row_delivers(self, slot: int, names: set[str]) -> pa.Array:
        """The cell's text is one of the row's values, or its id."""
        if not names.isdisjoint(_names(self._definition, _in_entity(self._definition))):
            return pa.repeat(True, len(self._at))
        cells = trimmed(self._cells(slot))
        return self._any(pc.fill_null(pc.equal(self._value(field), cells), False) for field in self._resting_on(names))

    def _resting_on(self, names: set[str]) -> list[str]:
        """The delivered fields that are made from a column, directly or through other fields."""
        return [field for field, columns in self._columns_behind.items() if not names.isdisjoint(columns)]

    @cached_property
    def _columns_behind(self) -> dict[str, set[str]]:
        definition = self._definition
        found = {}
        for field in self._delivered.won:
            found[field] = _names(definition, (definition.attributes[slot] for slot in definition.quoted(field)))
        return found

    def _cells(self, slot: int) -> pa.Array:
        return pc.fill_null(self._delivered.records[raw_name(slot)].take(self._at), "")

    def _said(self, field: str) -> pa.Array:
        return self._delivered.records[f"{field}.value"].take(self._at)

    def _value(self, field: str) -> pa.Array:
        records, won, preferred = self._delivered
        if field in won:
            return records[f"{field}.value"].take(won[field].take(self._beside))
        return preferred[field].take(self._beside)

    def _any(self, conditions: Iterable[pa.Array]) -> pa.Array:
        return reduce(pc.or_, conditions, pa.repeat(False, len(self._at)))


def _names(definition: SourceDefinition, attributes: Iterable[Attribute]) -> set[str]:
    """Columns are told apart by name, since two rules may spell one differently, and so each have a slot for it."""
    if definition.traits.runs_rules:
        return {fold(name) for attribute in attributes for name in attribute}
    return {fold(attribute[0]) for attribute in attributes}


def _readers(definition: SourceDefinition, names: set[str]) -> list[str]:
    """The fields whose own rules make a value of these columns. One that takes only a unit or a date is not one."""
    found = []
    for field in definition.stated:
        rule = definition.fields[field].rule
        count = rule.arity
        if rule.domain:  # the code comes after its label
            count += 1
        if not names.isdisjoint(_names(definition, rule.attributes[:count])):
            found.append(field)
    return found


def _derived_from(definition: SourceDefinition, names: set[str]) -> list[str]:
    """The fields that are derived from any that reads these columns."""
    readers = set(_readers(definition, names))
    derived = [field for field in definition.stated if definition.fields[field].rule.derived]
    return [field for field in derived if readers.intersection(definition.closure(field))]


def _in_link(source: Source) -> list[Attribute]:
    """The attributes that a record's link spells out."""
    definition = source.definition
    if not definition.link:
        return list(definition.match.identifying) if is_from_a_service(source) else []
    placeholders = PLACEHOLDER.findall(definition.link)
    found: list[Attribute] = [(name,) for name in placeholders if name not in ("key", "entity")]
    if "key" in placeholders:
        found += definition.match.identifying
    return found


def _in_entity(definition: SourceDefinition) -> Sequence[Attribute]:
    """The attributes that an entity's id spells out."""
    match = definition.match
    term = match.key if match.by_key else match.entity
    if term is None or term.expression:
        return ()
    return term.attributes
