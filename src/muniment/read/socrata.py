"""The stored pages of a Socrata dataset. A row leaves out its nulls, so the columns are taken from the metadata."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from muniment.model.layout import Layout, ReadOptions
from muniment.model.rules import Type
from muniment.project.soql import selected
from muniment.read.pages import decode, metadata_and_pages, page_batches, query_of, text_of
from muniment.read.protocol import Batch, ColumnTraits, Member, Sheet

_NUMBERS = {"number", "double", "money", "percent"}
_SHAPES = {f"{prefix}{kind}" for prefix in ("", "multi") for kind in ("point", "line", "polygon")}
_DECLARED: dict[str, Type] = {
    "text": "text",
    "number": "decimal",
    "money": "decimal",
    "percent": "decimal",
    "double": "float",
    "checkbox": "boolean",
    "calendar_date": "timestamp",  # the metadata's name for a floating timestamp
    "floating_timestamp": "timestamp",
    "date": "timestamp",  # and for a fixed one
    "fixed_timestamp": "timestamp",
}


class _Column(msgspec.Struct, rename="camel"):
    field_name: str
    data_type_name: str = "text"


class _Metadata(msgspec.Struct):
    columns: list[_Column]


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    """Read a folder that holds the metadata and then the pages."""
    path, pages = metadata_and_pages(member.path)
    select = query_of(member.path, options).get("$select")
    kinds = _kinds(decode(path, _Metadata), select or "*")
    # The server's own row id may change when a dataset is replaced, so it is no part of what a record says.
    names = list(kinds)
    if ":id" in hints:
        names.append(":id")
    column_traits = {index: _traits(kind) for index, kind in enumerate(kinds.values())}

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        def cells(page: Path) -> tuple[int, list[list[str]]]:
            rows = decode(page, list[dict[str, msgspec.Raw]])
            return len(rows), [[text_of(row.get(names[index])) for row in rows] for index in wanted]

        return page_batches(pages, cells)

    numbers = tuple(name for name, kind in kinds.items() if kind in _NUMBERS)
    layout = Layout(counts="feature", paged=True, narrowed=bool(select), numbers=numbers)
    return Sheet(layout, names, batches, column_traits, virtual=len(names) - len(kinds))


def _kinds(metadata: _Metadata, select: str) -> dict[str, str | None]:
    """The type of each column that was asked for. That of a computed one is unknown."""
    declared = {column.field_name: column.data_type_name for column in metadata.columns}
    outputs = selected(select, [name for name in declared if not name.startswith(":")])
    return {name: declared[column] if column else None for name, column in outputs.items()}


def _traits(kind: str | None) -> ColumnTraits:
    if kind is None:
        return ColumnTraits()
    if kind in _SHAPES:
        return ColumnTraits(crs="EPSG:4326", declared="geometry")
    return ColumnTraits(numeric=kind in _NUMBERS, declared=_DECLARED.get(kind, "text"))
