"""A reply's content, with its Content-Encoding undone.

httpx would do this, but it stops after the first member of a gzip stream, and takes one that is cut short for whole.
"""

import gzip
import io
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import Any

import httpx

from muniment.acquire.failures import BusyError, RefusalError

ACCEPTED = "gzip"
_CHUNK = 1 << 20
_NEVER_ASKED_FOR = ("br", "zstd", "compress")


def encodings_of(response: httpx.Response) -> list[str]:
    """The compressions that were applied, in order. Some servers put a charset in this header, which is left out."""
    names = [name.strip().lower() for name in response.headers.get_list("content-encoding", split_commas=True)]
    return [name for name in names if name in ("gzip", "x-gzip", "deflate", *_NEVER_ASKED_FOR)]


def content_of(response: httpx.Response) -> Iterator[bytes]:
    """The content, in pieces of bounded size. Raises BusyError if it is cut short or damaged."""
    chunks = response.iter_raw()
    for name in reversed(encodings_of(response)):
        if name in _NEVER_ASKED_FOR:
            problem = f"its reply is compressed with {name}, which was not asked for."
            raise RefusalError(problem, "Download the file and use `path`.")
        chunks = _inflate(chunks) if name == "deflate" else _gunzip(chunks)
    try:
        yield from chunks
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise BusyError(f"its compressed reply is cut short or damaged: {error}.") from None


def _gunzip(chunks: Iterator[bytes]) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=io.BufferedReader(_Stream(chunks))) as file:
        while piece := file.read1(_CHUNK):
            yield piece


def _inflate(chunks: Iterator[bytes]) -> Iterator[bytes]:
    start = next(chunks, b"\0")
    # The standard asks for zlib's wrapper, whose first byte names the method 8. Some servers leave it out.
    unpacker = zlib.decompressobj(zlib.MAX_WBITS if start[0] & 0x0F == 8 else -zlib.MAX_WBITS)
    for chunk in chain([start], chunks):
        while chunk and not unpacker.eof:
            yield unpacker.decompress(chunk, _CHUNK)
            chunk = unpacker.unconsumed_tail
        if chunk or unpacker.unused_data:
            raise zlib.error("more bytes follow the end of the stream")
    yield unpacker.flush()
    if not unpacker.eof:
        raise EOFError("the stream has no end")


class _Stream(io.RawIOBase):
    """Chunks, as the file that `gzip` wants."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._left = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._left:
            self._left = memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size
