"""The explorer, as its pages and its JSON."""

import io
import json
import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from html import unescape

import jsonschema
import pytest
from starlette.testclient import TestClient

from muniment.web import Gate, explorer

SECRET = "a-long-enough-secret"


def visit(town):
    return TestClient(explorer(town, show_everything_to="anyone"))


def test_every_link_leads_somewhere_and_nothing_is_written(demo):
    client, before = visit(demo), {path: path.stat().st_mtime_ns for path in demo.folder.rglob("*")}
    waiting, kinds = ["/", "/e/alder-creek/03-022?as_of=2024-06-01", "/e/alder-creek/02-002?known_at=1"], {}
    for link in waiting:
        reply = client.get(link)
        assert reply.status_code == 200, link
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
        html = reply.text if reply.headers["content-type"].startswith("text/html") else ""
        for found in map(unescape, re.findall(r'(?:href|src)="(/[^"#]*)', html)):
            kind = re.match(r"/(v/\w+|\w*(/(bundle|evidence|page|runs|conflicts))?)", found)[0]
            most = 2 if found.startswith(("/api/", "/v/", "/bundle")) else 8
            if found not in waiting and kinds.setdefault(kind, 0) < most:
                kinds[kind] += 1
                waiting.append(found)
    assert {"/t", "/map/runs", "/runs", "/api/page", "/api/bundle", "/health/conflicts", "/v/shape"} <= kinds.keys()
    assert {path: path.stat().st_mtime_ns for path in demo.folder.rglob("*")} == before
    assert [client.request(method, "/api/why").status_code for method in ("POST", "DELETE")] == [405, 405]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("01-014", ["01-014"]),
        ("alder-creek/1014", ["01-014"]),
        ("10 mill st.", ["01-014"]),
        ("10 Mill Street, Alder Creek, VT", ["01-014"]),
        ("40 orch", ["03-020"]),
        ("02-00", [f"02-00{n}" for n in range(1, 10)]),
        ("' OR 1=1 --", []),
        ("(", []),
    ],
)
def test_search(built_demo, text, found):
    assert [hit["entity"][12:] for hit in built_demo.json("search", text, status=int(not found))["hits"]] == found


def test_the_json_is_the_command_lines_and_fits_its_description(built_demo):
    client, token = visit(built_demo), built_demo.why("01-014", "district").token
    described = client.get("/api/openapi.json").json()
    for path, query, command in [
        ("why", "subject=01-014&field=zoning&as_of=2024-03-01", "why 01-014 zoning --as-of 2024-03-01"),
        ("show", "entity=01-015&known_at=2", "show 01-015 --known-at 2"),
        ("history", "entity=01-015", "history 01-015"),
        ("replay", f"token={token}", f"replay {token}"),
        ("diff", "before=4", "diff 4"),
        ("conflicts", "field=zoning", "conflicts zoning"),
        ("quarantine", "", "quarantine"),
        ("log", "", "log"),
        ("tiles", "", "tiles list"),
    ]:
        answer = client.get(f"/api/{path}?{query}").json()
        assert answer == built_demo.json(*command.split())
        schema = described["paths"][f"/api/{path}"]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(answer, described | schema)
    row = client.get(f"/api/excerpts?token={token}").json()["looked_up"]
    assert [(cell["text"], cell["used"]) for cell in row["cells"]] == [("VC", False), ("Village centre", True)]


def test_the_mark_the_map_and_the_count_agree_on_what_is_disputed(built_demo):
    client, conflicts = visit(built_demo), built_demo.conflicts("year_built")
    legend = client.get("/api/legend?field=year_built&by=disagreement").json()
    assert legend["shades"][1] == {"label": "Sources disagree", "entities": conflicts.count}
    assert sum(shade["entities"] for shade in legend["shades"]) + legend["without"] == built_demo.health().entities
    for hit in built_demo.of_kind("parcel").search("", limit=25).hits:
        marked = f"/v/year_built/{hit.entity}?kind=parcel#others" in client.get(f"/e/{hit.entity}").text
        assert marked == any(one.entity == hit.entity for one in conflicts.conflicts)


def test_references_are_followed_both_ways_and_an_aggregate_leads_to_all_its_members(built_demo):
    client = visit(built_demo)

    def linked(path, kind):
        page = client.get(path).raise_for_status().text
        return set(re.findall(rf'href="/e/(alder-creek/[^"?]+)\?kind={kind}"', page))

    assert linked("/?q=D-119", "parcel") == {"alder-creek/01-014"}
    assert linked("/e/01-014", "sale") == {f"alder-creek/D-{number}" for number in (101, 119, 130)}
    assert linked("/v/max_height/01-014", "district") == {"alder-creek/VC"}
    members = {member.entity for member in built_demo.why("VC", "parcels").over.members}
    assert len(linked("/v/parcels/VC", "parcel")) == 8 < len(members)
    assert linked("/v/parcels/VC?page=1", "parcel") == linked("/referrers/parcel.zoning/VC", "parcel") == members
    assert len(linked("/?kind=district", "district")) == 4
    assert "which is no parcel" in client.get("/e/D-109").text
    assert linked("/health", "sale") == {"alder-creek/D-109"}


def test_a_link_outlasts_the_naming_of_the_main_kind_and_the_adding_of_another(town):
    town.roll("id,zone\n1,R1\n").build()
    town.edit("[fields]", 'kind = "lot"\n[kinds.sale.fields]\nzone = "text"\n[fields]')
    for name, zone in (("deeds", "R2"), ("agent", "R3")):
        town.write(f"{name}.csv", f"id,zone\n1,{zone}\n")
        source = f'[sources.{name}]\nkind = "sale"\npath = "{name}.csv"\njurisdiction = "j"\nkey = "id"\n'
        town.edit("[sources.roll]", f'{source}fields.zone = "zone"\n[sources.roll]')
    town.build()
    client = visit(town)
    for query, zone in (("", "R1"), ("kind=lot&known_at=1", "R1"), ("kind=sale", "R2")):
        assert f"<h1>{zone}</h1>" in client.get(f"/v/zone/j/1?{query}").text
    assert "/v/zone/j/1?kind=sale" in client.get("/health/conflicts").text
    assert "/e/j/1?kind=sale" in client.get("/runs/2").text
    assert client.get("/api/conflicts?kind=lot").json()["count"] == 0
    assert "Did you mean" in client.get("/e/j/1?kind=sales").text


def test_the_map_of_runs_shows_what_the_commands_say(built_demo):
    box = "zoom=18&west=-72.66&south=43.9&east=-72.64&north=43.912"
    shown = [one["properties"] for one in visit(built_demo).get(f"/api/tiles/parcels/runs?{box}").json()["features"]]
    assert {one["tile"] for one in shown if one["stale"]} == set(built_demo.tiles_stale("parcels", zoom=18).tiles)
    assert all(built_demo.tiles_why("parcels", one["tile"]).position == one["run"] for one in shown)
    assert {one["run"] for one in shown} == {3, 5}


def test_a_downloaded_bundle_passes_its_own_script(built_demo, tmp_path):
    reply = visit(built_demo).get("/api/bundle?subject=01-014&field=zoning")
    zipfile.ZipFile(io.BytesIO(reply.content)).extractall(tmp_path)
    subprocess.run([sys.executable, "-I", "-S", *tmp_path.rglob("verify.py")], check=True)


def test_it_sees_new_runs_and_a_permanent_link_outlives_its_value_and_its_evidence(town):
    town.roll("id,zone\n1,R1\n", settings="guards = { min_records = 1 }").build()
    client, token = visit(town), town.why("1", "zone").token
    assert "<mark>R1</mark>" in client.get(f"/?q=https://example.test/t/{token}").text
    town.write("roll.csv", "id,zone\n1,R2\n7,R7\n")
    town.build()
    assert "<mark>R2</mark>" in client.get("/v/zone/j/1").text and client.get("/?q=7").url.path == "/e/j/7"
    assert re.search("no longer the value.*<mark>R1</mark>", client.get(f"/t/{token}").text, re.DOTALL)
    town.write("roll.csv", "id,other\n1,R2\n")
    town.build()
    assert "zone" in client.get("/health").text.split('id="held"')[1].split("</section>")[0]
    town.withdraw("roll#1", reason="licence")
    town.purge("roll#1", reason="a court said so", confirm=True)
    reply = client.get(f"/t/{token}")
    assert (reply.status_code, "a court said so" in reply.text, "R1" in reply.text) == (410, True, False)


@pytest.mark.parametrize("id", ["a/b", "a b?c#d%", "..", "a\nb", "é<i>", "https://homes.example/1"])
def test_any_id_has_a_link(town, id):
    town.roll(f'id,zone\n"{id}",R1\n'.encode()).build()
    client = visit(town)
    page = client.get("/", params={"q": id}).text
    assert "<mark>R1</mark>" in client.get(unescape(re.search(r'class="value" href="([^"]*)', page)[1])).text


def test_stored_python_is_never_run(town, monkeypatch):
    town.write("rule.py", "def zone(row):\n    return row['zone'].lower()\n")
    town.roll("id,zone\n1,R1\n", mapping='zone = { python = "rule.py:zone" }').build()
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: 1 / 0)  # a rule runs in a process of its own
    client = visit(town)
    assert "could not be checked here" in client.get("/v/zone/j/1?replay=1").text
    assert [client.get(path).status_code for path in ("/health", "/runs/1", "/api/bundle?subject=1")] == [200] * 3
    with pytest.raises(ZeroDivisionError):
        town.replay(town.why("1", "zone").token)


def test_replay_reads_the_bytes_again_however_often_they_were_shown(town):
    town.roll("id,zone\n1,R1\n").build()
    client, address = visit(town), town.why("1", "zone").capture.address[7:]
    assert "Reproduced" in client.get("/v/zone/j/1?replay=1").text
    next(path for path in town.files() if address in path.name).unlink()
    assert "Reproduced" not in client.get("/v/zone/j/1?replay=1").text


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("/e/alder-creek/nope", 404, "No record names"),
        ("/v/zonning/alder-creek/01-014", 400, "Did you mean"),
        ("/e/alder-creek/01-014?as_of=soon", 400, "2024-03-14"),
        ("/t/lin:abc", 404, "copy it whole"),
        ("/runs/99", 404, "no run"),
        ("/?q=" + "a" * 400, 400, "at most"),
        ("/health/conflicts?page=0", 400, "page"),
        ("/api/sql?query=1", 404, "no such page"),
        ("/api/tiles/parcels/40/0/0/shades?field=zoning&by=value", 400, "no tile"),
    ],
    ids=range(9),
)
def test_a_wrong_link_says_what_is_wrong(built_demo, path, status, said):
    reply = visit(built_demo).get(path)
    assert (reply.status_code, said in reply.text) == (status, True)


def test_only_this_machine_is_answered_unless_there_is_a_token(built_demo):
    app = explorer(built_demo)
    hosts = "localhost:1", "127.0.0.1", "[::1]:8600", "attacker.example", "localhost.attacker.example:8600", ""
    assert [TestClient(Gate(app)).get("/runs", headers={"Host": h}).status_code for h in hosts] == [200] * 3 + [400] * 3
    client, bearer = TestClient(Gate(app, SECRET)), {"Authorization": f"Bearer {SECRET}"}
    tries = {}, {"auth": ("me", "guess")}, {"auth": ("me", SECRET)}, {"headers": bearer}
    assert [client.get("/api/log", **how).status_code for how in tries] == [401, 401, 200, 200]
    assert "MUNIMENT_ACCESS_TOKEN" in json.dumps(built_demo.json("serve", "--host", "0.0.0.0", status=2))


def test_many_visitors_at_once(built_demo):
    paths = [f"{start}/alder-creek/01-01{n}" for n in (1, 2, 4, 5) for start in ("/e", "/v/coverage", "/v/district")]
    with visit(built_demo) as client, ThreadPoolExecutor(20) as pool:
        together = [reply.text for reply in pool.map(client.get, [*paths, "/health"] * 3)]
        assert together == [client.get(path).raise_for_status().text for path in [*paths, "/health"]] * 3


def test_an_old_value_keeps_its_unit_and_purged_values_leave_the_map(demo):
    client, tile = visit(demo), "/api/tiles/parcels/14/4885/5963"
    demo.edit(
        'lot_area = { type = "decimal", unit = "m^2", places = 1',
        'lot_area = { type = "decimal", unit = "acre", places = 2',
    )
    demo.edit(', derive = "floor_area / lot_area", across = true', "")
    demo.build()
    assert all("1,254.5\u00a0m²" in client.get(path).text for path in ("/v/lot_area/01-014", "/runs/7"))
    assert b"assessed_value" in client.get(tile).content
    demo.withdraw("assessor", reason="ended")
    assert "parcels.pmtiles" in demo.cli("purge", "assessor", "--reason", "ended", "--yes").stdout
    assert (client.get(tile).status_code, client.get("/map").status_code) == (404, 200)
    demo.tiles_build("parcels")
    assert b"assessed_value" not in client.get(tile).raise_for_status().content


def test_a_row_without_an_id_is_no_entity(town):
    town.roll("id,zone\n" + "".join(f"{n},R1\n" for n in range(1, 30)) + ",R2\n").build()
    client = TestClient(explorer(town))
    assert client.get("/e/j/").status_code == 404 and "j/" not in [
        hit["entity"] for hit in client.get("/api/search?q=").json()["hits"]
    ]
