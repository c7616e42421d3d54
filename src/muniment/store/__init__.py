"""The store: content-addressed blobs and the ledger, and nothing that is ever rewritten.

Start with `Store` below for reading, and with `transaction.py` for writing. `folder` and `bucket` are the places where
objects can be kept, `blobs` and `ledger` are built on them, and `tables` reads blobs as rows.

Invariants:
- Every read of a blob checks it against its address.
- A run is committed whole or not at all.
- A source or a row is handed out as what is left of it after any purge or erasure. Only `gone.py` works that out.
- Behind a `Mask`, no row, decision or file is handed out with what a suppression withholds.
"""

import re
import secrets
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from muniment.model import clock
from muniment.model.canonical import canonical
from muniment.model.captures import Exchange
from muniment.model.decisions import Decision
from muniment.model.decisions.reviews import Review
from muniment.model.erasure import Erasure
from muniment.model.retention import Purge
from muniment.model.runs import CLOCK, Run
from muniment.model.state import Source, SourceRef, State
from muniment.store.attempts import Attempts
from muniment.store.blobs import Blobs
from muniment.store.folder import Folder, ScratchOverlay, Stage
from muniment.store.gone import Gone, last_removal
from muniment.store.ledger import FORMAT, Entry, Ledger, refuse_newer
from muniment.store.masks import Mask
from muniment.store.objects import Objects
from muniment.store.pages import Pages
from muniment.store.times import Times
from muniment.support.errors import DamageError, NotFoundError, StoreError
from muniment.support.work import scratch as scratch_folder

T = TypeVar("T")
MARKER = "store.json"
_MOST_KEPT = 20_000
_OWN = {MARKER, ".gitignore", "drafts", "blobs", "ledger", "attempts", "probes", "journals", "lost+found"}


class _Marker(msgspec.Struct):
    format: int
    id: str = ""


def objects_at(location: str | Path, *, cached: bool = True) -> Objects:
    """The folder, or the `s3://` bucket, at a location."""
    if not str(location).startswith("s3://"):
        return Folder(Path(location))
    from muniment.store.bucket import Bucket

    return Bucket(str(location), cached=cached)


class Store:
    """An open store. It reads states, sources and decisions by their addresses, and keeps what it has read."""

    def __init__(self, objects: Objects, *, create: "bool | Store" = False) -> None:
        """`create` may be the store that a new one is to be a copy of."""
        self.objects, self.location = objects, objects.location
        self._own_objects = objects
        self.blobs, self.ledger = Blobs(objects), Ledger(objects)
        self.pages, self.attempts = Pages(self.blobs), Attempts(objects)
        if not objects.exists(MARKER):
            self._create(create)
        marker = self._read_marker()
        self.id, self.format = marker.id, marker.format
        self.opened = self.ledger.size()
        """How many runs it had then. A writer's blobs are safe from a purge only if none has begun since."""
        self.trial = isinstance(objects, ScratchOverlay)
        """Whatever is written goes to a scratch folder, and the store stays as it is."""
        self.diverged = False
        """A run was added to a ledger that does not extend what this machine had seen of it."""
        self._decoded: dict[str, Any] = {}
        self._kept: dict[Hashable, Any] = {}
        self.unmasked = self
        """The store with nothing withheld, for work that writes to it or checks it."""
        self._head: Entry | None = None
        self.times = Times(self.ledger, None)
        with suppress(DamageError):
            if self.opened:
                self._head = self.ledger.entry(self.opened)
                self.times = Times(self.ledger, self._head.run)
        if self._head and last_removal(self._head.run):
            self.blobs.replaced = self.gone.replaced

    @property
    def journals(self) -> Path:
        """Where this machine's tile runs note their progress."""
        return self.objects.drafts.with_name("journals") / self.id

    def is_current(self) -> bool:
        """Whether all that it has read and kept still holds: the same ledger, with no new purge or doubt of a time."""
        with suppress(DamageError):
            if len(self._decoded) < _MOST_KEPT and self._head and self.ledger.unchanged(self._head):
                if self.ledger.size() != self._head.run.position:
                    self._head = self.ledger.entry(self.ledger.size())
                head = self._head.run
                if self.times.ahead or clock.is_ahead(head.time):
                    return False
                return max(last_removal(head), head.latest.get(CLOCK, 0)) <= self.opened
        return False

    def last_run(self) -> Run | None:
        """The latest run when it was opened, or last found current. Raises DamageError if that cannot be read."""
        head = self._head or self.ledger.head()
        return head.run if head else None

    def behind(self, mask: Mask) -> "Store":
        """This store, as it may be shown."""
        other = copy(self)
        other.blobs, other._kept = self.blobs.behind(mask), {}
        return other

    def kept(self, name: Hashable, make: Callable[[], T]) -> T:
        """Something that is worked out from the store, for as long as this object lives."""
        if name not in self._kept:
            self._kept.setdefault(name, make())  # of two threads that made it, the first wins
        return cast(T, self._kept[name])

    def overlaid(self, scratch: Path) -> "Store":
        """This store, unmasked, with all writes going to a scratch folder."""
        return Store(ScratchOverlay(scratch, self.objects))

    def reopened(self, *, supposing: Purge | Erasure | None = None) -> "Store":
        """The store as it is now, with nothing kept; or as it would be after a removal that is only planned."""
        store = Store(self.objects)
        if supposing:
            store.gone = store.gone.supposing(supposing)
            store.blobs.replaced = store.gone.replaced
        return store

    @property
    def is_staged(self) -> bool:
        """Whether it is inside a `staged` block."""
        return isinstance(self.objects, Stage)

    @contextmanager
    def staged(self) -> Iterator[None]:
        """Within the block, new blobs and drafts go to a scratch folder. Only `admitting` brings any into the store."""
        with scratch_folder() as folder, self._using(Stage(folder, self._own_objects)):
            yield

    @contextmanager
    def admitting(self, addresses: Collection[str]) -> Iterator[None]:
        """Store those of these blobs that are staged. Within the block, a run can be committed."""
        staged, own = self.blobs, Blobs(self._own_objects)
        # A base comes before its deltas.
        for address in sorted(filter(staged.is_staged, addresses), key=lambda address: len(staged.chain(address))):
            if not own.exists(address):
                own.take_from(staged, address, bases=addresses)
            elif own.problem(address):
                own.put_chunks(staged.chunks(address))
        with self._using(self._own_objects):
            yield

    @contextmanager
    def _using(self, objects: Objects) -> Iterator[None]:
        before = self.objects
        self.objects = objects
        self.blobs.use(objects)
        try:
            yield
        finally:
            self.objects = before
            self.blobs.use(before)

    @cached_property
    def gone(self) -> Gone:
        """The evidence that had been removed when the store was opened."""
        gone = Gone.read(self.ledger, self.blobs, self.opened)
        runs = [*(one.run for one in gone.removals), *(one.run for one in gone.erasures)]
        if runs:  # this machine's cache may still hold it
            self._own_objects.forget_once(max(runs, key=lambda run: run.position).id)
        return gone

    def state(self, address: str) -> State:
        """The state at an address."""
        if address not in self._decoded:
            self._decoded[address] = self.pages.state(address)
        return self._decode(address, State)

    def source(self, address: str) -> Source:
        """What is left of the source at an address, with the times of its captures as they are believed."""
        if address not in self._decoded:
            stored = self.pages.source(address)
            self._decoded[address] = self.times.in_source(self.gone.left_of(stored))
        return self._decode(address, Source)

    def prefixes(self, ref: SourceRef) -> str:
        """The prefixes of all of a source's captures, joined by spaces."""
        if not ref.earlier_prefixes:
            return ref.prefixes
        return f"{self._decode(ref.earlier_prefixes, str)} {ref.prefixes}"

    def decision(self, address: str) -> Decision:
        """The decision at an address, with its time as it is believed."""
        if address not in self._decoded:
            self._decoded[address] = self.times.in_decision(self.pages.decision(address))
        decision = cast(Decision, self._decoded[address])
        if self.blobs.mask:
            return self.blobs.mask.decision(decision)
        return decision

    def reviews(self, address: str | None) -> tuple[Review, ...]:
        """The reviews of decisions at an address, or none."""
        return self._decode(address, tuple[Review, ...]) if address else ()

    def envelope(self, address: str) -> list[Exchange]:
        """The requests and responses by which a capture was fetched."""
        return self._decode(address, list[Exchange])

    def imagine(self, source: Source) -> SourceRef:
        """For a state that no run had, and that is only asked about. Nothing is stored."""
        name = f"imagined:{id(source)}"
        self._decoded[name] = source
        return SourceRef.of(source, name)

    def imagine_reviews(self, reviews: tuple[Review, ...]) -> str:
        """A made-up address for reviews that no run had. Nothing is stored."""
        name = f"imagined:{id(reviews)}"
        self._decoded[name] = reviews
        return name

    def _decode(self, address: str, kind: type[T]) -> T:
        if address not in self._decoded:
            self._decoded[address] = self.blobs.get_json(address, kind)
        return cast(T, self._decoded[address])

    def _read_marker(self) -> _Marker:
        try:
            with self.objects.open(MARKER) as file:
                marker = msgspec.json.decode(file.read(), type=_Marker)
            refuse_newer(marker.format, f"The store {self.location}")
            if not re.fullmatch("[0-9a-f]{32}", marker.id):
                raise ValueError("it has no id")
        except (msgspec.MsgspecError, ValueError) as error:
            problem = f"{self.location}/{MARKER} is damaged: {error}."
            raise DamageError(problem, "Restore it from a copy of the store.") from None
        return marker

    def _create(self, allowed: "bool | Store") -> None:
        objects = self.objects
        # A rival writer creates the marker before its first run, so look again once a run is seen.
        if self.ledger.size() and not objects.exists(MARKER):
            raise DamageError(f"{self.location}/{MARKER} is missing.", "Restore it from a copy of the store.")
        if not allowed:
            raise NotFoundError(
                f"Nothing has been built yet: there is no store at {self.location}.",
                "Run `muniment build`, or a worker until it commits.",
            )
        if set(objects.names(".")) - _OWN:
            raise StoreError(
                f"{self.location} holds other files and is not a store.", "Set `store` to a new or empty place."
            )
        objects.prepare()
        if allowed is True:
            marker = _Marker(FORMAT, secrets.token_hex(16))
        else:
            marker = _Marker(allowed.format, allowed.id)
        objects.create(MARKER, canonical(marker))
