"""A copy that is behind, told from a ledger that was cut off or has forked."""

import shutil

import pytest
from conftest import Town

from muniment.store import home


@pytest.fixture
def copy(town, place, machine, tmp_path):
    """It has two of the town's four runs."""
    machine("writer")
    town.roll("id,zone\n1,R1\n2,R2\n").at(place).build()
    town.correct("1", "zone", "A", reason="deed")
    town.store_copy(tmp_path / "copy")
    for zone in "BC":
        town.correct("1", "zone", zone, reason="deed")
    return Town(tmp_path / "copy")


def test_a_copy_that_is_behind_says_so_and_how_to_catch_up(town, copy, place, tmp_path):
    said = copy.cli("verify").stdout
    assert "2 runs behind" in said and "muniment store copy" in said and "FAILED" not in said
    assert "2 runs behind" in copy.cli("store", "copy", tmp_path / "third").stdout
    behind = copy.verify().behind
    copy.cli("store", "copy", behind.place, behind.copy)
    assert (copy.verify().ok, copy.verify().behind) == (True, None)


def test_it_still_fails_a_checkpoint_that_it_is_given(town, copy, tmp_path):
    town.checkpoint(tmp_path / "kept")
    assert "kept: It has 4 runs" in copy.cli("verify", "--against", tmp_path / "kept", status=1).stdout


def test_a_ledger_that_was_cut_off_fails_though_another_copy_is_whole(town, copy, place):
    town.store_copy(copy.folder)
    (copy.folder / "ledger/000000000004.json").unlink()
    assert "cut off" in copy.cli("verify", status=1).stdout
    town.store_copy(copy.folder)
    place.delete("ledger/000000000004.json")
    assert "cut off" in town.cli("verify", status=1).stdout


def test_so_does_one_that_gave_its_place_to_a_link_to_a_shorter_copy(town, copy, tmp_path):
    town.store_copy(whole := tmp_path / "whole")
    shutil.rmtree(whole)
    whole.symlink_to(copy.folder)
    assert "cut off" in Town(whole).cli("verify", status=1).stdout


def test_where_the_longer_ledger_is_gone_it_could_not_be_checked(town, copy, place):
    assert copy.verify().behind
    place.delete("ledger/000000000004.json")
    for _ in range(2):
        assert "nothing shows that this copy is only behind" in copy.cli("verify", status=3).stdout
    town.cli("verify", status=1)
    copy.cli("checkpoint", "--reset")
    assert copy.verify().ok and town.verify().ok


def test_a_write_to_a_copy_that_is_behind_warns_at_once_and_then_it_fails(town, copy, caplog):
    town.hold("1", reason="case")
    assert not caplog.text
    copy.hold("2", reason="case")
    assert "it has now forked" in caplog.text
    assert "this copy has forked" in copy.cli("verify", status=1).stdout
    assert town.verify().ok


def test_what_the_last_release_saw_has_no_place_and_so_may_have_been_cut_off_here(town, copy):
    for folder in [path for path in (home.home() / "seen").iterdir() if path.is_dir()]:
        shutil.rmtree(folder)
    copy.cli("verify", status=1)
    assert town.verify().ok and copy.verify().behind.runs == 2
