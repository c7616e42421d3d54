"""An export, read back as the text that was delivered."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa

from muniment.deliver.columns_of import as_canonical
from muniment.deliver.export import as_written
from muniment.deliver.typed import text_schema
from muniment.model.layout import ReadOptions
from muniment.model.names import find_column
from muniment.model.state import FieldDefinition
from muniment.read.protocol import GEOMETRY
from muniment.read.reading import Reading, open_reading
from muniment.support.columns import blanks, filled
from muniment.support.errors import InputError, suggest

_FIRST = 5


def reread(path: Path, fields: Sequence[FieldDefinition], scratch: Path) -> Iterator[pa.Table]:
    """Yield an export's rows as canonical text. A column that the file lacks is blank.

    Raises InputError if there is no such file, or if it is not an export.
    """
    schema = text_schema([field.name for field in fields])
    reading = _open(path, schema.names, scratch)
    indexes = {name: find_column((name,), reading.columns) for name in schema.names}
    # In a map layer, the first geometry field is the layer's own shape, and has lost its name.
    unnamed = [field.name for field in fields if field.type == "geometry" and indexes[field.name] is None]
    if unnamed:
        indexes[unnamed[0]] = find_column((GEOMETRY,), reading.columns)
    found = {name: reading.columns[index] for name, index in indexes.items() if index is not None}
    for name in ("jurisdiction", "entity"):
        if name not in found and reading.columns:
            raise InputError(f'{path.name} is not an export: it has no "{name}".', suggest(name, reading.columns))
    for batch in reading.batches(list(found.values())):
        given = map(as_written, batch.cells) if reading.reader.startswith("delimited") else batch.cells
        cells = dict.fromkeys(schema.names, blanks(len(batch.positions))) | dict(zip(found, given, strict=True))
        cells |= {field.name: as_canonical(cells[field.name], field) for field in fields}
        yield pa.table(cells, schema=schema)


def first_tokens(path: Path, fields: Sequence[str], scratch: Path) -> dict[str, list[str]]:
    """For each of these fields that has a column of tokens in an export, the first few of them."""
    reading = _open(path, text_schema(fields).names, scratch)
    indexes = {field: find_column((f"{field}_token",), reading.columns) for field in fields}
    columns = {field: reading.columns[index] for field, index in indexes.items() if index is not None}
    found: dict[str, list[str]] = {field: [] for field in columns}
    for batch in islice(reading.batches(list(columns.values())), 1):
        for field, cells in zip(columns, batch.cells, strict=True):
            found[field] = cells.filter(filled(cells))[:_FIRST].to_pylist()
    return found


def _open(path: Path, hints: Sequence[str], scratch: Path) -> Reading:
    if not path.is_file():
        raise InputError(f"There is no file {path}.", "Name a file that `muniment export` wrote.")
    return open_reading(path, path.name, ReadOptions(), hints, scratch)
