"""Preferred values for whole jurisdictions, in entity order and in bounded memory.

DuckDB sorts the standing rows by entity, without tokens, and each batch of whole entities is then settled alone.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from muniment.resolve.attached import attached_rows
from muniment.resolve.competitors import Competitors
from muniment.resolve.records import shape_to_select
from muniment.resolve.settle import DETAILS, Settled
from muniment.resolve.view import StoreView
from muniment.store.tables import Filter, raw_name
from muniment.support.columns import texts
from muniment.support.engine import Database
from muniment.support.sql import quoted
from muniment.support.work import in_order

_BATCH_ROWS = 65_536


def schema_of(fields: Iterable[str]) -> pa.Schema:
    details = [(f"{field}.{name}", kind) for field in fields for name, kind in DETAILS.items()]
    return pa.schema([("jurisdiction", pa.string()), ("entity", pa.string()), *details])


def preferred_batches(
    view: StoreView, fields: Sequence[str], *, tokens: bool = True, overruled: str | None = None
) -> Iterator[pa.Table]:
    """Tables of `schema_of(fields)`. The field named by `overruled` is given without its corrections."""

    def settle(competitors: Competitors, rows: pa.Table) -> pa.Table:
        settled = Settled(competitors, rows)
        columns = [pa.repeat(competitors.jurisdiction, len(settled.entities)), settled.entities]
        for field in fields:
            columns += settled.details(field, tokens=tokens).flatten()
        return pa.table(columns, schema=schema_of(fields))

    for jurisdiction in view.jurisdictions:
        competitors = Competitors(view, jurisdiction, fields, overruled)
        yield from in_order(
            partial(settle, competitors), contenders(competitors, size=_BATCH_ROWS // 2 if tokens else None)
        )


def contenders(
    competitors: Competitors, only: Mapping[str, Filter] | None = None, *, links: bool = False, size: int | None = None
) -> Iterator[pa.Table]:
    """The rows to settle. `only` narrows a source's rows, and must keep all or none of each entity's."""
    with Database() as db:
        rows = contending_rows(db, competitors, only, links=links)
        yield from whole_entities(db.batches(f"FROM {rows} ORDER BY entity", size := size or _BATCH_ROWS), size)


def contending_rows(
    db: Database,
    competitors: Competitors,
    only: Mapping[str, Filter] | None = None,
    *,
    links: bool = False,
    ended: bool = False,
    by_key: bool = False,
) -> str:
    """With `links`, also what a record's link is made from. With `by_key`, each key is taken for an entity."""
    view, here = competitors.view, competitors.jurisdiction
    decisions = view.decisions
    # A split's children and corrected entities exist with or without a record.
    decided = {decisions.survivor(here, child) for place, child in decisions.children if place == here}
    decided |= {
        name for (place, name, _), found in decisions.corrected.items() if place == here and not found.said.value
    }
    selects = [f"SELECT NULL::INT AS s, entity FROM {db.name(pa.table({'entity': texts(decided)}))}"]
    for s, source in enumerate(competitors.sources):
        if only and source.definition.match.via and not any(s in stating for stating in competitors.stating.values()):
            continue
        shape = shape_to_select(source, competitors.stating)
        shape = shape._replace(slots=list(dict.fromkeys([*shape.slots, *source.definition.linking * links])))
        kinds = ["value", "origin", *["context"] * shape.contexts]
        claims = [f"{field}.{name}" for field in shape.fields for name in kinds]
        own = ["key", "date", "confidence", *["named"] * links, *["share"] * bool(source.definition.match.via)]
        columns = map(quoted, [*own, *map(raw_name, shape.slots), *claims])
        rows = attached_rows(db, view, source, shape, (only or {}).get(source.name), ended=ended)
        selects.append(f"SELECT {s} AS s, {'key' if by_key else 'entity'} AS entity, {', '.join(columns)} FROM {rows}")
    rows = f"({' UNION ALL BY NAME '.join(selects)})"
    if retired := [entity for place, entity in decisions.split if place == here and not by_key]:
        rows += f" ANTI JOIN {db.name(pa.table({'entity': texts(retired)}))} USING (entity)"
    return f"(FROM {rows} WHERE entity IS NOT NULL)"


def whole_entities(batches: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    waiting = None
    for batch in batches:
        waiting = batch if waiting is None else pa.concat_tables([waiting, batch])
        if len(waiting) >= size and (cut := pc.index(waiting["entity"], waiting["entity"][-1]).as_py()):
            yield waiting.slice(0, cut)
            waiting = waiting.slice(cut)
    if waiting is not None and len(waiting):
        yield waiting
