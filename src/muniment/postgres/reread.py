"""A table in the database, read back: its values and tokens, and how it differs from what was published."""

import json
from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from muniment.deliver.columns_of import as_canonical, as_ids
from muniment.deliver.typed import text_schema
from muniment.model.reports import Problem
from muniment.postgres.catalogue import Publish
from muniment.postgres.connection import Connection, Relation, TableName, as_text
from muniment.postgres.publish import types_in
from muniment.postgres.rows import KEY, Present, column_types, published_rows
from muniment.resolve.view import StoreView
from muniment.support.columns import blanks, trimmed, whole
from muniment.support.engine import Database
from muniment.support.sql import quoted

_LISTED = 100
_FETCHED = 10_000


def cell(db: Connection, relation: Relation, column: str) -> str:
    """SQL for a column of `t` as text that Muniment's types read."""
    name, kind = f"t.{quoted(column)}", relation.columns[column]
    gis = db.postgis() if kind in ("geometry", "geography") else None
    if gis:
        shape = f"{name}::{gis}.geometry"
        return f"""CASE WHEN {gis}.ST_SRID({shape}) IN (0, 4326) THEN {shape}
            ELSE {gis}.ST_Transform({shape}, 4326) END::text"""
    return as_text(name, kind)


def delivered_rows(
    db: Connection,
    table: TableName,
    relation: Relation,
    view: StoreView,
    place: tuple[str, str],
    columns: Mapping[str, str],
) -> Iterator[pa.Table]:
    """Yield a table's values and tokens, with the columns and the canonical text of an export.

    `place` is SQL for each row's jurisdiction and id, and `columns` gives each field's column.
    """
    schema = text_schema(list(columns))
    cells = list(place)
    for column in columns.values():
        for name in (column, f"{column}_token"):
            cells.append(cell(db, relation, name) if name in relation.columns else "NULL")
    for rows in db.copy_out(f"SELECT {', '.join(cells)} FROM {table.sql} t", schema):
        found = {name: pc.coalesce(whole(rows[name]), blanks(len(rows))) for name in schema.names}
        found |= {field: as_canonical(trimmed(found[field]), view.fields[field]) for field in columns}
        yield pa.table(found | {"entity": as_ids(found["entity"])}, schema=schema)


def edits(
    db: Connection, table: TableName, relation: Relation, view: StoreView, last: Publish
) -> tuple[int, list[Problem]]:
    """Compare the table with its last publish, of `view`. Returns how many rows differ, and the first differences."""
    types = types_in(relation, column_types(view, last.fields, postgis=True))
    altered = [name for name, kind in types.items() if relation.columns.get(name) != kind]
    if altered:
        count = db.one(f"SELECT count(*) FROM {table.sql}")
        problem = "it was dropped, renamed or given another type"
        return max(count, 1), [Problem(f"column {name}", problem) for name in altered]
    present = Present(db, table, types)
    schema = pa.schema([(name, pa.string()) for name in types])
    found: list[Problem] = []
    count = 0
    with Database() as local:
        lacking = local.stream(schema, lambda: published_rows(view, last.fields, types, last.personal, present.lacking))
        local.rows(f"CREATE TEMP TABLE expected AS FROM {lacking}")
        keys = local.name(present.unmatched())
        for batch in local.batches(f"FROM expected FULL JOIN {keys} USING (jurisdiction, entity) ORDER BY 1, 2"):
            for start in range(0, len(batch), _FETCHED):
                for problems in _compared(db, table, types, batch.slice(start, _FETCHED)):
                    if problems:
                        count += 1
                    found += problems[: _LISTED - len(found)]
    return count, found


def _compared(
    db: Connection, table: TableName, types: Mapping[str, str], expected: pa.Table
) -> Iterator[list[Problem]]:
    cells = ", ".join(as_text(f"t.{quoted(name)}", kind) for name, kind in types.items())
    query = f"""SELECT {cells} FROM {table.sql} t
        JOIN unnest($1::text[], $2::text[]) k (jurisdiction, entity) USING (jurisdiction, entity)"""
    actual = {row[:2]: row for row in db.run(query, *(expected[name].to_pylist() for name in KEY))}
    for row in zip(*(expected[name].to_pylist() for name in types), strict=True):
        entity, there = "/".join(row[:2]), actual.get(row[:2])
        if there is None:
            yield [Problem(entity, "its row was deleted")]
        elif row[-2:] == (None, None) and not any(row[2:]) and any(there[2:]):
            yield [Problem(entity, "its row, or every value in it, was added")]
        else:
            yield [
                Problem(f"{entity} {name}", f"it was published as {_shown(was)}, and is now {_shown(now)}")
                for (name, kind), was, now in zip(types.items(), row, there, strict=True)
                if _meaning(was, kind) != _meaning(now, kind)
            ]


def _meaning(text: str | None, kind: str) -> object:
    """PostgreSQL prints a very small double, or a rare escape in JSON, in its own way."""
    if text and kind == "double precision":
        return float(text)
    if text and kind == "jsonb":
        return json.loads(text)
    return text


def _shown(text: str | None) -> str:
    return "NULL" if text is None else f'"{text[:120]}"'
