"""The ledger, as a person reads it."""

from itertools import islice

from muniment.explain.describe_runs import describe_decision, describe_subject
from muniment.explain.standing import ailing
from muniment.model.reports import Log, RunInfo
from muniment.model.runs import Named, Run, salted
from muniment.resolve.view import StoreView
from muniment.store.transaction import rules_of


def log(view: StoreView, limit: int | None, *, with_ailing: bool) -> Log:
    """The runs up to the view's, newest first, and with `with_ailing` the sources that need a person today."""
    runs = [_describe(view, position) for position in islice(range(view.position, 0, -1), limit)]
    return Log(runs, ailing(view) if with_ailing else [])


def _rules(view: StoreView, run: Run) -> list[Named]:
    """Each with its version, which the entry itself may have salted."""
    if not run.secret:
        return list(run.rules)
    secret, state = view.blobs.get(run.secret), view.store.state(run.state)
    sources = [view.store.source(ref.address) for ref in state.sources if ref.name in run.sources]
    versions = {salted(secret, mapping.version): mapping.version for _, mapping in rules_of(state, sources)}
    return [Named(rule.name, versions.get(rule.address, rule.address)) for rule in run.rules]


def _describe(view: StoreView, position: int) -> RunInfo:
    entry = view.store.ledger.entry(position)
    run = entry.run
    return RunInfo(
        position=run.position,
        id=run.id,
        kind=run.kind,
        actor=run.actor,
        time=run.time,
        sources=list(run.sources),
        captures=list(run.captures),
        rules=_rules(view, run),
        decisions=[describe_decision(view, view.store.decision(address)) for address in run.decisions],
        software=run.software,
        root=entry.root,
        about=describe_subject(view, run),
    )
