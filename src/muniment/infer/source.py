"""All that `add` needs to know of a new source's first capture."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from muniment.acquire.offer import Offer
from muniment.infer import keys, kinds
from muniment.infer.personal import personal_columns
from muniment.infer.table import TextTable
from muniment.model.added import ColumnChoice
from muniment.model.captures import Capture
from muniment.model.layout import ReadOptions
from muniment.model.names import find_column
from muniment.read.members import files_of
from muniment.read.protocol import GEOMETRY
from muniment.read.reading import Reading, open_reading
from muniment.store.blobs import Blobs
from muniment.support.errors import InputError, suggest
from muniment.support.work import scratch


class Inferred(NamedTuple):
    key: list[str]
    columns: dict[str, ColumnChoice]


@contextmanager
def opened(blobs: Blobs, offer: Offer, options: ReadOptions, hints: Sequence[str]) -> Iterator[tuple[Reading, Path]]:
    """What is offered, read as a build would read it, and a scratch folder that lasts as long."""
    if offer.address is None:
        raise InputError(f"There is no file {offer.name}.", "Check the path.")
    capture = Capture(
        number=0,
        address=offer.address,
        name=offer.name,
        size=offer.size,
        collected="",
        acquirer="",
        run=0,
        listed=offer.listed,
        origin=offer.origin,
    )
    with scratch() as folder, files_of(blobs, capture, folder) as files:
        yield open_reading(files, offer.name, options, hints, folder), folder


def infer(
    blobs: Blobs,
    reading: Reading,
    folder: Path,
    key: Sequence[str] | None,
    neighbours: Collection[str] | None,
    *,
    text: bool,
) -> Inferred:
    """The key, if it is None; each column's type, unless `text`; and which columns are personal.

    See `choose_key` for `neighbours`.
    """
    key_columns = [_spelled_as_in(reading, column) for column in key or ()]
    table = TextTable.read(reading, folder)
    personal = personal_columns(table)
    if key is None:
        key_columns = [keys.choose_key(table, reading.name, neighbours, personal)]
        key = key_columns
    table = table.with_usable(key_columns)
    if text:
        columns = {name: kinds.as_published(table.column_traits[name]) for name in table.fields()}
    else:
        columns = kinds.choose_types(blobs, table, key_columns)
    for name in personal.intersection(columns):
        # A comment may quote a cell, and the project file is shared more widely than the store.
        columns[name] = columns[name]._replace(personal=True, comment=None, doubtful=False)
    return Inferred(list(key), columns)


def with_crs(columns: dict[str, ColumnChoice], crs: str | None) -> dict[str, ColumnChoice]:
    """With a coordinate system that the user gave, every column of shapes becomes a geometry in it."""
    if not crs:
        return columns
    shapes = [
        name for name, choice in columns.items() if "geometry" in (choice.type, choice.nearly) or name == GEOMETRY
    ]
    if not shapes:
        raise InputError("--crs is for shapes, and no column holds any.", "Leave it out.")
    return columns | dict.fromkeys(shapes, ColumnChoice("geometry", crs=crs))


def _spelled_as_in(reading: Reading, column: str) -> str:
    index = find_column((column,), reading.columns)
    if index is None:
        raise InputError(f'{reading.name} has no column "{column}".', suggest(column, reading.columns))
    return reading.columns[index]
