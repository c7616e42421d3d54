"""Rolling a coverage up to the fewest quadkey prefixes whose extra tiles fit a budget, at each zoom.

It is a knapsack on a tree, solved exactly. For each node, `costs[n]` is the fewest extra tiles that save at least n
prefixes below it; a node's options are those of its children together, or to become one prefix itself.
"""

from bisect import bisect_left
from collections.abc import Iterator
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from muniment.support.errors import InputError
from muniment.tiles import intervals
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.intervals import Numbers

MAX_PREFIXES = 500_000
_FREE = np.zeros(1, np.int64)


def rolled_up(coverage: TileCoverage, budget: float) -> TileCoverage:
    """The coverage with the fewest prefixes that adds at most the share `budget` of extra tiles."""
    if not 0 <= budget <= 100:
        raise InputError(f"{budget} is not a budget.", "Give the share of extra tiles, as 0.06 for 6%.")
    if not coverage.grid.quadtree:
        raise InputError("That grid is not a quadtree, so it has no prefixes to roll up to.", "Leave out the budget.")
    share = Fraction(str(budget))
    return TileCoverage(
        coverage.grid, {zoom: _roll(coverage[zoom], int(share * size)) for zoom, size in coverage.counts.items()}
    )


class _Node(NamedTuple):
    costs: Numbers
    parts: tuple["_Node", "_Node"] | None = None
    whole: tuple[int, int, int] | None = None
    """If it can become one prefix: its interval, and what that costs."""


_FIXED = _Node(_FREE)


def _roll(edges: Numbers, allowed: int) -> Numbers:
    starts, levels = (column.tolist() for column in intervals.blocks(edges))
    if len(starts) > MAX_PREFIXES:
        raise InputError(
            f"It has over {MAX_PREFIXES:,} separate squares at one zoom, which is the limit for a roll-up.",
            "Record it exactly.",
        )
    before = [0, *accumulate(4**level for level in levels)]

    def solve(first: int, end: int) -> _Node:
        if end - first == 1:
            return _FIXED
        bits = (starts[first] ^ starts[end - 1]).bit_length()
        middle = bisect_left(starts, starts[end - 1] >> bits - 1 << bits - 1, first, end)
        parts = solve(first, middle), solve(middle, end)
        costs = _together(parts[0].costs, parts[1].costs, allowed)
        span = 1 << bits + bits % 2
        # Half of a square is offered as the whole square too. That saves less than its parent does, at no less cost.
        extra = span - (before[end] - before[first])
        start = starts[first] // span * span
        if extra > allowed and len(costs) == 1:
            return _FIXED
        if extra > allowed:
            return _Node(costs, parts)
        own = np.full(end - first, extra)
        own[: len(costs)] = np.minimum(costs, extra)
        return _Node(own, parts, (start, start + span, extra))

    root = solve(0, len(starts))
    return intervals.union([edges, np.array(list(_chosen(root, len(root.costs) - 1)), np.int64).ravel()])


def _together(one: Numbers, other: Numbers, allowed: int) -> Numbers:
    short, long = sorted((one, other), key=len)
    if len(short) == 1:
        return long
    costs = np.full(len(short) + len(long) - 1, allowed + 1)
    for saved, cost in enumerate(short.tolist()):
        window = costs[saved : saved + len(long)]
        np.minimum(window, long + cost, out=window)
    return costs[: costs.searchsorted(allowed, side="right")]


def _chosen(node: _Node, saved: int) -> Iterator[tuple[int, int]]:
    if saved and node.whole and node.whole[2] == node.costs[saved]:
        yield node.whole[:2]
    elif saved and node.parts:
        one, other = node.parts
        shares = np.arange(max(0, saved - len(other.costs) + 1), min(saved, len(one.costs) - 1) + 1)
        share = int(shares[np.argmin(one.costs[shares] + other.costs[saved - shares])])
        yield from _chosen(one, share)
        yield from _chosen(other, saved - share)
