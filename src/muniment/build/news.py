"""Which of a source's tables are news to a decision: those that follow all that it could have seen."""

from functools import cache

from muniment.model.captures import Capture
from muniment.model.clock import day_of
from muniment.model.decisions import Decision
from muniment.model.decisions.captures import AcceptDecision
from muniment.model.state import Source
from muniment.resolve.records import KeyHistory
from muniment.resolve.view import StoreView

RECYCLED = "its key vanished and came back, so it may now name something else"


class News:
    def __init__(self, view: StoreView) -> None:
        self.view = view
        self._accepted_in: dict[tuple[str, int], int] = {}
        for decision in view.decisions.standing_of(AcceptDecision):
            for number in decision.captures:
                self._accepted_in[decision.source, number] = decision.run
        self._known: dict[tuple[str, int], int] = {}
        self.seen_by = cache(self._seen_by)

    def known_tables(self, source: Source, decision: Decision) -> int:
        """How many of the first tables are no news. A late release that goes in among them is history."""
        place = source.name, decision.run
        if place not in self._known:
            count = len(source.tables)
            while count and self._entered(source, count - 1) > decision.run:
                count -= 1
            self._known[place] = count
        return self._known[place]

    def _entered(self, source: Source, t: int) -> int:
        """The run in which a table joined its series: that of its capture, unless it was held and accepted later."""
        capture = source.capture_of(t)
        return self._accepted_in.get((source.name, capture.number), capture.run)

    def _seen_by(self, run: int, name: str) -> set[int]:
        """The captures of a source that were in its series just before a run."""
        then = self.view.earlier(run - 1)
        for ref in then.whole.sources:
            if ref.name == name:
                return {table.capture for table in then.store.source(ref.address).tables}
        return set()

    def returned(self, key_history: KeyHistory, key: str, decision: Decision) -> Capture | None:
        """The capture with which a key came back, if it did so after a decision and after having vanished."""
        known = self.known_tables(key_history.source, decision)
        vanished = False
        for t, records in key_history.versions.get(key, {}).items():
            if records and vanished and t >= known:
                return key_history.source.capture_of(t)
            vanished = not records
        return None


def day_heard(source: Source, t: int) -> str:
    """When a table begins to speak. Records that have dates of their own do not wait for a later publication date."""
    capture = source.capture_of(t)
    if source.definition.match.effective:
        return min(capture.date, day_of(capture.collected))
    return capture.date
