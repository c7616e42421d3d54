"""Recording a decision, and telling its maker what follows from it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from os import PathLike
from pathlib import Path

from msgspec.structs import replace

from muniment.build import correct as corrections
from muniment.build import decide as decisions
from muniment.build.project import view_of
from muniment.explain.consequences import consequences, foreseen
from muniment.explain.describe_runs import describe_decision
from muniment.model.decisions import Decision
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.decisions.retention import RetainDecision
from muniment.model.reports import Decided
from muniment.model.runs import Named
from muniment.model.withheld import WITHHELD
from muniment.project import load
from muniment.resolve.asking import about_entity, about_fields
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import StrPath, Workspace, view_as_shown
from muniment.store.blobs import Blobs
from muniment.store.transaction import Transaction, transact
from muniment.support.errors import InputError
from muniment.support.work import scratch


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
        view = view_as_shown(StoreView.of(run.store, committed)).of_kind(before.kind)
        decision = view.store.decision(committed.decisions[0])
        warnings = [*run.take_warnings(), *consequences(view, committed, decision)]
        return Decided(
            run=committed.id,
            position=committed.position,
            decision=describe_decision(view, decision),
            tokens=_tokens_shown(view, decision),
            warnings=warnings,
        )

    return transact(workspace.view().store, workspace.actor, attempt)


def _tokens_shown(view: StoreView, decision: Decision) -> list[str]:
    if not isinstance(decision, CorrectDecision):
        return decision.tokens()
    pairs = zip(decision.corrections, decision.tokens(), strict=True)
    return [WITHHELD if view.is_withheld(item.value) else token for item, token in pairs]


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
    with _set_aside(workspace, [evidence]) as (aside, files):

        def make(view: StoreView) -> Decision:
            decision, _ = corrections.correct(view, [request], reason, files)
            _file(view, aside, files)
            return decision

        return decide(workspace, make, about=lambda view: about_entity(workspace, view, request.entity, request.field))


@contextmanager
def _set_aside(workspace: Workspace, paths: Sequence[StrPath | None]) -> Iterator[tuple[Blobs, list[Named]]]:
    """Files wait in a scratch folder until their decision is made. One that is refused may name someone erased."""
    for path in paths:
        if path is not None and not isinstance(path, str | PathLike):
            problem = f"A file is named by one path, and this is a {type(path).__name__}."
            raise InputError(problem, "Name one file; put several in a zip archive.")
    with scratch() as folder:
        aside = workspace.store(masked=False).overlaid(folder).blobs
        yield aside, [corrections.store_evidence(aside, Path(path)) for path in paths if path]


def _file(view: StoreView, aside: Blobs, files: Sequence[Named]) -> None:
    for file in files:
        view.blobs.put_chunks(aside.chunks(file.address), compress=True)


def correct_table(
    workspace: Workspace, table: StrPath, *, reason: str, key: str | None, evidence: StrPath | None, skip_stale: bool
) -> Decided:
    """Store the table and the evidence, and record the table's corrections as one decision."""
    with _set_aside(workspace, [table, evidence]) as (aside, files):
        return _correct_rows(workspace, aside, files, reason=reason, key=key, skip_stale=skip_stale)


def _correct_rows(
    workspace: Workspace, aside: Blobs, files: Sequence[Named], *, reason: str, key: str | None, skip_stale: bool
) -> Decided:
    requests = corrections.read_requests(aside, files[0], key)
    named = corrections.kinds_in_table(workspace.view(), requests, files[0].name)
    requests, left_out = _of_one_kind(workspace, requests, named, files[0].name)
    skipped: list[str] = []

    def make(view: StoreView) -> Decision:
        nonlocal skipped
        decision, skipped = corrections.correct(view, requests, reason, files, skip_stale=skip_stale)
        _file(view, aside, files)
        return decision

    def about(view: StoreView) -> StoreView:
        if named and not workspace.kind:
            return view.kind_named(named[0])
        return about_fields(workspace, view, sorted({request.field for request in requests}))

    decided = decide(workspace, make, about=about)
    return replace(decided, warnings=[*left_out, *(f"Skipped {problem}." for problem in skipped), *decided.warnings])


def _of_one_kind(
    workspace: Workspace, requests: list[corrections.Request], named: Sequence[str], table: str
) -> tuple[list[corrections.Request], list[str]]:
    """The rows of the kind that the user chose among those that a table names, and a warning of any others."""
    if not workspace.kind and len(named) > 1:
        problem = f"{table} has rows of several kinds, {', '.join(named)}, and one decision corrects one kind."
        raise InputError(problem, "Run this once for each, with --kind.")
    if not (workspace.kind and named):
        return requests, []
    chosen = workspace.kind.lower()
    own = [request for request in requests if request.kind in (chosen, "")]
    if not own:
        raise InputError(f"{table} has no row of the kind {chosen}.", f"It has rows of {', '.join(named)}.")
    return own, [f"The rows of {kind} are left for `--kind {kind}`." for kind in named if kind != chosen]


def on_record(workspace: Workspace, record: str, make: Callable[[StoreView], Decision]) -> Decided:
    """Record a decision on SOURCE:KEY, which is of its source's kind."""
    if workspace.kind:
        return decide(workspace, make)
    return decide(workspace, make, about=lambda view: decisions.kind_of_record(view, record))


def on_entities(workspace: Workspace, entities: Sequence[str], make: Callable[[StoreView], Decision]) -> Decided:
    """Record a decision on entities of one kind. Any of them that only one kind has settles which."""

    def about(view: StoreView) -> StoreView:
        for entity in entities[:-1]:
            with suppress(InputError):
                return about_entity(workspace, view, entity)
        return about_entity(workspace, view, entities[-1])

    return decide(workspace, make, about=about)


def hold(workspace: Workspace, target: str, reason: str) -> Decided:
    """Record a hold on the source with this name, or else on the entity."""
    from muniment.retain import holds

    make = partial(holds.hold, target=target, reason=reason)
    if any(ref.name == target for ref in workspace.view().whole.sources):
        return decide(workspace, make)
    return on_entities(workspace, [target], make)


def retain(workspace: Workspace, reason: str) -> Decided:
    """Record agreement to the project file's `retain_years`, if it is shorter than the store's."""
    years = load.load(workspace.folder).retain_years
    return decide(workspace, lambda view: RetainDecision(reason=reason, years=years))
