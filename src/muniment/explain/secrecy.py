"""Which claims would give a personal cell away. `resolve.privacy` says which cells those are.

A token is a hash of its claim's key, raw text and inputs, so whoever has one can test guesses at them. A claim that
rests on a personal cell therefore keeps its token to itself, even where its value may be shown.
"""

from collections import defaultdict
from collections.abc import Mapping

from muniment.model.names import MAIN
from muniment.model.rules import Term
from muniment.model.state import Source, SourceDefinition
from muniment.resolve.claims import Claim
from muniment.resolve.find import find_claim
from muniment.resolve.marks import KindAndField, Secret, raise_to
from muniment.resolve.privacy import Privacy, privacy_of
from muniment.resolve.view import StoreView
from muniment.support.errors import MunimentError, NotFoundError


class WithheldError(MunimentError):
    """What was asked for is not shown to this reader."""


def secrecy_of(view: StoreView) -> "Secrecy":
    """The one `Secrecy` of a view's run, whatever its kind."""
    main = view.of_kind(MAIN)
    return main.recent(("secrecy", view.store.ledger.size()), lambda: Secrecy(main))


class Secrecy:
    """What is secret in a store, by the marks of its latest run. It reads every source, so ask `secrecy_of` for it.

    A `kind` is named as an answer or the store names it, at any run. None is the main one.
    """

    def __init__(self, view: StoreView) -> None:
        self.view = view
        self.keyed: set[str] = set()
        """The sources whose keys are made from a personal cell."""
        self.linked: set[str] = set()
        """Those whose links are."""
        self.unshareable: set[str] = set()
        """Those whose entities' ids or records' dates are. No answer can do without these."""
        self._privacy = privacy_of(view)
        self._citing: set[KindAndField] = set()
        self._references: set[KindAndField] = set()
        """The fields that lead to other entities by way of a secret."""

        self._ever: dict[KindAndField, Secret] = {}
        self._called: dict[str, set[str]] = defaultdict(set)
        """The kinds that each name has meant. The main kind's name may since have been given to another."""
        for past in view.revisions():
            for name, secret in self._judge(past).items():
                raise_to(self._ever, name, secret)
            for kind in past.whole.kinds:
                self._called[kind].add(kind)
        if self._ever and self._called:
            for past in view.past():
                self._called[past.whole.kind].add(MAIN)
        self._today = self._judge(view)
        for (kind, field), secret in self._ever.items():
            if field not in view.of_kind(kind).fields:
                self._today[kind, field] = secret

    def of_field(self, kind: str | None, field: str) -> Secret:
        """What is secret of every claim that today's rules make for a field."""
        return self._most(self._today, kind, field)

    def is_plain(self, kind: str | None, field: str) -> bool:
        """Whether no claim of a field has ever had a secret, so that what is said about it may quote any of them."""
        return not self._most(self._ever, kind, field)

    def has_plain_values(self, kind: str | None, field: str) -> bool:
        """Whether every value that a field has ever had may be shown, if not its evidence."""
        return self._most(self._ever, kind, field) is not Secret.VALUE

    def has_plain_tokens(self, kind: str | None, field: str) -> bool:
        """Whether a field is plain, and no worker can have cited a secret for any claim that it rests on."""
        return self.is_plain(kind, field) and not self._may_cite_secrets(kind, field)

    def follows_secret(self, kind: str | None, field: str) -> bool:
        """Whether the mere names of the entities that a field reads would give a personal reference away."""
        return not self._references.isdisjoint(self._meant(kind, field))

    def of_token(self, kind: str | None, field: str, token: str) -> Secret:
        """What is secret of one claim. An earlier rule may have read a personal column that today's does not."""
        today = self.of_field(kind, field)
        if self._most(self._ever, kind, field) == today and not self._may_cite_secrets(kind, field):
            return today
        return self.of_any_token(token)

    def of_any_token(self, token: str) -> Secret:
        """The same, where its field is not known. A token that does not resolve may be of anything."""
        if not self._ever:
            return Secret.NOTHING
        try:
            found = find_claim(self.view, token)
        except NotFoundError:
            return Secret.VALUE
        return self.of_claim(found.view, found.claim)

    def of_claim(self, view: StoreView, claim: Claim) -> Secret:
        """The same, for a claim and the view that holds it."""
        if not self._ever:
            return Secret.NOTHING
        return self._of_claim(view, claim, set())

    def _of_claim(self, view: StoreView, claim: Claim, seen: set[int]) -> Secret:
        """An input that is in `seen`, by its `id`, has been counted."""
        seen.add(id(claim))
        if claim.holder:
            view = view.of_kind(claim.holder.resolver.view.kind)
        then = view.recent(("secrets", id(self.view.whole)), lambda: self._judge(view))
        secret = max(secrets.get((view.kind, claim.field), Secret.NOTHING) for secrets in (self._today, then))
        if secret:
            return secret
        # The steps of an older store do not list the fields that they cite, so only their claims can tell.
        behind = [self._of_claim(view, item, seen) for item in claim.inputs if id(item) not in seen]
        return max([*behind, *map(self.of_any_token, claim.cited)], default=Secret.NOTHING)

    def is_public(self, source: str, capture: str) -> bool:
        """Whether the capture at an address may be shown whole."""
        if not self._definition(source):
            return False
        stored = self.view.source(source)
        return any(self._privacy.is_public(stored, one) for one in stored.captures if one.address == capture)

    def is_named_by_requests(self, source: str | None) -> bool:
        """Whether a source's captures are a worker's pages, each called after the end of its URL."""
        definition = self._definition(source)
        return bool(definition and definition.traits.pages_read_apart and not definition.public)

    def _definition(self, source: str | None) -> SourceDefinition | None:
        for ref in self.view.whole.sources:
            if ref.name == source:
                return self.view.store.source(ref.address).definition
        return None

    def _meant(self, kind: str | None, field: str) -> list[KindAndField]:
        return [(stored, field) for stored in self._called.get(kind or MAIN, {MAIN})]

    def _most(self, secrets: Mapping[KindAndField, Secret], kind: str | None, field: str) -> Secret:
        return max(secrets.get(name, Secret.NOTHING) for name in self._meant(kind, field))

    def _may_cite_secrets(self, kind: str | None, field: str) -> bool:
        return bool(self._ever) and not self._citing.isdisjoint(self._meant(kind, field))

    def _judge(self, view: StoreView) -> dict[KindAndField, Secret]:
        """The fields, of every kind, that have a secret under one run's rules."""
        privacy = privacy_of(view)
        secrets = dict(privacy.marks.secrets)
        if not secrets:
            return secrets
        for ref in view.whole.sources:
            self._judge_source(view.store.source(ref.address), privacy, secrets)
        judged: set[KindAndField] = set()
        for own in view.kinds():
            for name in own.fields:
                self._judge_across(own, name, secrets, judged)
        return secrets

    def _judge_across(
        self, view: StoreView, field: str, secrets: dict[KindAndField, Secret], judged: set[KindAndField]
    ) -> None:
        """A token is made from those of its inputs, so it is as secret as they are. They are judged first."""
        name, across = (view.kind, field), view.fields[field].across
        if not across or name in judged:
            return
        judged.add(name)
        rule = across.rule
        read = rule.reads(view.kind)
        for kind, other in read:
            self._judge_across(view.of_kind(kind), other, secrets, judged)
        if any(item in secrets for item in read):
            raise_to(secrets, name, Secret.EVIDENCE)
        if self._citing.intersection(read):
            self._citing.add(name)
        leading = [(view.kind, item.reference) for item in rule.followed]
        if rule.via:
            leading.append(name)
        if rule.over:
            leading.append((rule.over.kind, rule.over.reference))
        if self._references.intersection(read) or any(secrets.get(item) is Secret.VALUE for item in leading):
            self._references.add(name)

    def _judge_source(self, source: Source, privacy: Privacy, secrets: dict[KindAndField, Secret]) -> None:
        definition, match = source.definition, source.definition.match
        fields = [(definition.kind, name) for name in definition.fields]
        linking = Term(tuple(definition.attributes[slot] for slot in definition.linking))
        if privacy.reads_personal(source, linking):
            self.linked.add(source.name)
        naming = match.key if match.by_key else match.entity
        if privacy.reads_personal(source, naming) or privacy.reads_personal(source, match.effective):
            self.unshareable.add(source.name)
        if not definition.traits.runs_rules:
            self._citing.update(fields)
        if privacy.reads_personal(source, match.key):
            self.keyed.add(source.name)
            for name in fields:
                raise_to(secrets, name, Secret.EVIDENCE)
