"""Deliveries, and which of the values that they carried have since been repaired.

A repair is any change that is not the publisher's doing. So a delivery is compared with what today's rules and
decisions make of the captures that were known when it left.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from muniment.explain.diff import find_changes
from muniment.model.answers import Delivered, Repaired
from muniment.model.clock import day_of
from muniment.model.decisions.deliveries import DismissDecision
from muniment.model.decisions.reviews import Review
from muniment.model.deliveries import DELIVERY, Delivery
from muniment.model.runs import Run
from muniment.model.state import Source
from muniment.resolve.view import StoreView
from muniment.support.engine import Database
from muniment.support.sql import literals

_SAMPLES = 5
_Known = Callable[[Source, Source], Source]


def recorded(view: StoreView) -> Iterator[tuple[Run, Delivery]]:
    """The deliveries up to a view's run, newest first, each with the run that recorded it."""
    ledger = view.store.ledger
    for run in ledger.about(DELIVERY, min(view.position, ledger.size())):
        yield run, view.blobs.get_json(str(run.subject), Delivery)


def view_delivered(view: StoreView, delivery: Delivery) -> StoreView:
    """The store as it was when a delivery was made, asked about the same day and kind."""
    return view.earlier(delivery.position).on(delivery.as_of).of_kind(delivery.entity_kind)


def deliveries(view: StoreView, db: Database, kind: str | None = None) -> Iterator[Delivered]:
    """Every delivery, or those of one kind of entity, with its repairs, newest first."""
    return _described(view, _Repairs(view, db, "true"), kind)


def repaired_deliveries(
    view: StoreView, db: Database, condition: str = "true", kind: str | None = None
) -> list[Delivered]:
    """Those of `deliveries` that carried a value which has since been repaired.

    `condition` narrows the repairs, by `entity_kind`, `field` and `old.token`.
    """
    repairs = _Repairs(view, db, condition)
    if repairs.calm_since and not next(view.store.ledger.about(DELIVERY, repairs.calm_since - 1), None):
        return []
    return [one for one in _described(view, repairs, kind) if one.repaired]


def calm_since(view: StoreView, last: tuple[Run, Delivery] | None) -> int | None:
    """The run of the first delivery since which a view has had nothing but news, given the `last` to be recorded."""
    if last is None:
        return None
    run, delivery = last
    if not _only_news(view_delivered(view, delivery), view):
        return None
    return delivery.calm_since or run.position


def _described(view: StoreView, repairs: "_Repairs", kind: str | None) -> Iterator[Delivered]:
    publishes: dict[str, tuple[int, Delivery]] = {}
    for run, one in recorded(view):
        superseded = None
        if one.kind == "publish":
            later = (position for position, other in publishes.values() if _replaces(view, other, one))
            superseded = min(later, default=None)
            publishes[one.target] = run.position, one
        if kind in (None, one.entity_kind):
            yield repairs.describe(run, one, superseded)


def _replaces(view: StoreView, later: Delivery, earlier: Delivery) -> bool:
    return later.replaces(earlier, view.of_kind(earlier.entity_kind).fields)


def needing_repair(view: StoreView, db: Database, among: Iterable[tuple[Run, Delivery]]) -> list[Delivered]:
    """Of these deliveries, those that carried a value which has since been repaired."""
    repairs = _Repairs(view, db, "true")
    found = (repairs.describe(run, one, None) for run, one in among)
    return [one for one in found if one.repaired]


def watched(view: StoreView) -> list[tuple[Run, Delivery]]:
    """The deliveries that no later one has replaced, and that nobody has dismissed."""
    dismissed = {decision.delivery for decision in view.decisions.standing_of(DismissDecision)}
    return [(run, one) for run, one in unreplaced(view) if run.position not in dismissed]


def unreplaced(view: StoreView) -> list[tuple[Run, Delivery]]:
    """The deliveries that are still the last word to someone, newest first."""
    found: list[tuple[Run, Delivery]] = []
    by_receiver = defaultdict[str | None, list[Delivery]](list)
    for run, one in _candidates(view):
        later_ones = by_receiver[one.table if one.kind == "publish" else one.recipient]
        if not any(_replaces(view, later, one) for later in later_ones):
            later_ones.append(one)
            found.append((run, one))
    return found


def _candidates(view: StoreView) -> Iterator[tuple[Run, Delivery]]:
    """Each delivery notes which of the earlier ones it found unreplaced, so a year of nights need not be read."""
    for run, one in recorded(view):
        yield run, one
        if one.unreplaced is not None:
            for position in one.unreplaced:
                earlier = view.store.ledger.entry(position).run
                yield earlier, view.blobs.get_json(str(earlier.subject), Delivery)
            return


class _Repairs:
    def __init__(self, view: StoreView, db: Database, condition: str) -> None:
        self._view, self._db, self._condition = view, db, condition
        self._found: dict[object, tuple[int | None, list[Repaired]]] = {}
        self.calm_since = calm_since(view, next(recorded(view), None))

    def describe(self, run: Run, one: Delivery, superseded: int | None) -> Delivered:
        is_calm = self.calm_since is not None and run.position >= self.calm_since
        repaired, samples = (0, []) if superseded or is_calm else self._of(one)
        return Delivered(
            run=run.position,
            run_id=run.id,
            actor=run.actor,
            time=run.time,
            kind=one.kind,
            target=one.target,
            recipient=one.recipient,
            address=one.address,
            rows=one.rows,
            fields=list(one.fields),
            known_at=one.position,
            as_of=one.as_of,
            superseded_by=superseded,
            repaired=repaired,
            samples=samples,
            forced=list(one.forced),
            entity_kind=self._view.of_kind(one.entity_kind).kind_name,
        )

    def _of(self, one: Delivery) -> tuple[int | None, list[Repaired]]:
        """How many of its values were repaired, or None if a purge hides that; and a few of them."""
        key = self._view.store.ledger.entry(one.position).run.state, one.as_of, one.entity_kind, one.fields
        if key not in self._found:
            self._found[key] = self._compare(view_delivered(self._view, one), one.fields)
        return self._found[key]

    def _compare(self, then: StoreView, fields: tuple[str, ...]) -> tuple[int | None, list[Repaired]]:
        if then.unknown_fields().intersection(fields):
            return None, []
        if _only_news(then, self._view):
            return 0, []
        db = self._db
        find_changes(db, then, in_hindsight(then, self._view), fields)
        rows = f"""FROM changes WHERE repair AND old.value IS NOT NULL
            AND list_contains({literals(fields)}, field) AND {self._condition}"""
        columns = "jurisdiction || '/' || entity, field, old.value, new.value, old.token, causes"
        samples = db.rows(f"SELECT {columns} {rows} ORDER BY ALL LIMIT {_SAMPLES}")
        return db.rows(f"SELECT count(*) {rows}")[0][0], [Repaired(*row) for row in samples]


def _only_news(then: StoreView, now: StoreView) -> bool:
    """Whether all that has happened since is that publishers brought new releases, or that sources were added."""
    earlier = {ref.name: ref for ref in then.whole.sources}
    refs = [ref for ref in now.whole.sources if ref.name in earlier]
    if [ref.name for ref in refs] != list(earlier) or now.whole.revises(then.whole, now.store.source):
        return False
    changed = (now.store.source(ref.address) for ref in refs if ref != earlier[ref.name])
    return not any(source.definition.traits.repairs_by_capture for source in changed)


def in_hindsight(then: StoreView, now: StoreView, known_then: _Known | None = None) -> StoreView:
    """What today's rules and decisions make of the captures that were known then. It is of the kind of `then`.

    `known_then` makes a source of that time from the one that it was and the one that it is.
    """
    known_then = known_then or _without_news
    store, known = now.store, {ref.name: ref for ref in now.whole.sources}
    earlier = {ref.name: ref for ref in then.whole.sources}
    refs = []
    for name, ref in known.items():
        if ref == earlier.get(name):
            refs.append(ref)
        elif name in earlier:
            refs.append(store.imagine(known_then(then.source(name), now.source(name))))
    state = replace(now.whole, sources=tuple(refs), reviews=then.whole.reviews)
    # A correction that lapsed because a publisher said something new was right when it was delivered.
    reviews = tuple(_as_it_stood(review, then) for review in store.reviews(now.whole.reviews))
    if reviews != store.reviews(then.whole.reviews):
        state = replace(state, reviews=store.imagine_reviews(reviews))
    # A repair that comes as a capture bears that capture's date.
    current = then.as_of >= day_of(then.run(then.position).time)
    changed = (store.source(ref.address) for ref in earlier.values() if ref != known.get(ref.name))
    dated_repairs = any(source.definition.traits.repairs_by_capture for source in changed)
    as_of = now.as_of if dated_repairs and current else then.as_of
    return StoreView(store, state, now.position, as_of, then.kind)


def _as_it_stood(review: Review, then: StoreView) -> Review:
    if not review.capture or review.run <= then.position:
        return review
    name, number = review.capture
    was_a_source = any(ref.name == name for ref in then.whole.sources)
    if was_a_source and any(table.capture == number for table in then.source(name).tables):
        return review
    return replace(review, lapsed=None, date=None, capture=None)


def _without_news(old: Source, new: Source) -> Source:
    """A worker's repairs come with its news, and are told from it value by value."""
    if new.definition.traits.repairs_by_capture:
        return new
    last = max((new.captures[table.capture].order for table in old.tables), default=("", "", 0))
    tables = tuple(table for table in new.tables if new.captures[table.capture].order <= last)
    same_match = (old.definition.match, old.definition.mappings) == (new.definition.match, new.definition.mappings)
    same_match = same_match and [table.capture for table in tables] == [table.capture for table in old.tables]
    return replace(new, tables=tables, links=old.links if same_match else new.links)
