"""Auditing a table in PostgreSQL: one that was published, or one that a worker or a backfill gave tokens."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from muniment.audit.completeness import Values
from muniment.audit.purges import purges_of
from muniment.backfill.approval import plans
from muniment.backfill.plan import Reader
from muniment.backfill.rows import target_of
from muniment.explain.deliveries import recorded
from muniment.explain.screen import without_quotations
from muniment.model.decisions.suppressions import SuppressDecision
from muniment.model.deliveries import BackfillPlan
from muniment.model.reports import Audited, Problem
from muniment.postgres.catalogue import last_publish
from muniment.postgres.connection import MARK, Connection, Relation, TableName, connect
from muniment.postgres.publish import require_own
from muniment.postgres.reread import cell, delivered_rows, edits
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import view_as_shown
from muniment.support.errors import DamageError, InputError, PurgedError
from muniment.support.sql import single_quoted

Follow = Callable[[Sequence[Values]], Audited]


def audit_table(
    view: StoreView,
    dsn: str,
    name: str,
    fields: Sequence[str],
    read: Reader | None,
    follow: Follow,
    *,
    kind_named: bool,
) -> Audited:
    """Follow a table's tokens to their evidence. If it was published from here, look for edits too.

    A publish or a backfill has recorded the table's kind. With `kind_named`, that must be the view's.
    """

    def of_recorded_kind(kind: str) -> StoreView:
        own = view.of_kind(kind)
        if kind_named and kind != view.kind:
            raise InputError(f"{name} holds the kind {own.kind_name}, not {view.kind_name}.", "Leave out --kind.")
        return own

    with connect(dsn) as db, db.transaction(read_only=True):
        table = db.table(name, existing=True)
        relation, last = db.relation(table), last_publish(db, table)
        assert relation
        if not (last and MARK in relation.comment):
            made_from = []
            if read:
                own, reading = read(table, relation)
            else:
                plan = _plan_for(view, db, table, relation)
                own, reading = of_recorded_kind(plan.entity_kind), plan.reading
                made_from.append(own.earlier(plan.position).on(plan.as_of))
            fields = [own.field(field).name for field in fields]
            columns = {}
            for column, field in reading.columns.items():
                if f"{column}_token" in relation.columns and (not fields or field in fields):
                    columns[field] = column
            if reading.jurisdiction_column:
                jurisdiction = cell(db, relation, reading.jurisdiction_column)
            else:
                jurisdiction = single_quoted(str(reading.jurisdiction))
            place = jurisdiction, cell(db, relation, reading.key)
            rows = delivered_rows(db, table, relation, own, place, columns)
            return follow([Values(own, list(columns), rows, made_from)])
        require_own(table, relation, last, view.store.id)
        if last.known_at > view.position or view.store.ledger.entry(last.known_at).root != last.root:
            problem = f"{table} was published from a run {last.known_at} that this ledger does not have."
            raise DamageError(problem, "Use an up-to-date copy of the store, and run `muniment verify`.")
        own = of_recorded_kind(last.kind)
        fields = [own.field(field).name for field in fields]
        then = StoreView.at(view.store, last.as_of, str(last.known_at)).of_kind(last.kind)
        erased = [
            f"cells that were {one.clause}" for one in view.store.gone.erasures if one.run.position > last.known_at
        ]
        count, problems = None, list[Problem]()
        with suppress(PurgedError):
            if not erased:
                count, problems = edits(db, table, relation, _as_published(then, db, table), last)
        columns = {field: field for field in fields or last.fields if field in own.fields}
        rows = delivered_rows(db, table, relation, own, ("t.jurisdiction", "t.entity"), columns)
        result = follow([Values(own, list(columns), rows, [own.earlier(last.known_at).on(last.as_of)])])
    if count is None:
        what = next(iter(erased or purges_of(then, then.unknown_fields())), "evidence that has been purged.")
        problem = f"Edits cannot be looked for until it is published again. Run {last.known_at} rested on {what}"
        return replace(result, ok=False, unchecked=[Problem(str(table), problem), *result.unchecked])
    named = {problem.what for problem in problems}
    failures = [*problems, *(problem for problem in result.failures if problem.what not in named)]
    result = replace(result, ok=result.ok and not count, edited=count, failures=failures)
    return without_quotations(result, view.blobs.mask)


def _as_published(then: StoreView, db: Connection, table: TableName) -> StoreView:
    """Behind the mask of the table's last publish, so that a later suppression or its end is not taken for an edit."""
    latest = StoreView.at(then.store)
    if not any(isinstance(decision, SuppressDecision) for decision in latest.every_decision()):
        return then
    for run, delivery in recorded(latest):
        if (delivery.kind, delivery.table, delivery.position) == ("publish", f"{db.database} {table}", then.position):
            return then.in_store(view_as_shown(latest.earlier(run.position)).store)
    return then


def _plan_for(view: StoreView, db: Connection, table: TableName, relation: Relation) -> BackfillPlan:
    for run in plans(view):
        plan = view.blobs.get_json(str(run.subject), BackfillPlan)
        if plan.target == target_of(db, table, relation) and set(plan.reading.row) <= set(relation.columns):
            return plan
    raise InputError(f"Muniment did not publish {table}.", "Say with --key which column holds the entity's id.")
