"""How far the mark `personal = true` spreads: to cells, to the fields that read them, and through references.

It covers every kind at once, since a file may feed several and a field may rest on any.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from enum import IntEnum
from typing import TypeVar

from muniment.model.names import Attribute, fold, with_containers
from muniment.model.rules import MATCHED, RuleDefinition
from muniment.model.state import FieldDefinition, Source, SourceDefinition
from muniment.resolve.view import StoreView

_FLAT_READERS = ("delimited", "fixed", "workbook", "pdf")
K = TypeVar("K")
KindAndField = tuple[str, str]
"""A kind as the store calls it, and one of its fields."""


class Secret(IntEnum):
    """How much of a claim would give a personal cell away."""

    NOTHING = 0
    EVIDENCE = 1
    """Its token, its raw text and whatever is said about them."""
    VALUE = 2
    """All that, and its value."""


class Marks:
    """What is personal under one run's rules, by the marks of another run, the `latest`."""

    def __init__(self, view: StoreView, latest: StoreView, marked: frozenset[KindAndField] | None = None) -> None:
        """With `marked`, it is what would be personal if just those fields were marked."""
        self._view = view
        self._latest = latest
        self._today = {ref.name: ref.address for ref in latest.whole.sources}
        self._fields = _fields_of(view) | _fields_of(latest)
        if marked is None:
            marked = frozenset(name for name, field in self._fields.items() if field.personal)
        self.marked = marked
        """A field that has since been removed stays as it was in the view."""
        self.secrets = dict.fromkeys(self.marked, Secret.VALUE)
        """The fields that are marked, read a personal cell, or rest on any of those."""
        self._shared: dict[str, set[str]] = defaultdict(set)
        """By source, the columns that are personal in any source that reads one of its files."""
        self._matched: set[KindAndField] = set()
        """The places and addresses that say the same as a personal field, since they are matched to it or fill it."""
        if self.marked:
            self._spread()

    def reveals(self, kind: str, field: str) -> bool:
        """Whether a field's values are personal, or would give a personal cell away."""
        return self.secrets.get((kind, field)) is Secret.VALUE

    def definition_today(self, source: Source) -> SourceDefinition:
        """A source's latest definition."""
        if source.name in self._today:
            return self._view.store.source(self._today[source.name]).definition
        return source.definition

    def columns(self, source: Source) -> frozenset[str]:
        """Every name of a source's personal columns, the project's and the publisher's, as `fold` gives it."""
        if not self.marked:
            return frozenset()
        names = set(self._shared.get(source.name, ()))
        for definition in (source.definition, self.definition_today(source)):
            for slot in definition.quoted(*self._fields_with_cells(source)):
                names |= names_of(definition, [definition.attributes[slot]])
        if _may_nest(source):  # a cell that contains a personal cell is personal
            names = with_containers(names)
        if source.definition.traits.runs_rules:  # what is personal under one name, or in one slot, is so in all
            for slot in _slots_named(source.definition, names):
                names |= names_of(source.definition, [source.definition.attributes[slot]])
        return frozenset(names)

    def slots(self, source: Source) -> frozenset[int]:
        """Which of a source's attributes hold personal cells."""
        definition = source.definition
        slots = set(definition.slots(*self._fields_with_cells(source)))
        if definition.traits.runs_rules:
            slots.update(_slots_named(definition, self.columns(source)))
        return frozenset(slots)

    def _fields_with_cells(self, source: Source) -> set[str]:
        """The fields whose cells are personal. A record's own address is the same text as the one that it meets."""
        fields = set()
        for definition in (source.definition, self.definition_today(source)):
            fields |= {field for kind, field in self.marked | self._matched if kind == definition.kind}
            if definition.match.via and self.reveals(definition.kind, definition.match.via.to):
                fields.add(MATCHED)
        return fields

    def _spread(self) -> None:
        """Each finding may lead to another, so go round until there is none."""
        sources = [self._view.store.source(ref.address) for ref in self._view.whole.sources]
        sharing = self._sources_sharing_files()
        known = None
        while known != (found := self._found()):
            known = found
            for group in sharing:
                names = {name for source in group for name in self.columns(source)}
                for source in group:
                    self._shared[source.name] |= names
            for source in sources:
                self._spread_in_records(source)
            for view in self._view.kinds():
                for field in view.state.fields:
                    if field.across:
                        self._spread_across(view.kind, field.across.rule)

    def _found(self) -> tuple[object, ...]:
        return dict(self.secrets), set(self._matched), sum(map(len, self._shared.values()))

    def _sources_sharing_files(self) -> list[list[Source]]:
        """Today's sources count too: a column that is marked in a new source was personal in the old ones."""
        readers: dict[str, dict[str, str]] = defaultdict(dict)
        for ref in (*self._latest.whole.sources, *self._view.whole.sources):
            for prefix in self._view.store.prefixes(ref).split():
                readers[prefix][ref.name] = ref.address
        groups = {tuple(addresses.values()) for addresses in readers.values() if len(addresses) > 1}
        return [list(map(self._view.store.source, group)) for group in groups]

    def _spread_in_records(self, source: Source) -> None:
        definition = source.definition
        personal = {*self.slots(source), *_slots_named(definition, self.columns(source))}
        for name, mapping in definition.fields.items():
            if personal.intersection(definition.slots(name)):
                raise_to(self.secrets, (definition.kind, name), self._made_by(definition.kind, mapping.rule))
        for step in definition.steps:
            if any(cited in self.secrets for cited in step.cites):
                raise_to(self.secrets, (definition.kind, step.rule.field), self._made_by(definition.kind, step.rule))

    def _spread_across(self, kind: str, rule: RuleDefinition) -> None:
        if any(read in self.secrets for read in rule.reads(kind)):
            raise_to(self.secrets, (kind, rule.field), self._made_by(kind, rule))
        if rule.via and ((kind, rule.field) in self.marked or self.reveals(rule.via.kind, rule.via.to)):
            located = kind, rule.inputs[0].field
            self._matched.add(located)
            raise_to(self.secrets, located, Secret.VALUE)

    def _made_by(self, kind: str, rule: RuleDefinition) -> Secret:
        """For a rule on a personal cell. A text may repeat it and a sum be undone, but a yes or no about it cannot.

        A yes or no that is made from a personal one may be a copy of it.
        """
        if rule.type != "boolean" or rule.kind in ("from", "stamp"):
            return Secret.VALUE
        for read in rule.reads(kind):
            if self.reveals(*read) and self._fields[read].type == "boolean":
                return Secret.VALUE
        return Secret.EVIDENCE


def names_of(definition: SourceDefinition, attributes: Iterable[Attribute]) -> set[str]:
    """What the project and the publisher call these attributes, such as BUYER_{slot} and BUYER_1, folded."""
    attributes = list(attributes)
    own = (name for attribute in attributes for name in attribute)
    return set(map(fold, (*own, *definition.match.published_names(attributes))))


def raise_to(secrets: dict[K, Secret], field: K, secret: Secret) -> None:
    """Give a field at least this secret."""
    secrets[field] = max(secret, secrets.get(field, Secret.NOTHING))


def _fields_of(view: StoreView) -> dict[KindAndField, FieldDefinition]:
    return {(kind, field.name): field for kind, fields in view.whole.fields_by_kind.items() for field in fields}


def _may_nest(source: Source) -> bool:
    """In a flat table a dot is only a part of a column's name, as in "No. of owners"."""
    return any(table.reader.partition("/")[0] not in _FLAT_READERS for table in source.tables)


def _slots_named(definition: SourceDefinition, columns: Collection[str]) -> list[int]:
    attributes = enumerate(definition.attributes)
    return [slot for slot, attribute in attributes if not names_of(definition, [attribute]).isdisjoint(columns)]
