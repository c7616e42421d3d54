"""Files that commands write: never among the inputs, and with nothing left behind. And running out of memory."""

import os
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import Town

from muniment import StoreError
from muniment.deliver.files import replacing
from muniment.support import engine


@pytest.fixture
def rolls(town, machine):
    """A folder source, with a lookup table and a Python rule that imports a module."""
    machine("own")
    town.roll("id,zone\n1,R1\n", 'zone = "text"\nuse = "text"\nloud = "text"', "MAPPING", name="rolls/a.csv")
    town.edit('"rolls/a.csv"', '"rolls"')
    use = 'use = { from = "zone", lookup = { table = "uses.csv", match = "zone", take = "use" } }'
    town.edit("MAPPING", f'zone = "zone"\n{use}\nloud = {{ python = "rule.py:loud" }}')
    town.write("uses.csv", "zone,use\nR1,house\n")
    town.write("rule.py", "from lib import words\ndef loud(zone):\n    return words.shout(zone)\n")
    town.write("lib/words.py", "def shout(text):\n    return text + '!'\n")
    town.build()
    assert town.column("loud") == {"1": "R1!"}
    return town


def refused(town, *command):
    """What it says, having touched nothing."""

    def contents():
        return {path: path.read_bytes() for path in town.folder.parent.rglob("*") if path.is_file()}

    before = contents()
    said = town.cli(*command, status=2).stderr
    assert contents() == before
    return said


INPUTS = ["rolls/a.csv", "rolls/new.csv", "ROLLS/A.CSV", "lib/../rolls/b.csv", "uses.csv", "rule.py", "lib/words.py"]


@pytest.mark.parametrize("broken", [None, "muniment.toml", "rule.py"])
def test_no_input_is_written_over_even_while_the_project_is_being_mended(rolls, broken):
    if broken:
        rolls.write(broken, (rolls.folder / broken).read_text() + "\n[oops")
    for name in [*INPUTS, "muniment.toml", "Uses.csv"]:
        assert "project's inputs" in refused(rolls, "checkpoint", "-o", rolls.folder / name), name
    assert rolls.export(rolls.folder / "rolls.csv").rows == rolls.export(rolls.folder / "lib/out.csv").rows == 1


def test_nor_by_way_of_a_link(rolls, tmp_path):
    (tmp_path / "soft.csv").symlink_to(rolls.folder / "rolls/a.csv")
    (tmp_path / "hard.csv").hardlink_to(rolls.folder / "rolls/a.csv")
    (tmp_path / "door").symlink_to(rolls.folder / "rolls")
    (tmp_path / "far.csv").write_text("id,zone\n2,R1\n")
    for name in ("far.csv", "coming.csv"):
        (rolls.folder / "rolls" / name).symlink_to(tmp_path / name)
    for name in ("soft.csv", "hard.csv", "door/new.csv", "far.csv", "coming.csv", "town/rolls/far.csv"):
        assert "project's inputs" in refused(rolls, "export", tmp_path / name), name


def test_nor_with_the_store_alone_from_another_folder(rolls, tmp_path):
    other = Town(tmp_path / "other")
    store = ("--store", rolls.folder / ".muniment")
    assert "inputs" in refused(other, *store, "export", rolls.folder / "rolls/a.csv")
    other.write("rolls/a.csv", "no input of anything")
    other.cli(*store, "export", other.folder / "rolls/a.csv")


def test_nor_a_shapefiles_sidecars_the_key_or_any_store(rolls, tmp_path):
    rolls.store_copy(tmp_path / "copy")
    rolls.edit('path = "rolls"', 'path = "lots.v2.shp"')
    for name in ("lots.v2.dbf", "lots.v2.PRJ", "lots.v2.shp.xml"):
        assert "project's inputs" in refused(rolls, "checkpoint", "-o", rolls.folder / name)
    assert "signing key" in refused(rolls, "checkpoint", "-o", rolls.key_show().kept)
    for store in (rolls.folder / ".muniment", tmp_path / "copy"):
        assert "inside the store" in refused(rolls, "export", store / "out.csv")
    assert rolls.export(rolls.folder / "lots.v2.csv").rows == 1


def test_every_command_that_writes_is_refused(rolls):
    token, inside = rolls.why("1", "zone").token, rolls.folder / "rolls"
    rolls.cli("tiles", "record", "t", "--renderer", "r@1", "--source", "s@1", "--quadkey", "0", "--zoom", "1")
    for command in (
        ["export", inside / "x.csv"],
        ["export", inside / "x.json", "--of", "1"],
        ["export", inside / "x.jsonl", "--format", "openlineage"],
        ["bundle", token, "-o", inside / "x.zip"],
        ["evidence", token, "-o", inside / "x.csv"],
        ["attest", inside / "a.csv", "--key", "id", "-o", inside / "x.csv"],
        ["tiles", "stale", "t", "--source", "s@2", "-o", inside / "x.txt"],
        ["tiles", "stamp", "t", inside / "a.csv", "-o", inside / "x"],
        ["store", "copy", inside / "copy"],
    ):
        assert "project's inputs" in refused(rolls, *command), command


def test_only_evidence_may_put_back_an_input_that_is_missing(town):
    town.roll("id,zone\n1,R1\n").build()
    (roll := town.folder / "roll.csv").unlink()
    assert "project's inputs" in refused(town, "export", roll)
    town.evidence(town.why("1", "zone").token, roll)
    assert roll.read_text() == "id,zone\n1,R1\n"


WRITER = """
import sys
from pathlib import Path
from muniment.deliver.files import replacing
with replacing(Path(sys.argv[1]), folder=sys.argv[2] == "folder") as draft:
    (draft / "tile" if draft.is_dir() else draft).write_text("half")
    print(flush=True)
    input()
"""


@pytest.mark.parametrize("kind", ["file", "folder"])
def test_the_next_write_removes_a_dead_writers_draft_and_not_a_living_ones(example, tmp_path, kind):
    (out := tmp_path / "out").mkdir()

    def start(name):
        command = [sys.executable, "-c", WRITER, out / name, kind]
        writer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        writer.stdout.readline()
        return writer

    with start("living") as living, start("dead") as dead:
        dead.kill()
        dead.wait()
        assert len(list(out.glob(".*.part"))) == 2
        for path in out.rglob("*"):
            os.utime(path, (0, 0))
        example.export(out / "a.csv")
        assert len(list(out.glob(".*.part"))) == 1
        living.communicate(b"\n")
    assert (living.returncode, sorted(path.name for path in out.iterdir())) == (0, ["a.csv", "living"])


def test_a_draft_without_a_lock_goes_once_it_has_lain_for_a_day(tmp_path):
    old = [".000000000001.part", ".000000000002.part/0/tile", ".000000000003.part.lock", ".mine.part"]
    fresh = [".000000000004.part", ".000000000005.part/0/tile"]
    for name in (*old, *fresh):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    for path in set(tmp_path.rglob("*")) - {tmp_path / name for name in fresh}:
        os.utime(path, (time.time() - 25 * 3600,) * 2)
    with replacing(tmp_path / "a") as first, replacing(tmp_path / "b"):
        assert first.exists()
    kept = {".mine.part", ".000000000004.part", ".000000000005.part", "a", "b"}
    assert {path.name for path in tmp_path.iterdir()} == kept


def test_a_missing_folder_is_not_made(example):
    assert "folder exists" in example.cli("export", example.folder / "no/a.csv", status=2).stderr


HUNGRY = "SELECT len(list(i)) AS n FROM range(6_000_000) t (i)"


def test_our_own_limit_is_named_and_can_be_raised(example, monkeypatch):
    monkeypatch.setenv("MUNIMENT_MEMORY", "20MB")
    said = example.cli("sql", HUNGRY, status=2).stderr
    assert "20MB" in said and "MUNIMENT_MEMORY" in said and "disk" not in said
    with pytest.raises(StoreError, match="20MB"), engine.Database() as db:
        list(db.batches(f"SELECT i FROM range(3_000_000) t (i) UNION ALL {HUNGRY}"))
    with pytest.raises(StoreError, match="20MB"):
        engine.compute({"a": pa.array([1])}, HUNGRY)
    monkeypatch.setenv("MUNIMENT_MEMORY", "1g")
    assert example.sql_rows(HUNGRY).rows == [{"n": 6_000_000}]
    monkeypatch.setenv("MUNIMENT_MEMORY", "plenty")
    assert "like 8GB" in example.cli("sql", HUNGRY, status=2).stderr


def test_a_full_disk_is_not_taken_for_memory(example, monkeypatch):
    connect = duckdb.connect
    monkeypatch.setattr(duckdb, "connect", lambda config: connect(config=config | {"max_temp_directory_size": "1MB"}))
    monkeypatch.setenv("MUNIMENT_MEMORY", "61MB")
    with pytest.raises(StoreError, match="Free some disk space"), engine.Database() as db:
        db.rows("CREATE TEMP TABLE big AS SELECT md5(i::VARCHAR) FROM range(9_000_000) t (i)")


@pytest.mark.parametrize("allocate", [bytearray, pa.allocate_buffer])
def test_the_machines_memory_running_out_is_said_and_blamed_on_no_file(town, monkeypatch, allocate):
    town.roll("id,zone\n1,R1\n").build()
    with monkeypatch.context() as patch:
        patch.setattr("muniment.deliver.typed.preferred_batches", lambda *_, **__: allocate(2**60))
        patch.setattr("muniment.deliver.views.delivered", lambda *_, **__: allocate(2**60))
        for command in (["export", town.folder / "a.csv"], ["sql", "FROM entities"]):
            assert "machine ran out of memory" in town.cli(*command, status=2).stderr
    town.roll("", name="roll.parquet")
    pq.write_table(pa.table({"id": ["1"], "zone": ["R2"]}), Path(town.folder / "roll.parquet"))
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", lambda *_, **__: allocate(2**60))
    assert "machine ran out of memory" in town.cli("build", status=2).stderr
