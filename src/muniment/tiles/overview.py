"""Tilesets as a map shows them: which there are, where they lie, and which run made each tile in view."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from muniment.model.tiles import WEB_MERCATOR, GeoJSON, TileRunInfo, Tileset
from muniment.store import Store
from muniment.tiles import intervals
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.grid import Bounds, Grid
from muniment.tiles.index import TileIndex
from muniment.tiles.intervals import Numbers
from muniment.tiles.runs import Entered, runs_of

MOST_FEATURES, _SINGLY = 20_000, 2_000


def tilesets(store: Store) -> list[Tileset]:
    """Every tileset with its latest run, newest first."""
    last: dict[str, Entered] = {}
    runs: Counter[str] = Counter()
    for entered in runs_of(store):
        last.setdefault(entered.made.making.tileset, entered)
        runs[entered.made.making.tileset] += 1
    return [
        Tileset(name, runs[name], TileRunInfo(**one.about), one.made.drawn.path if one.made.drawn else None)
        for name, one in last.items()
    ]


def extent(index: TileIndex, zoom: int) -> Bounds:
    """The box, in degrees, around the tiles that were made at a zoom."""
    grid, painting = index.grid, index.zooms[zoom]
    edges = painting.where(painting.runs > 0)
    if grid.quadtree:
        starts, levels = intervals.blocks(edges)
        x, y = grid.place(zoom, np.concatenate([starts, starts + (1 << 2 * levels) - 1]))
    else:
        x, y = grid.place(zoom, np.concatenate([edges[::2], edges[1::2] - 1]))
    corners = [*grid.outline(zoom, int(x.min()), int(y.min())), *grid.outline(zoom, int(x.max()), int(y.max()))]
    (west, south), (east, north) = np.min(corners, axis=0).tolist(), np.max(corners, axis=0).tolist()
    return west, south, east, north


def in_view(index: TileIndex, stale: TileCoverage, zoom: int, bounds: Bounds) -> GeoJSON:
    """The tiles in a box, as GeoJSON. Each feature has the position of its `run`, and whether it is `stale`.

    Where they are too many to draw, the answer is `coarse`: a feature is then a larger square that has some such tile.
    """
    grid = index.grid
    visible = TileCoverage(grid, boxes=grid.boxes(bounds, zoom))[zoom]
    parts = list(_parts(index, stale, zoom, visible))
    singly = intervals.size(visible) <= _SINGLY
    drawn_at = zoom
    while not singly and _count_features(grid, parts) > _most_drawn(grid) and _halves(grid, drawn_at):
        parts = [part._replace(edges=_parents(grid, drawn_at, part.edges)) for part in parts]
        drawn_at -= 1
    found = (
        TileCoverage(grid, {drawn_at: part.edges}).features(singly=singly, run=part.run, stale=part.stale)
        for part in parts
    )
    features = list(islice(chain.from_iterable(found), MOST_FEATURES + 1))
    return {
        "type": "FeatureCollection",
        "features": features,
        "truncated": len(features) > MOST_FEATURES,
        "coarse": drawn_at != zoom,
    }


class _Part(NamedTuple):
    run: int
    stale: bool
    edges: Numbers


def _parts(index: TileIndex, stale: TileCoverage, zoom: int, visible: Numbers) -> Iterator[_Part]:
    """The visible tiles of each run: the fresh ones, and then the stale."""
    if not len(visible):
        return
    painting = index.zooms[zoom]
    first, last = painting.edges.searchsorted(visible[[0, -1]], side="right")
    near = painting._replace(edges=painting.edges[first:last], runs=painting.runs[first : last + 1])
    for run in np.unique(near.runs[near.runs > 0]).tolist():
        own = near.where(near.runs == run)
        if near.runs[0] == run:  # it begins before the visible tiles do
            own = np.insert(own, 0, visible[0])
        if len(own) % 2:  # it goes on beyond them
            own = np.append(own, visible[-1])
        own = intervals.combine(own, visible, np.logical_and)
        for is_stale, keep in ((False, np.greater), (True, np.logical_and)):
            edges = intervals.combine(own, stale[zoom], keep)
            if len(edges):
                yield _Part(run, is_stale, edges)


def _most_drawn(grid: Grid) -> int:
    """An outline in another grid must be projected point by point, which is slow."""
    if grid.definition == WEB_MERCATOR:
        return MOST_FEATURES
    return _SINGLY


def _count_features(grid: Grid, parts: Sequence[_Part]) -> int:
    if grid.quadtree:
        return sum(len(intervals.blocks(part.edges)[0]) for part in parts)
    return sum(intervals.size(part.edges) for part in parts)


def _halves(grid: Grid, zoom: int) -> bool:
    """Whether each tile of the zoom above is made of four of this one's."""
    width, height = grid.sizes.get(zoom - 1, (0, 0))
    return grid.sizes[zoom] == (2 * width, 2 * height)


def _parents(grid: Grid, zoom: int, edges: Numbers) -> Numbers:
    """The tiles of the zoom above that hold any of these."""
    if grid.quadtree:
        return intervals.of_ranges(edges[::2] >> 2, ((edges[1::2] - 1) >> 2) + 1)
    row, first, last = np.array(list(TileCoverage(grid, {zoom: edges}).rows(zoom))).T >> 1
    return intervals.of_ranges(grid.code(zoom - 1, first, row), grid.code(zoom - 1, last, row) + 1)
