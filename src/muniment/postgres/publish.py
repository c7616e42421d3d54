"""Making a table hold the preferred values, inside the caller's transaction."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from muniment.errors import InputError
from muniment.postgres.catalogue import MARK, Publish
from muniment.postgres.connection import Connection, Relation, Table, as_csv
from muniment.postgres.rows import KEY, Present, column_types, published_rows, server_fingerprint
from muniment.resolve.moment import Moment
from muniment.sql import quoted
from muniment.work import Progress


class Counts(NamedTuple):
    rows: int
    inserted: int
    updated: int = 0
    deleted: int = 0


def require_own(table: Table, relation: Relation, last: Publish | None, store: str) -> Publish:
    if not (last and relation.kind == "r" and MARK in relation.comment):
        advice = "It was not touched. Publish under another name, or see `muniment backfill` to add provenance to it."
        raise InputError(
            f'{table} exists, and its comment does not say "{MARK}".'
            if last
            else f"{table} exists, and Muniment did not make it.",
            advice,
        )
    if last.store != store:
        raise InputError(f"{table} was published from another store.", "It was not touched. Use another name.")
    return last


def types_in(relation: Relation, types: Mapping[str, str]) -> dict[str, str]:
    """Shapes that were published as text stay text when PostGIS is installed afterwards."""
    return {
        name: "text" if (kind, relation.columns.get(name)) == ("geometry", "text") else kind
        for name, kind in types.items()
    }


class Publisher:
    def __init__(self, db: Connection, table: Table, moment: Moment, fields: Sequence[str], progress: Progress) -> None:
        self._db, self._table, self._moment, self._fields, self._progress = db, table, moment, fields, progress
        self._postgis = db.postgis()
        self._types = column_types(moment, fields, postgis=bool(self._postgis))
        self._rows = 0

    def create(self) -> Counts:
        db, table = self._db, self._table.sql
        db.run(f"CREATE TABLE {table} ({', '.join(map(self._declaration, self._types))})")
        db.run(f"COMMENT ON TABLE {table} IS '{MARK}. The next publish undoes any edit.'")
        db.copy_in(table, list(self._types), self._chunks(None), freeze=True)
        db.run(f"ALTER TABLE {table} ADD PRIMARY KEY (entity, jurisdiction)")
        self._index(list(self._types))
        return Counts(self._rows, self._rows)

    def update(self, relation: Relation, last: Publish) -> Counts:
        db, table = self._db, self._table.sql
        db.run(f"LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE")
        self._types = types_in(relation, self._types)
        self._reshape(relation, last)
        present, names = Present(db, self._table, self._types), list(self._types)
        db.run(f"CREATE TEMP TABLE muniment_new ({', '.join(map(self._declaration, names))}) ON COMMIT DROP")
        db.run("CREATE TEMP TABLE muniment_stale (jurisdiction text, entity text) ON COMMIT DROP")
        db.copy_in("pg_temp.muniment_new", names, self._chunks(present))
        db.copy_in("pg_temp.muniment_stale", KEY, [as_csv(present.unmatched())])
        db.run("ANALYZE pg_temp.muniment_new (jurisdiction, entity), pg_temp.muniment_stale")
        same, listed = (
            "(t.jurisdiction, t.entity) = ({0}.jurisdiction, {0}.entity)".format,
            ", ".join(map(quoted, names)),
        )
        deleted = db.run(
            f"""DELETE FROM {table} t USING pg_temp.muniment_stale s WHERE {same("s")}
            AND NOT EXISTS (SELECT FROM pg_temp.muniment_new n WHERE {same("n")})"""
        )
        updated = db.run(
            f"""UPDATE {table} t SET {", ".join(f"{name} = n.{name}" for name in map(quoted, names[len(KEY) :]))}
            FROM pg_temp.muniment_new n WHERE {same("n")}
            AND {server_fingerprint(self._types, "t")} <> {server_fingerprint(self._types, "n")}"""
        )
        inserted = db.run(
            f"""INSERT INTO {table} ({listed}) SELECT {listed} FROM pg_temp.muniment_new n
            WHERE NOT EXISTS (SELECT FROM {table} t WHERE {same("n")})"""
        )
        return Counts(self._rows, inserted.rowcount, updated.rowcount, deleted.rowcount)

    def _reshape(self, relation: Relation, last: Publish) -> None:
        """Columns are added, but never dropped: somebody's query may read them."""
        present, table = relation.columns, self._table
        ours = [name for field in last.fields for name in (field, f"{field}_token")]
        stale = [name for name in ours if name in present and self._types.get(name) != present[name]]
        if stale:
            drop = ", ".join(f"DROP COLUMN {quoted(name)}" for name in stale)
            raise InputError(
                f"{table} has {', '.join(stale)}, which this publish would leave out or give another type.",
                f"Nothing was published. If nothing reads them, first run: ALTER TABLE {table.sql} {drop};",
            )
        new = [name for field in self._fields for name in (field, f"{field}_token") if name not in ours]
        for name in new:
            if name in present:
                raise InputError(f"{table} has a column {name} that Muniment did not make.", "Rename it, or the field.")
        if missing := [name for name in self._types if name not in present]:
            self._db.run(f"ALTER TABLE {table.sql} {', '.join(f'ADD COLUMN {self._declaration(n)}' for n in missing)}")
            self._index(missing)

    def _declaration(self, name: str) -> str:
        kind = self._types[name]
        return f"{quoted(name)} {f'{self._postgis}.geometry(Geometry, 4326)' if kind == 'geometry' else kind}"

    def _index(self, names: Sequence[str]) -> None:
        for name in (name for name in names if self._types[name] == "geometry"):
            self._db.run(f"CREATE INDEX ON {self._table.sql} USING gist ({quoted(name)})")

    def _chunks(self, present: Present | None) -> Iterator[memoryview]:
        def write(rows: pa.Table) -> tuple[int, memoryview]:
            return len(rows), as_csv(present.lacking(rows) if present else rows)

        for count, chunk in published_rows(self._moment, self._fields, self._types, write):
            self._rows += count
            self._progress(f"{self._table}: publishing", self._rows, None)
            yield chunk
