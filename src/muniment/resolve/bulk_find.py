"""Which of many tokens name a claim, and of what field, without looking for each alone."""

from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from itertools import chain

import pyarrow as pa

from muniment.model import tokens
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.deliveries import DELIVERY, Delivery
from muniment.model.state import Source
from muniment.resolve.find import find_claim
from muniment.resolve.kinds import kind_of
from muniment.resolve.live import stored_rows
from muniment.resolve.preferred import preferred_batches
from muniment.resolve.token_sql import token_of, with_input_tokens
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, among
from muniment.support.engine import Database
from muniment.support.errors import NotFoundError
from muniment.support.sql import quoted

_FEW = 20


def fields_of(view: StoreView, given: Set[str]) -> dict[str, tuple[str, str]]:
    """The kind and field of each of the tokens that names a claim which the store has ever held."""
    search = _Search(given)
    _find_those_of_records(view, search)
    for decision in view.every_decision():
        if isinstance(decision, CorrectDecision):
            for token, item in zip(decision.tokens(), decision.corrections, strict=True):
                search.note(decision.entity_kind, item.field, [token])
    _find_those_across_records(view, search)
    return search.found


class _Search:
    def __init__(self, given: Set[str]) -> None:
        self.left = set(given)
        self.found: dict[str, tuple[str, str]] = {}

    def note(self, kind: str, field: str, made: Iterable[str]) -> None:
        """These are tokens of one field."""
        met = self.left.intersection(made)
        self.found |= dict.fromkeys(met, (kind, field))
        self.left -= met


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


def _find_those_of_records(view: StoreView, search: _Search) -> None:
    if not search.left:
        return
    for past in view.revisions():
        places: dict[str, set[int]] = {}
        for token in map(tokens.parse, search.left):
            if not token.mark:
                places.setdefault(token.prefix, set()).add(token.position)
        if not places:
            return
        for source in past.every_source(withdrawn=True):
            for t in range(len(source.tables)):
                if positions := places.get(source.capture_of(t).prefix):
                    for field, made in _tokens_at(past, source, t, positions):
                        search.note(source.definition.kind, field, made)


def _find_those_across_records(view: StoreView, search: _Search) -> None:
    """Today's are matched in bulk, if that is worth it. Any others are looked for one by one."""
    for own in view.kinds():
        fields = [field.name for field in own.state.fields if field.across]
        if fields and len(search.left) > _FEW:
            for batch in preferred_batches(own, fields):
                for name in fields:
                    search.note(own.kind, name, batch[f"{name}.token"].to_pylist())
    for text in [text for text in search.left if tokens.parse(text).mark == "x"]:
        with suppress(NotFoundError):
            found = find_claim(view, text)
            search.note(found.view.kind, found.claim.field, [found.claim.token])


def _tokens_at(view: StoreView, source: Source, t: int, positions: set[int]) -> Iterator[tuple[str, list[str]]]:
    """A field and some of its tokens, until all at these positions have been given."""
    definition, where = source.definition, among("position", pa.array(sorted(positions), pa.int64()))
    for field, token in kind_of(source).interim_tokens(view.blobs, t, where):
        yield field, [token]
    made = [f"if({quoted(f'{name}.value')} <> '', {token_of(source, name)}, '')" for name in definition.fields]
    if not made:
        return
    with Database() as db:
        rows = stored_rows(db, view.blobs, source, [t], Shape.whole(definition), where)
        rows = with_input_tokens(source, rows, *definition.fields)
        for batch in db.batches(f"SELECT {', '.join(made)} FROM {rows}"):
            for field, column in zip(definition.fields, batch.columns, strict=True):
                yield field, column.to_pylist()
