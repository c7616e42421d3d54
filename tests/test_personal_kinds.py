"""Personal fields of sales and districts. Each secret has a marker, which no way out may give unless it is named."""

import re
import zipfile

import pytest
import shapely
from conftest import Town
from starlette.testclient import TestClient
from test_shared_explorer import TILE, all_that_is_said, link

from muniment import InputError
from muniment.web import api, explorer, maps, pages

PROJECT = """
kind = "parcel"

[fields]
shape = "geometry"
address = "text"
zone = { type = "text", refers = "district" }
latest = "text"
last_price = { type = "integer", over = "sale.parcel", derive = "arg_max(price, sold)" }
last_buyer = { type = "text", over = "sale.parcel", derive = "arg_max(buyer, sold)" }
to_veteran = { type = "boolean", over = "sale.parcel", derive = "arg_max(veteran, sold)" }
to_one_man = { type = "integer", over = "sale.parcel", derive = "count(*) FILTER (buyer = 'zzfilter')" }
officer = { type = "text", derive = "zone.officer" }
has_judge = { type = "boolean", derive = "zone.officer LIKE 'Judge%'" }

[kinds.sale.fields]
parcel = { type = "text", refers = "parcel" }
sold = "date"
price = "integer"
buyer = { type = "text", personal = true }
veteran = { type = "boolean", personal = true }

[kinds.district.fields]
shape = "geometry"
name = "text"
officer = { type = "text", personal = true }
address = { type = "text", personal = true }
home = { type = "text", refers = "parcel", personal = true }
lives_in_it = { type = "boolean", derive = "home.zone = '1'" }

[kinds.letter.fields]
district = { type = "text", refers = "district" }
topic = "text"

[sources.roll]
releases = { 2025-01-01 = "roll.csv" }
jurisdiction = "j"
key = "LOT"
fields = { address = "SITUS", zone = "ZONE", latest = "BUYER_1", shape = { from = "WKT", crs = "EPSG:4326" } }

[sources.sales]
kind = "sale"
releases = { 2025-01-01 = "roll.csv" }
jurisdiction = "j"
slots = [1, 2]
key = "DEED_{slot}"
[sources.sales.fields]
parcel = "LOT"
sold = "SOLD_{slot}"
price = "PRICE_{slot}"
buyer = { from = "BUYER_{slot}", notes = "zznotes", null = ["zzmasked"] }
veteran = "VETERAN_{slot}"

[sources.recorder]
kind = "sale"
releases = { 2025-02-01 = "recorder.csv" }
jurisdiction = "j"
key = "DEED"
fields = { buyer = "BUYER", veteran = "VETERAN" }

[sources.districts]
kind = "district"
releases = { 2025-01-01 = "districts.csv" }
jurisdiction = "j"
key = "ID"
[sources.districts.fields]
name = "NAME"
officer = "OFFICER"
address = "POST"
home = "HOME"
shape = { from = "WKT", crs = "EPSG:4326" }

[sources.letters]
kind = "letter"
releases = { 2025-01-01 = "letters.csv" }
jurisdiction = "j"
key = "ID"
fields = { topic = "TOPIC", district = { address = "TO" } }
"""
BOX = shapely.box(-72.65, 43.905, -72.6499, 43.9051).wkt
SLOT = "DEED_{0},SOLD_{0},PRICE_{0},BUYER_{0},VETERAN_{0}"
FILES = {
    "roll.csv": f"LOT,SITUS,ZONE,WKT,{SLOT.format(1)},{SLOT.format(2)}\n"
    f'1,1 Mill St,1,"{BOX}",1,2024-01-01,500,zzfirst,true,2,2020-01-01,400,zzsecond,false\n'
    f'home77,2 Mill St,2,"{BOX}",,,,,,,,,,\n',
    "recorder.csv": "DEED,BUYER,VETERAN\n1,zzrival,zzunreadable\n",
    "districts.csv": f'ID,NAME,OFFICER,POST,HOME,WKT\n1,Village,zzofficer,9 Zzlane St,home77,"{BOX}"\n'
    f'2,Farms,Al,1 Oak St,zznowhere,"{BOX}"\n',
    "letters.csv": "ID,TOPIC,TO\n1,Drains,9 Zzlane Street\n2,Roads,8 Zzlost Rd\n",
}
SECRETS = "filter first second rival unreadable officer lane nowhere lost corrected notes masked"
SECRET_FIELDS = {
    "parcel": ["latest", "last_buyer", "to_veteran", "to_one_man", "officer", "has_judge"],
    "sale": ["buyer", "veteran"],
    "district": ["officer", "address", "home", "lives_in_it"],
    "letter": ["district", "district_address"],
}


def written(folder, project):
    town = Town(folder, actor="tester")
    for name, content in {**FILES, "muniment.toml": project}.items():
        town.write(name, content)
    town.build()
    return town


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """The marks come last, after the tiles were drawn. Every kind has an entity "1"."""
    town = written(tmp_path_factory.mktemp("kinds"), PROJECT.replace(", personal = true", ""))
    town.of_kind("sale").correct("2", "buyer", "zzcorrected", reason="A deed")
    town.of_kind("district").tiles_build("districts", fields=["officer"], zoom="14-14")
    town.of_kind("parcel").tiles_build("lots", fields=["last_buyer", "last_price"], zoom="14-14")
    town.write("muniment.toml", PROJECT)
    with pytest.raises(InputError, match=r"sale\.buyer is personal"):
        explorer(town)
    town.build()
    return town


@pytest.fixture(scope="module")
def markers(marked):
    tokens = [marked.of_kind(kind).why("1", field).token for kind, fields in SECRET_FIELDS.items() for field in fields]
    return [*(f"zz{name}" for name in SECRETS.split()), *(token[-64:] for token in tokens)]


def links_to_everything(town):
    found = ["/", "/?q=9+st", "/?kind=district", "/health", "/health/conflicts", "/health/quarantine"]
    found += ["/runs", "/runs/1", "/runs/2", "/api", "/api/health", "/api/conflicts?field=buyer", "/api/quarantine"]
    found += ["/api/log", "/api/diff?before=1&limit=1000", "/api/search?q=", "/api/tiles", "/map/runs"]
    found += ["/map?kind=district&field=officer", "/api/legend?field=officer&kind=district", "/map?field=last_buyer"]
    found += [f"/api/tiles/{name}/{TILE}" for name in ("lots", "districts")]
    found += [f"/api/tiles/-/{TILE}/shades?field=officer&by=value&kind=district", f"/api/tiles/lots/{TILE}/why"]
    found += ["/api/tiles/lots/runs?zoom=14&west=-73&south=43&east=-72&north=44"]
    found += ["/api/dots?field=officer&kind=district", f"/map/tile?tileset=lots&tile={TILE}"]
    found += ["/releases?source=deeds", "/runs/1?field=sale.buyer&cause=source"]
    found += ["/referrers/sale.parcel/j/1?kind=parcel", "/api/referrers?entity=1&kind=district"]
    found += [
        "/bundle?subject=1&kind=sale",
        "/api/bundle?subject=1&field=last_price",
        "/api/bundle?subject=1&kind=sale",
    ]
    found += ["/api/show?entity=1&kind=sale&known_at=1", "/api/show?entity=2&kind=letter", "/v/home/j/2"]
    found += ["/v/last_buyer/j/1", "/v/has_judge/j/1", "/v/lives_in_it/j/1", "/v/district/j/1", "/v/price/j/2"]
    for kind in SECRET_FIELDS:
        found += [f"/e/j/1?kind={kind}", f"/api/show?entity=1&kind={kind}", f"/api/history?entity=1&kind={kind}"]
    for kind, field in (("parcel", "zone"), ("sale", "price"), ("letter", "topic")):
        token = town.of_kind(kind).why("1", field).token
        found += [link(f"/api/{path}", token=token) for path in ("excerpts", "evidence")]
    token = town.why("1", "last_buyer").token
    return [
        *found,
        f"/t/{token}",
        link("/api/why", subject=token),
        link("/api/replay", token=token),
        "/api/page?token=x",
    ]


def test_no_route_of_a_shared_explorer_gives_a_secret_of_any_kind(marked, markers):
    links = links_to_everything(marked)
    for route in (*api.router.routes, *pages.router.routes, *maps.router.routes):
        assert any(route.path_regex.match(one.partition("?")[0]) for one in links), f"nothing asks for {route.path}"
    for one, text in all_that_is_said(TestClient(explorer(marked)), links).items():
        assert not [marker for marker in markers if marker in text], one
    asked = [one for one in links if one.startswith(("/api/show", "/api/health", "/api/diff"))]
    everything = "".join(all_that_is_said(TestClient(explorer(marked, show_everything_to="anyone")), asked).values())
    assert [marker for marker in markers if marker not in everything] == []


def test_a_shared_explorer_shows_the_rest_and_not_where_a_personal_reference_leads(marked):
    client = TestClient(explorer(marked))
    fields = client.get("/api/show?entity=1").json()["fields"]
    values = [fields[name]["value"] for name in ("last_price", "has_judge", "last_buyer", "to_veteran", "to_one_man")]
    assert values == ["500", "false", *["(withheld)"] * 3]
    assert [member["values"]["price"] for member in fields["last_price"]["over"]["members"]] == ["500", "400"]
    assert (fields["to_one_man"]["over"], fields["zone"]["refers"]["entity"]) == (None, "j/1")
    record = client.get(link("/api/excerpts", token=marked.why("2", "price").token)).json()["record"]
    assert [cell["text"] for cell in record["cells"] if cell["text"] != "(withheld)"] == ["1", "2", "2020-01-01", "400"]
    assert "home77" not in client.get("/api/show?entity=1&kind=district").text
    assert [one["kind"] for one in client.get("/api/referrers?entity=home77").json()] == ["sale"]
    assert [client.get(f"/api/search?q={text}").json()["count"] for text in ("zzlane", "mill")] == [0, 2]
    assert {one["entity_kind"] for one in client.get("/api/diff?before=2").json()["changes"]} == {"sale", "parcel"}


def test_prov_of_any_kind_has_no_secret_unless_it_is_named(marked, markers, tmp_path):
    def prov(kind, *options):
        marked.cli("export", tmp_path / "graph.json", "--format", "prov", "--kind", kind, "--of", "1", *options)
        return (tmp_path / "graph.json").read_text().lower()

    for kind in SECRET_FIELDS:
        text = prov(kind)
        assert not [marker for marker in [*markers, "home77"] if marker in text], kind
    assert set(re.findall("zz[a-z]+", prov("parcel", "--field", "last_buyer"))) == {"zzfirst"}


def test_the_version_of_a_rule_that_masks_a_name_goes_only_where_a_proof_needs_it(marked, tmp_path):
    def bundled(field):
        marked.of_kind("sale").bundle("1", field, file=tmp_path / "b.zip")
        with zipfile.ZipFile(tmp_path / "b.zip") as archive:
            return " ".join(archive.read(name).decode() for name in archive.namelist())

    [version] = [rule.address for rule in marked.log().runs[-1].rules if rule.name == "sales.buyer"]
    marked.cli("export", tmp_path / "events.json", "--format", "openlineage")
    shared = TestClient(explorer(marked)).get("/api/log").raise_for_status().text
    assert version not in bundled("price") + shared + (tmp_path / "events.json").read_text()
    assert version in bundled("buyer") and marked.verify().ok


def test_tiles_drop_what_rests_on_a_new_mark_of_another_kind(marked):
    client = TestClient(explorer(marked))
    assert [client.get(f"/api/tiles/{name}/{TILE}").status_code for name in ("lots", "districts")] == [403, 403]
    assert [marked.tiles_build(name).left_out for name in ("lots", "districts")] == [["last_buyer"], ["officer"]]
    tile = client.get(f"/api/tiles/lots/{TILE}").raise_for_status().content
    assert b"last_price" in tile and b"zz" not in tile


def test_the_next_publish_takes_newly_marked_cells_and_notes_out_of_the_database(tmp_path, db):
    def published():
        for kind, field in (("parcel", "flag"), ("sale", "is_firm")):
            town.of_kind(kind).publish(db.dsn, kind, fields=[field])
        tables = db("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        return set(re.findall("zz[a-z]+", str([db(f"SELECT t::text FROM {name} t") for (name,) in tables])))

    project = PROJECT.replace('latest = "text"', 'flag = "boolean"')
    project = project.replace('latest = "BUYER_1"', """flag = { sql = "BUYER_2 LIKE '%LLC'" }""")
    project = project.replace(
        'sold = "date"', """sold = "date"\nis_firm = { type = "boolean", derive = "buyer LIKE '%LLC'" }"""
    )
    town = written(tmp_path, project.replace(", personal = true", ""))
    assert published() == {"zzfirst", "zzsecond", "zznotes"}
    town.write("muniment.toml", project.replace("zznotes", "zzreworded"))
    town.build()

    db("CREATE ROLE clerk LOGIN PASSWORD 'clerk'; GRANT ALL ON ALL TABLES IN SCHEMA public TO clerk")
    with pytest.raises(InputError, match=r"notes of sales\.buyer.*only its owner"):
        town.publish_field_map(re.sub("//.*@", "//clerk:clerk@", db.dsn))
    assert published() == set()
    versions = "SELECT DISTINCT rule_version IS NULL FROM source_field_map_versions WHERE source_key = 'sales' AND "
    assert (db(f"{versions} our_field = 'buyer'"), db(f"{versions} our_field = 'price'")) == ([(True,)], [(False,)])
    with pytest.raises(Exception, match="append-only"):
        db("UPDATE source_field_map_versions SET notes = NULL")
