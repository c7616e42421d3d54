"""The step from a spool to a table's records: the rows of the keys that differ from what stood before."""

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
    rows: list[pa.Table]
    parts: tuple[Part, ...]
    full: bool
    counts: Counts
    vanished: str | None
    rejects: str | None


def write_records(blobs: Blobs, spool: Spool, earlier: Source, *, complete: bool, full: bool | None) -> Records:
    """`full` says whether to keep every row; with None, the churn decides."""
    shape = Shape(slots=range(len(earlier.definition.attributes)))
    everything = pa.concat_tables([shape.schema.remove(0).empty_table(), *spool.parts])
    keys, total = everything["key"], len(everything)
    ascending = pc.all(pc.less(keys[:-1], keys[1:]), min_count=0).as_py()
    distinct, repeated = (total, 0) if ascending else _count_keys(keys)
    rows, gone = spool.parts, None
    if complete and earlier.tables:
        if full:
            moves = vanished(blobs, earlier, everything)
        else:
            moves = differing(blobs, earlier, everything, ascending=ascending, repeated=bool(repeated))
        gone = moves.filter(moves["gone"]).select(["key"]).sort_by("key")
        deltas = (earlier.tables[t] for t in tables_in_play(earlier, END_OF_TIME)[1:])
        churn = len(moves) + sum(part.rows for table in deltas for part in table.parts)
        if full is False or (full is None and churn <= total * _HEAVY_CHURN):
            changed = everything.filter(pc.is_in(keys, whole(moves["key"])))
            rows = [part.combine_chunks() for part in in_parts([changed])]
    return Records(
        rows,
        tuple(in_parallel(lambda part: _put_part(blobs, part), rows)),
        rows is spool.parts,
        Counts(total, distinct, repeated, len(spool.rejects), spool.filtered, len(gone or ())),
        put_table(blobs, gone.combine_chunks()) if gone else None,
        put_table(blobs, spool.rejects.combine_chunks()) if len(spool.rejects) else None,
    )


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
    # A Parquet file needs a column, and a source may map none.
    raw = part.drop_columns(RECORDS.names) if part.num_columns > len(RECORDS) else part.select(["position"])
    return Part(len(part), put_table(blobs, part.select(RECORDS.names)), put_table(blobs, raw))
