"""The explorer in Chromium, served by the command itself."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
import shapely
from playwright.sync_api import expect, sync_playwright
from samples import delimited, listing

QUIET = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Any error in the console, and any request to another host, fails the test."""
    faults = []
    with ExitStack() as stack:

        def visit(town, path, **options):
            command = [sys.executable, "-m", "muniment", "-C", town.folder, "serve", "--port", "0", "--json"]
            server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(server.terminate)
            url = json.loads("".join(server.stdout.readline() for _ in range(3)))["url"]
            page = stack.enter_context(browser.new_context(base_url=url, **options)).new_page()
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
            page.on("pageerror", lambda error: faults.append(error))
            page.on(
                "request", lambda one: one.url.removeprefix("blob:").startswith((url, "data:")) or faults.append(one)
            )
            page.goto(path)
            return page

        yield visit
    assert not faults


def centre_on(page, town, entity, field, path):
    point = shapely.from_wkt(town.why(entity, field).value).centroid
    page.goto(f"{path}#17/{point.y:.6f}/{point.x:.6f}")
    expect(page.locator("#map[data-ready]")).to_be_visible()


def test_from_search_to_the_cell_on_a_phone_without_javascript(visit, built_demo):
    page = visit(built_demo, "/", java_script_enabled=False, viewport={"width": 360, "height": 740})
    page.get_by_role("searchbox").fill("10 mill st")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="1874").click()
    expect(page.locator(".sheet mark")).to_have_text("1874")
    assert page.locator(".sheet mark").bounding_box()["x"] < 320
    page.get_by_role("button", name="Replay").click()
    expect(page.get_by_role("status")).to_contain_text("Reproduced")
    page.locator(".permanent a").click()
    assert page.url.endswith(built_demo.why("01-014", "year_built").token)
    page.goto("/e/alder-creek/01-014")
    page.get_by_label("As of").fill("2024-03-01")
    page.get_by_role("button", name="Show").click()
    page.get_by_role("link", name="R1", exact=True).click()
    expect(page.locator(".sheet mark")).to_have_text("R1")


def test_a_near_match_a_typed_date_and_a_shared_claim_all_keep_to_the_parcel(visit, built_demo):
    page = visit(built_demo, "/?q=10+mill+st+apt+2", viewport={"width": 360, "height": 740})
    expect(page.get_by_role("heading", level=2)).to_contain_text("Nothing is exactly")
    page.get_by_role("link", name="10 Mill Street").click()
    expect(page.locator(".chart circle")).to_have_count(3)
    page.goto("/v/zoning/01-100")
    page.get_by_label("Known at").fill("run 3")
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".timeline .tag")).to_have_text("in use then")
    page.locator(".rows li", has_text="zoning_map").get_by_role("link").first.click()
    expect(page).to_have_title(re.compile("01-100"))
    page.locator(".permanent a").click()
    expect(page).to_have_title(re.compile("01-100"))
    expect(page.locator(".notice.past")).to_contain_text("run 3")


def test_from_the_map_to_the_cell(visit, built_demo):
    page = visit(built_demo, "/")
    centre_on(page, built_demo, "02-001", "shape", "/map?field=assessed_value")
    page.locator("canvas").hover()
    expect(page.locator("#status")).to_contain_text("alder-creek/02-001: ")
    expect(page.locator("#status")).to_contain_text("USD")
    page.locator("canvas").click()
    expect(page.locator(".sheet mark")).to_have_text("$905,000")
    centre_on(page, built_demo, "01-014", "shape", "/map?field=zoning&by=disagreement")
    page.locator("canvas").press("Enter")
    expect(page.locator("img.paper")).to_have_js_property("complete", True)
    centre_on(page, built_demo, "03-022", "shape", "/map/runs")
    page.locator("canvas").hover()
    expect(page.locator("#status")).to_contain_text("run 3, stale")
    position = page.url.partition("#")[2]
    page.locator("canvas").click()
    expect(page.get_by_role("status")).to_contain_text("It is stale")
    page.go_back()
    expect(page.locator("#map[data-ready]")).to_be_visible()
    page.get_by_role("link", name="Parcels").click()
    expect(page).to_have_url(re.compile("/map#" + re.escape(position) + "$"))


def test_a_town_is_seen_from_afar_and_a_command_is_copied_in_the_dark(visit, built_demo):
    page = visit(built_demo, "/health", color_scheme="dark", permissions=["clipboard-read", "clipboard-write"])
    assert max(map(int, re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor")))) < 64
    page.get_by_role("button", name="Copy").last.click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == 'muniment revert 2 --reason "…"'
    with page.expect_response(re.compile("/api/dots")):
        page.goto("/map?by=disagreement#4/43.906/-72.65")
    page.wait_for_load_state("networkidle")
    expect(page.locator("#map[data-ready]")).to_be_visible()
    page.locator("canvas").hover()
    expect(page.locator("#status")).to_contain_text("Sources disagree")


def test_no_page_is_wider_than_a_phone(visit, built_demo):
    page = visit(built_demo, "/", viewport={"width": 360, "height": 740})
    values = [f"/v/{field}/alder-creek/01-014" for field in ("zoning", "coverage", "shape", "district")]
    for path in (
        "/?q=mill",
        "/e/01-014",
        "/v/median_price/VC",
        "/health",
        "/health/quarantine",
        "/runs/4",
        "/runs/5",
        "/releases?source=assessor",
        "/api",
        "/map",
        "/map/tile?tileset=parcels&tile=14/4885/5963",
        *values,
    ):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_what_a_source_says_stays_text_and_a_map_needs_no_tileset(visit, town):
    name = "<img src=x onerror=alert(1)><b id=own>' \""
    rows = [["id", "owner", "link", "shape"], [name, name, "javascript:alert(1)", shapely.box(0, 0, 1e-3, 1e-3).wkt]]
    mapping = 'owner = "owner"\nshape = { from = "shape", crs = "EPSG:4326" }'
    town.roll(delimited(rows), 'owner = "text"\nshape = "geometry"', mapping, 'link = "javascript:{key}"')
    town.write("page.html", listing({"@type": "Offer", "sku": "2", "price": name}))
    with (town.folder / "muniment.toml").open("a") as file:
        file.write('[sources.site]\npath = "page.html"\njurisdiction = "j"\nkey = "identifier"\nfields.owner = "price"')
    town.build()
    page = visit(town, "/")
    centre_on(page, town, name, "shape", "/map")
    page.locator("canvas").hover()
    expect(page.locator("#status")).to_have_text(f"j/{name}: {name}")
    page.locator("canvas").click()
    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator(".sheet mark")).to_have_text(name)
    assert page.locator("#own, main img, a[href^=javascript]").count() == 0
    page.goto("/v/owner/j/2")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download it").click()
    assert download.value.path().read_bytes() == (town.folder / "page.html").read_bytes()


def test_a_page_of_another_origin_reads_tiles_with_the_access_token(browser, town, server):
    town.write("tiles/0/0/0.png", "a tile")
    token = "0123456789abcdef"
    command = [sys.executable, "-m", "muniment", "tiles", "serve", town.folder / "tiles", "--port", "0", "--json"]
    options = {"env": os.environ | {"MUNIMENT_ACCESS_TOKEN": token}, "stdout": subprocess.PIPE, "text": True}
    origin = server.url
    with subprocess.Popen([*command, "--cors", origin], **options) as serving, browser.new_page() as page:
        try:
            url = re.search(r"http://[^/]+", next(line for line in serving.stdout if "http" in line))[0]
            page.goto(origin)  # whose "Not here" is page enough
            fetch = "([url, headers]) => fetch(url, {headers}).then(reply => reply.status)"
            assert page.evaluate(fetch, [f"{url}/0/0/0", {"Authorization": f"Bearer {token}"}]) == 200
            assert page.evaluate(fetch, [f"{url}/0/0/0", {"Authorization": "Bearer wrong"}]) == 401
        finally:
            serving.terminate()
