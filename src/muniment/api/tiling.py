"""Map tiles: recording what made them, stamping them and building them."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import msgspec

from muniment.api.base import StrPath
from muniment.api.tile_asking import Sources, TileAsking
from muniment.model import clock
from muniment.model.tiles import (
    WEB_MERCATOR,
    ZOOMS,
    Drawing,
    Making,
    Recorded,
    StampedTiles,
    TilesBuilt,
)
from muniment.store import Store
from muniment.support.errors import InputError

if TYPE_CHECKING:
    from muniment.tiles.journal import OpenTileRun


class Tiling(TileAsking):
    def tiles(
        self,
        tileset: str,
        *,
        renderer: str,
        sources: Sources = (),
        styles: Sources = (),
        grid: str | None = None,
        budget: float | None = None,
    ) -> "OpenTileRun":
        """For `with project.tiles(…) as run`, with `run.done(z, x, y)` after each tile is written."""
        from muniment.tiles.journal import OpenTileRun

        store = self._store(create=True)
        making = self._making(store, tileset, renderer, sources, styles, grid)
        return OpenTileRun(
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

        view = self._view()
        last = next(runs_of(view.store, checked_name(tileset, "tileset")), None)
        if last and not last.made.drawn:
            raise InputError(f"{tileset} is made by another pipeline.", "Build under another name.")
        drawn = last.made.drawn if last else None
        was, shapes = (
            drawn.drawing if drawn else None,
            [name for name, field in view.fields.items() if field.type == "geometry"],
        )
        shape = (
            view.field(geometry).name
            if geometry
            else was.geometry
            if was and was.geometry in shapes
            else next(iter(shapes), None)
        )
        names = [view.field(name).name for name in fields] or [
            name for name in (was.fields if was else view.fields) if name in view.fields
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
        return build(view, tileset, drawing, path, self.folder, full, self._actor, self._progress)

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
