"""Tables that were made elsewhere: `attest` and `backfill`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from muniment import Project
from muniment.cli.options import FILE, as_of, columns, fields, jurisdiction, jurisdiction_column, limit, trust
from muniment.cli.phrases import decided_lines
from muniment.cli.shell import command
from muniment.cli.text import grid, recorded
from muniment.explain.words import clipped
from muniment.model import clock
from muniment.model.deliveries import Cell, Grades
from muniment.model.reports import Applied, Attested, Cleared, Decided, Planned
from muniment.support.errors import counted


def _grades(by_column: Mapping[str, Grades], samples: Sequence[Cell]) -> Iterator[str]:
    rows = [[name, g.reproduced, g.declared, g.contradicted, g.blank] for name, g in by_column.items()]
    yield from ("", *grid([["column", "reproduced", "only declared", "contradicted", "blank"], *rows], "  "))
    cells = [
        [
            cell.grade,
            cell.locator,
            cell.key,
            cell.column,
            f'"{clipped(cell.value, 40)}"',
            cell.evidence and f'the evidence says "{clipped(cell.evidence, 40)}"',
        ]
        for cell in samples
    ]
    if cells:
        yield from ("", *grid(cells, "  "))


def _attest_status(result: Attested) -> int:
    if result.ok:
        return 0
    if result.declared and not result.contradicted:
        return 3
    return 1


def _attest_lines(result: Attested) -> Iterator[str]:
    if result.ok:
        verdict = "Passed"
    elif result.contradicted:
        verdict = "FAILED"
    elif result.declared:
        verdict = "COULD NOT CHECK everything"
    else:
        verdict = "Nothing to grade"
    counts = (
        f"{result.reproduced:,} reproduced, {result.declared:,} only declared, {result.contradicted:,} contradicted"
    )
    yield f"{verdict}: {counts}, in {counted(result.rows, 'row')}."
    yield from _grades(result.by_column, [cell for cell in result.cells if cell.grade != "reproduced"])
    yield ""
    if result.ungraded:
        yield f"Not graded, since no field has their names: {clipped(', '.join(result.ungraded), 200)}"
    yield from recorded(result.run, result.warnings)


@command(
    _attest_lines,
    _attest_status,
    examples=["attest theirs.csv --source assessor --key PARCEL"],
    kinds=True,
)
@click.argument("file", type=FILE)
@click.option("--key", metavar="COLUMN", required=True, help="The column of ids.")
@click.option("--source", help="Grade against this source. Default: all the evidence.")
@jurisdiction
@columns
@fields
@click.option("-o", "--output", type=FILE, help="Write the table with each cell's token and grade: .csv or .parquet.")
@click.option("--sheet", help="Which sheet of a workbook, if several could be meant.")
@click.option("--encoding", help="If it is not UTF-8, UTF-16 or Windows-1252.")
@as_of
@limit
@trust
def attest(project: Project, file: str, **options: Any) -> Attested:
    """Grade a table made elsewhere: reproduced, only declared, or contradicted."""
    return project.attest(file, **options)


@click.group()
def backfill() -> None:
    """Give an existing PostgreSQL table provenance: plan, approve, apply."""


def _row_counts(result: Planned) -> Iterator[list[int | str]]:
    rows = result.counts
    yield [rows.supported, "row would get provenance" if rows.supported == 1 else "rows would get provenance"]
    if rows.origin:
        yield [rows.origin, "  of them as origin: the evidence was collected before the row was written"]
    if corroborated := rows.supported - rows.origin:
        yield [
            corroborated,
            "  of them as corroboration: the evidence agrees, but is not known to be where the row came from",
        ]
    if rows.unsupported == 1:
        yield [1, "row keeps NULL, since the evidence supports none of its values"]
    elif rows.unsupported:
        yield [rows.unsupported, "rows keep NULL, since the evidence supports none of their values"]
    if rows.with_provenance == 1:
        yield [1, "row has provenance already, and is left alone"]
    elif rows.with_provenance:
        yield [rows.with_provenance, "rows have provenance already, and are left alone"]


def _plan_lines(result: Planned) -> Iterator[str]:
    yield f"Plan {result.plan} for {result.target}, by {result.planner}, {clock.in_words(result.time)}"
    yield ""
    yield from grid(list(_row_counts(result)), "  ")
    yield from _grades(result.by_column, result.samples)
    for statement in result.ddl:
        first, *rest = f"{statement};".split(" ADD COLUMN ")
        yield from ("", f"  {first}", *(f"    ADD COLUMN {part}" for part in rest))
    yield ""
    yield from (f"warning: {warning}" for warning in result.warnings)
    if approval := result.approval:
        yield f"Approved by {approval.actor} in run {approval.run}. Next: muniment backfill apply {result.plan} DSN"
    else:
        yield f"The database was not touched. Next, someone else runs: muniment backfill approve {result.plan}"


@command(_plan_lines, examples=['backfill plan "$DATABASE_URL" --table parcel --key apn'], group=backfill, kinds=True)
@click.argument("dsn")
@click.option("--table", metavar="[SCHEMA.]NAME", required=True)
@click.option("--key", metavar="COLUMN", required=True, help="The column of entities' ids.")
@jurisdiction
@jurisdiction_column
@columns
@fields
@click.option(
    "--written", metavar="COLUMN", help="When each row was written. Evidence collected by then is its origin."
)
@trust
def plan(project: Project, **options: Any) -> Planned:
    """Grade its values, and store a plan. The database is only read."""
    return project.backfill_plan(**options)


@command(_plan_lines, examples=["backfill show 3f2a91c0"], group=backfill)
@click.argument("plan")
def show(project: Project, plan: str) -> Planned:
    """A stored plan: its target, counts, samples and DDL."""
    return project.backfill_show(plan)


@command(decided_lines, examples=['backfill approve 3f2a91c0 --reason "The samples are right"'], group=backfill)
@click.argument("plan")
@click.option("--reason", default="The plan was read.", help="It is recorded, with your name.")
def approve(project: Project, **options: Any) -> Decided:
    """Agree to someone else's plan."""
    return project.backfill_approve(**options)


def _apply_lines(result: Applied) -> Iterator[str]:
    yield f"Filled {counted(result.filled, 'row')} of {result.target}."
    if result.already:
        yield f"{result.already:,} were filled already."
    if result.skipped:
        yield f"{result.skipped:,} have changed or gone since the plan, and were skipped."
    yield from recorded(result.run, result.warnings)


batch = click.option(
    "--batch", type=click.IntRange(1), default=5000, show_default=True, help="Rows in one transaction."
)
lock_timeout = click.option(
    "--lock-timeout", type=float, metavar="SECONDS", default=2, show_default=True, help="The longest wait for a lock."
)


@command(_apply_lines, examples=['backfill apply 3f2a91c0 "$DATABASE_URL"'], group=backfill)
@click.argument("plan")
@click.argument("dsn")
@batch
@lock_timeout
def apply(project: Project, **options: Any) -> Applied:
    """Carry out an approved plan. It can be stopped, and run again."""
    return project.backfill_apply(**options)


def _undo_lines(result: Cleared) -> Iterator[str]:
    yield f"Cleared {counted(result.cleared, 'row')} of {result.target}."
    if not result.whole:
        yield "Another backfill of that table stands. A row that has changed since the plan is cleared with the last."
    elif result.columns:
        yield f"The columns that it added stay, for you to drop: {', '.join(result.columns)}."
    yield from recorded(result.run, result.warnings)


@command(_undo_lines, examples=['backfill undo 3f2a91c0 "$DATABASE_URL"'], group=backfill)
@click.argument("plan")
@click.argument("dsn")
@batch
@lock_timeout
def undo(project: Project, **options: Any) -> Cleared:
    """Set what an applied plan filled back to NULL."""
    return project.backfill_undo(**options)
