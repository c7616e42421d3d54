"""Claims as relations: those that stand, and all that were ever made. Both have the columns of CLAIM and KIND."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.layout import MAX_SLOTS, MEMBER_SPAN, TABLE_SPAN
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
    "token": "VARCHAR",
    "jurisdiction": "VARCHAR",
    "entity": "VARCHAR",
    "field": "VARCHAR",
    "value": "VARCHAR",
    "source": "VARCHAR",
    "key": "VARCHAR",
    "capture": "VARCHAR",
    "published": "DATE",
    "effective": "DATE",
    "confidence": "DOUBLE",
    "member": "VARCHAR",
    "line": "BIGINT",
    "raw": "MAP(VARCHAR, VARCHAR)",
    "rule": "VARCHAR",
    "rule_version": "VARCHAR",
    "table_versions": "VARCHAR[]",
    "basis": "VARCHAR",
    "cited": "VARCHAR[]",
}
MADE = {"run": "BIGINT", "run_id": "VARCHAR", "actor": "VARCHAR", "time": "TIMESTAMP"}
KIND = {"kind": "VARCHAR"}
"""The kind of entity, as the project calls it."""
_EVER = CLAIM | MADE | KIND
Narrowing = Callable[[Source, str], str | None]
"""Given a source and a field, a condition on its rows, or None to leave the field out."""


class _NewColumn(NamedTuple):
    """One field's claims in one table of a source."""

    source: Source
    t: int
    field: str


def union(columns: dict[str, str], selects: Sequence[str]) -> str:
    """The rows of all these queries, which has `columns` (name to type) even if no query gives them."""
    nulls = ", ".join(f"NULL::{kind} AS {quoted(name)}" for name, kind in columns.items())
    nothing = f"SELECT {nulls} WHERE false"
    return "(" + " UNION ALL BY NAME ".join(f"({select})" for select in (nothing, *selects)) + ")"


def listed(db: Database, rows: list[dict[str, object]], kinds: dict[str, str]) -> list[str]:
    """For `union`: a query that gives these rows with their columns cast to `kinds`, or no query if there are none."""
    if not rows:
        return []
    columns = ", ".join(f"{quoted(name)}::{kinds[name]} AS {quoted(name)}" for name in rows[0])
    return [f"SELECT {columns} FROM {db.name(pa.Table.from_pylist(rows))}"]


def of_every_kind(view: StoreView, rows_of: Callable[[StoreView], str]) -> str:
    """The rows that each kind's view gives, with the column of KIND after their own."""
    selects = [f"SELECT *, {_kind_column(own)} FROM {rows_of(own)}" for own in view.kinds()]
    return f"({' UNION ALL '.join(selects)})"


def _kind_column(view: StoreView) -> str:
    return f"{literal(view.kind_name)} AS kind"


def standing_claims(db: Database, view: StoreView) -> str:
    """Every claim of every kind that stands, preferred or not. A correction is here until it lapses."""
    return of_every_kind(view, partial(_standing_of_kind, db))


def _standing_of_kind(db: Database, view: StoreView) -> str:
    selects, fields = [], view.fields
    for source in view.sources():
        for field in fields:
            if source.tables and field in source.definition.fields:
                selects.append(_standing_of_source(db, view, source, field))
    selects += [_of_entity(db, view, view.fields[name]) for name in fields if view.fields[name].across]
    corrections = []
    for (jurisdiction, entity, field), found in view.decisions.corrected.items():
        if field in fields:
            row = _of_correction(found.decision, found.number)
            corrections.append(row | {"jurisdiction": jurisdiction, "entity": entity, "field": field})
    return union(CLAIM, [*selects, *listed(db, corrections, CLAIM)])


def claims_ever(db: Database, view: StoreView, narrow: Narrowing | None = None, *, every_row: bool = False) -> str:
    """Every claim of every kind that was ever made, with the columns of MADE for the run that first made it.

    `narrow` keeps only claims of records. With `every_row`, a claim comes once for each stored row that holds it, whose
    entity may differ.
    """
    groups: dict[tuple[str | None, ...], list[str]] = {}  # queries that may give the same claims
    corrections: list[dict[str, object]] = []
    seen: set[tuple[object, ...]] = set()
    for run in reversed(list(view.store.ledger.about(STATE, view.position))):
        then = StoreView.of(view.store, run)
        made = {"run": run.position, "run_id": run.id, "actor": run.actor, "time": run.time.removesuffix("Z")}
        made_sql = ", ".join(f"{literal(str(value))}::{MADE[name]} AS {quoted(name)}" for name, value in made.items())
        if not narrow:
            corrections += [row | made for row in _corrections_of(view, run)]
            for own in then.kinds():
                kind = _kind_column(view.of_kind(own.kind))
                for field in own.state.fields:
                    if field.across:
                        select = f"SELECT *, {made_sql}, {kind} FROM ({_of_entity(db, own, field)})"
                        groups.setdefault((None, own.kind, field.name), []).append(select)
        for column in _new_columns(then, run, seen, by_links=every_row):
            condition = narrow(column.source, column.field) if narrow else "true"
            if condition:
                group = column.source.name, column.field, column.source.capture_of(column.t).address
                select = _of_column(db, view, column, made_sql, condition, every_row=every_row)
                groups.setdefault(group, []).append(select)
    identity = "token, jurisdiction, entity" if every_row else "token"
    selects = [_first_made(group, identity) for group in groups.values()]
    return union(_EVER, [*selects, *listed(db, corrections, _EVER)])


def _standing_of_source(db: Database, view: StoreView, source: Source, field: str) -> str:
    rows = attached_rows(db, view, source, Shape.of(source.definition, field))
    select = f"""SELECT {_of_record(source, field)}, date::DATE AS effective FROM {rows}
        WHERE {quoted(f"{field}.value")} <> '' AND entity IS NOT NULL"""
    if not (source.links or source.repeats_keys):
        return select
    # Rows that agree are one claim, which stands where the best of them does.
    best = "date DESC, coalesce(confidence::DOUBLE, 1) DESC"
    return f"{select} QUALIFY row_number() OVER (PARTITION BY entity, {quoted(f'{field}.origin')} ORDER BY {best}) = 1"


def _new_columns(then: StoreView, run: Run, seen: set[tuple[object, ...]], *, by_links: bool) -> Iterator[_NewColumn]:
    """Those of a run that are not yet in `seen`, which gains them. With `by_links`, new links make a column new."""
    for source in map(then.source, run.sources):
        links = source.links if by_links else None
        home = source.definition.kind, source.definition.jurisdiction
        occurrences: tuple[int, ...] = ()
        for t, table in enumerate(source.tables):
            occurrences += (source.capture_of(t).occurrence,)
            for field, column in table.columns.items():
                step = source.name, home, column.chain, occurrences, links
                if step not in seen:
                    seen.add(step)
                    yield _NewColumn(source, t, field)


def _of_column(
    db: Database, view: StoreView, column: _NewColumn, made_sql: str, condition: str, *, every_row: bool
) -> str:
    source, t, field = column
    shape = with_links(source, Shape.of(source.definition, field))
    shape = shape._replace(slots=[*shape.slots, *kind_of(source).interim_slots()])
    rows = stored_rows(db, view.blobs, source, [t], shape)
    if source.definition.match.via and every_row:
        rows = linked_rows(db, read_links(view.blobs, source), rows)
    elif source.definition.match.via:
        rows = f"(SELECT * REPLACE (NULL::VARCHAR AS entity) FROM {rows})"
    first_stated = "true" if every_row else f"{quoted(f'{field}.origin')} = t * {TABLE_SPAN} + position"
    return f"""SELECT {_of_record(source, field)}, {made_sql}, {_kind_column(view.of_kind(source.definition.kind))},
        coalesce(effective, {literal(source.capture_of(t).date)})::DATE AS effective
        FROM {rows} WHERE {quoted(f"{field}.value")} <> '' AND {first_stated} AND {condition}"""


def _first_made(selects: list[str], identity: str) -> str:
    """A late release or a repair makes some steps again, and some of their claims are the same as before."""
    if len(selects) == 1:
        return selects[0]
    return f"FROM {union(_EVER, selects)} QUALIFY row_number() OVER (PARTITION BY {identity} ORDER BY run) = 1"


def _of_record(source: Source, field: str) -> str:
    """The columns of CLAIM, other than `effective`, for a row's claim."""
    definition, origin = source.definition, quoted(f"{field}.origin")
    t = f"({origin} // {TABLE_SPAN})"
    captures = [source.capture_of(index) for index in range(len(source.tables))]
    members = []
    for index, table in enumerate(source.tables):
        member = pick([layout.member for layout in table.layouts], f"{origin} % {TABLE_SPAN} // {MEMBER_SPAN}")
        members.append(f"WHEN {index} THEN {member}")
    line = f"{origin} % {MEMBER_SPAN}"
    if definition.match.slots:
        line += f" // {MAX_SLOTS}"
    return f"""{token_of(source, field)} AS token, {literal(definition.jurisdiction)} AS jurisdiction, entity,
        {literal(field)} AS field, {quoted(f"{field}.value")} AS value, {literal(source.name)} AS source, key,
        {pick([capture.address for capture in captures], t)} AS capture,
        {pick([capture.published for capture in captures], t)}::DATE AS published,
        coalesce(confidence::DOUBLE, 1) AS confidence, CASE {t} {" ".join(members)} END AS member,
        {line} AS line, {_raw_cells(source, field)}::{CLAIM["raw"]} AS raw,
        {literal(definition.traits.basis)} AS basis, {kind_of(source).rule_sql(field)}"""


def _raw_cells(source: Source, field: str) -> str:
    """SQL for a map from the name of each column that a claim rests on to its text."""
    definition = source.definition
    slots = {definition.attributes[slot][0]: slot for slot in definition.quoted(field)}
    if not (definition.match.slots and slots):
        return f"MAP {{{', '.join(f'{literal(name)}: {quoted(raw_name(slot))}' for name, slot in slots.items())}}}"
    # One by one, since PRICE_1 and PRICE_{slot} may turn out to be the same column.
    maps = [f"MAP {{{_column_in_slot(source, field, slot)}: {quoted(raw_name(slot))}}}" for slot in slots.values()]
    return f"map_concat(MAP {{}}, {', '.join(maps)})"


def _column_in_slot(source: Source, field: str, attribute: int) -> str:
    """SQL for the file's own name for an attribute, in the slot where a claim was first stated."""
    origin, cases = quoted(f"{field}.origin"), []
    for t, table in enumerate(source.tables):
        member = "0" if table.layouts[0].paged else f"{origin} % {TABLE_SPAN} // {MEMBER_SPAN}"
        places = [index * MEMBER_SPAN + slot for index in range(len(table.layouts)) for slot in range(MAX_SLOTS)]
        names = [source.column_name(t, attribute, position) for position in places]
        cases.append(f"WHEN {t} THEN {pick(names, f'({member} * {MAX_SLOTS} + {origin} % {MAX_SLOTS})')}")
    return f"CASE {origin} // {TABLE_SPAN} {' '.join(cases)} END"


def _of_entity(db: Database, view: StoreView, field: FieldDefinition) -> str:
    """A field derived across records, which is computed only when a query reaches it."""
    assert field.across
    name, value = field.name, quoted(f"{field.name}.value")
    rule = field.across.rule.name if field.across.rule.joins else "across"
    rows = db.stream(schema_of([name]), partial(preferred_batches, view, [name], overruled=name))
    return f"""SELECT {quoted(f"{name}.token")} AS token, jurisdiction, entity, {literal(name)} AS field,
        {value} AS value, {literal(rule)} AS rule, {literal(field.across.version)} AS rule_version
        FROM {rows} WHERE {value} IS NOT NULL"""


def _corrections_of(view: StoreView, run: Run) -> Iterator[dict[str, object]]:
    for decision in map(view.store.decision, run.decisions):
        if isinstance(decision, CorrectDecision):
            kind = view.of_kind(decision.entity_kind).kind_name
            for number in range(1, len(decision.corrections) + 1):
                yield _of_correction(decision, number) | {"kind": kind}


def _of_correction(decision: CorrectDecision, number: int) -> dict[str, object]:
    item = decision.corrections[number - 1]
    return {
        "token": decision.token(number),
        "jurisdiction": item.jurisdiction,
        "entity": item.entity,
        "field": item.field,
        "value": item.value,
        "rule": "correction",
        "basis": "attested",
    }
