"""The page that lists the JSON API's routes, with an example of each that works in this project."""

from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import Response

from muniment.model.withheld import WITHHELD
from muniment.support.errors import MunimentError
from muniment.web.api import ERRORS
from muniment.web.atlas import Atlas
from muniment.web.render import kind_in_link, render, url
from muniment.web.sharing import AtlasShown, Viewing
from muniment.web.viewer import Viewer

router = APIRouter(include_in_schema=False)
_NEEDS_A_PDF = "/api/page"
_OPTIONAL_IN_EXAMPLES = ("field", "kind", "limit")
_LISTS_OF_EVERY_FIELD = ("/api/conflicts", "/api/quarantine", "/api/diff")


@router.get("/api")
def reference(project: Viewing, atlas: AtlasShown, request: Request) -> Response:
    """The routes of the JSON API, and its errors."""
    paths = request.app.openapi()["paths"]
    samples: dict[str, object] = {"limit": 5}
    with suppress(MunimentError):  # a project with no entity or no tile has fewer examples
        samples |= _of_an_entity(project)
    with suppress(MunimentError):
        samples |= _of_a_tile(project, atlas)
    examples = {path: _example(path, methods["get"], samples) for path, methods in paths.items()}
    return render("reference", paths=paths, examples=examples, errors=ERRORS, origin=str(request.base_url).rstrip("/"))


def _of_an_entity(project: Viewer) -> dict[str, object]:
    """The parameters that ask about the first entity, and about one of its values that a file gave."""
    for hit in project.search("", limit=1).hits:
        kind = kind_in_link(hit.kind)
        found: dict[str, object] = {"q": hit.entity.partition("/")[2], "entity": hit.entity, "kind": kind}
        for name, answer in project.about(hit.entity, None, kind).show(hit.entity).fields.items():
            if answer.capture and answer.token not in (None, WITHHELD):
                return found | {"subject": hit.entity, "field": name, "token": answer.token, "by": "source"}
        return found
    return {}


def _of_a_tile(project: Viewer, atlas: Atlas) -> dict[str, object]:
    """The parameters that ask about a tile of the first tileset that is here."""
    for tileset in project.drawn():
        for zoom, (west, south, east, north) in atlas.extents(tileset.name).items():
            box = {"west": west, "south": south, "east": east, "north": north}
            found: dict[str, object] = {name: round(edge, 4) for name, edge in box.items()}
            _, x, y = atlas.first_tile(tileset.name, zoom)
            return found | {"tileset": tileset.name, "zoom": zoom, "z": zoom, "x": x, "y": y}
    return {}


def _example(path: str, described: dict[str, Any], samples: dict[str, object]) -> str | None:
    """A link, unless the route needs a parameter of which there is no sample."""
    parameters = described.get("parameters", [])
    if path == _NEEDS_A_PDF or any(one["required"] and one["name"] not in samples for one in parameters):
        return None
    query = {}
    for one in parameters:
        name = one["name"]
        if one["in"] == "query" and (one["required"] or name in _OPTIONAL_IN_EXAMPLES):
            query[name] = samples.get(name)
    if path in _LISTS_OF_EVERY_FIELD:
        query = {"limit": samples["limit"]}
    return url(path.format_map(samples), None, **query)
