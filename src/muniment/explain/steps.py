"""Cutting ordered values into a few classes, for a map's legend."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]


def steps_of(counts: Counts, classes: int) -> Counts:
    """The class of each value, from how many entities have it. The values come in order.

    There are as many classes as are asked for, if there are that many values. A value that over a third of the
    entities have gets a class of its own, and the others are shared out about evenly.
    """
    if len(counts) <= classes:
        return np.arange(len(counts))
    common = np.flatnonzero(counts * 3 > counts.sum())
    edges = sorted({0, len(counts), *common.tolist(), *(common + 1).tolist()})
    stretches = [counts[start:end] for start, end in pairwise(edges)]
    allowed = [1] * len(stretches)
    for _ in range(classes - len(stretches)):
        divisible = [n for n, stretch in enumerate(stretches) if allowed[n] < len(stretch)]
        allowed[max(divisible, key=lambda n: stretches[n].sum() / allowed[n])] += 1
    sizes = [size for stretch, own in zip(stretches, allowed, strict=True) for size in _even_sizes(stretch, own)]
    return np.repeat(np.arange(len(sizes)), sizes)


def _even_sizes(counts: Counts, classes: int) -> list[int]:
    """How many values go in each class. Each takes its share of the entities that are left, and at least one value."""
    sizes = []
    for left in range(classes, 1, -1):
        taken = np.cumsum(counts[: len(counts) - left + 1])
        sizes.append(int(np.abs(taken - counts.sum() / left).argmin()) + 1)
        counts = counts[sizes[-1] :]
    return [*sizes, len(counts)]
