"""The ledger's runs as OpenLineage events: sources to the dataset `entities`, and that to each delivery."""

import os
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from muniment.acquire.credentials import Credentials
from muniment.model.deliveries import DELIVERY, Delivery
from muniment.model.runs import STATE, Run
from muniment.model.state import Source
from muniment.project.urls import check_url
from muniment.resolve.view import StoreView
from muniment.support.errors import FetchError
from muniment.support.version import __version__

API_KEY = "OPENLINEAGE_API_KEY"
_SPEC = "https://openlineage.io/spec"
_PRODUCER = f"urn:muniment:{__version__}"
_FACETS = {
    "columnLineage": ("1-2-0", "ColumnLineageDatasetFacet"),
    "dataSource": ("1-0-1", "DatasourceDatasetFacet"),
    "outputStatistics": ("1-0-2", "OutputStatisticsOutputDatasetFacet"),
    "schema": ("1-2-0", "SchemaDatasetFacet"),
    "version": ("1-0-1", "DatasetVersionDatasetFacet"),
}
Event = dict[str, Any]


def events(view: StoreView, since: int = 0) -> Iterator[Event]:
    """A START and a COMPLETE for each run after `since` that changed the values or delivered them, oldest first."""
    store = view.store
    namespace = f"muniment://{store.id}"
    runs = [
        run for topic in (STATE, DELIVERY) for run in store.ledger.about(topic, view.position) if run.position > since
    ]
    for run in sorted(runs, key=lambda run: run.position):
        describe = _delivery if run.topic == DELIVERY else _change
        job, inputs, output = describe(StoreView.of(store, run), run, namespace)
        common = {
            "eventTime": run.time,
            "producer": _PRODUCER,
            "schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent",
            "run": {"runId": str(uuid.uuid5(uuid.NAMESPACE_URL, f"{namespace}/{run.id}"))},
            "job": {"namespace": namespace, "name": job},
        }
        yield {"eventType": "START", **common, "inputs": [], "outputs": []}
        yield {"eventType": "COMPLETE", **common, "inputs": inputs, "outputs": [output]}


def _facets(**given: dict[str, Any] | None) -> dict[str, Any]:
    facets = {}
    for name, facet in given.items():
        if facet:
            version, title = _FACETS[name]
            schema = f"{_SPEC}/facets/{version}/{title}.json#/$defs/{title}"
            facets[name] = {"_producer": _PRODUCER, "_schemaURL": schema, **facet}
    return facets


def _input(namespace: str, name: str, field: str, kind: str, subtype: str, description: str | None = None) -> Event:
    how = {"type": kind, "subtype": subtype, "masking": False}
    if description:
        how["description"] = description
    return {"namespace": namespace, "name": name, "field": field, "transformations": [how]}


def _schema(view: StoreView, fields: Iterable[str]) -> Event:
    return {"fields": [{"name": name, "type": view.fields[name].type} for name in fields]}


def _change(view: StoreView, run: Run, namespace: str) -> tuple[str, list[Event], Event]:
    """The job, inputs and output of a run that changed the values."""
    sources = [source for source in view.sources() if source.tables]
    lineage: dict[str, list[Event]] = {}
    joins: list[Event] = []
    for source in sources:
        for field in source.definition.stated:
            lineage.setdefault(field, []).extend(_columns_read(source, field, namespace))
        joins += _columns_matched_by(source, namespace)
    for name in view.closure(*view.fields):
        across = view.fields[name].across
        if across:
            used = [item for given in across.rule.inputs for item in lineage.get(given.field, ())]
            said = f"across {across.version}"
            lineage[name] = [
                _input(namespace, item["name"], item["field"], "DIRECT", "TRANSFORMATION", said) for item in used
            ]
    columns = {"fields": {name: {"inputFields": used} for name, used in lineage.items()}, "dataset": joins}
    facets = _facets(schema=_schema(view, view.fields), columnLineage=columns, version={"datasetVersion": run.state})
    inputs = [_source(source, namespace) for source in sources]
    return run.kind, inputs, {"namespace": namespace, "name": "entities", "facets": facets}


def _columns_read(source: Source, field: str, namespace: str) -> Iterator[Event]:
    definition = source.definition
    mapping = definition.fields[field]
    rule = mapping.rule
    is_copy = rule.name == "text" and not (rule.null or rule.check)
    subtype = "IDENTITY" if is_copy else "TRANSFORMATION"
    said = f"{rule.name} {mapping.version}" if definition.traits.runs_rules else "declared by a worker"
    for slot in definition.quoted(field):
        yield _input(namespace, f"sources/{source.name}", source.column_name(-1, slot), "DIRECT", subtype, said)


def _columns_matched_by(source: Source, namespace: str) -> Iterator[Event]:
    if not source.definition.traits.runs_rules:
        return
    match = source.definition.match
    for attribute in match.attributes:
        subtype = "FILTER" if match.where and attribute in match.where.attributes else "JOIN"
        yield _input(namespace, f"sources/{source.name}", attribute[0], "INDIRECT", subtype)


def _source(source: Source, namespace: str) -> Event:
    capture, definition = source.capture_of(-1), source.definition
    names = source.tables[-1].header or dict.fromkeys(
        source.column_name(-1, slot) for slot in definition.quoted(*definition.fields)
    )
    uri = capture.origin.urls[0].partition("?")[0] if capture.origin else None
    facets = _facets(
        schema={"fields": [{"name": name} for name in names]},
        version={"datasetVersion": capture.address},
        dataSource={"name": source.name, "uri": uri} if uri else None,
    )
    return {"namespace": namespace, "name": f"sources/{source.name}", "facets": facets}


def _delivery(view: StoreView, run: Run, namespace: str) -> tuple[str, list[Event], Event]:
    """The job, inputs and output of an export or a publish."""
    delivery = view.blobs.get_json(str(run.subject), Delivery)
    given = view.store.ledger.entry(delivery.position).run
    place, name = "file", delivery.target
    if delivery.kind == "publish":  # named as OpenLineage's own integrations name it, so that the graphs join up
        server, _, table = delivery.target.removeprefix("postgresql://").partition(" ")
        place, name = f"postgres://{server.rpartition('/')[0]}", f"{server.rpartition('/')[2]}.{table}"
    lineage = {
        field: {"inputFields": [_input(namespace, "entities", field, "DIRECT", "IDENTITY")]}
        for field in delivery.fields
    }
    facets = _facets(
        schema=_schema(StoreView.of(view.store, given), delivery.fields),
        columnLineage={"fields": lineage},
        version={"datasetVersion": delivery.address or run.id},
    )
    output = {
        "namespace": place,
        "name": name,
        "facets": facets,
        "outputFacets": _facets(outputStatistics={"rowCount": delivery.rows}),
    }
    entities = {"namespace": namespace, "name": "entities", "facets": _facets(version={"datasetVersion": given.state})}
    return f"{delivery.kind} {name}", [entities], output


def send(url: str, given: Iterable[Event]) -> int:
    """Post the events to a server, and return how many. Raises FetchError at the first that it does not take.

    An event has the same run id each time that it is sent, so sending again is harmless.
    """
    import httpx

    from muniment.acquire.connection import connect

    check_url(url)
    credentials = Credentials()
    headers = {"Content-Type": "application/json"}
    if os.environ.get(API_KEY):
        headers["Authorization"] = f"Bearer {credentials.read(API_KEY)}"
    target = httpx.URL(credentials.fill(url))
    if target.path == "/":
        target = target.copy_with(path="/api/v1/lineage")
    credentials.require_private(target.scheme, target.host)
    count = 0
    with connect(timeout=60) as client:
        client.headers.update(headers)
        for event in given:
            problem = None
            try:
                response = client.post(target, content=msgspec.json.encode(event))
                if not response.is_success:
                    problem = f"it answered {response.status_code} {response.reason_phrase}"
            except httpx.HTTPError as error:
                problem = f"{type(error).__name__}: {error}"
            if problem:
                advice = f"{count:,} events were sent. Check the address and ${API_KEY}, and send them all again."
                raise FetchError(credentials.hide(f"{url.partition('?')[0]}: {problem}."), advice)
            count += 1
    return count
