"""Deliveries, grades and backfills, as lines of text."""

from collections.abc import Iterator, Mapping, Sequence

from muniment.cli.shell import counted, grid, time
from muniment.explain.words import clipped
from muniment.model import reports as r
from muniment.model.answers import Delivered, Deliveries
from muniment.model.deliveries import Cell, Grades


def recorded(run: int | None, warnings: Sequence[str]) -> Iterator[str]:
    if run:
        yield f"Recorded as run {run}."
    yield from (f"warning: {warning}" for warning in warnings)


def published(result: r.Published | r.FieldMaps) -> Iterator[str]:
    if isinstance(result, r.FieldMaps):
        yield f"{result.schema}.source_field_map is up to date."
        yield from grid([[name, f"version {version}"] for name, version in result.versions.items()], "  ")
        return
    changes = f"{result.inserted:,} inserted, {result.updated:,} updated, {result.deleted:,} deleted"
    yield f"Published {result.rows:,} entities to {result.target}: {changes}."
    yield from (f"Forced to {reason}." for reason in result.forced)
    if result.kept:
        yield f"Kept your own columns of {counted(result.kept, 'deleted row')}, in case of a return."
    if result.restored:
        yield f"Restored your own columns of {counted(result.restored, 'row')} that returned."
    yield from recorded(result.delivery, result.warnings)


def _delivered(one: Delivered) -> Iterator[str]:
    to = f" for {one.recipient}" if one.recipient else ""
    yield f"run {one.run}  {time(one.time)}  {one.kind} {one.target}{to}, {one.rows:,} entities"
    yield from (f"  forced, although {reason}" for reason in one.forced)
    if one.superseded_by:
        yield f"  superseded by run {one.superseded_by}"
    if one.repaired is None:
        yield "  it rested on evidence that has since been purged"
    if one.repaired:
        yield f"  {one.repaired:,} of its values need repair:"
        rows = [
            [c.entity, c.field, f"{clipped(c.was, 40)} → {clipped(c.now, 40)}", f"({', '.join(c.causes)})"]
            for c in one.samples
        ]
        yield from grid(rows, "    ")


def deliveries(result: Deliveries) -> Iterator[str]:
    if not result.deliveries:
        yield "Nothing has been delivered."
    yield from (line for one in result.deliveries for line in _delivered(one))


def affected(found: Sequence[Delivered]) -> Iterator[str]:
    if found:
        yield from ("", "Deliveries that carried a repaired value:")
        yield from (f"  {line}" for one in found for line in _delivered(one))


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


def attested(result: r.Attested) -> Iterator[str]:
    verdict = (
        "Passed"
        if result.ok
        else "FAILED"
        if result.contradicted
        else "COULD NOT CHECK everything"
        if result.declared
        else "Nothing to grade"
    )
    counts = (
        f"{result.reproduced:,} reproduced, {result.declared:,} only declared, {result.contradicted:,} contradicted"
    )
    yield f"{verdict}: {counts}, in {counted(result.rows, 'row')}."
    yield from _grades(result.by_column, [cell for cell in result.cells if cell.grade != "reproduced"])
    yield ""
    if result.ungraded:
        yield f"Not graded, since no field has their names: {clipped(', '.join(result.ungraded), 200)}"
    yield from recorded(result.run, result.warnings)


def planned(result: r.Planned) -> Iterator[str]:
    rows = result.counts
    yield f"Plan {result.plan} for {result.target}, by {result.planner}, {time(result.time)}"
    yield ""
    counts = [
        [rows.supported, "rows would get provenance"],
        [rows.origin, "  of them as origin: the evidence was collected before the row was written"],
        [
            rows.supported - rows.origin,
            "  of them as corroboration: the evidence agrees, but is not known to be where the row came from",
        ],
        [rows.unsupported, "rows keep NULL, since the evidence supports none of their values"],
        [rows.with_provenance, "rows have provenance already, and are left alone"],
    ]
    yield from grid([row for row in counts if row[0] or row is counts[0]], "  ")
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


def applied(result: r.Applied) -> Iterator[str]:
    yield f"Filled {counted(result.filled, 'row')} of {result.target}."
    if result.already:
        yield f"{result.already:,} were filled already."
    if result.skipped:
        yield f"{result.skipped:,} have changed or gone since the plan, and were skipped."
    yield from recorded(result.run, [])
