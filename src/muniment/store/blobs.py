"""Blobs, addressed by the SHA-256 of their content. Every read checks it."""

import hashlib
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec
import zstandard

from muniment.model.canonical import address_of, canonical
from muniment.store.objects import Objects
from muniment.support.errors import DamageError, InputError
from muniment.support.recent import Recent
from muniment.support.work import THREADS

T = TypeVar("T")
CHUNK = 4 << 20
# A hash table that fits the processor's first cache nearly doubles the speed, for 2% more bytes.
_ZSTD, _ZSTD_LARGE = (zstandard.ZstdCompressionParameters.from_level(1, hash_log=12, threads=n) for n in (0, THREADS))
LARGE = 8 << 20
TIMESTAMP_GRAIN = 3
_MEND = "Run `muniment verify` to see all damage, and `muniment mend` with the right bytes."


def chunks_of(file: BinaryIO) -> Iterator[bytes]:
    """A file's bytes, a piece at a time."""
    return iter(lambda: file.read(CHUNK), b"")


def _address(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return "sha256:" + digest.hexdigest()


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

    def put_file(self, path: Path, *, surely_new: bool = False) -> str:
        """Store a file, unless the store already holds it whole. Finding that out costs a pass over it."""
        seen, started = path.stat(), time.time()
        with path.open("rb") as file:
            address = None if surely_new else _address(chunks_of(file))
            if address is None or not self._has(address):
                file.seek(0)
                address = self.put_chunks(chunks_of(file), large=seen.st_size > LARGE)
                # Reading the file itself saves unpacking its blob, but only an old timestamp is sure to show a change.
                if started - seen.st_mtime > TIMESTAMP_GRAIN:
                    self._originals[address] = path, signature(seen)
        if signature(path.stat()) != signature(seen):
            raise InputError(f"{path} changed while it was being read.", "Try again once it is complete.")
        return address

    def put(self, data: bytes, *, compress: bool = True) -> str:
        """Store bytes, unless they are there already. Returns their address."""
        address = address_of(data)
        if not self._has(address):
            self.put_chunks([data], compress=compress)
        return address

    def put_json(self, value: object) -> str:
        """Store a value as canonical JSON. Returns its address."""
        return self.put(canonical(value))

    def put_chunks(self, chunks: Iterable[bytes], *, compress: bool = True, large: bool = False) -> str:
        """Store content under its address, replacing a damaged blob of that address."""
        digest = hashlib.sha256()
        packer = None
        if compress:
            parameters = _ZSTD_LARGE if large else _ZSTD
            packer = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
        with self._objects.draft() as draft:
            for chunk in chunks:
                digest.update(chunk)
                draft.file.write(packer.compress(chunk) if packer else chunk)
            address = "sha256:" + digest.hexdigest()
            key = key_of(address)
            if packer:
                draft.file.write(packer.flush())
                key += ".zst"
            if not draft.publish(key) and not self._has(address):
                draft.publish(key, mend=True)
        return address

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
        """Whether the blob is "missing" or "damaged"; None when it is whole."""
        if not self.exists(address):
            return "missing"
        try:
            for _ in self.chunks(address):
                pass
        except DamageError:
            return "damaged"
        return None

    def exists(self, address: str) -> bool:
        """Whether a blob is there. Its content is not checked."""
        return self.stored_as(address) is not None

    def stored_as(self, address: str) -> str | None:
        """The key under which a blob is kept, compressed or not, or None if it is missing."""
        return self._objects.first(key_of(address) + ".zst", key_of(address))

    def starting_with(self, digits: str) -> set[str]:
        """The addresses of the blobs whose hashes begin with these two or more hexadecimal digits."""
        return {self.address_at(name) for name in self._objects.names(f"blobs/{digits[:2]}") if name.startswith(digits)}

    def address_at(self, key: str) -> str:
        """The address of the blob that is kept under a key."""
        return "sha256:" + key.rpartition("/")[2].removesuffix(".zst")

    def _has(self, address: str) -> bool:
        key = self.stored_as(address)
        return key is not None and self._objects.rely_on(key) and not self.problem(address)

    def chunks(self, address: str) -> Iterator[bytes]:
        """The content. The hash is checked after the last chunk, so trust nothing before the end."""
        digest = hashlib.sha256()
        key = self.stored_as(address) or key_of(address)
        try:
            with self._objects.open(key) as file:
                content = file
                if key.endswith(".zst"):
                    content = zstandard.ZstdDecompressor().stream_reader(file)
                for chunk in chunks_of(content):
                    digest.update(chunk)
                    yield chunk
        except FileNotFoundError:
            raise DamageError(f"Blob {address} is missing from the store.", _MEND) from None
        except zstandard.ZstdError:
            self._objects.forget(key)
            raise DamageError(f"Blob {address} is damaged: it cannot be unpacked.", _MEND) from None
        if "sha256:" + digest.hexdigest() != address:
            self._objects.forget(key)
            raise DamageError(f"Blob {address} is damaged: its content has another hash.", _MEND)


def key_of(address: str) -> str:
    """The key of a blob's object, without the suffix that a compressed one has."""
    digits = address.removeprefix("sha256:")
    return f"blobs/{digits[:2]}/{digits}"
