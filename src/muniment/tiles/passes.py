"""Expiry passes. A run that made only the changed tiles also says that every other tile is good for its versions.

It says so only of tiles that were good for the versions just before. So after a pass that was skipped or that failed,
the tiles which it should have spoken for stay stale.
"""

from collections.abc import Iterable, Sequence
from itertools import islice

from muniment.model.canonical import Frozen
from muniment.model.tiles import Making, OnlyChanged, TileSource, VersionStep
from muniment.resolve.view import StoreView
from muniment.store import Store
from muniment.tiles import versions
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.runs import Entered, runs_of

_RECENT = 20
"""How many runs are searched for the versions before a pass. Runs that overlap are recorded out of order."""


class Pass(Frozen, frozen=True):
    """What the user says of an expiry pass."""

    since: tuple[TileSource, ...] = ()
    """The versions that its list starts from. Any other source starts from where the tileset's runs left it."""
    zooms: tuple[int, ...] = ()


def only_changed(store: Store, making: Making, coverage: TileCoverage, given: Pass) -> tuple[OnlyChanged, list[str]]:
    """What a complete pass says of the other tiles, and warnings where that is less than the user may think."""
    earlier = _runs_before(store, making, coverage)
    since = {source.name: source.version for source in given.since}
    steps = []
    warnings = [
        f"--since names {name}, which is no source of this run." for name in since.keys() - _versions_of(making)
    ]
    for source in making.sources:
        before = since.get(source.name) or _version_in(earlier, source.name)
        if before in (None, source.version):
            continue
        step = VersionStep(source.name, str(before), source.version)
        if source.name not in since and (gap := _gap(store, source, step, earlier)):
            warnings.append(
                f"A pass seems to have been skipped: {gap}. So the other tiles stay stale. If the list has all that "
                f"changed since {step.before}, record it again with --since {step.name}@{step.before}."
            )
        else:
            steps.append(step)
    # A list at zoom 14 says nothing of zoom 13. One that is empty says that nothing changed at all.
    return OnlyChanged(tuple(steps), given.zooms or tuple(coverage.zooms)), warnings


def _runs_before(store: Store, making: Making, coverage: TileCoverage) -> list[Entered]:
    """The latest runs, newest first, without the earlier tries at this very pass."""
    runs = list(islice(runs_of(store, making.tileset), _RECENT))
    while coverage.zooms and runs:
        tried = runs[0].made
        if _versions_of(tried.making) != _versions_of(making) or tried.only_changed:
            break
        if TileCoverage.of_run(store.blobs, tried).without(coverage).zooms:
            break
        runs.pop(0)
    return runs


def _versions_of(making: Making) -> dict[str, str]:
    return {source.name: source.version for source in making.sources}


def _version_in(runs: Sequence[Entered], name: str) -> str | None:
    """Even a run that failed counts: the next list starts where its own ended."""
    started = sorted(runs, key=lambda entered: (entered.made.making.started, entered.run.position))
    used = [source for _, made in started for source in made.making.sources if source.name == name]
    if not used:
        return None
    return versions.latest(used[-1], used).version


def _gap(store: Store, source: TileSource, step: VersionStep, earlier: Sequence[Entered]) -> str | None:
    """The sign, if there is one, that a version lies between the two of a step."""
    if source.captured:
        releases = StoreView.at(store).source(source.name)
        addresses = [releases.capture_of(table).address for table in range(len(releases.tables))]
        if addresses[-2:] != [step.before, step.after]:
            return f"{step.name} has had more than one release since the last run"
        return None
    apart = versions.distance(step.before, step.after)
    if not apart:
        return None
    size, unit = apart
    usual = 1 if unit == "versions" else None
    past = (one for _, made in earlier if made.only_changed for one in made.only_changed.steps if one.name == step.name)
    sizes = [found[0] for one in past if (found := versions.distance(one.before, one.after))]
    if sizes:
        usual = min(sizes)
    if usual and 2 * size >= 3 * usual:  # months differ in length
        return f"{step.name} went on by {size:,} {unit}, and a pass usually takes {usual:,}"
    return None


def good_for(making: Making, zoom: int, later: Iterable[OnlyChanged]) -> dict[str, str]:
    """By source, the last version that leaves a tile as it is, if not its own. `later` passes come oldest first."""
    good = set(_versions_of(making).items())
    last = {}
    for one in later:
        for step in one.steps:
            if one.speaks_for(zoom) and (step.name, step.before) in good:
                good.add((step.name, step.after))
                last[step.name] = step.after
    return last
