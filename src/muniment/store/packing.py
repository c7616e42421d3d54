"""Packing with zstd: whole, or as a patch on other content, as `zstd --patch-from` makes one."""

import sys
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from muniment.support.work import THREADS

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CHUNK = 4 << 20
Base = zstd.ZstdDict
"""The content that a patch is made on."""
PackingError = zstd.ZstdError
_Option = zstd.CompressionParameter
# A hash table that fits the processor's first cache nearly doubles the speed, for 2% more bytes.
_QUICK: dict[int, int] = {_Option.compression_level: 1, _Option.hash_log: 12}
_LONGEST_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 30}
_PACKED_CHUNK = 128 << 10
_SHORTEST_BASE, _SHORTEST_WINDOW = 8, 1 << 10


def base_of(chunks: Iterable[bytes]) -> Base:
    """Content, held in memory. Raises PackingError if it is too short for zstd."""
    content = bytearray()
    for chunk in chunks:
        content += chunk
    if len(content) < _SHORTEST_BASE:
        raise PackingError("its base is too short")
    return Base(content, is_raw=True)


def packed(chunks: Iterable[bytes], *, in_threads: bool = False) -> Iterator[bytes]:
    """One zstd frame of the content."""
    _, most_threads = _Option.nb_workers.bounds()
    threads = min(THREADS, most_threads) if in_threads else 0
    return _frame(zstd.ZstdCompressor(options={**_QUICK, _Option.nb_workers: threads}), chunks)


def patch(chunks: Iterable[bytes], size: int, base: Base) -> Iterator[bytes]:
    """One zstd frame that gives the content to whoever has the base. Raises PackingError if `size` is not its size."""
    window = max(size, len(base), _SHORTEST_WINDOW).bit_length()
    options = {**_QUICK, _Option.enable_long_distance_matching: 1, _Option.window_log: window}
    packer = zstd.ZstdCompressor(options=options, zstd_dict=base.as_prefix)
    packer.set_pledged_input_size(size)
    return _frame(packer, chunks)


def _frame(packer: zstd.ZstdCompressor, chunks: Iterable[bytes]) -> Iterator[bytes]:
    yield from map(packer.compress, chunks)
    yield packer.flush()


def size_of(patch: bytes) -> int:
    """The size of the content that a patch gives. Raises PackingError if it is no patch."""
    return zstd.get_frame_info(patch).decompressed_size or 0


def unpacked(file: BinaryIO, base: Base | None = None) -> Iterator[bytes]:
    """The content of the frame with which a file begins. Raises PackingError if it is not a whole frame."""
    unpacker = zstd.ZstdDecompressor(base.as_prefix if base else None, _LONGEST_WINDOW)
    while not unpacker.eof:
        data = b""
        if unpacker.needs_input and not (data := file.read(_PACKED_CHUNK)):
            raise PackingError("it is cut short")
        if chunk := unpacker.decompress(data, CHUNK):
            yield chunk
