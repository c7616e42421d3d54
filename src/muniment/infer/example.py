"""Something to try `why` on, once a new source is built."""

from collections.abc import Mapping, Sequence

from muniment.model.added import AddedField
from muniment.model.rules import NUMERIC
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, read_part
from muniment.support.columns import filled, whole


def example(view: StoreView, name: str, fields: Mapping[str, AddedField], key: Sequence[str]) -> tuple[str, str] | None:
    """An entity and a field for which the new source states a value. A number makes the best example."""
    source = view.source(name)
    if not source.tables:
        return None
    t, table = len(source.tables) - 1, source.tables[-1]
    stated = [field for field in fields if table.columns[field].tally.claims]
    if not stated:
        return None

    def dullness(field: str) -> tuple[bool, ...]:
        added = fields[field]
        return added.personal, added.type == "geometry", added.column in key, added.type not in NUMERIC

    field = min(stated, key=dullness)
    for part in range(len(table.parts)):
        rows = read_part(view.blobs, source.definition, table, t, part, Shape.of(source.definition, field))
        for entity in rows["entity"].filter(filled(whole(rows[f"{field}.value"])))[:1].to_pylist():
            return f"{source.definition.jurisdiction}/{entity}", field
    return None
