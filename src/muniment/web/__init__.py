"""ASGI applications: the explorer, and tiles with their run."""

from muniment.web.app import explorer
from muniment.web.listen import Gate, listen
from muniment.web.tiles import TileRunMiddleware, TileServer

__all__ = ["Gate", "TileRunMiddleware", "TileServer", "explorer", "listen"]
