"""Claims and their tokens, one at a time. `resolve.token_sql` makes the same tokens a column at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

from muniment.model import stamps, tokens
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.layout import TABLE_SPAN
from muniment.model.state import FieldDefinition, Mapping, Source
from muniment.resolve.records import Record, date_of


@dataclass(frozen=True)
class Claim:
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
    """For a stamped claim, the tokens that its worker gave as inputs."""
    interim: bool = False
    """A later step of the same record replaced it."""

    @property
    def first_stated(self) -> tuple[int, int]:
        """The table and the position."""
        assert self.record
        return divmod(self.record.origin(self.field), TABLE_SPAN)

    @property
    def declared(self) -> bool:
        """Whether it rests on a worker's word."""
        return bool(self.source and self.source.definition.stamped) or any(item.declared for item in self.inputs)

    def unit(self, fields: dict[str, FieldDefinition]) -> str | None:
        """A correction has no rule, and so takes its field's."""
        return self.mapping.rule.unit if self.mapping else fields[self.field].unit if self.field in fields else None

    @property
    def source_name(self) -> str | None:
        return self.source.name if self.source else None

    @property
    def raw(self) -> list[str]:
        """All the raw text that it rests on."""
        if self.source is None or self.record is None:
            return []
        return [self.record.raw(slot) for slot in self.source.definition.slots(self.field)]


def context_of(source: Source, t: int, name: str) -> str:
    """What every claim of one field that was first stated in one table has in common."""
    mapping, capture = source.definition.fields[name], source.capture_of(t)
    if mapping.rule.derived:
        return tokens.derived_context(mapping.version, name)
    reader = source.tables[t].reader
    return tokens.claim_context(source.name, capture.address, capture.occurrence, reader, mapping.version, name)


def claim_of(source: Source, record: Record, name: str, confirmed: str = "") -> Claim:
    """The record must have a value for the field."""
    definition, value = source.definition, record.value(name)
    mapping = definition.fields[name]
    inputs = [claim_of(source, record, item.field, confirmed) for item in mapping.rule.inputs]
    raw = [record.raw(definition.attributes.index(attribute)) for attribute in mapping.rule.attributes]
    t, position = divmod(record.origin(name), TABLE_SPAN)
    date, prefix = date_of(source, record, confirmed), source.capture_of(t).prefix
    if definition.stamped:
        token = tokens.make(prefix, position, record.cells[f"{name}.context"], stamps.items(record.key, *raw))
        step = definition.steps_by_id[raw[1][: stamps.STEP_ID]]
        return Claim(name, value, token, step, (), source, record, date, cited=stamps.inputs_of(raw[1]))
    items = [value, *(claim.token for claim in inputs)] if inputs else [record.key, *raw, value]
    token = tokens.make(prefix, position, context_of(source, t, name), items)
    return Claim(name, value, token, mapping, inputs, source, record, date)


def claim_across(mapping: Mapping, value: str, inputs: Sequence[Claim]) -> Claim:
    """It borrows the locator of its first input, which leads to its entity."""
    name, first = mapping.rule.field, tokens.parse(inputs[0].token)
    items = [value, *(claim.token for claim in inputs)]
    token = tokens.make(first.prefix, first.position, tokens.derived_context(mapping.version, name), items, "x")
    return Claim(name, value, token, mapping, inputs, date=max(claim.date for claim in inputs))


def claim_corrected(decision: CorrectDecision, number: int) -> Claim:
    item = decision.corrections[number - 1]
    return Claim(item.field, item.value, decision.token(number), decision=decision, date=decision.time[:10])
