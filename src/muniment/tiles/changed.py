"""Which tiles of an archive or a folder were made since it was last recorded.

Where that is unclear, a tile is taken not to have been: it then stays stale, which costs a render and misleads no one.
"""

import zlib
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from muniment.store import Store
from muniment.store.tables import get_table, put_table
from muniment.support.errors import InputError, counted
from muniment.tiles.archives import are_among, modified_times, open_archive
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.grid import Grid
from muniment.tiles.index import TileIndex, index_of
from muniment.tiles.intervals import Numbers
from muniment.tiles.runs import runs_of

MOST_COMPARED = 20_000_000
_COLUMNS = ["zoom", "x", "y", "crc"]


class Made(NamedTuple):
    coverage: TileCoverage
    zooms: list[int]
    """All that the archive has."""
    checksums: str | None
    warnings: list[str]


def made_since_recorded(store: Store, tileset: str, grid: Grid, path: Path, *, everything: bool) -> Made:
    """The tiles to credit to a new run, which with `everything` are all of them, and the checksums to record."""
    is_first = next(runs_of(store, tileset), None) is None
    with open_archive(path) as archive:
        held = archive.coverage(grid)
        if sum(held.counts.values()) > MOST_COMPARED:
            if everything or is_first:
                return Made(held, held.zooms, None, [])
            problem = f"{path} has more than the limit of {MOST_COMPARED:,} tiles that can be compared."
            raise InputError(problem, "Give --all if every one was made again, or else name those that were: --list.")
        now = np.fromiter(((*tile, zlib.crc32(data)) for tile, data in archive.contents()), (np.int64, 4))
    now = now[np.lexsort(now.T[::-1])]
    checksums = put_table(store.blobs, pa.table(list(now.T), names=_COLUMNS))
    if everything or is_first:
        return Made(held, held.zooms, checksums, [])

    index = index_of(store, tileset)
    compared = next((entered for entered in runs_of(store, tileset) if entered.made.checksums), None)
    last_runs = _last_runs(index, now)
    # A tile that a later run made differs from its checksum for that reason. Only a file's time can tell of it.
    is_new = last_runs <= (compared.run.position if compared else 0)
    if path.is_dir():
        is_new |= ~are_among(now[:, :3], _older_than_their_runs(index, path))
    if compared:
        before = get_table(store.blobs, str(compared.made.checksums))
        is_new &= ~are_among(now, np.column_stack([column.to_numpy() for column in before.columns]))
    is_new |= last_runs == 0

    warnings = []
    if unchanged := int((~is_new).sum()):
        reason = "did not change" if compared or path.is_dir() else "cannot be compared with an earlier record"
        warnings.append(
            f"{counted(unchanged, 'tile')} of {path} {reason}, and will not count. If all were made again, give --all."
        )
    return Made(TileCoverage.of_tiles(grid, now[is_new, :3]), held.zooms, checksums, warnings)


def _last_runs(index: TileIndex, tiles: Numbers) -> Numbers:
    """For rows that start with zoom, column and row, the position of each tile's latest run, or 0."""
    grid = index.grid
    positions = np.zeros(len(tiles), np.int64)
    for zoom, painting in index.zooms.items():
        own: NDArray[np.bool_] = tiles[:, 0] == zoom
        positions[own] = painting.at(grid.code(zoom, tiles[own, 1], tiles[own, 2]))
    return positions


def _older_than_their_runs(index: TileIndex, folder: Path) -> Numbers:
    """The tiles whose files have not been written since their latest runs were recorded."""
    files = modified_times(folder)
    positions, which = np.unique(_last_runs(index, files), return_inverse=True)
    recorded = np.zeros(len(positions))
    for number, position in enumerate(positions.tolist()):
        if position:
            recorded[number] = datetime.fromisoformat(index.entered(position).run.time).timestamp()
    # A file's time may lag the clock by a tick, and on FAT by two seconds.
    return files[files[:, 3] + 2 < recorded[which], :3]
