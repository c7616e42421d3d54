import pytest

from muniment import InputError


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("jurisdiction", "jurisdicton", 'sources.roll: unknown key "jurisdicton". Did you mean "jurisdiction"'),
        ("[fields]", "stor = 1\n[fields]", 'Did you mean "store"'),
        ('zone = "text"', 'zone = "txt"', 'fields.zone: unknown type "txt". Did you mean "text"'),
        ('zone = "zone"', 'zone = { form = "zone" }', 'Did you mean "from"'),
        ('zone = "zone"', 'zone = { from = "zone", lookup = { tabel = "a" } }', 'Did you mean "table"'),
        ('zone = "zone"', 'zones = "zone"', r"not declared under \[fields\]. Did you mean"),
        ('zone = "zone"', 'zone = "zonng"', 'has no column "zonng". Did you mean "zone"'),
        ('zone = "zone"', 'zone = "AREA "', 'could mean "Area" or "area"'),
        ('zone = "zone"', 'zone = { from = "zone", sql = "zone" }', "exactly one"),
        ('key = "id"', 'key = "ids"', 'roll.csv has no column "ids". Did you mean "id"'),
        ('key = "id"', "", "which entity"),
        ('key = "id"', "key = 5", "Expected"),
        ('key = "id"', 'key = "id', "line 6"),
        ('key = "id"', 'key = "id"\nwhere = "zone"', "not a condition"),
        ('key = "id"', 'key = "id"\nencoding = "nope"', "unknown encoding"),
        ('path = "roll.csv"', 'path = "gone.csv"', "there is no file gone.csv"),
        ('path = "roll.csv"', 'path = "."', "not a regular file"),
        ('path = "roll.csv"', 'releases = { soon = "roll.csv" }', "2024-03-14"),
        ('zone = "text"', 'zone = { type = "text", prefer = ["rol"] }', 'Did you mean "roll"'),
        ('zone = "text"', 'zone = "text"\nzone_token = "text"', "two columns of this name"),
        ('zone = "text"', 'zone = "text"\na = { type = "text", derive = "a" }', "derived from each other"),
        ('zone = "text"', 'zone = { type = "decimal", unit = "furlongs of wool" }', "not a unit"),
    ],
)
def test_mistakes_are_named_with_their_place_and_a_next_step(town, old, new, message):
    town.roll("id,zone,Area,area\n1,R1,1,2\n").edit(old, new)
    with pytest.raises(InputError, match=message) as raised:
        town.build()
    assert raised.value.advice


def test_a_project_file_saved_on_windows(town):
    town.roll("id,zone\n1,R1\n", name="data/roll.csv").edit('"data/roll.csv"', r"'data\roll.csv'")
    town.write("muniment.toml", (town.folder / "muniment.toml").read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    town.build()
    assert town.column("zone") == {"1": "R1"}


def test_add_makes_a_project_and_then_extends_it(town):
    town.write("Tax Roll.csv", 'Parcel ID,2024 Value,entity,ZoneCode,"it\'s ""x""",a,a\n007,5,e,R1,x,1,2\n')
    town.cli("add", "Tax Roll.csv", "--key", "parcel id", "--jurisdiction", "j")
    names = ["parcel_id", "column_2024_value", "column_entity", "zone_code", "it_s_x", "a_1", "a_2"]
    assert list(town.show("007").fields) == names
    town.edit("[fields]", "# mine\n[fields]")
    town.write("other.csv", "pin,zone code\n007,C2\n")
    town.cli("add", "other.csv", "--key", "pin", "--jurisdiction", "j", "--published", "2024-03-14")
    assert [claim.value for claim in town.why("007", "zone_code").competing] == ["C2"]
    assert "# mine" in (town.folder / "muniment.toml").read_text()
    assert "already has it" in town.cli("add", "other.csv", "--key", "pin", "--jurisdiction", "j", status=2).stderr


@pytest.mark.parametrize("content", ["pin,zone\n1,R1\n", "id,zone\n"])
def test_a_failed_add_writes_no_project_file(town, content):
    town.write("roll.csv", content)
    town.cli("add", "roll.csv", "--key", "id", "--jurisdiction", "j", status=2)
    assert not (town.folder / "muniment.toml").exists()


def test_an_added_file_can_be_given_its_date_later(town):
    town.roll("id,zone\n1,R1\n").build()
    token = town.why("1", "zone").token
    town.edit('path = "roll.csv"', 'releases = { 2024-03-14 = "roll.csv" }')
    assert not town.build().held
    assert (town.why("1", "zone").capture.published, town.why("1", "zone").token) == ("2024-03-14", token)


def test_shortening_retention_takes_a_decision(town):
    town.roll("id,zone\n1,R1\n").edit("[fields]", "retain_years = 7\n[fields]")
    town.build()
    town.edit("= 7", "= 3")
    assert town.json("build", status=3)["held"][0]["source"] == "retain_years"
    town.cli("retain", "--reason", "new policy")
    assert town.json("build")["run"] is None


@pytest.mark.parametrize("dates", [([], []), (["--published", "2024-01-15"], ["--published", "2024-06-15"])])
def test_the_next_release_joins_its_source_and_does_not_lose_to_it(town, dates):
    town.write("jan.csv", "PIN,Zone\n1,I1\n2,R1\n")
    town.write("june.csv", "PIN,Zone,Note\n1,MX,\n2,R1,\n")
    town.cli("add", "jan.csv", "--key", "PIN", "--jurisdiction", "oak", *dates[0])
    before, kept = (town.folder / "muniment.toml").read_text(), town.why("2", "zone").token
    for more, said in (
        (["--key", "PIN", "--jurisdiction", "oak"], "--name jan"),
        (["--key", "PIN", "--jurisdiction", "Oak"], 'is elsewhere "oak"'),
        (["--key", "Zone", "--name", "jan"], "another `key`"),
        (["--name", "Jan"], 'a source "jan"'),
        ([], "--name jan"),
    ):
        assert said in town.cli("add", "june.csv", *more, *dates[1], status=2).stderr
    assert (town.folder / "muniment.toml").read_text() == before
    town.cli("add", "june.csv", "--name", "jan", *dates[1])
    assert (town.why("1", "zone").value, town.why("2", "zone").token, town.build().run) == ("MX", kept, None)
    refused = town.cli("add", "june.csv", "--name", "jan", "--published", "2025-01-01", status=2).stderr
    assert ("already the release of 2024-06-15" if dates[0] else "are not dated") in refused


def test_show_tells_a_value_that_an_edit_removed_as_why_does(town):
    town.roll("id,zone\n1,R1\n2,R2\n").build()
    town.edit('key = "id"', "key = 'id'\nwhere = \"id = '2'\"")
    town.build()
    assert town.show("1").fields["zone"].reason == town.why("1", "zone").reason == "vanished"
