"""Commands that get values out, and that grade tables made elsewhere."""

from collections.abc import Iterable
from typing import Any

import click

from muniment import InputError, Project
from muniment.cli import show_deliveries, show_reports
from muniment.cli.shell import FILE, as_of, command, counted, fields, known_at, limit, trust
from muniment.model.answers import Deliveries
from muniment.model.reports import Applied, Attested, Decided, FieldMaps, Planned, Published, Rows, Written


def _pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in given):
        raise click.BadParameter("Write COLUMN=FIELD.")
    return dict(pair.rsplit("=", 1) for pair in given)


recipient = click.option("--recipient", metavar="NAME", help="Who gets it. It is recorded.")
columns = click.option(
    "--column",
    "columns",
    metavar="COLUMN=FIELD",
    multiple=True,
    callback=_pairs,
    help="A column that is not named after its field. Repeatable.",
)
jurisdiction = click.option("--jurisdiction", metavar="J", help="Whose ids these are, if the store has several.")
jurisdiction_column = click.option("--jurisdiction-column", metavar="COLUMN", help="Or the column that says so.")
_ENDINGS = {
    ".provjson": "prov",
    ".prov.json": "prov",
    ".openlineage.json": "openlineage",
    ".openlineage.jsonl": "openlineage",
}


@command(show_reports.written)
@click.argument("file", metavar="FILE|URL", type=FILE)
@fields
@recipient
@click.option("--format", "kind", type=click.Choice(["prov", "openlineage"]), help="Lineage, in place of values.")
@click.option("--of", "subject", metavar="ENTITY|TOKEN", help="For PROV: whose graph.")
@click.option("--since", metavar="RUN", help="For OpenLineage: only later runs.")
@as_of
@known_at
def export(
    project: Project,
    file: str,
    kind: str | None,
    subject: str | None,
    since: str | None,
    recipient: str | None,
    **options: Any,
) -> Written:
    """Write values and their tokens to a file, or lineage for a catalogue.

    The ending gives the format: .csv, .parquet, .jsonl, .xlsx, .geoparquet, .gpkg or .geojson.
    """
    kind = kind or next(
        (kind for ending, kind in _ENDINGS.items() if file.lower().endswith(ending)), "prov" if subject else None
    )
    if (kind == "prov") != bool(subject) or (since and kind != "openlineage") or (kind and recipient):
        raise InputError("PROV needs --of, --since is for OpenLineage, and --recipient is for values.", "See --help.")
    if kind == "openlineage":
        if any(options.values()):
            raise InputError("OpenLineage events are of whole runs.", "Choose them with --since.")
        return project.export_openlineage(file, since=since)
    return (
        project.export_prov(file, subject, **options)
        if subject
        else project.export(file, recipient=recipient, **options)
    )


def _show_result(result: Rows | Written) -> Iterable[str]:
    if isinstance(result, Rows):
        return show_reports.rows(result)
    return [f"Wrote {counted(result.rows or 0, 'row')} to {result.path}."]


@command(_show_result)
@click.argument("query")
@click.option("-o", "--output", metavar="FILE", type=FILE, help="Write the result there, in a format of `export`.")
@as_of
@known_at
def sql(project: Project, query: str, output: str | None, **options: Any) -> Rows | Written:
    """Query entities, claims, captures, field_map and audit_log.

    With -o, the ending gives the format: .csv, .parquet, .jsonl, .xlsx, .geoparquet, .gpkg or .geojson. Such a file is
    not recorded as a delivery.
    """
    if output is None:
        return project.sql_rows(query, **options)
    return project.sql_export(query, output, **options)


@command(show_deliveries.published)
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
    return project.publish_field_map(dsn, schema=field_map) if table is None else project.publish(dsn, table, **options)


@command(show_deliveries.deliveries)
@limit
def deliveries(project: Project, **options: Any) -> Deliveries:
    """Who got what, and which of it has since been repaired."""
    return project.deliveries(**options)


@command(
    show_deliveries.attested, lambda result: 0 if result.ok else 3 if result.declared and not result.contradicted else 1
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


@command(show_deliveries.planned)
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


@command(show_deliveries.planned)
@click.argument("plan")
def show(project: Project, plan: str) -> Planned:
    """A stored plan: its target, counts, samples and DDL."""
    return project.backfill_show(plan)


@command(show_reports.decided)
@click.argument("plan")
@click.option("--reason", default="The plan was read.", help="It is recorded, with your name.")
def approve(project: Project, **options: Any) -> Decided:
    """Agree to someone else's plan."""
    return project.backfill_approve(**options)


@command(show_deliveries.applied)
@click.argument("plan")
@click.argument("dsn")
@click.option("--batch", type=click.IntRange(1), default=5000, show_default=True, help="Rows in one transaction.")
@click.option(
    "--lock-timeout", type=float, metavar="SECONDS", default=2, show_default=True, help="The longest wait for a lock."
)
def apply(project: Project, **options: Any) -> Applied:
    """Carry out an approved plan. It can be stopped, and run again."""
    return project.backfill_apply(**options)


for _step in (plan, show, approve, apply):
    backfill.add_command(_step)
