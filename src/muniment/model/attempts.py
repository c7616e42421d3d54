"""An attempt on a source, and how often one should bring something new."""

import re
from datetime import date, timedelta
from typing import Literal

from muniment.model import clock
from muniment.model.canonical import Frozen
from muniment.support.errors import InputError

Outcome = Literal["new", "unchanged", "held", "failed"]
REFRESH = "(refresh)"
"""In place of a source, for a `build --refresh` as a whole."""
_DAYS = {"day": 1, "week": 7, "month": 31, "year": 366}
_INTERVAL = re.compile(r"\s*([1-9][0-9]{0,2})\s*(hour|day|week|month|year)s?\s*", re.IGNORECASE)


class KeptPages(Frozen, frozen=True):
    """What a worker had captured when its run failed. No run names these blobs. A purge of its source removes them."""

    address: str
    """Of its one page, or of the list of its pages."""
    envelope: str
    published: str | None = None


class Attempt(Frozen, frozen=True):
    """What came of looking for a publication. The sources of one build that fared alike share one."""

    sources: tuple[str, ...]
    time: str
    actor: str
    run: int
    """The last run of the ledger when it ended."""
    outcome: Outcome
    problem: str | None = None
    """It quotes no published text, since attempts outlive a purge."""
    advice: str | None = None
    kept: KeptPages | None = None


def republishing(delivery: int) -> str:
    """In place of a source, for bringing up to date the table that this run published."""
    return f"(publish after run {delivery})"


def interval_of(expect: str) -> timedelta:
    """Raises InputError unless it is written like "7 days". A month or a year is as long as any can be."""
    if not (found := _INTERVAL.fullmatch(expect)):
        advice = 'Write it like "7 days", with a whole number below 1,000 of hours, days, weeks, months or years.'
        raise InputError(f'`expect` is "{expect}", which is not a length of time.', advice)
    count, unit = int(found[1]), found[2].lower()
    return timedelta(hours=count) if unit == "hour" else timedelta(days=count * _DAYS[unit])


def is_overdue(last: str, expect: str, now: str) -> bool:
    """Whether more than `expect` has passed since a time or a date.

    Days are counted by the calendar, so that a job which ends a minute later than it did last night is not late.
    """
    interval = interval_of(expect)
    if "hour" in expect.lower():
        return clock.between(str(clock.parse_moment(last)), now) > interval
    return date.fromisoformat(clock.day_of(now)) - date.fromisoformat(clock.day_of(last)) > interval
