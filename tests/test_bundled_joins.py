"""Bundles and PROV of followed values and aggregates. What must stay out of them has a marker, `zz…`."""

import json
import random
import re
import shutil
import zipfile

import pyarrow as pa
import pytest
from bundles import outsider, problems, reseal
from conftest import Town

from muniment import InputError
from muniment.bundle import verify
from muniment.model.canonical import canonical
from muniment.rules.aggregates import aggregate
from muniment.support.columns import texts

PROJECT = """
kind = "parcel"

[fields]
zone = { type = "text", refers = "district" }
address = "text"
remark = "text"
max_height = { type = "decimal", unit = "m", derive = "zone.max_height" }
sales = { type = "integer", over = "sale.parcel", derive = "count(*)" }
last_buyer = { type = "text", over = "sale.parcel", derive = "arg_max(buyer, price)" }
to_bo = { type = "integer", over = "sale.parcel", derive = "count(*) FILTER (is_bo)" }
first_price = { type = "decimal", unit = "USD", over = "sale.parcel", derive = "arg_min(price, is_paid)" }
usual = { type = "decimal", unit = "USD", derive = "zone.median_price" }

[kinds.sale.fields]
parcel = { type = "text", refers = "parcel" }
zone = { type = "text", refers = "district", derive = "parcel.zone" }
price = { type = "decimal", unit = "USD" }
buyer = { type = "text", personal = true }
is_bo = { type = "boolean", derive = "length(buyer) = 4" }
is_paid = { type = "boolean", derive = "price > 0" }
agent = "text"

[kinds.district.fields]
max_height = { type = "decimal", unit = "ft" }
median_price = { type = "decimal", unit = "USD", over = "sale.zone", derive = "median(price) FILTER (price > 0)" }

[kinds.listing.fields]
parcel = { type = "text", refers = "parcel" }
max_height = { type = "decimal", unit = "m", derive = "parcel.max_height" }

[sources.roll]
path = "roll.csv"
jurisdiction = "j"
key = "LOT"
fields = { zone = "ZONE", address = "SITUS", remark = "REMARK" }

[sources.sales]
kind = "sale"
path = "roll.csv"
jurisdiction = "j"
slots = [1, 2]
key = "DEED_{slot}"
fields = { parcel = "LOT", price = "PRICE_{slot}", buyer = "BUYER_{slot}", agent = "AGENT_{slot}" }

[sources.bylaw]
kind = "district"
path = "districts.csv"
jurisdiction = "j"
key = "code"
fields.max_height = "feet"

[sources.handbook]
kind = "district"
path = "handbook.csv"
jurisdiction = "j"
key = "code"
fields.max_height = "feet"

[sources.listings]
kind = "listing"
path = "listings.csv"
jurisdiction = "j"
key = "mls"
fields.parcel = { address = "at" }
"""
ROLL = """\
LOT,ZONE,SITUS,REMARK,DEED_1,PRICE_1,BUYER_1,AGENT_1,DEED_2,PRICE_2,BUYER_2,AGENT_2
1,R1,1 Mill Street,zzremark,d1,1000.10,zzann,zzagent,d2,3000,zzbo,zzagent
2,R1,2 Mill Street,zzremark,d3,0,zzcy,zzagent,d4,2500,zzdi,zzagent
3,C1,3 Mill Street,zzremark,zzdeed,9000,zzed,zzagent,,,,
4,R1,4 Mill Street,zzremark,,,,,,,,
"""


def built(folder):
    town = Town(folder, actor="tester")
    town.write("muniment.toml", PROJECT)
    town.write("roll.csv", ROLL)
    town.write("districts.csv", "code,feet\nR1,35\nC1,50\n")
    town.write("handbook.csv", "code,feet\nR1,40\n")
    town.write("listings.csv", "mls,at\nL1,2 Mill St\n")
    town.build()
    return town


@pytest.fixture(scope="module")
def lots(tmp_path_factory):
    """Shared, so no test may change what it says."""
    return built(tmp_path_factory.mktemp("lots"))


class Bag:
    """A bundle that Muniment has verified, unpacked."""

    def __init__(self, town, *subject, **options):
        self.result = town.bundle(*subject, file=town.folder / "b.zip", **options)
        self.verified = town.verify_bundle(town.folder / "b.zip")
        assert self.verified.ok, self.verified
        self.folder = town.folder / "bag"
        shutil.rmtree(self.folder, ignore_errors=True)
        with zipfile.ZipFile(town.folder / "b.zip") as archive:
            archive.extractall(self.folder)
            everything = " ".join(archive.read(name).decode() for name in archive.namelist())
        self.markers = set(re.findall("zz[a-z]+", re.sub("[A-Za-z0-9+/]{40,}", " ", everything)))
        self.report = " ".join(re.sub("<[^>]+>", "", (self.folder / "report.html").read_text()).split())
        self.script = verify.Bundle(self.folder)
        self.script.check()


def test_an_aggregate_shows_only_the_cells_that_it_rests_on_under_their_first_seals(lots):
    bag = Bag(lots, "R1", "median_price")
    assert bag.markers == set() and "Mill Street" not in bag.report
    assert not bag.script.unchecked and {seal.run for seal in bag.script.seals.values()} == {1}
    assert [(item.source, item.columns, item.count) for item in bag.result.contents] == [
        ("sales", ["DEED_1", "LOT", "PRICE_1"], 2),
        ("sales", ["DEED_2", "LOT", "PRICE_2"], 2),
        ("roll", ["LOT", "ZONE"], 2),
    ]
    assert "Median price of district R1: 2,500 USD" in bag.report and "d3not counted" in bag.report
    assert "calculated over 3 of 4 sales" in bag.report and "is R1 on the day asked about" in bag.report
    assert "cannot show that no other sale" in bag.report and "no other member" in str(bag.verified.not_proven)
    said = outsider(bag.folder, "--with", lots.folder / "roll.csv")
    assert "median_price of j/R1: 2,500 USD" in said and "no other member" in said and "Cells read again: 10" in said


def test_a_followed_value_shows_its_path_and_who_disputes_a_step(lots):
    bag = Bag(lots, "L1", "max_height")
    assert not bag.markers - {"zzremark"}
    assert "It takes 35 ft for the max height of district R1, against 40 ft (handbook, line 2)" in bag.report
    assert "matched those two by address" in bag.report
    assert list(bag.script.unchecked) == ["that each address meets that of the parcel which it is given"]


def test_a_count_of_nothing_a_whole_entity_and_one_slot(lots):
    assert "knows of no sale of parcel 4." in Bag(lots, "4", "sales").report
    sale = Bag(lots, "d2")
    assert sale.result.values_left_out == ["buyer", "is_bo"] and sale.markers <= {"zzagent", "zzremark"}
    buyer = Bag(lots.of_kind("sale"), "d2", "buyer")
    assert buyer.markers - {"zzagent"} == {"zzbo"} and "{slot}" not in buyer.report
    assert [item.columns for item in buyer.result.contents if item.personal] == [["BUYER_2"]]
    [whole] = lots.bundle("1", "sales", whole_files=True, plan=True).discloses
    assert (whole.file, whole.other_records) == ("roll.csv", 3)


def test_the_last_buyer_is_proven_without_the_one_before(lots):
    bag = Bag(lots, "1", "last_buyer")
    assert bag.markers == {"zzbo"} and "left out" in bag.report and not bag.script.unchecked
    assert lots.why("d1", "buyer").token not in (bag.folder / "data/claims.jsonl").read_text()


def test_a_delivery_is_proven_without_the_personal_cells_that_it_did_not_deliver(lots):
    run = lots.export(lots.folder / "out.csv", fields=["zone", "to_bo", "last_buyer"]).delivery
    bag = Bag(lots, delivery=run)
    assert bag.result.values_left_out == ["to_bo"] and "This report leaves out to_bo." in bag.report
    assert bag.markers - {"zzdeed", "zzremark"} == {"zzbo", "zzdi", "zzed"}
    assert "to_bo" not in (bag.folder / "data/delivered.csv").read_text()
    assert any(item["personal"] for item in lots.json("bundle", "--delivery", run, "to_bo", "--plan")["contents"])
    with pytest.raises(InputError, match="no field of that delivery"):
        lots.bundle(field="sales", delivery=run, plan=True)
    with pytest.raises(InputError, match="name its field: to_bo"):
        lots.bundle(delivery=lots.export(lots.folder / "out.csv", fields=["to_bo"]).delivery, plan=True)


def test_a_tie_is_told(lots):
    assert "2 sales share that is paid. Only the order of their ids" in Bag(lots, "1", "first_price").report
    assert "2 of them tie" in lots.cli("why", "1", "first_price").stdout and not lots.why("2", "first_price").over.tied


def test_a_delivery_states_a_followed_aggregate_once(lots):
    bag = Bag(lots, delivery=lots.export(lots.folder / "out.csv", fields=["usual"]).delivery)
    assert (bag.folder / "data/claims.jsonl").read_text().count('"members"') == 2
    sales = lots.of_kind("sale").export(lots.folder / "out.csv", fields=["zone"]).delivery
    assert Bag(lots, delivery=sales).result.values == 5


def _drop(median, others):
    del median["members"][0]


def _change(median, others):
    median["members"][0][2] = median["members"][1][2]


def _blank(median, others):
    median["members"][2][2] = ""


def _repeat(median, others):
    median["members"].append(median["members"][-1])


def _add(median, others):
    median["members"] += others


@pytest.mark.parametrize(
    ("alter", "problem"),
    [
        (_drop, 'its rule gives another number, "2750"'),
        (_change, "that is not the price of d1"),
        (_blank, "it is not the token of median_price"),
        (_repeat, "it has a member twice"),
        (_add, "the zone of its member zzdeed is not R1"),
    ],
)
def test_not_even_the_keys_holder_can_alter_the_members(lots, tmp_path, both_medians, alter, problem):
    folder = shutil.copytree(both_medians, tmp_path / "bag")
    commercial, residential = map(json.loads, (folder / "data/claims.jsonl").read_text().splitlines())
    alter(residential["claims"][-1], commercial["claims"][-1]["members"])
    residential["claims"][:0] = commercial["claims"]
    (folder / "data/claims.jsonl").write_text(f"{json.dumps(commercial)}\n{json.dumps(residential)}\n")
    reseal(folder)
    assert problem in problems(folder)


@pytest.fixture(scope="module")
def both_medians(lots):
    run = lots.of_kind("district").export(lots.folder / "out.csv", fields=["median_price"]).delivery
    return shutil.copytree(Bag(lots, delivery=run).folder, lots.folder / "medians")


def test_prov_leads_through_the_members_and_keeps_kinds_apart(lots):
    lots.export_prov(lots.folder / "graph.json", "R1", fields=["median_price"])
    text = (lots.folder / "graph.json").read_text()
    graph, median = json.loads(text), lots.why("R1", "median_price")
    edges = graph["wasDerivedFrom"].values()
    used = {edge["prov:usedEntity"] for edge in edges if edge["prov:generatedEntity"] == median.token}
    assert used == {token for member in median.over.members for token in member.tokens.values()}
    assert {"store:entity/j/1", "store:kind/sale/j/d1", "store:kind/district/j/R1"} <= graph["entity"].keys()
    assert "PRICE_2 = 3000" in text and "zz" not in text


def test_corrections_merges_and_splits_among_the_members(tmp_path):
    town = built(tmp_path)
    old = town.why("2", "sales").token
    rows = """\
        entity,field,value,expected,reason
        d4,price,2600,2500,A slip
        d1,price,900,1000.1,
        zzdeed,price,1,9000,zzown
        """
    town.correct_table(town.write("fixes.csv", rows), reason="The audit")
    assert [town.why(deed, "price").decisions[0].reason for deed in ("d4", "d1")] == ["A slip", "The audit"]
    town.merge("2", "4", reason="One lot")
    bag = Bag(town, "R1", "median_price")
    assert bag.markers == set() and "2,600 USD" in bag.report and "A slip" in bag.report
    assert "The audit" not in "".join(path.read_text() for path in Bag(town, "d4", "price").folder.rglob("*.*"))
    assert "A count of the 2 sales of parcel 4." in Bag(town, "4", "sales").report
    assert "Not the value in use" in Bag(town, old).report
    town.split("1", ["1A", "1B"], reason="zzdivided", effective="2020-01-01")
    bag = Bag(town, "R1", "median_price")
    assert bag.markers == set() and "the 2 sales of district R1" in bag.report


CALLS = [
    "count(*)",
    "count(a)",
    "count(DISTINCT t)",
    "sum(a)",
    "mean(a)",
    "avg(n)",
    "median(a)",
    "quantile_cont(n, 0.3)",
    "quantile_disc(a, 0.75)",
    "min(a)",
    "max(n)",
    "arg_max(a, d)",
    "arg_min(n, t COLLATE C)",
]
FILTERS = [
    "",
    "a > 0",
    "t = 'It''s' OR n <= -2",
    "NOT (b AND d >= '2020-01-02')",
    "t NOT IN ('A', 'a') AND a IS NOT NULL",
    "d < DATE '2020-01-03' or t in ('A')",
    "n <> 1 AND b = false OR n IS NULL",
]


def test_the_script_makes_of_random_members_what_muniment_does(town):
    rng = random.Random(1)
    fields = []
    for number, call in enumerate(CALLS * 2):
        where = FILTERS[number % len(FILTERS)]
        derive = f"{call} FILTER ({where})" if where else call
        setting = rng.choice(['"decimal"', '"decimal", places = 1', '"integer"' if "mean" in call else '"decimal"'])
        fields.append(f'f{number} = {{ type = {setting}, over = "m.of", derive = "{derive}" }}')
    fields.append('[kinds.m.fields]\nof = { type = "text", refers = "lot" }')
    fields.append('a = "decimal"\nn = "integer"\nt = "text"\nd = "date"\nb = "boolean"')
    town.roll("id,zone\n1,R1\n", "\n".join(['zone = "text"', *fields])).edit("[fields]", 'kind = "lot"\n[fields]')
    town.build()
    view = town._workspace.view()
    choices = {
        "a": ["", "0", "-7.25", "0.001", "10", "9.5", "123456789.123"],
        "n": ["", "-2", "1", "3", "10"],
        "t": ["", "A", "a", "It's", "é"],
        "d": ["", "2020-01-01", "2020-01-02", "2020-01-03"],
        "b": ["", "true", "false"],
    }
    owners = sorted(rng.randrange(30) for _ in range(150))
    values = {name: [rng.choice(own) for _ in owners] for name, own in choices.items()}
    for mapping in filter(None, (field.across for field in view.fields.values())):
        columns = {name: texts(column) for name, column in values.items()}
        expected = aggregate(view.blobs, mapping, pa.array(owners), 31, columns).cells.values.to_pylist()
        rule, read = json.loads(canonical(mapping.rule)), [item.field for item in mapping.rule.over.inputs]
        for owner, value in enumerate(expected):
            rows = [row for row, own in enumerate(owners) if own == owner]
            members = [{name: values[name][row] for name in read if values[name][row]} for row in rows]
            assert verify.aggregated(rule, members).value == value, (rule, members)


@pytest.mark.parametrize("where", ["a BETWEEN 1 AND 2", "a / 3 > 1", "t LIKE 'A%'", "t > 1", "a < 1 < 2", "len(t) = 1"])
def test_a_filter_that_python_could_read_otherwise_is_not_checked(where):
    inputs = [{"field": "a", "type": "decimal"}, {"field": "t", "type": "text"}]
    rule = {"type": "integer", "over": {"function": "count", "inputs": inputs, "where": where}}
    with pytest.raises(verify.UnreadError):
        verify.aggregated(rule, [{"a": "1", "t": "A"}])
