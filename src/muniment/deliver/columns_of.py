"""Which columns of somebody's table hold which fields, and their cells as canonical text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.names import MAIN, find_column
from muniment.model.rules import NUMERIC
from muniment.model.state import FieldDefinition
from muniment.resolve.find import kinds_with
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import Workspace
from muniment.rules import types
from muniment.support.columns import trimmed, whole, without_zero_fraction
from muniment.support.errors import InputError, suggest

T = TypeVar("T")


def column_named(name: str, columns: Sequence[str], table: str) -> str:
    """The column of this name, in any letter case and spacing. Raises InputError if there is none."""
    index = find_column((name,), columns)
    if index is None:
        raise InputError(f'{table} has no column "{name}".', suggest(name, columns))
    return columns[index]


def kind_of_table(
    workspace: Workspace, view: StoreView, table: str, columns: Sequence[str], named: Sequence[str]
) -> StoreView:
    """The kind that the user named, or else the one that has the `named` fields and those of these columns.

    Raises InputError if that leaves a doubt.
    """
    if workspace.kind or not view.whole.kinds:
        return view
    matched = {own.kind: _named_after_fields(own, columns) for own in kinds_with(view, named)}
    every = set[int]().union(*matched.values())
    fitting = [kind for kind, indexes in matched.items() if indexes == every]
    if len(fitting) == 1 or MAIN in fitting:
        return view.of_kind(fitting[0])
    choices = ", ".join(view.of_kind(kind).kind_name for kind in fitting or matched if matched[kind] or not every)
    raise InputError(f"{table} has the fields of several kinds: {choices}.", "Say which it holds, with --kind.")


def _named_after_fields(view: StoreView, columns: Sequence[str]) -> set[int]:
    indexes = (_column_of(field, columns) for field in view.fields)
    return {index for index in indexes if index is not None}


def _column_of(field: str, columns: Sequence[str]) -> int | None:
    return find_column((field, field.replace("_", " ")), columns)


def fields_of(
    view: StoreView,
    table: str,
    columns: Sequence[str],
    renamed: Mapping[str, str],
    only: Sequence[str],
    taken: Iterable[str | None],
) -> dict[str, str]:
    """Return the field of each column that is named after one, or that `renamed` gives one, in the table's order.

    `only` limits them to some fields. `taken` are columns that serve another purpose, such as the key. Raises
    InputError if no column holds a field, or if one of `only` has no column.
    """
    found = {column_named(column, columns, table): view.field(field).name for column, field in renamed.items()}
    for field in view.fields:
        index = _column_of(field, columns)
        if index is not None and field not in found.values() and columns[index] not in taken:
            found.setdefault(columns[index], field)
    wanted = [view.field(name).name for name in only]
    for field in wanted:
        if field not in found.values():
            raise InputError(f"{table} has no column for {field}.", f"Name it with --column COLUMN={field}.")
    if not found:
        advice = f"Say which column holds which with --column COLUMN=FIELD. The fields are: {', '.join(view.fields)}."
        raise InputError(f"No column of {table} is named after a field.", advice)
    if wanted:
        found = {column: field for column, field in found.items() if field in wanted}
    return {column: found[column] for column in columns if column in found}


def as_ids(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The cells as entity ids: trimmed, with 12.0 as 12, and a null as blank."""
    return without_zero_fraction(trimmed(pc.fill_null(whole(column), "")))


def convention_of(field: FieldDefinition, parts: Sequence[pa.Array]) -> str | None:
    """How a column writes its numbers or dates. Raises AmbiguousError if it could be read two ways."""
    if not types.has_convention(field.type):
        return None

    def over_column(look: Callable[[pa.Array], T]) -> Iterable[T]:
        return (look(trimmed(part)) for part in parts)

    return types.settle(over_column, field.type, field.unit)


def as_canonical(column: pa.Array, field: FieldDefinition, convention: str | None = None) -> pa.Array:
    """The cells as the field's canonical text, so that a spreadsheet's TRUE is true.

    A cell that is no value of the field's type stays as it is, and so matches no value.
    """
    if field.type == "text":
        return column
    if field.type == "geometry":
        from muniment.rules import geometry

        parsed = geometry.parse(column, geometry.DEGREES)
    else:
        plain_format = None
        if not convention:
            plain_format = "1.5" if field.type in NUMERIC else "%Y-%m-%d"
        parsed = types.parse(column, field.type, convention, plain_format, field.unit)
    return pc.if_else(parsed.reasons.is_valid(), column, parsed.values)
