"""The view beside a published table that says, for every field of every row, which record and cells it came from."""

from muniment.postgres.connection import MARK, Connection, TableName
from muniment.postgres.kept import may_create
from muniment.support.sql import single_quoted

OF_SLOTS = "(of slots)"
"""Among a publish's `attributes`: by source, the columns that a record has only if it is of their slot."""

_COLUMNS = """jurisdiction text, entity text, our_field text, token text,
    source_key text, source_url text, fetched_at timestamptz, source_attr text, raw_value text"""

# Every name is qualified, since the table may have a column of any name.
_QUERY = """
    SELECT t.jurisdiction, t.entity, f.name, r.cells ->> (f.name || '_token'),
        own.record ->> 'source_key', own.record ->> 'source_url', (own.record ->> 'fetched_at')::timestamptz,
        a.name, own.record -> 'raw_source' ->> a.name
    FROM {table} t
    CROSS JOIN to_jsonb(t.*) r (cells)
    CROSS JOIN (SELECT fields, attributes FROM {publishes} WHERE table_name = {name} ORDER BY id DESC LIMIT 1) p
    CROSS JOIN unnest(p.fields) f (name)
    CROSS JOIN coalesce(t.other_sources -> f.name, r.cells) own (record)
    LEFT JOIN jsonb_array_elements_text(p.attributes -> f.name -> (own.record ->> 'source_key')) a (name) ON true
    WHERE r.cells ->> (f.name || '_token') IS NOT NULL
        AND (jsonb_exists(own.record -> 'raw_source', a.name)
            OR jsonb_exists(p.attributes -> '{of_slots}' -> (own.record ->> 'source_key'), a.name) IS NOT TRUE)"""


def create(db: Connection, table: TableName) -> None:
    """Make it, unless its name is taken or this role may not. A later publish by the table's owner then does."""
    view = table.beside(f"{table.name}_provenance")
    relation = db.relation(table)
    assert relation
    is_taken = db.relation(view) or db.one("SELECT to_regprocedure($1)", f"{view.sql}()")
    if is_taken or not may_create(db, view, relation):
        return
    publishes = TableName(table.schema, "muniment_publishes")
    query = _QUERY.format(table=table.sql, publishes=publishes.sql, name=single_quoted(table.name), of_slots=OF_SLOTS)
    # Through a function, the view shows only what its reader may read of the table, and does not stop it being dropped.
    db.run(f"CREATE FUNCTION {view.sql}() RETURNS TABLE ({_COLUMNS}) LANGUAGE sql STABLE AS {single_quoted(query)}")
    db.run(f"CREATE VIEW {view.sql} AS SELECT * FROM {view.sql}()")
    db.run(f"COMMENT ON VIEW {view.sql} IS '{MARK}'")
