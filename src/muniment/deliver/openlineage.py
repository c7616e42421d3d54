"""The ledger's runs as OpenLineage events: sources to a dataset for each kind, and those to each delivery."""

import os
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from muniment.acquire.credentials import Credentials
from muniment.model.deliveries import DELIVERY, Delivery
from muniment.model.names import MAIN
from muniment.model.rules import RuleDefinition
from muniment.model.runs import STATE, Run
from muniment.model.state import Mapping, Source
from muniment.project.urls import check_url
from muniment.resolve.privacy import privacy_of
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
        job, inputs, outputs = describe(StoreView.of(store, run), run, namespace)
        common = {
            "eventTime": run.time,
            "producer": _PRODUCER,
            "schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent",
            "run": {"runId": str(uuid.uuid5(uuid.NAMESPACE_URL, f"{namespace}/{run.id}"))},
            "job": {"namespace": namespace, "name": job},
        }
        yield {"eventType": "START", **common, "inputs": [], "outputs": []}
        yield {"eventType": "COMPLETE", **common, "inputs": inputs, "outputs": outputs}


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


def _dataset(kind: str) -> str:
    return "entities" if kind == MAIN else f"entities/{kind}"


def _change(view: StoreView, run: Run, namespace: str) -> tuple[str, list[Event], list[Event]]:
    """The job, inputs and outputs of a run that changed the values."""
    inputs, outputs = [], []
    for own in view.kinds():
        sources = [source for source in own.sources() if source.tables]
        inputs += [_source(source, namespace) for source in sources]
        stated = [field for source in sources for field in source.definition.stated]
        across = [name for name in own.closure(*own.fields) if own.fields[name].across]
        lineage = {name: {"inputFields": _lineage(own, name, namespace)} for name in dict.fromkeys([*stated, *across])}
        joins = [item for source in sources for item in _columns_matched_by(source, namespace)]
        facets = _facets(
            schema=_schema(own, own.fields),
            columnLineage={"fields": lineage, "dataset": joins},
            version={"datasetVersion": run.state},
        )
        outputs.append({"namespace": namespace, "name": _dataset(own.kind), "facets": facets})
    return run.kind, inputs, outputs


def _lineage(view: StoreView, field: str, namespace: str) -> list[Event]:
    """The sources' columns that a field is made from, through any other fields and kinds."""
    return view.recent(("lineage", field, namespace), lambda: _traced(view, field, namespace))


def _traced(view: StoreView, field: str, namespace: str) -> list[Event]:
    across = view.fields[field].across if field in view.fields else None
    if not across:
        sources = [source for source in view.sources() if source.tables and field in source.definition.stated]
        return [item for source in sources for item in _columns_read(view, source, field, namespace)]
    found = []
    for kind, name, how in _fields_read(view, across.rule):
        for item in _lineage(view.of_kind(kind), name, namespace):
            [earlier] = item["transformations"]
            role = how
            if earlier["type"] == "INDIRECT":  # a column that only chose records gives no value further on
                role = earlier["type"], earlier["subtype"]
            column = _input(namespace, item["name"], item["field"], *role, _described(view, "across", across))
            if column not in found:
                found.append(column)
    return found


def _fields_read(view: StoreView, rule: RuleDefinition) -> Iterator[tuple[str, str, tuple[str, str]]]:
    """The kind and name of each field that a rule reads, with OpenLineage's type and subtype for its part."""
    if rule.via:  # a place or address only chooses the entity, whose id is the value
        yield view.kind, rule.inputs[0].field, ("INDIRECT", "JOIN")
        yield rule.via.kind, rule.via.to, ("INDIRECT", "JOIN")
        return
    references = {item.reference for item in rule.followed}
    for given in rule.inputs:
        how = ("INDIRECT", "JOIN") if given.field in references else ("DIRECT", "TRANSFORMATION")
        yield view.kind, given.field, how
    for item in rule.followed:
        yield item.kind, item.field, ("DIRECT", "TRANSFORMATION")
    if over := rule.over:
        yield over.kind, over.reference, ("INDIRECT", "GROUP_BY")
        for given in over.inputs:
            if given.field == over.of:
                yield over.kind, given.field, ("DIRECT", "AGGREGATION")
            elif given.field == over.by:
                yield over.kind, given.field, ("INDIRECT", "SORT")
            else:
                yield over.kind, given.field, ("INDIRECT", "FILTER")


def _described(view: StoreView, name: str, mapping: Mapping) -> str:
    """A rule's name and its version, unless that would confirm a guess at a name in it."""
    if privacy_of(view).withholds_rule(view.kind, mapping.rule):
        return name
    return f"{name} {mapping.version}"


def _columns_read(view: StoreView, source: Source, field: str, namespace: str) -> Iterator[Event]:
    definition = source.definition
    mapping = definition.fields[field]
    rule = mapping.rule
    is_copy = rule.name == "text" and not (rule.null or rule.check or rule.is_id)
    subtype = "IDENTITY" if is_copy else "TRANSFORMATION"
    said = _described(view, rule.name, mapping) if definition.traits.runs_rules else "declared by a worker"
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


def _delivery(view: StoreView, run: Run, namespace: str) -> tuple[str, list[Event], list[Event]]:
    """The job, inputs and outputs of an export or a publish."""
    delivery = view.blobs.get_json(str(run.subject), Delivery)
    given = view.store.ledger.entry(delivery.position).run
    dataset = _dataset(delivery.entity_kind)
    place, name = "file", delivery.target
    if delivery.kind == "publish":  # named as OpenLineage's own integrations name it, so that the graphs join up
        server, _, table = delivery.target.removeprefix("postgresql://").partition(" ")
        place, name = f"postgres://{server.rpartition('/')[0]}", f"{server.rpartition('/')[2]}.{table}"
    lineage = {
        field: {"inputFields": [_input(namespace, dataset, field, "DIRECT", "IDENTITY")]} for field in delivery.fields
    }
    facets = _facets(
        schema=_schema(StoreView.of(view.store, given).of_kind(delivery.entity_kind), delivery.fields),
        columnLineage={"fields": lineage},
        version={"datasetVersion": delivery.address or run.id},
    )
    output = {
        "namespace": place,
        "name": name,
        "facets": facets,
        "outputFacets": _facets(outputStatistics={"rowCount": delivery.rows}),
    }
    entities = {"namespace": namespace, "name": dataset, "facets": _facets(version={"datasetVersion": given.state})}
    return f"{delivery.kind} {name}", [entities], [output]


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
