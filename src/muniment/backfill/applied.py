"""What a backfill writes, and which ones have been applied. None of it needs a database."""

from muniment.deliver.provenance import COLUMNS, OTHERS
from muniment.model.deliveries import BACKFILL, Application, BackfillPlan, BackfillWrites
from muniment.model.runs import Run
from muniment.resolve.view import StoreView
from muniment.support.sql import quoted

BEGUN, DONE, UNDONE = "backfill begun", "backfill done", "backfill undone"
BASIS, MARKS = "provenance_basis", "provenance_marks"


def added_columns(columns: dict[str, str]) -> dict[str, str]:
    """The columns that a backfill of these ones adds, with their SQL types."""
    return (
        {f"{column}_token": "text" for column in columns} | COLUMNS | {OTHERS: "jsonb", BASIS: "text", MARKS: "jsonb"}
    )


def written_by(plan: BackfillPlan) -> BackfillWrites:
    """What applying this plan writes."""
    columns = tuple(added_columns(plan.reading.columns))
    created = tuple(name for name in columns if f"EXISTS {quoted(name)} " in "".join(plan.ddl))
    return BackfillWrites(plan.target, columns, created, plan.position, plan.sources)


def together(one: BackfillWrites, other: BackfillWrites) -> BackfillWrites:
    """What two backfills of one table wrote."""
    return BackfillWrites(
        target=one.target,
        columns=tuple(dict.fromkeys(one.columns + other.columns)),
        created=tuple(dict.fromkeys(one.created + other.created)),
        position=max(one.position, other.position),
        drawn_from=tuple(dict.fromkeys(one.drawn_from + other.drawn_from)),
    )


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
