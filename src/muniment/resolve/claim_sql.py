"""Claims as relations: those that stand, and all that were ever made. Both have the columns of CLAIM."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.layout import MEMBER_SPAN, TABLE_SPAN
from muniment.model.runs import STATE, Run
from muniment.model.state import FieldDefinition, Source
from muniment.resolve.attached import attached_rows, linked_rows, with_links
from muniment.resolve.kinds import kind_of
from muniment.resolve.links import read_links
from muniment.resolve.live import stored_rows
from muniment.resolve.preferred import preferred_batches, schema_of
from muniment.resolve.token_sql import token_of
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, raw_name
from muniment.support.engine import Database
from muniment.support.sql import literal, pick, quoted

CLAIM = {
    **dict.fromkeys(("token", "jurisdiction", "entity", "field", "value", "source", "key", "capture"), "VARCHAR"),
    **{"published": "DATE", "effective": "DATE", "confidence": "DOUBLE", "member": "VARCHAR", "line": "BIGINT"},
    **{"raw": "MAP(VARCHAR, VARCHAR)", "rule": "VARCHAR", "rule_version": "VARCHAR", "table_versions": "VARCHAR[]"},
    **{"basis": "VARCHAR", "cited": "VARCHAR[]"},
}
MADE = {"run": "BIGINT", "run_id": "VARCHAR", "actor": "VARCHAR", "time": "TIMESTAMP"}
Narrowing = Callable[[Source, str], str | None]
"""Given a source and a field, a condition on its rows, or None to leave the field out."""


def union(columns: dict[str, str], selects: Sequence[str]) -> str:
    nothing = f"SELECT {', '.join(f'NULL::{kind} AS {quoted(name)}' for name, kind in columns.items())} WHERE false"
    return "(" + " UNION ALL BY NAME ".join(f"({select})" for select in (nothing, *selects)) + ")"


def _of_record(source: Source, field: str) -> str:
    definition, origin = source.definition, quoted(f"{field}.origin")
    t, tables = f"({origin} // {TABLE_SPAN})", range(len(source.tables))
    slots = definition.quoted(field)
    members = [[layout.member for layout in table.layouts] for table in source.tables]
    member = " ".join(
        f"WHEN {i} THEN {pick(names, f'{origin} % {TABLE_SPAN} // {MEMBER_SPAN}')}" for i, names in enumerate(members)
    )
    names = {slot: definition.attributes[slot][0] for slot in slots}
    raw = ", ".join(
        f"{literal(name)}: {quoted(raw_name(slot))}" for name, slot in {v: k for k, v in names.items()}.items()
    )
    return f"""{token_of(source, field)} AS token, {literal(definition.jurisdiction)} AS jurisdiction, entity,
        {literal(field)} AS field, {quoted(f"{field}.value")} AS value, {literal(source.name)} AS source, key,
        {pick([source.capture_of(i).address for i in tables], t)} AS capture,
        {pick([source.capture_of(i).published for i in tables], t)}::DATE AS published,
        coalesce(confidence::DOUBLE, 1) AS confidence, CASE {t} {member} END AS member,
        {origin} % {MEMBER_SPAN} AS line, MAP {{{raw}}}::{CLAIM["raw"]} AS raw,
        {literal(definition.traits.basis)} AS basis, {kind_of(source).rule_sql(field)}"""


def _of_entity(db: Database, view: StoreView, field: FieldDefinition) -> str:
    """A field derived across records, which is computed only when a query reaches it."""
    assert field.across
    name, value = field.name, quoted(f"{field.name}.value")
    rows = db.stream(schema_of([name]), partial(preferred_batches, view, [name], overruled=name))
    return f"""SELECT {quoted(f"{name}.token")} AS token, jurisdiction, entity, {literal(name)} AS field,
        {value} AS value, 'across' AS rule, {literal(field.across.version)} AS rule_version
        FROM {rows} WHERE {value} IS NOT NULL"""


def listed(db: Database, rows: list[dict[str, object]], kinds: dict[str, str]) -> list[str]:
    columns = ", ".join(f"{quoted(name)}::{kinds[name]} AS {quoted(name)}" for name in rows[0]) if rows else ""
    return [f"SELECT {columns} FROM {db.name(pa.Table.from_pylist(rows))}"] if rows else []


def standing_claims(db: Database, view: StoreView, fields: Sequence[str]) -> str:
    """Winners and losers. A correction is here until it lapses."""
    selects = []
    for source in view.sources():
        for field in (name for name in fields if name in source.definition.fields and source.tables):
            rows = attached_rows(db, view, source, Shape.of(source.definition, field))
            claim = f"entity, {quoted(f'{field}.origin')}"
            several = source.links or source.repeats_keys
            best = "date DESC, coalesce(confidence::DOUBLE, 1) DESC"
            agreeing = f"QUALIFY row_number() OVER (PARTITION BY {claim} ORDER BY {best}) = 1"
            selects.append(
                f"""SELECT {_of_record(source, field)}, date::DATE AS effective FROM {rows}
                WHERE {quoted(f"{field}.value")} <> '' AND entity IS NOT NULL
                {agreeing if several else ""}"""
            )
    selects += [_of_entity(db, view, view.fields[name]) for name in fields if view.fields[name].across]
    corrections: list[dict[str, object]] = [
        {"token": found.decision.token(found.number), "jurisdiction": place, "entity": entity, "field": field}
        | {"value": found.correction.value, "rule": "correction", "basis": "attested"}
        for (place, entity, field), found in view.decisions.corrected.items()
        if field in fields
    ]
    return union(CLAIM, [*selects, *listed(db, corrections, CLAIM)])


def claims_ever(db: Database, view: StoreView, narrow: Narrowing | None = None, *, every_row: bool = False) -> str:
    """Each with the columns of MADE, for the run that first made it. `narrow` keeps only claims of records.

    With `every_row`, a claim comes once for each stored row that holds it, whose entity may differ.
    """
    groups: dict[tuple[str | None, ...], list[str]] = {}
    corrections: list[dict[str, object]] = []
    for run, state, source, t, field in _steps(view, every_row):
        made = {"run": run.position, "run_id": run.id, "actor": run.actor, "time": run.time.removesuffix("Z")}
        stamp = ", ".join(f"{literal(str(value))}::{MADE[name]} AS {quoted(name)}" for name, value in made.items())
        if source and (condition := narrow(source, field) if narrow else "true"):
            shape = with_links(source, Shape.of(source.definition, field))
            shape = shape._replace(slots=[*shape.slots, *kind_of(source).interim_slots()])
            rows = stored_rows(db, view.blobs, source, [t], shape)
            if source.definition.match.via:
                unattached = f"(SELECT * REPLACE (NULL::VARCHAR AS entity) FROM {rows})"
                rows = linked_rows(db, read_links(view.blobs, source), rows) if every_row else unattached
            first = "true" if every_row else f"{quoted(f'{field}.origin')} = t * {TABLE_SPAN} + position"
            groups.setdefault((source.name, field, source.capture_of(t).address), []).append(
                f"""SELECT {_of_record(source, field)}, {stamp},
                coalesce(effective, {literal(source.capture_of(t).date)})::DATE AS effective
                FROM {rows} WHERE {quoted(f"{field}.value")} <> '' AND {first} AND {condition}"""
            )
        elif not source and not narrow and field:
            groups.setdefault((None, field), []).append(
                f"SELECT *, {stamp} FROM ({_of_entity(db, state, state.fields[field])})"
            )
        elif not source and not narrow:
            for decision in map(view.store.decision, run.decisions):
                if not isinstance(decision, CorrectDecision):
                    continue
                corrections += [
                    {"token": decision.token(number), "jurisdiction": item.jurisdiction, "entity": item.entity}
                    | {"field": item.field, "value": item.value, "rule": "correction", "basis": "attested", **made}
                    for number, item in enumerate(decision.corrections, 1)
                ]
    # A late release or a repair makes some steps again, and some of their claims are the same as before.
    once = f"QUALIFY row_number() OVER (PARTITION BY token{', jurisdiction, entity' * every_row} ORDER BY run) = 1"
    selects = [
        group[0] if len(group) == 1 else f"FROM {union(CLAIM | MADE, group)} {once}" for group in groups.values()
    ]
    return union(CLAIM | MADE, [*selects, *listed(db, corrections, CLAIM | MADE)])


def _steps(view: StoreView, by_links: bool) -> Iterator[tuple[Run, StoreView, Source | None, int, str]]:
    """Oldest first: a run's decisions (no field), its fields derived across records (no source), its new columns."""
    seen: set[tuple[object, ...]] = set()
    for run in reversed(list(view.store.ledger.about(STATE, view.position))):
        state = StoreView.of(view.store, run)
        yield run, state, None, 0, ""
        yield from ((run, state, None, 0, field.name) for field in state.state.fields if field.across)
        for source in map(state.source, run.sources):
            counts: tuple[int, ...] = ()
            for t, table in enumerate(source.tables):
                counts += (source.capture_of(t).occurrence,)
                for field, column in table.columns.items():
                    step = (
                        source.name,
                        source.definition.jurisdiction,
                        column.chain,
                        counts,
                        source.links if by_links else None,
                    )
                    if step not in seen:
                        seen.add(step)
                        yield run, state, source, t, field
