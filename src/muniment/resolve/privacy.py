"""Which fields and cells are personal, and which sources are public.

The latest run decides, even of a question about the past: marking a field must also protect what was built before.
"""

from functools import cached_property

from muniment.model.names import fold
from muniment.model.state import Source, SourceDefinition
from muniment.resolve.claims import Claim
from muniment.resolve.view import StoreView


class Privacy:
    """What may be shown of one view's sources."""

    def __init__(self, view: StoreView) -> None:
        self._view = view
        self._latest = StoreView.at(view.store).of_kind(view.kind)

    @cached_property
    def fields(self) -> frozenset[str]:
        """The names of the personal fields. One that has since been removed stays as it was in the view."""
        known = self._view.fields | self._latest.fields
        return frozenset(name for name, field in known.items() if field.personal)

    def slots(self, source: Source) -> frozenset[int]:
        """Which of a source's attributes hold personal cells: any that a personal field reads, or reads today."""
        definition = source.definition
        slots = set(definition.slots(*self.fields))
        if definition.traits.runs_rules:
            columns = self.columns(source)
            slots.update(slot for slot, names in enumerate(definition.attributes) if columns & set(map(fold, names)))
        return frozenset(slots)

    def columns(self, source: Source) -> frozenset[str]:
        """The publisher's names for a source's personal columns, each as `fold` gives it."""
        names: set[str] = set()
        for definition in (source.definition, self.definition_today(source)):
            for slot in definition.quoted(*self.fields):
                names.update(map(fold, definition.attributes[slot]))
        return frozenset(names)

    def rests_on_personal(self, claim: Claim) -> bool:
        """Whether a claim is of a personal field, or was made from a personal cell or value."""
        if claim.field in self.fields or any(map(self.rests_on_personal, claim.inputs)):
            return True
        if not claim.source:
            return False
        return not self.slots(claim.source).isdisjoint(claim.source.definition.slots(claim.field))

    def is_public(self, source: Source) -> bool:
        """Whether a source's files may be handed out whole. A personal field outweighs `public`."""
        return self.definition_today(source).public and not self.columns(source)

    def definition_today(self, source: Source) -> SourceDefinition:
        """A source's latest definition."""
        for ref in self._latest.whole.sources:
            if ref.name == source.name:
                return self._view.store.source(ref.address).definition
        return source.definition
