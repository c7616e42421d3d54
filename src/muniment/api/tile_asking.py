"""Questions about map tiles."""

import os
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from muniment.api.base import Base, StrPath
from muniment.model.tiles import (
    RolledUp,
    Stale,
    TileDiff,
    TileRunInfo,
    Tilesets,
    TileSource,
    TileWhy,
)
from muniment.resolve.view import StoreView
from muniment.store import Store
from muniment.support.errors import InputError, NotFoundError

if TYPE_CHECKING:
    from muniment.tiles.index import TileIndex
    from muniment.tiles.stale import StaleTiles

Sources = Sequence[str] | Mapping[str, StrPath]
"""Each is NAME=PATH, NAME@VERSION or a source of the project; or a mapping from names to paths."""
MAX_LISTED = 1_000_000


class TileAsking(Base):
    def tiles_list(self) -> Tilesets:
        """The latest first."""
        from muniment.tiles.overview import tilesets

        store = self._open()
        return store.blobs.recent(("tilesets", store.ledger.size()), lambda: Tilesets(tilesets(store)))

    def tiles_log(self, tileset: str, *, limit: int | None = None) -> list[TileRunInfo]:
        """Its runs, newest first."""
        from muniment.tiles.runs import runs_of

        return [TileRunInfo(**entered.about) for entered in islice(runs_of(self._open(), tileset), limit)]

    def tiles_of_run(self, run: str | int) -> TileRunInfo:
        from muniment.tiles.runs import find_tile_run

        return TileRunInfo(**find_tile_run(self._open(), str(run)).about)

    def tiles_why(
        self,
        tileset: str,
        tile: str | tuple[int, int, int],
        *,
        served: StrPath | None = None,
        pixel: tuple[float, float] | None = None,
        field: str | None = None,
    ) -> TileWhy:
        """The latest run that covers a tile. `served` is a run's id or a tile's file; `pixel` counts to 256."""
        index = self._index(tileset)
        grid = index.grid
        zoom, x, y = place = grid.tile(tile)
        if not (latest := index.at(zoom, grid.code(zoom, x, y))):
            advice = f"It has runs at zoom {', '.join(map(str, sorted(index.zooms)))}. Rows count from the north."
            raise NotFoundError(f"No run of {tileset} covers {zoom}/{x}/{y}.", advice)
        answer = TileWhy(**latest.about, tile=f"{zoom}/{x}/{y}")
        if served is None and pixel is None:
            return answer
        from muniment.tiles.served import behind, received, values_at

        run, data = (latest, None) if served is None else received(index, place, os.fspath(served))
        values = values_at(index, place, pixel, run, data, self.folder, field) if pixel else []
        return msgspec.structs.replace(
            answer, served=None if served is None else behind(index, place, run, latest), values=values
        )

    def tiles_stale(
        self,
        tileset: str,
        file: StrPath | None = None,
        *,
        sources: Sources = (),
        renderer: str | None = None,
        zoom: Any = None,
        limit: int | None = None,
    ) -> Stale:
        """The tiles to make again. `file` gets them all: as an expiry list, or as GeoJSON if it is named so."""
        from muniment.deliver.files import replacing
        from muniment.tiles.coverage import TileCoverage
        from muniment.tiles.lists import parse_zooms

        if file is not None and Path(file).suffix.lower() in (".mbtiles", ".pmtiles"):
            raise InputError(f"{file} is named as an archive, and this writes a list.", "Name a .txt or a .geojson.")
        found = self._stale(tileset, sources, renderer)
        coverage = TileCoverage(
            found.coverage.grid, {z: found.coverage[z] for z in parse_zooms(zoom) or found.coverage.zooms}
        )
        path, count, warnings = (
            None if file is None else self._output(file),
            sum(coverage.counts.values()),
            found.warnings,
        )
        if path:
            with replacing(path) as draft, draft.open("wb") as written:
                if path.suffix.lower() in (".geojson", ".json"):
                    written.write(
                        msgspec.json.encode({"type": "FeatureCollection", "features": list(coverage.features())})
                    )
                else:
                    written.writelines(f"{line}\n".encode() for line in coverage.lines())
        elif limit is None and count > MAX_LISTED:
            warnings = [*warnings, f"Only the first {MAX_LISTED:,} are listed. Write them all with -o."]
        listed = list(islice(coverage.lines(), 0 if path else MAX_LISTED if limit is None else limit))
        return Stale(
            tileset,
            count,
            coverage.counts,
            found.outdated,
            found.entities,
            listed,
            str(path) if path else None,
            warnings,
        )

    def tiles_diff(self, before: str | int, after: str | int) -> TileDiff:
        """Whether it was the data, the style or the renderer."""
        from muniment.tiles.runs import find_tile_run
        from muniment.tiles.sources import differences

        old, new = (find_tile_run(self._open(), str(run)) for run in (before, after))
        changes = differences(old.made.making, new.made.making)
        return TileDiff(
            old.run.id,
            new.run.id,
            sorted({change.kind for change in changes}, key=["data", "style", "renderer"].index),
            changes,
        )

    def tiles_coverage(self, run: str | int, *, budget: float = 0) -> RolledUp:
        """A run's coverage as the fewest quadkey prefixes within a budget, counted from the tiles that it made."""
        from muniment.tiles.coverage import TileCoverage
        from muniment.tiles.rollup import rolled_up
        from muniment.tiles.runs import find_tile_run

        entered = find_tile_run(store := self._open(), str(run))
        coverage, made = TileCoverage.of_run(store.blobs, entered.made), entered.made.tiles
        if budget and not entered.exact:
            raise InputError(
                f"Run {entered.run.position} was rolled up when it was recorded.", "Leave out --budget to see it."
            )
        coverage = rolled_up(coverage, budget) if budget else coverage
        covered, zooms, quadtree = sum(coverage.counts.values()), coverage.zooms, coverage.grid.quadtree
        prefixes = {zoom: coverage.quadkeys(zoom) for zoom in zooms if quadtree}
        rows = {zoom: list(coverage.rows(zoom)) for zoom in zooms if not quadtree}
        count = sum(map(len, prefixes.values())) + sum(map(len, rows.values()))
        return RolledUp(entered.run.id, made, covered, (covered - made) / (made or 1), count, prefixes, rows)

    def _index(self, tileset: str) -> "TileIndex":
        from muniment.tiles.index import TileIndex

        store = self._open()
        return store.kept(("tiles", tileset), lambda: TileIndex(store, tileset))

    def _stale(self, tileset: str, sources: Sources = (), renderer: str | None = None) -> "StaleTiles":
        from muniment.tiles.coverage import TileCoverage
        from muniment.tiles.sources import renderer_of
        from muniment.tiles.stale import StaleTiles, stale

        index, view = self._index(tileset), self._view()
        if not (drawn := index.last.made.drawn):
            return stale(
                index, view, self.folder, self._resolve(index.store, sources), renderer and renderer_of(renderer)
            )
        from muniment.tiles.build import due, in_archive

        if sources or renderer:
            raise InputError(
                f"{tileset} is drawn from entities, whose versions the store knows.",
                "Leave out --source and --renderer.",
            )
        work = due(view, in_archive(view, tileset, self.folder / drawn.path) or index.last, drawn.drawing)
        absent = [] if (self.folder / drawn.path).exists() else [f"{drawn.path} is not here, so a build draws it all."]
        every = TileCoverage(index.grid, {zoom: one.where(one.runs > 0) for zoom, one in index.zooms.items()})
        return (
            StaleTiles(work.stale, [], absent, work.entities)
            if work.stale
            else StaleTiles(every, [], [f"Every tile is stale: {work.why}."])
        )

    def _resolve(self, store: Store, given: Sources, *, style: bool = False) -> list[TileSource]:
        from muniment.tiles.sources import resolve

        written = (
            [f"{name}={os.fspath(path)}" for name, path in given.items()]
            if isinstance(given, Mapping)
            else [given]
            if isinstance(given, str)
            else given
        )
        view = StoreView.at(store) if written and store.ledger.size() else None
        return [resolve(one, self.folder, view, style=style) for one in written]
