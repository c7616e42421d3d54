"""The pages that a run has captured of one source, and their place among that source's other captures."""

from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from muniment.model import clock
from muniment.model.captures import Exchange
from muniment.model.state import Source
from muniment.stamp.given import GivenPage
from muniment.stamp.recall import Earlier, Recall
from muniment.store import Store
from muniment.support.errors import DamageError, InputError


class CapturedPages:
    """Tokens are handed out from the first record on, so the pages before it say where the capture is likely to go.

    Only at the end is it known whether all of the pages are those of one earlier capture: see `settle`.
    """

    def __init__(self, store: Store, name: str, before: Source | None, published: str | None) -> None:
        self._store, self._name, self._before = store, name, before
        self._recall = Recall(store, name, before, published)
        self._given: list[GivenPage] = []
        self._given_date = published
        self._earlier: Earlier | None = None
        """One that had every page so far."""
        self.pages: list[Exchange] = []
        self.published = published

    @property
    def is_stamped_again(self) -> bool:
        """Whether they are taken to be stored bytes, and so have the time that those had."""
        return self._earlier is not None

    def next_is_like(self) -> str | None:
        """The address of the page that the last capture had in the next page's place. It may be stored as its delta."""
        place = len(self._given)
        return self._last_pages[place].address if place < len(self._last_pages) else None

    @cached_property
    def _last_pages(self) -> list[Exchange]:
        last = self._before.captures[-1] if self._before and self._before.captures else None
        with suppress(DamageError):
            if last and last.envelope:
                return self._store.envelope(last.envelope)
        return []

    def add(self, given: GivenPage) -> None:
        """Add the next page."""
        self._given.append(given)
        is_first = len(self._given) == 1
        if not given.was_stored:
            self._earlier = None
        elif is_first or (self._earlier and given.page.address not in self._earlier.pages):
            self._earlier = self._recall.holding(self._addresses())
        self.pages.append(self._as_recorded(given))

    def settle(self) -> None:
        """Decide the capture's place, now that all of its pages are known."""
        addresses = self._addresses()
        if self._earlier and addresses != self._earlier.pages.keys():
            self._earlier = self._recall.made_of(addresses) or self._earlier
        self.pages = list(map(self._as_recorded, self._given))
        self.published = self._earlier.published if self._earlier else self._given_date

    def misplaced(self, *, whole: bool) -> InputError | None:
        """The error, if stamping them would put old bytes over newer ones, or end the records of a page left out."""
        stored = {given.page.address for given in self._given if given.was_stored}
        if not stored:
            return None
        if self._earlier:
            if whole and (others := self._recall.fetched_with(self.pages)):
                return self._refusal(
                    f"these stored pages lack {len(others):,} of their capture's, whose records `complete()` would end",
                    "Stamp all of its pages, or leave out `complete()`.",
                )
            return None
        if all(given.was_stored for given in self._given) and self._recall.had_each(stored):
            return self._refusal(
                "these are stored pages of several captures, so they have no one place in its history",
                "To repair captures, stamp each in a run of its own.",
            )
        if capture := self._recall.replaced(stored):
            return self._refusal(
                f"among these are stored pages of {self._name}#{capture.number + 1} ({capture.date}), "
                "which has since been replaced or withdrawn",
                "To repair that capture, stamp its pages in a run of their own.",
            )
        return None

    def require_a_place(self, *, whole: bool) -> None:
        """Raise InputError if they are `misplaced`, or if stamping them would undo a person's withdrawal."""
        if self._earlier and (capture := self._earlier.withdrawn):
            raise self._refusal(
                f"these are the bytes of {self._name}#{capture.number + 1} ({capture.date}), which was withdrawn",
                "To use them, `muniment revert` that withdrawal and stamp again.",
            )
        if error := self.misplaced(whole=whole):
            raise error

    def _refusal(self, problem: str, advice: str) -> InputError:
        return InputError(
            f"{self._name}: {problem}.",
            f"Nothing was recorded. {advice} If the pages were just fetched, give `fetched_at`.",
        )

    @property
    def place(self) -> tuple[str, str]:
        """As `Capture.order` begins."""
        time = self._as_recorded(self._given[0]).time
        published = self._earlier.published if self._earlier else self._given_date
        return published or clock.day_of(time), time

    def preceding(self) -> Source | None:
        """The source with only the tables that come before this place. None if there are none."""
        before = self._before
        if before is None:
            return None
        tables = tuple(table for table in before.tables if before.captures[table.capture].order[:2] <= self.place)
        return replace(before, tables=tables) if tables else None

    def _addresses(self) -> set[str]:
        return {given.page.address for given in self._given}

    def _as_recorded(self, given: GivenPage) -> Exchange:
        if not self._earlier:
            return given.page
        then = self._earlier.pages[given.page.address]
        if given.page.url in ("", then.url):
            return then
        return replace(given.page, time=then.time)  # several URLs may give the same bytes
