"""A `source_field_map` that a team had before Muniment. Its rows stay as they are, and ours go in among them.

Even a row of ours may have gained the team's own columns and references, so it is changed in place where it can be.
"""

from collections.abc import Collection
from typing import NamedTuple

from muniment.postgres.connection import MARK, Connection, Relation, TableName
from muniment.support.errors import MunimentError

NAME = "source_field_map"
_REGISTER = "muniment_field_map_rows"
_MOST_WARNINGS = 3
_IDENTITY = "ARRAY[source_key::text, our_field::text, source_attr::text]"


class MapRow(NamedTuple):
    source_key: str
    our_field: str
    source_attr: str | None
    notes: str | None


COLUMNS = MapRow._fields
_LISTED = ", ".join(COLUMNS)
Identity = list[str | None]
"""A row's source, field and attribute as the table has them, which a trigger may have respelled."""


def is_adoptable(relation: Relation) -> bool:
    """Whether it is somebody else's, with the columns of a field map."""
    return MARK not in relation.comment and relation.columns.keys() >= set(COLUMNS)


def write(db: Connection, schema: str, writer: str, rows: Collection[MapRow]) -> list[str]:
    """Bring one writer's rows up to date. What the table refuses is left out, and returned as warnings."""
    table = TableName(schema, NAME)
    try:
        with db.refusals(), db.savepoint():
            return _SharedMap(db, table, writer).write(rows)
    except MunimentError as error:
        return [f"{table} is not up to date. {error.problem}"]


class _SharedMap:
    def __init__(self, db: Connection, table: TableName, writer: str) -> None:
        self._db = db
        self._table = table
        self._writer = writer
        # The team may have the very same row, under the same name, so ours are listed apart.
        register = table.beside(_REGISTER)
        self._register = register.sql
        if not db.relation(register):
            columns = ", ".join(f"{name} text" for name in COLUMNS)
            db.run(f"CREATE TABLE {register.sql} (writer text, {columns}, stored_as text[])")
            db.run(f"COMMENT ON TABLE {register.sql} IS '{MARK}. The rows that it wrote to {NAME}.'")

    def write(self, rows: Collection[MapRow]) -> list[str]:
        db = self._db
        wanted = sorted(set(self._fitted(rows)), key=str)
        listed = db.run(f"DELETE FROM {self._register} WHERE writer = $1 RETURNING {_LISTED}, stored_as", self._writer)
        ours = {MapRow(*row): identity for *row, identity in listed.fetchall() if self._has(identity)}
        outdated = [row for row in ours if row not in wanted]
        problems = []
        for row in wanted:
            if row in ours:
                continue
            alike = sorted((old for old in outdated if old[:2] == row[:2]), key=lambda old: old[2] != row[2])
            replaced = alike[0] if alike else None
            if self._has(list(row[:3])) and not (replaced and replaced[:3] == row[:3]):
                continue  # the team has it
            try:
                with db.refusals(), db.savepoint():
                    ours[row] = self._update(ours[replaced], row) if replaced else self._insert(row)
            except MunimentError as error:
                problems.append(f"{self._table} lacks {row.source_attr} for {row[0]}.{row[1]}. {error.problem}")
                continue
            if replaced:
                outdated.remove(replaced)
                del ours[replaced]

        if outdated and self._is_referred_to():
            names = ", ".join(sorted({f"{row.source_key}.{row.our_field}" for row in outdated}))
            problems.append(f"{self._table} has outdated rows for {names}. Other tables refer to it, so delete them.")
        else:
            for row in outdated:
                db.run(f"DELETE FROM {self._table.sql} WHERE {self._one_with('$1')}", ours.pop(row))
        for row, identity in ours.items():
            db.run(f"INSERT INTO {self._register} VALUES ($1, $2, $3, $4, $5, $6)", self._writer, *row, identity)
        if len(problems) > _MOST_WARNINGS:
            problems[_MOST_WARNINGS:] = [f"{self._table} lacks {len(problems) - _MOST_WARNINGS:,} more of our rows."]
        return problems

    def _has(self, identity: Identity) -> bool:
        return bool(self._db.one(f"SELECT 1 FROM {self._table.sql} WHERE {_IDENTITY} = $1::text[]", identity))

    def _one_with(self, identity: str) -> str:
        """SQL for one row with this identity, since the team may have added a copy. A view has no `ctid`."""
        same = f"{_IDENTITY} = {identity}::text[]"
        relation = self._db.relation(self._table)
        if not relation or relation.kind != "r":
            return same
        return f"ctid = (SELECT min(ctid) FROM {self._table.sql} WHERE {same})"

    def _insert(self, row: MapRow) -> Identity:
        insert = f"INSERT INTO {self._table.sql} ({_LISTED}) VALUES ($1, $2, $3, $4) RETURNING {_IDENTITY}"
        return list(self._db.one(insert, *row) or ())

    def _update(self, identity: Identity, row: MapRow) -> Identity:
        update = f"""UPDATE {self._table.sql} SET source_attr = $1, notes = $2
            WHERE {self._one_with("$3")} RETURNING {_IDENTITY}"""
        return list(self._db.one(update, row.source_attr, row.notes, identity) or identity)

    def _is_referred_to(self) -> bool:
        return bool(self._db.one("SELECT 1 FROM pg_constraint WHERE confrelid = $1::regclass", self._table.sql))

    def _fitted(self, rows: Collection[MapRow]) -> list[MapRow]:
        """Where the table allows no NULL, an empty text stands for it."""
        query = "SELECT attname FROM pg_attribute WHERE attrelid = $1::regclass AND attnotnull"
        required = {name for (name,) in self._db.run(query, self._table.sql)}
        fitted = list(rows)
        if "source_attr" in required:
            fitted = [row._replace(source_attr=row.source_attr or "") for row in fitted]
        if "notes" in required:
            fitted = [row._replace(notes=row.notes or "") for row in fitted]
        return fitted
