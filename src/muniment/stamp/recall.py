"""Recognising bytes that a source has had before, so that stamping them again keeps their place in its history.

The same bytes may also be news: a publisher can go from A to B and back to A. So a page counts as stamped again only if
nothing says that it has just been fetched.
"""

from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from muniment.model.captures import Capture, Exchange
from muniment.model.state import Source
from muniment.store import Store


class Earlier(NamedTuple):
    """The pages of an earlier capture or failed run, by address, with what was said of them then."""

    pages: dict[str, Exchange]
    published: str | None
    withdrawn: Capture | None = None
    """The capture, if it has been withdrawn."""


class Recall:
    """Looks through a source's captures, and then its failed runs, for one that had some pages."""

    def __init__(self, store: Store, name: str, source: Source | None, published: str | None) -> None:
        """With `published`, only those of that date count."""
        self._store, self._name, self._published = store, name, published
        self._captures = sorted(source.surviving_captures if source else (), key=_preference, reverse=True)

    def holding(self, addresses: Set[str]) -> Earlier | None:
        """The latest that had all of these pages."""
        return next((one for one in self._candidates(addresses) if addresses <= one.pages.keys()), None)

    def made_of(self, addresses: Set[str]) -> Earlier | None:
        """The latest capture that had these pages and no others."""
        return next((one for one in self._captured(addresses) if addresses == one.pages.keys()), None)

    def had_each(self, addresses: Set[str]) -> bool:
        """Whether each of these pages is of some capture."""
        return not set(addresses).difference(*(one.pages for one in self._captured(addresses)))

    def replaced(self, addresses: Set[str]) -> Capture | None:
        """A capture that was the last to have one of these pages, and has since been followed or withdrawn."""
        captures = [one for one in self._captures if self._published in (None, one.published)]
        left = set(addresses)
        for capture in captures:
            if not left:
                break
            had = left.intersection(_pages(self._store, str(capture.envelope)) if capture.listed else [capture.address])
            if had and (capture.status == "withdrawn" or capture.order[:2] < captures[0].order[:2]):
                return capture
            left -= had
        return None

    def fetched_with(self, pages: Sequence[Exchange]) -> set[str]:
        """The addresses of the other pages that came along with these, when they were fetched."""
        addresses = {page.address for page in pages}
        first = pages[0]
        others: set[str] = set()
        for one in self._candidates(addresses):
            if addresses <= one.pages.keys() and one.pages[first.address].time == first.time:
                others |= one.pages.keys() - addresses
        return others

    def _captured(self, addresses: Set[str]) -> Iterator[Earlier]:
        for capture in self._captures:
            assert capture.envelope
            if (capture.listed or capture.address in addresses) and self._published in (None, capture.published):
                withdrawn = capture if capture.status == "withdrawn" else None
                yield Earlier(_pages(self._store, capture.envelope), capture.published, withdrawn)

    def _candidates(self, addresses: Set[str]) -> Iterator[Earlier]:
        yield from self._captured(addresses)
        for attempt in reversed(list(self._store.attempts.every())):
            kept = attempt.kept if self._name in attempt.sources else None
            if kept and self._published in (None, kept.published) and self._store.blobs.exists(kept.envelope):
                yield Earlier(_pages(self._store, kept.envelope), kept.published)


def _preference(capture: Capture) -> tuple[bool, tuple[str, str, int]]:
    return capture.status != "withdrawn", capture.order


def _pages(store: Store, envelope: str) -> dict[str, Exchange]:
    return {page.address: page for page in store.envelope(envelope)}
