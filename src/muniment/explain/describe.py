"""A claim, a capture, a rule or a decision, in the words of an answer."""

from decimal import Decimal
from functools import partial
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from muniment.acquire.replies import read_index
from muniment.columns import texts, trimmed
from muniment.errors import PurgedError
from muniment.explain.record_url import link_of
from muniment.model import tokens
from muniment.model.answers import CaptureInfo, DecisionInfo, FileInfo, Locator, MatchInfo, RuleInfo, TableInfo, Why
from muniment.model.canonical import short
from muniment.model.captures import File, page_name
from muniment.model.decisions import Decision
from muniment.model.deliveries import BACKFILL
from muniment.model.layout import TABLE_SPAN
from muniment.model.names import BOX
from muniment.model.rules import MATCHED
from muniment.model.runs import Run
from muniment.model.stamps import PLACE
from muniment.model.state import Convention, Mapping, Source, Table
from muniment.model.tiles import TILES
from muniment.resolve.claims import Claim, claim_of
from muniment.resolve.dossier import Dossier, Entity
from muniment.resolve.find import find_claim, purged_at
from muniment.resolve.links import count_links, targets
from muniment.resolve.moment import Moment
from muniment.resolve.records import Record, Trail

_CITED_DEPTH = 8


def describe(dossier: Dossier, entity: Entity, claim: Claim, *, plain: bool = False, depth: int = 0) -> Why:
    """`plain` leaves out the match, for a claim that is itself part of one."""
    moment, source, record = dossier.moment, claim.source, claim.record
    inputs = [describe(dossier, entity, item, depth=depth) for item in claim.inputs]
    inputs += [_cited(moment, token, depth + 1) for token in claim.cited if depth < _CITED_DEPTH]
    common = Why(
        str(entity) if entity.id else "",
        claim.field,
        claim.value,
        claim.unit(moment.fields),
        token=claim.token,
        basis="declared" if claim.declared else "replayable",
        inputs=inputs,
    )
    if claim.mapping:
        common = replace(common, rule=describe_rule(moment, claim.mapping, claim))
    if claim.decision:
        rule, decisions = (
            RuleInfo("correction", str(claim.decision.act), []),
            [describe_decision(moment, claim.decision)],
        )
        return replace(common, basis="attested", effective=claim.date, rule=rule, decisions=decisions)
    if not (source and record):
        basis = "attested" if any(item.basis == "attested" for item in inputs) else common.basis
        inherited = {decision.run: decision for item in inputs for decision in item.decisions}
        return replace(common, basis=basis, effective=claim.date, decisions=list(inherited.values()))
    trail, origin = dossier.trails[source.name], record.origin(claim.field)
    t = origin // TABLE_SPAN
    capture, definition = source.capture_of(t), source.definition
    rows = [row for row in trail.versions[record.key][t] if row.origin(claim.field) == origin]
    rows = [record] if claim.interim else rows
    locators = [_locator(source, row) for row in {row.position: row for row in rows}.values()]
    file = file_of(moment, source, t, locators[0])
    decided = decisions_behind(moment, entity, claim)
    manual = any(decision.kind == "match" for decision in decided)
    return replace(
        common,
        source=source.name,
        link=link_of(source, record) or (file and (file.canonical_url or file.loaded_url)) or None,
        file=file,
        licence=definition.licence,
        capture=describe_capture(source, t),
        locator=locators[0],
        locators=locators,
        raw=_declared_raw(claim) if definition.stamped else raw_of(source, record, claim.field, t),
        effective=record.effective or first_stated(trail, record, claim.field),
        effective_from="record" if record.effective else "published" if capture.published else "collected",
        confirmed=last_confirmed(trail, record, claim.field, moment.as_of),
        match=None if plain else _match(dossier, entity, source, record, manual),
        decisions=[describe_decision(moment, decision) for decision in decided],
    )


def decisions_behind(moment: Moment, entity: Entity, claim: Claim) -> list[Decision]:
    """Those that let a record's captures in, and that attach it to its entity."""
    source, record = claim.source, claim.record
    assert source and record
    captures = {source.tables[index].capture for index in (claim.first_stated[0], record.t)}
    accepts = (d for d in moment.decisions.standing if d.kind == "accept" and d.source == source.name)
    behind = moment.decisions.behind(source.name, entity.jurisdiction, record.key, record.entity)
    return [*(decision for decision in accepts if captures.intersection(decision.captures)), *behind]


def _cited(moment: Moment, token: str, depth: int) -> Why:
    try:
        past, entity, claim = find_claim(moment, token)
    except PurgedError:
        return describe_purged(moment, token)
    dossier = Dossier(past, entity.jurisdiction, [entity.id])
    if claim.source and claim.record:
        dossier.trails[claim.source.name] = Trail(moment.blobs, claim.source, [claim.record.key])
    return describe(dossier, entity, claim, plain=not entity.id, depth=depth)


def describe_purged(moment: Moment, token: str) -> Why:
    run, purge, source, capture = next(purged_at(moment, tokens.parse(token)))
    summary = f"purged {capture.name} ({capture.date}) of {source.name}"
    decision = DecisionInfo(run.position, run.id, "purge", summary, purge.reason, run.actor, run.time)
    return Why("", "", None, reason="purged", token=token.strip(), source=source.name, decisions=[decision])


def _declared_raw(claim: Claim) -> dict[str, str]:
    """Under the names that the field map had then."""
    assert claim.mapping
    return {name[0]: text for name, text in zip(claim.mapping.rule.attributes, claim.raw[2:], strict=False)}


def raw_of(source: Source, record: Record, field: str, t: int) -> dict[str, str]:
    return {source.column_name(t, slot): record.raw(slot) for slot in source.definition.quoted(field)}


def stretch_end(trail: Trail, record: Record, field: str) -> int | None:
    """The first table in which the record's key no longer makes this claim."""
    later = ((t, rows) for t, rows in trail.versions[record.key].items() if t > record.t)
    return next((t for t, rows in later if not _restates(trail, rows, record, field)), None)


def first_stated(trail: Trail, record: Record, field: str) -> str:
    """A district that is redrawn keeps its claims, but says them of a lot only from when it meets that lot."""
    start = record.origin(field) // TABLE_SPAN
    if trail.source.links:
        earlier = (item for item in reversed(trail.versions[record.key].items()) if item[0] <= record.t)
        unbroken = takewhile(lambda item: _restates(trail, item[1], record, field), earlier)
        start = min((t for t, _ in unbroken), default=start)
    return trail.source.capture_of(start).date


def _restates(trail: Trail, rows: list[Record], record: Record, field: str) -> bool:
    own = [row for row in rows if row.entity == record.entity] if trail.source.links else rows
    return any(row.origin(field) == record.origin(field) for row in own)


def last_confirmed(trail: Trail, record: Record, field: str, as_of: str) -> str:
    source = trail.source
    tables = range(record.t, stretch_end(trail, record, field) or len(source.tables))
    dates = [source.capture_of(t).date for t in tables if source.tables[t].complete or t in trail.versions[record.key]]
    return max((date for date in dates if date <= as_of), default=dates[0])


def describe_capture(source: Source, t: int) -> CaptureInfo:
    capture, table = source.capture_of(t), source.tables[t]
    layout = table.layouts[0]
    return CaptureInfo(
        capture.address,
        capture.name,
        capture.published,
        capture.collected,
        capture.occurrence,
        capture.run,
        table.reader,
        layout.encoding,
        layout.separator,
        source.shortfall(t),
    )


def describe_rule(moment: Moment, mapping: Mapping, claim: Claim) -> RuleInfo:
    rule, table, rate, reply, convention = mapping.rule, None, None, None, Convention()
    if rule.step:
        files = [TableInfo(mapping.names[address], address) for address in rule.evidence]
        return RuleInfo(rule.name, mapping.version, [], notes=mapping.notes, evidence=files)
    if claim.source and claim.record:
        attributes = claim.source.definition.attributes
        raw = [claim.record.raw(attributes.index(name)) for name in rule.attributes]
        first = claim.source.tables[claim.record.origin(rule.field) // TABLE_SPAN]
        table, rate = _row_taken(moment, mapping, raw), _rate_used(moment, mapping, raw, first)
        reply, convention = reply_used(moment, claim.source, mapping, raw), first.columns[rule.field].convention
    read = (
        [f"from {convention.crs[:40]}"]
        if convention.crs
        else ["milliseconds from 1970"] * (convention.values == "epoch")
    )
    return RuleInfo(rule.name, mapping.version, [*read, *_steps(mapping)], table, rate, reply, mapping.notes)


def reply_used(moment: Moment, source: Source, mapping: Mapping, raw: list[str]) -> TableInfo | None:
    service = mapping.rule.geocode
    if not service or mapping.rule.code:
        return None
    from muniment.rules.evaluate import Evaluator

    query = Evaluator(moment.blobs, mapping).looked_up([texts([text]) for text in raw], 1).values[0].as_py()
    reply = read_index(moment.blobs, source.replies.get(service.url)).get(query)
    return TableInfo(reply.url, reply.address, None, f"answered {reply.time[:10]}") if reply else None


def _row_taken(moment: Moment, mapping: Mapping, raw: list[str]) -> TableInfo | None:
    rule = mapping.rule
    if not rule.lookup:
        return None
    from muniment.rules.lookup import LookupTable

    name = mapping.names[rule.lookup.table]
    lookup = moment.blobs.recent((rule.lookup, name), partial(LookupTable, moment.blobs, rule.lookup, name))
    # Explaining never runs stored Python, so the row that such a rule chose is left to replay.
    code = trimmed(texts(raw))[0].as_py() if rule.kind == "from" else None
    if rule.kind == "sql":
        from muniment.rules.evaluate import Evaluator

        code = Evaluator(moment.blobs, mapping).stated([texts([text]) for text in raw], 1).values[0].as_py()
    row = lookup.rows.get(code or "")
    return TableInfo(lookup.table.name, rule.lookup.table, None if row is None else lookup.table.locator(row))


def _rate_used(moment: Moment, mapping: Mapping, raw: list[str], table: Table) -> TableInfo | None:
    if not (rule := mapping.rule).rates:
        return None
    from muniment.rules.convert import Converter

    converter = Converter(moment.blobs, mapping)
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
        converted and converted + (f" (× {rule.factor})" if rule.factor else ""),
        rule.places is not None and f"rounded to {Decimal(1).scaleb(-rule.places):f}",
        rule.check and f"check {rule.check}",
    ]
    return [step for step in steps if isinstance(step, str)]


def _match(dossier: Dossier, entity: Entity, source: Source, record: Record, manual: bool) -> MatchInfo:
    definition, rule = source.definition, source.definition.match
    found = MatchInfo("a decision", record.key, definition.match_version, record.confidence or "1")
    if manual:
        return found
    if (via := rule.via) and not record.entity:
        own = [claim_of(source, record, MATCHED)] if record.value(MATCHED) else []
        claims = [describe(dossier, entity, claim, plain=True) for claim in own]
        return replace(found, by=f"nothing: its {via.by} leads to no one entity", claims=claims, entities=0)
    if via:
        met = entity._replace(id=record.entity)  # which may since have been merged
        against = Dossier(targets(dossier.moment, met.jurisdiction), met.jurisdiction, [met.id], [via.to])
        theirs = against.claims(met.id, via.to)[:1] if via.to in against.moment.fields else []
        own = [claim_of(source, record, MATCHED)] if record.value(MATCHED) else []
        claims = [
            *(describe(dossier, entity, c, plain=True) for c in own),
            *(describe(against, met, c) for c in theirs),
        ]
        least = f", overlapping at least {via.min_overlap:g}" if via.min_overlap and record.confidence else ""
        shared = count_links(dossier.moment.blobs, source, record.origin(MATCHED))
        return replace(found, by=f"{via.by}, to {via.to}{least}", claims=claims, entities=shared)
    if definition.stamped:
        return replace(found, by="the worker's word")
    term = rule.entity or rule.key
    assert term
    columns = term.expression or ", ".join(names[0] for names in term.attributes)
    return replace(found, by=f"{'key' if rule.by_key else 'entity'} {columns}")


def _locator(source: Source, record: Record) -> Locator:
    attributes, found = source.definition.attributes, source.locator(record.t, record.position)
    if source.definition.stamped and (place := record.raw(attributes.index(PLACE))):
        return found | {"place": place}
    return found | {"box": record.raw(attributes.index((BOX,)))} if (BOX,) in attributes else found


def file_of(moment: Moment, source: Source, t: int, locator: Locator) -> FileInfo | None:
    """The page or file of a capture that holds a record, if that is more than the capture itself."""
    capture = source.capture_of(t)
    if not (capture.envelope or capture.listed):
        return None
    paged = capture.origin and capture.origin.kind != "url"
    name = page_name(int(locator["page"])) if paged else locator.get("member") if capture.listed else capture.name
    if capture.envelope:
        for number, sent in enumerate(moment.store.envelope(capture.envelope), 1):
            if number == locator.get("page", 1) if capture.stamps else f"{name}/".startswith(f"{sent.name}/"):
                return FileInfo(
                    sent.name,
                    sent.address,
                    sent.method or None,
                    sent.url or None,
                    sent.body,
                    sent.loaded_url or None,
                    sent.canonical_url,
                    sent.time,
                    sent.headers,
                    sent.verbatim,
                )
    # A shapefile's record is spread over its files, so none of them is enough.
    files = (
        moment.blobs.get_json(capture.address, list[File]) if source.tables[t].reader.partition("/")[0] != "gis" else []
    )
    return next((FileInfo(file.name, file.address) for file in files if f"{name}/".startswith(f"{file.name}/")), None)


def describe_decision(moment: Moment, decision: Decision) -> DecisionInfo:
    undone = moment.decisions.undone.get(decision.run)
    return DecisionInfo(
        decision.run,
        decision.run_id,
        decision.kind,
        _summary(moment, decision),
        decision.reason,
        decision.actor,
        decision.time,
        [TableInfo(file.name, file.address) for file in decision.evidence],
        undone.run if undone else None,
        decision.effective,
    )


def _summary(moment: Moment, decision: Decision) -> str:
    record, entity = f"{decision.source}:{decision.key}", f"{decision.jurisdiction}/{decision.entity}"
    captures = [moment.source(str(decision.source)).captures[number] for number in decision.captures]
    subject = (
        ", ".join(f"{capture.name} ({capture.date}) of {decision.source}" for capture in captures) or decision.source
    )
    first = decision.corrections[0] if len(decision.corrections) == 1 else None
    corrected = (
        f"{first.field} of {first.jurisdiction}/{first.entity} to {first.value}"
        if first
        else f"{len(decision.corrections):,} values"
    )
    since = f" from {decision.effective}" if decision.effective else ""
    return {
        "accept": f"accepted {subject}{' as partial' if decision.partial else ''}",
        "withdraw": f"withdrew {subject}",
        "correct": f"corrected {corrected}",
        "match": f"matched {record} to {entity}{since}",
        "unmatch": f"unmatched {record} from {entity}",
        "merge": f"merged {entity} into {''.join(decision.successors)}{since}",
        "split": f"split {entity} into {', '.join(decision.successors)}{since}",
        "revert": f"reverted run {decision.reverts}",
        "approve": f"approved backfill plan {short(str(decision.plan))} for {decision.target}",
        "hold": f"put a hold on {decision.source or entity}",
        "retain": "shortened the time for which evidence is kept",
    }[decision.kind]


def describe_subject(moment: Moment, run: Run) -> str | None:
    """A few words on what a run recorded, if that was not a new state."""
    if not run.subject:
        return None
    if any(run.subject in purge.subjects for _, purge in moment.store.purges):
        return "(purged)"
    subject = moment.blobs.get_json(run.subject, dict[str, Any])
    if run.topic == TILES:
        return f"{subject['making']['tileset']}, {subject['tiles']:,} tiles"
    if "reason" in subject:
        named = subject.get("key") or ", ".join(f"{name}#{number + 1}" for name, number in subject["captures"])
        return f'{named}: "{subject["reason"]}"'
    if run.topic == BACKFILL:
        return f"plan {short(subject.get('plan', run.subject))}"
    return " for ".join(str(subject[name]) for name in ("name", "target", "recipient") if name in subject)
