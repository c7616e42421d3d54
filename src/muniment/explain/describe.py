"""A claim and its capture, in the words of an answer."""

from typing import Literal
from urllib.parse import unquote_plus

from msgspec.structs import replace

from muniment.explain.basis import rests_on_a_word
from muniment.explain.citations import with_citation
from muniment.explain.describe_joins import decisions_of_join, describe_match, describe_members
from muniment.explain.describe_rules import describe_rule
from muniment.explain.describe_runs import describe_decision
from muniment.explain.record_url import link_of
from muniment.explain.stretches import first_stated, last_confirmed
from muniment.model import tokens
from muniment.model.answers import CaptureInfo, DecisionInfo, FileInfo, Locator, MatchInfo, RuleInfo, Why
from muniment.model.captures import File, page_name
from muniment.model.decisions import Decision
from muniment.model.decisions.captures import AcceptDecision
from muniment.model.decisions.records import MatchDecision
from muniment.model.decisions.suppressions import SuppressDecision
from muniment.model.layout import TABLE_SPAN
from muniment.model.rules import MATCHED
from muniment.model.state import Source
from muniment.resolve.claims import Claim, claim_of
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.erased import erasure_behind
from muniment.resolve.find import find_claim, gone_behind
from muniment.resolve.kinds import kind_of
from muniment.resolve.links import count_links, day_met, targets
from muniment.resolve.records import KeyHistory, Record, day_linked
from muniment.resolve.view import StoreView
from muniment.store.gone import RecordedErasure
from muniment.support.errors import PurgedError

_CITED_DEPTH = 8


def describe(resolver: EntityResolver, entity: Entity, claim: Claim, *, plain: bool = False, depth: int = 0) -> Why:
    """A claim with its evidence, rule, inputs and match. It does not say how the claim stands among others.

    `plain` leaves out the match, for a claim that is itself part of one. `depth` counts the citations followed so far.
    """
    return _describe(resolver, entity, claim, {}, plain=plain, depth=depth)


def _describe(
    resolver: EntityResolver, entity: Entity, claim: Claim, done: dict[int, Why], *, plain: bool, depth: int
) -> Why:
    """`done` has the inputs that are described so far, by `id`. Claims that share an input share its description."""
    if claim.holder:
        resolver, entity = claim.holder.resolver, entity._replace(id=claim.holder.id)
    view, is_aggregate = resolver.view, bool(claim.mapping and claim.mapping.rule.over)
    if view.is_withheld(claim.value):
        return _withheld(view, entity, claim)
    inputs = []
    for item in () if is_aggregate else claim.inputs:
        if id(item) not in done:
            done[id(item)] = _describe(resolver, entity, item, done, plain=False, depth=depth)
        inputs.append(done[id(item)])
    if depth < _CITED_DEPTH:
        inputs += [_cited(view, token, depth + 1) for token in claim.cited]
    answer = Why(
        entity=str(entity) if entity.id else "",
        field=claim.field,
        value=claim.value,
        unit=claim.unit(view.fields),
        token=claim.token,
        basis="declared" if rests_on_a_word(claim) else "replayable",
        inputs=inputs,
        kind=view.kind_name,
    )
    if claim.mapping:
        answer = replace(answer, rule=describe_rule(view, claim.mapping, claim))
    if claim.decision:
        rule = RuleInfo("correction", claim.decision.act, [])
        reason = claim.decision.reason_for(tokens.parse(claim.token).position)
        decisions = [replace(describe_decision(view, claim.decision), reason=reason)]
        return replace(answer, basis="attested", effective=claim.date, rule=rule, decisions=decisions)
    if claim.source and claim.record:
        return with_citation(view, claim, _with_record(answer, resolver, entity, claim, plain=plain))
    # It is derived across records, so all of its evidence is that of its inputs.
    assert claim.mapping
    if claim.attested:
        answer = replace(answer, basis="attested")
    if is_aggregate:
        answer = replace(answer, over=describe_members(resolver, entity, claim.mapping))
    if claim.mapping.rule.via:
        answer = replace(answer, match=describe_match(resolver, entity, claim, inputs))
    inherited = {decision.run: decision for item in inputs for decision in item.decisions}
    if claim.mapping.rule.joins:
        inherited |= {decision.run: decision for decision in decisions_of_join(view, entity.jurisdiction, claim)}
    answer = with_citation(view, claim, answer)
    return replace(answer, effective=claim.date or None, decisions=list(inherited.values()))


def _withheld(view: StoreView, entity: Entity, claim: Claim) -> Why:
    """Only whose claim it is, and the decisions that name its entity. Its rule and its place could tell more."""
    latest = StoreView.at(view.store).of_kind(view.kind)
    naming = [one for one in latest.decisions.standing_of(SuppressDecision) if entity in one.entities()]
    return Why(
        entity=str(entity) if entity.id else "",
        field=claim.field,
        value=claim.value,
        reason="withheld",
        token=claim.token,
        source=claim.source_name,
        effective=claim.date or None,
        decisions=[describe_decision(latest, decision) for decision in naming],
        kind=view.kind_name,
    )


def _without_withheld_request(view: StoreView, file: FileInfo, source: Source, record: Record) -> FileInfo:
    """A worker may have found a page by searching for a name."""
    mask = view.blobs.mask
    said = (file.url, file.body, file.loaded_url, file.canonical_url)
    if not (mask and mask.has_record(source.name, record.key)):
        return file
    if any(text and mask.mentions(unquote_plus(text)) for text in said):
        return replace(file, url=None, body=None, loaded_url=None, canonical_url=None, headers={})
    return file


def _with_record(answer: Why, resolver: EntityResolver, entity: Entity, claim: Claim, *, plain: bool) -> Why:
    """Add where a published claim was first stated, when, and how its record came to be about the entity."""
    view, source, record = resolver.view, claim.source, claim.record
    assert source and record
    key_history, origin = resolver.key_histories[source.name], record.origin(claim.field)
    t = origin // TABLE_SPAN
    if claim.interim:
        rows = [record]
    else:
        rows = key_history.stating(key_history.versions[record.key][t], record, claim.field)
    by_position = {row.position: row for row in rows}
    locators = [kind_of(source).locator(row) for row in by_position.values()]
    file = file_of(view, source, t, locators[0])
    if file and source.definition.traits.pages_read_apart:
        file = _without_withheld_request(view, file, source, record)
    link = link_of(source, record)
    if file and not link:
        link = file.canonical_url or file.loaded_url
    decided = decisions_behind(view, entity, claim)
    manual = any(isinstance(decision, MatchDecision) for decision in decided)
    return replace(
        answer,
        source=source.name,
        link=link or None,
        file=file,
        licence=source.definition.licence,
        capture=describe_capture(source, t),
        locator=locators[0],
        locators=locators,
        raw=claim.raw_text,
        effective=record.effective or first_stated(key_history, record, claim.field),
        effective_from=_dated_by(key_history, record, claim.field),
        confirmed=last_confirmed(key_history, record, claim.field, view.as_of),
        match=None if plain else _match(resolver, entity, source, record, manual),
        decisions=[describe_decision(view, decision) for decision in decided],
    )


def _dated_by(
    key_history: KeyHistory, record: Record, field: str
) -> Literal["record", "published", "collected", "matched", "edition"]:
    if record.effective:
        return "record"
    source = key_history.source
    if source.links and all(first_stated(key_history, record, field) != capture.date for capture in source.captures):
        return "matched"
    capture = source.capture_of(record.origin(field) // TABLE_SPAN)
    if capture.speaks_from not in (None, capture.published):
        return "edition"
    if capture.published:
        return "published"
    return "collected"


def decisions_behind(view: StoreView, entity: Entity, claim: Claim) -> list[Decision]:
    """The decisions that accepted a claim's captures, and those that attach its record to its entity."""
    source, record = claim.source, claim.record
    assert source and record
    captures = {source.tables[index].capture for index in (claim.first_stated[0], record.t)}
    accepts = [decision for decision in view.decisions.standing_of(AcceptDecision) if decision.source == source.name]
    behind = view.decisions.behind(source.name, entity.jurisdiction, record.key, record.entity)
    return [*(decision for decision in accepts if captures.intersection(decision.captures)), *behind]


def _cited(view: StoreView, token: str, depth: int) -> Why:
    try:
        past, entity, claim, _ = find_claim(view, token)
    except PurgedError:
        return describe_purged(view, token)
    resolver = EntityResolver(past, entity.jurisdiction, [entity.id])
    if claim.source and claim.record:
        resolver.key_histories[claim.source.name] = KeyHistory(view.blobs, claim.source, [claim.record.key])
    return describe(resolver, entity, claim, plain=not entity.id, depth=depth)


def describe_purged(view: StoreView, token: str) -> Why:
    """The answer for a token whose evidence is gone: no value, and the purge that removed it."""
    removal, source, capture = gone_behind(view, tokens.parse(token))[0]
    decision = DecisionInfo(
        run=removal.run.position,
        run_id=removal.run.id,
        kind="purge",
        summary=f"purged {capture.name} ({capture.date}) of {source.name}",
        reason=removal.reason,
        actor=removal.run.actor,
        time=removal.run.time,
    )
    return Why("", "", None, reason="purged", token=token.strip(), source=source.name, decisions=[decision])


def describe_erased(view: StoreView, token: str) -> Why:
    """The answer for a token whose cells are gone: no value, and the erasure that destroyed them."""
    erasure = erasure_behind(view, tokens.parse(token))
    assert erasure
    return Why("", "", None, reason="erased", token=token.strip(), decisions=[describe_erasure(erasure)])


def describe_erasure(recorded: RecordedErasure) -> DecisionInfo:
    """Who erased a value, when and why."""
    run = recorded.run
    return DecisionInfo(
        run=run.position,
        run_id=run.id,
        kind=run.kind,
        summary="erased it",
        reason=recorded.erasure.reason,
        actor=run.actor,
        time=run.time,
    )


def describe_capture(source: Source, t: int) -> CaptureInfo:
    """The capture that a source's table `t` was made from, and how it was read."""
    capture, table = source.capture_of(t), source.tables[t]
    return CaptureInfo(
        address=capture.address,
        name=capture.name,
        published=capture.published,
        collected=capture.collected,
        occurrence=capture.occurrence,
        run=capture.run,
        reader=table.reader,
        encoding=table.layouts[0].encoding,
        separator=table.layouts[0].separator,
        partial=source.shortfall(t),
        redacted=bool(capture.redacted),
    )


def _match(resolver: EntityResolver, entity: Entity, source: Source, record: Record, manual: bool) -> MatchInfo:
    """How a record came to be about an entity: by a decision, by naming it, or by its place or address."""
    found = MatchInfo("a decision", record.key, source.definition.match_version, record.confidence or "1")
    via = source.definition.match.via
    if manual:
        return found
    if not via:
        return replace(found, by=kind_of(source).matched_by())
    claims = []
    if record.value(MATCHED):
        claims.append(describe(resolver, entity, claim_of(source, record, MATCHED), plain=True))
    if not record.entity:
        return replace(found, by=f"nothing: its {via.by} leads to no one entity", claims=claims, entities=0)

    met = entity._replace(id=record.entity)  # which may since have been merged
    day = day_linked(record, resolver.view.as_of)
    then = targets(resolver.view, met.jurisdiction, day_met(source, day))
    against = EntityResolver(then, met.jurisdiction, [met.id], [via.to])
    if via.to in then.fields:
        claims += [describe(against, met, claim) for claim in against.claims(met.id, via.to)[:1]]
    by = f"{via.by}, to {via.to}"
    if via.min_overlap and record.confidence:
        by += f", overlapping at least {via.min_overlap:g}"
    return replace(
        found,
        by=by,
        claims=claims,
        entities=count_links(resolver.view.blobs, source, record.origin(MATCHED), day),
        own_share=record.link.own_share if record.link else None,
    )


def file_of(view: StoreView, source: Source, t: int, locator: Locator) -> FileInfo | None:
    """The page or file of a capture that holds a record, if that is more than the capture itself."""
    capture = source.capture_of(t)
    if not (capture.envelope or capture.listed):
        return None
    name: int | str | None = capture.name
    if capture.origin and capture.origin.kind != "url":
        name = page_name(int(locator["page"]))
    elif capture.listed:
        name = locator.get("member")
    exchanges = view.store.envelope(capture.envelope) if capture.envelope else []
    if sent := kind_of(source).page(exchanges, locator, str(name)):
        if capture.stamps and view.blobs.mask:
            sent = view.blobs.mask.page(sent)
        return FileInfo(
            name=sent.name,
            address=sent.address,
            method=sent.method or None,
            url=sent.url or None,
            body=sent.body,
            loaded_url=sent.loaded_url or None,
            canonical_url=sent.canonical_url,
            fetched=sent.time,
            headers=sent.headers,
            verbatim=sent.verbatim,
        )
    if source.tables[t].reader.partition("/")[0] == "gis":
        return None  # a shapefile's record is spread over its files, so none of them is enough
    for file in view.blobs.get_json(capture.address, list[File]):
        if f"{name}/".startswith(f"{file.name}/"):
            return FileInfo(file.name, file.address)
    return None
