"""Tables that were made elsewhere: attesting one, and giving one in PostgreSQL the provenance that it lacks."""

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from muniment.api.base import Day, StrPath
from muniment.api.deciding import Deciding
from muniment.model.deliveries import ATTESTATION, BACKFILL, Application, Attestation, GradedColumns, Grades
from muniment.model.layout import ReadOptions
from muniment.model.reports import Applied, Attested, Decided, Planned
from muniment.resolve.view import StoreView
from muniment.store.transaction import actor_named, transact
from muniment.support.errors import InputError

if TYPE_CHECKING:
    from muniment.backfill.approval import Stored
    from muniment.postgres.connection import Relation, TableName


class Grading(Deciding):
    def attest(self, table: Any, *, key: str, output: StrPath | None = None, **options: Any) -> Attested:
        """Grade a file or a dataframe against a `source`, or against all the evidence of a `jurisdiction`.

        `columns` maps its columns to fields, where their names differ. `output` is a .csv or .parquet file for the
        table with each cell's token and grade. It also takes `fields`, `as_of`, `limit`, `trust`, and settings such as
        `sheet`.
        """
        return self._attest(table, key, output, **options)[0]

    def attest_table(self, table: Any, *, key: str, **options: Any) -> Any:
        """The same dataframe, with `COLUMN_token` and `COLUMN_grade` for each graded column."""
        from muniment.support import frames

        grades = self._attest(table, key, None, **options)[1]
        return frames.with_columns(table, dict(zip(grades.column_names, grades.columns, strict=True)))

    def _attest(
        self,
        table: Any,
        key: str,
        output: StrPath | None,
        *,
        source: str | None = None,
        jurisdiction: str | None = None,
        columns: Mapping[str, str] | None = None,
        fields: Sequence[str] = (),
        as_of: Day = None,
        limit: int | None = 100,
        trust: bool = False,
        **options: str | None,
    ) -> tuple[Attested, Any]:
        from muniment.audit import attest as attesting
        from muniment.audit.purges import ungraded_by_purge
        from muniment.deliver.export import write_graded
        from muniment.deliver.files import address_of_file
        from muniment.support import frames

        view, renamed, address = self._view(as_of), columns or {}, None
        target = None if output is None else self._output(output)
        if isinstance(table, str | PathLike):
            hints = [key, *renamed, *view.fields]
            given = attesting.from_file(Path(table), hints, ReadOptions(**options))  # type: ignore[arg-type]
            key, graded = attesting.columns_of(view, given.name, given.names, key, renamed, fields)
            address = address_of_file(Path(table))
        else:
            key, graded = attesting.columns_of(view, "The table", frames.names_of(table), key, renamed, fields)
            given = attesting.from_frame(
                table, frames.names_of(table) if target else list(dict.fromkeys([key, *graded]))
            )
        competitors = attesting.competitors_of(view, source, jurisdiction, list(dict.fromkeys(graded.values())))
        attesting.require_replay(
            view, competitors.sources, list(graded.values()), partial(self._trusts, trust), self._progress
        )
        tally, grades = attesting.grade(competitors, given, key, graded, limit)
        if target:
            write_graded(given.cells.drop_columns("(n)"), grades, target)
        names = tuple(one.name for one in competitors.sources)
        subject = Attestation(given.name, view.position, view.as_of, names, tally.by_column, address)
        run, warnings = self._note(view, ATTESTATION, lambda run: run.note(ATTESTATION, "attest", subject))
        if tally.rows and not tally.known:
            warnings.append(f"No id in {key} is known to {', '.join(names)}. Look for lost leading zeros.")
        if tally.outranked:
            warnings.append(f"{tally.outranked:,} values have a claim that loses to another, or to a correction.")
        total = Grades(*map(sum, zip(*map(msgspec.structs.astuple, tally.by_column.values()), strict=True)))
        if total.declared or total.contradicted:
            warnings += ungraded_by_purge(view, list(graded.values()), [competitors.jurisdiction])
        ungraded = [name for name in given.names if name != key and name not in graded]
        ok = bool(total.reproduced) and not (total.declared or total.contradicted)
        counts = total.reproduced, total.declared, total.contradicted, total.blank
        return Attested(ok, tally.rows, *counts, tally.by_column, tally.samples, ungraded, run, warnings), grades

    def backfill_plan(
        self,
        dsn: str,
        table: str,
        *,
        key: str,
        columns: Mapping[str, str] | None = None,
        fields: Sequence[str] = (),
        jurisdiction: str | None = None,
        jurisdiction_column: str | None = None,
        written: str | None = None,
        trust: bool = False,
    ) -> Planned:
        """Grade a table's values against the evidence, and store a plan. The database is only read."""
        from muniment.audit.attest import require_replay
        from muniment.audit.purges import ungraded_by_purge
        from muniment.backfill.approval import PLANNED, Stored
        from muniment.backfill.plan import make_plan, reading_of
        from muniment.postgres.connection import connect

        view = self._view()

        def read(place: "TableName", relation: "Relation") -> GradedColumns:
            return reading_of(
                view, place, relation, key, columns or {}, fields, jurisdiction, jurisdiction_column, written
            )

        with connect(dsn) as db:
            plan = make_plan(db, view, table, read, actor_named(self._actor), self._progress)
        sources, graded = [view.source(name) for name in plan.sources], list(plan.reading.columns.values())
        require_replay(view, sources, graded, partial(self._trusts, trust), self._progress)
        if any(grades.declared or grades.contradicted for grades in plan.by_column.values()):
            places = [plan.reading.jurisdiction] if plan.reading.jurisdiction else view.jurisdictions
            plan = msgspec.structs.replace(plan, warnings=(*plan.warnings, *ungraded_by_purge(view, graded, places)))
        run = transact(view.store, self._actor, lambda run: run.note(BACKFILL, PLANNED, plan))
        return _planned(view, Stored(run, str(run.subject), plan))

    def backfill_show(self, plan: str) -> Planned:
        from muniment.backfill.approval import find_plan

        view = self._view()
        return _planned(view, find_plan(view, plan))

    def backfill_approve(self, plan: str, *, reason: str = "The plan was read.") -> Decided:
        """By someone other than the planner. `revert` takes it back."""
        from muniment.backfill.approval import approve, find_plan

        return self._decide(lambda view: approve(view, find_plan(self._view(), plan), actor_named(self._actor), reason))

    def backfill_apply(self, plan: str, dsn: str, *, batch: int = 5000, lock_timeout: float = 2) -> Applied:
        """Fill in what an approved plan found. It can be stopped at any point, and run again."""
        from muniment.backfill.apply import Applier, Pace
        from muniment.backfill.approval import find_plan, require_approval
        from muniment.postgres.connection import connect

        if batch < 1 or not 0.001 <= lock_timeout <= 3600:
            raise InputError(
                "A batch has at least one row, and a lock time-out is at least a millisecond.", "Correct that."
            )
        view = self._view()
        stored = find_plan(view, plan)
        subject, found = Application(stored.address, require_approval(view, stored).run), stored.plan

        known = view.position

        def progress(task: str, done: int, total: int | None) -> None:
            self._progress(task, done, total)
            nonlocal known
            if view.store.ledger.size() != known:  # the approval may have been reverted meanwhile
                require_approval(latest := StoreView.at(view.store), stored)
                known = latest.position

        with connect(dsn) as db:
            then = view.earlier(found.position).on(found.as_of)
            applier = Applier(db, then, found, Pace(batch, lock_timeout), progress)
            applier.check_target()
            transact(view.store, self._actor, lambda run: run.note(BACKFILL, "backfill begun", subject))
            applier.run()
        subject = msgspec.structs.replace(subject, filled=applier.filled)
        run = transact(view.store, self._actor, lambda run: run.note(BACKFILL, "backfill done", subject))
        skipped = max(0, found.rows.supported - applier.filled - applier.already)
        return Applied(stored.id, str(found.target), applier.filled, applier.already, skipped, run.position)


def _planned(view: StoreView, stored: "Stored") -> Planned:
    from muniment.backfill.approval import approval_of
    from muniment.explain.describe_runs import describe_decision

    plan, approval = stored.plan, approval_of(view, stored)
    about = (
        stored.id,
        stored.address,
        str(plan.target),
        plan.reading.key,
        plan.reading.columns,
        stored.run.actor,
        plan.time,
    )
    found = plan.rows, plan.by_column, list(plan.samples), list(plan.ddl), list(plan.warnings)
    return Planned(*about, *found, describe_decision(view, approval) if approval else None)
