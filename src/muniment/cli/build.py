"""Commands that get publications in, and values out."""

from pathlib import Path
from typing import Annotated

import typer

from muniment import Project
from muniment.cli import show_reports
from muniment.cli.shell import AsOf, Fields, Folder, Json, KnownAt, run
from muniment.model.reports import Built

Setting = Annotated[str | None, typer.Option(help="Needed only if the file is ambiguous.")]


def _status(result: Built) -> int:
    return 3 if result.held else 0


def add(
    file: Path,
    key: Annotated[
        list[str], typer.Option(metavar="COLUMN", help="The column that identifies a record. Repeat for more.")
    ],
    jurisdiction: Annotated[str, typer.Option(metavar="J", help="Whose ids these are, such as us-nc-wake.")],
    name: Annotated[str | None, typer.Option(help="The source's name. Default: from the file's.")] = None,
    published: Annotated[str | None, typer.Option(metavar="DATE", help="When the file was published.")] = None,
    sheet: Setting = None,
    member: Setting = None,
    layer: Setting = None,
    encoding: Setting = None,
    separator: Setting = None,
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Add a file to muniment.toml, each column a text field, and build."""
    options = {"sheet": sheet, "member": member, "layer": layer, "encoding": encoding, "separator": separator}

    def call(project: Project) -> Built:
        path = file if (project.folder / file).exists() else file.absolute()
        return project.add(path, key=key, jurisdiction=jurisdiction, name=name, published=published, **options)

    run(folder, json, call, show_reports.built, _status)


def build(
    plan: Annotated[bool, typer.Option("--plan", help="Show what would change, and write nothing.")] = False,
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Store new publications, and do whatever is out of date."""
    run(folder, json, lambda project: project.build(plan=plan), show_reports.built, _status)


def export(
    file: Path,
    field: Fields = None,
    as_of: AsOf = None,
    known_at: KnownAt = None,
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Write preferred values and their tokens as .csv, .parquet, .jsonl or .xlsx."""
    run(
        folder,
        json,
        lambda project: project.export(file, fields=field or (), as_of=as_of, known_at=known_at),
        show_reports.written,
    )


def sql(query: str, as_of: AsOf = None, known_at: KnownAt = None, folder: Folder = None, json: Json = False) -> None:
    """Query the views entities, claims, captures, field_map and audit_log."""
    run(folder, json, lambda project: project.sql_rows(query, as_of=as_of, known_at=known_at), show_reports.rows)
