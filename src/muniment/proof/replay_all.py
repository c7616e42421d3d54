"""Replaying every claim that was ever made. Each source, with all of its past states, is one step."""

from typing import NamedTuple

from muniment.build.workers import Workers
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.rules import Code
from muniment.proof.findings import Findings, Trust
from muniment.proof.replay_tables import TableReplay
from muniment.resolve.view import StoreView
from muniment.store import Store
from muniment.support.work import Progress, scratch


class _Task(NamedTuple):
    source: str
    as_of: str
    positions: list[int]
    """A run for each different state of it, newest first."""
    trusted: list[Code]


def replay_all(view: StoreView, trust: Trust, workers: Workers) -> Findings:
    """Make every claim of every run again from its evidence, and say which were reproduced."""
    tasks, seen = dict[str, _Task](), set[str]()
    for past in view.revisions():
        for ref in past.whole.sources:
            if ref.address in seen:
                continue
            seen.add(ref.address)
            task = tasks.setdefault(ref.name, _Task(ref.name, view.as_of, [], []))
            task.positions.append(past.position)
            applied = view.store.source(ref.address).definition.applied
            codes = (mapping.rule.code or mapping.program for mapping in applied)
            task.trusted.extend(code for code in codes if code and trust(code))
    corrected = [decision for decision in view.every_decision() if isinstance(decision, CorrectDecision)]
    findings = Findings(attested=sum(len(decision.corrections) for decision in corrected))
    for found in workers.map(_replay, view.store, list(tasks.values())):
        findings.add(found)
    return findings


def _replay(store: Store, task: _Task, progress: Progress) -> Findings:
    views = [StoreView.of(store, store.ledger.entry(position).run, task.as_of) for position in task.positions]
    with scratch() as folder:
        replay = TableReplay(views[0], folder, task.trusted.__contains__, progress)
        for view in views:
            source = view.source(task.source)
            replay.one(view, source, source.definition.fields)
    return replay.findings
