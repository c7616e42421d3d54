"""Which rows of a source's tables stand, as SQL. `resolve.records` answers the same question for a few entities.

A key stands as the last table in force for it left it. A table is in force for a key from the earliest effective date
of its rows for that key, or, if the key vanished with it, from its capture's date.
"""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from muniment.columns import whole
from muniment.engine import Database
from muniment.model.clock import END_OF_TIME
from muniment.model.state import Source
from muniment.sql import literal, pick
from muniment.store.blobs import Blobs
from muniment.store.tables import Filter, Shape, get_table, read_tables

_MOVES = pa.schema([("t", pa.int64()), ("key", pa.string()), ("effective", pa.string())])


def tables_in_play(source: Source, as_of: str) -> range:
    if source.definition.match.effective and as_of != END_OF_TIME:
        return range(len(source.tables))
    end = sum(source.capture_of(t).date <= as_of for t in range(len(source.tables)))
    return range(max((t for t in range(end) if source.tables[t].full and source.tables[t].complete), default=0), end)


def stored_rows(
    db: Database, blobs: Blobs, source: Source, tables: Sequence[int], shape: Shape, where: Filter | None = None
) -> str:
    return db.stream(shape.schema, lambda: read_tables(blobs, source, dict.fromkeys(tables, where), shape))


def live_rows(
    db: Database, blobs: Blobs, source: Source, shape: Shape, as_of: str = END_OF_TIME, where: Filter | None = None
) -> str:
    """The rows that stand. Their `date` is the record's effective date, or else that of its latest confirmation."""
    tables = tables_in_play(source, as_of)
    rows = db.stream(shape.schema, lambda: _candidates(blobs, source, tables, shape, where))
    date = pick([source.capture_of(t).date for t in range(len(source.tables))], "t")
    in_force = f"coalesce(effective, {date}) <= {literal(as_of)}"
    effective = f"coalesce(effective, greatest({date}, {literal(source.last_confirmation(as_of))}))"
    if len(tables) > 1:
        moves = db.stream(_MOVES, lambda: _moves(blobs, source, tables[1:]))
        latest = f"SELECT key, max(t) AS latest FROM {moves} WHERE {in_force} GROUP BY key"
        rows = (
            f"(SELECT * EXCLUDE (latest) FROM {rows} LEFT JOIN ({latest}) USING (key) WHERE t >= coalesce(latest, 0))"
        )
    return f"(SELECT *, {effective} AS date FROM {rows} WHERE {in_force})"


def ended_rows(
    db: Database, blobs: Blobs, source: Source, shape: Shape, as_of: str, where: Filter | None = None
) -> str:
    """The rows whose date has come, and whose key a later table speaks of. `date` is when each was stated."""
    tables = range(sum(source.capture_of(t).date <= as_of for t in range(len(source.tables))))
    moves = db.stream(_MOVES, lambda: _moves(blobs, source, tables[1:]))
    date = f"coalesce(effective, {pick([source.capture_of(t).date for t in range(len(source.tables))], 't')})"
    return f"""(SELECT * EXCLUDE (latest), {date} AS date
        FROM {stored_rows(db, blobs, source, tables[:-1], shape, where)}
        JOIN (SELECT key, max(t) AS latest FROM {moves} GROUP BY key) USING (key)
        WHERE t < latest AND {date} <= {literal(as_of)})"""


def _candidates(blobs: Blobs, source: Source, tables: range, shape: Shape, where: Filter | None) -> Iterator[pa.Table]:
    """When few rows are wanted, most of the cost is unpacking parts whose wanted rows have since been replaced."""
    wanted = dict.fromkeys(tables, where)
    if where and len(tables) > 1 and not source.definition.match.effective:
        replaced = pa.concat_tables([_MOVES.empty_table(), *_moves(blobs, source, tables[1:])])
        wanted = {t: _without(where, replaced["key"].filter(pc.greater(replaced["t"], t))) for t in tables}
    return read_tables(blobs, source, wanted, shape)


def _without(where: Filter, keys: pa.ChunkedArray) -> Filter:
    def both(records: pa.Table) -> pa.Array:
        wanted = whole(where(records))
        if not wanted.true_count:
            return wanted
        own = whole(records["key"]).filter(wanted)
        later = pc.is_in(own, keys.filter(pc.is_in(keys, own)))  # so that only the few are hashed
        return pc.replace_with_mask(wanted, wanted, pc.invert(later))

    return both


def _moves(blobs: Blobs, source: Source, tables: Sequence[int]) -> Iterator[pa.Table]:
    for t in tables:
        table = source.tables[t]
        for part in table.parts:
            records = get_table(blobs, part.records, ["key", "effective"])
            yield pa.table([pa.repeat(t, len(records)), *records.columns], schema=_MOVES)
        if table.vanished:
            keys = get_table(blobs, table.vanished)["key"]
            yield pa.table([pa.repeat(t, len(keys)), keys, pa.nulls(len(keys), pa.string())], schema=_MOVES)
