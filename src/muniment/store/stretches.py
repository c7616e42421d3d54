"""Where the rows of some tables are read from: each table's own blobs, or a merged copy of many small ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.state import Merged, Source


class Stretch(NamedTuple):
    """Neighbouring tables whose rows are all in one merged copy; or else one table, to be read from its own blobs."""

    tables: range
    merged: Merged | None = None

    def has(self, rows: pa.Table) -> pa.ChunkedArray:
        """For each row of its merged copy, whether it is of one of these tables."""
        return pc.and_(pc.greater_equal(rows["t"], self.tables.start), pc.less(rows["t"], self.tables.stop))

    def own(self, rows: pa.Table) -> pa.Table:
        """Those rows of its merged copy that are of these tables."""
        return rows.filter(self.has(rows))


def stretches(source: Source, tables: Sequence[int]) -> list[Stretch]:
    """These tables in their order, in as few stretches as the source's merged copies allow."""
    if not tables:
        return []
    wanted = range(tables[0], tables[-1] + 1)
    if len(wanted) == 1 or list(tables) != list(wanted):
        return [Stretch(range(t, t + 1)) for t in tables]
    found: list[Stretch] = []
    end = wanted.stop
    while end > wanted.start:
        merged = source.tables[end - 1].merged
        start = max(merged.first, wanted.start) if merged else end - 1
        found += reversed(list(_around_those_apart(range(start, end), merged)))
        end = start
    return found[::-1]


def _around_those_apart(tables: range, merged: Merged | None) -> Iterator[Stretch]:
    start = tables.start
    for t in filter(tables.__contains__, merged.apart if merged else ()):
        if start < t:
            yield Stretch(range(start, t), merged)
        yield Stretch(range(t, t + 1))
        start = t + 1
    if start < tables.stop:
        yield Stretch(range(start, tables.stop), merged)
