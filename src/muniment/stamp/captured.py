"""The pages that a run has captured of one source, and their place among that source's other captures."""

from collections.abc import Collection

from msgspec.structs import replace

from muniment.model import clock
from muniment.model.captures import Exchange
from muniment.model.state import Source
from muniment.stamp.given import GivenPage
from muniment.stamp.recall import Earlier, earlier_with
from muniment.store import Store


class CapturedPages:
    """Tokens are handed out from the first page on, so that page says where the capture is likely to go.

    Only at the end is it known whether all of the pages are those of one earlier capture: see `settle`.
    """

    def __init__(self, store: Store, name: str, before: Source | None, published: str | None) -> None:
        self._store, self._name, self._before = store, name, before
        self._given: list[GivenPage] = []
        self._given_date = published
        self._earlier: Earlier | None = None
        self.pages: list[Exchange] = []
        self.published = published
        self.is_stamped_again = False
        """Whether they are taken to be stored bytes, and so have the time and the address that those had."""

    def add(self, given: GivenPage) -> None:
        """Add the next page."""
        if not self._given and given.was_stored:
            self._earlier = earlier_with(self._store, self._name, self._before, given.page.address)
            self.is_stamped_again = self._recalls(given) and not given.page.url
            if self._earlier and self.is_stamped_again:
                self.published = self._earlier.published
        self._given.append(given)
        self.pages.append(self._recalled(given) if self.is_stamped_again and self._recalls(given) else given.page)

    def settle(self, steps: Collection[str]) -> None:
        """Decide the capture's place, now that all of its pages are known, and the versions of its rules."""
        earlier = self._earlier
        if earlier is None:
            return
        self.is_stamped_again = all(map(self._recalls, self._given))
        if any(given.page.url for given in self._given):
            # They may have just been fetched from there. It is a repair only if a rule has changed.
            self.is_stamped_again &= earlier.steps is not None and set(earlier.steps) != set(steps)
        if self.is_stamped_again:
            self.pages, self.published = [self._recalled(given) for given in self._given], earlier.published
        else:
            self.pages, self.published = [given.page for given in self._given], self._given_date

    @property
    def place(self) -> tuple[str, str]:
        """As `Capture.order` begins."""
        time = self.pages[0].time
        return self.published or clock.day_of(time), time

    def preceding(self) -> Source | None:
        """The source with only the tables that come before this place. None if there are none."""
        before = self._before
        if before is None:
            return None
        tables = tuple(table for table in before.tables if before.captures[table.capture].order[:2] <= self.place)
        return replace(before, tables=tables) if tables else None

    def _recalls(self, given: GivenPage) -> bool:
        earlier = self._earlier
        if not (earlier and given.was_stored and given.page.address in earlier.pages):
            return False
        return self._given_date in (None, earlier.published)

    def _recalled(self, given: GivenPage) -> Exchange:
        assert self._earlier
        return self._earlier.pages[given.page.address]
