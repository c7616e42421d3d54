"""The Merkle tree of RFC 6962. No I/O. Each `prove_` has its `check_`."""

import hashlib
from collections.abc import Callable, Sequence

Subtree = Callable[[int, int], bytes]
"""The root of the leaves from a start up to an end, for any range that is a node of the tree."""


def leaf_hash(data: bytes) -> bytes:
    """The hash of a leaf's bytes."""
    return hashlib.sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    """The hash of a node, from those of its children."""
    return hashlib.sha256(b"\x01" + left + right).digest()


def grow(peaks: Sequence[bytes], size: int, leaf: bytes) -> list[bytes]:
    """Add a leaf to a tree of `size` leaves, given as the roots of its perfect subtrees from left to right."""
    grown = list(peaks)
    while size & 1:
        leaf = node_hash(grown.pop(), leaf)
        size >>= 1
    return [*grown, leaf]


def root_of_peaks(peaks: Sequence[bytes]) -> bytes:
    """The root of a tree, from the roots of its complete subtrees, largest first."""
    if not peaks:
        return hashlib.sha256().digest()
    if len(peaks) == 1:
        return peaks[0]
    return node_hash(peaks[0], root_of_peaks(peaks[1:]))


def root(leaves: Sequence[bytes]) -> bytes:
    """The root of the tree with these leaf hashes."""
    peaks: list[bytes] = []
    for size, leaf in enumerate(leaves):
        peaks = grow(peaks, size, leaf)
    return root_of_peaks(peaks)


def _split(size: int) -> int:
    return 1 << (size - 1).bit_length() - 1


def subtrees(leaves: Sequence[bytes]) -> Subtree:
    """A way to hash any range of these leaves, for the proofs."""
    return lambda start, end: root(leaves[start:end])


def prove_inclusion(subtree: Subtree, index: int, size: int, start: int = 0) -> list[bytes]:
    """The hashes that lead from the leaf at an index to the root of a tree of this size."""
    if size - start == 1:
        return []
    middle = start + _split(size - start)
    if index < middle:
        return [*prove_inclusion(subtree, index, middle, start), subtree(middle, size)]
    return [*prove_inclusion(subtree, index, size, middle), subtree(start, middle)]


def check_inclusion(leaf: bytes, index: int, size: int, proof: Sequence[bytes], expected: bytes) -> bool:
    """Whether a proof leads from a leaf's hash, at its index, to the expected root."""
    if not 0 <= index < size or len(leaf) != hashlib.sha256().digest_size:
        return False
    sides = _sides(index, size - 1)
    if len(sides) != len(proof):
        return False
    for on_left, sibling in zip(sides, proof, strict=True):
        leaf = node_hash(sibling, leaf) if on_left else node_hash(leaf, sibling)
    return leaf == expected


def prove_consistency(subtree: Subtree, old_size: int, size: int, start: int = 0) -> list[bytes]:
    """The hashes that show that a tree begins with its first `old_size` leaves."""
    if old_size == size:
        return [subtree(start, size)] if start else []
    middle = start + _split(size - start)
    if old_size <= middle:
        return [*prove_consistency(subtree, old_size, middle, start), subtree(middle, size)]
    return [*prove_consistency(subtree, old_size, size, middle), subtree(start, middle)]


def check_consistency(old_size: int, size: int, proof: Sequence[bytes], old_root: bytes, new_root: bytes) -> bool:
    """Whether a proof shows that the new tree begins with the old one."""
    if not 0 < old_size <= size:
        return False
    if old_size == size:
        return not proof and old_root == new_root
    path = [old_root, *proof] if old_size.bit_count() == 1 else list(proof)
    shared = (old_size & -old_size).bit_length() - 1
    sides = _sides((old_size - 1) >> shared, (size - 1) >> shared)
    if len(path) != len(sides) + 1:
        return False
    old = new = path[0]
    for on_left, sibling in zip(sides, path[1:], strict=True):
        if on_left:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
        else:
            new = node_hash(new, sibling)
    return old == old_root and new == new_root


def _sides(node: int, last: int) -> list[bool]:
    """For each sibling on the way from a node to the root, whether it stands on the left."""
    sides = []
    while last:
        if node & 1 or node < last:
            sides.append(bool(node & 1))
        node, last = node >> 1, last >> 1
    return sides
