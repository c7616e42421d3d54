"""An ArcGIS feature or map layer.

There are several ways to get a whole layer, and each fails on some servers. They are tried in turn until one brings as
many features as the server counts. Each starts from nothing, so that a capture never holds a feature twice.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import msgspec

from muniment.acquire.arcgis_layer import FeaturePage, Layer
from muniment.acquire.failures import BusyError, RefusalError
from muniment.acquire.http import Client
from muniment.acquire.paging import FetchedPages
from muniment.acquire.plan import Fetched, FetchPlan

_SMALLEST_PAGE, _MOST_RANGES = 50, 200_000


def authorise(token: str) -> dict[str, str]:
    """The headers that carry a token."""
    return {"X-Esri-Authorization": f"Bearer {token}"}


def describe(client: Client, plan: FetchPlan) -> list[str]:
    """The columns that a fetch would bring."""
    layer = Layer(client, plan)
    names = [field["name"] for field in layer.requested_fields()]
    if layer.gives_shapes:
        names.append("geometry")
    return names


def fetch(client: Client, plan: FetchPlan) -> Fetched:
    """The whole layer, or else the most that any way brought. Raises FetchError if every way is refused."""
    layer = Layer(client, plan)
    before, count = layer.count()
    plan.resume(client, layer.exchange.address, count)
    results: list[tuple[int, Fetched]] = []
    refusals: list[RefusalError] = []
    for way in _ways(layer):
        with closing(FetchedPages(plan.task, count, plan.limit, plan.progress)) as pages:
            try:
                way(layer, pages)
            except RefusalError as refusal:  # some layers claim an ability, and their database then refuses it
                refusals.append(refusal)
                continue
            after, count_after = layer.count()
            fetched = pages.fetched(layer.exchange, before, after, pages.shortfall(count_after))
            # No other way would bring all of a layer that is being edited, unless this one gave up.
            kept_up_with_edits = count_after != count and pages.distinct >= count_after
            reached_limit = not pages.size(1)
            if pages.distinct >= count or reached_limit or kept_up_with_edits:
                return fetched
            results.append((pages.distinct, fetched))
    if refusals and not any(received for received, _ in results):
        raise refusals[0]
    _, fullest = max(results, key=lambda result: result[0])
    return fullest


def _ways(layer: Layer) -> Iterator[Callable[[Layer, FetchedPages], None]]:
    if layer.can("supportsPagination"):
        if layer.numbered:
            yield _after_the_last_id
        fields = layer.sortable_fields()
        yield partial(_by_offset, order=fields)
        if len(fields) > 1 and not layer.numbered:
            yield partial(_by_offset, order=fields[:1])
    if layer.numbered:
        yield _by_ranges
    else:
        yield _at_once


def _after_the_last_id(layer: Layer, pages: FetchedPages) -> None:
    """The best way, since neither a silent cap nor a deletion can shift a page. It needs unique ids, in order."""
    after = None
    while size := pages.size(layer.page_size):
        page = _unless_too_large(layer, size, after, orderByFields=f"{layer.id} ASC", resultRecordCount=size)
        if page is None:
            continue
        if not all(isinstance(name, int) for name in page.ids) or page.ids != sorted(set(page.ids)):
            return
        if not pages.add(page.exchange, page.ids) or (pages.distinct >= pages.count and not page.more):
            return
        after = f"{layer.id} > {page.ids[-1]}"


def _by_offset(layer: Layer, pages: FetchedPages, order: Sequence[str]) -> None:
    """For ids that are repeated, text or absent. A feature is known by its content.

    A feature that comes again on a later page means that the order is not steady, and so that another was missed.
    The exception is a run of identical rows that goes over the end of a page, which a request across it confirms.
    """
    has_unsorted_shapes = layer.id is None and layer.gives_shapes
    keeps_twins_together = order == layer.sortable_fields() and not has_unsorted_shapes
    ordering = ",".join(order)
    received = 0
    first_page = None
    last, occurrences = "", 0
    while pages.distinct < pages.count and (size := pages.size(layer.page_size)):
        page = _unless_too_large(
            layer, size, None, orderByFields=ordering, resultOffset=received, resultRecordCount=size
        )
        if page is None:
            continue
        # A server that ignores the offset gives the first page for ever.
        if not page.features or page.exchange.address == first_page:
            return
        digests = [_digest(feature) for feature in page.features]
        seen = Counter[str]()
        if keeps_twins_together and digests[0] == last:
            across = layer.page(None, orderByFields=ordering, resultOffset=received - 1, resultRecordCount=2)
            if [_digest(feature) for feature in across.features] == [last, last]:
                seen[last] = occurrences
        names = _told_apart(digests, seen)
        if pages.holds_any(names):
            return
        pages.add(page.exchange, names)
        last, occurrences = digests[-1], seen[digests[-1]]
        received += len(names)
        first_page = first_page or page.exchange.address


def _by_ranges(layer: Layer, pages: FetchedPages) -> None:
    """For a layer that cannot page or sort. A range that comes cut short is not kept, but asked for in halves."""
    known: Sequence[int]
    try:
        _, listed = layer.ids()
        known = sorted(set(listed))
        unique = len(known) == pages.count
    except RefusalError:
        # This has ids that no feature has, and an empty reply is the only way to learn that.
        known = layer.bounds()[: _MOST_RANGES * layer.page_size]
        unique = False
    waiting = [known[start : start + layer.page_size] for start in reversed(range(0, len(known), layer.page_size))]
    while waiting and pages.distinct < pages.count and (size := pages.size(layer.page_size)):
        wanted = waiting.pop()
        if len(wanted) > size:
            waiting += [wanted[size:], wanted[:size]]
            continue
        condition = f"{layer.id} >= {wanted[0]} AND {layer.id} <= {wanted[-1]}"
        page = _unless_too_large(layer, len(wanted), condition)
        if page is None:
            waiting.append(wanted)
            continue
        # The flag for more features is not to be trusted either way, so a doubtful range is counted.
        if unique:
            certain = len(page.ids) >= len(wanted)
        else:
            certain = not page.ids and not page.more
        if certain or len(wanted) == 1 or len(page.ids) >= layer.count(condition)[1]:
            pages.add(page.exchange, _names(page))
        else:
            half = len(wanted) // 2
            waiting += [wanted[half:], wanted[:half]]


def _at_once(layer: Layer, pages: FetchedPages) -> None:
    """All that can be done for a layer that has no ids and cannot page."""
    page = layer.page(None)
    pages.add(page.exchange, _names(page))


def _unless_too_large(layer: Layer, size: int, condition: str | None, **paging: object) -> FeaturePage | None:
    """None if the server kept failing at this size, as it may on large shapes. Pages are then smaller."""
    try:
        return layer.page(condition, **paging)
    except BusyError:
        if size <= _SMALLEST_PAGE:
            raise
        layer.page_size = size // 4
        return None


def _names(page: FeaturePage) -> list[str]:
    """A name for each feature of a page that holds every row of the ids in it."""
    pairs = zip(page.ids, page.features, strict=True)
    return _told_apart([_digest(feature) if name is None else str(name) for name, feature in pairs], Counter())


def _told_apart(names: Sequence[str], seen: Counter[str]) -> list[str]:
    """Each name with the number of its occurrence, counting on in `seen`."""
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(f"{name}/{seen[name]}")
    return numbered


def _digest(feature: dict[str, Any]) -> str:
    return hashlib.sha256(msgspec.json.encode(feature)).hexdigest()[:32]
