"""The decision that undoes another.

A revert is judged by the decisions that would stand after it, since undoing a revert can undo or restore any.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from muniment.model.decisions.base import Decision, InForce, StoreFacts
from muniment.model.decisions.entities import SplitDecision
from muniment.support.errors import InputError


class RevertDecision(Decision, frozen=True, kw_only=True, tag="revert"):
    """Undoes the decision of an earlier run."""

    reverts: int
    """The run that it undoes."""

    def check(self, store: StoreFacts) -> None:
        run = store.run(self.reverts)
        if not run.decisions:
            advice = "To undo a build, restore the rule and build again, or withdraw the capture."
            raise InputError(f"Run {run.position} is a {run.kind}, not a decision.", advice)

        before = store.decisions.all
        undone_before = reverted(before)
        if self.reverts in undone_before:
            advice = f"To restore it, revert run {undone_before[self.reverts].run}."
            raise InputError(f"Run {self.reverts} was already reverted.", advice)

        after = [*before, replace(self, run=store.position + 1)]
        newly_undone = reverted(after).keys() - undone_before.keys()
        for decision in before:
            if decision.run in newly_undone:
                decision.check_revert(store)
        _refuse_new_contradictions(before, after)

    def describe(self, store: StoreFacts) -> str:
        return f"reverted run {self.reverts}"


def reverted(decisions: Sequence[Decision]) -> dict[int, RevertDecision]:
    """The runs whose decisions are undone, with what undid them. A revert can itself be reverted."""
    undone: dict[int, RevertDecision] = {}
    for decision in reversed(decisions):
        if isinstance(decision, RevertDecision) and decision.run not in undone:
            undone[decision.reverts] = decision
    return undone


class _Contradiction(NamedTuple):
    problem: str
    earlier_run: int
    later_run: int


def _refuse_new_contradictions(before: Sequence[Decision], after: Sequence[Decision]) -> None:
    known = set(_contradictions(before))
    for found in _contradictions(after):
        if found in known:
            continue
        advice = f"Revert run {found.later_run} first."
        if found.later_run in reverted(before):
            advice = f"Run {found.later_run} can be restored only if run {found.earlier_run} stands as it did then."
        raise InputError(found.problem, advice)


def _contradictions(decisions: Sequence[Decision]) -> Iterator[_Contradiction]:
    undone = reverted(decisions)
    standing = [decision for decision in decisions if decision.run not in undone]
    for decision in decisions:
        if isinstance(decision, SplitDecision) and decision.run in undone:
            yield from _resting_on(decision, standing, decisions)
    yield from _naming_retired_ids(standing)


def _resting_on(
    split: SplitDecision, standing: Sequence[Decision], decisions: Sequence[Decision]
) -> Iterator[_Contradiction]:
    """The standing decisions that named a child of this split while the split stood."""
    children = split.new_entities()
    for later in standing:
        if later.run <= split.run or children.isdisjoint(later.entities()):
            continue
        made_by_then = [decision for decision in decisions if decision.run < later.run]
        if split.run not in reverted(made_by_then):
            problem = f"Run {later.run} rests on a child of the split of run {split.run}."
            yield _Contradiction(problem, split.run, later.run)


def _naming_retired_ids(standing: Sequence[Decision]) -> Iterator[_Contradiction]:
    """Each decision must still be one that could be made after those before it."""
    so_far = InForce()
    for decision in standing:
        for here, name in decision.needs_unretired():
            retirement = so_far.retirement(here, name)
            if retirement:
                problem = f"Run {decision.run} names {here}/{name}, which run {retirement.run} would have retired."
                yield _Contradiction(problem, retirement.run, decision.run)
        decision.apply(so_far)
