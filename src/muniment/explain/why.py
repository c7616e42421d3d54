"""Why a field has its value, why it has none, and what a token names."""

from collections.abc import Iterator, Sequence
from typing import get_args, get_type_hints

from msgspec.structs import replace

from muniment.explain.basis import is_left_out
from muniment.explain.describe import describe, describe_capture, describe_erased, describe_erasure, describe_purged
from muniment.explain.describe_joins import describe_members, describe_reference, why_unmatched
from muniment.explain.describe_runs import describe_decision
from muniment.explain.formerly import formerly
from muniment.explain.history import ending_of_joined, spans
from muniment.explain.rivals import Ranking
from muniment.model.answers import (
    NO_VALUE_BY_RULE,
    Ending,
    RecordInfo,
    Retirement,
    Shown,
    Silence,
    Span,
    StaleInput,
    Why,
)
from muniment.model.captures import ERASED
from muniment.model.citations import NOT_CONFIRMED
from muniment.model.decisions import Decision
from muniment.model.decisions.captures import WithdrawDecision
from muniment.model.rules import MATCHED
from muniment.model.state import Mapping, Source
from muniment.resolve.claims import Claim, claim_of
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.erased import erasure_of, erasure_of_field
from muniment.resolve.find import find_claim, find_entity
from muniment.resolve.locators import FoundClaim
from muniment.resolve.records import KeyHistory, Record, date_of, has_text, raw_of, rejects
from muniment.resolve.view import StoreView
from muniment.store.gone import RecordedErasure
from muniment.support.errors import ErasedError, PurgedError

_MOST_TELLING_FIRST = get_args(get_type_hints(Silence)["reason"])
_Silences = Iterator[tuple[Silence, Decision | None]]
"""Each with the decision that caused it, if one did."""


def why(view: StoreView, given: str, field: str) -> Why:
    """A field's preferred value with its evidence and the claims that it beat, or else why it has none."""
    name = view.field(field).name
    entity, resolver = find_entity(view.about(name), given)
    return answers_of(resolver, entity, [name])[name]


def show(view: StoreView, given: str, fields: Sequence[str] | None = None) -> Shown:
    """An entity's records, and the answer of `why` for each of these fields, or for all."""
    if fields is None:
        asked, resolver = find_entity(view, given)
        fields = list(view.fields)
    else:
        asked, resolver = find_entity(view.about(*fields), given)
    entity = asked._replace(id=view.decisions.survivor(*asked))
    keys = dict.fromkeys((source.name, record.key) for source, record in resolver.records(entity.id))
    records = [RecordInfo(source, key, str(entity)) for source, key in keys]
    return Shown(str(entity), answers_of(resolver, asked, fields), records, _retirement(view, asked), view.kind_name)


def answers_of(resolver: EntityResolver, entity: Entity, fields: Sequence[str]) -> dict[str, Why]:
    """The answer of `why` for each of an entity's fields, from a resolver that has it."""
    answers = {field: _why(resolver, entity, field) for field in fields}
    if erasure := erasure_of(resolver.view, *entity):
        answers = {field: _unless_erased(resolver.view, entity, answer, erasure) for field, answer in answers.items()}
    unstated = [field for field, answer in answers.items() if answer.reason == "never-stated"]
    if not unstated:
        return answers
    # Only earlier runs can tell a value that our own edit removed from one that nobody ever gave.
    past = spans(resolver, entity, unstated) if resolver.view.position > 1 else []
    unknown = resolver.view.ever_unknown_fields(entity.jurisdiction)
    for field in unstated:
        if silent := _last_to_end(past, field):
            answers[field] = replace(answers[field], reason="vanished", silent=silent)
        elif field in unknown:
            silence = Silence("", "purged", "whether purged evidence gave it one is no longer known")
            answers[field] = replace(answers[field], reason="purged", silent=[silence])
    return answers


def _unless_erased(view: StoreView, entity: Entity, answer: Why, erasure: RecordedErasure) -> Why:
    """A field whose cells were destroyed has no value, though nobody left it blank."""
    if answer.value is not None:
        return answer
    has_erased_cells = any(ERASED in silence.raw.values() for silence in answer.silent)
    if not (has_erased_cells or erasure_of_field(view, *entity, answer.field)):
        return answer
    return replace(answer, reason="erased", silent=[], decisions=[describe_erasure(erasure)])


def _last_to_end(past: list[Span], field: str) -> list[Silence]:
    """A silence for each claim of a field that the latest run to end any of them ended."""
    ended = [(span, span.ended) for span in past if span.ended and span.field == field]
    last = max((ending.run or 0 for _, ending in ended), default=None)
    return [
        Silence(span.source or "", "vanished", f'it gave "{span.value}" until run {last}: {ending.detail}')
        for span, ending in ended
        if ending.run == last
    ]


def why_token(view: StoreView, token: str) -> Why:
    """The claim that a token names, with its evidence, and whether it is preferred, outranked or ended today."""
    try:
        found = find_claim(view, token)
    except ErasedError:
        return describe_erased(view, token)
    except PurgedError:
        return describe_purged(view, token)
    return why_found(view, found)


def why_found(view: StoreView, found: FoundClaim, *, keep_entity: bool = False) -> Why:
    """`why_token` for a claim that has been found. With `keep_entity`, it is told of no other that has its record."""
    view = view.of_kind(found.view.kind)
    answer = _of_claim(view, found, keep_entity=keep_entity)
    if keep_entity:
        return answer
    # An aggregate's token names its entity, so it was never about another.
    if answer.entity and not found.claim.interim and not _starts_from_aggregate(found.claim):
        here, _, name = answer.entity.partition("/")
        return replace(answer, formerly=formerly(view.about(answer.field), found, Entity(here, name)))
    return answer


def _starts_from_aggregate(claim: Claim) -> bool:
    if claim.mapping and claim.mapping.rule.over:
        return True
    return bool(claim.inputs) and _starts_from_aggregate(claim.inputs[0])


def _of_claim(view: StoreView, found: FoundClaim, *, keep_entity: bool) -> Why:
    """Describe a claim as of the latest run that holds it, and say how it stands today."""
    claim, entity, field = found.claim, found.entity, found.claim.field
    still_held = found.view is view
    view = view.about(field)
    then = view if still_held else found.view
    if claim.source and claim.record and not (claim.interim or keep_entity):
        name, record = last_holder(then, claim.source, claim.record, field)
        entity = entity._replace(id=name)
        claim = claim_of(claim.source, record, field)
    resolver = found.resolver or EntityResolver(then, entity.jurisdiction, [entity.id])
    if claim.interim:
        return replace(describe(resolver, entity, claim), status="interim")
    entity = entity._replace(id=view.decisions.survivor(*entity))
    if not entity.id or field == MATCHED:  # a place or address that was matched by, or that met no entity
        assert claim.source and claim.record
        resolver.key_histories[claim.source.name] = KeyHistory(view.blobs, claim.source, [claim.record.key])
        return describe(resolver, entity, claim)

    if still_held and entity.id in resolver.ids:
        today = resolver
    else:
        today = EntityResolver(view, entity.jurisdiction, [entity.id])
    standing = Why(str(entity), field, None)
    if field in view.fields:
        standing = _why(today, entity, field)
    answers = list(standing.competing)
    if standing.token:
        answers.insert(0, replace(standing, competing=[], silent=[]))
    others = [answer for answer in answers if answer.token != claim.token]
    for answer in answers:
        if answer.token == claim.token:
            return replace(answer, competing=others, silent=standing.silent, retired=standing.retired)

    if found.resolver and found.view.joined(field):
        ended = ending_of_joined(view, found.resolver, found.entity, claim)
    else:
        ended = next((span.ended for span in spans(today, entity, [field]) if span.token == claim.token), None)
    if not ended and not (claim.source or claim.decision) and found.view.as_of <= view.as_of:
        ended = Ending("replaced", "an input's preferred value changed")
    status = "ended" if ended else "not-yet-effective"
    # Its members and inputs are those of the entity that it was made for, which may since have been merged.
    answer = replace(describe(resolver, found.entity if found.resolver else entity, claim), entity=str(entity))
    return replace(answer, status=status, ended=ended, competing=others, stale=_stale_inputs(view, claim))


def last_holder(view: StoreView, source: Source, record: Record, field: str) -> tuple[str, Record]:
    """The entity and row that hold a claim today, or else that last did. A key may move, and keep its claims."""
    key_history, origin = KeyHistory(view.blobs, source, [record.key]), record.origin(field)
    _, standing = key_history.in_force(record.key, view.as_of) or (0, [])
    for rows in (standing, *reversed(key_history.versions[record.key].values())):
        holding = [row for row in rows if row.origin(field) == origin]
        for row in holding:
            if name := view.decisions.attach(source.definition, row.key, row.entity):
                return name, row
        for row in holding:  # a decision detached each of them
            if row.entity:
                return row.entity, row
    return "", record


def _why(resolver: EntityResolver, asked: Entity, field: str) -> Why:
    """The preferred claim, the claims that lost, the sources that are silent, and the decisions behind them all."""
    view = resolver.view
    entity = asked._replace(id=view.decisions.survivor(*asked))
    ranking = Ranking(resolver, entity.id, field)
    speaking = [ranking.winner, *(loser.claim for loser in ranking.losers if not loser.other_record)]
    heard = {claim.source.name for claim in speaking if claim and claim.source}
    found = list(_silences(resolver, entity, field, heard))
    distinct = {repr(silence): silence for silence, _ in found}.values()  # each polygon of a map may say the same
    silent = sorted(distinct, key=lambda silence: _MOST_TELLING_FIRST.index(silence.reason))
    competing = [
        replace(
            describe(resolver, entity, loser.claim),
            status="competing",
            selection=loser.selection,
            other_record=loser.other_record,
            disputes=loser.disputes,
            stale=_stale_inputs(view, loser.claim),
        )
        for loser in ranking.losers
    ]
    if ranking.winner:
        answer = describe(resolver, entity, ranking.winner)
        answer = replace(answer, status="preferred", selection=ranking.why_it_won(), competing=competing)
        answer = replace(answer, stale=_stale_inputs(view, ranking.winner))
        kind = view.fields[field].refers
        if kind and not view.is_withheld(ranking.winner.value):
            answer = replace(answer, refers=describe_reference(view, entity.jurisdiction, kind, ranking.winner.value))
    else:
        if any(loser.selection.criterion == "with" for loser in ranking.losers):
            silent.insert(0, _without_partner(resolver, entity, field))
        reason = silent[0].reason if silent else "never-stated"
        answer = Why(
            str(entity),
            field,
            None,
            unit=view.fields[field].unit,
            reason=reason,
            competing=competing,
            kind=view.kind_name,
        )
        across = view.fields[field].across
        if across and across.rule.over and resolver.exists(entity.id):
            answer = replace(answer, over=describe_members(resolver, entity, across))
    decisions = {info.run: info for info in answer.decisions}
    bearing = [
        *(decision for _, decision in found),
        view.decisions.children.get(entity),
        *_inherited(resolver, entity, field),
    ]
    decisions |= {decision.run: describe_decision(view, decision) for decision in bearing if decision}
    return replace(answer, silent=silent, decisions=list(decisions.values()), retired=_retirement(view, asked))


def _without_partner(resolver: EntityResolver, entity: Entity, field: str) -> Silence:
    partner = str(resolver.view.fields[field].partner)
    if claims := resolver.stated(entity.id, partner):
        detail = f"it goes with {partner}, and the record of {claims[0].source_name} that gave that has none"
        return Silence("", "blank", detail)
    return Silence("", "blank", f"it goes with {partner}, which no record gives")


def _inherited(resolver: EntityResolver, entity: Entity, field: str) -> Iterator[Decision | None]:
    """A value derived across records depends on whatever silenced a source of its inputs."""
    for name in resolver.view.closure(field)[:-1]:
        yield from (decision for _, decision in _silences(resolver, entity, name, set()))


def _stale_inputs(view: StoreView, claim: Claim) -> list[StaleInput]:
    if not claim.declared:
        return []
    from muniment.explain.stale import stale_inputs  # it loads DuckDB, which most answers do without

    return stale_inputs(view, claim)


def _retirement(view: StoreView, entity: Entity) -> Retirement | None:
    decision = view.decisions.retirement(*entity)
    if not decision:
        return None
    successors = [
        str(entity._replace(id=view.decisions.survivor(entity.jurisdiction, name))) for name in decision.successors
    ]
    return Retirement(successors, describe_decision(view, decision))


def _silences(resolver: EntityResolver, entity: Entity, field: str, heard: set[str]) -> _Silences:
    """Why each source that could give the field does not. Those that are `heard` do give it."""
    if mapping := resolver.view.fields[field].across:
        claim, reason = resolver.across(entity.id, mapping)
        if claim:
            return
        if reason:
            yield Silence("", "quarantined", reason), None
        elif not mapping.rule.joins and all(resolver.claims(entity.id, item.field) for item in mapping.rule.inputs):
            yield Silence("", "blank", NO_VALUE_BY_RULE), None
        else:
            yield Silence("", "blank", _lacking(resolver, entity, mapping)), None
        return
    for name, key_history in resolver.key_histories.items():
        if field in key_history.source.definition.fields:
            yield from _source_silences(resolver, entity, field, key_history, heard=name in heard)


def _lacking(resolver: EntityResolver, entity: Entity, mapping: Mapping) -> str:
    """What a field that is derived across records is blank for want of."""
    view, rule = resolver.view, mapping.rule
    if rule.via:
        return why_unmatched(resolver, entity, mapping)
    if rule.over:
        if not resolver.exists(entity.id):
            return f"it has no record of its own on {view.as_of}, so nothing is calculated over what refers to it"
        members = view.of_kind(rule.over.kind).kind_name
        if not resolver.related.members(rule.over).of(entity.id, view.as_of):
            return f"no {members} refers to it"
        if rule.over.by:
            return f"no {members} counts, or the one that it takes by {rule.over.by} has no {rule.over.of}"
        return f"no {members} that refers to it gives one"
    for item in rule.followed:
        references = resolver.claims(entity.id, item.reference)
        if not references:
            return f"its {item.reference} has no value"
        value = references[0].value
        if resolver.related.followed(item, value, view.as_of):
            continue
        referred = describe_reference(view, entity.jurisdiction, item.kind, value)
        if referred.entity:
            lack = f"the {referred.kind} {referred.entity} has no {item.field}"
            if reason := _why_not_cited(view.of_kind(item.kind).about(), entity.jurisdiction, value, item.field):
                return f"{lack}: {reason}"
            return lack
        if referred.decisions and referred.decisions[-1].kind == "split":
            return f'its {item.reference} is "{value}", and run {referred.decisions[-1].run} split that {referred.kind}'
        return f'its {item.reference} is "{value}", which is no {referred.kind}'
    return "an input has no value"


def _why_not_cited(view: StoreView, jurisdiction: str, reference: str, field: str) -> str:
    """If an amendment has ended the citation of a referred entity's field, the words that say so."""
    entity = Entity(jurisdiction, view.decisions.survivor(jurisdiction, reference))
    resolver = EntityResolver(view, jurisdiction, [entity.id], [field])
    details = (silence.detail for silence, _ in _silences(resolver, entity, field, set()))
    return next((detail for detail in details if NOT_CONFIRMED in detail), "")


def _source_silences(
    resolver: EntityResolver, entity: Entity, field: str, key_history: KeyHistory, *, heard: bool
) -> _Silences:
    view, source = resolver.view, key_history.source
    if not heard and any(capture.is_gone for capture in source.captures):
        yield Silence(source.name, "purged", "whatever a purged capture of it said is no longer known"), None
    yield from _withdrawals(resolver, entity, field, source)
    if source.withdrawn:
        return
    set_aside = rejects(view.blobs, source, entity.id, source.until(view.as_of).standing)
    for reject in set_aside:
        capture, locator = describe_capture(source, reject.t), source.locator(reject.t, reject.position)
        yield Silence(source.name, "quarantined", reject.reason, capture=capture, locator=locator), None
    if heard:
        return
    records = resolver.standing(entity.id, field).get(source.name)
    if records and not source.definition.combines:
        yield _unstated(source, records[0].record, field, leads=len(records) > 1), None
        return
    keys_set_aside = {reject.key for reject in set_aside}
    for key in key_history.versions:
        if key in keys_set_aside:
            continue
        own = [row for row in key_history.records(key) if entity.id in (row.entity, resolver.attached(source, row))]
        if own:
            yield from _key_silences(resolver, entity, field, key_history, own)


def _key_silences(
    resolver: EntityResolver, entity: Entity, field: str, key_history: KeyHistory, own: list[Record]
) -> _Silences:
    """Why one key gives no value. `own` are all of its records that have ever been about the entity."""
    source, key, decisions = key_history.source, own[0].key, resolver.view.decisions
    t, records = key_history.in_force(key, resolver.view.as_of) or (None, [])
    owned = set(map(id, own))
    in_force = [record for record in records if id(record) in owned]
    if not in_force and any(record.value(field) for record in own):
        yield _absent(key_history, own, t, records, resolver.view.as_of), None
    for record in in_force:
        target = resolver.attached(source, record)
        if target == entity.id:
            yield _unstated(source, record, field), None
            continue
        moved_by: Sequence[Decision]
        if target:
            moved_by = decisions.behind(source.name, entity.jurisdiction, key, record.entity)
            detail = f"{key} is attached to {target}"
        else:
            moved_by = list(decisions.unmatched.get((source.name, key), {}).values())
            detail = f"{key} was detached from it"
        if moved_by:
            yield Silence(source.name, "unmatched", detail), moved_by[-1]
        else:
            yield Silence(source.name, "not-yet-effective", "the split that makes it is still to come"), None


def _absent(key_history: KeyHistory, own: list[Record], t: int | None, instead: list[Record], as_of: str) -> Silence:
    """Why none of a key's records for an entity stands. Table `t`, if any, has others `instead`."""
    source, key = key_history.source, own[0].key
    via = source.definition.match.via
    linked_since = [row.link.period.since for row in own if row.link]
    begins = min(_first_day(source, row) for row in own)
    if via and t is not None and min(linked_since) > as_of:
        met = f"the entity's own {via.to} meets it only from {begins}"
        return Silence(source.name, "not-yet-effective", met)
    if t is None or begins > as_of:
        return Silence(source.name, "not-yet-effective", f"its record takes effect on {begins}")
    detail = f"{key} is not in it"
    if instead and source.links:
        detail = f"{key} no longer meets it"
    elif instead:
        detail = f"{key} now names {instead[0].entity}"
    return Silence(source.name, "vanished", detail, describe_capture(source, t))


def _first_day(source: Source, record: Record) -> str:
    """The day from which a record could speak of its entity."""
    if record.link:
        return max(date_of(source, record), record.link.period.since)
    return date_of(source, record)


def _unstated(source: Source, record: Record, field: str, *, leads: bool = False) -> Silence:
    """For a record that stands, and has no value. If it `leads`, the source has others for the entity."""
    quarantined = record.reason(field)
    rule = source.definition.fields[field].rule
    details = []
    raw = raw_of(source, record, field, record.t, record.position)
    if quarantined:
        details.append(quarantined)
    elif rule.derived and not all(record.value(item.field) for item in rule.inputs):
        details.append("an input has no value")
    elif is_left_out(source, record, field):
        details += [NO_VALUE_BY_RULE, "its worker neither quoted nor stamped it"]
        raw = {}
    elif has_text(source, record, field):
        details.append(NO_VALUE_BY_RULE)
    if leads:
        details.append("this record leads, and only one speaks for a source")
    return Silence(
        source=source.name,
        reason="quarantined" if quarantined else "blank",
        detail="; ".join(details),
        capture=describe_capture(source, record.t),
        locator=source.locator(record.t, record.position),
        raw=raw,
    )


def _withdrawals(
    resolver: EntityResolver, entity: Entity, field: str, source: Source
) -> Iterator[tuple[Silence, Decision]]:
    """Those that changed what this source says of the field, judged from the run before each."""
    view = resolver.view

    def said(position: int) -> dict[str, Claim]:
        state = view.earlier(position)
        if field not in state.fields:
            return {}
        then = EntityResolver(state, entity.jurisdiction, [entity.id], [field])
        claims = [*then.stated(entity.id, field), *then.passed_over(entity.id, field)]
        return {claim.token: claim for claim in claims if claim.source_name == source.name}

    for decision in view.decisions.standing_of(WithdrawDecision):
        if decision.source != source.name:
            continue
        was = view.earlier(decision.run - 1).source(source.name)
        # One that was held, or had yet to take effect, was saying nothing.
        spoke = not decision.captures or any(t.capture in decision.captures for t in was.until(view.as_of).tables)
        if was.rests_on_purged or not spoke:
            continue
        before, after = said(decision.run - 1), said(decision.run)
        if ended := next((claim for token, claim in before.items() if token not in after), None):
            capture = describe_capture(was, ended.first_stated[0])
            yield Silence(source.name, "withdrawn", f'it said "{ended.value}"', capture), decision
        elif after.keys() - before.keys():
            yield Silence(source.name, "withdrawn", "the capture that had ended this claim"), decision
