"""Which claims would give a personal cell away. `resolve.privacy` says which cells those are.

A token is a hash of its claim's key, raw text and inputs, so whoever has one can test guesses at them. A claim that
rests on a personal cell therefore keeps its token to itself, even where its value may be shown.
"""

from muniment.model.rules import Term
from muniment.model.state import Source, SourceDefinition
from muniment.resolve.claims import Claim
from muniment.resolve.find import find_claim
from muniment.resolve.privacy import Privacy, Secret, raise_to
from muniment.resolve.view import StoreView
from muniment.support.errors import MunimentError, NotFoundError

WITHHELD = "(withheld)"
"""It stands in an answer wherever a text is not shown."""


class WithheldError(MunimentError):
    """What was asked for is not shown to this reader."""


class Secrecy:
    """What is secret in a store, by its latest run. It reads every source, so keep one for as long as that stands."""

    def __init__(self, view: StoreView) -> None:
        self.view = view
        self.keyed: set[str] = set()
        """The sources whose keys are made from a personal cell."""
        self.linked: set[str] = set()
        """Those whose links are."""
        self.unshareable: set[str] = set()
        """Those whose entities' ids or records' dates are. No answer can do without these."""
        self._privacy = Privacy(view)
        self._citing: set[str] = set()

        self._ever: dict[str, Secret] = {}
        for past in view.revisions():
            for name, secret in self._judge(past).items():
                raise_to(self._ever, name, secret)
        removed = {name: secret for name, secret in self._ever.items() if name not in view.fields}
        self._today = self._judge(view) | removed

    def of_field(self, field: str) -> Secret:
        """What is secret of every claim that today's rules make for a field."""
        return self._today.get(field, Secret.NOTHING)

    def is_plain(self, field: str) -> bool:
        """Whether no claim of a field has ever had a secret, so that what is said about it may quote any of them."""
        return not self._ever.get(field)

    def of_token(self, field: str, token: str) -> Secret:
        """What is secret of one claim. An earlier rule may have read a personal column that today's does not."""
        today = self.of_field(field)
        if self._ever.get(field, Secret.NOTHING) == today and not self._may_cite_secrets(field):
            return today
        try:
            found = find_claim(self.view, token)
        except NotFoundError:
            return Secret.VALUE
        return self.of_claim(found.view, found.claim)

    def of_claim(self, view: StoreView, claim: Claim) -> Secret:
        """The same, for a claim and the view that holds it."""
        then = view.recent(("secrets", id(self.view.state)), lambda: self._judge(view))
        secret = max(self.of_field(claim.field), then.get(claim.field, Secret.NOTHING))
        if not secret and self._ever and self._cites_secret(view, claim):
            return Secret.EVIDENCE
        return secret

    def has_plain_values(self, field: str) -> bool:
        """Whether every value that a field has ever had may be shown, if not its evidence."""
        return self._ever.get(field) is not Secret.VALUE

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
        for ref in self.view.state.sources:
            if ref.name == source:
                return self.view.store.source(ref.address).definition
        return None

    def _may_cite_secrets(self, field: str) -> bool:
        return bool(self._ever) and field in self._citing

    def _cites_secret(self, view: StoreView, claim: Claim) -> bool:
        if any(self.of_claim(view, item) for item in claim.inputs):
            return True
        for token in claim.cited:
            try:
                cited = find_claim(self.view, token)
            except NotFoundError:
                return True
            if self.of_claim(cited.view, cited.claim):
                return True
        return False

    def _judge(self, view: StoreView) -> dict[str, Secret]:
        """The fields that have a secret under one run's rules."""
        privacy = Privacy(view)
        secrets = dict(privacy.secrets)
        if not secrets:
            return secrets
        for ref in view.state.sources:
            self._judge_source(view.store.source(ref.address), privacy, secrets)
        for name in view.closure(*view.fields):
            if across := view.fields[name].across:
                inputs = [item.field for item in across.rule.inputs]
                if any(item in secrets for item in inputs):
                    raise_to(secrets, name, Secret.EVIDENCE)
                if self._citing.intersection(inputs):
                    self._citing.add(name)
        return secrets

    def _judge_source(self, source: Source, privacy: Privacy, secrets: dict[str, Secret]) -> None:
        definition, match = source.definition, source.definition.match
        linking = Term(tuple(definition.attributes[slot] for slot in definition.linking))
        if privacy.reads_personal(source, linking):
            self.linked.add(source.name)
        naming = match.key if match.by_key else match.entity
        if privacy.reads_personal(source, naming) or privacy.reads_personal(source, match.effective):
            self.unshareable.add(source.name)
        if not definition.traits.runs_rules:
            self._citing.update(definition.fields)
        if privacy.reads_personal(source, match.key):
            self.keyed.add(source.name)
            for name in definition.fields:
                raise_to(secrets, name, Secret.EVIDENCE)
