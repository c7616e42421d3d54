"""Recording the tiles that another pipeline makes."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from msgspec.structs import replace

from muniment.model import clock
from muniment.model.tiles import WEB_MERCATOR, Making, Recorded, TileSource
from muniment.resolve.workspace import Workspace
from muniment.store import Store
from muniment.support.errors import InputError
from muniment.tiles import GivenSources
from muniment.tiles.changed import made_since_recorded
from muniment.tiles.command import run_command
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.grid import grid_named, grid_of
from muniment.tiles.journal import OpenTileRun
from muniment.tiles.lists import Which, Zooms, only, parse_zooms
from muniment.tiles.passes import Pass, only_changed
from muniment.tiles.runs import record, runs_of
from muniment.tiles.sources import checked_name, distinct, renderer_of, resolve_all


class Pipeline(NamedTuple):
    """What the user says of a run, before its sources are resolved to versions."""

    tileset: str
    renderer: str
    sources: GivenSources
    styles: GivenSources
    grid: str | None
    only_changed: bool = False
    since: GivenSources = ()


def open_run(workspace: Workspace, pipeline: Pipeline, budget: float | None, zoom: Zooms = None) -> OpenTileRun:
    """A run that is ready for its `with` block."""
    store = workspace.store_to_write()

    def resolve(given: str, style: bool) -> TileSource:
        return resolve_all(store, workspace.folder, [given], style=style)[0]

    return OpenTileRun(
        store=store,
        actor=workspace.actor,
        making=_making(store, workspace.folder, pipeline),
        budget=budget,
        resolve=resolve,
        expiry=_pass_of(store, workspace.folder, pipeline, zoom),
    )


def record_made(
    workspace: Workspace, pipeline: Pipeline, which: Which, budget: float | None, *, everything: bool
) -> Recorded:
    """Record tiles that are already made. Of an archive, only those that changed count, unless `everything`."""
    if not (pipeline.sources or pipeline.styles):
        raise InputError("Nothing says what those tiles were made from.", "Give --source NAME=PATH or NAME@VERSION.")
    if not which:
        advice = "Give --list, --bbox or --quadkey with --zoom, or an archive."
        raise InputError("Nothing says which tiles were made.", advice)
    store = workspace.store_to_write()
    making = _making(store, workspace.folder, pipeline)
    grid = grid_of(making.grid)
    expiry = _pass_of(store, workspace.folder, pipeline, which.zoom)
    named = dataclasses.replace(which, archive=None, of_a_pass=bool(expiry))
    coverage = named.coverage(grid)
    checksums = None
    warnings: list[str] = []
    if which.archive:
        changed, held, checksums, warnings = made_since_recorded(
            store, pipeline.tileset, grid, Path(which.archive), everything=everything
        )
        coverage = TileCoverage.union(grid, [coverage, only(changed, parse_zooms(which.zoom))])
        if expiry and not named:
            expiry = replace(expiry, zooms=expiry.zooms or tuple(held), compared=True)
    if not (coverage.zooms or expiry or warnings):
        raise InputError("That names no tile at all.", "Nothing was recorded. Check the list, the zooms and the grid.")
    said = None
    if expiry:
        said, doubts = only_changed(store, making, coverage, expiry)
        warnings += doubts
    entered = record(store, workspace.actor, making, coverage, budget=budget, only_changed=said, checksums=checksums)
    return Recorded(**entered.about, warnings=warnings)


def record_command(
    workspace: Workspace,
    pipeline: Pipeline,
    command: Sequence[str],
    which: Which,
    *,
    budget: float | None,
    output: IO[Any] | None,
    everything: bool,
) -> Recorded:
    """Run a command inside a run, and warn of any source that changed meanwhile."""
    if not (pipeline.sources or pipeline.styles):
        raise InputError("Nothing says what those tiles are made from.", "Give --source NAME=PATH or NAME@VERSION.")
    run = open_run(workspace, pipeline, budget, which.zoom)
    status, warnings = run_command(run, command, which, output, everything=everything)
    assert run.result
    if not status:
        versions_read = {source.version for source in run.making.sources}
        for source in _resolved(workspace.store(), workspace.folder, pipeline):
            if source.version not in versions_read:
                warnings.append(f"{source.name} changed while the command ran, so its tiles are stale already.")
    return replace(run.result, warnings=[*run.result.warnings, *warnings], status=status)


def _making(store: Store, folder: Path, pipeline: Pipeline) -> Making:
    last = next(runs_of(store, checked_name(pipeline.tileset, "tileset")), None)
    grid = last.made.making.grid if last else WEB_MERCATOR
    if pipeline.grid:
        grid = grid_named(pipeline.grid, Path()).definition
    if last and last.made.drawn:
        raise InputError(f"The tileset {pipeline.tileset} is drawn by `muniment tiles build`.", "Use another name.")
    if last and grid != last.made.making.grid:
        raise InputError(f"The tileset {pipeline.tileset} has another grid.", "Use another name.")
    return Making(
        tileset=pipeline.tileset,
        sources=distinct(_resolved(store, folder, pipeline)),
        renderer=renderer_of(pipeline.renderer),
        started=clock.now(),
        grid=grid,
    )


def _pass_of(store: Store, folder: Path, pipeline: Pipeline, zoom: Zooms) -> Pass | None:
    if not pipeline.only_changed:
        if pipeline.since:
            raise InputError("--since says where a list of changed tiles starts.", "Give --only-changed too.")
        return None
    return Pass(distinct(resolve_all(store, folder, pipeline.since)), tuple(parse_zooms(zoom)))


def _resolved(store: Store, folder: Path, pipeline: Pipeline) -> list[TileSource]:
    return resolve_all(store, folder, pipeline.sources) + resolve_all(store, folder, pipeline.styles, style=True)
