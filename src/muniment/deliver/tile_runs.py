"""The view `tile_runs`."""

from muniment.model.tiles import TILES, TileRun
from muniment.resolve.claim_sql import listed, union
from muniment.resolve.view import StoreView
from muniment.support.engine import Database

_COLUMNS = {
    "run": "BIGINT",
    "run_id": "VARCHAR",
    "tileset": "VARCHAR",
    "actor": "VARCHAR",
    "started": "TIMESTAMP",
    "time": "TIMESTAMP",
    "renderer": "VARCHAR",
    "sources": "VARCHAR[]",
    "styles": "VARCHAR[]",
    "tiles": "BIGINT",
    "zooms": "BIGINT[]",
    "only_changed": "BOOLEAN",
    "partial": "VARCHAR",
}


def tile_run_rows(db: Database, view: StoreView) -> str:
    """A query with a row for each run of tiles that was in the ledger at the view's run."""
    rows: list[dict[str, object]] = []
    for run in view.store.ledger.about(TILES, view.position):
        made = view.blobs.get_json(str(run.subject), TileRun)
        making = made.making
        rows.append(
            {
                "run": run.position,
                "run_id": run.id,
                "tileset": making.tileset,
                "actor": run.actor,
                "started": making.started,
                "time": run.time,
                "renderer": making.renderer,
                "sources": [f"{one.name}@{one.version}" for one in making.sources if one.kind == "data"],
                "styles": [f"{one.name}@{one.version}" for one in making.sources if one.kind == "style"],
                "tiles": made.tiles,
                "zooms": sorted(map(int, made.covered)),
                "only_changed": bool(made.only_changed),
                "partial": made.partial,
            }
        )
    return union(_COLUMNS, listed(db, rows[::-1], _COLUMNS))
