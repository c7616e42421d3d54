"""A blob that is kept as a *delta*: a patch on another blob, its *base*. docs/deltas.md describes the format.

A whole blob and the deltas that rest on it are a *family*. The whole one is generation 0, and each successor has the
next number. Write that number in radix 4 and clear its last digit that is not 0, and you have the generation of its
base: 21, 22 and 23 are patches on 20, that one on 16, and that one on 0. Subversion's skip-deltas do the same in radix
2, which saves a few more bytes, but makes chains twice as long.
"""

import io
import re
import struct
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

from muniment.store.packing import Base, PackingError, packed, patch

SUFFIX = ".patch"
SMALLEST = 4 << 10
"""A file takes a block of the disk however small it is."""
LARGEST = 512 << 20
"""Making or reading a delta takes memory of about three times its content."""
RADIX = 4
LONGEST_CHAIN = 3
FAMILY = RADIX**LONGEST_CHAIN

_SAMPLE = 256 << 10
_NOTE = re.compile(rb"\n(sha256:[0-9a-f]{64}) ([0-9]{2})\n")
_NOTE_SIZE = 76
_SKIPPABLE_FRAME = struct.pack("<II", 0x184D2A50, _NOTE_SIZE)


class StoredBlob(NamedTuple):
    """A blob as it is kept. One that is whole has no base."""

    address: str
    key: str
    base: str | None = None
    generation: int = 0


def ending(base: str, generation: int) -> bytes:
    """What follows a delta's patch: a line of text, in a frame that zstd passes over."""
    return _SKIPPABLE_FRAME + f"\n{base} {generation:02d}\n".encode()


def read_ending(file: BinaryIO) -> tuple[str, int]:
    """A delta's base and generation. Raises PackingError if it has no ending."""
    file.seek(max(file.seek(0, io.SEEK_END) - _NOTE_SIZE, 0))
    if not (note := _NOTE.fullmatch(file.read())):
        raise PackingError("it names no base")
    return note[1].decode(), int(note[2])


def next_in_family(chain: Sequence[StoredBlob]) -> tuple[int, Sequence[StoredBlob]]:
    """The generation that follows a chain's first blob, and the chain of its base, which is empty if it has none."""
    if not chain:
        return 0, ()
    generation = chain[0].generation + 1
    step = RADIX
    while generation % step == 0:
        step *= RADIX
    wanted = generation - generation % step
    # A purge may have made one of them whole, so that the wanted one is no longer among them.
    nearest = next(index for index, link in enumerate(chain) if link.generation <= wanted)
    if generation >= FAMILY or len(chain) - nearest > LONGEST_CHAIN:
        return 0, ()
    return generation, chain[nearest:]


def suits(size: int) -> bool:
    """Whether content of this size may be a delta or a base."""
    return SMALLEST <= size <= LARGEST


def sample_of(file: BinaryIO, size: int) -> bytes:
    """A piece from near a file's start. It is not the very start, where a feed may put what is new."""
    file.seek(size // 16)
    return file.read(_SAMPLE)


def most_worth_keeping(sample: bytes, size: int) -> int:
    """The size above which a delta does not pay for its dependence: half of what the content would take whole."""
    packed_sample = sum(map(len, packed([sample])))
    return packed_sample * size // max(len(sample), 1) // 2


def is_mostly_in(sample: bytes, base: Base) -> bool:
    """Whether a delta of just the sample would be worth keeping."""
    return sum(map(len, patch([sample], len(sample), base))) <= most_worth_keeping(sample, len(sample))
