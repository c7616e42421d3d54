"""A geocoding service's replies. Each query is asked once; ever after, its stored reply answers."""

import re
from threading import Lock
from typing import Any, NamedTuple
from urllib.parse import quote

from muniment.model.captures import Exchange
from muniment.store.blobs import Blobs
from muniment.store.objects import Objects
from muniment.support.errors import FetchError

_NO_MATCH = (204, 404, 422)
"""The statuses by which geocoders say that they do not know an address."""


class Permit(NamedTuple):
    """Leave to call services, at these rates. The replies of a build that fails are kept among the store's drafts."""

    objects: Objects
    requests_per_second: dict[str, float]


def read_index(blobs: Blobs, address: str | None) -> dict[str, Exchange]:
    """A service's stored replies, by query."""
    if not address:
        return {}
    return blobs.get_json(address, dict[str, Exchange])


class Replies:
    """Of one source. Without `permit`, it never calls a service."""

    def __init__(self, blobs: Blobs, indexes: dict[str, str], permit: Permit | None = None) -> None:
        self._blobs, self._addresses, self._permit = blobs, indexes, permit
        self._indexes: dict[str, dict[str, Exchange]] = {}
        self._grown: set[str] = set()
        self._asked: set[tuple[str, str]] = set()
        self._lock = Lock()

    def find(self, service: str, queries: list[str]) -> dict[str, Exchange]:
        """The service's index, with these queries in it if they may be asked."""
        with self._lock:
            if service not in self._indexes:
                self._indexes[service] = read_index(self._blobs, self._addresses.get(service))
            index = self._indexes[service]
            self._asked.update((service, query) for query in queries)
            new = [query for query in queries if query not in index]
            if self._permit and new:
                self._ask(service, new, self._permit)
            return index

    def save(self, *, only_asked: bool = False) -> dict[str, str]:
        """Store the indexes that grew or, with `only_asked`, only the replies that were used. Gives their addresses."""
        if only_asked:
            addresses = {}
            for service, index in self._indexes.items():
                asked = {query: reply for query, reply in index.items() if (service, query) in self._asked}
                addresses[service] = self._blobs.put_json(asked)
            return addresses
        return self._addresses | {service: self._blobs.put_json(self._indexes[service]) for service in self._grown}

    def _ask(self, service: str, queries: list[str], permit: Permit) -> None:
        from muniment.acquire.http import Client, Manners
        from muniment.acquire.journal import Journal

        manners = Manners(permit.requests_per_second[service])
        with Client(self._blobs, manners, Journal(permit.objects, service, trusted=True)) as client:
            for query in queries:
                url = service.replace("{query}", quote(query, safe=""))
                try:
                    reply, _ = client.json(url, check=_refuse_error, resumable=True, no_answer=_NO_MATCH)
                except FetchError as error:
                    advice = "Check the service's key and quota, or list that text under `null`."
                    raise FetchError(f'"{query[:80]}" could not be geocoded. {error.problem}', advice) from None
                self._indexes[service][query] = reply
                self._grown.add(service)


def _refuse_error(document: Any) -> None:
    """An error that came with status 200 must not be kept as "not found"."""
    if not isinstance(document, dict):
        return
    complaints = [document.get(key) for key in ("error", "error_message", "errors")]
    complaints += re.findall(r".*(?:LIMIT|DENIED|ERROR|INVALID).*", str(document.get("status", "")).upper())
    for complaint in complaints:
        if complaint:
            raise FetchError(f"it answered: {str(complaint)[:200].rstrip('.')}.", "")
