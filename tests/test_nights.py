"""A long series of nights: pages and merged copies, which are made tiny here, and what a run has to read."""

import shutil
from pathlib import Path

import pytest
from conftest import HOME, Town
from msgspec.structs import replace

from muniment.build import merging
from muniment.resolve.view import StoreView
from muniment.store import Store, objects_at, pages, transaction
from muniment.store.blobs import Blobs
from muniment.store.tables import get_table, put_table

NIGHTS, LOTS = 17, 60


@pytest.fixture(scope="module", autouse=True)
def tiny():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pages, "SIZES", (8, 2))
        patch.setattr(merging, "SPANS", (8, 2))
        patch.setattr(merging, "SMALL", 10)
        patch.setattr(transaction, "PREFIXES_FILED", 4)
        yield


def publish(town, night):
    """Each night rezones one lot for good. Lot 59 is away on the third, when lot 0 has a zone that it has no other."""
    zones = {lot: f"N{lot}" if 0 < lot <= night else "R" for lot in range(LOTS)}
    if night == 3:
        zones[0] = "SECRET"
        del zones[59]
    return town.roll("id,zone\n" + "".join(f"{lot},{zone}\n" for lot, zone in zones.items()))


@pytest.fixture(scope="module")
def built(tiny, tmp_path_factory):
    town = Town(tmp_path_factory.mktemp("nights"))
    for night in range(1, NIGHTS + 1):
        assert publish(town, night).build().position == night
    return town


@pytest.fixture
def feed(built, tmp_path, machine):
    """Each copy has its own history, and so needs its own memory of checkpoints."""
    (tmp_path / "homes/own").mkdir(parents=True)
    shutil.copy(Path(HOME.name, "signing-key.pem"), tmp_path / "homes/own")
    machine("own")
    return Town(shutil.copytree(built.folder, tmp_path / "feed"))


def opened(town):
    store = Store(objects_at(town.folder / ".muniment"))
    return store, StoreView.at(store)


def spoil(town, address):
    (town.folder / ".muniment" / opened(town)[0].blobs.stored_as(address)).write_bytes(b"spoilt")


def test_a_night_opens_no_small_table_that_a_merged_copy_has(feed, monkeypatch):
    token = feed.why("0", "zone", known_at=3).token
    copied = {part.records for table in opened(feed)[1].source("roll").tables[1:16] for part in table.parts}
    read, chunks = set(), Blobs.chunks
    monkeypatch.setattr(Blobs, "chunks", lambda self, address: read.add(address) or chunks(self, address))
    assert publish(feed, NIGHTS + 1).build().sources["roll"].records == LOTS
    assert [span.value for span in Town(feed.folder).history("0").history] == ["R", "SECRET", "R"]
    assert read
    assert not read & copied
    assert (feed.why(token).value, feed.why(token).status) == ("SECRET", "ended")
    assert feed.why("59", "zone", known_at=3).reason == "vanished"
    assert [span.ended and span.ended.reason for span in feed.history("59").history] == ["vanished", None]


def test_a_purge_takes_a_capture_out_of_every_merged_copy_and_keeps_the_pages(feed, tmp_path):
    zones = feed.column("zone")
    feed.withdraw("roll#3", reason="Order 44")
    feed.purge("roll#3", reason="Order 44", confirm=True)
    assert b"SECRET" not in feed.unpacked()
    assert feed.column("zone") == zones
    assert not feed.store_copy(tmp_path / "copy").verified.problems
    assert Town(feed.folder, store=str(tmp_path / "copy")).why("2", "zone", known_at=2).value == "N2"


def test_a_damaged_merged_copy_is_made_again_by_a_build_or_by_mend(feed):
    tables = opened(feed)[1].source("roll").tables
    spoil(feed, tables[7].merged.rows)
    spoil(feed, tables[3].merged.rows)
    assert len(feed.verify().problems) == 2
    feed.build()
    assert not feed.mend().remaining
    assert feed.why("5", "zone").value == "N5"


def test_replay_finds_a_merged_copy_that_differs_from_its_tables(feed):
    store, view = opened(feed)
    source = view.source("roll")
    table = source.tables[15]
    rows = put_table(store.blobs, get_table(store.blobs, table.merged.rows).slice(1))
    tables = (*source.tables[:15], replace(table, merged=replace(table.merged, rows=rows)), *source.tables[16:])
    run = transaction.Transaction(store, "tester")
    run.commit("build", replace(run.before, sources=run.refer([replace(source, tables=tables)])))
    assert "merged copy" in feed.replay_all().failures[0].what


def test_corrections_are_read_from_their_own_blobs_if_a_copy_is_damaged(town):
    publish(town, 1).build()
    for lot in range(9):
        town.correct(str(lot), "zone", f"C{lot}", reason="Survey")
    store, view = opened(town)
    _, copy = store.pages.of_state(view.run(view.position).state)
    spoil(town, copy)
    assert [Town(town.folder).why(str(lot), "zone").value for lot in (0, 8)] == ["C0", "C8"]
    assert len(town.verify().problems) == 1
