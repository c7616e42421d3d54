"""A rule, with the row, rate or reply that it used, in the words of an answer."""

from decimal import Decimal
from functools import partial

from muniment.acquire.replies import read_index
from muniment.model.answers import RuleInfo, TableInfo
from muniment.model.layout import TABLE_SPAN
from muniment.model.state import Convention, Mapping, Source, Table
from muniment.resolve.claims import Claim
from muniment.resolve.view import StoreView
from muniment.support.columns import texts, trimmed


def describe_rule(view: StoreView, mapping: Mapping, claim: Claim) -> RuleInfo:
    rule, table, rate, reply, convention = mapping.rule, None, None, None, Convention()
    if rule.step:
        files = [TableInfo(mapping.names[address], address) for address in rule.evidence]
        return RuleInfo(rule.name, mapping.version, [], notes=mapping.notes, evidence=files)
    if claim.source and claim.record:
        attributes = claim.source.definition.attributes
        raw = [claim.record.raw(attributes.index(name)) for name in rule.attributes]
        first = claim.source.tables[claim.record.origin(rule.field) // TABLE_SPAN]
        table, rate = _row_taken(view, mapping, raw), _rate_used(view, mapping, raw, first)
        reply, convention = reply_used(view, claim.source, mapping, raw), first.columns[rule.field].convention
    read = (
        [f"from {convention.crs[:40]}"]
        if convention.crs
        else ["milliseconds from 1970"] * (convention.values == "epoch")
    )
    if convention.zone and rule.type == "date":
        read.append(f"the day in {convention.zone}")
    return RuleInfo(rule.name, mapping.version, [*read, *_steps(mapping)], table, rate, reply, mapping.notes)


def reply_used(view: StoreView, source: Source, mapping: Mapping, raw: list[str]) -> TableInfo | None:
    service = mapping.rule.geocode
    if not service or mapping.rule.code:
        return None
    from muniment.rules.evaluate import Evaluator

    query = Evaluator(view.blobs, mapping).looked_up([texts([text]) for text in raw], 1).values[0].as_py()
    reply = read_index(view.blobs, source.replies.get(service.url)).get(query)
    return TableInfo(reply.url, reply.address, None, f"answered {reply.time[:10]}") if reply else None


def _row_taken(view: StoreView, mapping: Mapping, raw: list[str]) -> TableInfo | None:
    rule = mapping.rule
    if not rule.lookup:
        return None
    from muniment.rules.lookup import LookupTable

    name = mapping.names[rule.lookup.table]
    lookup = view.blobs.recent((rule.lookup, name), partial(LookupTable, view.blobs, rule.lookup, name))
    # Explaining never runs stored Python, so the row that such a rule chose is left to replay.
    code = trimmed(texts(raw))[0].as_py() if rule.kind == "from" else None
    if rule.kind == "sql":
        from muniment.rules.evaluate import Evaluator

        code = Evaluator(view.blobs, mapping).stated([texts([text]) for text in raw], 1).values[0].as_py()
    row = lookup.rows.get(code or "")
    return TableInfo(lookup.table.name, rule.lookup.table, None if row is None else lookup.table.locator(row))


def _rate_used(view: StoreView, mapping: Mapping, raw: list[str], table: Table) -> TableInfo | None:
    if not (rule := mapping.rule).rates:
        return None
    from muniment.rules.convert import Converter

    converter = Converter(view.blobs, mapping)
    used = converter.rate_used([texts([text]) for text in raw], table.columns[rule.field].convention)
    if not (used and converter.rates):
        return None
    (currency, found), rows = used, converter.rates.table
    return TableInfo(
        rows.name, rule.rates.table, rows.locator(found.row), f"1 {currency} = {found.rate} on {found.date}"
    )


def _steps(mapping: Mapping) -> list[str]:
    rule = mapping.rule
    given = (
        rule.source_unit if rule.unit_attribute is None else f"the unit in {rule.attributes[rule.unit_attribute][0]}"
    )
    converted = f"{given} to {rule.unit}" if given else rule.factor and f"in {rule.unit}"
    steps = [
        rule.expression,
        rule.code and f"{rule.code.file}:{rule.code.function}",
        rule.null and f"blank if {', '.join(rule.null)}",
        rule.lookup and f"{rule.lookup.match} to {rule.lookup.take}",
        rule.format and f"format {rule.format}",
        rule.pivot_year and f"years from {rule.pivot_year}",
        converted and converted + (f" (× {rule.factor})" if rule.factor else ""),
        rule.places is not None and f"rounded to {Decimal(1).scaleb(-rule.places):f}",
        rule.check and f"check {rule.check}",
    ]
    return [step for step in steps if isinstance(step, str)]
