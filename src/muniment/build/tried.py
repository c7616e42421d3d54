"""Noting what came of each source that a build or a worker tried."""

from collections import defaultdict
from datetime import timedelta

from muniment.model import clock
from muniment.model.attempts import Attempt, Outcome
from muniment.store import Store
from muniment.store.times import present
from muniment.store.transaction import actor_named
from muniment.support.errors import StoreError

_JUST_NOW = timedelta(minutes=10)


class Tried:
    def __init__(self, store: Store, actor: str | None) -> None:
        self._store, self._actor = store, actor_named(actor)
        self._outcomes: dict[str, tuple[Outcome, str | None, str | None]] = {}

    def note(self, source: str, outcome: Outcome, problem: str | None = None, advice: str | None = None) -> None:
        """A later note on a source takes the place of an earlier one."""
        self._outcomes[source] = outcome, problem, advice

    def repeats(self) -> bool:
        """Whether it found nothing new where, minutes ago, all was well. So it would tell nobody anything."""
        if any(outcome != "unchanged" for outcome, _, _ in self._outcomes.values()):
            return False
        now, last = clock.now(), self._store.attempts.latest(self._outcomes)
        return len(last) == len(self._outcomes) and all(
            one.outcome in ("new", "unchanged") and abs(clock.between(one.time, now)) < _JUST_NOW
            for one in last.values()
        )

    def record(self) -> list[str]:
        """Put the attempts where the team sees them. Returns a warning if that cannot be done: the work stands."""
        if self._store.trial or not self._outcomes:
            return []
        alike = defaultdict(list)
        for source, outcome in self._outcomes.items():
            alike[outcome].append(source)
        ledger = self._store.ledger
        head = ledger.head()
        about = present(ledger, head.run if head else None), self._actor, ledger.size()
        try:
            self._store.attempts.add([Attempt(tuple(sources), *about, *outcome) for outcome, sources in alike.items()])
        except StoreError as error:
            return [f"This attempt went unrecorded, so `status` will not know of it. {error.problem}"]
        return []
