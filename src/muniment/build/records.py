"""The step from a spool to a table's records: the rows of the keys that differ from what stood before."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.build.compare import differing, vanished
from muniment.build.spool import Spool
from muniment.model.clock import END_OF_TIME
from muniment.model.state import Counts, Part, Source
from muniment.resolve.live import tables_in_play
from muniment.store.blobs import Blobs
from muniment.store.tables import RECORDS, Shape, put_table
from muniment.support.columns import PART_ROWS, in_parts, whole
from muniment.support.engine import Database
from muniment.support.work import in_parallel

_HEAVY_CHURN = 0.5
"""Once the changes since the last full table pass this share of the records, a full table is cheaper to read."""


class Records(NamedTuple):
    """The rows that were stored, still in memory, and what a `Table` says of them."""

    rows: list[pa.Table]
    parts: tuple[Part, ...]
    full: bool
    counts: Counts
    vanished: str | None
    rejects: str | None


def write_records(
    blobs: Blobs, spool: Spool, earlier: Source, *, complete: bool, full: bool | None, also: Sequence[int] = ()
) -> Records:
    """Store a capture's rows, its rejects and, if it is `complete`, the keys that vanish with it.

    `full` says whether to keep every row or only those that changed. With None, the churn decides. The keys of
    the rows at the positions `also` count as changed.
    """
    shape = Shape(slots=range(len(earlier.definition.attributes)))
    everything = pa.concat_tables([shape.schema.remove(0).empty_table(), *spool.parts])
    keys = everything["key"]
    total = len(everything)
    ascending = pc.all(pc.less(keys[:-1], keys[1:]), min_count=0).as_py()
    if ascending:
        distinct, repeated = total, 0
    else:
        distinct, repeated = _count_keys(keys)

    rows = spool.parts
    gone = everything.select(["key"]).slice(0, 0)
    if not complete or not earlier.tables:
        full = True
    else:
        if full:
            moves = vanished(blobs, earlier, everything)
        else:
            moves = differing(blobs, earlier, everything, ascending=ascending, repeated=bool(repeated))
        gone = moves.filter(moves["gone"]).select(["key"]).sort_by("key")
        if full is None:
            full = len(moves) + _rows_since_full_table(earlier) > total * _HEAVY_CHURN
        if not full:
            moved = whole(moves["key"])
            if also:
                theirs = keys.filter(pc.is_in(everything["position"], pa.array(also, pa.int64())))
                moved = pa.concat_arrays([moved, whole(theirs)])
            changed = everything.filter(pc.is_in(keys, moved))
            rows = [part.combine_chunks() for part in in_parts([changed])]

    counts = Counts(
        records=total,
        keys=distinct,
        repeated=repeated,
        rejected=len(spool.rejects),
        filtered=spool.filtered,
        vanished=len(gone),
    )
    return Records(
        rows=rows,
        parts=tuple(in_parallel(lambda part: _put_part(blobs, part), rows)),
        full=full,
        counts=counts,
        vanished=_put_if_any(blobs, gone),
        rejects=_put_if_any(blobs, spool.rejects),
    )


def _rows_since_full_table(source: Source) -> int:
    of_changes = tables_in_play(source, END_OF_TIME)[1:]
    return sum(part.rows for t in of_changes for part in source.tables[t].parts)


def _put_if_any(blobs: Blobs, table: pa.Table) -> str | None:
    if not len(table):
        return None
    return put_table(blobs, table.combine_chunks())


def _count_keys(keys: pa.ChunkedArray) -> tuple[int, int]:
    """How many there are, and how many of those are repeated."""
    if len(keys) <= PART_ROWS:  # DuckDB takes longer to start than Arrow takes to count these
        times = pc.value_counts(keys).field("counts")
        return len(times), pc.greater(times, 1).true_count
    with Database() as db:
        counts = f"SELECT count(*) AS times FROM {db.name(pa.table({'key': keys}))} GROUP BY key"
        [(distinct, repeated)] = db.rows(f"SELECT count(*), count(*) FILTER (times > 1) FROM ({counts})")
    return distinct, repeated


def _put_part(blobs: Blobs, part: pa.Table) -> Part:
    raw = part.drop_columns(RECORDS.names)
    if not raw.num_columns:  # a Parquet file needs a column, and a source may map none
        raw = part.select(["position"])
    return Part(len(part), put_table(blobs, part.select(RECORDS.names)), put_table(blobs, raw))
