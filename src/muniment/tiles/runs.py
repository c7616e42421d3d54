"""Tile runs in the ledger."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from muniment.explain.every_kind import joined_sources
from muniment.model.runs import Run
from muniment.model.state import Source
from muniment.model.tiles import TILES, Drawing, Drawn, Making, OnlyChanged, TileRun
from muniment.resolve.view import StoreView, find_run
from muniment.store import Store
from muniment.store.transaction import transact
from muniment.support.errors import InputError
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.rollup import rolled_up


class Entered(NamedTuple):
    """A run of the ledger, with its record of the tiles that it made."""

    run: Run
    made: TileRun

    @classmethod
    def of(cls, store: Store, run: Run) -> "Entered":
        """Read a run's record from the store."""
        return cls(run, store.blobs.get_json(str(run.subject), TileRun))

    @property
    def exact(self) -> bool:
        """Whether it covers only tiles that it made, which a roll-up of format 1 may not."""
        return self.made.budget is not None or sum(self.made.covered.values()) == self.made.tiles

    @property
    def about(self) -> dict[str, Any]:
        """The members of a `TileRunInfo`."""
        run, made, making, drawn = self.run, self.made, self.made.making, self.made.drawn
        return {
            "run": run.id,
            "position": run.position,
            "tileset": making.tileset,
            "actor": run.actor,
            "started": making.started,
            "time": run.time,
            "sources": list(making.sources),
            "renderer": making.renderer,
            "tiles": made.tiles,
            "zooms": sorted(map(int, made.covered)),
            "exact": self.exact,
            "partial": made.partial,
            "over_coverage": (sum(made.covered.values()) - made.tiles) / (made.tiles or 1),
            "known_at": drawn.position if drawn else None,
            "as_of": drawn.as_of if drawn else None,
            "only_changed": made.only_changed,
        }


def runs_of(store: Store, tileset: str | None = None, after: int = 0, last: int | None = None) -> Iterator[Entered]:
    """The runs of one tileset or of all, newest first, from position `last` back to just after `after`."""
    for run in store.ledger.about(TILES, last):
        if run.position <= after:
            return
        entered = Entered.of(store, run)
        if tileset in (None, entered.made.making.tileset):
            yield entered


def drawn_from(view: StoreView, entered: Entered) -> list[Source]:
    """The sources of the values and shapes that it drew, as they then were."""
    drawn = entered.made.drawn
    if not drawn:
        return []
    return sources_of(view.earlier(drawn.position), drawn.drawing)


def sources_of(view: StoreView, drawing: Drawing) -> list[Source]:
    """Those that state a drawing's shapes and fields, or what these read of other entities."""
    own = view.of_kind(drawing.kind)
    names = set(own.closure(drawing.geometry, *drawing.fields))
    stating = [source for source in own.sources() if names.intersection(source.definition.fields)]
    return [*stating, *(source for source in joined_sources(own, names) if source not in stating)]


def rests_on_purged(view: StoreView, entered: Entered) -> bool:
    """Whether a run drew its tiles from evidence that has since been purged."""
    return any(source.rests_on_purged for source in drawn_from(view, entered))


def find_tile_run(store: Store, given: str) -> Entered:
    """The run with this position or id. Raises InputError if it made no tiles."""
    run = find_run(store, given)
    if run.topic != TILES:
        raise InputError(f"Run {run.position} is a {run.kind}, and made no tiles.", "`muniment log` lists the runs.")
    return Entered.of(store, run)


def record(
    store: Store,
    actor: str | None,
    making: Making,
    coverage: TileCoverage,
    *,
    id: str | None = None,
    budget: float | None = None,
    partial: str | None = None,
    drawn: Drawn | None = None,
    only_changed: OnlyChanged | None = None,
    checksums: str | None = None,
) -> Entered:
    """Commit a run of tiles. With a `budget`, it also counts their roll-up."""
    rolled = coverage if budget is None else rolled_up(coverage, budget)
    blobs = coverage.store(store.blobs)
    if checksums:
        blobs += (checksums,)
    made = TileRun(
        making=making,
        boxes=coverage.boxes,
        tiles=sum(coverage.counts.values()),
        covered={str(zoom): count for zoom, count in rolled.counts.items()},
        partial=partial,
        drawn=drawn,
        budget=budget,
        only_changed=only_changed,
        checksums=checksums,
        blobs=blobs,
    )
    kind = "tiles partial" if partial else "tiles"
    committed = transact(store, actor, lambda run: run.note(TILES, kind, made), id)
    return Entered(committed, made)
