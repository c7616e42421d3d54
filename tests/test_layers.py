"""Layers that GDAL reads, as publishers and their programs really leave them."""

import socket
import sqlite3
import struct
from contextlib import closing
from datetime import date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pyproj
import pytest
import shapely
from samples import layer, zipped

from muniment import InputError
from muniment.model.layout import ReadOptions
from muniment.read.reading import open_reading

BOX = shapely.box(4, 50, 5, 51)


def shapes(town, name, mapping='shape = "geometry"'):
    """Each entity's shape, from a file that is already in the project's folder."""
    town.roll(b"", 'shape = "geometry"', mapping).edit("roll.csv", name)
    town.build()
    assert town.replay_all().ok
    return {key: text and shapely.from_wkt(text) for key, text in town.column("shape").items()}


def opened(path, **options):
    """As `add` opens a file: with no columns in mind."""
    return open_reading(path, path.name, ReadOptions(**options), (), path.parent)


def execute(path, *statements):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        for (trigger,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            database.execute(f'DROP TRIGGER "{trigger}"')
        for statement in statements:
            database.execute(statement)


@pytest.mark.parametrize(
    ("edit", "left"),
    [
        ("DELETE FROM lots WHERE fid IN (2, 3)", "ade"),
        ("DELETE FROM lots WHERE fid > 3", "abc"),
        ("UPDATE gpkg_ogr_contents SET feature_count = 2", "abcde"),
    ],
)
def test_a_stale_count_neither_invents_nor_drops_rows(read, tmp_path, edit, left):
    execute(path := layer(tmp_path / "lots.gpkg", [BOX] * 5, "EPSG:4326", id=list("abcde")), edit)
    assert [row["id"] for row in read(path).values()] == list(left)


def test_a_primary_key_is_a_column(town):
    path = layer(town.folder / "lots.gpkg", [BOX] * 2, "EPSG:4326", fid=[5001, 7002], zone=["R1", "R2"])
    execute(path, "ALTER TABLE lots RENAME COLUMN fid TO parcel_id")
    assert (opened(path).columns, opened(path).own_columns) == (["zone", "geometry", "parcel_id"], ["zone", "geometry"])
    town.add("lots.gpkg", key="parcel_id", jurisdiction="j")
    assert town.column("zone") == {"5001": "R1", "7002": "R2"}


def test_a_geodatabase_offers_its_objectid(town):
    layer(town.folder / "lots.gdb", [BOX] * 2, "EPSG:4326", zone=["R1", "R2"])
    town.add("lots.gdb", key="OBJECTID", jurisdiction="j")
    assert town.column("zone") == {"1": "R1", "2": "R2"}


def test_a_geopackage_declares_its_types_and_its_styles_are_no_rival(tmp_path):
    columns = {"n": [1], "x": [0.5], "day": [date(2024, 1, 2)], "at": [datetime(2024, 1, 2, 3)], "zip": ["07030"]}
    path = layer(tmp_path / "lots.gpkg", [BOX], "EPSG:4326", **columns)
    pyogrio.write_arrow(pa.table({"styleName": ["red"]}), path, layer="layer_styles", append=True)
    reading = opened(path)
    declared = [reading.traits(name).declared for name in reading.columns]
    assert declared == ["integer", "float", "date", "timestamp", "text", "geometry", "integer"]
    assert opened(path, layer="layer_styles").own_columns == ["styleName"]


def test_mixed_shapes_with_heights(town):
    path = layer(town.folder / "lots.gpkg", [shapely.Point(1, 2, 3)], "EPSG:4326", id=["a"])
    execute(path, "UPDATE gpkg_geometry_columns SET z = 1")
    assert shapes(town, "lots.gpkg") == {"a": shapely.Point(1, 2)}


def test_a_geopackage_with_edits_still_in_its_log_is_refused(town):
    path = layer(town.folder / "lots.gpkg", [BOX], "EPSG:4326", id=["a"])
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("DELETE FROM lots")
        with pytest.raises(InputError, match="edits that are still in"):
            shapes(town, "lots.gpkg")


def test_text_in_a_geopackage_that_is_not_utf8(read, tmp_path):
    path = layer(tmp_path / "lots.gpkg", [BOX] * 2, "EPSG:4326", id=["a", "b"])
    execute(path, "UPDATE lots SET id = CAST(x'e9' AS TEXT) WHERE fid = 2")
    assert read(path)[2] == '"id" is not valid utf-8; check `encoding`'
    assert read(path, encoding="cp1252")[2]["id"] == "é"


def shapefile(town, text, language=0, page=None):
    path = layer(town.folder / "lots.shp", [BOX], "EPSG:4326", id=["1"], name=["Q" * len(text)])
    dbf = bytearray(path.with_suffix(".dbf").read_bytes().replace(b"Q" * len(text), text))
    dbf[29] = language
    town.write("lots.dbf", bytes(dbf))
    path.with_suffix(".cpg").unlink()
    if page:
        town.write("lots.cpg", page)
    town.roll(b"", 'name = "text"', 'name = "name"').edit("roll.csv", "lots.shp")
    return town


@pytest.mark.parametrize(
    ("name", "encoding", "language", "page"),
    [
        ("Peña Ávila", "cp850", 0x02, None),
        ("Peña Ávila", "cp850", 0x02, "System"),
        ("Peña Ávila", "cp850", 0x02, "UTF-8"),
        ("Peña Ávila", "utf-8", 0x02, None),
        ("Москва", "cp866", 0x65, None),
        ("Москва", "cp1251", 0x65, "ANSI 1251"),
        ("Łódź", "cp1250", 0xC8, None),
        ("北京市", "gbk", 0x4D, None),
        ("O’Neil", "cp1252", 0x57, None),
    ],
)
def test_a_shapefiles_code_page(town, name, encoding, language, page):
    shapefile(town, name.encode(encoding), language, page).build()
    assert (town.column("name"), town.replay_all().ok) == ({"1": name}, True)


def test_cyrillic_that_names_no_code_page_is_not_taken_for_western(town):
    with pytest.raises(InputError, match="Set `encoding`"):
        shapefile(town, "Москва".encode("cp1251")).build()


@pytest.mark.parametrize(
    "prj",
    ['PROJCS["cut short"', pyproj.CRS("+proj=sterea +lat_0=52.156 +lon_0=5.388 +ellps=bessel").to_wkt("WKT1_ESRI")],
    ids=["broken", "no datum"],
)
def test_a_prj_that_does_not_place_its_shapes_asks_for_crs(town, prj):
    square = shapely.box(155_000, 463_000, 155_001, 463_001)
    layer(town.folder / "lots.shp", [square], "EPSG:28992", id=["a"]).with_suffix(".prj").write_text(prj)
    with pytest.raises(InputError, match="Set `crs`"):
        shapes(town, "lots.shp")
    found = shapes(town, "lots.shp", 'shape = { from = "geometry", crs = "EPSG:28992" }')
    assert found["a"].bounds[:2] == pytest.approx((5.38720, 52.15517), abs=2e-5)  # the tower at Amersfoort


def test_notes_beside_a_shapefile_need_no_member(town):
    layer(town.folder / "data/lots.shp", [BOX], "EPSG:4326", id=["a"])
    files = {path.name: path.read_bytes() for path in (town.folder / "data").iterdir()}
    notes = {
        "lots.shp.xml": b"<metadata/>",
        "ISO.xml": b'<MD_Metadata xmlns:gml="http://www.opengis.net/gml"/>',
        "README.txt": b"Lots, as of May.\nAsk us, or not.\n",
        "LICENSE": b"Free, to all.\n",
        "data_dictionary.csv": b"column,meaning\nid,Parcel\n",
    }
    assert opened(town.write("lots.zip", zipped(files | notes))).columns == ["id", "geometry"]


def dbf(kind, width, places, *records):
    """A table of `id` and `v`. Each record is its mark of deletion, its id and its value."""
    header = struct.pack("<4BIHH20x", 3, 99, 1, 1, len(records), 97, width + 2)
    fields = struct.pack("<11sc4xBB14x", b"id", b"C", 1, 0) + struct.pack("<11sc4xBB14x", b"v", kind, width, places)
    return header + fields + b"\r" + "".join(record[:2] + record[2:].rjust(width) for record in records).encode()


@pytest.mark.parametrize(
    ("field", "sound", "malformed"),
    [
        (
            (b"N", 24, 15),
            {"1.500": "1.5", "-1.5e+003": "-1500", "2.5\0\0": "2.5", "****": "", "": ""},
            ["309,92.000000000000000", "1 000", "-", "NULL"],
        ),
        ((b"N", 9, 0), {"007": "7", "12.0": "12"}, ["12.5", "1e3", "x"]),
        ((b"N", 18, 0), {"-12": "-12"}, ["12.5", "12x"]),
        ((b"N", 20, 0), {"12": "12"}, ["12345678901234567891"]),
        ((b"D", 8, 0), {"20200229": "2020-02-29", "00000000": "", "": ""}, ["20200230", "20201301", "2020", "unknown"]),
        ((b"L", 1, 0), {"T": "true", "n": "false", "?": "", " ": ""}, ["1", "X"]),
    ],
)
def test_a_cell_that_gdal_would_misread_is_kept_as_written(read, field, sound, malformed):
    records = [f" a{cell}" for cell in [*sound, *malformed]]
    found = read(dbf(*field, "*a9", *records))
    assert [row["v"] for row in found.values()] == [*sound.values(), *malformed]


@pytest.mark.parametrize("cell", ["309,92.000000000000000", "309,92"])
def test_a_malformed_number_in_a_dbf_goes_to_quarantine_alone(town, cell):
    town.write("lots.dbf", dbf(b"N", 24, 15, " a1.5", f" b{cell}"))
    town.roll(b"", 'v = "decimal"\nname = "text"', 'v = "v"\nname = "id"').edit("roll.csv", "lots.dbf")
    town.build()
    assert (town.column("v"), town.column("name")) == ({"a": "1.5", "b": None}, {"a": "a", "b": "b"})
    assert list(town.reasons()) == ["b"] and town.replay_all().ok


def test_a_comma_that_reads_two_ways_is_not_taken_for_thousands(read):
    found = read(dbf(b"N", 12, 3, " a1.500", " b1,500"))
    assert found == {1: {"id": "a", "v": "1.5"}, 2: '"v" has a comma that may mark decimals or thousands'}


@pytest.mark.parametrize("name", ["lots.shp", "lots.fgb", "lots.geojson"])
def test_layer_does_not_apply_to_a_format_that_has_only_one(town, name):
    layer(town.folder / name, [BOX], "EPSG:4326", id=["a"], zone=["R1"])
    town.add(name, key="id", jurisdiction="j", layer="parcels")
    assert town.column("zone") == {"a": "R1"} and town.replay_all().ok


def gml(*features, root=""):
    spaces = 'xmlns:wfs="http://www.opengis.net/wfs/2.0" xmlns:gml="http://www.opengis.net/gml/3.2" xmlns:a="urn:a"'
    members = "".join(f"<wfs:member><a:Lot><a:id>{key}</a:id>{body}</a:Lot></wfs:member>" for key, body in features)
    return f'<?xml version="1.0"?>\n<wfs:FeatureCollection {spaces} {root}>{members}</wfs:FeatureCollection>'


def point(position, system="EPSG:4326"):
    return f'<a:at><gml:Point srsName="{system}"><gml:pos>{position}</gml:pos></gml:Point></a:at>'


@pytest.mark.parametrize(
    ("system", "position"),
    [
        ("EPSG:4326", "21 52"),
        ("urn:ogc:def:crs:EPSG::4326", "52 21"),
        ("urn:x-ogc:def:crs:EPSG:6.9:4258", "52 21"),
        ("http://www.opengis.net/def/crs/EPSG/0/4258", "52 21"),
        ("http://www.opengis.net/gml/srs/epsg.xml#4326", "21 52"),
        ("urn:ogc:def:crs:OGC:1.3:CRS84", "21 52"),
        ("urn:ogc:def:crs:EPSG::25834", "500000 5761038.2"),
        ("urn:ogc:def:crs:EPSG::2178", "5762899.8 7500000"),
    ],
)
def test_gml_has_the_order_of_axes_that_its_spelling_means(town, system, position):
    town.write("lots.gml", gml(("007", point(position, system))))
    assert shapes(town, "lots.gml")["007"].coords[0] == pytest.approx((21, 52), abs=1e-5)


def outline(name, corners="4 50 4 51 5 51 5 50 4 50"):
    ring = f"<gml:exterior><gml:LinearRing><gml:posList>{corners}</gml:posList></gml:LinearRing></gml:exterior>"
    return f'<a:{name}><gml:Polygon srsName="EPSG:4326">{ring}</gml:Polygon></a:{name}>'


def test_the_ordnance_survey_has_its_own_name_for_its_grid(town):
    town.write("lots.gml", gml(("a", point("530000 180000", "osgb:BNG"))))
    assert shapes(town, "lots.gml")["a"].coords[0] == pytest.approx((-0.128, 51.504), abs=1e-3)


def test_a_gml_parcel_is_its_outline_and_its_label_is_a_column_in_its_own_system(town):
    label, broken = (point(position, "urn:ogc:def:crs:EPSG::4258") for position in ("50.5 4.5", "x"))
    features = ("a", outline("edge") + label), ("b", label), ("c", broken + outline("edge")), ("d", outline("edge"))
    town.add(town.write("lots.xml", gml(*features)), key="id")
    assert town.column("geometry") == {"b": None} | dict.fromkeys("acd", BOX.normalize().wkt)
    assert town.column("at") == {"a": "POINT (4.5 50.5)", "b": "POINT (4.5 50.5)", "c": None, "d": None}
    assert list(town.reasons()) == ["c"] and town.replay_all().ok


def test_a_gml_shape_that_cannot_be_read_costs_only_its_cell(town):
    features = ("a", point("1 2")), ("b", point("1")), ("c", outline("at", "4 50 4")), ("d", outline("at"))
    town.write("lots.gml", gml(*features))
    assert shapes(town, "lots.gml") == {"a": shapely.Point(1, 2), "b": None, "c": None, "d": BOX.normalize()}
    assert sorted(town.reasons()) == ["b", "c"]


@pytest.mark.parametrize("root", ["wfs:FeatureCollection", "a:CityModel"])
@pytest.mark.parametrize(
    "corners", ["4 50 4 51 5 51 5 50 4.5 50 4 50", "4 50 9 4 51 9 5 51 9 5 50 9 4.5 50 9 4 50 9"], ids=["flat", "high"]
)
def test_a_gml_ring_shows_whether_it_has_heights(town, root, corners):
    text = gml(("a", outline("edge", corners))).replace("wfs:FeatureCollection", root)
    town.write("lots.gml", text.replace("wfs:member", "a:cityObjectMember") if "City" in root else text)
    assert shapes(town, "lots.gml")["a"].equals(BOX)


def test_gml_features_with_one_shape_each_share_a_column(town):
    town.write("lots.xml", gml(("a", outline("edge") + "<a:at><gml:Point/></a:at>"), ("b", point("1 2"))))
    assert shapes(town, "lots.xml") == {"a": BOX.normalize(), "b": shapely.Point(1, 2)}


def test_no_shape_of_a_gml_feature_is_lost_and_no_namespace_is_a_column(read):
    body = (
        outline("yard", "0 0 0 1 1 1 0 0")
        + outline("edge")
        + outline("edge", "0 0 0 2 2 2 0 0")
        + f"{point('1 1')}{point('3 3')}<a:label>{point('2 2')}<a:text>7</a:text></a:label>"
        + '<code xmlns="urn:b" xmlns:c="urn:c" list="zones">R1</code>'
    )
    [row] = read(gml(("a", body)).replace("<a:Lot>", '<a:Lot xmlns:d="urn:d">').encode()).values()
    assert {name: shapely.from_wkb(row.pop(name)).wkt for name in list(row) if row[name].startswith("01")} == {
        "geometry": "POLYGON ((4 50, 4 51, 5 51, 5 50, 4 50))",
        "edge_others": "POLYGON ((0 0, 0 2, 2 2, 0 0))",
        "yard": "POLYGON ((0 0, 0 1, 1 1, 0 0))",
        "at": "GEOMETRYCOLLECTION (POINT (1 1), POINT (3 3))",
        "label.at": "POINT (2 2)",
    }
    assert row == {"gml_id": "", "id": "a", "text": "7", "code": "R1", "code_list": "zones"}


def test_a_nested_geometry_does_not_displace_a_features_own(read):
    inner = f"<a:member><a:Part>{outline('geometry', '0 0 0 1 1 1 0 0')}</a:Part></a:member>"
    [row] = read(gml(("a", inner + outline("geometry"))).encode()).values()
    assert [shapely.from_wkb(row[name]).area for name in ("geometry", "member.Part.geometry")] == [1, 0.5]


def test_gml_keeps_its_text_and_says_if_it_is_one_page(read, town):
    text = gml(("Łódź", "<a:area>1.50</a:area>"), root='numberMatched="9" numberReturned="1"')
    path = town.write("lots.gml", text.replace('"1.0"', '"1.0" encoding="ISO-8859-2"').encode("iso-8859-2"))
    assert (read(path), opened(path).truncated) == ({1: {"gml_id": "", "id": "Łódź", "area": "1.50"}}, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (gml(("a", point("1 1")), ("b", point("1 1")))[:-60], "line 2 is not valid XML"),
        (gml(("a", point("1 1")), ("b", point("1 1", "EPSG:3857"))), "different coordinate systems"),
        (
            gml(("a", outline("edge") + point("1 1")))
            .replace("<a:Lot>", "<wfs:Tuple><wfs:member><a:Lot>")
            .replace("</a:Lot>", "</a:Lot></wfs:member></wfs:Tuple>"),
            "a join of several types",
        ),
        ("<kml><Placemark><name>a</name>", "line 1 is not valid XML"),
    ],
    ids=["cut short", "two systems", "join", "kml"],
)
def test_unsound_xml_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text.encode())


def kml(body):
    return f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>'


def placemark(key, shape="<Point><coordinates>1, 2,0</coordinates></Point>"):
    return f'<Placemark><ExtendedData><Data name="id"><value>{key}</value></Data></ExtendedData>{shape}</Placemark>'


def test_kml_keeps_lists_and_a_publishers_own_elements(read):
    data = (
        '<z:lot xmlns:z="urn:z"><z:zone>R1</z:zone></z:lot><Data name="id"><displayName>Id</displayName></Data>'
        '<SchemaData><SimpleArrayData name="sales"> <value>1</value><value>2</value></SimpleArrayData></SchemaData>'
    )
    [row] = read(kml(f"<Placemark><ExtendedData>{data}</ExtendedData></Placemark>").encode()).values()
    assert row == {"lot.zone": "R1", "id": "", "sales": '["1","2"]', "geometry": ""}


@pytest.mark.parametrize("name", ["lots.kml", "lots.kmz"])
def test_kml_gives_the_placemarks_of_every_folder(town, name):
    def ring(box):
        points = " ".join(f"{x},{y}" for x, y in box.exterior.coords)
        return f"<LinearRing><coordinates>{points}</coordinates></LinearRing>"

    holes = [shapely.box(4.1, 50.1, 4.2, 50.2), shapely.box(4.5, 50.5, 4.6, 50.6)]
    rings = (
        f"<outerBoundaryIs>{ring(BOX)}</outerBoundaryIs><innerBoundaryIs>{''.join(map(ring, holes))}</innerBoundaryIs>"
    )
    first = placemark("007") + placemark("none", "") + placemark("bad", "<Point><coordinates>1;2</coordinates></Point>")
    second = placemark("008", f"<Polygon>{rings}</Polygon>")
    text = kml(f"<Folder><name>R1</name>{first}</Folder><Folder><name>R2</name>{second}</Folder>").encode()
    path = town.write(name, zipped({"doc.kml": text, "files/pin.png": b"\x89PNG"}) if "kmz" in name else text)
    holed = shapely.Polygon(BOX.exterior, [hole.exterior for hole in holes]).normalize()
    assert shapes(town, name) == {"007": shapely.Point(1, 2), "008": holed, "bad": None, "none": None}
    assert list(town.reasons()) == ["bad"]
    [batch] = opened(path, layer="R2").batches(["id", "folder"])
    assert [column.to_pylist() for column in batch.cells] == [["008"], ["R2"]]


def test_xml_fetches_nothing_opens_nothing_else_and_leaves_nothing(town, read):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        schema = f"{url}/wfs?SERVICE=WFS&amp;VERSION=2.0.0&amp;REQUEST=DescribeFeatureType&amp;TYPENAME=a:Lot"
        root = f'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="urn:a {schema}"'
        link = f'<a:owner xmlns:xlink="http://www.w3.org/1999/xlink" xlink:href="{url}/owners.gml#o"/>'
        town.write("data/lots.gml", gml(("a", link + point("1 2")), root=root))
        town.write("data/lots.gfs", "<GMLFeatureClassList/>")
        links = f"<NetworkLink><Link><href>{url}/more.kml</href></Link></NetworkLink>"
        town.write(
            "data/more.kml", kml(links + placemark("a").replace("<Point>", f"<styleUrl>{url}/s#x</styleUrl><Point>"))
        )
        town.write("data/more.gml", gml(("a", point("1 2"))))
        for name in ("lots.gml", "more.kml", "more.gml"):
            assert shapes(town, f"data/{name}") == {"a": shapely.Point(1, 2)}
        secret = town.write("data/other.txt", "from another file")
        for target in (secret.as_uri(), f"{url}/entity"):
            doctype = f'<!DOCTYPE x [<!ENTITY e SYSTEM "{target}">]>'
            for text in (doctype + kml(placemark("&e;")), gml(("&e;", "")).replace("\n", doctype)):
                with pytest.raises(InputError, match=r"never opened|undefined entity"):
                    read(text.encode())
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    left = sorted(path.name for path in (town.folder / "data").iterdir())
    assert left == ["lots.gfs", "lots.gml", "more.gml", "more.kml", "other.txt"]
    assert pyogrio.get_gdal_config_option("GML_FIELDTYPES") is None


def test_collections_that_nest_too_deep_go_to_quarantine(town):
    def nested(depth):
        wkt = "GEOMETRYCOLLECTION(" * depth + "POINT(1 2)" + ")" * depth
        wkb = (struct.pack("<BII", 1, 7, 1) * depth + shapely.Point(1, 2).wkb).hex()
        inner = '{"type": "Point", "coordinates": [1, 2]}'
        return [
            wkt,
            f"SRID=4326;{wkt}",
            wkb,
            '{"type": "GeometryCollection", "geometries": [' * depth + inner + "]}" * depth,
        ]

    cells = [*nested(25_000), *nested(50), shapely.multipoints([(n / 9, 2) for n in range(500)]).wkb_hex]
    pq.write_table(pa.table({"id": list("012345678"), "g": cells}), town.write("deep.parquet", b""))
    found = shapes(town, "deep.parquet", 'shape = { from = "g", crs = "EPSG:4326" }')
    assert town.reasons() == dict.fromkeys("0123", "it nests deeper than the limit of 100 levels")
    assert all(found[key] for key in "45678")
