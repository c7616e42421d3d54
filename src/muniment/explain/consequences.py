"""What a decision does that its maker may not expect."""

from collections.abc import Iterator

from muniment.explain import pending
from muniment.explain.dangling import references, rows_of, why_nothing
from muniment.model.captures import Capture
from muniment.model.clock import END_OF_TIME
from muniment.model.decisions import Decision
from muniment.model.decisions.captures import CaptureDecision, WithdrawDecision
from muniment.model.decisions.corrections import CorrectDecision, Correction
from muniment.model.decisions.entities import SplitDecision
from muniment.model.runs import Run
from muniment.model.state import Source
from muniment.resolve.view import StoreView
from muniment.support.errors import counted


def foreseen(view: StoreView, withdrawal: WithdrawDecision) -> Iterator[str]:
    """Warnings about a withdrawal that is not yet recorded: which captures it would bring back."""
    source = view.source(withdrawal.source)
    for number in withdrawal.captures:
        if earlier := source.replaced_by(number):
            yield (
                f"{_named(source, source.captures[number])} is a reissue. Withdrawing it brings back "
                f"{_named(source, earlier)}, which it replaced."
            )


def consequences(view: StoreView, run: Run, decision: Decision) -> Iterator[str]:
    """Warnings about a decision that has just been recorded. The view is that of its run."""
    yield from pending.newly_lapsed(view)
    if isinstance(decision, CorrectDecision):
        yield from _of_corrections(view, decision)
    if isinstance(decision, SplitDecision):
        yield from _of_split(view, decision)
    decided = decision.captures if isinstance(decision, CaptureDecision) else ()
    for name in run.sources:
        yield from _of_captures(view.earlier(run.position - 1).source(name), view.source(name), decided)
    for held in pending.held(view):
        if held.source in run.sources:
            yield f"{held.name} is held: {'; '.join(held.reasons)}."


def _of_corrections(view: StoreView, decision: CorrectDecision) -> Iterator[str]:
    for jurisdiction, entity in decision.entities():
        if (jurisdiction, entity) in view.decisions.split:
            yield f"{jurisdiction}/{entity} was split, so this corrects only its past."
    for jurisdiction, field in sorted({(item.jurisdiction, item.field) for item in decision.corrections}):
        for source in view.sources(jurisdiction):
            if _is_dated_by(source, field):
                yield f"{source.name} still orders its records by their published dates, not by the corrected {field}."
    yield from _of_corrected_references(view, decision)


def _of_corrected_references(view: StoreView, decision: CorrectDecision) -> Iterator[str]:
    groups: dict[tuple[str, str], list[Correction]] = {}
    for item in decision.corrections:
        if kind := view.fields[item.field].refers:
            groups.setdefault((kind, item.jurisdiction), []).append(item)
    for (kind, jurisdiction), items in groups.items():
        reasons = why_nothing(view.of_kind(kind), jurisdiction, {item.value for item in items})
        for item in items:
            if reason := reasons.get(item.value):
                yield f'{item.field} of {jurisdiction}/{item.entity} is "{item.value}", which names nothing: {reason}.'


def _of_split(view: StoreView, split: SplitDecision) -> Iterator[str]:
    parent = f"{split.jurisdiction}/{split.entity}"
    records = pending.left_by_splits(view.on(END_OF_TIME))
    left = [f"{record.source}:{record.key}" for record in records if record.entity == parent]
    if left:
        yield f"Still with {parent}, until matched to a child: {', '.join(left)}."
    for reference in references(view.on(END_OF_TIME).kinds()):
        if (reference.target.kind, reference.jurisdiction) != (view.kind, split.jurisdiction):
            continue
        if count := rows_of(reference)["reason"].to_pylist().count(f"split in run {split.run}"):
            named = f"{reference.view.kind_name}.{reference.field.name}"
            yield f"{counted(count, 'value')} of {named} will name nothing, until corrected to a child of {parent}."


def _is_dated_by(source: Source, field: str) -> bool:
    dated_by, mapping = source.definition.match.effective, source.definition.fields.get(field)
    return bool(dated_by and mapping and mapping.rule.attributes == dated_by.attributes)


def _of_captures(before: Source, after: Source, decided: tuple[int, ...]) -> Iterator[str]:
    """How a source's captures changed their status. `decided` are those that the decision itself names."""
    for was, now in zip(before.captures, after.captures, strict=True):
        change = (was.status, now.status)
        if change == ("replaced", "accepted"):
            command = f"muniment withdraw {after.name}#{now.number + 1}"
            yield f"{_named(after, now)} had been replaced, and now speaks again. To end that too, run `{command}`."
        elif change == ("accepted", "replaced"):
            yield f"{_named(after, now)} is replaced. It comes back if the reissue is ever withdrawn."
        elif change == ("held", "accepted") and now.number not in decided:
            yield f"{_named(after, now)} was held, and now speaks."


def _named(source: Source, capture: Capture) -> str:
    return f"{capture.name} ({source.name}#{capture.number + 1}, of {capture.date})"
