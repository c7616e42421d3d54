"""What waits for a person: held publications, lapsed decisions, and records that have no entity."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from muniment.explain.amendments import amended
from muniment.explain.dangling import dangling, references
from muniment.explain.describe_runs import describe_decision
from muniment.explain.doubts import doubts
from muniment.explain.every_kind import kind_shown, kinds_asked
from muniment.explain.lapses import LapseWording
from muniment.explain.needs import IF_WHOLE
from muniment.explain.succeeded import succeeded
from muniment.explain.unmatched import unmatched
from muniment.model import clock
from muniment.model.answers import RecordInfo
from muniment.model.captures import Capture, Hold
from muniment.model.decisions import Decision
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.decisions.reviews import Review
from muniment.model.reports import Held, Lapsed, Pending
from muniment.model.rules import MATCHED
from muniment.model.runs import Run
from muniment.model.state import Source
from muniment.resolve.entities import EntityResolver
from muniment.resolve.view import StoreView

CATCH_UP = "Bring this checkout up to date, as with `git pull`, and build again."


def pending(view: StoreView, limit: int | None = None, *, alone: bool = False) -> Pending:
    """All that waits for a person, in every kind or, with `alone`, in the view's.

    `limit` bounds only the doubts, the records that nothing was found for, and the references that name nothing.
    """
    views = kinds_asked(view, alone=alone)
    unassigned: list[RecordInfo] = []
    others: list[RecordInfo] = []
    counts = Counter[str]()
    for own in views:
        doubtful, not_found, by_reason = unmatched(own, limit)
        unassigned += [replace(record, kind=kind_shown(own)) for record in (*left_by_splits(own), *doubtful)]
        others += [replace(record, kind=kind_shown(own)) for record in not_found]
        counts.update(by_reason)
    naming_nothing, dangling_counts = dangling(references(views), limit)
    in_doubt = list(doubts(views))
    records = list(dict.fromkeys((doubt.source, doubt.key) for doubt in in_doubt))
    shown = set(records[:limit])
    ended = amended(views)
    return Pending(
        amended=ended[:limit],
        amended_count=len(ended),
        held=[one for one in held(view) if not alone or view.source(one.source).definition.kind == view.kind],
        lapsed=list(_lapsed_in(view) if alone else lapsed(view)),
        unassigned=unassigned,
        unmatched=others[:limit],
        dangling=naming_nothing,
        dangling_counts=dangling_counts,
        unmatched_by_reason=dict(counts),
        doubts=[doubt for doubt in in_doubt if (doubt.source, doubt.key) in shown],
        doubt_count=len(records),
        succeeded=[one for own in views if view.blobs.mask for one in succeeded(own)],
    )


def held(view: StoreView) -> Iterator[Held]:
    """The held captures of every source, of any kind, that is not withdrawn."""
    for source in view.every_source():
        yield from held_of(view, source)


def held_of(view: StoreView, source: Source) -> Iterator[Held]:
    """A source's held captures, each with its reasons and what to do next."""
    for capture in source.captures:
        if capture.is_held and capture.hold:
            reasons = view.why_held(capture.hold)
            advice = _way_on(view, source, capture, capture.hold)
            yield Held(source.name, reasons, advice, capture.address, name=capture.name, values_stand=capture.ends_held)


def _way_on(view: StoreView, source: Source, capture: Capture, hold: Hold) -> str:
    accept = f'`muniment accept {source.name} --reason "…"`'
    refresh = " --refresh" if capture.origin and hold.basis else ""
    build = f"run `muniment build {source.name}{refresh}`"
    again = f"fetch it again: {build}" if capture.origin else f"get the file again, and {build}"
    if capture.undoes:
        later = whose(view.run(capture.undoes))
        return f"A later file came in {later}. {CATCH_UP} If this file is the right one, run {accept}."
    if hold.cut:
        again = f"{again[0].upper()}{again[1:]}."
        if hold.readable:
            return f"{again} {IF_WHOLE}, run {accept}."
        return again
    if hold.readable:
        if_right = f"If it is right, run {accept}, with --partial if it is only a part."
        if capture.stamps:  # a worker's run is no file to get again
            return if_right
        # A file that was cut between two rows shows no sign of it, so accepting is never the first thing offered.
        look = f"See what it would change with `muniment diff {source.name}`."
        return f"{look} If it is damaged or incomplete, {again}. {if_right}"
    return f"Mend that, and {build}."


def whose(run: Run) -> str:
    """A run's number, actor and time, in words."""
    return f"run {run.position}, by {run.actor}, of {clock.in_words(run.time)}"


def lapses(view: StoreView) -> Iterator[tuple[Decision, Review]]:
    """Every lapse, past or still to come, whose decision has been neither reverted nor made afresh."""
    for own in view.kinds_ever_decided():
        yield from _lapses_in(own)


def _lapses_in(view: StoreView) -> Iterator[tuple[Decision, Review]]:
    decisions = view.decisions
    last_run = {subject: decision.run for decision in decisions.standing for subject in decision.subjects()}
    for decision in decisions.standing:
        for number, subject in enumerate(decision.subjects()):
            review = decisions.reviews.get((decision.run, number))
            if review and review.lapsed and last_run[subject] == decision.run:
                yield decision, review


def lapsed(view: StoreView) -> Iterator[Lapsed]:
    """The decisions and corrections of every kind that have lapsed by the view's day."""
    for own in view.kinds_ever_decided():
        yield from _lapsed_in(own)


def _lapsed_in(view: StoreView) -> Iterator[Lapsed]:
    wording = LapseWording(view)
    for decision, review in _lapses_in(view):
        if str(review.date) <= view.as_of:
            found = Lapsed(wording.of(decision, review), describe_decision(view, decision))
            if isinstance(decision, CorrectDecision):
                item = decision.corrections[review.number - 1]
                found = replace(found, entity=f"{item.jurisdiction}/{item.entity}", field=item.field, value=item.value)
            yield found


def newly_lapsed(view: StoreView) -> list[str]:
    """Warnings that count the lapses which the view's own run found."""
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
    """The records of one kind that are still attached to the retired parent of a split."""
    decisions = view.decisions
    for jurisdiction in {place for place, _ in decisions.split}:
        parents = [entity for place, entity in decisions.split if place == jurisdiction]
        resolver = EntityResolver(view, jurisdiction, parents, [])
        for parent in parents:
            left = []
            for source, record in resolver.records(parent):
                # A polygon finds the children by itself, once they have shapes.
                if not (source.links and "POLYGON" in record.value(MATCHED)):
                    left.append((source.name, record.key))
            for name, key in dict.fromkeys(left):
                yield RecordInfo(name, key, f"{jurisdiction}/{parent}", reason="split")
