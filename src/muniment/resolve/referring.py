"""Which entities could refer to some others, on any day. It may name too many, and never too few."""

from collections.abc import Collection, Set
from functools import partial

import pyarrow as pa

from muniment.model.decisions.base import RecordDecision
from muniment.model.decisions.entities import MergeDecision
from muniment.model.state import Source
from muniment.resolve.links import read_links
from muniment.resolve.matched import ever_linked_to
from muniment.resolve.view import StoreView
from muniment.store.tables import RECORDS, among, records_with_value
from muniment.support.columns import texts
from muniment.support.work import in_parallel


def with_merged(view: StoreView, jurisdiction: str, entities: Collection[str]) -> set[str]:
    """These entities, and whatever was ever merged with one of them."""
    pairs = [
        {merge.entity, *merge.successors}
        for merge in view.decisions.all_of(MergeDecision)
        if merge.jurisdiction == jurisdiction
    ]
    ids = set(entities)
    while more := {name for pair in pairs if not pair.isdisjoint(ids) for name in pair} - ids:
        ids |= more
    return ids


def referring(view: StoreView, jurisdiction: str, field: str, ids: Set[str], *, withdrawn: bool = False) -> set[str]:
    """The entities of a view's kind for which a record or a correction ever gave a field one of these ids.

    With `withdrawn`, the records of a withdrawn source count too.
    """
    found: set[str] = set()
    if not ids:
        return found
    for (here, entity, name), made in view.decisions.every.items():
        if (here, name) == (jurisdiction, field) and any(one.correction.value in ids for one in made):
            found.add(entity)
    if across := view.fields[field].across:
        if across.rule.via:
            return found | ever_linked_to(view, jurisdiction, field, ids)
        [item] = across.rule.followed  # a reference can only be a copy of another
        other = view.of_kind(item.kind).about()
        holders = with_merged(other, jurisdiction, referring(other, jurisdiction, item.field, ids))
        return found | referring(view, jurisdiction, item.reference, holders)
    for source in view.sources(jurisdiction, withdrawn=withdrawn):
        if field in source.definition.fields:
            found |= _stating(view, source, field, frozenset(ids))
    return found


def _stating(view: StoreView, source: Source, field: str, ids: frozenset[str]) -> set[str]:
    """The entities that a source's records with one of these values name, are linked to, or were matched to."""
    wanted = texts(ids)

    def search(place: tuple[int, int]) -> pa.Table:
        table, part = source.tables[place[0]], place[1]
        # Most states share their tables, so a walk back through them searches each once.
        name = "referring", table.parts[part], table.columns[field].values[part], field, ids
        read = partial(records_with_value, view.blobs, source.definition, table, part, field, wanted)
        return view.blobs.recent(name, read)

    places = [(t, part) for t, table in enumerate(source.tables) for part in range(len(table.parts))]
    records = pa.concat_tables([RECORDS.empty_table(), *in_parallel(search, places)])
    keys = set(records["key"].to_pylist())
    if source.definition.match.via:
        links = read_links(view.blobs, source)
        found = set(links["entity"].filter(among("key", texts(keys))(links)).to_pylist())
    else:
        found = set(records["entity"].to_pylist())
    for decision in view.decisions.all_of(RecordDecision):
        if decision.source == source.name and decision.key in keys:
            found.add(decision.entity)
    return found
