"""Geocoding: an address becomes the point that a service's stored reply gives for it."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from muniment.acquire.replies import Replies
from muniment.model.rules import Geocode
from muniment.store.blobs import Blobs
from muniment.support.columns import Cells, RefusedError, each_distinct


def geocode(blobs: Blobs, replies: Replies, service: Geocode, queries: pa.Array) -> Cells:
    """As WKT, in whatever coordinate system the service uses."""
    index = replies.find(service.url, [query for query in pc.unique(queries).to_pylist() if query])

    def point(query: str) -> str:
        if query not in index:
            raise RefusedError("it has not been geocoded yet")
        if index[query].status != 200:
            raise RefusedError(f"the geocoder found no match: it answered {index[query].status}")
        reply = json.loads(blobs.get(index[query].address), parse_float=str, parse_int=str)
        return f"POINT ({_at(reply, service.x)} {_at(reply, service.y)})"

    return each_distinct([queries], lambda query: query and point(query))


def _at(reply: object, path: str) -> str:
    for step in path.split("."):
        if isinstance(reply, list):
            reply = reply[int(step)] if step.isdigit() and int(step) < len(reply) else None
        else:
            reply = reply.get(step) if isinstance(reply, dict) else None
    if not isinstance(reply, str):
        raise RefusedError(f"the geocoder's reply has nothing at {path}")
    return reply
