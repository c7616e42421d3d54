"""Tables in PostgreSQL that others fill: auditing one, and giving one the provenance that it lacks."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from muniment.audit import completeness, database
from muniment.audit.attest import require_replay
from muniment.audit.purges import ungraded_by_purge
from muniment.backfill import applied, every_field, field_map, undo
from muniment.backfill.apply import Applier, Pace
from muniment.backfill.approval import PLANNED, Stored, approval_of, find_plan, require_approval
from muniment.backfill.plan import make_plan, reading_of
from muniment.deliver.columns_of import kind_of_table
from muniment.explain.describe_runs import describe_decision
from muniment.model.canonical import short
from muniment.model.deliveries import BACKFILL, Application, BackfillPlan, Cell, GradedColumns
from muniment.model.reports import Applied, Audited, Cleared, FieldMaps, Planned
from muniment.postgres import publishing
from muniment.postgres.connection import Relation, TableName, connect
from muniment.project import load
from muniment.resolve.find import kinds_with
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import Workspace
from muniment.store.transaction import actor_named, transact
from muniment.support.errors import InputError, UnapprovedError


class NamedColumns(NamedTuple):
    """What the user said of a table's columns."""

    key: str | None
    renamed: Mapping[str, str]
    fields: Sequence[str]
    jurisdiction: str | None
    jurisdiction_column: str | None
    written: str | None = None

    def found_in(
        self, workspace: Workspace, view: StoreView, table: TableName, relation: Relation
    ) -> tuple[StoreView, GradedColumns]:
        """Look them up in the table itself. The view that is returned is of the kind that it holds."""
        explained = {self.key, self.jurisdiction_column, self.written, *self.renamed}
        others = [] if self.fields else [name for name in relation.columns if name not in explained]
        view = kind_of_table(workspace, view, str(table), others, [*self.fields, *self.renamed.values()])
        return view, reading_of(
            view,
            table,
            relation,
            key=self.key or "",
            renamed=self.renamed,
            only=self.fields,
            jurisdiction=self.jurisdiction,
            jurisdiction_column=self.jurisdiction_column,
            written=self.written,
        )


def audit_table(
    workspace: Workspace,
    dsn: str,
    table: str,
    columns: NamedColumns,
    *,
    sample: int | None,
    seed: int | None,
    minimum: float,
    trust: bool,
) -> Audited:
    """Find what was edited in a table, and follow its values to the bytes."""
    view = workspace.fresh_view()
    likeliest = view if workspace.kind else kinds_with(view, columns.fields)[0]
    for name in columns.fields:  # so that a wrong name is refused before connecting
        likeliest.field(name)
    read = partial(columns.found_in, workspace, view) if columns.key else None
    follow = partial(
        completeness.audit,
        sample=sample,
        seed=seed,
        minimum=minimum,
        trust=workspace.trusting(trust),
        progress=workspace.progress,
        compare=True,
    )
    return database.audit_table(view, dsn, table, columns.fields, read, follow, kind_named=bool(workspace.kind))


def plan_backfill(workspace: Workspace, dsn: str, table: str, columns: NamedColumns, trust: bool) -> Planned:
    """Grade the table, check that the evidence for it replays, and record the plan."""
    view = workspace.view()
    _require_approvers_built(workspace, view)
    read = partial(columns.found_in, workspace, view)
    replay = partial(require_replay, trust=workspace.trusting(trust), progress=workspace.progress)
    with connect(dsn) as db:
        plan = make_plan(db, table, read, replay, actor_named(workspace.actor), workspace.progress)
    view = view.of_kind(plan.entity_kind)
    graded = list(plan.reading.columns.values())
    if any(grades.declared or grades.contradicted for grades in plan.by_column.values()):
        places = [plan.reading.jurisdiction] if plan.reading.jurisdiction else view.jurisdictions
        plan = replace(plan, warnings=(*plan.warnings, *ungraded_by_purge(view, graded, places)))
    run = transact(view.store, workspace.actor, lambda run: run.note(BACKFILL, PLANNED, plan))
    return _describe(view, Stored(run, str(run.subject), plan))


def _require_approvers_built(workspace: Workspace, view: StoreView) -> None:
    if not view.whole.approvers and (workspace.folder / load.FILE).exists() and load.load(workspace.folder).approvers:
        raise UnapprovedError(f"{load.FILE} names approvers, but that has not been built.", "Run `muniment build`.")


def show_backfill(view: StoreView, plan: str) -> Planned:
    """Describe a stored plan, with its approval if it has one."""
    return _describe(view, find_plan(view, plan))


def apply_backfill(workspace: Workspace, plan: str, dsn: str, batch: int, lock_timeout: float) -> Applied:
    """Fill the table as an approved plan says, between a run that says so and one that counts the rows."""
    pace = Pace(batch, lock_timeout).checked()
    view = workspace.view()
    _require_approvers_built(workspace, view)
    stored = find_plan(view, plan)
    begun = Application(stored.address, require_approval(view, stored).run, written=applied.written_by(stored.plan))
    checked_at = view.position

    def progress(task: str, done: int, total: int | None) -> None:
        nonlocal checked_at
        workspace.progress(task, done, total)
        if view.store.ledger.size() != checked_at:  # the approval may have been reverted meanwhile
            latest = StoreView.at(view.store)
            require_approval(latest, stored)
            checked_at = latest.position

    with connect(dsn) as db:
        then = view.earlier(stored.plan.position).on(stored.plan.as_of).of_kind(stored.plan.entity_kind)
        applier = Applier(db=db, view=then, plan=stored.plan, pace=pace, progress=progress)
        applier.check_target()
        transact(view.store, workspace.actor, lambda run: run.note(BACKFILL, applied.BEGUN, begun))
        applier.run()
        warnings = field_map.write(db, then, stored.plan, stored.address)
        warnings += every_field.write(db, view, stored.plan)
    ended = replace(begun, filled=applier.filled)
    run = transact(view.store, workspace.actor, lambda run: run.note(BACKFILL, applied.DONE, ended))
    return Applied(
        plan=stored.id,
        target=str(stored.plan.target),
        filled=applier.filled,
        already=applier.already,
        skipped=max(0, stored.plan.rows.supported - applier.filled - applier.already),
        run=run.position,
        warnings=warnings,
    )


def publish_field_map(view: StoreView, dsn: str, schema: str | None) -> FieldMaps:
    """Write the field maps, both in `source_field_map` and in the views beside backfilled tables."""
    published = publishing.publish_field_map(view, dsn, schema)
    if not applied.latest(view):
        return published
    with connect(dsn) as db:
        return replace(published, warnings=[*published.warnings, *every_field.refresh(db, view)])


def undo_backfill(workspace: Workspace, plan: str, dsn: str, batch: int, lock_timeout: float) -> Cleared:
    """Take out what a plan put into its table, even if a purge has since removed the plan."""
    pace = Pace(batch, lock_timeout).checked()
    view = workspace.view()
    latest = applied.latest(view)
    digits = plan.strip().removeprefix("sha256:").lower()
    named = [address for address in latest if len(digits) >= 6 and address.startswith(f"sha256:{digits}")]
    last, application = latest.pop(named[0]) if len(named) == 1 else (None, None)
    written = applied.written_in(view, application) if application else None
    if not (last and application and written) or last.kind == applied.UNDONE:
        raise InputError(f"Plan {find_plan(view, plan).id} is not applied.", "There is nothing to undo.")

    # An earlier undo of this table may have had to leave some rows, so the last one clears their columns too.
    is_alone = True
    plans = [application.plan]
    for other_run, other in latest.values():
        theirs = applied.written_in(view, other)
        if theirs and theirs.target == written.target:
            is_alone &= other_run.kind == applied.UNDONE
            plans.append(other.plan)
            written = applied.together(written, theirs)
    only = None if is_alone else find_plan(view, plan).plan
    with connect(dsn) as db:
        cleared = undo.clear(db, view, written, only, pace, workspace.progress)
        warnings = field_map.clear(db, written.target.schema, plans) if is_alone else []
    undone = replace(application, filled=cleared)
    run = transact(view.store, workspace.actor, lambda run: run.note(BACKFILL, applied.UNDONE, undone))
    return Cleared(
        plan=short(application.plan),
        target=str(written.target),
        cleared=cleared,
        columns=list(written.created),
        warnings=warnings,
        whole=is_alone,
        run=run.position,
    )


def _is_withheld(view: StoreView, plan: BackfillPlan, cell: Cell) -> bool:
    """A plan keeps its samples, and may be older than a suppression. They do not say whose ids they have."""
    mask, field = view.blobs.mask, plan.reading.columns[cell.column]
    places = view.of_kind(plan.entity_kind).jurisdictions
    if not mask:
        return False
    is_named = any(cell.key in mask.entities(plan.entity_kind, here, field) for here in places)
    return is_named or any(text and mask.mentions(text) for text in (cell.value, cell.evidence))


def _describe(view: StoreView, stored: Stored) -> Planned:
    plan = stored.plan
    approval = approval_of(view, stored)
    return Planned(
        plan=stored.id,
        digest=stored.address,
        target=str(plan.target),
        key=plan.reading.key,
        columns=plan.reading.columns,
        planner=stored.run.actor,
        time=plan.time,
        counts=plan.rows,
        by_column=plan.by_column,
        samples=[cell for cell in plan.samples if not _is_withheld(view, plan, cell)],
        ddl=list(plan.ddl),
        warnings=list(plan.warnings),
        approval=describe_decision(view, approval) if approval else None,
    )
