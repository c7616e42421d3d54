"""Why a correction lapsed. The store keeps no published value with a decision, so they are looked up here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from muniment.model.clock import START_OF_TIME
from muniment.model.decisions import NOW, WAS, Decision, Review, digest
from muniment.resolve.claims import Claim
from muniment.resolve.entities import EntityResolver
from muniment.resolve.view import StoreView


class Wording:
    def __init__(self, view: StoreView) -> None:
        self._view = view
        self._resolver = cache(self._read)

    def of(self, decision: Decision, review: Review) -> str:
        text = str(review.lapsed)
        for mark in (WAS, NOW) if WAS in text else ():
            item = decision.corrections[review.number - 1]
            resolver = self._resolver(decision.run, decision.run if mark == WAS else review.run, item.jurisdiction)
            if mark == NOW:
                resolver = _at_lapse(resolver.about(item.entity), review)
            entity = resolver.view.decisions.survivor(item.jurisdiction, item.entity)
            claims = resolver.stated(entity, item.field) if item.field in resolver.view.fields else []
            lost = item.field in resolver.view.lost(item.jurisdiction)
            if lost and not _certain(resolver, claims, item.said.value if mark == WAS else None):
                text = text.replace(mark, "a value that a purge has left unknown", 1)
            else:
                text = text.replace(mark, f'"{claims[0].value}"' if claims else "nothing", 1)
        return text

    def _read(self, run: int, position: int, jurisdiction: str) -> EntityResolver:
        store = self._view.store
        [decision] = map(store.decision, store.ledger.entry(run).run.decisions)
        own = [item for item in decision.corrections if item.jurisdiction == jurisdiction]
        then = StoreView.of(store, store.ledger.entry(position).run)
        return EntityResolver(then, jurisdiction, {item.entity for item in own}, {item.field for item in own})


def _at_lapse(resolver: EntityResolver, review: Review) -> EntityResolver:
    """On the day of the lapse, and without any capture of its source that came after the one that caused it."""
    if not review.date or review.date == START_OF_TIME:
        return resolver
    counts = {}
    if review.capture:
        name, number = review.capture
        counts[name] = [table.capture for table in resolver.key_histories[name].source.tables].index(number) + 1
    return resolver.on(review.date, counts)


def _certain(resolver: EntityResolver, claims: Sequence[Claim], kept: str | None) -> bool:
    """Whether the best surviving claim had won: its hash was kept, or its source outranks every purged one."""
    if not claims or kept:
        return bool(claims) and digest(claims[0].value) == kept
    best, first = claims[0], resolver.criteria(claims[0].field)[0]
    rests_on_purged = [
        source for source in resolver.sources if source.rests_on_purged and best.field in source.definition.fields
    ]
    if not (best.source and rests_on_purged) or best.source.links or first.name != "source":
        return False
    return all(first.of(best) < first.of(replace(best, source=source)) for source in rests_on_purged)
