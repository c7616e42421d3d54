"""Who got what; and lineage for catalogues."""

import hashlib
import json
import os

import pytest
from jsonschema import Draft4Validator, Draft202012Validator, ValidationError
from prov.model import ProvDerivation, ProvDocument
from referencing import Registry, Resource


def repaired(found):
    return {one.recipient: [(cell.entity, cell.was, cell.now) for cell in one.samples] for one in found}


def test_a_repair_names_the_deliveries_that_carried_the_old_value(town):
    town.write("names.csv", "code,name\nR,Residental\nC,Commercial\nM,Mill\n")
    mapping = 'code = "zone"\nzone = { from = "zone", lookup = { table = "names.csv", match = "code", take = "name" } }'
    town.roll("id,zone\n1,C\n2,M\n", 'zone = "text"\ncode = "text"', mapping).build()
    town.export(town.folder / "a.csv", recipient="before it was said")
    town.write("roll.csv", "id,zone\n1,R\n2,C\n")
    town.build()
    written = town.json("export", town.folder / "b.csv", "--recipient", "carried it")
    town.export(town.folder / "c.csv", recipient="another field", fields=["code"])
    assert written["address"] == "sha256:" + hashlib.sha256((town.folder / "b.csv").read_bytes()).hexdigest()
    town.edit("Residental", "Residential", "names.csv")
    expected = {"carried it": [("j/1", "Residental", "Residential")]}
    assert repaired(town.build(plan=True).deliveries) == expected
    assert "b.csv for carried it" in town.cli("build", "--plan").stdout
    assert town.impact("names.csv").deliveries == []
    town.build()
    town.export(town.folder / "d.csv", recipient="after")
    assert (repaired(town.impact("names.csv").deliveries), town.impact("roll.code").deliveries) == (expected, [])
    town.correct("2", "code", "X", reason="deed")
    assert [one.repaired for one in town.deliveries().deliveries] == [1, 1, 2, 0]
    assert (town.diff().values, town.verify().ok) == (1, True)


def test_a_repair_is_found_across_nights_of_mere_news(town):
    def night(number, **when):
        town.write("roll.csv", f"id,zone\n1,R\n2,C{number}\n")
        town.build()
        town.export(town.folder / "out.csv", recipient=f"night {number}", **when)

    town.roll("id,zone\n1,R\n2,C\n").build()
    night(1), night(2)
    assert town.build(plan=True).deliveries == []
    town.correct("1", "zone", "X", reason="deed")
    night(3), night(4, known_at="1"), night(5), night(6)
    assert [one.repaired for one in town.deliveries().deliveries] == [0, 0, 1, 0, 1, 1]
    assert list(repaired(town.build(plan=True).deliveries)) == ["night 4", "night 2", "night 1"]


def test_the_audit_log_names_the_run_that_first_made_each_claim(town):
    town.roll("id,zone\n1,R\n2,C\n").build()
    town.roll("id,zone\n1,R\n2,M\n").build()
    town.roll("id,zone\n1,R\n2,M\n", mapping='zone = { sql = "lower(zone)" }').build()
    town.roll("id,zone\n1,R\n2,P\n", mapping='zone = { sql = "lower(zone)" }').build()
    town.roll("id,zone\n1,R\n2,P\n").build()
    rows = town.sql_rows("SELECT value, run FROM audit_log").rows
    assert sorted((row["run"], row["value"]) for row in rows) == [
        *[(1, "C"), (1, "R"), (2, "M")],
        *[(3, "c"), (3, "m"), (3, "r"), (4, "p"), (5, "P")],
    ]


def test_a_correction_that_lapses_was_no_mistake(town):
    town.roll("id,zone\n1,R1\n").build()
    town.correct("1", "zone", "R2", reason="deed")
    town.export(town.folder / "a.csv")
    town.roll("id,zone\n1,C1\n").build()
    assert town.deliveries().deliveries[0].repaired == 0


def test_export_works_on_a_store_that_cannot_be_written(example, monkeypatch):
    def refuse(_):
        raise OSError(30, os.strerror(30))

    monkeypatch.setattr("muniment.store.folder._make_folder", refuse)
    assert "went unrecorded" in example.cli("export", example.folder / "out.csv").stdout
    assert (example.folder / "out.csv").stat().st_size and example.deliveries().deliveries == []


def test_prov_leads_from_a_value_to_the_bytes(example, shared):
    example.correct("01-014", "lot_area", "900", reason="survey", evidence=example.write("plat.txt", "900"))
    schema = json.loads((shared / "vectors/prov/prov-json.schema.json").read_text())
    answer = example.why("01-014", "coverage")
    for subject in ("01-014", answer.token):
        example.cli("export", example.folder / "graph.json", "--format", "prov", "--of", subject)
        text = (example.folder / "graph.json").read_text()
        Draft4Validator(schema).validate(json.loads(text))
        document = ProvDocument.deserialize(content=text)
        edges = [
            tuple(str(end) for _, end in edge.formal_attributes[:2]) for edge in document.get_records(ProvDerivation)
        ]
        reached = {answer.token}
        for _ in edges:
            reached |= {used for made, used in edges if made in reached}
        assert {answer.inputs[0].capture.address, answer.inputs[1].token} <= reached
        assert document.get_record(answer.token)[0].value == {answer.value}


def test_openlineage_events_and_each_of_their_facets_are_valid(example, shared, db):
    example.export(example.folder / "out.csv")
    example.publish(db.dsn, "parcel")
    folder = shared / "vectors/openlineage"
    schemas = [json.loads(path.read_text()) for path in (folder / "OpenLineage.json", *(folder / "facets").iterdir())]
    registry = Registry().with_resources((schema["$id"], Resource.from_contents(schema)) for schema in schemas)

    def validate(thing, url):
        Draft202012Validator(
            {"$ref": url}, registry=registry, format_checker=Draft202012Validator.FORMAT_CHECKER
        ).validate(thing)

    assert example.json("export", example.folder / "runs.jsonl", "--format", "openlineage")["events"] == 6
    events = [json.loads(line) for line in (example.folder / "runs.jsonl").read_text().splitlines()]
    for event in events:
        validate(event, event["schemaURL"])
        for dataset in (*event["inputs"], *event["outputs"]):
            for facet in (dataset["facets"] | dataset.get("outputFacets", {})).values():
                validate(facet, facet["_schemaURL"])
    lineage = events[1]["outputs"][0]["facets"]["columnLineage"]
    inputs = {(item["name"], item["field"]) for item in lineage["fields"]["year_built"]["inputFields"]}
    assert inputs == {("sources/assessor", "YR BUILT"), ("sources/survey", "built"), ("sources/listings", "home.year")}
    assert events[5]["outputs"][0]["name"].endswith(".public.parcel")
    with pytest.raises(ValidationError):
        validate(lineage | {"fields": {"x": {}}}, lineage["_schemaURL"])


def test_openlineage_events_go_to_an_endpoint(example, server, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_API_KEY", "lineage-key")
    example.correct("01-014", "zoning", "R2", reason="deed")
    server.routes["/api/v1/lineage"], site = {}, server.url
    assert example.json("export", site, "--format", "openlineage", "--since", 1)["events"] == 2
    assert [(sent.body["eventType"], sent.headers["authorization"]) for sent in server.requests] == [
        (kind, "Bearer lineage-key") for kind in ("START", "COMPLETE")
    ]
    assert "answered 404" in example.cli("export", f"{site}/other", "--format", "openlineage", status=3).stderr
