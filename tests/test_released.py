"""A store that any release wrote must open whole in every later one."""

import json
import shutil
from pathlib import Path

import pytest
from bundles import both_pass, reseal
from conftest import Town

from muniment.explain import words
from muniment.store import Store, objects_at

RELEASED = Path(__file__).with_name("released")


@pytest.mark.parametrize("version", [1])
def test_it_opens_verifies_replays_and_goes_on(version, tmp_path, machine):
    machine("a stranger")
    shutil.unpack_archive(RELEASED / f"format-{version}.zip", tmp_path)
    said, town = json.loads((tmp_path / "said.json").read_text()), Town(tmp_path, store=tmp_path / "store")
    assert town.verify(keys=[said["key"]]).ok
    replayed = town.replay_all(trust=True)
    assert (replayed.failures, replayed.unchecked, replayed.declared) == ([], [], 1) and replayed.reproduced > 1500
    assert {token: town.why(token).value for token in said["values"]} == said["values"]
    assert town.why(said["purged"]).reason == "purged"
    assert [town.tiles_why("base", tile).renderer for tile in ("3/2/3", "9/152/187")] == ["r@1"] * 2
    assert [one.recipient for one in town.deliveries().deliveries] == ["A lender"]
    town.correct("01-014", "zoning", "R2", reason="later")
    assert town.why("01-014", "zoning").value == "R2"
    assert town.store_copy(tmp_path / "copy", keys=[said["key"], town.key_show().key]).verified.ok


@pytest.fixture
def with_false_rows(tmp_path, machine):
    machine("a stranger")
    shutil.unpack_archive(RELEASED / "format-1-rows.zip", tmp_path / "town")
    return Town(tmp_path / "town")


def test_what_format_1_said_is_still_what_it_said(with_false_rows):
    town = with_false_rows
    town.correct("2", "area", "4", reason="before the first build")
    assert town.diff().by_cause == {"decision": 1}
    town.build()
    for run, day, rows in json.loads((town.folder / "said.json").read_text()):
        assert town.sql_rows("FROM entities", known_at=run, as_of=day).rows == rows
        for row in rows:
            for field, answer in town.show(row["entity"], known_at=run, as_of=day).fields.items():
                assert (answer.value, answer.token) == (row[field], row[f"{field}_token"])
                assert not answer.token or town.why(answer.token).value == answer.value
    assert not town.replay_all().failures
    assert town.verify_bundle(town.bundle("1", file=town.folder / "then.zip", known_at=4).path).ok


def test_the_first_build_mends_false_rows_and_says_who_got_them(with_false_rows):
    town = with_false_rows
    assert "muniment build" in town.export(town.folder / "before.csv").warnings[-1]
    planned = town.build(plan=True).plan
    town.build()
    changes = town.diff().changes
    assert {tuple(c.causes) for c in changes if c.kind == "token"} == {("reader",)}
    assert {(c.entity, c.field): (c.before.value, c.after.value, *c.causes) for c in changes if c.kind == "value"} == {
        ("j/1", "price"): ("260000", None, "selection"),
        ("j/1", "area"): ("100", None, "selection"),
        ("j/1", "rate"): ("2600", None, "selection"),
        ("j/1", "use"): ("house", "shop", "selection"),
        ("j/1", "kind"): ("roof", None, "selection"),
        ("j/1", "zone"): ("C2", "R1", "match"),
        ("j/1", "asking"): ("300", None, "match"),
    }
    assert planned.by_cause == town.diff().by_cause
    assert (town.column("zone", as_of="2024-03-01")["2"], town.column("price")["2"]) == ("R1", "10")
    assert [(one.recipient, one.repaired) for one in town.deliveries().deliveries] == [(None, 7), ("A lender", 7)]
    [only] = town.export(town.folder / "after.csv").warnings
    assert town.build().run is None and "a key that the store does not know" in only


def test_a_bundle_that_was_handed_out_still_verifies_and_its_falsehoods_do_not(tmp_path):
    town = Town(tmp_path)
    assert town.verify_bundle(RELEASED / "bundle-1.zip").ok
    replayed = town.replay_bundle(RELEASED / "bundle-1.zip")
    assert replayed.ok and replayed.reproduced > 10 and replayed.attested == 1
    shutil.unpack_archive(RELEASED / "bundle-1.zip", folder := tmp_path / "bag")
    claims = folder / "data/claims.jsonl"
    claims.write_text(claims.read_text().replace('"1874"', '"1875"'))
    reseal(folder, "muniment bundle 1")
    assert 'does not say "1875"' in town.verify_bundle(folder).problems[0].problem


def test_a_capture_of_format_1_is_sealed_when_first_needed_and_purged_with_its_seal(with_false_rows):
    town = with_false_rows
    runs = len(town.log().runs)
    assert {item.sealed for item in town.bundle("1", plan=True).contents} == {None}
    assert len(town.log().runs) == runs
    first, folder, _ = both_pass(town, "1")
    _, sealing = town.log(limit=2).runs
    assert sealing.kind == "seal" and first["contents"][0]["sealed"] == sealing.time
    assert f'sealed">{words.day(sealing.time)}<' in (folder / "report.html").read_text()
    assert both_pass(town, "1")[0]["contents"] == first["contents"]
    assert [run.kind for run in town.log(limit=3).runs] == ["bundle", "bundle", "seal"]

    store = Store(objects_at(town.folder / ".muniment"))
    seals = store.blobs.get_json(store.ledger.entry(sealing.position).run.subject, dict)["seals"]
    secrets = {seal["secrets"].removeprefix("sha256:") for seal in seals}
    assert secrets <= {path.name.removesuffix(".zst") for path in town.files()}
    source = first["contents"][0]["source"]
    town.withdraw(source, reason="ended")
    town.purge(source, reason="ended", confirm=True)
    assert secrets and not secrets & {path.name.removesuffix(".zst") for path in town.files()}
    assert not town.verify().problems
