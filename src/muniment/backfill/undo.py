"""Undoing a backfill: the columns that it filled become NULL again, in short batches. None is dropped."""

from functools import partial

import pyarrow as pa

from muniment.backfill.applied import BASIS
from muniment.backfill.apply import Pace, patiently, planned_rows, require_target
from muniment.backfill.rows import row_fingerprint
from muniment.model.deliveries import BackfillPlan, BackfillWrites
from muniment.postgres.connection import Connection, TableName
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError
from muniment.support.sql import quoted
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
    nulls = ", ".join(f"{quoted(name)} = NULL" for name in written.columns if name in relation.columns)
    # Only a backfill writes the basis. Partitions share places, so a row is named by its part too.
    filled = f"t.{BASIS} IS NOT NULL"
    mark = row_fingerprint(only.reading) if only else "0"
    find = f"SELECT t.tableoid::bigint, t.ctid::text, {mark} FROM {table.sql} t WHERE {filled}"
    update = f"""UPDATE {table.sql} t SET {nulls} WHERE {filled} AND t.ctid = ANY ($2::tid[])
        AND (t.tableoid::bigint, t.ctid) IN (SELECT * FROM unnest($1::bigint[], $2::tid[]))"""
    planned = planned_rows(view, only) if only else None

    def clear_batch(rows: pa.Table) -> int:
        db.run("SET LOCAL enable_seqscan = off")
        return db.run(update, rows["part"].to_pylist(), rows["place"].to_pylist()).rowcount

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
