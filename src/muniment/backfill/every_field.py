"""The view beside a backfilled table that says, for every value with a token, which record and cells support it."""

from contextlib import suppress

import msgspec

from muniment.backfill import applied, marks
from muniment.backfill.applied import MARKS
from muniment.backfill.apply import require_target
from muniment.deliver.provenance import OTHERS, attributes_of, of_slots
from muniment.model.deliveries import BackfillPlan
from muniment.postgres import field_view
from muniment.postgres.catalogue import OF_SLOTS
from muniment.postgres.connection import Connection, TableName
from muniment.resolve.view import StoreView
from muniment.support.errors import MunimentError, UnapprovedError
from muniment.support.sql import quoted, single_quoted

_TOKEN = "r.cells ->> (f.name || '_token')"
_TOKEN_IS_OURS = marks.token_is_ours("f.name || '_token'", _TOKEN)
_ATTRIBUTES = "p.attributes -> f.name -> t.source_key"
# The team's own ingester may since have written some of a row's tokens, and its own main record. That record speaks
# only for the values whose cells it quotes. Of the others, no more is said than is still known.
_RECORD = f"""CASE
    WHEN t.{OTHERS} -> f.name ->> 'token' = {_TOKEN} THEN t.{OTHERS} -> f.name
    WHEN t.{MARKS} IS NULL THEN CASE
        WHEN {_ATTRIBUTES} IS NOT NULL OR p.attributes -> '{OF_SLOTS}' -> t.source_key IS NULL THEN r.cells
        ELSE '{{}}' END
    WHEN {marks.record_is_ours()} THEN CASE WHEN {_TOKEN_IS_OURS} THEN r.cells ELSE '{{}}' END
    WHEN jsonb_exists_any(t.raw_source, ARRAY(SELECT jsonb_array_elements_text({_ATTRIBUTES})))
        AND (t.source_key = t.{MARKS} ->> 'source_key' OR NOT {_TOKEN_IS_OURS}) THEN r.cells
    WHEN {_TOKEN_IS_OURS} THEN jsonb_build_object('source_key', t.{MARKS} -> 'source_key')
    ELSE '{{}}' END"""


def write(db: Connection, view: StoreView, plan: BackfillPlan) -> list[str]:
    """`view` is the latest, so that it knows the table's other plans. A refusal is returned as a warning."""
    table = TableName(plan.target.schema, plan.target.table)
    relation = db.relation(table)
    if not relation or not relation.columns.keys() >= {OTHERS, MARKS}:  # a plan of format 1 does not add them
        return []
    reading = plan.reading
    jurisdiction = single_quoted(reading.jurisdiction or "")
    if reading.jurisdiction_column:
        jurisdiction = f"t.{quoted(reading.jurisdiction_column)}::text"
    attributes = _attributes(view, [*_earlier_plans(view, plan), plan])
    columns = ", ".join(single_quoted(name) for name in attributes if name != OF_SLOTS)
    listing = f"SELECT ARRAY[{columns}]::text[], {single_quoted(msgspec.json.encode(attributes).decode())}::jsonb"
    parts = field_view.ViewParts(jurisdiction, f"t.{quoted(reading.key)}::text", listing, _RECORD)
    name = field_view.name_beside(table)
    try:
        with db.refusals(), db.transaction():
            if field_view.put(db, table, parts):
                return []
    except MunimentError as error:
        return [f"The view {name} is not up to date. {error.problem}"]
    return [f"The view {name} was not made: its name is taken, or this role may not. Mend that, and apply again."]


def refresh(db: Connection, view: StoreView) -> list[str]:
    """Tell the views of this database's backfilled tables of the sources that have come since. Returns any warnings."""
    standing = [address for address, (run, _) in applied.latest(view).items() if run.kind != applied.UNDONE]
    plans = [view.blobs.get_json(address, BackfillPlan) for address in standing if view.blobs.exists(address)]
    warnings = []
    for target, plan in {plan.target: plan for plan in plans}.items():
        with suppress(UnapprovedError):  # that table is not in this database
            require_target(db, target)
            warnings += write(db, view, plan)
    return warnings


def _earlier_plans(view: StoreView, plan: BackfillPlan) -> list[BackfillPlan]:
    addresses = filter(view.blobs.exists, applied.latest(view))
    plans = (view.blobs.get_json(address, BackfillPlan) for address in addresses)
    return [one for one in plans if one.target == plan.target]


def _attributes(view: StoreView, plans: list[BackfillPlan]) -> dict[str, dict[str, list[str]]]:
    """By column and then by source, as a publish records them.

    An ingester may write rows from any of today's sources. Where one has renamed an attribute since a plan read it,
    a row has either name, so both are listed with those that only some records have.
    """
    today = [(plan, view.of_kind(plan.entity_kind).about().sources()) for plan in plans]
    planned = [(plan, list(map(view.earlier(plan.position).source, plan.sources))) for plan in plans]
    found: dict[str, dict[str, list[str]]] = {}
    for plan, sources in [*today, *planned]:
        for definition in (source.definition for source in sources):
            of_some = set(found.setdefault(OF_SLOTS, {}).get(definition.name, ())).union(of_slots(definition))
            for column, field in plan.reading.columns.items():
                by_source = found.setdefault(column, {})
                if field in definition.fields:
                    names = set(attributes_of(definition, [field]))
                    known = set(by_source.get(definition.name, names))
                    by_source[definition.name] = sorted(known | names)
                    of_some |= known ^ names
            found[OF_SLOTS][definition.name] = sorted(of_some)
    return found
