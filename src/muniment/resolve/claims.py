"""Claims and their tokens, one at a time. `resolve.token_sql` makes the same tokens a column at a time."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from muniment.model import tokens
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.layout import TABLE_SPAN
from muniment.model.state import FieldDefinition, Mapping, Source
from muniment.model.withheld import WITHHELD
from muniment.resolve.kinds import kind_of
from muniment.resolve.records import Record, date_of
from muniment.store.blobs import Blobs


class OtherEntity(NamedTuple):
    """The other entity that an input is about, and the `EntityResolver` that gave it."""

    resolver: Any
    id: str


class Membership(NamedTuple):
    """One member of an aggregate, with its claim, if it has one, for each of the aggregate's `fields`."""

    id: str
    claims: Sequence["Claim | None"]

    def line(self) -> bytes:
        """What it adds to the aggregate's token."""
        return tokens.encode([self.id, *(claim.token if claim else "" for claim in self.claims)])


class Claim(Struct, frozen=True):
    """From a record, from other claims across an entity, or from a correction."""

    field: str
    value: str
    token: str
    mapping: Mapping | None = None
    inputs: Sequence["Claim"] = ()
    source: Source | None = None
    record: Record | None = None
    date: str = ""
    """Its effective date, counting its latest confirmation."""
    decision: CorrectDecision | None = None
    cited: Sequence[str] = ()
    """The tokens that it gives as its inputs, which may be of any source and entity."""
    interim: bool = False
    """A later step of the same record replaced it."""
    holder: OtherEntity | None = None
    """Set where it is an input of another entity's claim."""
    members: Sequence[Membership] = ()
    """Of an aggregate, in order of id, with only the claims that it rests on. Those are its `inputs`."""

    @property
    def first_stated(self) -> tuple[int, int]:
        """The table and the position."""
        assert self.record
        return divmod(self.record.origin(self.field), TABLE_SPAN)

    def with_inputs(self) -> list["Claim"]:
        """All that it is made from, inputs first, and then itself. One that several share comes once."""
        found: dict[int, Claim] = {}

        def add(claim: Claim) -> None:
            for item in claim.inputs:
                if id(item) not in found:
                    add(item)
            found[id(claim)] = claim

        add(self)
        return list(found.values())

    @property
    def declared(self) -> bool:
        """Whether it rests on a worker's word."""
        return any(one.source and one.source.definition.traits.basis == "declared" for one in self.with_inputs())

    @property
    def attested(self) -> bool:
        """Whether it rests on a correction."""
        return any(one.decision for one in self.with_inputs())

    def unit(self, fields: dict[str, FieldDefinition]) -> str | None:
        """The unit of its value. A correction has no rule, and so takes its field's."""
        if self.mapping:
            return self.mapping.rule.unit
        return fields[self.field].unit if self.field in fields else None

    @property
    def source_name(self) -> str | None:
        """None for a correction, and for a claim that is derived across records."""
        return self.source.name if self.source else None

    @property
    def raw(self) -> list[str]:
        """Every stored cell that it rests on. While these stay the same, its record says the same."""
        if self.source is None or self.record is None:
            return []
        return [self.record.raw(slot) for slot in self.source.definition.slots(self.field)]

    @property
    def raw_text(self) -> dict[str, str]:
        """The published text that it rests on, by the publisher's names for it."""
        if not (self.source and self.record and self.mapping):
            return {}
        return kind_of(self.source).raw_text(self.record, self.field, self.mapping)


def claim_of(source: Source, record: Record, name: str, confirmed: str = "") -> Claim:
    """A record's claim for a field that it has a value for. `confirmed` is the date of a later capture that kept it."""
    return _claim_of(source, record, name, confirmed, {})


def _claim_of(source: Source, record: Record, name: str, confirmed: str, made: dict[str, Claim]) -> Claim:
    """`made` has the record's claims so far, so that those which are derived from one field share its claim."""
    inputs = []
    for item in source.definition.fields[name].rule.inputs:
        if item.field not in made:
            made[item.field] = _claim_of(source, record, item.field, confirmed, made)
        inputs.append(made[item.field])
    identity = kind_of(source).identify(record, name, [claim.token for claim in inputs])
    return Claim(
        field=name,
        value=record.value(name),
        token=identity.token,
        mapping=identity.mapping,
        inputs=inputs,
        source=source,
        record=record,
        date=date_of(source, record, confirmed),
        cited=identity.cited,
    )


def interim_claims(blobs: Blobs, source: Source, record: Record) -> Iterator[Claim]:
    """The claims of a record that its own later steps replaced."""
    for field, earlier in kind_of(source).interim_records(blobs, record):
        yield replace(claim_of(source, earlier, field), interim=True)


def claim_across(mapping: Mapping, value: str, inputs: Sequence[Claim]) -> Claim:
    """A claim derived across an entity's records. It borrows its first input's locator, which leads to the entity."""
    name, first = mapping.rule.field, tokens.parse(inputs[0].token)
    items = [value, *(claim.token for claim in inputs)]
    token = tokens.make(first.prefix, first.position, tokens.derived_context(mapping.version, name), items, "x")
    return Claim(name, value, token, mapping=mapping, inputs=inputs, date=max(claim.date for claim in inputs))


def claim_aggregated(
    mapping: Mapping, jurisdiction: str, entity: str, value: str, members: Sequence[Membership]
) -> Claim:
    """A claim made from an entity's members. It may have none, so its locator is made from its rule and the entity."""
    name, inputs = mapping.rule.field, [claim for member in members for claim in member.claims if claim]
    items = [jurisdiction, entity, value, sha256(b"".join(member.line() for member in members)).hexdigest()]
    position = tokens.aggregate_position(entity, len(members))
    context = tokens.aggregate_context(mapping.version, name)
    token = tokens.make(tokens.prefix_of(mapping.version), position, context, items, "x")
    return Claim(name, value, token, mapping=mapping, inputs=inputs, members=members)


def claim_withheld(mapping: Mapping, jurisdiction: str, entity: str) -> Claim:
    """It stands for a claim that is derived across records from something that is suppressed."""
    name, prefix = mapping.rule.field, tokens.prefix_of(mapping.version)
    context = tokens.derived_context(mapping.version, name)
    token = tokens.make(prefix, tokens.id_number(entity), context, [jurisdiction, entity, WITHHELD], "x")
    return Claim(name, WITHHELD, token, mapping=mapping)


def claim_corrected(decision: CorrectDecision, number: int) -> Claim:
    """The claim that one of a decision's corrections makes, counting them from 1."""
    item = decision.corrections[number - 1]
    return Claim(item.field, item.value, decision.token(number), decision=decision, date=decision.time[:10])
