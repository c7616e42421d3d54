"""Fetching a network source into one capture. Each kind of origin is a module with `authorise` and `fetch`."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from muniment.acquire import arcgis, socrata, url
from muniment.acquire.http import Client, Manners, Predecessors
from muniment.acquire.offer import Offer, put_list
from muniment.acquire.plan import FetchPlan
from muniment.model.captures import Exchange
from muniment.project.settings import SourceSettings
from muniment.store import Store
from muniment.support.markup import MAX_HTML, parse_page

WAYS = {"url": url, "arcgis": arcgis, "socrata": socrata}
VERSION = 1


@contextmanager
def client_for(store: Store, source: SourceSettings) -> Iterator[Client]:
    """A client with this source's pace, patience and credential."""
    assert source.origin
    with Client(store.blobs, Manners(source.requests_per_second, source.timeout)) as client:
        if source.token_env:
            client.headers = WAYS[source.origin.kind].authorise(client.credentials.read(source.token_env))
        yield client


def fetch(store: Store, source: SourceSettings, plan: FetchPlan) -> Offer:
    """Fetch a source, and store its files or pages with a record of each request."""
    origin = plan.origin
    with client_for(store, source) as client:
        client.predecessors = Predecessors(plan.earlier)
        files, checks, shortfall = WAYS[origin.kind].fetch(client, plan)
        files = [_with_canonical(store, client, file) for file in files]
    listed = origin.kind != "url" or len(origin.urls) > 1 or len(files) > 1
    if listed:
        name, address = origin.urls[0], put_list(store.blobs, ((file.name, file.address) for file in files))
    else:
        name, address = files[0].name, files[0].address
    return Offer(
        published=None,
        name=name,
        address=address,
        size=sum(file.size for file in files),
        acquirer=f"{origin.kind}/{VERSION}",
        listed=listed,
        origin=origin,
        envelope=store.blobs.put_json([*files, *checks]),
        shortfall=shortfall,
    )


def _with_canonical(store: Store, client: Client, file: Exchange) -> Exchange:
    if file.canonical_url or "html" not in file.headers.get("content-type", "") or file.size > MAX_HTML:
        return file
    given = parse_page(store.blobs.get(file.address).decode(errors="replace")).canonical
    return replace(file, canonical_url=client.canonical(file.loaded_url, given))
