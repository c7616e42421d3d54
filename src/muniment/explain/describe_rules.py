"""A rule, with the row, rate or reply that it used, in the words of an answer."""

from decimal import Decimal

from muniment.acquire.replies import Replies
from muniment.explain.words import times
from muniment.model.answers import RuleInfo, TableInfo
from muniment.model.rules import RuleDefinition
from muniment.model.state import Convention, Mapping
from muniment.resolve.claims import Claim
from muniment.resolve.view import StoreView
from muniment.rules.kinds.base import RuleKind, RuleOnRecord, kinds_in
from muniment.support.columns import texts

BLANK_IF = "blank if "


def describe_rule(view: StoreView, mapping: Mapping, claim: Claim) -> RuleInfo:
    """The steps by which a rule made a claim, and what it consulted for that claim's record."""
    rule = mapping.rule
    if rule.step:
        files = [TableInfo(mapping.names[address], address) for address in rule.evidence]
        return RuleInfo(rule.name, mapping.version, [], notes=mapping.notes, evidence=files)
    if not (claim.source and claim.record):
        return RuleInfo(rule.name, mapping.version, _steps(rule), notes=mapping.notes)

    record = rule_on_record(view, claim)
    consulted: dict[str, TableInfo] = {}
    evidence: list[TableInfo] = []
    for kind in kinds_in(rule):
        found = kind.consulted(record)
        if found and kind.shown_as == "evidence":
            evidence.append(found)
        elif found:
            consulted[kind.shown_as] = found
    return RuleInfo(
        name=rule.name,
        version=mapping.version,
        steps=[*_taken_from_capture(rule, record.convention), *_steps(rule)],
        table=consulted.get("table"),
        rate=consulted.get("rate"),
        reply=consulted.get("reply"),
        notes=mapping.notes,
        evidence=evidence,
    )


def rule_on_record(view: StoreView, claim: Claim) -> RuleOnRecord:
    """The rule that made a claim, with the cells that it read. Its kinds can then say what they consulted."""
    source, record, mapping = claim.source, claim.record, claim.mapping
    assert source and record and mapping
    raw = [record.raw(source.definition.attributes.index(name)) for name in mapping.rule.attributes]
    convention = source.tables[claim.first_stated[0]].columns[claim.field].convention
    replies = Replies(view.blobs, source.replies)

    def text_before(kind: type[RuleKind]) -> str | None:
        # Explaining never runs stored Python, so what such a rule chose is left to replay.
        if mapping.rule.code:
            return None
        from muniment.rules.evaluate import Evaluator

        cells = Evaluator(view.blobs, mapping, replies).text([texts([cell]) for cell in raw], 1, before=kind)
        return str(cells.values[0].as_py())

    return RuleOnRecord(
        blobs=view.blobs, mapping=mapping, replies=replies, raw=raw, convention=convention, text_before=text_before
    )


def _taken_from_capture(rule: RuleDefinition, convention: Convention) -> list[str]:
    steps = []
    if convention.crs:
        steps.append(f"from {convention.crs[:40]}")
    elif convention.values == "epoch":
        steps.append("milliseconds from 1970")
    if convention.zone and rule.type == "date":
        steps.append(f"the day in {convention.zone}")
    return steps


def _steps(rule: RuleDefinition) -> list[str]:
    """In the order in which they apply."""
    kinds, steps = kinds_in(rule), []
    if rule.via:
        steps.append(f"{rule.inputs[0].field} by {rule.via.by}")
    elif rule.derived:
        steps.append(str(rule.expression))
    steps += [step for kind in kinds if kind.reads_columns for step in kind.steps(rule)]
    if rule.null:
        steps.append(BLANK_IF + ", ".join(rule.null))
    steps += [step for kind in kinds if not kind.reads_columns for step in kind.steps(rule)]
    if rule.format:
        steps.append(f"format {rule.format}")
    if rule.pivot_year:
        steps.append(f"years from {rule.pivot_year}")
    if conversion := _conversion(rule):
        steps.append(conversion)
    if rule.places == 0:
        steps.append("rounded to a whole number")
    elif rule.places is not None:
        steps.append(f"rounded to {Decimal(1).scaleb(-rule.places):f}")
    if rule.check:
        steps.append(f"check {rule.check}")
    return steps


def _conversion(rule: RuleDefinition) -> str | None:
    factor = f" ({times(rule.factor)})" if rule.factor else ""
    if rule.unit_attribute is not None:
        return f"the unit in {rule.attributes[rule.unit_attribute][0]} to {rule.unit}{factor}"
    if rule.source_unit:
        return f"{rule.source_unit} to {rule.unit}{factor}"
    if rule.factor:
        return f"in {rule.unit}{factor}"
    return None
