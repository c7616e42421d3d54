"""New records without an id that may be standing ones which the publisher has amended. Only a person can tell."""

from collections.abc import Iterator, Sequence

from muniment.explain.every_kind import kind_shown
from muniment.model.reports import Doubt
from muniment.model.state import Source
from muniment.resolve.records import KeyHistory, Record
from muniment.resolve.view import StoreView
from muniment.store.tables import get_table
from muniment.support.errors import counted


def doubts(views: Sequence[StoreView]) -> Iterator[Doubt]:
    """Those of these kinds that neither a decision nor a later release has settled."""
    for view in views:
        for ref in view.state.sources:
            if ref.brief and ref.brief.doubts and not ref.brief.withdrawn:
                yield from _of_source(view, view.store.source(ref.address))


def count_doubts(views: Sequence[StoreView]) -> int:
    """How many records are in doubt. One may resemble several earlier ones."""
    return len({(doubt.source, doubt.key) for doubt in doubts(views)})


def warnings_of_doubts(views: Sequence[StoreView]) -> list[str]:
    """For a build or a delivery that rests on these kinds."""
    count = count_doubts(views)
    if not count:
        return []
    return [f"{counted(count, 'record')} may be counted twice, as amended and as before. See `muniment review`."]


def _of_source(view: StoreView, source: Source) -> Iterator[Doubt]:
    tables = (get_table(view.blobs, table.doubts) for table in source.until(view.as_of).tables if table.doubts)
    pairs = [(row["key"], row["earlier"]) for table in tables for row in table.to_pylist()]
    definition, decisions = source.definition, view.decisions
    versions = KeyHistory(view.blobs, source, {key for pair in pairs for key in pair}).versions
    records = {key: by_table[max(by_table)][0] for key, by_table in versions.items()}
    entities = {key: decisions.attach(definition, key, record.entity) for key, record in records.items()}
    # A release that lists both shows that they are two.
    pairs = [(key, earlier) for key, earlier in pairs if versions[key].keys().isdisjoint(versions[earlier])]
    merged = {key: earlier for key, earlier in pairs if entities[key] == entities[earlier]}
    replaced = set(merged.values())
    for key, earlier in pairs:
        is_decided = key in merged or earlier in replaced or (source.name, key) in decisions.matched
        if is_decided or not (entities[key] and entities[earlier]):
            continue
        yield Doubt(
            source=source.name,
            key=key,
            entity=f"{definition.jurisdiction}/{entities[key]}",
            cells=_identifying_cells(source, records[key]),
            earlier=earlier,
            earlier_entity=f"{definition.jurisdiction}/{entities[earlier]}",
            earlier_cells=_identifying_cells(source, records[earlier]),
            kind=kind_shown(view),
        )


def _identifying_cells(source: Source, record: Record) -> dict[str, str]:
    slots = map(source.definition.attributes.index, source.definition.match.content)
    return {source.column_name(record.t, slot, record.position): record.raw(slot) for slot in slots}
