"""From a token to its claim, whatever its kind of entity.

The locator narrows the search to a row or an entity. The whole token must then be made again from what is stored.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from muniment.model import tokens
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.rules import Aggregate
from muniment.model.state import Source
from muniment.resolve.claims import Claim, claim_corrected, claim_of, interim_claims
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.links import read_links
from muniment.resolve.records import KeyHistory, Record, record_of
from muniment.resolve.token_sql import id_number
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, among, read_records, read_table
from muniment.support.work import in_parallel


class FoundClaim(NamedTuple):
    """The claim that a token names, with the entity that it is about."""

    view: StoreView
    """The latest that holds the claim. It is of the entity's kind."""
    entity: Entity
    claim: Claim
    resolver: EntityResolver | None = None
    """For a claim that is derived across records, the one that made it, which has read all that it rests on."""


def claims_named(view: StoreView, text: str) -> Iterator[FoundClaim]:
    """The one claim, at each view that holds it, the latest first."""
    token = tokens.parse(text)
    return (found for found in claims_at_locator(view, token) if found.claim.token == str(token))


def corrections_with_prefix(view: StoreView, token: tokens.Token) -> list[CorrectDecision]:
    """The decisions, about any kind, whose corrections have tokens that begin like this one."""
    corrections = (one for one in view.every_decision() if isinstance(one, CorrectDecision))
    return [one for one in corrections if tokens.prefix_of(one.act) == token.prefix]


def is_of_an_aggregate(view: StoreView, token: tokens.Token) -> bool:
    """Whether a token begins like those of any aggregate that the store has had."""
    return any(_aggregates_with_prefix(own, token) for past in view.revisions() for own in past.kinds())


def claims_at_locator(view: StoreView, token: tokens.Token) -> Iterator[FoundClaim]:
    """Every claim that a token could name, going by its locator alone."""
    if token.mark == "c":
        yield from _of_correction(view, token)
    elif token.mark == "x":
        yield from _across(view, token)
    elif places := {source.definition.jurisdiction for source in view.located(token.prefix)}:
        for past in view.revisions(*places):
            yield from _of_record(past, token)


def located(view: StoreView, token: tokens.Token) -> Iterator[tuple[Source, Record]]:
    """Each stored record that a token points at, with its source."""
    for source in view.located(token.prefix):
        for t, table in enumerate(source.tables):
            if source.capture_of(t).prefix == token.prefix:
                shape, line = Shape.whole(source.definition), among("position", pa.array([token.position]))
                for part in read_table(view.blobs, source.definition, table, t, shape, line):
                    yield from ((source, record_of(row)) for row in part.to_pylist())


def _of_record(view: StoreView, token: tokens.Token) -> Iterator[FoundClaim]:
    for source, record in located(view, token):
        if source.definition.match.via:  # it names no entity itself, so any that it is linked to stands in
            key_history = KeyHistory(view.blobs, source, [record.key])
            record = next(row for row in key_history.versions[record.key][record.t] if row.position == record.position)
        own, entity = view.of_kind(source.definition.kind), Entity(source.definition.jurisdiction, record.entity)
        for field in filter(record.value, source.definition.fields):
            yield FoundClaim(own, entity, claim_of(source, record, field))
        for claim in interim_claims(view.blobs, source, record):
            yield FoundClaim(own, entity, claim)


def _of_correction(view: StoreView, token: tokens.Token) -> Iterator[FoundClaim]:
    for decision in corrections_with_prefix(view, token):
        if token.position <= len(decision.corrections) and not decision.corrections[token.position - 1].is_erased:
            item, claim = decision.corrections[token.position - 1], claim_corrected(decision, token.position)
            yield FoundClaim(view.of_kind(decision.entity_kind), Entity(item.jurisdiction, item.entity), claim)


def _across(view: StoreView, token: tokens.Token) -> Iterator[FoundClaim]:
    """Such a claim depends on what was preferred, so every state and date at which that could change is tried.

    A later state still has the earlier releases, so the states before revisions are by far the likeliest.
    """
    tried: dict[tuple[str, str], list[EntityResolver]] = {}
    positions = set()
    for past in chain(view.revisions(), view.past()):
        if past.position in positions:
            continue
        positions.add(past.position)
        for own in past.kinds():
            fields, entities = _fields_and_entities(own, token)
            for here in sorted({entity.jurisdiction for entity in entities}):
                names = sorted(entity.id for entity in entities if entity.jurisdiction == here and entity.id)
                earlier = tried.setdefault((own.kind, here), [])
                if any(one.ids.issuperset(names) and one.would_say_the_same(own) for one in earlier):
                    continue
                earlier.append(EntityResolver(own, here, names, fields))
                yield from _through_time(earlier[-1], names, fields, token)


def _through_time(
    resolver: EntityResolver, names: Sequence[str], fields: Sequence[str], token: tokens.Token
) -> Iterator[FoundClaim]:
    here = resolver.jurisdiction
    counting = _aggregates_with_prefix(resolver.view, token)

    def has_the_count(then: EntityResolver, name: str) -> bool:
        counts = (len(then.related.members(over).of(name, then.view.as_of)) for over in counting.values())
        return not counting or any((token.position - count) % tokens.MEMBER_COUNTS == 0 for count in counts)

    def on(then: EntityResolver, field: str) -> Iterator[FoundClaim]:
        for name in dict.fromkeys(then.view.decisions.survivor(here, name) for name in names):
            if has_the_count(then, name):
                yield from (
                    FoundClaim(then.view, Entity(here, name), claim, then) for claim in then.stated(name, field)
                )

    # Those that rest on fewer other entities are quicker to rule out.
    fields = sorted(fields, key=lambda field: len(resolver.view.joined(field)))
    for field in fields:
        yield from on(resolver, field)
    for field in fields:
        for then in resolver.through_time([field]):
            yield from on(then, field)


def _aggregates_with_prefix(view: StoreView, token: tokens.Token) -> dict[str, Aggregate]:
    found = {}
    for name, field in view.fields.items():
        if field.across and field.across.rule.over and tokens.prefix_of(field.across.version) == token.prefix:
            found[name] = field.across.rule.over
    return found


def _fields_and_entities(view: StoreView, token: tokens.Token) -> tuple[list[str], set[Entity]]:
    """The fields and the entities of a view's kind that a token of a value derived across records could be of."""
    across = {name: field.across.rule for name, field in view.fields.items() if field.across}
    if aggregates := _aggregates_with_prefix(view, token):
        fields = [name for name in across if aggregates.keys() & set(view.closure(name))]
        return fields, _entities_numbered(view, token.position // tokens.MEMBER_COUNTS)
    fields = [name for name, rule in across.items() if not rule.over]
    return fields, entities_pointed_at(view, token) if fields else set()


def entities_pointed_at(view: StoreView, token: tokens.Token) -> set[Entity]:
    """Each entity that the record or correction which a token points at has ever been about."""
    entities = {found.entity for found in _of_correction(view, token) if found.view.kind == view.kind}
    for source, found in located(view, token):
        if source.definition.kind != view.kind:
            continue
        ids = {record.entity for record in KeyHistory(view.blobs, source, [found.key], []).records()}
        ids |= view.decisions.named_with(source.name, found.key)
        entities |= {Entity(source.definition.jurisdiction, name) for name in ids}
    return entities


def _entities_numbered(view: StoreView, number: int) -> set[Entity]:
    """The entities whose ids have this number, of all that a record or a decision has named."""
    from muniment.support.engine import compute

    def search(address: str) -> list[str]:
        ids = read_records(view.blobs, address)["entity"]
        found: list[str] = compute({"id": ids}, f"FROM given WHERE {id_number('id')} = {number}")["id"].to_pylist()
        return found

    def remembered(address: str) -> list[str]:
        return view.blobs.recent(("numbered", address, number), partial(search, address))

    entities = set()
    for source in view.sources():
        if source.definition.match.via:
            ids = read_links(view.blobs, source)["entity"].unique().to_pylist()
        else:
            parts = [part.records for table in source.tables for part in table.parts]
            ids = list(chain.from_iterable(in_parallel(remembered, parts)))
        entities |= {Entity(source.definition.jurisdiction, name) for name in ids}
    entities |= {Entity(*named) for decision in view.decisions.all for named in decision.entities()}
    return {entity for entity in entities if tokens.id_number(entity.id) == number}
