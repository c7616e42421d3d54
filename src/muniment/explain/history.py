"""Every claim that was ever made about an entity: when it was first stated, last confirmed, and why it ended."""

from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from itertools import groupby, islice, takewhile

from msgspec.structs import replace

from muniment.explain import words
from muniment.explain.citations import rests_on_a_note
from muniment.explain.describe import describe_erasure
from muniment.explain.lapses import LapseWording
from muniment.explain.stretches import first_stated, last_confirmed, link_end
from muniment.model.answers import NO_VALUE_BY_RULE, Ending, History, Span
from muniment.model.clock import START_OF_TIME, day_of
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.layout import MEMBER_SPAN, TABLE_SPAN
from muniment.model.periods import Period
from muniment.model.runs import STATE
from muniment.model.state import Source
from muniment.resolve.claims import Claim, claim_corrected, claim_of
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.erased import erasure_of
from muniment.resolve.find import find_entity
from muniment.resolve.kinds.declared import PagesOfRows
from muniment.resolve.records import KeyHistory, Record, has_text, rejects
from muniment.resolve.view import StoreView

MOST_STRETCHES = 100
"""A median may change with each of thousands of sales, so the history of a joined field goes back only this far."""
_INPUT_CHANGED = "an input's preferred value changed"


def history(view: StoreView, given: str, field: str | None) -> History:
    """Every claim ever made about an entity, for one field or for all, in order of field and then of time."""
    if field is None:
        fields = None
        asked, resolver = find_entity(view, given)
    else:
        fields = [view.field(field).name]
        asked, resolver = find_entity(view.about(*fields), given, fields)
    entity = asked._replace(id=view.decisions.survivor(*asked))
    order = {name: index for index, name in enumerate(view.fields)}

    def place(span: Span) -> tuple[int, str, str, str, bool]:
        return order.get(span.field, len(order)), span.field, span.first_stated, span.effective, not span.ended

    found, cut_short = _spans(resolver, entity, fields)
    unknown = [name for name in view.ever_unknown_fields(entity.jurisdiction) if _is_asked(name, fields)]
    erasure = erasure_of(view, *entity)
    erased = describe_erasure(erasure) if erasure else None
    return History(str(entity), sorted(found, key=place), purged=sorted(unknown), erased=erased, cut_short=cut_short)


def _is_asked(field: str, fields: Sequence[str] | None) -> bool:
    return fields is None or field in fields


def spans(resolver: EntityResolver, entity: Entity, fields: Sequence[str] | None) -> list[Span]:
    """What today's rules make of every release, then whatever earlier runs said that today's do not."""
    return _spans(resolver, entity, fields)[0]


def _spans(resolver: EntityResolver, entity: Entity, fields: Sequence[str] | None) -> tuple[list[Span], dict[str, str]]:
    """The spans, and for each joined field that has too many, the day before which they are left out."""
    view = resolver.view
    names = [name for name in view.fields if _is_asked(name, fields)]
    today, cut_short = [*_stated(resolver, entity, fields)], {}
    for name in filter(view.joined, names):
        stretches = list(islice(_across(resolver, entity, name), MOST_STRETCHES + 1))
        today += stretches[:MOST_STRETCHES]
        if stretches[MOST_STRETCHES:]:
            cut_short[name] = today[-1][1].first_stated
    today += _corrections(view, entity, fields)
    found = {span.token: replace(span, unit=claim.unit(view.fields)) for claim, span in today}
    newer = resolver
    for past in islice(view.revisions(entity.jurisdiction), 1, None):
        if newer.would_say_the_same(past):
            continue
        earlier = EntityResolver(past, entity.jurisdiction, {entity.id, *resolver.ids}, fields)
        merged_since = [one for one in earlier.ids if view.decisions.survivor(entity.jurisdiction, one) == entity.id]
        for name in {past.decisions.survivor(*entity), *merged_since}:
            for span in _said_earlier(view, earlier, entity._replace(id=name), fields, found):
                found[span.token] = span
        newer = earlier
    preferred = {claim.token for name in names for claim in resolver.claims(entity.id, name)[:1]}
    return [replace(span, preferred=token in preferred) for token, span in found.items()], cut_short


def _said_earlier(
    view: StoreView, earlier: EntityResolver, entity: Entity, fields: Sequence[str] | None, known: Container[str]
) -> Iterator[Span]:
    """What an earlier run said that no later one does. Of a joined field, that is only the last value that it gave."""
    past = earlier.view
    later = view.earlier(past.position + 1)
    for claim, span in _stated(earlier, entity, fields):
        if span.token not in known:
            ended = revised = _revised(claim, past, later)
            if span.ended and ended.reason != "withdrawn":
                ended = span.ended
            yield replace(span, ended=ended, revised=revised, unit=claim.unit(past.fields))
    for field in past.fields:
        if not (_is_asked(field, fields) and past.joined(field)):
            continue
        # It is much quicker to ask for today's claim than for the day on which that began.
        if any(claim.token in known for claim in earlier.stated(entity.id, field)):
            continue
        for claim, span in islice(_across(earlier, entity, field), 1):
            if span.token not in known:
                lost = None if span.ended else _lost(view, earlier, entity, claim)
                yield replace(span, ended=span.ended or lost, revised=lost, unit=claim.unit(past.fields))


def ending_of_joined(view: StoreView, resolver: EntityResolver, entity: Entity, claim: Claim) -> Ending | None:
    """What ended a joined claim, given a resolver of the last run and day to hold it. None if it is still to come."""
    then = resolver.view
    if then.as_of > view.as_of:
        return None
    if then.as_of < view.as_of:
        days = sorted({*resolver.days([claim.field]), *resolver.confirmations()})
        for day in days:
            if then.as_of < day <= view.as_of and not _holds(resolver.on(day), entity, claim):
                return Ending("replaced", _INPUT_CHANGED, day)
    return _lost(view, resolver, entity, claim)


def _holds(resolver: EntityResolver, entity: Entity, claim: Claim) -> bool:
    name = resolver.view.decisions.survivor(*entity)
    return any(one.token == claim.token for one in resolver.stated(name, claim.field))


def _lost(view: StoreView, resolver: EntityResolver, entity: Entity, claim: Claim) -> Ending:
    """Which run stopped making a joined claim. It need not be the next, since a mere new release can do that."""
    then = resolver.view
    runs = takewhile(lambda run: run.position > then.position, view.store.ledger.about(STATE, view.position))
    positions = sorted(run.position for run in runs)

    def is_lost(position: int) -> bool:
        later = then.earlier(position)
        if claim.field not in later.fields:
            return True
        return not _holds(EntityResolver(later, entity.jurisdiction, [entity.id], [claim.field]), entity, claim)

    if not positions:
        return Ending("replaced", _INPUT_CHANGED)
    index = 0
    if not is_lost(positions[0]):
        index = bisect_left(positions, True, hi=len(positions) - 1, key=is_lost)
    return _revised(claim, then, then.earlier(positions[index]))


def _stated(resolver: EntityResolver, entity: Entity, fields: Sequence[str] | None) -> Iterator[tuple[Claim, Span]]:
    """The claims that one run's rules make of every release, and those derived across the entity's own records."""
    for name, key in resolver.keys(entity.id):
        key_history = resolver.key_histories[name]
        source = key_history.source
        if source.withdrawn:
            continue
        asked = [field for field in source.definition.stated if _is_asked(field, fields)]
        for record in key_history.records(key):
            given = [field for field in asked if record.value(field)]
            if given and resolver.attached(source, record) == entity.id and _ever_met(key_history, record):
                for field in given:
                    yield _published(resolver, entity, key_history, record, field)
    for field, declared in resolver.view.fields.items():
        if declared.across and _is_asked(field, fields) and not resolver.view.joined(field):
            yield from _across(resolver, entity, field)


def _published(
    resolver: EntityResolver, entity: Entity, key_history: KeyHistory, record: Record, field: str
) -> tuple[Claim, Span]:
    claim = claim_of(key_history.source, record, field)
    first = first_stated(key_history, record, field)
    raw, file = _text_behind(resolver.view, claim), None
    capture = key_history.source.capture_of(claim.first_stated[0])
    if raw and not capture.stamps:  # a worker's capture is called after its first page
        file = capture.name
    return claim, Span(
        field=field,
        value=claim.value,
        token=claim.token,
        source=key_history.source.name,
        effective=record.effective or first,
        first_stated=first,
        last_confirmed=last_confirmed(key_history, record, field, resolver.view.as_of),
        ended=_ended(resolver, entity, key_history, record, field),
        interpreted=rests_on_a_note(claim),
        raw=raw,
        file=file,
    )


def _text_behind(view: StoreView, claim: Claim) -> dict[str, str]:
    """The cells that a claim and its inputs quote. None of a shape, or of a value that is withheld."""
    if view.is_withheld(claim.value):
        return {}
    found: dict[str, str] = {}
    for one in claim.with_inputs():
        if one.mapping and one.mapping.rule.type != "geometry":
            found |= one.raw_text
    return found


def _across(resolver: EntityResolver, entity: Entity, field: str) -> Iterator[tuple[Claim, Span]]:
    """Such a claim stands for as long as its inputs are the preferred ones. The latest comes first."""
    as_of = resolver.view.as_of
    dated = {then.view.as_of: then for then in resolver.through_time([field]) if then.view.as_of <= as_of}
    latest_first = ((day, next(iter(dated[day].stated(entity.id, field)), None)) for day in sorted(dated, reverse=True))
    stretches = groupby(latest_first, lambda pair: pair[1].token if pair[1] else None)
    followed_on = None
    for _, pairs in stretches:
        stretch = list(pairs)
        (_, claim), (first_day, _) = stretch[0], stretch[-1]
        if claim:
            span = _sourceless_span(claim, first_stated=first_day, last_confirmed=max(claim.date, first_day))
            if followed_on:
                span = replace(span, ended=Ending("replaced", _INPUT_CHANGED, followed_on))
            yield claim, span
        followed_on = first_day


def _sourceless_span(claim: Claim, *, first_stated: str, last_confirmed: str) -> Span:
    """For a correction, or a claim that is derived across records."""
    return Span(
        field=claim.field,
        value=claim.value,
        token=claim.token,
        source=None,
        effective=first_stated,
        first_stated=first_stated,
        last_confirmed=last_confirmed,
        interpreted=rests_on_a_note(claim),
        corrected=bool(claim.decision),
    )


def _ever_met(key_history: KeyHistory, record: Record) -> bool:
    """A lot may have been redrawn into a district only after that was redrawn too, or out of it before it was drawn."""
    if not record.link or record.link.period == Period():
        return True
    for day in filter(record.link.period.has, key_history.days(record.key)):
        _, standing = key_history.in_force(record.key, day) or (None, [])
        if record in standing:
            return True
    return False


def _ended(
    resolver: EntityResolver, entity: Entity, key_history: KeyHistory, record: Record, field: str
) -> Ending | None:
    """What later record or match ended a claim. None while it stands, or has yet to."""
    source, as_of = key_history.source, resolver.view.as_of

    def holds(rows: list[Record]) -> bool:
        return any(resolver.attached(source, row) == entity.id for row in key_history.stating(rows, record, field))

    current, rows = key_history.in_force(record.key, as_of) or (None, [])
    if current is None or holds(rows):
        return None
    order = key_history.succession(record.key)
    following = order[order.index(record.t) + 1 : order.index(current) + 1]
    t = next((t for t in following if not holds(key_history.versions[record.key][t])), None)
    parted = link_end(key_history, record)
    if parted and parted <= as_of and (t is None or parted < key_history.start(record.key, t)):
        assert source.definition.match.via
        return Ending("match", f"from then on its {source.definition.match.via.to} does not meet {record.key}", parted)
    if not following:
        return None
    if t is None:
        t = current
    capture, rows = source.capture_of(t), key_history.versions[record.key][t]
    reason, detail = _what_became_of(resolver.view, entity, source, record, field, t, rows)
    return Ending(reason, detail, key_history.start(record.key, t), capture.run)


def _what_became_of(
    view: StoreView, entity: Entity, source: Source, record: Record, field: str, t: int, rows: list[Record]
) -> tuple[str, str]:
    """The reason for a claim's end and its detail, from the `rows` that table `t` has for the record's key."""
    name = _file_named(view, source, t, rows)
    if not rows:
        if set_aside := [row.reason for row in rejects(view.blobs, source, entity.id, [t])]:
            return "quarantined", f"in {name}: {set_aside[0]}"
        return "vanished", f"{name} no longer has {record.key}"
    if source.links and all(row.entity != record.entity for row in rows):
        return "vanished", f"in {name}, {record.key} no longer meets it"
    if not source.links and rows[0].entity != record.entity:
        return "vanished", f"in {name}, {record.key} names {rows[0].entity or 'another'}"
    if stating := next((row for row in rows if row.value(field)), None):
        claim = claim_of(source, stating, field)
        return "replaced", words.statement(name, _text_behind(view, claim), claim.value)
    if reason := rows[0].reason(field):
        return "quarantined", f"in {name}: {reason}"
    if has_text(source, rows[0], field):
        return "blank", f"in {name}, {NO_VALUE_BY_RULE}"
    return "blank", f"{name} leaves it blank"


def _file_named(view: StoreView, source: Source, t: int, rows: list[Record]) -> str:
    """A worker's capture is called after its first page, which need not be the one that has these rows."""
    capture = source.capture_of(t)
    if not (capture.stamps and capture.listed):
        return capture.name
    if capture.is_gone or not rows:
        return f"the capture of {capture.date}"
    return PagesOfRows(view.blobs, source).of(t)[rows[0].position // MEMBER_SPAN].name


def _revised(claim: Claim, past: StoreView, later: StoreView) -> Ending:
    """Why the run after `past` stopped making a claim."""
    run = later.store.ledger.entry(later.position).run

    def ending(reason: str, detail: str) -> Ending:
        return Ending(reason, detail, day_of(later.store.times.of(run)), run.position)

    for decision in map(later.store.decision, run.decisions):
        reason = decision.ending_reason(published=bool(claim.source))
        if reason:
            said = ending(reason, f"{decision.kind} by {decision.actor}: {decision.reason}")
            return replace(said, date=decision.begins or said.date)
    if not (claim.source and claim.record):
        field = later.fields.get(claim.field)
        if field and field.across == claim.mapping:
            return ending("replaced", _INPUT_CHANGED)
        return ending("rule", "its rule was changed")
    was, now = claim.source, later.source(claim.source.name)
    t = claim.record.origin(claim.field) // TABLE_SPAN
    if now.rests_on_purged or claim.field in later.unknown_fields(was.definition.jurisdiction):
        return ending("purged", "what became of it rested on evidence that has been purged")
    if was.definition.versions(claim.field) != now.definition.versions(claim.field):
        if was.definition.rules(claim.field) != now.definition.rules(claim.field):
            return ending("rule", "its rule was changed")
        if was.definition.match.engine != now.definition.match.engine:
            return ending("reader", "a newer release of Muniment read its capture again")
        return ending("reader", "its table is read differently")
    if now.captures[was.tables[t].capture].status != "accepted":
        return ending("reissued", "another capture took its capture's place")
    readers = {table.reader for table in now.tables}
    if was.definition.options != now.definition.options or was.tables[t].reader not in readers:
        return ending("reader", "its capture is read differently")
    if not was.definition.matches_as(now.definition):
        return ending("match", "the match rule was changed")
    if was.definition.competing != now.definition.competing:
        return ending("selection", "its source's records compete in another way")
    if was.links and now.links and was.links.targets != now.links.targets:
        return ending("match", "the entity's own place or address changed")
    if past.state.reviews != later.state.reviews and now.extends(was):
        return ending("match", "a manual match lapsed")
    return ending("restated", "a late release moved the start of its stretch, and so its token")


def _corrections(view: StoreView, entity: Entity, fields: Sequence[str] | None) -> Iterator[tuple[Claim, Span]]:
    for decision in view.decisions.all_of(CorrectDecision):
        for number, item in enumerate(decision.corrections, 1):
            corrected = Entity(item.jurisdiction, view.decisions.survivor(item.jurisdiction, item.entity))
            if corrected == entity and _is_asked(item.field, fields) and not item.is_erased:
                claim, day = claim_corrected(decision, number), day_of(decision.time)
                span = _sourceless_span(claim, first_stated=day, last_confirmed=day)
                yield claim, replace(span, ended=_correction_ended(view, entity, decision, number))


def _correction_ended(view: StoreView, entity: Entity, decision: CorrectDecision, number: int) -> Ending | None:
    """Whether a decision's correction, counted from 1, was reverted, has lapsed or was replaced. None if it stands."""
    decisions = view.decisions
    if undo := decisions.undone.get(decision.run):
        return Ending("reverted", f"by {undo.actor}: {undo.reason}", day_of(undo.time), undo.run)
    review = decisions.reviews.get((decision.run, number))
    if review and review.lapsed and str(review.date) <= view.as_of:
        if review.date == START_OF_TIME:
            date = day_of(view.store.times.of(view.run(review.run)))
        else:
            date = max(str(review.date), day_of(decision.time))
        return Ending("lapsed", LapseWording(view).of(decision, review), date, review.run)
    current = decisions.latest.get((*entity, decision.corrections[number - 1].field))
    if current and current.decision is not decision:
        return Ending("replaced", "by a later correction", day_of(current.decision.time), current.decision.run)
    return None
