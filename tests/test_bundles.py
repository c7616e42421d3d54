"""Bundles: what an outsider can check with nothing but Python, and what Muniment adds."""

import ast
import json
import shutil
import sys
import zipfile

import bagit
import pytest
from bundles import both_pass, mend_manifests, outsider, problems, reseal, unpacked
from conftest import ROOT, Town
from standin import Dataset, Layer

from muniment.bundle import verify


def test_a_lot_in_new_york_is_proven_with_nothing_installed(shared, tmp_path):
    town = Town(shutil.copytree(shared / "data/nyc", tmp_path / "nyc"))
    town.build()
    result, folder, said = both_pass(town, "1000970006", "--whole-files")
    assert f"Signed by {town.key_show().key}" in said and "cannot read workbook files" in said
    assert {one["file"]: one["other_records"] > 100 for one in result["discloses"]}["pluto_15v1.csv"]
    assert (folder / "data/evidence/corrections/2020-03-01/corrections.csv").read_bytes() == (
        town.folder / "corrections.csv"
    ).read_bytes()
    assert ' raw 0">1819</span></td>' in (folder / "report.html").read_text()
    assert town.json("replay", town.folder / "b.zip")["reproduced"] == result["claims"]
    both_pass(town, "1000970006")
    assert town.json("replay", town.folder / "b.zip")["reproduced"] == result["claims"]
    bagit.Bag(str(folder)).validate()


def test_the_script_uses_only_the_standard_library_of_an_old_python():
    tree = ast.parse((ROOT / "src/muniment/bundle/verify.py").read_text(), feature_version=(3, 9))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert {
        (getattr(node, "module", None) or node.names[0].name).split(".")[0] for node in imports
    } <= sys.stdlib_module_names


def test_every_file_altered_in_turn_is_named_even_with_the_manifests_mended(example):
    example.correct("01-014", "zoning", "R2", reason="deed", evidence=example.write("deed.txt", "R2"))
    _, folder, _ = both_pass(example, "01-014")
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert len(files) > 20
    for path in files:
        data, name = path.read_bytes(), path.relative_to(folder).as_posix()
        for altered in (data + b"\n", None):
            path.write_bytes(altered) if altered else path.unlink()
            if name not in verify.MANIFESTS:
                mend_manifests(folder)
            assert name in problems(folder)
        path.write_bytes(data)
        mend_manifests(folder)
    (folder / "data/extra.txt").write_text("x")
    assert "FAILED  data/extra.txt" in outsider(folder, status=1)
    assert example.json("verify", folder, status=1)["problems"][0]["what"] == "data/extra.txt"


@pytest.mark.parametrize(
    ("name", "old", "new", "problem"),
    [
        ("report.html", "<b>1874<", "<b>1875<", "it does not begin with what was proven"),
        ("report.html", ">Year built</a>", ">Year sold</a>", "it does not begin with what was proven"),
        ("report.html", "10 Mill", "12 Mill", "it does not begin with what was proven"),
        ("report.html", 'amount">1874<', 'amount">1874 acres<', "which is not what was proven"),
        ("report.html", 'recorded">', 'recorded">1', "which is not what was proven"),
        ("report.html", "<h3>What others", "<style>section{display:none}</style><h3>What others", "it has markup"),
        ("data/claims.jsonl", '"value":"1874"', '"value":"1875"', "its rule gives another number"),
        ("data/claims.jsonl", '"1874"', '"1875"', 'the sealed record does not say "1875" there'),
        ("data/claims.jsonl", "01-014", "01-011", "its record has another key"),
        ("data/evidence/survey/2024-06-30/survey.csv", "1874", "1875", "survey.csv does not have the hash"),
        ("data/ledger/run-1.json", '"build"', '"built"', "run 1 is not in the ledger"),
        ("data/checkpoint.txt", "\n2\n", "\n3\n", "the proof of run 1 is of something else"),
    ],
)
def test_not_even_the_keys_holder_can_seal_a_falsehood(example, name, old, new, problem):
    _, folder = unpacked(example, "01-014", "year_built", "--whole-files")
    text = (folder / name).read_text()
    assert old in text
    (folder / name).write_text(text.replace(old, new))
    reseal(folder)
    assert problem in problems(folder)


def test_a_key_can_be_pinned_and_a_strangers_seal_is_no_pass(example, machine):
    result, folder = unpacked(example, "01-014", "zoning")
    assert "You gave that key" in outsider(folder, "--key", result["key"])
    machine("stranger")
    other = example.key_show().key
    assert "not the key that was given" in outsider(folder, "--key", other, status=1)
    example.cli("verify", example.folder / "b.zip", "--key", other, status=1)
    reseal(folder)
    assert "COULD NOT CHECK" in outsider(folder, status=3)


def test_a_token_that_has_ended_is_still_proven_and_says_so(example):
    token = example.why("01-014", "district").token
    example.edit("Village", "Town", "districts.csv")
    example.build()
    _, folder, said = both_pass(example, token)
    assert "This is no longer the value" in (folder / "report.html").read_text() and "by their rules: 2" in said


def test_a_whole_delivery(example):
    example.merge("01-015", "01-014", reason="one lot")
    run = example.export(example.folder / "out.csv", recipient="First Bank").delivery
    example.correct("01-011", "zoning", "R2", reason="afterwards")
    result, folder, said = both_pass(example, "--delivery", run)
    assert (folder / "data/delivered.csv").read_bytes() == (
        example.folder / "out.csv"
    ).read_bytes() and "out.csv" not in said
    assert result["values"] == (example.folder / "out.csv").read_text().count("lin:")
    (folder / "data/delivered.csv").write_text((example.folder / "out.csv").read_text().replace(",1987,", ",1988,"))
    reseal(folder)
    assert "the delivered row of alder-creek/03-020 is not what is proven" in problems(folder)


@pytest.mark.parametrize("kind", ["arcgis", "socrata"])
def test_whole_files_of_a_service_are_only_the_pages_that_are_needed(town, server, kind):
    rows = [{"id": str(n), "zone": f"ZONE-{n}"} for n in range(6)]
    path = "/FeatureServer/0" if kind == "arcgis" else "/resource/abcd-1234.json"
    server.routes.update({path: Layer(rows, cap=2)} if kind == "arcgis" else {"abcd-1234": Dataset(rows)})
    town.roll("", settings='page_size = 2\nrequests_per_second = 1000\nlicence = "CC0"')
    town.edit('path = "roll.csv"', f'{kind} = "{server.url}{path}"')
    town.build()
    result, folder, said = both_pass(town, "3", "zone", "--whole-files")
    everything = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert [n for n in range(6) if b"ZONE-%d" % n in everything] == [2, 3] and "Cells read again: 1" in said
    assert [(one["other_records"], one["licence"]) for one in result["discloses"]] == [(1, "CC0")]


def test_a_row_is_proven_without_the_pages_that_hold_its_twins(town, server):
    server.routes["abcd-1234"] = Dataset([{"zone": "R1"}] * 3)
    town.roll("", settings="page_size = 1\nrequests_per_second = 1000").edit('key = "id"', "key = []")
    town.edit('path = "roll.csv"', f'socrata = "{server.url}/resource/abcd-1234.json"')
    town.build()
    last = max(town.column("zone"))
    assert last.endswith("-3") and "Cells read again: 1" in both_pass(town, last, "zone", "--whole-files")[2]


def test_python_from_a_bundle_runs_only_when_it_is_trusted(town, monkeypatch):
    town.write("rules.py", "def tidy(zone):\n    return zone.upper()\n")
    town.roll("id,zone\n1,r1\n", mapping='zone = { python = "rules.py:tidy" }').build()
    unpacked(town, "1")
    with monkeypatch.context() as patch:
        patch.delattr("muniment.rules.python_rule.PythonRule.run")
        for command in ("verify", "replay"):
            assert "--trust" in town.cli(command, town.folder / "b.zip", status=3).stdout
    assert town.json("replay", town.folder / "b.zip", "--trust")["reproduced"] == 1


def test_published_text_stays_text_and_names_stay_inside_the_bag(town):
    town.write(
        "in.jsonl", "\n".join(json.dumps({"id": n, "o": {"z": "<script>é</script>\r\n" + "x" * 300}}) for n in (1, 2))
    )
    with zipfile.ZipFile(town.folder / "a%b.zip", "w") as archive:
        archive.write(town.folder / "in.jsonl", "é/con.jsonl")
    town.roll((town.folder / "a%b.zip").read_bytes(), mapping='zone = "o.z"', name="a%b.zip").build()
    _, folder, said = both_pass(town, "1", "--whole-files")
    assert "<script" not in (folder / "report.html").read_text() and "Cells read again: 1" in said


def test_a_workers_steps_are_bundled_as_its_word(town):
    with Town(town.folder, store=town.folder / ".muniment").run() as run:
        source = run.source("county", jurisdiction="j", fields={"zone": "Z"})
        source.capture(b"Z\nunrelated\n")
        record = source.capture(b"Z\nr1\n").record("1", {"Z": "r1"}, line=2)
        token = record.stamp("zone", "Residential", "name", [record.stamp("zone", "R1", "tidy")])
    assert "what county declared" in both_pass(town, token)[2]
    assert town.json("replay", town.folder / "b.zip", status=3)["declared"] == 2


def test_a_match_by_place_and_a_passage_of_a_pdf(town):
    from reportlab.pdfgen.canvas import Canvas

    town.write("lots.csv", 'id,shape\n1,"POLYGON((0 0,0 1,1 1,1 0,0 0))"\n')
    town.write("zones.csv", 'code,shape\nR1,"POLYGON((0 0,0 2,2 2,2 0,0 0))"\n')
    page = Canvas(str(town.folder / "law.pdf"))
    page.drawString(72, 700, "Lot 1 is zoned C2.")
    page.save()
    town.write(
        "muniment.toml",
        """
        fields = { shape = "geometry", zone = "text" }
        [sources]
        lots = { path = "lots.csv", jurisdiction = "j", key = "id", fields.shape = { from = "shape", crs = "EPSG:4326" } }
        zones = { path = "zones.csv", jurisdiction = "j", place = { from = "shape", crs = "EPSG:4326" }, fields.zone = "code" }
        law = { path = "law.pdf", jurisdiction = "j", key = "lot", public = true, pattern = 'Lot (?P<lot>\\d) is zoned (?P<zone>\\w+)', fields.zone = "zone" }
        """,
    )
    town.build()
    result, folder, _ = both_pass(town, "1", "zone")
    report = (folder / "report.html").read_text()
    assert result["claims"] == 4 and "data:image/png;base64," in report and "meets this property" in report


def test_what_is_not_a_bundle_is_named(town):
    town.write("a.zip", b"PK\x03\x04 cut short")
    assert "cannot be unpacked" in town.cli("verify", town.folder / "a.zip", status=2).stderr
    with zipfile.ZipFile(town.folder / "a.zip", "w") as archive:
        archive.writestr("../outside.txt", "x")
    assert "seal.txt" in town.cli("verify", town.folder / "a.zip", status=1).stdout


def passes(town, *subject):
    town.cli("bundle", *subject, "-o", path := town.folder / "checked.zip")
    town.cli("verify", path)
    return zipfile.ZipFile(path).read("report.html").decode()


def test_a_merged_lot_that_is_zoned_by_place_is_proven(demo):
    demo.merge("01-015", "01-014", reason="combined")
    report = passes(demo, "01-014")
    assert "merged parcel alder-creek/01-015" in report and "parcel 01-015, which was merged into this parcel" in report


def test_an_old_derived_token_is_proven_after_its_source_has_lost_a_column(example):
    token = example.why("01-014", "price_per_m2").token
    example.edit('places = 2, derive = "price', 'places = 1, derive = "price')
    example.edit('year_built = "home.year"', "")
    example.build()
    assert "no longer the value" in passes(example, token)


def test_a_record_that_matched_nothing_is_proven(example):
    example.write("offers.csv", "id,at,asked\n1,99 Far Street,5\n")
    with (example.folder / "muniment.toml").open("a") as file:
        file.write(
            '[sources.offers]\npath = "offers.csv"\njurisdiction = "alder-creek"\nkey = "id"\naddress = "at"\nfields.price = "asked"'
        )
    example.build()
    [row] = example.sql_rows("SELECT token FROM audit_log WHERE source = 'offers' AND field = 'price'").rows
    assert "could not be matched" in passes(example, row["token"])


def test_a_purged_input_and_a_false_quote_are_told(example, monkeypatch):
    monkeypatch.setattr("muniment.stamp.run.require_true_quotes", lambda _: None)  # as in an earlier release
    with example.run() as run:
        page = run.source("worker", jurisdiction="alder-creek", fields={"note": "N"}).capture(
            b"P,N\n01-014,a\n01-015,b\n"
        )
        page.record("01-014", {"N": "a"}, line=2).stamp("note", "A", inputs=[example.why("01-014", "price").token])
        page.record("01-015", {"N": "c"}, line=3).stamp("note", "C")
    example.withdraw("listings", reason="ended")
    example.purge("listings", reason="ended", confirm=True)
    assert "whose evidence was destroyed" in passes(example, "01-014", "note")
    runs = len(example.log().runs)
    said = example.cli("bundle", "01-015", "note", "-o", example.folder / "false.zip", status=1).stderr
    assert 'The worker quoted N as "c"' in said and "withdraw worker#1" in said
    assert not (example.folder / "false.zip").exists() and len(example.log().runs) == runs


def test_a_bundle_names_the_unmapped_columns_that_it_discloses(town):
    town.roll("id,zone,OWNER\n1,R1,Ann\n").build()
    assert "unmapped columns: OWNER" in town.cli("bundle", "1", "--whole-files", "--plan").stdout
