"""An answer as it may leave the project: with what it was asked about, and nothing about anyone else.

A personal claim that the answer only rests on keeps its token and its place, and loses its text.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from muniment.model.answers import DecisionInfo, MatchInfo, RuleInfo, Why
from muniment.model.decisions import Decision
from muniment.model.decisions.base import RecordDecision
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.names import PLACEHOLDER, fold
from muniment.model.rules import MATCHED
from muniment.model.state import Source
from muniment.resolve.privacy import Privacy
from muniment.resolve.view import StoreView


class Discretion:
    """Takes from the answers that were `asked` for all that a PROV document would otherwise give away."""

    def __init__(self, view: StoreView, asked: Iterable[Why]) -> None:
        self._privacy = Privacy(view)
        self._view = view
        self._asked = {(answer.entity, answer.field) for answer in asked}

    def shown(self, answer: Why, *, withheld: bool = False) -> Why:
        """The answer, and all that it rests on or competes with. `withheld` takes its text whatever its field."""
        is_marked = answer.field in self._privacy.fields
        is_asked = (answer.entity, answer.field) in self._asked
        is_personal = self._reveals(answer)
        withheld = withheld or (is_personal and not is_asked)
        has_secret = withheld or self._rests_on_personal(answer)
        answer = replace(
            answer,
            inputs=[self.shown(given) for given in answer.inputs],
            competing=[self.shown(rival) for rival in answer.competing],
        )
        answer = _without_requests(answer)
        if source := self._source_named(answer.source):
            columns = self._privacy.columns(source)
            answer = self._without_identity(answer, source)
            if not is_marked:
                answer = replace(
                    answer, raw={name: text for name, text in answer.raw.items() if fold(name) not in columns}
                )
        elif answer.source:
            # The source has left the store, so nothing says which of the link's cells were personal.
            answer = replace(answer, link=None)
        if answer.match:
            answer = replace(answer, match=self._match(answer.match))
        if answer.rule and has_secret:
            answer = replace(answer, rule=_bare_rule(answer.rule))
        if withheld:
            return replace(answer, value=None, raw={}, decisions=list(map(_bare_decision, answer.decisions)))
        own = []
        if is_personal and answer.rule and answer.rule.name == "correction":
            own = answer.decisions[:1]  # the correction that gave a personal value which was asked for by name
        return replace(answer, decisions=[info if info in own else self._decision(info) for info in answer.decisions])

    def _reveals(self, claim: Why) -> bool:
        """By its field. A record's own address, or a claim of an earlier rule, goes by the cells that it quotes."""
        if claim.field != MATCHED and claim.field in self._privacy.secrets:
            return self._privacy.reveals(claim.field)
        return self._rests_on_personal(claim)

    def _rests_on_personal(self, claim: Why) -> bool:
        source = self._source_named(claim.source)
        if source and self._privacy.columns(source).intersection(map(fold, claim.raw)):
            return True
        if claim.field != MATCHED and claim.field in self._privacy.secrets:
            return True
        return claim.basis != "declared" and any(map(self._rests_on_personal, claim.inputs))

    def _decision(self, info: DecisionInfo) -> DecisionInfo:
        """Where there are people in the data, a reason or a document's name may speak of them, whatever it is about."""
        if not self._privacy.fields:
            return info
        decisions = map(self._view.store.decision, self._view.run(info.run).decisions)
        if any(map(self._quotes_personal, decisions)):
            return _bare_decision(info)
        return replace(info, reason="", evidence=[])

    def _quotes_personal(self, decision: Decision) -> bool:
        """Whether its summary has a personal value or key."""
        if isinstance(decision, CorrectDecision):
            return any(self._privacy.reveals(item.field) for item in decision.corrections)
        if isinstance(decision, RecordDecision):
            source = self._source_named(decision.source)
            return not source or self._privacy.reads_personal(source, source.definition.match.key)
        return False

    def _source_named(self, name: str | None) -> Source | None:
        if any(ref.name == name for ref in self._view.state.sources):
            return self._view.source(str(name))
        return None

    def _match(self, match: MatchInfo) -> MatchInfo:
        """The two sides of a match say the same, and so may the key. If one side is personal, none is shown."""
        if any(self._rests_on_personal(claim) for claim in match.claims):
            return replace(match, key="", claims=[self.shown(claim, withheld=True) for claim in match.claims])
        return replace(match, claims=[self.shown(claim) for claim in match.claims])

    def _without_identity(self, answer: Why, source: Source) -> Why:
        """Without a key that is made of personal cells, or a link that is made of personal or unmapped ones."""
        definition, personal = source.definition, self._privacy.columns(source)
        keyed_by = {fold(name) for names in definition.match.identifying for name in names}
        if keyed_by & personal:
            match = replace(answer.match, key="") if answer.match else None
            return replace(answer, link=None, match=match)
        mapped = {fold(name) for slot in definition.quoted(*definition.fields) for name in definition.attributes[slot]}
        linked_by = {fold(name) for name in PLACEHOLDER.findall(definition.link or "") if name not in ("key", "entity")}
        if linked_by - ((mapped | keyed_by) - personal):
            return replace(answer, link=None)
        return answer


def _without_requests(answer: Why) -> Why:
    """A page's query may hold a filter, or the id of the record after which the page begins."""
    file = answer.file
    if not file:
        return answer
    link = answer.link
    if link and "?" in link and link in (file.loaded_url, file.canonical_url):
        link = None
    if file.url:
        file = replace(file, url=file.url.partition("?")[0])
    return replace(answer, link=link, file=file)


def _bare_rule(rule: RuleInfo) -> RuleInfo:
    """Steps and notes may list people, as `null` does to mask them. A geocoder's reply is named by its query."""
    return replace(rule, steps=[], notes=None, reply=None)


def _bare_decision(decision: DecisionInfo) -> DecisionInfo:
    """A correction's summary gives its value, and its reason and the names of its documents may."""
    return replace(decision, summary=decision.kind, reason="", evidence=[])
