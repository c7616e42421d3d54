"""The ways to say which tiles: lists, boxes, quadkeys and archives."""

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np

from muniment.support.errors import InputError, MunimentError
from muniment.support.work import scratch
from muniment.tiles import intervals
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.grid import Bounds, Grid, Tile

IMPOSM_ZOOM = 14
Zooms = int | str | Iterable[int] | None
_LINE = re.compile(r"^[^\S\n]*\.?/?(-?[0-9]{1,3})/([0-9]{1,12})/([0-9]{1,12})(?:\.\w+)?[^\S\n]*$", re.MULTILINE)
_SAID = re.compile(r"^[^\S\n]*[^\s#\x1a].*", re.MULTILINE)


@dataclass(frozen=True)
class Which:
    """The tiles that a user names, in any mixture of ways."""

    tiles: Iterable[Tile | str] | None = None
    lists: Sequence[str | PathLike[str]] = ()
    meaning: Literal["osm2pgsql", "imposm"] | None = None
    bbox: Bounds | str | None = None
    zoom: Zooms = None
    quadkeys: Sequence[str] = ()
    archive: str | PathLike[str] | None = None
    of_a_pass: bool = False
    """An empty list then says that nothing changed, so one that `zoom` only makes empty is refused."""

    def __bool__(self) -> bool:
        return self.tiles is not None or bool(self.lists or self.bbox or self.quadkeys or self.archive)

    def coverage(self, grid: Grid) -> TileCoverage:
        """Read the lists and the archive, and return every tile that is named."""
        zooms = parse_zooms(self.zoom)
        named = np.array([grid.tile(tile) for tile in self.tiles or ()], np.int64).reshape(-1, 3)
        parts = [TileCoverage.of_tiles(grid, named)]
        if (self.bbox or self.quadkeys) and not zooms:
            raise InputError(
                "A box or a quadkey says nothing of which zooms were made.", "Give --zoom, as 14 or 10-16."
            )
        parts += [self._kept(Path(path), grid, zooms) for path in self.lists]
        parts += [_prefix(grid, quadkey, zooms) for quadkey in self.quadkeys]
        if self.bbox:
            parts.append(
                TileCoverage(grid, boxes=(box for zoom in zooms for box in grid.boxes(_bounds(self.bbox), zoom)))
            )
        if self.archive:
            from muniment.tiles.archives import open_archive

            with open_archive(Path(self.archive)) as archive:
                parts.append(only(archive.coverage(grid), zooms))
        return TileCoverage.union(grid, parts)

    def _kept(self, path: Path, grid: Grid, zooms: list[int]) -> TileCoverage:
        listed = _listed(path, grid, self.meaning, zooms)
        kept = only(listed, zooms)
        if self.of_a_pass and listed.zooms and not kept.zooms:
            problem = f"{path} has tiles only at zoom {', '.join(map(str, listed.zooms))}, which --zoom leaves out."
            raise InputError(problem, "Have the update list the zooms that you draw.")
        return kept


def parse_zooms(given: Zooms) -> list[int]:
    """The zooms in a number, a sequence, or text such as "10-12,14". None gives none."""
    if given is None:
        return []
    if isinstance(given, int):
        return [given]
    if not isinstance(given, str):
        return sorted(set(given))
    zooms: set[int] = set()
    for part in given.split(","):
        span = re.fullmatch(r"\s*(-?[0-9]{1,2})(?:-(-?[0-9]{1,2}))?\s*", part)
        if not span or int(span[1]) > int(span[2] or span[1]):
            raise InputError(f'"{given}" is not a zoom.', "Write 14, or 10-16, or 8,10-12.")
        zooms.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return sorted(zooms)


def parse_list(text: str, grid: Grid) -> TileCoverage:
    """The tiles of a text of Z/X/Y lines. Raises InputError with the number of a line that is none."""
    tiles = np.array(_LINE.findall(text), np.int64).reshape(-1, 3)
    all_parsed = len(tiles) >= len(_SAID.findall(text))
    all_in_grid = all(grid.has(int(zoom), *tiles[tiles[:, 0] == zoom, 1:].T).all() for zoom in np.unique(tiles[:, 0]))
    if not (all_parsed and all_in_grid):
        _refuse_first_bad_line(text, grid)
    return TileCoverage.of_tiles(grid, tiles)


def _refuse_first_bad_line(text: str, grid: Grid) -> None:
    for number, line in enumerate(text.split("\n"), 1):
        if _SAID.match(line):
            try:
                grid.tile(line)
            except MunimentError as error:
                raise error.at(f"line {number}") from None


def _listed(path: Path, grid: Grid, meaning: str | None, zooms: list[int]) -> TileCoverage:
    from muniment.read.text import detect_encoding, open_text

    if str(path) == "-" or path.is_fifo():
        piped = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
        with scratch() as folder:
            (folder / path.name).write_bytes(piped)
            return _listed(folder / path.name, grid, meaning, zooms)
    if not path.is_file():
        raise InputError(f"There is no file {path}.", "Check the path.")
    if path.name.endswith("~"):
        raise InputError(f"{path} is a list that imposm has not finished.", "Wait until it has lost its ~.")
    try:
        with open_text(path, detect_encoding(path)) as file:
            found = parse_list(file.read().replace("\r\n", "\n").replace("\r", "\n"), grid)
    except MunimentError as error:
        raise error.at(str(path)) from None
    if not meaning and re.fullmatch(r"[0-9]{6}\.[0-9]{3}\.tiles", path.name):
        meaning = "imposm"
    if meaning != "imposm":
        return found
    # imposm lists a large shape at a lower zoom, and that line stands for every tile below it.
    _require_quadtree(grid)
    deepest = max(zooms or [IMPOSM_ZOOM, *found.zooms])
    below = {
        z: intervals.union([found[up] << 2 * (z - up) for up in found.zooms if up <= z]) for z in range(deepest + 1)
    }
    return TileCoverage(grid, below)


def only(coverage: TileCoverage, zooms: list[int]) -> TileCoverage:
    """The part of a coverage at these zooms, or all of it if none are given."""
    if not zooms:
        return coverage
    return TileCoverage(coverage.grid, {zoom: coverage[zoom] for zoom in zooms})


def _prefix(grid: Grid, quadkey: str, zooms: list[int]) -> TileCoverage:
    _require_quadtree(grid)
    if not re.fullmatch("[0-3]*", quadkey) or len(quadkey) > zooms[-1] or not all(map(grid.has, zooms)):
        raise InputError(
            f'"{quadkey}" is no quadkey prefix at zoom {zooms[-1]}.', "It has a digit from 0 to 3 for each zoom."
        )
    code = np.array([0, 1]) + int(quadkey or "0", 4)
    return TileCoverage(grid, {zoom: code << 2 * (zoom - len(quadkey)) for zoom in zooms if zoom >= len(quadkey)})


def _require_quadtree(grid: Grid) -> None:
    if not grid.quadtree:
        raise InputError("That grid is not a quadtree, so a tile has no children.", "List the tiles, or give a box.")


def _bounds(given: Bounds | str) -> Bounds:
    try:
        west, south, east, north = map(float, given.split(",") if isinstance(given, str) else given)
    except ValueError:
        raise InputError(f'"{given}" is not a box.', "Write WEST,SOUTH,EAST,NORTH in degrees.") from None
    return west, south, east, north
