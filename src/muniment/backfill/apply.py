"""Applying an approved plan: nullable columns, then short batches that fill nothing but NULLs.

A row is filled only while its fingerprint is one of the plan's, so a changed row is skipped. A filled row is no longer
NULL, so an apply that was killed carries on where it stopped.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from muniment.backfill import marks
from muniment.backfill.applied import MARKS, added_columns, written_by
from muniment.backfill.plan import triggers
from muniment.backfill.rows import TableCopy, has_provenance, row_fingerprint, target_of
from muniment.deliver.provenance import OTHERS
from muniment.model.deliveries import BackfillPlan, Target
from muniment.postgres.connection import Connection, Relation, TableName, as_csv
from muniment.postgres.rows import Fingerprints
from muniment.resolve.view import StoreView
from muniment.store.tables import get_table
from muniment.support.columns import whole
from muniment.support.errors import InputError, UnapprovedError
from muniment.support.extras import needs
from muniment.support.sql import quoted
from muniment.support.work import Progress, scratch

with needs("postgres"):
    from psycopg.errors import DeadlockDetected, LockNotAvailable

T = TypeVar("T")
ATTEMPTS = 5
_SCANS = ("enable_seqscan", "enable_nestloop", "jit")


class Pace(NamedTuple):
    batch: int
    lock_timeout: float

    def checked(self) -> "Pace":
        """Raises InputError if no work could be done at this pace."""
        if self.batch < 1 or not 0.001 <= self.lock_timeout <= 3600:
            problem = "A batch has at least one row, and a lock time-out is at least a millisecond."
            raise InputError(problem, "Correct that.")
        return self


def require_target(db: Connection, target: Target) -> Relation:
    """The table as it is now. Raises UnapprovedError if it is no longer the one that was planned for."""
    table = TableName(target.schema, target.table)
    relation = db.relation(table)
    if relation and target_of(db, table, relation) == target:
        return relation
    if not relation:
        found = f"{db.server}/{db.database}, which lacks that table"
    elif str(target_of(db, table, relation)) == str(target):
        found = "another table of that name"
    else:
        found = f"{db.server}/{db.database}"
    raise UnapprovedError(
        f"The plan was approved for {target}, and this is {found}.",
        "Nothing was touched. Connect as the plan did, or make a new plan.",
    )


def planned_rows(view: StoreView, plan: BackfillPlan) -> Fingerprints:
    """Those that the plan would fill, as they then were."""
    parts = [get_table(view.blobs, address)["print"].to_numpy() for address in plan.blobs]
    return Fingerprints(np.concatenate([np.empty(0, np.int64), *parts]))


def patiently(db: Connection, pace: Pace, work: Callable[[], T]) -> T:
    """A statement that waits for a lock makes everyone else wait behind it, so it gives up soon and comes back."""
    for attempt in range(1, ATTEMPTS):
        try:
            with db.transaction(lock_timeout=pace.lock_timeout):
                return work()
        except (LockNotAvailable, DeadlockDetected):
            time.sleep(pace.lock_timeout * attempt)
    with db.transaction(lock_timeout=pace.lock_timeout):
        return work()


def changed_by_trigger(table: TableName, watched: list[str]) -> InputError:
    """The error for a batch in which more changed than the added columns."""
    return InputError(
        f"A trigger of {table} ({', '.join(watched)}) changes rows, so that batch was rolled back.",
        "Have the trigger pass over these updates, with WHEN (OLD.provenance_basis IS NOT DISTINCT FROM "
        "NEW.provenance_basis), and run the command again.",
    )


class Applier:
    def __init__(self, db: Connection, view: StoreView, plan: BackfillPlan, pace: Pace, progress: Progress) -> None:
        self._db, self._view, self._plan, self._pace, self._progress = db, view, plan, pace, progress
        self._table, self._added = TableName(plan.target.schema, plan.target.table), added_columns(plan.reading.columns)
        self.filled = self.already = 0

    def check_target(self) -> Relation:
        """The table as it is now. Raises UnapprovedError if it is another, or has lost a column."""
        plan = self._plan
        relation = require_target(self._db, plan.target)
        if lost := [name for name in plan.reading.row if name not in relation.columns]:
            raise UnapprovedError(f"{self._table} has lost {', '.join(lost)} since the plan.", "Make a new plan.")
        return relation

    def run(self) -> None:
        """Add the columns, and fill them for the rows that are as they were when the plan was made."""
        db, plan = self._db, self._plan
        planned = planned_rows(self._view, plan)
        for name in {OTHERS, MARKS}.difference(self.check_target().columns, written_by(plan).created):
            del self._added[name]  # the plan is of format 1, and only what was approved is added
        if not self._added.keys() <= self.check_target().columns.keys():
            patiently(db, self._pace, lambda: [db.run(statement) for statement in plan.ddl])
        relation = self.check_target()
        if lost := [name for name in self._added if name not in relation.columns]:
            raise UnapprovedError(f"{self._table} has lost {', '.join(lost)} since the plan.", "Make a new plan.")

        def waiting(rows: pa.Table) -> pa.Array:
            unchanged, done = planned.have(rows["print"].to_numpy()), whole(rows["done"])
            self.already += pc.and_(unchanged, done).true_count
            return pc.and_not(unchanged, done)

        with scratch() as folder:
            rows = TableCopy(
                self._view,
                plan.reading,
                folder,
                lambda task, *counts: None if task == "grading" else self._progress(task, *counts),
            )
            with db.transaction(read_only=True):
                rows.read(db, self._table, relation, waiting)
            watched, names = triggers(db, relation), ["ctid", "print", *(f"new {name}" for name in self._added)]
            for batch in rows.graded():
                cells = batch.select(names).filter(batch["supported"])
                for start in range(0, len(cells), self._pace.batch):
                    self.filled += patiently(
                        db, self._pace, partial(self._fill, relation, cells.slice(start, self._pace.batch), watched)
                    )
                    self._progress(f"{self._table}: filling", self.already + self.filled, plan.rows.supported)

    def _fill(self, relation: Relation, cells: pa.Table, watched: list[str]) -> int:
        db, table, reading = self._db, self._table.sql, self._plan.reading
        staged = {"place": "tid", "print": "bigint"} | {f"c{n}": kind for n, kind in enumerate(self._added.values())}
        columns = ", ".join(f"{name} {kind}" for name, kind in staged.items())
        db.run(f"CREATE TEMP TABLE IF NOT EXISTS muniment_batch ({columns}) ON COMMIT DELETE ROWS")
        db.copy_in("pg_temp.muniment_batch", list(staged), [as_csv(cells)])
        # Each row is fetched by its place. Any other plan would scan the whole table for every batch.
        db.run("; ".join(f"SET LOCAL {name} = off" for name in _SCANS))
        same = "t.ctid = ANY (ARRAY(SELECT place FROM pg_temp.muniment_batch)) AND t.ctid = b.place"
        same += f" AND {row_fingerprint(reading)} = b.print"
        values = {name: f"b.c{n}" for n, name in enumerate(self._added)}
        if MARKS in values:
            values[MARKS] = marks.of(values)
        update = f"""UPDATE {table} t SET {", ".join(f"{quoted(name)} = {value}" for name, value in values.items())}
            FROM pg_temp.muniment_batch b
            WHERE {same} AND NOT {has_provenance(reading, relation)}"""
        if not watched:
            return db.run(update).rowcount
        db.run("SET CONSTRAINTS ALL IMMEDIATE")
        done = db.run(f"{update} RETURNING t.ctid::text, b.print").fetchall()
        db.run("DELETE FROM pg_temp.muniment_batch")
        db.copy_in("pg_temp.muniment_batch", ["place", "print"], ["".join(f'"{p}",{n}\n' for p, n in done).encode()])
        # Partitions share places, so rows are counted by their fingerprints too.
        kept = f"SELECT count(DISTINCT (b.place, b.print)) FROM {table} t, pg_temp.muniment_batch b WHERE {same}"
        if db.one(kept) != len(set(done)):
            raise changed_by_trigger(self._table, watched)
        return len(done)
