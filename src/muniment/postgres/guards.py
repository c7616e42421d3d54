"""Why a publish to a table that is in use waits for a person. Each reason is a clause that follows "It would"."""

from collections.abc import Iterator

import psycopg

from muniment.model import clock
from muniment.postgres.catalogue import Publish
from muniment.postgres.connection import Connection, Relation, TableName
from muniment.postgres.rows import ENDED, same_entity
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError

_REFERENCES = """
    SELECT conrelid::regclass::text, conrelid = confrelid, confdeltype = 'c', (
        SELECT string_agg(format('r.%I = t.%I', theirs.attname, ours.attname), ' AND ')
        FROM unnest(conkey, confkey) pair (their_number, our_number)
        JOIN pg_attribute theirs ON (theirs.attrelid, theirs.attnum) = (conrelid, their_number)
        JOIN pg_attribute ours ON (ours.attrelid, ours.attnum) = (confrelid, our_number)
    )
    FROM pg_constraint
    WHERE contype = 'f' AND confrelid = $1::oid AND confdeltype IN ('c', 'n', 'd') AND conparentid = 0
    ORDER BY 1, conname"""


def other_kind(last: Publish, view: StoreView) -> Iterator[str]:
    """A reason, if the table holds another kind of entity, whose ids may even be the same."""
    if last.kind != view.kind:
        yield f"replace its rows of the kind {view.of_kind(last.kind).kind_name} with those of {view.kind_name}"


def back_in_time(db: Connection, last: Publish, view: StoreView) -> Iterator[str]:
    """The ways in which the publish would put earlier values in place of those that the table holds."""
    ledger = view.store.ledger
    if last.known_at > ledger.size():
        yield (
            f"go back from run {last.known_at:,} to run {view.position:,}, since this copy of the store is behind "
            "(`muniment store copy` brings it up to date)"
        )
    elif ledger.entry(last.known_at).root != last.root:
        yield (
            f"replace what run {last.known_at:,} said with another history, since this copy of the store has forked "
            "from the one that was published"
        )
    elif view.position < last.known_at:
        yield f"go back from what run {last.known_at:,} knew to what run {view.position:,} did"

    # A date that is still to come binds nobody. The server's clock is asked too, in case this machine's is slow.
    today = clock.day_of(clock.now())
    has_come = last.as_of <= max(today, db.one("SELECT current_date::text"))
    earliest = last.as_of if has_come else today
    if view.as_of < earliest:
        yield f"go back from {last.as_of} to {view.as_of}"


def too_many_ended(ended: int, rows: int) -> Iterator[str]:
    """A reason, if more than a tenth of the table's rows would go."""
    if ended * 10 > rows:
        yield f"delete {ended:,} of its {rows:,} rows, which is over a tenth"


def harm_to_references(db: Connection, table: TableName, relation: Relation) -> Iterator[str]:
    """What foreign keys would do to the users' own rows, when the rows in ENDED are deleted."""
    references = db.run(_REFERENCES, relation.oid).fetchall()
    ended = f"{table.sql} t JOIN {ENDED} e ON {same_entity('t', 'e')}"
    if references:
        db.run(f"SELECT FROM {ended} FOR UPDATE OF t")  # so that no row comes to refer to them after the count
    for name, is_same_table, cascades, refers in references:
        query = f"SELECT count(*) FROM {name} r WHERE EXISTS (SELECT FROM {ended} WHERE {refers})"
        if is_same_table:
            query += f" AND NOT EXISTS (SELECT FROM {ENDED} e WHERE {same_entity('r', 'e')})"
        harm = "delete" if cascades else "clear the reference in"
        try:
            with db.savepoint():
                count = db.one(query)
        except psycopg.errors.InsufficientPrivilege:
            yield f"{harm} any rows of {name} that refer to ended entities, which this role may not count"
            continue
        if count and is_same_table and cascades:
            raise InputError(
                f"A foreign key of {table} to itself would delete {count:,} of the entities that still exist.",
                "Nothing was published. Clear their references to the ended ones, or make the key ON DELETE SET NULL.",
            )
        if count:
            yield f"{harm} {count:,} of the rows of {name}, whose foreign key refers to ended entities"
