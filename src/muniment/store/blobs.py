"""Blobs, addressed by the SHA-256 of their content. Every read checks it."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec
import zstandard

from muniment.errors import DamageError
from muniment.model.canonical import address_of, canonical
from muniment.store.folder import Folder

T = TypeVar("T")
CHUNK = 4 << 20
_ZSTD_LEVEL = 1
_MEND = "Run `muniment verify` to see all damage, and `muniment mend` with the right bytes."


def chunks_of(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK), b"")


class Blobs:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def put(self, data: bytes, *, compress: bool = True) -> str:
        address = address_of(data)
        if self.problem(address):
            self.put_chunks([data], compress=compress)
        return address

    def put_json(self, value: object) -> str:
        return self.put(canonical(value))

    def put_chunks(self, chunks: Iterable[bytes], *, compress: bool = True) -> str:
        """Store content under its address, replacing a damaged blob of that address."""
        digest = hashlib.sha256()
        packer = zstandard.ZstdCompressor(level=_ZSTD_LEVEL).compressobj() if compress else None
        with self._folder.draft() as draft:
            for chunk in chunks:
                digest.update(chunk)
                draft.file.write(packer.compress(chunk) if packer else chunk)
            if packer:
                draft.file.write(packer.flush())
            address = "sha256:" + digest.hexdigest()
            key = _key(address) + (".zst" if compress else "")
            if not draft.publish(key) and self.problem(address):
                draft.publish(key, mend=True)
        return address

    def get(self, address: str) -> bytes:
        return b"".join(self.chunks(address))

    def get_json(self, address: str, kind: type[T]) -> T:
        return msgspec.json.decode(self.get(address), type=kind)

    def copy(self, address: str, target: Path) -> Path:
        with target.open("wb") as file:
            file.writelines(self.chunks(address))
        return target

    def problem(self, address: str) -> str | None:
        """ "missing", "damaged", or None when the blob is whole."""
        if not self.exists(address):
            return "missing"
        try:
            for _ in self.chunks(address):
                pass
        except DamageError:
            return "damaged"
        return None

    def exists(self, address: str) -> bool:
        return self._folder.exists(_key(address) + ".zst") or self._folder.exists(_key(address))

    def chunks(self, address: str) -> Iterator[bytes]:
        """The content. The hash is checked after the last chunk, so trust nothing before the end."""
        digest = hashlib.sha256()
        packed = self._folder.exists(_key(address) + ".zst")
        try:
            with self._folder.open(_key(address) + (".zst" if packed else "")) as file:
                for chunk in chunks_of(zstandard.ZstdDecompressor().stream_reader(file) if packed else file):
                    digest.update(chunk)
                    yield chunk
        except FileNotFoundError:
            raise DamageError(f"Blob {address} is missing from the store.", _MEND) from None
        except zstandard.ZstdError:
            raise DamageError(f"Blob {address} is damaged: it cannot be unpacked.", _MEND) from None
        if "sha256:" + digest.hexdigest() != address:
            raise DamageError(f"Blob {address} is damaged: its content has another hash.", _MEND)


def _key(address: str) -> str:
    digits = address.removeprefix("sha256:")
    return f"blobs/{digits[:2]}/{digits}"
