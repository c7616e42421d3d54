"""The stored pages of a Socrata dataset. A row leaves out its nulls, so the columns are taken from the metadata."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from muniment.model.layout import Layout, ReadOptions
from muniment.model.rules import Type
from muniment.read.pages import decode, metadata_and_pages, page_batches, text_of
from muniment.read.protocol import Batch, Member, Nature, Sheet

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
    columns = [column for column in decode(path, _Metadata).columns if not column.field_name.startswith(":")]
    # The server's own row id may change when a dataset is replaced, so it is no part of what a record says.
    names = [*(column.field_name for column in columns), *[":id"] * (":id" in hints)]
    natures = {index: _nature(column.data_type_name) for index, column in enumerate(columns)}

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        def cells(page: Path) -> tuple[int, list[list[str]]]:
            rows = decode(page, list[dict[str, msgspec.Raw]])
            return len(rows), [[text_of(row.get(names[index])) for row in rows] for index in wanted]

        return page_batches(pages, cells)

    numbers = tuple(column.field_name for column in columns if column.data_type_name in _NUMBERS)
    return Sheet(
        Layout(counts="feature", paged=True, numbers=numbers), names, batches, natures, len(names) - len(columns)
    )


def _nature(kind: str) -> Nature:
    if kind in _SHAPES:
        return Nature(crs="EPSG:4326", declared="geometry")
    return Nature(numeric=kind in _NUMBERS, declared=_DECLARED.get(kind, "text"))
