"""What stands in quarantine: rows that are not records, and cells that failed their rule."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.explain.every_kind import kind_shown
from muniment.model.answers import Quarantine, QuarantineCount, Quarantined
from muniment.model.rules import RuleDefinition
from muniment.model.state import Source
from muniment.model.withheld import WITHHELD
from muniment.resolve.competitors import Competitors
from muniment.resolve.contenders import contenders
from muniment.resolve.live import live_rows
from muniment.resolve.settle import Settled
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, get_table, raw_name
from muniment.support.columns import texts
from muniment.support.engine import Database
from muniment.support.errors import InputError
from muniment.support.sql import quoted
from muniment.support.work import in_order

_Group = tuple[Source | None, str | None, pa.Table]


def quarantine(
    views: Sequence[StoreView], source: str | None, field: str | None, limit: int | None, reason: str | None = None
) -> Quarantine:
    """What these kinds have in quarantine, of one source, field or reason or of all. `limit` bounds only the list."""
    if source:
        views = [_kind_of(views, source, field)]
    counts: list[QuarantineCount] = []
    items: list[Quarantined] = []
    for view in views:
        kind = kind_shown(view)
        for one, name, group in _groups(view, source, field):
            rows = group
            if reason:
                rows = group.filter(pc.equal(group["reason"], reason))
            for pair in pc.value_counts(rows["reason"]).to_pylist():
                counts.append(QuarantineCount(one.name if one else None, name, pair["values"], pair["counts"], kind))
            room = None if limit is None else limit - len(items)
            items += [replace(_item(one, name, row), kind=kind) for row in rows.slice(0, room).to_pylist()]
    return Quarantine(sum(count.count for count in counts), counts, items)


def quarantined_aggregates(view: StoreView) -> list[QuarantineCount]:
    """Those of every kind. Working out aggregates takes long, so only those that can fail are."""
    counts = []
    for own in view.kinds():
        fields = [field.name for field in own.state.fields if field.across and _can_fail(field.across.rule)]
        unknown = own.unknown_fields() if fields else set()
        fields = [field for field in fields if field not in unknown]
        if not fields:
            continue
        for _, field, rows in _across(own.about(*fields), fields):
            for pair in pc.value_counts(rows["reason"]).to_pylist():
                counts.append(QuarantineCount(None, field, pair["values"], pair["counts"], kind_shown(own)))
    return counts


def _can_fail(rule: RuleDefinition) -> bool:
    """Whether it is an aggregate with a check, or with a filter that does more than compare like with like."""
    if not rule.over:
        return False
    if rule.check:
        return True
    where = rule.over.where or ""
    texts_read = [
        item.field for item in rule.over.inputs if item.type == "text" and item.field.lower() in where.lower()
    ]
    bare = re.sub(r"(?i)'[^']*'|\b(?:AND|OR|NOT|IN)\b", "?", where)
    computes = re.search(r"::|[-+*/%^]|\w\s*\(", bare)
    casts_text = texts_read and re.search(r"\b[0-9]", bare)  # as `book = 5` does
    return bool(computes or casts_text)


def _kind_of(views: Sequence[StoreView], source: str, field: str | None) -> StoreView:
    own = views[0].of_kind(views[0].source(source).definition.kind)
    if field:
        own.field(field)  # raises if its kind has none such
    if all(view.kind != own.kind for view in views):
        raise InputError(f"{source} is a source of the kind {own.kind_name}.", "Leave out --kind.")
    return own


def _groups(view: StoreView, source: str | None, field: str | None) -> Iterator[_Group]:
    wanted = field and view.field(field).name
    if source:
        yield from _of_source(view, view.source(source), wanted)
        return
    for each in view.sources():
        yield from _of_source(view, each, wanted)
    if across := [one.name for one in view.state.fields if one.across and wanted in (None, one.name)]:
        yield from _across(view, across)


def _of_source(view: StoreView, source: Source, wanted: str | None) -> Iterator[_Group]:
    rejects = []
    if not wanted:  # a row that is not a record has no field
        for t in source.until(view.as_of).standing:
            if address := source.tables[t].rejects:
                rows = _without_withheld(view, get_table(view.blobs, address))
                rejects.append(rows.append_column("t", pa.repeat(t, len(rows))))
    if rejects:
        yield source, None, pa.concat_tables(rejects)
    with Database() as db:
        for field in source.definition.fields:
            if wanted in (None, field) and any(table.columns[field].tally.quarantined for table in source.tables):
                shape = Shape([field], source.definition.slots(field), origins=False)
                rows, reason = live_rows(db, view.blobs, source, shape, view.as_of), quoted(f"{field}.reason")
                failed = f"SELECT *, {reason} AS reason FROM {rows} WHERE {reason} IS NOT NULL ORDER BY t, position"
                yield source, field, db.table(failed)


def _without_withheld(view: StoreView, rejects: pa.Table) -> pa.Table:
    """In a row that is not a record, a name may have slipped into the place of the key or the date."""
    mask = view.blobs.mask
    if not mask:
        return rejects
    rows = rejects.to_pylist()
    for row in rows:
        row["reason"] = mask.scrubbed(row["reason"])
        row |= {name: WITHHELD for name in ("key", "entity") if row[name] and mask.mentions(row[name])}
    return pa.Table.from_pylist(rows, rejects.schema)


def _across(view: StoreView, fields: Sequence[str]) -> Iterator[_Group]:
    """One pass serves all the fields that are derived across records, followed or aggregated."""
    found = {field: [pa.table({"entity": texts([]), "reason": texts([])})] for field in fields}
    for jurisdiction in view.jurisdictions:
        competitors = Competitors(view, jurisdiction, fields)
        for settled in in_order(partial(Settled, competitors), contenders(competitors)):
            for field in fields:
                rows = pa.table({"entity": settled.entities, "reason": settled.reasons[field]})
                rows = rows.filter(rows["reason"].is_valid())
                entities = pc.binary_join_element_wise(jurisdiction, rows["entity"], "/")
                found[field].append(rows.set_column(0, "entity", entities))
    for field, parts in found.items():
        yield None, field, pa.concat_tables(parts)


def _item(source: Source | None, field: str | None, row: dict[str, str]) -> Quarantined:
    if source is None:
        return Quarantined(None, field, row["reason"], row["entity"])
    t, definition = int(row["t"]), source.definition
    entity = None
    if definition.match.by_key:
        entity = row["key"]
    elif not definition.match.via:
        entity = row["entity"]
    slots = definition.quoted(field) if field else []
    capture = source.capture_of(t)
    return Quarantined(
        source=source.name,
        field=field,
        reason=row["reason"],
        entity=f"{definition.jurisdiction}/{entity}" if entity else None,
        key=row["key"] or None,
        capture=capture.address,
        file=capture.name,
        locator=source.locator(t, int(row["position"])),
        raw={source.column_name(t, slot, int(row["position"])): row[raw_name(slot)] for slot in slots},
    )
