"""The table beside a published one, where the users' own values wait while their entity is away.

It has a row for each cell, as text. So it holds any type, and stands in the way of no change to the published table.
"""

import psycopg

from muniment.postgres.connection import MARK, Connection, Relation, TableName
from muniment.support.errors import DatabaseError, InputError

_COLUMNS = """
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    jurisdiction text NOT NULL,
    entity text NOT NULL,
    column_name text NOT NULL,
    column_type text NOT NULL,
    value text,
    ended_at timestamptz NOT NULL DEFAULT now(),
    not_restored text,
    table_oid oid NOT NULL,
    column_number smallint NOT NULL"""

_GRANTS = """
    SELECT CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, array_agg(privilege_type)
    FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) WHERE oid = $1::oid GROUP BY grantee"""


def kept_beside(table: TableName) -> TableName:
    """The name of the table that keeps a published table's own values, whether or not it exists."""
    return table.beside(f"muniment_kept_{table.name}")


def find(db: Connection, kept: TableName) -> Relation | None:
    """The table of kept values, or None. Raises InputError if somebody else's table has its name."""
    relation = db.relation(kept)
    if relation and not (MARK in relation.comment and "not_restored" in relation.columns):
        raise InputError(
            f"{kept} exists, and Muniment did not make it to keep the values of ended rows.",
            "Nothing was published. Rename it.",
        )
    return relation


def create(db: Connection, kept: TableName, table: TableName) -> None:
    """Make the table of kept values. Raises DatabaseError if this role may not."""
    try:
        db.run(f"CREATE TABLE {kept.sql} ({_COLUMNS})")
    except psycopg.errors.InsufficientPrivilege:
        raise DatabaseError(
            f"Rows of {table} have ended, and this role may not create {kept} to keep your own columns of them.",
            f"Nothing was published. Publish once as the table's owner, or grant CREATE on the schema {kept.schema}.",
        ) from None
    db.run(f"COMMENT ON TABLE {kept.sql} IS '{MARK}. Your own columns of rows that ended, until they return.'")


def may_create(db: Connection, kept: TableName, published: Relation) -> bool:
    """Whether this role owns the published table, and can make another beside it."""
    return db.owns(published) and bool(db.one("SELECT has_schema_privilege($1::text, 'CREATE')", kept.schema))


def restrict(db: Connection, kept: TableName, published: Relation, *, is_new: bool) -> None:
    """Keep it from every role that cannot read all of the published table, whatever default privileges gave.

    A new one opens to that table's readers, such as the role that makes backups. Later it opens only to roles that can
    publish, since it may hold columns that later readers never saw. Only its owner can do any of this.
    """
    relation = db.relation(kept)
    if not (relation and db.owns(relation)):
        return
    about = """SELECT relowner::regrole::text, has_schema_privilege(relowner, relnamespace, 'CREATE'), relrowsecurity
        FROM pg_class WHERE oid = $1::oid"""
    [(owner, can_take_it, hides_rows)] = db.run(about, published.oid)
    [(keeper, _, is_hidden)] = db.run(about, relation.oid)
    if keeper != owner and can_take_it and db.owns(published):
        db.run(f"ALTER TABLE {kept.sql} OWNER TO {owner}")
        keeper = owner
    if hides_rows and not is_hidden:  # with no policy, it shows nothing to a role that policies bind
        db.run(f"ALTER TABLE {kept.sql} ENABLE ROW LEVEL SECURITY")

    on_published = {role: set(rights) for role, rights in db.run(_GRANTS, published.oid)}
    on_kept = {role: set(rights) for role, rights in db.run(_GRANTS, relation.oid)}
    for role in (on_published.keys() | on_kept.keys()) - {keeper}:
        theirs, present = on_published.get(role, set()), on_kept.get(role, set())
        due = set()
        if {"SELECT", "DELETE"} <= theirs:
            due = {"SELECT", "INSERT", "UPDATE", "DELETE"}
        elif "SELECT" in theirs and (is_new or "SELECT" in present):
            due = {"SELECT"}
        if present - due:
            db.run(f"REVOKE ALL ON {kept.sql} FROM {role} CASCADE")
        if due and due != present:
            db.run(f"GRANT {', '.join(due)} ON {kept.sql} TO {role}")
