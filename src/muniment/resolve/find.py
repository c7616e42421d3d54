"""From what a user types (an entity, a token, a capture) to the thing itself."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import pyarrow as pa

from muniment.model import tokens
from muniment.model.captures import Capture
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.state import Source
from muniment.resolve.claims import Claim, claim_corrected, claim_of, interim_claims
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.records import KeyHistory, Record, record_of, rejects
from muniment.resolve.view import StoreView
from muniment.store.gone import Removal
from muniment.store.tables import Shape, among, read_table
from muniment.support.columns import texts, without_zero_fraction
from muniment.support.errors import InputError, NotFoundError, PurgedError


class FoundClaim(NamedTuple):
    """The claim that a token names, with the entity that it is about."""

    view: StoreView
    """The latest that holds the claim."""
    entity: Entity
    claim: Claim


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


def _once_named(view: StoreView, given: str) -> list[Entity]:
    """By a row that is in quarantine, or under earlier rules."""
    for past in view.revisions(*(entity.jurisdiction for entity in candidates(view, given))):
        if found := [entity for entity in candidates(past, given) if _names(past, entity)]:
            return found
    return []


def _names(view: StoreView, entity: Entity) -> bool:
    set_aside = any(rejects(view.blobs, source, entity.id) for source in view.sources(entity.jurisdiction))
    return set_aside or EntityResolver(view, entity.jurisdiction, [entity.id], []).knows(entity.id)


def find_claim(view: StoreView, text: str) -> FoundClaim:
    """The claim that a token names. Raises PurgedError if its evidence may have been purged, or else NotFoundError."""
    if found := next(claims_named(view, text), None):
        return found
    if gone := gone_behind(view, tokens.parse(text)):
        removal, source, capture = gone[0]
        raise PurgedError(f"That token may rest on {capture.name} of {source.name}, {removal.clause}")
    advice = "It is mistyped, forged, or from another store or a later run."
    raise NotFoundError(f"No claim in this store has the token {text.strip()}.", advice)


def gone_behind(view: StoreView, token: tokens.Token) -> list[GoneCapture]:
    """The purged captures that a token may rest on: the one that it points at, or else any that its inputs could.

    Without the bytes, it cannot be told whether the token was genuine.
    """
    located = view.located(token.prefix)
    places = {source.definition.jurisdiction for source in located}
    for decision in _corrections_with_prefix(view, token):
        places.update(item.jurisdiction for item in decision.corrections)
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
    addresses = {ref.name: ref.address for place in jurisdictions for ref in view.refs.get(place, ())}
    for removal in view.store.gone.removals:
        for name, number in removal.captures:
            if name in addresses:
                source = view.store.source(addresses[name])
                if number < len(source.captures):
                    yield GoneCapture(removal, source, source.captures[number])


def claims_named(view: StoreView, text: str) -> Iterator[FoundClaim]:
    """The one claim, at each view that holds it, newest first.

    The locator narrows the search to a row. The whole token must then be made again from what is stored.
    """
    token = tokens.parse(text)
    return (found for found in _claims_at_locator(view, token) if found.claim.token == str(token))


def _claims_at_locator(view: StoreView, token: tokens.Token) -> Iterator[FoundClaim]:
    if token.mark == "c":
        yield from _of_correction(view, token)
    elif token.mark == "x":
        for past in view.past():
            yield from _across(past, token)
    elif places := {source.definition.jurisdiction for source in view.located(token.prefix)}:
        for past in view.revisions(*places):
            yield from _of_record(past, token)


def _located(view: StoreView, token: tokens.Token) -> Iterator[tuple[Source, Record]]:
    for source in view.located(token.prefix):
        for t, table in enumerate(source.tables):
            if source.capture_of(t).prefix == token.prefix:
                shape, line = Shape.whole(source.definition), among("position", pa.array([token.position]))
                for part in read_table(view.blobs, source.definition, table, t, shape, line):
                    yield from ((source, record_of(row)) for row in part.to_pylist())


def _of_record(view: StoreView, token: tokens.Token) -> Iterator[FoundClaim]:
    for source, record in _located(view, token):
        if source.definition.match.via:  # it names no entity itself, so any that it is linked to stands in
            key_history = KeyHistory(view.blobs, source, [record.key])
            record = next(row for row in key_history.versions[record.key][record.t] if row.position == record.position)
        entity = Entity(source.definition.jurisdiction, record.entity)
        for field in filter(record.value, source.definition.fields):
            yield FoundClaim(view, entity, claim_of(source, record, field))
        for claim in interim_claims(view.blobs, source, record):
            yield FoundClaim(view, entity, claim)


def _corrections_with_prefix(view: StoreView, token: tokens.Token) -> list[CorrectDecision]:
    return [one for one in view.decisions.all_of(CorrectDecision) if tokens.prefix_of(one.act) == token.prefix]


def _of_correction(view: StoreView, token: tokens.Token) -> Iterator[FoundClaim]:
    for decision in _corrections_with_prefix(view, token):
        if token.position <= len(decision.corrections):
            item = decision.corrections[token.position - 1]
            yield FoundClaim(view, Entity(item.jurisdiction, item.entity), claim_corrected(decision, token.position))


def _across(view: StoreView, token: tokens.Token) -> Iterator[FoundClaim]:
    """Such a claim depends on what was preferred, so every date on which that could change is tried."""
    fields = [field.name for field in view.state.fields if field.across]
    if not fields:
        return
    entities = _entities_at_locator(view, token)
    for here in sorted({entity.jurisdiction for entity in entities}):
        names = sorted(entity.id for entity in entities if entity.jurisdiction == here and entity.id)
        for resolver in EntityResolver(view, here, names, fields).through_time():
            survivors = dict.fromkeys(resolver.view.decisions.survivor(here, name) for name in names)
            for name, field in product(survivors, fields):
                for claim in resolver.stated(name, field):
                    yield FoundClaim(resolver.view, Entity(here, name), claim)


def _entities_at_locator(view: StoreView, token: tokens.Token) -> set[Entity]:
    """Each entity that the record or correction which a token points at has ever been about."""
    entities = {found.entity for found in _of_correction(view, token)}
    for source, located in _located(view, token):
        ids = {record.entity for record in KeyHistory(view.blobs, source, [located.key], []).records()}
        ids |= view.decisions.named_with(source.name, located.key)
        entities |= {Entity(source.definition.jurisdiction, name) for name in ids}
    return entities


def find_captures(view: StoreView, given: str) -> list[tuple[Source, Capture]]:
    """The captures that a user names: by address or its start, by SOURCE@DATE, by SOURCE#NUMBER or by file name."""
    digits = given.removeprefix("sha256:").lower()
    found = []
    for source in view.sources(withdrawn=True):
        for capture in source.captures:
            names = f"{source.name}@{capture.date}", f"{source.name}#{capture.number + 1}", capture.name
            by_address = len(digits) >= 6 and capture.address.startswith(f"sha256:{digits}")
            if given in names or by_address:
                found.append((source, capture))
    return found
