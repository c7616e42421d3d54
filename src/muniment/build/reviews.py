"""After every run, corrections and manual matches are checked against what the sources now say."""

from collections.abc import Iterator

from msgspec.structs import replace

from muniment.model.decisions import Decision, Review, Said
from muniment.model.state import State
from muniment.resolve.decisions import Corrected
from muniment.resolve.dossier import Dossier
from muniment.resolve.moment import Moment
from muniment.resolve.records import Trail

RECYCLED = "its key vanished and came back, so it may now name something else"


def said_of(dossier: Dossier, entity: str, field: str) -> Said:
    keys = tuple(sorted({(source.name, record.key) for source, record in dossier.records(entity)}))
    for claim in dossier.stated(entity, field)[:1]:
        leaves = [claim]
        while any(leaf.inputs and not leaf.source for leaf in leaves):
            leaves = [
                inner for leaf in leaves for inner in (leaf.inputs if leaf.inputs and not leaf.source else [leaf])
            ]
        raw = tuple(text for leaf in leaves for text in (leaf.raw if leaf.source else [leaf.value]))
        return Said(claim.value, claim.source_name, raw, keys=keys)
    return Said(keys=keys)


def reviewed(moment: Moment) -> State:
    """The moment's state, with whatever has lapsed marked. Matches come first, as corrections rest on them."""
    for find in (_matches, _corrections):
        if found := tuple(find(moment)):
            reviews = (*moment.store.reviews(moment.state.reviews), *found)
            state = replace(moment.state, reviews=moment.blobs.put_json(reviews))
            moment = Moment(moment.store, state, moment.position, moment.as_of)
    return moment.state


def _returned(trail: Trail, key: str, since: Decision) -> str | None:
    """The date on which a key came back, if it did so after a decision and after having vanished."""
    source, vanished = trail.source, False
    known = max((t for t in range(len(source.tables)) if source.capture_of(t).run < since.run), default=-1)
    for t, records in trail.versions.get(key, {}).items():
        if records and vanished and t > known:
            return source.capture_of(t).date
        vanished = not records
    return None


def _matches(moment: Moment) -> Iterator[Review]:
    decisions = moment.decisions
    manual = [d for d in decisions.standing if d.kind in ("match", "unmatch") and (d.run, 0) not in decisions.reviews]
    for name in {str(decision.source) for decision in manual}:
        own = [decision for decision in manual if decision.source == name]
        trail = Trail(moment.blobs, moment.source(name), {str(decision.key) for decision in own}, ())
        for decision in own:
            if date := _returned(trail, str(decision.key), decision):
                yield Review(decision.run, 0, moment.position, RECYCLED, date)


def _corrections(moment: Moment) -> Iterator[Review]:
    corrected = {place: found for place, found in moment.decisions.corrected.items() if place[2] in moment.fields}
    for jurisdiction in {place[0] for place in corrected}:
        own = {(entity, field): found for (place, entity, field), found in corrected.items() if place == jurisdiction}
        dossier = Dossier(moment, jurisdiction, {entity for entity, _ in own}, {field for _, field in own})
        for (entity, field), found in own.items():
            earlier = moment.decisions.reviews.get((found.decision.run, found.number))
            if not (earlier and earlier.lapsed) and (review := _correction(dossier, entity, field, found)):
                yield review


def _correction(dossier: Dossier, entity: str, field: str, found: Corrected) -> Review | None:
    moment, was = dossier.moment, found.said
    review = Review(found.decision.run, found.number, moment.position, said=was)
    for name, key in was.keys:
        if date := _returned(dossier.trails[name], key, found.decision):
            return replace(review, lapsed=RECYCLED, date=date)
    now = said_of(dossier, entity, field)
    if now.value == was.value:
        return None
    if now.value and (now.source, now.raw) == (was.source, was.raw):
        return replace(review, said=replace(now, keys=was.keys))
    changes = (
        trail.source.capture_of(t).date
        for name, key in dossier.keys(entity)
        for trail in [dossier.trails[name]]
        for t in trail.versions[key]
    )
    date = max((date for date in changes if date <= moment.as_of), default=moment.as_of)
    said, says = (f'"{value}"' if value else "nothing" for value in (was.value, now.value))
    return replace(review, lapsed=f"it corrected {said}, and the sources now say {says}", date=date)
