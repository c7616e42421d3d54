"""Which claims would give a personal cell away. `resolve.privacy` says which cells those are.

A token is a hash of its claim's key, raw text and inputs, so whoever has one can test guesses at them. A claim that
rests on a personal cell therefore keeps its token to itself, even where its value may be shown.
"""

from enum import IntEnum

from muniment.model.names import fold
from muniment.model.rules import MATCHED, RuleDefinition, Term
from muniment.model.state import Source, SourceDefinition
from muniment.resolve.claims import Claim
from muniment.resolve.find import find_claim
from muniment.resolve.privacy import Privacy
from muniment.resolve.view import StoreView
from muniment.support.errors import MunimentError, NotFoundError

WITHHELD = "(withheld)"
"""It stands in an answer wherever a text is not shown."""


class WithheldError(MunimentError):
    """What was asked for is not shown to this reader."""


class Secret(IntEnum):
    """How much of a claim is withheld."""

    NOTHING = 0
    EVIDENCE = 1
    """Its token, its raw text and whatever is said about them."""
    VALUE = 2
    """All that, and its value."""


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
        self._personal_sources: set[str] = set()
        self._personal_files: set[str] = set()
        self._citing: set[str] = set()

        self._ever: dict[str, Secret] = {}
        for past in view.revisions():
            for name, secret in self._judge(past).items():
                _raise_to(self._ever, name, secret)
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

    def is_public(self, source: str, capture: str) -> bool:
        """Whether a capture may be shown whole: its source is public, and no personal field has read it."""
        return self.is_marked_public(source) and not self.holds_personal(source, capture)

    def is_marked_public(self, source: str) -> bool:
        """Whether the project says that a source is public."""
        definition = self._definition(source)
        return bool(definition and definition.public)

    def is_named_by_requests(self, source: str | None) -> bool:
        """Whether a source's captures are a worker's pages, each called after the end of its URL."""
        definition = self._definition(source)
        return bool(definition and definition.traits.pages_read_apart and not definition.public)

    def holds_personal(self, source: str, capture: str) -> bool:
        """Whether a capture has personal cells, for this source or for another that reads the same bytes."""
        return source in self._personal_sources or capture in self._personal_files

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
        secrets = dict.fromkeys(privacy.fields, Secret.VALUE)
        if not secrets:
            return secrets
        for ref in view.state.sources:
            self._judge_source(view.store.source(ref.address), privacy, secrets)
        for name in view.closure(*view.fields):
            if across := view.fields[name].across:
                inputs = [item.field for item in across.rule.inputs]
                if any(item in secrets for item in inputs):
                    _raise_to(secrets, name, _made_by(across.rule))
                if self._citing.intersection(inputs):
                    self._citing.add(name)
        return secrets

    def _judge_source(self, source: Source, privacy: Privacy, secrets: dict[str, Secret]) -> None:
        definition, match = source.definition, source.definition.match
        columns = privacy.columns(source)
        slots = set(privacy.slots(source))
        slots.update(slot for slot, names in enumerate(definition.attributes) if columns & set(map(fold, names)))

        def is_personal(term: Term | None) -> bool:
            return bool(term and any(fold(name) in columns for names in term.attributes for name in names))

        if slots:
            self._personal_sources.add(source.name)
            self._personal_files.update(capture.address for capture in source.captures)
        if is_personal(match.key):
            self.keyed.add(source.name)
        if slots.intersection(definition.linking):
            self.linked.add(source.name)
        if is_personal(match.key if match.by_key else match.entity) or is_personal(match.effective):
            self.unshareable.add(source.name)
        if not definition.traits.runs_rules:
            self._citing.update(definition.fields)
        if match.via and match.via.to in privacy.fields:  # the record's own address is the same text
            secrets[MATCHED] = Secret.VALUE
        for name, mapping in definition.fields.items():
            if slots.intersection(definition.slots(name)):
                _raise_to(secrets, name, _made_by(mapping.rule))
            elif is_personal(match.key):
                _raise_to(secrets, name, Secret.EVIDENCE)


def _made_by(rule: RuleDefinition) -> Secret:
    """For a rule on a personal cell. A text may repeat it and a sum be undone, but a yes or no about it cannot."""
    if rule.type == "boolean" and rule.kind not in ("from", "stamp"):
        return Secret.EVIDENCE
    return Secret.VALUE


def _raise_to(secrets: dict[str, Secret], field: str, secret: Secret) -> None:
    secrets[field] = max(secret, secrets.get(field, Secret.NOTHING))
