"""Decisions without what people typed about the erased entities: values, reasons, documents, and digests of cells."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from muniment.build.sealing import CORRECTION_GROUPS, corrections_to_seal
from muniment.model.canonical import address_of
from muniment.model.captures import ERASED
from muniment.model.decisions import ANY_KIND, Decision
from muniment.model.decisions.corrections import KEPT_DIGITS, CorrectDecision, Correction, Said, digest
from muniment.model.decisions.reverts import RevertDecision
from muniment.model.decisions.reviews import Review
from muniment.model.deliveries import BUNDLE, DELIVERY, Delivery, Disclosure
from muniment.model.erasure import Destroyed, Mention
from muniment.model.runs import Named
from muniment.redact.tables import TableRedactor
from muniment.redact.texts import Search
from muniment.resolve.filed_text import filed_text
from muniment.resolve.suppression import Place, Suppression
from muniment.resolve.telling_words import TellingWords
from muniment.store.seals import StoredSeal

T = TypeVar("T")
Sent = TypeVar("Sent", Delivery, Disclosure)
_HASHED_KEY = re.compile("#[0-9a-f]{32}(-[0-9]+)?")


def typed_values(suppression: Suppression) -> Iterator[tuple[str, str]]:
    """Each value that a correction gave to a suppressed field, with that field."""
    for decision in suppression.latest.every_decision():
        if isinstance(decision, CorrectDecision):
            for item in decision.corrections:
                if suppression.withholds(decision.entity_kind, item.jurisdiction, item.entity, item.field):
                    yield item.value, item.field


class TypedRedactor:
    """Adds to `replaced` each decision, copy of decisions and list of lapses that loses anything."""

    def __init__(
        self,
        suppression: Suppression,
        search: Search,
        tables: TableRedactor,
        replaced: dict[str, str],
        cells: set[str],
        *,
        all_text: bool,
    ) -> None:
        """`cells` are the erased ones, as they were stored. Without `all_text`, a reason goes if it has their words."""
        self._suppression, self._search, self._tables, self._replaced = suppression, search, tables, replaced
        self._view, self._all_text = suppression.latest, all_text
        self._store, self._blobs = self._view.store, self._view.blobs
        self._digests = {digest(text): digest(ERASED) for text in cells}
        self._digests |= {digest(old): digest(new) for old, new in tables.new_keys.items()}
        self._about_them: set[int] = set()
        """The runs of the decisions that name nobody else."""
        self._erased: set[tuple[int, int]] = set()
        """The run and number of each correction that loses its value."""
        self.destroyed = Destroyed()
        self.mentions: list[Mention] = []

    def redact(self) -> None:
        """Go through every decision."""
        for address in map(self._now, self._view.whole.decisions):
            decision = self._blobs.get_json(address, ANY_KIND)
            left = self._rekeyed(self._left_of(decision), ANY_KIND)
            if left != decision:
                self._replaced[address] = self._blobs.put_json(left)
            self._note_mentions(left)
        self._redact_sent(BUNDLE, Disclosure)
        self._redact_sent(DELIVERY, Delivery)
        states = {self._view.run(past.position).state: past.whole for past in self._view.past()}
        for address in {self._now(state.reviews) for state in states.values() if state.reviews}:
            self._redact_reviews(address)
        for address in {self._now(copy) for state in states for copy in self._store.pages.copies_of_decisions(state)}:
            lines = self._blobs.get(address).split(b"\n")
            left_lines = [line for line in lines if address_of(line) not in self._replaced]
            if left_lines != lines:
                self._replaced[address] = self._blobs.put(b"\n".join(left_lines))

    def _redact_sent(self, topic: str, kind: type[Sent]) -> None:
        """What went out may be named after the person, or be for them. A bundle also lists its entities."""
        for run in self._store.ledger.about(topic):
            without_names = self._search.rare.without_names
            address = self._now(str(run.subject))
            sent = self._blobs.get_json(address, kind)
            left = replace(self._rekeyed(sent, kind), recipient=sent.recipient and without_names(sent.recipient))
            if run.kind != "publish":  # the next publish finds its table by this
                left = replace(left, target=without_names(sent.target))
            if left != sent:
                self._replaced[address] = self._blobs.put_json(left)

    def _now(self, address: str) -> str:
        return self._store.gone.replaced.get(address, address)

    def _is_theirs(self, decision: Decision, jurisdiction: str, entity: str) -> bool:
        return entity in self._suppression.entities.get(Place(decision.entity_kind, jurisdiction), {})

    def _left_of(self, decision: Decision) -> Decision:
        theirs = [self._is_theirs(decision, *entity) for entity in decision.entities()]
        is_only_theirs = bool(theirs) and all(theirs)
        if isinstance(decision, RevertDecision):
            is_only_theirs = decision.reverts in self._about_them
        elif any(theirs) and not isinstance(decision, CorrectDecision):
            is_only_theirs = True  # a reason for several is typed about each
        if is_only_theirs:
            self._about_them.add(decision.run)
        left = decision
        is_the_request = any(decision.run == one.run for one in self._suppression.decisions)
        if is_the_request:  # it says why they were erased
            left = replace(decision, reason=self._search.texts.without_their_words(decision.reason))
        elif is_only_theirs:
            left = replace(decision, reason=self._reason_left(decision.reason))
        elif self._names_them(decision.reason) or (any(theirs) and self._search.rare.within(decision.reason)):
            left = replace(decision, reason=self._erased_reason())
        if isinstance(decision, CorrectDecision) and isinstance(left, CorrectDecision):
            return self._corrections_left(decision, left, theirs)
        return left

    def _names_them(self, text: str | None) -> bool:
        """Once the cells are gone nothing could find their words in a text, and so nothing could withhold it."""
        return bool(text) and text != ERASED and self._telling.are_in(str(text))

    @cached_property
    def _telling(self) -> TellingWords:
        return TellingWords(self._search.rare.all)

    def _reason_left(self, reason: str) -> str:
        if reason != ERASED and (self._all_text or self._search.texts.without_their_words(reason) != reason):
            return self._erased_reason()
        return reason

    def _erased_reason(self) -> str:
        self.destroyed += Destroyed(reasons=1)
        return ERASED

    def _corrections_left(self, was: CorrectDecision, left: CorrectDecision, theirs: list[bool]) -> CorrectDecision:
        items = tuple(self._correction_left(was, number, item) for number, item in enumerate(was.corrections, 1))
        # A table of corrections has their rows. Any other document may be about anyone whom the decision names.
        files = was.evidence
        if not all(theirs):
            is_in_table = items[0].line and (any(theirs) or items != was.corrections)
            files = was.evidence[: 1 if is_in_table else 0]
        going = [file.address for file in was.files() if file in files or self._document_names_them(was, file)]
        self.destroyed += Destroyed(documents=len(going))
        evidence = tuple(replace(one, name=self._name_left(one.name, any(theirs))) for one in was.evidence)
        left = replace(left, corrections=items, evidence=evidence, erased_files=(*was.erased_files, *going))

        numbers = range(1, len(items) + 1)
        changed = [n for n in numbers if (was.run, n) in self._erased or was.reason_for(n) != left.reason_for(n)]
        if not changed:
            return left
        left = replace(left, redacted=True, salt=was.salt and ERASED)
        if not was.salt and all(item.is_erased for item in items):  # nothing rests on its act, which has no salt
            return replace(left, act=was.act[: len("sha256:") + KEPT_DIGITS].ljust(len(was.act), "0"), seal=None)
        sealable, lost = corrections_to_seal(was), {CORRECTION_GROUPS[0][0]: changed}
        for seal in self._tables.late_seals_of(sealable):
            self._tables.redact_seal(seal, sealable, lost)
        if was.seal and (secrets := StoredSeal(self._blobs, was.seal, sealable).secrets_without(lost)):
            # The old address is noted nowhere, so that the ledger's hash of the decision confirms no guess.
            left = replace(left, seal=replace(was.seal, secrets=self._blobs.put(secrets)))
        return left

    def _document_names_them(self, decision: CorrectDecision, file: Named) -> bool:
        """Two words of a name must stand side by side in it, unless it was filed as being about them."""
        if not self._search.rare:
            return False
        text = filed_text(self._blobs, file.address)
        if self._names_them(decision.reason) or self._names_them(file.name):
            return not text.strip() or self._telling.are_in_prose(text)
        return self._telling.are_spelled_in(text)

    def _name_left(self, name: str, is_theirs: bool) -> str:
        if is_theirs or self._names_them(name):
            return self._search.texts.without_their_words(name)
        return name

    def _correction_left(self, decision: CorrectDecision, number: int, item: Correction) -> Correction:
        if item.is_erased:
            return item
        if not self._is_theirs(decision, item.jurisdiction, item.entity):
            if self._names_them(item.reason):
                return replace(item, reason=self._erased_reason())
            return item
        if self._suppression.withholds(decision.entity_kind, item.jurisdiction, item.entity, item.field):
            self._erased.add((decision.run, number))
            self.destroyed += Destroyed(corrections=1)
            return replace(item, value=ERASED, said=Said(), reason=item.reason and ERASED)
        return replace(item, said=self._said_left(item.said), reason=item.reason and self._reason_left(item.reason))

    def _said_left(self, said: Said) -> Said:
        def left(pairs: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
            return tuple((name, self._digests.get(own, own)) for name, own in pairs)

        return replace(said, keys=left(said.keys), cells=left(said.cells))

    def _redact_reviews(self, address: str) -> None:
        reviews = self._blobs.get_json(address, tuple[Review, ...])
        kept = (one for one in reviews if (one.decision, one.number) not in self._erased)
        left = tuple(replace(one, said=one.said and self._said_left(one.said)) for one in kept)
        left = self._rekeyed(left, tuple[Review, ...])
        if left != reviews:
            self._replaced[address] = self._blobs.put_json(left)

    def _rekeyed(self, stored: T, kind: type[T]) -> T:
        """With the new key wherever it had one that was a hash of erased cells."""
        keys: Mapping[str, str] = self._tables.new_keys
        if not keys:
            return stored
        text = msgspec.json.encode(stored).decode()
        return msgspec.json.decode(_HASHED_KEY.sub(lambda key: keys.get(key[0], key[0]), text), type=kind)

    def _note_mentions(self, decision: Decision) -> None:
        where = f"run {decision.run}"
        self.mentions += self._search.mention(where, "its reason", decision.reason)
        for item in decision.corrections if isinstance(decision, CorrectDecision) else ():
            about = f"{where}, {item.jurisdiction}/{item.entity}"
            self.mentions += self._search.mention(about, f"a correction of {item.field}", f"{item.value} {item.reason}")
        for file in decision.files() if self._search.rare else ():
            if not self._blobs.problem(file.address):
                text = self._blobs.get(file.address).decode(errors="replace")
                self.mentions += self._search.mention(where, "a filed document", text)
