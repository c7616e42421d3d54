"""From what a user types (an entity, a token, a capture) to the thing itself."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from muniment.columns import texts, without_zero_fraction
from muniment.errors import InputError, NotFoundError, PurgedError
from muniment.model import tokens
from muniment.model.captures import Capture
from muniment.model.retention import Purge
from muniment.model.runs import Run
from muniment.model.state import Source
from muniment.resolve.claims import Claim, claim_corrected, claim_of
from muniment.resolve.dossier import Dossier, Entity
from muniment.resolve.moment import Moment
from muniment.resolve.records import Record, Trail, record_of, rejects
from muniment.resolve.stamped import interim_claims
from muniment.store.tables import Shape, among, read_table


class Found(NamedTuple):
    moment: Moment
    """The latest that holds the claim."""
    entity: Entity
    claim: Claim


def candidates(moment: Moment, given: str) -> list[Entity]:
    """The entities that a user could mean, with the id as it was published or as it is kept."""
    jurisdiction, slash, rest = given.strip().partition("/")
    if slash and jurisdiction in moment.jurisdictions:
        return [Entity(jurisdiction, name) for name in spellings(rest)]
    return [Entity(jurisdiction, name) for jurisdiction in moment.jurisdictions for name in spellings(given)]


def spellings(typed: str) -> list[str]:
    """How a key or an id could be kept. A fraction of zeros is dropped from it, or from each part of a list's."""
    whole, parts = _without_zeros(typed), ":".join(map(_without_zeros, typed.split(":")))
    return list(dict.fromkeys([whole, parts]))


def _without_zeros(text: str) -> str:
    return str(without_zero_fraction(texts([text.strip()]))[0].as_py()) if ".0" in text else text.strip()


def find_entity(moment: Moment, given: str, fields: list[str] | None = None) -> tuple[Entity, Dossier]:
    """An entity exists once a record or a decision has named it, even if that record has since gone."""
    dossiers = {
        entity: Dossier(moment, entity.jurisdiction, [entity.id], fields) for entity in candidates(moment, given)
    }
    found = [entity for entity, dossier in dossiers.items() if dossier.knows(entity.id)] or _once_named(moment, given)
    if len(found) > 1:
        raise InputError(f'Several jurisdictions have "{given}".', f"Say which: {', '.join(map(str, found))}.")
    if not found:
        known = ", ".join(moment.jurisdictions[:10])
        advice = f"Write ID or JURISDICTION/ID, with any leading zeros. Jurisdictions: {known}."
        if moment.store.purges:
            advice += " Or only evidence that has been purged named it."
        raise NotFoundError(f'No record names the entity "{given}".', advice)
    return found[0], dossiers.get(found[0]) or Dossier(moment, found[0].jurisdiction, [found[0].id], fields)


def _once_named(moment: Moment, given: str) -> list[Entity]:
    """By a row that is in quarantine, or under earlier rules."""
    for past in moment.revisions(*(entity.jurisdiction for entity in candidates(moment, given))):
        if found := [entity for entity in candidates(past, given) if _names(past, entity)]:
            return found
    return []


def _names(moment: Moment, entity: Entity) -> bool:
    set_aside = any(rejects(moment.blobs, source, entity.id) for source in moment.sources(entity.jurisdiction))
    return set_aside or Dossier(moment, entity.jurisdiction, [entity.id], []).knows(entity.id)


def find_claim(moment: Moment, text: str) -> Found:
    for found in claims_named(moment, text):
        return found
    for run, purge, source, capture in purged_at(moment, tokens.parse(text)):
        raise PurgedError(
            f"That token may rest on {capture.name} of {source.name}, "
            f'which {run.actor} purged on {run.time[:10]}: "{purge.reason}".'
        )
    advice = "It is mistyped, forged, or from another store or a later run."
    raise NotFoundError(f"No claim in this store has the token {text.strip()}.", advice)


def purged_at(moment: Moment, token: tokens.Token) -> list[tuple[Run, Purge, Source, Capture]]:
    """The capture that it points at; or else, if it may be a derived claim's, those that its inputs could have had.

    Without the bytes, it cannot be told whether the token was genuine.
    """
    located = moment.located(token.prefix)
    acts = (d for d in moment.decisions.all if d.act and tokens.prefix_of(d.act) == token.prefix)
    places = {s.definition.jurisdiction for s in located} | {item.jurisdiction for d in acts for item in d.corrections}
    near = {ref.name: ref.address for place in places for ref in moment.refs.get(place, ())}
    purged = [
        (run, purge, source, source.captures[number])
        for run, purge in moment.store.purges
        for name, number in purge.captures
        if run and name in near and number < len((source := moment.store.source(near[name])).captures)
    ]
    direct = [found for found in purged if found[3].prefix == token.prefix]
    if direct or token.mark:
        return direct or (purged if token.mark == "x" else [])
    deriving = [source.name for source in located if any(item.rule.derived for item in source.definition.mappings)]
    return [found for found in purged if found[2].name in deriving]


def claims_named(moment: Moment, text: str) -> Iterator[Found]:
    """The one claim, at each moment that holds it, newest first.

    The locator narrows the search to a row. The whole token must then be made again from what is stored.
    """
    token = tokens.parse(text)
    places = {source.definition.jurisdiction for source in moment.located(token.prefix)}
    moments: dict[str, Iterable[Moment]] = {
        "": moment.revisions(*places) if places else (),
        "c": [moment],
        "x": moment.past(),
    }
    search = {"": _of_record, "c": _of_correction, "x": _across}[token.mark]
    return (found for past in moments[token.mark] for found in search(past, token) if found.claim.token == str(token))


def _located(moment: Moment, token: tokens.Token) -> Iterator[tuple[Source, Record]]:
    for source in moment.located(token.prefix):
        for t, table in enumerate(source.tables):
            if source.capture_of(t).prefix == token.prefix:
                shape, line = Shape.whole(source.definition), among("position", pa.array([token.position]))
                for part in read_table(moment.blobs, source.definition, table, t, shape, line):
                    yield from ((source, record_of(row)) for row in part.to_pylist())


def _of_record(moment: Moment, token: tokens.Token) -> Iterator[Found]:
    for source, record in _located(moment, token):
        if source.definition.match.via:  # it names no entity itself, so any that it is linked to stands in
            trail = Trail(moment.blobs, source, [record.key])
            record = next(row for row in trail.versions[record.key][record.t] if row.position == record.position)
        entity = Entity(source.definition.jurisdiction, record.entity)
        for field in filter(record.value, source.definition.fields):
            yield Found(moment, entity, claim_of(source, record, field))
        if source.definition.stamped:
            yield from (Found(moment, entity, claim) for claim in interim_claims(moment.blobs, source, record))


def _of_correction(moment: Moment, token: tokens.Token) -> Iterator[Found]:
    for decision in moment.decisions.all:
        if (
            decision.act
            and tokens.prefix_of(decision.act) == token.prefix
            and token.position <= len(decision.corrections)
        ):
            item = decision.corrections[token.position - 1]
            yield Found(moment, Entity(item.jurisdiction, item.entity), claim_corrected(decision, token.position))


def _across(moment: Moment, token: tokens.Token) -> Iterator[Found]:
    """Such a claim depends on what was preferred, so every date on which that could change is tried."""
    fields = [field.name for field in moment.state.fields if field.across]
    entities = {found.entity for found in _of_correction(moment, token)}
    for source, located in _located(moment, token) if fields else ():
        ids = {record.entity for record in Trail(moment.blobs, source, [located.key], []).records()}
        ids |= {str(d.entity) for d in moment.decisions.all if (d.source, d.key) == (source.name, located.key)}
        entities |= {Entity(source.definition.jurisdiction, name) for name in ids}
    for here in sorted({entity.jurisdiction for entity in entities}) if fields else ():
        names = sorted(entity.id for entity in entities if entity.jurisdiction == here and entity.id)
        for dossier in Dossier(moment, here, names, fields).through_time():
            for name in dict.fromkeys(dossier.moment.decisions.survivor(here, name) for name in names):
                claims = (claim for field in fields for claim in dossier.stated(name, field))
                yield from (Found(dossier.moment, Entity(here, name), claim) for claim in claims)


def find_captures(moment: Moment, given: str) -> list[tuple[Source, Capture]]:
    """By address or its start, by SOURCE@DATE, by SOURCE#NUMBER or by file name."""
    digits = given.removeprefix("sha256:").lower()
    return [
        (source, capture)
        for source in moment.sources(withdrawn=True)
        for capture in source.captures
        if given in (f"{source.name}@{capture.date}", f"{source.name}#{capture.number + 1}", capture.name)
        or (len(digits) >= 6 and capture.address.startswith(f"sha256:{digits}"))
    ]
