"""A bundle discloses what it proves. All else that was published or typed has a marker, `zz…`, which must stay out."""

import json
import re
from textwrap import dedent

import pytest
import samples
import shapely
from bundles import both_pass, outsider, unpacked
from standin import Dataset, Layer

from muniment.model.decisions.corrections import measure_act

HEADER = ["id", "zone", "owner", "phone", "remarks"]
ROWS = [
    ["zzbefore", "zzzone1", "zzowner1", "zzphone1", "zzremark1"],
    ["2", "R2", "zzowner", "zzphone", "zzremark"],
    ["zzafter", "zzzone3", "zzowner3", "zzphone3", "zzremark3"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
COLUMNS = {name: [record[name] for record in RECORDS] for name in HEADER}
FIELDS = """
zone = "text"
owner = { type = "text", personal = true }
phone = { type = "text", personal = true }
"""
MAPPING = 'zone = { from = "zone", notes = "zznote" }\nowner = "owner"\nphone = "phone"'
WHERE = "where = \"remarks <> 'zzfiltered'\"\nlink = 'https://roll.example/{remarks}'\n"
LINES = ["".join(cell.ljust(10) for cell in row) for row in ROWS]
SPANS = ", ".join(f"{name} = [{10 * n + 1}, {10 * n + 10}]" for n, name in enumerate(HEADER))
FILES = {
    "roll.csv": (lambda: samples.delimited([HEADER, *ROWS]), ""),
    "roll.xlsx": (lambda: samples.xlsx(roll=[HEADER, *ROWS]), ""),
    "roll.json": (lambda: json.dumps({"by": "zzclerk", "rows": RECORDS}).encode(), ""),
    "roll.jsonl": (lambda: "".join(json.dumps(record) + "\n" for record in RECORDS).encode(), ""),
    "roll.parquet": (lambda: samples.parquet(COLUMNS), ""),
    "roll.txt": (lambda: "\n".join([*LINES, ""]).encode(), f"layout = {{ {SPANS} }}"),
    "roll.pdf": (
        lambda: samples.pdf([f"Lot {' '.join(row)}" for row in ROWS]),
        f"pattern = 'Lot {' '.join(f'(?P<{name}>[A-Za-z0-9]+)' for name in HEADER)}'",
    ),
    "roll.zip": (
        lambda: samples.zipped({f"{row[0]}.csv": samples.delimited([HEADER, row]) for row in ROWS}),
        "",
    ),
}


def markers(folder):
    """In the names and the contents of a bundle's files. A key in base 64 may have two z's by chance."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    text = " ".join(f"{path.name} {path.read_bytes().decode('latin-1')}" for path in files)
    return set(re.findall("zz[a-z]+[0-9]?", re.sub("[A-Za-z0-9+/]{40,}", " ", text)))


def assert_discreet(town, entity="2"):
    result, folder, _ = both_pass(town, entity, "zone")
    assert markers(folder) == set() and not result["discloses"]
    assert "data:image" not in (folder / "report.html").read_text()
    result, folder = unpacked(town, entity, "owner")
    assert markers(folder) == {"zzowner"} and [item["columns"] for item in result["contents"] if item["personal"]]


@pytest.mark.parametrize("name", FILES)
def test_a_file_of_any_format(town, name):
    content, settings = FILES[name]
    town.roll(content(), FIELDS, MAPPING, WHERE + settings, name).build()
    assert_discreet(town)
    assert town.verify_bundle(town.folder / "b.zip", published=[town.folder / name]).ok


@pytest.mark.parametrize("name", ["roll.shp", "roll.gpkg", "roll.geojson"])
def test_a_layer(town, name):
    town.roll("", FIELDS, MAPPING, WHERE, name)
    (town.folder / name).unlink()
    samples.layer(town.folder / name, [shapely.box(n, 0, n + 1, 1) for n in range(3)], "EPSG:4326", **COLUMNS)
    town.build()
    assert_discreet(town)
    verified = town.verify_bundle(town.folder / "b.zip", published=list(town.folder.glob("roll.*")))
    assert verified.ok and "--with" not in str(verified.not_proven)


def test_a_folder_whose_files_are_named_after_people(town):
    town.roll("", FIELDS, MAPPING).edit('"roll.csv"', '"deeds"')
    for row in ROWS:
        town.write(f"deeds/{row[0]}.csv", samples.delimited([HEADER, row]))
    town.build()
    assert_discreet(town)
    assert "Cells read again: 1" in outsider(town.folder / "bag", "--with", town.folder / "deeds/2.csv")


@pytest.mark.parametrize("kind", ["arcgis", "socrata"])
def test_a_service(town, server, kind):
    path = "/FeatureServer/0" if kind == "arcgis" else "/resource/abcd-1234.json"
    server.routes.update({path: Layer(RECORDS, cap=2)} if kind == "arcgis" else {"abcd-1234": Dataset(RECORDS)})
    town.roll("", FIELDS, MAPPING, "page_size = 2\nrequests_per_second = 1000\nfilter = \"remarks <> 'zzfiltered'\"")
    town.edit('path = "roll.csv"', f'{kind} = "{server.url}{path}"')
    town.build()
    assert_discreet(town)
    assert {"zzfiltered", "zzremark"} <= markers(unpacked(town, "2", "zone", "--whole-files")[1])


def test_a_workers_pages_and_its_tables(town):
    town.roll("id,zone\n9,R1\n", FIELDS).build()
    with town.run() as run:
        source = run.source("county", jurisdiction="j", fields={"zone": "zone", "owner": "owner", "phone": "phone"})
        for row, record in zip(ROWS, RECORDS, strict=True):
            url = f"https://county.example/{row[0]}?after=zzbefore"
            stamped = source.capture(samples.delimited([HEADER, row]), url=url).record(row[0], record, line=2)
            for field in ("zone", "owner", "phone"):
                stamped.stamp(field, record[field])
    assert_discreet(town)


def test_a_lookup_and_a_table_of_rates_are_disclosed_by_row(town):
    town.write("codes.csv", "code,name,remarks\nzzcode,zzname,x\nR2,Village,zzremark\n")
    town.write("rates.csv", "date,currency,rate,by\n2024-03-01,EUR,1.0850,zzclerk\n2024-03-01,GBP,1.2777,zzclerk\n")
    town.roll(
        'id,zone,price,day\n2,"=""R2""",100,2024-03-02\n',
        'zone = "text"\nprice = { type = "decimal", unit = "USD" }',
        'zone = { from = "zone", lookup = { table = "codes.csv", match = "code", take = "name" } }\n'
        'price = { from = "price", unit = "EUR", rates = { table = "rates.csv", on = "day" } }',
    ).build()
    result, folder, _ = both_pass(town, "2")
    assert markers(folder) == set() and "1.2777" not in "".join(path.read_text() for path in folder.rglob("*.json*"))
    assert [(item["name"], item["places"]) for item in result["contents"] if item["kind"] == "row"] == [
        ("codes.csv", ["line 3"]),
        ("rates.csv", ["line 2"]),
    ]
    assert town.replay_bundle(folder).reproduced == 2
    assert "has the hash" in outsider(folder, "--with", town.folder / "codes.csv")


def test_a_table_of_corrections_is_disclosed_by_row_and_other_decisions_not_at_all(town):
    town.roll(samples.delimited([HEADER, *ROWS]), FIELDS, MAPPING).build()
    town.correct("2", "zone", "zzundone", reason="zzslip")
    town.revert(2, reason="zzoops")
    town.correct("2", "phone", "zznumber", reason="zzcalled", evidence=town.write("zzcall.txt", "zzcalled"))
    town.hold("2", reason="zzdisputed")
    rows = """\
        entity,field,value,expected,note
        zzafter,zone,zzfixed,zzzone3,zzprivate
        2,zone,C2,R2,zzprivate
        2,owner,zzheir,zzowner,
        """
    town.correct_table(
        town.write("zztable.csv", rows), reason="The board ruled", evidence=town.write("zzminutes.txt", "zzminutes")
    )
    result, folder, _ = both_pass(town, "2", "zone")
    assert markers(folder) == set() and "The board ruled" in (folder / "report.html").read_text()
    assert result["left_out"] == ["the published files", "the table of corrections of run 6", "1 document of run 6"]
    assert [item["places"] for item in result["contents"] if item["kind"] == "correction"] == [["correction 2"]]
    assert "has the hash" in outsider(folder, "--with", town.folder / "zzminutes.txt")
    # Nothing in it can confirm a guess at the other rows: not the table's hash, nor that of what was decided.
    decision = list(town._workspace.view().every_decision())[-1]
    everything = "".join(path.read_text() for path in folder.rglob("*.*"))
    assert decision.evidence[0].address not in everything and decision.salt not in everything
    assert decision.act != measure_act(decision.reason, decision.evidence, decision.corrections, None)

    assert markers(unpacked(town, "2", "phone")[1]) == {"zznumber", "zzcalled", "zzcall", "zzphone"}
    result, folder, _ = both_pass(town, "2", "zone", "--whole-files")
    assert {"zzprivate", "zzminutes"} <= markers(folder) and "zztable.csv" in str(result["contents"])


def test_a_rules_code_is_enclosed_and_the_files_that_it_reads_are_not(town):
    town.write("names.json", '{"R2": "Village", "zzcode": "zzname"}')
    town.write(
        "rule.py",
        "import json\n\ndef name(zone):\n    return json.load(open('names.json'))[zone]\n",
    )
    town.roll("id,zone\n2,R2\n", mapping='zone = { python = "rule.py:name" }').build()
    result, folder = unpacked(town, "2")
    assert markers(folder) == set() and result["left_out"] == ["the published files", "names.json"]
    assert "names.json, which is not enclosed" in town.cli("verify", folder, "--trust", status=3).stdout
    town.cli("verify", folder, "--trust", "--with", town.folder / "names.json")


def test_only_its_own_reply_of_a_geocoder(town, server):
    server.routes["find"] = lambda request: {"x": 1, "y": 2}
    service = f'url = "{server.url}/find?q={{query}}", x = "x", y = "y", requests_per_second = 99'
    town.roll("id,at\n1,zzstreet\n2,Mill\n", 'at = "geometry"', f'at = {{ from = "at", geocode = {{ {service} }} }}')
    town.build()
    result, folder, _ = both_pass(town, "2")
    assert markers(folder) == set() and result["contents"][-1]["kind"] == "reply"


def test_a_delivery_without_its_personal_fields_names_nobody(town):
    town.roll("id,zone,owner,phone,remarks\n1,R1,zzowner,zzphone,zzremark\n2,R2,zzowner,,\n", FIELDS, MAPPING).build()
    run = town.export(town.folder / "out.csv", fields=["zone"]).delivery
    assert markers(both_pass(town, "--delivery", run)[1]) == set()
    run = town.export(town.folder / "out.csv").delivery
    assert town.bundle(delivery=run, plan=True).values_left_out == []
    town.correct("1", "owner", "zzheir", reason="A will")
    run = town.export(town.folder / "out.csv").delivery
    assert town.bundle(delivery=run, plan=True).values_left_out == ["owner"]


def test_a_list_that_holds_a_personal_cell_is_personal_and_no_list_is_an_address(town):
    record = {"id": 1, "zone": "R1", "site": [{"street": "Mill"}], "sales": [{"buyer": "zzbuyer", "price": 5}]}
    fields = 'zone = "text"\naddress = "text"\nsales = "text"\nbuyer = { type = "text", personal = true }'
    mapping = (
        'zone = { from = "zone", null = ["NOT KNOWN"] }\naddress = "site"\nsales = "sales"\nbuyer = "sales.0.buyer"'
    )
    town.roll(json.dumps([record]), fields, mapping, name="roll.json").build()
    result, folder = unpacked(town, "1")
    assert markers(folder) == set() and result["values_left_out"] == ["sales", "buyer"]
    assert [item["name"] for item in result["contents"] if item["kind"] != "record"] == [
        "the 1 text that the rule for zone takes for a blank"
    ]
    assert "NOT KNOWN" not in (folder / "report.html").read_text()
    town.export_prov(town.folder / "graph.json", "1")
    assert "zzbuyer" not in (town.folder / "graph.json").read_text()


def test_a_public_source_is_enclosed_whole_unless_it_has_a_personal_field(town):
    town.roll(samples.delimited([HEADER, *ROWS]), settings="public = true").build()
    result, folder, said = both_pass(town, "2")
    assert "zzafter" in markers(folder) and result["discloses"][0]["other_records"] == 2 and "read again: 1" in said
    town.roll(samples.delimited([HEADER, *ROWS]), FIELDS, MAPPING, "public = true").build()
    assert_discreet(town)


def test_the_plan_the_command_and_the_report_list_the_same_and_a_plan_writes_nothing(demo):
    before = demo.files()
    planned = demo.cli("bundle", "01-014", "year_built", "--plan").stdout
    assert demo.files() == before
    listed = [line.strip() for line in planned.splitlines() if line.startswith("  ")]
    assert "From survey.csv (survey), line 4: parcel, built" in listed
    result, folder = unpacked(demo, "01-014", "year_built")
    assert result["contents"] == demo.json("bundle", "01-014", "year_built", "--plan")["contents"]
    assert all(line.replace("'", "&#39;") in (folder / "report.html").read_text() for line in listed)
    assert "--plan" in demo.cli("bundle", "01-014", status=2).stderr


def test_a_report_says_which_question_it_answers_and_of_which_property(demo):
    def report(*arguments):
        return re.sub(r"<[^>]+>", "", (unpacked(demo, "01-014", "lot_area", *arguments)[1] / "report.html").read_text())

    demo.merge("01-015", "01-014", reason="zzreason")
    today = report()
    assert "What do the records say on" in today and "10 Mill Street" in today
    assert "merged parcel alder-creek/01-015 into 01-014" in today
    assert "1,254.5 m²" in today and "× 4,046.8564224" in today and "(unit: acre)" in today
    assert "What was so on 1 June 2024, by all that is known on" in report("--as-of", "2024-06-01")
    then = report("--known-at", 1)
    assert "What did the record keeper say on" in then and "entry 1 " in then and "merged" not in then
    assert "about 1 June 2024?" in report("--known-at", 1, "--as-of", "2024-06-01")


def test_a_rule_that_masks_other_peoples_names_goes_without_its_text(town):
    town.write("rule.py", "def tidy(owner):\n    return '' if owner == 'zzpython' else owner\n")
    fields = """
        owner = { type = "text", personal = true }
        tidied = "text"
        mended = "text"
        is_known = { type = "boolean", derive = "owner <> 'zzderived'" }
        is_listed = { type = "boolean", derive = "owner <> 'zzacross'", across = true }
        """
    mapping = """
        owner = { from = "owner", null = ["zzjudge"] }
        tidied = { python = "rule.py:tidy" }
        mended = { sql = "replace(owner, 'zzofficer', 'X')" }
        """
    town.roll("id,owner\n2,Ann\n", dedent(fields), dedent(mapping)).build()
    result, folder = unpacked(town, "2", "owner", "tidied", "mended", "is_known", "is_listed")
    assert markers(folder) == set() and "the text of the rule for owner" in result["left_out"]
    assert "the value of mended: its rule is withheld" in outsider(folder, status=3)
    verified = town.verify_bundle(folder, trust=True)
    assert not verified.problems and {one.what for one in verified.unchecked} == {
        "tidied",
        "mended",
        "is_known",
        "is_listed",
    }
    both_pass(town, "2", "owner")
    assert len(markers(unpacked(town, "2", "--whole-files")[1])) == 5


def test_a_python_file_with_a_rule_on_names_stays_out_of_its_other_rules_bundles(town):
    town.write("rule.py", "def band(zone):\n    return zone[0]\n\ndef vip(owner):\n    return owner == 'zzjudge'\n")
    fields = 'owner = { type = "text", personal = true }\nband = "text"\nvip = "boolean"'
    mapping = 'owner = "owner"\nband = { python = "rule.py:band" }\nvip = { python = "rule.py:vip" }'
    town.roll("id,zone,owner\n2,R1,Ann\n", fields, mapping).build()
    result, folder = unpacked(town, "2", "band")
    assert markers(folder) == set() and "the text of the rule for band" in result["left_out"]


def test_a_value_that_a_withheld_rule_made_from_its_cell_does_not_pass_unchecked(town):
    fields, mapping = 'due = { type = "integer", personal = true }', 'due = { from = "due", null = ["zzjudge"] }'
    town.roll('id,due\n2,"1,200"\n', fields, mapping).build()
    _, folder = unpacked(town, "2", "due")
    assert "the value of due: its rule is withheld" in outsider(folder, status=3)
    town.cli("verify", folder, status=3)


def test_the_report_of_an_ended_value_says_so_first_and_quotes_no_reason_for_its_ending(town):
    town.roll("id,zone\n2,R1\n").build()
    town.cli("correct", "2", "zone", "R2", "--reason", "A hearing")
    corrected = town.why("2", "zone").token
    town.cli("revert", "2", "--reason", "zzreverted")
    published = town.why("2", "zone").token
    _, folder = unpacked(town, corrected)
    assert "It is not the value in use" in (folder / "report.html").read_text()
    assert markers(folder) == set()
    town.cli("withdraw", "roll#1", "--reason", "zzwithdrawn")
    assert markers(unpacked(town, published)[1]) == set()


def test_no_bundle_is_made_of_no_value(town):
    town.roll("id,zone\n1,R1\n2,\n").build()
    town.cli("bundle", "2", "zone", "-o", town.folder / "b.zip", status=2)
    assert not (town.folder / "b.zip").exists()


def test_a_file_beside_the_report_is_named_unless_it_is_the_readers_own(town):
    town.roll("id,zone\n2,R1\n").build()
    _, folder = unpacked(town, "2", "zone")
    (folder / "roll.csv").write_bytes((town.folder / "roll.csv").read_bytes())
    assert "roll.csv, which is not signed for" in outsider(folder, status=3)
    assert "PASSED" in outsider(folder, "--with", "roll.csv")
    town.cli("verify", folder, "--against", folder / "roll.csv", status=2)


@pytest.mark.parametrize(("path", "left_out"), [("roll.csv", ["owner", "label"]), ("parks.csv", ["owner"])])
def test_a_personal_column_is_personal_in_every_source_that_reads_its_file(town, path, left_out):
    town.write("parks.csv", "id,zone,owner\n2,R1,The town\n")
    fields = 'owner = { type = "text", personal = true }\nzone = "text"\nlabel = "text"'
    town.roll("id,zone,owner\n2,R1,zzowner\n", fields, 'owner = "owner"')
    again = f"""[sources.again]
        path = "{path}"
        jurisdiction = "j"
        key = "id"
        fields = {{ zone = "zone", label = "owner" }}
        """
    town.edit("[sources.roll.fields]", again + "[sources.roll.fields]")
    town.build()
    result, folder, _ = both_pass(town, "2")
    assert markers(folder) == set() and result["values_left_out"] == left_out
