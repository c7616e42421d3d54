"""Tilesets as a map shows them: which there are, where they lie, and which run made each tile in view."""

from collections import Counter
from itertools import islice

import numpy as np

from muniment.model.tiles import GeoJSON, TileRunInfo, Tileset
from muniment.store import Store
from muniment.tiles import intervals
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.grid import Bounds
from muniment.tiles.index import TileIndex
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
    """The tiles in a box, as GeoJSON. Each feature has the position of its `run`, and whether it is `stale`."""
    grid, painting = index.grid, index.zooms[zoom]
    visible = TileCoverage(grid, boxes=grid.boxes(bounds, zoom))[zoom]
    if not len(visible):
        return {"type": "FeatureCollection", "features": [], "truncated": False}
    first, last = painting.edges.searchsorted(visible[[0, -1]], side="right")
    near = painting._replace(edges=painting.edges[first:last], runs=painting.runs[first : last + 1])
    singly = intervals.size(visible) <= _SINGLY
    features: list[GeoJSON] = []
    for run in np.unique(near.runs[near.runs > 0]).tolist():
        own = near.where(near.runs == run)
        if near.runs[0] == run:  # it begins before the visible tiles do
            own = np.insert(own, 0, visible[0])
        if len(own) % 2:  # it goes on beyond them
            own = np.append(own, visible[-1])
        own = intervals.combine(own, visible, np.logical_and)
        for is_stale, keep in ((False, np.greater), (True, np.logical_and)):
            part = intervals.combine(own, stale[zoom], keep)
            found = TileCoverage(grid, {zoom: part}).features(singly=singly, run=run, stale=is_stale)
            features += islice(found, MOST_FEATURES + 1 - len(features))
        if len(features) > MOST_FEATURES:
            break
    return {"type": "FeatureCollection", "features": features, "truncated": len(features) > MOST_FEATURES}
