"""What a hold protects: all the evidence that its entity or source rests on, under any rule that it has ever had."""

from collections.abc import Iterator
from contextlib import suppress

from muniment.model import stamps
from muniment.model.decisions import Decision
from muniment.model.state import Source
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.find import find_claim, find_entity
from muniment.resolve.records import KeyHistory, rejects
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, raw_name, read_table
from muniment.support.errors import NotFoundError

Protected = set[tuple[str, int]]
"""Captures, by source and number."""


def hold(view: StoreView, target: str, reason: str) -> Decision:
    if any(ref.name == target for ref in view.state.sources):
        return Decision("hold", reason, source=target)
    entity, _ = find_entity(view, target, [])
    return Decision("hold", reason, jurisdiction=entity.jurisdiction, entity=entity.id)


def protected(view: StoreView, decision: Decision) -> Protected:
    if decision.source:
        return {(source.name, c.number) for source in _sources(view, decision.source) for c in source.captures}
    found: Protected = set()
    waiting, seen = [Entity(str(decision.jurisdiction), str(decision.entity))], set[Entity]()
    while waiting:
        if (entity := waiting.pop()) not in seen:
            seen.add(entity)
            # A lot's history runs through the lot that it was split from.
            splits = (d for d in view.decisions.all if d.kind == "split" and d.jurisdiction == entity.jurisdiction)
            waiting += [entity._replace(id=str(d.entity)) for d in splits if entity.id in d.successors]
            for past in view.revisions(entity.jurisdiction):
                for key_history in EntityResolver(past, entity.jurisdiction, [entity.id]).key_histories.values():
                    name = key_history.source.name
                    found |= {(name, number) for number in _bearing(past, key_history, view.source(name), entity)}
                    waiting += _cited_entities(view, key_history)
    return found


def _bearing(past: StoreView, key_history: KeyHistory, latest: Source, entity: Entity) -> Iterator[int]:
    """The captures that state the entity, confirm it or end it; and any that were never read, since they might."""
    source = key_history.source
    mentions = {t for versions in key_history.versions.values() for t in versions}
    mentions |= {reject.t for reject in rejects(past.blobs, source, entity.id)}
    for t, table in enumerate(source.tables):
        if t in mentions or (table.complete and t > min(mentions, default=t)):
            yield table.capture
    yield from (capture.number for capture in latest.captures if mentions and not capture.passed)


def _cited_entities(view: StoreView, key_history: KeyHistory) -> Iterator[Entity]:
    slots = key_history.source.definition.step_slots
    for token in {
        token for record in key_history.records() for slot in slots for token in stamps.inputs_of(record.raw(slot))
    }:
        with suppress(NotFoundError):
            yield find_claim(view, token).entity


def _sources(view: StoreView, name: str) -> list[Source]:
    """It, those that it is matched against, and those whose tokens it cites."""
    every, found, waiting = view.sources(withdrawn=True), dict[str, Source](), [view.source(name)]
    while waiting:
        if (source := waiting.pop()).name not in found:
            found[source.name], definition = source, source.definition
            if via := definition.match.via:
                near = (other for other in every if other.definition.jurisdiction == definition.jurisdiction)
                waiting += [other for other in near if via.to in other.definition.fields]
            cited = set(_cited_prefixes(view, source))
            waiting += [other for other in every if cited.intersection(capture.prefix for capture in other.captures)]
    return list(found.values())


def _cited_prefixes(view: StoreView, source: Source) -> Iterator[str]:
    definition, slots = source.definition, source.definition.step_slots
    for t, table in enumerate(source.tables if slots else ()):
        for part in read_table(view.blobs, definition, table, t, Shape(slots=slots)):
            cells = (cell for slot in slots for cell in part[raw_name(slot)].unique().to_pylist())
            yield from (token[4:12] for cell in cells for token in stamps.inputs_of(cell))
