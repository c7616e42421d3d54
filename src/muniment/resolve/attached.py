"""A source's standing rows as SQL, each with the entity that its match rule, its links and any decisions give it."""

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.rules import MATCHED
from muniment.model.state import Source
from muniment.resolve.links import on_day, read_links
from muniment.resolve.live import ended_rows, live_rows
from muniment.resolve.view import StoreView
from muniment.store.tables import Filter, Shape, read_tables
from muniment.support.columns import blanks, texts
from muniment.support.engine import Database
from muniment.support.sql import quoted

_NAMING = pa.schema([("key", pa.string()), ("entity", pa.string())])


def with_links(source: Source, shape: Shape) -> Shape:
    """The shape, with the field by which the source's rows find their links, if they have any."""
    if source.definition.match.via and MATCHED not in shape.fields:
        return shape._replace(fields=[*shape.fields, MATCHED])
    return shape


def linked_rows(db: Database, links: pa.Table, rows: str) -> str:
    """A row once for each of its links, with any `share`; or with a null entity."""
    given = f"SELECT origin, entity AS linked, share FROM {db.name(links)}"
    return f"""(SELECT * EXCLUDE (origin, linked)
        REPLACE (linked AS entity, coalesce(share, confidence) AS confidence)
        FROM {rows} LEFT JOIN ({given}) ON origin = {quoted(f"{MATCHED}.origin")})"""


def attached_rows(
    db: Database, view: StoreView, source: Source, shape: Shape, where: Filter | None = None, *, ended: bool = False
) -> str:
    """The rows that stand, with `entity` as decisions have it: null for a record that is attached to none.

    `named` is the entity before any decision, and `listed` the table that gives the row. With `ended`, they are instead
    the rows that a later capture replaced.
    """
    read = ended_rows if ended else live_rows
    if source.definition.match.via:
        # Its stored rows name no entity, so no filter could narrow them.
        rows = read(db, view.blobs, source, with_links(source, shape), view.as_of)
        rows = linked_rows(db, on_day(read_links(view.blobs, source), view.as_of), rows)
    else:
        rows = read(db, view.blobs, source, shape, view.as_of, where)
    rows = f"(SELECT *, entity AS named, t AS listed FROM {rows})"
    moves = _moves(view, source)
    if not len(moves):
        return rows
    return f"""(SELECT * EXCLUDE (moved_key, moved_from, moved_to)
        REPLACE (if(moved_key IS NULL, entity, moved_to) AS entity)
        FROM {rows} LEFT JOIN {db.name(moves)} ON key = moved_key AND coalesce(entity, '') = moved_from)"""


def _moves(view: StoreView, source: Source) -> pa.Table:
    """Where decisions take the few records that they bear on."""
    decisions, definition = view.decisions, source.definition
    keys, entities = map(texts, decisions.movable(definition))

    def movable(rows: pa.Table) -> pa.Array:
        return pc.or_(pc.is_in(rows["key"], keys), pc.is_in(rows["entity"], entities))

    found = [_NAMING.empty_table()]
    if definition.match.via:
        links = read_links(view.blobs, source)
        found.append(links.filter(movable(links)).select(_NAMING.names))
        found.append(pa.table([keys, blanks(len(keys))], schema=_NAMING))
    elif len(keys) or len(entities):
        parts = read_tables(view.blobs, source, dict.fromkeys(range(len(source.tables)), movable), Shape())
        found += (part.select(_NAMING.names) for part in parts)
    pairs = sorted({(row["key"], row["entity"]) for row in pa.concat_tables(found).to_pylist()})
    return pa.table(
        {
            "moved_key": texts(key for key, _ in pairs),
            "moved_from": texts(entity for _, entity in pairs),
            "moved_to": texts(decisions.attach(definition, key, entity) for key, entity in pairs),
        }
    )
