"""From what a user received back to its run, and from a pixel to the values that were drawn there."""

from datetime import datetime
from pathlib import Path

from muniment.model.answers import Why
from muniment.model.tiles import Drawn, Served, TileRunInfo
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError, NotFoundError, PurgedError
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.grid import Tile, degrees
from muniment.tiles.index import TileIndex
from muniment.tiles.marks import MAX_TILE, can_be_stamped, read_stamp
from muniment.tiles.runs import Entered, find_tile_run, rests_on_purged, runs_of
from muniment.tiles.sources import differences

_REACH = 2
"""How many pixels away a point or a line may be."""


def received(index: TileIndex, tile: Tile, given: str) -> tuple[Entered, bytes | None]:
    """The run that made a served tile, given its X-Tile-Run or its file; and the file's bytes."""
    run, data = given, None
    if Path(given).is_file():
        data = Path(given).read_bytes()[:MAX_TILE]
        stamp = read_stamp(data)
        if not (stamp or can_be_stamped(data)):
            problem = f"{given} cannot have a stamp: only a vector tile, a PNG, a JPEG or a WebP can."
            raise InputError(problem, "Give --served the run's id, if the server sent it as X-Tile-Run.")
        if not stamp:
            raise NotFoundError(
                f"{given} has no stamp.", "It was made before stamping began, or saved again by another program."
            )
        run = stamp
    entered = find_tile_run(index.store, run)
    is_of_tileset = entered.made.making.tileset == index.tileset
    if not is_of_tileset or not TileCoverage.of_run(index.store.blobs, entered.made).has(*tile):
        wanted = "{} {}/{}/{}".format(index.tileset, *tile)
        problem = f"Run {entered.run.id}, of {entered.made.making.tileset}, did not make {wanted}."
        raise NotFoundError(problem, "The user was sent another tile than that one.")
    return entered, data


def behind(index: TileIndex, tile: Tile, served: Entered, latest: Entered) -> Served:
    """How far a served tile is behind the latest: in runs, in time, and in its sources."""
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
    """The values of the entities under a pixel, as they were when `run` drew the tile."""
    from muniment.explain.why import show

    if not run.made.drawn:
        raise InputError(
            f"{index.tileset} was not drawn from entities.", "A pixel leads to a value only after `tiles build`."
        )
    if not all(0 <= place <= 256 for place in pixel):
        raise InputError("A pixel is counted from the tile's top left corner, from 0 to 256.", "Scale it to that.")
    if data is None:
        data = _from_archive(index, tile, run, folder)
    now = StoreView.at(index.store)
    drawn = _unpurged_drawing(now, index, tile, run)
    then = now.earlier(drawn.position).on(drawn.as_of).of_kind(drawn.drawing.kind)
    names = drawn.drawing.fields or (drawn.drawing.geometry,)
    if field:
        names = (then.field(field).name,)
    values = []
    for entity in _entities_at(tile, pixel, data):
        for name, answer in show(then, entity).fields.items():
            if name in names and (answer.token or field):
                values.append(answer)
    return values


def _from_archive(index: TileIndex, tile: Tile, run: Entered, folder: Path) -> bytes:
    from muniment.tiles.archives import open_archive

    drawn = index.last.made.drawn
    assert drawn
    with open_archive(folder / drawn.path) as archive:
        data = archive.get(tile)
    if data and read_stamp(data) != run.run.id:
        raise InputError(
            f"The archive no longer has that tile as run {run.run.id} drew it.", "Give --served the tile's own file."
        )
    return data or b""


def _unpurged_drawing(now: StoreView, index: TileIndex, tile: Tile, run: Entered) -> Drawn:
    """The run's own, or else the last run's: a tile that no later run drew again shows that one's values too."""
    same = [run]
    if index.at(tile[0], index.grid.code(*tile)) == run:
        same.append(index.last)
    for entered in same:
        if entered.made.drawn and not rests_on_purged(now, entered):
            return entered.made.drawn
    raise PurgedError(f"Run {run.run.position} drew that tile from evidence that has been purged.", "Build it again.")


def _entities_at(tile: Tile, pixel: tuple[float, float], data: bytes) -> list[str]:
    import shapely.geometry

    from muniment.tiles.tippecanoe import features_in

    zoom, x, y = tile
    point = shapely.Point(degrees((x + pixel[0] / 256) / (1 << zoom), (y + pixel[1] / 256) / (1 << zoom)))
    near = _REACH / 256 * 360 / (1 << zoom)
    found = []
    for feature in features_in(tile, data):
        shape = shapely.geometry.shape(feature["geometry"])
        reach = 0 if shape.area else near
        if shape.distance(point) <= reach:
            found.append(feature["properties"]["entity"])
    return list(dict.fromkeys(found))
