"""What a hold protects: all the evidence that its entity or source rests on, under any rule that it has ever had."""

from collections.abc import Iterator
from contextlib import suppress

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


def hold(view: StoreView, target: str, reason: str) -> HoldDecision:
    """The decision to hold the source with this name, or else the entity."""
    if any(ref.name == target for ref in view.state.sources):
        return HoldDecision(reason=reason, source=target)
    entity, _ = find_entity(view, target, [])
    return HoldDecision(reason=reason, jurisdiction=entity.jurisdiction, entity=entity.id)


def protected(view: StoreView, decision: HoldDecision) -> Protected:
    """The captures that a hold keeps from being purged."""
    if decision.source:
        sources = _sources(view, decision.source)
        return {(source.name, capture.number) for source in sources for capture in source.captures}
    found: Protected = set()
    seen: set[Entity] = set()
    waiting = [Entity(*named) for named in decision.entities()]
    while waiting:
        entity = waiting.pop()
        if entity in seen:
            continue
        seen.add(entity)
        waiting += _parents(view, entity)
        for past in view.revisions(entity.jurisdiction):
            for key_history in EntityResolver(past, entity.jurisdiction, [entity.id]).key_histories.values():
                name = key_history.source.name
                found |= {(name, number) for number in _bearing(past, key_history, view.source(name), entity)}
                waiting += _cited_entities(view, key_history)
    return found


def _parents(view: StoreView, entity: Entity) -> Iterator[Entity]:
    """A lot's history runs through the lot that it was split from."""
    for split in view.decisions.all_of(SplitDecision):
        if split.jurisdiction == entity.jurisdiction and entity.id in split.successors:
            yield Entity(split.jurisdiction, split.entity)


def _bearing(past: StoreView, key_history: KeyHistory, latest: Source, entity: Entity) -> Iterator[int]:
    """The captures that state the entity, confirm it or end it; and any that were never read, since they might."""
    source = key_history.source
    mentions = {t for versions in key_history.versions.values() for t in versions}
    mentions |= {reject.t for reject in rejects(past.blobs, source, entity.id)}
    for t, table in enumerate(source.tables):
        if t in mentions or (table.complete and t > min(mentions, default=t)):
            yield table.capture
    if mentions:
        yield from (capture.number for capture in latest.captures if not capture.passed)


def _cited_entities(view: StoreView, key_history: KeyHistory) -> Iterator[Entity]:
    kind = kind_of(key_history.source)
    cited = {token for record in key_history.records() for token in kind.cited_by(record)}
    for token in cited:
        with suppress(NotFoundError):
            yield find_claim(view, token).entity


def _sources(view: StoreView, name: str) -> list[Source]:
    """It, those that it is matched against, and those whose tokens it cites."""
    every = view.sources(withdrawn=True)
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
            near = [other for other in every if other.definition.jurisdiction == source.definition.jurisdiction]
            waiting += [other for other in near if via.to in other.definition.fields]
        cited = {tokens.parse(token).prefix for token in kind_of(source).ever_cited(view.blobs)}
        waiting += [other for other in every if cited.intersection(capture.prefix for capture in other.captures)]
    return list(found.values())
