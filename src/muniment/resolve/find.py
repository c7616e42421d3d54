"""From what a user types (an entity, a token, a capture) to the thing itself."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from muniment.model import tokens
from muniment.model.captures import Capture
from muniment.model.state import Source
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.erased import erasure_behind
from muniment.resolve.locators import FoundClaim, claims_at_locator, corrections_with_prefix, is_of_an_aggregate
from muniment.resolve.records import rejects
from muniment.resolve.view import StoreView
from muniment.store.gone import Removal
from muniment.support.columns import texts, without_zero_fraction
from muniment.support.errors import ErasedError, InputError, NotFoundError, PurgedError, SuppressedError


class GoneCapture(NamedTuple):
    """A capture, with the removal that took its bytes away."""

    removal: Removal
    source: Source
    capture: Capture


def candidates(view: StoreView, given: str) -> list[Entity]:
    """The entities that a user could mean, with the id as it was published or as it is kept."""
    jurisdiction, slash, rest = given.strip().partition("/")
    if slash and jurisdiction in view.jurisdictions:
        return [Entity(jurisdiction, name) for name in spellings(rest)]
    return [Entity(jurisdiction, name) for jurisdiction in view.jurisdictions for name in spellings(given)]


def spellings(typed: str) -> list[str]:
    """How a key or an id could be kept. A fraction of zeros is dropped from it, or from each part of a list's."""
    whole, parts = _without_zeros(typed), ":".join(map(_without_zeros, typed.split(":")))
    return list(dict.fromkeys([whole, parts]))


def _without_zeros(text: str) -> str:
    if ".0" not in text:
        return text.strip()
    return str(without_zero_fraction(texts([text.strip()]))[0].as_py())


def find_entity(view: StoreView, given: str, fields: list[str] | None = None) -> tuple[Entity, EntityResolver]:
    """The entity that a user means, and a resolver for it. Raises InputError or NotFoundError unless there is one.

    An entity exists once a record or a decision has named it, even if that record has since gone.
    """
    resolvers = {
        entity: EntityResolver(view, entity.jurisdiction, [entity.id], fields) for entity in candidates(view, given)
    }
    found = [entity for entity, resolver in resolvers.items() if resolver.knows(entity.id)]
    found = found or _once_named(view, given)
    if len(found) > 1:
        raise InputError(f'Several jurisdictions have "{given}".', f"Say which: {', '.join(map(str, found))}.")
    if not found:
        known = ", ".join(view.jurisdictions[:10])
        advice = f"Write ID or JURISDICTION/ID, with any leading zeros. Jurisdictions: {known}."
        if view.store.gone:
            advice += " Or only evidence that has been purged named it."
        raise NotFoundError(f'No record names the entity "{given}".', advice)
    [entity] = found
    if entity in resolvers:
        return entity, resolvers[entity]
    return entity, EntityResolver(view, entity.jurisdiction, [entity.id], fields)


def kind_meant(view: StoreView, given: str, fields: Sequence[str] = ()) -> StoreView:
    """The view of the one kind that has these fields and this entity. Raises InputError if several have.

    If none has, it is the likeliest, whose error then says what is missing.
    """
    views = kinds_with(view, fields)
    if len(views) > 1:
        views = [own for own in views if any(_names(own.about(), one) for one in candidates(own, given))] or views[:1]
    if len(views) > 1:
        choices = ", ".join(own.kind_name for own in views)
        raise InputError(f'Several kinds have "{given}": {choices}.', "Say which, with --kind.")
    return views[0]


def kinds_with(view: StoreView, fields: Sequence[str]) -> list[StoreView]:
    """The views of the kinds that have all of these fields, or else just this view."""
    wanted = {name.lower() for name in fields}
    return [own for own in view.kinds() if wanted <= {name.lower() for name in own.fields}] or [view]


def _once_named(view: StoreView, given: str) -> list[Entity]:
    """By a row that is in quarantine, or under earlier rules."""
    for past in view.revisions(*(entity.jurisdiction for entity in candidates(view, given))):
        if found := [entity for entity in candidates(past, given) if _names(past, entity)]:
            return found
    return []


def _names(view: StoreView, entity: Entity) -> bool:
    if not entity.id:  # a row may be set aside for having none
        return False
    set_aside = any(rejects(view.blobs, source, entity.id) for source in view.sources(entity.jurisdiction))
    return set_aside or EntityResolver(view, entity.jurisdiction, [entity.id], []).knows(entity.id)


def find_claim(view: StoreView, text: str) -> FoundClaim:
    """The claim that a token names.

    Raises PurgedError or ErasedError if its evidence may be gone, SuppressedError if it may be withheld, or else
    NotFoundError. None of the first three says whether the token is genuine, which would let a guess be tested.
    """
    token, withheld = tokens.parse(text), False
    for found in claims_at_locator(view, token):
        if found.claim.token == str(token):
            return found
        withheld = withheld or view.is_withheld(found.claim.value)
    if gone := gone_behind(view, token):
        removal, source, capture = gone[0]
        raise PurgedError(f"That token may rest on {capture.name} of {source.name}, {removal.clause}")
    if erasure := erasure_behind(view, token):
        raise ErasedError(f"That token may name a value that was {erasure.clause}")
    if withheld:
        advice = "The entity that it points at is suppressed, or rests on one that is. `muniment log` says by whom."
        raise SuppressedError("That token may name a value that is withheld.", advice)
    advice = "It is mistyped, forged, or from another store or a later run."
    raise NotFoundError(f"No claim in this store has the token {text.strip()}.", advice)


def gone_behind(view: StoreView, token: tokens.Token) -> list[GoneCapture]:
    """The purged captures that a token may rest on: the one that it points at, or else any that its inputs could.

    Without the bytes, it cannot be told whether the token was genuine.
    """
    located = view.located(token.prefix)
    places = {source.definition.jurisdiction for source in located}
    for decision in corrections_with_prefix(view, token):
        places.update(item.jurisdiction for item in decision.corrections)
    if token.mark == "x" and not places and is_of_an_aggregate(view, token):
        places = set(view.whole.by_jurisdiction())
    gone = list(_gone_in(view, places))
    if direct := [one for one in gone if one.capture.prefix == token.prefix]:
        return direct
    if token.mark == "c":
        return []
    if token.mark == "x":
        return gone
    deriving = [source.name for source in located if any(item.rule.derived for item in source.definition.mappings)]
    return [one for one in gone if one.source.name in deriving]


def _gone_in(view: StoreView, jurisdictions: set[str]) -> Iterator[GoneCapture]:
    addresses = {ref.name: ref.address for ref in view.whole.sources if ref.jurisdiction in jurisdictions}
    for removal in view.store.gone.removals:
        for name, number in removal.captures:
            if name in addresses:
                source = view.store.source(addresses[name])
                if number < len(source.captures):
                    yield GoneCapture(removal, source, source.captures[number])


def find_captures(view: StoreView, given: str) -> list[tuple[Source, Capture]]:
    """The captures that a user names: by address or its start, by SOURCE@DATE, by SOURCE#NUMBER or by file name."""
    digits = given.removeprefix("sha256:").lower()
    found = []
    for source in view.every_source(withdrawn=True):
        for capture in source.captures:
            names = f"{source.name}@{capture.date}", f"{source.name}#{capture.number + 1}", capture.name
            by_address = len(digits) >= 6 and capture.address.startswith(f"sha256:{digits}")
            if given in names or by_address:
                found.append((source, capture))
    return found
