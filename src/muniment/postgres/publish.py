"""Making a table hold the preferred values, inside the caller's transaction."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from muniment.deliver.touched import Touched, touched
from muniment.deliver.withheld import PersonalColumns
from muniment.model.canonical import version_of
from muniment.postgres import guards
from muniment.postgres.catalogue import Publish, TableContents
from muniment.postgres.checksum import Checksum, checksum_of
from muniment.postgres.connection import MARK, Connection, Relation, TableName, as_csv
from muniment.postgres.own_columns import OwnColumns
from muniment.postgres.rows import (
    ENDED,
    KEY,
    NEW,
    Present,
    column_types,
    published_rows,
    same_entity,
    server_fingerprint,
)
from muniment.resolve.view import StoreView
from muniment.support.errors import DamageError, InputError, UnapprovedError
from muniment.support.sql import quoted
from muniment.support.version import __version__
from muniment.support.work import Progress


class PublishCounts(NamedTuple):
    rows: int
    inserted: int
    updated: int = 0
    deleted: int = 0


class PublishOutcome(NamedTuple):
    """What a publish did to the rows and to the users' own columns, and the reasons to hold it that were overridden."""

    counts: PublishCounts
    contents: TableContents
    kept: int = 0
    restored: int = 0
    unrestored: int = 0
    forced: tuple[str, ...] = ()


def require_own(table: TableName, relation: Relation, last: Publish | None, store: str) -> Publish:
    """Return the table's last publish. Raises InputError unless Muniment made the table, from this store."""
    advice = "It was not touched. Publish under another name, or see `muniment backfill` to add provenance to it."
    if not last:
        raise InputError(f"{table} exists, and Muniment did not make it.", advice)
    if relation.kind != "r" or MARK not in relation.comment:
        raise InputError(f'{table} exists, and its comment does not say "{MARK}".', advice)
    if last.store != store:
        raise InputError(f"{table} was published from another store.", "It was not touched. Use another name.")
    return last


def types_in(relation: Relation, types: Mapping[str, str]) -> dict[str, str]:
    """Shapes that were published as text stay text when PostGIS is installed afterwards."""
    found = dict(types)
    for name, kind in types.items():
        if kind == "geometry" and relation.columns.get(name) == "text":
            found[name] = "text"
    return found


class Publisher:
    """One publish to one table. Call `create` or `update`, once."""

    def __init__(
        self,
        db: Connection,
        table: TableName,
        view: StoreView,
        fields: Sequence[str],
        personal: PersonalColumns,
        progress: Progress,
    ) -> None:
        self._db = db
        self._table = table
        self._view = view
        self._fields = fields
        self._personal = personal
        self._progress = progress
        self._postgis = db.postgis()
        self._types = column_types(view, fields, postgis=bool(self._postgis))
        self._rows = 0

    def create(self) -> PublishOutcome:
        """Make the table, fill it, and index it."""
        db, table = self._db, self._table.sql
        db.run(f"CREATE TABLE {table} ({', '.join(map(self._declaration, self._types))})")
        db.run(f"COMMENT ON TABLE {table} IS '{MARK}. The next publish undoes any edit.'")
        db.copy_in(table, list(self._types), self._chunks(None, None), freeze=True)
        db.run(f"ALTER TABLE {table} ADD PRIMARY KEY (entity, jurisdiction)")
        self._index(list(self._types))
        # A table of this name that was dropped may have left kept values.
        return PublishOutcome(
            PublishCounts(self._rows, self._rows),
            TableContents(self._recipe(), self._checksum(f"{table} t")),
            unrestored=OwnColumns(db, self._table, list(self._types)).unrestored(),
        )

    def update(self, relation: Relation, last: Publish, *, force: bool) -> PublishOutcome:
        """Send only the rows that differ. Without `force`, raises UnapprovedError if there is a reason to hold it."""
        db = self._db
        db.run(f"LOCK TABLE {self._table.sql} IN SHARE ROW EXCLUSIVE MODE")
        # Or to update a hundredth of the rows, the server compiles the statement and spills the whole table to disk.
        db.run("SET LOCAL jit = off; SET LOCAL random_page_cost = 1.1")
        self._types = types_in(relation, self._types)
        reasons = [*guards.other_kind(last, self._view), *guards.back_in_time(db, last, self._view)]
        try:
            self._reshape(relation, last)
        except InputError:
            if (
                reasons and not force
            ):  # the past, or another kind, may lack a field, and nobody should drop its column for that
                raise self._held(reasons) from None
            raise
        found = self._checksum(f"{self._table.sql} t")
        only = self._touched_since(last, found)
        present = Present(db, self._table, self._types, only)
        self._rows = found.rows - present.count  # those that need no look
        ended = self._stage(present, only)
        if ended:
            reasons += guards.too_many_ended(ended, found.rows)
            reasons += guards.harm_to_references(db, self._table, relation)
        if reasons and not force:
            inserted = self._rows - (found.rows - ended)
            updated = db.one(f"SELECT count(*) FROM {NEW}") - inserted
            raise self._held(reasons, f" In all: {inserted:,} inserted, {updated:,} updated, {ended:,} deleted.")
        return self._write(found)._replace(forced=tuple(reasons))

    def _recipe(self) -> str:
        view = self._view
        removals = len(view.store.gone.removals) + len(view.store.gone.erasures)
        parts = [__version__, view.kind, list(self._types.items()), self._personal, removals]
        # Both sides of `touched` are behind today's mask, so it would not see a row that a suppression changes.
        if view.blobs.mask:
            parts.append(view.blobs.mask.digest(view.kind, view.fields.keys()))
        return version_of(*parts)

    def _checksum(self, rows: str) -> Checksum:
        return checksum_of(self._db, self._view, rows, self._types)

    def _touched_since(self, last: Publish, found: Checksum) -> Touched | None:
        """The only entities whose rows may need writing, if the table is as `last` left it. None if any row may."""
        store = self._view.store
        if last.contents != TableContents(self._recipe(), found):
            return None
        if last.known_at > store.ledger.size() or store.ledger.entry(last.known_at).root != last.root:
            return None
        try:
            before = self._view.earlier(last.known_at).on(last.as_of)
            return touched(before, self._view, self._fields)
        except DamageError:  # to a table that is no longer in use
            return None

    def _held(self, reasons: Sequence[str], numbers: str = "") -> UnapprovedError:
        return UnapprovedError(
            f"The publish to {self._table} is held. It would {'; and '.join(reasons)}.{numbers}",
            "Nothing was changed. If that is meant, add --force (in Python, force=True). Or publish to a new table.",
        )

    def _stage(self, present: Present, only: Touched | None) -> int:
        """Fill NEW and ENDED. Returns how many entities ended."""
        db, names = self._db, list(self._types)
        db.run(f"CREATE TEMP TABLE {NEW} ({', '.join(map(self._declaration, names))}) ON COMMIT DROP")
        db.run(f"CREATE TEMP TABLE {ENDED} (jurisdiction text, entity text) ON COMMIT DROP")
        db.copy_in(NEW, names, self._chunks(present, only))
        unmatched = present.unmatched()
        db.copy_in(ENDED, KEY, [as_csv(unmatched)])
        db.run(f"ANALYZE {NEW} (jurisdiction, entity), {ENDED}")
        changed = db.run(f"DELETE FROM {ENDED} e USING {NEW} n WHERE {same_entity('e', 'n')}")
        db.run(f"ANALYZE {ENDED}")
        return len(unmatched) - changed.rowcount

    def _write(self, found: Checksum) -> PublishOutcome:
        """Apply NEW and ENDED to the table, whose checksum was `found`."""
        db, table, names = self._db, self._table.sql, list(self._types)
        # The new checksum is of what is sent, so that a trigger's edits are found like any others.
        keys = f"SELECT jurisdiction, entity FROM {NEW} UNION SELECT jurisdiction, entity FROM {ENDED}"
        replaced = self._checksum(f"{table} t JOIN ({keys}) k USING (jurisdiction, entity)")
        total = found.total - replaced.total + self._checksum(f"{NEW} t").total
        own = OwnColumns(db, self._table, names)
        kept = own.keep()
        deleted = db.run(f"DELETE FROM {table} t USING {ENDED} e WHERE {same_entity('t', 'e')}")
        assignments = ", ".join(f"{name} = n.{name}" for name in map(quoted, names[len(KEY) :]))
        updated = db.run(
            f"""UPDATE {table} t SET {assignments}
            FROM {NEW} n WHERE {same_entity("t", "n")}
            AND {server_fingerprint(self._types, "t")} <> {server_fingerprint(self._types, "n")}"""
        )
        listed = ", ".join(map(quoted, names))
        insert = f"""INSERT INTO {table} ({listed}) SELECT {listed} FROM {NEW} n
            WHERE NOT EXISTS (SELECT FROM {table} t WHERE {same_entity("t", "n")})"""
        restored = 0
        returning = own.returning()
        if returning:
            # New entities go first, since a kept value may refer to one. Last come those that got nothing back.
            inserted = db.run(f"{insert} AND NOT {returning}").rowcount
            returned, restored = own.restore()
            inserted += returned + db.run(insert).rowcount
        else:
            inserted = db.run(insert).rowcount
        counts = PublishCounts(self._rows, inserted, updated.rowcount, deleted.rowcount)
        contents = TableContents(self._recipe(), Checksum(self._rows, total))
        return PublishOutcome(counts, contents, kept, restored, own.unrestored())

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
        missing = [name for name in self._types if name not in present]
        if missing:
            additions = ", ".join(f"ADD COLUMN {self._declaration(name)}" for name in missing)
            self._db.run(f"ALTER TABLE {table.sql} {additions}")
            self._index(missing)

    def _declaration(self, name: str) -> str:
        kind = self._types[name]
        if kind == "geometry":
            kind = f"{self._postgis}.geometry(Geometry, 4326)"
        return f"{quoted(name)} {kind}"

    def _index(self, names: Sequence[str]) -> None:
        for name in names:
            if self._types[name] == "geometry":
                self._db.run(f"CREATE INDEX ON {self._table.sql} USING gist ({quoted(name)})")

    def _chunks(self, present: Present | None, only: Touched | None) -> Iterator[memoryview]:
        """CSV of the rows to publish, without those that are `present` already. It counts them all as it goes."""

        def write(rows: pa.Table) -> tuple[int, memoryview]:
            return len(rows), as_csv(present.lacking(rows) if present else rows)

        for count, chunk in published_rows(self._view, self._fields, self._types, self._personal, write, only):
            self._rows += count
            self._progress(f"{self._table}: publishing", self._rows, None)
            yield chunk
