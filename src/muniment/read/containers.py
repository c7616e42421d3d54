"""gzip and zip, unpacked to scratch files within stated limits."""

import copy
import gzip
import lzma
import secrets
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath

from muniment.read.protocol import Member
from muniment.support.errors import UnreadableError

MAX_NESTING = 3
MAX_MEMBERS = 10_000
MAX_RATIO = 200
ALWAYS_ALLOWED = 256 << 20
_CHUNK = 4 << 20
_DEFLATE64 = 9
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


class Unpacker:
    """Unpacks one file, and any archives in it, which all share one allowance of room."""

    def __init__(self, packed: Member, scratch: Path) -> None:
        self._scratch = scratch
        self._room = max(ALWAYS_ALLOWED, MAX_RATIO * packed.path.stat().st_size)

    def members(self, packed: Member, wanted: Callable[[str], bool], depth: int = 0) -> Iterator[Member]:
        """The file itself if it is no container. A member's name is its path inside; the file's own is empty."""
        with packed.path.open("rb") as file:
            magic = file.read(4)
        try:
            if depth > MAX_NESTING:
                raise UnreadableError(f"archives nest deeper than the limit of {MAX_NESTING}.", "Unpack it first.")
            if magic.startswith(b"\x1f\x8b"):
                with gzip.open(packed.path) as inner:
                    unpacked = self._copy(iter(partial(inner.read, _CHUNK), b""), packed.name)
                yield from self.members(unpacked, wanted, depth + 1)
            elif magic in (b"PK\x03\x04", b"PK\x05\x06"):
                yield from self._unzip(packed, wanted, depth)
            else:
                yield packed
        except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
            advice = "Download it again, or unpack it with another program."
            raise UnreadableError(f"it cannot be unpacked: {error}.", advice) from None

    def _unzip(self, packed: Member, wanted: Callable[[str], bool], depth: int) -> Iterator[Member]:
        with zipfile.ZipFile(packed.path) as archive:
            entries = sorted(archive.infolist(), key=lambda entry: entry.filename)
            if len(entries) > MAX_MEMBERS:
                raise UnreadableError(f"it has more than the limit of {MAX_MEMBERS:,} members.", "Unpack it first.")
            self._require(sum(entry.file_size for entry in entries))
            if _WORKBOOK_PARTS.intersection(archive.namelist()):
                yield packed
                return
            for entry in entries:
                name = f"{packed.name}/{entry.filename}".lstrip("/")
                hidden = any(part.startswith((".", "__MACOSX", "~$")) for part in PurePosixPath(name).parts)
                if not entry.is_dir() and not hidden and (wanted(name) or name.lower().endswith(".zip")):
                    unpacked = self._copy(_chunks_of(archive, entry), name)
                    yield from (found for found in self.members(unpacked, wanted, depth + 1) if wanted(found.name))

    def _copy(self, chunks: Iterable[bytes], name: str) -> Member:
        # The name in the archive never becomes a path.
        target = self._scratch / secrets.token_hex(8)
        with target.open("wb") as file:
            for chunk in chunks:
                self._require(len(chunk))
                self._room -= file.write(chunk)
        return Member(name, target)

    def _require(self, size: int) -> None:
        if size > self._room:
            raise UnreadableError(
                f"it unpacks to more than the limit of {MAX_RATIO} times its size (and {ALWAYS_ALLOWED >> 20} MiB).",
                "If it is genuine, unpack it first.",
            )


def _chunks_of(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    if entry.compress_type == _DEFLATE64:
        yield from _inflate64(archive, entry)
        return
    with archive.open(entry) as inner:
        yield from iter(partial(inner.read, _CHUNK), b"")


def _inflate64(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    """Windows packs large files with Deflate64. zipfile lacks it, but hands over the bytes of a "stored" member."""
    import inflate64  # slow to load, and seldom needed

    stored = copy.copy(entry)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, entry.compress_size
    del stored.CRC  # it is that of the unpacked bytes
    inflater, checksum = inflate64.Inflater(), 0
    with archive.open(stored) as packed:
        # Small pieces, because each is unpacked whole, and may grow 30,000 times.
        while piece := packed.read(4096):
            try:
                chunk = inflater.inflate(piece)
            except ValueError as error:
                raise zipfile.BadZipFile(f"{entry.filename} is damaged") from error
            checksum = zlib.crc32(chunk, checksum)
            yield chunk
    if checksum != entry.CRC:
        raise zipfile.BadZipFile(f"{entry.filename} is damaged")
