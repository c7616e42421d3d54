"""Recording a suppression, of one entity or of a list."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from muniment.build.suppress import SuppressRequest, read_requests, suppress
from muniment.explain.namesakes import namesakes
from muniment.model.decisions.suppressions import SuppressDecision
from muniment.model.reports import Decided
from muniment.resolve.asking import about_entity
from muniment.resolve.suppressed_words import withheld_texts
from muniment.resolve.suppression import Suppression
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import StrPath, Workspace
from muniment.support.errors import InputError
from muniment.workflows.carriers import carriers
from muniment.workflows.deciding import decide


def suppress_entity(workspace: Workspace, entity: str, fields: Sequence[str], reason: str) -> Decided:
    """Withhold these fields of an entity, or with none its personal ones."""
    return suppress_all(workspace, [SuppressRequest(entity, tuple(fields))], reason)


def suppress_table(workspace: Workspace, table: StrPath, *, reason: str, key: str | None) -> Decided:
    """Suppress each entity that a table lists."""
    return suppress_all(workspace, read_requests(Path(table), key), reason)


def suppress_all(workspace: Workspace, requests: Sequence[SuppressRequest], reason: str) -> Decided:
    """Record one decision for all of the requests, and list what has already carried their values."""
    workspace.require_marks_built()
    decided = decide(
        workspace,
        lambda view: suppress(view, requests, reason),
        about=lambda view: kind_of_requests(workspace, view, requests),
    )
    view = workspace.view()
    decision = view.store.decision(view.run(decided.position or 0).decisions[0])
    assert isinstance(decision, SuppressDecision)
    warnings = list(decided.warnings)
    if decision.reason_is_personal:
        warnings.append("The reason shares a word with a withheld value, so it is withheld too.")
    withheld = set(withheld_texts(Suppression(view, [decision]))) - {""}
    if withheld:
        warnings += namesakes(view, withheld)
    else:
        warnings.append("No record gives those fields a value yet. Check that the right fields are marked personal.")
    return replace(decided, warnings=warnings, carriers=carriers(view, decision))


def kind_of_requests(workspace: Workspace, view: StoreView, requests: Sequence[SuppressRequest]) -> StoreView:
    """The view of the one kind that the requests are about. Without kinds, a column `kind` means something else."""
    named = {request.kind for request in requests if request.kind and view.whole.kinds}
    if named and workspace.kind:
        named.add(workspace.kind.lower())
    if len(named) > 1:
        problem = f"One decision suppresses one kind, and this names {', '.join(sorted(named))}."
        raise InputError(problem, "Make a table for each kind.")
    if named:
        return view.kind_named(named.pop())
    return about_entity(workspace, view, requests[0].entity, *requests[0].fields)
