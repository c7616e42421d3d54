"""Preferred values for whole jurisdictions, in entity order and in bounded memory.

DuckDB sorts the standing rows by entity, without tokens, and each batch of whole entities is then settled alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from muniment.resolve.competitors import Competitors
from muniment.resolve.contenders import BATCH_ROWS, contenders
from muniment.resolve.settle import DETAILS, Settled
from muniment.resolve.view import StoreView
from muniment.support.work import in_order


def schema_of(fields: Iterable[str]) -> pa.Schema:
    """The columns of `preferred_batches`: the entity, and `FIELD.NAME` for each of `settle.DETAILS`."""
    details = [(f"{field}.{name}", kind) for field in fields for name, kind in DETAILS.items()]
    return pa.schema([("jurisdiction", pa.string()), ("entity", pa.string()), *details])


def preferred_batches(
    view: StoreView, fields: Sequence[str], *, tokens: bool = True, overruled: str | None = None
) -> Iterator[pa.Table]:
    """Tables of `schema_of(fields)`. The field named by `overruled` is given without its corrections."""
    schema = schema_of(fields)

    def settle(competitors: Competitors, rows: pa.Table) -> pa.Table:
        settled = Settled(competitors, rows)
        columns = [pa.repeat(competitors.jurisdiction, len(settled.entities)), settled.entities]
        for field in fields:
            columns += settled.details(field, tokens=tokens).flatten()
        return pa.table(columns, schema=schema)

    for jurisdiction in view.jurisdictions:
        competitors = Competitors(view, jurisdiction, fields, overruled)
        competitors.expects_tokens = tokens
        size = BATCH_ROWS // 2 if tokens else BATCH_ROWS
        yield from in_order(partial(settle, competitors), contenders(competitors, size=size))
