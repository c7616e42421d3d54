"""Why a correction lapsed. The store keeps no published value with a decision, so they are looked up here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from muniment.model.clock import START_OF_TIME
from muniment.model.decisions import NOW, WAS, Decision, Review, digest
from muniment.resolve.claims import Claim
from muniment.resolve.dossier import Dossier
from muniment.resolve.moment import Moment


class Wording:
    def __init__(self, moment: Moment) -> None:
        self._moment = moment
        self._dossier = cache(self._read)

    def of(self, decision: Decision, review: Review) -> str:
        text = str(review.lapsed)
        for mark in (WAS, NOW) if WAS in text else ():
            item = decision.corrections[review.number - 1]
            dossier = self._dossier(decision.run, decision.run if mark == WAS else review.run, item.jurisdiction)
            if mark == NOW:
                dossier = _at_lapse(dossier.about(item.entity), review)
            entity = dossier.moment.decisions.survivor(item.jurisdiction, item.entity)
            claims = dossier.stated(entity, item.field) if item.field in dossier.moment.fields else []
            lost = item.field in dossier.moment.lost(item.jurisdiction)
            if lost and not _certain(dossier, claims, item.said.value if mark == WAS else None):
                text = text.replace(mark, "a value that a purge has left unknown", 1)
            else:
                text = text.replace(mark, f'"{claims[0].value}"' if claims else "nothing", 1)
        return text

    def _read(self, run: int, position: int, jurisdiction: str) -> Dossier:
        store = self._moment.store
        [decision] = map(store.decision, store.ledger.entry(run).run.decisions)
        own = [item for item in decision.corrections if item.jurisdiction == jurisdiction]
        then = Moment.of(store, store.ledger.entry(position).run)
        return Dossier(then, jurisdiction, {item.entity for item in own}, {item.field for item in own})


def _at_lapse(dossier: Dossier, review: Review) -> Dossier:
    """On the day of the lapse, and without any capture of its source that came after the one that caused it."""
    if not review.date or review.date == START_OF_TIME:
        return dossier
    counts = {}
    if review.capture:
        name, number = review.capture
        counts[name] = [table.capture for table in dossier.trails[name].source.tables].index(number) + 1
    return dossier.on(review.date, counts)


def _certain(dossier: Dossier, claims: Sequence[Claim], kept: str | None) -> bool:
    """Whether the best surviving claim had won: its hash was kept, or its source outranks every gutted one."""
    if not claims or kept:
        return bool(claims) and digest(claims[0].value) == kept
    best, first = claims[0], dossier.criteria(claims[0].field)[0]
    gutted = [source for source in dossier.sources if source.gutted and best.field in source.definition.fields]
    if not (best.source and gutted) or best.source.links or first.name != "source":
        return False
    return all(first.of(best) < first.of(replace(best, source=source)) for source in gutted)
