"""When things happened, in a ledger that a fast clock may have written to.

Say run 5 is dated 2036, and run 6 is dated 2026. Run 5 came first, so it happened by 2026, and whatever it collected or
decided counts from then. Until there is a run 6, this machine's clock stands in for it. The ledger keeps what it said.

A slow clock finds the ledger ahead too. But then it is one clock against the runs of several days, and they win.
"""

from bisect import bisect_left
from collections.abc import Mapping
from datetime import timedelta

from msgspec.structs import replace

from muniment.model import clock
from muniment.model.decisions import Decision
from muniment.model.runs import CLOCK, Run
from muniment.model.state import Source
from muniment.store.ledger import Ledger

_FIRST_RELEASE = "2026-01-01"
"""There was no Muniment before, so a clock that says so has been reset."""


def ledger_is_fast(ledger: Ledger, head: Run | None) -> bool:
    """Whether the newest runs are dated in this machine's future, and it is their clock that seems to be wrong."""
    now = clock.now()
    if not (head and clock.is_ahead(head.time)) or now < _FIRST_RELEASE:
        return False
    rewinds = _rewinds(ledger, head)

    def time_of(position: int) -> str:
        return _bounded(rewinds, position, ledger.entry(position).run.time)

    sound = bisect_left(range(1, head.position + 1), True, key=lambda position: clock.is_ahead(time_of(position)))
    first_ahead = time_of(sound + 1)
    lasted = clock.between(first_ahead, head.time)
    if lasted < timedelta(hours=12):
        return True
    # A clock that stayed fast for days shows as a leap of years, after runs that this machine agrees with.
    return sound > 0 and clock.between(now, first_ahead) > max(10 * lasted, timedelta(days=360))


def _rewinds(ledger: Ledger, head: Run | None) -> dict[int, str]:
    """Each position at which the ledger went back, with the time by which all runs before it had happened."""
    if not (head and CLOCK in head.latest):
        return {}
    return {run.position: run.time for run in ledger.about(CLOCK, head.position)}


def _bounded(bounds: Mapping[int, str], position: int, time: str) -> str:
    return min([time, *(bound for later, bound in bounds.items() if later > position)])


def present(ledger: Ledger, head: Run | None) -> str:
    """The time, but not before the newest run unless that was fast. So skew, or a slow clock, keeps runs in order."""
    if head is None or ledger_is_fast(ledger, head):
        return clock.now()
    return max(clock.now(), head.time)


class Times:
    """The times that a ledger's runs are believed to have. `ahead` says that its newest runs were dated too late."""

    def __init__(self, ledger: Ledger, head: Run | None) -> None:
        self.ahead = ledger_is_fast(ledger, head)
        self._bounds = _rewinds(ledger, head)
        if head and self.ahead:
            self._bounds[head.position + 1] = clock.now()

    def believed(self, position: int, time: str) -> str:
        """A time that the run at this position recorded, or the latest that it can really have been."""
        return _bounded(self._bounds, position, time)

    def of(self, run: Run) -> str:
        """The time at which a run is believed to have happened."""
        return self.believed(run.position, run.time)

    def in_source(self, source: Source) -> Source:
        """A source with the believed time of collection in each capture."""
        if not self._bounds:
            return source
        captures = (replace(one, collected=self.believed(one.run, one.collected)) for one in source.captures)
        return replace(source, captures=tuple(captures))

    def in_decision(self, decision: Decision) -> Decision:
        """A decision with its believed time."""
        if not self._bounds:
            return decision
        return replace(decision, time=self.believed(decision.run, decision.time))


def clock_warning(ledger: Ledger, head: Run | None) -> str | None:
    """What to tell a person, if the newest run is dated in this machine's future."""
    if not (head and clock.is_ahead(head.time)):
        return None
    found = (
        f"The ledger is ahead of this machine's clock: run {head.position}, by {head.actor}, is dated "
        f"{clock.in_words(head.time)}, and here it is {clock.in_words(clock.now())}."
    )
    if ledger_is_fast(ledger, head):
        return f"{found} This clock is believed, and a build carries the ledger on from it. Set the one that is wrong."
    return f"{found} This clock seems to be slow, so the ledger's time is used. Set it right."
