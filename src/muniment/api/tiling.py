"""Map tiles: recording what made them, asking about them, stamping and building them."""

import os
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import msgspec

from muniment.api.base import Base, StrPath
from muniment.errors import InputError, NotFoundError
from muniment.model import clock
from muniment.model.tiles import (
    WEB_MERCATOR,
    ZOOMS,
    Drawing,
    Making,
    Recorded,
    RolledUp,
    Stale,
    StampedTiles,
    TileDiff,
    TileRunInfo,
    TilesBuilt,
    Tilesets,
    TileSource,
    TileWhy,
)
from muniment.resolve.moment import Moment
from muniment.store import Store

if TYPE_CHECKING:
    from muniment.tiles.index import Index
    from muniment.tiles.journal import TileRun
    from muniment.tiles.stale import Found

Sources = Sequence[str] | Mapping[str, StrPath]
"""Each is NAME=PATH, NAME@VERSION or a source of the project; or a mapping from names to paths."""
MAX_LISTED = 1_000_000


class Tiling(Base):
    def tiles(
        self,
        tileset: str,
        *,
        renderer: str,
        sources: Sources = (),
        styles: Sources = (),
        grid: str | None = None,
        budget: float | None = None,
    ) -> "TileRun":
        """For `with project.tiles(…) as run`, with `run.done(z, x, y)` after each tile is written."""
        from muniment.tiles.journal import TileRun

        store = self._store(create=True)
        making = self._making(store, tileset, renderer, sources, styles, grid)
        return TileRun(
            store, self._actor, making, budget, lambda given, style: self._resolve(store, [given], style=style)[0]
        )

    def tiles_record(
        self,
        tileset: str,
        *,
        renderer: str,
        sources: Sources,
        styles: Sources = (),
        grid: str | None = None,
        budget: float | None = None,
        **which: Any,
    ) -> Recorded:
        """Record `tiles`, `lists` (with a `meaning`), `bbox` or `quadkeys` with `zoom`, or an `archive`."""
        from muniment.tiles.grid import grid_of
        from muniment.tiles.lists import Which
        from muniment.tiles.runs import record

        if not (sources or styles):
            raise InputError(
                "Nothing says what those tiles were made from.", "Give --source NAME=PATH or NAME@VERSION."
            )
        if not (given := Which(**which)):
            raise InputError(
                "Nothing says which tiles were made.", "Give --list, --bbox or --quadkey with --zoom, or an archive."
            )
        store = self._store(create=True)
        making = self._making(store, tileset, renderer, sources, styles, grid)
        if not (coverage := given.coverage(grid_of(making.grid))).zooms:
            raise InputError(
                "That names no tile at all.", "Nothing was recorded. Check the list, the zooms and the grid."
            )
        return Recorded(**record(store, self._actor, making, coverage, budget=budget).about)

    def tiles_run(
        self,
        tileset: str,
        command: Sequence[str],
        *,
        renderer: str,
        sources: Sources,
        styles: Sources = (),
        grid: str | None = None,
        budget: float | None = None,
        output: IO[Any] | None = None,
        **which: Any,
    ) -> Recorded:
        """Run a command. What it lists in $MUNIMENT_TILES_DONE is recorded, and if it succeeds so is `which`."""
        from muniment.tiles.command import run_command
        from muniment.tiles.lists import Which

        if not (sources or styles):
            raise InputError("Nothing says what those tiles are made from.", "Give --source NAME=PATH or NAME@VERSION.")
        run = self.tiles(tileset, renderer=renderer, sources=sources, styles=styles, grid=grid, budget=budget)
        status, warnings = run_command(run, command, Which(**which), output)
        assert run.result
        now = self._resolve(self._store(), sources) + self._resolve(self._store(), styles) if not status else []
        moved = [one.name for one in now if one.version not in (was.version for was in run.making.sources)]
        warnings += [f"{name} changed while the command ran, so its tiles are stale already." for name in moved]
        return msgspec.structs.replace(run.result, warnings=[*run.result.warnings, *warnings], status=status)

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
        from muniment.tiles.coverage import Coverage
        from muniment.tiles.lists import parse_zooms

        if file is not None and Path(file).suffix.lower() in (".mbtiles", ".pmtiles"):
            raise InputError(f"{file} is named as an archive, and this writes a list.", "Name a .txt or a .geojson.")
        found = self._stale(tileset, sources, renderer)
        coverage = Coverage(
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
        from muniment.tiles.coverage import Coverage
        from muniment.tiles.rollup import rolled_up
        from muniment.tiles.runs import find_tile_run

        entered = find_tile_run(store := self._open(), str(run))
        coverage, made = Coverage.of_run(store.blobs, entered.made), entered.made.tiles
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

    def tiles_stamp(
        self, tileset: str, source: StrPath, file: StrPath, *, run: str | int | None = None
    ) -> StampedTiles:
        """Copy an archive, a folder or one tile to a new one in which each tile carries the id of its run."""
        from muniment.tiles.runs import find_tile_run
        from muniment.tiles.stamping import stamp

        index = self._index(tileset)
        chosen = None if run is None else find_tile_run(index.store, str(run))
        if chosen and chosen.made.making.tileset != tileset:
            raise InputError(f"Run {run} is of {chosen.made.making.tileset}.", f"Name a run of {tileset}.")
        return stamp(index, Path(source), self._output(file), chosen, self._progress)

    def tiles_build(
        self,
        tileset: str,
        file: StrPath | None = None,
        *,
        fields: Sequence[str] = (),
        geometry: str | None = None,
        zoom: Any = None,
        full: bool = False,
    ) -> TilesBuilt:
        """Draw the preferred values as stamped vector tiles. What is not given stays as in the tileset's last build."""
        from muniment.tiles.build import build
        from muniment.tiles.lists import parse_zooms
        from muniment.tiles.runs import runs_of
        from muniment.tiles.sources import checked_name

        moment = self._moment()
        last = next(runs_of(moment.store, checked_name(tileset, "tileset")), None)
        if last and not last.made.drawn:
            raise InputError(f"{tileset} is made by another pipeline.", "Build under another name.")
        drawn = last.made.drawn if last else None
        was, shapes = (
            drawn.drawing if drawn else None,
            [name for name, field in moment.fields.items() if field.type == "geometry"],
        )
        shape = (
            moment.field(geometry).name
            if geometry
            else was.geometry
            if was and was.geometry in shapes
            else next(iter(shapes), None)
        )
        names = [moment.field(name).name for name in fields] or [
            name for name in (was.fields if was else moment.fields) if name in moment.fields
        ]
        zooms = parse_zooms(zoom) or ([was.minzoom, was.maxzoom] if was else ZOOMS)
        if shape not in shapes:
            raise InputError("Tiles need a field of type geometry.", "Map the shapes in muniment.toml, and build.")
        if not 0 <= zooms[0] <= zooms[-1] <= 20 or (zoom is not None and zooms[-1] - zooms[0] >= len(zooms)):
            raise InputError("Tiles are drawn at one unbroken range of zooms, within 0 to 20.", "Write it as 12-16.")
        drawing = Drawing(
            str(shape), tuple(dict.fromkeys(name for name in names if name not in shapes)), zooms[0], zooms[-1]
        )
        path = self._output(file or self.folder / (drawn.path if drawn else f"{tileset}.pmtiles")).absolute()
        return build(moment, tileset, drawing, path, self.folder, full, self._actor, self._progress)

    def _index(self, tileset: str) -> "Index":
        from muniment.tiles.index import Index

        store = self._open()
        return store.kept(("tiles", tileset), lambda: Index(store, tileset))

    def _stale(self, tileset: str, sources: Sources = (), renderer: str | None = None) -> "Found":
        from muniment.tiles.coverage import Coverage
        from muniment.tiles.sources import renderer_of
        from muniment.tiles.stale import Found, stale

        index, moment = self._index(tileset), self._moment()
        if not (drawn := index.last.made.drawn):
            return stale(
                index, moment, self.folder, self._resolve(index.store, sources), renderer and renderer_of(renderer)
            )
        from muniment.tiles.build import due, in_archive

        if sources or renderer:
            raise InputError(
                f"{tileset} is drawn from entities, whose versions the store knows.",
                "Leave out --source and --renderer.",
            )
        work = due(moment, in_archive(moment, tileset, self.folder / drawn.path) or index.last, drawn.drawing)
        absent = [] if (self.folder / drawn.path).exists() else [f"{drawn.path} is not here, so a build draws it all."]
        every = Coverage(index.grid, {zoom: one.where(one.runs > 0) for zoom, one in index.zooms.items()})
        return (
            Found(work.stale, [], absent, work.entities)
            if work.stale
            else Found(every, [], [f"Every tile is stale: {work.why}."])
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
        moment = Moment.at(store) if written and store.ledger.size() else None
        return [resolve(one, self.folder, moment, style=style) for one in written]

    def _making(
        self, store: Store, tileset: str, renderer: str, sources: Sources, styles: Sources, grid: str | None
    ) -> Making:
        from muniment.tiles.grid import grid_named
        from muniment.tiles.runs import runs_of
        from muniment.tiles.sources import checked_name, distinct, renderer_of

        last = next(runs_of(store, checked_name(tileset, "tileset")), None)
        known = last.made.making.grid if last else None
        tiling = grid_named(grid, Path()).definition if grid else known or WEB_MERCATOR
        if last and (last.made.drawn or tiling != known):
            why = "is drawn by `muniment tiles build`" if last.made.drawn else "has another grid"
            raise InputError(f"The tileset {tileset} {why}.", "Use another name.")
        found = distinct([*self._resolve(store, sources), *self._resolve(store, styles, style=True)])
        return Making(tileset, found, renderer_of(renderer), clock.now(), tiling)
