"""JSON Lines, a column at a time.

Most lines have only keys that earlier lines had. msgspec checks those and cuts out their values as written, with no
Python for each cell. Any other line goes through `json_columns.Flattener`, which also says what is wrong with it.
Invariant: a line gives the same cells either way.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.layout import Layout
from muniment.read.json_columns import Chunk, Flattener, Record
from muniment.read.json_text import decode_as_written, encoded, without_deepest_shapes
from muniment.read.protocol import Sheet
from muniment.support.columns import blanks, texts

SPACE = "\x1e \t\r\n"
"""With the record separator that starts each line of a JSON text sequence."""
_FIRST_LINES, _LINES = 100, 8_192
_ABSENT = b"\0"
"""Stands for the value of a key that a line lacks. No JSON holds it."""
_ESCAPED = re.compile(r'[\\"\x00-\x1f]')
_BARE, _FRACTION = re.compile(rb'\n[^"\0n]'), re.compile(rb"\n[-0-9]+\.")


def decode_line(text: str) -> object:
    """What a line holds, or the JSONDecodeError that says why it holds nothing."""
    try:
        try:
            return decode_as_written(text.removeprefix("\x1e"))
        except RecursionError:
            return decode_as_written(without_deepest_shapes(text.removeprefix("\x1e")))
    except json.JSONDecodeError as error:
        return error


def records_of(lines: Iterable[tuple[int, str]]) -> Iterator[Record]:
    """Of these numbered lines, what each holds that is not blank."""
    return ((number, decode_line(text)) for number, text in lines if text.strip(SPACE))


def sheet_of_lines(layout: Layout, lines: Iterator[str], hints: Sequence[str], crs: str) -> Sheet:
    """The same as `json_columns.sheet_of` gives for their records."""
    flattener = Flattener(hints)
    if flattener.takes_items:
        return flattener.sheet(layout, flattener.chunks(records_of(enumerate(lines, 1))), crs)
    reader, chunks, start = _LineReader(flattener), [], 1
    while some := list(islice(lines, _LINES if start > 1 else _FIRST_LINES)):
        chunks.append(reader.chunk(some, start))
        start += len(some)
    return flattener.sheet(layout, [chunk for chunk in chunks if len(chunk.positions)], crs)


class _UnusualError(Exception):
    """Some line of a block has what only the Flattener can judge."""


@dataclass
class _Key:
    """A key that sound lines have had. The whole line is the one with no path."""

    path: str | None = None
    has_column: bool = False
    members: dict[str, "_Key"] = field(default_factory=dict)
    """If it has held an object."""

    def struct(self) -> Any:
        """A type for objects that have no other keys than its members."""
        fields: list[tuple[str, Any, Any]] = []
        for index, key in enumerate(self.members.values()):
            if not key.members:
                fields.append((f"_{index}", msgspec.Raw, msgspec.Raw(_ABSENT)))
            elif key.has_column:
                fields.append((f"_{index}", key.struct() | None, msgspec.UNSET))
            else:
                fields.append((f"_{index}", key.struct(), msgspec.UNSET))
        names = {f"_{index}": name for index, name in enumerate(self.members)}
        return msgspec.defstruct("Known", fields, rename=names, forbid_unknown_fields=True, gc=False)


class _LineReader:
    def __init__(self, flattener: Flattener) -> None:
        self._flattener = flattener
        self._root = _Key()
        self._paths: set[str] = set()

    def chunk(self, lines: list[str], start: int) -> Chunk:
        """The records of some lines, of which the first has the number `start`."""
        decode = msgspec.json.Decoder(self._root.struct()).decode
        known, others = [], {}
        for number, line in enumerate(lines, start):
            try:
                known.append(decode(line))
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                others[number] = line
        quotes = "".join(lines).count('"') - "".join(others.values()).count('"')
        cells: dict[str, pa.Array] = {}
        try:
            # msgspec takes the last of a key that is given twice. The first one's quotes are then left over.
            if self._cut(self._root, known, cells) != quotes:
                raise _UnusualError
        except _UnusualError:
            return self._one_by_one(enumerate(lines, start))
        positions = pa.arange(start, start + len(lines))
        positions = positions.filter(pc.invert(pc.is_in(positions, pa.array(list(others), pa.int64()))))
        quick = Chunk(positions, cells, pa.nulls(len(known), pa.string()))
        return _merged(quick, self._one_by_one(others.items())) if others else quick

    def _one_by_one(self, lines: Iterable[tuple[int, str]]) -> Chunk:
        records = list(records_of(lines))
        chunk = self._flattener.chunk(records)
        for (_, record), fault in zip(records, chunk.faults.to_pylist(), strict=True):
            if isinstance(record, dict) and not fault:
                self._learn(self._root, record)
        return chunk

    def _learn(self, holder: _Key, record: dict[str, object]) -> None:
        """Note the keys of an object, other than those that could make a shape or give one path twice."""
        for name, value in record.items():
            if name not in holder.members:
                path = name if holder.path is None else f"{holder.path}.{name}"
                is_of_shape = holder.path is not None and name in ("coordinates", "geometries")
                if is_of_shape or path in self._paths or _ESCAPED.search(name) or value == {}:
                    continue
                self._paths.add(path)
                holder.members[name] = _Key(path)
            if isinstance(value, dict):
                self._learn(holder.members[name], value)
            else:
                holder.members[name].has_column = True

    def _cut(self, holder: _Key, objects: Sequence[Any], cells: dict[str, pa.Array]) -> int:
        """Put the columns of these objects in `cells`. Returns how many quotes their keys and values have."""
        quotes = 0
        columns = zip(*map(msgspec.structs.astuple, objects), strict=True)
        for key, values in zip(holder.members.values(), columns, strict=False):
            if key.members:
                empty = next((type(value)() for value in values if value), None)
                quotes += 2 * (len(values) - values.count(msgspec.UNSET))
                if empty:
                    quotes += self._cut(key, [value or empty for value in values], cells)
                continue
            written = b"\n" + b"\n".join(values)
            absent = written.count(_ABSENT)
            quotes += 2 * (len(values) - absent) + written.count(b'"')
            if absent < len(values):
                cells[str(key.path)] = self._column(key, written)
        return quotes

    def _column(self, key: _Key, written: bytes) -> pa.Array:
        """The cells of values as they were written, each of which follows a line end."""
        if not key.has_column or (b"{" in written and b"\n{" in written):
            raise _UnusualError
        if _BARE.search(written):
            self._flattener.note_bare(str(key.path), fraction=b"." in written and bool(_FRACTION.search(written)))
        if b"\\" in written or (b"[" in written and b"\n[" in written):
            try:
                return texts(list(map(_cell, written[1:].decode().split("\n"))))
            except (ValueError, RecursionError):  # such as half of a surrogate pair
                raise _UnusualError from None
        plain = written.replace(b"\nnull", b"\n").translate(None, b'"' + _ABSENT)
        return pc.split_pattern(pa.array([plain[1:]]), "\n").values.cast(pa.string())


def _cell(written: str) -> str:
    if written.startswith("["):
        return encoded(decode_as_written(written))
    if "\\" in written:
        return msgspec.json.decode(written, type=str)
    if written in ("null", "\0"):
        return ""
    return written.strip('"')


def _merged(one: Chunk, other: Chunk) -> Chunk:
    """The records of both, in the order of their lines."""
    positions = pa.concat_arrays([one.positions, other.positions])
    order = pc.sort_indices(positions)
    cells = {}
    for name in one.cells | other.cells:
        both = [chunk.cells.get(name, blanks(len(chunk.positions))) for chunk in (one, other)]
        cells[name] = pa.concat_arrays(both).take(order)
    return Chunk(positions.take(order), cells, pa.concat_arrays([one.faults, other.faults]).take(order))
