"""The table beside a published one, where the users' own values wait while their entity is away.

It has a row for each cell, as text. So it holds any type, and stands in the way of no change to the published table.
"""

import hashlib

import psycopg

from muniment.errors import DatabaseError, InputError
from muniment.postgres.catalogue import MARK
from muniment.postgres.connection import MAX_NAME, Connection, Relation, Table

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


def kept_beside(table: Table) -> Table:
    """Its name, whether or not it exists."""
    name = f"muniment_kept_{table.name}"
    if len(name.encode()) > MAX_NAME:
        start = name.encode()[: MAX_NAME - 9].decode(errors="ignore")
        name = f"{start}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return Table(table.schema, name)


def find(db: Connection, kept: Table) -> Relation | None:
    """Raises InputError if somebody else's table has its name."""
    relation = db.relation(kept)
    if relation and not (MARK in relation.comment and "not_restored" in relation.columns):
        raise InputError(
            f"{kept} exists, and Muniment did not make it to keep the values of ended rows.",
            "Nothing was published. Rename it.",
        )
    return relation


def create(db: Connection, kept: Table, table: Table) -> None:
    try:
        db.run(f"CREATE TABLE {kept.sql} ({_COLUMNS})")
    except psycopg.errors.InsufficientPrivilege:
        raise DatabaseError(
            f"Rows of {table} have ended, and this role may not create {kept} to keep your own columns of them.",
            f"Nothing was published. Publish once as the table's owner, or grant CREATE on the schema {kept.schema}.",
        ) from None
    db.run(f"COMMENT ON TABLE {kept.sql} IS '{MARK}. Your own columns of rows that ended, until they return.'")


def may_create(db: Connection, kept: Table, published: Relation) -> bool:
    """Whether this role owns the published table, and can make another beside it."""
    return db.owns(published) and bool(db.one("SELECT has_schema_privilege($1::text, 'CREATE')", kept.schema))


def restrict(db: Connection, kept: Table, published: Relation) -> None:
    """Open it only to the roles that can publish: those that read all of the published table, and delete from it.

    This also takes back what default privileges gave. Only its owner can do it, so another role leaves it as it is.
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
    if hides_rows != is_hidden:  # with no policy, it shows nothing to a role that policies bind
        db.run(f"ALTER TABLE {kept.sql} {'ENABLE' if hides_rows else 'DISABLE'} ROW LEVEL SECURITY")

    publishers = {role for role, rights in db.run(_GRANTS, published.oid) if {"SELECT", "DELETE"} <= set(rights)}
    granted = dict(db.run(_GRANTS, relation.oid).fetchall())
    for role in granted.keys() - publishers - {keeper}:
        db.run(f"REVOKE ALL ON {kept.sql} FROM {role} CASCADE")
    for role in publishers:
        if not {"SELECT", "INSERT", "UPDATE", "DELETE"} <= set(granted.get(role, ())):
            db.run(f"GRANT SELECT, INSERT, UPDATE, DELETE ON {kept.sql} TO {role}")
