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
        job, inputs, output = (_delivery if run.topic == DELIVERY else _change)(
            StoreView.of(store, run), run, namespace
        )
        for kind in ("START", "COMPLETE"):
            yield {
                "eventType": kind,
                "eventTime": run.time,
                "producer": _PRODUCER,
                "schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent",
                "run": {"runId": str(uuid.uuid5(uuid.NAMESPACE_URL, f"{namespace}/{run.id}"))},
                "job": {"namespace": namespace, "name": job},
                "inputs": inputs if kind == "COMPLETE" else [],
                "outputs": [output] if kind == "COMPLETE" else [],
            }


def _facets(**given: dict[str, Any] | None) -> dict[str, Any]:
    return {
        name: {"_producer": _PRODUCER, "_schemaURL": "{0}/facets/{1}/{2}.json#/$defs/{2}".format(_SPEC, *_FACETS[name])}
        | facet
        for name, facet in given.items()
        if facet
    }


def _input(namespace: str, name: str, field: str, kind: str, subtype: str, description: str | None = None) -> Event:
    how = {"type": kind, "subtype": subtype, "masking": False} | ({"description": description} if description else {})
    return {"namespace": namespace, "name": name, "field": field, "transformations": [how]}


def _schema(view: StoreView, fields: Iterable[str]) -> Event:
    return {"fields": [{"name": name, "type": view.fields[name].type} for name in fields]}


def _change(view: StoreView, run: Run, namespace: str) -> tuple[str, list[Event], Event]:
    sources, lineage, joins = [source for source in view.sources() if source.tables], dict[str, list[Event]](), []
    for source in sources:
        definition, dataset = source.definition, f"sources/{source.name}"
        for field in definition.stated:
            rule, version = definition.fields[field].rule, definition.fields[field].version
            plain = rule.name == "text" and not (rule.null or rule.check)
            said = f"{rule.name} {version}" if definition.traits.runs_rules else "declared by a worker"
            lineage.setdefault(field, []).extend(
                _input(
                    namespace,
                    dataset,
                    source.column_name(-1, slot),
                    "DIRECT",
                    "IDENTITY" if plain else "TRANSFORMATION",
                    said,
                )
                for slot in definition.quoted(field)
            )
        attributes = definition.match.attributes if definition.traits.runs_rules else []
        where = definition.match.where.attributes if definition.match.where else ()
        joins += [
            _input(namespace, dataset, name[0], "INDIRECT", "FILTER" if name in where else "JOIN")
            for name in attributes
        ]
    for name in view.closure(*view.fields):
        if across := view.fields[name].across:
            used = (item for given in across.rule.inputs for item in lineage.get(given.field, ()))
            said = f"across {across.version}"
            lineage[name] = [
                _input(namespace, item["name"], item["field"], "DIRECT", "TRANSFORMATION", said) for item in used
            ]
    columns = {"fields": {name: {"inputFields": used} for name, used in lineage.items()}, "dataset": joins}
    facets = _facets(schema=_schema(view, view.fields), columnLineage=columns, version={"datasetVersion": run.state})
    return (
        run.kind,
        [_source(source, namespace) for source in sources],
        {"namespace": namespace, "name": "entities", "facets": facets},
    )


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
    """An event has the same run id each time that it is sent, so sending again is harmless."""
    import httpx

    from muniment.acquire.connection import connect

    check_url(url)
    credentials, count = Credentials(), 0
    headers = {"Authorization": f"Bearer {credentials.read(API_KEY)}"} if os.environ.get(API_KEY) else {}
    target = httpx.URL(credentials.fill(url))
    target = target.copy_with(path="/api/v1/lineage") if target.path == "/" else target
    credentials.require_private(target.scheme, target.host)
    with connect(timeout=60) as client:
        client.headers.update(headers | {"Content-Type": "application/json"})
        for event in given:
            try:
                response = client.post(target, content=msgspec.json.encode(event))
                problem = (
                    None if response.is_success else f"it answered {response.status_code} {response.reason_phrase}"
                )
            except httpx.HTTPError as error:
                problem = f"{type(error).__name__}: {error}"
            if problem:
                advice = f"{count:,} events were sent. Check the address and ${API_KEY}, and send them all again."
                raise FetchError(credentials.hide(f"{url.partition('?')[0]}: {problem}."), advice)
            count += 1
    return count
