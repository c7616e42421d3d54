"""References that name nothing: a sale of a lot that no roll has, or of one that has since been split.

A reference that is derived, as `parcel.zone` is, counts only where it was corrected. The one that it copies is listed.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.reports import Dangling, DanglingCount
from muniment.model.state import FieldDefinition
from muniment.model.withheld import WITHHELD
from muniment.resolve.competitors import Competitors
from muniment.resolve.contenders import BATCH_ROWS, contending_rows, whole_entities
from muniment.resolve.entities import EntityResolver
from muniment.resolve.settle import Settled
from muniment.resolve.view import StoreView
from muniment.support.columns import texts
from muniment.support.engine import Database
from muniment.support.sql import literal, quoted

_COLUMNS = ("kind", "jurisdiction", "entity", "field", "value", "refers_to", "reason")
_ROWS = pa.schema([(name, pa.string()) for name in _COLUMNS])
_VALUES = pa.schema([("entity", pa.string()), ("value", pa.string())])


class Reference(NamedTuple):
    """A field that refers, in one jurisdiction. `view` is of its own kind, and `target` of the one that it names."""

    view: StoreView
    jurisdiction: str
    field: FieldDefinition
    target: StoreView


def references(views: Sequence[StoreView]) -> Iterator[Reference]:
    """Those of these kinds."""
    for view in views:
        for field in view.state.fields:
            if not field.refers:
                continue
            for jurisdiction in view.jurisdictions:
                yield Reference(view.about(field.name), jurisdiction, field, view.of_kind(field.refers))


def dangling_rows(db: Database, view: StoreView) -> str:
    """SQL with a row for each reference, of any kind, that names nothing."""
    return db.stream(_ROWS, lambda: map(rows_of, references(view.kinds())))


def dangling(among: Iterator[Reference], limit: int | None) -> tuple[list[Dangling], list[DanglingCount]]:
    """At most `limit` of the values of these references that name nothing, and the counts of all."""
    listed: list[Dangling] = []
    counts = []
    for reference in among:
        rows = rows_of(reference)
        if not len(rows):
            continue
        counts.append(
            DanglingCount(
                kind=reference.view.kind_name,
                jurisdiction=reference.jurisdiction,
                field=reference.field.name,
                refers_to=reference.target.kind_name,
                count=len(rows),
            )
        )
        room = None if limit is None else limit - len(listed)
        for row in rows.slice(0, room).to_pylist():
            row["entity"] = f"{row.pop('jurisdiction')}/{row['entity']}"
            listed.append(Dangling(**row))
    return listed, counts


def rows_of(reference: Reference) -> pa.Table:
    """One reference's rows of `dangling_rows`, in order of entity."""
    view, here, field, target = reference
    corrected = {entity for place, entity, name in view.decisions.corrected if (place, name) == (here, field.name)}
    if field.across and not corrected:
        return _ROWS.empty_table()
    with Database() as db:
        values = f"FROM {db.name(_corrected_values(reference, corrected))}"
        if not field.across:
            stated = f"FROM {_preferred_values(db, reference)}"
            if corrected:
                stated += f" ANTI JOIN {db.name(pa.table({'entity': texts(corrected)}))} USING (entity)"
            values += f" UNION ALL {stated}"
        found = db.table(
            f"""SELECT {literal(view.kind_name)}, {literal(here)}, entity, {literal(field.name)}, value,
                {literal(target.kind_name)}, reason
            FROM {_naming_nothing(db, target, here, f"({values})")} ORDER BY entity"""
        )
    return found.rename_columns(_ROWS.names).cast(_ROWS)


def why_nothing(target: StoreView, jurisdiction: str, ids: Collection[str]) -> dict[str, str]:
    """Those of the ids that lead to no entity of a kind, each with its reason."""
    with Database() as db:
        given = db.name(pa.table({"value": texts(ids)}))
        return dict(db.rows(f"SELECT value, reason FROM {_naming_nothing(db, target, jurisdiction, given)}"))


def _naming_nothing(db: Database, target: StoreView, here: str, rows: str) -> str:
    """SQL for those of the rows whose `value` leads to no entity that stands, with a `reason`."""
    decisions = target.decisions
    standing = contending_rows(db, Competitors(target.about(), here, []))
    # An id that is merged or split has no rows of its own, so only those that are left need be followed.
    lost = f"FROM {rows} AS own ANTI JOIN {standing} AS other ON own.value = other.entity WHERE own.value <> ''"
    if target.blobs.mask:
        lost += f" AND own.value <> {literal(WITHHELD)}"
    no_such = literal(f"no such {target.kind_name}")
    retired = [entity for place, entity in (*decisions.merged, *decisions.split) if place == here]
    if not retired:
        return f"(SELECT *, {no_such} AS reason FROM ({lost}))"
    survivors = [decisions.survivor(here, entity) for entity in retired]
    splits = [decisions.split.get((here, entity)) for entity in survivors]
    fates = {
        "value": texts(retired),
        "survivor": texts(survivors),
        "why": texts(f"split in run {split.run}" if split else None for split in splits),
    }
    followed = f"FROM ({lost}) LEFT JOIN {db.name(pa.table(fates))} USING (value)"
    return f"""(SELECT * EXCLUDE (survivor, why), coalesce(why, {no_such}) AS reason
        FROM ({followed}) AS own ANTI JOIN {standing} AS other ON own.survivor = other.entity)"""


def _corrected_values(reference: Reference, entities: Collection[str]) -> pa.Table:
    """The preferred values of the few entities that have a correction, which may or may not still apply."""
    view, here, field, _ = reference
    found: dict[str, str] = {}
    if entities:
        resolver = EntityResolver(view, here, entities, [field.name])
        for entity in entities:
            claims = resolver.claims(entity, field.name)
            is_own = bool(claims) and (bool(claims[0].decision) or not field.across)
            if is_own and not view.decisions.retirement(here, entity):
                found[entity] = claims[0].value
    return pa.table([texts(found), texts(found.values())], schema=_VALUES)


def _preferred_values(db: Database, reference: Reference) -> str:
    """SQL for the `entity` and preferred `value` of at least those entities whose reference names nothing."""
    view, here, field, target = reference
    competitors = Competitors(view, here, [field.name])
    if field.name not in competitors.stating:
        return db.name(_VALUES.empty_table())
    stated = f"(SELECT entity, {quoted(f'{field.name}.value')} AS value FROM {contending_rows(db, competitors)})"
    if _has_no_rivals(competitors, field):
        return stated
    # Settling needs a sort, so it is spent only on the entities that have a row in doubt.
    doubtful = db.table(f"SELECT DISTINCT entity FROM {_naming_nothing(db, target, here, stated)}")
    if not len(doubtful):
        return db.name(_VALUES.empty_table())
    rows = f"(FROM {contending_rows(db, competitors)} SEMI JOIN {db.name(doubtful)} USING (entity))"
    parts = [_VALUES.empty_table()]
    for batch in whole_entities(db.batches(f"FROM {rows} ORDER BY entity", BATCH_ROWS), BATCH_ROWS):
        settled = Settled(competitors, batch)
        parts.append(pa.table([settled.entities, pc.cast(settled.values(field.name), pa.string())], schema=_VALUES))
    return db.name(pa.concat_tables(parts))


def _has_no_rivals(competitors: Competitors, field: FieldDefinition) -> bool:
    """Whether each entity has at most one row that states a field, so that it needs no settling."""
    first, *others = (competitors.sources[s] for s in competitors.stating[field.name])
    keys, entities = competitors.view.decisions.movable(first.definition)
    return first.definition.match.by_key and not (others or first.repeats_keys or keys or entities or field.partner)
