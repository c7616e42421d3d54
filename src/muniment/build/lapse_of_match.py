"""When a manual match holds. It is about the thing that a key named then, and feeds reuse their keys."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from muniment.build.news import RECYCLED, News
from muniment.model.clock import day_of
from muniment.model.decisions.base import RecordDecision
from muniment.model.decisions.records import MatchDecision
from muniment.model.decisions.reviews import Review
from muniment.model.rules import MATCHED, RuleDefinition
from muniment.model.state import Source
from muniment.resolve.entities import EntityResolver
from muniment.resolve.links import read_links
from muniment.resolve.records import KeyHistory, Record
from muniment.resolve.view import StoreView
from muniment.store.tables import among
from muniment.support.columns import texts

_Meaning = Callable[[Record], set[str]]
"""Gives the entities that a record names."""


def review_match(news: News, source: Source, decisions: Sequence[RecordDecision]) -> Iterator[Review]:
    """A review of each of a source's `match` and `unmatch` decisions."""
    view, keys = news.view, {decision.key for decision in decisions}
    key_history = KeyHistory(view.blobs, source, keys, ())
    meaning = _by_links(news, source, keys) if source.definition.match.via else _by_own_entity
    for decision in decisions:
        review, key = Review(decision.run, 0, view.position), decision.key
        if isinstance(decision, MatchDecision) and key in key_history.versions:
            review = _while_it_names_the_same(news, key_history, decision, meaning, review)
        returned = news.returned(key_history, key, decision)
        if returned and not (review.date and review.date < returned.date):
            review = replace(review, lapsed=RECYCLED, date=returned.date, capture=(source.name, returned.number))
        yield review


def matching_rule(view: StoreView, field: str) -> RuleDefinition | None:
    """The rule of a field, if it is a reference that is filled by place or address. A correction matches it by hand."""
    across = view.fields[field].across
    return across.rule if across and across.rule.via else None


def place_meant(resolver: EntityResolver, entity: str, rule: RuleDefinition) -> tuple[str, tuple[str, ...]]:
    """An entity's own place or address, and the entities that it meets or might. With either the same, it is too."""
    from muniment.rules.address_book import folded

    located = next((claim.value for claim in resolver.claims(entity, rule.inputs[0].field)), "")
    met = sorted({link.entity for link in resolver.related.links(rule, located, resolver.view.as_of)})
    return located, tuple(met or [f"({folded(located)})"])


def _by_own_entity(record: Record) -> set[str]:
    return {record.entity}


def _by_links(news: News, source: Source, keys: set[str]) -> _Meaning:
    """A place or address means the entities that it meets or might; or, if there is none, only itself."""
    met = defaultdict[int, set[str]](set)
    for doubtful in (False, True):
        links = read_links(news.view.blobs, source, doubtful=doubtful)
        for link in links.filter(among("key", texts(keys))(links)).to_pylist():
            met[link["origin"]].add(link["entity"])

    def meaning(record: Record) -> set[str]:
        from muniment.rules.address_book import folded

        return met[record.origin(MATCHED)] or {f"({folded(record.value(MATCHED))})"}

    return meaning


def _while_it_names_the_same(
    news: News, key_history: KeyHistory, decision: MatchDecision, meaning: _Meaning, review: Review
) -> Review:
    """Limit a match to the stretch in which its key names what it named when the match was made."""
    source, key = key_history.source, decision.key
    tables = [t for t in key_history.succession(key) if key_history.versions[key][t]]
    known = [t for t in tables if t < news.known_tables(source, decision)]
    standing = [t for t in known if key_history.start(key, t) <= day_of(decision.time)]
    if not tables:
        return review
    # The rows that the person saw. If those were withdrawn since, the first that follow stand in for them.
    if standing:
        seen = standing[-1]
    elif known:
        seen = known[0]
    else:
        seen = tables[0]

    def names(t: int) -> set[str]:
        return set[str]().union(*map(meaning, key_history.versions[key][t]))

    # A publisher who comes round to the person's view does not end the match.
    same = names(seen) | {decision.entity}
    index = tables.index(seen)
    earlier, later = tables[:index], tables[index + 1 :]
    for other, following in zip(earlier, tables[1:], strict=False):
        if not names(other) <= same:
            review = replace(review, since=key_history.start(key, following))
    for t in later:
        if not names(t) <= same:
            capture = source.capture_of(t)
            rows = [row for row in key_history.versions[key][t] if not meaning(row) <= same]
            date = min(row.effective or capture.date for row in rows)
            why = f"in {capture.name}, its record names another entity than it did"
            return replace(review, lapsed=why, date=date, capture=(source.name, capture.number))
    return review
