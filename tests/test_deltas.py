"""Captures that are kept as deltas of their predecessors."""

import hashlib
import itertools
import random
import shutil
import subprocess
import zipfile
from datetime import datetime, timedelta

import pytest
import zstandard
from buckets import Directory, Prefix, content
from conftest import ROOT
from standin import Download, Layer

from muniment import DamageError
from muniment.store import Store, deltas, objects_at
from muniment.store.blob_reader import key_of
from muniment.store.blobs import Blobs
from muniment.store.folder import FileDraft, Folder
from muniment.store.sweep import remove_all_but


def release(number, rows=300):
    """One cell changes with each release, and `ONLY-n` is in release n alone."""
    notes = random.Random(1)
    lines = [f"{row},R{int(row < number)},{notes.randbytes(16).hex()}\n" for row in range(rows)]
    return f"id,zone,note\nx,R9,ONLY-{number}\n{''.join(lines)}".encode()


def address(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def delta_of(number):
    return key_of(address(release(number))) + ".patch"


def family(blobs, count):
    stored = [None]
    for number in range(count):
        stored.append(blobs.put(release(number), like=stored[-1]))
    return stored[1:]


def dated(town, count):
    town.roll("")
    for number in range(count):
        town.write(f"{number}.csv", release(number))
    listed = ", ".join(f'2020-01-{number + 1:02d} = "{number}.csv"' for number in range(count))
    town.edit('path = "roll.csv"', f"releases = {{ {listed} }}")
    return town


def bases(place):
    """For each release that is kept as a delta, the number of its base."""
    numbers, keys = {address(release(number)): number for number in range(9)}, place.keys()
    found = {number: place.get(delta_of(number)) for number in range(9) if delta_of(number) in keys}
    return {number: numbers[data.splitlines()[-1].split()[0].decode()] for number, data in found.items()}


@pytest.fixture
def here(town):
    return Directory(town.folder / ".muniment")


def test_chains_are_short_and_a_family_ends(tmp_path):
    blobs = Blobs(Folder(tmp_path))
    stored = family(blobs, 66)
    assert [blobs.get(one) for one in stored] == [release(number) for number in range(66)]
    chains = [[stored.index(link.address) for link in blobs.chain(one)] for one in stored]
    assert (chains[23], chains[48], chains[63]) == ([23, 20, 16, 0], [48, 0], [63, 60, 48, 0])
    assert chains[64:] == [[64], [65, 64]] and max(map(len, chains)) == 4


def test_what_a_delta_would_not_halve_is_kept_whole(tmp_path, monkeypatch):
    blobs, noise = Blobs(Folder(tmp_path)), random.Random(2).randbytes
    first = blobs.put(release(0))
    unlike = [noise(9000), release(0)[:5000] + noise(9000), release(1, rows=20)]
    assert all(blobs.stored_as(blobs.put(data, like=first)).endswith(".zst") for data in unlike)
    for useless in (blobs.put(b"x"), blobs.put(b""), address(b"absent")):
        assert blobs.stored_as(blobs.put(noise(9000), like=useless)).endswith(".zst")

    monkeypatch.setattr("muniment.store.blobs.LARGE", 0)
    assert blobs.stored_as(blobs.put(release(1), like=first)) == delta_of(1)
    monkeypatch.setattr(deltas, "LARGEST", 10_000)
    lines = release(2).splitlines(keepends=True)
    assert blobs.stored_as(blobs.put_chunks(lines, like=first)) == key_of(address(release(2))) + ".zst"
    assert blobs.stored_as(blobs.put(release(3)[:9000], like=first)).endswith(".zst")


def test_releases_are_deltas_and_come_back_whole(town, here, tmp_path):
    dated(town, 4).build()
    town.write("roll.csv", release(4))
    town.edit('"3.csv"', '"3.csv", 2020-02-01 = "roll.csv"')
    town.build()
    town.write("roll.csv", release(5))
    town.build()
    assert bases(here) == {1: 0, 2: 0, 3: 0, 4: 0, 5: 4}
    for number in range(6):
        town.evidence(address(release(number)), tmp_path / f"{number}.csv")
        assert (tmp_path / f"{number}.csv").read_bytes() == release(number)
    town.bundle("2", "zone", file=tmp_path / "bundle.zip", whole_files=True)
    with zipfile.ZipFile(tmp_path / "bundle.zip") as bundle:
        assert release(3) in map(bundle.read, bundle.namelist())
    assert town.verify().ok and town.replay_all().ok

    assert content(here, delta_of(5), here.get(delta_of(5))) == release(5)  # by another binding of zstd


@pytest.mark.skipif(not shutil.which("zstd"), reason="zstd is not installed")
def test_the_manuals_script_restores_a_release_with_zstd_alone(tmp_path):
    *_, last = family(Blobs(Folder(tmp_path)), 8)
    page = (ROOT / "docs/deltas.md").read_text(encoding="utf-8")
    script = page.partition("```bash")[2].partition("```")[0]
    subprocess.run(["bash", "-c", f"{script}restore {last} out.csv"], cwd=tmp_path, check=True)
    assert (tmp_path / "out.csv").read_bytes() == release(7)


def test_each_file_of_a_folder_follows_its_namesake(town, here):
    town.roll("").edit("roll.csv", "data")
    for number in range(2):
        town.write("data/roll.csv", release(number))
        town.write("data/about.bin", random.Random(number).randbytes(9000))
        town.build()
    assert bases(here) == {1: 0}


def test_a_download_and_a_services_pages_follow_those_of_the_last_fetch(town, here, server):
    town.roll("", settings="requests_per_second = 2000").edit('path = "roll.csv"', f'url = "{server.url}/roll.csv"')
    for number in range(2):
        server.routes["/roll.csv"] = Download(release(number))
        town.build(refresh=True)
    assert bases(here) == {1: 0}

    shutil.rmtree(here.root)
    town.edit(f'url = "{server.url}/roll.csv"', f'arcgis = "{server.url}/rest/services/Roll/MapServer/0"')
    rows = [{"id": str(row), "zone": random.Random(row).randbytes(32).hex()} for row in range(300)]
    layer = server.routes["/MapServer/0"] = Layer(rows, cap=100)
    town.build()
    layer.run("DELETE FROM t WHERE id = '5'")  # which moves the bounds of every page
    town.build(refresh=True)
    assert len([key for key in here.keys() if key.endswith(".patch")]) == 3  # noqa: SIM118
    assert town.verify().ok


def test_a_workers_page_follows_the_one_in_its_place(town, here):
    town.write("muniment.toml", '[fields]\nzone = "text"')
    for number in range(2):
        with town.run() as run:
            source = run.source("worker", jurisdiction="j", fields={"zone": "zone"})
            source.capture(b"first", name="about.txt")
            source.capture(release(number), name="roll.csv").record("x", {"zone": "R9"}, line=2)
    assert bases(here) == {1: 0} and town.replay_all().failures == []


def test_a_damaged_base_is_reported_once_with_what_it_costs_and_mending_it_is_enough(town, here, tmp_path):
    dated(town, 4).build()
    root = key_of(address(release(0))) + ".zst"
    here.put(root, here.get(root)[:-9])
    [problem] = town.verify().problems
    assert problem.what == "0.csv, a capture of roll"
    assert problem.problem.endswith("roll#2 (2020-01-02), roll#3 (2020-01-03), roll#4 (2020-01-04).")
    assert town.why("2", "zone").value == "R1"
    with pytest.raises(DamageError, match=f"without {address(release(0))}, which is damaged"):
        town.evidence(address(release(3)), tmp_path / "out.csv")

    partly = town.mend([town.folder / "2.csv"])
    assert [one.what[:5] for one in partly.mended] == ["2.csv"]
    assert partly.remaining[0].problem.endswith("it: roll#2 (2020-01-02), roll#4 (2020-01-04).")
    assert town.mend([town.folder / "0.csv", town.folder / "1.csv"]).remaining == []
    assert 1 in bases(here) and key_of(address(release(1))) + ".zst" not in here.keys()  # noqa: SIM118

    here.put(delta_of(3), b"spoilt")
    assert [problem.what for problem in town.verify().problems] == ["3.csv, a capture of roll"]
    assert town.build() and town.verify().ok


def test_a_delta_that_misnames_its_base_is_blamed_with_every_release_that_it_costs(town, here):
    dated(town, 7).write("6.csv", release(5))
    town.edit('2020-01-07 = "6.csv"', '2020-01-07 = "7.csv", 2020-01-08 = "6.csv"')
    town.write("7.csv", release(7))
    town.build()
    delta = bytearray(here.get(delta_of(4)))
    delta[-20] = ord("1") if delta[-20] == ord("0") else ord("0")
    here.put(delta_of(4), bytes(delta))
    [problem] = town.verify().problems
    assert problem.what == "4.csv, a capture of roll" and problem.problem.startswith(f"{address(release(4))} is dam")
    assert all(f"roll#{number} (" in problem.problem for number in (6, 7, 8))
    assert town.mend([town.folder / "4.csv"]).remaining == []


def test_no_delta_rests_on_a_damaged_blob(town, here):
    town.roll(release(0)).build()
    here.put(key_of(address(release(0))) + ".zst", zstandard.compress(release(7)))
    town.roll(release(1)).build()
    assert bases(here) == {} and len(town.verify().problems) == 1


def test_a_purged_base_is_gone_and_its_dependants_stay_in_the_store_and_its_copy(town, tmp_path):
    place, copy = Directory(tmp_path / "store"), Directory(tmp_path / "copy")
    dated(town, 6).at(place).build()
    town.store_copy(copy.url)
    assert bases(place) == bases(copy) == {1: 0, 2: 0, 3: 0, 4: 0, 5: 4}
    town.withdraw("0.csv", reason="order")
    town.purge("0.csv", reason="order", confirm=True)
    assert town.store_copy(copy.url).verified.ok and town.verify().ok
    for store in (place, copy):
        assert bases(store) == {5: 4} and b"ONLY-0" not in store.unpacked()


def test_a_purge_does_not_begin_if_it_would_strand_a_dependant(town, here):
    dated(town, 2).build()
    town.withdraw("0.csv", reason="order")
    here.put(key_of(address(release(0))) + ".zst", b"spoilt")
    with pytest.raises(DamageError, match=r"1\.csv, a capture of roll is kept as a delta"):
        town.purge("0.csv", reason="order", confirm=True)
    assert town.mend([town.folder / "0.csv"]).remaining == []
    assert town.purge("0.csv", reason="order", confirm=True).remaining == [] and town.verify().ok


def test_a_copy_that_is_stopped_in_its_sweep_sweeps_again(town, tmp_path, monkeypatch):
    dated(town, 2).build()
    copy = Directory(tmp_path / "copy")
    town.store_copy(copy.url)
    town.withdraw("0.csv", reason="order")
    town.purge("0.csv", reason="order", confirm=True)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Folder, "remove", lambda *_: 1 / 0)
        town.store_copy(copy.url)
    assert town.store_copy(copy.url).verified.ok and b"ONLY-0" not in copy.unpacked()


def test_a_sweep_can_be_stopped_at_any_step(tmp_path, monkeypatch):
    def stopping(step, steps):
        return lambda *arguments, **options: step(*arguments, **options) if next(steps) else 1 / 0

    for allowed in itertools.count():
        store = Store(Folder(tmp_path / str(allowed)), create=True)
        stored = family(store.blobs, 10)
        needed = {stored[number]: release(number) for number in (1, 3, 5, 8, 9)}
        steps, finished = itertools.chain([True] * allowed, itertools.repeat(False)), False
        with monkeypatch.context() as patch:
            patch.setattr(Folder, "remove", stopping(Folder.remove, steps))
            patch.setattr(FileDraft, "publish", stopping(FileDraft.publish, steps))
            try:
                finished = remove_all_but(store, needed, list(store.objects.walk("blobs")))
            except ZeroDivisionError:
                assert {one: store.blobs.get(one) for one in needed} == needed
        remove_all_but(store, needed, list(store.objects.walk("blobs")))
        assert {one: store.blobs.get(one) for one in needed} == needed
        assert sorted(map(store.blobs.address_at, store.objects.walk("blobs"))) == sorted(needed)
        if finished:
            break
    assert allowed > 8


def test_no_circle_arises(tmp_path):
    store = Store(Folder(tmp_path / "store"), create=True)
    blobs, rival = store.blobs, Blobs(store.objects)
    a, b = family(blobs, 2)
    (tmp_path / "a.csv").write_bytes(release(0))
    assert rival.put_file(tmp_path / "a.csv", surely_new=True, like=b) == a
    assert rival.put_chunks([release(1)]) == b
    assert len(list(store.objects.walk("blobs"))) == 2

    remove_all_but(store, {b}, list(store.objects.walk("blobs")))
    assert [link.address for link in blobs.chain(blobs.put(release(0), like=b))] == [a, b]
    store.objects.remove(blobs.stored_as(b))
    assert [link.address for link in blobs.chain(blobs.put(release(1), like=a))] == [b]
    assert blobs.get(a) == release(0)

    # Only files from two stores, mixed by hand, can make one.
    store.objects.remove(blobs.stored_as(b))
    family(Blobs(Folder(tmp_path / "other")), 2)
    shutil.copy(tmp_path / "other" / delta_of(1), tmp_path / "store" / delta_of(1))
    blobs = Blobs(store.objects)
    assert blobs.problem(a) == blobs.problem(b) == "damaged"
    assert blobs.get(blobs.put(release(0), like=b)) == release(0) and not blobs.problem(b)


def test_no_version_of_a_base_stays_in_a_bucket_and_a_cached_delta_of_it_is_passed_over(s3, machine):
    place = Prefix(s3, versioned=True)
    machine("reader")
    reader = Store(objects_at(place.url), create=True)
    a, b = family(reader.blobs, 2)
    reader.objects.forget(reader.blobs.stored_as(a))
    machine("keeper")
    keeper = Store(objects_at(place.url, cached=False))
    remove_all_but(keeper, {b}, list(keeper.objects.walk("blobs")))
    assert reader.blobs.get(b) == release(1)
    assert bases(place) == {} and b"ONLY-0" not in place.unpacked()


def later(by):
    return type("Later", (datetime,), {"now": staticmethod(lambda zone: datetime.now(zone) + by)})


def test_a_base_is_locked_as_long_as_its_dependants(s3, machine, monkeypatch):
    from botocore.exceptions import ClientError

    def opened(days):
        """As if so many days had passed, after which a new lock would end that much later."""
        monkeypatch.setattr("muniment.store.bucket.datetime", later(timedelta(days)))
        return objects_at(place.url)

    def locks(blob):
        return [s3.head_object(**bucket.at(link.key))["ObjectLockRetainUntilDate"] for link in blobs.chain(blob)]

    def refuse(**_):
        raise ClientError({"Error": {"Code": "AccessDenied"}}, "any")

    machine("keeper")
    place = Prefix(s3, days=1)
    blobs = Blobs(bucket := objects_at(place.url))
    *_, previous = family(blobs, 5)
    latest = blobs.put(release(5), like=previous)
    own, *of_bases = locks(latest)
    assert len(of_bases) == 2 and min(of_bases) > own + timedelta(hours=1)
    Blobs(opened(20)).put(release(5))
    renewed, *of_bases = locks(latest)
    assert min(of_bases) >= renewed > own

    for number, call in enumerate(("put_object_retention", "get_object_lock_configuration"), 6):
        limited = opened(30)
        monkeypatch.setattr(limited.client, call, refuse)
        assert len(locks(Blobs(limited).put(release(number), like=latest))) == 1
