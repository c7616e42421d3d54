"""Requests, made politely and retried within bounds. Each good reply is stored verbatim before it is used."""

import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode

import httpx
import msgspec

from muniment.acquire.credentials import Credentials
from muniment.acquire.journal import Journal
from muniment.errors import FetchError, MunimentError
from muniment.model import clock
from muniment.model.canonical import version_of
from muniment.model.captures import Exchange
from muniment.store.blobs import Blobs
from muniment.version import __version__

ATTEMPTS = 6
MAX_REDIRECTS = 10
MAX_PAGE = 256 << 20
MAX_FILE = 32 << 30
MAX_WAIT = 120
_LONGEST_GET = 2000
_Take = Callable[[Iterator[bytes]], tuple[str, Any]]
_AGAIN = "Nothing is lost: run the same command again to carry on from here."


class Manners(NamedTuple):
    requests_per_second: float = 5
    timeout: float = 60


class BusyError(FetchError):
    """A failure that may pass."""

    def __init__(self, problem: str, wait: float = 0) -> None:
        super().__init__(problem, _AGAIN)
        self.wait = wait


class RefusalError(FetchError):
    """The service understood, and will not answer this request."""


def failure(code: int, message: str, wait: float = 0) -> FetchError:
    """For an HTTP status, or for the code of an error that came with status 200."""
    problem = f"the server answered {code}: {' '.join(message.split())[:200].rstrip('.')}."
    if code in (202, 408, 429) or 500 <= code < 600:
        return BusyError(problem, wait)
    if code in (401, 403, 498, 499):
        return FetchError(problem, "Put a valid token in an environment variable, and name that with `token_env`.")
    return RefusalError(problem, "Check the address and any `filter`.")


class Client:
    def __init__(self, blobs: Blobs, manners: Manners, journal: Journal | None = None) -> None:
        self._blobs, self._manners, self.journal = blobs, manners, journal
        self.credentials = Credentials()
        self.headers: dict[str, str] = {}
        """Sent only to the origin that was asked."""
        self._http = httpx.Client(timeout=manners.timeout, headers={"User-Agent": f"muniment/{__version__}"})
        self._next = 0.0
        logging.getLogger("httpx").addFilter(self._quiet)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        logging.getLogger("httpx").removeFilter(self._quiet)
        self._http.close()

    def file(self, url: str) -> Exchange:
        return self._retried("GET", url, None, lambda chunks: (self._blobs.put_chunks(chunks), None), MAX_FILE)[0]

    def json(
        self,
        url: str,
        parameters: Mapping[str, object] | None = None,
        *,
        check: Callable[[Any], None],
        payload: object = None,
        resumable: bool = False,
    ) -> tuple[Exchange, Any]:
        """`check` raises for a document that is an error. A `resumable` request is not made twice after a failure."""
        query = urlencode(parameters or {}, safe="${}*:")
        method, body = ("GET", None) if payload is None else ("POST", msgspec.json.encode(payload).decode())
        if len(url) + len(query) > _LONGEST_GET and "/query" in url:
            method, body = "POST", query
        elif query:
            url = f"{url}?{query}"
        request = version_of(url, body)
        known = self.journal.get(request) if self.journal and resumable else None
        if known and self.journal and self.journal.trusted and not self._blobs.problem(known.address):
            return known, _decode(self._blobs.get(known.address))

        def take(chunks: Iterator[bytes]) -> tuple[str, Any]:
            data = b"".join(chunks)
            check(document := _decode(data))
            return self._blobs.put(data), document

        exchange, document = self._retried(method, url, body, take, MAX_PAGE)
        if self.journal and resumable:
            self.journal.add(request, exchange)
        return exchange, document

    def _retried(self, method: str, url: str, body: str | None, take: _Take, limit: int) -> tuple[Exchange, Any]:
        pause, attempt = 1 / self._manners.requests_per_second, 0
        while True:
            attempt += 1
            time.sleep(max(0.0, self._next - time.monotonic()))
            self._next = time.monotonic() + pause
            try:
                try:
                    return self._once(method, url, body, take, limit)
                except (httpx.TransportError, httpx.DecodingError) as error:
                    raise BusyError(f"{type(error).__name__}: {str(error).rstrip('.') or 'no answer'}.") from None
                except (httpx.InvalidURL, httpx.HTTPError, UnicodeError) as error:
                    raise RefusalError(f"{error}.", "Check the address.") from None
            except MunimentError as error:
                if isinstance(error, BusyError) and attempt < ATTEMPTS and error.wait <= MAX_WAIT:
                    self._next = time.monotonic() + max(error.wait, min(pause * 2**attempt, MAX_WAIT))
                    continue
                if isinstance(error, FetchError):
                    error.problem = self.credentials.hide(f"{url.partition('?')[0]}: {error.problem}")
                    error.args = error.problem, error.advice
                raise error from None

    def _once(self, method: str, url: str, body: str | None, take: _Take, limit: int) -> tuple[Exchange, Any]:
        started, size, hide = clock.now(), 0, self.credentials.hide
        with closing(self._open(method, url, body)) as response:
            deadline = time.monotonic() + self._manners.timeout * (10 if limit == MAX_PAGE else 1000)

            def chunks() -> Iterator[bytes]:
                nonlocal size
                declared = response.headers.get("content-length", "")
                for chunk in response.iter_bytes():
                    size += len(chunk)
                    if max(size, int(declared) if declared.isdigit() else 0) > limit:
                        advice = "Lower `page_size`, or download the file and use `path`."
                        raise RefusalError(f"its reply is larger than the limit of {limit >> 20:,} MiB.", advice)
                    if time.monotonic() > deadline:
                        raise BusyError("its reply is too slow.")
                    yield chunk

            if response.status_code != 200:
                start = hide(next(response.iter_bytes(), b"").decode(errors="replace"))
                raise failure(response.status_code, _message(start) or response.reason_phrase, _wait(response))
            address, document = take(self.credentials.watch(chunks()))
        headers = self.credentials.telling(response.headers)
        canonical = response.links.get("canonical", {}).get("url")
        canonical = canonical and hide(str(response.url.join(canonical)))
        return Exchange(
            "", address, size, started, method, url, hide(str(response.url)), headers, body, canonical
        ), document

    def _open(self, method: str, url: str, body: str | None) -> httpx.Response:
        """Redirects are followed here, because httpx would carry a service's own token header to another host."""
        first = httpx.URL(self.credentials.fill(url))
        self.credentials.require_private(first.scheme, first.host)
        form = body is not None and not body.startswith("{")
        kind = {"Content-Type": "application/x-www-form-urlencoded" if form else "application/json"}
        target, content = first, self.credentials.fill(body) if form and body else body
        for _ in range(MAX_REDIRECTS + 1):
            home = (target.scheme, target.host, target.port) == (first.scheme, first.host, first.port)
            if not home and self.credentials.within(f"{target} {content}"):
                raise RefusalError(
                    f"it redirects to {target.host}, with the credential.", "Use that address, if you trust it."
                )
            headers = (self.headers if home else {}) | (kind if content else {})
            response = self._http.send(
                self._http.build_request(method, target, content=content, headers=headers), stream=True
            )
            if not response.has_redirect_location:
                return response
            response.close()
            target = target.join(response.headers["location"])
            if target.scheme not in ("https", first.scheme):
                raise RefusalError(
                    f"it redirects to {target.scheme}, which is less safe.", "Use that address, if you trust it."
                )
            if response.status_code == 303:
                method, content = "GET", None
        raise RefusalError(f"it redirects more than {MAX_REDIRECTS} times.", "Check the address.")

    def _quiet(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self.credentials.hide(record.getMessage()), ()
        return True


def _decode(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        what = "a web page" if data.lstrip().startswith(b"<") else "not sound JSON"
        raise BusyError(f"its reply is {what}.") from None


def _message(body: str) -> str | None:
    with suppress(ValueError, AttributeError, RecursionError):
        return str(json.loads(body).get("message") or "")
    return None


def _wait(response: httpx.Response) -> float:
    asked = response.headers.get("retry-after", "")
    with suppress(ValueError, TypeError):
        return int(asked) if asked.isdigit() else parsedate_to_datetime(asked).timestamp() - time.time()
    return 0
