"""The fields whose proof would put a personal cell into a bundle that nobody asked to have there."""

from collections.abc import Collection, Iterator, Sequence

from muniment.explain.secrecy import secrecy_of
from muniment.resolve.claims import Claim
from muniment.resolve.entities import EntityResolver
from muniment.resolve.find import find_entity
from muniment.resolve.preferred import preferred_batches
from muniment.resolve.privacy import Privacy, privacy_of
from muniment.resolve.view import StoreView

_ENTITIES = 2000
_Said = tuple[str, str, str]
"""The id of another entity, or a blank for the row's own; a field; and its value."""


def of_entity(view: StoreView, subject: str) -> list[str]:
    """The fields that would put any personal cell into an entity's bundle."""
    privacy = privacy_of(view)
    if not privacy.has_marks:
        return []
    others = [name for name in view.fields if name not in privacy.secrets]
    asked, resolver = find_entity(view.about(*others), subject)
    entity = view.decisions.survivor(*asked)
    proofs = _Proofs(view)
    return [name for name in view.fields if name not in others or proofs.hold_personal(resolver, entity, name, ())]


def of_delivery(view: StoreView, fields: Sequence[str]) -> list[str]:
    """Those of a delivery's fields whose proof, in any row, holds a personal cell that the row does not deliver."""
    suspects, proofs = _suspects(view, fields), _Proofs(view)
    found: set[str] = set()
    if not suspects:
        return []
    for resolver, ids in resolvers_of_all(view, suspects):
        for entity in ids:
            preferred = [claim for name in suspects for claim in resolver.claims(entity, name)[:1]]
            delivered = {said for claim in preferred for said in _repeated_by(claim, "")}
            unjudged = [name for name in suspects if name not in found]
            found.update(name for name in unjudged if proofs.hold_personal(resolver, entity, name, delivered))
            if len(found) == len(suspects):
                return suspects
    return [name for name in suspects if name in found]


def resolvers_of_all(view: StoreView, fields: Sequence[str]) -> Iterator[tuple[EntityResolver, list[str]]]:
    """Every entity in the order of an export, a few at a time, with a resolver of their fields."""
    for batch in preferred_batches(view, [], tokens=False):
        here = batch["jurisdiction"][0].as_py()
        for start in range(0, len(batch), _ENTITIES):
            ids = batch["entity"].slice(start, _ENTITIES).to_pylist()
            yield EntityResolver(view, here, ids, fields), ids


def _suspects(view: StoreView, fields: Sequence[str]) -> list[str]:
    """The fields whose claims must be looked at. The rules alone clear most."""
    privacy = privacy_of(view)
    if not privacy.has_marks:
        return []
    if any(privacy.is_tied_by_personal(view.store.source(ref.address)) for ref in view.whole.sources):
        return list(fields)
    return [name for name in fields if not secrecy_of(view).has_plain_tokens(view.kind, name)]


def _repeated_by(claim: Claim, holder: str) -> Iterator[_Said]:
    """What a value gives away in full: itself, and whatever it copies or takes from a member."""
    if claim.holder:
        holder = claim.holder.id
    yield holder, claim.field, claim.value
    if not claim.mapping:
        return
    rule = claim.mapping.rule
    if rule.copies:
        yield from _repeated_by(claim.inputs[-1], holder)
    elif rule.over and rule.over.function in ("arg_min", "arg_max"):
        taken = [item for item in claim.inputs if item.field == rule.over.of]
        if len(taken) == 1 and taken[0].value == claim.value:
            yield from _repeated_by(taken[0], holder)


class _Proofs:
    """Looks through all that a bundle would hold for a value."""

    def __init__(self, view: StoreView) -> None:
        self._view = view
        self._privacy = privacy_of(view)

    def hold_personal(self, resolver: EntityResolver, entity: str, field: str, delivered: Collection[_Said]) -> bool:
        """Whether a value or one of its rivals rests on anything personal that is not `delivered`."""
        claims = [*resolver.claims(entity, field), *resolver.passed_over(entity, field)]
        return any(self._holds(*within, delivered) for claim in claims for within in self._privacy.within(claim))

    def _holds(self, privacy: Privacy, claim: Claim, holder: str, delivered: Collection[_Said]) -> bool:
        if any(secrecy_of(self._view).of_any_token(token) for token in claim.cited):
            return True
        if claim.source and privacy.is_tied_by_personal(claim.source):
            return True
        is_delivered = (holder, claim.field, claim.value) in delivered
        rule = claim.mapping.rule if claim.mapping else None
        if not rule or rule.derived:  # it has no cells of its own
            return privacy.reveals(claim.field) and not is_delivered
        is_the_cell = rule.kind == "from" and not (rule.lookup or rule.geocode)
        if rule.step:
            is_the_cell = {text.strip() for text in claim.raw_text.values()} <= {claim.value, ""}
        return privacy.rests_on_personal(claim) and not (is_delivered and is_the_cell)
