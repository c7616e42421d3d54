"""The explorer as an ASGI application."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

import msgspec
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from muniment.api import Project
from muniment.explain.secrecy import WithheldError
from muniment.support.errors import InputError, MunimentError, NotFoundError, PurgedError, SuppressedError, choices
from muniment.support.extras import MissingExtraError
from muniment.support.version import __version__
from muniment.web import api, health, maps, pages, reference
from muniment.web.basemap import Basemap, basemap_at
from muniment.web.render import render
from muniment.web.shared_viewer import SharedViewer
from muniment.web.sharing import Audience, admit
from muniment.web.viewer import Viewer

ROUTERS = (api.router, health.router, reference.router, pages.router, maps.router)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:{basemap}; "
    "connect-src 'self'{basemap}; worker-src blob:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}
_STATUS = {
    WithheldError: 403,
    SuppressedError: 403,
    PurgedError: 410,
    NotFoundError: 404,
    InputError: 400,
    MunimentError: 503,
}


def explorer(
    project: Project, *, show_everything_to: Audience = "nobody", basemap: str | None = None, basemap_credit: str = ""
) -> ASGIApp:
    """The explorer of a project. It does not ask who is there, so serve it behind a `Gate`, as `listen` does.

    Personal and unmapped cells, reasons and whole files are withheld, except from those who are shown everything.
    `basemap` is the address of raster tiles, with {z}, {x} and {y}, which browsers then fetch as the maps' background.
    """
    if show_everything_to not in get_args(Audience):
        raise InputError(f"`show_everything_to` cannot be {show_everything_to!r}.", choices(get_args(Audience)))
    app = FastAPI(
        title="Muniment",
        version=__version__,
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        dependencies=[Depends(admit)],
    )
    app.state.viewer = viewer = Viewer(project)
    viewer.log(limit=1)  # so that a missing store is said now, and not on every page
    if show_everything_to == "nobody":
        SharedViewer(viewer)  # and so is a project that cannot be shared
        project._workspace.require_marks_built()
    app.state.show_everything_to = show_everything_to
    app.state.basemap = basemap_at(basemap, basemap_credit) if basemap else None
    for router in ROUTERS:
        app.include_router(router)
    library = find_spec("maplibre")
    assert library and library.origin
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.mount("/maplibre", StaticFiles(directory=Path(library.origin).with_name("srcjs")))
    for kind in (MunimentError, MissingExtraError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _problem)
    _, schemas = msgspec.json.schema_components(api.answer_types, ref_template=api.REFERENCE)
    described: dict[str, Any] = app.openapi()
    described.setdefault("components", {}).setdefault("schemas", {}).update(schemas)
    app.openapi = lambda: described  # type: ignore[method-assign]
    return _Guarded(GZipMiddleware(app, 100_000, 1), app.state.basemap)


def _status_of(error: Exception) -> tuple[int, MunimentError]:
    """The HTTP status for an error, and what to tell the visitor."""
    if isinstance(error, MissingExtraError):
        return 501, MunimentError(error.problem, error.advice)
    if isinstance(error, MunimentError):
        return next(code for kind, code in _STATUS.items() if isinstance(error, kind)), error
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return 400, InputError(f"{first['loc'][-1]}: {first['msg']}.", "Check the link.")
    status = error.status_code if isinstance(error, HTTPException) else 500
    if status == 405:
        return status, InputError("The explorer only reads.", "Check the link.")
    return status, InputError("There is no such page.", "Check the link.")


def _problem(request: Request, error: Exception) -> Response:
    status, said = _status_of(error)
    if request.url.path.startswith("/api/"):
        return api.as_json(api.ApiError(error=said.problem, advice=said.advice), status)
    return render("problem", status, error=said)


class _Guarded:
    def __init__(self, app: ASGIApp, basemap: Basemap | None) -> None:
        self._app = app
        origin = f" {basemap.origin}" if basemap else ""
        self._headers = _HEADERS | {"Content-Security-Policy": _POLICY.format(basemap=origin)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        # Mail programs try a link with HEAD. The server leaves out the body.
        if scope.get("method") == "HEAD":
            scope = {**scope, "method": "GET"}
        await self._app(scope, receive, with_headers)
