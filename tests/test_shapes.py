"""GIS formats, geometry rules and exports with shapes."""

import json
import shutil
import subprocess
import sys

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
        **dict.fromkeys(("see map", "0102", "{}", '{"type": "Blob"}'), "not a shape in WKT, WKB, GeoJSON or Esri JSON"),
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
    with pytest.raises(InputError, match='`layer = "mappluto_one_row"`'):
        town.add(shared / "data/nyc/mappluto.gdb.zip", key="BBL", jurisdiction="j")
