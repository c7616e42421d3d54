"""Which fields and cells are personal, which values give them away, and which files are public.

The latest run decides, even of a question about the past: marking a field must also protect what was built before.
"""

from collections.abc import Iterator
from functools import cached_property

from muniment.model.captures import Capture, File
from muniment.model.names import MAIN
from muniment.model.rules import MATCHED, RuleDefinition, Term
from muniment.model.state import Source, SourceDefinition
from muniment.resolve.claims import Claim
from muniment.resolve.marks import Marks, Secret, names_of
from muniment.resolve.view import StoreView


def privacy_of(view: StoreView) -> "Privacy":
    """The one `Privacy` of a view, which keeps what it has worked out until the store has another run."""
    return view.recent(("privacy", view.store.ledger.size()), lambda: Privacy(view))


class Privacy:
    """What may be shown of one view. A field that is named is of the view's kind; sources and claims may be of any."""

    def __init__(self, view: StoreView, *, marked_in: StoreView | None = None) -> None:
        """With `marked_in`, it says what was personal at that run, and not what is today."""
        self._view = view
        self._latest = latest = marked_in or StoreView.at(view.store)
        self.marks = view.of_kind(MAIN).recent(("marks", id(latest.whole)), lambda: Marks(view, latest))
        """Those of every kind."""

    @property
    def has_marks(self) -> bool:
        """Whether any kind has a personal field. One that has no mark of its own may still rest on another's."""
        return bool(self.marks.marked)

    @cached_property
    def fields(self) -> frozenset[str]:
        """The names of the fields that are marked. One that has since been removed stays as it was in the view."""
        return frozenset(field for kind, field in self.marks.marked if kind == self._view.kind)

    @cached_property
    def secrets(self) -> dict[str, Secret]:
        """The fields that are marked, read a personal cell, or rest on any of those, of whatever kind."""
        return {field: secret for (kind, field), secret in self.marks.secrets.items() if kind == self._view.kind}

    def reveals(self, field: str) -> bool:
        """Whether a field's values are personal, or would give a personal cell away."""
        return self.marks.reveals(self._view.kind, field)

    def slots(self, source: Source) -> frozenset[int]:
        """Which of a source's attributes hold personal cells.

        Those are any that a personal field reads, or reads today, and any by which a record is matched to such a field.
        """
        return self.marks.slots(source)

    def columns(self, source: Source) -> frozenset[str]:
        """The names of a source's personal columns, in every slot, each as `fold` gives it."""
        return self.marks.columns(source)

    def reads_personal(self, source: Source, term: Term | None) -> bool:
        """Whether a part of a source's match rule, such as its key, is made from a personal cell."""
        if not term:
            return False
        return not self.columns(source).isdisjoint(names_of(source.definition, term.attributes))

    def rests_on_personal(self, claim: Claim) -> bool:
        """Whether a claim is of a personal field, or was made from a personal cell or value."""
        return self.has_marks and any(own._is_personal_itself(one) for own, one, _ in self.within(claim))

    def _is_personal_itself(self, claim: Claim) -> bool:
        if claim.field in self.fields:
            return True
        if claim.cited and claim.mapping and any(cited in self.marks.secrets for cited in claim.mapping.cites):
            return True
        if claim.source:
            return not self.slots(claim.source).isdisjoint(claim.source.definition.slots(claim.field))
        if claim.decision:
            return self.reveals(claim.field)
        return claim.field in self.secrets  # an aggregate may have no inputs, and its filter may still name someone

    def is_proved_by_personal(self, claim: Claim) -> bool:
        """Whether a claim's proof holds a personal cell: one that it rests on, or that ties its record to an entity."""
        if not self.has_marks:
            return False
        if self.rests_on_personal(claim):
            return True
        return any(one.source and self.is_tied_by_personal(one.source) for one in claim.with_inputs())

    def within(self, claim: Claim) -> Iterator[tuple["Privacy", Claim, str]]:
        """A claim and all that it is made from, each once, with the privacy of its kind and the id of its entity.

        The id is empty for the claim's own entity.
        """
        seen: set[tuple[int, str]] = set()
        waiting = [(self, claim, "")]
        while waiting:
            outer, one, holder = waiting.pop()
            if one.holder:
                holder = one.holder.id
            if (id(one), holder) not in seen:
                seen.add((id(one), holder))
                own = outer.of(one)
                yield own, one, holder
                waiting += [(own, item, holder) for item in one.inputs]

    def is_tied_by_personal(self, source: Source) -> bool:
        """Whether a personal cell is in a source's keys, or in the place or address by which it is matched."""
        definition = source.definition
        is_matched_by_personal = not self.slots(source).isdisjoint(definition.slots(MATCHED))
        return is_matched_by_personal or self.reads_personal(source, definition.match.key)

    def withholds_rule(self, kind: str, rule: RuleDefinition) -> bool:
        """Whether a rule may name the people in its cells. Its version would then confirm a guess at a name."""
        if not (self.has_marks and rule.may_name_someone):
            return False
        return (kind, rule.field) in self.marks.secrets or self.shares_personal_code(rule)

    def shares_personal_code(self, rule: RuleDefinition) -> bool:
        """Whether a rule's Python is in a file with that of a rule on personal cells, which may name people."""
        return bool(rule.code and not self._personal_code.isdisjoint(rule.code.files.values()))

    def is_public(self, source: Source, capture: Capture) -> bool:
        """Whether a capture may be handed out whole: its source is public, and no personal field has read its bytes."""
        if not self.definition_today(source).public or self.columns(source):
            return False
        mask = self._view.blobs.mask
        if mask and any(map(mask.has_file, self._files_of(capture))):
            return False
        return self._personal_files.isdisjoint(self._files_of(capture))

    def definition_today(self, source: Source) -> SourceDefinition:
        """A source's latest definition."""
        return self.marks.definition_today(source)

    def of(self, claim: Claim) -> "Privacy":
        """That of a claim's own kind. One that gives no sign of its kind is of the same as the claim that it is in."""
        kind = self._view.kind
        if claim.source:
            kind = claim.source.definition.kind
        elif claim.decision:
            kind = claim.decision.entity_kind
        elif claim.holder:
            kind = claim.holder.resolver.view.kind
        if kind == self._view.kind:
            return self
        return self._by_kind(kind)

    def _by_kind(self, kind: str) -> "Privacy":
        view = self._view.of_kind(kind)
        return view.recent(("privacy by", id(self._latest.whole)), lambda: Privacy(view, marked_in=self._latest))

    @cached_property
    def _personal_code(self) -> set[str]:
        """The addresses of the files of every Python rule that reads a personal cell."""
        addresses: set[str] = set()
        for ref in self._view.whole.sources:
            for name, mapping in self._view.store.source(ref.address).definition.fields.items():
                if mapping.rule.code and (ref.kind, name) in self.marks.secrets:
                    addresses.update(mapping.rule.code.files.values())
        return addresses

    @cached_property
    def _personal_files(self) -> set[str]:
        """The addresses of all the bytes in which any source, at any time, has had personal cells."""
        captures: dict[str, Capture] = {}
        for past in (self._view, *self._latest.revisions()):
            privacy = Privacy(past, marked_in=self._latest)
            if not privacy.has_marks:
                continue
            for ref in past.whole.sources:
                source = past.store.source(ref.address)
                if privacy.columns(source):
                    captures.update((capture.address, capture) for capture in source.captures)
        return {address for capture in captures.values() for address in self._files_of(capture)}

    def _files_of(self, capture: Capture) -> list[str]:
        """Two folders or sets of pages that differ may yet have a file in common."""
        if capture.is_gone or not capture.listed:
            return [capture.address]
        return [capture.address, *(file.address for file in self._view.blobs.get_json(capture.address, list[File]))]
