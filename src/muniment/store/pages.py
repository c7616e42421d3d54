"""Long lists, stored so that a run writes only what it adds.

A source's captures and tables, and a state's decisions, mostly grow at the end. Their earlier items go into pages,
which are blobs that later runs share. Only the last few stay in the blob of the source or the state. Small pages are
gathered into larger ones as the list grows, so a reader fetches few, and an item is written a few times in all.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, TypeVar

import msgspec
from msgspec.structs import asdict

from muniment.model.canonical import address_of
from muniment.model.captures import Capture
from muniment.model.decisions import ANY_KIND, Decision
from muniment.model.state import Source, State, Table
from muniment.store.blobs import Blobs
from muniment.support.errors import DamageError

T = TypeVar("T")
SIZES: tuple[int, ...] = (256, 32, 4)
"""How many items a page may have. A list is cut into the largest pages that it fills."""
_SMALL_DECISION = 4_096
_DECISION = msgspec.json.Decoder(ANY_KIND)


class _StoredSource(Source, frozen=True):
    capture_pages: tuple[str, ...] = ()
    table_pages: tuple[str, ...] = ()


class _StoredState(State, frozen=True):
    decision_pages: tuple[str, ...] = ()
    decision_copies: tuple[str, ...] = ()
    """For each page, a blob with the content of each of its small decisions on a line."""


class Pages:
    """Stores sources and states in pages, and puts them together again. A page is read once."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._pages: dict[str, tuple[Any, ...]] = {}
        self._copy_of: dict[str, str] = {}
        """For a page of decisions, and for each decision in it, the address of that page's copy."""
        self._copies: dict[str, dict[str, bytes]] = {}

    def source(self, address: str) -> Source:
        """The source at an address, as it was stored."""
        members = asdict(self._blobs.get_json(address, _StoredSource))
        members["captures"] = self._joined(members.pop("capture_pages"), members["captures"], tuple[Capture, ...])
        members["tables"] = self._joined(members.pop("table_pages"), members["tables"], tuple[Table, ...])
        return Source(**members)

    def state(self, address: str) -> State:
        """The state at an address."""
        members = asdict(self._blobs.get_json(address, _StoredState))
        pages, copies = members.pop("decision_pages"), members.pop("decision_copies")
        members["decisions"] = self._joined(pages, members["decisions"], tuple[str, ...])
        for page, copy in zip(pages, copies, strict=False):
            if page not in self._copy_of:
                self._copy_of |= dict.fromkeys((page, *self._pages[page]), copy)
        return State(**members)

    def decision(self, address: str) -> Decision:
        """The decision at an address. Every question needs every decision, so it is read from a copy if one has it."""
        if content := self._copied(address):
            with suppress(msgspec.MsgspecError):  # reading its own blob then says what is wrong
                return _DECISION.decode(content)
        return self._blobs.get_json(address, ANY_KIND)

    def of_source(self, address: str) -> tuple[str, ...]:
        """The addresses of the pages of the source at an address. They are not read."""
        stored = self._blobs.get_json(address, _StoredSource)
        return *stored.capture_pages, *stored.table_pages

    def of_state(self, address: str) -> tuple[str, ...]:
        """The addresses of the pages of the state at an address, and of their copies. They are not read."""
        stored = self._blobs.get_json(address, _StoredState)
        return *stored.decision_pages, *stored.decision_copies

    def copies_of_decisions(self, address: str) -> tuple[str, ...]:
        """Of those, the addresses of the copies."""
        return self._blobs.get_json(address, _StoredState).decision_copies

    def put_source(self, source: Source, earlier: str | None) -> str:
        """Store a source, and return its address. `earlier` is that of the one that it follows."""
        known = self.of_source(earlier) if earlier else ()
        members = asdict(source)
        members["capture_pages"], members["captures"] = self._split(source.captures, known)
        members["table_pages"], members["tables"] = self._split(source.tables, known)
        return self._blobs.put_json(_StoredSource(**members))

    def put_state(self, state: State, earlier: str | None) -> str:
        """Store a state, and return its address. `earlier` is that of the one that it follows."""
        was = self._blobs.get_json(earlier, _StoredState) if earlier and state.decisions else _StoredState()
        members = asdict(state)
        pages, members["decisions"] = self._split(state.decisions, was.decision_pages)
        known = dict(zip(was.decision_pages, was.decision_copies, strict=False))
        copies = tuple(known.get(page) or self._put_copy(page) for page in pages)
        return self._blobs.put_json(_StoredState(**members, decision_pages=pages, decision_copies=copies))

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

    def _put_copy(self, page: str) -> str:
        addresses = self._blobs.get_json(page, list[str])
        contents = (self._copied(address) or self._blobs.get(address) for address in addresses)
        return self._blobs.put(b"\n".join(content for content in contents if len(content) <= _SMALL_DECISION))

    def _copied(self, decision: str) -> bytes | None:
        copy = self._copy_of.get(decision)
        if copy is None:
            return None
        if copy not in self._copies:
            lines = []
            with suppress(DamageError):  # no answer needs it, and `verify` reports it
                lines = self._blobs.get(copy).split(b"\n")
            self._copies[copy] = {address_of(line): line for line in lines}
        return self._copies[copy].get(decision)


def _page_sizes(count: int) -> Iterator[int]:
    for size in SIZES:
        pages, count = divmod(count, size)
        yield from [size] * pages
