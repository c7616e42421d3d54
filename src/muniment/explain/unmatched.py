"""The records that stand and are attached to no entity, or whose place or address fills no reference, and why."""

from collections.abc import Sequence
from itertools import chain

import pyarrow as pa

from muniment.explain.doubts import unlisted_keys
from muniment.model.answers import RecordInfo
from muniment.model.rules import MATCHED, RuleDefinition
from muniment.model.state import Source
from muniment.resolve.attached import attached_rows
from muniment.resolve.claim_sql import union
from muniment.resolve.links import on_day, read_links
from muniment.resolve.matched import digest_sql, reference_links
from muniment.resolve.preferred import preferred_batches, schema_of
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape
from muniment.support.engine import Database
from muniment.support.sql import limited, literal, literals, quoted

COLUMNS = dict.fromkeys(("source", "jurisdiction", "key", "reason", "located"), "VARCHAR") | {
    "candidates": "VARCHAR[]",
    "entity": "VARCHAR",
    "field": "VARCHAR",
}
FOR_A_PERSON = ("ambiguous", "unit", "no-number", "detached")
"""The reasons that a `match` is expected to settle. `explain.words` has each reason in words."""
_LONGEST = 200


def unmatched_rows(db: Database, view: StoreView, sources: Sequence[Source] | None = None) -> str:
    """SQL with the columns of COLUMNS, for these sources or for all."""
    if sources is None:
        sources = view.sources()
    selects = []
    for source in sources:
        decided_keys, _ = view.decisions.movable(source.definition)
        if source.tables and (source.definition.match.via or decided_keys):
            selects.append(_of_source(db, view, source))
    for name, field in view.fields.items():
        filling = [source for source in sources if name in source.references]
        if field.across and filling:
            selects += _of_reference(db, view, field.across.rule, filling)
    return union(COLUMNS, selects)


def _of_reference(db: Database, view: StoreView, rule: RuleDefinition, sources: Sequence[Source]) -> list[str]:
    """For each source, its records whose entities have no value for a reference, not even by a correction."""
    located = rule.inputs[0].field
    fields, columns = [located, rule.field], ["jurisdiction", "entity", f"{located}.value"]
    batches = chain([schema_of(fields).empty_table()], preferred_batches(view, fields, tokens=False))
    empty = pa.concat_tables(one.filter(one[f"{rule.field}.value"].is_null()).select(columns) for one in batches)
    waiting = db.name(empty.rename_columns(["jurisdiction", "entity", "located"]))
    selects = []
    for source in sources:
        here = source.definition.jurisdiction
        links = on_day(reference_links(view, here, rule.field), view.as_of)
        doubts = f"""SELECT located AS digest, min(doubt) AS doubt,
            list_sort(list(DISTINCT {literal(f"{here}/")} || entity)) AS candidates
            FROM {db.name(links.filter(links["doubt"].is_valid()))} GROUP BY located"""
        rows = attached_rows(db, view, source, Shape.of(source.definition, located))
        records = f"SELECT key, entity, max({quoted(f'{located}.reason')}) AS refusal FROM {rows} GROUP BY key, entity"
        selects.append(
            f"""SELECT {literal(source.name)} AS source, jurisdiction, key, entity, {literal(rule.field)} AS field,
                located[:{_LONGEST}] AS located, coalesce(candidates, []) AS candidates,
                CASE WHEN doubt IS NOT NULL THEN doubt
                    WHEN located IS NOT NULL THEN 'not-found'
                    WHEN refusal IS NOT NULL THEN 'quarantined'
                    ELSE 'blank' END AS reason
            FROM ({records}) JOIN (FROM {waiting} WHERE jurisdiction = {literal(here)}) USING (entity)
            LEFT JOIN ({doubts}) ON digest = {digest_sql("located")}"""
        )
    return selects


def _of_source(db: Database, view: StoreView, source: Source) -> str:
    definition = source.definition
    about = f"{literal(source.name)} AS source, {literal(definition.jurisdiction)} AS jurisdiction, key"
    if not definition.match.via:
        rows = attached_rows(db, view, source, Shape())
        # To detach a sale that its publisher has dropped is to end it, so that waits for nobody.
        is_ended = f"list_contains({literals(unlisted_keys(view, source))}, key)"
        return f"SELECT DISTINCT {about}, 'detached' AS reason FROM {rows} WHERE entity IS NULL AND NOT {is_ended}"
    value, reason, origin = (quoted(f"{MATCHED}.{name}") for name in ("value", "reason", "origin"))
    rows = attached_rows(db, view, source, Shape.of(definition, MATCHED))
    doubts = f"""SELECT origin, min(doubt) AS doubt,
        list({literal(f"{definition.jurisdiction}/")} || entity ORDER BY entity) AS candidates
        FROM {db.name(on_day(read_links(view.blobs, source, doubtful=True), view.as_of))} GROUP BY origin"""
    barred = literals(key for name, key in view.decisions.unmatched if name == source.name)
    alone = f"""SELECT key, {origin} AS origin, any_value({value}) AS located, any_value({reason}) AS refusal
        FROM {rows} GROUP BY key, {origin} HAVING count(entity) = 0"""
    return f"""SELECT {about}, nullif(located[:{_LONGEST}], '') AS located, coalesce(candidates, []) AS candidates,
        CASE WHEN list_contains({barred}, key) THEN 'detached'
            WHEN doubt IS NOT NULL THEN doubt
            WHEN refusal IS NOT NULL THEN 'quarantined'
            WHEN located = '' THEN 'blank'
            ELSE 'not-found' END AS reason
        FROM ({alone}) LEFT JOIN ({doubts}) USING (origin)"""


def unmatched(view: StoreView, limit: int | None) -> tuple[list[RecordInfo], list[RecordInfo], dict[str, int]]:
    """Of the view's kind: all that wait for a person; at most `limit` others; and how many of those, by reason."""
    with Database() as db:
        db.rows(f"CREATE TEMP TABLE unmatched AS FROM {unmatched_rows(db, view)}")
        listed = """SELECT source, key, jurisdiction || '/' || entity AS entity, coalesce(candidates, []) AS candidates,
            reason, located, field FROM unmatched"""
        waits, order = f"list_contains({literals(FOR_A_PERSON)}, reason)", "ORDER BY source, key, field, located"
        waiting = db.table(f"{listed} WHERE {waits} {order}").to_pylist()
        others = db.table(f"{listed} WHERE NOT {waits} {order} {limited(limit)}").to_pylist()
        counts = db.rows(f"SELECT reason, count(*) FROM unmatched WHERE NOT {waits} GROUP BY reason ORDER BY reason")
    return [RecordInfo(**row) for row in waiting], [RecordInfo(**row) for row in others], dict(counts)


def count_unmatched(view: StoreView, sources: Sequence[Source]) -> tuple[int, int]:
    """Of these sources' records without an entity: how many wait for a person, and how many do not."""
    with Database() as db:
        waits = f"list_contains({literals(FOR_A_PERSON)}, reason)"
        rows = unmatched_rows(db, view, sources)
        [(waiting, others)] = db.rows(f"SELECT count(*) FILTER ({waits}), count(*) FILTER (NOT {waits}) FROM {rows}")
    return waiting, others
