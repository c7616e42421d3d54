"""JSON, JSON Lines and GeoJSON. Nested attributes are named by dotted path, and numbers are kept as written.

A position is the line in JSON Lines, and otherwise the record's place in its list, from 1.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TextIO

import msgspec
import pyarrow as pa

from muniment.columns import blanks, texts
from muniment.errors import UnreadableError, suggest
from muniment.model.layout import Layout, ReadOptions
from muniment.model.names import fold
from muniment.read.geojson import features_of
from muniment.read.header import MAX_COLUMNS
from muniment.read.json_text import MAX_DEPTH, TRUNCATION_FLAG, Repeated, decode_as_written, decode_document
from muniment.read.protocol import GEOMETRY, NUMBERS, Batch, Member, Nature, Sheet, choose
from muniment.read.text import detect_encoding, open_text

MAX_DOCUMENT = 2 << 30
_TOP = "."
_BATCH_ROWS = 32_768
_Record = tuple[int, object]


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    encoding = options.encoding or detect_encoding(member.path)
    try:
        with open_text(member.path, encoding) as file:
            by_line = options.counts == "line" if isinstance(options, Layout) else _has_lines(file)
        with open_text(member.path, encoding) as file:
            if by_line:
                return _sheet(Layout(encoding=encoding), _lines(file), hints)
            if member.path.stat().st_size > MAX_DOCUMENT:
                problem = f"it is larger than the limit of {MAX_DOCUMENT >> 30} GiB for one JSON document."
                raise UnreadableError(problem, "Save it as JSON Lines, which has no limit.")
            text = file.read()
            if found := features_of(text):
                sheet = _sheet(Layout(encoding=encoding, counts="feature"), enumerate(found.records, 1), hints)
                shapes = {index: Nature(crs=found.crs) for index, name in enumerate(sheet.columns) if name == GEOMETRY}
                return replace(sheet, natures={**sheet.natures, **shapes}, truncated=found.truncated)
            document = decode_document(text)
            layer, records = _find_records(document, options.layer, hints)
            sheet = _sheet(Layout(encoding=encoding, layer=layer, counts="feature"), enumerate(records, 1), hints)
            return replace(sheet, truncated=isinstance(document, dict) and document.get(TRUNCATION_FLAG) is True)
    except RecursionError:
        problem = f"it nests deeper than the limit of {MAX_DEPTH} levels."
        raise UnreadableError(problem, "Check that it is the right file.") from None


def _has_lines(file: TextIO) -> bool:
    start = list(islice(filter(str.strip, file), 3))
    whole_lines = [line for line in start if line.startswith("{") and isinstance(_line(line), dict)]
    if len(whole_lines) == 1 and start[0].startswith(("//", "#", "`")):
        return False  # one document under a comment or a code fence, which its error will name
    return len(start) > 1 and bool(whole_lines) and not start[0].lstrip().startswith("[") and start[0].strip() != "{"


def _line(text: str) -> object:
    try:
        return decode_as_written(text)
    except json.JSONDecodeError as error:
        return error


def _lines(file: TextIO) -> Iterator[_Record]:
    return ((number, _line(text)) for number, text in enumerate(file, 1) if text.strip())


def _find_records(document: object, layer: str | None, hints: Sequence[str]) -> tuple[str, list[Any]]:
    if isinstance(document, list):
        return _TOP, document
    lists = dict(_lists(document, "")) | {_TOP: [document]}
    if layer is None:
        shapes = {path: _sheet(Layout(), enumerate(items[:100]), hints).columns for path, items in lists.items()}
        wanted = {fold(hint) for hint in hints}
        if len(lists) > 1 and not wanted.intersection(map(fold, shapes[_TOP])):
            del shapes[_TOP]
        layer = choose(dict(shapes), hints, "layer")
    if layer not in lists:
        raise UnreadableError(f'it has no list of records at "{layer}".', suggest(layer, lists))
    return layer, lists[layer]


def _lists(value: object, path: str) -> Iterator[tuple[str, list[Any]]]:
    for name, item in value.items() if isinstance(value, dict) else ():
        if isinstance(item, list) and (not item or isinstance(item[0], dict)):
            yield path + name, item
        yield from _lists(item, f"{path}{name}.")


def _sheet(layout: Layout, records: Iterable[_Record], hints: Sequence[str]) -> Sheet:
    # Items of a list become columns only on request: a geometry would make thousands.
    indexed = [hint for hint in dict.fromkeys(hints) if re.search(r"\.[0-9]+(\.|$)", hint)]
    flattener, source, chunks = _Flattener(indexed), iter(records), []
    while some := list(islice(source, _BATCH_ROWS)):
        flat = [flattener.record(record) for _, record in some]
        cells = {name: texts([row.get(name, "") for row, _ in flat]) for name in flattener.columns()}
        chunks.append((pa.array([position for position, _ in some], pa.int64()), cells, texts(f for _, f in flat)))
    columns = flattener.columns()

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        for positions, cells, faults in chunks:
            yield Batch(positions, [cells.get(columns[index], blanks(len(positions))) for index in wanted], faults)

    numeric = {index: NUMBERS for index, name in enumerate(columns) if name in flattener.numeric}
    return Sheet(layout, columns, batches, numeric, virtual=len(flattener.items))


class _Flattener:
    def __init__(self, indexed: Sequence[str]) -> None:
        self._indexed = [fold(hint) + "." for hint in indexed]
        self._names: dict[str, None] = {}
        self._fault: str | None = None
        self.items: dict[str, None] = {}
        self.numeric: set[str] = set()

    def columns(self) -> list[str]:
        if len(self._names) > MAX_COLUMNS:
            problem = f"its records have more than the limit of {MAX_COLUMNS:,} different attributes."
            raise UnreadableError(problem, "Records must be objects in a list, or one object on each line.")
        return [*self._names, *self.items]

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
            return
        if isinstance(value, list) and self._indexed:
            for index, item in enumerate(value):
                if any(hint.startswith(fold(f"{path}.{index}.")) for hint in self._indexed):
                    self._walk(item, f"{path}.{index}", cells, self.items, depth + 1)
        try:
            text = value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()
            (path + text).encode()
        except UnicodeEncodeError:
            self._fault = "a text holds half of a surrogate pair"
            return
        if path in cells:
            self._fault = f'two attributes have the path "{path}"'
        if isinstance(value, msgspec.Raw) and "." in text:
            self.numeric.add(path)
        names[path] = None
        cells[path] = text
