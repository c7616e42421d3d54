"""Which rows of a source's tables stand, as SQL. `resolve.records` answers the same question for a few keys.

A row is due from its own effective date, or else from its capture's. On a given day:

- A key's rows come from the last table that has a due row for it, or in which it vanished.
- A table of `updates` does not replace rows that are dated later than its own.
- If that table's undated rows are not yet due, the undated rows that had been published by the day stand in for them.
  So it makes no difference whether a later capture was stored whole or only confirmed them.
"""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.clock import END_OF_TIME
from muniment.model.state import Source
from muniment.store.blobs import Blobs
from muniment.store.tables import Filter, Shape, read_tables, vanished_keys
from muniment.support.columns import whole
from muniment.support.engine import Database
from muniment.support.sql import literal, pick

_MOVES = pa.schema([("t", pa.int64()), ("key", pa.string()), ("effective", pa.string()), ("gone", pa.bool_())])
_WORTH_SIFTING = 10_000
_STANDS = "t = chosen OR (t = undated_from AND effective IS NULL)"


def tables_in_play(source: Source, as_of: str) -> range:
    """The indexes of the tables that could have a row that stands on a day."""
    if source.definition.match.effective and as_of != END_OF_TIME:
        return range(len(source.tables))
    end = len(source.tables) if as_of == END_OF_TIME else sum(date <= as_of for date in source.dates)
    return range(source.fresh_start(end), end)


def stored_rows(
    db: Database, blobs: Blobs, source: Source, tables: Sequence[int], shape: Shape, where: Filter | None = None
) -> str:
    """Every row of these tables, whether or not it stands."""
    return db.stream(shape.schema, lambda: read_tables(blobs, source, dict.fromkeys(tables, where), shape))


def latest_rows(db: Database, blobs: Blobs, source: Source, shape: Shape, where: Filter | None = None) -> str:
    """The rows that were last published for each key, whatever their dates. A new capture is compared with these."""
    return _of_last_tables(db, blobs, source, shape, END_OF_TIME, where)


def live_rows(db: Database, blobs: Blobs, source: Source, shape: Shape, as_of: str, where: Filter | None = None) -> str:
    """The rows that stand. Their `date` is the record's effective date, or else that of its latest confirmation."""
    if not _dates_reorder_tables(source, as_of):
        return _of_last_tables(db, blobs, source, shape, as_of, where)
    rows = _due_rows(db, blobs, source, shape, as_of, where)
    return f"""(SELECT * EXCLUDE (chosen, undated_from) FROM {rows}
        JOIN ({_chosen_tables(db, blobs, source, as_of)}) USING (key) WHERE {_STANDS})"""


def ended_rows(
    db: Database, blobs: Blobs, source: Source, shape: Shape, as_of: str, where: Filter | None = None
) -> str:
    """The rows published by that day whose date has come, and which others have replaced. `date` is each one's own."""
    source = source.until(as_of)
    date = f"coalesce(effective, {_capture_date(source)})"
    return f"""(SELECT * EXCLUDE (chosen, undated_from), {date} AS date
        FROM {stored_rows(db, blobs, source, range(len(source.tables)), shape, where)}
        JOIN ({_chosen_tables(db, blobs, source, as_of)}) USING (key)
        WHERE t <> chosen AND {_is_due(source, as_of)})"""


def _capture_date(source: Source, tables: range | None = None) -> str:
    """For rows of any table, or only of these. DuckDB splits one text much faster than it parses a long list."""
    if tables is None:
        tables = range(len(source.tables))
    dates = source.dates[tables.start : tables.stop]
    if len(set(dates)) < 2:
        return pick(dates, "t")
    return f"string_split({literal(' '.join(dates))}, ' ')[t - {tables.start} + 1]"


def _is_due(source: Source, as_of: str, tables: range | None = None) -> str:
    return f"coalesce(effective, {_capture_date(source, tables)}) <= {literal(as_of)}"


def _row_date(source: Source, as_of: str, tables: range | None = None) -> str:
    confirmed = literal(source.last_confirmation(as_of))
    return f"coalesce(effective, greatest({_capture_date(source, tables)}, {confirmed}))"


def _due_rows(db: Database, blobs: Blobs, source: Source, shape: Shape, as_of: str, where: Filter | None) -> str:
    tables = range(len(source.tables))
    rows = stored_rows(db, blobs, source, tables, shape, where)
    return f"(SELECT *, {_row_date(source, as_of)} AS date FROM {rows} WHERE {_is_due(source, as_of)})"


def _dates_reorder_tables(source: Source, as_of: str) -> bool:
    """Whether anything but a key's last due table could give its rows."""
    definition, tables = source.definition, range(len(source.tables))
    if definition.selection == 1 or not definition.match.effective or len(tables) < 2:
        return False
    return any(source.yields_to_later_dates(t) or source.capture_of(t).date > as_of for t in tables)


def _of_last_tables(db: Database, blobs: Blobs, source: Source, shape: Shape, as_of: str, where: Filter | None) -> str:
    tables = tables_in_play(source, as_of)
    due = _is_due(source, as_of, tables)
    rows = db.stream(shape.schema, lambda: _candidates(blobs, source, tables, shape, where))
    if len(tables) > 1:
        latest = f"SELECT key, max(t) AS latest FROM {mentions(db, blobs, source, tables[1:])} WHERE {due} GROUP BY key"
        rows = (
            f"(SELECT * EXCLUDE (latest) FROM {rows} LEFT JOIN ({latest}) USING (key) WHERE t >= coalesce(latest, 0))"
        )
    return f"(SELECT *, {_row_date(source, as_of, tables)} AS date FROM {rows} WHERE {due})"


def _chosen_tables(db: Database, blobs: Blobs, source: Source, as_of: str) -> str:
    """For each `key`, the table that is `chosen`, and any that its undated rows come from instead."""
    tables, due = range(len(source.tables)), _is_due(source, as_of)
    replacing = [t for t in tables if not source.yields_to_later_dates(t)]
    by_table = f"""SELECT key, t, max(if(gone, '', {_row_date(source, as_of)})) FILTER ({due}) AS date,
        bool_or(NOT {due} AND effective IS NULL) AS undated_wait
        FROM {mentions(db, blobs, source, tables)} GROUP BY key, t"""
    # Dates compete only among the tables since the last one that replaced whatever came before it.
    fresh_start = "-1"
    if replacing:
        fresh_start = f"""max(if(date IS NOT NULL AND t IN {replacing}, t, -1)) OVER (PARTITION BY key ORDER BY t)"""
    among_due = "FILTER (date IS NOT NULL)"
    last_published = f"max(t) FILTER ({_capture_date(source)} <= {literal(as_of)})"
    return f"""SELECT key, arg_max(t, (fresh_start, date, t)) {among_due} AS chosen,
        if(arg_max(undated_wait, (fresh_start, date, t)) {among_due}, {last_published}, NULL) AS undated_from
        FROM (SELECT *, {fresh_start} AS fresh_start FROM ({by_table})) GROUP BY key"""


def mentions(db: Database, blobs: Blobs, source: Source, tables: Sequence[int]) -> str:
    """`t`, `key` and `effective` of each row of these tables, and of each key that is `gone` with one."""
    return db.stream(_MOVES, lambda: _moves(blobs, source, tables))


def _candidates(blobs: Blobs, source: Source, tables: range, shape: Shape, where: Filter | None) -> Iterator[pa.Table]:
    """When few rows are wanted, most of the cost is unpacking parts whose wanted rows have since been replaced."""
    wanted = dict.fromkeys(tables, where)
    large = [t for t in tables[:-1] if sum(part.rows for part in source.tables[t].parts) > _WORTH_SIFTING]
    if where and large and not source.definition.match.effective:
        replaced = pa.concat_tables([_MOVES.empty_table(), *_moves(blobs, source, tables[1:])])
        wanted |= {t: _without(where, replaced["key"].filter(pc.greater(replaced["t"], t))) for t in large}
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
    for rows in read_tables(blobs, source, dict.fromkeys(tables), Shape()):
        yield pa.table([rows["t"], rows["key"], rows["effective"], pa.repeat(False, len(rows))], schema=_MOVES)
    if gone := vanished_keys(blobs, source, tables):
        undated = pa.nulls(len(gone), pa.string())
        yield pa.table([gone["t"], gone["key"], undated, pa.repeat(True, len(gone))], schema=_MOVES)
