"""Periods of days: from `since` up to the day before `until`, which is None for one that has not ended."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, TypeVar

from muniment.model.clock import START_OF_TIME

T = TypeVar("T")


class Period(NamedTuple):
    """A stretch of days. By default, all time."""

    since: str = START_OF_TIME
    until: str | None = None

    def has(self, day: str) -> bool:
        """Whether a day falls in it."""
        return self.since <= day and (self.until is None or day < self.until)

    def cut_at(self, days: Iterable[str | None]) -> list["Period"]:
        """Its parts, in order, once it is cut at each of these days that falls inside it."""
        starts = sorted({self.since, *(day for day in days if day and self.has(day))})
        return [*(Period(since, until) for since, until in pairwise(starts)), Period(starts[-1], self.until)]


def joined(parts: Iterable[tuple[T, Period]]) -> Iterator[tuple[T, Period]]:
    """Each thing with its periods, those that touch made one. A thing's periods must come in order."""
    last: dict[T, Period] = {}
    for thing, period in parts:
        earlier = last.get(thing)
        if earlier and earlier.until == period.since:
            period = Period(earlier.since, period.until)
        elif earlier:
            yield thing, earlier
        last[thing] = period
    yield from last.items()
