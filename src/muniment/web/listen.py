"""Who may be answered. Without an access token that is this machine alone, under its own names."""

import base64
import hmac
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from muniment.project.urls import is_loopback
from muniment.support.errors import InputError

SHORTEST_TOKEN = 16


class Gate:
    """A page on another site can point its own name at 127.0.0.1, but cannot choose the Host header."""

    def __init__(self, app: ASGIApp, token: str | None = None) -> None:
        if token is not None and len(token) < SHORTEST_TOKEN:
            raise InputError(
                f"An access token needs at least {SHORTEST_TOKEN} characters.", "`openssl rand -hex 16` makes one."
            )
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> PlainTextResponse | None:
        if self._token is None:
            host, _, port = headers.get("host", "").rpartition(":")
            known = is_loopback(host if port.isdigit() else headers.get("host", ""))
            return None if known else PlainTextResponse("Without an access token, only localhost is served.", 400)
        scheme, _, given = headers.get("authorization", "").encode("latin-1").partition(b" ")
        with suppress(ValueError):
            given = base64.b64decode(given).partition(b":")[2] if scheme.lower() == b"basic" else given
        if hmac.compare_digest(given, self._token.encode()):
            return None
        ask = {"WWW-Authenticate": 'Basic realm="Muniment", charset="UTF-8"'}
        return PlainTextResponse("Give the access token as the password, with any user name.", 401, ask)


def listen(app: ASGIApp, host: str, port: int, token: str | None, ready: Callable[[str], object]) -> None:
    """Until it is interrupted. `ready` gets the URL; port 0 takes any free one."""
    if token is None and not is_loopback(host):
        raise InputError(
            f"{host} is not a loopback address, so other machines could read everything.",
            "Set $MUNIMENT_ACCESS_TOKEN, or leave out --host.",
        )
    config = uvicorn.Config(Gate(app, token), log_level="warning", lifespan="off", server_header=False, ws="none")
    try:
        bound = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(f"Port {port} of {host} cannot be used: {cause}.", "Give another --port.") from None
    with bound, suppress(KeyboardInterrupt):
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        ready(f"http://{f'[{host}]' if ':' in host else host}:{bound.getsockname()[1]}/")
        uvicorn.Server(config).run([bound])
