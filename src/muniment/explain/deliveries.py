"""Deliveries, and which of the values that they carried have since been repaired.

A repair is any change that is not the publisher's doing. So a delivery is compared with what today's rules and
decisions make of the captures that were known when it left.
"""

from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from muniment.engine import Database
from muniment.explain.diff import find_changes
from muniment.model.answers import Delivered, Repaired
from muniment.model.clock import day_of
from muniment.model.decisions import Review
from muniment.model.deliveries import DELIVERY, Delivery
from muniment.model.runs import Run
from muniment.model.state import Source
from muniment.resolve.moment import Moment
from muniment.sql import literals

_SAMPLES = 5


def recorded(moment: Moment) -> Iterator[tuple[Run, Delivery]]:
    """Newest first."""
    ledger = moment.store.ledger
    for run in ledger.about(DELIVERY, min(moment.position, ledger.size())):
        yield run, moment.blobs.get_json(str(run.subject), Delivery)


def moment_delivered(moment: Moment, delivery: Delivery) -> Moment:
    return moment.earlier(delivery.position).on(delivery.as_of)


def deliveries(moment: Moment, db: Database, condition: str = "true") -> Iterator[Delivered]:
    """`condition` narrows the repaired values, by their `field` and their `old.token`."""
    moments: dict[tuple[str, str], Moment] = {}

    @cache
    def repaired(key: tuple[str, str], fields: tuple[str, ...]) -> tuple[int | None, list[Repaired]]:
        then = moments[key]
        if then.lost().intersection(fields):
            return None, []
        now = _in_hindsight(then, moment)
        if now.state == then.state:
            return 0, []
        find_changes(db, then, now, fields)
        rows = f"""FROM changes WHERE kind = 'value' AND old.value IS NOT NULL AND causes <> ['source']
            AND NOT (old.step IS NOT NULL AND 'source' IN causes)
            AND list_contains({literals(fields)}, field) AND {condition}"""
        columns = "jurisdiction || '/' || entity, field, old.value, new.value, old.token, causes"
        samples = db.rows(f"SELECT {columns} {rows} ORDER BY ALL LIMIT {_SAMPLES}")
        return db.rows(f"SELECT count(*) {rows}")[0][0], [Repaired(*row) for row in samples]

    later: dict[str, int] = {}
    for run, one in recorded(moment):
        superseded, later[one.target] = later.get(one.target) if one.kind == "publish" else None, run.position
        key = moment.store.ledger.entry(one.position).run.state, one.as_of
        moments.setdefault(key, moment_delivered(moment, one))
        about = one.kind, one.target, one.recipient, one.address, one.rows, list(one.fields), one.position, one.as_of
        yield Delivered(
            run.position,
            run.id,
            run.actor,
            run.time,
            *about,
            superseded,
            *((0, []) if superseded else repaired(key, one.fields)),
        )


def _in_hindsight(then: Moment, now: Moment) -> Moment:
    store, known = now.store, {ref.name: ref for ref in now.state.sources}
    earlier = {ref.name: ref for ref in then.state.sources}
    refs = tuple(
        ref if ref == earlier[name] else store.imagine(_without_news(then.source(name), now.source(name)))
        for name, ref in known.items()
        if name in earlier
    )
    # A correction that lapsed because a publisher said something new was right when it was delivered.
    reviews = tuple(_as_it_stood(review, then) for review in store.reviews(now.state.reviews))
    same = reviews == store.reviews(then.state.reviews)
    state = replace(now.state, sources=refs, reviews=then.state.reviews if same else store.imagine_reviews(reviews))
    # A worker's repair bears the date on which it was stamped.
    current = then.as_of >= day_of(store.ledger.entry(then.position).run.time)
    stamped = any(source.definition.stamped for source in then.sources())
    return Moment(store, state, now.position, now.as_of if stamped and current else then.as_of)


def _as_it_stood(review: Review, then: Moment) -> Review:
    if not review.capture or review.run <= then.position:
        return review
    name, number = review.capture
    tables = then.source(name).tables if any(ref.name == name for ref in then.state.sources) else ()
    if any(table.capture == number for table in tables):
        return review
    return replace(review, lapsed=None, date=None, capture=None)


def _without_news(old: Source, new: Source) -> Source:
    """A worker's repairs come with its news, and are told from it value by value."""
    if new.definition.stamped:
        return new
    last = max((new.captures[table.capture].order for table in old.tables), default=("", "", 0))
    tables = tuple(table for table in new.tables if new.captures[table.capture].order <= last)
    same_match = (old.definition.match, old.definition.mappings) == (new.definition.match, new.definition.mappings)
    same_match = same_match and [table.capture for table in tables] == [table.capture for table in old.tables]
    return replace(new, tables=tables, links=old.links if same_match else new.links)
