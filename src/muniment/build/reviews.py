"""After every run, corrections and manual matches are checked against what the sources now say."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from muniment.errors import InputError
from muniment.model.captures import Capture
from muniment.model.clock import START_OF_TIME
from muniment.model.decisions import NOW, WAS, Correction, Decision, Review, Said, digest
from muniment.model.state import State
from muniment.resolve.decisions import Corrected
from muniment.resolve.dossier import Dossier
from muniment.resolve.moment import Moment
from muniment.resolve.records import Trail
from muniment.rules.typed_in import parse_typed

RECYCLED = "its key vanished and came back, so it may now name something else"


def said_of(dossier: Dossier, entity: str, field: str) -> Said:
    keys = tuple(sorted({(source.name, digest(record.key)) for source, record in dossier.records(entity)}))
    for claim in dossier.stated(entity, field)[:1]:
        leaves = [claim]
        while any(leaf.inputs and not leaf.source for leaf in leaves):
            leaves = [
                inner for leaf in leaves for inner in (leaf.inputs if leaf.inputs and not leaf.source else [leaf])
            ]
        raw = tuple(text for leaf in leaves for text in (leaf.raw if leaf.source else [leaf.value]))
        return Said(digest(claim.value), claim.source_name, digest(*raw), keys=keys)
    return Said(keys=keys)


def reviewed(moment: Moment, entered: Collection[tuple[str, int]]) -> State:
    """The moment's state, with whatever has lapsed marked. `entered` are the captures that this run let in."""
    for find in (_matches, partial(_corrections, entered=entered)):
        if found := tuple(find(moment)):
            reviews = (*moment.store.reviews(moment.state.reviews), *found)
            state = replace(moment.state, reviews=moment.blobs.put_json(reviews))
            moment = Moment(moment.store, state, moment.position, moment.as_of)
    return moment.state


def _returned(trail: Trail, key: str, since: Decision) -> Capture | None:
    """The capture with which a key came back, if it did so after a decision and after having vanished."""
    source, vanished = trail.source, False
    known = max((t for t in range(len(source.tables)) if source.capture_of(t).run < since.run), default=-1)
    for t, records in trail.versions.get(key, {}).items():
        if records and vanished and t > known:
            return source.capture_of(t)
        vanished = not records
    return None


def _matches(moment: Moment) -> Iterator[Review]:
    decisions = moment.decisions
    manual = [d for d in decisions.standing if d.kind in ("match", "unmatch") and (d.run, 0) not in decisions.reviews]
    for name in {str(decision.source) for decision in manual}:
        own = [decision for decision in manual if decision.source == name]
        trail = Trail(moment.blobs, moment.source(name), {str(decision.key) for decision in own}, ())
        for decision in own:
            if capture := _returned(trail, str(decision.key), decision):
                yield Review(decision.run, 0, moment.position, RECYCLED, capture.date, (name, capture.number))


def _corrections(moment: Moment, entered: Collection[tuple[str, int]]) -> Iterator[Review]:
    decisions = moment.decisions
    for jurisdiction in {place[0] for place in decisions.latest}:
        own = {
            (entity, field): found for (here, entity, field), found in decisions.latest.items() if here == jurisdiction
        }
        dossier = Dossier(moment, jurisdiction, {entity for entity, _ in own}, {field for _, field in own})
        misfits = _misfits(moment, own.values())
        for (entity, field), found in own.items():
            earlier = decisions.reviews.get((found.decision.run, found.number))
            if earlier and earlier.capture:
                continue
            review = Review(found.decision.run, found.number, moment.position, said=found.said)
            if why := misfits.get(found.correction):
                review = replace(review, lapsed=why, date=START_OF_TIME)
            else:
                review = _against_sources(dossier, entity, field, found, review, entered)
            if (review.lapsed, review.said) != (earlier.lapsed if earlier else None, found.said) or review.capture:
                yield review


def _misfits(moment: Moment, corrections: Iterable[Corrected]) -> dict[Correction, str]:
    """Those that would mean something else, or nothing, under their field's present definition."""
    groups: dict[str, list[Correction]] = {}
    for found in corrections:
        groups.setdefault(found.correction.field, []).append(found.correction)
    misfits = {}
    for name, group in groups.items():
        field = moment.fields.get(name)
        values = [""] * len(group)
        with suppress(InputError):
            values = parse_typed(moment.blobs, field, [item.value for item in group])[0] if field else values
        for item, value in zip(group, values, strict=True):
            if not field:
                misfits[item] = f"there is no longer a field {name}"
            elif item.unit != field.unit:
                misfits[item] = f"it was given in {item.unit or 'no unit'}, and {name} is now in {field.unit or 'none'}"
            elif value != item.value:
                misfits[item] = f"it no longer fits the type, places or check of {name}"
    return misfits


def _against_sources(
    dossier: Dossier, entity: str, field: str, found: Corrected, review: Review, entered: Collection[tuple[str, int]]
) -> Review:
    was = found.said
    for name, key in dossier.keys(entity):
        if (name, digest(key)) in was.keys and (capture := _returned(dossier.trails[name], key, found.decision)):
            return replace(review, lapsed=RECYCLED, date=capture.date, capture=(name, capture.number))
    now = said_of(dossier, entity, field)
    if now.value == was.value and dossier.sources:
        return review
    if now.value and (now.source, now.raw) == (was.source, was.raw):
        return replace(review, said=replace(now, keys=was.keys))
    trails = [(dossier.trails[name], key) for name, key in dossier.keys(entity)]
    mentions = [(trail.source.capture_of(t), trail.source.name) for trail, key in trails for t in trail.versions[key]]
    causes = [
        (c.date, name, c.number)
        for c, name in mentions
        if (name, c.number) in entered and c.date <= dossier.moment.as_of
    ]
    if not causes:
        return replace(review, lapsed=f"it corrected {WAS}, and the rules now give {NOW}", date=START_OF_TIME)
    date, name, number = max(causes)
    return replace(
        review, lapsed=f"it corrected {WAS}, and on {date} the sources said {NOW}", date=date, capture=(name, number)
    )
