"""Where two views prefer different claims: a row for each entity and field whose token differs."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from muniment.explain.causes import Difference
from muniment.model.layout import TABLE_SPAN
from muniment.resolve.competitors import Competitors
from muniment.resolve.contenders import contenders
from muniment.resolve.settle import DETAILS, WORDING, Settled
from muniment.resolve.view import StoreView
from muniment.store.tables import Filter, among
from muniment.support.columns import texts
from muniment.support.work import in_parallel

_SIDE = pa.struct(DETAILS | WORDING)
CHANGES = pa.schema([("entity", pa.string()), ("field", pa.string()), ("old", _SIDE), ("new", _SIDE)])


def changes(difference: Difference, fields: Sequence[str]) -> Iterator[pa.Table]:
    """Those rows for one jurisdiction, looking only at the entities that can have changed."""
    everywhere = [field for field in fields if difference.reaches_everywhere(field)]
    if everywhere:
        yield from _between(difference, everywhere, {})
    elsewhere = [field for field in fields if field not in everywhere]
    if elsewhere and len(difference.entities):
        only = dict.fromkeys(difference.sources, among("entity", difference.entities))
        yield from _between(difference, elsewhere, only)


def joined_changes(difference: Difference, fields: Sequence[str], reached: pa.Array) -> Iterator[pa.Table]:
    """Those rows for joined fields. Unless a rule differs, only the entities that were `reached` can have any."""
    only: dict[str, Filter] = {}
    by_place = any(map(difference.by_place, difference.after.closure(*fields)))
    if not (by_place or any(map(difference.across_changed, fields))):
        only = dict.fromkeys(difference.sources, among("entity", pa.concat_arrays([reached, difference.decided])))
    return _between(difference, fields, only)


def _between(difference: Difference, fields: Sequence[str], only: dict[str, Filter]) -> Iterator[pa.Table]:
    """Both sides come in entity order, so they are merged a batch at a time."""
    sides = [_Side(view, difference.jurisdiction, fields, only) for view in (difference.before, difference.after)]
    while any(in_parallel(_Side.fill, sides)):
        last = min(side.waiting[-1].as_py() for side in sides if len(side.waiting))
        entities = pc.unique(pa.concat_arrays([side.take(last) for side in sides]))
        places = [side.places(entities) for side in sides]
        yield from filter(None, in_parallel(partial(_changed, difference, sides, entities, places), fields))


def _changed(
    difference: Difference, sides: Sequence["_Side"], entities: pa.Array, places: Sequence[pa.Array], field: str
) -> pa.Table:
    old, new = (side.details(field, at, tokens=False) for side, at in zip(sides, places, strict=True))
    # The same row of the same capture, under the same rule, has the same token without being hashed.
    limits = [0 if source.rereads(field) else source.shared * TABLE_SPAN for source in difference.sources.values()]
    limit = pa.array(limits, pa.int64()).take(pc.index_in(old.field("source"), texts(difference.sources)))
    alike = [pc.equal(old.field(name), new.field(name)) for name in ("source", "origin")]
    same = pc.fill_null(reduce(pc.and_, alike, pc.less(old.field("origin"), limit)), False)
    doubtful = pc.and_not(pc.or_(old.field("value").is_valid(), new.field("value").is_valid()), same)
    if not doubtful.true_count:
        return CHANGES.empty_table()
    old, new = (side.details(field, at.filter(doubtful)) for side, at in zip(sides, places, strict=True))
    table = pa.table([entities.filter(doubtful), pa.repeat(field, len(old)), old, new], schema=CHANGES)
    return table.filter(pc.not_equal(*(pc.fill_null(side.field("token"), "") for side in (old, new))))


class _Side:
    """One view's preferred values, a batch at a time. `waiting` are the batch's entities that are yet to be taken."""

    def __init__(self, view: StoreView, jurisdiction: str, fields: Sequence[str], only: dict[str, Filter]) -> None:
        self._fields = [field for field in fields if field in view.fields]
        competitors = Competitors(view, jurisdiction, self._fields)
        self._batches = (Settled(competitors, rows) for rows in contenders(competitors, only))
        self._settled: Settled | None = None
        self.waiting = texts([])

    def fill(self) -> bool:
        if not len(self.waiting):
            self._settled = next(self._batches, None)
            if self._settled:
                self.waiting = self._settled.entities
        return bool(len(self.waiting))

    def take(self, last: str) -> pa.Array:
        count = pc.less_equal(self.waiting, last).true_count
        taken, self.waiting = self.waiting[:count], self.waiting[count:]
        return taken

    def places(self, entities: pa.Array) -> pa.Array:
        own = self._settled.entities if self._settled else texts([])
        return pc.index_in(entities, own)

    def details(self, field: str, at: pa.Array, *, tokens: bool = True) -> pa.StructArray:
        if not (self._settled and field in self._fields):
            return pa.StructArray.from_arrays([pa.nulls(len(at), kind.type) for kind in _SIDE], fields=_SIDE)
        found = self._settled.details(field, at, tokens=tokens)
        if not tokens:
            return found
        wording = self._settled.wording(field, at)
        return pa.StructArray.from_arrays([*found.flatten(), *wording.values()], fields=_SIDE)
