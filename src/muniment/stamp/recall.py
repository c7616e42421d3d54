"""Recognising bytes that a source has had before, so that stamping them again keeps their place in its history.

The same bytes may also be news: a publisher can go from A to B and back to A. So a page counts as stamped again only if
nothing says that it has just been fetched.
"""

from collections.abc import Iterator
from typing import NamedTuple

from muniment.model.captures import Exchange
from muniment.model.state import Source
from muniment.store import Store


class Earlier(NamedTuple):
    """The pages of an earlier capture or failed run, by address, with what was said of them then."""

    pages: dict[str, Exchange]
    published: str | None
    steps: tuple[str, ...] | None
    """The versions of the rules that it was stamped with. None if its run failed."""


def earlier_with(store: Store, name: str, source: Source | None, address: str) -> Earlier | None:
    """The latest of a source's captures that had this page, or else the latest of its failed runs that did."""
    return next((found for found in _candidates(store, name, source, address) if address in found.pages), None)


def _candidates(store: Store, name: str, source: Source | None, address: str) -> Iterator[Earlier]:
    captures = sorted(source.surviving_captures if source else (), key=lambda capture: capture.order, reverse=True)
    for capture in captures:
        assert capture.stamps and capture.envelope
        if capture.listed or capture.address == address:
            yield Earlier(_pages(store, capture.envelope), capture.published, capture.stamps.steps)
    for attempt in reversed(list(store.attempts.every())):
        if name in attempt.sources and attempt.kept and store.blobs.exists(attempt.kept.envelope):
            yield Earlier(_pages(store, attempt.kept.envelope), attempt.kept.published, None)


def _pages(store: Store, envelope: str) -> dict[str, Exchange]:
    return {page.address: page for page in store.envelope(envelope)}
