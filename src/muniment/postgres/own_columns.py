"""The columns that users added to a published table: kept when a row ends, and put back when its entity returns.

A kept value is dropped only once the published table is seen to hold it again. One that no longer fits its column, or
breaks a constraint, stays kept with the reason, and does not stop the publish.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import psycopg

from muniment.postgres import kept
from muniment.postgres.connection import Connection, TableName
from muniment.postgres.rows import ENDED, NEW, same_entity
from muniment.support.sql import quoted

T = TypeVar("T")
_REFUSALS = (psycopg.DataError, psycopg.IntegrityError, psycopg.ProgrammingError, psycopg.InternalError)
"""How a type, a constraint or a trigger refuses a value. PostGIS raises internal errors."""

_OWN = """
    SELECT attname, attnum, format_type(atttypid, atttypmod), attnotnull OR typnotnull,
        atthasdef OR attidentity <> '' OR typdefault IS NOT NULL
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' AND attname <> ALL ($2::name[])
    ORDER BY attnum"""


class OwnColumn(NamedTuple):
    name: str
    number: int
    type: str
    not_null: bool
    has_default: bool


Row = dict[OwnColumn, int]
"""A returning row: for each column, the id of its kept cell."""


class OwnColumns:
    """Those of one table, within one publish. The table must be locked against writers."""

    def __init__(self, db: Connection, table: TableName, ours: Sequence[str]) -> None:
        relation = db.relation(table)
        assert relation
        self._db = db
        self._table = table
        self._ours = ours
        self._columns = [OwnColumn(*row) for row in db.run(_OWN, relation.oid, list(ours))]
        self._relation = relation
        self._kept = kept.kept_beside(table)
        self._exists = bool(kept.find(db, self._kept))
        if self._columns:
            db.run("SET LOCAL IntervalStyle = postgres; SET LOCAL bytea_output = hex")  # the same text for every role

    def keep(self) -> int:
        """Put aside the users' values of the rows in ENDED, before those go. Returns how many rows had any."""
        db = self._db
        is_new = not self._exists
        count = 0
        ended = f"{self._table.sql} t JOIN {ENDED} e ON {same_entity('t', 'e')}"
        # Where there is a default, a NULL was also somebody's choice.
        worth = " OR ".join("true" if one.has_default else f"{_text(one)} IS NOT NULL" for one in self._columns)
        if self._columns:
            count = db.one(f"SELECT count(*) FROM {ended} WHERE {worth}")
            # The owner makes it early, for any role that publishes later and may create nothing.
            if not self._exists and (count or kept.may_create(db, self._kept, self._relation)):
                kept.create(db, self._kept, self._table)
                self._exists = True
        if self._exists:
            kept.restrict(db, self._kept, self._relation, is_new=is_new)
        if not count:
            return 0
        for column in self._columns:
            db.run(
                f"""INSERT INTO {self._kept.sql}
                    (jurisdiction, entity, value, column_name, column_type, column_number, table_oid)
                SELECT t.jurisdiction, t.entity, {_text(column)}, $1, $2, $3, $4::oid FROM {ended} WHERE {worth}""",
                column.name,
                column.type,
                column.number,
                self._relation.oid,
            )
        return count

    def returning(self) -> str | None:
        """SQL for whether the row `n` has kept values to be inserted with. None if no row can."""
        if not (self._exists and self._columns):
            return None
        return f"EXISTS (SELECT FROM {self._kept.sql} k WHERE {same_entity('k', 'n')} AND not_restored IS NULL)"

    def restore(self) -> tuple[int, int]:
        """Insert the rows of NEW that have kept values. Returns how many went in, and how many got something back."""
        rows = self._waiting()
        if not rows:
            return 0, 0
        self._db.run("SET CONSTRAINTS ALL IMMEDIATE")  # or a refusal would come too late to leave its value out
        self._db.run(f"CREATE INDEX ON {NEW} (entity, jurisdiction)")
        for column in self._columns:
            self._leave_out_misfits(column, rows)
        alike = defaultdict[frozenset[OwnColumn], list[Row]](list)
        for row in rows:
            if row:
                alike[frozenset(row)].append(row)
        refused = [pair for group in alike.values() for pair in self._refused(self._insert, group)]
        for row, reason in refused:
            self._insert_most_of(row, reason)
        restored: set[int] = set()
        for column in self._columns:
            restored.update(self._forget_restored(column, rows))
        inserted = [row for row in rows if row]
        given_back = [row for row in inserted if restored.intersection(row.values())]
        return len(inserted), len(given_back)

    def unrestored(self) -> int:
        """Once the table has all its rows. Returns how many values, of this or earlier publishes, are left over."""
        if not self._exists:
            return 0
        db, beside = self._db, self._kept.sql
        is_back = f"EXISTS (SELECT FROM {self._table.sql} t WHERE {same_entity('t', 'k')})"
        db.run(f"DELETE FROM {beside} k WHERE value IS NULL AND {is_back}")
        db.run(
            f"""UPDATE {beside} k SET not_restored = CASE WHEN column_name = ANY ($1::text[])
                THEN 'the row has been given another value' ELSE 'the table no longer has this column' END
            WHERE not_restored IS NULL AND {is_back}""",
            [column.name for column in self._columns],
        )
        return int(db.one(f"SELECT count(*) FROM {beside} WHERE not_restored IS NOT NULL"))

    def _waiting(self) -> list[Row]:
        """The kept cells of each entity that is in NEW and not in the table."""
        by_number = {column.number: column for column in self._columns}
        by_name = {column.name: column for column in self._columns}
        # A column's number follows it through a rename, but means nothing in a table that was made anew or restored.
        query = f"""SELECT k.id, k.jurisdiction, k.entity, column_name,
                CASE WHEN table_oid = $1::oid AND column_number = ANY ($2::smallint[]) THEN column_number END AS number
            FROM {self._kept.sql} k JOIN {NEW} n ON {same_entity("k", "n")}
            WHERE not_restored IS NULL AND NOT EXISTS (SELECT FROM {self._table.sql} t WHERE {same_entity("t", "n")})
            ORDER BY number NULLS LAST, k.id DESC"""
        rows = defaultdict[tuple[str, str], Row](dict)
        for cell, jurisdiction, entity, name, number in self._db.run(query, self._relation.oid, list(by_number)):
            column = by_number.get(number) or by_name.get(name)
            if column:
                rows[jurisdiction, entity].setdefault(column, cell)
        return list(rows.values())

    def _leave_out_misfits(self, column: OwnColumn, rows: Sequence[Row]) -> None:
        """A cast cuts a text short, or rounds a number, without a word. So what it gives is compared."""
        misfits: dict[int, str] = {}

        def cast(cells: Sequence[int]) -> None:
            holds = _holds(f"format('%s', k.value::{column.type})")
            query = f"""SELECT id, CASE WHEN value IS NULL THEN NOT $2 ELSE {holds} END
                FROM {self._kept.sql} k WHERE id = ANY ($1::bigint[])"""
            for cell, fits in self._db.run(query, list(cells), column.not_null):
                if not fits:
                    misfits[cell] = f"the column's type, {column.type}, would change it"

        misfits.update(self._refused(cast, [row[column] for row in rows if column in row]))
        self._give_up(misfits)
        for row in rows:
            if row.get(column) in misfits:
                del row[column]

    def _refused(self, attempt: Callable[[Sequence[T]], None], items: Sequence[T]) -> list[tuple[T, str]]:
        """Do it to all at once, or else by halves. Returns the items that it fails for, with PostgreSQL's words."""
        if not items:
            return []
        reason = self._refusal(partial(attempt, items))
        if not reason:
            return []
        if len(items) == 1:
            return [(items[0], reason)]
        half = len(items) // 2
        return [*self._refused(attempt, items[:half]), *self._refused(attempt, items[half:])]

    def _refusal(self, attempt: Callable[[], None], *, undo: bool = False) -> str | None:
        try:
            with self._db.savepoint(undo=undo):
                attempt()
        except _REFUSALS as error:
            return error.diag.message_primary or str(error)
        return None

    def _insert(self, rows: Sequence[Row]) -> None:
        """They have the same columns. An UPDATE afterwards would be too late for NOT NULL, and for an identity."""
        columns, beside = list(rows[0]), self._kept.sql
        names = [*map(quoted, self._ours), *(quoted(column.name) for column in columns)]
        values = [f"n.{quoted(name)}" for name in self._ours]
        values += [f"(SELECT value FROM {beside} WHERE id = cells.c{one.number})::{one.type}" for one in columns]
        cells = [f"c{column.number}" for column in columns]
        lists = ", ".join(f"${place}::bigint[]" for place in range(1, len(columns) + 1))
        self._db.run(
            f"""INSERT INTO {self._table.sql} ({", ".join(names)}) OVERRIDING SYSTEM VALUE SELECT {", ".join(values)}
            FROM unnest({lists}) cells ({", ".join(cells)})
            JOIN {beside} k ON k.id = cells.{cells[0]} JOIN {NEW} n ON {same_entity("k", "n")}""",
            *([row[column] for row in rows] for column in columns),
        )

    def _insert_most_of(self, row: Row, reason: str) -> None:
        """For a row that was refused whole. It is left with the cells that went in."""

        def is_accepted(part: Row) -> bool:
            return bool(part) and not self._refusal(partial(self._insert, [part]), undo=True)

        # Usually one value is at fault, and the others may be valid only together.
        all_but_one = ({column: row[column] for column in row if column != left_out} for left_out in row)
        most = next(filter(is_accepted, all_but_one), None)
        if most is None:
            most = {column: cell for column, cell in row.items() if column.not_null and not column.has_default}
            for column, cell in row.items():
                if is_accepted(most | {column: cell}):
                    most[column] = cell
        if most:
            self._insert([most])
        self._give_up({row.pop(column): reason for column in row.keys() - most.keys()})

    def _forget_restored(self, column: OwnColumn, rows: Sequence[Row]) -> list[int]:
        """Returns those that made a difference. A trigger may have put another value in the place of one."""
        query = f"""DELETE FROM {self._kept.sql} k USING {self._table.sql} t
            WHERE k.id = ANY ($1::bigint[]) AND {same_entity("t", "k")}
            AND (k.value IS NULL OR {_holds(_text(column))}) RETURNING k.id, k.value IS NOT NULL"""
        forgotten = self._db.run(query, [row[column] for row in rows if column in row])
        return [cell for cell, has_value in forgotten if has_value or column.has_default]

    def _give_up(self, reasons: dict[int, str]) -> None:
        query = f"""UPDATE {self._kept.sql} k SET not_restored = reason
            FROM unnest($1::bigint[], $2::text[]) given (id, reason) WHERE k.id = given.id"""
        self._db.run(query, list(reasons), list(reasons.values()))


def _text(column: OwnColumn) -> str:
    """SQL for a cell of `t` as its type prints it. IS NULL would also be true of a composite of NULLs."""
    cell = f"t.{quoted(column.name)}"
    return f"(CASE WHEN num_nulls({cell}) = 0 THEN format('%s', {cell}) END)"


def _holds(text: str) -> str:
    """SQL for whether a text is the kept value `k`, but for what a wider type pads it with: 1.5 as 1.500."""
    padded = f'({text} COLLATE "C")'
    return f"(starts_with({padded}, k.value) AND substr({padded}, length(k.value) + 1) ~ '^[ .:0]*$')"
