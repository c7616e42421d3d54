"""Recording runs of tiles, and asking which run made one."""

import itertools
import json
import os
import random
import signal
import subprocess
import sys

import morecantile
import pytest
import shapely
from conftest import Town

from muniment import InputError, NotFoundError

MADE = {"renderer": "mapnik@4", "sources": ["osm@1"]}
FLAGS = ["--renderer", "mapnik@4", "--source", "osm@1"]


def blobs(rng, zoom, count):
    """Patches with ragged edges, as expiry lists have."""
    side, tiles = 1 << zoom, set()
    for _ in range(count):
        left, top, size = rng.randrange(side), rng.randrange(side), rng.randint(1, 12)
        square = itertools.product(range(left, min(left + size, side)), range(top, min(top + size, side)))
        tiles |= {(zoom, x, y) for x, y in square if rng.random() < 0.93} | {(zoom, left, top)}
    return tiles


def quadkey(zoom, x, y):
    return "".join(str((x >> bit & 1) + 2 * (y >> bit & 1)) for bit in reversed(range(zoom)))


def run_at(town, tile, tileset="base"):
    try:
        return town.tiles_why(tileset, tile).position
    except NotFoundError:
        return None


def stale(town, **options):
    return set(town.tiles_stale("base", **options).tiles)


@pytest.mark.parametrize("seed", range(6))
def test_a_roll_up_holds_every_tile_and_its_over_coverage_counts_again(town, seed):
    rng = random.Random(seed)
    tiles, budget = blobs(rng, 6, 5) | blobs(rng, 9, 8), rng.choice([0.02, 0.06, 0.5])
    exact, generous = (town.tiles_record("base", tiles=tiles, budget=given, **MADE) for given in (None, budget))
    rolled = town.tiles_coverage(exact.run, budget=budget)
    assert all(quadkey(*tile).startswith(tuple(rolled.prefixes[tile[0]])) for tile in tiles)
    covered = sum(4 ** (zoom - len(prefix)) for zoom, own in rolled.prefixes.items() for prefix in own)
    assert (covered - len(tiles)) / len(tiles) == rolled.over_coverage == generous.over_coverage <= budget
    assert (exact.tiles, exact.over_coverage, generous.tiles) == (len(tiles), 0, len(tiles))
    assert town.tiles_coverage(generous.run).prefixes == rolled.prefixes
    assert town.tiles_why("base", min(tiles)).over_coverage == rolled.over_coverage


@pytest.mark.parametrize("seed", range(6))
def test_no_fewer_prefixes_fit_the_budget(town, seed):
    rng = random.Random(seed)
    tiles = [(4, x, y) for x in range(16) for y in range(16) if rng.random() < 0.3 + x / 25]
    keys = [quadkey(*tile) for tile in tiles]

    def least_extra(prefix):
        """For each number of prefixes that could cover the tiles under this one."""
        if not (inside := sum(key.startswith(prefix) for key in keys)):
            return {0: 0}
        options = {0: 0} if len(prefix) < 4 else {}
        for child in map(least_extra, (prefix + digit for digit in "0123" * bool(options))):
            sums = sorted(((a + b, x + y) for a, x in options.items() for b, y in child.items()), reverse=True)
            options = dict(sums)
        return options | {1: min(options.get(1, 256), 4 ** (4 - len(prefix)) - inside)}

    run, options = town.tiles_record("base", tiles=tiles, **MADE).run, least_extra("")
    for percent in (0, 3, 6, 20, 45):
        fewest = min(count for count, extra in options.items() if extra * 100 <= percent * len(tiles))
        assert town.tiles_coverage(run, budget=percent / 100).count == fewest


@pytest.mark.parametrize("seed", range(3))
def test_of_three_overlapping_runs_the_latest_wins_at_each_zoom(town, seed):
    rng, latest = random.Random(seed), {}
    for version in (1, 2, 3):
        tiles = blobs(rng, 4, 3) | (blobs(rng, 3, 1) if version != 2 else set())
        run = town.tiles_record("base", tiles=tiles, renderer="r@1", sources=[f"osm@{version}"])
        town.tiles_record("other", bbox="-180,-85,180,85", zoom="3-4", **MADE)
        latest |= dict.fromkeys(tiles, run.position)
    every = [(zoom, x, y) for zoom in (2, 3, 4) for x in range(1 << zoom) for y in range(1 << zoom)]
    assert [run_at(town, tile) for tile in every] == [latest.get(tile) for tile in every]
    assert stale(town) == {"{}/{}/{}".format(*tile) for tile, position in latest.items() if position != run.position}


def test_from_the_command_line_with_no_project(town, monkeypatch):
    town.write("expired.txt", "\ufeff14/4823/6160\r\n14/4823/6160\r\n\r\n13/2411/3080.png\r\n".encode("utf-16-le"))
    town.write("planet.pbf", "monday")
    town.write("map.mss", "blue")
    monkeypatch.chdir(town.folder)
    record = ["tiles", "record", "base", "--source", "osm=planet.pbf", "--source", "look=map.mss"]
    first = town.json(*record, "--list", "expired.txt", "--renderer", "mapnik@4")
    assert (first["tiles"], first["over_coverage"]) == (2, 0)
    answer = town.json("tiles", "why", "base", "14/4823/6160")
    assert (answer["run"], answer["renderer"], answer["exact"]) == (first["run"], "mapnik@4", True)
    assert "zoom 13, 14" in town.cli("tiles", "why", "base", "12/1205/1540", status=1).stderr
    assert not stale(town)
    town.write("map.mss", "green")
    assert "look" in town.cli("tiles", "stale", "base", "-o", "stale.txt").stdout
    assert (town.folder / "stale.txt").read_text() == "13/2411/3080\n14/4823/6160\n"
    second = town.json(*record, "--list", "stale.txt", "--zoom", "14", "--renderer", "mapnik@5")
    assert town.json("tiles", "diff", first["run"], second["run"])["causes"] == ["style", "renderer"]
    town.cli("tiles", "stale", "base", "-o", "stale.geojson")
    (feature,) = json.loads((town.folder / "stale.geojson").read_text())["features"]
    corners = feature["geometry"]["coordinates"][0]
    assert corners[0] + corners[2] == pytest.approx(morecantile.tms.get("WebMercatorQuad").bounds(2411, 3080, 13))
    served = town.json("tiles", "why", "base", "14/4823/6160", "--served", first["run"])["served"]
    assert (served["run"]["run"], served["runs_behind"]) == (first["run"], 1)
    assert "behind" in town.cli("tiles", "why", "base", "14/4823/6160", "--served", first["run"]).stdout
    assert "prefixes" in town.cli("tiles", "coverage", first["run"], "--budget", "0.06").stdout
    assert town.verify().ok and "tiles" in town.cli("log").stdout


def test_a_source_of_the_project_is_its_capture(town):
    town.roll("id,zone\n1,R1\n").build()
    run = town.tiles_record("base", tiles=["1/0/0"], renderer="r@1", sources=["roll"])
    assert run.sources[0].version == town.why("1", "zone").capture.address
    town.roll("id,zone\n1,R2\n")
    assert not stale(town)
    town.build()
    assert stale(town) == {"1/0/0"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--quadkey 0 --zoom 1 --source roads", "not a version"),
        ("--quadkey 0 --zoom 1 --source roads@latest", "not a version"),
        ("--quadkey 0 --zoom 1 --source roads=gone.pbf", "no file or folder"),
        ("--quadkey 0 --zoom 1 --source osm@2", "two versions"),
        ("--quadkey 0 --zoom 1 --renderer mapnik", "no fixed version"),
        ("--quadkey 04 --zoom 2", "no quadkey"),
        ("--quadkey 0 --zoom 1 --budget -1", "not a budget"),
        ("--bbox 0,0,1,1", "Give --zoom"),
        ("--bbox 0,5,1,1 --zoom 3", "WEST,SOUTH"),
        ("--bbox -180,-80,179,80 --zoom 30", "limit"),
        ("--list list.txt", "list.txt: line 3"),
        ("list.txt", "use --list"),
        ("--quadkey 0 --zoom 1 --grid WebMercator", "WebMercatorQuad"),
        ("", "which tiles"),
    ],
)
def test_what_cannot_be_recorded_says_why(town, monkeypatch, arguments, message):
    monkeypatch.chdir(town.write("list.txt", "1/0/0\n\n1/2/0\n").parent)
    assert message in town.cli("tiles", "record", "base", *FLAGS, *arguments.split(), status=2).stderr


def test_a_line_of_imposm_stands_for_the_tiles_below_it(town):
    plain, imposm = (town.write(name, "12/1/1\n14/100/100\n") for name in ("expired.list", "120000.000.tiles"))
    assert town.tiles_record("a", lists=[plain], **MADE).tiles == 2
    assert town.tiles_record("base", lists=[imposm], **MADE).tiles == 1 + 4 + 16 + 1
    assert [run_at(town, tile) for tile in ("14/7/7", "14/8/7", "11/0/0", "13/50/50")] == [2, None, None, None]


def test_a_country_at_zoom_18_is_small_and_a_box_may_cross_the_antimeridian(town):
    grid = morecantile.tms.get("WebMercatorQuad")
    first, last = grid.tile(-124.8, 49.4, 18), grid.tile(-66.9, 24.5, 18)
    run = town.tiles_record("base", bbox=(-124.8, 24.5, -66.9, 49.4), zoom=18, **MADE)
    assert run.tiles == (last.x - first.x + 1) * (last.y - first.y + 1) > 900_000_000
    assert sum(path.stat().st_size for path in town.files()) < 5000
    assert [run_at(town, (18, last.x + n, last.y)) for n in (0, 1)] == [1, None]
    town.tiles_record("base", bbox="170,-10,-170,10", zoom=3, **MADE)
    assert [run_at(town, (3, x, 3)) for x in (0, 1, 6, 7)] == [2, None, None, 2]


def test_a_run_with_a_budget_makes_just_its_own_tiles_fresh(town):
    square = [(2, x, y) for x in (0, 1) for y in (0, 1)]
    town.tiles_record("base", tiles=square, **MADE)
    run = town.tiles_record("base", tiles=square[:3], budget=0.5, renderer="mapnik@4", sources=["osm@2"])
    assert (run_at(town, "2/1/1"), run.over_coverage) == (1, 1 / 3)
    assert stale(town) == {"2/1/1"}
    town.tiles_record("base", tiles=square, renderer="mapnik@4", sources=["osm@2"])
    assert (stale(town), len(stale(town, sources=["osm@3"])), len(stale(town, renderer="mapnik@5"))) == (set(), 4, 4)


@pytest.mark.parametrize("name", ["WorldCRS84Quad", "CanadianNAD83_LCC"])
def test_a_grid_that_is_no_quadtree_uses_intervals(town, shared, name):
    grid, box = morecantile.tms.get(name), (-80.0, 44.0, -70.0, 50.0)
    run = town.tiles_record("base", bbox=box, zoom=5, grid=str(shared / f"vectors/tilematrixsets/{name}.json"), **MADE)
    assert all(run_at(town, (5, *grid.tile(lon, lat, 5)[:2])) for lon in (-79.9, -75, -70.1) for lat in (44.1, 49.9))
    assert not run_at(town, (5, *grid.tile(-120, 60, 5)[:2]))
    assert sum(last - first + 1 for _, first, last in town.tiles_coverage(run.run).intervals[5]) == run.tiles
    assert town.tiles_record("base", tiles=["0/1/0"], **MADE).tiles == 1
    with pytest.raises(InputError, match="not a quadtree"):
        town.tiles_coverage(run.run, budget=0.06)


def test_a_run_that_fails_records_what_it_completed(town):
    with pytest.raises(ZeroDivisionError), town.tiles("base", **MADE) as run:
        run.source("font", town.write("a.ttf", "letters"))
        for x in (1, 0):
            run.done(1, x, 1 // x - 1)
    answer = town.tiles_why("base", "1/1/0")
    assert (answer.run, answer.tiles, answer.partial) == (run.id, 1, "it raised ZeroDivisionError")
    assert [(source.name, source.kind) for source in answer.sources] == [("osm", "data"), ("font", "style")]


@pytest.mark.parametrize(("ending", "status", "tiles"), [("true", 0, 4), ("exit 7", 1, 1), ("kill -9 $$", 1, 1)])
def test_a_command_is_credited_with_its_list_only_if_it_succeeds(town, ending, status, tiles):
    script = f'echo 1/0/0 >> "$MUNIMENT_TILES_DONE"; {ending}'
    command = ["tiles", "run", "base", *FLAGS, "--bbox", "-9,-9,9,9", "--zoom", "1", "--json", "--", "sh", "-c", script]
    assert json.loads(town.cli(*command, status=status).stdout)["tiles"] == tiles


@pytest.mark.parametrize("writer", ["build", "tiles record"])
def test_a_question_reads_the_journal_of_a_killed_run_and_only_a_writer_commits_it(town, writer):
    script = """if True:
        import sys, muniment
        with muniment.Project(sys.argv[1]).tiles("base", renderer="r@1", sources=["osm@1"]) as run:
            run.done(4, 1, 1)
            with run.journal.open("a") as file:
                file.write("4/1/1" + "\\n4/2/1")  # of 4/2/12, say
            print(run.id, flush=True)
            sys.stdin.read()"""
    town.folder.mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, town.folder], **pipes) as worker:
        id = worker.stdout.readline().strip()
        town.cli("tiles", "why", "base", "4/1/1", status=1)
        os.kill(worker.pid, signal.SIGKILL)

    def stored():
        return {path: path.read_bytes() for path in town.folder.rglob("*") if path.is_file() and path.name != "lock"}

    before = stored()
    town.cli("log", status=1)  # there is no run yet
    answer = town.tiles_why("base", "4/1/1")
    assert (answer.run, answer.tiles) == (id, 1)
    assert "it was killed, and waits for the next `muniment build`" in town.cli("tiles", "why", "base", "4/1/1").stdout
    stale = town.tiles_stale("base", sources=["osm@2"])
    assert stale.tiles == ["4/1/1"] and id in stale.warnings[0]
    assert [one.name for one in town.tiles_list().tilesets] == ["base"]
    assert stored() == before

    if writer == "build":
        town.roll("id,zone\n1,R1\n")
        town.build(plan=True)
        town.cli("log", status=1)
        town.build()
    else:
        town.tiles_record("base", tiles=["4/3/3"], **MADE)
    answer = town.tiles_why("base", "4/1/1")
    assert (answer.run, answer.position, answer.tiles, answer.partial) == (id, 1, 1, "it was killed")
    assert len(town.log().runs) == 2


def test_the_cached_index_follows_the_ledger(town):
    for x in range(55):
        town.tiles_record("base", tiles=[(6, x, 0)], **MADE)
    assert run_at(town, "6/54/0") == 55
    town.tiles_record("base", tiles=["6/3/0"], **MADE)
    assert [run_at(one, f"6/{x}/0") for one in (town, Town(town.folder)) for x in (2, 3)] == [3, 56] * 2


def test_a_box_in_a_projected_grid_is_where_it_should_be_or_is_refused(town):
    run = town.tiles_record("base", bbox="174,-37,175,-36", zoom=8, grid="NZTM2000Quad", **MADE)
    assert (run.tiles, run_at(town, "8/128/115")) == (9, 1)
    with pytest.raises(InputError, match="no tile at all"):
        town.tiles_record("eu", bbox="-74,40,-73,41", zoom=5, grid="EuropeanETRS89_LAEAQuad", **MADE)
    town.tiles_record("ca", bbox="-130,55,-129.9,55.1", zoom=6, grid="CanadianNAD83_LCC", **MADE)
    town.tiles_stale("ca", path := town.folder / "stale.geojson", sources=["osm@2"])
    assert shapely.union_all(shapely.from_geojson(path.read_text())).contains(shapely.box(-130, 55, -129.9, 55.1))


def test_the_present_version_is_that_of_the_last_run_to_start_and_make_a_tile(town):
    with town.tiles("base", **MADE) as slow:
        slow.done(1, 0, 0)
        town.tiles_record("base", tiles=["1/0/0", "1/1/1"], renderer="mapnik@4", sources=["osm@2"])
    town.tiles_run("base", ["false"], renderer="mapnik@4", sources=["osm@typo"])
    assert stale(town) == {"1/0/0"}
