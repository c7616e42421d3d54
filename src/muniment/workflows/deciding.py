"""Recording a decision, and telling its maker what follows from it."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from muniment.build import correct as corrections
from muniment.build import decide as decisions
from muniment.build.project import view_of
from muniment.explain.consequences import consequences, foreseen
from muniment.explain.describe_runs import describe_decision
from muniment.model.decisions import Decision
from muniment.model.decisions.retention import RetainDecision
from muniment.model.reports import Decided
from muniment.project import load
from muniment.resolve.asking import about_entity, about_fields
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import StrPath, Workspace
from muniment.store.transaction import Transaction, transact


def decide(
    workspace: Workspace,
    make: Callable[[StoreView], Decision],
    *,
    trust: bool = False,
    about: Callable[[StoreView], StoreView] | None = None,
) -> Decided:
    """Record what `make` makes of the latest view. It is called again if another writer commits first.

    `about` finds the kind of entity that is meant. By default it is the one that the user named, or the main one.
    """

    def attempt(run: Transaction) -> Decided:
        before = (about or workspace.of_its_kind)(view_of(run, run.before))
        made = make(before)
        if made.entities():
            made = replace(made, entity_kind=before.kind)
        committed = decisions.record(run, made, workspace.permitting(trust), workspace.progress)
        view = StoreView.of(run.store, committed).of_kind(before.kind)
        decision = run.store.decision(committed.decisions[0])
        warnings = [*run.take_warnings(), *consequences(view, committed, decision)]
        return Decided(
            run=committed.id,
            position=committed.position,
            decision=describe_decision(view, decision),
            tokens=decision.tokens(),
            warnings=warnings,
        )

    return transact(workspace.view().store, workspace.actor, attempt)


def withdraw(workspace: Workspace, target: str, reason: str, *, plan: bool, trust: bool) -> Decided:
    """Record a withdrawal or, with `plan`, only describe it."""
    if not plan:
        return decide(workspace, lambda view: decisions.withdraw(view, target, reason), trust=trust)
    view = workspace.view()
    decision = decisions.withdraw(view, target, reason)
    described = describe_decision(view, decision)
    return Decided(run=None, position=None, decision=described, tokens=[], warnings=list(foreseen(view, decision)))


def correct(workspace: Workspace, request: corrections.Request, reason: str, evidence: StrPath | None) -> Decided:
    """Store the evidence, and record one correction."""
    files = []
    if evidence:
        files.append(corrections.store_evidence(workspace.store().blobs, Path(evidence)))
    return decide(
        workspace,
        lambda view: corrections.correct(view, [request], reason, files)[0],
        about=lambda view: about_entity(workspace, view, request.entity, request.field),
    )


def correct_table(
    workspace: Workspace, table: StrPath, *, reason: str, key: str | None, evidence: StrPath | None, skip_stale: bool
) -> Decided:
    """Store the table and the evidence, and record the table's corrections as one decision."""
    blobs = workspace.store().blobs
    files = [corrections.store_evidence(blobs, Path(file)) for file in (table, evidence) if file]
    requests = corrections.read_requests(blobs, files[0], key)
    skipped: list[str] = []

    def make(view: StoreView) -> Decision:
        nonlocal skipped
        decision, skipped = corrections.correct(view, requests, reason, files, skip_stale=skip_stale)
        return decision

    fields = sorted({request.field for request in requests})
    decided = decide(workspace, make, about=lambda view: about_fields(workspace, view, fields))
    return replace(decided, warnings=[*(f"Skipped {problem}." for problem in skipped), *decided.warnings])


def retain(workspace: Workspace, reason: str) -> Decided:
    """Record agreement to the project file's `retain_years`, if it is shorter than the store's."""
    years = load.load(workspace.folder).retain_years
    return decide(workspace, lambda view: RetainDecision(reason=reason, years=years))
