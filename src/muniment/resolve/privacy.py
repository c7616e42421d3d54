"""Which fields and cells are personal, which values give them away, and which files are public.

The latest run decides, even of a question about the past: marking a field must also protect what was built before.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from enum import IntEnum
from functools import cached_property

from muniment.model.captures import Capture, File
from muniment.model.names import fold
from muniment.model.rules import MATCHED, RuleDefinition, Term
from muniment.model.state import Source, SourceDefinition
from muniment.resolve.claims import Claim
from muniment.resolve.view import StoreView


class Secret(IntEnum):
    """How much of a claim would give a personal cell away."""

    NOTHING = 0
    EVIDENCE = 1
    """Its token, its raw text and whatever is said about them."""
    VALUE = 2
    """All that, and its value."""


class Privacy:
    """What may be shown of one view's sources."""

    def __init__(self, view: StoreView, *, marked_in: StoreView | None = None) -> None:
        """With `marked_in`, it says what was personal at that run, and not what is today."""
        self._view = view
        self._latest = (marked_in or StoreView.at(view.store)).of_kind(view.kind)

    @cached_property
    def fields(self) -> frozenset[str]:
        """The names of the fields that are marked. One that has since been removed stays as it was in the view."""
        known = self._view.fields | self._latest.fields
        return frozenset(name for name, field in known.items() if field.personal)

    @cached_property
    def secrets(self) -> dict[str, Secret]:
        """The fields that are marked, read a personal cell, or are derived from any of those."""
        secrets = dict.fromkeys(self.fields, Secret.VALUE)
        known: dict[str, Secret] = {}
        while secrets != known:  # a record may be matched to a field that was only just found
            known = dict(secrets)
            self._spread(secrets)
        return secrets

    def reveals(self, field: str) -> bool:
        """Whether a field's values are personal, or would give a personal cell away."""
        return self.secrets.get(field) is Secret.VALUE

    def slots(self, source: Source) -> frozenset[int]:
        """Which of a source's attributes hold personal cells.

        Those are any that a personal field reads, or reads today, and any by which a record is matched to such a field.
        """
        definition, fields = source.definition, self._personal_in(source, self.reveals)
        slots = set(definition.slots(*fields))
        if definition.traits.runs_rules:
            slots.update(_slots_named(definition, self._columns(source, fields)))
        return frozenset(slots)

    def columns(self, source: Source) -> frozenset[str]:
        """The publisher's names for a source's personal columns, each as `fold` gives it."""
        return self._columns(source, self._personal_in(source, self.reveals))

    def reads_personal(self, source: Source, term: Term | None) -> bool:
        """Whether a part of a source's match rule, such as its key, is made from a personal cell."""
        if not term:
            return False
        return not self.columns(source).isdisjoint(fold(name) for names in term.attributes for name in names)

    def rests_on_personal(self, claim: Claim) -> bool:
        """Whether a claim is of a personal field, or was made from a personal cell or value."""
        if claim.field in self.fields or any(map(self.rests_on_personal, claim.inputs)):
            return True
        if not claim.source:
            return False
        return not self.slots(claim.source).isdisjoint(claim.source.definition.slots(claim.field))

    def is_proved_by_personal(self, claim: Claim) -> bool:
        """Whether a claim's proof holds a personal cell: one that it rests on, or that ties its record to an entity."""
        if self.rests_on_personal(claim) or any(map(self.is_proved_by_personal, claim.inputs)):
            return True
        if not claim.source:
            return False
        definition = claim.source.definition
        is_matched_by_personal = not self.slots(claim.source).isdisjoint(definition.slots(MATCHED))
        return is_matched_by_personal or self.reads_personal(claim.source, definition.match.key)

    def shares_personal_code(self, rule: RuleDefinition) -> bool:
        """Whether a rule's Python is in a file with that of a rule on personal cells, which may name people."""
        return bool(rule.code and not self._personal_code.isdisjoint(rule.code.files.values()))

    def is_public(self, source: Source, capture: Capture) -> bool:
        """Whether a capture may be handed out whole: its source is public, and no personal field has read its bytes."""
        if not self.definition_today(source).public or self.columns(source):
            return False
        return self._personal_files.isdisjoint(self._files_of(capture))

    def definition_today(self, source: Source) -> SourceDefinition:
        """A source's latest definition."""
        for ref in self._latest.whole.sources:
            if ref.name == source.name:
                return self._view.store.source(ref.address).definition
        return source.definition

    def _personal_in(self, source: Source, reveals: Callable[[str], bool]) -> frozenset[str]:
        """The fields whose cells are personal. A record's own address is the same text as the one that it meets."""
        for definition in (source.definition, self.definition_today(source)):
            if definition.match.via and reveals(definition.match.via.to):
                return self.fields | {MATCHED}
        return self.fields

    def _columns(self, source: Source, fields: Collection[str]) -> frozenset[str]:
        return self._own_columns(source, fields) | self._marked_in_shared_files.get(source.name, set())

    @cached_property
    def _marked_in_shared_files(self) -> dict[str, set[str]]:
        """By source, the columns of its files that are personal in any source that reads the same file."""
        readers = defaultdict(list)
        for ref in self._view.state.sources if self.fields else ():
            for prefix in ref.prefixes.split():
                readers[prefix].append(ref)
        marked: dict[str, set[str]] = defaultdict(set)
        for refs in {tuple(refs) for refs in readers.values() if len(refs) > 1}:
            sources = [self._view.store.source(ref.address) for ref in refs]
            names = {name for source in sources for name in self._own_columns(source, self.fields)}
            for source in sources:
                marked[source.name] |= names
        return marked

    def _own_columns(self, source: Source, fields: Collection[str]) -> frozenset[str]:
        names: set[str] = set()
        for definition in (source.definition, self.definition_today(source)):
            for slot in definition.quoted(*fields):
                names.update(map(fold, definition.attributes[slot]))
        return frozenset(names)

    def _spread(self, secrets: dict[str, Secret]) -> None:
        """Add the fields that are made from those that have a secret already."""
        view = self._view
        for ref in view.state.sources:
            source = view.store.source(ref.address)
            definition = source.definition
            fields = self._personal_in(source, lambda name: secrets.get(name) is Secret.VALUE)
            slots = {*definition.slots(*fields), *_slots_named(definition, self._columns(source, fields))}
            for name, mapping in definition.fields.items():
                if slots.intersection(definition.slots(name)):
                    raise_to(secrets, name, _made_by(mapping.rule))
        for name in view.closure(*view.fields):
            across = view.fields[name].across
            if across and any(item.field in secrets for item in across.rule.inputs):
                raise_to(secrets, name, _made_by(across.rule))

    @cached_property
    def _personal_code(self) -> set[str]:
        """The addresses of the files of every Python rule that reads a personal cell."""
        addresses: set[str] = set()
        for ref in self._view.state.sources:
            for name, mapping in self._view.store.source(ref.address).definition.fields.items():
                if mapping.rule.code and name in self.secrets:
                    addresses.update(mapping.rule.code.files.values())
        return addresses

    @cached_property
    def _personal_files(self) -> set[str]:
        """The addresses of all the bytes in which any source, at any time, has had personal cells."""
        captures: dict[str, Capture] = {}
        for past in (self._view, *self._latest.revisions()):
            privacy = Privacy(past, marked_in=self._latest)
            if not privacy.fields:
                continue
            for ref in past.state.sources:
                source = past.store.source(ref.address)
                if privacy.columns(source):
                    captures.update((capture.address, capture) for capture in source.captures)
        return {address for capture in captures.values() for address in self._files_of(capture)}

    def _files_of(self, capture: Capture) -> list[str]:
        """Two folders or sets of pages that differ may yet have a file in common."""
        if capture.is_gone or not capture.listed:
            return [capture.address]
        return [capture.address, *(file.address for file in self._view.blobs.get_json(capture.address, list[File]))]


def raise_to(secrets: dict[str, Secret], field: str, secret: Secret) -> None:
    """Give a field at least this secret."""
    secrets[field] = max(secret, secrets.get(field, Secret.NOTHING))


def _made_by(rule: RuleDefinition) -> Secret:
    """For a rule on a personal cell. A text may repeat it and a sum be undone, but a yes or no about it cannot."""
    if rule.type == "boolean" and rule.kind not in ("from", "stamp"):
        return Secret.EVIDENCE
    return Secret.VALUE


def _slots_named(definition: SourceDefinition, columns: frozenset[str]) -> list[int]:
    return [slot for slot, names in enumerate(definition.attributes) if not columns.isdisjoint(map(fold, names))]
