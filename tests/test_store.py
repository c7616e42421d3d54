import hashlib
import json
import os
import random
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard

from muniment import MunimentError, StoreError
from muniment.store import merkle
from muniment.store.ledger import Ledger

MUNIMENT = [sys.executable, "-m", "muniment"]
KILLED_AT = """
import itertools, os, signal, sys
from muniment.cli import main

calls, last = itertools.count(1), int(sys.argv.pop())
def deadly(function):
    def call(*arguments):
        if next(calls) == last:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments)
    return call
os.fsync, os.link = deadly(os.fsync), deadly(os.link)
main()
"""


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
    town.edit('"format":1', '"format":2', ".muniment/store.json")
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
    assert "it holds run 3" in problems[0]["problem"] or "Merkle root" in problems[0]["problem"]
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


def test_a_build_killed_at_any_write_leaves_a_store_that_verifies_and_is_completed(tmp_path, town):
    town.roll("id,zone\n1,R1\n2,R2\n").build()
    expected = town.tokens("zone")

    def killed(moment):
        victim = type(town)(tmp_path / str(moment)).roll("id,zone\n1,R1\n2,R2\n")
        command = [sys.executable, "-c", KILLED_AT, "-C", victim.folder, "build", str(moment)]
        return victim, subprocess.run(command, capture_output=True, check=False).returncode

    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(killed, range(1, 46)))
    assert {status for _, status in outcomes} == {-9, 0}, "the last kills must come after the last write"
    for victim, _ in outcomes:
        if (victim.folder / ".muniment/store.json").exists():
            assert victim.verify().ok
        victim.build()
        assert (victim.tokens("zone"), victim.verify().ok, len(victim.log().runs)) == (expected, True, 1)


def test_a_full_disk_records_nothing(town, monkeypatch):
    town.roll("id,zone\n1,R1\n").build()
    town.write("roll.csv", "id,zone\n1,R2\n")

    def full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left" in town.cli("build", status=2).stderr
    assert (town.column("zone"), town.verify().ok) == ({"1": "R1"}, True)


def test_a_writer_that_is_overtaken_plans_again(town, monkeypatch):
    town.roll("id,zone\n1,R1\n2,R2\n").build()
    town.write("roll.csv", "id,zone\n1,R1\n2,C2\n")
    append = Ledger.append

    def overtaken(*arguments):
        monkeypatch.setattr(Ledger, "append", append)
        town.correct("1", "zone", "M1", reason="first")
        return append(*arguments)

    monkeypatch.setattr(Ledger, "append", overtaken)
    assert town.build().position == 3
    assert town.column("zone") == {"1": "M1", "2": "C2"}


def test_builds_at_once_lose_nothing(tmp_path, town):
    towns = [type(town)(tmp_path / name).roll(f"id,zone\n1,{name}\n") for name in "abcd"]
    for other in towns:
        other.edit("[fields]", f"store = '{tmp_path / 'store'}'\n[fields]")
        other.edit("sources.roll", f"sources.{other.folder.name}")
    builds = [subprocess.Popen([*MUNIMENT, "-C", other.folder, "build"], stdout=subprocess.DEVNULL) for other in towns]
    assert sorted(build.wait() for build in builds) == [0, 3, 3, 3], "the others find sources that their file lacks"
    assert sorted(towns[0].sql("FROM claims")["value"].to_pylist()) == list("abcd")
    assert towns[0].verify().runs == 4
    assert towns[0].verify().ok
