"""Which tiles of a recorded tileset were last built from an older version of a source."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from muniment.model.tiles import Changed, TileSource
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError, suggest
from muniment.tiles import intervals, versions
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.index import Painting, TileIndex, paint
from muniment.tiles.passes import ABSENT, Linked
from muniment.tiles.runs import Entered, runs_of
from muniment.tiles.sources import capture_of, hashed


class StaleTiles(NamedTuple):
    coverage: TileCoverage
    outdated: list[Changed]
    warnings: list[str]
    entities: int | None = None
    question: InputError | None = None
    """Set if the user must say which version is the present one, before anything is drawn from this list."""


def stale(
    index: TileIndex, view: StoreView, folder: Path, given: Sequence[TileSource], renderer: str | None
) -> StaleTiles:
    """The tiles that were not made from each source's present version, nor found good for it by expiry passes."""
    grid, store = index.grid, index.store
    runs = list(runs_of(store, index.tileset))
    generous = {one.run.position: TileCoverage.of_run(store.blobs, one.made) for one in runs if not one.exact}
    exact = index.zooms
    if generous:
        exact = paint(store, (entered for entered in runs if entered.exact), {})
    showing = {position for painting in index.zooms.values() for position in np.unique(painting.runs).tolist()} - {0}
    current, warnings, question = _current(runs, showing, view, folder, given)
    added = _added(runs, index, showing)

    parts = []
    outdated: dict[int, list[Changed]] = {}
    for zoom in index.zooms:
        behind = _behind(runs, zoom, current, added, renderer)
        painting = exact.get(zoom, Painting())
        chosen = np.isin(painting.runs, list(behind))
        parts.append(TileCoverage(grid, {zoom: painting.where(chosen)}))
        outdated |= {position: behind[position] for position in np.unique(painting.runs[chosen]).tolist()}
        # A roll-up of format 1 may have made any tile that it covers, or not: so it makes one stale, and never fresh.
        for position, covered in generous.items():
            if position in behind:
                left = intervals.combine(covered[zoom], painting.where(painting.runs > position), np.greater)
                parts.append(TileCoverage(grid, {zoom: left}))
                if len(left):
                    outdated[position] = behind[position]
    changes = list(dict.fromkeys(change for position in sorted(outdated) for change in outdated[position]))
    steps = (step for _, made in runs if made.only_changed for step in made.only_changed.steps)
    spoken_for = {step.name for step in steps if step.before == ABSENT}
    for name in sorted({change.name for change in changes if change.before is None} - spoken_for):
        warnings.append(
            f"The tiles from before {name} was added count as stale. If it touches only those that were drawn with "
            f"it, record them again with --only-changed --since {name}@{ABSENT}."
        )
    if _may_have_been_a_pass(runs, outdated, current):
        moved = [one for one in runs[1].made.making.sources if one.version != current[one.name]]
        since = " ".join(f"--since {one.name}@{one.version}" for one in moved)
        warnings.append(
            f"If the tiles of run {runs[0].run.position} are all that its new versions touch, "
            f"the others are not stale. Record it again with --only-changed {since}."
        )
    return StaleTiles(TileCoverage.union(grid, parts), changes, warnings, question=question)


def _current(
    runs: Sequence[Entered], showing: set[int], view: StoreView, folder: Path, given: Sequence[TileSource]
) -> tuple[dict[str, str], list[str], InputError | None]:
    """Each source's present version. It is looked at again in the way that a run named it."""
    believed = view.store.times.believed

    def order(one: Entered) -> tuple[bool, str]:
        counts = bool(one.made.tiles or one.made.only_changed) or not one.made.partial
        return counts, believed(one.run.position, one.made.making.started)

    used: dict[str, list[TileSource]] = {}
    for _, made in sorted(runs, key=order):
        for source in made.making.sources:
            used.setdefault(source.name, []).append(source)
    current = {source.name: source.version for source in given}
    warnings = []
    for name in current:
        if name not in used:
            raise InputError(f'No run of that tileset has a source "{name}".', suggest(name, used))
    in_use = _in_use(runs, showing)
    steps = [step for _, made in runs if made.only_changed for step in made.only_changed.steps]
    question = None
    for name, in_order in used.items():
        if name in current:
            continue
        rollbacks = versions.rolled_back_to(in_order, steps)
        source = versions.present(in_order, rollbacks)
        if source not in in_use:
            source = in_order[-1]
        if source != in_order[-1] and _was_drawn_twice(runs, showing, in_order[-1], source):
            question = _which_version(source, in_order[-1])
        doubt = _doubt(source, [one for one in in_order if one in in_use])
        if doubt and not (source == in_order[-1] and source in rollbacks):
            warnings.append(f"{versions.label(source)} is taken to be the present version of {name}, {doubt}.")
        if source.captured:
            current[name] = capture_of(view, name) or "withdrawn"
        elif source.path and (folder / source.path).exists():
            current[name] = hashed(folder / source.path)
        else:
            current[name] = source.version
            if source.path:
                warnings.append(f"{source.path} is not here, so {name} is taken to be as its last run saw it.")
    return current, warnings, question


def _was_drawn_twice(runs: Sequence[Entered], showing: set[int], older: TileSource, present: TileSource) -> bool:
    """Whether stale tiles of the older version were drawn from it again. Such a pipeline would never finish."""
    since_present = takewhile(lambda one: present not in one.made.making.sources, runs)
    return any(
        made.tiles and run.position not in showing and older in made.making.sources for run, made in since_present
    )


def _which_version(later: TileSource, older: TileSource) -> InputError:
    back, stay = (f"{one.name}={one.path}" if one.path else f"{one.name}@{one.version}" for one in (older, later))
    return InputError(
        f"Tiles were drawn again from {versions.label(older)}, and others are from the later {versions.label(later)}, "
        f"so it is unclear which is the present version of {older.name}.",
        f"To go back, give --source {back}. Otherwise give --source {stay}, and draw those tiles from that.",
    )


def _doubt(present: TileSource, in_use: Sequence[TileSource]) -> str | None:
    """Why the user may mean another of the versions that are in use, which come in the order of their runs."""
    others = [one for one in in_use if versions.label(one) != versions.label(present)]
    if not others or present.captured:
        return None
    other = others[-1]
    if other == in_use[-1]:
        doubt = f"although the last run used the earlier {versions.label(other)}"
    elif not versions.is_later(present, other):
        doubt = f"since it was used after {versions.label(other)}"
    else:
        return None
    return f"{doubt}. If it is not, give --source"


def _in_use(runs: Sequence[Entered], showing: set[int]) -> set[TileSource]:
    """The versions that some tile is from, or is good for. A rebuild of every tile ends all earlier ones."""
    oldest = min(showing, default=0)
    return {
        source
        for run, made in runs
        if run.position in showing or (made.only_changed and run.position > oldest)
        for source in made.making.sources
    }


def _added(runs: Sequence[Entered], index: TileIndex, showing: set[int]) -> dict[int, list[TileSource]]:
    """By position, the sources in use that each run was the first to name, since every tile was last drawn at once."""
    every_tile = sum(intervals.size(painting.where(painting.runs > 0)) for painting in index.zooms.values())
    names = {source.name for source in _in_use(runs, showing)}
    first: dict[str, tuple[int, TileSource]] = {}
    for run, made in runs:
        first |= {source.name: (run.position, source) for source in made.making.sources if source.name in names}
        if made.tiles == every_tile:
            break
    added: dict[int, list[TileSource]] = {}
    for position, source in first.values():
        added.setdefault(position, []).append(source)
    return added


def _behind(
    runs: Sequence[Entered],
    zoom: int,
    current: dict[str, str],
    added: dict[int, list[TileSource]],
    renderer: str | None,
) -> dict[int, list[Changed]]:
    """By position, what has changed for each run whose tiles at this zoom are stale. `runs` come newest first."""
    good = Linked(current.items())
    behind = {}
    lacking: list[TileSource] = []  # what later runs added
    for run, made in runs:
        making = made.making
        changes = [
            Changed(one.kind, one.name, one.version, current[one.name])
            for one in making.sources
            if (one.name, one.version) not in good.versions
        ]
        named = {one.name for one in making.sources}
        changes += [
            Changed(one.kind, one.name, None, current[one.name])
            for one in lacking
            if one.name not in named and (one.name, ABSENT) not in good.versions
        ]
        lacking += added.get(run.position, ())
        if renderer not in (None, making.renderer):
            changes.append(Changed("renderer", "renderer", making.renderer, renderer))
        if changes:
            behind[run.position] = changes
        # An earlier run's tile that still shows was not in this pass, and so is as good for one version as the other.
        if made.only_changed and made.only_changed.speaks_for(zoom):
            for step in made.only_changed.steps:
                good.link((step.name, step.after), (step.name, step.before))
    return behind


def _may_have_been_a_pass(runs: Sequence[Entered], outdated: dict[int, list[Changed]], current: dict[str, str]) -> bool:
    """Whether the last run is complete and up to date, and left stale the tiles of the versions just before it."""
    if len(runs) < 2 or not outdated:
        return False
    last, before = runs[0].made, runs[1].made
    if last.partial or last.only_changed or before.partial:
        return False
    is_current = all(source.version == current[source.name] for source in last.making.sources)
    return is_current and any(source.version != current[source.name] for source in before.making.sources)
