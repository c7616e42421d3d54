"""The start and the end of a build: its store, its workers, and what a failure leaves. `build_run` does the work."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress

from muniment.build import attempts
from muniment.build.offers import Offers
from muniment.build.workers import workers_at
from muniment.model.reports import Built, Held
from muniment.project import load
from muniment.resolve.workspace import Workspace
from muniment.support.errors import BehindError, InputError, MunimentError
from muniment.support.work import scratch


def build(
    workspace: Workspace,
    names: Sequence[str] = (),
    *,
    plan: bool = False,
    refresh: bool = False,
    limit: int | None = None,
    cluster: str | None = None,
    undo: int = 0,
) -> Built:
    """Build the project file as it is on disk. A refresh that fails leaves a note for `status`."""
    if plan and cluster is not None:
        raise InputError("A plan writes nothing to the store, so workers could not share it.", "Leave out one.")
    is_nightly = refresh and not plan  # its troubles are the team's business, as a slip while editing is not
    try:
        project = load.load(workspace.folder)
        with ExitStack() as stack:
            workers = stack.enter_context(workers_at(cluster, workspace.progress))
            if plan:
                trial_folder = stack.enter_context(scratch())
                store = workspace.trial_store(trial_folder)
            else:
                store = workspace.store_to_write()
            with Offers(
                store=store,
                project=project,
                folder=workspace.folder,
                progress=workspace.progress,
                names=names,
                refresh=refresh,
            ) as offers:
                # Only now, so that the files are being stored while Arrow and DuckDB load.
                from muniment.workflows.build_run import build_from

                return build_from(workspace, project, store, offers, workers, plan=plan, limit=limit, undo=undo)
    except BehindError as error:
        held = Held(load.FILE, error.problem.splitlines(), error.advice)
        warnings = []
        if is_nightly:
            warnings = attempts.note_behind(workspace.store(), workspace.actor, names, held)
        return Built(run=None, position=None, sources={}, held=[held], warnings=warnings)
    except Exception:
        if is_nightly:
            with suppress(MunimentError):  # the error may be that the store cannot be found
                attempts.note_stopped(workspace.store(), workspace.actor, names)
        raise
