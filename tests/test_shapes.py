"""GIS formats, geometry rules and exports with shapes."""

import json
import shutil
import struct
import subprocess
import sys
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely
from samples import delimited, layer, zipped

from muniment import InputError

SQUARE = shapely.box(1_000_000, 200_000, 1_000_100, 200_100)
FIELDS = 'name = "text"\nshape = "geometry"\narea = { type = "decimal", unit = "ft^2", places = 0 }'
MAPPING = 'name = "name"\nshape = "geometry"\narea = { from = "geometry", measure = "area" }'


def at(town, path, settings=""):
    town.roll(b"", FIELDS, MAPPING, settings).edit("roll.csv", path)
    return town


@pytest.mark.parametrize("name", ["lots.shp", "lots.gpkg", "lots.gdb", "lots.fgb", "lots.geojson"])
@pytest.mark.parametrize("packed", [False, True])
def test_every_format_gives_the_same_shape_and_an_area_that_is_not_in_degrees(town, name, packed):
    folder = layer(town.folder / "data" / name, [SQUARE], "EPSG:2263", id=[1000010010.0], name=["Peña"]).parent
    if packed:
        town.write(
            "lots.zip",
            zipped({str(f.relative_to(town.folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}),
        )
    assert not at(town, "lots.zip" if packed else f"data/{name}").build().warnings
    shutil.rmtree(folder)
    fields = town.show("1000010010").fields
    assert (fields["name"].value, fields["area"].value, fields["area"].locator["feature"]) == ("Peña", "10000", 1)
    assert shapely.from_wkt(fields["shape"].value).bounds[:2] == pytest.approx((-73.94318, 40.71561), abs=3e-5)
    assert town.replay(fields["shape"].token).ok
    assert town.replay_all().ok and town.verify().ok


def test_every_sidecar_is_evidence_and_the_name_is_not(town):
    layer(town.folder / "lots.shp", [SQUARE], "EPSG:2263", id=["1"], name=["A"])
    at(town, "lots.shp").build()
    token = town.why("1", "shape").token
    town.evidence(token, town.folder / "out.zip")
    assert pyogrio.read_info(town.folder / "out.zip")["features"] == 1
    for path in town.folder.glob("lots.*"):
        path.rename(path.with_stem("renamed"))
    assert at(town, "renamed.shp").build().run is None
    layer(town.folder / "other.shp", [SQUARE], "EPSG:2260", id=["1"], name=["A"])
    (town.folder / "other.prj").replace(town.folder / "renamed.prj")
    town.build()
    assert (town.diff().by_cause.keys(), town.why("1", "shape").token != token) == ({"source"}, True)
    (town.folder / "renamed.shx").unlink()
    assert ".shx file is missing" in town.build().held[0].reasons[0]


@pytest.mark.parametrize(
    ("text", "page", "settings", "name", "warning"),
    [
        (b"\xc3\x81", "1252", "", "Á", "its .cpg says cp1252, but its text is utf-8"),
        (b"\xc1 ", None, "", "Á", "it has no .cpg"),
        (b"\xc1 ", "UTF-8", "", "Á", "its .cpg says utf-8"),
        (b"\xc1 ", "1251", "", "Б", None),
        (b"\xc3\xa9", "UTF-8", 'encoding = "cp1252"', "Ã©", None),
    ],
)
def test_a_missing_or_false_cpg(town, text, page, settings, name, warning):
    path = layer(town.folder / "lots.shp", [SQUARE], "EPSG:2263", id=["1"], name=["QQ"])
    town.write("lots.dbf", path.with_suffix(".dbf").read_bytes().replace(b"QQ", text))
    path.with_suffix(".cpg").unlink() if page is None else town.write("lots.cpg", page)
    warnings = at(town, "lots.shp", settings).build().warnings
    assert town.column("name") == {"1": name}
    assert (warning in warnings[0]) if warning else not warnings
    assert town.replay_all().ok


@pytest.mark.parametrize("suffix", [".shp", ".dbf"])
def test_a_shapefile_that_is_cut_short_is_refused(town, suffix):
    path = layer(town.folder / "lots.shp", [SQUARE] * 3, "EPSG:2263", id=list("123"), name=list("abc")).with_suffix(
        suffix
    )
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut short"):
        at(town, "lots.shp").build()


def test_shapes_written_in_a_column(town):
    box = shapely.box(0, 0, 1, 1)
    canonical = "POLYGON ((0 0, 0 1, 1 1, 1 0, 0 0))"
    cells = {
        box.wkt: canonical,
        shapely.MultiPolygon([shapely.force_3d(box)]).wkb_hex.lower(): canonical,
        shapely.to_geojson(box): canonical,
        "SRID=3857;POINT (111319.49079327357 0)": "POINT (1 0)",
        shapely.to_wkb(
            shapely.set_srid(shapely.Point(0, 0), 32631), hex=True, include_srid=True
        ): "POINT (-1.488743884 0)",
        "POLYGON ((0 0, 2 2, 2 0, 0 2, 0 0))": "MULTIPOLYGON (((1 1, 2 2, 2 0, 1 1)), ((0 0, 0 2, 1 1, 0 0)))",
        "POLYGON EMPTY": None,
        "POLYGON ((0 0, 1 1, 2 2, 0 0))": "nothing is left of it once repaired",
        "POINT (1000000 200000)": "its coordinates are not on the earth; check `crs`",
        **dict.fromkeys(
            ("see map", "0102", "{}", '{"type": "Blob"}'),
            "not a shape of straight lines in WKT, WKB, GeoJSON or Esri JSON",
        ),
    }
    town.roll(
        delimited([["id", "x"], *([f"{n:02d}", cell] for n, cell in enumerate(cells))]),
        'x = "geometry"',
        'x = { from = "x" }',
    )
    with pytest.raises(InputError, match="Set `crs`"):
        town.build()
    town.edit('from = "x"', 'from = "x", crs = "EPSG:4326"')
    town.build()
    assert list((town.column("x") | town.reasons()).values()) == list(cells.values())


@pytest.mark.parametrize("suffix", ["geoparquet", "parquet", "gpkg", "geojson"])
def test_exports_with_shapes_can_be_read_and_audited(town, tmp_path, suffix):
    layer(town.folder / "lots.gpkg", [SQUARE, None], "EPSG:2263", id=["007", "008"], name=["A", "B"])
    at(town, "lots.gpkg").build()
    path = tmp_path / f"out.{suffix}"
    subprocess.run([sys.executable, "-m", "muniment", "-C", town.folder, "export", path], check=True)
    if "parquet" in suffix:
        assert json.loads(pq.read_schema(path).metadata[b"geo"])["primary_column"] == "shape"
    else:
        assert pyogrio.read_info(path)["crs"] == "EPSG:4326"
    assert town.audit(path, fields=["name", "shape", "area"]).with_path == 4
    again = type(town)(tmp_path / "again")
    again.add(path, key="entity", jurisdiction="j")
    assert again.column("shape" if "parquet" in suffix else "geometry") == town.column("shape")


REAL = {
    "zoning/bristol_vt.geojson": ("ABB_DIST_NAME", None),
    "zoning/chicago_2024-10-21.geojson.gz": ("zone_class", None),
    "zoning/chicago_2025-04-17.geojson.gz": ("objectid", None),
    "zoning/chicago_districts.csv": ("district_type_code", None),
    "zoning/kauai.gpkg": ("objectid", None),
    "nyc/lots.shp": ("BBL", None),
    "nyc/mappluto.gdb.zip": ("BBL", "mappluto_one_row"),
}


@pytest.mark.parametrize("name", REAL)
def test_real_layers_build_and_replay(town, shared, name):
    key, chosen = REAL[name]
    [report] = town.add(shared / "data" / name, key=key, jurisdiction="j", layer=chosen).sources.values()
    assert report.records and report.quarantined <= report.records / 100
    assert town.replay_all().reproduced == report.claims


def test_a_geodatabase_with_two_fitting_layers_asks_which(town, shared):
    with pytest.raises(InputError, match=r'"mappluto_one_row".*`layer`'):
        town.add(shared / "data/nyc/mappluto.gdb.zip", key="BBL", jurisdiction="j")


def test_curves_in_a_layer_are_straightened_and_null_shapes_are_blank(town):
    surface = struct.pack("<BII", 1, 12, 1) + SQUARE.wkb
    for name, first in (("lots.gpkg", surface), ("lots.fgb", SQUARE.wkb)):
        table = pa.table({"id": ["1", "2", "3"], "name": ["a", "b", "c"], "geometry": [first, None, SQUARE.wkb]})
        at(town, name)
        options = {"geometry_name": "geometry", "geometry_type": "Unknown", "layer_options": {"SPATIAL_INDEX": "NO"}}
        pyogrio.write_arrow(table, town.folder / name, crs="EPSG:2263", **options)
        assert not town.build().held
        assert (town.column("area"), town.replay_all().ok) == ({"1": "10000", "2": None, "3": "10000"}, True)


def test_shapes_that_cannot_be_measured_go_to_quarantine(town):
    cells = [
        "CURVEPOLYGON(CIRCULARSTRING(0 0,1 0,0 0))",
        "POLYGON((179.9 52,-179.9 52,-179.9 53,179.9 53,179.9 52))",
        "\\x" + shapely.Point(1, 2).wkb_hex,
        "POINT (3 4)",
    ]
    town.roll(delimited([("id", "g"), *enumerate(cells)]), 'g = "geometry"', 'g = { from = "g", crs = "EPSG:4326" }')
    town.build()
    assert town.column("g") == {"0": None, "1": None, "2": "POINT (1 2)", "3": "POINT (3 4)"}
    assert ("straight lines" in town.reasons()["0"], "180th meridian" in town.reasons()["1"]) == (True, True)


def test_a_layer_keeps_a_time_without_a_zone_and_says_if_it_has_no_system(town):
    layer(town.folder / "bare.shp", [SQUARE], "EPSG:2263", id=["1"]).with_suffix(".prj").unlink()
    assert "no coordinate system" in town.add("bare.shp", key="id", jurisdiction="j").warnings[0]
    layer(town.folder / "lots.gpkg", [SQUARE], "EPSG:2263", id=["1"], at=[datetime(2020, 1, 2, 3, 4, 5)])
    town.add("lots.gpkg", key="id", jurisdiction="j", name="lots")
    assert town.column("at") == {"1": "2020-01-02T03:04:05"}
