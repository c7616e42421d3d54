"""Blobs, addressed by the SHA-256 of their content. This module stores them, and `blob_reader.py` reads them.

A blob is kept plain, packed, or as a delta of a blob that it is `like`. Its address is the same in each case.

Invariants:
- Where a blob is kept both whole and as a delta, the whole one counts.
- A delta is written only for a blob that is absent, on a base that is present and sound, and is never replaced by
  another delta. So a base is older than its dependants, and no writers can make a circle between them.
- Only `sweep.py` removes a blob that may be a base.
"""

import io
import os
import secrets
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from muniment.model.canonical import address_of, canonical
from muniment.store import deltas
from muniment.store.blob_reader import PACKED, BlobReader, FaultError, Hashed, chunks_of, key_of
from muniment.store.deltas import StoredBlob
from muniment.store.folder import Stage
from muniment.store.masks import Mask
from muniment.store.objects import Objects
from muniment.store.packing import Base, PackingError, base_of, packed, patch
from muniment.support.errors import InputError, SuppressedError
from muniment.support.recent import Recent

LARGE = 8 << 20
TIMESTAMP_GRAIN = 3


def _at_least(chunks: Iterator[bytes], size: int) -> Iterator[bytes]:
    """The first chunks, until they make up this size. The others are left."""
    while size > 0 and (chunk := next(chunks, None)) is not None:
        size -= len(chunk)
        yield chunk


def signature(status: os.stat_result) -> tuple[int, ...]:
    """What changes when a file is written to or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Blobs(BlobReader):
    """Stores content under its address, and reads it back checked."""

    def __init__(self, objects: Objects) -> None:
        super().__init__(objects)
        self.recent = Recent()
        """Made from blobs whose hashes were checked. A proof opens the store afresh, and so starts without any."""
        self._originals: dict[str, tuple[Path, tuple[int, ...]]] = {}
        self._stored_from: dict[str, Path] = {}
        """The file that gave each blob which this process has stored, or has found sound."""
        self.mask: Mask | None = None
        """It is set while a suppression stands. Rows are then read through it, and some files are not handed out."""
        self.unmasked = self

    def behind(self, mask: Mask) -> "Blobs":
        """The same blobs, as they may be shown. Nothing that was made from the unmasked ones is shared."""
        other = copy(self)
        other.mask, other.recent, other._originals = mask, Recent(), {}
        return other

    def get(self, address: str) -> bytes:
        """A table's or a description's bytes. Raises DamageError if it is missing or altered."""
        return BlobReader.get(self.unmasked, address)

    def chunks(self, address: str) -> Iterator[bytes]:
        """A file's content. Raises SuppressedError if it may hold what is withheld."""
        if self.mask and self.mask.has_file(address):
            raise SuppressedError(
                "That file is withheld, since it may hold the cells of someone who is suppressed.",
                "To have it anyway, give `evidence` or `bundle` the option --include-withheld, which is recorded.",
            )
        return super().chunks(address)

    def use(self, objects: Objects) -> None:
        """Read and write through other objects, from now on. It is for `Store`, which may put a `Stage` in between."""
        self._objects = objects

    def is_staged(self, address: str) -> bool:
        """Whether a blob is on a `Stage`, and so not in the store itself."""
        return isinstance(self._objects, Stage) and self._objects.holds(self.stored_as(address) or key_of(address))

    def put_file(self, path: Path, *, surely_new: bool = False, like: str | None = None) -> str:
        """Store a file, unless the store already holds it. Finding that out costs a pass over it.

        `like` is the address of its predecessor. It is stored as a delta if that saves enough.
        """
        seen, started = path.stat(), time.time()
        with path.open("rb") as file:
            address = None if surely_new else Hashed(chunks_of(file)).address()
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
        self._put_whole(self.unmasked.chunks(address), always=True)
        self._objects.remove(key_of(address) + deltas.SUFFIX)  # if a lock keeps it, it has only the blob's own bytes

    def take_from(self, other: "Blobs", address: str, *, bases: Container[str]) -> None:
        """Copy a sound blob as another store keeps it. A delta stays one if its base is among `bases`, and is here."""
        key = str(other.stored_as(address))
        if key.endswith(deltas.SUFFIX):
            base = other.base_at(key)
            if not (base and base in bases and self._can_build_on(base)):
                self._put_whole(other.chunks(address))
                return
        with other._objects.open(key) as file, self._objects.draft() as draft:
            draft.file.writelines(chunks_of(file))
            draft.publish(key)

    def _put_content(self, file: BinaryIO, size: int, like: str | None) -> str:
        if address := self._put_delta(file, size, like):
            return address
        file.seek(0)
        return self._put_whole(chunks_of(file), large=size > LARGE)

    def _put_whole(
        self, chunks: Iterable[bytes], *, compress: bool = True, large: bool = False, always: bool = False
    ) -> str:
        """Unless `always`, a blob that turns out to be there already is left as it is, though it may be a delta."""
        content = Hashed(chunks)
        with self._objects.draft() as draft:
            draft.file.writelines(packed(content, in_threads=large) if compress else content)
            address = content.address()
            key = key_of(address) + (PACKED if compress else "")
            if not always and self._has(address):
                return address
            if not draft.publish(key) and not self._has(address):
                draft.publish(key, mend=True)
        return address

    def _put_delta(self, file: BinaryIO, size: int, like: str | None) -> str | None:
        """The content's address, or None if it has to be stored whole."""
        if not like or not deltas.suits(size):
            return None
        generation, bases = deltas.next_in_family(self.chain(like))
        if not bases:
            return None
        sample = deltas.sample_of(file, size)
        # The predecessor is only a hint, so its damage is left for `verify` to report.
        with suppress(FaultError, PackingError):
            # A look at the start spares unpacking all of a large base for a file that is shuffled, or zipped.
            if size > LARGE:
                start = _at_least(self._checked(bases[-1].address), size // 8)
                if not deltas.is_mostly_in(sample, base_of(start)):
                    return None
            base = self._base_from_file(bases[0].address) or self._base_from_store(bases[0].address)
            if deltas.suits(len(base)) and self._can_depend_on(bases):
                file.seek(0)
                content = Hashed(chunks_of(file))
                parts = chain(patch(content, size, base), [deltas.ending(bases[0].address, generation)])
                return self._publish_delta(parts, content, deltas.most_worth_keeping(sample, size))
        return None

    def _publish_delta(self, parts: Iterable[bytes], content: Hashed, most_bytes: int) -> str | None:
        with self._objects.draft() as draft:
            for part in parts:
                draft.file.write(part)
                if draft.file.tell() > most_bytes:
                    return None
            address = content.address()
            if not self.exists(address) and draft.publish(key_of(address) + deltas.SUFFIX):
                return address
        return address if self._has(address) else None

    def _base_from_file(self, address: str) -> Base | None:
        """From the file that was stored, if it still has those bytes. That spares applying a chain of deltas."""
        if path := self._stored_from.get(address):
            with suppress(OSError, PackingError), path.open("rb") as file:
                content = Hashed(_at_least(chunks_of(file), deltas.LARGEST + 1))
                base = base_of(content)
                if content.address() == address:
                    return base
        return None

    def _base_from_store(self, address: str) -> Base:
        """It is whole and checked, unless it is too large to be a base."""
        return base_of(_at_least(self._checked(address), deltas.LARGEST + 1))

    def _can_build_on(self, base: str) -> bool:
        bases = self.chain(base)
        return 0 < len(bases) <= deltas.LONGEST_CHAIN and self._can_depend_on(bases) and not self.fault(base)

    def _can_depend_on(self, bases: Sequence[StoredBlob]) -> bool:
        return all(self._objects.keep_as_base(link.key) for link in bases)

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

    def _has(self, address: str) -> bool:
        """Whether a new run may name this blob without storing it again."""
        links = self.chain(address)
        if not links or not self._objects.rely_on(links[0].key):
            return False
        return self._can_depend_on(links[1:]) and not self.fault(address)
