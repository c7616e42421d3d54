"""Which two runs or releases a `diff` is of."""

import re
from copy import copy

from msgspec.structs import replace

from muniment.explain.diff import Only, diff
from muniment.model import clock
from muniment.model.answers import Diff
from muniment.model.comparisons import ReleaseDiff
from muniment.model.runs import STATE
from muniment.model.state import State
from muniment.resolve.view import StoreView, find_run
from muniment.resolve.workspace import When, Workspace
from muniment.store import Store
from muniment.support.errors import InputError, NotFoundError
from muniment.support.work import scratch

_RUN_ID = re.compile("[0-9a-f]+")


def compare(workspace: Workspace, before: When, after: When, limit: int | None, trust: bool) -> Diff | ReleaseDiff:
    """Compare runs or releases, by what is named. Raises InputError for one of each."""
    named = [side for side in (before, after) if side is not None]
    releases = [str(side) for side in named if _names_a_release(workspace, side)]
    if not releases:
        return compare_runs(workspace, before, after, limit)
    if len(releases) < len(named):
        run = after if releases[0] == before else before
        raise InputError(
            f'"{releases[0]}" is a release and "{run}" is a run or a time, so they cannot be compared.',
            "Name two runs, or two releases of one source, such as SOURCE@DATE.",
        )
    second = releases[1] if len(releases) == 2 else None
    return compare_releases(workspace, releases[0], second, limit, trust)


def compare_runs(workspace: Workspace, before: When, after: When, limit: int | None, only: Only | None = None) -> Diff:
    """Between two runs; with one, what it changed; with none, the last run that changed a value or a token."""
    kind = workspace.view().kind if workspace.kind else None
    # An earlier run may not have had the kind, or may have called it otherwise.
    whole = workspace
    if kind:
        whole = copy(workspace)
        whole.kind = None
    if before is not None and after is not None:
        return diff(whole.view(None, before), whole.view(None, after), limit, kind=kind, only=only)
    named = before if after is None else after
    view = whole.view(None, named)
    if named is not None:
        return _changed_by(view.store, view.position, limit, kind, only)
    position = view.position
    while True:
        run = view.store.ledger.entry(position).run
        if run.topic != STATE and STATE in run.previous:
            position = run.previous[STATE]
            continue
        found = _changed_by(view.store, position, limit, kind, only)
        if found.by_field or position == 1:
            return found
        position -= 1


def _changed_by(store: Store, position: int, limit: int | None, kind: str | None, only: Only | None) -> Diff:
    later = StoreView.at(store, None, str(position))
    if position == 1:
        return diff(StoreView(store, State(), 0, later.as_of), later, limit, kind=kind, only=only)
    return diff(StoreView.at(store, None, str(position - 1)), later, limit, kind=kind, only=only)


def compare_releases(
    workspace: Workspace, before: str, after: str | None, limit: int | None, trust: bool
) -> ReleaseDiff:
    """Between two captures of a source; with one, between the one before it and it."""
    from muniment.explain import releases  # it loads the readers, which a diff of runs does without
    from muniment.explain.release_diff import diff_releases

    view = workspace.view()
    source, earlier, later = releases.find_pair(view, before, after)
    trusts = workspace.trusting(trust)
    with scratch() as first, scratch() as second:
        old = releases.load(view, source, earlier, first, trusts, workspace.progress)
        new = releases.load(view, source, later, second, trusts, workspace.progress)
        found = diff_releases(view.blobs, source, old, new, limit)
        if view.blobs.mask and view.blobs.mask.slots(source.definition):
            return replace(found, notes=[*found.notes, "Two withheld cells count as the same, whatever they hold."])
        return found


def _names_a_release(workspace: Workspace, given: When) -> bool:
    """False for a run or a time. It raises if it is neither."""
    if not isinstance(given, str) or clock.parse_moment(given):
        return False
    view = workspace.view()
    # To find that no run has such an id would take reading the whole ledger.
    if not _RUN_ID.fullmatch(given) and _is_release(view, given):
        return True
    try:
        find_run(view.store, given)
    except NotFoundError as error:
        if _is_release(view, given):
            return True
        error.advice += " For a release, give SOURCE@DATE, SOURCE#NUMBER, its address or its file's name."
        raise
    return False


def _is_release(view: StoreView, given: str) -> bool:
    from muniment.explain.releases import find_release

    return find_release(view, given) is not None
