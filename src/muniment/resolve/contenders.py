"""The rows that compete in one jurisdiction, in entity order and in batches of whole entities."""

from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.state import Source
from muniment.resolve.attached import attached_rows
from muniment.resolve.competitors import Competitors
from muniment.resolve.records import shape_to_select, with_link_cells
from muniment.store.tables import Filter, Shape, raw_name
from muniment.support.columns import texts
from muniment.support.engine import Database
from muniment.support.sql import quoted

BATCH_ROWS = 65_536


def contenders(
    competitors: Competitors, only: Mapping[str, Filter] | None = None, *, links: bool = False, size: int | None = None
) -> Iterator[pa.Table]:
    """The rows to settle. `only` narrows a source's rows, and must keep all or none of each entity's."""
    size = size or BATCH_ROWS
    with Database() as db:
        rows = contending_rows(db, competitors, only, links=links)
        yield from whole_entities(db.batches(f"FROM {rows} ORDER BY entity", size), size)


def contending_rows(
    db: Database,
    competitors: Competitors,
    only: Mapping[str, Filter] | None = None,
    *,
    links: bool = False,
    ended: bool = False,
    by_key: bool = False,
) -> str:
    """SQL for the rows that compete, each with its `entity` and `s`, the index of its source.

    With `links` they also have what a record's link is made from. With `ended` they are those that a later capture
    replaced. With `by_key` each key is taken for an entity.
    """
    view, here = competitors.view, competitors.jurisdiction
    decided = db.name(pa.table({"entity": texts(view.decisions.existing(here))}))
    selects = [f"SELECT NULL::INT AS s, entity FROM {decided}"]
    stating = {s for indexes in competitors.stating.values() for s in indexes}
    entity_column = "key" if by_key else "entity"
    for s, source in enumerate(competitors.sources):
        if only and source.definition.match.via and s not in stating:
            continue
        shape = shape_to_select(source, competitors.stating)
        if links:
            shape = with_link_cells(source, shape)
        where = only.get(source.name) if only else None
        rows = attached_rows(db, view, source, shape, where, ended=ended)
        columns = ", ".join(map(quoted, _columns(source, shape, links)))
        selects.append(f"SELECT {s} AS s, {entity_column} AS entity, {columns} FROM {rows}")
    rows = f"({' UNION ALL BY NAME '.join(selects)})"
    retired = [entity for place, entity in view.decisions.split if place == here]
    if retired and not by_key:
        rows += f" ANTI JOIN {db.name(pa.table({'entity': texts(retired)}))} USING (entity)"
    return f"(FROM {rows} WHERE entity IS NOT NULL)"


def _columns(source: Source, shape: Shape, links: bool) -> list[str]:
    names = ["key", "date", "confidence"]
    if links:
        names.append("named")
    if source.definition.match.via:
        names.append("share")
    names += map(raw_name, shape.slots)
    for field in shape.fields:
        names += [f"{field}.value", f"{field}.origin"]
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
