"""Reading tiles from MBTiles, PMTiles and folders. Rows are counted from the north everywhere but inside an MBTiles."""

import gzip
import json
import mmap
import os
import re
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from pmtiles import tile as pm

from muniment.support.errors import InputError
from muniment.tiles import intervals
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.grid import Grid, Tile
from muniment.tiles.intervals import Numbers
from muniment.tiles.marks import MAX_TILE, packed

_FILE = re.compile(r"(-?[0-9]{1,2})/([0-9]{1,10})/([0-9]{1,10})(?:@\w+)?(?:\.\w+)+(?<!\.tmp)(?<!\.part)(?<!\.aux\.xml)")
_DEPTH = 4
BAD = (
    sqlite3.Error,
    ValueError,
    EOFError,
    LookupError,
    TypeError,
    gzip.BadGzipFile,
    zlib.error,
    pm.SpecVersionUnsupported,
)


class Archive(Protocol):
    metadata: dict[str, Any]
    """As TileJSON has it, with `vector_layers` at the top."""

    def get(self, tile: Tile) -> bytes | None: ...
    def tiles(self) -> Iterator[tuple[Tile, bytes]]: ...
    def coverage(self, grid: Grid) -> TileCoverage: ...

    def contents(self) -> Iterator[tuple[Tile, bytes]]:
        """As `tiles`, for work that makes no copy, and so takes files of any name."""
        return self.tiles()


def kind_of(path: Path) -> str:
    """Whether a path is a "folder", "pmtiles" or "mbtiles". Any other file is taken for one "tile"."""
    if path.is_dir():
        return "folder"
    if not path.is_file():
        raise InputError(f"There is no file or folder {path}.", "Check the path.")
    with path.open("rb") as file:
        start = file.read(16)
    if start.startswith(b"PMTiles"):
        return "pmtiles"
    if start == b"SQLite format 3\0":
        return "mbtiles"
    return "tile"


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """Open an archive or a folder for reading. Raises InputError if it is neither, or is damaged."""
    kind = kind_of(path)
    if kind == "tile":
        raise InputError(
            f"{path} is not an MBTiles, a PMTiles of version 3, or a folder of tiles.", "For a list, use --list."
        )
    with ExitStack() as stack:
        try:
            if kind == "folder":
                yield _Folder(path)
            elif kind == "mbtiles":
                yield _MBTiles(path, stack)
            else:
                yield _PMTiles(path, stack)
        except _BrokenError as error:
            raise InputError(f"{path} is damaged or cut short: {error}.", "Copy or make it again.") from None


def fingerprints(path: Path) -> Numbers:
    """Rows of zoom, column, row, and a number that changes when that tile does. A file does when it is written."""
    if not path.exists():
        return np.empty((0, 4), np.int64)
    with open_archive(path) as archive:
        tiles: Iterator[tuple[Tile, object]] = archive.tiles()
        if isinstance(archive, _Folder):
            tiles = ((tile, (one.st_ino, one.st_mtime_ns, one.st_size)) for tile, one in archive.statuses())
        return np.fromiter(((*tile, hash(mark)) for tile, mark in tiles), (np.int64, 4))


def modified_times(folder: Path) -> Numbers:
    """Rows of zoom, column, row, and the second at which that tile's file was last written."""
    return np.fromiter(((*tile, int(one.st_mtime)) for tile, one in _Folder(folder).statuses()), (np.int64, 4))


def are_among(rows: Numbers, others: Numbers) -> NDArray[np.bool_]:
    """Whether each row is one of the others. Its numbers are compared together, as one value of their bytes."""
    as_bytes = f"V{8 * rows.shape[1]}"
    own, theirs = (np.ascontiguousarray(table).view(as_bytes).ravel() for table in (rows, others))
    return np.isin(own, theirs)


def written_since(before: Numbers, path: Path, grid: Grid) -> TileCoverage:
    """The tiles that are new or changed since these `fingerprints` were taken."""
    if not len(before):
        with open_archive(path) as archive:
            return archive.coverage(grid)
    now = fingerprints(path)
    return _covered(grid, now[~are_among(now, before), :3], path)


class _BrokenError(Exception):
    pass


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except BAD as error:
        raise _BrokenError(str(error) or type(error).__name__) from None


def _covered(grid: Grid, tiles: Numbers, where: Path) -> TileCoverage:
    for zoom in np.unique(tiles[:, 0]).tolist():
        own = tiles[tiles[:, 0] == zoom]
        outside = own[~grid.has(zoom, own[:, 1], own[:, 2])]
        if len(outside):
            name = "/".join(map(str, outside[0].tolist()))
            raise InputError(f"{where} has a tile {name}, outside its grid.", grid.extent(zoom))
    return TileCoverage.of_tiles(grid, tiles)


def _with_layers(metadata: dict[str, Any]) -> dict[str, Any]:
    inner = json.loads(metadata.pop("json", None) or "{}")
    if isinstance(inner, dict):
        return metadata | inner
    return metadata


class _Folder(Archive):
    def __init__(self, root: Path) -> None:
        self._root = root
        self.metadata = {}
        with suppress(FileNotFoundError), _reading():
            self.metadata = _with_layers(dict(json.loads((root / "metadata.json").read_bytes())))
        if self.metadata.get("scheme") == "tms" or (root / "tilemapresource.xml").exists():
            raise InputError(
                f"{root} counts its rows from the south.", "Write it with XYZ rows, as gdal2tiles --xyz does."
            )

    def get(self, tile: Tile) -> bytes | None:
        zoom, x, y = tile
        for path in (self._root / f"{zoom}/{x}").glob(f"{y}.*"):
            if self._tile(path):
                return path.read_bytes()
        return None

    def tiles(self) -> Iterator[tuple[Tile, bytes]]:
        for tile, path in self._files():
            if path.name.count(".") > 1 or "@" in path.name:
                raise InputError(f"{path} could not keep its name in a copy.", "Name each tile Z/X/Y.EXT.")
            yield tile, path.read_bytes()

    def contents(self) -> Iterator[tuple[Tile, bytes]]:
        return ((tile, path.read_bytes()) for tile, path in self._files())

    def statuses(self) -> Iterator[tuple[Tile, os.stat_result]]:
        return ((tile, path.stat()) for tile, path in self._files())

    def coverage(self, grid: Grid) -> TileCoverage:
        tiles = [tile for tile, _ in self._files()]
        return _covered(grid, np.array(tiles, np.int64).reshape(-1, 3), self._root)

    def _files(self) -> Iterator[tuple[Tile, Path]]:
        for path in self._root.glob("*/*/*"):
            if tile := self._tile(path):
                yield tile, path

    def _tile(self, path: Path) -> Tile | None:
        found = _FILE.fullmatch("/".join(path.parts[-3:]))
        if not found:
            return None
        return int(found[1]), int(found[2]), int(found[3])


class _MBTiles(Archive):
    _PLACE = "zoom_level, tile_column, (1 << zoom_level) - 1 - tile_row"

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path, self._lock = path, Lock()
        with _reading():
            self._db = stack.enter_context(
                closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, check_same_thread=False))
            )
            self._db.execute("SELECT zoom_level FROM tiles LIMIT 1")
            self.metadata = _with_layers(dict(self._db.execute("SELECT name, value FROM metadata")))

    def get(self, tile: Tile) -> bytes | None:
        query = "SELECT CAST(tile_data AS BLOB) FROM tiles WHERE zoom_level = ? AND tile_column = ? AND tile_row = ?"
        zoom, x, y = tile
        with self._lock, _reading():
            row = self._db.execute(query, (zoom, x, (1 << zoom) - 1 - y)).fetchone()
        return row[0] if row else None

    def tiles(self) -> Iterator[tuple[Tile, bytes]]:
        with _reading():
            for zoom, x, y, data in self._db.execute(f"SELECT {self._PLACE}, CAST(tile_data AS BLOB) FROM tiles"):
                yield (zoom, x, y), data or b""

    def coverage(self, grid: Grid) -> TileCoverage:
        with _reading():
            rows = self._db.execute(f"SELECT {self._PLACE} FROM tiles")
            chunks = iter(lambda: rows.fetchmany(1 << 18), [])
            return TileCoverage.union(grid, [_covered(grid, np.array(chunk, np.int64), self._path) for chunk in chunks])


class _PMTiles(Archive):
    def __init__(self, path: Path, stack: ExitStack) -> None:
        with path.open("rb") as file, _reading():
            self._data = stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            self._header = pm.deserialize_header(self._bytes(0, 127))
            header: Any = self._header
            self._bytes(header["tile_data_offset"] + header["tile_data_length"], 0)
            text = _decoded(
                self._bytes(header["metadata_offset"], header["metadata_length"]), header["internal_compression"]
            )
            corners = (header[f"{end}_{axis}_e7"] / 1e7 for end in ("min", "max") for axis in ("lon", "lat"))
            centre = f"{header['center_lon_e7'] / 1e7},{header['center_lat_e7'] / 1e7},{header['center_zoom']}"
            self.metadata = _with_layers(dict(json.loads(text or "{}"))) | {
                "bounds": ",".join(map(str, corners)),
                "center": centre,
            }
            self.metadata |= {"minzoom": header["min_zoom"], "maxzoom": header["max_zoom"]}
        self._directory = lru_cache(64)(self._read_directory)

    def get(self, tile: Tile) -> bytes | None:
        wanted = pm.zxy_to_tileid(*tile)
        place = self._header["root_offset"], self._header["root_length"]
        with _reading():
            for _ in range(_DEPTH):
                entry = pm.find_tile(self._directory(*place), wanted)
                if not entry:
                    break
                if entry.run_length:
                    return self._tile(entry)
                place = self._header["leaf_directory_offset"] + entry.offset, entry.length
        return None

    def tiles(self) -> Iterator[tuple[Tile, bytes]]:
        with _reading():
            for entry in self._entries():
                data = self._tile(entry)
                yield from ((pm.tileid_to_zxy(entry.tile_id + n), data) for n in range(entry.run_length))

    def coverage(self, grid: Grid) -> TileCoverage:
        """An aligned stretch of the Hilbert curve is a square, so an ocean of equal tiles is never listed."""
        if not grid.quadtree:
            raise InputError("A PMTiles archive holds a quadtree, and that grid is none.", "Leave out --grid.")
        with _reading():
            runs = np.fromiter(((e.tile_id, e.tile_id + e.run_length) for e in self._entries()), (np.int64, 2))
        ids = intervals.of_ranges(*runs.T)
        found = {}
        for zoom in grid.sizes:
            first = (4**zoom - 1) // 3
            at_zoom = intervals.combine(ids, np.array([first, first + 4**zoom]), np.logical_and)
            starts, levels = intervals.blocks(at_zoom - first)
            # The curve may enter a square at any corner. Clearing the low bits gives the north-western one.
            codes = intervals.interleave(*_from_hilbert(zoom, starts)) >> 2 * levels << 2 * levels
            found[zoom] = intervals.of_ranges(codes, codes + (1 << 2 * levels))
        return TileCoverage(grid, found)

    def _entries(self, place: tuple[int, int] | None = None, depth: int = 0) -> Iterator[pm.Entry]:
        if depth == _DEPTH:
            raise ValueError("its directories nest too deep")
        offset, length = place or (self._header["root_offset"], self._header["root_length"])
        for entry in self._read_directory(offset, length):
            if entry.run_length:
                yield entry
            else:
                leaf = self._header["leaf_directory_offset"] + entry.offset, entry.length
                yield from self._entries(leaf, depth + 1)

    def _read_directory(self, offset: int, length: int) -> list[pm.Entry]:
        plain = _decoded(self._bytes(offset, length), self._header["internal_compression"])
        return pm.deserialize_directory(gzip.compress(plain, 0))  # it takes nothing but gzip

    def _tile(self, entry: pm.Entry) -> bytes:
        data = self._bytes(self._header["tile_data_offset"] + entry.offset, entry.length)
        compression = self._header["tile_compression"]
        if compression in (pm.Compression.BROTLI, pm.Compression.ZSTD):
            return packed(_decoded(data, compression))
        return data

    def _bytes(self, offset: int, length: int) -> bytes:
        if offset + length > len(self._data):
            raise ValueError("it names bytes beyond its end")
        return self._data[offset : offset + length]


def _decoded(data: bytes, how: pm.Compression) -> bytes:
    if how in (pm.Compression.NONE, pm.Compression.UNKNOWN) or not data:
        return data
    import pyarrow as pa

    try:
        found: bytes = pa.CompressedInputStream(pa.BufferReader(data), how.name.lower()).read(MAX_TILE + 1)
    except OSError as error:
        raise ValueError(str(error)) from None
    if len(found) > MAX_TILE:
        raise ValueError(f"a part of it unpacks to more than the limit of {MAX_TILE >> 20} MiB")
    return found


def _from_hilbert(zoom: int, distance: Numbers) -> tuple[Numbers, Numbers]:
    x, y = np.zeros_like(distance), np.zeros_like(distance)
    if not len(distance):
        return x, y
    for level in range(zoom):
        side, quarter = 1 << level, distance >> 2 * level & 3
        x, y = (
            np.choose(quarter, [y, x, x + side, 2 * side - 1 - y]),
            np.choose(quarter, [x, y + side, y + side, side - 1 - x]),
        )
    return x, y
