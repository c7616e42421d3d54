"""An audit of the store, or of a file that was exported from it."""

from collections.abc import Sequence
from pathlib import Path

from muniment.audit.completeness import audit
from muniment.deliver.reread import reread
from muniment.model.reports import Audited
from muniment.resolve.workspace import StrPath, Workspace
from muniment.support.work import scratch


def audit_values(
    workspace: Workspace,
    file: StrPath | None,
    *,
    fields: Sequence[str],
    sample: int | None,
    seed: int | None,
    minimum: float,
    trust: bool,
) -> Audited:
    """Follow these fields, or else the required ones, to the bytes."""
    view = workspace.fresh_view()
    names = list(dict.fromkeys(view.field(name).name for name in fields))
    if not names:
        names = [field.name for field in view.state.fields if field.required]
    with scratch() as folder:
        rows = None if file is None else reread(Path(file), [view.fields[name] for name in names], folder)
        return audit(view, rows, names, sample, seed, minimum, workspace.trusting(trust), workspace.progress)
