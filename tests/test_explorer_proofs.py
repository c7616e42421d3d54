"""What a page offers as proof is about the value that the page shows."""

import io
import re
import zipfile
from html import unescape

import pytest
from starlette.testclient import TestClient

from muniment.web import explorer


@pytest.fixture(scope="module")
def client(built_demo):
    return TestClient(explorer(built_demo, show_everything_to="anyone"))


def follow(client, page, text):
    return client.get(unescape(re.search(f'href="([^"]+)">{text}', page.text)[1]))


def report_from(client, page):
    reply = follow(client, follow(client, page, "Make a bundle"), "Download the bundle")
    return re.sub("<[^>]+>", "", zipfile.ZipFile(io.BytesIO(reply.content)).read("report.html").decode())


def test_the_bundle_of_a_shared_claim_that_lost_proves_it_for_that_lot(built_demo, client):
    [lost] = [one for one in built_demo.why("01-014", "zoning").competing if one.source == "zoning_map"]
    report = report_from(client, client.get(f"/t/{lost.token}?entity=01-014"))
    assert "Zoning: R1" in report and "01-014" in report and "It is not the value in use" in report
    assert "--entity" in built_demo.cli("bundle", lost.token, "--plan", status=2).stderr
    assert "never said" in built_demo.cli("bundle", lost.token, "--entity", "nope", "--plan", status=2).stderr


def test_the_drawing_of_a_claim_that_lost_says_so_and_comes_last(client):
    page = client.get("/v/zoning/01-014")
    for text, before in ((page.text, "</article>"), (report_from(client, page), "What others said")):
        assert text.rindex(before) < text.index("Not chosen: matched") < text.index("R1 covers 99%")


def test_a_districts_outline_is_not_told_as_a_lots(built_demo, client):
    [lost] = [one for one in built_demo.why("01-014", "zoning").competing if one.source == "zoning_map"]
    page = follow(client, client.get(f"/t/{lost.token}?entity=01-014"), "The record’s place")
    assert "Location of a record" in page.text and "Make a bundle" not in page.text
    assert built_demo.why(page.url.path.removeprefix("/t/")).entity == ""


def test_an_aggregate_is_dated_by_what_it_takes(built_demo):
    answer = built_demo.why("01-014", "last_price")
    [taken] = [one for one in answer.over.members if one.picked]
    assert answer.effective == built_demo.why(taken.tokens["price"]).effective
    early = built_demo.why("01-014", "last_price", as_of="2022-01-01")
    assert early.over is None and "no record of its own on 2022-01-01" in early.silent[0].detail


def test_no_bundle_is_offered_of_a_lot_without_values(built_demo, client):
    shared = TestClient(explorer(built_demo))
    for visitor in (client, shared):
        assert "no value for a bundle to prove" in visitor.get("/e/01-014?as_of=1990-01-01").text
        assert visitor.get("/bundle?subject=01-014&as_of=1990-01-01").status_code == 400


def test_a_search_keeps_looking_back(client):
    header = client.get("/e/01-014?known_at=3").text.partition("</header>")[0]
    assert 'name="known_at" value="3"' in header
    assert client.get("/?q=01-015&known_at=3").url.params["known_at"] == "3"
    assert re.search('href="/e/[^"]+known_at=3', client.get("/?q=mill&known_at=3").text)
