"""What a hold protects: all the evidence that its entity or source rests on, under any rule that it has ever had."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from muniment.model import tokens
from muniment.model.decisions.entities import SplitDecision
from muniment.model.decisions.retention import HoldDecision
from muniment.model.state import Source
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.find import find_claim, find_entity
from muniment.resolve.kinds import kind_of
from muniment.resolve.records import KeyHistory, rejects
from muniment.resolve.view import StoreView
from muniment.support.errors import NotFoundError

Protected = set[tuple[str, int]]
"""Captures, by source and number."""


class _Held(NamedTuple):
    kind: str
    entity: Entity


def hold(view: StoreView, target: str, reason: str) -> HoldDecision:
    """The decision to hold the source with this name, or else the entity."""
    if any(ref.name == target for ref in view.whole.sources):
        return HoldDecision(reason=reason, source=target)
    entity, _ = find_entity(view, target, [])
    return HoldDecision(reason=reason, jurisdiction=entity.jurisdiction, entity=entity.id)


def protected(view: StoreView, decision: HoldDecision) -> Protected:
    """The captures that a hold keeps from being purged."""
    if decision.source:
        sources = _sources(view, decision.source)
        return {(source.name, capture.number) for source in sources for capture in source.captures}
    found: Protected = set()
    seen: set[_Held] = set()
    waiting = [_Held(kind, Entity(*named)) for kind in _kinds(view, decision) for named in decision.entities()]
    while waiting:
        held = waiting.pop()
        if held in seen:
            continue
        seen.add(held)
        own, entity = view.of_kind(held.kind), held.entity
        waiting += [_Held(held.kind, parent) for parent in _parents(own, entity)]
        for past in own.revisions(entity.jurisdiction):
            resolver = EntityResolver(past, entity.jurisdiction, [entity.id])
            for key_history in (*resolver.key_histories.values(), *_joined_histories(resolver)):
                name = key_history.source.name
                found |= {(name, number) for number in _bearing(past, key_history, view.source(name), entity)}
                waiting += _cited_entities(view, key_history)
    return found


def _kinds(view: StoreView, decision: HoldDecision) -> set[str]:
    """The hold's own kind, and any that a source of that kind has since been moved to."""
    then = view.earlier(decision.run).of_kind(decision.entity_kind)
    names = {ref.name for ref in then.state.sources}
    return {decision.entity_kind, *(ref.kind for ref in view.whole.sources if ref.name in names)}


def _joined_histories(resolver: EntityResolver) -> Iterator[KeyHistory]:
    """The records of the other entities that a resolver's values have followed or aggregated, on any day."""
    view, here = resolver.view, resolver.jurisdiction
    fields = view.joined(*view.fields)
    if not fields:
        return
    resolver.days()  # which reads every entity that could bear on one
    for kind, ids in resolver.related.entities_read().items():
        other = view.of_kind(kind)
        bearing = {name for field in fields.get(kind, ()) for name in other.bearing(field, here)}
        for key_history in EntityResolver(other, here, ids, bearing).key_histories.values():
            if bearing.intersection(key_history.source.definition.fields):
                yield key_history


def _parents(view: StoreView, entity: Entity) -> Iterator[Entity]:
    """A lot's history runs through the lot that it was split from."""
    for split in view.decisions.all_of(SplitDecision):
        if split.jurisdiction == entity.jurisdiction and entity.id in split.successors:
            yield Entity(split.jurisdiction, split.entity)


def _bearing(past: StoreView, key_history: KeyHistory, latest: Source, entity: Entity) -> Iterator[int]:
    """The captures that state the entity, confirm it or end it; and any that were never read, since they might."""
    source = key_history.source
    mentions = {t for versions in key_history.versions.values() for t in versions}
    if source.definition.kind == past.kind:
        mentions |= {reject.t for reject in rejects(past.blobs, source, entity.id)}
    for t, table in enumerate(source.tables):
        if t in mentions or (table.complete and t > min(mentions, default=t)):
            yield table.capture
    if mentions:
        yield from (capture.number for capture in latest.captures if not capture.passed)


def _cited_entities(view: StoreView, key_history: KeyHistory) -> Iterator[_Held]:
    kind = kind_of(key_history.source)
    cited = {token for record in key_history.records() for token in kind.cited_by(record)}
    for token in cited:
        with suppress(NotFoundError):
            found = find_claim(view, token)
            yield _Held(found.view.kind, found.entity)


def _sources(view: StoreView, name: str) -> list[Source]:
    """It, those that it is matched against, and those whose tokens it cites."""
    every = view.every_source(withdrawn=True)
    found: dict[str, Source] = {}
    waiting = [view.source(name)]
    while waiting:
        source = waiting.pop()
        if source.name in found:
            continue
        for field in source.references:
            for kind, met in view.of_kind(source.definition.kind).joined(field).items():
                theirs = view.of_kind(kind).sources(source.definition.jurisdiction, withdrawn=True)
                waiting += [other for other in theirs if met & other.definition.fields.keys()]
        found[source.name] = source
        via = source.definition.match.via
        if via:
            near = view.of_kind(source.definition.kind).sources(source.definition.jurisdiction, withdrawn=True)
            waiting += [other for other in near if via.to in other.definition.fields]
        cited = {tokens.parse(token).prefix for token in kind_of(source).ever_cited(view.blobs)}
        waiting += [other for other in every if cited.intersection(capture.prefix for capture in other.captures)]
    return list(found.values())
