"""Which run last covered each tile: every coverage painted over the earlier ones, so a lookup is one search.

The painting is a cache. It is kept on this machine, and is used only while the ledger still has the root that it names.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from threading import Lock
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from muniment.model.canonical import short, version_of
from muniment.model.tiles import OnlyChanged
from muniment.store import Store, home
from muniment.store.folder import Folder
from muniment.support.errors import MunimentError, NotFoundError, suggest
from muniment.tiles import intervals
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.grid import Grid, grid_of
from muniment.tiles.intervals import NOTHING, Numbers
from muniment.tiles.runs import Entered, runs_of

_WORTH_KEEPING = 50
_About = tuple[int, int, str, list[int], list[tuple[int, OnlyChanged]]]
"""The ledger's size, the last run's position, the ledger's root, the zooms and the passes."""


class Painting(NamedTuple):
    """From each edge to the next, the position of a run, or 0."""

    edges: Numbers = NOTHING
    runs: Numbers = np.zeros(1, np.int64)

    @classmethod
    def of(cls, edges: Numbers, position: int) -> "Painting":
        """One run's tiles, given as intervals."""
        return cls(edges, np.arange(len(edges) + 1) % 2 * position)

    def at(self, codes: Numbers | int) -> Numbers:
        """The position of the run that has each of these tiles, or 0."""
        return self.runs[self.edges.searchsorted(codes, side="right")]

    def where(self, chosen: NDArray[np.bool_]) -> Numbers:
        """The tiles of some runs, as intervals. `chosen` says of each of `runs` whether it counts."""
        return np.extract(chosen[1:] != chosen[:-1], self.edges)


def painted(layers: Sequence[Painting]) -> Painting:
    """One painting in which each tile has the latest run of any layer."""
    if not layers:
        return Painting()
    if len(layers) == 1:
        return layers[0]
    middle = len(layers) // 2
    one, other = painted(layers[:middle]), painted(layers[middle:])
    edges = intervals.merged(one.edges, other.edges)
    runs = np.concatenate([[0], np.maximum(one.at(edges), other.at(edges))])
    changes = runs[1:] != runs[:-1]
    return Painting(edges[changes], runs[np.concatenate([[True], changes])])


class TileIndex:
    """The latest run of each tile of one tileset. Get one from `index_of`."""

    def __init__(self, store: Store, tileset: str) -> None:
        self.store, self.tileset = store, tileset
        self.zooms: dict[int, Painting] = {}
        self.passes: list[tuple[int, OnlyChanged]] = []
        """Each expiry pass with its position, oldest first."""
        self._size = self._last = 0
        self._lock = Lock()
        self._name = f"tiles/{store.id}/{short(version_of(tileset), 32)}.parquet"
        self.entered = lru_cache(1 << 16)(lambda position: Entered.of(store, store.ledger.entry(position).run))
        self._load()

    @property
    def last(self) -> Entered:
        """The latest run, after taking in any that are new. Raises NotFoundError if there is none."""
        size = self.store.ledger.size()
        if size != self._size:
            with self._lock:
                self._advance(size)
        if not self._last:
            names = dict.fromkeys(entered.made.making.tileset for entered in runs_of(self.store))
            raise NotFoundError(f'No run has made tiles of "{self.tileset}".', suggest(self.tileset, names))
        return self.entered(self._last)

    @property
    def grid(self) -> Grid:
        """The tileset's grid. Like `last`, it brings the index up to date."""
        return grid_of(self.last.made.making.grid)

    def at(self, zoom: int, code: int) -> Entered | None:
        """The latest run that covers a tile, if any does."""
        if zoom not in self.zooms:
            return None
        position = int(self.zooms[zoom].at(code))
        if not position:
            return None
        return self.entered(position)

    def _advance(self, size: int) -> None:
        if size > self._size:
            new = list(runs_of(self.store, self.tileset, self._size, size))
            self.zooms = paint(self.store, new, self.zooms)
            self.passes += [(run.position, made.only_changed) for run, made in reversed(new) if made.only_changed]
            skipped = size - self._size
            self._size = size
            if new:
                self._last = new[0].run.position
            if skipped >= _WORTH_KEEPING and self._last:
                self._save()

    def _load(self) -> None:
        with suppress(OSError, ValueError, KeyError, msgspec.MsgspecError, pa.ArrowException, MunimentError):
            file = pq.ParquetFile(home.cache() / self._name)
            size, last, root, zooms, passes = msgspec.json.decode(file.metadata.metadata[b"about"], type=_About)
            if size <= self.store.ledger.size() and self.store.ledger.entry(size).root == root:
                groups = ([column.to_numpy() for column in file.read_row_group(n)] for n in range(len(zooms)))
                self.zooms = {
                    zoom: Painting(edges[1:], runs) for zoom, (edges, runs) in zip(zooms, groups, strict=True)
                }
                self._size, self._last, self.passes = size, last, passes

    def _save(self) -> None:
        root = self.store.ledger.entry(self._size).root
        about = msgspec.json.encode([self._size, self._last, root, list(self.zooms), self.passes])
        schema = pa.schema([pa.field(name, pa.int64(), nullable=False) for name in Painting._fields])
        packing = {"use_dictionary": ["runs"], "column_encoding": {"edges": "DELTA_BINARY_PACKED"}}
        with suppress(MunimentError), Folder(home.cache()).draft() as draft:
            with pq.ParquetWriter(draft.file, schema, compression="zstd", **packing) as writer:
                for edges, runs in self.zooms.values():
                    writer.write_table(pa.table([np.insert(edges, 0, 0), runs], schema=schema), len(runs))
                writer.add_key_value_metadata({"about": about})
            draft.publish(self._name, mend=True)


def paint(store: Store, runs: Iterable[Entered], under: dict[int, Painting]) -> dict[int, Painting]:
    """Each zoom's painting, with these runs painted over `under`."""
    layers: dict[int, list[Painting]] = {}
    for run, made in runs:
        coverage = TileCoverage.of_run(store.blobs, made)
        for zoom in coverage.zooms:
            layers.setdefault(zoom, []).append(Painting.of(coverage[zoom], run.position))
    paintings = dict(under)
    for zoom, own in layers.items():
        # Neighbours first, so that most merges are of a few edges.
        new = painted(sorted(own, key=lambda layer: layer.edges[0]))
        if zoom in under:
            new = painted([under[zoom], new])
        paintings[zoom] = new
    return paintings


def index_of(store: Store, tileset: str) -> TileIndex:
    """The tileset's index, which lasts as long as the store is open."""
    return store.kept(("tiles", tileset), lambda: TileIndex(store, tileset))
