"""The two maps: entities by their values, and tiles by their runs."""

from fastapi import APIRouter
from starlette.responses import Response

from muniment.model.overviews import ShadeBy
from muniment.support.errors import MunimentError, NotFoundError
from muniment.support.extras import MissingExtraError
from muniment.web.render import render
from muniment.web.viewer import SKETCH, Viewing

router = APIRouter(include_in_schema=False)
_NAMED_RUNS = 9


@router.get("/map")
def entities(project: Viewing, tileset: str = "", field: str = "", by: ShadeBy = "value", entity: str = "") -> Response:
    names = [one.name for one in project.drawn()]
    tileset, fields = tileset or next(iter(names), SKETCH), project.fields
    plain = [one for one in fields.values() if one.type != "geometry"] or list(fields.values())
    try:
        about = project.tile_server(tileset).describe("")
    except (MunimentError, MissingExtraError) as error:
        return render("no_map", error=error, view="entities")
    field = field or max(plain, key=lambda one: ("zon" in one.name.lower(), one.required)).name
    by = "source" if by == "value" and field in fields and fields[field].type == "geometry" else by
    legend = project.shading(field, by).legend
    settings = {"tileset": tileset, "field": legend.field, "by": by, "entity": entity, "tiles": about}
    return render("map", settings=settings, legend=legend, fields=fields, names=names, view="entities")


@router.get("/map/runs")
def runs(project: Viewing, tileset: str = "", zoom: int | None = None) -> Response:
    if not (names := [one.name for one in project.tiles_list().tilesets]):
        error = NotFoundError("No run of tiles has been recorded.", "`muniment tiles build parcels` makes the first.")
        return render("no_map", error=error, view="runs")
    if not (extents := project.extents(tileset := tileset or names[0])):
        return render("no_map", error=NotFoundError(f"No run of {tileset} has completed a tile."), view="runs")
    zoom = zoom if zoom in extents else max(extents)
    drawn = any(one.name == tileset for one in project.drawn())
    latest = project.tiles_log(tileset, limit=_NAMED_RUNS + 1)
    settings = {"tileset": tileset, "zoom": zoom, "bounds": extents[zoom]}
    settings["tiles"] = project.tile_server(tileset).describe("") if drawn else None
    given = {"runs": latest[:_NAMED_RUNS], "earlier": bool(latest[_NAMED_RUNS:]), "zooms": list(extents)}
    stale = project.stale_coverage(tileset).counts
    return render("map_runs", settings=settings, names=names, stale=stale, view="runs", **given)
