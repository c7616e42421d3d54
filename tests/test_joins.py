"""References and aggregates: their values, in both resolvers, and the tokens that lead through them."""

import pytest
from lots import SALES, SOURCES, build_lots

from muniment import InputError

PARCELS = """
kind = "parcel"

[fields]
zone = { type = "text", refers = "district" }
max_height = { type = "decimal", unit = "m", derive = "zone.max_height" }
sales = { type = "integer", over = "sale.parcel", derive = "count(*)" }
last_price = { type = "decimal", over = "sale.parcel", derive = "arg_max(price, sold) FILTER (price > 0)" }
usual = { type = "decimal", derive = "zone.median_price" }
against_usual = { type = "decimal", places = 2, derive = "last_price / usual" }
"""
DISTRICTS = """
[kinds.district.fields]
max_height = { type = "decimal", unit = "ft" }
median_price = { type = "decimal", over = "sale.zone", derive = "median(price)" }
"""
PROJECT = PARCELS + SALES + DISTRICTS + SOURCES
DEEDS = """\
deed,lot,price,day
d1,1,100.10,2021-01-01
d2,1,300,2022-01-01
d3,1,0,2023-01-01
d4,2,250.25,2022-06-01
d5,3,900,2022-06-01
d6,99,5,2022-06-01
"""


@pytest.fixture
def lots(town):
    roll, districts = "id,zone\n1,R1\n2,R1\n3,C1\n4,X9\n", "code,feet\nR1,35\nC1,50\nAG,20\n"
    return build_lots(town, PROJECT, roll=roll, deeds=DEEDS, districts=districts)


def table(town, kind, **when):
    """Each entity's values. Both resolvers must give the same ones, with the same tokens, which must resolve."""
    own, found = town.of_kind(kind), {}
    for row in own.sql_rows("FROM entities", **when).rows:
        shown = own.show(row["entity"], **when).fields
        assert {name: (row[name], row[f"{name}_token"]) for name in shown} == {
            name: (answer.value, answer.token) for name, answer in shown.items()
        }
        assert all(town.why(answer.token).value == answer.value for answer in shown.values() if answer.token)
        found[row["entity"]] = [answer.value for answer in shown.values()]
    return found


def test_values_are_followed_and_aggregated(lots, monkeypatch):
    monkeypatch.setattr("muniment.resolve.joined._MEMBERS_AT_ONCE", 4)
    assert table(lots, "parcel") == {
        "1": ["R1", "10.668", "3", "300", "175.175", "1.71"],
        "2": ["R1", "10.668", "1", "250.25", "175.175", "1.43"],
        "3": ["C1", "15.24", "1", "900", "900", "1.00"],
        "4": ["X9", None, "0", None, None, None],
    }
    assert table(lots, "district") == {"AG": ["20", None], "C1": ["50", "900"], "R1": ["35", "175.175"]}
    assert table(lots, "sale")["d6"] == ["99", None, "5", "2022-06-01"]
    assert table(lots, "district", as_of="2022-01-01")["R1"] == ["35", "200.05"]
    assert table(lots, "parcel", as_of="2021-06-01")["1"] == ["R1", "10.668", "1", "100.1", "100.1", "1.00"]


def test_corrections_merges_and_splits_flow_through_and_old_tokens_resolve(lots):
    median, height = lots.why("R1", "median_price"), lots.why("2", "max_height")
    unrelated = lots.why("3", "sales").token
    lots.correct("d4", "price", "200", reason="a slip")
    assert lots.why("R1", "median_price").value == "150.05"
    lots.correct("2", "zone", "C1", reason="rezoned")
    assert table(lots, "district") == {"AG": ["20", None], "C1": ["50", "550"], "R1": ["35", "100.1"]}
    assert lots.why("2", "max_height").value == "15.24" and lots.why("3", "sales").token == unrelated
    lots.merge("3", "1", reason="combined", effective="2024-01-01")
    assert table(lots, "parcel")["1"][2] == "4" and table(lots, "parcel", as_of="2023-12-31")["1"][2] == "3"
    lots.split("2", ["2A", "2B"], reason="divided", effective="2024-06-01")
    assert table(lots, "parcel")["2A"][2] == "0" and table(lots, "sale")["d4"][:2] == ["2", None]
    for old in (median, height):
        again = lots.why(old.token)
        assert (again.value, again.status) == (old.value, "ended") and lots.replay(old.token).ok


def test_a_reference_is_read_as_a_key_is(lots):
    lots.write("more.csv", DEEDS + 'd7,3.00,1,2022-01-01\nd8,"=""3""",1,2022-01-01\nd9,1.7E+13,1,2022-01-01\n')
    lots.edit('"deeds.csv"', '"deeds.csv", 2025-02-01 = "more.csv"')
    lots.build()
    sales = lots.of_kind("sale")
    sales.correct("d6", "parcel", "3.0", reason="a slip")
    assert [member.entity for member in lots.why("3", "sales").over.members] == ["j/d5", "j/d6", "j/d7", "j/d8"]
    assert lots.column("sales")["3"] == "4"
    assert sales.why("d7", "parcel").raw == {"lot": "3.00"}
    assert "a spreadsheet has rounded" in sales.why("d9", "parcel").silent[0].detail


def test_why_shows_the_path_or_the_members_or_what_is_lacking(lots):
    assert "max_height of district R1 = 35 ft" in lots.cli("why", "1", "max_height").stdout
    members = lots.json("why", "R1", "median_price")["over"]["members"]
    assert [(one["entity"], one["values"]["price"], one["picked"], one["locator"]) for one in members] == [
        ("j/d1", "100.1", True, {"line": 2}),
        ("j/d2", "300", False, {"line": 3}),
        ("j/d3", "0", False, {"line": 4}),
        ("j/d4", "250.25", True, {"line": 5}),
    ]
    assert "d3  price = 0" in lots.cli("why", "1", "last_price").stdout
    assert 'its zone is "X9", which is no district' in lots.cli("why", "4", "max_height", status=1).stdout
    assert "no sale refers to it" in lots.cli("why", "AG", "median_price", status=1).stdout
    assert "no parcel that stands" in lots.cli("why", "d6", "parcel").stdout


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('price = "decimal"', 'price = { type = "decimal", derive = "parcel.usual" }', "sale.price → district.median"),
        ('refers = "district" }', 'refers = "distrct" }', 'there is no kind "distrct"'),
        ('"zone.max_height"', '"zone.height"', '"height", which is no field of district'),
        ('"zone.max_height"', '"sales.max_height"', "follows sales, which is no reference"),
        ('"sale.zone"', '"sale.parcel"', "sale.parcel does not refer to district"),
        ('"median(price)"', '"median(sold)"', "needs numbers, and sold is a date"),
        ('"median(price)"', '"sum(price) / count(*)"', "is not a function of fields of sale"),
        ('"median(price)"', '"quantile(price, 2)"', "is no quantile"),
        ('"median(price)"', '"arg_max(price, parcel)"', "would put parcel in alphabetical order"),
        ('"median(price)"', '"max(sold)"', "gives a date, not a decimal"),
        ('unit = "m", derive', 'unit = "USD", derive', "which is not USD"),
        ("[kinds.district.fields]", "[kinds.claims.fields]", 'already a view "claims"'),
    ],
)
def test_what_cannot_be_meant_is_refused_by_name(town, old, new, problem):
    town.write("muniment.toml", PROJECT.replace(old, new, 1))
    with pytest.raises(InputError) as raised:
        town.build()
    assert problem in str(raised.value)


def test_a_merged_lot_keeps_its_own_zone_until_the_other_has_a_newer_record(lots):
    lots.merge("1", "3", reason="One lot now")
    assert table(lots, "parcel")["3"][0] == "C1"
    assert lots.why("3", "zone").selection.criterion == "own"
    lots.cli("bundle", "3", "zone", "-o", lots.folder / "b.zip")
    lots.write("later.csv", "id,zone\n1,R1\n")
    lots.edit('"roll.csv" }', '"roll.csv", 2021-01-01 = "later.csv" }\nmode = "updates"')
    lots.build()
    assert (table(lots, "parcel")["3"][0], lots.why("3", "zone").selection.criterion) == ("R1", "newest")


def test_a_filter_that_fails_for_a_member_puts_the_result_in_quarantine(lots):
    lots.edit('"count(*)"', "\"count(*) FILTER (if(price = 300, parcel || 'x', parcel)::INT > 0)\"")
    [counted] = lots.build().quarantined_aggregates
    assert (counted.kind, counted.field, counted.count) == ("parcel", "sales", 1)
    assert "parcel.sales has 1 value in quarantine" in lots.cli("status").stdout
    assert [row[2] for row in table(lots, "parcel").values()] == [None, "1", "1", "0"]
    assert [member.entity for member in lots.why("1", "sales").over.members if member.failed] == ["j/d2"]
    said = lots.cli("why", "1", "sales", status=1).stdout
    assert "cannot be computed for a member" in said and "the filter cannot be computed for it" in said


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("FILTER (price > 0)", "FILTER (sold > '06/01/2020')", "year first"),
        ("FILTER (price > 0)", "FILTER (sold > '20-06-01')", "short year"),
        ("FILTER (price > 0)", "FILTER (sold > 2020-06-01)", "in quotes"),
        ('over = "sale.zone", ', "", 'Add `over = "parcel.zone"` or `over = "sale.zone"`'),
        ('"sale.zone"', '"sale.parcel"', 'Write `over = "sale.zone"`'),
        ('"zone.max_height"', '"district.max_height"', "Write zone.max_height"),
        ('"zone.max_height"', '"sale.price"', 'over = "sale.parcel"'),
        ('parcel = "lot", ', "", "no source states sale.parcel"),
        ('kind = "sale"\n', "", 'kind = "sale"'),
    ],
)
def test_a_common_mistake_gets_the_advice_that_mends_it(town, old, new, said):
    town.write("muniment.toml", PROJECT.replace(old, new))
    with pytest.raises(InputError, match=said):
        town.build()
