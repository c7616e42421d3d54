"""Shapes and coordinate systems in JSON and Parquet, the pages of a feed, and the choice of a reader."""

import json

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely
from samples import zipped
from test_layers import opened, shapes

from muniment import InputError
from muniment.read import parquet as parquet_reader
from muniment.read.next_page import next_link

ED50 = {"type": "name", "properties": {"name": "EPSG:4230"}}
MADRID = pytest.approx((-3.7013, 40.3988), abs=5e-5)
"""Where (-3.7, 40.4) of the European Datum of 1950 is."""


def feature(key, **shape):
    return {
        "type": "Feature",
        "properties": {"id": key},
        "geometry": {"type": "Point", "coordinates": [-3.7, 40.4]} | shape,
    }


def collection(*features, **members):
    return {"type": "FeatureCollection", "features": features} | members


def esri(key, **shape):
    return {"attributes": {"id": key}, "geometry": {"x": -3.7, "y": 40.4} | shape}


def topology(**members):
    point = {"type": "Point", "coordinates": [-3.7, 40.4], "id": "a"}
    return {"type": "Topology", "objects": {"lots": point}, "arcs": []} | members


@pytest.mark.parametrize(
    "document",
    [
        collection(feature("a"), crs={"type": "EPSG", "properties": {"code": 4230}}),
        collection(feature("a"), crs={"type": "OGC", "properties": {"urn": "urn:ogc:def:crs:EPSG::4230"}}),
        collection(feature("a"), crs={"type": "link", "properties": {"href": "http://localhost/ref/epsg/4230/proj4/"}}),
        collection(feature("a"), crs="EPSG:4230"),
        collection(feature("a"), crs={"type": "EPSG", "properties": {"code": 4230}}, mean=float("nan")),
        collection(feature("a") | {"crs": ED50}),
        collection(feature("a", crs=ED50), crs="EPSG:3857"),
        {"data": collection(feature("a"), crs=ED50)},
        feature("a") | {"crs": ED50},
        [feature("a", crs=ED50)],
        {"spatialReference": {"wkid": 4230}, "features": [esri("a")]},
        {"spatialReference": {"wkt": pyproj.CRS(4230).to_wkt("WKT1_ESRI")}, "features": [esri("a")]},
        {"features": [esri("a", spatialReference={"wkid": 4230})]},
        [{"id": "a", "geometry": feature("a", crs=ED50)["geometry"]}],
        topology(crs=ED50),
    ],
)
def test_a_declared_system_is_used_wherever_it_is(town, document):
    town.write("lots.json", json.dumps(document))
    assert shapes(town, "lots.json")["a"].coords[0] == MADRID


@pytest.mark.parametrize("crs", [{"type": "link", "properties": {"href": "lots.crs"}}, {"grid": "ours"}])
def test_a_declaration_that_is_not_understood_asks_for_crs(town, crs):
    town.write("lots.json", json.dumps(collection(feature("a"), crs=crs)))
    with pytest.raises(InputError, match="Set `crs`"):
        shapes(town, "lots.json")


@pytest.mark.parametrize("document", [collection(feature("a"), crs="EPSG:3857"), [feature("a", crs="EPSG:3857")]])
def test_the_setting_beats_a_declaration(town, document):
    town.write("lots.json", json.dumps(document))
    assert shapes(town, "lots.json", 'shape = { from = "geometry", crs = "EPSG:4230" }')["a"].coords[0] == MADRID


@pytest.mark.parametrize("wkid", [900913, 102100, 102113, 3785])
def test_the_old_ids_of_web_mercator(town, wkid):
    features = [esri("a", x=1113194.9079327357, y=6446275.841017158)]
    town.write("lots.json", json.dumps({"spatialReference": {"wkid": wkid}, "features": features}))
    assert shapes(town, "lots.json") == {"a": shapely.Point(10, 50)}


@pytest.mark.parametrize(
    "pattern",
    [
        '{"type":"FeatureCollection","features":[\nA,\nB\n]}\n',
        '{"type":"FeatureCollection","features":[A\n,B\n]}',
        "A\nB\n",
        "\x1eA\n\x1eB\n",
        "[\nA,\nB\n]",
    ],
)
def test_every_feature_has_its_shape_however_the_lines_fall(town, pattern):
    town.write(
        "lots.txt", pattern.replace("A", json.dumps(feature("a"))).replace("B", json.dumps(feature("b"))).encode()
    )
    assert shapes(town, "lots.txt") == dict.fromkeys("ab", shapely.Point(-3.7, 40.4))


@pytest.mark.parametrize("pattern", ['{"type": "FeatureCollection", "features": [A, B]}', "A\nB\n"])
def test_a_feature_that_nests_too_deep_costs_only_its_shape(town, pattern):
    shape = '{"type": "GeometryCollection", "geometries": [' * 25_000 + "]}" * 25_000
    deep = json.dumps(feature("a") | {"geometry": None}).replace("null", shape)
    town.write("lots.json", pattern.replace("B", json.dumps(feature("b"))).replace("A", deep))
    assert shapes(town, "lots.json") == {"a": None, "b": shapely.Point(-3.7, 40.4)}
    assert town.reasons() == {"a": "it nests deeper than the limit of 100 levels"}


def test_a_features_parts_can_still_be_named_by_path(read):
    found = read(json.dumps({"features": [esri("a")]}).encode(), hints=["attributes.id", "geometry.x"])
    assert (found[1]["attributes.id"], found[1]["geometry.x"]) == ("a", "-3.7")
    assert read(json.dumps([feature("a") | {"county": "Kent"}]).encode(), hints=["county"])[1]["county"] == "Kent"


def test_esri_json_has_the_types_of_its_fields(town):
    fields = [{"name": "id", "type": "esriFieldTypeString"}, {"name": "sold", "type": "esriFieldTypeDate"}]
    document = {"fields": fields, "features": [{"attributes": {"id": "a", "sold": 1710408600000}}]}
    town.roll(json.dumps(document), 'sold = "date"', 'sold = "sold"', name="sales.json").build()
    assert str(town.column("sold")["a"]) == "2024-03-14"
    assert opened(town.folder / "sales.json").columns == ["id", "sold"]


def test_topojson_joins_its_arcs(town):
    lots = [
        {"type": "Polygon", "arcs": [[0, 1]], "properties": {"id": "007"}},
        {"type": "MultiPolygon", "arcs": [[[2, -1]]], "properties": {"id": "008"}},
        {"type": None, "properties": {"id": "none"}},
        {"type": "Polygon", "arcs": [[9]], "properties": {"id": "bad"}},
    ]
    document = topology(
        objects={"lots": {"type": "GeometryCollection", "geometries": lots}},
        transform={"scale": [0.5, 1], "translate": [10, 50]},
        arcs=[[[2, 0], [0, 1]], [[2, 1], [-2, 0], [0, -1], [2, 0]], [[2, 0], [2, 0], [0, 1], [-2, 0]]],
    )
    town.write("lots.topojson", json.dumps(document))
    west, east = shapely.box(10, 50, 11, 51).normalize(), shapely.box(11, 50, 12, 51).normalize()
    assert shapes(town, "lots.topojson") == {"007": west, "008": east, "none": None, "bad": None}
    assert list(town.reasons()) == ["bad"]


@pytest.mark.parametrize(
    ("members", "link", "truncated"),
    [
        ({"@odata.nextLink": "Property?$skip=1"}, "Property?$skip=1", True),
        ({"links": [{"rel": "self", "href": "1"}, {"rel": "next", "href": "2"}]}, "2", True),
        ({"links": {"next": "/lots?page=2"}}, "/lots?page=2", True),
        ({"_links": {"next": {"href": "/2"}}}, "/2", True),
        ({"links": [{"rel": "next", "href": "/search", "method": "POST"}]}, None, True),
        ({"nextPageToken": "Cg/x"}, None, True),
        ({"meta": {"has_more": True}}, None, True),
        ({"next": None, "links": [{"rel": "prev", "href": "1"}]}, None, False),
    ],
)
@pytest.mark.parametrize("rows", [1, 5000])
def test_a_page_that_names_another_is_truncated(town, members, link, truncated, rows):
    path = town.write("lots.json", json.dumps({"value": [{"id": "a", "next": "/b"}] * rows} | members))
    assert (next_link(path), opened(path).truncated) == (link, truncated)


@pytest.mark.parametrize("ends", [True, False])
def test_pages_that_differ_are_one_table(town, ends):
    pages = [[{"id": "a", "beds": 1, "kind": "x"}], [{"id": "b", "zone": "R1", "kind": 2}], []]
    for number, records in enumerate(pages, 1):
        links = [{"rel": "self" if ends and not records else "next", "id": "link", "href": "?page"}]
        page = {"value": records, "links": links if not records else [{"rel": "next", "href": "?page"}]}
        town.write(f"feed/{number}.json", json.dumps(page))
    path = town.write("feed.zip", zipped({path.name: path.read_bytes() for path in town.folder.glob("feed/*")}))
    reading = opened(path)
    assert (reading.columns, reading.truncated) == (["id", "beds", "kind", "zone"], not ends)
    assert [reading.traits(name).quoted for name in reading.columns if name != "kind"] == [True, False, True]
    town.roll(b"", 'zone = "text"', 'zone = "zone"').edit("roll.csv", "feed.zip")
    town.build()
    assert (town.column("zone"), town.replay_all().ok) == ({"a": None, "b": "R1"}, True)


def geoparquet(path, cells, field=None, **column):
    schema = pa.schema([("id", pa.string()), pa.field("geometry", pa.array(cells).type, metadata=field)])
    metadata = {"geo": json.dumps({"columns": {"geometry": column}})} if column else None
    pq.write_table(pa.table([["a", "b"], cells], schema=schema.with_metadata(metadata or {})), path)


@pytest.mark.parametrize(
    ("encoding", "cell", "expected"),
    [
        ("point", {"x": 1.0, "y": 2.0}, "POINT (1 2)"),
        ("linestring", [[0.0, 0.0, 9.0], [1.0, 2.0, 9.0]], "LINESTRING (0 0, 1 2)"),
        ("multipolygon", [[[{"x": x, "y": y} for x, y in shapely.box(0, 0, 1, 1).exterior.coords]]], None),
    ],
)
def test_geoarrow(town, encoding, cell, expected):
    geoparquet(town.write("lots.parquet", b""), [cell, None], encoding=encoding)
    shape = shapely.from_wkt(expected) if expected else shapely.box(0, 0, 1, 1).normalize()
    assert shapes(town, "lots.parquet") == {"a": shape, "b": None}


def test_a_system_in_a_geoarrow_field(town):
    field = {"ARROW:extension:name": "geoarrow.wkb", "ARROW:extension:metadata": '{"crs": "EPSG:4230"}'}
    geoparquet(town.write("lots.parquet", b""), [shapely.Point(-3.7, 40.4).wkb, None], field)
    assert shapes(town, "lots.parquet")["a"].coords[0] == MADRID


@pytest.mark.parametrize("system", [None, pyproj.CRS(4230).to_json()])
def test_parquets_own_geometry_type(town, system):
    kind = f"GEOMETRY('{system}')" if system else "GEOMETRY"
    query = f"SELECT 'a' AS id, 'POINT (-3.7 40.4)'::{kind} AS geometry"
    with duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}) as database:
        database.execute(f"COPY ({query}) TO '{town.write('lots.parquet', b'')}' (GEOPARQUET_VERSION 'NONE')")
    assert shapes(town, "lots.parquet")["a"].coords[0] == (MADRID if system else (-3.7, 40.4))


@pytest.mark.parametrize(
    ("cells", "dictionary"), [(["x" * 10_000] * 400, True), (["x" * 10_000] * 400, False), ([0] * 400_000, True)]
)
def test_a_parquet_that_unpacks_too_far_is_refused(read, monkeypatch, tmp_path, cells, dictionary):
    monkeypatch.setattr(parquet_reader, "ALWAYS_ALLOWED", 1000)
    pq.write_table(pa.table({"id": cells}), tmp_path / "a", compression="zstd", use_dictionary=dictionary)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read(tmp_path / "a")


@pytest.mark.parametrize("start", ["PAR1", "%PDF-", '{"a', "<kml>"])
def test_a_layout_beats_a_files_first_letters(read, start):
    found = read(f"{start:6}R1\n".encode(), spans=(("id", 1, 6), ("zone", 7, 8)))
    assert found == {1: {"id": start, "zone": "R1"}}


def test_a_table_whose_first_column_is_called_par1(read):
    assert read(b"PAR1,id\nx,7\n") == {2: {"PAR1": "x", "id": "7"}}


def test_a_separator_beats_a_files_ending(read):
    assert read(b"id|zone\n7|R1\n", "lots.json", separator="|") == {2: {"id": "7", "zone": "R1"}}
