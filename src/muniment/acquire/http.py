"""Requests, made politely and retried within bounds. Each good reply is stored verbatim before it is used."""

import json
import logging
import time
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import urlencode

import httpx
import msgspec

from muniment.acquire.body import content_of
from muniment.acquire.connection import TRANSPORT_ERRORS, broken, connect
from muniment.acquire.credentials import Credentials
from muniment.acquire.download import Download
from muniment.acquire.failures import BusyError, NotYetError, RefusalError, failure
from muniment.acquire.journal import Journal
from muniment.model import clock
from muniment.model.canonical import version_of
from muniment.model.captures import Exchange
from muniment.store.blobs import Blobs
from muniment.support.errors import FetchError

T = TypeVar("T")
ATTEMPTS = 6
MAX_REDIRECTS = 10
MAX_PAGE = 256 << 20
MAX_FILE = 32 << 30
MAX_WAIT = 300
"""Seconds in all, for one request, of waiting for a server that says to come back later."""
_LONGEST_PAUSE, _NOTICEABLE_PAUSE = 30, 2
_LONGEST_GET = 2000
_log = logging.getLogger("muniment")


class Manners(NamedTuple):
    """How often a server may be asked, and how many seconds it has to answer."""

    requests_per_second: float = 5
    timeout: float = 60


class Downloaded(NamedTuple):
    exchange: Exchange
    location: str
    """Where redirects led. Unlike the exchange's addresses, it may hold a credential, and so may `next_link`."""
    next_link: str | None
    """From the Link header."""


class _Request(NamedTuple):
    method: str
    url: str
    body: str | None = None


class _Patience:
    """How long one request waits between its attempts, and when it gives up."""

    def __init__(self, pause: float, received: Callable[[], int]) -> None:
        self._pause = pause
        self._received = received
        self._furthest = received()
        self._failures = 0
        self._delays = 0
        self._waited = 0.0

    def wait_after(self, error: FetchError) -> float:
        """Seconds until the next attempt. Raises the error if there is to be none."""
        if isinstance(error, NotYetError):
            return self._after_delay(error)
        if isinstance(error, BusyError):
            return self._after_failure(error)
        raise error

    def _after_delay(self, error: NotYetError) -> float:
        self._delays += 1
        wait = max(error.wait, self._back_off(self._delays))
        self._waited += wait
        if self._waited > MAX_WAIT:
            error.problem += f" Waiting {wait:,.0f} s more would pass the limit of {MAX_WAIT} s."
            raise error
        return wait

    def _after_failure(self, error: BusyError) -> float:
        # A failed attempt does not count if it brought a download further than it has ever been.
        if self._received() > self._furthest:
            self._furthest = self._received()
            self._failures = 0
        else:
            self._failures += 1
        if self._failures == ATTEMPTS:
            raise error
        return self._back_off(self._failures)

    def _back_off(self, times: int) -> float:
        return min(self._pause * 2.0**times, _LONGEST_PAUSE)


class Predecessors:
    """Finds the reply of the last fetch that a new reply is most likely to resemble."""

    def __init__(self, earlier: Sequence[Exchange] = ()) -> None:
        self._earlier = earlier
        self._places = {(exchange.url, exchange.body): place for place, exchange in enumerate(earlier)}
        self._next = 0

    def of(self, url: str, body: str | None, *, is_page: bool) -> str | None:
        """The address of the reply to the same request. A page whose bounds have moved gets the next page in turn."""
        place = self._places.get((url, body))
        if place is None and is_page:
            place = self._next
        if place is None or place >= len(self._earlier):
            return None
        if is_page or place == 0:  # a service's first reply is its metadata
            self._next = place + 1
        return self._earlier[place].address


class Client:
    """Makes one source's requests, and stores their replies. Close it, or use it in a `with`."""

    def __init__(self, blobs: Blobs, manners: Manners, journal: Journal | None = None) -> None:
        self.blobs = blobs
        self.journal = journal
        self.predecessors = Predecessors()
        self._manners = manners
        self.credentials = Credentials()
        self.headers: dict[str, str] = {}
        """Sent only to the origin that was asked."""
        self._http = connect(manners.timeout)
        self._not_before = 0.0
        """The earliest time for the next request, by the monotonic clock."""
        logging.getLogger("httpx").addFilter(self._quiet)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close its connections."""
        logging.getLogger("httpx").removeFilter(self._quiet)
        self._http.close()

    def file(self, url: str, drafts: Path, earlier: Exchange | None = None) -> Downloaded:
        """Download and store a file. `earlier` is given back if the server says that its ETag still holds."""
        request = _Request("GET", url)
        like = self.predecessors.of(url, None, is_page=True)
        with closing(Download(drafts, url)) as download:
            return self._retried(url, lambda: self._file_once(request, download, earlier, like), lambda: download.size)

    def json(
        self,
        url: str,
        parameters: Mapping[str, object] | None = None,
        *,
        check: Callable[[Any], None],
        payload: object = None,
        resumable: bool = False,
        no_answer: Container[int] = (),
    ) -> tuple[Exchange, Any]:
        """Ask for a JSON document, store it, and return it decoded.

        `check` raises for a document that is an error. A `resumable` request is not made twice after a failure.
        A reply whose status is in `no_answer` is stored too, and its document is None.
        """
        request = _json_request(url, parameters or {}, payload)
        name = version_of(request.url, request.body)
        like = self.predecessors.of(request.url, request.body, is_page=resumable)
        journal = self.journal if resumable else None
        if journal and journal.trusted:
            known = journal.get(name)
            if known and not self.blobs.problem(known.address):
                return known, self._stored_document(known)
        exchange, document = self._retried(url, lambda: self._json_once(request, check, no_answer, like))
        if journal:
            journal.add(name, exchange)
        return exchange, document

    def canonical(self, loaded: str, link: str | None) -> str | None:
        """A reply's canonical link as a whole address, fit to be recorded. One that is no address is left out."""
        if not link:
            return None
        try:
            return self.credentials.hide(str(httpx.URL(loaded).join(link)))
        except (httpx.InvalidURL, ValueError):
            return None

    def _stored_document(self, exchange: Exchange) -> Any:
        if exchange.status != 200:
            return None
        return _decode(self.blobs.get(exchange.address))

    def _retried(self, url: str, attempt: Callable[[], T], received: Callable[[], int] = lambda: 0) -> T:
        """Make attempts until one succeeds or patience runs out. `received` counts the bytes of a download so far."""
        pause = 1 / self._manners.requests_per_second
        patience = _Patience(pause, received)
        while True:
            time.sleep(max(0.0, self._not_before - time.monotonic()))
            self._not_before = time.monotonic() + pause
            try:
                return _translating_errors(url, attempt)
            except FetchError as error:
                error.problem = self.credentials.hide(f"{url.partition('?')[0]}: {error.problem}")
                error.args = error.problem, error.advice
                wait = patience.wait_after(error)
                if wait >= _NOTICEABLE_PAUSE:
                    _log.warning("%s Waiting %.0f s.", error.problem, wait)
                self._not_before = time.monotonic() + wait

    def _json_once(
        self, request: _Request, check: Callable[[Any], None], no_answer: Container[int], like: str | None
    ) -> tuple[Exchange, Any]:
        started, document = clock.now(), None
        with closing(self._open(request, lambda target: {})) as response:
            if response.status_code != 200 and response.status_code not in no_answer:
                raise self._failure(response)
            data = b"".join(self._content(response, MAX_PAGE, timeouts=10))
        if response.status_code == 200:
            document = _decode(data)
            check(document)
        return self._exchange(request, response, started, self.blobs.put(data, like=like), len(data)), document

    def _file_once(
        self, request: _Request, download: Download, earlier: Exchange | None, like: str | None
    ) -> Downloaded:
        started, size = clock.now(), 0

        def conditions(target: httpx.URL) -> dict[str, str]:
            # An ETag says something only of the address that gave it, and a redirect may now lead to another.
            if earlier and earlier.loaded_url == self.credentials.hide(str(target)):
                return download.headers() or {"If-None-Match": earlier.headers["etag"]}
            return download.headers()

        def counted(chunks: Iterator[bytes]) -> Iterator[bytes]:
            nonlocal size
            for chunk in chunks:
                size += len(chunk)
                yield chunk

        with closing(self._open(request, conditions)) as response:
            if earlier and response.status_code == 304 and "if-none-match" in response.request.headers:
                exchange = earlier
            elif response.status_code == 416 and download.size:
                download.discard()
                raise BusyError("it would not send the rest of the file.")
            elif response.status_code in (200, 206):
                chunks = download.whole(response, self._content(response, MAX_FILE, timeouts=1000))
                # Watched once more, since a credential could lie across the place where a download broke.
                address = self.blobs.put_chunks(counted(self.credentials.watch(chunks)), like=like)
                exchange = self._exchange(request, response, started, address, size)
            else:
                raise self._failure(response)
        return Downloaded(exchange, str(response.url), _link(response, "next"))

    def _content(self, response: httpx.Response, limit: int, *, timeouts: int) -> Iterator[bytes]:
        """A reply's body, which may have `limit` bytes and take as long as that many `timeouts`."""
        deadline = time.monotonic() + self._manners.timeout * timeouts
        declared = response.headers.get("content-length", "")
        size = 0
        for chunk in self.credentials.watch(content_of(response)):
            size += len(chunk)
            if size > limit or (declared.isdigit() and int(declared) > limit):
                advice = "Lower `page_size`, or download the file and use `path`."
                raise RefusalError(f"its reply is larger than the limit of {limit >> 20:,} MiB.", advice)
            if time.monotonic() > deadline:
                raise BusyError("its reply is too slow.")
            yield chunk

    def _failure(self, response: httpx.Response) -> FetchError:
        start = b""
        with suppress(FetchError):  # the status matters more than a body that cannot be unpacked
            start = next(content_of(response), b"")
        message = _message(self.credentials.hide(start.decode(errors="replace")))
        return failure(response.status_code, message or response.reason_phrase, _wait(response))

    def _exchange(self, request: _Request, response: httpx.Response, started: str, address: str, size: int) -> Exchange:
        return Exchange(
            name="",
            address=address,
            size=size,
            time=started,
            method=request.method,
            url=request.url,
            body=request.body,
            loaded_url=self.credentials.hide(str(response.url)),
            canonical_url=self.canonical(str(response.url), _link(response, "canonical")),
            headers=self.credentials.telling(response.headers),
            status=200 if response.status_code == 206 else response.status_code,
        )

    def _open(self, request: _Request, conditions: Callable[[httpx.URL], dict[str, str]]) -> httpx.Response:
        """Redirects are followed here, because httpx would carry a service's own token header to another host."""
        method, url, body = request
        first = httpx.URL(self.credentials.fill(url))
        self.credentials.require_private(first.scheme, first.host)
        target, content = first, body
        content_type = "application/json"
        if body and not body.startswith("{"):
            content_type = "application/x-www-form-urlencoded"
            content = self.credentials.fill(body)
        for _ in range(MAX_REDIRECTS + 1):
            home = same_origin(target, first)
            if not home and self.credentials.within(f"{target} {content}"):
                raise RefusalError(
                    f"it redirects to {target.host}, with the credential.", "Use that address, if you trust it."
                )
            headers = dict(self.headers) if home else {}
            if content:
                headers["Content-Type"] = content_type
            headers.update(conditions(target))
            outgoing = self._http.build_request(method, target, content=content, headers=headers)
            response = self._http.send(outgoing, stream=True)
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


def same_origin(one: httpx.URL, other: httpx.URL) -> bool:
    """Whether two addresses have the same scheme, host and port."""
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def _json_request(url: str, parameters: Mapping[str, object], payload: object) -> _Request:
    """A GET, unless there is a payload, or a query too long for an address."""
    if payload is not None:
        return _Request("POST", url, msgspec.json.encode(payload).decode())
    query = urlencode(parameters, safe="${}*:")
    if not query:
        return _Request("GET", url)
    if len(url) + len(query) > _LONGEST_GET and "/query" in url:
        return _Request("POST", url, query)
    return _Request("GET", f"{url}?{query}")


def _translating_errors(url: str, attempt: Callable[[], T]) -> T:
    try:
        return attempt()
    except TRANSPORT_ERRORS as error:
        raise broken(error, url) from None
    except (httpx.InvalidURL, httpx.HTTPError, UnicodeError) as error:
        raise RefusalError(f"{error}.", "Check the address.") from None


def _link(response: httpx.Response, relation: str) -> str | None:
    for link in response.links.values():
        if relation in link.get("rel", "").lower().split():
            return link["url"]
    return None


def _decode(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        what = "a web page" if data.lstrip().startswith(b"<") else "not sound JSON"
        raise BusyError(f"its reply is {what}.") from None


def _message(body: str) -> str | None:
    with suppress(ValueError, AttributeError, RecursionError):
        document = json.loads(body)
        if isinstance(document.get("error"), dict):
            return error_words(document["error"])
        return error_words(document)
    return None


def error_words(error: Mapping[str, Any]) -> str:
    """The message of a service's JSON error, and its details."""
    details = error.get("details")
    words = [error.get("message")]
    if isinstance(details, list):
        words += details
    return " ".join(str(word) for word in words if word)


def _wait(response: httpx.Response) -> float:
    """The seconds that Retry-After asks for, which it gives as a number or as a date."""
    asked = response.headers.get("retry-after", "")
    with suppress(ValueError, TypeError):
        if asked.isdigit():
            return int(asked)
        return parsedate_to_datetime(asked).timestamp() - time.time()
    return 0
