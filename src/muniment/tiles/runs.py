"""Tile runs in the ledger."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from muniment.model.runs import Run
from muniment.model.state import Source
from muniment.model.tiles import TILES, Drawn, Making, TileRun
from muniment.resolve.view import StoreView, find_run
from muniment.store import Store
from muniment.store.transaction import transact
from muniment.support.errors import InputError
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.rollup import rolled_up


class Entered(NamedTuple):
    run: Run
    made: TileRun

    @classmethod
    def of(cls, store: Store, run: Run) -> "Entered":
        return cls(run, store.blobs.get_json(str(run.subject), TileRun))

    @property
    def exact(self) -> bool:
        return sum(self.made.covered.values()) == self.made.tiles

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
        }


def runs_of(store: Store, tileset: str | None = None, after: int = 0, last: int | None = None) -> Iterator[Entered]:
    """Newest first."""
    for run in store.ledger.about(TILES, last):
        if run.position <= after:
            return
        if (entered := Entered.of(store, run)).made.making.tileset == tileset or tileset is None:
            yield entered


def drawn_from(view: StoreView, entered: Entered) -> list[Source]:
    """The sources of the values and shapes that it drew, as they then were."""
    if not (drawn := entered.made.drawn):
        return []
    then = view.earlier(drawn.position)
    names = set(then.closure(drawn.drawing.geometry, *drawn.drawing.fields))
    return [source for source in then.sources() if names.intersection(source.definition.fields)]


def rests_on_purged(view: StoreView, entered: Entered) -> bool:
    return any(source.rests_on_purged for source in drawn_from(view, entered))


def find_tile_run(store: Store, given: str) -> Entered:
    if (run := find_run(store, given)).topic != TILES:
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
) -> Entered:
    stored = coverage if budget is None else rolled_up(coverage, budget)
    covered = {str(zoom): count for zoom, count in stored.counts.items()}
    made = TileRun(
        making, stored.boxes, sum(coverage.counts.values()), covered, partial, drawn, blobs=stored.store(store.blobs)
    )
    return Entered(
        transact(store, actor, lambda run: run.note(TILES, "tiles partial" if partial else "tiles", made), id), made
    )
