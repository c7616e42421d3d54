"""What a backfill writes, and which ones have been applied. None of it needs a database."""

from muniment.deliver.provenance import COLUMNS
from muniment.model.deliveries import BACKFILL, Application, BackfillPlan, BackfillWrites
from muniment.model.runs import Run
from muniment.resolve.view import StoreView

BEGUN, DONE, UNDONE = "backfill begun", "backfill done", "backfill undone"
BASIS = "provenance_basis"


def added_columns(columns: dict[str, str]) -> dict[str, str]:
    """The columns that a backfill of these ones adds, with their SQL types."""
    return {f"{column}_token": "text" for column in columns} | COLUMNS | {BASIS: "text"}


def written_by(plan: BackfillPlan) -> BackfillWrites:
    """What applying this plan writes."""
    return BackfillWrites(plan.target, tuple(added_columns(plan.reading.columns)), plan.position, plan.sources)


def latest(view: StoreView) -> dict[str, tuple[Run, Application]]:
    """By the address of its plan, the last run that began or undid each. One that was cut short wrote rows too."""
    found = {}
    for run in reversed(list(view.store.ledger.about(BACKFILL, view.position))):
        if run.kind in (BEGUN, UNDONE):
            application = view.blobs.get_json(str(run.subject), Application)
            found[application.plan] = run, application
    return found


def written_in(view: StoreView, application: Application) -> BackfillWrites | None:
    """None for a backfill of format 1 whose plan has been purged."""
    if not application.written and view.blobs.exists(application.plan):
        return written_by(view.blobs.get_json(application.plan, BackfillPlan))
    return application.written
