"""An answer as it may leave the project: with what it was asked about, and nothing about anyone else.

A personal claim that the answer only rests on keeps its place, and loses its text. It loses its token too, and so does
any claim that is made from it, since a token would let a guess at the text be tested.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from muniment.explain.record_url import page_link
from muniment.explain.secrecy import secrecy_of
from muniment.model import tokens
from muniment.model.answers import DecisionInfo, MatchInfo, Over, RuleInfo, Why
from muniment.model.decisions import Decision
from muniment.model.decisions.base import RecordDecision
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.names import PLACEHOLDER, fold
from muniment.model.rules import MATCHED
from muniment.model.state import Source
from muniment.resolve.marks import Secret
from muniment.resolve.privacy import privacy_of
from muniment.resolve.view import StoreView


class Discretion:
    """Takes from the answers that were `asked` for all that a PROV document would otherwise give away."""

    def __init__(self, view: StoreView, asked: Iterable[Why]) -> None:
        self._privacy = privacy_of(view)
        self._secrecy = secrecy_of(view)
        self._view = view
        self._asked = {(answer.kind, answer.entity, answer.field) for answer in asked}
        self._numbers: dict[str, int] = {}
        """Of the tokens and versions that are withheld."""
        self._shown: dict[tuple[str, str, str | None], Why] = {}
        self._personal: dict[tuple[str, str, str | None], bool] = {}
        """Each has the inputs that are done, by kind, entity and token, since several claims may share one."""

    def shown(self, answer: Why, *, withheld: bool = False) -> Why:
        """The answer, and all that it rests on or competes with. `withheld` takes its text whatever its field."""
        is_personal = self._reveals(answer)
        is_named = is_personal and (answer.kind, answer.entity, answer.field) in self._asked and not withheld
        withheld = withheld or (is_personal and not is_named)
        has_secret = withheld or self._rests_on_personal(answer)
        if has_secret and not is_named:
            answer = replace(self._without_others(answer), token=self._stand_in(answer.token))
        answer = replace(
            answer,
            inputs=list(map(self._shown_input, answer.inputs)),
            competing=[self.shown(rival) for rival in answer.competing],
            stale=[],
        )
        if answer.over and has_secret:
            answer = replace(answer, over=self._members(answer.over))
        answer = _without_requests(answer)
        if source := self._source_named(answer.source):
            answer = self._without_cells(self._without_identity(answer, source), source)
        elif answer.source:
            # The source has left the store, so nothing says which of the link's cells were personal.
            answer = replace(answer, link=None)
        if answer.match:
            answer = replace(answer, match=self._match(answer.match))
        if answer.rule and has_secret:
            version = answer.rule.version if is_named else f"sha256:{self._counted(answer.rule.version)}"
            answer = replace(answer, rule=replace(_bare_rule(answer.rule), version=version))
        if withheld:
            decisions = list(map(_bare_decision, answer.decisions))
            return replace(answer, value=None, raw={}, refers=None, decisions=decisions)
        own = []
        if is_personal and _is_correction(answer):
            own = answer.decisions[:1]  # the correction that gave a personal value which was asked for by name
        return replace(answer, decisions=[info if info in own else self._decision(info) for info in answer.decisions])

    def _shown_input(self, claim: Why) -> Why:
        name = claim.kind, claim.entity, claim.token
        if name not in self._shown:
            self._shown[name] = self.shown(claim)
        return self._shown[name]

    def _input_rests_on_personal(self, claim: Why) -> bool:
        name = claim.kind, claim.entity, claim.token
        if name not in self._personal:
            self._personal[name] = self._rests_on_personal(claim)
        return self._personal[name]

    def _secret(self, kind: str, field: str, token: str | None) -> Secret:
        """A record's own address is left to be judged by the cells that it quotes."""
        if not field or field == MATCHED:
            return Secret.NOTHING
        if not token:
            return self._secrecy.of_field(kind, field)
        return self._secrecy.of_token(kind, field, token)

    def _reveals(self, claim: Why) -> bool:
        if secret := self._secret(claim.kind, claim.field, claim.token):
            return secret is Secret.VALUE
        return self._rests_on_personal(claim)

    def _rests_on_personal(self, claim: Why) -> bool:
        source = self._source_named(claim.source)
        if source and self._privacy.columns(source).intersection(map(fold, claim.raw)):
            return True
        if self._secret(claim.kind, claim.field, claim.token):
            return True
        return claim.basis != "declared" and any(map(self._input_rests_on_personal, claim.inputs))

    def _stand_in(self, token: str | None) -> str | None:
        """A name for a claim, in the form of a token. It is only counted, apart from a correction's own number."""
        if not token:
            return None
        real = tokens.parse(token)
        position = real.position if real.mark == "c" else 1
        return str(tokens.Token("0" * 8, position, real.mark, self._counted(token)))

    def _counted(self, digest: str) -> str:
        return f"{self._numbers.setdefault(digest, len(self._numbers) + 1):064x}"

    def _without_others(self, answer: Why) -> Why:
        """Which members counted tells of their personal values, and where a personal reference leads is its value."""
        if answer.over:
            answer = replace(answer, over=None, inputs=[])
        if not self._secrecy.follows_secret(answer.kind, answer.field) or _is_correction(answer):
            return answer
        own = [item for item in answer.inputs if (item.kind, item.entity) == (answer.kind, answer.entity)]
        return replace(answer, inputs=own, match=None, decisions=[])

    def _members(self, over: Over) -> Over:
        """An aggregate was asked for, and not its members' own personal values."""
        members = []
        for member in over.members:
            values, named = dict(member.values), dict(member.tokens)
            for field, token in member.tokens.items():
                secret = self._secret(over.kind, field, token)
                if secret:
                    named[field] = self._stand_in(token)
                if secret is Secret.VALUE:
                    values[field] = None
            members.append(replace(member, values=values, tokens=named))
        return replace(over, members=members)

    def _decision(self, info: DecisionInfo) -> DecisionInfo:
        """Where there are people in the data, a reason or a document's name may speak of them, whatever it is about."""
        if not self._privacy.has_marks:
            return info
        decisions = map(self._view.store.decision, self._view.run(info.run).decisions)
        if any(map(self._quotes_personal, decisions)):
            return _bare_decision(info)
        return replace(info, reason="", evidence=[])

    def _quotes_personal(self, decision: Decision) -> bool:
        """Whether its summary has a personal value or key."""
        if isinstance(decision, CorrectDecision):
            fields = {item.field for item in decision.corrections}
            return not all(self._secrecy.has_plain_values(decision.entity_kind, field) for field in fields)
        if isinstance(decision, RecordDecision):
            source = self._source_named(decision.source)
            return not source or self._privacy.reads_personal(source, source.definition.match.key)
        return False

    def _source_named(self, name: str | None) -> Source | None:
        if any(ref.name == name for ref in self._view.whole.sources):
            return self._view.source(str(name))
        return None

    def _match(self, match: MatchInfo) -> MatchInfo:
        """The two sides of a match say the same, and so may the key. If one side is personal, none is shown."""
        if any(self._reveals(claim) for claim in match.claims):
            return replace(match, key="", claims=[self.shown(claim, withheld=True) for claim in match.claims])
        return replace(match, claims=[self.shown(claim) for claim in match.claims])

    def _without_cells(self, answer: Why, source: Source) -> Why:
        """Only a field that is itself marked quotes personal cells."""
        if (source.definition.kind, answer.field) in self._privacy.marks.marked:
            return answer
        columns = self._privacy.columns(source)
        return replace(answer, raw={name: text for name, text in answer.raw.items() if fold(name) not in columns})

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


def _is_correction(answer: Why) -> bool:
    return bool(answer.rule and answer.rule.name == "correction")


def _without_requests(answer: Why) -> Why:
    """A page's query may hold a filter, or the id of the record after which the page begins."""
    file = answer.file
    if not file:
        return answer
    entity, link = answer.entity.partition("/")[2], answer.link
    if link in (file.loaded_url, file.canonical_url):
        link = page_link(link, entity)
    file = replace(file, url=page_link(file.url, entity), loaded_url=None, canonical_url=None, body=None, headers={})
    return replace(answer, link=link, file=file)


def _bare_rule(rule: RuleInfo) -> RuleInfo:
    """Steps and notes may list people, as `null` does to mask them. A geocoder's reply is named by its query."""
    return replace(rule, steps=[], notes=None, reply=None)


def _bare_decision(decision: DecisionInfo) -> DecisionInfo:
    """A correction's summary gives its value, and its reason and the names of its documents may."""
    return replace(decision, summary=decision.kind, reason="", evidence=[])
