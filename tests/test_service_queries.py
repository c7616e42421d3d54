"""What is asked of ArcGIS and Socrata, and what is made of their answers, against stand-ins as strict as they are."""

import json
import tomllib

import httpx
import pytest
from standin import Dataset, Layer, Reply
from test_network import LAYER, ROWS, ZONES, arcgis, complete, socrata

from muniment import InputError
from muniment.model.layout import ReadOptions
from muniment.project.soql import selected
from muniment.read.protocol import Member
from muniment.read.reading import open_reading

SODA2, SODA3 = "resource/abcd-1234.json", "api/v3/views/abcd-1234/query.json"
AUCKLAND_MIDNIGHT = 1_719_748_800_000  # 2024-06-30T12:00Z


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"$select": ":id, *"}, "Star selections must come at the start"),
        ({"$select": "*, :*"}, "Star selections must come at the start"),
        ({"$select": ":*, *, :id"}, "Duplicate alias"),
        ({"$select": "count(*)", "$order": ":id"}, "not in group by"),
        ({"$where": "nothing = 1"}, "No such column"),
        ({"$where": "zone = 1"}, "Type mismatch"),
        ({"$where": "sold = ''"}, "Type mismatch"),
        ({"$where": "left = 'a'"}, "Expected an expression"),
        ({"$where": "(zone = 'a'"}, "Expected )"),
        ({"$limit": "-1"}, "Unrecognized arguments"),
        ({"where": "1=1"}, "Unrecognized arguments"),
    ],
)
def test_the_socrata_stand_in_refuses_what_socrata_refuses(server, query, message):
    server.routes["abcd-1234"] = Dataset(
        [{"zone": "R1", "left": "a"}], columns=["sold"], types={"sold": "calendar_date"}
    )
    reply = httpx.get(f"{server.url}/{SODA2}", params=query)
    assert (reply.status_code, message in reply.json()["message"]) == (400, True)


@pytest.mark.parametrize(
    "query",
    [
        {"where": "sold='1710408600000'"},
        {"where": "sold=1710408600000"},
        {"where": "zone=1"},
        {"where": "nothing IS NULL"},
        {"outFields": "nothing"},
        {"orderByFields": "nothing"},
        {"resultRecordCount": "0"},
        {"returnCountsOnly": "true"},
    ],
    ids=str,
)
def test_the_arcgis_stand_in_refuses_what_arcgis_refuses(server, query):
    server.routes[LAYER] = Layer([{"zone": "R1", "sold": 0}], types={"sold": "Date"})
    reply = httpx.get(f"{server.url}{LAYER}/query", params={"where": "1=1", "f": "json"} | query)
    assert reply.json()["error"]["code"] == 400


@pytest.mark.parametrize("api", [SODA2, SODA3])
@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ('"$select" = "id,zone"', "13579"),
        ('"$select" = ":id, id, zone"', "13579"),
        ('"$select" = ":*, *"', "13579"),
        ('"$order" = "zone DESC", "$limit" = 2', "13579"),
        ('''"$where" = "zone = 'R2' OR zone = 'R3'"''', "3"),
        ('zone = "R5"', "5"),
        ('"$q" = "R7"', "7"),
    ],
)
def test_a_socrata_query_holds_for_the_pages_and_the_count(town, server, monkeypatch, api, query, wanted):
    monkeypatch.setenv("APP_TOKEN", "a-token-for-the-test")
    settings = f"""token_env = "APP_TOKEN"\npage_size = 2\nfilter = "CITY = 'X'"\nquery = {{ {query} }}"""
    socrata(town, server, Dataset(ROWS), settings, api).cli("build")
    assert (town.column("zone"), complete(town)) == ({f"p{n}": f"R{n}" for n in wanted}, [True])


def test_a_dataset_that_is_edited_between_its_pages_is_partial(town, server):
    socrata(town, server, dataset := Dataset(ROWS), "page_size = 4")

    def edit(request):
        if request.query.get("$offset") == "4":
            dataset.run("DELETE FROM t WHERE id = 'p1'")
            dataset.insert([{"id": "new"}])
            dataset.updated += 1

    server.interfere = edit
    assert "different versions" in town.build().sources["roll"].partial


def test_a_query_that_gives_something_other_than_records_is_refused(town, server):
    with pytest.raises(InputError, match=r'"\$group" in `query`'):
        socrata(town, server, Dataset(ROWS), 'query = { "$group" = "zone" }').build()
    with pytest.raises(InputError, match='"quantizationParameters" in `query`'):
        arcgis(town, server, Layer(ROWS), 'query = { quantizationParameters = "{}" }').build()
    with pytest.raises(InputError, match="cannot be fetched in pages"):
        town.write("muniment.toml", "")
        town.add(f"{server.url}/{SODA2}?$query=SELECT%20zone", key="id", jurisdiction="j")


@pytest.mark.parametrize(
    "habits",
    [
        {"ids": [1, 2, 2, 2, 3, 4, 4, 5, 6], "cap": 2},
        {"ids": [1, 2, 2, 3, 3, 4, 4, 5, 5], "cap": 2, "silent": True},
        {"ids": [1, 2, 2, 2, 3, 4, 4, 5, 6], "cap": 3, "paging": False},
        {"ids": [1, 2, 2, 2, 3, 4, 4, 5, 6], "cap": 3, "paging": False, "silent": True, "refuses": ["returnIdsOnly"]},
        {"ids": [], "cap": 2},
        {"ids": [], "paging": False},
    ],
    ids=str,
)
def test_every_row_comes_where_ids_are_repeated_or_absent(town, server, habits):
    built = arcgis(town, server, Layer(ROWS, **habits)).build()
    assert (town.column("zone"), complete(town), built.sources["roll"].records) == (ZONES, [True], 9)


def test_identical_rows_are_counted_across_the_end_of_a_page(town, server):
    arcgis(town, server, Layer([ROWS[0], *[ROWS[1]] * 4, ROWS[2]], ids=[], cap=2)).build()
    assert (list(town.column("zone").values()), complete(town)) == (["R1", "R2", "R3"], [True])


@pytest.mark.parametrize("habits", [{"paging": False}, {"ordered": False}, {"ordered": False, "cap": 3}])
def test_a_layer_without_ids_that_cannot_be_paged_is_partial(town, server, habits):
    built = arcgis(town, server, Layer(ROWS, **{"ids": [], "cap": 2} | habits)).build()
    assert "of the server's 9" in built.sources["roll"].partial


@pytest.mark.parametrize("refuses", [[], ["returnIdsOnly"]])
def test_a_layer_that_cannot_page_is_asked_for_smaller_ranges(town, server, refuses):
    layer = Layer([{"id": f"p{n}", "zone": "R1"} for n in range(2100)], paging=False, cap=2000, refuses=refuses)

    def feeble(request):
        answer = layer(request)
        return Reply(b"", 500) if len(answer.get("features", ())) > 600 else answer

    assert arcgis(town, server, feeble).build().sources["roll"].records == 2100
    assert complete(town) == [True]


POINTS = [row | {"geometry": {"x": number, "y": 1}} for number, row in enumerate(ROWS, 1)]


@pytest.mark.parametrize("habits", [{}, {"paging": False}, {"paging": False, "refuses": ["returnIdsOnly"]}])
def test_the_filters_in_a_query_hold_for_the_count_too(town, server, habits):
    query = (
        """geometry = "0,0,5.5,2", geometryType = "esriGeometryEnvelope", where = "CITY='X'", outFields = "id, zone\""""
    )
    arcgis(town, server, Layer(POINTS, cap=2, **habits), f"query = {{ {query} }}").build()
    assert (list(town.column("zone")), complete(town)) == (["p1", "p3", "p5"], [True])


@pytest.mark.parametrize(
    ("way", "query", "column"),
    [
        (socrata, '"$select" = "id, CITY"', "zone"),
        (socrata, '"$select" = "id, zone AS district"', "zone"),
        (arcgis, 'outFields = "id,CITY"', "zone"),
        (arcgis, 'outfields = "id,CITY"', "zone"),
        (arcgis, 'returnGeometry = "false"', "geometry"),
    ],
)
def test_a_mapped_column_that_the_query_leaves_out_is_missing(town, server, way, query, column):
    service = Dataset(ROWS) if way is socrata else Layer(POINTS)
    way(town, server, service, f"query = {{ {query} }}", mapping=f'zone = "{column}"')
    with pytest.raises(InputError, match=f'no column "{column}"'):
        town.build()
    [row] = town.json("sources", "--check", status=1)["sources"]
    assert len(row["missing"]) == 1 and column in row["missing"][0].values()


def test_a_selected_column_may_be_renamed_or_always_null(town, server):
    dataset = Dataset(ROWS, columns=["note"])
    rules = {"fields": 'zone = "text"\nnote = "text"', "mapping": 'zone = "district"'}
    socrata(town, server, dataset, 'query = { "$select" = "id, `zone` as district" }', **rules).build()
    town.edit("as district", "as district, note")
    town.edit('zone = "district"', 'zone = "district"\nnote = "note"')
    assert not town.build().held
    assert (town.column("zone"), set(town.column("note").values()), town.replay_all().ok) == (ZONES, {None}, True)


@pytest.mark.parametrize(
    ("select", "outputs"),
    [
        (":*, *", {"pin": "pin", "zone": "zone"}),
        ("* (EXCEPT zone), :id", {"pin": "pin"}),
        ("PIN, coalesce(pin, zone, ', zone,') AS best, upper(zone)", {"pin": "pin", "best": None}),
    ],
)
def test_the_columns_of_a_selection(select, outputs):
    assert selected(select, ["pin", "zone"]) == outputs


def test_a_code_has_its_subtypes_label_though_the_query_leaves_out_the_subtype(town, server):
    layer = Layer([{"id": "a", "zone": 1, "kind": 2}], typeIdField="kind")
    homes, farms = ({"codedValues": [{"code": 1, "name": name}]} for name in ("Home", "Farm"))
    layer.metadata["types"] = [{"id": 2, "domains": {"zone": farms}}]
    next(field for field in layer.metadata["fields"] if field["name"] == "zone")["domain"] = homes
    mapping = 'zone = { from = "zone", domain = true }'
    arcgis(town, server, layer, 'query = { outFields = "id,zone" }', mapping=mapping).build()
    assert town.column("zone") == {"a": "Farm"}


@pytest.mark.parametrize("path", [f"{LAYER}/query?geometry=1.5,0,2.5,2&outFields=*&f=json", f"/{SODA2}?$q=R2"])
def test_add_keeps_the_filters_of_an_address(town, server, path):
    server.routes = {LAYER: Layer(POINTS), "abcd-1234": Dataset(ROWS)}
    town.add(server.url + path, key="id", jurisdiction="j")
    [source] = tomllib.loads((town.folder / "muniment.toml").read_text())["sources"].values()
    assert (town.column("zone"), len(source["query"])) == ({"p2": "R2"}, 1)


def column_traits(tmp_path, reader, metadata):
    (folder := tmp_path / "pages").mkdir()
    (folder / "0").write_text(json.dumps(metadata))
    reading = open_reading([Member("", folder, reader)], "service", ReadOptions(), (), tmp_path)
    return {name: reading.traits(name) for name in reading.columns}


def test_arcgis_declares_its_types(tmp_path):
    types = {"String": "text", "GUID": "text", "SmallInteger": "integer", "BigInteger": "integer", "Double": "float"}
    types |= {"Date": "timestamp", "DateOnly": "date", "TimestampOffset": "timestamp", "TimeOnly": "text"}
    found = column_traits(tmp_path, "arcgis", Layer([], types={name: name for name in types}, ids=[]).metadata)
    assert {name: traits.declared for name, traits in found.items()} == types


def test_socrata_declares_its_types(tmp_path):
    types = {"text": "text", "url": "text", "number": "decimal", "money": "decimal", "checkbox": "boolean"}
    types |= {"calendar_date": "timestamp", "multipolygon": "geometry"}
    found = column_traits(
        tmp_path, "socrata", {"columns": [{"fieldName": name, "dataTypeName": name} for name in types]}
    )
    assert {name: traits.declared for name, traits in found.items()} == types


def reference(name, saving=True):
    return {"dateFieldsTimeReference": {"timeZone": name, "respectsDaylightSaving": saving}}


@pytest.mark.parametrize(
    ("metadata", "zone"),
    [
        ({"dateFieldsTimeReference": None}, None),
        (reference("UTC", saving=False), None),
        (reference("New Zealand Standard Time"), "Pacific/Auckland"),
        (reference("New Zealand Standard Time", saving=False), "Etc/GMT-12"),
        (reference("Eastern Standard Time", saving=False), "Etc/GMT+5"),
        ({"dateFieldsTimeReference": {"timeZone": "Eastern Standard Time", "timeZoneIANA": "EST5EDT"}}, "EST5EDT"),
        (reference("Tokyo Standard Time") | {"editFieldsInfo": {"editDateField": "SOLD"}}, None),
        ({"editFieldsInfo": {"creationDateField": "sold"} | reference("Tokyo Standard Time")}, "Asia/Tokyo"),
        ({"timeInfo": {"startTimeField": "sold", "timeReference": {"timeZone": "Tokyo Standard Time"}}}, "Asia/Tokyo"),
    ],
)
def test_each_date_field_has_the_zone_that_the_layer_gives_it(tmp_path, metadata, zone):
    traits = column_traits(tmp_path, "arcgis", Layer([], types={"sold": "Date"}, **metadata).metadata)["sold"]
    assert (traits.epoch, traits.zone, traits.wall_clock) == (True, zone, False)


@pytest.mark.parametrize(
    ("metadata", "day", "time"),
    [
        (reference("New Zealand Standard Time"), "2024-07-01", "2024-06-30T12:00:00Z"),
        ({"datesInUnknownTimezone": True}, "2024-06-30", "2024-06-30T12:00:00"),
    ],
)
def test_a_date_is_the_publishers_own_day(town, server, metadata, day, time):
    layer = Layer([{"id": "a", "sold": AUCKLAND_MIDNIGHT}], types={"sold": "Date"}, **metadata)
    arcgis(town, server, layer, fields='day = "date"\nat = "timestamp"', mapping='day = "sold"\nat = "sold"').build()
    assert (town.why("a", "day").value, town.why("a", "at").value, town.replay_all().ok) == (day, time, True)


def test_the_old_code_of_web_mercator_is_known(town, server):
    layer = Layer(
        [{"id": "a", "geometry": {"x": 111319.4907933, "y": 0}}], extent={"spatialReference": {"wkid": 900913}}
    )
    arcgis(town, server, layer, fields='at = "geometry"', mapping='at = "geometry"').build()
    assert town.why("a", "at").value == "POINT (1 0)"


@pytest.mark.parametrize(
    ("kind", "sold", "other", "habits"),
    [
        ("Date", 1_710_408_600_000, 0, {}),
        ("Date", 1_710_408_600_250, 0, {}),
        ("Date", -86_400_000, 0, {"datesInUnknownTimezone": True}),
        ("Date", AUCKLAND_MIDNIGHT, 0, {"zone": "Pacific/Auckland"} | reference("New Zealand Standard Time")),
        ("Date", None, 0, {}),
        ("DateOnly", "2024-03-14", "2020-01-01", {}),
    ],
)
def test_a_link_with_a_date_in_its_key_finds_the_record(town, server, kind, sold, other, habits):
    rows = [{"id": "a", "sold": sold, "zone": "R1"}, {"id": "b", "sold": other, "zone": "R2"}]
    arcgis(town, server, layer := Layer(rows, types={"sold": kind}, **habits))
    town.edit('key = "id"', 'key = ["id", "sold"]\nentity = "id"')
    town.build()
    layer.run("UPDATE t SET id = 'a'")
    found = httpx.get(town.why("a", "zone").link).json()["features"]
    assert [feature["attributes"]["zone"] for feature in found] == ["R1"]


@pytest.mark.parametrize("sold", ["2024-03-14T00:00:00.000", None])
def test_a_socrata_link_finds_the_record_whatever_its_key_holds(town, server, sold):
    rows = [{"id": "O'Neil", "left": 5, "first": sold, "zone": "R1"}]
    rows.append({"id": "b", "left": 5, "first": "2020-01-01T00:00:00.000", "zone": "R2"})
    socrata(town, server, dataset := Dataset(rows, types={"first": "calendar_date"}))
    town.edit('key = "id"', 'key = ["id", "left", "first"]\nentity = "id"')
    town.build()
    dataset.run("UPDATE t SET id = 'O''Neil'")
    assert [row["zone"] for row in httpx.get(town.why("O'Neil", "zone").link).json()] == ["R1"]
