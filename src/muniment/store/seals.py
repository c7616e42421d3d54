"""Making seals, and opening some of their rows. docs/seals.md is the specification.

Invariant: a seed never leaves this module. What it hands out is the salts of the rows that were asked for, and hashes.
"""

import hashlib
import secrets
import struct
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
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
from muniment.support.errors import DamageError, ErasedError
from muniment.support.hashing import digests_of
from muniment.support.work import in_order

POSITION = "(position)"
_CHILDREN = 32
_BLOCK = _CHILDREN**2
_HASH = _SEED = 32
_SALT = 16
_OPENED_BLOCK = struct.Struct(">III")
"""Of a block that has lost its seed: its group, its number, and how many of its rows are erased."""
_KEPT_LEAF = struct.Struct(f">I{_HASH}s")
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
    return Seal(sealable.step(groups), blobs.put_json(header), blobs.put(_secrets(seeds, nodes, [{} for _ in groups])))


def _secrets(
    seeds: Sequence[Sequence[bytes]], nodes: Sequence[Sequence[bytes]], erased: Sequence[Mapping[int, bytes]]
) -> bytes:
    """A block with an erased row has all of its other salts in place of its seed."""
    kept, opened = bytearray(), bytearray()
    for group, own in enumerate(seeds):
        leaves: dict[int, list[bytes]] = {}
        for index, leaf in sorted(erased[group].items()):
            leaves.setdefault(index // _BLOCK, []).append(_KEPT_LEAF.pack(index, leaf))
        for block, (seed, node) in enumerate(zip(own, nodes[group], strict=True)):
            if block in leaves:
                opened += _OPENED_BLOCK.pack(group, block, len(leaves[block])) + seed + b"".join(leaves[block])
                seed = bytes(_SEED)
            kept += seed + node
    return bytes(kept + opened)


class StoredSeal:
    """A seal with the rows that it is of. Raises DamageError if one of its blobs is missing or altered."""

    def __init__(self, blobs: Blobs, seal: Seal, sealable: Sealable) -> None:
        self.header = blobs.get_json(seal.address, SealHeader)
        self._address = seal.address
        self._sealable = sealable
        self._seeds: list[list[bytes]] = []
        """For each group and block, its seed. Once a row of it is erased, all of its salts instead."""
        self._nodes: list[list[bytes]] = []
        self._erased: list[dict[int, bytes]] = [{} for _ in self.header.groups]
        """For each group, the leaf of each erased row by its index."""
        kept = blobs.get(seal.secrets)
        size = len(range(0, self.header.rows, _BLOCK)) * (_SEED + _HASH)
        end = size * len(self.header.groups)
        for own in _cut(kept[:end], size):
            pairs = _cut(own, _SEED + _HASH)
            self._seeds.append([pair[:_SEED] for pair in pairs])
            self._nodes.append([pair[_SEED:] for pair in pairs])
        while end < len(kept):
            group, block, count = _OPENED_BLOCK.unpack_from(kept, end)
            salts = end + _OPENED_BLOCK.size
            leaves = salts + _BLOCK * _SALT
            end = leaves + count * _KEPT_LEAF.size
            self._seeds[group][block] = kept[salts:leaves]
            self._erased[group].update(_KEPT_LEAF.iter_unpack(kept[leaves:end]))

    def secrets_without(self, lost: Mapping[str, Collection[int]]) -> bytes | None:
        """Its secrets once these cells, given as positions by column, are erased. None if it has no such salt."""
        has_changed = False
        for group, columns in enumerate(self.header.columns):
            wanted = pa.array(sorted({position for name in columns for position in lost.get(name, ())}), pa.int64())
            for part, start in enumerate(self._sealable.starts if len(wanted) else ()):
                found = pc.indices_nonzero(pc.is_in(whole(self._sealable.read(part, [POSITION])[POSITION]), wanted))
                rows = [row for row in found.to_pylist() if start + row not in self._erased[group]]
                if rows:
                    cells = self._sealable.read(part, [POSITION, *columns]).take(rows)
                    self._erase(group, [start + row for row in rows], cells)
                    has_changed = True
        return _secrets(self._seeds, self._nodes, self._erased) if has_changed else None

    def _erase(self, group: int, indexes: Sequence[int], rows: pa.Table) -> None:
        seeds, salts = self._seeds[group], []
        for index in indexes:
            block, row = divmod(index, _BLOCK)
            stream, at = _salts_of_block(seeds[block]), row * _SALT
            salts.append(stream[at : at + _SALT])
            seeds[block] = stream[:at] + bytes(_SALT) + stream[at + _SALT :]
        leaves = _leaves(rows, self.header.groups[group].columns, pa.array(salts, pa.binary(_SALT)))
        self._erased[group].update(zip(indexes, _cut(leaves, _HASH), strict=True))

    def can_open(self, column: str, positions: Collection[int]) -> bool:
        """Whether these rows still have their salts in the group of a column."""
        erased = next(self._erased[group] for group, own in enumerate(self.header.columns) if column in own)
        return not erased or erased.keys().isdisjoint(self._indexes(positions))

    def is_of_its_rows(self) -> bool:
        """Whether all of the rows lead to its roots."""
        if self._sealable.rows != self.header.rows:
            return False
        nodes = _block_nodes(self._sealable, self.header.columns, self._seeds, self._erased)
        roots = [_levels(own)[-1][0].hex() for own in nodes]
        return nodes == self._nodes and roots == [group.root for group in self.header.groups]

    def open(self, group: int, positions: Collection[int]) -> Iterator[OpenedRow | SealPath]:
        """One group's cells of the rows at these positions, and then their path."""
        sealable, seeds, columns = self._sealable, self._seeds[group], self.header.groups[group].columns
        indexes = self._indexes(positions)
        if not self._erased[group].keys().isdisjoint(indexes):
            raise ErasedError(f"Cells of {self.header.subject.of} that this would prove have been erased.")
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
            leaves[first * _HASH : end * _HASH] = _with_kept(_leaves(rows, columns, salts), first, self._erased[group])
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


def _block_nodes(
    sealable: Sealable, groups: Groups, seeds: Sequence[Sequence[bytes]], erased: Sequence[Mapping[int, bytes]] = ()
) -> list[list[bytes]]:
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
            if erased:
                leaves = _with_kept(leaves, starts[part], erased[group])
            blocks = _cut(left_over[group] + leaves, _BLOCK * _HASH)
            goes_on = part < len(starts) - 1 and len(blocks[-1]) < _BLOCK * _HASH
            left_over[group] = blocks.pop() if goes_on else b""
            nodes[group] += [_parents(_parents(block)) for block in blocks]
    return nodes


def _salts(seeds: Sequence[bytes], start: int, end: int) -> pa.Array:
    """The salts of the rows from one index up to another."""
    first, last = start // _BLOCK, (end - 1) // _BLOCK
    stream = b"".join(map(_salts_of_block, seeds[first : last + 1]))
    salts = pa.Array.from_buffers(pa.binary(_SALT), len(stream) // _SALT, [None, pa.py_buffer(stream)])
    return salts.slice(start - first * _BLOCK, end - start)


def _salts_of_block(seed: bytes) -> bytes:
    if len(seed) > _SEED:  # it is the salts already
        return seed
    return Cipher(AES(seed), CTR(bytes(_SALT))).encryptor().update(bytes(_BLOCK * _SALT))


def _with_kept(leaves: bytes, first: int, erased: Mapping[int, bytes]) -> bytes:
    """The leaves from the index `first` on, with the one that was kept for each erased row."""
    if not erased:
        return leaves
    mended = bytearray(leaves)
    for index, leaf in erased.items():
        at = (index - first) * _HASH
        if 0 <= at < len(leaves):
            mended[at : at + _HASH] = leaf
    return bytes(mended)


def _leaves(rows: pa.Table, columns: Sequence[str], salts: pa.Array) -> bytes:
    """The leaf of each row, end to end."""
    items = [salts, rows[POSITION].cast(pa.string()), *(rows[name] for name in columns)]
    binary = pa.record_batch([whole(item).cast(pa.binary()) for item in items], [""] * len(items))
    pieces = []
    for start in range(0, len(rows), _JOINED):
        cells = binary.slice(start, _JOINED).columns
        pieces.append(digests_of(pc.binary_join_element_wise(b"", *cells, b"\xff", null_handling="replace")))
    return b"".join(pieces)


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
