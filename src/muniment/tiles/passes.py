"""Expiry passes. A run that made only the changed tiles also says that every other tile is good for its versions.

It says so only of tiles that were good for the versions just before. So after a pass that was skipped or that failed,
the tiles which it should have spoken for stay stale.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby, islice

import numpy as np

from muniment.model.canonical import Frozen
from muniment.model.tiles import Making, OnlyChanged, TileSource, VersionStep
from muniment.resolve.view import StoreView
from muniment.store import Store
from muniment.tiles import intervals, versions
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.runs import Entered, runs_of

Version = tuple[str, str]
"""A source's name, and one of its versions."""
ABSENT = "none"
"""The version of a source before it was added."""
_RECENT = 20
"""How many runs are searched for the versions before a pass. Runs that overlap are recorded out of order."""


class Pass(Frozen, frozen=True):
    """What the user says of an expiry pass."""

    since: tuple[TileSource, ...] = ()
    """The versions that its list starts from. With none, it speaks only for data that has gone on by one version."""
    zooms: tuple[int, ...] = ()
    compared: bool = False
    """Its tiles were found by comparing every tile at those zooms with what it was."""


def only_changed(store: Store, making: Making, coverage: TileCoverage, given: Pass) -> tuple[OnlyChanged, list[str]]:
    """What a complete pass says of the other tiles, and warnings where that is less than the user may think."""
    earlier = _runs_before(store, making, coverage)
    since = {source.name: source.version for source in given.since}
    steps = []
    warnings = [
        f"--since names {name}, which is no source of this run." for name in since.keys() - _versions_of(making)
    ]
    for source in making.sources:
        before, is_certain = since.get(source.name), bool(since)
        # An expiry list knows nothing of a style.
        if not since and source.kind == "data" and (used := _versions_used(earlier, source.name)):
            before = used[-1].version
            is_certain = not _has_gone_back(used) and _follows_at_once(store, source, before)
        if not before or before == source.version:
            continue
        if is_certain:
            steps.append(VersionStep(source.name, before, source.version))
        else:
            warnings.append(
                f"Nothing shows that the list starts where the last run left {source.name}, so the other tiles stay "
                f"stale. If it does, record it again with --since {source.name}@{before}."
            )

    if given.compared or not coverage.zooms:
        return OnlyChanged(tuple(steps), given.zooms), warnings
    zooms = _whole_zooms(coverage)
    if lacking := sorted({*given.zooms, *coverage.zooms} - set(zooms)):
        warnings.append(
            f"At zoom {', '.join(map(str, lacking))} the list lacks tiles that lie above or below its others, "
            "so it says nothing of the tiles there."
        )
    return OnlyChanged(tuple(steps), zooms), warnings


def _whole_zooms(coverage: TileCoverage) -> tuple[int, ...]:
    """Those at which a list has every tile above its deepest ones. A change is in those too, and imposm omits them."""
    if not coverage.grid.quadtree:
        return tuple(coverage.zooms)
    deepest = coverage.zooms[-1]
    starts, ends = coverage[deepest][::2], coverage[deepest][1::2]
    whole = []
    for zoom in coverage.zooms:
        shift = 2 * (deepest - zoom)
        above = intervals.of_ranges(starts >> shift, (ends - 1 >> shift) + 1)
        if not len(intervals.combine(above, coverage[zoom], np.greater)):
            whole.append(zoom)
    return tuple(whole)


def _runs_before(store: Store, making: Making, coverage: TileCoverage) -> list[Entered]:
    """The latest runs, newest first, without the earlier tries at this very pass."""
    runs = list(islice(runs_of(store, making.tileset), _RECENT))
    while coverage.zooms and runs:
        tried = runs[0].made
        if _versions_of(tried.making) != _versions_of(making) or (tried.only_changed and not tried.partial):
            break
        if TileCoverage.of_run(store.blobs, tried).without(coverage).zooms:
            break
        runs.pop(0)
    return runs


def _versions_of(making: Making) -> dict[str, str]:
    return {source.name: source.version for source in making.sources}


def _versions_used(runs: Sequence[Entered], name: str) -> list[TileSource]:
    """Oldest first. Even a run that failed counts: the next list starts where its own ended."""
    started = sorted(runs, key=lambda entered: (entered.made.making.started, entered.run.position))
    used = (source for _, made in started for source in made.making.sources if source.name == name)
    return [source for source, _ in groupby(used)]


def _has_gone_back(used: Sequence[TileSource]) -> bool:
    """A list may then start at either version, since the older one may have served for only a few tiles."""
    return len(used) > 1 and versions.is_later(used[-2], used[-1])


def _follows_at_once(store: Store, source: TileSource, before: str) -> bool:
    """Whether no version can lie between the two."""
    if not source.captured:
        return versions.is_next(before, source.version)
    captures = sorted(StoreView.at(store).source(source.name).captures, key=lambda capture: capture.order)
    # A pipeline may have drawn from one that has since been withdrawn, but never from one that was not accepted.
    addresses = [capture.address for capture in captures if capture.status not in ("held", "dropped")]
    return [address for address, _ in groupby(addresses)][-2:] == [before, source.version]


class Linked:
    """Some versions, and all that passes lead to from them. Passes that overlap may be added in any order."""

    def __init__(self, start: Iterable[Version]) -> None:
        self.versions = dict.fromkeys(start)
        """In the order in which they were reached."""
        self._waiting: dict[Version, list[Version]] = {}

    def link(self, one: Version, other: Version) -> None:
        """Say that the one leads to the other."""
        self._waiting.setdefault(one, []).append(other)
        reached = [one] if one in self.versions else []
        while reached:
            version = reached.pop()
            self.versions.setdefault(version)
            reached += self._waiting.pop(version, [])


def good_for(making: Making, zoom: int, later: Iterable[OnlyChanged]) -> dict[str, str]:
    """By source, the last version that leaves a tile as it is, if not its own. `later` passes come oldest first."""
    own = _versions_of(making).items()
    good = Linked(own)
    for one in later:
        for step in one.steps if one.speaks_for(zoom) else ():
            good.link((step.name, step.before), (step.name, step.after))
    return dict(version for version in good.versions if version not in own)
