"""JSON records as columns. Nested attributes are named by dotted path, and numbers are kept as written."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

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


def sheet_of(layout: Layout, records: Iterable[Record], hints: Sequence[str], crs: str | None = None) -> Sheet:
    """A column for each attribute that any record has. `crs` is the system of any GeoJSON shapes among them."""
    # Items of a list become columns only on request: a geometry would make thousands.
    indexed = [hint for hint in dict.fromkeys(hints) if re.search(r"\.[0-9]+(\.|$)", hint)]
    flattener = _Flattener(indexed)
    remaining = iter(records)
    chunks = []
    while some := list(islice(remaining, _BATCH_ROWS)):
        flat = [flattener.record(record) for _, record in some]
        positions = pa.array([position for position, _ in some], pa.int64())
        cells = {name: texts([row.get(name, "") for row, _ in flat]) for name in flattener.columns()}
        faults = texts(fault for _, fault in flat)
        chunks.append((positions, cells, faults))
    columns = flattener.columns()

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        for positions, cells, faults in chunks:
            yield Batch(positions, [cells.get(columns[index], blanks(len(positions))) for index in wanted], faults)

    column_traits = {index: flattener.traits(name, crs) for index, name in enumerate(columns)}
    return Sheet(layout, columns, batches, column_traits, virtual=flattener.virtual)


class _Flattener:
    def __init__(self, indexed: Sequence[str]) -> None:
        self._indexed = [fold(hint) + "." for hint in indexed]
        self._names: dict[str, None] = {}
        self._fault: str | None = None
        self._items: dict[str, None] = {}
        self._shapes: dict[str, None] = {}
        self._numeric: set[str] = set()
        self._not_text: set[str] = set()

    @property
    def virtual(self) -> int:
        return len(self.columns()) - len(self._names)

    def traits(self, name: str, crs: str | None) -> ColumnTraits:
        if name in self._shapes:
            return shapes_in(crs)
        return ColumnTraits(numeric=name in self._numeric, quoted=name not in self._not_text)

    def columns(self) -> list[str]:
        if len(self._names) > MAX_COLUMNS:
            problem = f"its records have more than the limit of {MAX_COLUMNS:,} different attributes."
            raise UnreadableError(problem, "Records must be objects in a list, or one object on each line.")
        return list(self._names | self._items | self._shapes)

    def record(self, record: object) -> tuple[dict[str, str], str | None]:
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
            self._not_text.add(path)
            if isinstance(value, msgspec.Raw) and "." in text:
                self._numeric.add(path)
        names[path] = None
        cells[path] = text
