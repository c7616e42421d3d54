"""What an ArcGIS layer says of itself, and the questions that can be put to it."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from muniment.acquire.failures import RefusalError, failure
from muniment.acquire.http import Client, error_words
from muniment.acquire.plan import FetchPlan
from muniment.model.captures import Exchange
from muniment.project.urls import ARCGIS_FILTERS

_DEFAULT_PAGE = 1000
_OURS = ("f", "where", "orderByFields", "resultRecordCount")
"""The parameters of a source's `query` that are not passed on as they are."""
_SPELLINGS = {name.lower(): name for name in (*_OURS, "outFields", "returnGeometry")}
"""A server takes a parameter in any case, so `outfields` must replace `outFields` and not go beside it."""
_UNSORTABLE = {f"esriFieldType{name}" for name in ("Geometry", "Blob", "Raster", "XML")}
_LONGEST_SORTABLE = 4000


class FeaturePage(NamedTuple):
    exchange: Exchange
    features: list[dict[str, Any]]
    ids: list[Any]
    """Of each feature; None where it has none."""
    more: bool
    """The server says that it left some out. Not every server does."""


class Layer:
    """One layer of a service. Making it fetches the layer's metadata."""

    def __init__(self, client: Client, plan: FetchPlan) -> None:
        self._client = client
        self._url = plan.origin.urls[0].removesuffix("/").removesuffix("/query")
        given = {_SPELLINGS.get(name.lower(), name): value for name, value in plan.origin.query}
        self._conditions = [part for part in (plan.origin.filter, given.get("where")) if part]
        self._parameters = {name: value for name, value in given.items() if name not in _OURS}
        self.exchange, self.metadata = client.json(self._url, {"f": "json"}, check=_expecting("fields"))
        self.fields = [field for field in _objects(self.metadata, "fields") if isinstance(field.get("name"), str)]
        numbers = [field["name"] for field in self.fields if field.get("type") == "esriFieldTypeOID"]
        texts = (self.metadata.get("uniqueIdInfo") or {}).get("fields") or []
        self.id: str | None = next(filter(None, (self.metadata.get("objectIdField"), *numbers, *texts)), None)
        self.numbered = self.id is not None and (self.id not in texts or self.id in numbers)
        cap = self.metadata.get("maxRecordCount")
        if not isinstance(cap, int) or cap < 1:
            cap = _DEFAULT_PAGE
        self.page_size = min(plan.page_size or 2 * _DEFAULT_PAGE, cap)

    def can(self, ability: str) -> bool:
        """Whether it claims an ability, such as supportsPagination."""
        return bool((self.metadata.get("advancedQueryCapabilities") or {}).get(ability) or self.metadata.get(ability))

    @property
    def gives_shapes(self) -> bool:
        """Whether it has shapes, and is asked for them."""
        return bool(self.metadata.get("geometryType")) and self._parameters.get("returnGeometry", "").lower() != "false"

    def requested_fields(self) -> list[dict[str, Any]]:
        """What its metadata says of the fields that it is asked for."""
        requested = {name.lower() for name in self._out_fields()}
        return [field for field in self.fields if "*" in requested or field["name"].lower() in requested]

    def sortable_fields(self) -> list[str]:
        """Those of the requested fields that a database can sort by, with the id first."""
        names = [self.id] if self.id else []
        for field in self.requested_fields():
            name = field["name"]
            too_long = isinstance(field.get("length"), int) and field["length"] > _LONGEST_SORTABLE
            computed = "(" in name  # such as Shape.STArea()
            if not (too_long or computed or field.get("type") in _UNSORTABLE):
                names.append(name)
        return list(dict.fromkeys(names))

    def count(self, condition: str | None = None) -> tuple[Exchange, int]:
        """How many features pass the source's filters, and `condition`."""
        with suppress(RefusalError):
            exchange, document = self._query({"returnCountOnly": "true"}, "count", condition)
            if isinstance(document["count"], int):
                return exchange, document["count"]
        exchange, ids = self.ids(condition)
        return exchange, len(ids)

    def ids(self, condition: str | None = None) -> tuple[Exchange, list[int]]:
        """The ids in order. A joined layer may give one several times."""
        exchange, document = self._query({"returnIdsOnly": "true"}, "objectIds", condition)
        return exchange, sorted(name for name in document["objectIds"] or () if isinstance(name, int))

    def bounds(self) -> range:
        """From the lowest id to the highest."""
        wanted = [
            {"statisticType": kind, "onStatisticField": self.id, "outStatisticFieldName": f"the_{kind}"}
            for kind in ("min", "max")
        ]
        _, document = self._query({"outStatistics": json.dumps(wanted)}, "features", None)
        # Some servers rename the outputs.
        values = [value for row in _objects(document, "features") for value in (row.get("attributes") or {}).values()]
        found = [int(value) for value in values if isinstance(value, int | float)]
        if not found:
            return range(0)
        return range(min(found), max(found) + 1)

    def page(self, condition: str | None, **paging: object) -> FeaturePage:
        """The features that pass the source's filters and `condition`, as far as the server gives them."""
        wanted = {"outFields": "*", "returnGeometry": "true"} | self._parameters
        wanted["outFields"] = ",".join(self._out_fields())
        exchange, document = self._query(wanted | paging, "features", condition, resumable=True)
        features = _objects(document, "features")
        ids = [self._id_of(feature.get("attributes") or {}) for feature in features]
        return FeaturePage(exchange, features, ids, bool(document.get("exceededTransferLimit")))

    def _out_fields(self) -> list[str]:
        names = [name.strip() for name in self._parameters.get("outFields", "*").split(",")]
        if "*" in names:
            return ["*"]
        if self.id:
            names = [self.id, *(name for name in names if name.lower() != self.id.lower())]
        # What a code stands for may depend on its feature's subtype.
        subtype = str(self.metadata.get("subtypeField") or self.metadata.get("typeIdField")).lower()
        if subtype not in map(str.lower, names):
            names += [field["name"] for field in self.fields if field["name"].lower() == subtype]
        return names

    def _id_of(self, attributes: dict[str, Any]) -> Any:
        if self.id in attributes:
            return attributes[self.id]
        if self.id:
            for name, value in attributes.items():
                if name.lower() == self.id.lower():
                    return value
        return None

    def _query(
        self, parameters: dict[str, Any], key: str, condition: str | None, *, resumable: bool = False
    ) -> tuple[Exchange, Any]:
        filters = {name: value for name, value in self._parameters.items() if name.lower() in ARCGIS_FILTERS}
        given = parameters | filters
        if self.metadata.get("datesInUnknownTimezone"):
            given["timeReferenceUnknownClient"] = "true"
        where = " AND ".join(f"({part})" for part in (*self._conditions, condition) if part) or "1=1"
        given |= {"where": where, "f": "json"}
        return self._client.json(f"{self._url}/query", given, check=_expecting(key), resumable=resumable)


def _expecting(key: str) -> Callable[[Any], None]:
    def check(document: Any) -> None:
        if isinstance(document, dict) and isinstance(document.get("error"), dict):
            error = document["error"]
            code = error.get("code")
            raise failure(code if isinstance(code, int) else 400, error_words(error))
        if not isinstance(document, dict) or key not in document:
            raise RefusalError(f"its reply has no {key}.", "Check that the address is a layer with features.")

    return check


def _objects(document: Any, key: str) -> list[dict[str, Any]]:
    """The JSON objects in a document's list. None are found if it has another form."""
    if not isinstance(document, dict) or not isinstance(document.get(key), list):
        return []
    return [item for item in document[key] if isinstance(item, dict)]
