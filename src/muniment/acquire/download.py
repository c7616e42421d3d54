"""A download that carries on from where it broke, in this run or a later one.

What has come waits among the store's drafts, which are swept after a day. Its first line says which version of the
file it is the start of, and only more of that very version is ever added to it.
"""

import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import httpx
import msgspec

from muniment.acquire.body import encodings_of
from muniment.acquire.failures import BusyError
from muniment.model.canonical import short, version_of
from muniment.store.blob_reader import chunks_of


class _Version(msgspec.Struct):
    place: str
    """Where redirects led, without a query, which may be signed anew each time."""
    validator: str
    length: int


class Download:
    def __init__(self, drafts: Path, url: str) -> None:
        self._shelf = drafts / f"download-{short(version_of(url), 32)}"
        self._path = drafts / secrets.token_hex(12)
        self._version: _Version | None = None
        self.size = 0
        """How many bytes are in hand."""
        with suppress(OSError, msgspec.MsgspecError):
            # Renamed while in use, so that two builds never add to one file.
            self._shelf.replace(self._path)
            with self._path.open("rb") as file:
                line = file.readline()
            self._version = msgspec.json.decode(line, type=_Version)
            self.size = self._path.stat().st_size - len(line)

    def close(self) -> None:
        """Leave what is unfinished for the next run."""
        if self.size:
            self._path.replace(self._shelf)
        else:
            self.discard()

    def discard(self) -> None:
        """Forget what has come, so that the next request starts at the beginning."""
        self._version, self.size = None, 0
        self._path.unlink(missing_ok=True)

    def headers(self) -> dict[str, str]:
        """What asks for the rest. If the file has changed, the server sends all of it instead."""
        if not (self._version and self.size):
            return {}
        return {"Range": f"bytes={self.size}-", "If-Range": self._version.validator, "Accept-Encoding": "identity"}

    def whole(self, response: httpx.Response, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """The file from its first byte, given a reply of status 200 or 206 and that reply's content."""
        if response.status_code == 200:
            self._start(response)
        elif not self._is_continued_by(response):
            self.discard()
            raise BusyError("it sent a part of the file that does not follow what came before.")
        if self._version is None:
            yield from chunks
            return
        with self._path.open("ab") as file:
            for chunk in chunks:
                self.size += file.write(chunk)
        if self.size != self._version.length:
            raise BusyError(f"it sent {self.size:,} of {self._version.length:,} bytes.")
        with self._path.open("rb") as file:
            file.readline()
            yield from chunks_of(file)
        self.discard()

    def _start(self, response: httpx.Response) -> None:
        self.discard()
        length = response.headers.get("content-length", "")
        if response.headers.get("accept-ranges") == "bytes" and length.isdigit():
            self._version = _version_of(response, int(length))
        if self._version:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.write_bytes(msgspec.json.encode(self._version) + b"\n")

    def _is_continued_by(self, response: httpx.Response) -> bool:
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("content-range", ""))
        if not (span and self._version) or int(span[1]) != self.size:
            return False
        return _version_of(response, int(span[2])) == self._version


def _version_of(response: httpx.Response, length: int) -> _Version | None:
    """None where two replies need not have the same bytes: a weak ETag, or content compressed on the way."""
    validator = response.headers.get("etag") or response.headers.get("last-modified")
    if not validator or not validator.isascii() or validator.startswith("W/") or encodings_of(response):
        return None
    return _Version(version_of(response.url.host, response.url.path), validator, length)
