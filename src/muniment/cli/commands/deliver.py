"""Getting values out: `export`, `sql`, `publish` and `deliveries`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click

from muniment import InputError, Project
from muniment.cli.options import FILE, as_of, fields, known_at, limit, recipient
from muniment.cli.phrases import written_lines
from muniment.cli.shell import command
from muniment.cli.text import grid, recorded
from muniment.explain.words import clipped
from muniment.model import clock
from muniment.model.answers import Delivered, Deliveries
from muniment.model.names import MAIN
from muniment.model.reports import FieldMaps, Published, Rows, Written
from muniment.support.errors import counted

_ENDINGS = {
    ".provjson": "prov",
    ".prov.json": "prov",
    ".openlineage.json": "openlineage",
    ".openlineage.jsonl": "openlineage",
}


def _lineage_implied(file: str, subject: str | None) -> str | None:
    for ending, lineage in _ENDINGS.items():
        if file.lower().endswith(ending):
            return lineage
    return "prov" if subject else None


@command(
    written_lines,
    examples=[
        'export parcels.parquet --recipient "First Title"',
        "export lineage.json --format prov --of 01-014",
        "export https://marquez.example --format openlineage",
    ],
    kinds=True,
)
@click.argument("file", metavar="FILE|URL", type=FILE)
@fields
@recipient
@click.option("--format", "lineage", type=click.Choice(["prov", "openlineage"]), help="Lineage, in place of values.")
@click.option("--of", "subject", metavar="ENTITY|TOKEN", help="For PROV: whose graph.")
@click.option("--since", metavar="RUN", help="For OpenLineage: only later runs.")
@as_of
@known_at
def export(
    project: Project,
    file: str,
    lineage: str | None,
    subject: str | None,
    since: str | None,
    recipient: str | None,
    **options: Any,
) -> Written:
    """Write values and their tokens to a file, or lineage for a catalogue.

    The ending gives the format: .csv, .parquet, .jsonl, .xlsx, .geoparquet, .gpkg or .geojson.
    """
    lineage = lineage or _lineage_implied(file, subject)
    if (lineage == "prov") != bool(subject) or (since and lineage != "openlineage") or (lineage and recipient):
        raise InputError("PROV needs --of, --since is for OpenLineage, and --recipient is for values.", "See --help.")
    if lineage == "openlineage":
        if any(options.values()):
            raise InputError("OpenLineage events are of whole runs.", "Choose them with --since.")
        return project.export_openlineage(file, since=since)
    if subject:
        return project.export_prov(file, subject, **options)
    return project.export(file, recipient=recipient, **options)


def _sql_lines(result: Rows | Written) -> Iterable[str]:
    if isinstance(result, Rows):
        rows = [[None if cell is None else str(cell) for cell in row.values()] for row in result.rows]
        return grid([result.columns, *rows])
    return [f"Wrote {counted(result.rows or 0, 'row')} to {result.path}."]


@command(
    _sql_lines,
    examples=[
        'sql "SELECT zoning, count(*) FROM entities GROUP BY 1"',
        'sql "FROM entities WHERE year_built < 1900" -o old.xlsx',
    ],
    kinds=True,
)
@click.argument("query")
@click.option("-o", "--output", metavar="FILE", type=FILE, help="Write the result there, in a format of `export`.")
@as_of
@known_at
def sql(project: Project, query: str, output: str | None, **options: Any) -> Rows | Written:
    """Query entities, each kind by its name, claims, captures, field_map and audit_log.

    With -o, the ending gives the format: .csv, .parquet, .jsonl, .xlsx, .geoparquet, .gpkg or .geojson. Such a file is
    not recorded as a delivery.
    """
    if output is None:
        return project.sql_rows(query, **options)
    return project.sql_export(query, output, **options)


def _publish_lines(result: Published | FieldMaps) -> Iterator[str]:
    if isinstance(result, FieldMaps):
        yield f"{result.schema}.source_field_map is up to date."
        yield from grid([[name, f"version {version}"] for name, version in result.versions.items()], "  ")
        yield from (f"warning: {warning}" for warning in result.warnings)
        return
    changes = f"{result.inserted:,} inserted, {result.updated:,} updated, {result.deleted:,} deleted"
    yield f"Published {result.rows:,} entities to {result.target}: {changes}."
    yield from (f"Forced to {reason}." for reason in result.forced)
    if result.kept:
        yield f"Kept your own columns of {counted(result.kept, 'deleted row')}, in case of a return."
    if result.restored:
        yield f"Restored your own columns of {counted(result.restored, 'row')} that returned."
    yield from recorded(result.delivery, result.warnings)


@command(_publish_lines, examples=['publish "$DATABASE_URL" --table parcel'], kinds=True)
@click.argument("dsn")
@click.option("--table", metavar="[SCHEMA.]NAME", help="Made by the first publish, and brought up to date by the next.")
@click.option("--field-map", metavar="[SCHEMA]", is_flag=False, flag_value="", help="Write only source_field_map.")
@fields
@recipient
@as_of
@known_at
@click.option("--force", is_flag=True, help="Even if it deletes over a tenth of the rows, or goes back in time.")
def publish(
    project: Project, dsn: str, table: str | None, field_map: str | None, **options: Any
) -> Published | FieldMaps:
    """Deliver values, tokens and sources to a PostgreSQL table."""
    if (table is None) == (field_map is None):
        raise InputError("`publish` takes --table NAME, or --field-map.", "Give one or the other.")
    if table is None:
        return project.publish_field_map(dsn, schema=field_map)
    return project.publish(dsn, table, **options)


def _delivered(one: Delivered) -> Iterator[str]:
    to = f" for {one.recipient}" if one.recipient else ""
    of_kind = "" if one.entity_kind == MAIN else f" of kind {one.entity_kind}"
    yield f"run {one.run}  {clock.in_words(one.time)}  {one.kind} {one.target}{to}, {one.rows:,} entities{of_kind}"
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


def affected(found: Sequence[Delivered]) -> Iterator[str]:
    """The deliveries that a repair touches, under a heading, if there are any."""
    if found:
        yield from ("", "Deliveries that carried a repaired value:")
        yield from (f"  {line}" for one in found for line in _delivered(one))


def _deliveries_lines(result: Deliveries) -> Iterator[str]:
    if not result.deliveries:
        yield "Nothing has been delivered."
    yield from (line for one in result.deliveries for line in _delivered(one))


@command(_deliveries_lines, kinds=True, examples=["deliveries --limit 5"])
@limit
def deliveries(project: Project, **options: Any) -> Deliveries:
    """Who got what, and which of it has since been repaired."""
    return project.deliveries(**options)
