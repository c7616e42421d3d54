"""Many jurisdictions, and many machines."""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import ROOT, Town
from distributed import Client, LocalCluster
from standin import Reply

from muniment.build import scope

PLACES = [f"c{number}" for number in range(4)]


@pytest.fixture
def nation(town, monkeypatch):
    monkeypatch.setattr(scope, "LARGE", 3)
    monkeypatch.setattr(scope, "TIMESTAMP_GRAIN", 0)
    text = '[fields]\nzone = "text"\n'
    for name in PLACES:
        town.write(f"{name}.csv", f"id,zone\n{name},r\n")
        town.write(f"{name}-codes.csv", "code,zone\nr,R1\nc,C1\n")
        text += f'[sources.{name}]\npath = "{name}.csv"\njurisdiction = "us-{name}"\nkey = "id"\n'
        text += 'fields.zone.from = "zone"\n'
        text += f'fields.zone.lookup = {{ table = "{name}-codes.csv", match = "code", take = "zone" }}\n'
    town.write("muniment.toml", text)
    town.build()
    return town


def keeping_its_time(town):
    before = (path := town.folder / "c1.csv").stat()
    town.write("c1.csv", "id,zone\nc1,c\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "zone"),
    [
        (keeping_its_time, "C1"),
        (lambda town: town.edit("r,R1", "r,R2", "c1-codes.csv"), "R2"),
        (
            lambda town: town.edit(
                '"c1-codes.csv", match = "code", take = "zone"', '"c1-codes.csv", match = "code", take = "code"'
            ),
            "r",
        ),
        (lambda town: town.correct("c1", "zone", "R9", reason="x") and keeping_its_time(town), "C1"),
    ],
)
def test_a_large_project_builds_only_where_something_changed(nation, change, zone):
    assert (nation.build().passed, nation.build().sources) == (4, {})
    change(nation)
    assert [one.entity for one in nation.build(plan=True).plan.changes] == ["us-c1/c1"]
    built = nation.build()
    assert (list(built.sources), built.passed) == (["c1"], 3)
    assert nation.column("zone") == dict.fromkeys(PLACES, "R1") | {"c1": zone}
    assert nation.replay_all().ok


def test_what_is_held_missing_moved_or_written_elsewhere_is_not_passed_over(nation, machine):
    nation.write("c0.csv", "id,other\nc0,r\n")
    assert [len(nation.build().held) for _ in range(2)] == [1, 1]
    nation.write("c0.csv", "id,zone\nc0,r\n")
    nation.edit('"us-c2"', '"us-c3"')
    assert (nation.build("c0").held, nation.why("us-c3/c2", "zone").value) == ([], "R1")
    nation.edit("sources.c1]", "sources.renamed]")
    assert [[held.source for held in nation.build().held] for _ in range(2)] == [["c1"]] * 2
    nation.edit('zone = "text"', 'zone = { type = "text", check = "value <> \'R1\'" }')
    assert nation.build().passed == 0


def test_naming_a_source_builds_and_fetches_nothing_else(nation, server):
    server.routes["/a.csv"] = server.routes["/b.csv"] = Reply(b"id,zone\n1,r\n")
    nation.edit('path = "c0.csv"', f'url = "{server.url}/a.csv"')
    nation.edit('path = "c1.csv"', f'url = "{server.url}/b.csv"')
    nation.write("c2.csv", "id,zone\nc2,c\n")
    server.routes["/a.csv"] = Reply(b"id,zone\nc0,c\n")
    assert "passed over 3" in nation.cli("build", "us-c0", "--refresh").stdout
    assert nation.column("zone") == dict.fromkeys(PLACES, "R1") | {"c0": "C1"}
    assert "Did you mean" in nation.cli("build", "c00", status=2).stderr
    nation.edit('zone = "text"', 'zone = "integer"')
    assert "without naming" in nation.cli("build", "c2", status=2).stderr


@pytest.fixture(scope="module")
def dask(s3):
    """Separate processes, started once the S3 server's address is in the environment."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1, "silence_logs": 50}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_a_cluster_gives_the_same_tokens_and_finds_the_same_damage(dask, place, tmp_path):
    here, there = (Town(shutil.copytree(ROOT / "src/muniment/town", tmp_path / name)) for name in ("here", "there"))
    here.build()
    cluster = ["--cluster", dask.scheduler.address]
    there.at(place).cli("build", *cluster)
    assert there.sql("FROM entities").equals(here.sql("FROM entities"))
    assert there.json("replay", "--all", *cluster) == here.json("replay", "--all")
    assert there.json("verify", *cluster)["runs"] == 1
    there.edit('"SITUS"', '"SITE"')
    assert 'no column "SITE"' in there.cli("build", *cluster, status=2).stderr
    address = there.why("01-014", "year_built").capture.address[7:]
    place.delete(next(filter(lambda key: address in key, place.keys())))
    assert "survey.csv" in there.cli("verify", *cluster, status=1).stdout


@pytest.mark.parametrize("place", ["s3"], indirect=True)
def test_a_worker_that_is_killed_loses_nothing(dask, place, town):
    town.write("slow.py", "import time\ndef zone(row):\n    time.sleep(1.5)\n    return row['zone']\n")
    town.roll("id,zone\n1,R1\n", mapping='zone = { python = "slow.py:zone" }').at(place)
    with ThreadPoolExecutor(1) as pool:
        building = pool.submit(town.build, cluster=dask.scheduler.address)
        while not (busy := [worker for worker, tasks in dask.processing().items() if tasks]):
            assert not building.done()
            time.sleep(0.02)
        os.kill(dask.run(os.getpid, workers=busy)[busy[0]], signal.SIGKILL)
        assert not building.done()
        assert building.result().position == 1
    assert busy[0] not in dask.scheduler_info()["workers"]
    assert (town.column("zone"), town.verify().ok) == ({"1": "R1"}, True)


def test_a_cluster_that_cannot_be_used_says_why(example, dask):
    assert "No Dask scheduler" in example.cli("build", "--cluster", "", status=2).stderr
    assert "Leave out" in example.cli("build", "--plan", "--cluster", dask.scheduler.address, status=2).stderr


def test_a_field_is_never_left_half_changed(nation):
    spare = '\nspare = { type = "text", derive = "zone", across = true }'
    nation.edit('zone = "text"', 'zone = "text"' + spare)
    nation.build("c0")
    nation.edit(spare, "")
    assert "without naming" in nation.cli("build", "c0", status=2).stderr
    assert (nation.build().passed, list(nation.show("c1").fields)) == (0, ["zone"])


def test_a_new_file_that_a_rule_would_read_and_a_rename_in_a_folder_are_seen(nation):
    nation.write("helper.py", "NAME = 'module'")
    nation.write("rule.py", "import helper\ndef zone(row):\n    return row['zone'] + helper.NAME")
    nation.write("data/a/now/1.csv", "id,zone\n9,old\n")
    nation.write("data/a/soon/1.csv", "id,zone\n9,new\n")
    with (nation.folder / "muniment.toml").open("a") as file:
        file.write('[sources.more]\npath = "data"\nmember = "a/now/*"\njurisdiction = "more"\nkey = "id"\n')
        file.write('fields.zone.python = "rule.py:zone"')
    assert [nation.build().passed for _ in range(2)] == [4, 5]
    nation.write("helper/__init__.py", "NAME = 'package'")
    assert (nation.build().passed, nation.why("9", "zone").value) == (4, "oldpackage")
    (nation.folder / "data/a/now").rename(nation.folder / "data/a/gone")
    (nation.folder / "data/a/soon").rename(nation.folder / "data/a/now")
    assert (nation.build().passed, nation.why("9", "zone").value) == (4, "newpackage")
