"""After every run, each correction and manual match is checked against all that the sources have said since.

The outcome depends on the state alone, and not on which run brought which capture. So it is the same however loads
were batched, it is undone by withdrawing its cause, and a lapse that is still to come already has its date.
"""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from muniment.build.corrected_row import fields_of_twins, fields_to_compare, same_value
from muniment.build.lapse_of_correction import CorrectionCheck
from muniment.build.lapse_of_joined import JoinedCheck
from muniment.build.lapse_of_match import matching_rule, review_match
from muniment.build.news import News
from muniment.model.clock import START_OF_TIME, day_of
from muniment.model.decisions.base import EntityId, RecordDecision, RedrawDecision
from muniment.model.decisions.corrections import Correction
from muniment.model.decisions.reviews import Review
from muniment.model.state import State
from muniment.resolve.decisions import Corrected
from muniment.resolve.entities import EntityResolver
from muniment.resolve.view import StoreView
from muniment.rules.typed_in import parse_typed
from muniment.support.errors import InputError


def reviewed(view: StoreView, only: Container[EntityId] | None = None) -> State:
    """The view's state, with whatever has lapsed marked.

    With `only`, nothing has changed for other entities. Their corrections are passed over, unless of a joined field.
    """
    if not view.whole.decisions:
        return view.whole
    # A kind that is no longer declared may still have decisions, and they lapse.
    kinds = [*view.whole.fields_by_kind, *(decision.entity_kind for decision in view.every_decision())]
    for kind in dict.fromkeys(kinds):
        view = _reviewed_kind(view.of_kind(kind), only)
    # What a joined field says depends on other entities' corrections, so those that rest on fewer fields come first.
    joined = [(own.kind, name, own.joined(name)) for own in view.kinds() for name in own.closure(*own.fields)]
    for kind, name, read in sorted(joined, key=lambda one: sum(map(len, one[2].values()))):
        if read:
            view = view.of_kind(kind)
            view = _with_reviews(view, _of_corrections(view, {name}))
    return view.whole


def _reviewed_kind(view: StoreView, only: Container[EntityId] | None) -> StoreView:
    # What a field's sources say depends on the matches, and what is derived across records on other corrections.
    across = [name for name in view.closure(*view.fields) if view.fields[name].across]
    view = _with_reviews(view, _of_records(view))
    view = _with_reviews(view, _of_entities(view))
    corrected = {field for _, _, field in view.decisions.latest}
    view = _with_reviews(view, _of_corrections(view, corrected.difference(across), only))
    for name in across:
        if not view.joined(name):
            view = _with_reviews(view, _of_corrections(view, {name}, only))
    return view


def _with_reviews(view: StoreView, found: Iterable[Review]) -> StoreView:
    """A finding that was made before keeps the run that first made it."""
    earlier = view.decisions.reviews
    reviews = dict(earlier)
    for review in found:
        place = review.decision, review.number
        if not (review.lapsed or review.since or review.said):
            reviews.pop(place, None)
        elif place not in earlier or replace(earlier[place], run=review.run) != review:
            reviews[place] = review
    if reviews == earlier:
        return view
    address = view.blobs.put_json([reviews[place] for place in sorted(reviews)]) if reviews else None
    return view.with_state(replace(view.whole, reviews=address))


def _of_records(view: StoreView) -> Iterator[Review]:
    by_source: dict[str, list[RecordDecision]] = {}
    for decision in view.decisions.standing_of(RecordDecision):
        by_source.setdefault(decision.source, []).append(decision)
    for name, decisions in by_source.items():
        source = view.source(name)
        if source.definition.kind == view.kind:
            yield from review_match(News(view), source, decisions)
            continue
        why = f"{name} is now a source of another kind, {view.of_kind(source.definition.kind).kind_name}"
        yield from (Review(one.run, 0, view.position, lapsed=why, date=START_OF_TIME) for one in decisions)


def _of_entities(view: StoreView) -> Iterator[Review]:
    for decision in view.decisions.standing_of(RedrawDecision):
        review = Review(decision.run, 0, view.position)
        if decision.jurisdiction not in view.refs:
            review = replace(review, lapsed=_without_sources(view, decision.jurisdiction), date=START_OF_TIME)
        yield review


def _without_sources(view: StoreView, jurisdiction: str) -> str:
    if jurisdiction in view.whole.by_jurisdiction():
        return f"{jurisdiction} no longer has a source of the kind {view.kind_name}"
    return f"there is no longer a jurisdiction {jurisdiction}"


def _of_corrections(view: StoreView, wanted: set[str], only: Container[EntityId] | None = None) -> Iterator[Review]:
    by_place: dict[str, dict[tuple[str, str], Corrected]] = {}
    for (jurisdiction, entity, field), found in view.decisions.latest.items():
        if field in wanted and (only is None or (jurisdiction, entity) in only):
            by_place.setdefault(jurisdiction, {})[entity, field] = found
    news = News(view)
    for jurisdiction, own in by_place.items():
        fields = {field for _, field in own}
        beside = {field: fields_to_compare(view, jurisdiction, field) for field in fields & view.fields.keys()}
        read = fields.union(*beside.values(), fields_of_twins(view, jurisdiction))
        resolver = EntityResolver(view, jurisdiction, {entity for entity, _ in own}, read)
        misfits = _misfits(view, own.values())
        for (entity, field), found in own.items():
            if why := misfits.get(found.correction):
                yield Review(found.decision.run, found.number, view.position, lapsed=why, date=START_OF_TIME)
                continue
            # A reference that was matched by hand lapses with its own place or address, whatever that then meets.
            if view.joined(field) and not matching_rule(view, field):
                check: CorrectionCheck = JoinedCheck(news, entity, found)
            else:
                check = CorrectionCheck(news, resolver.about(entity), found, bool(beside[field]))
            yield _after_the_last_lapse(view, check, found, (jurisdiction, entity, field))


def _after_the_last_lapse(
    view: StoreView, check: CorrectionCheck, found: Corrected, place: tuple[str, str, str]
) -> Review:
    """A correction that is made afresh leaves the days before the lapse to the one that held then."""
    review = check.review()
    made = view.decisions.every[place]
    if len(made) < 2:
        return review
    earlier = made[-2]
    ended = view.decisions.reviews.get((earlier.decision.run, earlier.number))
    if not (ended and ended.capture and ended.date) or ended.date > day_of(found.decision.time):
        return review
    # A sale is dated before the file that brings it, so the new value may stand from before the lapse.
    since = ended.date if same_value(earlier.said, found.said) else check.stated_since(ended.date)
    return replace(review, since=max(review.since or "", since))


def _misfits(view: StoreView, corrections: Iterable[Corrected]) -> dict[Correction, str]:
    """Those that would mean something else, or nothing, under their field's present definition."""
    groups: dict[str, list[Correction]] = {}
    for found in corrections:
        groups.setdefault(found.correction.field, []).append(found.correction)
    misfits = {}
    for name, group in groups.items():
        field = view.fields.get(name)
        values = [""] * len(group)
        if field:
            with suppress(InputError):
                values, _ = parse_typed(view.blobs, field, [item.value for item in group])
        for item, value in zip(group, values, strict=True):
            if item.jurisdiction not in view.refs:
                misfits[item] = _without_sources(view, item.jurisdiction)
            elif not field:
                misfits[item] = f"there is no longer a field {name}"
            elif item.unit != field.unit:
                misfits[item] = f"it was given in {item.unit or 'no unit'}, and {name} is now in {field.unit or 'none'}"
            elif value != item.value:
                misfits[item] = f"it no longer fits the type, places or check of {name}"
    return misfits
