"""What a correction was made to: a value, and the record that it stood in.

Say the last deed of a lot has no price, and someone fills it in. That is no price for the unpriced deed before it, nor
for the next. But next year's roll is the same lot described anew, and a correction should outlast it. So a correction
stays with its record only where a row would show that the record is another thing:

- the source maps the column that dates its records;
- the field was blank, in a source whose records have keys of their own;
- the field goes with others;
- the field is a reference that is filled by place or address, and that has come to mean another place.

A record that states all the same values counts as the same one.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from muniment.build.lapse_of_match import matching_rule, place_meant
from muniment.model.decisions.corrections import Said, digest
from muniment.model.names import names_a_row_number
from muniment.model.state import Source, SourceDefinition
from muniment.resolve.claims import Claim
from muniment.resolve.entities import EntityResolver
from muniment.resolve.view import StoreView

_COMPANIONS = ""


class _Lead(NamedTuple):
    identity: object
    values: tuple[str | None, ...]

    def same_as(self, other: "_Lead") -> bool:
        return self.values == other.values or (self.identity is not None and self.identity == other.identity)


class SaidOnDay(NamedTuple):
    """What the sources say of one field of an entity on one day."""

    stated: list[Claim]
    said: Said
    leads: dict[str, _Lead]
    """By source, the records that a correction would stay with."""

    def same_records(self, other: "SaidOnDay") -> bool:
        names = self.leads.keys() | other.leads.keys()
        if self.stated and self.said.source != other.said.source:
            names &= {_COMPANIONS}  # another source says the same, in a record of its own
        return all(n in self.leads and n in other.leads and self.leads[n].same_as(other.leads[n]) for n in names)

    def same_as(self, other: "SaidOnDay") -> bool:
        return same_value(self.said, other.said) and self.same_records(other)


def fields_to_compare(view: StoreView, jurisdiction: str, field: str) -> set[str]:
    """Those beside a field that `row_of` reads. Where there is none, a correction stays with no record."""
    closure, found = view.closure(field), set(_companions(view, field))
    if rule := matching_rule(view, field):
        found.add(rule.inputs[0].field)
    for source in view.sources(jurisdiction):
        if _tells_records_apart(source, blank=True) and any(name in source.definition.fields for name in closure):
            found.update(source.definition.stated)
    return found


def row_of(resolver: EntityResolver, entity: str, field: str) -> SaidOnDay:
    stated = resolver.stated(entity, field)
    giving = {leaf.source_name for claim in stated[:1] for leaf in leaves(claim)}
    leads: dict[str, _Lead] = {}
    for name in resolver.view.closure(field):
        for source, records in resolver.standing(entity, name).items():
            if (source in giving or not stated) and _tells_records_apart(records[0].source, blank=not stated):
                definition, record = records[0].source.definition, records[0].record
                identity = record.key if _has_own_keys(definition) else record.effective or ""
                leads[source] = _Lead(identity, tuple(map(record.value, definition.stated)))
    if companions := _companions(resolver.view, field):
        values = tuple(next((claim.value for claim in resolver.stated(entity, name)), None) for name in companions)
        leads[_COMPANIONS] = _Lead(_own_key(stated[0]) if stated else None, values)
    if rule := matching_rule(resolver.view, field):
        leads[_COMPANIONS] = _Lead(*place_meant(resolver, entity, rule))
    return SaidOnDay(stated, _said(resolver, stated), leads)


def _tells_records_apart(source: Source, *, blank: bool) -> bool:
    definition, dated_by = source.definition, source.definition.match.effective
    if definition.combines or (source.links and source.links.has_shares):
        return False
    if dated_by and any(name in dated_by.attributes for item in definition.mappings for name in item.rule.attributes):
        return True
    return blank and _has_own_keys(definition)


def _has_own_keys(definition: SourceDefinition) -> bool:
    return bool(definition.match.key) and not definition.match.by_key


def _own_key(claim: Claim) -> tuple[str, str] | None:
    if claim.source and claim.record and _has_own_keys(claim.source.definition):
        return claim.source.name, claim.record.key
    return None


def _companions(view: StoreView, field: str) -> list[str]:
    """The field that it goes `with`, and those that go with it."""
    own = view.fields[field].goes_with
    return [name for name, other in view.fields.items() if name == own or other.goes_with == field]


def said_of(resolver: EntityResolver, entity: str, field: str) -> Said:
    """What the sources say of a field, as it is kept with a correction."""
    keys = tuple(sorted({(source.name, digest(record.key)) for source, record in resolver.records(entity)}))
    cells = tuple(sorted(other_cells(resolver, entity).items()))
    return replace(_said(resolver, resolver.stated(entity, field)), keys=keys, cells=cells)


def fields_of_twins(view: StoreView, jurisdiction: str) -> set[str]:
    """Those that `other_cells` reads."""
    definitions = (source.definition for source in view.sources(jurisdiction))
    return {field for definition in definitions if definition.match.content for field in definition.stated}


def other_cells(resolver: EntityResolver, entity: str) -> dict[str, str]:
    """Where the entity is a record without an id, a digest of each cell that could tell it from a twin."""
    found = {}
    for source, record in resolver.records(entity):
        definition = source.definition
        if definition.match.content and record.key == entity:
            for slot in definition.slots(*definition.stated):
                names = definition.attributes[slot]
                if names not in definition.match.content and not names_a_row_number(names[0]):
                    found[f"{source.name}.{names[-1]}"] = digest(record.raw(slot))
    return found


def _said(resolver: EntityResolver, stated: list[Claim]) -> Said:
    if not stated:
        return Said()
    if resolver.view.joined(stated[0].field):  # its value alone counts, and not the thousands of cells behind it
        return Said(digest(stated[0].value), raw=digest(stated[0].value))
    raw = (text for leaf in leaves(stated[0]) for text in (leaf.raw if leaf.source else [leaf.value]))
    return Said(digest(stated[0].value), stated[0].source_name, digest(*raw))


def leaves(claim: Claim) -> Iterator[Claim]:
    """The claims of records, and the corrections, that a claim is or is derived from across records."""
    if claim.source or not claim.inputs:
        yield claim
    else:
        for item in claim.inputs:
            yield from leaves(item)


def same_value(one: Said, other: Said) -> bool:
    """The same value; or the same raw text, which a repaired rule may read differently."""
    return one.value == other.value or bool(one.value and (one.source, one.raw) == (other.source, other.raw))
