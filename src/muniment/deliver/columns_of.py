"""Which columns of somebody's table hold which fields, and their cells as canonical text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.names import find_column
from muniment.model.rules import NUMERIC
from muniment.model.state import FieldDefinition
from muniment.resolve.view import StoreView
from muniment.rules import types
from muniment.support.columns import trimmed, whole, without_zero_fraction
from muniment.support.errors import InputError, suggest

T = TypeVar("T")


def column_named(name: str, columns: Sequence[str], table: str) -> str:
    if (index := find_column((name,), columns)) is None:
        raise InputError(f'{table} has no column "{name}".', suggest(name, columns))
    return columns[index]


def fields_of(
    view: StoreView,
    table: str,
    columns: Sequence[str],
    renamed: Mapping[str, str],
    only: Sequence[str],
    taken: Iterable[str | None],
) -> dict[str, str]:
    """Each column that is named after a field, or that `renamed` gives one."""
    found = {column_named(column, columns, table): view.field(field).name for column, field in renamed.items()}
    for field in view.fields:
        index = find_column((field, field.replace("_", " ")), columns)
        if index is not None and field not in found.values() and columns[index] not in taken:
            found.setdefault(columns[index], field)
    wanted = [view.field(name).name for name in only]
    for field in wanted:
        if field not in found.values():
            raise InputError(f"{table} has no column for {field}.", f"Name it with --column COLUMN={field}.")
    if not found:
        advice = f"Say which column holds which with --column COLUMN=FIELD. The fields are: {', '.join(view.fields)}."
        raise InputError(f"No column of {table} is named after a field.", advice)
    return {column: found[column] for column in columns if column in found and (not wanted or found[column] in wanted)}


def as_ids(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return without_zero_fraction(trimmed(pc.fill_null(whole(column), "")))


def convention_of(field: FieldDefinition, parts: Sequence[pa.Array]) -> str | None:
    def over_column(look: Callable[[pa.Array], T]) -> Iterable[T]:
        return (look(trimmed(part)) for part in parts)

    return types.settle(over_column, field.type, field.unit) if types.has_convention(field.type) else None


def as_canonical(column: pa.Array, field: FieldDefinition, convention: str | None = None) -> pa.Array:
    """A spreadsheet may write true as TRUE. A cell that is no value of its type stays as it is, and matches none."""
    if field.type == "text":
        return column
    if field.type == "geometry":
        from muniment.rules import geometry

        parsed = geometry.parse(column, geometry.DEGREES)
    else:
        plain = None if convention else "1.5" if field.type in NUMERIC else "%Y-%m-%d"
        parsed = types.parse(column, field.type, convention, plain, field.unit)
    return pc.if_else(parsed.reasons.is_valid(), column, parsed.values)
