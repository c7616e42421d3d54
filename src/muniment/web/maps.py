"""The two maps: entities by their values, and tiles by their runs; and the page of one tile."""

from fastapi import APIRouter, Request
from starlette.responses import Response

from muniment.explain.shading import ANY_FIELD
from muniment.model.overviews import ShadeBy
from muniment.support.errors import InputError, MunimentError, NotFoundError
from muniment.support.extras import MissingExtraError
from muniment.tiles.stale import StaleTiles
from muniment.web.render import kind_in_link, render
from muniment.web.sharing import AtlasShown, Viewing
from muniment.web.viewer import SKETCH, Kind, Viewer

router = APIRouter(include_in_schema=False)
_NAMED_RUNS = 9


@router.get("/map")
def entities(
    project: Viewing,
    atlas: AtlasShown,
    request: Request,
    tileset: str = "",
    field: str = "",
    by: ShadeBy = "value",
    entity: str = "",
    kind: Kind = None,
) -> Response:
    """The map of one kind's entities, shaded by one field or by disagreement about any."""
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
    if field == ANY_FIELD or (not field and by == "disagreement"):
        field, by = ANY_FIELD, "disagreement"
    field = field or max(plain, key=lambda one: ("zon" in one.name.lower(), one.required)).name
    withheld = field != ANY_FIELD and project.withholds(field)
    if by == "value" and field in fields and (withheld or fields[field].type == "geometry"):
        by = "source"
    legend = atlas.shading(kind, field, by).legend
    outdated = renewal = None
    if tileset != SKETCH:
        outdated, renewal = atlas.outdated_shapes(tileset), atlas.renewal(tileset)
    question = {"tileset": tileset, "kind": kind_in_link(kind), "field": legend.field, "by": by}
    return render(
        "map",
        settings={**question, "entity": entity, "tiles": about},
        basemap=request.app.state.basemap,
        legend=legend,
        fields=fields,
        any_field=ANY_FIELD,
        names=names,
        withheld=withheld,
        outdated=outdated,
        renewal=renewal,
        view="entities",
        kind=kind,
        kinds=kinds,
    )


@router.get("/map/runs")
def runs(project: Viewing, atlas: AtlasShown, request: Request, tileset: str = "", zoom: int | None = None) -> Response:
    """The map of a tileset's tiles at one zoom, shaded by the run that made each."""
    names, kinds = [one.name for one in project.tiles_list().tilesets], _kinds_with_shapes(project)
    if not names:
        error = NotFoundError("No run of tiles has been recorded.", "`muniment tiles build parcels` makes the first.")
        return render("no_map", error=error, view="runs", kinds=kinds)
    tileset = tileset or names[0]
    extents = atlas.extents(tileset)
    if not extents:
        error = NotFoundError(f"No run of {tileset} has completed a tile.")
        return render("no_map", error=error, view="runs", kinds=kinds)
    if zoom not in extents:
        zoom = max(extents)
    tiles = None
    if any(one.name == tileset for one in project.drawn()):
        tiles = project.tile_server(tileset).describe("")
    latest = project.tiles_log(tileset, limit=_NAMED_RUNS + 1)
    stale = atlas.stale(tileset)
    return render(
        "map_runs",
        settings={"tileset": tileset, "zoom": zoom, "bounds": extents[zoom], "tiles": tiles},
        basemap=request.app.state.basemap,
        names=names,
        example="/".join(map(str, atlas.first_tile(tileset, zoom))),
        stale=stale.coverage.counts,
        warnings=_warnings(stale),
        renewal=atlas.renewal(tileset),
        view="runs",
        kinds=kinds,
        runs=latest[:_NAMED_RUNS],
        earlier=len(latest) > _NAMED_RUNS,
        zooms=list(extents),
    )


@router.get("/map/tile")
def tile(atlas: AtlasShown, tileset: str, tile: str = "") -> Response:
    """The run that made the tile Z/X/Y, and whether and why it is stale. A wrong one is asked for again in place."""
    warnings = _warnings(atlas.stale(tileset))
    try:
        found = atlas.tile(tileset, tile)
    except (InputError, NotFoundError) as error:
        status = 404 if isinstance(error, NotFoundError) else 400
        return render("tile", status, tileset=tileset, typed=tile, found=None, error=error)
    return render("tile", tileset=tileset, typed=tile, found=found, warnings=warnings)


def _warnings(stale: StaleTiles) -> list[str]:
    """What `tiles stale` would warn of, or ask."""
    if stale.question:
        return [f"{stale.question.problem} {stale.question.advice}", *stale.warnings]
    return stale.warnings


def _kinds_with_shapes(project: Viewer) -> list[str]:
    """Or else the main kind, whose map then says why there is none."""
    kinds = project.fields_by_kind()
    found = [kind for kind, fields in kinds.items() if any(field.type == "geometry" for field in fields.values())]
    return found or list(kinds)[:1]
