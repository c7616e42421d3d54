"""An ArcGIS feature or map layer.

Pages are asked for in id order, each after the last id seen, so that neither a silent cap nor a deletion can shift
them. Whatever is then still missing, or everything on a server that cannot page, is asked for by ranges of ids.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any

from muniment.acquire.http import BusyError, Client, RefusalError, failure
from muniment.acquire.paging import Pages
from muniment.acquire.plan import Fetched, Plan
from muniment.errors import FetchError
from muniment.model.captures import Exchange

_DEFAULT_PAGE, _SMALLEST_PAGE, _MOST_RANGES = 1000, 50, 200_000


def authorise(token: str) -> dict[str, str]:
    return {"X-Esri-Authorization": f"Bearer {token}"}


def describe(client: Client, plan: Plan) -> list[str]:
    layer = _Layer(client, plan)
    return [field["name"] for field in layer.fields] + ["geometry"] * bool(layer.metadata.get("geometryType"))


def fetch(client: Client, plan: Plan) -> Fetched:
    layer = _Layer(client, plan)
    before, count = layer.count()
    plan.resume(client, layer.exchange.address, count)
    with closing(Pages(plan.task, count, plan.limit, plan.progress)) as pages:
        if layer.can("supportsPagination"):
            with suppress(RefusalError):  # some layers claim paging, and their database then refuses it
                layer.in_order(pages)
        if pages.distinct < count and pages.size(1) and layer.numbered:
            layer.by_ranges(pages)
        after, count_after = layer.count()
        return pages.fetched(layer.exchange, before, after, pages.shortfall(count_after))


def _expecting(key: str) -> Callable[[Any], None]:
    def check(document: Any) -> None:
        if isinstance(document, dict) and isinstance(error := document.get("error"), dict):
            code, details = error.get("code"), error.get("details")
            words = [error.get("message"), *(details if isinstance(details, list) else ())]
            raise failure(code if isinstance(code, int) else 400, " ".join(map(str, filter(None, words))))
        if not isinstance(document, dict) or key not in document:
            raise RefusalError(f"its reply has no {key}.", "Check that the address is a layer with features.")

    return check


def _objects(document: Any, key: str) -> list[dict[str, Any]]:
    found = document.get(key) if isinstance(document, dict) else None
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


class _Layer:
    def __init__(self, client: Client, plan: Plan) -> None:
        self._client, self._plan, self._url = client, plan, plan.origin.urls[0].removesuffix("/query")
        self.exchange, self.metadata = client.json(self._url, {"f": "json"}, check=_expecting("fields"))
        self.fields = [field for field in _objects(self.metadata, "fields") if isinstance(field.get("name"), str)]
        numbers = [field["name"] for field in self.fields if field.get("type") == "esriFieldTypeOID"]
        texts = (self.metadata.get("uniqueIdInfo") or {}).get("fields") or []
        self._id = next(filter(None, (self.metadata.get("objectIdField"), *numbers, *texts)), None)
        if not self._id:
            raise FetchError(
                f"{self._url}: the layer has no id field, so it cannot be counted.", "Export it as a file."
            )
        self.numbered = self._id not in texts or self._id in numbers
        cap = self.metadata.get("maxRecordCount")
        self._size = min(
            plan.page_size or 2 * _DEFAULT_PAGE, cap if isinstance(cap, int) and cap > 0 else _DEFAULT_PAGE
        )

    def can(self, ability: str) -> bool:
        return bool((self.metadata.get("advancedQueryCapabilities") or {}).get(ability) or self.metadata.get(ability))

    def count(self) -> tuple[Exchange, int]:
        with suppress(RefusalError):
            exchange, document = self._query({"returnCountOnly": "true"}, "count")
            if isinstance(document["count"], int):
                return exchange, document["count"]
        exchange, ids = self._ids()
        return exchange, len(ids)

    def in_order(self, pages: Pages) -> None:
        last, received = None, 0
        while size := pages.size(self._size):
            place = {} if self.numbered else {"resultOffset": received}
            after = f"{self._id} > {last}" if self.numbered and last is not None else None
            try:
                exchange, ids, more = self._page(
                    after, {"orderByFields": f"{self._id} ASC", "resultRecordCount": size, **place}
                )
            except BusyError:
                if size <= _SMALLEST_PAGE:
                    raise
                self._size = size // 4  # a page of large shapes can be too much for a server
                continue
            if not pages.add(exchange, ids) or (pages.distinct >= pages.count and not more):
                return
            received += len(ids)
            last = max((name for name in ids if isinstance(name, int)), default=None)

    def by_ranges(self, pages: Pages) -> None:
        known: Sequence[int]
        try:
            known = self._ids()[1]
        except RefusalError:
            known = self._bounds()
        # Without a list, `known` has ids that no feature has, and an empty reply is the only way to learn that.
        starts = range(0, len(known), self._size)[:_MOST_RANGES]
        for start in starts:
            waiting = [pages.missing(known[start : start + self._size])]
            while waiting and pages.distinct < pages.count and (size := pages.size(self._size)):
                if wanted := waiting.pop():
                    asked = wanted[:size]
                    exchange, ids, _ = self._page(f"{self._id} >= {asked[0]} AND {self._id} <= {asked[-1]}", {})
                    if pages.add(exchange, ids) and (left := pages.missing(wanted)) != wanted:
                        waiting.append(left)
                    elif ids and len(wanted) > 1:
                        waiting += [wanted[len(wanted) // 2 :], wanted[: len(wanted) // 2]]
                    else:
                        waiting.append(wanted[size:])

    def _ids(self) -> tuple[Exchange, list[int]]:
        exchange, document = self._query({"returnIdsOnly": "true"}, "objectIds")
        return exchange, sorted({name for name in document["objectIds"] or () if isinstance(name, int)})

    def _bounds(self) -> range:
        wanted = [
            {"statisticType": kind, "onStatisticField": self._id, "outStatisticFieldName": f"the_{kind}"}
            for kind in ("min", "max")
        ]
        _, document = self._query({"outStatistics": json.dumps(wanted)}, "features")
        # Some servers rename the outputs.
        found = [
            n
            for row in _objects(document, "features")
            for n in (row.get("attributes") or {}).values()
            if isinstance(n, int | float)
        ]
        return range(int(min(found)), int(max(found)) + 1) if found else range(0)

    def _page(self, condition: str | None, paging: dict[str, object]) -> tuple[Exchange, list[Any], bool]:
        wanted: dict[str, object] = {"outFields": "*", "returnGeometry": "true", **dict(self._plan.origin.query)}
        if wanted["outFields"] != "*":
            wanted["outFields"] = ",".join(dict.fromkeys([str(self._id), *str(wanted["outFields"]).split(",")]))
        exchange, document = self._query(wanted | paging, "features", condition, resumable=True)
        rows = (feature.get("attributes") or {} for feature in _objects(document, "features"))
        ids = [
            row[self._id] if self._id in row else {k.lower(): v for k, v in row.items()}.get(str(self._id).lower())
            for row in rows
        ]
        return exchange, ids, bool(document.get("exceededTransferLimit"))

    def _query(
        self, parameters: dict[str, Any], key: str, condition: str | None = None, *, resumable: bool = False
    ) -> tuple[Exchange, Any]:
        where = " AND ".join(f"({part})" for part in (self._plan.origin.filter, condition) if part) or "1=1"
        zoneless = {"timeReferenceUnknownClient": "true"} if self.metadata.get("datesInUnknownTimezone") else {}
        given = parameters | zoneless | {"where": where, "f": "json"}
        return self._client.json(f"{self._url}/query", given, check=_expecting(key), resumable=resumable)
