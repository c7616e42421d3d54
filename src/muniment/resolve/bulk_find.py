"""Which of many tokens name a claim, without looking for each alone."""

from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from itertools import chain

import pyarrow as pa

from muniment.model import tokens
from muniment.model.deliveries import DELIVERY, Delivery
from muniment.model.state import Source
from muniment.resolve.find import find_claim
from muniment.resolve.kinds import kind_of
from muniment.resolve.live import stored_rows
from muniment.resolve.preferred import preferred_batches
from muniment.resolve.token_sql import token_of
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, among
from muniment.support.engine import Database
from muniment.support.errors import NotFoundError
from muniment.support.sql import quoted

_FEW = 20


def unresolved(view: StoreView, given: Set[str]) -> set[str]:
    """Those of the tokens that name no claim that the store has ever held."""
    left = set(given)
    _drop_those_of_records(view, left)
    for decision in view.every_decision():
        left.difference_update(decision.tokens())
    _drop_those_across_records(view, left)
    return left


def likely_views(view: StoreView, first: Iterable[StoreView] = ()) -> Iterator[StoreView]:
    """The views of a kind whose preferred values somebody may hold, the likeliest first, each state and day once.

    They are this one, those of `first`, those that were delivered, and those from before each revision.
    """
    seen = set()
    for one in chain([view], first, _delivered(view), view.revisions()):
        state = view.run(one.position).state, one.as_of
        if state not in seen:
            seen.add(state)
            yield one


def _delivered(view: StoreView) -> Iterator[StoreView]:
    for run in view.store.ledger.about(DELIVERY, view.position):
        delivery = view.blobs.get_json(str(run.subject), Delivery)
        if delivery.entity_kind == view.kind:
            yield view.earlier(delivery.position).on(delivery.as_of)


def _drop_those_of_records(view: StoreView, left: set[str]) -> None:
    if not left:
        return
    for past in view.revisions():
        places: dict[str, set[int]] = {}
        for token in map(tokens.parse, left):
            if not token.mark:
                places.setdefault(token.prefix, set()).add(token.position)
        if not places:
            return
        for source in past.every_source(withdrawn=True):
            for t in range(len(source.tables)):
                if positions := places.get(source.capture_of(t).prefix):
                    left.difference_update(_tokens_at(past, source, t, positions))


def _drop_those_across_records(view: StoreView, left: set[str]) -> None:
    """Today's are matched in bulk, if that is worth it. Any others are looked for one by one."""
    for own in view.kinds():
        fields = [field.name for field in own.state.fields if field.across]
        if fields and len(left) > _FEW:
            for batch in preferred_batches(own, fields):
                for name in fields:
                    left.difference_update(batch[f"{name}.token"].to_pylist())
    for text in [text for text in left if tokens.parse(text).mark == "x"]:
        with suppress(NotFoundError):
            left.remove(find_claim(view, text).claim.token)


def _tokens_at(view: StoreView, source: Source, t: int, positions: set[int]) -> Iterator[str]:
    definition, where = source.definition, among("position", pa.array(sorted(positions), pa.int64()))
    yield from kind_of(source).interim_tokens(view.blobs, t, where)
    made = [f"if({quoted(f'{name}.value')} <> '', {token_of(source, name)}, '')" for name in definition.fields]
    if not made:
        return
    with Database() as db:
        rows = stored_rows(db, view.blobs, source, [t], Shape.whole(definition), where)
        for batch in db.batches(f"SELECT {', '.join(made)} FROM {rows}"):
            for column in batch.columns:
                yield from column.to_pylist()
