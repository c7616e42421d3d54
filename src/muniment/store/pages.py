"""Long lists, stored so that a run writes only what it adds.

A source's captures and tables, and a state's decisions, mostly grow at the end. Their earlier items go into pages,
which are blobs that later runs share. Only the last few stay in the blob of the source or the state. Small pages are
gathered into larger ones as the list grows, so a reader fetches few, and an item is written a few times in all.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

from msgspec.structs import asdict

from muniment.model.captures import Capture
from muniment.model.state import Source, State, Table
from muniment.store.blobs import Blobs

T = TypeVar("T")
SIZES: tuple[int, ...] = ()
"""How many items a page may have. A list is cut into the largest pages that it fills."""


class _StoredSource(Source, frozen=True):
    capture_pages: tuple[str, ...] = ()
    table_pages: tuple[str, ...] = ()


class _StoredState(State, frozen=True):
    decision_pages: tuple[str, ...] = ()


class Pages:
    """Stores sources and states in pages, and puts them together again. A page is read once."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._pages: dict[str, tuple[Any, ...]] = {}

    def source(self, address: str) -> Source:
        """The source at an address, as it was stored."""
        members = asdict(self._blobs.get_json(address, _StoredSource))
        members["captures"] = self._joined(members.pop("capture_pages"), members["captures"], tuple[Capture, ...])
        members["tables"] = self._joined(members.pop("table_pages"), members["tables"], tuple[Table, ...])
        return Source(**members)

    def state(self, address: str) -> State:
        """The state at an address."""
        members = asdict(self._blobs.get_json(address, _StoredState))
        members["decisions"] = self._joined(members.pop("decision_pages"), members["decisions"], tuple[str, ...])
        return State(**members)

    def of_source(self, address: str) -> tuple[str, ...]:
        """The addresses of the pages of the source at an address. They are not read."""
        stored = self._blobs.get_json(address, _StoredSource)
        return *stored.capture_pages, *stored.table_pages

    def of_state(self, address: str) -> tuple[str, ...]:
        """The addresses of the pages of the state at an address. They are not read."""
        return self._blobs.get_json(address, _StoredState).decision_pages

    def put_source(self, source: Source, earlier: str | None) -> str:
        """Store a source, and return its address. `earlier` is that of the one that it follows."""
        known = self.of_source(earlier) if earlier else ()
        members = asdict(source)
        members["capture_pages"], members["captures"] = self._split(source.captures, known)
        members["table_pages"], members["tables"] = self._split(source.tables, known)
        return self._blobs.put_json(_StoredSource(**members))

    def put_state(self, state: State, earlier: str | None) -> str:
        """Store a state, and return its address. `earlier` is that of the one that it follows."""
        known = self.of_state(earlier) if earlier and state.decisions else ()
        members = asdict(state)
        members["decision_pages"], members["decisions"] = self._split(state.decisions, known)
        return self._blobs.put_json(_StoredState(**members))

    def _joined(self, pages: Sequence[str], rest: tuple[T, ...], kind: type[tuple[T, ...]]) -> tuple[T, ...]:
        for address in pages:
            if address not in self._pages:
                self._pages[address] = self._blobs.get_json(address, kind)
        return tuple(chain(*(self._pages[address] for address in pages), rest))

    def _split(self, items: tuple[T, ...], known: Sequence[str]) -> tuple[tuple[str, ...], tuple[T, ...]]:
        """Store a list's pages, unless they are among the `known`. Returns their addresses, and the items left over."""
        addresses, paged = [], 0
        for size in _page_sizes(len(items)):
            page = items[paged : paged + size]
            address = next((address for address in known if self._pages.get(address) == page), None)
            addresses.append(address or self._blobs.put_json(page))
            paged += size
        return tuple(addresses), items[paged:]


def _page_sizes(count: int) -> Iterator[int]:
    for size in SIZES:
        pages, count = divmod(count, size)
        yield from [size] * pages
