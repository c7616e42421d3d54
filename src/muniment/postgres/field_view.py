"""The view beside a table that says, for every field of every row, which record and cells it came from."""

from typing import NamedTuple

from muniment.postgres.catalogue import OF_SLOTS, PUBLISHES
from muniment.postgres.connection import MARK, Connection, TableName
from muniment.postgres.kept import may_create
from muniment.support.sql import single_quoted

_COLUMNS = """jurisdiction text, entity text, our_field text, token text,
    source_key text, source_url text, fetched_at timestamptz, source_attr text, raw_value text"""

# Every name is qualified, since the table may have a column of any name.
_QUERY = """
    SELECT {jurisdiction}, {entity}, f.name, r.cells ->> (f.name || '_token'),
        own.record ->> 'source_key', own.record ->> 'source_url', (own.record ->> 'fetched_at')::timestamptz,
        a.name, own.record -> 'raw_source' ->> a.name
    FROM {table} t
    CROSS JOIN to_jsonb(t.*) r (cells)
    CROSS JOIN ({listing}) p (fields, attributes)
    CROSS JOIN unnest(p.fields) f (name)
    CROSS JOIN coalesce({record}, r.cells) own (record)
    LEFT JOIN jsonb_array_elements_text(p.attributes -> f.name -> (own.record ->> 'source_key')) a (name) ON true
    WHERE r.cells ->> (f.name || '_token') IS NOT NULL
        AND (jsonb_exists(own.record -> 'raw_source', a.name)
            OR jsonb_exists(p.attributes -> '{of_slots}' -> (own.record ->> 'source_key'), a.name) IS NOT TRUE)"""


class ViewParts(NamedTuple):
    """SQL for what differs between tables, whose rows are `t`."""

    jurisdiction: str
    entity: str
    listing: str
    """A query for one row: the names of the fields, and JSON of their attributes by field and then by source."""
    record: str
    """JSON of the record that supplies the field `f.name`, or NULL if that is the row's main one."""


def name_beside(table: TableName) -> TableName:
    """The view's name, whether or not it exists."""
    return table.beside(f"{table.name}_provenance")


def create(db: Connection, table: TableName) -> None:
    """For a published table. If this role may not make it, a later publish by the table's owner does."""
    if db.relation(name_beside(table)):
        return
    publishes = TableName(table.schema, PUBLISHES)
    listing = f"""SELECT fields, attributes FROM {publishes.sql}
        WHERE table_name = {single_quoted(table.name)} ORDER BY id DESC LIMIT 1"""
    put(db, table, ViewParts("t.jurisdiction", "t.entity", listing, "t.other_sources -> f.name"))


def put(db: Connection, table: TableName, parts: ViewParts) -> bool:
    """Make the view, or bring it up to date. Returns False if its name is taken, or this role may not."""
    view = name_beside(table)
    relation, present = db.relation(table), db.relation(view)
    assert relation
    is_taken = MARK not in present.comment if present else db.one("SELECT to_regprocedure($1)", f"{view.sql}()")
    body = _QUERY.format(table=table.sql, of_slots=OF_SLOTS, **parts._asdict())
    is_current = "SELECT EXISTS (SELECT FROM pg_proc WHERE oid = to_regprocedure($1) AND prosrc = $2)"
    if not is_taken and db.one(is_current, f"{view.sql}()", body):
        return True
    if is_taken or not may_create(db, view, relation):
        return False
    query = single_quoted(body)
    # Through a function, the view shows only what its reader may read of the table, and does not stop it being dropped.
    db.run(f"CREATE OR REPLACE FUNCTION {view.sql}() RETURNS TABLE ({_COLUMNS}) LANGUAGE sql STABLE AS {query}")
    if not present:
        db.run(f"CREATE VIEW {view.sql} AS SELECT * FROM {view.sql}()")
        db.run(f"COMMENT ON VIEW {view.sql} IS '{MARK}'")
    return True
