"""Every preferred value that differs between two views, with its cause."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import pyarrow as pa

from muniment.explain.causes import OF_SERIES, ORDER, RESTATED, Difference, SourceDifference
from muniment.explain.changes import CHANGES, changes, joined_changes
from muniment.explain.reach import FieldOfKind, Reach, is_joined, joined_in_order, reads
from muniment.model.answers import Change, Diff, FieldChanges, Side
from muniment.model.layout import TABLE_SPAN
from muniment.model.names import MAIN, field_name
from muniment.model.stamps import STEP_ID
from muniment.resolve.view import StoreView
from muniment.support.columns import texts, whole
from muniment.support.engine import Database
from muniment.support.sql import limited, literal, literals

Fields = dict[str, list[str]]
"""By kind, as the store calls it."""
_WAS_CORRECTION, _IS_CORRECTION = (
    f"coalesce(regexp_matches({side}.token, '-\\d+c-'), false)" for side in ("old", "new")
)
_IS_REPAIR = """old.value IS DISTINCT FROM new.value AND causes <> [] AND causes <> ['source']
    AND NOT (old.step IS NOT NULL AND 'source' IN causes)"""
"""A worker's new rule that comes with new text is taken for news."""


class Only(NamedTuple):
    """Which changes to list: those of one field, as `Diff.by_field` names it, and of one cause."""

    field: str | None = None
    cause: str | None = None

    def has(self, field: str, causes: Sequence[str]) -> bool:
        """Whether a change is one of them."""
        return self.field in (None, field) and self.cause in (None, *causes)

    @property
    def sql(self) -> str:
        """The same, as a condition."""
        conditions = ["true"]
        if self.field:
            conditions.append(f"name = {literal(self.field)}")
        if self.cause:
            conditions.append(f"list_contains(causes, {literal(self.cause)})")
        return " AND ".join(conditions)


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
    recited: bool
    same_grounds: bool
    """A worker's two values have the same rule, and the same raw text or cited tokens, of which there are some."""
    misread: bool
    moved: bool
    corrected: bool
    """A correction was made, replaced or reverted. One that lapsed is the doing of whatever made it lapse."""


def diff(
    before: StoreView,
    after: StoreView,
    limit: int | None = None,
    *,
    per_field: int | None = None,
    kind: str | None = None,
    only: Only | None = None,
) -> Diff:
    """The preferred values and tokens that differ between two views, counted by field and by cause.

    It covers every kind of entity, or the one `kind`. Changes of value come first. `limit`, `per_field` and `only`
    bound how many are listed, not how many are counted.
    """
    kinds = [kind] if kind else list(after.whole.fields_by_kind | before.whole.fields_by_kind)
    fields = {own: _comparable(before.of_kind(own), after.of_kind(own)) for own in kinds}
    names = {field_name(own, field): (own, field) for own in kinds for field in fields[own]}
    with Database() as db:
        _find_all_changes(db, before, after, fields)
        db.rows(
            f"""CREATE TEMP VIEW asked AS FROM (SELECT *,
                if(entity_kind = {literal(MAIN)}, field, entity_kind || '.' || field) AS name FROM all_changes)
            WHERE list_contains({literals(names)}, name)"""
        )
        counts = db.rows("SELECT name, kind, causes, count(*) FROM asked GROUP BY ALL")
        listed = db.table(_listing_sql(list(names), limit, per_field, only or Only()))
        changed = set(db.rows("SELECT DISTINCT entity_kind, field FROM all_changes"))
    by_cause, by_field = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for name, of_what, causes, count in counts:
        by_field[name, of_what] += count
        by_cause.update({(cause, of_what): count for cause in causes})
    places = {own: _touched(before.of_kind(own), after.of_kind(own)) for own in kinds}
    field_changes = {}
    for name, (own, field) in names.items():
        if (own, field) in changed:
            inputs = _inputs(after.of_kind(own).about(), field, places[own])
            field_changes[name] = FieldChanges(
                values=by_field[name, "value"],
                tokens_only=by_field[name, "token"],
                derived_from=sorted(field_name(*read) for read in inputs & changed),
            )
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
        selected=sum(count for name, _, causes, count in counts if only.has(name, causes)) if only else None,
    )


def _comparable(before: StoreView, after: StoreView) -> list[str]:
    unknown = _unknown_and_alike(before, after) if before.store.gone else set()
    return [field for field in after.fields | before.fields if field not in unknown]


def _listing_sql(names: Sequence[str], limit: int | None, per_field: int | None, only: Only) -> str:
    order = f"kind DESC, list_position({literals(names)}, name), jurisdiction, entity"
    first_of_each = ""
    if per_field:
        first_of_each = f"QUALIFY row_number() OVER (PARTITION BY name ORDER BY {order}) <= {per_field}"
    return f"""SELECT entity_kind, jurisdiction || '/' || entity, field, kind, causes,
        old.value, old.token, old.source, old.origin, new.value, new.token, new.source, new.origin
        FROM asked WHERE {only.sql} {first_of_each} ORDER BY {order} {limited(limit)}"""


def _listed_changes(listed: pa.Table, before: StoreView, after: StoreView) -> Iterator[Change]:
    sides = cache(lambda own: (_sides(before.of_kind(own)), _sides(after.of_kind(own))))
    rows = zip(*(column.to_pylist() for column in listed.columns), strict=True)
    for own, entity, field, kind, causes, *cells in rows:
        old, new = sides(own)
        yield Change(
            entity=entity,
            field=field,
            kind=kind,
            causes=causes,
            before=old(field, *cells[:4]),
            after=new(field, *cells[4:]),
            entity_kind=after.of_kind(own).kind_name,
        )


def find_changes(db: Database, before: StoreView, after: StoreView, fields: Sequence[str]) -> None:
    """Make the view `changes`, of these fields of the views' kind, and of those of it that they are derived from.

    Its column `repair` says whether anything but a publisher's news changed the value.
    """
    _find_all_changes(db, before, after, {after.kind: list(fields)})
    db.rows(f"CREATE OR REPLACE TEMP VIEW changes AS FROM all_changes WHERE entity_kind = {literal(after.kind)}")


def _find_all_changes(db: Database, before: StoreView, after: StoreView, wanted: Fields) -> None:
    """Make the table `all_changes`, of these fields and of all that they rest on."""
    db.rows(
        f"""CREATE OR REPLACE TEMP TABLE all_changes AS SELECT '' AS entity_kind, '' AS jurisdiction, '' AS kind,
        []::VARCHAR[] AS causes, false AS repair, * FROM {db.name(CHANGES.empty_table())}"""
    )
    used = _with_inputs(before, after, wanted)
    sides = {kind: (before.of_kind(kind).about(*own), after.of_kind(kind).about(*own)) for kind, own in used.items()}
    touched = {kind: set(_touched(*sides[kind])) for kind in used}
    for place in sorted(set[str]().union(*touched.values())):
        differences = {kind: Difference(*sides[kind], place) for kind in used}
        for kind, difference in differences.items():
            plain = [field for field in used[kind] if not is_joined(difference.after, field)]
            if plain and place in touched[kind] and difference.sources and difference.possible:
                _compare(db, difference, plain)
                _inherit_causes(db, difference, plain)
        reach = Reach(db, differences)
        for kind, fields in joined_in_order(after, used):
            if differences[kind].sources:
                _compare_joined(db, differences[kind], fields, reach)


def _with_inputs(before: StoreView, after: StoreView, wanted: Fields) -> Fields:
    used: Fields = {}
    for kind, fields in wanted.items():
        for side in (after.of_kind(kind), before.of_kind(kind)):
            own = [field for field in fields if field in side.fields]
            used.setdefault(kind, []).extend(side.closure(*own))
    # What only the earlier side derived a field from may be joined now, and then it needs its own inputs.
    for kind, fields in list(used.items()):
        side = after.of_kind(kind)
        own = [field for field in fields if field in side.fields]
        used[kind] += side.closure(*own)
        for other, read in side.joined(*own).items():
            used.setdefault(other, []).extend(sorted(read))
    return {kind: list(dict.fromkeys(fields)) for kind, fields in used.items()}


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
    kinds = after.whole.fields_by_kind | before.whole.fields_by_kind
    for place in {place for kind in kinds for place in _touched(before.of_kind(kind), after.of_kind(kind))}:
        unknown = before.unknown_fields(place) | after.unknown_fields(place)
        bearing: dict[str, set[str]] = {}
        for side in (before, after):
            own = unknown & side.fields.keys()
            for kind, fields in [(side.kind, own), *side.joined(*own).items()]:
                for field in fields:
                    bearing.setdefault(kind, set()).update(side.of_kind(kind).bearing(field, place))
        for kind, fields in bearing.items():
            if _may_differ(Difference(before.of_kind(kind).about(), after.of_kind(kind).about(), place), fields):
                return set()
        found |= unknown
    return found


def _may_differ(difference: Difference, fields: set[str]) -> bool:
    """Whether any decision, rule or capture that bears on these fields differs."""

    def corrections(view: StoreView) -> dict[tuple[str, str, str], object]:
        return {cell: one for cell, one in view.decisions.corrected.items() if cell[2] in fields}

    if corrections(difference.before) != corrections(difference.after) or difference.moved:
        return True
    for field in fields:
        if difference.selection_changed(field) or difference.across_changed(field):
            return True
        if any(source.causes(field) or source.reordered for source in difference.stating(field)):
            return True
        # An aggregate comes and goes with its entity, whichever source gives that.
        across = field in difference.after.fields and difference.after.fields[field].across
        if across and across.rule.over and any(source.causes(field) for source in difference.sources.values()):
            return True
    return False


def _inputs(view: StoreView, field: str, places: Sequence[str]) -> set[FieldOfKind]:
    mappings = [source.definition.fields.get(field) for place in places for source in view.sources(place)]
    found = {(view.kind, item.field) for mapping in mappings if mapping for item in mapping.rule.inputs}
    if field in view.fields:
        found.update(reads(view, field))
    return found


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
    """Add the changes of one kind in one jurisdiction to the table, each with the causes that are its own."""

    def of_each_source(find: Callable[[SourceDifference, Sequence[str]], Iterator[pa.Table]]) -> str:
        return " UNION ALL ".join(
            f"SELECT {literal(name)} AS source, * FROM {db.stream(RESTATED, partial(find, source, fields))}"
            for name, source in difference.sources.items()
        )

    restated, misread = of_each_source(SourceDifference.restated), of_each_source(SourceDifference.misread)
    moved = db.name(pa.table({"text": texts(difference.moved)}))
    db.rows(
        f"""CREATE OR REPLACE TEMP TABLE found AS
        WITH restated AS (SELECT DISTINCT * FROM ({restated})), misread AS (SELECT DISTINCT * FROM ({misread}))
        SELECT c.*, old.source AS old_source, new.source AS new_source,
            old.origin // {TABLE_SPAN} AS old_table, new.origin // {TABLE_SPAN} AS new_table,
            coalesce(old.source = new.source AND old.key = new.key, false) AS same_record,
            coalesce(old.value = new.value, false) AS same_value,
            coalesce(same_record AND old.step[:{STEP_ID}] <> new.step[:{STEP_ID}], false) AS other_step,
            coalesce(old.step[{STEP_ID + 1}:] <> new.step[{STEP_ID + 1}:], false) AS recited,
            old.quoted IS DISTINCT FROM new.quoted OR (recited AND new.quoted = '') AS requoted,
            coalesce(same_record AND old.step = new.step AND NOT requoted
                AND (trim(new.quoted, chr(31) || ' ') <> '' OR contains(new.step, 'lin:')), false) AS same_grounds,
            m.key IS NOT NULL OR n.key IS NOT NULL OR ({_WAS_CORRECTION} AND e.key IS NOT NULL) AS misread,
            a.key IS NOT NULL AS old_restated, b.key IS NOT NULL AS new_restated, entity IN (FROM {moved}) AS moved,
            {_corrected_sql(db, difference)} AS corrected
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
        f"""INSERT INTO all_changes
        SELECT {literal(difference.after.kind)}, {here}, if(old.value = new.value, 'token', 'value'), causes,
            {_IS_REPAIR}, entity, f.field, old, new FROM found f
        JOIN {explained} k ON {" AND ".join(f"f.{name} IS NOT DISTINCT FROM k.{name}" for name in _Case._fields)}"""
    )


def _corrected_sql(db: Database, difference: Difference) -> str:
    """See `_Case.corrected`."""
    tokens = texts(token for decision in difference.after.decisions.standing for token in decision.tokens())
    standing = db.name(pa.table({"text": tokens}))
    return f"({_IS_CORRECTION} OR {_WAS_CORRECTION} AND old.token NOT IN (FROM {standing}))"


def _inherit_causes(db: Database, difference: Difference, fields: Sequence[str]) -> None:
    """A value derived across its entity's records takes on the causes of its inputs' changes."""
    here = f"jurisdiction = {literal(difference.jurisdiction)} AND entity_kind = {literal(difference.after.kind)}"
    for side in (difference.after, difference.before):
        for name in side.closure(*side.fields):
            if not (side.fields[name].across and name in fields):
                continue
            db.rows(
                f"""UPDATE all_changes c
                SET causes = list_filter({literals(ORDER)}, lambda cause: cause IN c.causes OR cause IN i.causes),
                    repair = c.kind = 'value' AND (c.repair OR i.repair)
                FROM (SELECT entity, flatten(list(causes)) AS causes, bool_or(repair) AS repair FROM all_changes
                    WHERE {here} AND list_contains({literals(side.closure(name)[:-1])}, field) GROUP BY entity) i
                WHERE {here} AND c.field = {literal(name)} AND c.entity = i.entity"""
            )


def _compare_joined(db: Database, difference: Difference, fields: Sequence[str], reach: Reach) -> None:
    """Add the changes of some joined fields, with the causes of whatever reached them."""
    selects = [f"SELECT {literal(name)} AS field, * FROM ({reach.of(difference.after.kind, name)})" for name in fields]
    db.rows(f"CREATE OR REPLACE TEMP TABLE reached AS {' UNION ALL '.join(selects)}")
    reached = {field for (field,) in db.rows("SELECT DISTINCT field FROM reached")}
    fields = [field for field in fields if field in reached or difference.across_changed(field)]
    if not fields:
        return
    entities = whole(db.table("SELECT DISTINCT entity FROM reached")["entity"]).cast(pa.string())
    rows = db.stream(CHANGES, partial(joined_changes, difference, fields, entities))
    other_rule = f"list_contains({literals(filter(difference.across_changed, fields))}, field)"
    db.rows(
        f"""INSERT INTO all_changes
        WITH inherited AS (SELECT field, entity, flatten(list(DISTINCT causes)) AS causes, bool_or(repair) AS repair
            FROM reached GROUP BY field, entity),
        changed AS (SELECT *, if(old.value = new.value, 'token', 'value') AS kind,
            CASE WHEN {_corrected_sql(db, difference)} THEN 'decision' WHEN {other_rule} THEN 'rule' END AS own
            FROM {rows}),
        found AS (SELECT *, list_filter({literals(ORDER)}, lambda cause: cause = own OR cause IN causes) AS reasons
            FROM changed LEFT JOIN inherited USING (field, entity))
        SELECT {literal(difference.after.kind)}, {literal(difference.jurisdiction)}, kind,
            -- A correction stays lapsed even if its inputs have since gone back to what they were.
            if(reasons = [], ['decision'], reasons),
            kind = 'value' AND (own IS NOT NULL OR coalesce(repair, false)), entity, field, old, new FROM found"""
    )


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
        if "source" in own:
            own = (own - {"source"}) | _causes_in_a_capture(source, case)
        causes |= own
    if case.moved and not case.same_record:
        causes |= {"match", "decision"}
    return causes


def _causes_in_a_capture(source: SourceDifference, case: _Case) -> set[str]:
    """A worker repairs by stamping again, so a capture of its source can bring a new rule, new raw text or both."""
    if case.same_grounds and not case.same_value:
        return {"drift"}
    if source.restamped is not None:  # its publisher said nothing new, though that of a cited value may have
        if case.field in source.restamped or (case.recited and source.restamped):
            return {"rule"}
        return {"source"} if case.recited else {"drift"}
    if not case.other_step:
        return {"source"}
    if case.requoted:
        return {"source", "rule"}
    return {"rule"}


def _causes_in_other_records(difference: Difference, fields: Sequence[str]) -> set[str]:
    """A record that won on neither side changed, or a later confirmation made another claim the newest."""
    causes: set[str] = set()
    for field in fields:
        for source in difference.stating(field):
            causes |= source.causes(field) | source.reordered
    if not causes and any(source.upgraded for field in fields for source in difference.stating(field)):
        return {"reader"}
    return causes
