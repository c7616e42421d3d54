"""A revert is judged by the decisions that would stand after it, since undoing a revert can undo or restore any."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from muniment.model.clock import END_OF_TIME
from muniment.model.decisions import Decision
from muniment.resolve.decisions import Decisions, Key, reverted
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError


def refuse_unsound_revert(view: StoreView, revert: Decision) -> None:
    """Raises InputError if it would bring back purged evidence, or leave decisions that contradict each other."""
    before = view.decisions.all
    after = [*before, replace(revert, run=view.position + 1)]
    undone_before, undone_after = reverted(before), reverted(after)
    for decision in before:
        if decision.kind == "withdraw" and decision.run in undone_after.keys() - undone_before.keys():
            _refuse_purged(view, decision)
    known = set(_contradictions(before))
    for problem, earlier, later in _contradictions(after):
        if (problem, earlier, later) not in known:
            advice = f"Revert run {later} first."
            if later in undone_before:
                advice = f"Run {later} can be restored only if run {earlier} stands as it did then."
            raise InputError(problem, advice)


def _refuse_purged(view: StoreView, withdrawal: Decision) -> None:
    captures = view.source(str(withdrawal.source)).captures
    withdrawn = [captures[number] for number in withdrawal.captures] or captures
    if withdrawn and all(capture.status == "purged" for capture in withdrawn):
        raise InputError(f"What run {withdrawal.run} withdrew has been purged.", "Add it again as a new publication.")


def _contradictions(decisions: Sequence[Decision]) -> Iterator[tuple[str, int, int]]:
    """Each in words, with the runs of the earlier and the later decision."""
    undone = reverted(decisions)
    standing = [decision for decision in decisions if decision.run not in undone]
    for split in (d for d in decisions if d.kind == "split" and d.run in undone):
        children = {(str(split.jurisdiction), name) for name in split.successors if name != split.entity}
        for later in (d for d in standing if d.run > split.run and children & _named(d)):
            stood_then = split.run not in reverted([d for d in decisions if d.run < later.run])
            if stood_then:
                yield f"Run {later.run} rests on a child of the split of run {split.run}.", split.run, later.run
    # Each must still be one that could be made after those before it: none names an id that was retired by then.
    so_far = Decisions([], [], END_OF_TIME)
    for decision in standing:
        for here, name in _needs_unretired(decision):
            if retirement := so_far.retirement(here, name):
                problem = f"Run {decision.run} names {here}/{name}, which run {retirement.run} would have retired."
                yield problem, retirement.run, decision.run
        so_far.apply(decision)


def _named(decision: Decision) -> set[Key]:
    names = {(str(decision.jurisdiction), str(name)) for name in (decision.entity, *decision.successors)}
    return names | {(item.jurisdiction, item.entity) for item in decision.corrections}


def _needs_unretired(decision: Decision) -> list[Key]:
    if decision.kind not in ("match", "merge", "split"):
        return []
    names = [decision.entity, *decision.successors] if decision.kind == "merge" else [decision.entity]
    return [(str(decision.jurisdiction), str(name)) for name in names]
