"""Reading blobs, which are kept plain, packed or as deltas. Every read checks the hash, and that of each base."""

import hashlib
import io
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, TypeVar

import msgspec
from cachetools import LRUCache

from muniment.store import deltas
from muniment.store.deltas import StoredBlob
from muniment.store.objects import Objects
from muniment.store.packing import CHUNK, Base, PackingError, base_of, size_of, unpacked
from muniment.support.errors import DamageError, ErasedError

T = TypeVar("T")
PACKED = ".zst"
_MEND = "Run `muniment verify` to see all damage, and `muniment mend` with the right bytes."
_SMALL_BASE, _SMALL_BASES = 8 << 20, 32 << 20
_ONE_LARGE_BASE = threading.RLock()
"""Blobs are read in many threads. Taking turns at large bases bounds their memory."""


class Fault(NamedTuple):
    """Why a blob cannot be read. The `address` is its own, or that of a base."""

    address: str
    problem: Literal["missing", "damaged"]


class FaultError(Exception):
    """A blob cannot be read. It never leaves the store's own code."""

    def __init__(self, fault: Fault, detail: str) -> None:
        self.fault, self.detail = fault, detail


def _missing(address: str) -> FaultError:
    return FaultError(Fault(address, "missing"), "is missing from the store")


def _damaged(address: str, how: str) -> FaultError:
    return FaultError(Fault(address, "damaged"), f"is damaged: {how}")


def chunks_of(file: BinaryIO) -> Iterator[bytes]:
    """A file's bytes, a piece at a time."""
    return iter(lambda: file.read(CHUNK), b"")


class Hashed:
    """Chunks that are hashed as they pass."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._digest = iter(chunks), hashlib.sha256()

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._chunks:
            self._digest.update(chunk)
            yield chunk

    def address(self) -> str:
        """The address of them all. Any that have yet to pass are read now."""
        for chunk in self._chunks:
            self._digest.update(chunk)
        return "sha256:" + self._digest.hexdigest()


class BlobReader:
    """Finds blobs by their addresses, and reads them checked."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._bases = LRUCache[str, Base](_SMALL_BASES, len)
        """Small ones that were read lately, since a series of releases asks for the same few again and again."""
        self._bases_lock = threading.Lock()
        self.replaced: Mapping[str, str] = {}
        """For each blob that an erasure destroyed, though a state or a run names it, the one that took its place."""

    def get(self, address: str) -> bytes:
        """A blob's bytes, or what an erasure left of them. Raises DamageError if it is missing or altered."""
        return b"".join(self.chunks(self.replaced.get(address, address)))

    def get_json(self, address: str, kind: type[T]) -> T:
        """A blob decoded as a type. Raises DamageError if it is missing, altered or of another type."""
        try:
            return msgspec.json.decode(self.get(address), type=kind)
        except msgspec.MsgspecError as error:
            raise DamageError(f"Blob {address} is not what the ledger takes it for: {error}.", _MEND) from None

    def copy(self, address: str, target: Path) -> Path:
        """Write a blob to a file, and return that file's path."""
        with target.open("wb") as file:
            file.writelines(self.chunks(address))
        return target

    def chunks(self, address: str) -> Iterator[bytes]:
        """The content. The hash is checked after the last chunk, so trust nothing before the end."""
        try:
            yield from self._checked(address)
        except FaultError as error:
            blob = f"Blob {address}"
            if address in self.replaced:
                raise ErasedError(f"{blob} held text that was erased, so it cannot be given as it was.") from None
            if error.fault.address != address:
                blob += f" cannot be read without {error.fault.address}, which"
            raise DamageError(f"{blob} {error.detail}.", _MEND) from None

    def problem(self, address: str) -> str | None:
        """Whether the blob is "missing" or "damaged", which it also is for want of a base. None when it is sound."""
        fault = self.fault(address)
        if fault and fault.address != address:
            return "damaged"
        return fault.problem if fault else None

    def fault(self, address: str) -> Fault | None:
        """What keeps a blob from being read, or None when it is sound."""
        try:
            for _ in self._checked(address):
                pass
        except FaultError as error:
            return error.fault
        return None

    def exists(self, address: str) -> bool:
        """Whether a blob is there. Its content is not checked."""
        return self.stored_as(address) is not None

    def stored_as(self, address: str) -> str | None:
        """The key under which a blob is kept, in whichever form, or None if it is missing."""
        key = key_of(address)
        return self._objects.first(key + PACKED, key, key + deltas.SUFFIX)

    def chain(self, address: str) -> list[StoredBlob]:
        """A blob, its base, that one's base and so on to a whole blob. It is empty if they cannot all be found."""
        links: list[StoredBlob] = []
        with suppress(FileNotFoundError, PackingError):
            while (key := self.stored_as(address)) and not any(link.key == key for link in links):
                if not key.endswith(deltas.SUFFIX):
                    return [*links, StoredBlob(address, key)]
                with self._objects.open(key) as file:
                    base, generation = deltas.read_ending(file)
                links.append(StoredBlob(address, key, base, generation))
                address = base
        return []

    def base_at(self, key: str) -> str | None:
        """The address of the base of the delta that is kept under a key, or None if it is too damaged to say."""
        with suppress(FileNotFoundError, PackingError), self._objects.open(key) as file:
            return deltas.read_ending(file)[0]
        return None

    def starting_with(self, digits: str) -> set[str]:
        """The addresses of the blobs whose hashes begin with these two or more hexadecimal digits."""
        return {self.address_at(name) for name in self._objects.names(f"blobs/{digits[:2]}") if name.startswith(digits)}

    def address_at(self, key: str) -> str:
        """The address of the blob that is kept under a key."""
        return "sha256:" + key.rpartition("/")[2].removesuffix(PACKED).removesuffix(deltas.SUFFIX)

    def _checked(self, address: str, dependants: tuple[str, ...] = ()) -> Iterator[bytes]:
        """The content, or else a FaultError. `dependants` are the deltas that wait for it."""
        if address in dependants:
            raise _damaged(address, "it is its own base")
        key = self.stored_as(address) or key_of(address)
        try:
            content = Hashed(self._unchecked(address, key, dependants))
            yield from content
        except FileNotFoundError:
            raise _missing(address) from None
        except PackingError:
            self._objects.forget(key)
            raise _damaged(address, "it cannot be unpacked") from None
        if content.address() != address:
            self._objects.forget(key)
            raise _damaged(address, "its content has another hash")

    def _unchecked(self, address: str, key: str, dependants: tuple[str, ...]) -> Iterator[bytes]:
        if not key.endswith(deltas.SUFFIX):
            with self._objects.open(key) as file:
                yield from unpacked(file) if key.endswith(PACKED) else chunks_of(file)
            return
        try:
            delta, base = self._delta_and_base(key, (*dependants, address))
        except (FileNotFoundError, FaultError):
            # A purge may have stored it whole, and removed its base, since it was found or cached.
            self._objects.forget(key)
            whole = self.stored_as(address)
            if whole is None or whole == key:
                raise
            yield from self._unchecked(address, whole, dependants)
        else:
            yield from unpacked(io.BytesIO(delta), base)

    def _delta_and_base(self, key: str, dependants: tuple[str, ...]) -> tuple[bytes, Base]:
        with self._objects.open(key) as file:
            delta = file.read()
        address, _ = deltas.read_ending(io.BytesIO(delta))
        with self._bases_lock:
            base = self._bases.get(address)
        if base is None:
            with _ONE_LARGE_BASE if size_of(delta) > _SMALL_BASE else nullcontext():
                base = base_of(self._checked(address, dependants))
            if len(base) <= _SMALL_BASE:
                with self._bases_lock:
                    self._bases[address] = base
        return delta, base


def key_of(address: str) -> str:
    """The key of a blob's object, without the suffix that a packed one or a delta has."""
    digits = address.removeprefix("sha256:")
    return f"blobs/{digits[:2]}/{digits}"
