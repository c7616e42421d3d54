"""Serving tiles with their run. The header is read from the bytes that are sent, so no cache can make it lie."""

import hashlib
import re
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from muniment.support.errors import MunimentError
from muniment.tiles.archives import Archive, open_archive
from muniment.tiles.grid import Tile
from muniment.tiles.marks import MAX_TILE, format_of, is_gzip, read_stamp, unpacked

HEADER = "X-Tile-Run"
_TYPES = {
    "pbf": "application/vnd.mapbox-vector-tile",
    "png": "image/png",
    "jpg": "image/jpeg",
    "webp": "image/webp",
    "avif": "image/avif",
}
_STAMPED = (*_TYPES.values(), "application/x-protobuf", "application/octet-stream")
_TILE = re.compile(r"/([0-9]{1,2})/([0-9]{1,10})/([0-9]{1,10})(?:\.\w+)?$")


def _etag(data: bytes) -> str:
    return f'"{hashlib.sha256(data).hexdigest()[:32]}"'


def _unchanged(request: Headers, etag: str) -> bool:
    known = [tag.strip().removeprefix("W/") for tag in request.get("if-none-match", "").split(",")]
    return "*" in known or etag.removeprefix("W/") in known


def _may_be_stamped(message: Message) -> bool:
    """Whether this starts a response of a type that can hold a stamp."""
    if message["type"] != "http.response.start" or message["status"] != 200:
        return False
    return Headers(raw=list(message.get("headers", []))).get("content-type", "").startswith(_STAMPED)


def _tile_in(path: str) -> Tile | None:
    found = _TILE.search(path)
    if not found:
        return None
    zoom, x, y = map(int, found.groups())
    if zoom > 30 or max(x, y) >= 1 << zoom:
        return None
    return zoom, x, y


class TileRunMiddleware:
    """For any ASGI tile server: a stamped tile goes out with X-Tile-Run, and with an ETag if it has none."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "GET":
            await self._app(scope, receive, send)
            return
        start: Message | None = None
        body = bytearray()

        async def inspect(message: Message) -> None:
            nonlocal start
            if _may_be_stamped(message):  # hold it back until the body is known
                start = {**message, "headers": list(message["headers"])}
                return
            if start is None:
                await send(message)
                return
            body.extend(message.get("body", b""))
            more = message.get("more_body", False)
            has_body = message["type"] == "http.response.body"
            if more and len(body) <= MAX_TILE:
                return
            head, start = start, None
            if has_body and not more and (run := read_stamp(bytes(body))):
                headers = MutableHeaders(scope=head)
                headers[HEADER] = run
                headers.add_vary_header("Accept-Encoding")
                headers.append("Access-Control-Expose-Headers", HEADER)
                if _unchanged(Headers(scope=scope), headers.setdefault("ETag", _etag(bytes(body)))):
                    head["status"] = 304
                    del headers["content-length"]
                    body.clear()
            await send(head)
            if has_body:
                message = {**message, "body": bytes(body)}
            await send(message)

        await self._app(scope, receive, inspect)


class TileServer:
    """Z/X/Y and tiles.json from an MBTiles, a PMTiles or a folder. It follows a file that is replaced."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self._path = Path(path).absolute()
        self._lock = Lock()
        self._stack = ExitStack()
        self._seen = (0, 0)
        self._archive: Archive | None = None
        self._opened()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            response = await run_in_threadpool(self.answer, Request(scope))
            await response(scope, receive, send)

    def answer(self, request: Request) -> Response:
        """The response to a request for a tile or for tiles.json. It blocks while it reads."""
        if request.method not in ("GET", "HEAD"):
            return PlainTextResponse("Tiles are only read.", 405, {"Allow": "GET, HEAD"})
        path = request.url.path
        try:
            if path.endswith("/tiles.json"):
                return JSONResponse(self.describe(str(request.url.replace(query="")).removesuffix("tiles.json")))
            tile = _tile_in(path)
            if tile is None:
                return PlainTextResponse("Ask for /Z/X/Y, or /tiles.json.", 404)
            data = self.get(tile)
            if data is None:
                return Response(status_code=204, headers={"Cache-Control": "no-cache"})
            takes_gzip = re.search(r"gzip(?!\s*;\s*q=0(\.0*)?\s*(,|$))", request.headers.get("accept-encoding", ""))
            sent = data if takes_gzip and is_gzip(data) else unpacked(data)
        except (MunimentError, OSError):
            return PlainTextResponse("The archive cannot be read.", 503)
        headers = {"ETag": _etag(sent), "Cache-Control": "no-cache", "Vary": "Accept-Encoding"}
        if run := read_stamp(data):
            headers |= {HEADER: run, "Access-Control-Expose-Headers": HEADER}
        if _unchanged(request.headers, headers["ETag"]):
            return Response(status_code=304, headers=headers)
        if is_gzip(sent):
            headers["Content-Encoding"] = "gzip"
        return Response(sent, headers=headers, media_type=_TYPES[format_of(data)])

    def get(self, tile: Tile) -> bytes | None:
        """A tile's bytes as they are stored, or None."""
        with self._lock:
            return self._opened().get(tile)

    def describe(self, base: str) -> dict[str, Any]:
        """The archive as TileJSON, with tiles under the URL `base`."""
        with self._lock:
            metadata = self._opened().metadata
        found: dict[str, Any] = {
            name: metadata[name] for name in ("name", "attribution", "vector_layers") if name in metadata
        }
        found |= {name: int(metadata[name]) for name in ("minzoom", "maxzoom") if name in metadata}
        found |= {
            name: [float(n) for n in str(metadata[name]).strip("[]").split(",")]
            for name in ("bounds", "center")
            if name in metadata
        }
        return found | {"tilejson": "3.0.0", "tiles": [base + "{z}/{x}/{y}"]}

    def _opened(self) -> Archive:
        status = self._path.stat() if self._path.exists() else None
        if not (self._archive and status) or (status.st_ino, status.st_mtime_ns) != self._seen:
            self._stack.close()
            self._archive = None
            self._archive = self._stack.enter_context(open_archive(self._path))
            if status:
                self._seen = (status.st_ino, status.st_mtime_ns)
        return self._archive
