"""Tokens that several entities share. A zoning polygon makes one claim, which is about every lot inside it."""

from collections.abc import Iterator

from msgspec.structs import replace

from muniment.explain.why import why_found, why_token
from muniment.model.answers import Sharers, Why
from muniment.model.rules import MATCHED
from muniment.resolve.claims import Claim, claim_of
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.find import candidates
from muniment.resolve.locators import FoundClaim, claims_named
from muniment.resolve.records import KeyHistory, Record
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError

MOST_LISTED = 500


def why_shared_token(view: StoreView, token: str, entity: str | None = None) -> Why:
    """`why_token`, told of one of the entities that share the token.

    Without an `entity` that ever had it, the answer is told of any one of them, and `shared_by` lists them.
    """
    holding = claims_named(view, token)
    latest = next(holding, None)
    if not latest:
        return why_token(view, token)  # which says what became of it, or that it never was
    if _is_place_of_several(latest):
        return replace(why_found(view, latest), entity="", formerly=[])
    if not _can_be_shared(latest.claim):
        return why_found(view, latest)
    if entity:
        own = _of_entity(latest, entity) or _of_entity_earlier(latest, holding, entity)
        if own:
            return why_found(view, own, keep_entity=True)
    return replace(why_found(view, latest), shared_by=_sharers(latest))


def claim_meant(view: StoreView, found: FoundClaim, entity: str | None) -> FoundClaim | None:
    """A claim that can be shared, as `entity` has it. None if its token alone says whose it is.

    Raises InputError rather than pick one of several entities, or another than the one that was named.
    """
    if _is_place_of_several(found):
        problem = "That token is of a record's own place or address, which several entities were matched to."
        raise InputError(problem, "Bundle a value that was matched by it.")
    if not _can_be_shared(found.claim):
        return None
    if entity:
        own = _of_entity(found, entity) or _of_entity_earlier(found, claims_named(view, found.claim.token), entity)
        if not own:
            raise InputError(f'That token was never said of "{entity}".', "`muniment why TOKEN` lists who has it.")
        return own
    if _sharers(found):
        advice = "Name yours with --entity. `muniment why TOKEN` lists them."
        raise InputError("Several entities share that token, because one record is about them all.", advice)
    return None


def _is_place_of_several(found: FoundClaim) -> bool:
    """A district's outline is its record's own, and not that of any lot inside it."""
    return found.claim.field == MATCHED and bool(found.claim.source) and len(_linked_rows(found)) > 1


def _own_statements(claim: Claim) -> Iterator[Claim]:
    """What a claim rests on among its own entity's records and corrections."""
    if claim.source or not claim.inputs or claim.members:
        yield claim
        return
    for item in claim.inputs:
        if not item.holder:
            yield from _own_statements(item)


def _can_be_shared(claim: Claim) -> bool:
    """Only if all that it rests on came to its entity by place or address."""
    if claim.interim or claim.field == MATCHED:
        return False
    statements = list(_own_statements(claim))
    return bool(statements) and all(one.source and one.source.definition.match.via for one in statements)


def _linked_rows(found: FoundClaim) -> dict[str, Record]:
    """For each entity that the claim's record is linked to, the row that links it.

    Those that have it on the view's day come first, and the others only if there are none.
    """
    return _attached(found, _rows(found, standing=True)) or _attached(found, _rows(found, standing=False))


def _rows(found: FoundClaim, *, standing: bool) -> list[Record]:
    """The rows that make the claim's first statement: those that stand on the view's day, or all that ever did."""
    stated = next(_own_statements(found.claim))
    assert stated.source and stated.record
    key, origin = stated.record.key, stated.record.origin(stated.field)
    key_history = KeyHistory(found.view.blobs, stated.source, [key])
    if standing:
        _, rows = key_history.in_force(key, found.view.as_of) or (None, [])
    else:
        rows = list(key_history.records(key))
    return [row for row in rows if row.value(stated.field) and row.origin(stated.field) == origin]


def _attached(found: FoundClaim, rows: list[Record]) -> dict[str, Record]:
    source = next(_own_statements(found.claim)).source
    assert source
    attached = ((found.view.decisions.attach(source.definition, row.key, row.entity), row) for row in rows)
    return {name: row for name, row in attached if name}


def _of_entity(found: FoundClaim, given: str) -> FoundClaim | None:
    """The same claim as one entity has it, or once had it, in the view that it was found in."""
    view, claim, here = found.view, found.claim, found.entity.jurisdiction
    names = [view.decisions.survivor(*one) for one in candidates(view, given) if one.jurisdiction == here]
    if claim.source:
        for standing in (True, False):
            rows = _attached(found, _rows(found, standing=standing))
            if name := next((name for name in names if name in rows), None):
                return FoundClaim(view, Entity(here, name), claim_of(claim.source, rows[name], claim.field))
        return None
    resolver = EntityResolver(view, here, names)
    for then in (resolver, *resolver.through_time([claim.field])):
        for name in names:
            for stated in then.stated(name, claim.field):
                if stated.token == claim.token:
                    return FoundClaim(then.view, Entity(here, name), stated, then)
    return None


def _of_entity_earlier(latest: FoundClaim, holding: Iterator[FoundClaim], given: str) -> FoundClaim | None:
    """The entity may have had it only under an earlier match."""
    tried = {latest.view.position}
    for found in holding:
        if found.view.position not in tried:
            tried.add(found.view.position)
            if own := _of_entity(found, given):
                return own
    return None


def _sharers(found: FoundClaim) -> Sharers | None:
    """None unless there are several."""
    claim, here = found.claim, found.entity.jurisdiction
    linked = sorted(_linked_rows(found))
    names = linked[:MOST_LISTED]
    count: int | None = len(linked)
    if not claim.source:  # a calculated claim is shared only by those whose other inputs are the same too
        resolver = EntityResolver(found.view, here, names, [claim.field])
        names = [name for name in names if claim.token in [one.token for one in resolver.stated(name, claim.field)]]
        count = len(names)
        if len(linked) > MOST_LISTED:
            count = None
    if count is not None and count < 2:
        return None
    return Sharers(count=count, entities=[str(Entity(here, name)) for name in names])
