"""A Socrata dataset, by SODA 2.1 or SODA 3. Rows have no order of their own, so every page is ordered by `:id`."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from muniment.acquire.failures import RefusalError, failure
from muniment.acquire.http import Client
from muniment.acquire.paging import FetchedPages
from muniment.acquire.plan import Fetched, FetchPlan
from muniment.model.captures import Exchange
from muniment.project.soql import selected
from muniment.project.urls import DATASET, soql_equals
from muniment.support.sql import single_quoted

_DEFAULT_PAGE = 10_000
_OURS = ("$select", "$where", "$order", "$limit", "$offset")
"""The parameters of a source's `query` that are not passed on as they are."""
_TRUTH, _LAGGING = "x-soda2-truth-last-modified", "x-soda2-data-out-of-date"


def authorise(token: str) -> dict[str, str]:
    """The headers that carry a token."""
    return {"X-App-Token": token}


def describe(client: Client, plan: FetchPlan) -> list[str]:
    """The columns that a fetch would bring."""
    dataset = _Dataset(client, plan)
    columns = [str(column.get("fieldName")) for column in dataset.metadata["columns"] if isinstance(column, dict)]
    return list(selected(dataset.select, columns))


def fetch(client: Client, plan: FetchPlan) -> Fetched:
    """Every row, and what shows whether they are all of one version of the dataset."""
    dataset = _Dataset(client, plan)
    before, count = dataset.count()
    plan.resume(client, dataset.metadata.get("rowsUpdatedAt"), count)
    with closing(FetchedPages(plan.task, count, plan.limit, plan.progress)) as pages:
        size, received = pages.size(plan.page_size or _DEFAULT_PAGE), 0
        # SODA 3 counts in pages, so its page size must stay the same throughout.
        while (wanted := pages.size(size)) and pages.distinct < count:
            exchange, rows = dataset.page(received, size if dataset.is_soda3 else wanted)
            if not pages.add(exchange, [row.get(":id") for row in rows]):
                break
            if not received:  # the first page shows the most that the server gives
                size = min(size, len(rows))
            received += size if dataset.is_soda3 else len(rows)
        after, count_after = dataset.count()
        shortfall = pages.shortfall(count_after)
        # An edit can shift the offsets of later pages and leave the count as it was.
        versions = {page.headers.get(_TRUTH) for page in pages.exchanges} - {None}
        if len(versions) > 1 or (len(pages.exchanges) > 1 and dataset.was_edited()):
            shortfall = shortfall or "its pages came from different versions of the dataset"
        if any(page.headers.get(_LAGGING) == "true" for page in pages.exchanges):
            shortfall = shortfall or "a replica that is out of date gave some of its pages"
        return pages.fetched(dataset.exchange, before, after, shortfall)


def _expecting(sound: Callable[[Any], bool], what: str) -> Callable[[Any], None]:
    def check(document: Any) -> None:
        if isinstance(document, dict) and document.get("error"):
            status = 403 if "auth" in str(document.get("code")) else 400
            raise failure(status, str(document.get("message")))
        if not sound(document):
            raise RefusalError(f"its reply is not {what}.", "Check that the address is a dataset with rows.")

    return check


_ROWS = _expecting(lambda rows: isinstance(rows, list) and all(isinstance(row, dict) for row in rows), "a list of rows")
_METADATA = _expecting(
    lambda view: isinstance(view, dict) and isinstance(view.get("columns"), list), "a list of columns"
)


class _Dataset:
    def __init__(self, client: Client, plan: FetchPlan) -> None:
        found = DATASET.fullmatch(plan.origin.urls[0])
        assert found, "the project file was checked"
        self._client = client
        self.is_soda3 = found["api"] != "resource"
        self._given = dict(plan.origin.query)
        self.select = self._given.get("$select") or "*"
        conditions = [plan.origin.filter, self._given.get("$where")]
        conditions += [soql_equals(name, value) for name, value in self._given.items() if not name.startswith("$")]
        self._where = " AND ".join(f"({condition})" for condition in conditions if condition)
        ending = "/query.json" if self.is_soda3 else ".json"
        self._url = f"{found['site']}/{found['api']}/{found['id']}{ending}"
        self._view = f"{found['site']}/api/views/{found['id']}.json"
        self.exchange, self.metadata = client.json(self._view, check=_METADATA)

    def was_edited(self) -> bool:
        _, now = self._client.json(self._view, check=_METADATA)
        return bool(now.get("rowsUpdatedAt") != self.metadata.get("rowsUpdatedAt"))

    def count(self) -> tuple[Exchange, int]:
        exchange, rows = self._query("count(*) AS count", {}, {})
        if not rows or not str(rows[0].get("count")).isdigit():
            raise RefusalError(f"{self._url}: the server gave no count.", "Check the address and any `filter`.")
        return exchange, int(rows[0]["count"])

    def page(self, offset: int, size: int) -> tuple[Exchange, list[dict[str, Any]]]:
        select = self.select
        # SoQL wants its stars before any other selection, and no column twice.
        if not {":id", ":*"} & {part.strip(" `").lower() for part in select.split(",")}:
            select += ", :id"
        paging = {"$order": ":id", "$limit": size, "$offset": offset}
        return self._query(select, paging, {"page": {"pageNumber": offset // size + 1, "pageSize": size}})

    def _query(self, select: str, paging: dict[str, object], page: dict[str, object]) -> tuple[Exchange, Any]:
        """`paging` is for SODA 2.1, and `page` for SODA 3. A count has neither."""
        if self.is_soda3:
            text = f"SELECT {select}"
            if self._where:
                text += f" WHERE {self._where}"
            if self._given.get("$q"):
                text += f" SEARCH {single_quoted(self._given['$q'])}"
            if page:
                text += " ORDER BY :id"
            payload = {"query": text, "includeSynthetic": False, **page}
            return self._client.json(self._url, check=_ROWS, payload=payload, resumable=bool(page))
        others = {name: value for name, value in self._given.items() if name.startswith("$") and name not in _OURS}
        parameters: dict[str, object] = {**others, "$select": select}
        if self._where:
            parameters["$where"] = self._where
        return self._client.json(self._url, parameters | paging, check=_ROWS, resumable=bool(page))
