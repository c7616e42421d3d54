"""The records of erased entities that a worker's page has, although the worker did not declare them."""

import re
from bisect import bisect_right
from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from muniment.read.reading import Reading
from muniment.read.redacted import columns_to_copy
from muniment.support.columns import texts, trimmed

_SHORTEST_ID = 4
"""A shorter one may as well be a count or a code, unless it is in the column of ids."""


def skipped_rows(reading: Reading, ids: Collection[str], declared: Mapping[int, str]) -> dict[int, str]:
    """By position, the id in each row that has one of `ids` and no record. `declared` has the records' ids."""
    columns, wanted = columns_to_copy(reading), texts(ids)
    positions: list[int] = []
    hits: list[tuple[int, str, str]] = []
    id_columns: set[str] = set()
    for batch in reading.batches(columns):
        own = batch.positions.to_pylist()
        positions += own
        first = next((index for index, position in enumerate(own) if position in declared), None)
        for column, cells in zip(columns, map(trimmed, batch.cells), strict=True):
            if first is not None and cells[first].as_py() == declared[own[first]]:
                id_columns.add(column)
            for index in pc.indices_nonzero(pc.is_in(cells, wanted)).to_pylist():
                hits.append((own[index], column, cells[index].as_py()))
    if not hits:
        return {}
    taken = {positions[max(0, bisect_right(positions, line) - 1)] for line in declared}  # any line locates a record
    return {
        position: cell
        for position, column, cell in hits
        if position not in taken and (len(cell) >= _SHORTEST_ID or column in id_columns or not id_columns)
    }


def has_an_id(page: bytes, ids: Collection[str]) -> bool:
    """Whether one of the ids stands by itself anywhere in a page that no reader divides into records."""
    telling = [re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", name) for name in ids if len(name) >= _SHORTEST_ID]
    if not telling:
        return False
    text = pa.array([page.decode(errors="replace")], pa.large_string())
    return bool(pc.match_substring_regex(text, rf"(^|\W)({'|'.join(telling)})(\W|$)")[0].as_py())
