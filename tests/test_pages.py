"""The explorer's pages open the entity that was meant, keep the question, and say only what is so."""

import re
from html import unescape

import pytest
from conftest import Town
from starlette.testclient import TestClient

from muniment import InputError
from muniment.web import explorer

LOOKUP = 'zone = "zone"\nname = { from = "zone", lookup = { table = "names.csv", match = "code", take = "name" } }'


def visit(town):
    return TestClient(explorer(town, show_everything_to="anyone"))


def said(html):
    """A page's words, as they are read."""
    return " ".join(unescape(re.sub("<[^>]*>", "", html)).split())


def links(html, start):
    return [unescape(link) for link in re.findall(rf'href="({start}[^"]*)', html)]


def timeline(html):
    entries = html.partition('class="card timeline"')[2].partition("</ol>")[0].split("</time>")[1:]
    return [said(re.split("<small>|</li>", entry)[0]) for entry in entries]


@pytest.fixture(scope="module")
def client(built_demo):
    return visit(built_demo)


def test_a_claim_that_many_share_is_opened_for_the_entity_that_it_was_reached_from(built_demo, client):
    [token] = [one.token for one in built_demo.why("01-100", "zoning").competing if one.source == "zoning_map"]
    [link] = set(links(client.get("/v/zoning/01-100").text, f"/t/{token}"))
    page = client.get(link).text
    assert "<title>Zoning of alder-creek/01-100" in page
    assert links(page, "/bundle") == [f"/bundle?subject={token}&entity=alder-creek/01-100"]
    assert links(page, f"/t/{token}")[-1] == link

    sharers = built_demo.why(token).shared_by
    assert sharers.count == len(sharers.entities) == 44
    for bare in (f"/t/{token}", f"/?q={token}", f"/t/{token}?entity=03-020"):
        page = client.get(bare).text
        assert "44 parcels share this token" in said(page) and link in links(page, "/t/") and "/bundle" not in page
    assert "never said of" in page
    assert "Zoning of alder-creek/01-100" in client.get("/", params={"q": f"https://example.test{link}"}).text
    assert built_demo.json("why", token, "--entity", "01-100")["entity"] == "alder-creek/01-100"
    assert not built_demo.search(token).exact


def test_a_value_that_follows_a_shared_claim_is_shared_too(demo):
    demo.edit('prefer = ["ordinance", "assessor"]', 'prefer = ["zoning_map"]')
    demo.build()
    token = demo.why("01-100", "max_height").token
    having = [id for id, own in demo.tokens("max_height").items() if own == token]
    assert [entity.partition("/")[2] for entity in demo.why(token).shared_by.entities] == sorted(having)
    assert [demo.why(token, entity=id).entity[-6:] for id in ("01-100", "01-035")] == ["01-100", "01-035"]


def test_a_shared_claim_that_has_ended_is_proved_for_its_entity_as_it_stood(demo):
    [token] = [one.token for one in demo.why("01-100", "zoning").competing if one.source == "zoning_map"]
    demo.write("new.geojson", (demo.folder / "zoning.geojson").read_text().replace('"VC"', '"VX"'))
    demo.edit('"zoning.geojson" }', '"zoning.geojson", 2025-06-01 = "new.geojson" }\nguards = { vanished = 1.0 }')
    demo.build()
    page = visit(demo).get(f"/t/{token}?entity=01-100").text
    assert "The value in use is the same, on other evidence. This claim ended on 1 June 2025" in page
    [link] = links(page, "/bundle")
    assert link == f"/bundle?subject={token}&entity=alder-creek/01-100"
    assert visit(demo).get(link).status_code == 200
    assert token in [one.token for one in demo.why("01-100", "zoning", as_of="2025-05-31").competing]


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    town = Town(tmp_path_factory.mktemp("streets"), actor="tester")
    rows = [
        "1000970006,110 South Street",
        "1000161804,30 West Broadway",
        "01-014,4 O'Neil Road",
        "20,5 Élan Way",
        "21,6 Twin Court",
        "22,6 Twin Ct",
        "23,7 Joined Lane",
        "24,9 Joined Lane",
        "25,8 Parted Lane",
        "26,8A Parted Lane",
        "27,",
    ]
    town.roll("\n".join(["id,situs", *rows, ""]), fields='address = "text"', mapping='address = "situs"').build()
    town.merge("23", "24", reason="joined")
    town.split("25", ["26", "27"], effective="2020-01-01", reason="parted")
    return town


@pytest.mark.parametrize(
    ("text", "ids", "opens"),
    [
        ("110 south st.", ["1000970006"], True),
        ("1-00097-0006", ["1000970006"], True),
        ("1-14", ["01-014"], True),
        ("4 oneil rd", ["01-014"], True),
        ("4 O’Neil Rd", ["01-014"], True),
        ("5 elan way", ["20"], True),
        ("7 Joined Lane", ["23"], True),
        ("8 Parted Lane", ["25"], True),
        ("30 Broadway", ["1000161804"], False),
        ("1-00016-180", ["1000161804"], False),
        ("10-14", ["01-014"], False),
        ("1-97-6", ["1000970006"], False),
        ("110 South Street Apt 2", ["1000970006"], False),
        ("Apt 2, 110 South Street", ["1000970006"], False),
        ("110 south street new york ny 10038", ["1000970006"], False),
        ("ONeil", ["01-014"], False),
        ("elan", ["20"], False),
        ("6 Twin Court", ["22", "21"], False),
        ("111 South Street", [], False),
    ],
)
def test_only_an_exact_match_opens_by_itself(streets, text, ids, opens):
    found = streets.search(text)
    assert ([hit.entity[2:] for hit in found.hits], found.exact) == (ids, opens)


def test_a_search_says_what_is_only_near_and_where_it_looked(streets):
    client = visit(streets)
    near = client.get("/?q=30+Broadway")
    assert near.url.path == "/" and "Nothing is exactly 30 Broadway. Near it: 30 West Broadway" in said(near.text)
    assert "since split" in client.get("/?q=parted").text
    looked = "It looked at 11 ids, and at the field address, which 10 of them have."
    assert (
        looked in said(client.get("/?q=nowhere").text) and looked in streets.cli("search", "nowhere", status=1).stdout
    )


@pytest.mark.parametrize("question", ["known_at=3", "as_of=2024-06-01"])
def test_looking_back_every_link_keeps_the_question(client, question):
    for path in ("/e/01-014", "/v/assessed_value/01-014", "/v/max_height/01-014", "/v/last_price/01-014"):
        page = client.get(f"{path}?{question}").text
        dropped = [link for link in links(page, "/(?:e/|v/|t/|bundle|referrers)") if question not in link]
        assert len(dropped) == 1 and f'href="{dropped[0]}">Show today' in page, dropped
    page = client.get(f"/v/assessed_value/01-014?{question}").text
    [then] = [entry for entry in timeline(page) if "in use then" in entry]
    assert then.startswith("roll_2024.csv says") and ("in use today" in page) == question.startswith("as_of")
    assert re.fullmatch(r"/t/lin:\S+\?as_of=[\d-]{10}&known_at=\d", links(page, "/t/")[-1])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("run 3", "3"),
        ("#3", "3"),
        ("1 April 2099", "2099-04-01"),
        ("Apr 1st, 2099", "2099-04-01"),
        ("4/30/2099", "2099-04-30"),
    ],
)
def test_a_typed_date_or_run_is_understood(built_demo, client, typed, meant):
    page = client.get("/v/zoning/01-014", params={"known_at": typed}).raise_for_status().text
    assert f'name="known_at" list="runs" value="{meant}"' in page
    assert built_demo.why("01-014", "zoning", known_at=typed) == built_demo.why("01-014", "zoning", known_at=meant)


def test_a_date_in_doubt_is_asked_again_in_place(built_demo, client):
    page = client.get("/e/01-014?kind=parcel&known_at=04/01/2099").text
    assert links(page, "/e/")[:2] == [f"/e/01-014?known_at=2099-{day}&kind=parcel" for day in ("04-01", "01-04")]
    for typed in ("04/01/2099", "last spring", "1999-01-01"):
        assert f'list="runs" value="{typed}"' in client.get("/v/zoning/01-014", params={"known_at": typed}).text
    with pytest.raises(InputError, match="either of two days"):
        built_demo.show("01-014", as_of="04/01/2025")


@pytest.fixture(scope="module")
def repaired(tmp_path_factory):
    """Run 2 brings a new roll, runs 3 and 4 each mend a row of the lookup table, and run 5 holds a roll."""
    town = Town(tmp_path_factory.mktemp("repaired"), actor="tester")
    others = "".join(f"{n},R1\n" for n in range(2, 40))
    town.write("names.csv", "code,name\nR1,Homes\nVC,Village centre\nX,Odd\n")
    town.write("2024.csv", f"id,zone\n1,R1\n{others}")
    town.write("2025.csv", f"id,zone\n1,VC\n{others}")
    town.write("2026.csv", "id,zone\n1,X\n")
    town.roll("", fields='zone = "text"\nname = "text"', mapping=LOOKUP)
    town.edit('path = "roll.csv"', 'releases = { 2024-01-01 = "2024.csv" }')
    town.build()
    for old, new, name in (
        ('"2024.csv"', '"2024.csv", 2025-01-01 = "2025.csv"', "muniment.toml"),
        ("centre", "core", "names.csv"),
        ("Odd", "Other", "names.csv"),
        ('"2025.csv"', '"2025.csv", 2026-01-01 = "2026.csv"', "muniment.toml"),
    ):
        town.edit(old, new, name)
        town.build()
    return town


def test_a_new_token_is_not_called_a_new_value(repaired):
    client = visit(repaired)
    same, other = (repaired.why(id, "name", known_at=2).token for id in "21")
    renewed = "The value is the same, and its token was replaced"
    assert renewed in client.get(f"/t/{same}").text and renewed in repaired.cli("why", same).stdout
    assert "This is no longer the value" in client.get(f"/t/{other}").text


def test_the_timeline_quotes_the_file_and_has_one_entry_for_each_change(repaired):
    client = visit(repaired)
    assert timeline(client.get("/v/name/j/1").text) == [
        "Village centre, of 1 January 2025, became Village core: its rule was changed (run 3).",
        "2025.csv says VC, which the rule makes Village core. in use today",
        "2024.csv says R1, which the rule makes Homes.",
    ]
    assert timeline(client.get("/v/name/j/2").text) == ["2024.csv says R1, which the rule makes Homes. in use today"]
    assert "2025.csv says VC, which the rule made Village core" in repaired.cli("history", "1", "name").stdout


def test_a_held_run_says_so_and_its_release_can_be_compared(repaired):
    client = visit(repaired)
    page = client.get("/runs/5").text
    assert "2026.csv, of roll, is held. Nothing of it is in use, so readers still see the old data." in said(page)
    assert "keys vanish" in page and "New in" not in page and "0 values" not in page
    assert client.get("/runs").text.count(">held<") == 1
    compared = said(client.get(links(page, "/releases")[0]).text)
    assert "38 gone, 1 changed." in compared and "1ZoneVCX" in compared
    assert "1ZoneR1VC" in said(client.get("/releases?source=roll&before=roll%231&after=roll%232").text)
    shared = TestClient(explorer(repaired))
    page = shared.get("/runs/5").text
    assert "is held" in page and "keys vanish" not in page and "/releases" not in page
    assert shared.get("/releases?source=roll").status_code == 403


def test_a_runs_changes_filter_by_field_and_cause(repaired):
    client = visit(repaired)
    for query, rows in (("", 2), ("field=name", 1), ("field=name&cause=source", 1), ("cause=rule", 0), ("field='", 0)):
        assert client.get(f"/runs/2?{query}").text.count('data-label="Was"') == rows
    found = repaired.diff_runs(2, field="zone")
    assert (found.values, found.selected, [one.field for one in found.changes]) == (2, 1, ["zone"])


def test_an_entity_shows_its_district_and_its_sales_latest_first(built_demo, client):
    page = client.get("/e/01-014").text
    assert (
        f"Its district, VC Open it FieldValueSource Max height {built_demo.why('VC', 'max_height').value} ft"
        in said(page)
    )
    assert re.findall(r"/e/alder-creek/(D-\d+)", page) == ["D-130", "D-119", "D-101"]
    assert re.findall("<circle.*?<title>(.*?)</title>", page)[0] == "12 May 2016: 338,000\u00a0USD"


def test_an_excerpt_keeps_the_columns_that_identify_its_row(town):
    filler = ",".join(f"c{n}" for n in range(12))
    town.roll(f"block,lot,{filler},zone\n97,6,{filler},R1\n")
    town.edit('key = "id"', 'key = ["block", "lot"]')
    town.build()
    near = town.excerpts(town.why("97:6", "zone")).record.near.values()
    assert [cell.column for cell in near if cell.key or cell.used] == ["block", "lot", "zone"]


def test_a_filed_document_downloads_under_its_own_name(town):
    town.roll("id,zone\n1,R1\n").build()
    town.correct("1", "zone", "R2", reason="appeal", evidence=town.write("ruling-2024.pdf", "so ruled"))
    client = visit(town)
    reply = client.get(links(client.get("/v/zone/j/1").text, "/api/evidence")[0])
    assert (reply.text, reply.headers["content-disposition"]) == ("so ruled", 'attachment; filename="ruling-2024.pdf"')
