"""The step from a spool to a table's records: the rows of the keys that differ from what stood before."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.build.spool import Spool
from muniment.columns import in_parts, whole
from muniment.engine import Database
from muniment.model.clock import END_OF_TIME
from muniment.model.state import Counts, Part, Source
from muniment.resolve.live import live_rows, tables_in_play
from muniment.sql import quoted
from muniment.store.blobs import Blobs
from muniment.store.tables import RECORDS, Shape, put_table, raw_name
from muniment.work import in_parallel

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
    total, (keys, repeated) = len(everything), _count_keys(everything["key"])
    rows, gone = spool.parts, None
    if complete and earlier.tables:
        with Database() as db:
            new, old = db.name(everything), live_rows(db, blobs, earlier, Shape() if full else shape)
            repeats = bool(repeated or earlier.tables[-1].counts.repeated)
            moves = db.table(_vanished(old, new) if full else _moves(old, new, shape, repeats))
            gone = moves.filter(moves["gone"]).select(["key"]).sort_by("key")
            deltas = (earlier.tables[t] for t in tables_in_play(earlier, END_OF_TIME)[1:])
            churn = len(moves) + sum(part.rows for table in deltas for part in table.parts)
            if full is False or (full is None and churn <= total * _HEAVY_CHURN):
                changed = everything.filter(pc.is_in(everything["key"], whole(moves["key"])))
                rows = [part.combine_chunks() for part in in_parts([changed])]
    return Records(
        rows,
        tuple(in_parallel(lambda part: _put_part(blobs, part), rows)),
        rows is spool.parts,
        Counts(total, keys, repeated, len(spool.rejects), spool.filtered, len(gone or ())),
        put_table(blobs, gone.combine_chunks()) if gone else None,
        put_table(blobs, spool.rejects.combine_chunks()) if len(spool.rejects) else None,
    )


def _count_keys(keys: pa.ChunkedArray) -> tuple[int, int]:
    """How many there are, and how many of those are repeated. Most rolls are in key order, which settles it."""
    if pc.all(pc.less(keys[:-1], keys[1:]), min_count=0).as_py():
        return len(keys), 0
    with Database() as db:
        counts = f"SELECT count(*) AS times FROM {db.name(pa.table({'key': keys}))} GROUP BY key"
        [(distinct, repeated)] = db.rows(f"SELECT count(*), count(*) FILTER (times > 1) FROM ({counts})")
    return distinct, repeated


def _put_part(blobs: Blobs, part: pa.Table) -> Part:
    # A Parquet file needs a column, and a source may map none.
    raw = part.drop_columns(RECORDS.names) if part.num_columns > len(RECORDS) else part.select(["position"])
    return Part(len(part), put_table(blobs, part.select(RECORDS.names)), put_table(blobs, raw))


def _repeated(rows: str) -> str:
    return f"SELECT key FROM {rows} GROUP BY key HAVING count(*) > 1"


def _vanished(old: str, new: str) -> str:
    return f"SELECT DISTINCT key, true AS gone FROM {old} ANTI JOIN {new} USING (key)"


def _moves(old: str, new: str, shape: Shape, repeats: bool) -> str:
    """Each key whose rows differ, and whether it is gone. The rows of a repeated key are compared as a multiset."""
    columns = ["entity", "effective", "confidence", *(quoted(raw_name(slot)) for slot in shape.slots)]
    new = f"(SELECT * REPLACE (coalesce(entity, key) AS entity) FROM {new})"
    several = f"({_repeated(old)} UNION {_repeated(new)})"
    before, after = (
        f"(SELECT * FROM {side} ANTI JOIN {several} USING (key))" if repeats else side for side in (old, new)
    )
    differ = " OR ".join(f"a.{column} IS DISTINCT FROM b.{column}" for column in columns)
    single = f"SELECT key, b.position IS NULL AS gone FROM {before} a FULL JOIN {after} b USING (key) WHERE {differ}"
    if not repeats:
        return single
    listed = ", ".join(columns)
    signed = " UNION ALL ".join(
        f"SELECT key, {listed}, {sign} AS sign FROM {side} SEMI JOIN {several} USING (key)"
        for side, sign in ((old, -1), (new, 1))
    )
    balances = f"SELECT key, sum(sign) AS balance, max(sign) AS sign FROM ({signed}) GROUP BY key, {listed}"
    return f"{single} UNION ALL SELECT key, max(sign) < 0 FROM ({balances}) GROUP BY key HAVING bool_or(balance <> 0)"
