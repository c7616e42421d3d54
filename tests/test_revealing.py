"""Values that are not marked personal, but would give a personal cell away. Each secret has a marker of its own."""

import re
import zipfile

import pytest
from conftest import Town
from starlette.testclient import TestClient

from muniment import InputError
from muniment.web import explorer

PROJECT = """
[fields]
address = "text"
zone = "text"
zone2 = "text"
owner = { type = "text", personal = true }
mail = { type = "text", personal = true }
label = "text"
masked = "text"
surname = { type = "text", derive = "split_part(owner, ',', 1)" }
shouted = { type = "text", derive = "upper(owner)", across = true }
flag = { type = "boolean", derive = "owner = 'ZQRULE'", across = true }
share = "integer"
due = "integer"
topic = "text"
shape = "geometry"

[sources.roll]
jurisdiction = "j"
path = "roll.csv"
key = "pin"
link = "https://roll.example/{key}?o={owner}"
[sources.roll.fields]
address = "site"
zone = "zone"
owner = { from = "owner", notes = "ZQNOTE" }
mail = "mail"
label = { sql = "owner || ' at ' || site" }
masked = { sql = "nullif(zone, 'R1')", notes = "harmless" }
shape = { from = "geom", crs = "EPSG:4326" }

[sources.zoning]
jurisdiction = "j"
path = "roll.csv"
key = "pin"
public = true
fields = { zone2 = "zone" }

[sources.deeds]
jurisdiction = "j"
path = "deeds.csv"
key = ["pin", "name"]
entity = "pin"
fields = { owner = { sql = "trim(name)" }, share = "share" }

[sources.bills]
jurisdiction = "j"
path = "bills.csv"
key = "id"
address = { from = "addr", to = "mail" }
fields = { due = "due" }

[sources.calls]
jurisdiction = "j"
path = "calls.csv"
key = "id"
address = { from = "site", to = "address" }
fields = { topic = "topic" }
"""


def written(folder, project=PROJECT):
    town = Town(folder, actor="tester")
    rows = [f'A{n},{n} Elm St,R1,"ZQOWNER{n}, AL",{n} ZQMAIL RD,POINT(-72.2{n} 43.6)' for n in (1, 2, 3)]
    town.write("roll.csv", "\n".join(["pin,site,zone,owner,mail,geom", *rows, ""]))
    town.write("deeds.csv", "pin,name,share\nA1,ZQKEY1,50\nA2,ZQKEY2,25\n")
    town.write("bills.csv", "id,addr,due\n1,1 ZQMAIL ROAD,5\n")
    town.write("calls.csv", "id,site,topic\n1,1 Elm Street,noise\n")
    town.write("muniment.toml", project)
    town.build()
    return town


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    town = written(tmp_path_factory.mktemp("marked"))
    town.cli("correct", "A3", "zone", "R9", "--reason", "ZQREASON")
    town.cli("correct", "A3", "owner", "ZQNEW", "--reason", "ZQOWNREASON")
    town.cli("match", "deeds:A2:ZQKEY2", "A3", "--reason", "ZQMATCH")
    return town


def markers(text):
    return set(re.findall("ZQ[A-Z]{3,}", text))  # a signature in base64 may have a shorter one by chance


def prov(town, file, *options):
    town.cli("export", file, "--format", "prov", "--of", *options)
    return markers(file.read_text())


def bundled(town, file, *arguments):
    said = town.cli("bundle", *arguments, "-o", file).output
    with zipfile.ZipFile(file) as archive:
        return said, markers(" ".join(archive.read(name).decode(errors="replace") for name in archive.namelist()))


def test_prov_has_no_personal_cell_reason_or_key_unless_the_value_is_named(marked, tmp_path):
    assert prov(marked, tmp_path / "a.json", "A1") == set()
    assert prov(marked, tmp_path / "b.json", "A3") == set()
    assert prov(marked, tmp_path / "c.json", "A3", "--field", "zone") == set()
    assert prov(marked, tmp_path / "d.json", "A1", "--field", "label") == {"ZQOWNER"}
    assert {"ZQNEW", "ZQOWNREASON"} <= prov(marked, tmp_path / "e.json", "A3", "--field", "owner")


def test_a_bundle_of_an_entity_leaves_out_what_rests_on_personal_cells_and_says_so(marked, tmp_path):
    said, found = bundled(marked, tmp_path / "a.zip", "A1")
    assert found == set()
    assert "personal cells: owner, mail, label, surname, shouted, flag, share, due." in said
    assert bundled(marked, tmp_path / "b.zip", "A1", "zone", "label")[1] == {"ZQOWNER"}
    assert marked.bundle("A1", plan=True, whole_files=True).values_left_out == []


def test_a_public_file_is_not_enclosed_if_another_source_reads_personal_cells_from_it(marked):
    assert marked.bundle("A1", "zone2", plan=True).discloses == []


def test_the_shared_explorer_withholds_an_address_that_met_a_personal_one(marked):
    shared = TestClient(explorer(marked), base_url="http://localhost")
    whole = TestClient(explorer(marked, show_everything_to="anyone"), base_url="http://localhost")
    for url in ("/v/due/j/A1", f"/t/{marked.why('A1', 'due').token}"):
        assert "ZQMAIL" in whole.get(url).text
        page = shared.get(url)
        assert page.status_code == 200 and markers(page.text) == set()


def test_a_shared_bundle_is_not_stopped_by_a_link_and_names_what_it_lacks(marked):
    shared = TestClient(explorer(marked), base_url="http://localhost")
    assert re.search("These values are left out.*Owner", shared.get("/bundle?subject=A1").text)
    assert shared.get("/api/bundle?subject=A1&field=zone").status_code == 200


def test_a_record_that_was_met_by_address_has_its_link(marked):
    _, met = marked.why("A1", "topic").match.claims
    assert met.link == "https://roll.example/A1?o=ZQOWNER1%2C%20AL"


def test_a_value_that_a_rule_blanked_is_not_said_to_have_been_left_blank(marked):
    assert "the rule gave no value" in marked.cli("why", "A1", "masked", status=1).output
    page = TestClient(explorer(marked), base_url="http://localhost").get("/v/masked/j/A1").text
    assert "The rule gave no value" in page and "left blank" not in page


def test_a_new_mark_must_be_built_and_then_takes_what_reveals_it_out_of_tiles(tmp_path):
    town = written(tmp_path / "town", PROJECT.replace(", personal = true", ""))
    town.cli("correct", "A3", "zone", "R9", "--reason", "ZQREASON")
    assert "ZQREASON" in prov(town, tmp_path / "a.json", "A3", "--field", "zone")
    assert town.bundle("A1", "zone2", plan=True).discloses
    town.cli("tiles", "build", "lots", "--zoom", "12", *(f"--field={name}" for name in ("zone", "surname", "flag")))

    town.write("muniment.toml", PROJECT)
    for command in (["tiles", "build", "lots"], ["bundle", "A1", "--plan"]):
        assert "has not been built" in town.cli(*command, status=InputError.exit_status).output
    town.build()
    built = town.json("tiles", "build", "lots")
    assert (built["fields"], built["left_out"]) == (["zone", "flag"], ["surname"])
    shared = TestClient(explorer(town), base_url="http://localhost")
    assert "lots" in shared.get("/map").text


def test_a_published_schema_has_no_notes_of_a_personal_rule(marked, db):
    marked.publish(db.dsn, table="lots", fields=["zone"])
    assert db("SELECT DISTINCT notes FROM source_field_map WHERE notes IS NOT NULL") == [("harmless",)]


def test_no_row_has_a_workers_query_beyond_the_id_even_where_nothing_is_marked(town, db):
    own = []
    with town.run() as run:
        source = run.source("county", jurisdiction="j", fields={"zone": "ZONE"})
        for pin, query in (("1", "?who=ZQQUERY"), ("2", "?pass=ZQPASS&pin=2"), ("3", "#ZQFRAGMENT")):
            page = source.capture(f"PIN,ZONE,NAME\n{pin},R1,Al\n".encode(), url=f"https://c.example/lots.csv{query}")
            record = page.record(pin, {"ZONE": "R1"}, line=2)
            record.stamp("zone", "R1")
            own.append(record.source_url)
    town.publish(db.dsn, "lots")
    assert own == [f"https://c.example/lots.csv{query}" for query in ("", "?pin=2", "")]
    assert [url for (url,) in db("SELECT source_url FROM lots ORDER BY entity")] == own
    assert [prov(town, town.folder / "graph.json", pin) for pin in "123"] == [set()] * 3


def test_a_personal_key_goes_into_a_bundle_only_with_its_field(marked):
    with pytest.raises(InputError, match="The keys of deeds hold a personal cell"):
        marked.bundle("A1", "share", plan=True)
    assert marked.bundle("A1", ["share", "owner"], plan=True).values == 2
