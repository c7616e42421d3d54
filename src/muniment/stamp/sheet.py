"""A source's declarations in one run: rows in memory, written to the store a part at a time."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from muniment.columns import NO_TEXT, texts
from muniment.model import stamps
from muniment.store.blobs import Blobs
from muniment.store.tables import RECORDS, put_table

Row = list[Any]
"""The columns of RECORDS, the interim values, the place, each attribute's text, then each field's value and step."""
INTERIM = len(RECORDS)
RAW = INTERIM + 2
_PART_ROWS = 16_384


class Sheet:
    def __init__(self, blobs: Blobs, fields: dict[str, tuple[str, ...]]) -> None:
        self._blobs = blobs
        self.attributes = list(dict.fromkeys(name for names in fields.values() for name in names))
        self.raws = {field: [RAW + self.attributes.index(name) for name in names] for field, names in fields.items()}
        self.values = {field: RAW + len(self.attributes) + 2 * n for n, field in enumerate(fields)}
        self.blank = [""] * 2 * len(fields)
        self.parts: list[str] = []
        self.records = 0
        self._rows: list[Row] = []
        self._holders: list[Callable[[], object]] = []
        self._due = _PART_ROWS

    def add(self, row: Row, holder: Callable[[], object]) -> None:
        """A row can change for as long as its holder is alive, so it is written only after that, or at the end."""
        self.records += 1
        self._rows.append(row)
        self._holders.append(holder)
        if len(self._rows) >= self._due:
            pairs = [(row, holder, holder() is not None) for row, holder in zip(self._rows, self._holders, strict=True)]
            self._write([row for row, _, held in pairs if not held])
            self._rows = [row for row, _, held in pairs if held]
            self._holders = [holder for _, holder, held in pairs if held]
            self._due = 2 * len(self._rows) + _PART_ROWS

    def close(self) -> None:
        self._write(self._rows)
        self._rows, self._holders = [], []

    def _write(self, rows: list[Row]) -> None:
        for start in range(0, len(rows), _PART_ROWS):
            positions, *rest = zip(*rows[start : start + _PART_ROWS], strict=True)
            cells = [pa.array(positions, pa.int64()), *map(texts, rest)]
            columns = dict(zip([*RECORDS.names, *stamps.INTERIM, *stamps.PLACE], cells, strict=False))
            for field, at in self.values.items():
                raws, value = [cells[index] for index in self.raws[field]], cells[at]
                columns |= {stamps.raw_cell(field, n)[0]: raw for n, raw in enumerate(raws)}
                columns[stamps.value_cell(field)[0]] = (
                    pc.if_else(pc.equal(value, raws[-1]), NO_TEXT, value) if raws else value
                )
                columns[stamps.step_cell(field)[0]] = cells[at + 1]
            self.parts.append(put_table(self._blobs, pa.table(columns)))
