"""Preferred values for whole jurisdictions, in entity order and in bounded memory.

DuckDB sorts the standing rows by entity, without tokens, and each batch of whole entities is then settled alone.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from muniment.columns import texts
from muniment.engine import Database
from muniment.model.rules import MATCHED
from muniment.model.state import Source
from muniment.resolve.contest import Contest
from muniment.resolve.links import read_links
from muniment.resolve.live import ended_rows, live_rows
from muniment.resolve.moment import Moment
from muniment.resolve.settle import DETAILS, Settled
from muniment.sql import quoted
from muniment.store.blobs import Blobs
from muniment.store.tables import Filter, Shape, raw_name
from muniment.work import in_order

_BATCH_ROWS = 65_536


def schema_of(fields: Iterable[str]) -> pa.Schema:
    details = [(f"{field}.{name}", kind) for field in fields for name, kind in DETAILS.items()]
    return pa.schema([("jurisdiction", pa.string()), ("entity", pa.string()), *details])


def with_links(source: Source, shape: Shape) -> Shape:
    return (
        shape._replace(fields=[*shape.fields, MATCHED])
        if source.definition.match.via and MATCHED not in shape.fields
        else shape
    )


def linked_rows(db: Database, blobs: Blobs, source: Source, rows: str) -> str:
    """A row once for each entity that it is linked to, or with a null entity."""
    links = f"SELECT origin, entity AS linked, share FROM {db.name(read_links(blobs, source))}"
    return f"""(SELECT * EXCLUDE (origin, linked, share)
        REPLACE (linked AS entity, coalesce(share, confidence) AS confidence)
        FROM {rows} LEFT JOIN ({links}) ON origin = {quoted(f"{MATCHED}.origin")})"""


def attached_rows(
    db: Database, moment: Moment, source: Source, shape: Shape, where: Filter | None = None, *, ended: bool = False
) -> str:
    """The rows that stand, with `entity` as decisions have it: null for a record that is attached to none.

    `named` is the entity before any decision. With `ended`, they are instead the rows that a later capture replaced.
    """
    # The stored rows of a source that is matched by place or address name no entity, so no filter could narrow them.
    via, read = source.definition.match.via, ended_rows if ended else live_rows
    rows = read(db, moment.blobs, source, with_links(source, shape), moment.as_of, None if via else where)
    rows = f"(SELECT *, entity AS named FROM {linked_rows(db, moment.blobs, source, rows) if via else rows})"
    decisions, jurisdiction = moment.decisions, source.definition.jurisdiction
    survivor = partial(decisions.survivor, jurisdiction)
    matched = [
        (key, str(decision.entity)) for (name, key), decision in decisions.matched.items() if name == source.name
    ]
    merged = [(entity, survivor(entity)) for place, entity in decisions.merged if place == jurisdiction]
    barred = {
        (key, survivor(entity))
        for (name, key), ids in decisions.unmatched.items()
        if name == source.name
        for entity in ids
    }
    unborn = [(child, child) for place, child in sorted(decisions.unborn) if place == jurisdiction and source.links]
    detached = "CASE WHEN given IS NULL THEN entity END"
    for pairs, condition, entity in (
        (matched, "key = given", "coalesce(target, entity)"),
        (merged, "entity = given", "coalesce(target, entity)"),
        (sorted(barred), "key = given AND entity = target", detached),
        (unborn, "entity = given", detached),
    ):
        if pairs:
            given, target = map(texts, zip(*pairs, strict=True))
            joined = f"{rows} LEFT JOIN {db.name(pa.table({'given': given, 'target': target}))} ON {condition}"
            rows = f"(SELECT * EXCLUDE (given, target) REPLACE ({entity} AS entity) FROM {joined})"
    return rows


def preferred_batches(
    moment: Moment, fields: Sequence[str], *, tokens: bool = True, overruled: str | None = None
) -> Iterator[pa.Table]:
    """Tables of `schema_of(fields)`. The field named by `overruled` is given without its corrections."""

    def settle(contest: Contest, rows: pa.Table) -> pa.Table:
        settled = Settled(contest, rows)
        columns = [pa.repeat(contest.jurisdiction, len(settled.entities)), settled.entities]
        for field in fields:
            columns += settled.details(field, tokens=tokens).flatten()
        return pa.table(columns, schema=schema_of(fields))

    for jurisdiction in moment.jurisdictions:
        contest = Contest(moment, jurisdiction, fields, overruled)
        yield from in_order(partial(settle, contest), contenders(contest, size=_BATCH_ROWS // 2 if tokens else None))


def contenders(
    contest: Contest, only: Mapping[str, Filter] | None = None, *, links: bool = False, size: int | None = None
) -> Iterator[pa.Table]:
    """The rows to settle. `only` narrows a source's rows, and must keep all or none of each entity's."""
    with Database() as db:
        rows = contending_rows(db, contest, only, links=links)
        yield from whole_entities(db.batches(f"FROM {rows} ORDER BY entity", size := size or _BATCH_ROWS), size)


def contending_rows(
    db: Database,
    contest: Contest,
    only: Mapping[str, Filter] | None = None,
    *,
    links: bool = False,
    ended: bool = False,
    by_key: bool = False,
) -> str:
    """With `links`, also what a record's link is made from. With `by_key`, each key is taken for an entity."""
    moment, here = contest.moment, contest.jurisdiction
    decisions = moment.decisions
    # A split's children and corrected entities exist with or without a record.
    decided = {decisions.survivor(here, child) for place, child in decisions.children if place == here}
    decided |= {
        name for (place, name, _), found in decisions.corrected.items() if place == here and not found.said.value
    }
    selects = [f"SELECT NULL::INT AS s, entity FROM {db.name(pa.table({'entity': texts(decided)}))}"]
    for s, source in enumerate(contest.sources):
        if only and source.definition.match.via and not any(s in stating for stating in contest.stating.values()):
            continue
        shape = Shape.of(source.definition, *contest.stating)
        shape = shape._replace(slots=list(dict.fromkeys([*shape.slots, *source.definition.linking * links])))
        kinds = ["value", "origin", *["context"] * shape.contexts]
        claims = [f"{field}.{name}" for field in shape.fields for name in kinds]
        columns = map(quoted, ["key", "date", "confidence", *["named"] * links, *map(raw_name, shape.slots), *claims])
        rows = attached_rows(db, moment, source, shape, (only or {}).get(source.name), ended=ended)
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
