"""Tile grids. Web Mercator is worked out here, and any other TileMatrixSet by morecantile, which is slow to load."""

import math
import re
import warnings
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from muniment.model.tiles import WEB_MERCATOR, Box
from muniment.support.errors import InputError, counted, suggest
from muniment.tiles import intervals
from muniment.tiles.intervals import Numbers

MAX_ZOOM = 30
MAX_OUTLINE = 1 << 23
_LATITUDE = 85.0511287798066
_SAMPLES = 33
_TILE = re.compile(r"\.?/?(-?[0-9]{1,3})/([0-9]{1,12})/([0-9]{1,12})(?:\.\w+)?")
Bounds = tuple[float, float, float, float]
Tile = tuple[int, int, int]


def mercator(longitude: Any, latitude: Any) -> tuple[Any, Any]:
    """As shares of the world's width and height, from its north-west corner."""
    sine = np.arcsinh(np.tan(np.radians(np.clip(latitude, -_LATITUDE, _LATITUDE))))
    return (longitude + 180) / 360, (1 - sine / math.pi) / 2


def degrees(x: float, y: float) -> tuple[float, float]:
    """The longitude and latitude of a point that `mercator` gave."""
    return x * 360 - 180, math.degrees(math.atan(math.sinh(math.pi * (1 - 2 * y))))


class Grid:
    """A tile grid, defined by its name or by a TileMatrixSet in JSON. Get one from `grid_of`."""

    def __init__(self, definition: str) -> None:
        self.definition = definition
        self._is_web_mercator = definition == WEB_MERCATOR

    @cached_property
    def _set(self) -> Any:
        import morecantile

        if self.definition.startswith("{"):
            return morecantile.TileMatrixSet.model_validate_json(self.definition)
        return morecantile.tms.get(self.definition)

    @cached_property
    def _to_degrees(self) -> Any:
        import pyproj

        return pyproj.Transformer.from_crs(self._set.crs.to_wkt(), self._set.geographic_crs, always_xy=True)

    @cached_property
    def sizes(self) -> dict[int, tuple[int, int]]:
        """For each zoom, how many columns and rows it has."""
        if self._is_web_mercator:
            return {zoom: (1 << zoom, 1 << zoom) for zoom in range(MAX_ZOOM + 1)}
        return {int(matrix.id): (matrix.matrixWidth, matrix.matrixHeight) for matrix in self._set.tileMatrices}

    @cached_property
    def quadtree(self) -> bool:
        """Whether zoom 0 is one tile, and every tile has four children."""
        return all(zoom >= 0 and size == (1 << zoom, 1 << zoom) for zoom, size in self.sizes.items())

    def has(self, zoom: int, x: Any = 0, y: Any = 0) -> Any:
        """Whether the grid has this tile or, for arrays of columns and rows, each of them."""
        width, height = self.sizes.get(zoom, (0, 0))
        return (x >= 0) & (x < width) & (y >= 0) & (y < height)

    def extent(self, zoom: int) -> str:
        """A sentence on which tiles there are, as advice for an error."""
        if zoom not in self.sizes:
            return f"Zooms go from {min(self.sizes)} to {max(self.sizes)}."
        width, height = self.sizes[zoom]
        return f"Zoom {zoom} has {counted(width, 'column')} and {counted(height, 'row')}, from 0."

    def tile(self, given: str | Tile) -> Tile:
        """Zoom, column and row from Z/X/Y or three numbers. Raises InputError if the grid has no such tile."""
        if not isinstance(given, str):
            zoom, x, y = map(int, given)
        elif found := _TILE.fullmatch(given.strip()):
            zoom, x, y = map(int, found.groups())
        else:
            raise InputError(f'"{given[:60]}" is not a tile.', "Write Z/X/Y, with rows counted from the north.")
        if not self.has(zoom, x, y):
            raise InputError(f"There is no tile {zoom}/{x}/{y}.", self.extent(zoom))
        return zoom, x, y

    def code(self, zoom: int, x: Any, y: Any) -> Any:
        """A tile's number within its zoom: along a Morton curve in a quadtree, and otherwise row by row."""
        if self.quadtree:
            return intervals.interleave(x, y)
        width, _ = self.sizes[zoom]
        return y * width + x

    def place(self, zoom: int, code: Any) -> tuple[Any, Any]:
        """The column and row that have this `code`."""
        if self.quadtree:
            return intervals.separate(code)
        width, _ = self.sizes[zoom]
        y, x = divmod(code, width)
        return x, y

    def codes_in(self, box: Box) -> Numbers:
        """The codes of a box's tiles, as intervals."""
        zoom, x0, y0, x1, y1 = box
        if not self.quadtree:
            _limit(box, y1 - y0)
            rows = np.arange(y0, y1 + 1)
            return intervals.of_ranges(self.code(zoom, x0, rows), self.code(zoom, x1, rows) + 1)
        # Down the tree, opening only the squares that the outline crosses.
        x: Any = np.zeros(1, np.int64)
        y, starts, ends = x, [], []
        for shift in range(zoom, -1, -1):
            left, top, last = x << shift, y << shift, (1 << shift) - 1
            inside = (left >= x0) & (left + last <= x1) & (top >= y0) & (top + last <= y1)
            crossed = (left <= x1) & (left + last >= x0) & (top <= y1) & (top + last >= y0) & ~inside
            starts.append(intervals.interleave(left[inside], top[inside]))
            ends.append(starts[-1] + (1 << 2 * shift))
            _limit(box, 4 * int(crossed.sum()))
            x, y = (2 * x[crossed, None] + [0, 1, 0, 1]).ravel(), (2 * y[crossed, None] + [0, 0, 1, 1]).ravel()
        return intervals.of_ranges(np.concatenate(starts), np.concatenate(ends))

    def boxes(self, bounds: Bounds, zoom: int) -> Iterator[Box]:
        """West, south, east and north in degrees. West beyond east crosses the antimeridian."""
        west, south, east, north = bounds
        if not (abs(west) <= 180 and abs(east) <= 180 and -90 <= south <= north <= 90):
            raise InputError(
                f"{','.join(f'{n:g}' for n in bounds)} is not a box.", "Write WEST,SOUTH,EAST,NORTH in degrees."
            )
        if not self.has(zoom):
            raise InputError(f"There is no zoom {zoom}.", self.extent(zoom))
        spans = [(west, east)]
        if west > east:
            spans = [(west, 180), (-180, east)]
        for left, right in spans:
            if self._is_web_mercator:
                # A box that ends on a tile's edge does not reach the tile beyond it.
                north_west = np.array(mercator(left, north)) * (1 << zoom)
                south_east = np.array(mercator(right, south)) * (1 << zoom)
                first = np.clip(np.floor(north_west + 1e-6), 0, (1 << zoom) - 1)
                last = np.clip(np.ceil(south_east - 1e-6) - 1, first, (1 << zoom) - 1)
            else:
                tiles = np.array(list(self._sampled((left, south, right, north), zoom)))
                if not len(tiles):
                    continue
                first, last = tiles.min(axis=0), np.minimum(tiles.max(axis=0), np.array(self.sizes[zoom]) - 1)
            yield zoom, int(first[0]), int(first[1]), int(last[0]), int(last[1])

    def _sampled(self, bounds: Bounds, zoom: int) -> Iterator[tuple[int, int]]:
        """The tiles at those points across the box, and across the grid, that lie in both."""
        west, south, east, north = bounds
        grid = self._set
        left, bottom, right, top = grid.xy_bbox
        with warnings.catch_warnings(action="ignore"):
            for lon, lat in (*_lattice(bounds), *(grid.lnglat(*point) for point in _lattice(grid.xy_bbox))):
                if west <= lon <= east and south <= lat <= north:
                    x, y = grid.xy(lon, lat)
                    if left <= x <= right and bottom <= y <= top and math.dist(grid.lnglat(x, y), (lon, lat)) < 1e-3:
                        yield grid.tile(lon, lat, zoom, ignore_coalescence=True)[:2]

    def outline(self, zoom: int, x: int, y: int, side: int = 1) -> list[tuple[float, float]]:
        """Anticlockwise, in degrees, of a square of tiles."""
        if self._is_web_mercator:
            (west, north), (east, south) = (degrees((x + n) / (1 << zoom), (y + n) / (1 << zoom)) for n in (0, side))
        else:
            first, last = (self._set.xy_bounds(x + n, y + n, zoom) for n in (0, side - 1))
            west, north, east, south = first.left, first.top, last.right, last.bottom
        corners = [(west, south), (east, south), (east, north), (west, north), (west, south)]
        if self._is_web_mercator:
            return corners
        along = np.linspace(0, 4, 17)  # a side may bend, so each has four steps
        eastings, northings = (np.interp(along, range(5), axis) for axis in zip(*corners, strict=True))
        longitudes, latitudes = self._to_degrees.transform(eastings, northings)
        return list(zip(longitudes.tolist(), latitudes.tolist(), strict=True))


def _lattice(bounds: Bounds) -> Iterator[tuple[float, float]]:
    """Just inside, since a box that ends on a tile's edge does not reach the tile beyond."""
    west, south, east, north = bounds
    shares = np.linspace(1e-9, 1 - 1e-9, _SAMPLES).tolist()
    return ((west + (east - west) * x, south + (north - south) * y) for x in shares for y in shares)


def _limit(box: Box, outline: int) -> None:
    if outline > MAX_OUTLINE:
        raise InputError(
            f"At zoom {box[0]}, that box's outline passes the limit of {MAX_OUTLINE:,} tiles.", "Use a lower zoom."
        )


grid_of = cache(Grid)


def grid_named(given: str, folder: Path) -> Grid:
    """By its name, or from a JSON file."""
    if given == WEB_MERCATOR:
        return grid_of(given)
    import morecantile

    if given in morecantile.tms.list():
        return grid_of(given)
    if not (folder / given).is_file():
        raise InputError(f'There is no grid or file "{given}".', suggest(given, morecantile.tms.list()))
    try:
        found = morecantile.TileMatrixSet.model_validate_json((folder / given).read_text(encoding="utf-8-sig"))
        grid = grid_of(found.model_dump_json(exclude_none=True))
        if grid.quadtree and found.id == WEB_MERCATOR:
            return grid_of(WEB_MERCATOR)
        return grid
    except (ValueError, morecantile.errors.MorecantileError) as error:
        raise InputError(
            f"{given} is not a TileMatrixSet: {' '.join(str(error).split())[:200]}.", "Give version 2.0, as JSON."
        ) from None
