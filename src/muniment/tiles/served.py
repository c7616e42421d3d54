"""From what a user received back to its run, and from a pixel to the values that were drawn there."""

from datetime import datetime
from pathlib import Path

from muniment.model.answers import Why
from muniment.model.tiles import Served, TileRunInfo
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError, NotFoundError, PurgedError
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.grid import Tile, degrees
from muniment.tiles.index import TileIndex
from muniment.tiles.marks import MAX_TILE, read_stamp
from muniment.tiles.runs import Entered, find_tile_run, rests_on_purged, runs_of
from muniment.tiles.sources import differences

_REACH = 2
"""How many pixels away a point or a line may be."""


def received(index: TileIndex, tile: Tile, given: str) -> tuple[Entered, bytes | None]:
    """By the id in X-Tile-Run, or from the tile's own file."""
    data = Path(given).read_bytes()[:MAX_TILE] if Path(given).is_file() else None
    if data is not None and not read_stamp(data):
        raise NotFoundError(
            f"{given} has no stamp.", "It was made before stamping began, or saved again by another program."
        )
    entered = find_tile_run(index.store, given if data is None else str(read_stamp(data)))
    if entered.made.making.tileset != index.tileset or not TileCoverage.of_run(index.store.blobs, entered.made).has(
        *tile
    ):
        wanted = "{} {}/{}/{}".format(index.tileset, *tile)
        problem = f"Run {entered.run.id}, of {entered.made.making.tileset}, did not make {wanted}."
        raise NotFoundError(problem, "The user was sent another tile than that one.")
    return entered, data


def behind(index: TileIndex, tile: Tile, served: Entered, latest: Entered) -> Served:
    since = runs_of(index.store, index.tileset, served.run.position, latest.run.position)
    count = sum(TileCoverage.of_run(index.store.blobs, made).has(*tile) for _, made in since)
    gap = datetime.fromisoformat(latest.run.time) - datetime.fromisoformat(served.run.time)
    return Served(
        TileRunInfo(**served.about),
        count,
        int(gap.total_seconds()),
        differences(served.made.making, latest.made.making),
    )


def values_at(
    index: TileIndex,
    tile: Tile,
    pixel: tuple[float, float],
    run: Entered,
    data: bytes | None,
    folder: Path,
    field: str | None,
) -> list[Why]:
    import shapely
    from shapely.geometry import shape

    from muniment.explain.why import show
    from muniment.tiles.archives import open_archive
    from muniment.tiles.tippecanoe import features_in

    if not (drawn := run.made.drawn):
        raise InputError(
            f"{index.tileset} was not drawn from entities.", "A pixel leads to a value only after `tiles build`."
        )
    if not all(0 <= place <= 256 for place in pixel):
        raise InputError("A pixel is counted from the tile's top left corner, from 0 to 256.", "Scale it to that.")
    if data is None:
        with open_archive(folder / str(index.last.made.drawn and index.last.made.drawn.path)) as archive:
            data = archive.get(tile)
        if data and read_stamp(data) != run.run.id:
            raise InputError(
                f"The archive no longer has that tile as run {run.run.id} drew it.",
                "Give --served the tile's own file.",
            )
    now, (zoom, x, y) = StoreView.at(index.store), tile
    # A tile that no later run drew again shows the last run's values too.
    same = [run]
    if index.at(zoom, index.grid.code(*tile)) == run:
        same.append(index.last)
    if not (drawn := next((one.made.drawn for one in same if not rests_on_purged(now, one)), None)):
        raise PurgedError(
            f"Run {run.run.position} drew that tile from evidence that has been purged.", "Build it again."
        )
    view = now.earlier(drawn.position).on(drawn.as_of)
    point = shapely.Point(degrees((x + pixel[0] / 256) / (1 << zoom), (y + pixel[1] / 256) / (1 << zoom)))
    shapes = [
        (feature["properties"]["entity"], shape(feature["geometry"])) for feature in features_in(tile, data or b"")
    ]
    near = _REACH / 256 * 360 / (1 << zoom)
    found = [entity for entity, one in shapes if one.distance(point) <= (0 if one.area else near)]
    names = [view.field(field).name] if field else drawn.drawing.fields or [drawn.drawing.geometry]
    return [
        answer
        for entity in dict.fromkeys(found)
        for name, answer in show(view, entity).fields.items()
        if name in names and (answer.token or field)
    ]
