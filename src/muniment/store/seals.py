"""Making seals, and opening some of their rows. docs/seals.md is the specification.

Invariant: a seed never leaves this module. What it hands out is the salts of the rows that were asked for, and hashes.
"""

import hashlib
import secrets
from binascii import unhexlify
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.ciphers.modes import CTR

from muniment.model.canonical import version_of
from muniment.model.seals import Groups, OpenedRow, Seal, SealGroup, SealHeader, SealPath, SealSubject
from muniment.store.blobs import Blobs
from muniment.support.columns import whole
from muniment.support.engine import compute
from muniment.support.errors import DamageError
from muniment.support.work import in_order

POSITION = "(position)"
_CHILDREN = 32
_BLOCK = _CHILDREN**2
_HASH = _SEED = 32
_SALT = 16
_JOINED = 8192
"""So many rows fit the processor's cache, which makes joining their cells a third quicker."""


@dataclass(frozen=True, kw_only=True)
class Sealable:
    """Rows in order of position, which are read a part at a time."""

    subject: SealSubject
    version: str
    """It differs wherever the rows may."""
    sizes: Sequence[int]
    """How many rows each part has."""
    read: Callable[[int, Sequence[str]], pa.Table]
    """Some columns of one part, by the names that a seal gives them. POSITION is one."""

    @classmethod
    def of_table(cls, subject: SealSubject, version: str, table: pa.Table) -> "Sealable":
        """For rows that are all in memory."""
        return cls(subject=subject, version=version, sizes=[len(table)], read=lambda _, names: table.select(names))

    @property
    def rows(self) -> int:
        """How many there are."""
        return sum(self.sizes)

    @property
    def starts(self) -> list[int]:
        """The index of each part's first row."""
        return [0, *accumulate(self.sizes)][:-1]

    def step(self, groups: Groups) -> str:
        """The name of a seal of these rows in these groups."""
        return version_of(self.subject, self.version, groups)


def make_seal(blobs: Blobs, sealable: Sealable, groups: Groups) -> Seal:
    """Seal some rows, of which there must be at least one, with new salts."""
    blocks = len(range(0, sealable.rows, _BLOCK))
    seeds = [[secrets.token_bytes(_SEED) for _ in range(blocks)] for _ in groups]
    nodes = _block_nodes(sealable, groups, seeds)
    roots = [_levels(own)[-1][0].hex() for own in nodes]
    header = SealHeader(sealable.subject, sealable.rows, tuple(map(SealGroup, groups, roots)))
    kept = bytearray()
    for own_seeds, own_nodes in zip(seeds, nodes, strict=True):
        for seed, node in zip(own_seeds, own_nodes, strict=True):
            kept += seed + node
    return Seal(sealable.step(groups), blobs.put_json(header), blobs.put(bytes(kept)))


class StoredSeal:
    """A seal with the rows that it is of. Raises DamageError if one of its blobs is missing or altered."""

    def __init__(self, blobs: Blobs, seal: Seal, sealable: Sealable) -> None:
        self.header = blobs.get_json(seal.address, SealHeader)
        self._address = seal.address
        self._sealable = sealable
        self._seeds: list[list[bytes]] = []
        self._nodes: list[list[bytes]] = []
        kept = blobs.get(seal.secrets)
        for own in _cut(kept, len(kept) // len(self.header.groups)):
            pairs = _cut(own, _SEED + _HASH)
            self._seeds.append([pair[:_SEED] for pair in pairs])
            self._nodes.append([pair[_SEED:] for pair in pairs])

    def is_of_its_rows(self) -> bool:
        """Whether all of the rows lead to its roots."""
        if self._sealable.rows != self.header.rows:
            return False
        nodes = _block_nodes(self._sealable, self.header.columns, self._seeds)
        roots = [_levels(own)[-1][0].hex() for own in nodes]
        return nodes == self._nodes and roots == [group.root for group in self.header.groups]

    def open(self, group: int, positions: Collection[int]) -> Iterator[OpenedRow | SealPath]:
        """One group's cells of the rows at these positions, and then their path."""
        sealable, seeds, columns = self._sealable, self._seeds[group], self.header.groups[group].columns
        indexes = self._indexes(positions)
        blocks = sorted({index // _BLOCK for index in indexes})
        leaves = bytearray(_HASH * sealable.rows)  # only those of these blocks are filled in
        for part, (start, size) in enumerate(zip(sealable.starts, sealable.sizes, strict=True)):
            here = [block for block in blocks if start // _BLOCK <= block <= (start + size - 1) // _BLOCK]
            if not here:
                continue
            first = max(start, here[0] * _BLOCK)
            end = min(start + size, (here[-1] + 1) * _BLOCK)
            rows = sealable.read(part, [POSITION, *columns]).slice(first - start, end - first)
            salts = _salts(seeds, first, end)
            leaves[first * _HASH : end * _HASH] = _leaves(rows, columns, salts)
            for index in indexes:
                if first <= index < end:
                    position, *cells = (column[index - first].as_py() for column in rows.columns)
                    salt = salts[index - first].as_py().hex()
                    yield OpenedRow(group, index, position, salt=salt, cells=tuple(cell or "" for cell in cells))
        yield SealPath(group, tuple(node.hex() for node in self._path(group, indexes, leaves)))

    def _indexes(self, positions: Collection[int]) -> list[int]:
        wanted = pa.array(sorted(positions), pa.int64())
        indexes: list[int] = []
        for part, start in enumerate(self._sealable.starts):
            if len(indexes) < len(wanted):
                own = whole(self._sealable.read(part, [POSITION])[POSITION])
                indexes += [start + row for row in pc.indices_nonzero(pc.is_in(own, wanted)).to_pylist()]
        if len(indexes) != len(wanted):
            raise self._mismatch()
        return indexes

    def _path(self, group: int, indexes: Sequence[int], leaves: bytearray) -> Iterator[bytes]:
        # The two lowest levels are known only inside the blocks that were read.
        lowest: list[dict[int, bytes]] = [{}, {}]
        for block in {index // _BLOCK for index in indexes}:
            own = bytes(leaves[block * _BLOCK * _HASH : (block + 1) * _BLOCK * _HASH])
            parents = _parents(own)
            if _parents(parents) != self._nodes[group][block]:
                raise self._mismatch()
            lowest[0].update(enumerate(_cut(own, _HASH), block * _BLOCK))
            lowest[1].update(enumerate(_cut(parents, _HASH), block * _CHILDREN))
        higher = [dict(enumerate(level)) for level in _levels(self._nodes[group])[:-1]]

        known = set(indexes)
        for level in (*lowest, *higher):
            above = sorted({index // _CHILDREN for index in known})
            for parent in above:
                for child in range(parent * _CHILDREN, (parent + 1) * _CHILDREN):
                    if child in level and child not in known:
                        yield level[child]
            known = set(above)

    def _mismatch(self) -> DamageError:
        problem = f"The stored rows of {self.header.subject.of} are not those that the seal {self._address} is of."
        return DamageError(problem, "Run `muniment replay --all` to see what differs.")


def _block_nodes(sealable: Sealable, groups: Groups, seeds: Sequence[Sequence[bytes]]) -> list[list[bytes]]:
    """For each group, the node above each of its blocks."""
    columns = [POSITION, *(name for group in groups for name in group)]
    starts = sealable.starts

    def leaves_of(part: int) -> list[bytes]:
        rows = sealable.read(part, columns)
        rows = rows.set_column(0, POSITION, rows[POSITION].cast(pa.string()))  # once, for all the groups
        start, end = starts[part], starts[part] + len(rows)
        return [_leaves(rows, group, _salts(own, start, end)) for group, own in zip(groups, seeds, strict=True)]

    nodes: list[list[bytes]] = [[] for _ in groups]
    left_over = [b"" for _ in groups]  # a block may begin in one part and end in the next
    for part, made in enumerate(in_order(leaves_of, range(len(starts)))):
        for group, leaves in enumerate(made):
            blocks = _cut(left_over[group] + leaves, _BLOCK * _HASH)
            goes_on = part < len(starts) - 1 and len(blocks[-1]) < _BLOCK * _HASH
            left_over[group] = blocks.pop() if goes_on else b""
            nodes[group] += [_parents(_parents(block)) for block in blocks]
    return nodes


def _salts(seeds: Sequence[bytes], start: int, end: int) -> pa.Array:
    """The salts of the rows from one index up to another."""
    first, last = start // _BLOCK, (end - 1) // _BLOCK
    ciphers = (Cipher(AES(seed), CTR(bytes(_SALT))) for seed in seeds[first : last + 1])
    zeros = bytes(_BLOCK * _SALT)
    stream = b"".join(cipher.encryptor().update(zeros) for cipher in ciphers)
    salts = pa.Array.from_buffers(pa.binary(_SALT), len(stream) // _SALT, [None, pa.py_buffer(stream)])
    return salts.slice(start - first * _BLOCK, end - start)


def _leaves(rows: pa.Table, columns: Sequence[str], salts: pa.Array) -> bytes:
    """The leaf of each row, end to end."""
    items = [salts, rows[POSITION].cast(pa.string()), *(rows[name] for name in columns)]
    binary = pa.record_batch([whole(item).cast(pa.binary()) for item in items], [""] * len(items))
    pieces = []
    for start in range(0, len(rows), _JOINED):
        cells = binary.slice(start, _JOINED).columns
        pieces.append(pc.binary_join_element_wise(b"", *cells, b"\xff", null_handling="replace"))
    joined = pa.chunked_array(pieces)
    digits = whole(compute({"joined": joined}, "SELECT sha256(joined) FROM given").column(0))
    return unhexlify(digits.buffers()[2][: 2 * _HASH * len(rows)])


def _parents(hashes: bytes) -> bytes:
    """The level above some hashes that are given end to end."""
    size, sha256 = _CHILDREN * _HASH, hashlib.sha256
    return b"".join([sha256(b"\x01" + hashes[at : at + size]).digest() for at in range(0, len(hashes), size)])


def _levels(nodes: list[bytes]) -> list[list[bytes]]:
    """These nodes and each level above them. The last holds only the root."""
    levels = [nodes]
    while len(levels[-1]) > 1:
        levels.append(_cut(_parents(b"".join(levels[-1])), _HASH))
    return levels


def _cut(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]
