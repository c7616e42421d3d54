"""The explorer's maps, drawings, health page and API page."""

import io
import json
import re
import shlex
import zipfile
from base64 import b64decode
from html import unescape

import jsonschema
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from samples import delimited
from starlette.testclient import TestClient

from muniment import InputError
from muniment.explain.steps import steps_of
from muniment.web import explorer

WKT = re.compile(r"POLYGON ?\(|&#34;coordinates|&quot;coordinates")


def visit(town, **options):
    return TestClient(explorer(town, show_everything_to="anyone", **options))


def commands(page):
    return [unescape(line) for line in re.findall(r'<div class="command"><code>(.*?)</code>', page)]


def report_of(client, question):
    bundle = zipfile.ZipFile(io.BytesIO(client.get(f"/api/bundle?{question}").content))
    return next(bundle.read(name).decode() for name in bundle.namelist() if name.endswith("report.html"))


def run_copied(town, line):
    return town.cli(*shlex.split(line.replace("…", "Checked"))[1:])


def lots(*rows):
    """Each lot is an id, a value and a place in a row of squares."""
    squares = [[id, value, shapely.box(n / 1e4, 0, (n + 1) / 1e4, 1e-4).wkt] for id, value, n in rows]
    return delimited([["id", "value", "shape"], *squares])


def town_of(town, *rows, shape='"geometry"'):
    mapping = 'value = "value"\nshape = { from = "shape", crs = "EPSG:4326" }'
    town.roll(lots(*rows), f'value = "integer"\nshape = {shape}', mapping, "guards = { vanished = 1.0 }").build()
    return town


def test_the_map_says_when_its_shapes_are_old_and_a_changed_outline_is_drawn(town):
    town_of(town, (1, 5, 0), (2, "", 1), (3, 7, 2)).tiles_build("lots", town.folder / "l.pmtiles", zoom="14")
    client = visit(town)
    town.write("roll.csv", lots((1, 6, 0), (2, "", 1), (3, 7, 2)))
    town.build()
    assert "out of date" not in client.get("/map").text

    town.write("roll.csv", lots((1, 6, 0.5), (2, "", 2), (4, 7, 3)))
    town.build()
    page = client.get("/map").text
    assert re.search("out of date.*4 have been added, changed or removed", page)
    shades = client.get("/api/tiles/lots/14/8192/8191/shades?field=value&by=value&blank=true").json()
    assert shades == {"j/1": 0, "j/2": -1}  # and so the lot that is gone is not painted as having no value
    tile = client.get("/map/tile?tileset=lots&tile=14/8192/8191").text
    assert "It is stale" in tile and re.findall(r'href="/v/shape/(j/\d)', tile) == ["j/1", "j/2", "j/3", "j/4"]
    outline = client.get("/v/shape/j/1").text
    before, after = re.findall(r'<path class="(?:former|own) [^"]*" d="M([\d.]+)', outline)
    assert "Before and after" in outline and float(before) < float(after) and not WKT.search(outline)

    assert not WKT.search(report_of(client, "subject=1&field=shape"))

    run_copied(town, commands(page)[0])
    assert "out of date" not in client.get("/map").text
    assert "It is not stale" in client.get("/map/tile?tileset=lots&tile=14/8192/8191").text


def test_a_tile_of_any_grid_is_drawn_and_says_why_it_is_stale(town):
    town.roll("id,zone\n1,R1\n").build()
    planet = town.write("planet.pbf", "one")
    made = {"sources": [f"osm={planet}"], "renderer": "mapnik@4", "grid": "WorldCRS84Quad"}
    town.tiles_record("base", bbox="-10,40,10,50", zoom="2-10", **made)
    box = "west=-180&south=-85&east=180&north=85"
    client = visit(town)
    near, far = (client.get(f"/api/tiles/base/runs?zoom={zoom}&{box}").json() for zoom in (2, 10))
    assert [one["properties"]["tile"] for one in near["features"]] == ["2/3/0", "2/4/0", "2/3/1", "2/4/1"]
    covered = shapely.union_all([shapely.geometry.shape(one["geometry"]) for one in far["features"]])
    assert far["coarse"] and not far["truncated"] and covered.buffer(1e-6).covers(shapely.box(-10, 40, 10, 50))
    assert "It is not stale" in client.get("/map/tile?tileset=base&tile=2/3/0").text
    for typed, status in (("2/3", 400), ("2/0/0", 404)):
        reply = client.get(f"/map/tile?tileset=base&tile={typed}")
        assert reply.status_code == status and f'name="tile" value="{typed}"' in reply.text

    planet.write_text("two")
    page = visit(town).get("/map/tile?tileset=base&tile=2/3/0").text
    assert "present version of osm" in page and re.search("planet.pbf [^<]*, last written on", page)
    planet.unlink()
    [warning] = town.tiles_stale("base").warnings
    client = visit(town)
    for path in ("/map/runs", "/map/tile?tileset=base&tile=2/3/0"):
        page = client.get(path).text
        assert warning in page and "0 at this zoom" not in page and "It is not stale" not in page


@given(st.lists(st.sampled_from([1, 1, 2, 5, 40, 100_000]), min_size=1, max_size=30))
def test_ordered_values_use_every_class_and_a_common_one_has_its_own(counts):
    steps = steps_of(np.array(counts), 6).tolist()
    assert steps == sorted(steps) and len(steps) == len(counts)
    assert set(steps) == set(range(min(6, len(counts))))
    assert all(steps.count(step) == 1 for step, count in zip(steps, counts, strict=True) if count * 3 > sum(counts))


def test_a_field_that_is_mostly_one_value_has_classes_and_can_be_seen_from_afar(town):
    town_of(town, *((n, min(n, 10), n) for n in range(100)))
    client = visit(town)
    labels = [shade["label"] for shade in client.get("/api/legend?field=value").json()["shades"]]
    assert labels == ["0 to 1", "2 to 3", "4 to 5", "6 to 7", "8 to 9", "10"]
    [dot] = client.get("/api/dots?field=value").json()["features"]
    assert dot["properties"] == {"shade": 5} and len(dot["geometry"]["coordinates"]) == 1
    assert len(client.get("/api/dots?field=value&west=0&south=0&east=0.01&north=0.01").json()["features"]) == 6


def test_a_personal_shape_has_no_dots_and_no_drawing(town):
    town_of(town, (1, 5, 0), shape='{ type = "geometry", personal = true }')
    client = TestClient(explorer(town))
    for query in ("field=value", "field=*&by=disagreement"):
        assert client.get(f"/api/dots?{query}").status_code == 403
    assert "<svg" not in client.get("/v/shape/j/1").raise_for_status().text


def test_disagreement_about_any_field_is_that_of_the_conflicts(built_demo):
    disputed = {one.entity for one in built_demo.of_kind("parcel").conflicts().conflicts}
    legend = visit(built_demo).get("/api/legend?field=*&by=disagreement&kind=parcel").json()
    assert legend["shades"][1] == {"label": "Sources disagree", "entities": len(disputed)}


def test_a_match_by_place_is_drawn_on_the_page_and_in_the_report(built_demo):
    client = visit(built_demo)
    page = client.get("/v/zoning/01-063").text
    report = report_of(client, "subject=01-063&field=zoning")
    for text in (page, report):
        assert "R1 covers 73%" in text and "VC covers 31%" in text and not WKT.search(text)
    assert page.count('<path class="district') == 2
    [png] = re.findall(r'base64,([^"]+)', report)
    picture = Image.open(io.BytesIO(b64decode(png))).convert("RGB")
    (red, _, blue), (east_red, _, east_blue) = picture.getpixel((100, 200)), picture.getpixel((480, 150))
    assert blue > red and east_red > east_blue  # R1 is blue, and VC, to its east, is yellow


def test_health_opens_with_what_needs_a_person_and_its_commands_work(town):
    def roll(count):
        return "id,zone\n" + "".join(f"{n},R{n}00\n" for n in range(count))

    town.roll(roll(40)).build()
    client = visit(town)
    assert "Nothing needs a person" in client.get("/health").text
    town.correct("1", "zone", "it's -5", reason="Seen")
    town.write("roll.csv", roll(40).replace("R100", "R1"))
    town.build()
    town.write("roll.csv", roll(20)[:-3])
    town.build()
    page = client.get("/health").text
    assert re.findall(r'need"[^>]*><h2><span[^>]*>(\w+)', page) == ["held", "lapsed"]
    offered = commands(re.sub("<details>.*?</details>", "", page, flags=re.DOTALL))
    assert offered[0] == "muniment build roll" and not [line for line in offered if "accept" in line]
    shared = TestClient(explorer(town)).get("/health").text
    assert "2 things need a person" in shared and not commands(shared) and "cut short" not in shared

    town.write("roll.csv", roll(20).replace("R100", "R1"))  # cut between two rows, which shows no sign
    town.build()
    look, again, accept, correct, _ = commands(client.get("/health").text)
    assert (look, again) == ("muniment diff roll", "muniment build roll")
    for line in (look, accept, correct):
        run_copied(town, line)
    assert "Nothing needs a person" in client.get("/health").text and town.why("1", "zone").value == "it's -5"


def test_a_quarantine_link_lists_its_reason_and_confirms_no_guess_at_a_secret(town):
    rows = "id,year\n" + "".join(f"{n},1900\n" for n in range(30)) + "a,soon\nb,5\nc,7\n"
    town.roll(rows, 'year = { type = "integer", check = "value > 1700" }', 'year = "year"').build()
    for client in (visit(town), TestClient(explorer(town))):
        links = re.findall(r'href="(/health/quarantine\?[^"]*)">(\d+) in', client.get("/health/quarantine").text)
        listed = [re.findall(r'href="/e/j/(\w)', client.get(unescape(link)).text) for link, _ in links]
        assert listed == [["b", "c"], ["a"]]
    town.edit('check = "value > 1700"', 'check = "value > 1700", personal = true')
    town.build()
    right, wrong = (client.get(unescape(links[0][0]) + more).text for more in ("", "x"))
    assert right == wrong


def test_the_examples_of_the_api_work_and_its_errors_are_as_described(town):
    town_of(town, (1, 5, 0)).tiles_build("lots", town.folder / "lots.pmtiles", zoom="14")
    client = visit(town)
    described = client.get("/api/openapi.json").json()
    examples = [unescape(link) for link in re.findall(r'class="example" href="([^"]*)', client.get("/api").text)]
    assert len(examples) == len(described["paths"]) - 1  # the picture of a page needs a PDF
    for link in examples:
        assert client.get(link).status_code == 200, link
    assert "422" not in json.dumps([list(one["get"]["responses"]) for one in described["paths"].values()])
    for link, status in (
        ("/api/why", 400),
        ("/api/why?subject=nope&field=value", 404),
        ("/api/tiles/lots/1/9/9", 400),
    ):
        reply = client.get(link)
        answer = described["paths"]["/api/why"]["get"]["responses"][str(status)]
        assert reply.status_code == status
        jsonschema.validate(reply.json(), described | answer["content"]["application/json"]["schema"])


def test_only_a_basemap_that_is_set_may_be_fetched(built_demo):
    assert "http" not in visit(built_demo).get("/map").headers["Content-Security-Policy"]
    reply = visit(built_demo, basemap="https://tiles.example/{z}/{x}/{y}.png", basemap_credit="© <Us>").get("/map")
    assert "connect-src 'self' https://tiles.example;" in reply.headers["Content-Security-Policy"]
    assert "© &lt;Us&gt;" in reply.text
    for wrong in ("tiles.example/{z}/{x}/{y}", "https://a; script-src */{z}/{x}/{y}", "https://tiles.example/"):
        with pytest.raises(InputError, match="basemap"):
            explorer(built_demo, basemap=wrong)
