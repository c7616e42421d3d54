"""`geocode`: an address becomes the point that a service's stored reply gives for it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from muniment.model.answers import TableInfo
from muniment.model.rules import Geocode
from muniment.project.settings import MappingSettings, Settings, Text
from muniment.project.urls import check_url
from muniment.rules.kinds.base import RuleKind, RuleOnRecord
from muniment.support.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from muniment.rules.draft import RuleDraft
    from muniment.support.columns import Cells


class GeocodeSettings(Settings, frozen=True, kw_only=True):
    url: Text
    x: Text
    y: Text
    requests_per_second: Annotated[float, Meta(gt=0)] = 1


class GeocodeKind(RuleKind):
    setting = GeocodeSettings
    changes_text = True
    crs = "EPSG:4326"
    shown_as = "reply"

    @staticmethod
    def check(setting: GeocodeSettings, given: MappingSettings) -> None:
        check_url(setting.url)
        after_host = setting.url.partition("//")[2].partition("/")[2]
        if "{query}" not in after_host:
            raise InputError("`geocode.url` has no {query} after its host.", "Put it where the address goes.")

    @staticmethod
    def define(setting: GeocodeSettings, draft: RuleDraft) -> None:
        draft.require_shapes()
        draft.change(geocode=Geocode(setting.url, setting.x, setting.y))

    def translate(self, text: Cells, columns: Sequence[pa.Array]) -> Cells:
        return text.then(self._points)

    @staticmethod
    def consulted(record: RuleOnRecord) -> TableInfo | None:
        service, query = record.mapping.rule.geocode, record.text_before(GeocodeKind)
        assert service
        if query is None:
            return None
        reply = record.replies.find(service.url, [query]).get(query)
        if not reply:
            return None
        return TableInfo(reply.url, reply.address, detail=f"answered {reply.time[:10]}")

    def _points(self, queries: pa.Array) -> Cells:
        """As WKT, in whatever coordinate system the service uses."""
        from muniment.support.columns import RefusedError, each_distinct

        service = self.rule.geocode
        assert service
        index = self.replies.find(service.url, [query for query in queries.unique().to_pylist() if query])

        def point(query: str) -> str:
            if query not in index:
                raise RefusedError("it has not been geocoded yet")
            if index[query].status != 200:
                raise RefusedError(f"the geocoder found no match: it answered {index[query].status}")
            reply = json.loads(self.blobs.get(index[query].address), parse_float=str, parse_int=str)
            return f"POINT ({coordinate(reply, service.x)} {coordinate(reply, service.y)})"

        def coordinate(reply: object, path: str) -> str:
            found = _at(reply, path)
            if not isinstance(found, str):
                raise RefusedError(f"the geocoder's reply has nothing at {path}")
            return found

        return each_distinct([queries], lambda query: query and point(query))


def _at(reply: object, path: str) -> object:
    """What a JSON document has at a path such as `results.0.x`, or None."""
    for step in path.split("."):
        if isinstance(reply, dict):
            reply = reply.get(step)
        elif isinstance(reply, list) and step.isdigit() and int(step) < len(reply):
            reply = reply[int(step)]
        else:
            return None
    return reply
