"""How `suppress` and `erase` are told whom they are about: by an entity, or by a table of them."""

from collections.abc import Callable
from typing import Any

import click

from muniment import InputError
from muniment.cli import complete
from muniment.cli.options import FILE, reason

_PARAMETERS = (
    click.argument("entity", required=False),
    click.argument("fields", metavar="[FIELD]...", nargs=-1, shell_complete=complete.fields),
    reason,
    click.option("--table", type=FILE, help="Many at once, in the column entity, and perhaps field."),
    click.option("--key", metavar="COLUMN", help="The table's column of entities, if it has another name."),
)


def whom_and_why(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command ENTITY, FIELD..., --reason, --table and --key."""
    for parameter in reversed(_PARAMETERS):
        function = parameter(function)
    return function


def require_entity_or_table(command: str, entity: str | None, table: str | None, key: str | None) -> None:
    """Raises InputError unless exactly one of them is given, and `key` only with a table."""
    if bool(table) == bool(entity):
        raise InputError(f"`{command}` takes an ENTITY, or --table FILE.", "Give one or the other.")
    if key and not table:
        raise InputError("--key is for --table.", "Leave it out.")
