"""`serve`, and what it shares with `tiles serve`: answering over HTTP until interrupted."""

import os
import sys
from typing import TYPE_CHECKING

import click

from muniment import Project
from muniment.cli.shell import command, print_json

if TYPE_CHECKING:
    from starlette.types import ASGIApp


host = click.option("--host", default="127.0.0.1", help="Any but a loopback address needs $MUNIMENT_ACCESS_TOKEN.")
port = click.option("--port", type=click.IntRange(0, 65535), default=8600, metavar="N", help="0 takes a free one.")


def serve_until_stopped(app: "ASGIApp", host: str, port: int, what: str, path: str = "") -> None:
    """Listen, print the address, and exit when interrupted."""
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


@command(lambda _: (), examples=["serve --port 8080"])
@host
@port
def serve(project: Project, host: str, port: int) -> None:
    """Explore it all in a browser. Nothing can be changed there."""
    from muniment.web import explorer

    serve_until_stopped(explorer(project), host, port, "The explorer is")
