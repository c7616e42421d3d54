"""Tiles that are drawn from entities: which tiles a shape touches, and so which ones a change makes stale."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from msgspec.structs import replace

from muniment.explain.diff import find_changes
from muniment.model.tiles import WEB_MERCATOR, Drawing
from muniment.resolve.preferred import preferred_batches
from muniment.resolve.view import StoreView
from muniment.resolve.withheld_columns import as_delivered, without_withheld
from muniment.rules import geometry
from muniment.support.columns import texts, whole
from muniment.support.engine import Database
from muniment.support.sql import literals
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.grid import Tile, grid_of, mercator
from muniment.tiles.intervals import Numbers

BUFFER = 4
"""A tile also holds what lies within so many of its 256 pixels outside it, so that no line shows a seam."""
_MARGIN = BUFFER / 256 + 2 / 4096  # and whatever rounding could move there


def drawn_batches(view: StoreView, drawing: Drawing, fields: Sequence[str]) -> Iterator[pa.Table]:
    """The entities that have a shape, with `id` and `shape` and these fields."""
    for batch in preferred_batches(view, list(dict.fromkeys([drawing.geometry, *fields])), tokens=False):
        batch = batch.filter(without_withheld(view.blobs, batch[f"{drawing.geometry}.value"], None).is_valid())
        own = {
            "id": pc.binary_join_element_wise(batch["jurisdiction"], batch["entity"], "/"),
            "shape": batch[f"{drawing.geometry}.value"],
        }
        for field in fields:
            values = batch[f"{field}.value"]
            own[f"{field}.value"], _ = as_delivered(view.blobs, view.fields[field].type, values, values)
        if len(batch):
            yield pa.table(own)


def withheld_in(view: StoreView, drawing: Drawing) -> str | None:
    """What `Drawn.withheld` would be if it were drawn now."""
    if not view.blobs.mask:
        return None
    return view.blobs.mask.digest(drawing.kind, {drawing.geometry, *drawing.fields})


def touched(shapes: Any, drawing: Drawing) -> Iterator[tuple[int, Numbers, Numbers, Numbers]]:
    """At each zoom, every shape's index with each column and row whose tile, with its buffer, it meets."""
    flat = shapely.transform(shapes, lambda points: np.column_stack(mercator(*points.T)))
    west, _, east, _ = shapely.bounds(flat).T
    # A buffer reaches across the antimeridian, so a shape near it is also on the other side.
    eastern = np.flatnonzero(east >= 1 - _MARGIN)
    western = np.flatnonzero(west <= _MARGIN)
    moved_west = shapely.transform(flat[eastern], partial(np.add, (-1, 0)))
    moved_east = shapely.transform(flat[western], partial(np.add, (1, 0)))
    given = np.concatenate([np.arange(len(flat)), eastern, western])
    flat = np.concatenate([flat, moved_west, moved_east])
    west, north, east, south = shapely.bounds(flat).T
    index = np.arange(len(flat))
    x = y = np.zeros(len(flat), np.int64)
    for zoom in range(drawing.maxzoom + 1):
        side = 1 / (1 << zoom)
        left, right = (x - _MARGIN) * side, (x + 1 + _MARGIN) * side
        top, bottom = (y - _MARGIN) * side, (y + 1 + _MARGIN) * side
        meets = (west[index] <= right) & (east[index] >= left) & (north[index] <= bottom) & (south[index] >= top)
        within = (west[index] >= left) & (east[index] <= right) & (north[index] >= top) & (south[index] <= bottom)
        unsure = meets & ~within
        if unsure.any():
            meets[unsure] = shapely.intersects(
                flat[index[unsure]], shapely.box(left[unsure], top[unsure], right[unsure], bottom[unsure])
            )
        index, x, y = index[meets], x[meets], y[meets]
        if zoom >= drawing.minzoom:
            yield zoom, given[index], x, y
        # On to the four children of each tile that was met.
        index = np.repeat(index, 4)
        x = (2 * x[:, None] + [0, 1, 0, 1]).ravel()
        y = (2 * y[:, None] + [0, 0, 1, 1]).ravel()


def changed_tiles(then: StoreView, now: StoreView, drawing: Drawing) -> tuple[TileCoverage, int]:
    """Those that the old or new shape of a changed entity touches, and how many such entities there are."""
    grid = grid_of(WEB_MERCATOR)
    parts = []
    entities: set[str] = set()
    for own in _shapes_of(_changes(then, now, drawing), then, now, drawing):
        entities.update(own["id"].to_pylist())
        for zoom, _, x, y in touched(geometry.read(whole(own["shape"])), drawing):
            parts.append(TileCoverage.of_tiles(grid, np.column_stack([np.full(len(x), zoom), x, y])))
    if not parts:
        return TileCoverage(grid), 0
    return TileCoverage.union(grid, parts), len(entities)


def changed_in_tile(then: StoreView, now: StoreView, drawing: Drawing, tile: Tile) -> dict[str, list[str]]:
    """The entities that make one tile stale, each with its drawn fields that changed."""
    changes = _changes(then, now, drawing)
    entities = []
    for own in _shapes_of(changes, then, now, drawing):
        for zoom, index, x, y in touched(geometry.read(whole(own["shape"])), drawing):
            if zoom == tile[0]:
                entities += own["id"].take(index[(x == tile[1]) & (y == tile[2])]).to_pylist()
                break
    found = changes.filter(pc.is_in(changes["id"], texts(entities))).sort_by("id")
    return dict(zip(found["id"].to_pylist(), found["fields"].to_pylist(), strict=True))


def count_reshaped(then: StoreView, now: StoreView, drawing: Drawing) -> int:
    """How many entities have gained, lost or changed their shape."""
    return len(_changes(then, now, replace(drawing, fields=())))


def _changes(then: StoreView, now: StoreView, drawing: Drawing) -> pa.Table:
    """The `id` of each entity with a drawn value that changed, and those `fields`."""
    names = [drawing.geometry, *drawing.fields]
    with Database() as db:
        find_changes(db, then, now, names)
        return db.table(
            f"""SELECT jurisdiction || '/' || entity AS id, list(field ORDER BY field) AS fields FROM changes
            WHERE kind = 'value' AND list_contains({literals(names)}, field) GROUP BY ALL"""
        )


def _shapes_of(changes: pa.Table, then: StoreView, now: StoreView, drawing: Drawing) -> Iterator[pa.Table]:
    """Batches with the old shapes of those entities, and then with the new."""
    if not len(changes):
        return
    changed = whole(changes["id"])
    for view in (then, now):
        for batch in drawn_batches(view, drawing, []):
            own = batch.filter(pc.is_in(batch["id"], changed))
            if len(own):
                yield own
