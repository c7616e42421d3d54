"""ASGI applications: the explorer, and tiles with their run.

The explorer changes nothing in the store and runs no stored Python. A server that listens beyond loopback needs an
access token. Start at `app.explorer`; `viewer.Viewer` is the project as its pages see it.

Every request passes through `sharing.admit`. A visitor who is not shown everything can use only the routes that it
names, and gets a `shared_viewer.SharedViewer`, which answers only the questions that it has a method for.
`atlas` and `steward` add those of the maps and of the health pages, and withhold in the same way.
"""

from muniment.web.app import explorer
from muniment.web.listen import Gate, listen
from muniment.web.tiles import TileRunMiddleware, TileServer

__all__ = ["Gate", "TileRunMiddleware", "TileServer", "explorer", "listen"]
