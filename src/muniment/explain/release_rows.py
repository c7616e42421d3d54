"""The records of two releases, paired by key, as SQL.

A cell is compared as one text: "" if it is blank, "=" and its value, or "!" and the JSON of its raw text and its reason
in quarantine. A key's rows are compared as a multiset, and each of its fields as the set of its cells, so the order of
rows never matters.
"""

import json
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from muniment.explain.releases import Loaded
from muniment.model.comparisons import Content
from muniment.model.state import Source, SourceDefinition
from muniment.resolve.live import latest_rows
from muniment.store.blobs import Blobs
from muniment.store.tables import REJECTS, Shape, get_table, raw_name
from muniment.support.engine import Database
from muniment.support.sql import quoted

_CELLS_AT_ONCE = 3_000_000


def cells_of(definition: SourceDefinition) -> dict[str, str]:
    """For each field, and each setting that places a record, the expression of its cell."""
    cells = {}
    for setting in ("entity", "effective", "confidence"):
        if getattr(definition.match, setting):
            cells[f"({setting})"] = f"coalesce('=' || {setting}, '')"
    for field in definition.fields:
        value, reason = quoted(f"{field}.value"), quoted(f"{field}.reason")
        raw = ", ".join(f"trim({quoted(raw_name(slot))})" for slot in definition.quoted(field)) or "''"
        cells[field] = f"""CASE WHEN {reason} IS NOT NULL THEN '!' || json_array(concat_ws(', ', {raw}), {reason})
            WHEN {value} <> '' THEN '=' || {value} ELSE '' END"""
    return cells


def content_of(cell: str) -> Content:
    """Unpack a compared cell: its value or, after a `!`, its raw text and why that is in quarantine."""
    if cell.startswith("!"):
        raw, reason = json.loads(cell[1:])
        return Content(raw=raw, reason=reason)
    return Content(value=cell[1:] or None)


def pair(db: Database, blobs: Blobs, source: Source, before: Loaded, after: Loaded) -> int:
    """Make the table `differing`, with a row for each key whose rows differ.

    It has `key` and `presence`, which is null if both releases have the key. For the Nth of `cells_of`, it has the
    lists `old_N` and `new_N` and the `kind_N` of change, all null where nothing changed.

    Returns how many keys were taken from a release earlier than `before`, which did not mention them.
    """
    cells = cells_of(source.definition)
    names = [f"cell_{n}" for n in range(len(cells))]
    selected = ", ".join(["key", *(f"{cell} AS {name}" for cell, name in zip(cells.values(), names, strict=True))])
    shape = Shape.whole(source.definition)._replace(origins=False)
    old, new = (f"(SELECT {selected} FROM {side.rows(db, shape)})" for side in (before, after))
    old_keys, new_keys = (f"(SELECT key FROM {side.rows(db, Shape())})" for side in (before, after))

    carried = 0
    if earlier := _still_speaking(source, before, after):
        db.rows(
            f"""CREATE TEMP TABLE carried AS SELECT {selected} FROM {latest_rows(db, blobs, earlier, shape)}
            SEMI JOIN {new_keys} USING (key) ANTI JOIN {old_keys} USING (key)"""
        )
        [(carried,)] = db.rows("SELECT count(DISTINCT key) FROM carried")
        old, old_keys = f"(FROM {old} UNION ALL FROM carried)", f"(FROM {old_keys} UNION ALL SELECT key FROM carried)"

    if carried or before.table.counts.repeated or after.table.counts.repeated:
        repeated = (f"SELECT key FROM {keys} GROUP BY key HAVING count(*) > 1" for keys in (old_keys, new_keys))
        db.rows(f"CREATE TEMP TABLE repeated AS {' UNION '.join(repeated)}")
        lone = (f"(FROM {rows} ANTI JOIN repeated USING (key))" for rows in (old, new))
        crowded = (f"(FROM {rows} SEMI JOIN repeated USING (key))" for rows in (old, new))
        paired = [_one_row_each(names, *lone), *_several_rows(db, names, *crowded)]
    else:
        paired = [_one_row_each(names, old, new)]

    lacking = "gone" if after.table.complete else "absent"
    presence = f"""CASE
        WHEN in_old AND in_new THEN NULL
        WHEN in_old AND key IN ({_set_aside(db, after)}) THEN 'into_quarantine'
        WHEN in_old THEN '{lacking}'
        WHEN key IN ({_set_aside(db, before)}) THEN 'out_of_quarantine'
        ELSE 'added' END AS presence"""
    columns = ", ".join(["*", presence, *map(_kind, range(len(names)))])
    db.rows(f"CREATE TEMP TABLE differing AS SELECT {columns} FROM {paired[0]}")
    for more in paired[1:]:
        db.rows(f"INSERT INTO differing BY NAME SELECT {columns} FROM {more}")
    return carried


def _still_speaking(source: Source, before: Loaded, after: Loaded) -> Source | None:
    """A release that is only a part leaves the other keys as earlier ones gave them. To `after`, those are not new."""
    if before.table.complete or before.capture.order >= after.capture.order:
        return None
    tables = tuple(table for table in source.tables if source.captures[table.capture].order < before.capture.order)
    return replace(source, tables=tables) if tables else None


def _set_aside(db: Database, side: Loaded) -> str:
    """The keys of its rows in quarantine."""
    rejects = get_table(side.blobs, side.table.rejects) if side.table.rejects else REJECTS.empty_table()
    return f"SELECT key FROM {db.name(rejects)}"


def _one_row_each(names: Sequence[str], old: str, new: str) -> str:
    columns = ["key", "a.key IS NOT NULL AS in_old", "b.key IS NOT NULL AS in_new"]
    differs = ["a.key IS DISTINCT FROM b.key"]
    for n, name in enumerate(names):
        differs.append(f"a.{name} <> b.{name}")
        columns.append(f"CASE WHEN b.key IS NULL OR a.{name} <> b.{name} THEN [a.{name}] END AS old_{n}")
        columns.append(f"CASE WHEN a.key IS NULL OR a.{name} <> b.{name} THEN [b.{name}] END AS new_{n}")
    return f"(SELECT {', '.join(columns)} FROM {old} a FULL JOIN {new} b USING (key) WHERE {' OR '.join(differs)})"


def _several_rows(db: Database, names: Sequence[str], old: str, new: str) -> Iterator[str]:
    """A query for each share of the keys. Lists that are being gathered cannot spill to disk."""
    db.rows(
        f"""CREATE TEMP TABLE crowded AS
        SELECT *, true AS is_old FROM {old} UNION ALL SELECT *, false FROM {new}"""
    )
    [(rows,)] = db.rows("SELECT count(*) FROM crowded")
    shares = rows * len(names) // _CELLS_AT_ONCE + 1
    row = f"[{', '.join(names)}]::VARCHAR[]"
    cells, sets = ["key", "olds IS NOT NULL AS in_old", "news IS NOT NULL AS in_new"], ["key", "in_old", "in_new"]
    columns = list(sets)
    for n in range(len(names)):
        differ = f"olds_{n} IS DISTINCT FROM news_{n}"
        for side in ("old", "new"):
            cells.append(f"[one[{n + 1}] FOR one IN {side}s] AS {side}s_{n}")
            # Making a set is most of the cost, and lists that are equal need none.
            sets.append(f"CASE WHEN {differ} THEN list_sort(list_distinct({side}s_{n})) END AS {side}s_{n}")
            columns.append(f"CASE WHEN {differ} THEN {side}s_{n} END AS {side}_{n}")
    for share in range(shares):
        query = f"""(SELECT key,
            list_sort(list({row}) FILTER (is_old)) AS olds, list_sort(list({row}) FILTER (NOT is_old)) AS news
            FROM crowded WHERE hash(key) % {shares} = {share} GROUP BY key HAVING olds IS DISTINCT FROM news)"""
        for step in (cells, sets, columns):
            query = f"(SELECT {', '.join(step)} FROM {query})"
        yield query


def _kind(n: int) -> str:
    # The lists are sorted, and "=" comes after "!", so the last cell tells whether any has a value.
    return f"""CASE
        WHEN old_{n} IS NULL OR new_{n} IS NULL THEN NULL
        WHEN NOT list_has_all(old_{n}, list_filter(new_{n}, lambda cell: cell ^@ '!')) THEN 'quarantined'
        WHEN new_{n}[-1] ^@ '=' AND NOT old_{n}[-1] ^@ '=' THEN 'filled'
        WHEN new_{n}[1] = '' AND NOT new_{n}[-1] ^@ '=' THEN 'blanked'
        ELSE 'altered' END AS kind_{n}"""
