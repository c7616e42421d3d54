"""Every preferred value that differs between two views, with its cause."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import pyarrow as pa

from muniment.explain.causes import OF_SERIES, ORDER, RESTATED, Difference, SourceDifference
from muniment.explain.changes import CHANGES, changes
from muniment.model.answers import Change, Diff, FieldChanges, Side
from muniment.model.decisions.base import InForce, RecordDecision, RedrawDecision
from muniment.model.layout import TABLE_SPAN
from muniment.resolve.view import StoreView
from muniment.support.columns import texts
from muniment.support.engine import Database
from muniment.support.sql import limited, literal, literals


class _Case(NamedTuple):
    """All that the cause of a change depends on. A million changes are a handful of cases."""

    field: str
    old_source: str | None
    new_source: str | None
    old_table: int | None
    new_table: int | None
    same_record: bool
    same_value: bool
    old_restated: bool
    new_restated: bool
    other_step: bool
    requoted: bool
    misread: bool
    moved: bool
    corrected: bool
    """A correction was made, replaced or reverted. One that lapsed is the doing of whatever made it lapse."""


def diff(before: StoreView, after: StoreView, limit: int | None = None, *, per_field: int | None = None) -> Diff:
    """The preferred values and tokens that differ between two views, counted by field and by cause.

    Changes of value come first. `limit` and `per_field` bound how many are listed, not how many are counted.
    """
    fields = list(dict.fromkeys([*after.fields, *before.fields]))
    if before.store.gone:
        unknown = _unknown_and_alike(before, after)
        if unknown:
            fields = [field for field in fields if field not in unknown]
            before, after = before.about(*fields), after.about(*fields)
    with Database() as db:
        find_changes(db, before, after, fields)
        counts = db.rows("SELECT field, kind, causes, count(*) FROM changes GROUP BY ALL")
        listed = db.table(_listing_sql(fields, limit, per_field))
    by_cause, by_field = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for field, kind, causes, count in counts:
        by_field[field, kind] += count
        by_cause.update({(cause, kind): count for cause in causes})
    places = _touched(before, after)
    changed = [field for field in fields if by_field[field, "value"] or by_field[field, "token"]]
    field_changes = {
        field: FieldChanges(
            values=by_field[field, "value"],
            tokens_only=by_field[field, "token"],
            derived_from=[name for name in _inputs(after, field, places) if name in changed],
        )
        for field in changed
    }
    all_by_cause = {cause: by_cause[cause, "value"] + by_cause[cause, "token"] for cause in ORDER}
    return Diff(
        before=before.position,
        after=after.position,
        values=sum(one.values for one in field_changes.values()),
        tokens_only=sum(one.tokens_only for one in field_changes.values()),
        by_cause={cause: count for cause, count in all_by_cause.items() if count},
        values_by_cause={cause: by_cause[cause, "value"] for cause in ORDER if by_cause[cause, "value"]},
        by_field=field_changes,
        changes=list(_listed_changes(listed, before, after)),
    )


def _listing_sql(fields: Sequence[str], limit: int | None, per_field: int | None) -> str:
    order = f"kind DESC, list_position({literals(fields)}, field), jurisdiction, entity"
    first_of_each = ""
    if per_field:
        first_of_each = f"QUALIFY row_number() OVER (PARTITION BY field ORDER BY {order}) <= {per_field}"
    return f"""SELECT jurisdiction || '/' || entity, field, kind, causes,
        old.value, old.token, old.source, old.origin, new.value, new.token, new.source, new.origin
        FROM changes {first_of_each} ORDER BY {order} {limited(limit)}"""


def _listed_changes(listed: pa.Table, before: StoreView, after: StoreView) -> Iterator[Change]:
    old, new = _sides(before), _sides(after)
    rows = zip(*(column.to_pylist() for column in listed.columns), strict=True)
    for entity, field, kind, causes, *cells in rows:
        was, now = old(field, *cells[:4]), new(field, *cells[4:])
        yield Change(entity=entity, field=field, kind=kind, causes=causes, before=was, after=now)


def find_changes(db: Database, before: StoreView, after: StoreView, fields: Sequence[str]) -> None:
    """Make the table `changes`, of these fields and those that they are derived from across records."""
    db.rows(
        f"""CREATE OR REPLACE TEMP TABLE changes AS SELECT '' AS jurisdiction, '' AS kind, []::VARCHAR[] AS causes, *
        FROM {db.name(CHANGES.empty_table())}"""
    )
    used: list[str] = []
    for side in (after, before):
        used += side.closure(*(field for field in fields if field in side.fields))
    for jurisdiction in _touched(before, after):
        difference = Difference(before, after, jurisdiction)
        if difference.possible:
            _compare(db, difference, list(dict.fromkeys(used)))


def _touched(before: StoreView, after: StoreView) -> list[str]:
    """The jurisdictions in which anything could differ, found without reading a source."""
    places = sorted({*before.jurisdictions, *after.jurisdictions})
    if (before.state.fields, before.as_of) != (after.state.fields, after.as_of):
        return places
    decided = _decided_otherwise(before, after)
    return [place for place in places if place in decided or before.refs.get(place) != after.refs.get(place)]


def _decided_otherwise(before: StoreView, after: StoreView) -> set[str]:
    """The jurisdictions of the entities whose decisions were made, undone or reviewed between two views."""
    old, new = before.decisions, after.decisions
    runs = {decision.run for decision in old.standing} ^ {decision.run for decision in new.standing}
    runs.update(review.decision for review in set(old.reviews.values()) ^ set(new.reviews.values()))
    differing = [decision for decision in (*old.all, *new.all) if decision.run in runs]
    return {jurisdiction for decision in differing for jurisdiction, _ in decision.entities()}


def _unknown_and_alike(before: StoreView, after: StoreView) -> set[str]:
    """The fields that a purge has left unknown, if nothing that bears on them differs. Else there is no answer."""
    found: set[str] = set()
    for place in _touched(before, after):
        unknown = before.unknown_fields(place) | after.unknown_fields(place)
        bearing: set[str] = set()
        for side in (before, after):
            for field in unknown & side.fields.keys():
                bearing |= side.bearing(field, place)
        if bearing and _may_differ(Difference(before.about(), after.about(), place), bearing):
            return set()
        found |= unknown
    return found


def _may_differ(difference: Difference, fields: set[str]) -> bool:
    """Whether any decision, rule or capture that bears on these fields differs."""

    def corrections(view: StoreView) -> dict[tuple[str, str, str], object]:
        return {cell: one for cell, one in view.decisions.corrected.items() if cell[2] in fields}

    if corrections(difference.before) != corrections(difference.after) or _moved(difference):
        return True
    for field in fields:
        if difference.selection_changed(field) or difference.across_changed(field):
            return True
        if any(source.causes(field) or source.reordered for source in difference.stating(field)):
            return True
    return False


def _inputs(view: StoreView, field: str, places: Sequence[str]) -> list[str]:
    mappings = [source.definition.fields.get(field) for place in places for source in view.sources(place)]
    if field in view.fields:
        mappings.append(view.fields[field].across)
    return sorted({item.field for mapping in mappings if mapping for item in mapping.rule.inputs})


def _sides(view: StoreView) -> Callable[[str, str | None, str | None, str | None, int], Side]:
    named = cache(view.source)

    def side(field: str, value: str | None, token: str | None, source: str | None, origin: int) -> Side:
        address = date = unit = None
        if source:
            capture = named(source).capture_of(origin // TABLE_SPAN)
            address, date = capture.address, capture.date
        if field in view.fields:
            unit = view.fields[field].unit
        return Side(value=value, token=token, source=source, capture=address, published=date, unit=unit)

    return side


def _compare(db: Database, difference: Difference, fields: Sequence[str]) -> None:
    """Add one jurisdiction's changes to the table."""

    def of_each_source(find: Callable[[SourceDifference, Sequence[str]], Iterator[pa.Table]]) -> str:
        return " UNION ALL ".join(
            f"SELECT {literal(name)} AS source, * FROM {db.stream(RESTATED, partial(find, source, fields))}"
            for name, source in difference.sources.items()
        )

    restated, misread = of_each_source(SourceDifference.restated), of_each_source(SourceDifference.misread)
    tokens = texts(token for decision in difference.after.decisions.standing for token in decision.tokens())
    standing = db.name(pa.table({"text": tokens}))
    moved = db.name(pa.table({"text": texts(_moved(difference))}))
    was_correction, is_correction = (
        f"coalesce(regexp_matches({side}.token, '-\\d+c-'), false)" for side in ("old", "new")
    )
    db.rows(
        f"""CREATE OR REPLACE TEMP TABLE found AS
        WITH restated AS (SELECT DISTINCT * FROM ({restated})), misread AS (SELECT DISTINCT * FROM ({misread}))
        SELECT c.*, old.source AS old_source, new.source AS new_source,
            old.origin // {TABLE_SPAN} AS old_table, new.origin // {TABLE_SPAN} AS new_table,
            coalesce(old.source = new.source AND old.key = new.key, false) AS same_record,
            coalesce(old.value = new.value, false) AS same_value,
            coalesce(same_record AND old.step <> new.step, false) AS other_step,
            old.quoted IS DISTINCT FROM new.quoted AS requoted,
            m.key IS NOT NULL OR n.key IS NOT NULL OR ({was_correction} AND e.key IS NOT NULL) AS misread,
            a.key IS NOT NULL AS old_restated, b.key IS NOT NULL AS new_restated, entity IN (FROM {moved}) AS moved,
            {is_correction} OR {was_correction} AND old.token NOT IN (FROM {standing}) AS corrected
        FROM {db.stream(CHANGES, lambda: changes(difference, fields))} c
        LEFT JOIN restated a ON a.source = old.source AND a.key = old.key AND a.field = c.field
        LEFT JOIN restated b ON b.source = new.source AND b.key = new.key AND b.field = c.field
        LEFT JOIN misread m ON m.source = old.source AND m.key = old.key AND m.field = c.field
        LEFT JOIN misread n ON n.source = new.source AND n.key = new.key AND n.field = c.field
        -- A correction that lapses has no record, but its entity may be named after one.
        LEFT JOIN (SELECT DISTINCT field, key FROM misread) e ON e.key = c.entity AND e.field = c.field"""
    )
    cases = db.table(f"SELECT DISTINCT {', '.join(_Case._fields)} FROM found")
    causes = [sorted(_causes(difference, _Case(**case)), key=ORDER.index) for case in cases.to_pylist()]
    explained = db.name(cases.append_column("causes", pa.array(causes, pa.list_(pa.string()))))
    here = literal(difference.jurisdiction)
    db.rows(
        f"""INSERT INTO changes
        SELECT {here}, if(old.value = new.value, 'token', 'value'), causes, entity, f.field, old, new FROM found f
        JOIN {explained} k ON {" AND ".join(f"f.{name} IS NOT DISTINCT FROM k.{name}" for name in _Case._fields)}"""
    )
    _inherit_causes(db, difference)


def _inherit_causes(db: Database, difference: Difference) -> None:
    """A value derived across records takes on the causes of its inputs' changes."""
    here = literal(difference.jurisdiction)
    for side in (difference.after, difference.before):
        for name in side.closure(*side.fields):
            if not side.fields[name].across:
                continue
            db.rows(
                f"""UPDATE changes c
                SET causes = list_filter({literals(ORDER)}, lambda cause: cause IN c.causes OR cause IN i.causes)
                FROM (SELECT entity, flatten(list(causes)) AS causes FROM changes
                    WHERE jurisdiction = {here} AND list_contains({literals(side.closure(name)[:-1])}, field)
                    GROUP BY entity) i
                WHERE c.jurisdiction = {here} AND c.field = {literal(name)} AND c.entity = i.entity"""
            )


def _moving_decisions(in_force: InForce) -> dict[int, RecordDecision | RedrawDecision]:
    """The matches, unmatches, merges and splits that are in force, by run."""
    found: list[RecordDecision | RedrawDecision] = [*in_force.matched.values()]
    found += [*in_force.merged.values(), *in_force.split.values()]
    for barred in in_force.unmatched.values():
        found += barred.values()
    return {decision.run: decision for decision in found}


def _moved(difference: Difference) -> set[str]:
    """The entities that gained or lost a record, or their id, by a decision."""
    sides, here = (difference.before.decisions, difference.after.decisions), difference.jurisdiction
    old, new = map(_moving_decisions, sides)
    ids: set[str] = set()
    for run, decision in (old | new).items():
        if (run in old and run in new) or decision.jurisdiction != here:
            continue
        ids |= {name for _, name in decision.entities()}
        if isinstance(decision, RecordDecision):
            ids |= set(difference.sources[decision.source].entities(texts([decision.key])).to_pylist())
    return ids | {side.survivor(here, name) for side in sides for name in ids}


def _causes(difference: Difference, case: _Case) -> set[str]:
    """Why the values or tokens of one case changed."""
    if case.corrected:
        return {"decision"}
    causes = set()
    if difference.across_changed(case.field):
        causes.add("rule")
    if any(side.fields[case.field].across for side in difference.having(case.field)):
        return causes
    causes |= _causes_in_own_records(difference, case)
    winning = [difference.sources[name] for name in (case.old_source, case.new_source) if name]
    if case.misread or (case.same_record and case.same_value and any(source.upgraded for source in winning)):
        causes.add("reader")
    fields = [case.field, *difference.partners(case.field)]
    reselected = any(map(difference.selection_changed, fields))
    if reselected and not case.same_record and (not causes or (case.old_source and case.new_source)):
        causes.add("selection")
    if not causes:  # its own records say what they did, so another came to lead, or to win the field that it goes with
        for source in winning:
            causes |= source.reordered
    if not causes:
        causes = _causes_in_other_records(difference, fields)
    if causes:
        return causes
    return {"selection"} if reselected else {"decision"}


def _causes_in_own_records(difference: Difference, case: _Case) -> set[str]:
    """What differs in the record that won before, and in the one that wins now."""
    causes: set[str] = set()
    for name, restated in ((case.old_source, case.old_restated), (case.new_source, case.new_restated)):
        if not name:
            continue
        source = difference.sources[name]
        if case.same_record and source.old and source.new:
            restated = source.old.tables[case.old_table or 0].capture != source.new.tables[case.new_table or 0].capture
        own = set(source.causes(case.field))
        if not restated:
            own -= OF_SERIES
        if case.same_record:
            own.discard("match")
        causes |= own
    # A worker repairs by stamping again, so a capture of its source can bring a new rule, new raw text or both.
    if case.other_step and "source" in causes:
        causes.add("rule")
        if not case.requoted:
            causes.remove("source")
    if case.moved and not case.same_record:
        causes |= {"match", "decision"}
    return causes


def _causes_in_other_records(difference: Difference, fields: Sequence[str]) -> set[str]:
    """A record that won on neither side changed, or a later confirmation made another claim the newest."""
    causes: set[str] = set()
    for field in fields:
        for source in difference.stating(field):
            causes |= source.causes(field) | source.reordered
    if not causes and any(source.upgraded for field in fields for source in difference.stating(field)):
        return {"reader"}
    return causes
