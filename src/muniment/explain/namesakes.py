"""Other entities that still show a withheld value. A suppression goes by entity, and a person may have several."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import pyarrow.compute as pc

from muniment.explain.every_kind import kind_shown
from muniment.resolve.preferred import preferred_batches
from muniment.resolve.view import StoreView
from muniment.support.columns import texts
from muniment.support.errors import some

_COMMON = 50
"""A value that more entities share is a town or a bank, and no one person's."""
_LISTED = 10


def namesakes(view: StoreView, withheld: Collection[str]) -> Iterator[str]:
    """A warning for each personal field in which a masked view still prefers one of these texts."""
    wanted = pc.utf8_upper(texts(text.strip() for text in withheld))
    for own in view.kinds():
        fields = [one.name for one in own.state.fields if one.personal and one.type == "text"]
        if not fields:
            continue
        holders = {field: defaultdict[str, list[str]](list) for field in fields}
        for batch in preferred_batches(own.about(), fields, tokens=False):
            for field in fields:
                same = batch.filter(pc.is_in(pc.utf8_upper(batch[f"{field}.value"]), wanted))
                for row in same.select(["jurisdiction", "entity", f"{field}.value"]).to_pylist():
                    holders[field][row[f"{field}.value"]].append(f"{row['jurisdiction']}/{row['entity']}")
        for field, by_value in holders.items():
            ids = sorted(entity for entities in by_value.values() if len(entities) <= _COMMON for entity in entities)
            if ids:
                named = " ".join(filter(None, [kind_shown(own), some(ids, _LISTED, ", ")]))
                yield f"The same text still shows as the {field} of {named}. If it is that person, suppress it too."
