"""Which visitors are shown everything, and which routes the others may use. Every request passes through `admit`."""

from typing import Annotated, Literal, cast

from fastapi import Depends, Request

from muniment.explain.secrecy import WithheldError
from muniment.project.urls import is_loopback
from muniment.web.atlas import Atlas
from muniment.web.listen import host_named
from muniment.web.shared_viewer import ASK_THE_KEEPER, SharedViewer
from muniment.web.steward import Steward
from muniment.web.viewer import Viewer

Audience = Literal["nobody", "this machine", "anyone"]

SHARED_ROUTES = frozenset(
    {
        "/",
        "/e/{entity:text}",
        "/v/{field}/{entity:text}",
        "/t/{token}",
        "/referrers/{by}/{entity:text}",
        "/bundle",
        "/health",
        "/health/conflicts",
        "/health/quarantine",
        "/runs",
        "/runs/{run}",
        "/map",
        "/map/runs",
        "/map/tile",
        "/api",
        "/api/search",
        "/api/show",
        "/api/why",
        "/api/referrers",
        "/api/excerpts",
        "/api/history",
        "/api/replay",
        "/api/health",
        "/api/conflicts",
        "/api/quarantine",
        "/api/log",
        "/api/diff",
        "/api/legend",
        "/api/dots",
        "/api/tiles",
        "/api/tiles/{tileset}/runs",
        "/api/tiles/{tileset}/{z}/{x}/{y}",
        "/api/tiles/{tileset}/{z}/{x}/{y}/why",
        "/api/tiles/{tileset}/{z}/{x}/{y}/shades",
        "/api/page",
        "/api/evidence",
        "/api/bundle",
    }
)
"""Name a route here only if all that it knows comes from its `Viewing`, `AtlasShown` or `StewardShown`."""

_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "x-original-", "via", "cf-", "true-client-ip", "tailscale-")


def _is_from_this_machine(request: Request) -> bool:
    """Whether both ends are on loopback, under a loopback name, with no sign of a proxy between them."""
    ends = [request.scope.get("client"), request.scope.get("server")]
    if not all(end and is_loopback(end[0]) for end in ends) or not is_loopback(host_named(request.headers)):
        return False
    if request.scope["http_version"] == "1.0":  # no browser speaks it, but nginx does, and adds no header unless told
        return False
    return not any(name.startswith(_PROXY_HEADERS) for name in request.headers)


def admit(request: Request) -> Viewer:
    """The project as this visitor may see it. Raises WithheldError for a route that is not known to be safe."""
    viewer: Viewer = request.app.state.viewer
    audience: Audience = request.app.state.show_everything_to
    if audience == "anyone" or (audience == "this machine" and _is_from_this_machine(request)):
        return viewer
    if request.scope["route"].path not in SHARED_ROUTES:
        raise WithheldError("That page is withheld.", ASK_THE_KEEPER)
    return cast(Viewer, SharedViewer(viewer))


Viewing = Annotated[Viewer, Depends(admit)]


async def _atlas(request: Request, shown: Viewing) -> Atlas:
    return Atlas(request.app.state.viewer, shown)


async def _steward(request: Request, shown: Viewing) -> Steward:
    return Steward(request.app.state.viewer, shown)


AtlasShown = Annotated[Atlas, Depends(_atlas)]
StewardShown = Annotated[Steward, Depends(_steward)]
