import gzip
import json
import logging
import zipfile
from itertools import count
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
import zstandard
from standin import Dataset, Layer, Reply, Server

from muniment import InputError
from muniment.acquire import http

LAYER = "/arcgis/rest/services/Parcels/FeatureServer/0"
ROWS = [{"id": f"p{number}", "zone": f"R{number}", "CITY": "X" if number % 2 else "Y"} for number in range(1, 10)]
ZONES = {row["id"]: row["zone"] for row in ROWS}
SECRET = "s3cr3t/+token-value"


def remote(town, way, address, settings="", **rules):
    town.roll(b"", settings=f"requests_per_second = 2000\n{settings}", **rules)
    town.edit('path = "roll.csv"', f"{way} = {json.dumps(address)}")
    return town


def arcgis(town, server, layer, settings="", **rules):
    server.routes[LAYER] = layer
    return remote(town, "arcgis", server.url + LAYER, settings, **rules)


def socrata(town, server, dataset, settings="", api="resource/abcd-1234.json", **rules):
    server.routes["abcd-1234"] = dataset
    return remote(town, "socrata", f"{server.url}/{api}", settings, **rules)


def complete(town):
    return town.sql("FROM captures ORDER BY number")["complete"].to_pylist()


def nth_page(server, numbers, reply):
    seen = count(1)
    server.interfere = lambda request: reply if request in server.pages() and next(seen) in numbers else None


@pytest.mark.parametrize(
    "habits",
    [
        {"cap": 2},
        {"cap": 2, "silent": True},
        {"cap": 2, "paging": False},
        {"cap": 2, "paging": False, "silent": True},
        {"cap": 2, "ordered": False},
        {"cap": 2, "refuses": ["orderByFields"]},
        {"cap": 2, "paging": False, "refuses": ["returnIdsOnly"]},
        {"cap": 2, "refuses": ["returnCountOnly"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("only", ["", "CITY='X'"])
def test_every_feature_comes_however_the_server_pages(town, server, habits, only):
    arcgis(town, server, Layer(ROWS, **habits), f'page_size = 4\nfilter = "{only or "1=1"}"').cli("build")
    assert town.column("zone") == {row["id"]: row["zone"] for row in ROWS if not only or row["CITY"] == "X"}
    assert complete(town) == [True]
    assert all(request.query["where"].startswith(f"({only or '1=1'})") for request in server.pages())
    assert town.sql("FROM claims").num_rows == len(town.column("zone"))


def test_why_leads_to_the_page_and_the_feature_and_nothing_is_fetched_twice(town, server):
    arcgis(town, server, Layer(ROWS, cap=4)).build()
    answer = town.why("p6", "zone")
    assert (answer.locator, answer.file.method) == ({"page": 2, "feature": 2}, "GET")
    town.evidence(answer.token, town.folder / "page")
    assert (town.folder / "page").read_bytes() == httpx.get(answer.file.url).content
    town.evidence(answer.capture.address, town.folder / "all.zip")
    assert zipfile.ZipFile(town.folder / "all.zip").namelist()[1:3] == ["metadata.json", "page-00001.json"]
    asked = len(server.requests)
    town.edit('zone = "zone"', 'zone = { sql = "lower(zone) || CITY" }')
    assert town.build(plan=True).plan.values == 9
    town.build()
    assert (town.replay_all().ok, town.verify().ok, len(server.requests)) == (True, True, asked)
    assert town.build(refresh=True).run is None
    digits = answer.file.address[7:]
    (town.folder / ".muniment/blobs" / digits[:2] / f"{digits}.zst").unlink()
    assert "page-00002.json of" in town.verify().problems[0].what


def test_a_refresh_confirms_what_is_unchanged(town, server):
    arcgis(town, server, layer := Layer(ROWS, cap=4)).build()
    tokens = town.tokens("zone")
    layer.run("DELETE FROM t WHERE id = 'p1'")
    layer.run("UPDATE t SET zone = 'C2' WHERE id = 'p9'")
    town.cli("build", "--refresh")
    assert [entity for entity, token in tokens.items() if town.tokens("zone").get(entity) != token] == ["p1", "p9"]


def test_a_trial_or_a_short_delivery_is_partial_and_ends_no_claim(town, server):
    arcgis(town, server, layer := Layer(ROWS, cap=2))
    assert "a trial of 3 of 9" in town.json("build", "--limit", 3)["sources"]["roll"]["partial"]
    assert "partial" in town.build().warnings[0]
    town.build(refresh=True)
    town.build(refresh=True, limit=1)
    server.interfere = lambda request: layer.run("DELETE FROM t WHERE id = 'p8'") if request in server.pages() else None
    assert "9 records before the fetch and 8 after" in town.build(refresh=True).sources["roll"].partial
    server.interfere = lambda request: {"count": 12} if "returnCountOnly" in request.query else None
    assert "8 distinct records came, of the server's 12" in town.build(refresh=True).sources["roll"].partial
    assert (complete(town), town.column("zone")) == ([False, True, False, False, False], ZONES)


TROUBLES = {
    "an error with status 200": Reply({"error": {"code": 500, "message": "Busy"}}),
    "202": Reply({"message": "Working"}, 202),
    "429": Reply(b"Slow down", 429, {"Retry-After": "0"}),
    "503": Reply(b"<html>Down</html>", 503),
    "a web page": Reply(b"<html>Maintenance</html>"),
    "half a body": Reply(b'{"features": [', cut=True),
    "a time-out": Reply({"features": []}, delay=1.5),
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_passing_failure_is_retried_and_never_stored(town, server, trouble):
    arcgis(town, server, Layer(ROWS, cap=4), "timeout = 1")
    nth_page(server, {2}, TROUBLES[trouble])
    town.cli("build")
    assert (town.column("zone"), complete(town), len(server.pages())) == (ZONES, [True], 4)


def test_a_lasting_failure_is_bounded_invisible_and_resumed(town, server):
    arcgis(town, server, Layer(ROWS, cap=2))
    town.write("other.csv", "id\nq\n")
    town.edit("[sources.roll]", '[sources.other]\npath = "other.csv"\njurisdiction = "k"\nkey = "id"\n[sources.roll]')
    nth_page(server, range(4, 99), TROUBLES["503"])
    assert "answered 503" in town.json("build", status=3)["held"][0]["reasons"][0]
    assert (len(server.pages()), town.column("zone")) == (3 + http.ATTEMPTS, {"q": None})
    server.requests.clear()
    server.interfere = lambda request: None
    town.cli("build")
    assert (len(server.pages()), town.column("zone")) == (1 + 2, ZONES | {"q": None})
    assert not list((town.folder / ".muniment/drafts").iterdir())


def test_a_fetch_starts_again_if_the_layer_changed_since_it_failed(town, server):
    arcgis(town, server, layer := Layer(ROWS, cap=2))
    nth_page(server, range(4, 99), Reply(status=404))
    town.cli("build", status=3)
    server.interfere = lambda request: None
    layer.run("UPDATE t SET zone = 'new'")
    town.build()
    assert set(town.column("zone").values()) == {"new"}


def test_add_takes_a_named_token_out_of_a_layers_url(town, server, monkeypatch):
    monkeypatch.setenv("COUNTY", SECRET)
    server.routes[LAYER] = Layer(ROWS)
    town.add(server.url + LAYER + "?token=${COUNTY}", key="id", jurisdiction="j")
    assert {request.headers["x-esri-authorization"] for request in server.requests} == {f"Bearer {SECRET}"}


def test_a_build_says_when_it_leaves_the_network_alone(town, server):
    assert "yet to be fetched" in arcgis(town, server, Layer(ROWS)).build(plan=True).warnings[0]
    town.build()
    assert "without --refresh" in town.build(limit=2).warnings[0]


def test_a_fetch_is_not_resumed_once_the_layer_has_changed(town, server):
    arcgis(town, server, layer := Layer(ROWS, cap=2))
    nth_page(server, range(2, 2 + http.ATTEMPTS), TROUBLES["503"])
    town.build()
    layer.run("UPDATE t SET zone = 'C2' WHERE id = 'p1'")
    layer.metadata["editingInfo"] = {"lastEditDate": 5}
    town.build()
    assert town.column("zone")["p1"] == "C2"


def test_a_page_too_large_for_the_server_is_asked_for_in_smaller_ones(town, server):
    arcgis(town, server, Layer(ROWS))
    server.interfere = lambda request: TROUBLES["503"] if int(request.query.get("resultRecordCount", 0)) > 300 else None
    town.cli("build")
    assert town.column("zone") == ZONES


def test_requests_are_spaced_and_retry_after_is_obeyed(town, server, monkeypatch):
    arcgis(town, server, Layer(ROWS)).edit("= 2000", "= 0.5")
    nth_page(server, {1}, Reply(b"", 429, {"Retry-After": "30"}))
    waits = []
    monkeypatch.setattr(
        http, "time", type("Clock", (), {"sleep": waits.append, "monotonic": lambda: 0, "time": lambda: 0})
    )
    town.build()
    assert waits == [0, 2, 2, 30, 2]


def test_a_reply_past_the_limit_is_refused_at_once(town, server, monkeypatch):
    monkeypatch.setattr(http, "MAX_PAGE", 100_000)
    arcgis(town, server, Reply(gzip.compress(b" " * 1_000_000), headers={"Content-Encoding": "gzip"}))
    assert "larger than the limit" in town.build().held[0].reasons[0]
    assert len(server.requests) == 1


def test_dates_domains_and_rings_are_decoded_by_recorded_rules(town, server):
    def square(x, size, clockwise=True):
        ring = [[x, 0], [x, size], [x + size, size], [x + size, 0], [x, 0]]
        return ring if clockwise else [[x + size / 4, size / 4], [x + size / 2, size / 4], [x + size / 2, size / 2]]

    rows = [
        {
            "id": "a",
            "sold": -86_400_000,
            "use": 1,
            "kind": 1,
            "geometry": {"rings": [square(0, 100), square(200, 100)]},
        },
        {
            "id": "b",
            "sold": 1_710_392_400_000,
            "use": 1,
            "kind": 2,
            "geometry": {"rings": [square(0, 100, False), square(0, 100)]},
        },
        {"id": "c", "use": 9, "kind": 1, "geometry": {"x": float("nan"), "y": float("nan")}},
    ]
    homes, farms = ({"codedValues": [{"code": 1, "name": name}]} for name in ("Home", "Farm"))
    layer = Layer(
        rows,
        types={"sold": "Date"},
        typeIdField="kind",
        extent={"spatialReference": {"wkid": 102100, "latestWkid": 3857}},
    )
    layer.metadata["types"] = [{"id": 2, "domains": {"use": farms}}]
    next(field for field in layer.metadata["fields"] if field["name"] == "use")["domain"] = homes
    fields = 'sold = "date"\nuse = "text"\nshape = "geometry"\narea = { type = "decimal", unit = "m^2", places = 0 }'
    mapping = """sold = "sold"
use = { from = "use", domain = true }
shape = "geometry"
area = { from = "geometry", measure = "area" }"""
    arcgis(town, server, layer, fields=fields, mapping=mapping).build()
    assert town.column("sold") == {"a": "1969-12-31", "b": "2024-03-14", "c": None}
    assert (town.column("use"), town.reasons()) == (
        {"a": "Home", "b": "Farm", "c": None},
        {"c": "its code is not in the layer's domain"},
    )
    # A Mercator square on the equator covers 0.67% less of the ellipsoid than its sides say.
    assert town.column("area") == {"a": "19866", "b": "9623", "c": None}
    assert town.why("a", "shape").value.startswith("MULTIPOLYGON")
    assert town.why("b", "sold").raw == {"sold": "1710392400000"}
    assert town.replay_all().ok


@pytest.mark.parametrize(("key", "where"), [("14 O'Neil & 5 ", "id='14 O''Neil & 5 '"), (1234, "id=1234")])
def test_the_default_link_finds_the_record_at_the_publisher(town, server, key, where):
    arcgis(town, server, Layer([{"id": key, "zone": "R1"}, {"id": key * 2, "zone": "R2"}])).build()
    link = town.why(str(key).strip(), "zone").link
    assert dict(parse_qsl(urlsplit(link).query)) == {"where": where, "outFields": "*", "f": "html"}
    assert [feature["attributes"]["zone"] for feature in httpx.get(link).json()["features"]] == ["R1"]


def test_a_long_filter_goes_in_a_form_and_text_ids_page_by_offset(town, server):
    layer = Layer(ROWS, cap=4, uniqueIdInfo={"fields": ["id"]})
    layer.metadata["fields"].pop()
    arcgis(town, server, layer, f"""filter = "id <> '{"x" * 2100}'" """).build()
    assert (town.column("zone"), town.why("p1", "zone").file.method) == (ZONES, "POST")


def test_recorded_replies_of_a_real_server(town, server, shared):
    def recorded(request):
        name = "metadata" if "where" not in request.query else "ids-only" if "returnIdsOnly" in request.query else "0"
        name = "count-only" if "returnCountOnly" in request.query else name
        return Reply((shared / f"vectors/arcgis/us-ca-carson/us-ca-carson-{name}.json").read_bytes())

    rules = {"fields": 'zone = "text"\nshape = "geometry"', "mapping": 'zone = "ADDRESS"\nshape = "geometry"'}
    arcgis(town, server, recorded, **rules).edit('key = "id"', 'key = "OBJECTID"')
    assert "of 30,551" in town.build(limit=5).sources["roll"].partial
    assert town.why("2", "zone").value == "555 E CARSON ST 123"
    assert town.why("2", "shape").value.startswith("POINT (-118.266")


@pytest.mark.parametrize("api", ["resource/abcd-1234.json", "api/v3/views/abcd-1234/query.json"])
@pytest.mark.parametrize("cap", [2, 100])
def test_socrata_pages_in_order_and_takes_its_columns_from_the_metadata(town, server, api, cap, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", SECRET)
    dataset = Dataset([{"id": "p 0", "CITY": "X"}, *ROWS], cap=cap)
    socrata(town, server, dataset, 'page_size = 4\ntoken_env = "APP_TOKEN"\nfilter = "CITY = \'X\'"', api).cli("build")
    assert town.column("zone") == {"p 0": None} | {row["id"]: row["zone"] for row in ROWS[::2]}
    assert (complete(town), town.replay_all().ok) == ([True], True)
    answer = town.why("p1", "zone")
    assert answer.link == f"{server.url}/resource/abcd-1234.json?id=p1"
    assert ("ORDER BY :id" in answer.file.body) if "v3" in api else ("$order=:id" in answer.file.url)


def test_socrata_says_when_it_needs_a_token(town, server):
    [held] = socrata(town, server, Dataset(ROWS), api="api/v3/views/abcd-1234").build().held
    assert ("403: Log in" in held.reasons[0], "token_env" in held.advice) == (True, True)


@pytest.mark.parametrize(
    "headers", [lambda n: {"X-SODA2-Truth-Last-Modified": f"day {n}"}, lambda n: {"X-SODA2-Data-Out-Of-Date": "true"}]
)
def test_socrata_pages_from_different_versions_are_partial(town, server, headers):
    dataset = Dataset(ROWS)
    socrata(
        town, server, lambda request: Reply(dataset(request), headers=headers(len(server.requests))), "page_size = 4"
    ).build()
    assert complete(town) == [False]


def test_a_url_keeps_its_envelope_and_an_error_page_is_held(town, server):
    headers = {"ETag": '"v1"', "Link": '</rolls/2024>; rel="canonical"', "Set-Cookie": "session=1"}
    server.routes = {
        "/latest": Reply(b"", 302, {"Location": "/files/roll.csv?X-Amz-Signature=abc"}),
        "/files/": Reply(b"id,zone\n1,R1\n", headers=headers),
    }
    remote(town, "url", f"{server.url}/latest").build()
    answer = town.why("1", "zone")
    file = answer.file
    assert (file.url, file.loaded_url) == (
        f"{server.url}/latest",
        f"{server.url}/files/roll.csv?X-Amz-Signature=[hidden]",
    )
    assert (file.canonical_url, file.headers["etag"], "set-cookie" in file.headers) == (
        f"{server.url}/rolls/2024",
        '"v1"',
        False,
    )
    assert file.address == answer.capture.address
    server.routes["/files/"] = Reply(b"<!DOCTYPE html><p>Moved")
    assert "web page" in town.build(refresh=True).held[0].reasons[0]
    assert (town.build().held[0].source, town.column("zone")) == ("roll", {"1": "R1"})


@pytest.mark.parametrize(
    "reply",
    [
        Reply(b"id,zone\n1,R1\n", headers={"Link": '<http://[::1>; rel="canonical"'}),
        Reply(b'id,zone\n1,R1\n2,<link rel=canonical href="http://[::1">\n', headers={"Content-Type": "text/html"}),
    ],
    ids=["header", "page"],
)
def test_a_canonical_link_that_is_no_address_is_left_out(town, server, reply):
    server.routes = {"/roll.csv": reply}
    remote(town, "url", f"{server.url}/roll.csv").build()
    assert town.why("1", "zone").file.canonical_url is None


@pytest.mark.parametrize(
    ("records", "total"), [("features", "numberMatched"), ("features", "totalFeatures"), ("value", "@odata.count")]
)
def test_pages_that_hold_fewer_records_than_they_count_are_not_complete(town, server, records, total):
    def page(number):
        return lambda request: {records: [{"id": number, "zone": "R1"}], total: 2}

    server.routes = {"/first": page(1), "/second": page(2)}
    remote(town, "url", [f"{server.url}/first", f"{server.url}/second"]).build()
    remote(town, "url", f"{server.url}/first").build()
    assert (complete(town), town.column("zone")) == ([True, False], {"1": "R1", "2": "R1"})


@pytest.mark.parametrize("place", ["top", "properties"])
def test_geojson_that_says_there_is_more_is_not_complete(town, place):
    def collection(*ids, **more):
        features = [{"type": "Feature", "id": number, "properties": {"zone": "R1"}, "geometry": None} for number in ids]
        return json.dumps({"type": "FeatureCollection", "features": features, **more})

    town.roll(collection(0, 1)).build()
    flag = {"exceededTransferLimit": True}
    town.write("roll.csv", collection(0, **(flag if place == "top" else {"properties": flag})))
    assert "the server had more" in town.build().sources["roll"].partial
    assert town.column("zone") == {"0": "R1", "1": "R1"}


def everything_in(town):
    return b"".join(
        zstandard.open(path).read() if path.suffix == ".zst" else path.read_bytes() for path in town.files()
    )


@pytest.mark.parametrize(
    ("way", "header"), [("arcgis", "x-esri-authorization"), ("socrata", "x-app-token"), ("url", "authorization")]
)
def test_a_token_reaches_its_own_service_and_nothing_else(town, server, monkeypatch, way, header):
    monkeypatch.setenv("COUNTY_TOKEN", SECRET)
    other, path = Server(), {"arcgis": LAYER, "socrata": "/resource/abcd-1234.json", "url": "/roll.csv"}[way]
    other.routes = {LAYER: Layer(ROWS), "abcd-1234": Dataset(ROWS), "roll.csv": Reply(b"id,zone\np1,R1\n")}
    server.interfere = lambda request: Reply(
        b"", 307, {"Location": str(httpx.URL(other.url + request.path, params=request.query))}
    )
    remote(town, way, server.url + path, 'token_env = "COUNTY_TOKEN"').cli("build")
    other.close()
    assert all(SECRET in request.headers[header] for request in server.requests)
    assert other.requests and not any(header in request.headers for request in other.requests)
    assert b"s3cr3t" not in everything_in(town)


@pytest.mark.parametrize(
    "answer",
    [
        lambda request, elsewhere: Reply(
            b"id,zone\n1,R1\n", headers={"Content-Location": f"/a?k={request.query['key']}"}
        ),
        lambda request, elsewhere: Reply({"message": f"bad key {request.query['key']}"}, 403),
        lambda request, elsewhere: Reply(f"id,zone\n1,{request.query['key']}\n".encode()),
        lambda request, elsewhere: Reply(b"", 302, {"Location": str(httpx.URL(elsewhere, params=request.query))}),
    ],
)
def test_a_token_in_a_url_is_never_stored_logged_shown_or_passed_on(town, server, monkeypatch, caplog, answer):
    monkeypatch.setenv("KEY", SECRET)
    caplog.set_level(logging.INFO)
    other = Server()
    server.interfere = lambda request: answer(request, other.url)
    built = remote(town, "url", f"{server.url}/roll.csv?key=${{KEY}}").build()
    other.close()
    assert (server.requests[0].query["key"], other.requests) == (SECRET, [])
    assert "HTTP Request" in caplog.text
    assert "s3cr3t" not in repr(built) + caplog.text + everything_in(town).decode("latin-1")


@pytest.mark.parametrize(
    ("address", "settings", "message"),
    [
        ("{url}/a.csv?token=s3cr3t", "", "looks like a credential"),
        ("http://me:s3cr3t@127.0.0.1/a.csv", "", "user name or password"),
        ("{url}/a.csv", 'token_env = "s3cr3t"', "not the name of a variable"),
        ("{url}/a.csv", 'token_env = "NOT_SET_ANYWHERE"', "NOT_SET_ANYWHERE is not set"),
        ("file:///s3cr3t", "", "not an http or https address"),
    ],
)
def test_credentials_in_the_project_file_are_refused_without_being_repeated(town, server, address, settings, message):
    with pytest.raises(InputError, match=message) as raised:
        remote(town, "url", address.format(url=server.url), settings).build()
    assert ("s3cr3t" in str(raised.value), server.requests) == (False, [])


@pytest.mark.parametrize(
    ("path", "setting"),
    [
        (f"{LAYER}/query?where=CITY%3D'X'&f=json", "arcgis"),
        ("/resource/abcd-1234.csv?CITY=X", "socrata"),
        ("/City/Lots/abcd-1234/about_data", "socrata"),
        ("/lots.csv", "url"),
    ],
)
def test_add_recognises_an_address(town, server, path, setting):
    rows = [row | {"sold": 0, "geometry": {"x": 1, "y": 2}} for row in ROWS[:2]]
    server.routes = {
        LAYER: Layer(rows, types={"sold": "Date"}),
        "abcd-1234": Dataset(ROWS[:2]),
        "lots.csv": Reply(b"id,zone\np1,R1\np2,R2\n"),
    }
    town.cli("add", server.url + path, "--key", "id", "--jurisdiction", "j")
    assert f"{setting} = " in (town.folder / "muniment.toml").read_text()
    assert town.column("zone") == ({"p1": "R1"} if "CITY" in path else {"p1": "R1", "p2": "R2"})
    assert len(server.pages()) == (setting != "url")
    if setting == "arcgis":
        assert [town.why("p1", name).value for name in ("sold", "geometry")] == ["1970-01-01T00:00:00Z", "POINT (1 2)"]


def test_a_failed_add_of_an_address_writes_no_project_file(town, server):
    assert "404" in town.cli("add", f"{server.url}/lots.csv", "--key", "id", "--jurisdiction", "j", status=3).stderr
    assert not (town.folder / "muniment.toml").exists()
