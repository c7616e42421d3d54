"""ASGI applications: the explorer, and tiles with their run.

The explorer changes nothing in the store and runs no stored Python. A server that listens beyond loopback needs an
access token. Start at `app.explorer`; `viewer.Viewer` is the project as its pages see it.
"""

from muniment.web.app import explorer
from muniment.web.listen import Gate, listen
from muniment.web.tiles import TileRunMiddleware, TileServer

__all__ = ["Gate", "TileRunMiddleware", "TileServer", "explorer", "listen"]
