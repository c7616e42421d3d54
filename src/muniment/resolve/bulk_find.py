"""Which of many tokens name a claim, without looking for each alone."""

from collections.abc import Iterator, Set
from contextlib import suppress

import pyarrow as pa

from muniment.model import stamps, tokens
from muniment.model.state import Source
from muniment.resolve.find import find_claim
from muniment.resolve.live import stored_rows
from muniment.resolve.preferred import preferred_batches
from muniment.resolve.stamped import read_interim
from muniment.resolve.token_sql import token_of
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, among, raw_name
from muniment.support.engine import Database
from muniment.support.errors import NotFoundError
from muniment.support.sql import quoted

_FEW = 20


def unresolved(view: StoreView, given: Set[str]) -> set[str]:
    left = set(given)
    for past in view.revisions() if left else ():
        places: dict[str, set[int]] = {}
        for token in (token for token in map(tokens.parse, left) if not token.mark):
            places.setdefault(token.prefix, set()).add(token.position)
        if not places:
            break
        for source in past.sources(withdrawn=True):
            for t in range(len(source.tables)):
                if positions := places.get(source.capture_of(t).prefix):
                    left.difference_update(_stated(past, source, t, positions))
    left.difference_update(token for decision in view.decisions.all for token in decision.tokens())
    across = [field.name for field in view.state.fields if field.across]
    for batch in preferred_batches(view, across) if len(left) > _FEW and across else ():
        left.difference_update(*(batch[f"{name}.token"].to_pylist() for name in across))
    for text in [text for text in left if tokens.parse(text).mark == "x"]:
        with suppress(NotFoundError):
            left.remove(find_claim(view, text).claim.token)
    return left


def _stated(view: StoreView, source: Source, t: int, positions: set[int]) -> Iterator[str]:
    definition, where = source.definition, among("position", pa.array(sorted(positions), pa.int64()))
    made = [f"if({quoted(f'{name}.value')} <> '', {token_of(source, name)}, '')" for name in definition.fields]
    interim = quoted(raw_name(definition.attributes.index(stamps.INTERIM))) if definition.stamped else "''"
    with Database() as db:
        rows = stored_rows(db, view.blobs, source, [t], Shape.whole(definition), where)
        for batch in db.batches(f"SELECT {', '.join([interim, *made])} FROM {rows}"):
            yield from (item.token for cell in batch.column(0).to_pylist() for item in read_interim(cell))
            yield from (token for column in batch.columns[1:] for token in column.to_pylist())
