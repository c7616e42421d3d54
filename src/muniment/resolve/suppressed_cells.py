"""Which fields and cells of a record go with some suppressed fields, under any rules that the store has had."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from muniment.model.state import SourceDefinition
from muniment.resolve.marks import KindAndField, Marks, names_of
from muniment.resolve.view import StoreView


class SuppressedCells(NamedTuple):
    """What is withheld of one record. All three are empty if its source maps nothing that is suppressed."""

    fields: frozenset[str] = frozenset()
    """Every field that reads one of `slots` is among them."""
    slots: frozenset[int] = frozenset()
    """Indexes of the source's attributes. A worker's include the value and the step of each of `fields`."""
    columns: frozenset[str] = frozenset()
    """The names of the published columns, in every slot of a row, as `fold` gives them."""


class Spread:
    """Suppressed fields spread as marks do. A column stays withheld when its field is renamed or removed."""

    def __init__(self, states: Sequence[StoreView], marked: frozenset[KindAndField]) -> None:
        """`states` has a view for each set of rules, the latest first."""
        self.fields = set(marked)
        self._columns: dict[str, set[str]] = defaultdict(set)
        for view in states:
            marks = Marks(view, states[0], marked)
            self.fields.update(marks.secrets)
            for ref in view.whole.sources:
                self._columns[ref.name] |= marks.columns(view.store.source(ref.address))

    def in_source(self, definition: SourceDefinition) -> SuppressedCells:
        """What is withheld of a record of this source."""
        columns = self._columns[definition.name]
        named = set()
        for slot, attribute in enumerate(definition.attributes):
            if not columns.isdisjoint(names_of(definition, [attribute])):
                named.add(slot)
        suppressed = {field for kind, field in self.fields if kind == definition.kind}
        fields = set()
        for field in definition.fields:
            if suppressed.intersection(definition.closure(field)) or named.intersection(definition.slots(field)):
                fields.add(field)
        # Another cell that such a field reads stays only if something that is shown rests on it.
        needed = {*definition.slots(*(definition.fields.keys() - fields)), *definition.linking}
        slots = named | (set(definition.slots(*fields)) - needed)
        return SuppressedCells(frozenset(fields), frozenset(slots), frozenset(columns))
