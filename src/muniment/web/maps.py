"""The two maps: entities by their values, and tiles by their runs."""

from fastapi import APIRouter
from starlette.responses import Response

from muniment.model.overviews import ShadeBy
from muniment.support.errors import MunimentError, NotFoundError
from muniment.support.extras import MissingExtraError
from muniment.web.render import kind_in_link, render
from muniment.web.sharing import Viewing
from muniment.web.viewer import SKETCH, Kind, Viewer

router = APIRouter(include_in_schema=False)
_NAMED_RUNS = 9


@router.get("/map")
def entities(
    project: Viewing, tileset: str = "", field: str = "", by: ShadeBy = "value", entity: str = "", kind: Kind = None
) -> Response:
    """The map of one kind's entities, shaded by one field."""
    kinds = _kinds_with_shapes(project)
    kind = project.kind_drawn(tileset) or kind or kinds[0]
    project = project.within(kind)
    names = [one.name for one in project.drawn() if project.kind_drawn(one.name) == kind]
    tileset = tileset or next(iter(names), SKETCH)
    fields = project.fields
    plain = [one for one in fields.values() if one.type != "geometry"] or list(fields.values())
    try:
        about = project.tile_server(tileset).describe("")
    except (MunimentError, MissingExtraError) as error:
        return render("no_map", error=error, view="entities", kind=kind, kinds=kinds)
    field = field or max(plain, key=lambda one: ("zon" in one.name.lower(), one.required)).name
    withheld = project.withholds(field)
    if by == "value" and field in fields and (withheld or fields[field].type == "geometry"):
        by = "source"
    legend = project.shading(field, by).legend
    question = {"tileset": tileset, "kind": kind_in_link(kind), "field": legend.field, "by": by}
    settings = {**question, "entity": entity, "tiles": about}
    return render(
        "map",
        settings=settings,
        legend=legend,
        fields=fields,
        names=names,
        withheld=withheld,
        view="entities",
        kind=kind,
        kinds=kinds,
    )


@router.get("/map/runs")
def runs(project: Viewing, tileset: str = "", zoom: int | None = None) -> Response:
    """The map of a tileset's tiles at one zoom, shaded by the run that made each."""
    names, kinds = [one.name for one in project.tiles_list().tilesets], _kinds_with_shapes(project)
    if not names:
        error = NotFoundError("No run of tiles has been recorded.", "`muniment tiles build parcels` makes the first.")
        return render("no_map", error=error, view="runs", kinds=kinds)
    tileset = tileset or names[0]
    extents = project.extents(tileset)
    if not extents:
        error = NotFoundError(f"No run of {tileset} has completed a tile.")
        return render("no_map", error=error, view="runs", kinds=kinds)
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
        kinds=kinds,
        runs=latest[:_NAMED_RUNS],
        earlier=len(latest) > _NAMED_RUNS,
        zooms=list(extents),
    )


def _kinds_with_shapes(project: Viewer) -> list[str]:
    """Or else the main kind, whose map then says why there is none."""
    kinds = project.fields_by_kind()
    found = [kind for kind, fields in kinds.items() if any(field.type == "geometry" for field in fields.values())]
    return found or list(kinds)[:1]
