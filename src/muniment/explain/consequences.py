"""What a decision does that its maker may not expect."""

from collections.abc import Iterator

from muniment.explain import pending
from muniment.model.captures import Capture
from muniment.model.clock import END_OF_TIME
from muniment.model.decisions import Decision
from muniment.model.runs import Run
from muniment.model.state import Source
from muniment.resolve.view import StoreView


def foreseen(view: StoreView, withdrawal: Decision) -> Iterator[str]:
    """Before a withdrawal is recorded."""
    source = view.source(str(withdrawal.source))
    for number in withdrawal.captures:
        if earlier := source.replaced_by(number):
            yield (
                f"{_named(source, source.captures[number])} is a reissue. Withdrawing it brings back "
                f"{_named(source, earlier)}, which it replaced."
            )


def consequences(view: StoreView, run: Run, decision: Decision) -> Iterator[str]:
    """Once it is recorded. The view is that of its run."""
    yield from pending.newly_lapsed(view)
    for item in decision.corrections:
        if (item.jurisdiction, item.entity) in view.decisions.split:
            yield f"{item.jurisdiction}/{item.entity} was split, so this corrects only its past."
    for place, field in sorted({(item.jurisdiction, item.field) for item in decision.corrections}):
        for source in (source for source in view.sources(place) if _is_dated_by(source, field)):
            yield f"{source.name} still orders its records by their published dates, not by the corrected {field}."
    if decision.kind == "split":
        parent = f"{decision.jurisdiction}/{decision.entity}"
        left = [f"{r.source}:{r.key}" for r in pending.left_by_splits(view.on(END_OF_TIME)) if r.entity == parent]
        if left:
            yield f"Still with {parent}, until matched to a child: {', '.join(left)}."
    for name in run.sources:
        yield from _of_captures(view.earlier(run.position - 1).source(name), view.source(name), decision)
    for held in pending.held(view):
        if held.source in run.sources:
            yield f"{held.name} is held: {'; '.join(held.reasons)}."


def _is_dated_by(source: Source, field: str) -> bool:
    dated_by, mapping = source.definition.match.effective, source.definition.fields.get(field)
    return bool(dated_by and mapping and mapping.rule.attributes == dated_by.attributes)


def _of_captures(before: Source, after: Source, decision: Decision) -> Iterator[str]:
    for was, now in zip(before.captures, after.captures, strict=True):
        change, command = (was.status, now.status), f"muniment withdraw {after.name}#{now.number + 1}"
        if change == ("replaced", "accepted"):
            yield f"{_named(after, now)} had been replaced, and now speaks again. To end that too, run `{command}`."
        elif change == ("accepted", "replaced"):
            yield f"{_named(after, now)} is replaced. It comes back if the reissue is ever withdrawn."
        elif change == ("held", "accepted") and now.number not in decision.captures:
            yield f"{_named(after, now)} was held, and now speaks."


def _named(source: Source, capture: Capture) -> str:
    return f"{capture.name} ({source.name}#{capture.number + 1}, of {capture.date})"
