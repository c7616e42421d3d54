"""What a correction was made to: a value, and the records that it stood beside.

Say the last deed of a lot has no price, and someone fills it in. That is no price for the unpriced deed before it, nor
for the next. So a correction holds only while the same record leads, or one that states all the same values.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from muniment.model.decisions import Said, digest
from muniment.resolve.claims import Claim
from muniment.resolve.dossier import Dossier
from muniment.resolve.selection import StandingRecord


class _Lead(NamedTuple):
    identity: str | None
    values: tuple[str, ...]


class Row(NamedTuple):
    """What the sources say of one field of an entity on one day."""

    stated: list[Claim]
    said: Said
    leads: dict[str, _Lead]
    """Of the sources of events that give the value or, if there is none, that could."""

    def same_records(self, other: "Row") -> bool:
        if self.stated and self.said.source != other.said.source:
            return True  # another source says the same, beside its own record
        return self.leads.keys() == other.leads.keys() and all(
            lead.identity == other.leads[name].identity or lead.values == other.leads[name].values
            for name, lead in self.leads.items()
        )

    def same_as(self, other: "Row") -> bool:
        return same_value(self.said, other.said) and self.same_records(other)


def row_of(dossier: Dossier, entity: str, field: str) -> Row:
    """The dossier must have every field of any source that `has_events`."""
    stated = dossier.stated(entity, field)
    leads: dict[str, _Lead] = {}
    giving = {leaf.source_name for claim in stated[:1] for leaf in leaves(claim)}
    wanted = {source.name for source in dossier.sources if source.has_events and (source.name in giving or not stated)}
    for name in dossier.moment.closure(field) if wanted else ():
        standing = dossier.standing(entity, name)
        leads |= {source: _lead(standing[source][0]) for source in wanted & standing.keys()}
    return Row(stated, _said(stated), leads)


def _lead(standing: StandingRecord) -> _Lead:
    definition, record = standing.source.definition, standing.record
    has_own_key = definition.match.key and not definition.match.by_key
    return _Lead(record.key if has_own_key else record.effective, tuple(map(record.value, definition.stated)))


def said_of(dossier: Dossier, entity: str, field: str) -> Said:
    """What the sources say of a field, as it is kept with a correction."""
    keys = tuple(sorted({(source.name, digest(record.key)) for source, record in dossier.records(entity)}))
    return replace(_said(dossier.stated(entity, field)), keys=keys)


def _said(stated: list[Claim]) -> Said:
    if not stated:
        return Said()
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
