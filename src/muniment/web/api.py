"""The JSON API. Each answer is what `--json` prints for the command of the same name."""

import re
import tempfile
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_type_hints

import msgspec
from fastapi import APIRouter, Query, Request
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response

from muniment.explain.shading import NO_VALUE
from muniment.model import answers as a
from muniment.model import overviews as o
from muniment.model import reports as r
from muniment.model import tiles as t
from muniment.model.tokens import meant_as_token
from muniment.support.errors import MunimentError
from muniment.tiles.grid import grid_of
from muniment.tiles.marks import texts_in
from muniment.web.referrers import Referrers
from muniment.web.sharing import AtlasShown, Viewing
from muniment.web.viewer import Kind, When

F = TypeVar("F", bound=Callable[..., Any])
Limit = Annotated[int, Query(ge=0, le=1000)]
Longitude = Annotated[float, Query(ge=-180, le=180)]
Latitude = Annotated[float, Query(ge=-90, le=90)]
REFERENCE = "#/components/schemas/{name}"
ERRORS = {
    400: "The question is wrong: a parameter is missing or malformed, or names no field or kind.",
    401: "The explorer has an access token, and the request did not give it. This answer is plain text.",
    403: "The answer is withheld, since the explorer is shared or the value is suppressed.",
    404: "There is no such entity, claim, run, tile or route.",
    405: "The request was not a GET or a HEAD.",
    410: "The evidence has been purged or erased.",
    501: "It needs an extra that is not installed.",
    503: "The store could not answer.",
}


class ApiError(a.Answer, frozen=True):
    """What went wrong, and what to do about it."""

    error: str
    advice: str


def _described(status: int) -> dict[str, Any]:
    content: dict[str, Any] = {"application/json": {"schema": {"$ref": REFERENCE.format(name=ApiError.__name__)}}}
    if status == 401:
        content = {"text/plain": {}}
    return {"description": ERRORS[status], "content": content}


# With a default, FastAPI leaves out its own 422, which is never sent.
router = APIRouter(
    prefix="/api",
    responses={"default": _described(503), **{status: _described(status) for status in ERRORS}},
)
answer_types: list[type] = [ApiError]


def as_json(value: object, status: int = 200) -> Response:
    """A response with this value as JSON."""
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def _get(path: str) -> Callable[[F], F]:
    """Route a function that returns an answer: it is sent as JSON, and its type is described in the OpenAPI."""

    def route(function: F) -> F:
        kind = get_type_hints(function)["return"]
        answer_types.append(kind)
        [schema], _ = msgspec.json.schema_components([kind], ref_template=REFERENCE)
        described: Any = {200: {"content": {"application/json": {"schema": schema}}}}
        endpoint = wraps(function)(lambda **given: as_json(function(**given)))
        router.get(path, response_model=None, responses=described)(endpoint)
        return function

    return route


@_get("/search")
def search(project: Viewing, q: str, limit: Limit = 20, kind: Kind = None) -> o.Hits:
    """Entities, by the start of an id, the words of an address, or a token."""
    return project.within(kind).search(q, limit=limit)


@_get("/show")
def show(project: Viewing, entity: str, when: When, kind: Kind = None) -> a.Shown:
    """Every field of an entity."""
    return project.about(entity, None, kind, **when).show(entity, **when)


@_get("/why")
def why(
    project: Viewing, subject: str, when: When, field: str | None = None, kind: Kind = None, entity: str | None = None
) -> a.Why:
    """Explains a token, or an entity with a field. If many share a token, `entity` says which is meant."""
    if field is not None:
        project = project.about(subject, field, kind, **when)
    return project.why(subject, field, entity=entity, **when)


@_get("/referrers")
def referrers(
    project: Viewing,
    entity: str,
    when: When,
    kind: Kind = None,
    by: str | None = None,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Limit = 100,
) -> list[Referrers]:
    """The entities whose references lead to one. `by` picks one reference, as in sale.parcel."""
    return project.about(entity, None, kind, **when).referrers(entity, by, slice(offset, offset + limit), **when)


@_get("/excerpts")
def excerpts(project: Viewing, token: str) -> o.Excerpts:
    """The record as it was published, and the row of the lookup table that was used."""
    return project.excerpts_of(project.why(token))


@_get("/history")
def history(
    project: Viewing, entity: str, field: str | None = None, known_at: str | None = None, kind: Kind = None
) -> a.History:
    """Every claim ever made about an entity, and why each ended."""
    return project.about(entity, field, kind, known_at=known_at).history(entity, field, known_at=known_at)


@_get("/replay")
def replay(project: Viewing, token: str) -> r.Replayed:
    """Makes a claim again from the stored bytes. A rule in Python is left unchecked."""
    with project.heavy:
        return project.replay(token)


@_get("/health")
def health(project: Viewing, kind: Kind = None) -> o.Health:
    """Completeness, and what is held, lapsed, in quarantine or in conflict."""
    return project.within(kind).health()


@_get("/conflicts")
def conflicts(
    project: Viewing,
    when: When,
    field: str | None = None,
    other_records: bool = False,
    limit: Limit = 100,
    kind: Kind = None,
) -> a.Conflicts:
    """Where a claim disagrees with the preferred value."""
    with project.heavy:
        return project.within(kind).conflicts(field, other_records=other_records, limit=limit, **when)


@_get("/quarantine")
def quarantine(
    project: Viewing, source: str | None = None, field: str | None = None, limit: Limit = 100, kind: Kind = None
) -> a.Quarantine:
    """The rows and cells that were set aside."""
    with project.heavy:
        return project.within(kind).quarantine(source, field, limit=limit)


@_get("/log")
def log(project: Viewing, limit: Limit = 50, known_at: str | None = None) -> r.Log:
    """The runs, newest first."""
    return project.log(limit=limit, known_at=known_at)


@_get("/diff")
def diff(
    project: Viewing,
    before: str | None = None,
    after: str | None = None,
    limit: Limit = 100,
    kind: Kind = None,
    field: str | None = None,
    cause: str | None = None,
) -> a.Diff:
    """What changed between two runs, or in one. `field` and `cause` narrow the list."""
    with project.heavy:
        return project.within(kind).diff_runs(before, after, limit=limit, field=field, cause=cause)


@_get("/legend")
def legend(atlas: AtlasShown, field: str, by: o.ShadeBy = "value", kind: Kind = None) -> o.Legend:
    """The shades into which a map sorts the entities. By disagreement, the field * means any field."""
    return atlas.shading(kind, field, by).legend


@_get("/dots")
def dots(
    atlas: AtlasShown,
    field: str,
    by: o.ShadeBy = "value",
    west: Longitude = -180,
    south: Latitude = -90,
    east: Longitude = 180,
    north: Latitude = 90,
    kind: Kind = None,
) -> t.GeoJSON:
    """The entities in a box from afar: points on a grid, each with the place in the legend that is commonest there."""
    return atlas.dots(kind, field, by, (west, south, east, north))


@_get("/tiles")
def tilesets(project: Viewing) -> t.Tilesets:
    """The tilesets."""
    return project.tiles_list()


@_get("/tiles/{tileset}/runs")
def runs_in_view(
    atlas: AtlasShown, tileset: str, zoom: int, west: float, south: float, east: float, north: float
) -> t.GeoJSON:
    """The tiles in a box, each with the number of its run and whether it is stale."""
    return atlas.runs_in_view(tileset, zoom, (west, south, east, north))


@_get("/tiles/{tileset}/{z}/{x}/{y}/why")
def tile_why(project: Viewing, tileset: str, z: int, x: int, y: int) -> t.TileWhy:
    """The latest run that covers a tile."""
    return project.tiles_why(tileset, (z, x, y))


@_get("/tiles/{tileset}/{z}/{x}/{y}/shades")
def shades(
    project: Viewing,
    atlas: AtlasShown,
    tileset: str,
    z: int,
    x: int,
    y: int,
    field: str,
    by: o.ShadeBy,
    kind: Kind = None,
    blank: bool = False,
) -> dict[str, int]:
    """For each entity of a tile that has a value, its place in the legend. With `blank`, one that has none gets -1."""
    data = project.within(kind).tile_server(tileset).get(grid_of(t.WEB_MERCATOR).tile((z, x, y)))
    if not data:
        return {}
    found = atlas.shading(kind, field, by).of(texts_in(data))
    return {entity: shade for entity, shade in found.items() if blank or shade != NO_VALUE}


@router.get("/tiles/{tileset}/{z}/{x}/{y}", response_class=Response)
def tile(project: Viewing, request: Request, tileset: str, z: int, x: int, y: int, kind: Kind = None) -> Response:
    """A vector tile, with X-Tile-Run. One that holds nothing has status 204."""
    grid_of(t.WEB_MERCATOR).tile((z, x, y))
    reply = project.within(kind).tile_server(tileset).answer(request)
    if reply.status_code >= 400:
        raise MunimentError(f"The archive of {tileset} cannot be read.", f"Run `muniment tiles build {tileset}`.")
    return reply


@router.get("/page", response_class=Response)
def page(project: Viewing, token: str, edition: str | None = None) -> Response:
    """A PNG of the PDF's page, with the passage marked. `edition` is the address of one that confirms a citation."""
    with project.heavy:
        return Response(project.pdf_page(token, edition), media_type="image/png")


@router.get("/evidence", response_class=Response)
def evidence(project: Viewing, token: str) -> Response:
    """The published bytes behind a token, as a download."""
    answer = project.why(token)
    file = answer.file or answer.capture

    def write(path: Path) -> str:
        written = project.evidence(token, path)
        if not file:
            filed = (one for decision in answer.decisions for one in decision.evidence)
            return next((one.name for one in filed if one.address == written.address), "evidence")
        with path.open("rb") as content:
            is_zip = content.read(2) == b"PK"
        if is_zip and file.name.lower().endswith((".shp", ".gdb")):
            return f"{file.name}.zip"
        return file.name

    return _download(project, write, "application/octet-stream")


@router.get("/bundle", response_class=Response)
def bundle(
    project: Viewing, subject: str, when: When, field: str | None = None, kind: Kind = None, entity: str | None = None
) -> Response:
    """A bundle for a token, or for an entity with or without a field. A shared token needs `entity`."""
    if not meant_as_token(subject):
        project = project.about(subject, field, kind, **when)

    def write(path: Path) -> str:
        project.bundle(subject, field, file=path, entity=entity, as_of=when.get("as_of"), known_at=when.get("known_at"))
        name = subject.rpartition("/")[2][:24]
        if entity:
            name += f"-{entity.rpartition('/')[2][:24]}"
        if field:
            name += f"-{field}"
        return f"evidence-{name}.zip"

    return _download(project, write, "application/zip")


def _download(project: Viewing, write: Callable[[Path], str], kind: str) -> Response:
    folder = tempfile.TemporaryDirectory(prefix="muniment-", ignore_cleanup_errors=True)
    path = Path(folder.name, "download")
    try:
        with project.heavy:
            name = write(path)
    except BaseException:
        folder.cleanup()
        raise
    plain = re.sub(r"[^\w .()-]+", "-", name.rpartition("/")[2])
    return FileResponse(path, media_type=kind, filename=plain, background=BackgroundTask(folder.cleanup))
