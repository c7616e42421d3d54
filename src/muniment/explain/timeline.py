"""A field's history as the changes that a reader would count. A repair that only renews a token is not one."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from msgspec.structs import replace

from muniment.model.answers import Ending, Span
from muniment.model.withheld import WITHHELD


class Event(NamedTuple):
    """One entry of a timeline: a statement was made, a repair changed what is made of it, or it ended."""

    date: str
    kind: Literal["stated", "repaired", "ended"]
    span: Span
    tokens: frozenset[str] = frozenset()
    """For a statement, each token that it has had with this value."""
    ending: Ending | None = None
    became: Span | None = None
    """For a repair."""


def timeline(spans: Sequence[Span]) -> list[Event]:
    """The events of one field's spans, newest first."""
    chains = _without_renewals(_chains(spans))
    begun = {(chain[-1].source, chain[-1].effective) for chain in chains if not chain[-1].revised}
    events = []
    for chain in chains:
        last = chain[-1]
        tokens = frozenset(span.token for span in chain if _says(span) == _says(last))
        events.append(Event(last.effective, "stated", last, tokens))
        events += _repairs(chain)
        ending = last.revised or last.ended
        # The statement that replaces one is the same change, and has an entry of its own.
        if ending and not (ending.reason == "replaced" and (last.source, ending.date) in begun):
            events.append(Event(ending.date or last.last_confirmed, "ended", last, ending=ending))
    return sorted(events, key=_order, reverse=True)


def _order(event: Event) -> tuple[str, int, str, bool]:
    run = event.ending.run if event.ending and event.kind == "repaired" else None
    return event.date, run or 0, event.span.effective, event.kind != "stated"


def _says(span: Span) -> tuple[str, str | None]:
    return span.value, span.unit


def _statement(span: Span) -> tuple[object, ...]:
    """What stays the same when a rule is repaired."""
    return span.source, span.corrected, span.effective, span.first_stated, tuple(span.raw.values())


def _chains(spans: Sequence[Span]) -> list[list[Span]]:
    """For each statement, what successive rules made of it. The latest is last."""
    chains = [[span] for span in spans if not span.revised]
    by_statement = {_statement(chain[0]): chain for chain in chains}
    revised = [(span.revised.run or 0, span) for span in spans if span.revised]
    for _, span in sorted(revised, key=lambda pair: pair[0], reverse=True):
        if chain := by_statement.get(_statement(span)):
            chain.insert(0, span)
        else:
            by_statement[_statement(span)] = [span]
            chains.append(by_statement[_statement(span)])
    return chains


def _without_renewals(chains: list[list[Span]]) -> list[list[Span]]:
    """A calculated value gets a new token with each new input, though it may stay the same. That is one stretch."""
    kept: list[list[Span]] = []
    running: list[Span] = []
    for chain in sorted(chains, key=lambda chain: chain[-1].effective):
        span = chain[-1]
        if span.source or span.corrected or span.revised or span.value == WITHHELD:
            kept.append(chain)
        elif running and _continues(running[-1], span):
            running += [*chain[:-1], _dated_like(span, running[-1])]
        else:
            running = list(chain)
            kept.append(running)
    return kept


def _continues(earlier: Span, later: Span) -> bool:
    return bool(earlier.ended and earlier.ended.date == later.effective) and _says(earlier) == _says(later)


def _dated_like(span: Span, first: Span) -> Span:
    return replace(span, effective=first.effective, first_stated=first.first_stated)


def _repairs(chain: list[Span]) -> Iterator[Event]:
    for earlier, later in pairwise(chain):
        if earlier.revised and _says(earlier) != _says(later):
            date = earlier.revised.date or earlier.last_confirmed
            yield Event(date, "repaired", earlier, ending=earlier.revised, became=later)
