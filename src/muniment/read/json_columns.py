"""JSON records as columns. Nested attributes are named by dotted path, and numbers are kept as written."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec
import pyarrow as pa

from muniment.model.layout import Layout
from muniment.model.names import fold
from muniment.read.crs_names import shapes_in
from muniment.read.header import MAX_COLUMNS
from muniment.read.json_text import MAX_DEPTH, Repeated, encoded
from muniment.read.protocol import Batch, ColumnTraits, Sheet
from muniment.support.columns import blanks, texts
from muniment.support.errors import UnreadableError

Record = tuple[int, object]
"""A position, and what was found there."""
_BATCH_ROWS = 32_768
_SHAPES = ("Point", "MultiPoint", "LineString", "MultiLineString", "Polygon", "MultiPolygon", "GeometryCollection")


class Chunk(NamedTuple):
    """Some records. A column that none of them has may be missing."""

    positions: pa.Array
    cells: dict[str, pa.Array]
    faults: pa.Array


def sheet_of(layout: Layout, records: Iterable[Record], hints: Sequence[str], crs: str | None = None) -> Sheet:
    """A column for each attribute that any record has. `crs` is the system of any GeoJSON shapes among them."""
    flattener = Flattener(hints)
    return flattener.sheet(layout, flattener.chunks(records), crs)


class Flattener:
    """Turns the records of one file into cells, and notes which columns they have."""

    def __init__(self, hints: Sequence[str]) -> None:
        # Items of a list become columns only on request: a geometry would make thousands.
        self._indexed = [fold(hint) + "." for hint in dict.fromkeys(hints) if re.search(r"\.[0-9]+(\.|$)", hint)]
        self._names: dict[str, None] = {}
        self._fault: str | None = None
        self._items: dict[str, None] = {}
        self._shapes: dict[str, None] = {}
        self._numeric: set[str] = set()
        self._not_text: set[str] = set()

    @property
    def takes_items(self) -> bool:
        """Whether the project asks for an item of a list."""
        return bool(self._indexed)

    def chunks(self, records: Iterable[Record]) -> list[Chunk]:
        """Any number of records, in chunks."""
        remaining, found = iter(records), []
        while some := list(islice(remaining, _BATCH_ROWS)):
            found.append(self.chunk(some))
        return found

    def chunk(self, records: Sequence[Record]) -> Chunk:
        """Raises UnreadableError if there are now too many columns, and RecursionError if a record is too deep."""
        flat = [self._record(record) for _, record in records]
        positions = pa.array([position for position, _ in records], pa.int64())
        cells = {name: texts([row.get(name, "") for row, _ in flat]) for name in self._columns()}
        return Chunk(positions, cells, texts(fault for _, fault in flat))

    def sheet(self, layout: Layout, chunks: Sequence[Chunk], crs: str | None) -> Sheet:
        """The table of all the file's chunks."""
        columns = self._columns()

        def batches(wanted: Sequence[int]) -> Iterator[Batch]:
            for positions, cells, faults in chunks:
                yield Batch(positions, [cells.get(columns[index], blanks(len(positions))) for index in wanted], faults)

        column_traits = {index: self._traits(name, crs) for index, name in enumerate(columns)}
        return Sheet(layout, columns, batches, column_traits, virtual=len(columns) - len(self._names))

    def note_bare(self, path: str, *, fraction: bool) -> None:
        """Note that a column has a value which is no text, and whether that is a number with a point."""
        self._not_text.add(path)
        if fraction:
            self._numeric.add(path)

    def _traits(self, name: str, crs: str | None) -> ColumnTraits:
        if name in self._shapes:
            return shapes_in(crs)
        return ColumnTraits(numeric=name in self._numeric, quoted=name not in self._not_text)

    def _columns(self) -> list[str]:
        if len(self._names) > MAX_COLUMNS:
            problem = f"its records have more than the limit of {MAX_COLUMNS:,} different attributes."
            raise UnreadableError(problem, "Records must be objects in a list, or one object on each line.")
        return list(self._names | self._items | self._shapes)

    def _record(self, record: object) -> tuple[dict[str, str], str | None]:
        if isinstance(record, json.JSONDecodeError):
            return {}, f"not valid JSON: {record.msg} at column {record.colno}"
        if not isinstance(record, dict):
            return {}, "not a JSON object"
        self._fault = None
        cells: dict[str, str] = {}
        self._walk(record, "", cells, self._names, 0)
        return cells, self._fault

    def _walk(self, value: object, path: str, cells: dict[str, str], names: dict[str, None], depth: int) -> None:
        if depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(value, dict):
            if isinstance(value, Repeated):
                self._fault = "an object gives the same key twice"
            for name, item in value.items():
                self._walk(item, f"{path}.{name}" if depth else name, cells, names, depth + 1)
            if depth and value.get("type") in _SHAPES and ("coordinates" in value or "geometries" in value):
                self._walk(encoded(value), path, cells, self._shapes, depth)
            return
        if isinstance(value, list) and self._indexed:
            for index, item in enumerate(value):
                if any(hint.startswith(fold(f"{path}.{index}.")) for hint in self._indexed):
                    self._walk(item, f"{path}.{index}", cells, self._items, depth + 1)
        try:
            if isinstance(value, str):
                text = value
            elif value is None:
                text = ""
            else:
                text = msgspec.json.encode(value).decode()
            (path + text).encode()
        except UnicodeEncodeError:
            self._fault = "a text holds half of a surrogate pair"
            return
        if path in cells:
            self._fault = f'two attributes have the path "{path}"'
        if text and text is not value:
            self.note_bare(path, fraction=isinstance(value, msgspec.Raw) and "." in text)
        names[path] = None
        cells[path] = text
