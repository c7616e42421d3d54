import hashlib
import json
import os
import random
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import zstandard
from buckets import Directory, Prefix
from conftest import ROOT, Town

from muniment import MunimentError, StoreError
from muniment.store import merkle
from muniment.store.ledger import FORMAT, Ledger

MUNIMENT = [sys.executable, "-m", "muniment"]


def test_the_store_is_private_ignored_by_git_and_holds_the_bytes_verbatim(town):
    data = b"\xef\xbb\xbfid,zone\r\n1,R1\r\n"
    town.roll(data).build()
    store, digits = town.folder / ".muniment", hashlib.sha256(data).hexdigest()
    assert stat.S_IMODE(store.stat().st_mode) == 0o700
    assert (store / ".gitignore").read_text() == "*\n"
    with zstandard.open(store / "blobs" / digits[:2] / f"{digits}.zst") as blob:
        assert blob.read() == data
    for subject in (f"sha256:{digits}", digits[:12], town.why("1", "zone").token):
        town.cli("evidence", subject, "-o", town.folder / "copy")
        assert (town.folder / "copy").read_bytes() == data


def test_the_ledger_is_a_merkle_log_that_holds_no_values(example):
    example.correct("01-014", "address", "SECRET ROAD", reason="PRIVATE REASON")
    example.withdraw("survey", reason="PRIVATE REASON")
    entries = [path.read_text() for path in sorted((example.folder / ".muniment/ledger").iterdir())]
    runs = (json.dumps(json.loads(entry)["run"], separators=(",", ":")).encode() for entry in entries)
    assert merkle.root([merkle.leaf_hash(run) for run in runs]).hex() == example.verify().root
    assert not any(word in entry for entry in entries for word in ("SECRET", "PRIVATE", "01-014"))


def test_a_newer_format_is_refused(town):
    town.roll("id,zone\n1,R1\n").build()
    town.edit(f'"format":{FORMAT}', f'"format":{FORMAT + 1}', ".muniment/store.json")
    for command in (["build"], ["why", "1", "zone"], ["verify"]):
        assert "Upgrade Muniment" in town.cli(*command, status=2).stderr


def test_a_folder_with_other_files_is_not_taken_for_a_store(town):
    town.roll("id,zone\n1,R1\n").edit("[fields]", 'store = "."\n[fields]')
    with pytest.raises(StoreError, match="holds other files"):
        town.build()


def test_a_flipped_byte_in_any_file_is_harmless_or_caught(example):
    example.correct("01-014", "zoning", "R2", reason="deed", evidence=example.write("deed.txt", "R2"))
    rng, answers, caught = random.Random(1), example.show("01-014"), 0
    for path in example.files():
        data = path.read_bytes()
        for place in range(len(data)) if path.name == "store.json" else {0, 5, len(data) - 1, rng.randrange(len(data))}:
            place = min(place, len(data) - 1)
            path.write_bytes(data[:place] + bytes([data[place] ^ 1 << rng.randrange(8)]) + data[place + 1 :])
            try:
                whole = example.verify().ok
            except MunimentError:
                whole = False
            try:
                assert example.show("01-014") == answers
            except MunimentError:
                assert not whole
            caught += not whole
            assert not whole or example.replay_all().ok
        path.write_bytes(data)
    assert caught > 3 * len(example.files())


def test_verify_names_what_is_missing_or_out_of_place(example):
    for number in range(3):
        example.correct("01-014", "zoning", f"R{number}", reason="test")
    ledger = example.folder / ".muniment/ledger"
    (ledger / "000000000003.json").replace(ledger / "000000000002.json")
    problems = example.json("verify", status=1)["problems"]
    assert [problem["what"] for problem in problems] == ["run 2", "run 3"]
    assert "it holds run 3" in problems[0]["problem"]
    assert "missing" in problems[1]["problem"]


def blob_of(town, name):
    digits = hashlib.sha256((town.folder / name).read_bytes()).hexdigest()
    return town.folder / ".muniment/blobs" / digits[:2] / f"{digits}.zst"


@pytest.mark.parametrize("command", [["build"], ["mend", "roll_2024.csv", "districts.csv"]])
def test_the_right_bytes_mend_captures_and_their_tables(example, command, monkeypatch):
    monkeypatch.chdir(example.folder)
    token = example.why("01-014", "address").token
    blob_of(example, "roll_2024.csv").write_bytes(b"rot")
    blob_of(example, "districts.csv").unlink()
    for path in example.files():
        if not path.suffix and path.name != ".gitignore":
            path.write_bytes(b"rot")
    report = example.cli("verify", status=1).stdout
    assert "roll_2024.csv, a capture of assessor" in report
    example.cli("why", token, status=1)
    example.cli(*command)
    assert example.verify().ok
    assert example.replay(token).ok
    assert len(example.log().runs) == 1


def test_builds_killed_at_random_points_lose_no_run_and_fork_nothing(town, place):
    """A build is killed at one of its writes, or after a random time. What it had reported as done must stay."""
    kills = int(os.environ.get("KILLS", 40 if isinstance(place, Directory) else 10))
    town.roll("id,zone\n1,R0\n").at(place)
    command = [sys.executable, Path(__file__).with_name("killer.py"), town.folder, str(kills)]
    outcome = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert outcome["killed"] == kills and outcome["done"]
    town.build()
    runs, verified = {run.id: run.position for run in town.log().runs}, town.verify()
    assert all(runs[id] == position for id, position in outcome["done"])
    assert (verified.ok, verified.runs, len(verified.compared)) == (True, len(runs), 1)
    assert town.column("zone") == {"1": (town.folder / "roll.csv").read_text().split(",")[-1].strip()}


@pytest.mark.parametrize("writes", [0, 3, 6])
def test_a_full_disk_records_nothing(town, place, monkeypatch, writes):
    town.roll("id,zone\n1,R1\n").at(place).build()
    town.write("roll.csv", "id,zone\n1,R2\n")
    left, sync = iter(range(writes)), os.fsync

    def full(handle):
        if next(left, None) is None:
            raise OSError(28, "No space left on device")
        sync(handle)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left" in town.cli("build", status=2).stderr
    assert (town.column("zone"), town.verify().ok) == ({"1": "R1"}, True)
    assert town.build().position == 2


def test_a_writer_that_is_overtaken_plans_again(town, place, monkeypatch):
    town.roll("id,zone\n1,R1\n2,R2\n").at(place).build()
    town.write("roll.csv", "id,zone\n1,R1\n2,C2\n")
    append = Ledger.append

    def overtaken(*arguments):
        monkeypatch.setattr(Ledger, "append", append)
        town.correct("1", "zone", "M1", reason="first")
        return append(*arguments)

    monkeypatch.setattr(Ledger, "append", overtaken)
    assert town.build().position == 3
    assert town.column("zone") == {"1": "M1", "2": "C2"}


def test_four_writers_at_once_lose_nothing(tmp_path, town, place):
    towns = [type(town)(tmp_path / name).roll(f"id,zone\n1,{name}\n").at(place) for name in "abcd"]
    for other in towns:
        other.edit("sources.roll", f"sources.{other.folder.name}")
    builds = [subprocess.Popen([*MUNIMENT, "-C", other.folder, "build"], stdout=subprocess.DEVNULL) for other in towns]
    assert sorted(build.wait() for build in builds) == [0, 3, 3, 3], "the others find sources that their file lacks"
    assert sorted(towns[0].sql("FROM claims")["value"].to_pylist()) == list("abcd")
    with ThreadPoolExecutor(4) as pool:
        written = list(pool.map(lambda n: towns[n % 4].hold("1", reason=f"case {n}").position, range(8)))
    assert (sorted(written), towns[0].verify().ok) == (list(range(5, 13)), True)


def test_every_command_works_wherever_the_store_is(tmp_path, place, machine):
    town = Town(shutil.copytree(ROOT / "tests/town", tmp_path / "town", ignore=shutil.ignore_patterns(".muniment"))).at(
        place
    )
    town.cli("build", "--plan")
    town.cli("build")
    key, token = town.key_show().key, town.why("01-014", "year_built").token
    machine("another")
    for command in (
        *(
            ["why", token],
            ["history", "01-014"],
            ["diff"],
            ["replay", "--all"],
            ["audit"],
            ["mend"],
            ["sources", "--check"],
        ),
        *(["verify", "--key", key], ["export", tmp_path / "a.csv"], ["bundle", token, "-o", tmp_path / "a.zip"]),
    ):
        town.cli(*command)
    assert not (town.folder / ".muniment").exists()
    assert Town(tmp_path, store=place.url).why(token).value == "1874"


def test_a_store_is_copied_in_either_direction_a_little_at_a_time(example, place, tmp_path):
    assert example.json("store", "copy", place.url)["verified"]["ok"]
    example.correct("01-014", "zoning", "R2", reason="deed")
    again = example.json("store", "copy", place.url)
    assert (again["runs"], again["blobs"]) == (1, 4)
    copy = Town(tmp_path, store=place.url)
    copy.hold("survey", reason="case 7")
    assert "Copy the other way" in example.cli("store", "copy", place.url, status=2).stderr
    example.cli("store", "copy", place.url, example.folder / ".muniment")
    assert example.log() == copy.log()
    example.hold("listings", reason="here")
    copy.hold("assessor", reason="there")
    assert "history of its own" in example.cli("store", "copy", place.url, status=2).stderr


def test_under_object_lock_a_later_version_or_a_delete_marker_is_found_and_the_original_read(town, s3, machine):
    place = Prefix(s3, days=1)
    town.roll("id,zone\n1,R1\n").at(place).build()
    town.correct("1", "zone", "R2", reason="deed")
    key, capture = town.key_show().key, town.why("1", "zone").competing[0].capture.address[7:]
    place.put(f"blobs/{capture[:2]}/{capture}.zst", zstandard.compress(b"id,zone\n1,XX\n"))
    place.put("ledger/000000000001.json", b"{}")
    place.delete("ledger/000000000002.json")
    machine("without a cache")
    assert (town.why("1", "zone").value, town.replay_all().ok) == ("R2", True)
    problems = town.json("verify", "--key", key, status=1)["problems"]
    assert sorted(problem["problem"].split()[1] for problem in problems) == ["delete", "later", "later"]
    assert town.hold("1", reason="case").position == 3


def test_store_check_reports_what_is_really_enforced(town, s3):
    def results(place, status):
        found = Town(town.folder, store=place.url).json("--store", place.url, "store", "check", status=status)
        return [probe["result"] for probe in found["probes"]]

    assert results(Directory(town.folder / "new"), 0) == results(Prefix(s3), 0) == ["enforced", "absent"]
    # This server accepts a shorter compliance lock, which S3 itself refuses.
    assert results(Prefix(s3, days=1), 1) == ["enforced", "enforced", "failed", "enforced"]


def test_a_bucket_that_is_not_there_is_named(town, s3):
    assert "NoSuchBucket" in town.cli("--store", "s3://nowhere/land", "log", status=2).stderr
