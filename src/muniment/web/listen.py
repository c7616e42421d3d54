"""Who may be answered. Without an access token that is this machine alone, under its own names."""

import base64
import hmac
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress

import uvicorn
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from muniment.project.urls import is_loopback
from muniment.support.errors import InputError

SHORTEST_TOKEN = 16


def host_named(headers: Headers) -> str:
    """The name that a request is addressed to, without its port."""
    host = headers.get("host", "")
    name, _, port = host.rpartition(":")
    return name if port.isdigit() else host


class Gate:
    """A page on another site can point its own name at 127.0.0.1, but cannot choose the Host header."""

    def __init__(self, app: ASGIApp, token: str | None = None) -> None:
        if token is not None and len(token) < SHORTEST_TOKEN:
            raise InputError(
                f"An access token needs at least {SHORTEST_TOKEN} characters.", "`openssl rand -hex 16` makes one."
            )
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] == "http":
            refusal = self._refusal(Headers(scope=scope))
        respond = refusal or self._app
        await respond(scope, receive, send)

    def _refusal(self, headers: Headers) -> PlainTextResponse | None:
        if self._token is None:
            if is_loopback(host_named(headers)):
                return None
            return PlainTextResponse("Without an access token, only localhost is served.", 400)
        scheme, _, given = headers.get("authorization", "").encode("latin-1").partition(b" ")
        if scheme.lower() == b"basic":
            with suppress(ValueError):
                given = base64.b64decode(given).partition(b":")[2]
        if hmac.compare_digest(given, self._token.encode()):
            return None
        ask = {"WWW-Authenticate": 'Basic realm="Muniment", charset="UTF-8"'}
        return PlainTextResponse("Give the access token as the password, with any user name.", 401, ask)


def listen(
    app: ASGIApp, host: str, port: int, token: str | None, ready: Callable[[str], object], origins: Sequence[str] = ()
) -> None:
    """Serve behind a `Gate` until interrupted. `ready` is called with the URL; port 0 takes any free one.

    Pages of the `origins` may read the replies.
    """
    if token is None and not is_loopback(host):
        raise InputError(
            f"{host} is not a loopback address, so anyone on the network could open it.",
            "Set $MUNIMENT_ACCESS_TOKEN, or leave out --host.",
        )
    app = Gate(app, token)
    if origins:  # outside the gate, since a browser first asks without the token whether it may send one
        app = CORSMiddleware(app, origins, allow_headers=["Authorization", "If-None-Match"])
    config = uvicorn.Config(app, log_level="warning", lifespan="off", server_header=False, ws="none")
    family, host_in_url = socket.AF_INET, host
    if ":" in host:
        family, host_in_url = socket.AF_INET6, f"[{host}]"
    try:
        bound = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(f"Port {port} of {host} cannot be used: {cause}.", "Give another --port.") from None
    with bound, suppress(KeyboardInterrupt):
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        ready(f"http://{host_in_url}:{bound.getsockname()[1]}/")
        uvicorn.Server(config).run([bound])
