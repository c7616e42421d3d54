"""Matching by place and by address, and geocoding."""

import os
from contextlib import suppress
from functools import partial
from random import Random

import pyogrio
import pyproj
import pytest
import shapely
from samples import delimited, layer
from shapely import Point, box
from standin import Reply

from muniment import InputError, NotFoundError

PARCELS = """
[fields]
shape = "geometry"
address = "text"
zone = { type = "text", required = true }
price = "integer"
label = { type = "text", derive = "zone || address", across = true }

[sources.lots]
path = "lots.csv"
jurisdiction = "j"
key = "id"
fields = { shape = { from = "wkt", crs = "EPSG:4326" }, address = "address" }
"""
LOTS = [
    ("a", box(0, 0, 1, 1), "110 South Street"),
    ("b", box(1, 0, 2, 1), "347 EAST 4 STREET"),
    ("c", box(2, 0, 3, 1), "9 Oak Ave Unit 1"),
    ("d", box(2, 0, 3, 1), "9 Oak Ave Unit 2"),
    ("e", box(8, 0, 9, 1), "1 Main St, Springfield, IL 62701"),
]


def parcels(town, source, lots=LOTS):
    town.write(
        "lots.csv",
        delimited([("id", "wkt", "address"), *((name, shape.wkt, address) for name, shape, address in lots)]),
    )
    town.write("muniment.toml", f'{PARCELS}\n[sources.other]\njurisdiction = "j"\n{source}')
    return town


def zoned(town, edge=1.7, name="zones.geojson", zones=("R1", "C2")):
    (town.folder / name).unlink(missing_ok=True)
    layer(town.folder / name, [box(-1, -1, edge, 2), box(edge, -1, 3.5, 2)], "EPSG:4326", zone=list(zones))


@pytest.fixture
def mapped(town):
    releases = 'releases = { 2020-01-01 = "zones.geojson" }\nguards = { vanished = 1 }'
    parcels(town, f'{releases}\nplace = "geometry"\nfields.zone = "zone"')
    zoned(town)
    town.build()
    return town


def test_a_split_lot_shows_both_claims_and_what_its_match_rests_on(mapped):
    assert mapped.column("zone") == {"a": "R1", "b": "R1", "c": "C2", "d": "C2", "e": None}
    answer = mapped.why("b", "zone")
    assert [(claim.value, claim.match.confidence) for claim in (answer, *answer.competing)] == [
        ("R1", "0.7"),
        ("C2", "0.3"),
    ]
    assert (answer.selection.criterion, answer.match.by) == ("confidence", "place, to shape, overlapping at least 0.05")
    district, lot = answer.match.claims
    assert (district.source, lot.token) == ("other", mapped.why("b", "shape").token)
    assert all(
        mapped.replay(claim.token).ok and mapped.why(claim.token).value == claim.value
        for claim in (answer, district, lot)
    )
    assert "confidence 0.7" in mapped.cli("why", "b", "zone").stdout
    assert mapped.why(mapped.tokens("label")["b"]).entity == "j/b"
    assert (mapped.conflicts().count, mapped.audit().with_path, mapped.replay_all().ok) == (0, 4, True)
    assert mapped.build().run is None


@pytest.mark.parametrize(("settings", "claims"), [('"geometry"', 1), ('{ from = "geometry", min_overlap = 0.01 }', 2)])
def test_slivers_are_ignored_by_a_recorded_threshold(mapped, settings, claims):
    version = mapped.why("b", "zone").match.version
    zoned(mapped, 1.98, "later.geojson")
    mapped.edit('"zones.geojson"', '"zones.geojson", 2021-01-01 = "later.geojson"')
    mapped.edit('place = "geometry"', f"place = {settings}")
    mapped.build()
    answer = mapped.why("b", "zone")
    assert (1 + len(answer.competing), answer.match.version == version) == (claims, claims == 1)
    assert mapped.why("b", "zone", as_of="2020-06-01").match.confidence == "0.7"


def test_diff_tells_a_new_map_from_a_redrawn_lot(mapped):
    token = mapped.why("b", "zone").token
    zoned(mapped, 1.2, "later.geojson")
    mapped.edit('"zones.geojson"', '"zones.geojson", 2021-01-01 = "later.geojson"')
    mapped.build()
    assert [(c.entity, c.causes) for c in mapped.diff().changes if c.kind == "value" and c.field == "zone"] == [
        ("j/b", ["source"])
    ]
    mapped.edit(box(8, 0, 9, 1).wkt, box(0, 1, 1, 2).wkt, "lots.csv")
    mapped.build()
    assert {(c.field, *c.causes) for c in mapped.diff().changes} == {
        ("shape", "source"),
        ("zone", "match"),
        ("label", "match"),
    }
    assert (mapped.why("e", "zone", known_at=2).value, mapped.why("e", "zone").value) == (None, "R1")
    assert [span.value for span in mapped.history("b", "zone").history if span.preferred] == ["C2"]
    assert (mapped.why(token).status, mapped.replay_all().ok) == ("ended", True)


def districts(town, *stretches, settings=""):
    """Polygons that each cover a stretch of the lots' row."""
    shapes = [(n, zone, box(start, -1, end, 2).wkt) for n, (zone, start, end) in enumerate(stretches)]
    town.write("zones.csv", delimited([("id", "zone", "wkt"), *shapes]))
    place = 'place = { from = "wkt", crs = "EPSG:4326" }'
    parcels(town, f'releases = {{ 2020-01-01 = "zones.csv" }}\nkey = "id"\n{place}\nfields.zone = "zone"\n{settings}')
    return town


@pytest.mark.parametrize(
    ("stretches", "zone", "share"),
    [
        ([("C2", 0, 0.4), ("R1", 0.4, 0.7), ("R1", 0.7, 1)], "R1", "0.6"),
        ([("R1", 0, 0.6), ("C2", 0.6, 1), ("C2", 0.6, 1), ("C2", 0.7, 1)], "R1", "0.6"),  # ground counts once
        ([("C2", 0, 0.1), *(("R1", 0.1 + n * 0.03, 0.13 + n * 0.03) for n in range(30))], "R1", "0.9"),
    ],
)
def test_polygons_with_the_same_values_add_their_shares(town, stretches, zone, share):
    districts(town, *stretches).build()
    answer = town.why("a", "zone")
    assert (town.column("zone")["a"], answer.value, answer.match.confidence) == (zone, zone, share)
    assert all(rival.other_record for rival in answer.competing) and not town.conflicts().count
    assert town.verify_bundle(town.bundle("a", "zone", file=town.folder / "b.zip").path).ok and town.replay_all().ok


@pytest.mark.parametrize(
    ("old", "new", "zone", "share"),
    [((0, 0.94), (0.94, 1), "old", "0.94"), ((0, 1), (0.7, 1), "old", "0.7"), ((0, 1), (0.3, 1), "new", "0.7")],
)
def test_a_newer_polygon_takes_only_the_ground_that_it_covers(town, old, new, zone, share):
    districts(town, ("old", *old), ("new", *new), settings="effective = { sql = \"'201' || id || '-01-01'\" }")
    assert "`effective`" not in town.cli("build").stdout
    answer = town.why("a", "zone")
    assert (town.column("zone")["a"], answer.value, answer.match.confidence) == (zone, zone, share)
    assert town.why("a", "zone", as_of="2010-06-01").match.confidence == f"{old[1]}"
    assert town.verify_bundle(town.bundle("a", "zone", file=town.folder / "b.zip").path).ok and town.replay_all().ok


def test_a_polygon_that_is_unmatched_takes_its_share_along(town):
    districts(town, ("C2", 0, 0.4), ("R1", 0.4, 0.7), ("R1", 0.7, 1)).build()
    assert "it covers 0.3 alone" in town.cli("why", "a", "zone").stdout
    town.unmatch("other:1", "a", reason="drawn too wide")
    assert town.column("zone")["a"] == town.why("a", "zone").value == "C2"


def test_the_map_of_a_date_is_laid_over_the_lots_of_that_date(town):
    districts(town, ("R1", 0, 1), ("C2", 1, 9))
    later = [("a", box(1, 0, 2, 1).wkt, ""), ("new", box(0, 0, 1, 1).wkt, "")]
    town.write("later.csv", delimited([("id", "wkt", "address"), *later]))
    releases = (
        'releases = { 2019-01-01 = "lots.csv", 2025-01-01 = "later.csv" }\nguards.vanished = 1\nguards.blank_rise = 2'
    )
    town.edit('path = "lots.csv"', releases)
    town.build()
    assert town.column("zone", as_of="2024-12-31") == {"a": "R1", **dict.fromkeys("bcde", "C2")}
    assert town.column("zone", as_of="2025-01-01") == {"a": "C2", "new": "R1"}
    then = town.why("a", "zone", as_of="2024-12-31")
    assert (then.value, then.match.claims[1].token) == ("R1", town.why("a", "shape", as_of="2024-12-31").token)
    assert town.verify_bundle(town.bundle("a", file=town.folder / "b.zip", as_of="2024-12-31").path).ok
    spans = [(s.value, s.first_stated, s.ended and s.ended.date) for s in town.history("a", "zone").history]
    assert spans == [("R1", "2020-01-01", "2025-01-01"), ("C2", "2025-01-01", None)]
    assert (town.why("b", "zone").reason, town.why("new", "zone", as_of="2024-01-01").reason) == (
        "vanished",
        "not-yet-effective",
    )


def test_a_districts_token_is_explained_for_a_lot_that_it_covers(mapped):
    answer = mapped.why(mapped.tokens("zone")["d"])
    assert (answer.entity, answer.status, answer.match.entities) == ("j/c", "preferred", 3)
    assert "one of the 3 entities" in mapped.cli("why", answer.token).stdout


def test_a_redrawn_district_speaks_of_a_lot_from_when_it_meets_it(town):
    releases = 'releases = { 2020-01-01 = "zones.geojson", 2022-01-01 = "later.geojson" }'
    parcels(town, f'{releases}\nkey = "zone"\nplace = "geometry"\nfields.zone = "zone"')
    zoned(town, 2)
    zoned(town, 1, "later.geojson")
    town.build()
    assert [town.why(lot, "zone").effective for lot in "abc"] == ["2020-01-01", "2022-01-01", "2020-01-01"]
    was, now = town.history("b", "zone").history
    assert (was.value, was.last_confirmed, was.ended.date) == ("R1", "2020-01-01", "2022-01-01")
    assert (now.value, now.first_stated, now.ended) == ("C2", "2022-01-01", None)


def test_a_dated_merge_or_split_leaves_earlier_zoning_alone(mapped):
    mapped.edit('path = "lots.csv"', 'releases = { 2019-01-01 = "lots.csv" }')
    mapped.build()
    before = mapped.column("zone", as_of="2024-01-01")
    mapped.merge("a", "c", effective="2025-01-01", reason="a deed")
    mapped.split("d", ["d1", "d2"], effective="2025-01-01", reason="a plat")
    mapped.match("lots:d", "d1", reason="the house")
    assert mapped.column("zone", as_of="2024-01-01") == before
    assert before == {"a": "R1", "b": "R1", "c": "C2", "d": "C2", "e": None}
    answer = mapped.why("c", "zone")
    met = {claim.value: claim.match.claims[1].entity for claim in (answer, *answer.competing)}
    assert (met, mapped.replay_all().ok, mapped.audit().ok) == ({"R1": "j/a", "C2": "j/c"}, True, True)


def test_a_merge_keeps_the_matches_of_both_parts_and_settles_a_doubt_between_them(mapped):
    mapped.write("p.csv", "id,at\n7,POINT (2.5 0.5)\n")
    points = 'path = "p.csv"\nkey = "id"\nplace = { from = "at", crs = "EPSG:4326" }\nfields.price = "id"'
    mapped.edit("[sources.other]", f'[sources.p]\njurisdiction = "j"\n{points}\n[sources.other]')
    mapped.build()
    mapped.merge("a", "c", reason="one lot")
    answer = mapped.why("c", "zone")
    assert ({answer.value, answer.competing[0].value}, mapped.column("price")["c"]) == ({"R1", "C2"}, None)
    mapped.merge("d", "c", reason="one lot")
    assert (mapped.column("price")["c"], mapped.review().unassigned, mapped.replay_all().ok) == ("7", [], True)


def test_a_splits_child_has_no_zoning_before_it_exists(mapped):
    mapped.edit('path = "lots.csv"', 'releases = { 2019-01-01 = "lots.csv" }')
    mapped.build()
    mapped.split("b", ["b", "b2"], effective="2025-01-01", reason="a plat")
    mapped.write("new.csv", delimited([("id", "wkt", "address"), *((n, s.wkt, a) for n, s, a in LOTS)]))
    mapped.edit("\nb,", f'\nb2,"{box(1.8, 0, 2, 1).wkt}",\nb,', "new.csv")
    mapped.edit('"lots.csv"', '"lots.csv", 2025-02-01 = "new.csv"')
    mapped.build()
    assert (mapped.column("zone")["b2"], "b2" in mapped.column("zone", as_of="2024-01-01")) == ("C2", False)
    assert mapped.why("b2", "zone", as_of="2024-01-01").reason == "not-yet-effective"


def test_the_impact_of_a_shape_reaches_what_was_matched_by_it(mapped):
    found = mapped.impact("lots.shape").by_field
    assert {field: counts.preferred for field, counts in found.items()} == {"shape": 5, "zone": 4, "label": 4}


@pytest.mark.parametrize("seed", range(7, 7 + int(os.environ.get("MODEL_SEEDS", 2))))
def test_why_and_the_export_agree_after_any_decisions(mapped, seed):
    mapped.edit('path = "lots.csv"', 'releases = { 2019-01-01 = "lots.csv" }')
    mapped.build()
    random, dates = Random(seed), ["2019-06-01", "2021-06-01", "2023-06-01", None]
    districts = [f"other:{mapped.why(lot, 'zone').match.key}" for lot in "ac"]
    for _ in range(6):
        one, other = random.sample("abcdef", 2)
        day = random.choice(["2021-01-01", "2023-01-01"])
        decide = random.choice(
            [
                partial(mapped.merge, one, other, effective=random.choice([day, None])),
                partial(mapped.split, one, [other, "f"], effective=day),
                partial(mapped.unmatch, random.choice(districts), one),
                partial(mapped.match, f"lots:{one}", other),
                partial(mapped.correct, one, "shape", box(1.5, 0, 2.5, 1).wkt),
                partial(mapped.revert, random.randint(3, 6)),
            ]
        )
        with suppress(InputError, NotFoundError):
            decide(reason="at random")
    for date in dates:
        for lot, token in mapped.tokens("zone", as_of=date).items():
            assert mapped.why(lot, "zone", as_of=date).token == token
            assert not token or mapped.why(token).value == mapped.column("zone", as_of=date)[lot]
    assert (mapped.replay_all().ok, mapped.audit().ok, mapped.build().run) == (True, True, None)
    assert all(change.causes for change in mapped.diff(2, len(mapped.log().runs)).changes)


def test_a_match_cannot_take_a_district_from_its_other_lots(mapped):
    record = f"other:{mapped.why('a', 'zone').match.key}"
    assert "lies over 2 entities" in mapped.cli("match", record, "e", "--reason", "x", status=2).stderr


def test_the_audit_refuses_a_districts_token_on_a_lot_outside_it(mapped):
    delivery = mapped.folder / "delivery.csv"
    mapped.export(delivery, fields=["zone"])
    tokens = mapped.tokens("zone")
    mapped.edit(f'"a","R1",{tokens["a"]}', f'"a","C2",{tokens["c"]}', delivery.name)
    assert "its token belongs to j/b" in mapped.cli("audit", delivery, status=1).stdout


def test_a_person_can_overrule_a_match_by_place(mapped):
    mapped.unmatch(f"other:{mapped.why('b', 'zone').match.key}", "b", reason="the map is drawn too wide")
    assert (mapped.column("zone")["a"], mapped.column("zone")["b"], mapped.why("b", "zone").value) == ("R1", "C2", "C2")
    mapped.correct("e", "shape", box(3, 0, 3.4, 1).wkt, reason="surveyed")
    assert mapped.why("e", "zone").match.claims[1].basis == "attested"
    assert mapped.audit().with_path == 5


def test_points_attach_to_the_one_parcel_that_contains_them(town):
    parcels(town, 'path = "p.csv"\nkey = "id"\nplace = { from = "at", crs = "EPSG:4326" }\nfields.price = "price"')
    points = [("p", Point(0.5, 0.5).wkt, 1), ("q", Point(2.5, 0.5).wkt, 2), ("r", Point(5, 5).wkt, 3), ("s", "?", 4)]
    town.write("p.csv", delimited([("id", "at", "price"), *points]))
    report = town.json("build")["sources"]["other"]
    assert (report["matches"], report["quarantined"]) == (
        {"by": "place", "matched": 1, "unmatched": 2, "ambiguous": 1},
        1,
    )
    assert town.column("price") == dict.fromkeys("abcde") | {"a": "1"}
    assert [(record.key, record.candidates) for record in town.review().unassigned] == [("q", ["j/c", "j/d"])]
    assert town.why(town.sql("FROM audit_log WHERE value = '3'")["token"][0].as_py()).value == "3"


ADDRESSES = {
    "110 SOUTH ST.": "a",
    "347 E. Fourth St #2B, New York, NY": "b",
    "9 Oak Avenue, Apt 2": "d",
    "9 Oak Avenue": "ambiguous",
    "9 Oak Avenue #7": None,
    "1 Main Street, Springfield, MA 01103": None,
    "111 South St": None,
    "PO Box 5": None,
}


def test_addresses_match_once_normalised_and_are_never_guessed(town):
    parcels(town, 'path = "l.csv"\nkey = "id"\naddress = "street"\nfields.price = "id"')
    town.write("l.csv", delimited([("id", "street"), *enumerate(ADDRESSES)]))
    assert "`muniment review` lists them" in town.build().warnings[0]
    assert {int(price): lot for lot, price in town.column("price").items() if price} == {0: "a", 2: "d"}
    assert [claim.value for claim in town.why("a", "price").match.claims] == ["110 SOUTH ST.", "110 South Street"]
    assert "other:3 could be j/c, j/d" in town.cli("review").stdout
    town.match("other:3", "c", reason="the agent says so")
    assert (town.column("price")["c"], town.why("c", "price").match.by) == ("3", "a decision")
    assert [(record.key, record.reason) for record in town.review().unassigned] == [("1", "unit")]


def listed(town, addresses, lots=LOTS, setting='"street"'):
    parcels(town, f'path = "l.csv"\nkey = "id"\naddress = {setting}\nfields.zone = "street"', lots)
    town.write("l.csv", delimited([("id", "street"), *enumerate(addresses)]))
    town.build()
    return town


@pytest.mark.parametrize("opted_in", [False, True])
def test_a_flat_does_not_speak_for_its_building_unless_the_source_opts_in(town, opted_in):
    listed(
        town, ["110 South St Apt 4B"], setting=f'{{ from = "street", unit_matches_building = {str(opted_in).lower()} }}'
    )
    waiting = [(record.reason, record.candidates) for record in town.review().unassigned]
    assert (bool(town.column("zone")["a"]), waiting) == (opted_in, [] if opted_in else [("unit", ["j/a"])])


def test_every_unmatched_record_is_listed_with_its_reason(town):
    listed(town, ["110 South St", "9 Oak Ave", "110 South St #1", "1 Nowhere Rd", "", "347 E 4th St"])
    town.unmatch("other:5", reason="another town")
    reasons = {"1": "ambiguous", "2": "unit", "3": "not-found", "4": "blank", "5": "detached"}
    assert {row["key"]: row["reason"] for row in town.sql_rows("FROM unmatched").rows} == reasons
    pending = town.review()
    assert {record.key: record.reason for record in (*pending.unassigned, *pending.unmatched)} == reasons
    assert "other:3 meets no entity  (1 Nowhere Rd)" in town.cli("review").stdout


def test_a_match_by_hand_lapses_when_the_listing_is_of_another_address(town):
    listed(town, ["9 Oak Ave"]).match("other:0", "c", reason="the agent says so")
    for address, lot in (("9 OAK AVENUE", "c"), ("110 South St", "a")):
        town.write("l.csv", f"id,street\n0,{address}\n")
        town.build()
        assert {lot: zone for lot, zone in town.column("zone").items() if zone} == {lot: address}


ELSEWHERE = {
    "Kerkstraat 12-1, 1017 GA Amsterdam": "KERKSTRAAT 12 1  1017GA AMSTERDAM",
    "'s-Gravendijkwal 58 B": "s Gravendijkwal 58b",
    "Hauptstraße 5, 10827 Berlin": "HAUPTSTRASSE 5 10827 BERLIN",
    "12 bis, rue de l'Église, 75015 Paris": "12 BIS RUE DE L’ÉGLISE 75015 PARIS",
    "ул. Тверская, д. 7": "УЛ ТВЕРСКАЯ Д7",
    "東京都千代田区丸の内1-9-1": "東京都 千代田区 丸の内１－９－１",
    "Rose Cottage, Mill Lane": "ROSE COTTAGE MILL LANE",
}
ELSEWHERE_UNLIKE = {
    "Dorpsweg 12-1": "Dorpsweg 121",
    "Kerkstraat 4, Delft": "Kerkstraat 4, Gouda",
    "Molenweg 3 A": "Molenweg 3 B",
    "Spui 21, 2511 BT": "Spui 21, 2511 BL",
    "14 rue Haute": "14 bis rue Haute",
    "N/A": "n/a",
    "High Street": "HIGH STREET",
}


def test_addresses_that_are_written_alike_match_in_any_country(town):
    pairs = ELSEWHERE | ELSEWHERE_UNLIKE
    listed(town, pairs.values(), [(address, box(0, 0, 1, 1), address) for address in pairs])
    assert town.column("zone") == ELSEWHERE | dict.fromkeys(ELSEWHERE_UNLIKE)
    assert town.verify_bundle(town.bundle(next(iter(pairs)), file=town.folder / "b.zip").path).ok


LOOKALIKES = {
    "117 Elm St Ext": "117 Elm St",
    "12 Oak St": "12 Oak St Ext",
    "13 Oak St": "13 Oak St Connector",
    "39 Oak St": "39 Oak St 1/2",
    "28 Park Ave": "28 Park Ave South New York NY",
    "23 Oak St": "23 Oak St, West",
    "7 S St NW": "7 South St NW",
    "140 Avenue E": "140 Avenue East",
    "116 Elm St Rear": "116 Elm St Front",
    "4 Elm St Apt 1": "4 Elm St Bsmt",
    "5 Elm St Apt 1": "5 Elm St",
    "112 Elm St Fl 2": "112 Elm St Apt 2",
    "9 Oak St, Kansas City, MO": "9 Oak St, Kansas City, KS",
    "0 Oak St": "0 Oak St",
    "31 Elm St, Boston, MA 02110": "31 Elm St, Second Floor, Boston, MA 02110",
    "32 Elm St, Boston, MA 02110": "32 Elm St, B, Boston, MA 02110",
    "33 High Street": "33 High Street, Ground Floor Flat",
    "34 High Street, Garden Flat": "34 High Street",
    "1-3 Smith Street, Fitzroy": "1/3 Smith Street, Fitzroy",
}
RESPELT = {
    "8 OLD MILL RD": "8 Old Mill Road",
    "10 N MAIN ST": "10 North Main Street, Springfield, IL",
    "11 MAIN ST": "11 Main St Springfield IL 62701",
    "14 WEST ST": "14 West Street",
    "15 Elm St Ext": "15 ELM STREET EXT",
    "16 Elm St #4": "16 Elm Street Suite 4",
    "17 O'Neil Ct": "17 ONEIL COURT",
    "18 Peña Blvd": "18 Pena Boulevard",
    "19 W. 43rd St": "19 West 43 Street",
    "20 Fifth Avenue": "20 5th Ave",
    "21 Elm St": "21 Elm Street, Garden City",
}


def test_an_address_that_only_looks_like_another_is_not_taken_for_it(town):
    pairs = LOOKALIKES | RESPELT
    lots = [(address, box(0, 0, 1, 1), address) for address in pairs]
    parcels(town, 'path = "l.csv"\nkey = "id"\naddress = "street"\nfields.zone = "street"', lots)
    town.write("l.csv", delimited([("id", "street"), *enumerate(pairs.values())]))
    town.build()
    assert town.column("zone") == dict.fromkeys(LOOKALIKES) | RESPELT


@pytest.mark.parametrize(
    ("match", "warning"),
    [
        ('address = "id"', "attaches no record to any entity's address"),
        ("", 'shares no entity with any other source. Its ids are like "A"'),
    ],
)
def test_a_rule_that_matches_nothing_says_so(town, match, warning):
    parcels(town, f'path = "l.csv"\nkey = "id"\n{match}').write("l.csv", "id\nA\n")
    assert any(warning in text for text in town.build().warnings)


def test_a_geocoders_replies_are_evidence_and_are_never_asked_for_again(town, server, monkeypatch):
    monkeypatch.setenv("GEO_KEY", "s3cr3t-s3cr3t")
    server.routes["/search"] = lambda request: Reply([{"lon": "0.5", "lat": 0.25}] if "&" in request.query["q"] else [])
    url = server.url + "/search?q={query}&key=${GEO_KEY}"
    service = f'url = "{url}", x = "0.lon", y = "0.lat", requests_per_second = 2000'
    parcels(
        town, f'path = "l.csv"\nkey = "id"\nplace = {{ from = "at", geocode = {{ {service} }} }}\nfields.price = "id"'
    )
    town.write("l.csv", "id,at\n1,Mill & Oak\n2,Mill & Oak\n3,${GEO_KEY}\n")
    town.build(plan=True)
    assert server.requests == []
    server.interfere = lambda request: {"error": "over quota"} if len(server.requests) == 2 else None
    assert "over quota" in town.cli("build", status=3).stdout
    assert town.why("a", "address").value == "110 South Street"
    server.interfere = lambda request: {"status": "OVER_QUERY_LIMIT"} if len(server.requests) == 3 else None
    assert "OVER_QUERY_LIMIT" in town.build().held[0].reasons[0]
    town.build()
    assert [request.query["q"] for request in server.requests] == ["Mill & Oak", *["${GEO_KEY}"] * 3]
    assert "/search" in town.cli("why", "a", "price").stdout
    point = town.why("a", "price").match.claims[0]
    assert (point.value, town.reasons()) == ("POINT (0.5 0.25)", {"3": "the geocoder's reply has nothing at 0.lon"})
    town.evidence(point.rule.reply.address, town.folder / "reply")
    assert (town.folder / "reply").read_text() == '[{"lon": "0.5", "lat": 0.25}]'
    town.write("l.csv", "id,at\n1,Mill & Oak\n2,Mill & Oak\n3,${GEO_KEY}\n4,Mill & Oak\n")
    town.build()
    assert (town.replay(point.token).ok, town.replay_all().ok, town.verify().ok, len(server.requests)) == (
        True,
        True,
        True,
        4,
    )
    digits = point.rule.reply.address[7:]
    (town.folder / ".muniment/blobs" / digits[:2] / f"{digits}.zst").unlink()
    assert (town.replay(point.token).ok, town.verify().ok) == (False, False)


def test_districts_dissolved_from_real_lots_give_each_lot_its_own_zone(town, shared):
    lots = shared / "data/nyc/lots.shp"
    table = pyogrio.read_arrow(lots)[1].to_pylist()
    names = sorted({row["ZoneDist1"] for row in table} - {None})
    dissolved = [
        shapely.union_all(
            [shapely.make_valid(shapely.from_wkb(row["wkb_geometry"])) for row in table if row["ZoneDist1"] == name]
        )
        for name in names
    ]
    to_degrees = pyproj.Transformer.from_crs(2263, 4326, always_xy=True).transform
    layer(
        town.folder / "zones.gpkg", shapely.transform(dissolved, to_degrees, interleaved=False), "EPSG:4326", zone=names
    )
    parcels(town, 'path = "zones.gpkg"\nplace = "geometry"\nfields.zone = "zone"')
    town.edit('"lots.csv"\njurisdiction = "j"\nkey = "id"', f'\'{lots}\'\njurisdiction = "j"\nkey = "BBL"')
    town.edit('{ from = "wkt", crs = "EPSG:4326" }', '"geometry"')
    town.build()
    assert town.column("zone") == {str(int(row["BBL"])): row["ZoneDist1"] for row in table}
    assert town.replay_all().ok
