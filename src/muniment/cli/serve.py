"""Commands that answer over HTTP until they are interrupted."""

import os
import sys
from typing import TYPE_CHECKING

import click

from muniment import Project
from muniment.cli.shell import FILE, command, print_json

if TYPE_CHECKING:
    from starlette.types import ASGIApp

host = click.option("--host", default="127.0.0.1", help="Any but a loopback address needs $MUNIMENT_ACCESS_TOKEN.")
port = click.option("--port", type=click.IntRange(0, 65535), default=8600, metavar="N", help="0 takes a free one.")


def _listen(app: "ASGIApp", host: str, port: int, what: str, path: str = "") -> None:
    from muniment.web import listen

    def ready(url: str) -> None:
        context = click.get_current_context()
        if context.params["json"] or context.find_root().params["json"]:
            print_json({"url": url + path})
        else:
            print(f"{what} at {url}{path}  (Ctrl+C stops it)")
        sys.stdout.flush()

    listen(app, host, port, os.environ.get("MUNIMENT_ACCESS_TOKEN") or None, ready)
    sys.exit(0)


@command(lambda _: ())
@click.argument("archive", type=FILE)
@host
@port
@click.option("--cors", "origins", metavar="ORIGIN", multiple=True, help="Let pages of this origin read the tiles.")
def tiles(project: Project, archive: str, host: str, port: int, origins: tuple[str, ...]) -> None:
    """Serve an archive or a folder, with X-Tile-Run and ETags."""
    from starlette.middleware.cors import CORSMiddleware

    from muniment.web import TileServer

    _listen(CORSMiddleware(TileServer(archive), origins), host, port, "The tiles are described", "tiles.json")


@command(lambda _: ())
@host
@port
def serve(project: Project, host: str, port: int) -> None:
    """Explore it all in a browser. Nothing can be changed there."""
    from muniment.web import explorer

    _listen(explorer(project), host, port, "The explorer is")
