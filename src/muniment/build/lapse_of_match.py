"""When a manual match holds. It is about the thing that a key named then, and feeds reuse their keys."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from muniment.build.news import RECYCLED, News
from muniment.model.clock import day_of
from muniment.model.decisions import Decision, Review
from muniment.model.rules import MATCHED
from muniment.model.state import Source
from muniment.resolve.links import read_links
from muniment.resolve.records import KeyHistory, Record
from muniment.store.tables import among
from muniment.support.columns import texts

_Meaning = Callable[[Record], set[str]]


def review_match(news: News, source: Source, decisions: Sequence[Decision]) -> Iterator[Review]:
    """A review of each of a source's `match` and `unmatch` decisions."""
    view, keys = news.view, {str(decision.key) for decision in decisions}
    key_history = KeyHistory(view.blobs, source, keys, ())
    meaning = _by_links(news, source, keys) if source.definition.match.via else lambda record: {record.entity}
    for decision in decisions:
        review, key = Review(decision.run, 0, view.position), str(decision.key)
        if decision.kind == "match" and key in key_history.versions:
            review = _while_it_names_the_same(news, key_history, decision, meaning, review)
        returned = news.returned(key_history, key, decision)
        if returned and not (review.date and review.date < returned.date):
            review = replace(review, lapsed=RECYCLED, date=returned.date, capture=(source.name, returned.number))
        yield review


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
    news: News, key_history: KeyHistory, decision: Decision, meaning: _Meaning, review: Review
) -> Review:
    source, key = key_history.source, str(decision.key)
    tables = [t for t in key_history.succession(key) if key_history.versions[key][t]]
    known = [t for t in tables if t < news.known_tables(source, decision)]
    standing = [t for t in known if key_history.start(key, t) <= day_of(decision.time)]
    if not tables:
        return review
    # The rows that the person saw. If those were withdrawn since, the first that follow stand in for them.
    seen = standing[-1] if standing else (known or tables)[0]

    def names(t: int) -> set[str]:
        return set[str]().union(*map(meaning, key_history.versions[key][t]))

    # A publisher who comes round to the person's view does not end the match.
    same = names(seen) | {str(decision.entity)}
    earlier, later = tables[: tables.index(seen)], tables[tables.index(seen) + 1 :]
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
