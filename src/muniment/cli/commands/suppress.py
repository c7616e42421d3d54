"""The command that withholds what is known of a person."""

from collections.abc import Iterator

import click

from muniment import InputError, Project
from muniment.cli import complete
from muniment.cli.options import FILE, reason
from muniment.cli.phrases import decided_lines
from muniment.cli.shell import command
from muniment.model.reports import Decided


def _suppressed_lines(result: Decided) -> Iterator[str]:
    yield from decided_lines(result)
    if not result.carriers:
        yield "No recorded delivery, bundle, tileset or backfill has carried it."
        return
    yield from ("", "These went out earlier, and may still hold it:")
    for one in result.carriers:
        recipient = f" for {one.recipient}" if one.recipient else ""
        yield f"  run {one.run}: {one.kind} {one.target}{recipient}. {one.next_step}"


@command(
    _suppressed_lines,
    kinds=True,
    examples=['suppress 01-014 --reason "Request 2025-114"', 'suppress --table requests.csv --reason "March requests"'],
)
@click.argument("entity", required=False)
@click.argument("fields", metavar="[FIELD]...", nargs=-1, shell_complete=complete.fields)
@reason
@click.option("--table", type=FILE, help="Many at once, in the column entity, and perhaps field.")
@click.option("--key", metavar="COLUMN", help="The table's column of entities, if it has another name.")
def suppress(
    project: Project, entity: str | None, fields: tuple[str, ...], reason: str, table: str | None, key: str | None
) -> Decided:
    """Withhold an entity's personal fields everywhere, until this is reverted.

    With FIELDs, it withholds those instead. The evidence stays in the store.
    """
    if table and not entity:
        return project.suppress_table(table, reason=reason, key=key)
    if table or not entity:
        raise InputError("`suppress` takes an ENTITY, or --table FILE.", "Give one or the other.")
    if key:
        raise InputError("--key is for --table.", "Leave it out.")
    return project.suppress(entity, fields, reason=reason)
