"""The rows that compete in one jurisdiction, in entity order and in batches of whole entities."""

from collections.abc import Collection, Iterable, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.state import Source
from muniment.resolve.attached import attached_rows
from muniment.resolve.competitors import Competitors
from muniment.resolve.live import tables_in_play
from muniment.resolve.records import shape_to_select, with_link_cells
from muniment.resolve.row_order import Ranks, ranks_of
from muniment.resolve.side_by_side import side_by_side
from muniment.store.tables import Filter, Shape, raw_columns, raw_name
from muniment.support.columns import texts
from muniment.support.engine import Database
from muniment.support.sql import quoted

BATCH_ROWS = 65_536
_USUAL_FIELDS = 16
"""With more, a batch has fewer rows, so that it takes no more memory."""
_LEAST_ROWS = 256
_CELLS_OF_A_PASS, _LEAST_COLUMNS, _NARROW = 24_000_000, 24, 100
"""A table of over `_NARROW` columns is sorted in passes, each with as many columns as hold so many cells."""
_OF_A_ROW = ("key", "date", "confidence", "named", "share", "listed", "kept_rank")


def contenders(
    competitors: Competitors,
    only: Mapping[str, Filter] | None = None,
    *,
    links: bool = False,
    size: int | None = None,
    entities: pa.Array | None = None,
) -> Iterator[pa.Table]:
    """The rows to settle. `only` narrows a source's rows, and must keep all or none of each entity's.

    With `entities`, they are the rows of just those.
    """
    size = size or BATCH_ROWS
    size = min(size, max(size * _USUAL_FIELDS // max(len(competitors.fields), 1), _LEAST_ROWS))

    def batches(columns: Collection[str] | None, order: str) -> Iterator[pa.Table]:
        with Database(reuse=columns is None) as db:
            rows = contending_rows(db, competitors, only, links=links, columns=columns)
            if entities is not None:
                rows += f" SEMI JOIN {db.name(pa.table({'entity': entities}))} USING (entity)"
            selected = "*" if columns is None else "* EXCLUDE (t, position)"
            yield from db.batches(f"SELECT {selected} FROM {rows} ORDER BY {order}", size)

    groups = [] if only else _groups_of_columns(competitors, links)
    if len(groups) < 2:
        return whole_entities(batches(None, "entity"), size)
    return whole_entities(side_by_side(batches(group, "entity, s, t, position") for group in groups), size)


def _groups_of_columns(competitors: Competitors, links: bool) -> list[list[str]]:
    """The columns of each pass. Rows that are in one place of one table differ only in those of the first."""
    names = dict.fromkeys(_OF_A_ROW)
    for source in competitors.sources:
        shape = _shape(competitors, source, links)
        for field in shape.fields:
            names |= dict.fromkeys(raw_columns(source.definition, field))
            names |= dict.fromkeys(_of_field(shape, field))
        names |= dict.fromkeys(map(raw_name, shape.slots))
    columns = list(names)
    if len(columns) <= _NARROW:
        return [columns]
    rows = 1
    for source in competitors.sources:
        rows += sum(
            part.rows for t in tables_in_play(source, competitors.view.as_of) for part in source.tables[t].parts
        )
    width = max(_CELLS_OF_A_PASS // rows, _LEAST_COLUMNS)
    return [columns[start : start + width] for start in range(0, len(columns), width)]


def contending_rows(
    db: Database,
    competitors: Competitors,
    only: Mapping[str, Filter] | None = None,
    *,
    links: bool = False,
    ended: bool = False,
    by_key: bool = False,
    columns: Collection[str] | None = None,
) -> str:
    """SQL for the rows that compete, each with its `entity` and `s`, the index of its source.

    With `links` they also have what a record's link is made from. With `ended` they are those that a later capture
    replaced. With `by_key` each key is taken for an entity. With `columns` they have no others but `t` and `position`.
    """
    view, here = competitors.view, competitors.jurisdiction
    decided = db.name(pa.table({"entity": texts(view.decisions.existing(here))}))
    selects = [f"SELECT NULL::INT AS s, entity FROM {decided}"]
    stating = {s for indexes in competitors.stating.values() for s in indexes}
    entity_column = "key" if by_key else "entity"
    for s, source in enumerate(competitors.sources):
        if only and source.definition.match.via and s not in stating:
            continue
        shape = _shape(competitors, source, links)
        names = _columns(source, shape, links)
        if columns is not None:
            names = ["t", "position", *(name for name in names if name in columns)]
            shape = _narrowed(source, shape, columns)
        where = only.get(source.name) if only else None
        rows = attached_rows(db, view, source, shape, where, ended=ended)
        if "kept_rank" in names:
            rows = _with_ranks(db, rows, ranks_of(view.blobs, source))
        selects.append(f"SELECT {s} AS s, {entity_column} AS entity, {', '.join(map(quoted, names))} FROM {rows}")
    rows = f"({' UNION ALL BY NAME '.join(selects)})"
    retired = [entity for place, entity in view.decisions.split if place == here]
    if retired and not by_key:
        rows += f" ANTI JOIN {db.name(pa.table({'entity': texts(retired)}))} USING (entity)"
    return f"(FROM {rows} WHERE entity IS NOT NULL)"


def _with_ranks(db: Database, rows: str, ranks: Ranks) -> str:
    if not ranks:
        return f"(SELECT *, 0::BIGINT AS kept_rank FROM {rows})"
    given = pa.Table.from_pylist(
        [{"t": t, "position": position, "kept": rank} for (t, position), rank in ranks.items()]
    )
    return f"(SELECT *, coalesce(kept, 0) AS kept_rank FROM {rows} LEFT JOIN {db.name(given)} USING (t, position))"


def _shape(competitors: Competitors, source: Source, links: bool) -> Shape:
    shape = shape_to_select(source, competitors.stating)
    return with_link_cells(source, shape) if links else shape


def _narrowed(source: Source, shape: Shape, columns: Collection[str]) -> Shape:
    """What must be read of a shape to give those of these columns that it has."""
    fields = [field for field in shape.fields if any(name in columns for name in _of_field(shape, field))]
    needed = Shape.of(source.definition, *fields)
    slots = [slot for slot in shape.slots if slot in needed.slots or raw_name(slot) in columns]
    return needed._replace(slots=slots)


def _columns(source: Source, shape: Shape, links: bool) -> list[str]:
    names = ["key", "date", "confidence"]
    if links:
        names.append("named")
    if source.definition.match.via:
        names.append("share")
    if source.definition.gathers_events:
        names.append("listed")
    if source.repeats_keys:
        names.append("kept_rank")
    names += map(raw_name, shape.slots)
    for field in shape.fields:
        names += _of_field(shape, field)
    return names


def _of_field(shape: Shape, field: str) -> list[str]:
    names = [f"{field}.value", f"{field}.origin"]
    if shape.contexts:
        names.append(f"{field}.context")
    return names


def whole_entities(batches: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Rows in entity order, cut again into batches of about `size` so that no entity is in two."""
    waiting = None
    for batch in batches:
        waiting = batch if waiting is None else pa.concat_tables([waiting, batch])
        if len(waiting) < size:
            continue
        start_of_last = pc.index(waiting["entity"], waiting["entity"][-1]).as_py()
        if start_of_last:
            yield waiting.slice(0, start_of_last)
            waiting = waiting.slice(start_of_last)
    if waiting is not None and len(waiting):
        yield waiting
