"""Which keys of a capture differ from what stood before it, as a table of `key` and whether it is `gone`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.clock import END_OF_TIME
from muniment.model.state import Source
from muniment.resolve.live import latest_rows, tables_in_play
from muniment.store.blobs import Blobs
from muniment.store.tables import Shape, raw_name, read_tables, vanished_keys
from muniment.support.columns import in_parts, whole
from muniment.support.engine import Database
from muniment.support.sql import quoted
from muniment.support.work import in_order


def vanished(blobs: Blobs, earlier: Source, new: pa.Table) -> pa.Table:
    """The keys that stood before and that `new` lacks."""
    with Database() as db:
        old = latest_rows(db, blobs, earlier, Shape())
        return db.table(f"SELECT DISTINCT key, true AS gone FROM {old} ANTI JOIN {db.name(new)} USING (key)")


def differing(blobs: Blobs, earlier: Source, new: pa.Table, *, ascending: bool, repeated: bool) -> pa.Table:
    """The keys that are new, changed or gone. The last of the earlier tables must be of a complete capture.

    `ascending` says that the new keys are in order, and `repeated` that some come more than once.
    """
    shape = Shape(slots=range(len(earlier.definition.attributes)))
    columns = ["entity", "effective", "confidence", *map(raw_name, shape.slots)]
    new = new.set_column(new.schema.get_field_index("entity"), "entity", pc.coalesce(new["entity"], new["key"]))
    repeats = repeated or bool(earlier.tables[-1].counts.repeated)
    if ascending and len(new) and not repeats:
        return _by_search(blobs, earlier, shape, new, columns)
    if len(new) and not repeats and not earlier.definition.traits.runs_rules:  # a join would hold all of its wide rows
        return _by_search(blobs, earlier, shape, new, columns, pc.sort_indices(new["key"]).cast(pa.int64()))
    with Database() as db:
        return db.table(_by_join(latest_rows(db, blobs, earlier, shape), db.name(new), columns, repeats))


def _by_search(
    blobs: Blobs, earlier: Source, shape: Shape, new: pa.Table, columns: list[str], order: pa.Array | None = None
) -> pa.Table:
    """Most rolls are in key order. Then an old row finds its successor with no hash table, which is quicker.

    For any other, `order` gives the indexes of its rows in that order.
    """
    keys = whole(new["key"] if order is None else new["key"].take(order))
    tables = tables_in_play(earlier, END_OF_TIME)

    # For each new row, the last table that has its key, and whether that says the same.
    last_table = np.full(len(keys), -1)
    same = np.zeros(len(keys), bool)
    gone = shape.schema.empty_table().select(["key", "t"])
    old_parts = in_parts(
        read_tables(blobs, earlier, dict.fromkeys(tables), shape), wide=not earlier.definition.traits.runs_rules
    )
    for met, lacking in in_order(lambda old: _compare(old, keys, new.select(columns), order), old_parts):
        at = met["at"].to_numpy()
        last_table[at] = met["t"].to_numpy()
        same[at] = met["alike"].to_numpy()
        gone = pa.concat_tables([gone, lacking])

    # A row no longer stood if its key vanished later. So that key is new if it is back, and does not go twice.
    if ended := vanished_keys(blobs, earlier, tables[1:]):
        ended = ended.group_by("key").aggregate([("t", "max")])
        at, found = _search(keys, whole(ended["key"]))
        back, ended_in = at.filter(found).to_numpy(), ended["t_max"].filter(found).to_numpy()
        same[back[last_table[back] < ended_in]] = False
        last_ending = ended["t_max"].take(pc.index_in(gone["key"], whole(ended["key"])))
        gone = gone.filter(pc.greater(gone["t"], pc.fill_null(last_ending, -1)))

    changed = keys.filter(pa.array(~same))
    return pa.concat_tables([_moves(changed, gone=False), _moves(pc.unique(gone["key"]), gone=True)])


def _search(keys: pa.Array, wanted: pa.Array) -> tuple[pa.Array, pa.Array]:
    """For each wanted key, the index at or next to which it belongs in the sorted `keys`, and whether it is there."""
    at = pc.min_element_wise(pc.search_sorted(keys, wanted).cast(pa.int64()), len(keys) - 1)
    return at, pc.equal(keys.take(at), wanted)


def _compare(old: pa.Table, keys: pa.Array, new: pa.Table, order: pa.Array | None) -> tuple[pa.Table, pa.Table]:
    """The old rows that have a successor, with where it is `at` and whether it is `alike`; and those that have none."""
    old_keys = whole(old["key"])
    start = _search(keys, old_keys[:1])[0][0].as_py()
    if order is None and keys.slice(start, len(old)).equals(old_keys):  # no key came or went here, so no row is moved
        at, found = pa.array(np.arange(start, start + len(old))), pa.repeat(True, len(old))
        successors = new.slice(start, len(old))
    else:
        at, found = _search(keys, old_keys)
        rows = at if order is None else order.take(at)
        low, high = (end.as_py() for end in pc.min_max(rows).values())
        successors = new.slice(low, high - low + 1).take(pc.subtract(rows, low))
    alike = found
    for name in new.column_names:
        was, now = old[name], successors[name]
        if not was.equals(now):
            both_null = pc.and_(was.is_null(), now.is_null())
            alike = pc.and_(alike, pc.coalesce(pc.equal(was, now), both_null))
    met = pa.table({"at": at, "t": old["t"], "alike": alike})
    return met.filter(found), old.select(["key", "t"]).filter(pc.invert(found))


def _moves(keys: pa.Array, *, gone: bool) -> pa.Table:
    return pa.table({"key": keys, "gone": pa.repeat(gone, len(keys))})


def _repeated(rows: str) -> str:
    return f"SELECT key FROM {rows} GROUP BY key HAVING count(*) > 1"


def _by_join(old: str, new: str, names: list[str], repeats: bool) -> str:
    """SQL for the keys that differ, whatever their order."""
    columns = [quoted(name) for name in names]
    if not repeats:
        return _row_against_row(old, new, columns)
    several = f"({_repeated(old)} UNION {_repeated(new)})"
    lone_old, lone_new = (f"(SELECT * FROM {side} ANTI JOIN {several} USING (key))" for side in (old, new))
    return f"{_row_against_row(lone_old, lone_new, columns)} UNION ALL {_as_multisets(old, new, several, columns)}"


def _row_against_row(old: str, new: str, columns: list[str]) -> str:
    differ = " OR ".join(f"a.{column} IS DISTINCT FROM b.{column}" for column in columns)
    return f"SELECT key, b.position IS NULL AS gone FROM {old} a FULL JOIN {new} b USING (key) WHERE {differ}"


def _as_multisets(old: str, new: str, keys: str, columns: list[str]) -> str:
    """An old row counts -1 and a new one +1. A key is unchanged if each of its distinct rows adds up to 0."""
    listed = ", ".join(columns)
    signed = " UNION ALL ".join(
        f"SELECT key, {listed}, {sign} AS sign FROM {side} SEMI JOIN {keys} USING (key)"
        for side, sign in ((old, -1), (new, 1))
    )
    balances = f"SELECT key, sum(sign) AS balance, max(sign) AS sign FROM ({signed}) GROUP BY key, {listed}"
    return f"SELECT key, max(sign) < 0 FROM ({balances}) GROUP BY key HAVING bool_or(balance <> 0)"
