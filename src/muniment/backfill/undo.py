"""Undoing a backfill: the columns that it filled become NULL again, in short batches. None is dropped."""

from functools import partial

import pyarrow as pa

from muniment.backfill import marks
from muniment.backfill.applied import BASIS, MARKS
from muniment.backfill.apply import Pace, changed_by_trigger, patiently, planned_rows, require_target
from muniment.backfill.plan import triggers
from muniment.backfill.rows import row_fingerprint
from muniment.deliver.provenance import COLUMNS, OTHERS
from muniment.model.deliveries import BackfillPlan, BackfillWrites
from muniment.postgres.connection import Connection, Relation, TableName, fingerprint
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError
from muniment.support.sql import quoted, single_quoted
from muniment.support.work import Progress

_PLACES = pa.schema([("part", pa.int64()), ("place", pa.string()), ("print", pa.int64())])


def clear(
    db: Connection, view: StoreView, written: BackfillWrites, only: BackfillPlan | None, pace: Pace, progress: Progress
) -> int:
    """Clear every row that a backfill filled, or `only` those that are as that plan found them. Returns how many."""
    table = TableName(written.target.schema, written.target.table)
    relation = require_target(db, written.target)
    if BASIS not in relation.columns:
        raise InputError(f"{table} has lost {BASIS}, which tells the rows that were filled.", "Drop the other columns.")
    # Only a backfill writes the basis. Partitions share places, so a row is named by its part too.
    filled = f"t.{BASIS} IS NOT NULL"
    mark = row_fingerprint(only.reading) if only else "0"
    find = f"SELECT t.tableoid::bigint, t.ctid::text, {mark} FROM {table.sql} t WHERE {filled}"
    in_batch = f"""{filled} AND t.ctid = ANY ($2::tid[])
        AND (t.tableoid::bigint, t.ctid) IN (SELECT * FROM unnest($1::bigint[], $2::tid[]))"""
    update = f"UPDATE {table.sql} t SET {_clearing(view, written, relation)} WHERE {in_batch}"
    theirs = fingerprint(f"t.{quoted(name)}::text" for name in relation.columns if name not in written.columns)
    watched = triggers(db, relation)
    planned = planned_rows(view, only) if only else None

    def clear_batch(rows: pa.Table) -> int:
        db.run("SET LOCAL enable_seqscan = off")
        places = rows["part"].to_pylist(), rows["place"].to_pylist()
        if not watched:
            return db.run(update, *places).rowcount
        before = db.run(f"SELECT {theirs} FROM {table.sql} t WHERE {in_batch} FOR UPDATE", *places).fetchall()
        after = db.run(f"{update} RETURNING {theirs}", *places).fetchall()
        if sorted(before) != sorted(after):
            raise changed_by_trigger(table, watched)
        return len(after)

    cleared = 0
    waiting = None
    while True:  # a row that somebody updates meanwhile moves, and is found by the next round
        with db.transaction(read_only=True):
            rows = pa.concat_tables([_PLACES.empty_table(), *db.copy_out(find, _PLACES)])
        if planned:
            rows = rows.filter(planned.have(rows["print"].to_numpy()))
        if not len(rows):
            return cleared
        if waiting is not None and len(rows) >= waiting:
            problem = f"{len(rows):,} rows of {table} keep their provenance, as if a trigger put it back."
            raise InputError(problem, "Stop whatever writes those columns, and undo again.")
        waiting = len(rows)
        for start in range(0, len(rows), pace.batch):
            cleared += patiently(db, pace, partial(clear_batch, rows.slice(start, pace.batch)))
            progress(f"{table}: clearing", cleared, None)


def _clearing(view: StoreView, written: BackfillWrites, relation: Relation) -> str:
    """SQL assignments. What the team's own ingester has since written in a row stays."""
    seems_ours = _seems_ours(view, written, relation)
    has_marks = relation.columns.keys() >= {MARKS, *COLUMNS}
    assignments = []
    for name in filter(relation.columns.__contains__, written.columns):
        cell = f"t.{quoted(name)}"
        if name in (BASIS, MARKS, OTHERS):  # only a backfill writes these
            is_ours = "true"
        elif has_marks:
            marked = marks.record_is_ours() if name in COLUMNS else marks.token_is_ours(single_quoted(name), cell)
            is_ours = f"({marked} OR t.{MARKS} IS NULL AND {seems_ours})"
        else:
            is_ours = seems_ours
        assignments.append(f"{quoted(name)} = CASE WHEN {is_ours} THEN NULL ELSE {cell} END")
    return ", ".join(assignments)


def _seems_ours(view: StoreView, written: BackfillWrites, relation: Relation) -> str:
    """A row that a plan of format 1 filled has no marks. It is judged whole, by whether the plan knew its record."""
    if not relation.columns.keys() >= {"source_key", "fetched_at"}:
        return "true"
    names = ", ".join(map(single_quoted, written.drawn_from))
    known = single_quoted(view.store.ledger.entry(written.position).run.time)
    return f"(t.source_key IS NULL OR t.source_key = ANY (ARRAY[{names}]::text[]) AND t.fetched_at <= {known})"
