"""Why a correction lapsed. The store keeps no published value with a decision, so they are looked up here."""

from collections.abc import Sequence
from functools import cache

import pyarrow as pa
from msgspec.structs import replace

from muniment.model.clock import START_OF_TIME
from muniment.model.decisions import Decision
from muniment.model.decisions.corrections import CorrectDecision, Correction, digest
from muniment.model.decisions.reviews import NOW, WAS, Review
from muniment.resolve.claims import Claim
from muniment.resolve.entities import EntityResolver
from muniment.resolve.records import KeyHistory
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, among, read_tables


class LapseWording:
    """Puts lapses in words. It keeps what it has read, so use one for many lapses."""

    def __init__(self, view: StoreView) -> None:
        self._view = view
        self._resolver = cache(self._read)

    def of(self, decision: Decision, review: Review) -> str:
        """The reason for a lapse, with the old and the new published value filled in."""
        if not isinstance(decision, CorrectDecision):
            return str(review.lapsed)
        item = decision.corrections[review.number - 1]
        text = self._with_values(decision, item, review)
        if new_id := _new_id(self._view.of_kind(decision.entity_kind), item, review):
            text += f"; the record that it corrected is now {item.jurisdiction}/{new_id}"
        return text

    def _with_values(self, decision: CorrectDecision, item: Correction, review: Review) -> str:
        text = str(review.lapsed)
        if WAS not in text:
            return text
        when_made = self._resolver(decision.run, decision.run, item.jurisdiction)
        when_found = self._resolver(decision.run, review.run, item.jurisdiction)
        when_lapsed = _at_lapse(when_found.about(item.entity), item.field, review)
        text = text.replace(WAS, _stated_value(when_made, item, item.said.value), 1)
        return text.replace(NOW, _stated_value(when_lapsed, item, None), 1)

    def _read(self, run: int, position: int, jurisdiction: str) -> EntityResolver:
        """A resolver, as of the run at `position`, for all that the decision of `run` corrected in a jurisdiction."""
        store = self._view.store
        [decision] = map(store.decision, self._view.run(run).decisions)
        assert isinstance(decision, CorrectDecision)
        own = [item for item in decision.corrections if item.jurisdiction == jurisdiction]
        then = StoreView.of(store, self._view.run(position)).of_kind(decision.entity_kind)
        return EntityResolver(then, jurisdiction, {item.entity for item in own}, {item.field for item in own})


def _new_id(view: StoreView, item: Correction, review: Review) -> str | None:
    """If a run gave a record without an id another one, that. A row of it is still at its place in some capture."""
    if review.date != START_OF_TIME or not item.entity.startswith("#"):
        return None
    now = {source.name: source for source in view.sources(item.jurisdiction)}
    for then in view.earlier(review.run - 1).sources(item.jurisdiction):
        if not then.definition.match.content or then.name not in now:
            continue
        versions = KeyHistory(view.blobs, then, [item.entity], []).versions.get(item.entity, {})
        positions = {then.tables[t].capture: record.position for t, records in versions.items() for record in records}
        source = now[then.name]
        for t, table in enumerate(source.tables):
            if table.capture in positions:
                there = among("position", pa.array([positions[table.capture]]))
                for rows in read_tables(view.blobs, source, {t: there}, Shape()):
                    for entity in set(rows["entity"].to_pylist()) - {item.entity}:
                        return str(entity)
    return None


def _stated_value(resolver: EntityResolver, item: Correction, kept: str | None) -> str:
    """What the sources say of a corrected field, in words. `kept` is the hash of that value, if it is known."""
    view = resolver.view
    entity = view.decisions.survivor(item.jurisdiction, item.entity)
    claims = resolver.stated(entity, item.field) if item.field in view.fields else []
    if item.field in view.unknown_fields(item.jurisdiction) and not _certain(resolver, claims, kept):
        return "a value that a purge has left unknown"
    if not claims:
        return "nothing"
    return f'"{claims[0].value}"'


def _at_lapse(resolver: EntityResolver, field: str, review: Review) -> EntityResolver:
    """On the day of the lapse, and without any capture of its source that came after the one that caused it."""
    if not review.date or review.date == START_OF_TIME:
        return resolver
    view, counts = resolver.view, {}
    if review.capture:
        name, number = review.capture
        series = [table.capture for table in view.source(name).tables]
        counts[name] = series.index(number) + 1
    if field in view.fields and view.joined(field):
        then = view.with_first_tables(counts).on(review.date)
        return EntityResolver(then, resolver.jurisdiction, resolver.ids, [field])
    return resolver.on(review.date, counts)


def _certain(resolver: EntityResolver, claims: Sequence[Claim], kept: str | None) -> bool:
    """Whether the best surviving claim had won: its hash was kept, or its source outranks every purged one."""
    if not claims:
        return False
    if kept:
        return digest(claims[0].value) == kept
    best, first = claims[0], resolver.criteria(claims[0].field)[0]
    rests_on_purged = [
        source for source in resolver.sources if source.rests_on_purged and best.field in source.definition.fields
    ]
    if not (best.source and rests_on_purged) or best.source.links or first.name != "source":
        return False
    return all(first.of(best) < first.of(replace(best, source=source)) for source in rests_on_purged)
