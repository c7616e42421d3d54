"""What followed and aggregated values rest on in other entities, checked for whole tables at once.

A table that does not replay may hide a member, or name the wrong one. So it counts against every value in its
jurisdiction that reads it, whichever members that value has.
"""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from muniment.proof.replay_tables import TableReplay
from muniment.resolve.competitors import Competitors
from muniment.resolve.contenders import contenders
from muniment.resolve.settle import Settled
from muniment.resolve.view import StoreView
from muniment.support.engine import Database

_ENTITIES = pa.schema({"jurisdiction": pa.string(), "entity": pa.string()})
_UNPROVEN = pa.schema({"jurisdiction": pa.string(), "field": pa.string(), "tried": pa.bool_()})


def _joined_ever(pasts: Sequence[StoreView], fields: Sequence[str]) -> dict[str, set[str]]:
    """By kind, the fields of other entities that these have read, under any of their rules."""
    found: dict[str, set[str]] = {}
    for past in pasts:
        for kind, read in past.joined(*(field for field in fields if field in past.fields)).items():
            found.setdefault(kind, set()).update(read)
    return found


def replay_joined(replay: TableReplay, pasts: Sequence[StoreView], fields: Sequence[str]) -> None:
    """Replay the tables, in each of these states, that the fields read of other entities."""
    for kind, read in _joined_ever(pasts, fields).items():
        for past in pasts:
            other = past.of_kind(kind).about()
            for source in other.sources(withdrawn=True):
                replay.one(other, source, sorted(read))


def unproven_joins(replay: TableReplay, pasts: Sequence[StoreView], fields: Sequence[str]) -> pa.Table:
    """Each jurisdiction and joined field that reads a table which failed its replay or, if not `tried`, had none."""
    tried: dict[tuple[str, str], bool] = {}
    homes = {(ref.name, ref.kind, ref.jurisdiction) for past in pasts for ref in past.whole.sources}
    for field in fields:
        read = _joined_ever(pasts, [field])
        if not read:
            continue
        own = read.setdefault(pasts[0].kind, set())
        own.update(name for past in pasts if field in past.fields for name in past.closure(field))
        for item in replay.unproven:
            for source, kind, jurisdiction in homes:
                if source == item.source and item.field in read.get(kind, ()):
                    tried[jurisdiction, field] = item.tried or tried.get((jurisdiction, field), False)
    rows = [{"jurisdiction": place, "field": field, "tried": was} for (place, field), was in tried.items()]
    return pa.Table.from_pylist(rows, _UNPROVEN)


def declared_through_joins(db: Database, view: StoreView, field: str) -> str | None:
    """If a field reads a worker's source through a join, SQL for the entities whose value rests on somebody's word."""

    def entities() -> Iterator[pa.Table]:
        for here in view.jurisdictions:
            competitors = Competitors(view, here, [field])
            for rows in contenders(competitors):
                settled = Settled(competitors, rows)
                ids = settled.entities.filter(settled.rests_on_a_word(field, pa.arange(0, len(settled.entities))))
                yield pa.table([pa.repeat(here, len(ids)), ids], schema=_ENTITIES)

    for kind, read in view.joined(field).items():
        for source in view.of_kind(kind).about().sources():
            if source.definition.traits.basis == "declared" and not read.isdisjoint(source.definition.fields):
                return db.stream(_ENTITIES, entities)
    return None
