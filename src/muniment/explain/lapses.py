"""Why a correction lapsed. The store keeps no published value with a decision, so they are looked up here."""

from functools import cache

from muniment.model.decisions import NOW, WAS, Decision, Review
from muniment.resolve.dossier import Dossier
from muniment.resolve.moment import Moment


class Wording:
    def __init__(self, moment: Moment) -> None:
        self._moment = moment
        self._dossier = cache(self._read)

    def of(self, decision: Decision, review: Review) -> str:
        text = str(review.lapsed)
        for mark, position in ((WAS, decision.run), (NOW, review.run)) if WAS in text else ():
            item = decision.corrections[review.number - 1]
            dossier = self._dossier(decision.run, position, item.jurisdiction)
            entity = dossier.moment.decisions.survivor(item.jurisdiction, item.entity)
            claims = dossier.stated(entity, item.field) if item.field in dossier.moment.fields else []
            purged = any(source.gutted and item.field in source.definition.fields for source in dossier.sources)
            text = text.replace(
                mark, "a purged value" if purged else f'"{claims[0].value}"' if claims else "nothing", 1
            )
        return text

    def _read(self, run: int, position: int, jurisdiction: str) -> Dossier:
        store = self._moment.store
        [decision] = map(store.decision, store.ledger.entry(run).run.decisions)
        own = [item for item in decision.corrections if item.jurisdiction == jurisdiction]
        then = Moment.of(store, store.ledger.entry(position).run)
        return Dossier(then, jurisdiction, {item.entity for item in own}, {item.field for item in own})
