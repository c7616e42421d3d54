"""Auditing a table in PostgreSQL: one that was published, or one that a worker or a backfill gave tokens."""

from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa
from msgspec.structs import replace

from muniment.audit.purges import purges_of
from muniment.backfill.approval import plans
from muniment.backfill.rows import target_of
from muniment.model.deliveries import BackfillPlan, GradedColumns
from muniment.model.reports import Audited, Problem
from muniment.postgres.catalogue import MARK, last_publish
from muniment.postgres.connection import Connection, Relation, TableName, connect
from muniment.postgres.publish import require_own
from muniment.postgres.reread import cell, delivered_rows, edits
from muniment.resolve.view import StoreView
from muniment.support.errors import DamageError, InputError, PurgedError
from muniment.support.sql import single_quoted

Follow = Callable[[Iterable[pa.Table], Sequence[str]], Audited]


def audit_table(
    view: StoreView,
    dsn: str,
    name: str,
    fields: Sequence[str],
    read: Callable[[TableName, Relation], GradedColumns] | None,
    follow: Follow,
) -> Audited:
    """Follow a table's tokens to their evidence. If it was published from here, look for edits too."""
    with connect(dsn) as db, db.transaction(read_only=True):
        table = db.table(name, existing=True)
        relation, last = db.relation(table), last_publish(db, table)
        assert relation
        if not (last and MARK in relation.comment):
            reading = read(table, relation) if read else _as_planned(view, db, table, relation)
            columns = {}
            for column, field in reading.columns.items():
                if f"{column}_token" in relation.columns and (not fields or field in fields):
                    columns[field] = column
            if reading.jurisdiction_column:
                jurisdiction = cell(db, relation, reading.jurisdiction_column)
            else:
                jurisdiction = single_quoted(str(reading.jurisdiction))
            place = jurisdiction, cell(db, relation, reading.key)
            return follow(delivered_rows(db, table, relation, view, place, columns), list(columns))
        require_own(table, relation, last, view.store.id)
        if last.known_at > view.position or view.store.ledger.entry(last.known_at).root != last.root:
            problem = f"{table} was published from a run {last.known_at} that this ledger does not have."
            raise DamageError(problem, "Use an up-to-date copy of the store, and run `muniment verify`.")
        then = StoreView.at(view.store, last.as_of, str(last.known_at))
        try:
            count, problems = edits(db, table, relation, then, last)
        except PurgedError:
            count, problems = None, []
        columns = {field: field for field in fields or last.fields if field in view.fields}
        result = follow(
            delivered_rows(db, table, relation, view, ("t.jurisdiction", "t.entity"), columns), list(columns)
        )
    if count is None:
        what = next(iter(purges_of(then, then.unknown_fields())), "evidence that has been purged.")
        problem = f"Edits cannot be looked for until it is published again. Run {last.known_at} rested on {what}"
        return replace(result, ok=False, unchecked=[Problem(str(table), problem), *result.unchecked])
    named = {problem.what for problem in problems}
    failures = [*problems, *(problem for problem in result.failures if problem.what not in named)]
    return replace(result, ok=result.ok and not count, edited=count, failures=failures)


def _as_planned(view: StoreView, db: Connection, table: TableName, relation: Relation) -> GradedColumns:
    for run in plans(view):
        plan = view.blobs.get_json(str(run.subject), BackfillPlan)
        if plan.target == target_of(db, table, relation) and set(plan.reading.row) <= set(relation.columns):
            return plan.reading
    raise InputError(f"Muniment did not publish {table}.", "Say with --key which column holds the entity's id.")
