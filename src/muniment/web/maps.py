"""The two maps: entities by their values, and tiles by their runs."""

from fastapi import APIRouter
from starlette.responses import Response

from muniment.model.overviews import ShadeBy
from muniment.support.errors import MunimentError, NotFoundError
from muniment.support.extras import MissingExtraError
from muniment.web.render import render
from muniment.web.sharing import Viewing
from muniment.web.viewer import SKETCH

router = APIRouter(include_in_schema=False)
_NAMED_RUNS = 9


@router.get("/map")
def entities(project: Viewing, tileset: str = "", field: str = "", by: ShadeBy = "value", entity: str = "") -> Response:
    """The map of entities, shaded by one field."""
    names = [one.name for one in project.drawn()]
    tileset = tileset or next(iter(names), SKETCH)
    fields = project.fields
    plain = [one for one in fields.values() if one.type != "geometry"] or list(fields.values())
    try:
        about = project.tile_server(tileset).describe("")
    except (MunimentError, MissingExtraError) as error:
        return render("no_map", error=error, view="entities")
    field = field or max(plain, key=lambda one: ("zon" in one.name.lower(), one.required)).name
    withheld = project.withholds(field)
    if by == "value" and field in fields and (withheld or fields[field].type == "geometry"):
        by = "source"
    legend = project.shading(field, by).legend
    settings = {"tileset": tileset, "field": legend.field, "by": by, "entity": entity, "tiles": about}
    return render(
        "map", settings=settings, legend=legend, fields=fields, names=names, withheld=withheld, view="entities"
    )


@router.get("/map/runs")
def runs(project: Viewing, tileset: str = "", zoom: int | None = None) -> Response:
    """The map of a tileset's tiles at one zoom, shaded by the run that made each."""
    names = [one.name for one in project.tiles_list().tilesets]
    if not names:
        error = NotFoundError("No run of tiles has been recorded.", "`muniment tiles build parcels` makes the first.")
        return render("no_map", error=error, view="runs")
    tileset = tileset or names[0]
    extents = project.extents(tileset)
    if not extents:
        return render("no_map", error=NotFoundError(f"No run of {tileset} has completed a tile."), view="runs")
    if zoom not in extents:
        zoom = max(extents)
    tiles = None
    if any(one.name == tileset for one in project.drawn()):
        tiles = project.tile_server(tileset).describe("")
    latest = project.tiles_log(tileset, limit=_NAMED_RUNS + 1)
    return render(
        "map_runs",
        settings={"tileset": tileset, "zoom": zoom, "bounds": extents[zoom], "tiles": tiles},
        names=names,
        stale=project.stale_coverage(tileset).counts,
        view="runs",
        runs=latest[:_NAMED_RUNS],
        earlier=len(latest) > _NAMED_RUNS,
        zooms=list(extents),
    )
