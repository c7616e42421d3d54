"""The commands in a store with kinds: what they cover unasked, how they find a kind, and references to nothing."""

import re

import click
import pytest
from test_joins import DEEDS, PROJECT, lots  # noqa: F401

from muniment import InputError, ProtectedError
from muniment.cli import complete
from muniment.web.shared_viewer import SharedViewer
from muniment.web.viewer import Viewer

AGENT = """
[sources.agent]
kind = "sale"
path = "agent.csv"
jurisdiction = "j"
key = "deed"
fields = { parcel = "lot", price = "price" }
"""
MAP = """
[sources.map]
kind = "district"
path = "map.csv"
jurisdiction = "j"
key = "code"
fields.shape = { from = "wkt", crs = "EPSG:4326" }
"""


@pytest.fixture
def city(lots):  # noqa: F811
    return lots


def add(city, settings, **files):
    for name, content in files.items():
        city.write(f"{name}.csv", content)
    city.write("muniment.toml", (city.folder / "muniment.toml").read_text() + settings)
    return city.build()


def next_deeds(city, content):
    city.write("later.csv", content)
    city.edit('"deeds.csv" }', '"deeds.csv", 2025-06-01 = "later.csv" }')
    return city.build()


def naming_nothing(city):
    return [(one.kind, one.entity, one.value, one.reason) for one in city.review().dangling]


def test_references_that_name_nothing_are_counted_and_listed(city):
    assert city.sql_rows("FROM dangling").rows == [
        {"kind": kind, "jurisdiction": "j", "entity": entity, "field": field, "value": value, "refers_to": to}
        | {"reason": f"no such {to}"}
        for kind, entity, field, value, to in [
            ("parcel", "4", "zone", "X9", "district"),
            ("sale", "d6", "parcel", "99", "parcel"),
        ]
    ]
    assert city.build().dangling == []
    built = next_deeds(city, DEEDS + "d7,4,8,2022-06-01\nd8,98,8,2022-06-01\nd9,,8,2022-06-01\n")
    assert [(one.kind, one.field, one.count) for one in built.dangling] == [("sale", "parcel", 2)]
    status = city.status()
    assert status.ok and [one.count for one in status.dangling] == [1, 2]

    city.merge("3", "2", reason="combined")
    split = city.split("2", ["2A", "2B"], reason="divided", effective="2024-06-01")
    assert "2 values of sale.parcel will name nothing" in split.warnings[-1]
    assert city.correct("d6", "parcel", "1", reason="a slip").warnings == []
    assert "names nothing: no such parcel" in city.correct("d1", "parcel", "77", reason="a slip").warnings[0]
    city.correct("d2", "zone", "Z0", reason="it was sold before the rezoning")
    assert naming_nothing(city.of_kind("sale")) == [
        ("sale", "j/d1", "77", "no such parcel"),
        ("sale", "j/d4", "2", f"split in run {split.position}"),
        ("sale", "j/d5", "3", f"split in run {split.position}"),
        ("sale", "j/d8", "98", "no such parcel"),
        ("sale", "j/d2", "Z0", "no such district"),
    ]
    assert 'sale j/d8  parcel = "98": no such parcel' in city.cli("review").stdout


def test_questions_about_the_store_cover_every_kind(city):
    city.edit('derive = "count(*)"', 'derive = "count(*)", check = "value < 3"')
    add(city, AGENT, agent="deed,lot,price\nd1,55,100.10\nd2,1,301\n1,56,lots\n")
    assert naming_nothing(city)[1:] == [
        ("sale", "j/1", "56", "no such parcel"),
        ("sale", "j/d6", "99", "no such parcel"),
    ]
    assert city.conflicts().by_field == {"sale.parcel": 1, "sale.price": 1}
    assert [(one.kind, one.entity) for one in city.conflicts("price").conflicts] == [("sale", "j/d2")]
    assert city.of_kind("parcel").conflicts().count == 0
    assert [(one.kind, one.entity, one.field) for one in city.quarantine().items] == [
        ("parcel", "j/1", "sales"),
        ("sale", "j/1", "price"),
    ]
    assert city.quarantine("agent").count == city.quarantine(field="price").count == 1
    found = city.search("1")
    assert [(hit.kind, hit.entity) for hit in found.hits] == [("parcel", "j/1"), ("sale", "j/1")] and not found.exact
    assert city.cli("search", "R1").stdout == "district j/R1\n"
    assert {one.kind: one.entities for one in city.health().kinds} == {"parcel": 4, "district": 3, "sale": 7}
    assert {one.source: (one.kind, one.records) for one in city.sources(check=True).sources}["deeds"] == ("sale", 6)
    city.correct("R1", "median_price", "1", reason="appraised")
    assert city.conflicts("median_price").conflicts[0].losers[0].value == "175.175"

    city.write("agent.csv", "id,lot,price\n")
    city.build()
    assert [one.source for one in city.review().held] == ["agent"]
    assert (city.status().sources[0].name, city.status().ok) == ("agent", False)
    city.withdraw("agent", reason="gone")
    assert city.status().ok


def test_a_shared_explorer_does_not_list_another_kinds_personal_values(city):
    city.edit('price = "decimal"\n', 'price = { type = "decimal", personal = true }\n')
    add(city, AGENT, agent="deed,lot,price\nd2,1,301\nd9,1,lots\n")
    shared = SharedViewer(Viewer(city))
    shown = [shared.conflicts(None, other_records=False, limit=9), shared.quarantine(None, None, limit=9)]
    assert not re.search("'301'|lots", repr([*shown, shared.health()]))


def test_replay_and_mend_cover_every_kind(city):
    city.correct("d4", "price", "200", reason="a slip")
    replayed = city.replay_all()
    assert (replayed.reproduced, replayed.attested) == (4 + 18 + 3, 1) and city.replay_sample(99).reproduced == 25
    [part] = city._workspace.view().source("deeds").tables[0].parts
    [file] = (city.folder / ".muniment/blobs").rglob(f"*{part.records[-20:]}*")
    file.unlink()
    assert not city.verify().ok and city.mend().remaining == [] and city.verify().ok


def test_decisions_find_their_kind_and_say_it(city):
    add(city, AGENT, agent="deed,lot,price\n1,1,7\n")
    with pytest.raises(InputError, match="Several kinds"):
        city.hold("1", reason="a suit")
    assert city.merge("1", "d1", reason="one sale").decision.summary == "merged sale j/1 into d1"
    assert city.why("1", "sales").value == "3"
    assert city.match("agent:1", "d2", reason="no, this").decision.entity_kind == "sale"
    assert "unmatched agent:1 from sale j/d2" in city.cli("unmatch", "agent:1", "--reason", "nor this").stdout
    split = city.split("d5", ["d5a", "d5b"], reason="two lots", effective="2024-01-01")
    assert [(one.kind, one.key) for one in city.review().unassigned] == [("sale", "d5"), ("sale", "1")]
    assert city.status().unassigned == 2
    city.correct("d5a", "price", "450", reason="half")
    with pytest.raises(InputError, match="rests on a child"):
        city.revert(split.position, reason="no")
    assert "corrected price of sale j/d5a to 450" in city.cli("log").stdout


def test_a_table_of_corrections_may_name_its_kinds(city):
    table = city.write("fix.csv", "kind,entity,field,value,expected\nsale,d1,zone,C1,R1\nparcel,2,zone,AG,R1\n")
    with pytest.raises(InputError, match="several kinds"):
        city.correct_table(table, reason="checked")
    assert "--kind parcel" in city.of_kind("sale").correct_table(table, reason="checked").warnings[0]
    assert (city.why("d1", "zone").value, city.why("2", "zone").value) == ("C1", "R1")
    city.correct_table(city.write("fix.csv", "entity,field,value,expected\nd2,price,3,300\n"), reason="checked")
    built = next_deeds(city, DEEDS.replace(",300,", ",310,"))
    assert "1 of the decisions lapsed" in built.warnings[-1]
    assert "LAPSED  sale j/d2 price = 3" in city.cli("review").stdout and not city.status().ok


def test_corrections_of_joined_values_lapse_with_their_inputs(city):
    city.correct("R1", "median_price", "1", reason="appraised")
    city.correct("1", "last_price", "2", reason="appraised")
    next_deeds(city, DEEDS.replace(",300,", ",200,"))
    assert [(one.decision.entity_kind, one.field) for one in city.status().lapsed] == [
        ("parcel", "last_price"),
        ("district", "median_price"),
    ]
    assert '"175.175"' in city.review().lapsed[1].why and '"150.05"' in city.review().lapsed[1].why


def test_a_hold_protects_what_joined_values_rest_on(city):
    held = city.hold("2", reason="a suit")
    for source in ("deeds", "bylaw"):
        city.withdraw(source, reason="the licence ended")
        with pytest.raises(ProtectedError, match="hold on parcel j/2"):
            city.purge(source, reason="the licence ended")
    city.revert(held.position, reason="settled")
    held = city.hold("d6", reason="another suit")
    with pytest.raises(ProtectedError, match="hold on sale j/d6"):
        city.purge("deeds", reason="the licence ended")
    city.revert(held.position, reason="settled")
    purged = city.purge("deeds", reason="the licence ended", confirm=True)
    assert {"sales", "usual", "district.median_price", "sale.price"} <= set(purged.unanswered)
    assert "zone" not in purged.unanswered and city.verify().ok and city.why("2", "sales").value == "0"


def test_kinds_can_be_renamed_and_removed_and_lose_nothing(city):
    price = city.why("d1", "price").token
    city.correct("d4", "price", "200", reason="a slip")
    city.match("deeds:d3", "d2", reason="one sale")
    city.correct("3", "zone", "AG", reason="rezoned")
    renamed = PROJECT.replace('kind = "parcel"', 'kind = "lot"').replace('refers = "parcel"', 'refers = "lot"')
    city.write("muniment.toml", renamed)
    city.build()
    assert city.of_kind("lot").why("3", "zone").value == "AG" and city.review().lapsed == []

    city.write("muniment.toml", renamed.replace('"sale', '"deed').replace("kinds.sale", "kinds.deed"))
    city.build()
    assert [one.why for one in city.review().lapsed] == [
        "j no longer has a source of the kind sale",
        "deeds is now a source of another kind, deed",
    ]
    assert city.why(price).value == "100.1" and city.replay_all().failures == []
    city.write("muniment.toml", renamed)
    city.build()
    assert city.why("d4", "price").value == "200" and city.review().lapsed == []

    alone = '[fields]\nzone = "text"\n' + PROJECT[PROJECT.index("[sources.roll]") : PROJECT.index("[sources.deeds]")]
    city.write("muniment.toml", alone)
    assert [one.source for one in city.build().held] == ["deeds", "bylaw"] and city.why("d4", "price").value == "200"
    city.withdraw("deeds", reason="not needed")
    city.withdraw("bylaw", reason="not needed")
    assert city.build().held == [] and city.why(price).value == "100.1" and city.verify().ok
    city.write("muniment.toml", f'kind = "sale"\n{alone}')
    with pytest.raises(InputError, match="another kind of that name"):
        city.build()


def test_the_main_kind_cannot_change_places_under_its_decisions(town):
    town.roll("id,zone\n1,R1\n2,R2\n").write(
        "muniment.toml", 'kind = "lot"\n' + town.folder.joinpath("muniment.toml").read_text()
    )
    town.build()
    town.merge("1", "2", reason="combined")
    town.edit('kind = "lot"\n[fields]', 'kind = "sale"\n[kinds.lot.fields]')
    town.edit("[sources.roll]", '[sources.roll]\nkind = "lot"')
    with pytest.raises(InputError, match="decisions name their entities, in run 2"):
        town.build()


def test_a_worker_stamps_a_kind(city):
    with city.run() as run:
        with pytest.raises(InputError, match='no kind "sales"'):
            run.source("mls", jurisdiction="j", fields={"price": "P"}, kind="sales")
        source = run.source("mls", jurisdiction="j", fields={"parcel": "L", "price": "P", "agent": "A"}, kind="sale")
        record = source.capture(b"m1,3,12.50,Ann").record("m1", {"L": "3", "P": "12.50", "A": "Ann"}, line=1)
        record.stamp("parcel", 3.0)  # as a data frame has it
        record.stamp("agent", "Ann")
        token = record.stamp("price", "12.50")
    with city.run() as run:
        run.source("mls").capture(b"m2,88").record("m2", {"L": "88"}, line=1).stamp("parcel", "88")
        with pytest.raises(InputError, match="another kind"):
            run.source("mls", kind="district")
    city.build()
    assert (city.why("3", "sales").value, city.why("m1", "price").token) == ("2", token)
    assert city.why("m1", "agent").kind == "sale" and naming_nothing(city)[-1][:3] == ("sale", "j/m2", "88")


def test_tiles_of_a_kind_go_stale_with_what_they_join(city):
    city.edit("[kinds.district.fields]", '[kinds.district.fields]\nshape = "geometry"')
    add(city, MAP, map="code,wkt\nR1,POINT (10 10)\nC1,POINT (-100 -40)\nAG,POINT (100 -40)\n")
    assert city.tiles_build("zones", fields=["median_price"], zoom="2").tiles == 3
    assert {"map", "deeds", "roll"} <= {one.name for one in city.tiles_log("zones")[0].sources}
    city.correct("d5", "price", "901", reason="a slip")
    again = city.tiles_build("zones")
    assert (again.tiles, again.kept) == (1, 2) and city.tiles_build("zones").run is None
    [drawn] = city.tiles_why("zones", "2/0/2", pixel=(227.5, 124.3)).values
    assert (drawn.kind, drawn.value) == ("district", "901")


def test_the_shell_completes_kinds_and_their_fields(city):
    context = click.Context(click.Command("why"))
    context.params = {"folder": str(city.folder)}
    assert complete.kinds(context, None, "") == ["parcel", "sale", "district"]
    assert complete.fields(context, None, "m") == ["max_height", "median_price"]
    context.params["kind"] = "sale"
    assert complete.fields(context, None, "p") == ["parcel", "price"]
