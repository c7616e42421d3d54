"""Questions about tiles. They write nothing to the store, and count the tiles of a killed run that is not yet in it."""

import os
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from muniment.deliver.files import replacing
from muniment.deliver.saving import output_path
from muniment.model.tiles import RolledUp, Stale, TileDiff, TileRunInfo, Tilesets, TileWhy
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import StrPath, When, Workspace
from muniment.store import Store
from muniment.support.errors import InputError, NotFoundError
from muniment.tiles import GivenSources
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.index import TileIndex, index_of
from muniment.tiles.journal import WAITING, with_killed_runs
from muniment.tiles.lists import parse_zooms
from muniment.tiles.passes import good_for
from muniment.tiles.rollup import rolled_up
from muniment.tiles.runs import find_tile_run, runs_of
from muniment.tiles.sources import differences, renderer_of, resolve_all
from muniment.tiles.stale import StaleTiles, stale

MAX_LISTED = 1_000_000


def store_to_ask(workspace: Workspace) -> Store:
    """The store that every question about tiles is put to."""
    return with_killed_runs(workspace.store_to_ask())


def list_tilesets(workspace: Workspace) -> Tilesets:
    """Every tileset, the one with the latest run first."""
    from muniment.tiles.overview import tilesets

    store = store_to_ask(workspace)
    return store.blobs.recent(("tilesets", store.ledger.size()), lambda: Tilesets(tilesets(store)))


def list_runs(workspace: Workspace, tileset: str, limit: int | None) -> list[TileRunInfo]:
    """A tileset's runs, newest first."""
    return [TileRunInfo(**entered.about) for entered in islice(runs_of(store_to_ask(workspace), tileset), limit)]


def describe_run(workspace: Workspace, run: str) -> TileRunInfo:
    """One run of tiles, by its position or its id."""
    return TileRunInfo(**find_tile_run(store_to_ask(workspace), run).about)


def why(
    workspace: Workspace,
    tileset: str,
    tile: str | tuple[int, int, int],
    *,
    served: StrPath | None,
    pixel: tuple[float, float] | None,
    field: str | None,
    known_at: When,
) -> TileWhy:
    """The latest run that covers a tile and, if asked, how far behind a served one is and what a pixel shows."""
    index = index_of(store_to_ask(workspace), tileset)
    zoom, x, y = place = index.grid.tile(tile)
    latest = index.at(zoom, index.grid.code(zoom, x, y))
    until = index.store.ledger.size()
    if latest and known_at is not None:
        until = workspace.view(known_at=known_at).position
        runs = runs_of(index.store, tileset, last=until)
        latest = next((one for one in runs if TileCoverage.of_run(index.store.blobs, one.made).has(*place)), None)
        if not latest:
            raise NotFoundError(f"No run of {tileset} had made {zoom}/{x}/{y} by then.", "Leave out --known-at.")
    if not latest:
        advice = f"It has runs at zoom {', '.join(map(str, sorted(index.zooms)))}. Rows count from the north."
        raise NotFoundError(f"No run of {tileset} covers {zoom}/{x}/{y}.", advice)
    passes = (said for position, said in index.passes if latest.run.position < position <= until)
    answer = TileWhy(**latest.about, tile=f"{zoom}/{x}/{y}", good_for=good_for(latest.made.making, zoom, passes))
    if served is None and pixel is None:
        return answer

    from muniment.tiles.served import behind, received, values_at

    run, data, lag = latest, None, None
    if served is not None:
        run, data = received(index, place, os.fspath(served))
        if run.run.position > until:
            raise InputError(
                f"The served tile is of run {run.run.position}, which came later.", "Leave out --known-at."
            )
        lag = behind(index, place, run, latest)
    values = []
    if pixel:
        values = values_at(index, place, pixel, run, data, workspace.folder, field)
    return replace(answer, served=lag, values=values)


def list_stale(
    workspace: Workspace,
    tileset: str,
    file: StrPath | None,
    *,
    sources: GivenSources,
    renderer: str | None,
    zoom: Any,
    limit: int | None,
) -> Stale:
    """The stale tiles at these zooms: listed in the answer, or written to `file`."""
    if file is not None and Path(file).suffix.lower() in (".mbtiles", ".pmtiles"):
        raise InputError(f"{file} is named as an archive, and this writes a list.", "Name a .txt or a .geojson.")
    found = find_stale(workspace, tileset, sources, renderer)
    if found.question:
        raise found.question
    zooms = parse_zooms(zoom) or found.coverage.zooms
    coverage = TileCoverage(found.coverage.grid, {one: found.coverage[one] for one in zooms})
    count = sum(coverage.counts.values())
    warnings = list(found.warnings)
    listed = []
    if file is not None:
        _write(coverage, output_path(workspace, file))
    else:
        listed = list(islice(coverage.lines(), MAX_LISTED if limit is None else limit))
        if limit is None and count > MAX_LISTED:
            warnings.append(f"Only the first {MAX_LISTED:,} are listed. Write them all with -o.")
    return Stale(
        tileset=tileset,
        count=count,
        by_zoom=coverage.counts,
        outdated=found.outdated,
        entities=found.entities,
        tiles=listed,
        path=None if file is None else str(Path(file)),
        warnings=warnings,
    )


def _write(coverage: TileCoverage, path: Path) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() in (".geojson", ".json"):
            file.write(msgspec.json.encode({"type": "FeatureCollection", "features": list(coverage.features())}))
        else:
            file.writelines(f"{line}\n".encode() for line in coverage.lines())


def find_stale(
    workspace: Workspace, tileset: str, sources: GivenSources = (), renderer: str | None = None
) -> StaleTiles:
    """The tiles to make again, of a tileset that was recorded or of one that was drawn from entities."""
    index = index_of(store_to_ask(workspace), tileset)
    view = StoreView.at(index.store)
    if not index.last.made.drawn:
        given = resolve_all(index.store, workspace.folder, sources)
        found = stale(index, view, workspace.folder, given, renderer and renderer_of(renderer))
        if index.last.made.partial == WAITING:
            found.warnings.append(f"The tiles of run {index.last.run.id} are counted, although {WAITING}.")
        return found
    if sources or renderer:
        raise InputError(
            f"{tileset} is drawn from entities, whose versions the store knows.", "Leave out --source and --renderer."
        )
    return _stale_of_drawn(index, view, workspace.folder)


def _stale_of_drawn(index: TileIndex, view: StoreView, folder: Path) -> StaleTiles:
    from muniment.tiles.build import due, in_archive

    drawn = index.last.made.drawn
    assert drawn
    archive = folder / drawn.path
    work = due(view, in_archive(view, index.tileset, archive) or index.last, drawn.drawing)
    if work.stale:
        warnings = []
        if not archive.exists():
            warnings.append(f"{drawn.path} is not here, so a build draws it all.")
        return StaleTiles(work.stale, [], warnings, work.entities)
    every = {zoom: painting.where(painting.runs > 0) for zoom, painting in index.zooms.items()}
    return StaleTiles(TileCoverage(index.grid, every), [], [f"Every tile is stale: {work.why}."])


def diff(workspace: Workspace, before: str, after: str) -> TileDiff:
    """What differs between what two runs were made from."""
    store = store_to_ask(workspace)
    old, new = find_tile_run(store, before), find_tile_run(store, after)
    changes = differences(old.made.making, new.made.making)
    causes = sorted({change.kind for change in changes}, key=["data", "style", "renderer"].index)
    return TileDiff(old.run.id, new.run.id, list(causes), changes)


def coverage_of(workspace: Workspace, run: str, budget: float) -> RolledUp:
    """A run's coverage as quadkey prefixes or, in a grid that is no quadtree, as stretches of rows."""
    store = store_to_ask(workspace)
    entered = find_tile_run(store, run)
    coverage = TileCoverage.of_run(store.blobs, entered.made)
    if budget := budget or entered.made.budget or 0:
        if not entered.exact:
            problem = f"Run {entered.run.position} was rolled up when it was recorded."
            raise InputError(problem, "Leave out --budget to see it.")
        coverage = rolled_up(coverage, budget)
    prefixes, intervals = {}, {}
    if coverage.grid.quadtree:
        prefixes = {zoom: coverage.quadkeys(zoom) for zoom in coverage.zooms}
    else:
        intervals = {zoom: list(coverage.rows(zoom)) for zoom in coverage.zooms}
    made = entered.made.tiles
    covered = sum(coverage.counts.values())
    return RolledUp(
        run=entered.run.id,
        tiles=made,
        covered=covered,
        over_coverage=(covered - made) / (made or 1),
        count=sum(map(len, prefixes.values())) + sum(map(len, intervals.values())),
        prefixes=prefixes,
        intervals=intervals,
    )
