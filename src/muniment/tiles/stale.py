"""Which tiles of a recorded tileset were last built from an older version of a source."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from muniment.model.tiles import Changed, Making, TileSource
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError, suggest
from muniment.tiles import intervals
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.index import Painting, TileIndex, paint
from muniment.tiles.runs import Entered, runs_of
from muniment.tiles.sources import capture_of, hashed


class StaleTiles(NamedTuple):
    coverage: TileCoverage
    outdated: list[Changed]
    warnings: list[str]
    entities: int | None = None


def stale(
    index: TileIndex, view: StoreView, folder: Path, given: Sequence[TileSource], renderer: str | None
) -> StaleTiles:
    """A generous run may have made any tile that it covers, or not: so it can make one stale, and never fresh."""
    grid, store = index.grid, index.store
    runs = list(runs_of(store, index.tileset))
    current, warnings = _current(runs, view, folder, given)
    behind = {}
    for run, made in runs:
        if changes := _behind(made.making, current, renderer):
            behind[run.position] = changes

    generous = [entered for entered in runs if not entered.exact]
    exact = index.zooms
    if generous:
        exact = paint(store, (entered for entered in runs if entered.exact), {})
    parts = []
    seen: set[int] = set()
    for zoom, painting in exact.items():
        chosen = np.isin(painting.runs, list(behind))
        parts.append(TileCoverage(grid, {zoom: painting.where(chosen)}))
        seen.update(np.unique(painting.runs[chosen]).tolist())
    for run, made in generous:
        if run.position not in behind:
            continue
        own = TileCoverage.of_run(store.blobs, made)
        for zoom in own.zooms:
            painting = exact.get(zoom, Painting())
            left = intervals.combine(own[zoom], painting.where(painting.runs > run.position), lambda a, b: a & ~b)
            parts.append(TileCoverage(grid, {zoom: left}))
            if len(left):
                seen.add(run.position)
    outdated = dict.fromkeys(change for position in sorted(seen) for change in behind[position])
    return StaleTiles(TileCoverage.union(grid, parts), list(outdated), warnings)


def _current(
    runs: Sequence[Entered], view: StoreView, folder: Path, given: Sequence[TileSource]
) -> tuple[dict[str, str], list[str]]:
    """Each source is looked at again in the way that it was named by the last run to start that made a tile."""
    believed = view.store.times.believed
    started = sorted(runs, key=lambda one: (bool(one.made.tiles), believed(one.run.position, one.made.making.started)))
    last = {source.name: source for _, made in started for source in made.making.sources}
    current = {source.name: source.version for source in given}
    warnings = []
    for name in current:
        if name not in last:
            raise InputError(f'No run of that tileset has a source "{name}".', suggest(name, last))
    for name, source in last.items():
        if name in current:
            continue
        if source.captured:
            current[name] = capture_of(view, name) or "withdrawn"
        elif source.path and (folder / source.path).exists():
            current[name] = hashed(folder / source.path)
        else:
            current[name] = source.version
            if source.path:
                warnings.append(f"{source.path} is not here, so {name} is taken to be as its last run saw it.")
    return current, warnings


def _behind(making: Making, current: dict[str, str], renderer: str | None) -> list[Changed]:
    found = [
        Changed(one.kind, one.name, one.version, current[one.name])
        for one in making.sources
        if one.version != current[one.name]
    ]
    if renderer not in (None, making.renderer):
        found.append(Changed("renderer", "renderer", making.renderer, renderer))
    return found
