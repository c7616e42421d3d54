"""Which keys of a capture differ from what stood before it, as a table of `key` and whether it is `gone`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.clock import END_OF_TIME
from muniment.model.state import Source
from muniment.resolve.live import latest_rows, tables_in_play
from muniment.store.blobs import Blobs
from muniment.store.tables import Shape, get_table, raw_name, read_tables
from muniment.support.columns import in_parts, whole
from muniment.support.engine import Database
from muniment.support.sql import quoted
from muniment.support.work import in_order


def vanished(blobs: Blobs, earlier: Source, new: pa.Table) -> pa.Table:
    with Database() as db:
        old = latest_rows(db, blobs, earlier, Shape())
        return db.table(f"SELECT DISTINCT key, true AS gone FROM {old} ANTI JOIN {db.name(new)} USING (key)")


def differing(blobs: Blobs, earlier: Source, new: pa.Table, *, ascending: bool, repeated: bool) -> pa.Table:
    """`ascending` and `repeated` are of the new keys. The last of the earlier tables is of a complete capture."""
    shape = Shape(slots=range(len(earlier.definition.attributes)))
    columns = ["entity", "effective", "confidence", *map(raw_name, shape.slots)]
    new = new.set_column(new.schema.get_field_index("entity"), "entity", pc.coalesce(new["entity"], new["key"]))
    repeats = repeated or bool(earlier.tables[-1].counts.repeated)
    if ascending and len(new) and not repeats:
        return _by_search(blobs, earlier, shape, new, columns)
    with Database() as db:
        return db.table(_by_join(latest_rows(db, blobs, earlier, shape), db.name(new), columns, repeats))


def _by_search(blobs: Blobs, earlier: Source, shape: Shape, new: pa.Table, columns: list[str]) -> pa.Table:
    """Most rolls are in key order. Then an old row finds its successor with no hash table, which is quicker."""
    keys, tables = whole(new["key"]), tables_in_play(earlier, END_OF_TIME)

    def places(wanted: pa.ChunkedArray) -> tuple[pa.Array, pa.Array]:
        at = pc.min_element_wise(pc.search_sorted(keys, whole(wanted)).cast(pa.int64()), len(keys) - 1)
        return at, pc.equal(keys.take(at), whole(wanted))

    def compare(old: pa.Table) -> tuple[pa.Table, pa.Table]:
        at, found = places(old["key"])
        low, high = (end.as_py() for end in pc.min_max(at).values())
        near, alike = new.select(columns).slice(low, high - low + 1).take(pc.subtract(at, low)), found
        for name in columns:
            was, now = old[name], near[name]
            alike = pc.and_(alike, pc.coalesce(pc.equal(was, now), pc.and_(was.is_null(), now.is_null())))
        met = pa.table({"at": at, "t": old["t"], "alike": alike})
        return met.filter(found), old.select(["key", "t"]).filter(pc.invert(found))

    # For each new row, the last table that has its key, and whether that says the same.
    last, same = np.full(len(keys), -1), np.zeros(len(keys), bool)
    gone = shape.schema.empty_table().select(["key", "t"])
    for met, lacking in in_order(compare, in_parts(read_tables(blobs, earlier, dict.fromkeys(tables), shape))):
        at, t, alike = (column.to_numpy() for column in met.columns)
        last[at], same[at], gone = t, alike, pa.concat_tables([gone, lacking])
    for t in tables:
        if address := earlier.tables[t].vanished:
            ended = get_table(blobs, address)["key"]
            back = pc.filter(*places(ended)).to_numpy()
            same[back[last[back] < t]] = False
            gone = gone.filter(pc.or_(pc.greater_equal(gone["t"], t), pc.invert(pc.is_in(gone["key"], whole(ended)))))
    sides = (keys.filter(pa.array(~same)), False), (pc.unique(gone["key"]), True)
    return pa.concat_tables(pa.table({"key": own, "gone": pa.repeat(flag, len(own))}) for own, flag in sides)


def _repeated(rows: str) -> str:
    return f"SELECT key FROM {rows} GROUP BY key HAVING count(*) > 1"


def _by_join(old: str, new: str, names: list[str], repeats: bool) -> str:
    """The rows of a repeated key are compared as a multiset."""
    columns = list(map(quoted, names))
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
