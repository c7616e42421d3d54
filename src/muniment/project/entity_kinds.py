"""The settings that name a kind of entity: `kind`, `refers` and `over`."""

import re

from msgspec.structs import replace

from muniment.model.names import MAIN
from muniment.project.settings import FieldSettings, ProjectSettings
from muniment.support.errors import InputError, suggest

VIEWS = ("entities", "claims", "captures", "attempts", "field_map", "audit_log", "unmatched", "dangling", "tile_runs")
"""Each kind is a SQL view of its name, beside these."""


def check_kind_name(name: str, project: ProjectSettings, *, is_main: bool) -> None:
    """Raise InputError if a kind cannot have this name."""
    if not re.fullmatch("[a-z][a-z0-9_]{0,49}", name):
        raise InputError("a kind's name is small letters, digits and _, and starts with a letter.", "Rename it.")
    if name in VIEWS:
        raise InputError(f'each kind is a SQL view of its name, and there is already a view "{name}".', "Rename it.")
    if not is_main and name in (MAIN, project.kind):
        raise InputError(f'"{name}" is the kind that [fields] describes.', "Put its fields there, or rename this one.")


def stored_kind(name: str, project: ProjectSettings) -> str:
    """What the store calls a kind that a setting names. Raises InputError if the project has no such kind."""
    if name in (MAIN, project.kind):
        return MAIN
    if name not in project.kinds:
        advice = f"{suggest(name, [project.kind, *project.kinds])} A new kind is declared as [kinds.{name}.fields]."
        raise InputError(f'there is no kind "{name}".', advice)
    return name


def with_stored_kinds(field: FieldSettings, project: ProjectSettings) -> FieldSettings:
    """A field whose `refers` and `over` name kinds as the store does. Raises InputError if they cannot be meant."""
    if field.refers:
        if field.type != "text":
            raise InputError("`refers` makes a field an id, and ids are text.", 'Write `type = "text"`.')
        field = replace(field, refers=stored_kind(field.refers, project))
    if field.over:
        kind, dot, reference = field.over.partition(".")
        if not dot:
            advice = 'Name the kind and its field that refers to this one, as in `over = "sale.parcel"`.'
            raise InputError(f'`over = "{field.over}"` names no field.', advice)
        if not field.derive:
            raise InputError("`over` needs `derive`.", 'Give a function such as "count(*)" or "median(price)".')
        field = replace(field, over=f"{stored_kind(kind, project)}.{reference}")
    return field
