"""The list of stale tiles stays true through expiry passes, rebuilds and folders that are recorded again."""

import os
import random
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from hashlib import sha256

import pytest

from muniment import InputError, NotFoundError

TILES = [f"6/{x}/{y}" for x in range(28) for y in range(25)]


def record(town, version, tiles=TILES, **options):
    return town.tiles_record("base", tiles=tiles, renderer="r@1", sources=[f"osm@{version}"], **options)


def stale(town, **options):
    return set(town.tiles_stale("base", **options).tiles)


def test_a_whole_expiry_list_leaves_the_other_tiles_good(town):
    record(town, "v1")
    record(town, "v2", TILES[:1])
    assert len(stale(town)) == 699
    assert "--only-changed" in town.cli("tiles", "stale", "base").stdout

    listed = town.write("expired.txt", TILES[0])
    flags = ["--list", listed, "--source", "osm@v2", "--renderer", "r@1", "--only-changed"]
    assert "good for osm v1 is good for v2" in town.cli("tiles", "record", "base", *flags).stdout
    assert not stale(town)
    assert "drawn from v1, good for v2" in town.cli("tiles", "why", "base", TILES[1]).stdout
    assert town.tiles_why("base", TILES[1], known_at=2).good_for == {}
    assert [town.tiles_why("base", TILES[0], known_at=run).position for run in (1, 2, 3)] == [1, 2, 3]
    assert len(stale(town, renderer="r@2")) == 700

    rows = town.sql_rows("SELECT run, sources, tiles, only_changed FROM tile_runs", known_at=3).rows
    assert [list(row.values()) for row in rows[::2]] == [[1, ["osm@v1"], 700, False], [3, ["osm@v2"], 1, True]]
    record(town, "v2", ["7/0/0"])
    with pytest.raises(NotFoundError, match="by then"):
        town.tiles_why("base", "7/0/0", known_at=3)


@pytest.mark.parametrize("says_since", [False, True])
def test_a_month_of_passes_with_one_skipped_and_one_failed(town, says_since):
    rng = random.Random(7)
    days = [str(date(2026, 5, 1) + timedelta(number)) for number in range(31)]
    record(town, days[0])
    right_on = dict.fromkeys(TILES, 0)
    """The last day on which each tile is known to have been right."""
    for day in range(1, 31):
        expired = rng.sample(TILES, rng.choice([0, 3, 40]) if day != 17 else 40)
        made = {"renderer": "r@1", "sources": [f"osm@{days[day]}"], "only_changed": True}
        if says_since:
            made["since"] = [f"osm@{days[day - 1]}"]
        if day == 17:
            with pytest.raises(OSError, match="full"), town.tiles("base", **made) as run:
                run.done_all(expired[:10])
                raise OSError("The disk is full.")
            right_on |= dict.fromkeys(expired[:10], day)
        elif day != 8:
            town.tiles_record("base", tiles=expired, **made)
            right_on = {tile: day if tile in expired or last == day - 1 else last for tile, last in right_on.items()}
        wanted = {tile for tile, last in right_on.items() if last != day}
        assert stale(town, sources=made["sources"]) == wanted, day
        if day in (12, 24):
            assert len(wanted) > 500
            record(town, days[day], sorted(wanted), budget=0.06)
            right_on = dict.fromkeys(TILES, day)
    assert not stale(town)


def test_a_pass_speaks_only_for_its_zooms_and_for_the_sources_that_it_moved(town):
    def made(tiles, osm, look, **options):
        town.tiles_record("base", tiles=tiles, renderer="r@1", sources=[osm], styles=[look], **options)

    made(["1/0/0", "2/0/0", "2/1/1", "2/2/2"], "osm@1", "look@1")
    made(["1/0/0", "2/0/0", "2/1/1"], "osm@1", "look@2")
    made(["2/0/0"], "osm@2", "look@2", only_changed=True)
    assert stale(town) == {"1/0/0", "2/2/2"}


def test_a_failed_pass_can_be_tried_again_but_a_quiet_one_does_not_stand_in_for_it(town):
    record(town, 1)
    flags = {"renderer": "r@1", "sources": ["osm@2"], "only_changed": True, "tiles": TILES[:5]}
    town.tiles_run("base", ["false"], **flags)
    town.tiles_run("base", ["true"], **flags)
    assert not stale(town)
    town.tiles_run("base", ["false"], **flags | {"sources": ["osm@3"]})
    record(town, 3, [], only_changed=True)
    assert len(stale(town)) == 700


@pytest.mark.parametrize(
    "versions",
    [
        (1, 3),
        ("a3f9c1", "a3f9c2"),
        ("x7k1", "x7k2"),
        ("2026-05-01", "2026-05-03"),
        ("2026-05-01T00:00", "2026-05-02T00:00"),
    ],
    ids=["counter", "hash", "id", "date", "time"],
)
def test_a_pass_may_have_been_skipped_unless_the_list_is_said_to_span_the_versions(town, versions):
    before, after = versions
    record(town, before)
    assert f"--since osm@{before}" in record(town, after, TILES[:1], only_changed=True).warnings[0]
    assert len(stale(town)) == 699
    record(town, after, TILES[:1], only_changed=True, since=[f"osm@{before}"])
    assert not stale(town)


def test_neither_a_file_nor_an_earlier_long_pass_hides_one_that_was_skipped(town):
    def passed(content, day, **options):
        sources = {"roll": town.write("roll.csv", content)}
        town.tiles_record("file", tiles=TILES[: 1 if options else 3], renderer="r@1", sources=sources, **options)
        record(town, day, TILES[: 1 if options else 3], **options)
        return town.tiles_stale("file").count, len(stale(town))

    passed("one", "2026-05-01")
    since = [f"roll@sha256:{sha256(b'one').hexdigest()}", "osm@2026-05-01"]
    assert passed("two", "2026-05-03", only_changed=True, since=since) == (0, 0)
    assert passed("four", "2026-05-05", only_changed=True) == (2, 2)


def test_an_added_source_or_style_makes_stale_the_tiles_that_were_drawn_without_it(town):
    def made(tiles, *sources, **options):
        town.tiles_record("base", tiles=tiles, renderer="r@1", sources=["osm@1", *sources], **options)
        return len(stale(town))

    made(TILES)
    assert made(TILES[:1], "style@1", only_changed=True) == 699
    assert "style  style  none → 1" in town.cli("tiles", "stale", "base").stdout
    assert made(TILES[1:], "style@1") == 0
    assert made(TILES[:1], "style@1", "wake@1") == 699
    assert made(TILES[:1], "style@1", "wake@1", only_changed=True, since=["wake@none"]) == 0
    assert made(TILES[:1], "style@1", "wake@2", only_changed=True) == 0
    assert made(TILES[:1], "style@1", "wake@4", only_changed=True, since=["wake@3"]) == 699
    assert (made(TILES), made(TILES[:1], "style@1")) == (0, 699)


def test_a_release_of_the_project_that_no_pass_saw_leaves_tiles_stale(town):
    def release_and_pass(zones, tiles, **options):
        for zone in zones:
            town.roll(f"id,zone\n1,{zone}\n").build()
        town.tiles_record("base", tiles=tiles, renderer="r@1", sources=["roll"], **options)
        return stale(town)

    assert release_and_pass("A", TILES[:2]) == set()
    assert release_and_pass("B", TILES[:1], only_changed=True) == set()
    assert release_and_pass("CD", TILES[:1], only_changed=True) == {TILES[1]}


def test_an_older_version_becomes_the_present_one_only_when_every_tile_goes_back(town):
    record(town, "2026-05-14")
    record(town, "2026-01-01", TILES[:1])
    found = town.tiles_stale("base")
    assert found.tiles == TILES[:1] and "2026-05-14 is taken to be the present version" in found.warnings[0]
    assert len(stale(town, sources=["osm@2026-01-01"])) == 699
    record(town, "2026-01-01", found.tiles)  # a loop that draws the stale tiles would never end
    with pytest.raises(InputError, match="To go back, give --source osm@2026-01-01"):
        stale(town)
    record(town, "2026-01-01", stale(town, sources=["osm@2026-01-01"]))
    assert not stale(town)


def test_of_a_folder_that_is_recorded_again_only_the_tile_that_changed_counts(town):
    paths = [town.write(f"tiles/6/0/{y}.png", "old") for y in range(3)]
    folder = town.folder / "tiles"
    record(town, 1, [], archive=folder)
    paths[0].write_text("new")
    paths[1].write_text("old")  # as a copy would
    assert record(town, 2, [], archive=folder).tiles == 1
    assert stale(town) == {"6/0/1", "6/0/2"}

    paths[1].write_text("made for a list")
    os.utime(paths[1], (1e9, 1e9))
    record(town, 2, ["6/0/1"])
    assert record(town, 3, [], archive=folder).tiles == 0
    assert len(stale(town)) == 3
    assert record(town, 3, [], archive=folder, everything=True).tiles == 3
    assert not stale(town) and town.verify().ok


def test_of_an_mbtiles_that_is_recorded_again_only_the_tile_that_changed_counts(town):
    path = town.write("a.mbtiles", "")
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("CREATE TABLE metadata (name, value)")
        db.execute("CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)")
        db.executemany("INSERT INTO tiles VALUES (2, ?, 3, 'old')", [(0,), (1,), (2,)])
        record(town, 1, [], archive=path)
        db.execute("UPDATE tiles SET tile_data = 'new' WHERE tile_column = 1")
    record(town, 2, None, archive=path)
    assert stale(town) == {"2/0/0", "2/2/0"}
    town.tiles_run("base", ["true"], renderer="r@1", sources=["osm@2"], archive=path, everything=True)
    assert not stale(town)
    record(town, 3, None, archive=path, only_changed=True)
    assert not stale(town)

    town.tiles_record("listed", tiles=["2/0/0"], renderer="r@1", sources=["osm@1"])
    first = town.tiles_record("listed", archive=path, renderer="r@1", sources=["osm@2"])
    assert (town.tiles_stale("listed").tiles, "cannot be compared" in first.warnings[0]) == (["2/0/0"], True)


def test_a_pass_does_not_hide_a_change_of_style_or_of_a_source_that_since_leaves_out(town):
    def made(tiles, version, **options):
        sources = [f"osm@{version}", f"roll@{version}"]
        town.tiles_record("base", tiles=tiles, renderer="r@1", sources=sources, styles=[f"look@{version}"], **options)
        return {change.name for change in town.tiles_stale("base").outdated}

    made(TILES, 1)
    assert made(TILES[:1], 2, only_changed=True) == {"look"}
    made(TILES, 2)
    assert made(TILES[:1], 3, only_changed=True, since=["osm@2"]) == {"look", "roll"}


def test_a_pass_that_fails_at_once_leaves_every_tile_stale(town):
    record(town, "9f2c41a")
    town.tiles_run("base", ["false"], renderer="r@1", sources=["osm@07be3d5"], only_changed=True)
    assert len(stale(town)) == 700


def test_a_list_without_the_tiles_above_its_own_says_nothing_of_their_zooms(town):
    record(town, 1, None, quadkeys=["0320"], zoom="5-7")
    listed = town.write("expired.txt", "6/16/24\n")
    run = record(town, 2, None, lists=[listed], meaning="imposm", zoom="5-7", only_changed=True)
    assert "At zoom 5 the list lacks" in run.warnings[0]
    assert town.tiles_stale("base").by_zoom == {5: 4}
    with pytest.raises(InputError, match="only at zoom 6"):
        record(town, 3, None, lists=[listed], zoom=5, only_changed=True)


def test_going_back_to_a_version_that_was_present_makes_the_later_ones_tiles_stale(town):
    record(town, "3.1")
    record(town, "3.2", TILES[:1])
    record(town, "3.1", TILES[1:2])
    found = town.tiles_stale("base")
    assert found.tiles == TILES[:1] and "since it was used after 3.2" in found.warnings[0]


def test_a_pass_that_goes_back_makes_the_older_version_the_present_one(town):
    record(town, "v5")
    record(town, "v4", TILES[:1], only_changed=True, since=["osm@v5"])
    found = town.tiles_stale("base")
    assert (found.tiles, found.warnings) == ([], [])
    record(town, "v3", TILES[1:2])
    assert stale(town) == {TILES[1]}


def test_passes_may_be_recorded_out_of_order(town):
    record(town, 1)
    record(town, 3, TILES[:1], only_changed=True, since=["osm@2"])
    record(town, 2, TILES[1:2], only_changed=True, since=["osm@1"])
    assert stale(town) == {TILES[1]}
    assert town.tiles_why("base", TILES[2]).good_for == {"osm": "3"}


@pytest.mark.parametrize("after", ["v2", "v3"])
def test_the_first_pass_after_going_back_must_say_where_its_list_starts(town, after):
    record(town, "v1", TILES[:3])
    record(town, "v2", TILES[:3])
    record(town, "v1", TILES[:1])
    assert "--since osm@v1" in record(town, after, TILES[1:2], only_changed=True).warnings[0]
    assert stale(town) == {"v2": {TILES[0]}, "v3": {TILES[0], TILES[2]}}[after]
