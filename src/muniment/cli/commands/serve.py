"""`serve`, and what it shares with `tiles serve`: answering over HTTP until interrupted."""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from muniment import Project
from muniment.cli.shell import command, print_json

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from muniment.web.sharing import Audience


host = click.option("--host", default="127.0.0.1", help="Any but a loopback address needs $MUNIMENT_ACCESS_TOKEN.")
port = click.option("--port", type=click.IntRange(0, 65535), default=8600, metavar="N", help="0 takes a free one.")


_MODES: dict["Audience", str] = {
    "nobody": "It is shared: personal and unmapped cells, reasons and whole files are withheld.",
    "this machine": "It shows everything to this machine. A request that came through a proxy gets the shared view.",
    "anyone": "It shows everything, personal cells and whole files too, to anyone who can open it.",
}


def _access_token() -> str | None:
    return os.environ.get("MUNIMENT_ACCESS_TOKEN") or None


def serve_until_stopped(
    app: "ASGIApp", host: str, port: int, what: str, path: str = "", mode: str = "", origins: Sequence[str] = ()
) -> None:
    """Listen, print the address and any `mode`, and exit when interrupted."""
    from muniment.web import listen

    def ready(url: str) -> None:
        context = click.get_current_context()
        if context.params["json"] or context.find_root().params["json"]:
            print_json({"url": url + path})
            if mode:
                print(mode, file=sys.stderr)
        else:
            print(f"{what} at {url}{path}  (Ctrl+C stops it)")
            if mode:
                print(mode)
        sys.stdout.flush()

    listen(app, host, port, _access_token(), ready, origins)
    sys.exit(0)


@command(lambda _: (), examples=["serve --port 8080"])
@host
@port
@click.option("--show-everything", is_flag=True, help="Even when shared, show personal cells and offer whole files.")
@click.option("--basemap", metavar="URL", help="Raster tiles with {z}, {x} and {y}, for the maps' background.")
@click.option("--basemap-credit", metavar="TEXT", default="", help="Whom the maps credit for that background.")
def serve(
    project: Project, host: str, port: int, show_everything: bool, basemap: str | None, basemap_credit: str
) -> None:
    """Explore it all in a browser. Nothing can be changed there."""
    from muniment.web import explorer

    audience: Audience = "this machine"
    if show_everything:
        audience = "anyone"
    elif _access_token():  # which any address but loopback needs, and any name but a loopback one
        audience = "nobody"
    app = explorer(project, show_everything_to=audience, basemap=basemap, basemap_credit=basemap_credit)
    serve_until_stopped(app, host, port, "The explorer is", mode=_MODES[audience])
