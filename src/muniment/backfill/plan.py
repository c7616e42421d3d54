"""Planning a backfill. It only reads."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from muniment.backfill import personal
from muniment.backfill.applied import BASIS, added_columns
from muniment.backfill.rows import TableCopy, target_of
from muniment.deliver.columns_of import column_named, fields_of
from muniment.deliver.grade import with_remade
from muniment.deliver.gradebook import Gradebook
from muniment.model import clock
from muniment.model.deliveries import BackfillPlan, GradedColumns, RowCounts
from muniment.model.state import Source
from muniment.postgres import adopted_map, field_view
from muniment.postgres.connection import MARK, Connection, Relation, TableName, checked_name
from muniment.resolve.view import StoreView
from muniment.store.tables import put_table
from muniment.support.columns import in_parts, whole
from muniment.support.errors import InputError, suggest
from muniment.support.sql import quoted
from muniment.support.work import Progress, scratch

Reader = Callable[[TableName, Relation], tuple[StoreView, GradedColumns]]
"""Gives the view of the kind that a table holds, and how its rows are read."""
Replay = Callable[[StoreView, Sequence[Source], Sequence[str]], pa.Array]
"""Raises unless these fields of these sources replay, and gives the tokens of the stamps that were made again."""


def reading_of(
    view: StoreView,
    table: TableName,
    relation: Relation,
    key: str,
    renamed: Mapping[str, str],
    only: Sequence[str],
    jurisdiction: str | None,
    jurisdiction_column: str | None,
    written: str | None,
) -> GradedColumns:
    """Which of a table's columns name the entity, and which are graded as which fields."""
    names, label = list(relation.columns), str(table)
    key = column_named(key, names, label)
    where, written = (name and column_named(name, names, label) for name in (jurisdiction_column, written))
    if written and not relation.columns[written].startswith(("timestamp", "date")):
        raise InputError(f"{table}.{written} holds no times.", "Name the column that says when each row was written.")
    known = view.jurisdictions
    if bool(jurisdiction) == bool(where) and (jurisdiction or len(known) != 1):
        advice = f"Give --jurisdiction or --jurisdiction-column. The store has: {', '.join(known[:10])}."
        raise InputError(f"Whose ids are those of {table}?", advice)
    if jurisdiction and jurisdiction not in known:
        raise InputError(f'There is no jurisdiction "{jurisdiction}".', suggest(jurisdiction, known))
    columns = fields_of(view, label, names, renamed, only, (key, where))
    row = tuple(name for name in names if name not in added_columns(columns))
    return GradedColumns(
        key=key,
        columns=columns,
        jurisdiction=None if where else jurisdiction or known[0],
        jurisdiction_column=where,
        written=written,
        row=row,
    )


def make_plan(
    db: Connection,
    name: str,
    read: Reader,
    replay: Replay,
    planner: str,
    progress: Progress,
) -> BackfillPlan:
    """Read and grade a table, and return what a backfill would write to it."""
    with scratch() as folder:
        with db.transaction(read_only=True):
            table = db.table(name, existing=True)
            relation = db.relation(table)
            assert relation
            if relation.kind not in ("r", "p") or MARK in relation.comment:
                what = "was published by Muniment" if MARK in relation.comment else "is not a table"
                raise InputError(f"{table} {what}.", "Name a table of your own.")
            view, reading = read(table, relation)
            target = target_of(db, table, relation)
            ddl, warnings = _ddl(table, relation, reading), list(_warnings(db, table, relation, reading))
            warnings += personal.warnings(db, view, table, relation)
            rows = TableCopy(view, reading, folder, progress)
            rows.read(db, table, relation, lambda chunk: pc.invert(chunk["done"]))
        sources = [one for one in view.sources() if reading.jurisdiction in (None, one.definition.jurisdiction)]
        remade = replay(view, sources, list(reading.columns.values()))
        tally, supported, origin = Gradebook(list(reading.columns)), 0, 0

        def prints() -> Iterator[pa.Table]:
            nonlocal supported, origin
            for batch in with_remade(rows.graded(), remade):
                tally.add(batch)
                supported += whole(batch["supported"]).true_count
                origin += whole(pc.equal(batch[f"new {BASIS}"], "origin")).true_count
                yield batch.select(["print"]).filter(batch["supported"])

        parts = tuple(put_table(view.blobs, part) for part in in_parts(prints()))
    if tally.rows and not tally.known:
        like = f', such as "{tally.samples[0].key}",' if tally.samples else ""
        warnings.append(f"No id in {reading.key}{like} names an entity. Look for lost leading zeros.")
    if tally.outranked:
        warnings.append(f"{tally.outranked:,} values would get the token of a claim that has lost or ended.")
    counts = RowCounts(
        total=rows.total,
        supported=supported,
        unsupported=tally.rows - supported,
        with_provenance=rows.total - tally.rows,
        origin=origin,
    )
    return BackfillPlan(
        target=target,
        reading=reading,
        position=view.position,
        as_of=view.as_of,
        sources=tuple(source.name for source in sources),
        ddl=ddl,
        rows=counts,
        by_column=tally.by_column,
        samples=tuple(tally.samples),
        warnings=tuple(warnings),
        planner=planner,
        time=clock.now(),
        blobs=parts,
        entity_kind=view.kind,
    )


def _ddl(table: TableName, relation: Relation, reading: GradedColumns) -> tuple[str, ...]:
    additions = []
    for name, kind in added_columns(reading.columns).items():
        present = relation.columns.get(checked_name(name, "The column"))
        fits = present in (None, kind) or (present, kind) == ("character varying", "text")
        if name in (reading.key, *reading.columns) or not fits:
            raise InputError(
                f"{table} has a column {name} that could not hold provenance.", "Rename it, or leave it out."
            )
        if not present:
            additions.append(f"ADD COLUMN IF NOT EXISTS {quoted(name)} {kind}")
    return (f"ALTER TABLE {table.sql} {', '.join(additions)}",) if additions else ()


def triggers(db: Connection, relation: Relation) -> list[str]:
    """Those that an update sets off, on the table or on its partitions and children."""
    query = """WITH RECURSIVE tree (oid) AS
        (SELECT $1::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = oid)
        SELECT DISTINCT tgname FROM pg_trigger JOIN tree ON tgrelid = tree.oid
        WHERE NOT tgisinternal AND tgenabled <> 'D' AND tgtype & 16 <> 0 ORDER BY 1"""
    return [name for (name,) in db.run(query, relation.oid)]


def _warnings(db: Connection, table: TableName, relation: Relation, reading: GradedColumns) -> Iterator[str]:
    if present := [name for name in added_columns(reading.columns) if name in relation.columns]:
        yield f"{table} already has {', '.join(present)}. They are filled only in rows where all of them are NULL."
    if db.relation(TableName(table.schema, adopted_map.NAME)):
        yield f"The apply also writes this store's own rows of {table.schema}.{adopted_map.NAME}."
    if names := triggers(db, relation):
        yield f"An update sets off {', '.join(names)}. If that changes a row, the apply stops before it commits."
    yield f"The apply also makes the view {field_view.name_beside(table)}."
