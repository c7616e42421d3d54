"""Sets of whole numbers, as the ascending edges of their intervals: start, end, start, end. Ends are exclusive.

A set costs what its outline does, not its area. Tiles are numbered along a Morton curve, so a quadkey is an interval.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
NOTHING: Numbers = np.empty(0, np.int64)
_SPREADS = [
    (16, 0x0000FFFF0000FFFF),
    (8, 0x00FF00FF00FF00FF),
    (4, 0x0F0F0F0F0F0F0F0F),
    (2, 0x3333333333333333),
    (1, 0x5555555555555555),
]


def of_ranges(starts: Numbers, ends: Numbers) -> Numbers:
    """The set of the numbers in these ranges, which may overlap and come in any order."""
    if not len(starts):
        return NOTHING
    order = np.argsort(starts, kind="stable")
    starts, reach = starts[order], np.maximum.accumulate(ends[order])
    first = np.concatenate([[True], starts[1:] > reach[:-1]])
    return np.column_stack([starts[first], reach[np.concatenate([first[1:], [True]])]]).ravel()


def size(edges: Numbers) -> int:
    """How many numbers the set has."""
    return int((edges[1::2] - edges[::2]).sum())


def contains(edges: Numbers, numbers: Any) -> Any:
    """Whether the set has a number, or each of an array's."""
    return edges.searchsorted(numbers, side="right") % 2 == 1


def union(sets: Sequence[Numbers]) -> Numbers:
    """The numbers that are in any of the sets."""
    edges = np.concatenate([NOTHING, *sets])
    return of_ranges(edges[::2], edges[1::2])


def combine(one: Numbers, other: Numbers, keep: Callable[[Any, Any], Any]) -> Numbers:
    """The numbers for which `keep(is in one, is in other)` is true."""
    edges = merged(one, other)
    inside = keep(contains(one, edges), contains(other, edges))
    return np.extract(np.diff(inside, prepend=False), edges)


def merged(one: Numbers, other: Numbers) -> Numbers:
    """The edges of both, in order and without repeats."""
    both = np.sort(np.concatenate([one, other]), kind="stable")
    return np.extract(np.diff(both, prepend=-1), both)


def members(edges: Numbers, most: int = 1 << 20) -> Iterator[Numbers]:
    """Every number, in pieces of bounded size."""
    lengths = edges[1::2] - edges[::2]
    before = np.cumsum(lengths) - lengths
    total = int(lengths.sum())
    for start in range(0, total, most):
        ranks = np.arange(start, min(start + most, total))
        within = before.searchsorted(ranks, side="right") - 1
        yield edges[::2][within] + ranks - before[within]


def blocks(edges: Numbers) -> tuple[Numbers, Numbers]:
    """The fewest aligned blocks of 4ⁿ numbers that make up the set, in order: their starts, and each n."""
    starts, ends = edges[::2].copy(), edges[1::2].copy()
    found = [(NOTHING, NOTHING)]
    level = 0
    while len(starts):
        step = 1 << 2 * level
        for _ in range(3):
            loose = (starts & 3 * step != 0) & (starts < ends)
            found.append((starts[loose], np.full(loose.sum(), level)))
            starts[loose] += step
            loose = (ends & 3 * step != 0) & (starts < ends)
            ends[loose] -= step
            found.append((ends[loose], np.full(loose.sum(), level)))
        left = starts < ends
        starts, ends = starts[left], ends[left]
        level += 1
    first, levels = (np.concatenate(column) for column in zip(*found, strict=True))
    order = np.argsort(first)
    return first[order], levels[order]


def interleave(x: Any, y: Any) -> Any:
    """The Morton code, whose digits in base 4 are the quadkey."""
    for shift, mask in _SPREADS:
        x, y = (x | x << shift) & mask, (y | y << shift) & mask
    return x | y << 1


def separate(code: Any) -> tuple[Any, Any]:
    """The column and row of a Morton code."""
    masks = [0xFFFFFFFF, *(mask for _, mask in _SPREADS)]
    x, y = code & masks[-1], code >> 1 & masks[-1]
    for step in reversed(range(len(_SPREADS))):
        shift, mask = _SPREADS[step][0], masks[step]
        x, y = (x | x >> shift) & mask, (y | y >> shift) & mask
    return x, y
