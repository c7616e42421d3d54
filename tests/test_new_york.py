"""Real data: three New York City agencies on the same lots."""

import csv
import shutil

import pytest
from conftest import Town
from samples import delimited

LOT = "1000970006"


def copy_of(shared, folder):
    folder.mkdir()
    for path in (shared / "data/nyc").iterdir():
        shutil.copyfile(path, folder / path.name)
    town = Town(folder)
    town.cli("build")
    return town


@pytest.fixture
def city(shared, tmp_path):
    return copy_of(shared, tmp_path / "nyc")


def test_it_builds_explains_and_proves(city, shared, tmp_path):
    counts = city.json("sql", "SELECT count(*) AS lots, count(zoning) AS zoned FROM entities")["rows"]
    assert counts == [{"lots": 46_639, "zoned": 727}]
    assert (
        city.sql("FROM claims WHERE field = 'district_type' QUALIFY count(*) OVER (PARTITION BY entity) > 1").num_rows
        == 0
    )
    year = city.json("why", LOT, "year_built")
    assert [
        (c["value"], c["source"], c["capture"]["name"], c["locator"].get("line") or c["locator"]["row"])
        for c in (year, *year["competing"])
    ] == [
        ("1819", "corrections", "corrections.csv", 63),
        ("1900", "pluto", "pluto_15v1.csv", 681),
        ("1900", "sales", "sales_2024.xlsx", 9489),
    ]
    fields = city.show(LOT).fields
    names = "zoning", "district_type", "lot_area", "improvement_value", "price_per_m2"
    assert [fields[name].value for name in names] == [
        "C6-2A",
        "General Central Commercial",
        "118.08",
        "43650",
        "5686.91",
    ]
    assert [(item.field, item.locator["row"]) for item in fields["price_per_m2"].inputs] == [
        ("building_area", 9489),
        ("price", 9489),
    ]
    for path in city.folder.iterdir():
        if path.is_file() and path.name != "muniment.toml":
            path.unlink()
    city.cli("verify")
    city.cli("replay", "--all")
    city.export(tmp_path / "one.csv")
    copy_of(shared, tmp_path / "elsewhere").export(tmp_path / "two.csv")
    assert (tmp_path / "one.csv").read_bytes() == (tmp_path / "two.csv").read_bytes()
    assert city.audit(tmp_path / "two.csv").lineage_completeness == 1


def test_a_newer_zoning_table_is_a_repair(city):
    city.edit("districts_2023", "districts_2026")
    city.build()
    diff = city.diff()
    moved = [change for change in diff.changes if change.kind == "value"]
    assert [(c.field, c.before.value, c.after.value) for c in moved] == [("max_residential_far", None, "0")] * 13
    assert diff.by_cause.keys() == {"rule"}
    assert city.why(moved[0].entity, "max_residential_far", known_at=1).reason == "blank"


def test_a_rezoning_is_the_sources_doing_in_either_order_of_loading(shared, tmp_path):
    with (shared / "data/nyc/zoning_changes_2019.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    releases = {"2019-01-01": "zd1prev", "2019-02-01": "zoningdistrict1"}

    def load(name, days):
        town = Town(tmp_path / name).roll(b"")
        town.edit('path = "roll.csv"', "# releases")
        for day in days:
            town.write(f"{day}.csv", delimited([["id", "zone"], *([row["bbl"], row[releases[day]]] for row in rows)]))
            town.edit("# releases", f'# releases\nreleases.{day} = "{day}.csv"')
            town.cli("build")
        return town

    town = load("forward", releases)
    diff, before, after = town.diff(), town.tokens("zone", known_at=1), town.tokens("zone")
    assert (diff.by_cause, diff.values, diff.tokens_only) == ({"source": 555}, 555, 0)
    assert sum(before[lot] == after[lot] for lot in after) == len(after) - 555
    assert load("backward", reversed(releases)).sql("FROM entities").equals(town.sql("FROM entities"))
