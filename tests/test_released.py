"""A store that any release wrote must open whole in every later one."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import Town

from muniment.store.ledger import FORMAT


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_it_opens_verifies_replays_and_goes_on(version, tmp_path, machine):
    machine("a stranger")
    shutil.unpack_archive(Path(__file__).with_name("released") / f"format-{version}.zip", tmp_path)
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
