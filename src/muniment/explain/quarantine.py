"""What stands in quarantine: rows that are not records, and cells that failed their rule."""

from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.answers import Quarantine, QuarantineCount, Quarantined
from muniment.model.state import FieldDefinition, Source
from muniment.resolve.live import live_rows
from muniment.resolve.preferred import preferred_batches
from muniment.resolve.view import StoreView
from muniment.rules.evaluate import Evaluator
from muniment.store.tables import Shape, get_table, raw_name
from muniment.support.columns import texts, whole
from muniment.support.engine import Database
from muniment.support.sql import quoted

_Group = tuple[Source | None, str | None, pa.Table]


def quarantine(view: StoreView, source: str | None, field: str | None, limit: int | None) -> Quarantine:
    """What is in quarantine, of one source or field or of all. `limit` bounds what is listed, not what is counted."""
    wanted = field and view.field(field).name
    groups: list[_Group] = []
    if source:
        groups += _of_source(view, view.source(source), wanted)
    else:
        for each in view.sources():
            groups += _of_source(view, each, wanted)
        groups += [_across(view, one) for one in view.state.fields if one.across and wanted in (None, one.name)]
    counts = []
    for one, name, rows in groups:
        for pair in pc.value_counts(rows["reason"]).to_pylist():
            counts.append(QuarantineCount(one.name if one else None, name, pair["values"], pair["counts"]))
    items = (_item(one, name, row) for one, name, rows in groups for row in rows.slice(0, limit).to_pylist())
    return Quarantine(sum(count.count for count in counts), counts, list(islice(items, limit)))


def _of_source(view: StoreView, source: Source, wanted: str | None) -> Iterator[_Group]:
    rejects = []
    if not wanted:  # a row that is not a record has no field
        for t in source.until(view.as_of).standing:
            if address := source.tables[t].rejects:
                rows = get_table(view.blobs, address)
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


def _across(view: StoreView, field: FieldDefinition) -> _Group:
    assert field.across
    names = [item.field for item in field.across.rule.inputs]
    found = [pa.table({"entity": texts([]), "reason": texts([])})]
    for batch in preferred_batches(view, names, tokens=False):
        inputs = [pc.fill_null(whole(batch[f"{name}.value"]), "") for name in names]
        reasons = Evaluator(view.blobs, field.across).run(inputs, len(batch)).reasons
        entities = pc.binary_join_element_wise(batch["jurisdiction"], batch["entity"], "/")
        found.append(pa.table({"entity": entities, "reason": reasons}).filter(reasons.is_valid()))
    return None, field.name, pa.concat_tables(found)


def _item(source: Source | None, field: str | None, row: dict[str, str]) -> Quarantined:
    if source is None:
        return Quarantined(None, field, row["reason"], row["entity"])
    t, definition = int(row["t"]), source.definition
    entity = None
    if definition.match.by_key:
        entity = row["key"]
    elif not definition.match.via:
        entity = row["entity"]
    slots = definition.slots(field) if field else []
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
