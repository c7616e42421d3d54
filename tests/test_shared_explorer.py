"""A shared explorer. Each secret has a marker of its own, which only an explorer that shows everything may give."""

import io
import json
import re
import zipfile
from urllib.parse import urlencode

import pytest
import shapely
from conftest import Town
from samples import pdf
from starlette.testclient import TestClient

from muniment import InputError, MunimentError
from muniment.web import explorer, pages, sharing, viewer
from muniment.web.app import ROUTERS

PROJECT = """
[fields]
address = "text"
zone = "text"
district = "text"
note = "text"
shape = "geometry"
owner = { type = "text", personal = true }
income = { type = "integer", unit = "USD", personal = true }
shouted = { type = "text", derive = "upper(owner)", across = true }
is_trust = { type = "boolean", derive = "owner LIKE '%TRUST'" }
doubled = { type = "integer", derive = "income * 2" }
share = "integer"

[sources.roll]
releases = { 2024-01-01 = "2024.csv", 2025-01-01 = "2025.csv" }
jurisdiction = "j"
key = "id"
link = "https://roll.example/?name={OWNER}"
guards = { min_records = 1, vanished = 1.0 }
[sources.roll.fields]
address = "SITUS"
zone = "ZONE"
district = { from = "ZONE", lookup = { table = "districts.csv", match = "code", take = "name" } }
note = "OWNER"
shape = { from = "WKT", crs = "EPSG:4326" }
owner = "OWNER"
income = "INCOME"

[sources.deeds]
releases = { 2024-06-01 = "deeds.csv" }
jurisdiction = "j"
key = ["lot", "buyer"]
entity = "lot"
fields = { owner = { sql = "trim(buyer)" }, share = "share" }

[sources.notice]
releases = { 2024-07-01 = "notice.pdf" }
jurisdiction = "j"
pattern = 'Lot (?P<lot>\\d) of (?P<holder>\\w+) is (?P<zone>\\w+)'
key = "lot"
fields = { zone = "zone" }

[sources.ordinance]
releases = { 2024-08-01 = "ordinance.pdf" }
jurisdiction = "j"
public = true
pattern = 'Lot (?P<lot>\\d) is (?P<zone>\\w+)'
key = "lot"
fields = { zone = "zone" }
"""
SECRETS = "owner old unmapped income buyer lookup holder reason corrected filed ragged request page worker"
TILE = "14/4885/5963"


def roll(first_owner):
    lots = [shapely.box(-72.65 + n / 1e4, 43.905, -72.6499 + n / 1e4, 43.9051).wkt for n in range(2)]
    return (
        "id,SITUS,ZONE,OWNER,INCOME,REMARK,WKT\n"
        f'1,1 Mill St,R1,{first_owner},7654321,zzunmapped,"{lots[0]}"\n'
        f'2,2 Mill St,R1,zzowner TRUST,zzincome,zzunmapped,"{lots[1]}"\n'
        "zzragged,3\n"
    )


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    town = Town(tmp_path_factory.mktemp("marked"), actor="tester")
    town.write("muniment.toml", PROJECT)
    town.write("2024.csv", roll("zzold"))
    town.write("2025.csv", roll("zzowner"))
    town.write("deeds.csv", "lot,buyer,share\n1,zzbuyer,50\n")
    town.write("districts.csv", "code,name,remark\nR0,zzlookup,\nR1,Homes,zzlookup\n")
    town.write("notice.pdf", pdf(["Lot 1 of zzholder is R2"]))
    town.write("ordinance.pdf", pdf(["Lot 1 is R3"]))
    town.build()
    town.edit('note = "OWNER"', 'note = "SITUS"')  # a mistake is repaired, and its values stay in the history
    town.build()
    town.correct("2", "owner", "zzcorrected", reason="zzreason", evidence=town.write("zzfiled.txt", "zzfiled"))
    table = town.write("fixes.csv", "entity,field,value,expected,note\n2,zone,R9,R1,zzfiled\n")
    town.correct_table(table, reason="zzreason")
    with town.run() as run:
        source = run.source("site", jurisdiction="j", fields={"zone": "ZONE"})
        raw = {"ID": "1", "ZONE": "R4", "NAME": "zzworker"}
        page = source.capture(json.dumps([raw]).encode(), url="https://site.example/zzpage?name=zzrequest")
        page.record("1", raw, feature=1).stamp("zone", "R4")
    town.tiles_build("named", town.folder / "named.pmtiles", fields=["owner"], zoom="14-14")
    town.tiles_build("plain", town.folder / "plain.pmtiles", fields=["zone"], zoom="14-14")
    return town


def link(path, **query):
    return f"{path}?{urlencode(query)}"


def links_to_everything(town):
    found = ["/", "/?q=mill", "/health", "/health/conflicts", "/health/quarantine", "/runs", "/runs/1", "/runs/2"]
    found += ["/runs/3", "/api", "/api/health", "/api/conflicts", "/api/quarantine", "/api/log", "/api/diff?before=2"]
    found += ["/api/tiles", "/api/search?q=1", "/map?field=owner", "/map/runs?tileset=named", "/e/j/1?known_at=1"]
    found += ["/api/legend?field=owner", "/api/legend?field=shouted", "/api/bundle?subject=1"]
    found += ["/referrers/sale.parcel/j/1", "/api/referrers?entity=1"]
    found += ["/releases?source=roll", "/runs/2?field=note&cause=rule", "/v/note/j/1?known_at=04/01/2026"]
    found += [f"/map/tile?tileset=named&tile={TILE}", "/api/dots?field=owner", "/map?field=*"]
    found += ["/bundle?subject=1", "/bundle?subject=2&field=owner"]
    found += ["/api/tiles/named/runs?zoom=14&west=-73&south=43&east=-72&north=44", f"/api/tiles/named/{TILE}/why"]
    found += [f"/api/tiles/named/{TILE}", f"/api/tiles/plain/{TILE}/shades?field=owner&by=value"]
    found += [f"/v/{field}/j/1" for field in ("zone", "district", "owner", "note", "is_trust", "share")]
    found += ["/v/income/j/2", "/v/owner/j/2", "/v/zone/j/2", "/api/bundle?subject=1&field=district"]
    for entity in "12":
        found += [f"/e/j/{entity}", f"/api/show?entity={entity}", f"/api/history?entity={entity}"]
    zone = town.why("1", "zone")
    for claim in (zone, *zone.competing, town.why("2", "zone"), town.why("2", "owner")):
        found += [link(f"/api/{path}", token=claim.token) for path in ("excerpts", "evidence")]
    owner = town.why("1", "owner").token
    return [
        *found,
        f"/t/{owner}",
        link("/api/why", subject=owner),
        link("/api/replay", token=owner),
        "/api/page?token=x",
    ]


def all_that_is_said(client, links):
    said = {}
    for one in links:
        reply = client.get(one)
        assert reply.status_code < 500, one
        content = reply.content + str(reply.headers).encode()
        if reply.content.startswith(b"PK"):
            archive = zipfile.ZipFile(io.BytesIO(reply.content))
            content += b"".join(map(archive.read, archive.namelist()))
        said[one] = content.decode(errors="replace").lower()
    return said


def test_no_route_gives_a_secret_or_a_token_that_would_test_a_guess_at_one(marked):
    links, routes = links_to_everything(marked), [route for router in ROUTERS for route in router.routes]
    assert {route.path for route in routes} >= sharing.SHARED_ROUTES
    for route in routes:
        assert any(route.path_regex.match(one.partition("?")[0]) for one in links), f"nothing asks for {route.path}"
    secret_fields = ("owner", "income", "shouted", "is_trust", "share")
    tokens = [marked.why("1", field).token for field in secret_fields] + [marked.why("1", "note", known_at=1).token]
    markers = [*(f"zz{name}" for name in SECRETS.split()), "7654321", "15308642", *tokens]

    for one, text in all_that_is_said(TestClient(explorer(marked)), links).items():
        assert not [marker for marker in markers if marker in text], one
    asked = [
        one for one in links if one.startswith(("/api/show", "/api/history", "/api/excerpts", "/api/quar", "/v/d"))
    ]
    everything = "".join(all_that_is_said(TestClient(explorer(marked, show_everything_to="anyone")), asked).values())
    assert [marker for marker in markers if marker not in everything] == []


def test_what_is_not_secret_is_shown_and_what_is_says_withheld(marked):
    client = TestClient(explorer(marked))
    fields = client.get("/api/show?entity=1").json()["fields"]
    values = [fields[name]["value"] for name in ("zone", "note", "is_trust", "share", "owner", "income", "shouted")]
    assert values == ["R1", "1 Mill St", "false", "50", *["(withheld)"] * 3]
    assert fields["is_trust"]["inputs"][0]["raw"] == {"OWNER": "(withheld)"}
    record = client.get(link("/api/excerpts", token=fields["zone"]["token"])).json()["record"]
    assert [cell["text"] for cell in record["cells"]][:6] == ["1", "1 Mill St", "R1", *["(withheld)"] * 3]
    page = client.get("/v/owner/j/1").text
    assert "<h1>(withheld)</h1>" in page
    assert not re.search(r"/t/|/api/evidence|/bundle|>agrees<", page)
    assert "Reproduced" in client.get("/v/zone/j/1?replay=1").text
    assert b"R1" in client.get(f"/api/tiles/plain/{TILE}").content
    assert "Did you mean" in client.get("/v/zome/j/1").text


def test_only_a_public_source_gives_its_file_and_its_page(marked):
    client = TestClient(explorer(marked))
    tokens = {claim.source: claim.token for claim in marked.why("1", "zone").competing}
    for path in ("/api/page", "/api/evidence"):
        statuses = [client.get(link(path, token=tokens[name])).status_code for name in ("ordinance", "notice")]
        assert statuses == [200, 403]
    for field in ("owner", "is_trust", "share"):
        assert "withheld" in client.get(f"/api/bundle?subject=1&field={field}").json()["error"]


def test_a_right_guess_at_a_personal_token_is_answered_like_a_wrong_one(marked):
    client, right = TestClient(explorer(marked)), marked.why("1", "owner").token
    wrong = right[:-8] + "0" * 8
    for start in ("/t/", "/api/search?q=", "/api/why?subject=", "/api/replay?token=", "/api/bundle?subject="):
        one, other = client.get(start + right), client.get(start + wrong)
        assert (one.status_code, one.text) == (404, other.text)


def test_a_new_route_a_new_question_and_an_error_are_withheld(marked, monkeypatch):
    def fail(*_, **__):
        raise InputError('line 2 has "zzowner".')

    monkeypatch.setattr(pages.router, "routes", list(pages.router.routes))
    pages.router.get("/new")(lambda: "zzowner")
    monkeypatch.setattr(viewer.Viewer, "health", fail)
    shared, whole = (TestClient(explorer(marked, show_everything_to=who)) for who in ("nobody", "anyone"))
    for path in ("/new", "/api/health"):
        assert "zzowner" in whole.get(path).text
        assert "zzowner" not in shared.get(path).text
        assert "withheld" in shared.get(path).text
    with pytest.raises(MunimentError, match="withheld"):
        sharing.SharedViewer(viewer.Viewer(marked)).sql("FROM entities")


def test_a_personal_address_cannot_be_searched_for_even_if_it_was_marked_later(town):
    town.roll("id,situs\n1,9 Zzlane\n", 'address = "text"', 'address = "situs"').build()
    client = TestClient(explorer(town))
    assert client.get("/api/search?q=zzlane").json()["count"] == 1
    town.edit('address = "text"', 'address = { type = "text", personal = true }')
    town.build()
    assert client.get("/api/search?q=zzlane").json()["count"] == 0
    assert "Zzlane" not in client.get("/").text + client.get("/e/j/1?known_at=1").raise_for_status().text


def test_it_is_not_shared_until_a_new_mark_is_built(town):
    town.roll("id,owner\n1,zzowner\n", 'owner = "text"', 'owner = "owner"').build()
    town.edit('owner = "text"', 'owner = { type = "text", personal = true }')
    with pytest.raises(InputError, match="owner is personal"):
        explorer(town)


def test_a_project_whose_ids_are_personal_cannot_be_shared(town):
    town.roll("id\nzzowner\n", 'owner = { type = "text", personal = true }', 'owner = { sql = "upper(id)" }').build()
    with pytest.raises(MunimentError, match="--show-everything"):
        explorer(town)


def test_this_machine_is_a_request_with_no_sign_of_any_other(marked):
    app = explorer(marked, show_everything_to="this machine")

    def is_shown(base="http://127.0.0.1:8600", client="127.0.0.1", **headers):
        reply = TestClient(app, base, client=(client, 1)).get("/api/why?subject=1&field=owner", headers=headers)
        return "zzowner" in reply.raise_for_status().text

    assert is_shown()
    assert not is_shown(client="192.0.2.1")
    assert not is_shown("http://192.0.2.1", Host="localhost")
    for header in ("Host", "Forwarded", "X-Forwarded-For", "X-Real-IP", "Via"):
        assert not is_shown(**{header: "town.example"})


@pytest.mark.parametrize(
    ("token", "options", "said", "shown"),
    [
        ("", [], "everything to this machine", [True, False]),
        ("a-long-enough-secret", [], "It is shared", [False, False]),
        ("a-long-enough-secret", ["--show-everything"], "to anyone", [True, True]),
    ],
)
def test_serve_says_which_mode_it_is_in(marked, monkeypatch, token, options, said, shown):
    replies = []

    def run(server, sockets):
        client = TestClient(server.config.app, "http://localhost", client=("127.0.0.1", 1))
        for proxied in ({}, {"Via": "1.1 proxy"}):
            replies.append(client.get("/e/j/1", headers=proxied, auth=("me", token)).raise_for_status().text)

    monkeypatch.setattr("uvicorn.Server.run", run)
    monkeypatch.setenv("MUNIMENT_ACCESS_TOKEN", token)
    assert said in marked.cli("serve", "--port", "0", *options).stdout
    assert ["zzowner" in reply for reply in replies] == shown
