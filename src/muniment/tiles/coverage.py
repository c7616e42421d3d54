"""A coverage: for each zoom, a set of tiles. One zoom says nothing of another."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
import numpy as np

from muniment.model.tiles import Box, GeoJSON, TileRun
from muniment.store.blobs import Blobs
from muniment.tiles import intervals
from muniment.tiles.grid import Grid, grid_of
from muniment.tiles.intervals import NOTHING, Numbers


class TileCoverage:
    """A box stays a box until it is asked about, and is stored as one: a country at zoom 18 is five numbers."""

    def __init__(self, grid: Grid, listed: Mapping[int, Numbers] | None = None, boxes: Iterable[Box] = ()) -> None:
        self.grid = grid
        self.boxes = tuple(dict.fromkeys(boxes))
        self.listed = {zoom: edges for zoom, edges in (listed or {}).items() if len(edges)}
        self.zooms = sorted({*self.listed, *(box[0] for box in self.boxes)})
        self._edges: dict[int, Numbers] = {}

    @classmethod
    def of_tiles(cls, grid: Grid, tiles: Numbers) -> "TileCoverage":
        """From rows of zoom, column and row."""
        listed = {}
        for zoom in np.unique(tiles[:, 0]).tolist():
            x, y = tiles[tiles[:, 0] == zoom, 1:].T
            codes = grid.code(zoom, x, y)
            listed[zoom] = intervals.of_ranges(codes, codes + 1)
        return cls(grid, listed)

    @classmethod
    def of_run(cls, blobs: Blobs, run: TileRun) -> "TileCoverage":
        """The coverage that a run recorded."""
        listed = {}
        if run.blobs and run.blobs[0] != run.checksums:
            steps = blobs.get_json(run.blobs[0], dict[int, list[int]])
            listed = {zoom: np.cumsum(own, dtype=np.int64) for zoom, own in steps.items()}
        return cls(grid_of(run.making.grid), listed, run.boxes)

    @classmethod
    def union(cls, grid: Grid, parts: Sequence["TileCoverage"]) -> "TileCoverage":
        """The tiles that are in any of the parts."""
        zooms = {zoom for part in parts for zoom in part.listed}
        listed = {zoom: intervals.union([part.listed.get(zoom, NOTHING) for part in parts]) for zoom in zooms}
        return cls(grid, listed, (box for part in parts for box in part.boxes))

    def store(self, blobs: Blobs) -> tuple[str, ...]:
        """Each edge as its distance from the last, which packs far better."""
        steps = {zoom: np.diff(edges, prepend=0).tolist() for zoom, edges in sorted(self.listed.items())}
        if not steps:
            return ()
        return (blobs.put(msgspec.json.encode(steps)),)

    def __getitem__(self, zoom: int) -> Numbers:
        if zoom not in self._edges:
            boxes = [self.grid.codes_in(box) for box in self.boxes if box[0] == zoom]
            edges = self.listed.get(zoom, NOTHING)
            if boxes:
                edges = intervals.union([edges, *boxes])
            self._edges[zoom] = edges
        return self._edges[zoom]

    def has(self, zoom: int, x: int, y: int) -> bool:
        """Whether it includes this tile."""
        if any(z == zoom and x0 <= x <= x1 and y0 <= y <= y1 for z, x0, y0, x1, y1 in self.boxes):
            return True
        return zoom in self.listed and bool(intervals.contains(self.listed[zoom], self.grid.code(zoom, x, y)))

    def without(self, other: "TileCoverage") -> "TileCoverage":
        """The tiles that it has and the other does not."""
        return TileCoverage(self.grid, {z: intervals.combine(self[z], other[z], np.greater) for z in self.zooms})

    @property
    def counts(self) -> dict[int, int]:
        """How many tiles it has at each zoom."""
        return {zoom: intervals.size(self[zoom]) for zoom in self.zooms}

    def lines(self) -> Iterator[str]:
        """Each tile as Z/X/Y."""
        return (f"{zoom}/{x}/{y}" for zoom in self.zooms for x, y in self._places(zoom))

    def _places(self, zoom: int) -> Iterator[tuple[int, int]]:
        for codes in intervals.members(self[zoom], 1 << 16):
            x, y = self.grid.place(zoom, codes)
            yield from zip(x.tolist(), y.tolist(), strict=True)

    def quadkeys(self, zoom: int) -> list[str]:
        """The fewest quadkey prefixes that give exactly its tiles at this zoom."""
        starts, levels = intervals.blocks(self[zoom])
        return [
            np.base_repr(start, 4).zfill(zoom)[: zoom - level]
            for start, level in zip(starts.tolist(), levels.tolist(), strict=True)
        ]

    def rows(self, zoom: int) -> Iterator[tuple[int, int, int]]:
        """For a grid that is no quadtree: each row, with a first and last column."""
        width = self.grid.sizes[zoom][0]
        for start, end in self[zoom].reshape(-1, 2).tolist():
            for row in range(start // width, (end - 1) // width + 1):
                yield row, max(start - row * width, 0), min(end - row * width, width) - 1

    def features(self, *, singly: bool = False, **properties: object) -> Iterator[GeoJSON]:
        """A whole square of tiles is one feature, unless they are wanted `singly`."""
        for zoom in self.zooms:
            if self.grid.quadtree and not singly:
                starts, levels = intervals.blocks(self[zoom])
                columns, rows = intervals.separate(starts)
                sides = 1 << levels
                squares: Iterable[tuple[int, ...]] = zip(columns.tolist(), rows.tolist(), sides.tolist(), strict=True)
            else:
                squares = ((x, y, 1) for x, y in self._places(zoom))
            for x, y, side in squares:
                shape = {"type": "Polygon", "coordinates": [self.grid.outline(zoom, x, y, side)]}
                about = {"tile": f"{zoom}/{x}/{y}", "zoom": zoom, "tiles": side * side}
                yield {"type": "Feature", "geometry": shape, "properties": about | properties}
