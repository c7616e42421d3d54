"""What waits for a person: held publications, lapsed decisions, and records that have no entity."""

from collections.abc import Iterator

from msgspec.structs import replace

from muniment.explain.describe_runs import describe_decision
from muniment.explain.lapses import Wording
from muniment.explain.unmatched import unmatched
from muniment.model import clock
from muniment.model.answers import RecordInfo
from muniment.model.captures import Capture, Hold
from muniment.model.decisions import Decision, Review
from muniment.model.reports import Held, Lapsed, Pending
from muniment.model.rules import MATCHED
from muniment.model.runs import Run
from muniment.model.state import Source
from muniment.resolve.entities import EntityResolver
from muniment.resolve.view import StoreView

CATCH_UP = "Bring this checkout up to date, as with `git pull`, and build again."


def pending(view: StoreView, limit: int | None = None) -> Pending:
    """`limit` bounds only the list of the records that nothing was found for."""
    doubtful, others, counts = unmatched(view, limit)
    return Pending(list(held(view)), list(lapsed(view)), [*left_by_splits(view), *doubtful], others, counts)


def held(view: StoreView) -> Iterator[Held]:
    for source in view.sources():
        yield from held_of(view, source)


def held_of(view: StoreView, source: Source) -> Iterator[Held]:
    for capture in source.captures:
        if capture.status == "held" and capture.hold:
            reasons = view.blobs.get_json(capture.hold.reasons, list[str])
            advice = _way_on(view, source, capture, capture.hold)
            yield Held(source.name, reasons, advice, capture.address, capture.name)


def _way_on(view: StoreView, source: Source, capture: Capture, hold: Hold) -> str:
    accept = f'`muniment accept {source.name} --reason "…"`'
    build = "build again with --refresh" if capture.origin and hold.basis else "build again"
    if capture.undoes:
        later = whose(view.store.ledger.entry(capture.undoes).run)
        return f"A later file came in {later}. {CATCH_UP} If this file is the right one, run {accept}."
    if hold.cut:
        again = f"{build.capitalize()}." if capture.origin else f"Get the file again, and {build}."
        return f"{again} If it is whole as it is, run {accept}." if hold.readable else again
    if hold.readable:
        return f"If it is right, run {accept}, with --partial if it is only a part."
    return f"Mend that, and {build}."


def whose(run: Run) -> str:
    return f"run {run.position}, by {run.actor}, of {clock.in_words(run.time)}"


def lapses(view: StoreView) -> Iterator[tuple[Decision, Review]]:
    """Those still to come too. Each is here until its decision is reverted or made afresh."""
    decisions = view.decisions
    latest = {_subject(d, n): d.run for d in decisions.standing for n in range(len(d.corrections) + 1)}
    for decision in decisions.standing:
        for number in range(len(decision.corrections) + 1):
            review = decisions.reviews.get((decision.run, number))
            if review and review.lapsed and latest[_subject(decision, number)] == decision.run:
                yield decision, review


def _subject(decision: Decision, number: int) -> tuple[str | int | None, ...]:
    if number:
        item = decision.corrections[number - 1]
        return item.jurisdiction, item.entity, item.field
    return (decision.source, decision.key) if decision.key else (decision.run,)


def lapsed(view: StoreView) -> Iterator[Lapsed]:
    """By the view's day."""
    wording = Wording(view)
    for decision, review in lapses(view):
        if str(review.date) <= view.as_of:
            found = Lapsed(wording.of(decision, review), describe_decision(view, decision))
            if review.number:
                item = decision.corrections[review.number - 1]
                found = replace(found, entity=f"{item.jurisdiction}/{item.entity}", field=item.field, value=item.value)
            yield found


def newly_lapsed(view: StoreView) -> list[str]:
    """What the view's own run found."""
    dates = [str(review.date) for _, review in lapses(view) if review.run == view.position]
    coming = [date for date in dates if date > view.as_of]
    said = []
    if count := len(dates) - len(coming):
        said.append(f"{count:,} of the decisions lapsed. `muniment review` lists them.")
    if coming:
        said.append(
            f"{len(coming):,} of the decisions will lapse with what is dated later, the first on {min(coming)}."
        )
    return said


def left_by_splits(view: StoreView) -> Iterator[RecordInfo]:
    decisions = view.decisions
    for jurisdiction in {place for place, _ in decisions.split}:
        parents = [entity for place, entity in decisions.split if place == jurisdiction]
        resolver = EntityResolver(view, jurisdiction, parents, [])
        for parent in parents:
            # A polygon finds the children by itself, once they have shapes.
            own = ((s, r) for s, r in resolver.records(parent) if not (s.links and "POLYGON" in r.value(MATCHED)))
            for name, key in dict.fromkeys((source.name, record.key) for source, record in own):
                yield RecordInfo(name, key, f"{jurisdiction}/{parent}", reason="split")
