"""Tokens for a batch of rows that is in memory. `resolve.token_sql` makes the same ones inside a query."""

from binascii import hexlify
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model import tokens
from muniment.model.layout import TABLE_SPAN
from muniment.model.state import Mapping, Source
from muniment.resolve.competitors import Competitors
from muniment.resolve.kinds import kind_of
from muniment.resolve.kinds.base import Rows, encoded_columns, of_tables
from muniment.support.columns import filled, joined
from muniment.support.hashing import digests_of


class RowTokens:
    """The tokens of rows that compete. Their column `s` is the index of each one's source, or null."""

    def __init__(self, competitors: Competitors, rows: Rows) -> None:
        self._stating = competitors.stating
        self._size = len(rows["s"])
        self._by_source: dict[int, tuple[pa.Array, _RecordTokens]] = {}
        for s in pc.unique(rows["s"].drop_null()).to_pylist():
            is_own = pc.fill_null(pc.equal(rows["s"], s), False)
            own = rows
            if is_own.false_count:
                own = {name: column.filter(is_own) for name, column in rows.items()}
            self._by_source[s] = is_own, _RecordTokens(competitors.sources[s], own)

    def of(self, field: str) -> pa.Array:
        """The token of each row's claim. Null where a row has no value."""
        found = pa.nulls(self._size, pa.string())
        for s in self._by_source.keys() & self._stating[field]:
            is_own, records = self._by_source[s]
            if not is_own.false_count:
                return records.of(field)
            found = pc.replace_with_mask(found, is_own, records.of(field))
        return found


class _Origins(NamedTuple):
    """Where the claims of one field were first stated. Each column is null where a row has no value."""

    stored: pa.Array
    tables: pa.DictionaryArray
    locators: pa.Array
    """All of a token that comes before its digest."""


class _RecordTokens:
    """The tokens of some rows of one source. Each field's are made once, however many others are derived from it."""

    def __init__(self, source: Source, rows: Rows) -> None:
        self._source = source
        self._rows = rows
        self._key = joined(*encoded_columns([rows["key"]]))
        self._made: dict[str, pa.Array] = {}
        self._last: _Origins | None = None

    def of(self, field: str) -> pa.Array:
        if field not in self._made:
            inputs = [self.of(item.field) for item in self._source.definition.fields[field].rule.inputs]
            origins = self._origins(field)
            hashed = kind_of(self._source).hashed_texts(field, self._rows, self._key, origins.tables, inputs)
            self._made[field] = joined(origins.locators, _sha256(hashed))
        return self._made[field]

    def _origins(self, field: str) -> _Origins:
        """Most often they are those of the last field."""
        stored = self._rows[f"{field}.origin"]
        has_value = filled(self._rows[f"{field}.value"])
        if has_value.true_count < len(has_value):
            stored = pc.if_else(has_value, stored, None)
        if not (self._last and self._last.stored.equals(stored)):
            tables = pc.divide(stored, TABLE_SPAN)
            positions = pc.subtract(stored, pc.multiply(tables, TABLE_SPAN)).cast(pa.string())
            tables = pc.dictionary_encode(tables)
            start = of_tables(tables, lambda t: f"lin:{self._source.capture_of(t).prefix}-")
            self._last = _Origins(stored, tables, joined(start, positions, "-"))
        return self._last


def tokens_across(mapping: Mapping, values: pa.Array, inputs: Sequence[pa.Array]) -> pa.Array:
    """The tokens of values that are derived across records, given those of their inputs. Null where a value is."""
    context = tokens.derived_context(mapping.version, mapping.rule.field)
    locators = pc.replace_substring_regex(inputs[0], "[xc]?-[0-9a-f]{64}$", "", max_replacements=1)
    return joined(locators, "x-", _sha256(joined(context, *encoded_columns([values, *inputs]))))


def _sha256(column: pa.Array) -> pa.Array:
    """Each cell's hash, as hex digits."""
    cells = column.cast(pa.binary())
    if cells.null_count:
        cells = cells.drop_null()
    ends = pa.arange(0, 64 * len(cells) + 1, 64).cast(pa.int32())
    found = pa.StringArray.from_buffers(len(cells), ends.buffers()[1], pa.py_buffer(hexlify(digests_of(cells))))
    if column.null_count:
        return pc.replace_with_mask(pa.nulls(len(column), pa.string()), column.is_valid(), found)
    return found
