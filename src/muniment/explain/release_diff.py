"""What a publisher changed between two releases of one source: records, cells and columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar, get_args

from muniment.explain.release_rows import cells_of, content_of, pair
from muniment.explain.releases import Loaded, label
from muniment.model.comparisons import (
    CellChange,
    CellCounts,
    ChangedCell,
    ColumnChange,
    ListedRecord,
    Presence,
    RecordChange,
    RecordCounts,
    Release,
    ReleaseDiff,
)
from muniment.model.names import fold, is_unnamed
from muniment.model.state import Source
from muniment.store.blobs import Blobs
from muniment.support.engine import Database

T = TypeVar("T")


def diff_releases(blobs: Blobs, source: Source, before: Loaded, after: Loaded, limit: int | None) -> ReleaseDiff:
    """Compare two releases. `limit` bounds how many cells and records are listed, not how many are counted."""
    fields = list(cells_of(source.definition))
    with Database() as db:
        carried = pair(db, blobs, source, before, after)
        found: dict[str, int] = dict(
            db.rows("SELECT coalesce(presence, 'changed'), count(*) FROM differing GROUP BY 1")
        )
        by_field = _count_cells(db, fields)
        changes = list(_changed_cells(db, fields, by_field, limit))
        regrouped, records = _records(db, fields, found, limit)
    in_both = after.table.counts.keys - found.get("added", 0) - found.get("out_of_quarantine", 0)
    unread = {fold(name) for name in before.table.unmapped}
    return ReleaseDiff(
        source=source.name,
        before=_release(before),
        after=_release(after),
        counts=RecordCounts(**found, unchanged=in_both - found.get("changed", 0)),
        regrouped=regrouped,
        by_field=by_field,
        columns_added=_columns_only_in(after, before),
        columns_gone=_columns_only_in(before, after),
        unmapped_columns=[name for name in after.table.unmapped if fold(name) in unread],
        changes=changes,
        records=records,
        notes=list(_notes(source, before, after, carried)),
    )


def _count_cells(db: Database, fields: Sequence[str]) -> dict[str, CellCounts]:
    counts = {}
    for n, field in enumerate(fields):
        if kinds := db.rows(f"SELECT kind_{n}, count(*) FROM differing WHERE kind_{n} IS NOT NULL GROUP BY 1"):
            counts[field] = CellCounts(**dict(kinds))
    return counts


def _shares(sizes: Mapping[T, int], limit: int | None) -> dict[T, int]:
    """How many examples each group gives. They take turns, so that a rare change is not crowded out by a common one."""
    if limit is None or limit >= sum(sizes.values()):
        return {group: size for group, size in sizes.items() if size}
    shares = dict.fromkeys(sizes, 0)
    while limit:
        waiting = [group for group, size in sizes.items() if shares[group] < size][:limit]
        for group in waiting:
            shares[group] += 1
        limit -= len(waiting)
    return {group: share for group, share in shares.items() if share}


def _changed_cells(
    db: Database, fields: Sequence[str], by_field: Mapping[str, CellCounts], limit: int | None
) -> Iterator[ChangedCell]:
    sizes = {(field, kind): getattr(by_field[field], kind) for field in by_field for kind in get_args(CellChange)}
    for (field, kind), share in _shares(sizes, limit).items():
        n = fields.index(field)
        query = f"SELECT key, old_{n}, new_{n} FROM differing WHERE kind_{n} = '{kind}' ORDER BY key LIMIT {share}"
        for key, old, new in db.rows(query):
            before, after = list(map(content_of, old)), list(map(content_of, new))
            yield ChangedCell(key=key, field=field, kind=kind, before=before, after=after)


def _records(
    db: Database, fields: Sequence[str], found: Mapping[str, int], limit: int | None
) -> tuple[int, list[ListedRecord]]:
    """How many are regrouped; and examples of those, and of the records that only one release has."""
    conditions: dict[RecordChange, str] = {kind: f"presence = '{kind}'" for kind in get_args(Presence)}
    conditions["regrouped"] = " AND ".join(["presence IS NULL", *(f"kind_{n} IS NULL" for n in range(len(fields)))])
    [(regrouped,)] = db.rows(f"SELECT count(*) FROM differing WHERE {conditions['regrouped']}")
    sizes = {kind: found.get(kind, 0) for kind in conditions}
    sizes["regrouped"] = regrouped
    columns = ", ".join(["key", *(f"coalesce(new_{n}, old_{n}, [])" for n in range(len(fields)))])
    records = []
    for kind, share in _shares(sizes, limit).items():
        query = f"SELECT {columns} FROM differing WHERE {conditions[kind]} ORDER BY key LIMIT {share}"
        for key, *cells in db.rows(query):
            values = {}
            for field, own in zip(fields, cells, strict=True):
                if stated := [content.value for content in map(content_of, own) if content.value]:
                    values[field] = stated
            records.append(ListedRecord(key=key, kind=kind, values=values))
    return regrouped, records


def _release(side: Loaded) -> Release:
    capture, counts = side.capture, side.table.counts
    reasons = []
    if capture.is_held and capture.hold:
        reasons = side.blobs.get_json(capture.hold.reasons, list[str])
    if side.blobs.mask:
        reasons = list(map(side.blobs.mask.scrubbed, reasons))
    return Release(
        capture=label(side.series, capture),
        name=capture.name,
        address=capture.address,
        date=capture.date,
        status="withdrawn" if side.series.withdrawn else capture.status,
        complete=side.table.complete,
        rows=counts.records + counts.rejected,
        quarantined_rows=counts.rejected,
        held_because=reasons,
    )


def _columns_only_in(side: Loaded, other: Loaded) -> list[ColumnChange]:
    """A name that changes only its case or spacing is the same column, as it is to a rule."""
    definition, shared = side.series.definition, {fold(name) for name in other.table.header}
    read = {field: [side.table.found[slot] for slot in definition.slots(field)] for field in definition.fields}
    for columns in read.values():
        columns += [published for slot in side.table.layouts[0].slots for name, published in slot if name in columns]
    return [
        ColumnChange(name, [field for field, columns in read.items() if name in columns])
        for name in side.table.header
        if fold(name) not in shared and not is_unnamed(name)
    ]


def _notes(source: Source, before: Loaded, after: Loaded, carried: int) -> Iterator[str]:
    """What the counts would otherwise be taken to say."""
    definition = source.definition
    earlier, later = label(source, before.capture), label(source, after.capture)
    if after.capture.order < before.capture.order:
        yield f"This looks back in time: {later} comes before {earlier}."
    if not after.table.complete:
        yield f"{later} {_only_a_part(after)}, so a record that it lacks is absent, and not known to be gone."
    if carried:
        yield (
            f"{earlier} {_only_a_part(before)}. Where it lacks a record of {later}, "
            f"that is compared with what an earlier release last said ({carried:,} of them)."
        )
    elif not before.table.complete and definition.mode == "snapshot":
        yield f"{earlier} {_only_a_part(before)}, so an added record may have existed already."
    if content := definition.match.content:
        columns = ", ".join(names[0] for names in content)
        unless = ", unless it was plainly amended" if definition.mode == "updates" and definition.match.by_key else ""
        yield f"{source.name} has no id, so a record that changes in any of {columns} is another{unless}."
    elif definition.traits.runs_rules and not definition.match.key:
        yield f"{source.name} has no key, so a row that changes in any column, mapped or not, counts as another record."
    if definition.traits.basis == "declared":
        yield f"A worker stamps {source.name}, so a value may differ because the worker changed."
    if before.table.counts.filtered or after.table.counts.filtered:
        yield "Only the rows that pass its `where` are compared, so a record also comes or goes by that."


def _only_a_part(side: Loaded) -> str:
    if side.series.definition.mode == "updates":
        return "holds only updates"
    if why := side.series.shortfall(-1):
        return f"is partial ({why})"
    return "is partial"
