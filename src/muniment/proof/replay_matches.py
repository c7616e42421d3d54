"""Checking one reference that was filled by place or address, from its two inputs alone."""

from muniment.model.rules import Via
from muniment.resolve.claims import Claim
from muniment.support.columns import texts


def mismatch(claim: Claim, via: Via) -> str | None:
    """What is wrong with the claim, if anything. That no other entity fits better takes a replay of the links."""
    own, theirs = claim.inputs
    if theirs.holder and theirs.holder.id != claim.value:
        return f'For {claim.field}, its inputs give "{theirs.holder.id}", not "{claim.value}".'
    if not _meet(via, own.value, theirs.value):
        return f'For {claim.field}, its {own.field} does not meet the {via.to} of "{claim.value}".'
    return None


def _meet(via: Via, own: str, theirs: str) -> bool:
    if via.by == "place":
        from muniment.rules.overlay import ShapeOverlay

        # The share may reach the threshold only together with those of the entity's other polygons.
        return bool(len(ShapeOverlay(texts([theirs])).meet(texts([own])).shares))

    from muniment.rules.address_book import AddressBook

    book = AddressBook([own], via)
    return ("", None) in book.judge(0, [book.known("", theirs)])
