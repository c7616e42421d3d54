"""Blobs, addressed by the SHA-256 of their content. Every read checks it.

A blob is kept plain, packed, or as a delta of a blob that it is `like`. Its address is the same in each case.

Invariants:
- Where a blob is kept both whole and as a delta, the whole one counts.
- A delta is written only for a blob that is absent, on a base that is present and sound, and is never replaced by
  another delta. So a base is older than its dependants, and no writers can make a circle between them.
- Only `sweep.py` removes a blob that may be a base.
"""

import hashlib
import io
import os
import secrets
import threading
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, TypeVar

import msgspec

from muniment.model.canonical import address_of, canonical
from muniment.store import deltas
from muniment.store.deltas import StoredBlob
from muniment.store.objects import Objects
from muniment.store.packing import CHUNK, Base, PackingError, base_of, packed, patch, unpacked
from muniment.support.errors import DamageError, InputError
from muniment.support.recent import Recent

T = TypeVar("T")
LARGE = 8 << 20
TIMESTAMP_GRAIN = 3
_PACKED = ".zst"
_MEND = "Run `muniment verify` to see all damage, and `muniment mend` with the right bytes."
_ONE_DELTA = threading.Lock()
"""Blobs are checked in many threads, and memory is bounded only if they rebuild one delta at a time."""


class Fault(NamedTuple):
    """Why a blob cannot be read. The `address` is its own, or that of a base."""

    address: str
    problem: Literal["missing", "damaged"]


class _FaultError(Exception):
    def __init__(self, fault: Fault, detail: str) -> None:
        self.fault, self.detail = fault, detail


def _missing(address: str) -> _FaultError:
    return _FaultError(Fault(address, "missing"), "is missing from the store")


def _damaged(address: str, how: str) -> _FaultError:
    return _FaultError(Fault(address, "damaged"), f"is damaged: {how}")


def chunks_of(file: BinaryIO) -> Iterator[bytes]:
    """A file's bytes, a piece at a time."""
    return iter(lambda: file.read(CHUNK), b"")


class _Hashed:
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


def _at_least(chunks: Iterator[bytes], size: int) -> Iterator[bytes]:
    """The first chunks, until they make up this size. The others are left."""
    while size > 0 and (chunk := next(chunks, None)) is not None:
        size -= len(chunk)
        yield chunk


def signature(status: os.stat_result) -> tuple[int, ...]:
    """What changes when a file is written to or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Blobs:
    """Stores content under its address, and reads it back checked."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self.recent = Recent()
        """Made from blobs whose hashes were checked. A proof opens the store afresh, and so starts without any."""
        self._originals: dict[str, tuple[Path, tuple[int, ...]]] = {}
        self._stored_from: dict[str, Path] = {}
        """The file that gave each blob which this process has stored, or has found sound."""

    def put_file(self, path: Path, *, surely_new: bool = False, like: str | None = None) -> str:
        """Store a file, unless the store already holds it. Finding that out costs a pass over it.

        `like` is the address of its predecessor. It is stored as a delta if that saves enough.
        """
        seen, started = path.stat(), time.time()
        with path.open("rb") as file:
            address = None if surely_new else _Hashed(chunks_of(file)).address()
            if address is None or not self._has(address):
                address = self._put_content(file, seen.st_size, like)
                # Reading the file itself saves unpacking its blob, but only an old timestamp is sure to show a change.
                if started - seen.st_mtime > TIMESTAMP_GRAIN:
                    self._originals[address] = path, signature(seen)
        if signature(path.stat()) != signature(seen):
            raise InputError(f"{path} changed while it was being read.", "Try again once it is complete.")
        self._stored_from[address] = path
        return address

    def put(self, data: bytes, *, compress: bool = True, like: str | None = None) -> str:
        """Store bytes, unless they are there already. Returns their address. `like` is as for `put_file`."""
        address = address_of(data)
        if not (self._has(address) or self._put_delta(io.BytesIO(data), len(data), like)):
            self._put_whole([data], compress=compress, always=True)
        return address

    def put_json(self, value: object) -> str:
        """Store a value as canonical JSON. Returns its address."""
        return self.put(canonical(value))

    def put_chunks(self, chunks: Iterable[bytes], *, compress: bool = True, like: str | None = None) -> str:
        """Store content under its address, replacing a damaged blob of that address. `like` is as for `put_file`."""
        if not like:
            return self._put_whole(chunks, compress=compress)
        rest, start = iter(chunks), io.BytesIO()
        start.writelines(_at_least(rest, deltas.LARGEST + 1))
        size = start.tell()
        if size <= deltas.LARGEST:
            return self._put_content(start, size, like)
        start.seek(0)
        return self._put_whole(chain(chunks_of(start), rest))

    def make_whole(self, address: str) -> None:
        """Keep a blob so that it depends on no other. Raises DamageError if it cannot be read."""
        delta = key_of(address) + deltas.SUFFIX
        if self.stored_as(address) != delta and self.problem(address):
            raise DamageError(f"Blob {address} is damaged.", _MEND)
        if self.stored_as(address) == delta:
            self._put_whole(self.chunks(address), always=True)
        self._objects.remove(delta)  # if a lock keeps it, it does no harm: it has only the blob's own bytes

    def take_from(self, other: "Blobs", address: str, *, bases: Container[str]) -> None:
        """Copy a sound blob as another store keeps it. A delta stays one if its base is among `bases`, and is here."""
        link = other.chain(address)[0]
        if link.base and not (link.base in bases and self._can_build_on(link.base)):
            self._put_whole(other.chunks(address))
            return
        with other._objects.open(link.key) as file, self._objects.draft() as draft:
            draft.file.writelines(chunks_of(file))
            draft.publish(link.key)

    def _put_content(self, file: BinaryIO, size: int, like: str | None) -> str:
        if address := self._put_delta(file, size, like):
            return address
        file.seek(0)
        return self._put_whole(chunks_of(file), large=size > LARGE)

    def _put_whole(
        self, chunks: Iterable[bytes], *, compress: bool = True, large: bool = False, always: bool = False
    ) -> str:
        """Unless `always`, a blob that turns out to be there already is left as it is, though it may be a delta."""
        content = _Hashed(chunks)
        with self._objects.draft() as draft:
            draft.file.writelines(packed(content, in_threads=large) if compress else content)
            address = content.address()
            key = key_of(address) + (_PACKED if compress else "")
            if not always and self._has(address):
                return address
            if not draft.publish(key) and not self._has(address):
                draft.publish(key, mend=True)
        return address

    def _put_delta(self, file: BinaryIO, size: int, like: str | None) -> str | None:
        """The content's address, or None if it has to be stored whole."""
        if not like or not deltas.SMALLEST <= size <= deltas.LARGEST:
            return None
        generation, bases = deltas.next_in_family(self.chain(like))
        file.seek(size // 16 if size > deltas.SAMPLE * 2 else 0)
        sample = file.read(deltas.SAMPLE)
        if not bases or not sample:
            return None
        # The predecessor is only a hint, so its damage is left for `verify` to report.
        with suppress(_FaultError, PackingError):
            # A look at the start spares unpacking all of a large base for a file that is shuffled, or zipped.
            if size > LARGE and not self._begins_with(bases[-1].address, sample, within=size // 8):
                return None
            base = self._base(bases[0].address)
            if base and self._can_depend_on(bases):
                file.seek(0)
                content = _Hashed(chunks_of(file))
                parts = chain(patch(content, size, base), [deltas.ending(bases[0].address, generation)])
                return self._publish_delta(parts, content, deltas.most_worth_keeping(sample, size))
        return None

    def _publish_delta(self, parts: Iterable[bytes], content: _Hashed, most_bytes: int) -> str | None:
        with self._objects.draft() as draft:
            for part in parts:
                draft.file.write(part)
                if draft.file.tell() > most_bytes:
                    return None
            address = content.address()
            if not self.exists(address) and draft.publish(key_of(address) + deltas.SUFFIX):
                return address
        return address if self._has(address) else None

    def _begins_with(self, address: str, sample: bytes, *, within: int) -> bool:
        start = list(_at_least(self._checked(address), within))
        return sum(map(len, start)) >= deltas.SMALLEST and deltas.is_mostly_in(sample, start)

    def _base(self, address: str) -> Base | None:
        """A blob's checked content, unless its size does not suit a base."""
        if path := self._stored_from.get(address):
            with suppress(OSError, ValueError), path.open("rb") as file:
                content = _Hashed(chunks_of(file))
                base = base_of(_at_least(iter(content), deltas.LARGEST))
                if content.address() == address and deltas.SMALLEST <= len(base) < deltas.LARGEST:
                    return base
        with suppress(ValueError):
            base = base_of(_at_least(self._checked(address), deltas.LARGEST))
            if deltas.SMALLEST <= len(base) < deltas.LARGEST:
                return base
        return None

    def _can_build_on(self, base: str) -> bool:
        bases = self.chain(base)
        return 0 < len(bases) <= deltas.LONGEST_CHAIN and self._can_depend_on(bases) and not self.fault(base)

    def _can_depend_on(self, bases: Sequence[StoredBlob]) -> bool:
        return all(self._objects.keep_as_base(link.key) for link in bases)

    def get(self, address: str) -> bytes:
        """A blob's bytes. Raises DamageError if it is missing or altered."""
        return b"".join(self.chunks(address))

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

    @contextmanager
    def as_file(self, address: str, scratch: Path) -> Iterator[Path]:
        """A path at which the content can be read until the block ends."""
        original, seen = self._originals.get(address, (None, None))
        if original and signature(original.stat()) == seen:
            yield original
            if signature(original.stat()) != seen:
                raise InputError(f"{original} changed while it was being read.", "Try again once it is complete.")
        else:
            path = self.copy(address, scratch / secrets.token_hex(8))
            yield path
            with suppress(PermissionError):  # on Windows, while a reader has it open; it goes with the scratch folder
                path.unlink()

    def problem(self, address: str) -> str | None:
        """Whether the blob is "missing" or "damaged", which it also is for want of a base. None when it is sound."""
        fault = self.fault(address)
        if fault and fault.address != address:
            return "damaged"
        return fault.problem if fault else None

    def fault(self, address: str) -> Fault | None:
        """What keeps a blob from being read, or None when it is sound."""
        if not (key := self.stored_as(address)):
            return Fault(address, "missing")
        try:
            with _ONE_DELTA if key.endswith(deltas.SUFFIX) else nullcontext():
                for _ in self._checked(address):
                    pass
        except _FaultError as error:
            return error.fault
        return None

    def exists(self, address: str) -> bool:
        """Whether a blob is there. Its content is not checked."""
        return self.stored_as(address) is not None

    def stored_as(self, address: str) -> str | None:
        """The key under which a blob is kept, in whichever form, or None if it is missing."""
        key = key_of(address)
        return self._objects.first(key + _PACKED, key, key + deltas.SUFFIX)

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
        return "sha256:" + key.rpartition("/")[2].removesuffix(_PACKED).removesuffix(deltas.SUFFIX)

    def _has(self, address: str) -> bool:
        """Whether a new run may name this blob without storing it again."""
        links = self.chain(address)
        if not links or not self._objects.rely_on(links[0].key):
            return False
        return self._can_depend_on(links[1:]) and not self.fault(address)

    def chunks(self, address: str) -> Iterator[bytes]:
        """The content. The hash is checked after the last chunk, so trust nothing before the end."""
        try:
            yield from self._checked(address)
        except _FaultError as error:
            blob = f"Blob {address}"
            if error.fault.address != address:
                blob += f" cannot be read without {error.fault.address}, which"
            raise DamageError(f"{blob} {error.detail}.", _MEND) from None

    def _checked(self, address: str, dependants: tuple[str, ...] = ()) -> Iterator[bytes]:
        """`dependants` are the deltas that wait for this content."""
        if address in dependants:
            raise _damaged(address, "it is its own base")
        key = self.stored_as(address) or key_of(address)
        try:
            base = None
            if key.endswith(deltas.SUFFIX):
                key, base = self._with_base(address, key, dependants)
            with self._objects.open(key) as file:
                is_plain = key == key_of(address)
                content = _Hashed(chunks_of(file) if is_plain else unpacked(file, base))
                yield from content
        except FileNotFoundError:
            raise _missing(address) from None
        except PackingError:
            self._objects.forget(key)
            raise _damaged(address, "it cannot be unpacked") from None
        if content.address() != address:
            self._objects.forget(key)
            raise _damaged(address, "its content has another hash")

    def _with_base(self, address: str, key: str, dependants: tuple[str, ...]) -> tuple[str, Base | None]:
        """A delta's key and its base. If a purge or a mend has stored it whole meanwhile, then that key and no base."""
        try:
            with self._objects.open(key) as file:
                base, _ = deltas.read_ending(file)
            return key, base_of(self._checked(base, (*dependants, address)))
        except (FileNotFoundError, _FaultError):
            self._objects.forget(key)
            now = self.stored_as(address)
            if now is None or now == key:
                raise
            return now, None


def key_of(address: str) -> str:
    """The key of a blob's object, without the suffix that a packed one or a delta has."""
    digits = address.removeprefix("sha256:")
    return f"blobs/{digits[:2]}/{digits}"
