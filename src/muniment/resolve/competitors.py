"""Who competes for some fields in one jurisdiction: its sources and its corrections."""

from collections.abc import Sequence

from msgspec.structs import replace

from muniment.model.state import Source
from muniment.resolve.view import StoreView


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
        self.stating = {
            field.name: indexes
            for field in self.fields
            if (
                indexes := [
                    s for s, one in enumerate(self.sources) if field.name in one.definition.fields and one.tables
                ]
            )
        }
        self.corrections: dict[str, list[tuple[str, str, str, str]]] = {}
        for (place, entity, name), found in view.decisions.corrected.items():
            if place == jurisdiction and name != overruled and not only:
                row = (entity, found.said.value or "", found.correction.value, found.decision.token(found.number))
                self.corrections.setdefault(name, []).append(row)
