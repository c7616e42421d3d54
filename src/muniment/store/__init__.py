"""The store: content-addressed blobs and the ledger, and nothing that is ever rewritten."""

import secrets
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from muniment.errors import DamageError, NotFoundError, StoreError
from muniment.model.canonical import canonical
from muniment.model.captures import Exchange
from muniment.model.decisions import Decision, Review
from muniment.model.state import Source, SourceRef, State
from muniment.store.blobs import Blobs
from muniment.store.folder import Folder, Overlay
from muniment.store.ledger import FORMAT, Ledger, refuse_newer

T = TypeVar("T")
MARKER = "store.json"
_OWN = {MARKER, ".gitignore", "drafts", "blobs", "ledger", "lost+found"}


class _Marker(msgspec.Struct):
    format: int
    id: str = ""


class Store:
    def __init__(self, root: Path, *, create: bool = False, scratch: Path | None = None) -> None:
        """With `scratch`, whatever is written goes there, and the store stays as it is."""
        self.root = root
        self.folder = Overlay(scratch, Folder(root)) if scratch else Folder(root)
        self.blobs = Blobs(self.folder)
        self.ledger = Ledger(self.folder)
        if not self.folder.exists(MARKER):
            self._create(create)
        try:
            with self.folder.open(MARKER) as file:
                marker = msgspec.json.decode(file.read(), type=_Marker)
        except (msgspec.MsgspecError, ValueError) as error:
            raise DamageError(f"{root / MARKER} is damaged: {error}.", "Restore it from a copy of the store.") from None
        refuse_newer(marker.format, f"The store {root}")
        self.id, self.format = marker.id, marker.format
        self._decoded: dict[str, Any] = {}

    def state(self, address: str) -> State:
        return self._decode(address, State)

    def source(self, address: str) -> Source:
        return self._decode(address, Source)

    def decision(self, address: str) -> Decision:
        return self._decode(address, Decision)

    def reviews(self, address: str | None) -> tuple[Review, ...]:
        return self._decode(address, tuple[Review, ...]) if address else ()

    def envelope(self, address: str) -> list[Exchange]:
        return self._decode(address, list[Exchange])

    def imagine(self, source: Source) -> SourceRef:
        """For a state that no run had, and that is only asked about. Nothing is stored."""
        self._decoded[name := f"imagined:{id(source)}"] = source
        return SourceRef(source.name, source.definition.jurisdiction, name)

    def imagine_reviews(self, reviews: tuple[Review, ...]) -> str:
        self._decoded[name := f"imagined:{id(reviews)}"] = reviews
        return name

    def _decode(self, address: str, kind: type[T]) -> T:
        if address not in self._decoded:
            self._decoded[address] = self.blobs.get_json(address, kind)
        return cast(T, self._decoded[address])

    def _create(self, allowed: bool) -> None:
        # A rival writer creates the marker before its first run, so look again once a run is seen.
        if self.ledger.size() and not self.folder.exists(MARKER):
            raise DamageError(f"{self.root / MARKER} is missing.", "Restore it from a copy of the store.")
        if not allowed:
            raise NotFoundError(
                f"Nothing has been built yet: there is no store at {self.root}.", "Run `muniment build`."
            )
        if set(self.folder.names(".")) - _OWN:
            raise StoreError(
                f"{self.root} holds other files and is not a store.", "Set `store` to a new or empty folder."
            )
        self.folder.create(".gitignore", b"*\n")
        self.folder.root.chmod(0o700)
        self.folder.create(MARKER, canonical({"format": FORMAT, "id": secrets.token_hex(16)}))
