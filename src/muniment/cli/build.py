"""Commands that get publications in, and values out."""

from pathlib import Path
from typing import Any

import click

from muniment import Project
from muniment.cli import show_reports
from muniment.cli.shell import FILE, as_of, command, fields, known_at
from muniment.model.reports import Built, Rows, Written


def _status(result: Built) -> int:
    return 3 if result.held else 0


@command(show_reports.built, _status)
@click.argument("file", type=FILE)
@click.option("--key", metavar="COLUMN", multiple=True, required=True, help="What identifies a record. Repeatable.")
@click.option("--jurisdiction", metavar="J", required=True, help="Whose ids these are, such as us-nc-wake.")
@click.option("--name", help="The source's name. Default: from the file's.")
@click.option("--published", metavar="DATE", help="When the file was published.")
@click.option("--sheet", help="Which sheet of a workbook, if several could be meant.")
@click.option("--member", help="Which file of an archive, if several could be meant.")
@click.option("--layer", help="Which list of a JSON document, if several could be meant.")
@click.option("--encoding", help="If it is not UTF-8, UTF-16 or Windows-1252.")
@click.option("--separator", help="If it is not a comma, semicolon, tab or bar.")
def add(project: Project, file: str, key: tuple[str, ...], **options: Any) -> Built:
    """Add a file to muniment.toml, each column a text field, and build."""
    return project.add(file if (project.folder / file).exists() else Path(file).absolute(), key=list(key), **options)


@command(show_reports.built, _status)
@click.option("--plan", is_flag=True, help="Show what would change, and write nothing.")
def build(project: Project, plan: bool) -> Built:
    """Store new publications, and do whatever is out of date."""
    return project.build(plan=plan)


@command(show_reports.written)
@click.argument("file", type=FILE)
@fields
@as_of
@known_at
def export(project: Project, file: str, **options: Any) -> Written:
    """Write values and their tokens as .csv, .parquet, .jsonl or .xlsx."""
    return project.export(file, **options)


@command(show_reports.rows)
@click.argument("query")
@as_of
@known_at
def sql(project: Project, query: str, **options: Any) -> Rows:
    """Query entities, claims, captures, field_map and audit_log."""
    return project.sql_rows(query, **options)
