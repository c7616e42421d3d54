"""Which entities may be delivered otherwise by one view than by another. It may name too many, and never too few.

A delivered row is made from the entity's rows that stand, the order of their dates, its corrections, and what it reads
of other entities. A stored row is known by its table and position, so no value is read and no token made.
"""

from collections.abc import Sequence

import pyarrow as pa

from muniment.deliver.withheld import is_from_a_service
from muniment.model.state import Source
from muniment.resolve.competitors import Competitors
from muniment.resolve.contenders import contending_rows
from muniment.resolve.matched import chosen_links
from muniment.resolve.view import StoreView
from muniment.support.columns import texts, whole
from muniment.support.engine import Database

Touched = dict[str, pa.Array | None]
"""By jurisdiction, the ids of some entities, or None for all. One that is missing has none."""
_ATTACHMENT = ("named", "confidence", "share")


def touched(before: StoreView, after: StoreView, fields: Sequence[str]) -> Touched:
    """The views are of one store and kind, and no purge has come between them."""
    found: Touched = {}
    for here in dict.fromkeys([*after.jurisdictions, *before.jurisdictions]):
        entities = None
        if before.whole.fields_by_kind == after.whole.fields_by_kind and _read_the_same(before, after, here, fields):
            entities = _with_other_rows(before, after, here)
        if entities is None or len(entities):
            found[here] = entities
    return found


def _read_the_same(before: StoreView, after: StoreView, here: str, fields: Sequence[str]) -> bool:
    """Whether nothing has changed of the kinds of entity that these fields follow, aggregate or are matched to."""
    joined = after.joined(*fields)
    for kind in joined:
        then, now = before.of_kind(kind), after.of_kind(kind)
        if then.decisions.merged != now.decisions.merged:
            return False
        entities = _with_other_rows(then, now, here)
        if entities is None or len(entities):
            return False
    for kind in {after.kind, *joined}:
        then, now = before.of_kind(kind), after.of_kind(kind)
        matched = [name for name, field in now.fields.items() if field.across and field.across.rule.via]
        if any(chosen_links(then, here, name) != chosen_links(now, here, name) for name in matched):
            return False
    return True


def _with_other_rows(before: StoreView, after: StoreView, here: str) -> pa.Array | None:
    """The entities whose rows or corrections differ. None if more has happened than that releases were added."""
    then, now = Competitors(before, here, []), Competitors(after, here, [])
    if not now.sources or len(now.sources) != len(then.sources):
        return None
    if not all(map(_only_adds_to, now.sources, then.sources)):
        return None
    corrected = texts(entity for _, entity, *_ in _corrections(then) ^ _corrections(now))
    with Database() as db:
        sides = []
        for side, competitors in ((-1, then), (1, now)):
            rows = contending_rows(db, competitors, links=True, columns=("date", *_ATTACHMENT))
            # Each release confirms its source's rows, and so dates them anew. Only their order decides anything.
            rank = "dense_rank() OVER (PARTITION BY entity ORDER BY date)"
            sides.append(f"SELECT * EXCLUDE (date), {rank} AS rank, {side} AS side FROM {rows}")
        balance = f"SELECT * EXCLUDE (side), sum(side) AS balance FROM ({' UNION ALL '.join(sides)}) GROUP BY ALL"
        query = f"SELECT entity FROM ({balance}) WHERE balance <> 0 UNION FROM {db.name(pa.table({'id': corrected}))}"
        return whole(db.table(query)["entity"])


def _only_adds_to(source: Source, earlier: Source) -> bool:
    """Whether its earlier rows have the same cells, tokens, links and times of collection."""
    if source is earlier:
        return True
    if not source.extends(earlier) or is_from_a_service(source) != is_from_a_service(earlier):
        return False
    return all(source.capture_of(t) == earlier.capture_of(t) for t in range(len(earlier.tables)))


def _corrections(competitors: Competitors) -> set[tuple[str, ...]]:
    return {(field, *row) for field, rows in competitors.corrections.items() for row in rows}
