"""Claims as relations with the columns of CLAIM and KIND, and those of them that stand."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import pyarrow as pa

from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.layout import MAX_SLOTS, MEMBER_SPAN, TABLE_SPAN
from muniment.model.state import FieldDefinition, Source
from muniment.resolve.attached import attached_rows
from muniment.resolve.kinds import kind_of
from muniment.resolve.preferred import preferred_batches, schema_of
from muniment.resolve.token_sql import token_of, with_input_tokens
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
KIND = {"kind": "VARCHAR"}
"""The kind of entity, as the project calls it."""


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
    selects = [f"SELECT *, {kind_column(own)} FROM {rows_of(own)}" for own in view.kinds()]
    return f"({' UNION ALL '.join(selects)})"


def kind_column(view: StoreView) -> str:
    """SQL for the column of KIND."""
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
            row = claim_of_correction(found.decision, found.number)
            corrections.append(row | {"jurisdiction": jurisdiction, "entity": entity, "field": field})
    return union(CLAIM, [*selects, *listed(db, corrections, CLAIM)])


def _standing_of_source(db: Database, view: StoreView, source: Source, field: str) -> str:
    rows = with_input_tokens(source, attached_rows(db, view, source, Shape.of(source.definition, field)), field)
    select = f"""SELECT {claim_of_record(source, field)}, date::DATE AS effective FROM {rows}
        WHERE {quoted(f"{field}.value")} <> '' AND entity IS NOT NULL"""
    if not (source.links or source.repeats_keys):
        return select
    # Rows that agree are one claim, which stands where the best of them does.
    best = "date DESC, coalesce(confidence::DOUBLE, 1) DESC"
    return f"{select} QUALIFY row_number() OVER (PARTITION BY entity, {quoted(f'{field}.origin')} ORDER BY {best}) = 1"


def claim_of_record(source: Source, field: str) -> str:
    """The columns of CLAIM, other than `effective`, for a row's claim."""
    definition, origin = source.definition, quoted(f"{field}.origin")
    t = f"({origin} // {TABLE_SPAN})"
    captures = [source.capture_of(index) for index in range(len(source.tables))]
    line = f"{origin} % {MEMBER_SPAN}"
    if definition.match.slots:
        line += f" // {MAX_SLOTS}"
    return f"""{token_of(source, field)} AS token, {literal(definition.jurisdiction)} AS jurisdiction, entity,
        {literal(field)} AS field, {quoted(f"{field}.value")} AS value, {literal(source.name)} AS source, key,
        {pick([capture.address for capture in captures], t)} AS capture,
        {pick([capture.published for capture in captures], t)}::DATE AS published,
        coalesce(confidence::DOUBLE, 1) AS confidence, {_member(source, origin)} AS member,
        {line} AS line, {_raw_cells(source, field)}::{CLAIM["raw"]} AS raw,
        {kind_of(source).basis_sql(field, t)} AS basis, {kind_of(source).rule_sql(field)}"""


def _member(source: Source, origin: str) -> str:
    """SQL for the name of the archive's member, or of the page, in which an origin lies."""
    members = [layout.member for table in source.tables for layout in table.layouts]
    starts = list(accumulate((len(table.layouts) for table in source.tables), initial=0))
    return pick(members, f"({starts}[{origin} // {TABLE_SPAN} + 1] + {origin} % {TABLE_SPAN} // {MEMBER_SPAN})")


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
    return claims_across(field, db.stream(schema_of([field.name]), partial(derived_batches, view, field.name)))


def derived_batches(view: StoreView, name: str) -> Iterator[pa.Table]:
    """What a field's rule derives across records, whether or not a correction overrules it."""
    return preferred_batches(view, [name], overruled=name)


def claims_across(field: FieldDefinition, rows: str, *more_columns: str) -> str:
    """A query for the claims in rows of `derived_batches`."""
    assert field.across
    name, value = field.name, quoted(f"{field.name}.value")
    rule = field.across.rule.name if field.across.rule.joins else "across"
    return f"""SELECT {quoted(f"{name}.token")} AS token, jurisdiction, entity, {literal(name)} AS field,
        {value} AS value, {literal(rule)} AS rule, {literal(field.across.version)} AS rule_version,
        {", ".join(more_columns)} FROM {rows} WHERE {value} IS NOT NULL"""


def claim_of_correction(decision: CorrectDecision, number: int) -> dict[str, object]:
    """The columns of CLAIM that a correction has. They are numbered from 1 within their decision."""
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
