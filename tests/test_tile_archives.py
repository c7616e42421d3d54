"""Stamping, serving and building tiles. They are read back with other people's decoders."""

import gzip
import io
import json
import random
import shutil
import sqlite3
import zlib
from contextlib import closing

import mapbox_vector_tile
import morecantile
import pyogrio
import pytest
import shapely
from conftest import Town
from PIL import Image
from pmtiles import reader
from samples import saved
from starlette.responses import Response
from starlette.testclient import TestClient

from muniment import InputError
from muniment.web import TileRunMiddleware, TileServer

MADE = {"renderer": "mapnik@4", "sources": ["osm@1"]}
GRID = morecantile.tms.get("WebMercatorQuad")
WATER = mapbox_vector_tile.encode(
    {"name": "water", "features": [{"id": id, "geometry": "POINT(1 1)", "properties": {}} for id in (0, 1)]}
)


def tiles_of(path):
    if path.suffix == ".pmtiles":
        return dict(reader.all_tiles(reader.MemorySource(path.read_bytes())))
    with closing(sqlite3.connect(path)) as db:
        rows = db.execute("SELECT zoom_level, tile_column, tile_row, tile_data FROM tiles")
        return {(zoom, x, 2**zoom - 1 - row): data for zoom, x, row, data in rows}


def decoded(data):
    """The content and the stamp. Like some browsers, it reads only the first member of a gzip."""
    if data.startswith(b"\x89PNG"):
        image = Image.open(io.BytesIO(data))
        return image.tobytes(), image.info.get("muniment")
    layers = mapbox_vector_tile.decode(zlib.decompress(data, 31) if data[:2] == b"\x1f\x8b" else data)
    stamp = layers.pop("muniment", None)
    return layers, stamp and stamp["features"][0]["properties"]["run"]


@pytest.mark.parametrize("ending", [".pmtiles", ".mbtiles"])
@pytest.mark.parametrize(
    "name",
    [
        "data/tiles/stamen_toner_z3.pmtiles",
        "data/tiles/boca_raton_parcels.pmtiles",
        "data/tiles/plain_1.mbtiles",
        "vectors/pmtiles/test_fixture_1.pmtiles",
    ],
)
def test_real_archives_record_stamp_and_decode(town, shared, name, ending):
    source, target = shared / name, town.write("a", "").with_suffix(ending)
    run = town.json("tiles", "record", "base", source, "--source", "osm@1", "--renderer", "r@1")
    assert "stamped" in town.cli("tiles", "stamp", "base", source, "-o", target).stdout
    before, after = tiles_of(source), tiles_of(target)
    assert (before.keys(), len(set(before.values())), run["tiles"]) == (
        after.keys(),
        len(set(after.values())),
        len(after),
    )
    for tile in sorted(before)[:: len(before) // 8 + 1]:
        assert decoded(after[tile]) == (decoded(before[tile])[0], run["run"])
        assert town.tiles_why("base", tile).run == run["run"]
    if ending == ".pmtiles":
        archive = reader.Reader(reader.MemorySource(target.read_bytes()))
        assert archive.metadata()["muniment_run"] == run["run"]
        assert archive.header()["tile_contents_count"] == len(set(before.values()))
    assert "exists" in town.cli("tiles", "stamp", "base", source, "-o", target, status=2).stderr


def test_the_vector_tile_fixtures_take_a_stamp_and_then_another(town, shared):
    runs = [town.tiles_record("base", tiles=["0/0/0"], **MADE).run for _ in range(2)]
    paths = sorted((shared / "vectors/mvt-fixtures").glob("*/tile.mvt"))
    for number, path in enumerate(paths):
        once, twice = (town.folder / f"{number}-{n}.mvt" for n in (1, 2))
        town.tiles_stamp("base", path, once, run=runs[0])
        town.tiles_stamp("base", once, twice, run=runs[1])
        assert [decoded(one.read_bytes()) for one in (once, twice)] == [
            (decoded(path.read_bytes())[0], r) for r in runs
        ]
        assert once.stat().st_size == twice.stat().st_size
        assert town.tiles_why("base", "0/0/0", served=once).served.runs_behind == 1
    assert len(paths) > 9


def test_a_folder_is_stamped_tile_by_tile_and_an_untouched_one_keeps_its_bytes(town):
    folder = town.write("tiles/1/0/0.pbf", gzip.compress(WATER)).parents[2]
    town.write("tiles/1/1/0.pbf", gzip.compress(WATER) + gzip.compress(WATER.replace(b"water", b"roads")))
    first = town.tiles_record("base", archive=folder, **MADE).run
    town.tiles_stamp("base", folder, stamped := town.folder / "stamped")
    town.write("stamped/1/1/1.pbf", WATER)
    second = town.tiles_record("base", tiles=["1/1/1"], **MADE).run
    result = town.tiles_stamp("base", stamped, target := town.folder / "all.mbtiles")
    tiles = tiles_of(target)
    assert (result.stamped, result.kept, tiles[1, 0, 0]) == (1, 2, (stamped / "1/0/0.pbf").read_bytes())
    assert [decoded(tiles[tile])[1] for tile in sorted(tiles)] == [first, first, second]
    assert decoded(tiles[1, 1, 0])[0].keys() == {"water", "roads"}
    assert WATER in gzip.decompress(tiles[1, 1, 1])  # and so its id 0
    with closing(sqlite3.connect(target)) as db:
        assert db.execute("SELECT tile_row FROM tiles WHERE tile_column = 0").fetchall() == [(1,)]


@pytest.mark.parametrize("name", ["stamen_toner_z3.pmtiles", "plain_1.mbtiles"])
def test_an_archive_that_was_cut_short_is_refused(town, shared, name):
    path = town.write(name, (shared / "data/tiles" / name).read_bytes()[:20_000])
    with pytest.raises(InputError, match="damaged or cut short"):
        town.tiles_record("base", archive=path, **MADE)


def test_the_header_is_read_from_the_bytes_that_are_sent(town):
    with town.tiles("base", **MADE) as run:
        picture = run.stamp(saved(lambda out: Image.new("L", (2, 2)).save(out, "PNG")))
        town.write("tiles/1/0/0.pbf", gzip.compress(run.stamp(WATER)))
        town.write("tiles/1/0/1.pbf", WATER)
    served = TestClient(TileServer(town.folder / "tiles"))
    wrapped = TestClient(TileRunMiddleware(Response(picture, media_type="image/png")))
    for client in (served, wrapped):
        reply = client.get("/1/0/0.pbf")
        assert reply.headers["X-Tile-Run"] == decoded(reply.content)[1] == run.id
        again = client.get("/1/0/0.pbf", headers={"If-None-Match": reply.headers["ETag"]})
        assert (again.status_code, again.content, again.headers["X-Tile-Run"]) == (304, b"", run.id)
    assert "X-Tile-Run" not in served.get("/1/0/1").headers
    assert "Content-Encoding" not in served.get("/1/0/0", headers={"Accept-Encoding": "identity"}).headers
    assert [served.get(path).status_code for path in ("/1/1/1", "/1/2/0", "/../a")] == [204, 404, 404]


def lots(town, shapes, zones):
    features = [
        {"type": "Feature", "geometry": shapely.geometry.mapping(shape), "properties": {"id": id, "zone": zones[id]}}
        for id, shape in shapes.items()
    ]
    town.roll(
        json.dumps({"type": "FeatureCollection", "features": features}),
        'zone = "text"\nshape = "geometry"',
        'zone = "zone"\nshape = "geometry"',
        "guards = { vanished = 1 }",
        "lots.geojson",
    ).build()


@pytest.mark.parametrize(("seed", "ending"), [(0, ".pmtiles"), (1, ".mbtiles")])
def test_an_incremental_build_decodes_as_a_full_one(town, seed, ending):
    rng = random.Random(seed)

    def somewhere():
        point = shapely.Point(-72.5 + rng.random() / 20, 43 + rng.random() / 20)
        line = shapely.LineString([point, (point.x + 0.01, point.y + 0.007)])
        return rng.choice([point, line, *(point.buffer(size, 2) for size in (1e-5, 3e-4, 3e-4, 4e-3))])

    shapes = {str(id): somewhere() for id in range(40)}
    zones, path = dict.fromkeys(map(str, range(50)), "R1"), town.folder / f"lots{ending}"
    lots(town, shapes, zones)
    town.tiles_build("lots", path, fields=["zone"], zoom="9-16")
    for step in range(3):
        moved, gone, rezoned = rng.sample(sorted(shapes), 3)
        shapes |= {moved: somewhere(), str(40 + step): somewhere()}
        del shapes[gone]
        zones[rezoned] = f'C"{step}'
        lots(town, shapes, zones)
        before, stale = tiles_of(path), set(town.tiles_stale("lots").tiles)
        built = town.tiles_build("lots")
        town.tiles_build(f"whole{step}", whole := town.folder / f"{step}{ending}", fields=["zone"], zoom="9-16")
        after = tiles_of(path)
        assert {t: decoded(data)[0] for t, data in after.items()} == {
            t: decoded(d)[0] for t, d in tiles_of(whole).items()
        }
        for tile, data in after.items():
            assert decoded(data)[1] == built.run if "{}/{}/{}".format(*tile) in stale else data == before[tile]
        assert built.kept > built.tiles == len(stale)
    assert (town.tiles_build("lots").run, town.tiles_stale("lots").count) == (None, 0)


def test_correcting_one_lot_makes_only_its_tiles_stale_and_a_pixel_leads_to_the_bytes(shared, tmp_path):
    city, lot = Town(tmp_path), "1000970006"
    for path in (shared / "data/nyc").glob("lots.*"):
        shutil.copyfile(path, tmp_path / path.name)
    city.roll((tmp_path / "lots.shp").read_bytes(), name="lots.shp").edit('key = "id"', 'key = "BBL"')
    city.edit('zone = "zone"', 'zone = "ZoneDist1"\nshape = "geometry"\nowner = "OwnerName"')
    city.edit('zone = "text"', 'zone = "text"\nshape = "geometry"\nowner = "text"')
    city.build()
    first = city.json("tiles", "build", "lots", "--field", "zone", "--zoom", "10-18")
    before = tiles_of(tmp_path / "lots.pmtiles")
    city.correct(lot, "owner", "Someone", reason="not drawn")
    assert city.tiles_stale("lots").count == 0
    city.correct(lot, "zone", "R9", reason="rezoned")
    own = {
        tile
        for tile, data in before.items()
        if any(feature["properties"]["entity"] == f"j/{lot}" for feature in decoded(data)[0]["entities"]["features"])
    }
    assert set(city.json("tiles", "stale", "lots")["tiles"]) == {"{}/{}/{}".format(*tile) for tile in own}
    assert len(before) > 5 * len(own) >= 5 * 9
    assert "keep their bytes" in city.cli("tiles", "build", "lots").stdout

    inside = shapely.from_wkt(city.why(lot, "shape").value).representative_point()
    x, y, zoom = tile = GRID.tile(inside.x, inside.y, 18)
    box = GRID.bounds(tile)
    pixel = (inside.x - box.left) / (box.right - box.left) * 256, (box.top - inside.y) / (box.top - box.bottom) * 256
    ask = ["tiles", "why", "lots", f"{zoom}/{x}/{y}", "--pixel", "{},{}".format(*pixel)]
    assert "zone = R9" in city.cli(*ask).stdout
    old = city.json(*ask, "--served", city.write("received.pbf", before[zoom, x, y]))
    assert (old["served"]["run"]["run"], old["values"][0]["value"]) == (first["run"], "C6-2A")
    assert city.replay(old["values"][0]["token"]).ok and city.verify().ok


def test_a_buffer_reaches_across_the_antimeridian_and_an_archive_can_be_emptied(town):
    shapes = {"a": shapely.box(179.9985, 10, 179.9995, 10.001), "b": shapely.box(-179.9995, 10, -179.9985, 10.001)}
    lots(town, shapes, {"a": "R1", "b": "R1"})
    town.tiles_build("lots", fields=["zone"], zoom="3-12")
    town.correct("a", "zone", "R2", reason="rezoned")
    town.tiles_build("lots")
    town.tiles_build("whole", fields=["zone"], zoom="3-12")
    paths = town.folder / "lots.pmtiles", town.folder / "whole.pmtiles"
    later, whole = ({tile: decoded(data)[0] for tile, data in tiles_of(path).items()} for path in paths)
    assert later == whole
    town.withdraw("roll", reason="ended")
    town.tiles_build("lots")
    assert [decoded(data)[0] for data in tiles_of(paths[0]).values()] == [{}]


def test_a_purge_touches_only_tiles_that_were_drawn_from_it(demo):
    demo.tiles_build("prices", fields=["zoning", "price"], zoom=17)
    demo.withdraw("listings", reason="ended")
    demo.tiles_build("prices")
    stale = demo.tiles_stale("parcels").tiles
    demo.purge("listings", reason="ended", confirm=True)
    assert (demo.tiles_stale("parcels").tiles, demo.tiles_stale("prices").count) == (stale, 0)
    for tileset in ("parcels", "prices"):
        assert demo.tiles_why(tileset, "17/39082/47708", pixel=(82, 150), field="zoning").values[0].token


def test_a_command_is_credited_only_with_what_it_wrote(town, shared):
    archive = town.write("plain.mbtiles", (shared / "data/tiles/plain_1.mbtiles").read_bytes())
    assert town.tiles_run("base", ["true"], archive=archive, **MADE).tiles == 0
    folder = town.write("tiles/3/1/1.pbf", "").parents[2]
    town.write("tiles/3/1/2@2x.PNG", "")
    assert town.tiles_record("base", archive=folder, **MADE).tiles == 2
    script = f"echo new > {folder}/3/1/1.pbf; chmod -R a+r {folder}"
    assert town.tiles_run("base", ["sh", "-c", script], archive=folder, **MADE).tiles == 1
    listed = town.write("made.txt", "5/1/1\u00a0\n./5/3/3.png\n".encode())
    run = town.tiles_run("base", ["sh", "-c", f"printf '5/2/2\\n5/1/1' > {listed}"], lists=[listed], **MADE)
    assert (run.tiles, "rewritten" in run.warnings[0]) == (1, True)


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "L", {"progressive": True, "comment": "theirs"}),
        ("WEBP", "RGB", {}),
        ("WEBP", "RGBA", {}),
        ("WEBP", "RGBA", {"lossless": True}),
    ],
)
def test_a_jpeg_or_a_webp_takes_a_stamp_and_keeps_its_pixels(town, kind, mode, options):
    picture = Image.frombytes(mode, (37, 21), random.Random(1).randbytes(37 * 21 * len(mode)))
    plain = town.write("plain", saved(lambda out: picture.save(out, kind, **options)))
    runs = [town.tiles_record("base", tiles=["0/0/0"], **MADE).run for _ in range(2)]
    town.tiles_stamp("base", plain, once := town.folder / "once", run=runs[0])
    town.tiles_stamp("base", once, twice := town.folder / "twice", run=runs[1])
    with Image.open(plain) as before, Image.open(twice) as after:
        assert (after.size, after.mode, after.tobytes()) == (before.size, before.mode, before.tobytes())
    assert [town.tiles_why("base", "0/0/0", served=path).served.run.run for path in (once, twice)] == runs
    assert once.stat().st_size == twice.stat().st_size
    with pytest.raises(InputError, match="cut short"):
        town.tiles_stamp("base", town.write("cut", plain.read_bytes()[:40]), town.folder / "no", run=runs[0])


@pytest.mark.parametrize("kind", ["GIF", "TIFF"])
def test_another_format_says_that_it_cannot_have_a_stamp(town, kind):
    town.tiles_record("base", tiles=["0/0/0"], **MADE)
    received = town.write("tile", saved(lambda out: Image.new("L", (2, 2)).save(out, kind)))
    with pytest.raises(InputError, match="cannot have a stamp"):
        town.tiles_why("base", "0/0/0", served=received)


def test_gdal_sees_every_layer_of_a_folder_that_had_no_metadata(town):
    road = {"geometry": "LINESTRING(1 1, 9 9)", "properties": {"name": "Elm", "lanes": 2, "toll": True}}
    town.write("tiles/1/0/0.pbf", WATER)
    town.write("tiles/1/1/0.pbf", mapbox_vector_tile.encode({"name": "roads", "features": [road]}))
    town.tiles_record("base", archive=town.folder / "tiles", **MADE)
    town.tiles_stamp("base", town.folder / "tiles", target := town.folder / "all.mbtiles")
    assert set(pyogrio.list_layers(target)[:, 0]) == {"water", "roads", "muniment"}
    _, roads = pyogrio.read_arrow(target, layer="roads", columns=list(road["properties"]), read_geometry=False)
    assert roads.to_pylist() == [road["properties"]]
