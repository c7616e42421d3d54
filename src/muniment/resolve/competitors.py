"""Who competes for some fields in one jurisdiction: its sources and its corrections."""

from collections.abc import Sequence

import pyarrow as pa
from msgspec.structs import replace

from muniment.model.state import Source
from muniment.resolve.view import StoreView
from muniment.support.recent import Recent


class Competitors:
    """What is the same for every batch of one jurisdiction."""

    def __init__(
        self,
        view: StoreView,
        jurisdiction: str,
        fields: Sequence[str],
        overruled: str | None = None,
        *,
        only: Source | None = None,
    ) -> None:
        """With `only`, it is what that source alone says: nothing is corrected, or derived across records."""
        self.view, self.jurisdiction, self.alone = view, jurisdiction, bool(only)
        self.fields = [view.fields[name] for name in view.closure(*fields)]
        if only:
            self.fields = [replace(field, across=None, goes_with=None, derived_with=None) for field in self.fields]
        self.across = {field.name: field.across for field in self.fields if field.across}
        self.sources = [only] if only else view.sources(jurisdiction)
        self.stating: dict[str, list[int]] = {}
        """For each field that any source states, the indexes of those that do."""
        for field in self.fields:
            for s, source in enumerate(self.sources):
                if source.tables and field.name in source.definition.fields:
                    self.stating.setdefault(field.name, []).append(s)
        self.joins = Recent(limit=None)
        """What `resolve.joined` has read of other kinds. Every batch needs it, so none of it may be dropped."""
        self.expects_tokens = False
        """Set it if tokens will be asked for, so that one pass over another kind gives them with its values."""
        self.corrections: dict[str, list[tuple[str, str, str, str]]] = {}
        """By field: each correction's entity, the digest of the value that it corrects, its own value and its token."""
        for (place, entity, name), found in view.decisions.corrected.items():
            if place == jurisdiction and name != overruled and not only:
                row = (entity, found.said.value or "", found.correction.value, found.decision.token(found.number))
                self.corrections.setdefault(name, []).append(row)

    def declaring(self, indexes: pa.Array) -> pa.Array:
        """For each of these indexes into `sources`, whether that source's claims rest on a worker's word."""
        declares = [source.definition.traits.basis == "declared" for source in self.sources]
        return pa.array(declares, pa.bool_()).take(indexes)
