"""References that are filled by place or address."""

import json

import pytest
from samples import delimited
from shapely import Point, box
from standin import Reply

from muniment import InputError

LISTINGS = """
kind = "parcel"

[fields]
address = "text"
acres = "integer"
listings = { type = "integer", over = "listing.parcel", derive = "count(*)" }

[kinds.listing.fields]
parcel = { type = "text", refers = "parcel" }
price = "integer"
acres = { type = "integer", derive = "parcel.acres" }

[sources.roll]
releases = { 2020-01-01 = "roll.csv" }
jurisdiction = "j"
key = "id"
guards.vanished = 1
fields = { address = "address", acres = "acres" }

[sources.feed]
kind = "listing"
releases = { 2021-01-01 = "feed.csv" }
jurisdiction = "j"
key = "id"
fields.price = "price"
fields.parcel = { address = "addr" }
"""
ROLL = "id,address,acres\na,110 South Street,1\nb,347 EAST 4 STREET,2\nc,9 Oak Ave Unit 1,3\nd,9 Oak Ave Unit 2,4\n"
FEED = """\
id,addr,price
1,110 South St,10
2,347 E. Fourth St,20
3,9 Oak Ave,30
4,110 South St Apt 4B,40
5,1 Nowhere Rd,50
6,,60
"""
ZONES = """
kind = "parcel"

[fields]
shape = "geometry"
zone = { type = "text", refers = "district" }

[kinds.district.fields]
shape = "geometry"
lots = { type = "integer", over = "parcel.zone", derive = "count(*)" }

[sources.roll]
releases = { 2020-01-01 = "roll.csv" }
jurisdiction = "j"
key = "id"
fields.shape = { from = "wkt", crs = "EPSG:4326" }
fields.zone = { place = "wkt", crs = "EPSG:4326", min_overlap = 0.2 }

[sources.map]
kind = "district"
releases = { 2020-01-01 = "map.csv" }
jurisdiction = "j"
key = "id"
fields.shape = { from = "wkt", crs = "EPSG:4326" }
"""


@pytest.fixture
def listed(town):
    town.write("muniment.toml", LISTINGS)
    town.write("roll.csv", ROLL)
    town.write("feed.csv", FEED)
    town.build()
    return town


def column(town, kind, field, **when):
    """Each entity's value. Both resolvers must give the same one, with the same token."""
    own, found = town.of_kind(kind), {}
    for row in own.sql_rows(f"SELECT entity, {field}, {field}_token AS token FROM entities", **when).rows:
        answer = own.why(row["entity"], field, **when)
        assert (row[field], row["token"]) == (answer.value, answer.token)
        found[row["entity"]] = answer.value
    return found


def release(town, name, day, text):
    town.write(f"{name}{day}.csv", text)
    project = (town.folder / "muniment.toml").read_text()
    town.write("muniment.toml", project.replace(f'"{name}.csv"', f'"{name}.csv", {day} = "{name}{day}.csv"'))
    town.build()


def shapes(*rows):
    return delimited([("id", "wkt"), *((name, shape.wkt) for name, shape in rows)])


def waiting(town, kind="listing"):
    rows = town.of_kind(kind).sql_rows("SELECT key, reason, candidates FROM unmatched").rows
    return {row["key"]: (row["reason"], row["candidates"]) for row in rows}


def test_a_listing_exists_whether_or_not_its_address_is_matched(listed):
    assert column(listed, "listing", "parcel") == {"1": "a", "2": "b", **dict.fromkeys("3456")}
    assert column(listed, "listing", "acres")["2"] == "2"
    assert column(listed, "parcel", "listings") == {"a": "1", "b": "1", "c": "0", "d": "0"}
    assert waiting(listed) == {
        "3": ("ambiguous", ["j/c", "j/d"]),
        "4": ("unit", ["j/a"]),
        "5": ("not-found", []),
        "6": ("blank", []),
    }
    assert [(one.entity, one.field) for one in listed.of_kind("listing").review().unassigned] == [
        ("j/3", "parcel"),
        ("j/4", "parcel"),
    ]
    assert listed.why("3", "parcel").silent[0].detail == "its parcel_address could be j/c, j/d"
    sides = listed.why("2", "parcel").match.claims
    assert [(side.entity, side.value) for side in sides] == [("j/2", "347 E. Fourth St"), ("j/b", "347 EAST 4 STREET")]


def test_the_token_changes_only_with_either_address_and_resolves_for_ever(listed):
    def tokens():
        return [listed.why(key, "parcel").token for key in "12"]

    first = tokens()
    release(listed, "feed", "2022-01-01", FEED.replace(",10", ",11") + "7,110 South St,1\n")
    release(listed, "roll", "2022-01-01", ROLL.replace(",1\n", ",9\n"))
    assert tokens() == first
    release(listed, "roll", "2023-01-01", ROLL.replace("South Street", "SOUTH ST").replace("b,", "e,"))
    assert not set(tokens()) & set(first)
    assert column(listed, "listing", "parcel")["2"] == "e"
    assert column(listed, "listing", "parcel", as_of="2022-06-01")["2"] == "b"
    assert column(listed, "parcel", "listings", as_of="2022-06-01") == {"a": "2", "b": "1", "c": "0", "d": "0"}
    ended = listed.why(first[1])
    assert (ended.value, ended.status, ended.match.claims[1].entity) == ("b", "ended", "j/b")
    assert listed.replay(first[1]).reproduced == 1


def test_changes_of_what_is_met_reach_the_reference_and_what_rests_on_it(listed):
    def changes():
        found = listed.diff().changes
        return {(c.entity, c.field): (c.after.value, *c.causes) for c in found if c.kind == "value"}

    assert listed.impact("roll.address").by_field["listing.parcel"].preferred == 2
    [row] = listed.sql_rows("SELECT inputs FROM field_map WHERE field = 'parcel'").rows
    assert row["inputs"] == ["parcel_address", "parcel.address"]

    listed.export_openlineage(listed.folder / "runs.jsonl")
    _, built = map(json.loads, (listed.folder / "runs.jsonl").read_text().splitlines())
    read = built["outputs"][1]["facets"]["columnLineage"]["fields"]["parcel"]["inputFields"]
    assert [(one["name"], one["field"]) for one in read] == [("sources/feed", "addr"), ("sources/roll", "address")]

    release(listed, "roll", "2022-01-01", ROLL.replace("9 Oak Ave Unit 2", "1 Nowhere Road"))
    assert changes() == {
        ("j/d", "address"): ("1 Nowhere Road", "source"),
        ("j/d", "listings"): ("1", "source"),
        ("j/5", "parcel"): ("d", "source"),
        ("j/5", "acres"): ("4", "source"),
    }
    listed.of_kind("listing").export(listed.folder / "out.csv", fields=["parcel"])
    listed.of_kind("parcel").correct("b", "address", "2 Elm St", reason="renumbered")
    assert changes() == {
        ("j/b", "address"): ("2 Elm St", "decision"),
        ("j/b", "listings"): ("0", "decision"),
        ("j/2", "parcel"): (None, "decision"),
        ("j/2", "acres"): (None, "decision"),
    }
    assert listed.deliveries().deliveries[0].repaired == 1
    listed.edit('{ address = "addr" }', '{ address = "addr", unit_matches_building = true }')
    listed.build()
    assert changes()["j/4", "parcel"] == ("a", "rule")


def test_corrections_of_the_reference_and_of_either_address_are_followed(listed):
    before = listed.why("a", "listings").token
    listings = listed.of_kind("listing")
    listings.correct("3", "parcel", "c", reason="the agent says so")
    listings.correct("5", "parcel_address", "110 South St", reason="a slip")
    listed.of_kind("parcel").correct("b", "address", "2 Elm St", reason="renumbered")
    assert column(listed, "listing", "parcel") == {"1": "a", "3": "c", "5": "a", **dict.fromkeys("246")}
    assert column(listed, "parcel", "listings") == {"a": "2", "b": "0", "c": "1", "d": "0"}
    assert waiting(listed).keys() == set("246")
    assert listed.why(before).value == "1"

    release(listed, "feed", "2099-01-01", FEED.replace("9 Oak Ave", "77 Other Rd"))
    assert column(listed, "listing", "parcel", as_of="2099-01-01")["3"] is None


def test_the_district_with_the_largest_share_is_a_parcels_zone(town):
    town.write("muniment.toml", ZONES)
    lots = {
        "inside": box(0, 0, 1, 1),
        "mostly": box(1.7, 0, 2.7, 1),
        "halved": box(1.5, 0, 2.5, 1),
        "apart": box(5, 0, 6, 1),
        "clipped": box(5.9, 0, 6.9, 1),
        "point": Point(2.5, 0.5),
    }
    town.write("roll.csv", shapes(*lots.items()))
    town.write("map.csv", shapes(("R", box(0, 0, 2, 1)), ("C", box(2, 0, 3, 1)), ("R", box(5, 0, 6, 1))))
    town.build()
    zones = {"inside": "R", "mostly": "C", "halved": None, "apart": "R", "clipped": None, "point": "C"}
    assert column(town, "parcel", "zone") == zones
    assert column(town, "district", "lots") == {"C": "2", "R": "2"}
    assert waiting(town, "parcel") == {"halved": ("ambiguous", ["j/C", "j/R"]), "clipped": ("not-found", [])}
    mostly = town.why("mostly", "zone")
    assert (mostly.match.confidence, mostly.inputs[0].field) == ("0.7", "shape")

    release(town, "map", "2024-01-01", shapes(("R", box(0, 0, 2.4, 1)), ("C", box(2.4, 0, 3, 1))))
    assert column(town, "parcel", "zone") == zones | {"mostly": "R", "halved": "R", "apart": None}
    assert column(town, "parcel", "zone", as_of="2023-01-01") == zones
    assert town.replay(mostly.token).reproduced == 1
    assert town.replay_all().ok


def test_a_rezoning_takes_its_ground_from_the_older_district(town):
    town.write("muniment.toml", ZONES + 'effective = "adopted"')
    town.write("roll.csv", shapes(("most", box(0, 0, 1, 1)), ("little", box(0.4, 0, 1.4, 1))))
    districts = [("old", box(0, 0, 2, 1).wkt, "2010-01-01"), ("new", box(0, 0, 0.7, 1).wkt, "2022-01-01")]
    town.write("map.csv", delimited([("id", "wkt", "adopted"), *districts]))
    town.build()
    assert column(town, "parcel", "zone") == {"most": "new", "little": "old"}
    assert column(town, "parcel", "zone", as_of="2021-01-01") == {"most": "old", "little": "old"}


def test_a_point_leads_to_the_survivor_of_a_merge_and_to_the_child_of_a_split(town, server):
    server.routes["/search"] = lambda request: Reply({"x": request.query["q"], "y": 0.5})
    geocode = f'geocode = {{ url = "{server.url}/search?q={{query}}", x = "x", y = "y", requests_per_second = 2000 }}'
    project = LISTINGS.replace('address = "text"', 'shape = "geometry"')
    project = project.replace('address = "address"', 'shape = { from = "wkt", crs = "EPSG:4326" }')
    project = project.replace('acres = "acres"', 'acres = "id"').replace('acres = "integer"', 'acres = "text"')
    project = project.replace('"integer", derive = "parcel', '"text", derive = "parcel')
    town.write("muniment.toml", project.replace('address = "addr"', f'place = {{ from = "addr", {geocode} }}'))
    lots = {"a": box(0, 0, 1, 1), "b": box(1, 0, 2, 1), "c": box(2, 0, 4, 1), "c1": box(2, 0, 3, 1)}
    town.write("roll.csv", shapes(*lots.items()))
    town.write("feed.csv", "id,addr,price\n1,0.5,1\n2,2.5,1\n")
    town.build()
    assert waiting(town) == {"2": ("ambiguous", ["j/c", "j/c1"])}
    first = town.why("1", "parcel")
    assert first.match.claims[0].rule.reply

    town.merge("a", "b", reason="one lot")
    town.split("c", ["c1", "c2"], effective="2023-01-01", reason="subdivided")
    assert town.why("1", "parcel").token == first.token
    assert column(town, "listing", "acres") == {"1": town.why("b", "acres").value, "2": "c1"}
    assert column(town, "listing", "parcel", as_of="2022-01-01") == {"1": "a", "2": "c"}
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('fields.parcel = { address = "addr" }', 'address = "addr"', 'write `parcel = { address = "addr" }`'),
        ('"addr" }', '"addr", to = "situs" }', "`to` must name the text field that holds each parcel's address"),
        ('"addr" }', '"addr", place = "xy" }', "in one way"),
        ('fields.price = "price"', 'fields.price = { address = "addr" }', "only a reference is filled by address"),
        (
            "[sources.feed]",
            '[sources.mls]\nkind = "listing"\npath = "m"\njurisdiction = "j"\nkey = "id"\n'
            'fields.parcel = "p"\n[sources.feed]',
            "mls states parcel outright",
        ),
    ],
)
def test_a_filling_that_cannot_be_meant_is_refused(town, old, new, said):
    town.write("muniment.toml", LISTINGS.replace(old, new))
    with pytest.raises(InputError) as raised:
        town.build()
    assert said in str(raised.value)
