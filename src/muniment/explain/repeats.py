"""An answer for printing. In memory, the claims that share an input share one object; on paper it would be repeated."""

from msgspec.structs import replace

from muniment.model.answers import Why


def without_repeats(answer: Why) -> Why:
    """A calculation that rests on other calculations keeps its inputs only where it first comes.

    Otherwise, fields that each use the two before them would make an answer grow by half with every step.
    """
    told: set[tuple[str, str, str | None]] = set()

    def once(claim: Why) -> Why:
        name = claim.kind, claim.entity, claim.token
        if name in told and _is_calculated(claim) and any(map(_is_calculated, claim.inputs)):
            return replace(claim, inputs=[])
        told.add(name)
        return replace(claim, inputs=list(map(once, claim.inputs)))

    return replace(once(answer), competing=list(map(without_repeats, answer.competing)))


def _is_calculated(claim: Why) -> bool:
    return bool(claim.inputs and claim.rule and claim.rule.name not in ("follow", "match", "aggregate"))
