"""An answer whose aggregates have their members' claims as inputs. `why` only lists those, since there may be many."""

from collections.abc import Iterable

from msgspec.structs import replace

from muniment.explain.describe import describe
from muniment.model.answers import Why
from muniment.resolve.claims import Claim
from muniment.resolve.entities import Entity
from muniment.resolve.find import find_claim
from muniment.resolve.view import StoreView


def with_members(view: StoreView, answer: Why, known: Iterable[Claim] = (), *, only_taken: bool = False) -> Why:
    """With `only_taken`, just the members that a function took, such as the last sale or the middle one.

    The claim of the answer or of a rival is not searched for if it is among those that are `known`.
    """
    claims = {claim.token: claim for claim in known}
    done: dict[tuple[str, str, str | None], Why] = {}

    def filled_input(own: Why, claim: Claim | None) -> Why:
        name = own.kind, own.entity, own.token
        if name not in done:
            done[name] = filled(own, claim)
        return done[name]

    def filled(own: Why, claim: Claim | None) -> Why:
        """`claim` is the answer's, where that is known."""
        if not (own.token and own.over):
            inputs = {item.token: item for item in claim.inputs} if claim else {}
            return replace(own, inputs=[filled_input(item, inputs.get(str(item.token))) for item in own.inputs])
        claim = claim or find_claim(view, own.token).claim
        here, described = own.entity.partition("/")[0], []
        for info, member in zip(own.over.members, claim.members, strict=True):
            for item in member.claims:
                if item and item.holder and (info.picked or not only_taken):
                    described.append(filled(describe(item.holder.resolver, Entity(here, member.id), item), item))
        return replace(own, inputs=described)

    own, *rivals = (filled(one, claims.get(str(one.token))) for one in (answer, *answer.competing))
    return replace(own, competing=rivals)
