"""Which new column is a vanished one under another name. Its cells are better evidence than its name."""

import re
from collections import Counter
from collections.abc import Mapping
from difflib import SequenceMatcher
from pathlib import Path

import pyarrow as pa
from msgspec.structs import replace

from muniment.build.spool import make_spool
from muniment.model.captures import Capture
from muniment.model.names import fold, is_unnamed
from muniment.model.rules import MatchRule
from muniment.model.state import Source, Table
from muniment.store.blobs import Blobs
from muniment.store.tables import Shape, raw_name, read_part

_SAMPLE = 5_000
_LONG = 100
_ALIKE = 0.6


def new_names(
    blobs: Blobs, source: Source, capture: Capture, table: Table, before: Table, scratch: Path
) -> dict[str, str]:
    """For each mapped column of `before` that the capture's `table` lacks, its likely new name, if it has one."""
    gone = {name: slot for slot, name in enumerate(before.found) if name in before.header and not table.found[slot]}
    known = set(map(fold, before.header))
    new = [column for column in table.unmapped if fold(column) not in known]
    if any(map(is_unnamed, gone)):  # such a column is named after its place, so it is renamed by moving
        new += [column for column in table.unmapped if is_unnamed(column) and column not in new]
    if not (gone and new):
        return {}
    old_cells, new_cells = _cells_before(blobs, source, gone), _cells_now(blobs, source, capture, table, new, scratch)
    pairs = []
    for old in gone:
        place = before.header.index(old)
        for column in new:
            expected = len(new) == 1 or column in table.header[place : place + 1]
            pairs.append((_likeness(old, old_cells[old], column, new_cells[column], expected=expected), old, column))
    found: dict[str, str] = {}
    for likeness, old, column in sorted(pairs, reverse=True):
        if likeness and old not in found and column not in found.values():
            found[old] = column
    return found


def _cells_before(blobs: Blobs, source: Source, slots: Mapping[str, int]) -> dict[str, Counter[str]]:
    """From the last table that holds all of its capture's records, and has the column."""
    cells: dict[str, Counter[str]] = {name: Counter() for name in slots}
    for name, slot in slots.items():
        holding = [table for table in source.tables if table.full and table.parts and table.found[slot]]
        if holding:
            rows = read_part(blobs, source.definition, holding[-1], 0, 0, Shape(slots=[slot]))
            cells[name] = _sample(rows[raw_name(slot)])
    return cells


def _cells_now(
    blobs: Blobs, source: Source, capture: Capture, table: Table, columns: list[str], scratch: Path
) -> dict[str, Counter[str]]:
    """A table keeps only the mapped columns, so the capture is read again."""
    definition = replace(source.definition, attributes=tuple((column,) for column in columns))
    if definition.match.slots:  # a row is sampled once
        definition = replace(definition, match=MatchRule(definition.match.engine))
    parts = make_spool(blobs, definition, capture, scratch, recorded=table).parts
    return {column: _sample(parts[0][raw_name(slot)]) if parts else Counter() for slot, column in enumerate(columns)}


def _sample(column: pa.ChunkedArray) -> Counter[str]:
    cells = (cell.strip()[:_LONG] for cell in column[:_SAMPLE].to_pylist() if cell)
    return Counter(filter(None, cells))


def _likeness(old: str, old_cells: Counter[str], new: str, new_cells: Counter[str], *, expected: bool) -> float:
    """0 if the new column is not the old one. It is `expected` if it took the old one's place, or is the only one."""
    names = SequenceMatcher(None, fold(old), fold(new)).ratio()
    if not (old_cells and new_cells):
        return names if names >= _ALIKE and not old_cells else 0
    if _overlap(_forms(old_cells), _forms(new_cells)) < _ALIKE:
        return 0
    values = _overlap(old_cells, new_cells)
    # All the values may have changed, as a year's assessments do. Then the name or the place must speak for it.
    if values < _ALIKE and names < _ALIKE and not expected:
        return 0
    return 2 * values + names + expected / 4


def _forms(cells: Counter[str]) -> Counter[str]:
    """`15v1` and `16v2` have one form, and `03/14/2016` another."""
    forms = Counter[str]()
    for cell, count in cells.items():
        forms[_form(cell)] += count
    return forms


def _form(cell: str) -> str:
    if len(cell) >= _LONG:
        return "long"
    if re.fullmatch(r"-?\$?[\d,.]+", cell):
        return "9"
    return re.sub(r"[^\W\d]+(\W+[^\W\d]+)*", "a", re.sub(r"\d+", "9", cell))


def _overlap(one: Counter[str], other: Counter[str]) -> float:
    """From 0, for no cell in common, to 1, for the same cells in the same proportions."""
    common = one.keys() & other.keys()
    totals = one.total(), other.total()
    return sum(min(one[cell] / totals[0], other[cell] / totals[1]) for cell in common)
