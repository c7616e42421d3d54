"""Noting what came of each source that a build or a worker tried."""

from collections import defaultdict
from datetime import timedelta

from muniment.model import clock
from muniment.model.attempts import Attempt, KeptPages, Outcome
from muniment.store import Store
from muniment.store.times import present
from muniment.store.transaction import actor_named
from muniment.support.errors import StoreError

_JUST_NOW = timedelta(minutes=10)


class Tried:
    """The outcomes of one build, worker's run or publish, gathered until `record` stores them."""

    def __init__(self, store: Store, actor: str | None) -> None:
        self._store, self._actor = store, actor_named(actor)
        self._outcomes: dict[str, tuple[Outcome, str | None, str | None, KeptPages | None]] = {}

    def note(
        self,
        source: str,
        outcome: Outcome,
        problem: str | None = None,
        advice: str | None = None,
        kept: KeptPages | None = None,
    ) -> None:
        """A later note on a source takes the place of an earlier one."""
        self._outcomes[source] = outcome, problem, advice, kept

    def repeats(self) -> bool:
        """Whether it found nothing new where, minutes ago, all was well. So it would tell nobody anything."""
        if any(outcome != "unchanged" for outcome, *_ in self._outcomes.values()):
            return False
        earlier = self._store.attempts.latest(self._outcomes)
        if len(earlier) < len(self._outcomes):
            return False
        now = clock.now()
        went_well = all(attempt.outcome in ("new", "unchanged") for attempt in earlier.values())
        return went_well and all(abs(clock.between(attempt.time, now)) < _JUST_NOW for attempt in earlier.values())

    def record(self) -> list[str]:
        """Put the attempts where the team sees them. Returns a warning if that cannot be done: the work stands."""
        if self._store.trial or not self._outcomes:
            return []
        alike = defaultdict(list)
        for source, outcome in self._outcomes.items():
            alike[outcome].append(source)
        ledger = self._store.ledger
        head = ledger.head()
        time, run = present(ledger, head.run if head else None), ledger.size()
        attempts = [
            Attempt(
                sources=tuple(sources),
                time=time,
                actor=self._actor,
                run=run,
                outcome=outcome,
                problem=problem,
                advice=advice,
                kept=kept,
            )
            for (outcome, problem, advice, kept), sources in alike.items()
        ]
        try:
            self._store.attempts.add(attempts)
        except StoreError as error:
            return [f"This attempt went unrecorded, so `status` will not know of it. {error.problem}"]
        return []
