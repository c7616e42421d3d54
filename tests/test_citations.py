"""Values that cite a document: what passes, what `why` shows, and what an amendment does."""

import io
import subprocess
import sys
import zipfile

import pytest
import vermont
from PIL import Image
from reportlab.pdfgen import canvas
from samples import pdf, saved
from standin import Reply
from starlette.testclient import TestClient

from muniment import InputError
from muniment.web.app import explorer

PROJECT = """
kind = "lot"
[fields]
zone = { type = "text", refers = "district" }
height = { type = "decimal", unit = "m", derive = "zone.height" }
[kinds.district.fields]
height = { type = "decimal", unit = "ft" }
[sources.lots]
releases = { 2000-01-01 = "lots.csv" }
jurisdiction = "j"
key = "id"
fields = { zone = "zone" }
[sources.standards]
kind = "district"
path = "standards.csv"
jurisdiction = "j"
key = "id"
[sources.standards.fields]
height = { from = "ft", cite = { document = "bylaw", quote = "quote", page = "page", note = "note", read_by = "Ann" } }
[documents.bylaw]
jurisdiction = "j"
releases = { 2010-01-01 = "2010.pdf" }
"""
LIMIT = "No building shall exceed {} feet."
OLD = pdf(["Village District", LIMIT.format(35)], ["Rural District", LIMIT.format(35)])
NEW = pdf(
    ["Mill District", LIMIT.format(35)], ["Village District", LIMIT.format(40)], ["Rural District", LIMIT.format(35)]
)
BOTH = ("V,35,exceed 35 feet,1,", "R,35,exceed 35 feet,2,")


def read_as(town, *rows):
    town.write("standards.csv", "\n".join(["id,ft,quote,page,note", *rows, ""]))
    return town


def citing(town, *rows, bylaw=OLD):
    town.write("muniment.toml", PROJECT)
    town.write("lots.csv", "id,zone\n1,V\n2,V\n3,R\n")
    town.write("2010.pdf", bylaw)
    return read_as(town, *rows)


def amend(town, bylaw=NEW):
    town.write("2024.pdf", bylaw)
    town.edit('"2010.pdf" }', '"2010.pdf", 2024-01-01 = "2024.pdf" }')
    return town.build()


def heights(town, **when):
    return {row["entity"]: row["height"] for row in town.sql_rows("SELECT entity, height FROM district", **when).rows}


def test_a_value_passes_only_if_its_quote_is_there_and_says_it(town):
    rows = ["wrong,45,exceed 35 feet,1,", "slip,45,exceed 45 feet,1,", "twice,35,exceed 35 feet,,", "bare,35,,,"]
    rows += ["noted,45,exceed 35 feet,1,With a steeple", "unfounded,45,some other words,,A guess", "blank,,,,"]
    citing(town, *BOTH, *rows).build()
    assert {key for key, value in heights(town).items() if value} == {"V", "R", "noted"}
    assert town.reasons() == {
        "wrong": 'its quote does not say 45 ft, but gives 35 ft; page 1 has "No building shall exceed 35 feet."; '
        "correct it, or explain the reading in a note",
        "slip": 'its quote is not in 2010.pdf; the nearest passage, on page 1, is "No building shall exceed 35 feet."',
        "twice": 'its quote fits 2 places in 2010.pdf, on pages 1, 2; give its page, as in "PDF 1", or more words, '
        "such as its heading followed by …",
        "bare": "it has no quote",
        "unfounded": "its quote is not in 2010.pdf, and nothing there is like it",
    }
    cited = town.json("why", "3", "height")["citation"]
    assert [cited[name] for name in ("document", "page", "quote", "heading", "read_by", "interpreted")] == [
        *("bylaw", 2, "exceed 35 feet", "Rural District", "Ann", False)
    ]
    assert '"No building shall exceed 35 feet."\n             2010.pdf page 2' in town.cli("why", "3", "height").stdout
    assert "45 ft (interpreted)" in town.cli("show", "noted").stdout
    assert "45 (interpreted)" in town.cli("history", "noted", "height").stdout
    assert "height of noted" in town.export(town.folder / "out.csv").warnings[0]
    bases = town.sql_rows("SELECT entity, basis FROM claims WHERE source = 'standards' ORDER BY entity").rows
    assert [row["basis"] for row in bases] == ["replayable", "replayable", "interpreted"]
    assert town.replay_all().ok and not town.build().run


def test_a_token_covers_the_documents_bytes_and_its_reader(town):
    citing(town, *BOTH).build()
    tokens = [town.why("V", "height").token]
    town.edit('"Ann"', '"Bo"')
    town.build()
    tokens.append(town.why("V", "height").token)
    town.write("2010.pdf", OLD + b"\n")
    assert "reissue" in town.build().held[0].reasons[0]
    town.accept("bylaw", reason="Saved again")
    tokens.append(town.why("V", "height").token)
    assert len(set(tokens)) == 3 and all(town.replay(token).result == "reproduced" for token in tokens)

    address = town.why("V", "height").citation.address.removeprefix("sha256:")
    [blob] = [path for path in town.files() if address[2:] in path.name]
    blob.unlink()
    assert town.replay(tokens[-1]).failures and not town.replay_all().ok


def test_an_amendment_confirms_or_ends_each_citation_and_the_past_stays(town):
    citing(town, *BOTH).build()
    token = town.why("R", "height").token
    assert "confirms 1 of 2 citations" in amend(town).warnings[0]
    # Page 1 of the new edition has the same words, but under another district.
    assert (heights(town), heights(town, as_of="2023-12-31")) == ({"R": "35", "V": None}, {"R": "35", "V": "35"})
    now, then = town.why("R", "height"), town.why("R", "height", as_of="2015-01-01")
    assert [(one.token, one.citation.page, one.citation.edition) for one in (now, then)] == [
        (token, 3, "2024-01-01"),
        (token, 2, "2010-01-01"),
    ]
    [ended] = town.review().amended
    assert (ended.entity, ended.resting, ended.was.page, ended.nearest.sentence) == ("j/V", 2, 1, LIMIT.format(40))
    assert "ended on 2024-01-01; 2 lots rest on it" in town.cli("review").stdout
    said = town.cli("why", "1", "height", status=1).stdout
    assert "has no height: the edition of 2024-01-01 does not confirm" in said
    assert {change.entity for change in town.diff("1", "2").changes} == {"j/V", "j/1", "j/2"}

    read_as(town, "V,35,Exceed  35 feet.,1,", BOTH[1], "new,,,,").build()  # an edit that reads nothing anew
    assert heights(town)["V"] is None
    for row in ("V,40,exceed 35 feet,1,", "V,40,exceed 40 feet,2,"):  # mended in two steps
        read_as(town, row, BOTH[1], "new,,,,").build()
    assert (heights(town)["V"], heights(town, as_of="2015-01-01")["V"], town.review().amended) == ("40", "35", [])
    assert town.why("R", "height").token == token
    assert town.replay_all().ok and town.verify().ok and not town.build().run

    town.withdraw("bylaw@2024-01-01", reason="It was never adopted")
    assert (heights(town)["V"], town.why("R", "height").citation.page) == (None, 2)


def test_a_table_may_be_read_from_any_edition_and_its_slips_are_mended_for_all(town):
    citing(town, "V,40,exceed 40 feet,2,", "R,53,exceed 35 feet,3,", "M,35,exceed 35 feet,1,")
    amend(town)
    read_as(town, "V,40,exceed 40 feet,2,", "R,35,exceed 35 feet,3,", "M,35,exceed 35 feet,1,").build()
    assert heights(town) == {"V": "40", "R": "35", "M": "35"}
    assert heights(town, as_of="2015-01-01") == {"V": None, "R": "35", "M": None}


def test_a_table_may_keep_a_row_for_each_edition(town):
    amend(citing(town, *BOTH, "V,40,exceed 40 feet,2,"))
    assert (heights(town)["V"], heights(town, as_of="2015-01-01")["V"], town.review().amended) == ("40", "35", [])


def test_tables_with_dates_speak_from_them(town):
    citing(town, *BOTH).write("2020.csv", "id,ft,quote,page,note\nV,35,exceed 35 feet,1,\n")
    town.write("2025.csv", "id,ft,quote,page,note\nV,40,exceed 40 feet,2,\n")
    town.edit('path = "standards.csv"', 'releases = { 2020-01-01 = "2020.csv", 2025-01-01 = "2025.csv" }')
    amend(town)
    assert [heights(town, as_of=f"{year}-06-01").get("V") for year in (2019, 2020, 2024, 2025)] == [
        None,
        "35",
        None,
        "40",
    ]


def word(body):
    def save(out):
        with zipfile.ZipFile(out, "w") as archive:
            space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
            archive.writestr("word/document.xml", f'<document xmlns="{space}"><body>{body}</body></document>')

    return saved(save)


def drawn_by_column(out):
    page = canvas.Canvas(out, invariant=True)
    for x, cells in ((72, ["District", "Village", "Rural"]), (200, ["Height (ft)", "35", "45"])):
        for row, cell in enumerate(cells):
            page.drawString(x, 700 - 20 * row, cell)
    page.setFontSize(7)
    page.drawString(213.5, 684, "1")
    page.save()


def cells(*texts):
    return "<tr>" + "".join(f"<tc><p><r><t>{text}</t></r></p></tc>" for text in texts) + "</tr>"


@pytest.mark.parametrize(
    "data",
    [
        saved(drawn_by_column),
        b"<!doctype html><script>Village 35</script><table><tr><th>District<th>Height (ft)"
        b"<tr><td><p>Village</p><td><del>30</del>35<sup>1</sup></table>",
        word(f"<tbl>{cells('District', 'Height (ft)')}{cells('Village', '3</t></r><del><t>0</t></del><r><t>5')}</tbl>"),
        "District\tHeight (ft)\r\nVillage\t35\r\n".encode("utf-16"),
    ],
    ids=["pdf", "html", "word", "text"],
)
def test_a_row_of_a_table_is_read_across_in_any_format(town, server, data):
    server.routes["/bylaw"] = Reply(data)
    citing(town, "V,35,Village 35,1,", "mark,351,Village 351,,")
    town.edit('releases = { 2010-01-01 = "2010.pdf" }', f'url = "{server.url}/bylaw"')
    town.build()
    assert heights(town) == {"V": "35", "mark": None}
    assert town.replay(town.why("V", "height").token).result == "reproduced"
    town.cli("evidence", "bylaw", "--text", "-o", town.folder / "text")
    assert "District Height (ft)\nVillage 35" in (town.folder / "text").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('document = "bylaw"', 'document = "bylaws"', 'height cites "bylaws", which is no document'),
        ('quote = "quote"', 'quote = "quotes"', 'has no column "quotes"'),
        ('path = "standards.csv"', 'path = "standards.csv"\nmode = "updates"', "is a snapshot"),
        ('jurisdiction = "j"\nreleases = { 2010', 'jurisdiction = "k"\nreleases = { 2010', 'jurisdiction "k"'),
        ("[documents.bylaw]", "[documents.lots]", "a source has the same name"),
        ('"2010.pdf"', '"scan.pdf"', "scan.pdf: it is a scan without text"),
        ('"2010.pdf"', '"gone.pdf"', "documents.bylaw: there is no file gone.pdf"),
    ],
)
def test_a_citation_that_cannot_be_meant_is_refused(town, old, new, message):
    citing(town, *BOTH).write("scan.pdf", pdf([]))
    town.edit(old, new)
    with pytest.raises(InputError, match=message):
        town.build()


def marked_area(png):
    """The box around what is yellow, in points from the top left."""
    red, _, blue = Image.open(io.BytesIO(png)).split()
    yellow = Image.composite(
        blue.point(lambda level: 255 * (level < 200)),
        Image.new("L", red.size),
        red.point(lambda level: 255 * (level > 250)),
    )
    return [edge / 1.6 for edge in yellow.getbbox()]


def test_the_explorer_and_a_bundle_show_the_page_with_the_words_marked(town):
    citing(town, BOTH[0], "R,36,exceed 35 feet,2,With <b>a flag")
    amend(town)
    answer = town.why("R", "height")
    client = TestClient(explorer(town, show_everything_to="anyone"))
    page = client.get("/v/height/j/3").text
    assert "shall <mark>exceed 35 feet</mark>." in page and "With &lt;b&gt;a flag" in page and ">interpreted<" in page
    picture = client.get("/api/page", params={"token": answer.token, "edition": answer.citation.address}).content
    assert marked_area(picture) == pytest.approx([163, 152, 244, 164], abs=3)
    assert "No building shall exceed 40 feet" in client.get("/health").text

    town.bundle("3", "height", file=town.folder / "b.zip")
    zipfile.ZipFile(town.folder / "b.zip").extractall(town.folder / "b")
    [report] = (town.folder / "b").rglob("report.html")
    text = report.read_text(encoding="utf-8")
    assert "shall <b>exceed 35 feet</b>." in text and "data:image/png" in text and "This value is interpreted" in text
    assert "<q>⟦" not in text and "shall ⟦" not in text.partition("</table>")[0]
    done = subprocess.run([sys.executable, report.with_name("verify.py")], capture_output=True, text=True, check=False)
    assert "that bylaw has the passages that are cited" in done.stdout and "FAIL" not in done.stdout.upper()
    assert town.verify_bundle(town.folder / "b.zip").ok


def test_a_document_that_is_not_public_stays_out_of_what_is_shared(town):
    citing(town, *BOTH).edit("[documents.bylaw]", "[documents.bylaw]\npublic = false")
    town.edit('path = "standards.csv"', 'path = "standards.csv"\npublic = true')
    town.build()
    assert "2010.pdf" in town.bundle("R", "height", plan=True).left_out
    client = TestClient(explorer(town))
    assert "No building" not in client.get("/v/height/j/3").text
    assert client.get("/api/page", params={"token": town.why("R", "height").token}).status_code == 403


def test_each_group_of_a_pattern_has_its_box_and_a_match_runs_over_a_page(town):
    pages = [["Lot 1 is zoned R1. Nothing else is.", "Whereas Lot 2 is"], ["zoned C2 from today."]]
    data = pdf(*(["Ordinance 7", *lines, f"Page {n}"] for n, lines in enumerate(pages, 1)))
    pattern = r"pattern = 'Lot (?P<id>\d+) is zoned (?P<zone>\w+)'"
    town.roll(data, 'zone = "text"\nlot = "text"', 'zone = "zone"\nlot = "id"', pattern).build()
    lot, zone, over = town.why("1", "lot"), town.why("1", "zone"), town.why("2", "zone")
    assert int(lot.locator["box"].split()[2]) < int(zone.locator["box"].split()[0])
    assert (zone.citation.quote, zone.citation.sentence) == ("R1", "Lot 1 is zoned R1.")
    assert (over.value, over.citation.page, over.citation.sentence) == (
        "C2",
        2,
        "Whereas Lot 2 is zoned C2 from today.",
    )
    assert town.replay_all().ok


def test_a_lookup_takes_the_pattern_that_it_advises(town):
    town.write("codes.pdf", pdf(["Codes"], ["R1 means Village"]))
    town.roll(
        "id,zone\n1,R1\n", mapping='zone = { from = "zone", lookup = { table = "codes.pdf", match = "a", take = "b" } }'
    )
    with pytest.raises(InputError, match="Give the lookup a `pattern`"):
        town.build()
    town.edit('take = "b"', r"""take = "b", pattern = '(?P<a>\w+) means (?P<b>\w+)'""")
    town.build()
    answer = town.why("1", "zone")
    assert (answer.value, answer.rule.table.locator) == ("Village", {"page": 2, "match": 1})
    assert town.excerpts(answer).looked_up and town.replay_all().ok


def test_wallingford_from_a_lot_to_the_words_and_beside_the_atlas(town, shared):
    atlas = vermont.wallingford(town, shared / "data/bylaws")
    assert town.build().sources["standards"].claims == 29
    cited = town.why("lot-MR", "min_lot").citation
    assert (cited.page, cited.heading) == (18, "MR - Multiple Residential")
    assert cited.quote == "Lot area minimum: 1/8 of an acre/dwelling unit"
    columns = {
        "min_lot": "MIN_LOT",
        "frontage": "FRONT",
        "front": "FSET",
        "side": "SSET",
        "rear": "RSET",
        "height": "HEIGHT",
    }
    differences = set()
    for row in town.sql_rows("FROM district").rows:
        for field, column in columns.items():
            ours, theirs = (float(value or 0) for value in (row[field], atlas[row["entity"]][f"1F_{column}"]))
            if ours != theirs:
                differences.add((row["entity"], field, ours, theirs))
    assert differences == {(district, "min_lot", 0.125, 0.13) for district in ("R15", "MR", "NC")}


def test_westfield_of_2010_against_its_edition_of_2024(town, shared):
    wells = {"side": ("200", "within a two hundred (200) foot radius of the Alpine", "")}
    signs = {"height": ("20", "Not exceed twenty (20) feet in height above the finished grade", "13")}
    readings = vermont.WESTFIELD | {"wells": wells, "signs": signs}
    vermont.standards(town, readings, sorted((shared / "data/bylaws").glob("westfield_*.pdf")))
    town.build()
    claims = "SELECT entity FROM claims WHERE source = 'standards'"
    assert len(town.sql_rows(claims, as_of="2015-01-01").rows) == 20
    assert (town.sql_rows(claims).rows, town.why("wells", "side").citation.page) == ([{"entity": "wells"}], 33)
    amended = {(one.entity, one.field): one for one in town.review().amended}
    assert len(amended) == 19
    # The same words are there, but now of "freestanding" signs, where they were of "ground" signs.
    assert amended["vt/signs", "height"].nearest.page == 31


def test_a_document_is_traced_compared_and_kept_as_long_as_what_cites_it(town):
    citing(town, *BOTH).build()
    amend(town)
    assert town.diff("1", "2").by_cause == {"source": 3}
    assert (town.impact("bylaw").entities, town.impact("2010.pdf").claims >= 2, town.status().amended) == (2, True, 1)
    read_as(town, "V,40,exceed 40 feet,2,", BOTH[1]).build()
    assert "1 changed, 1 unchanged" in town.cli("diff", "standards").stdout and town.status().ok
    town.withdraw("bylaw@2024-01-01", reason="A draft")
    assert (
        "was checked against 2024.pdf" in town.cli("purge", "bylaw@2024-01-01", "--reason", "A draft", status=3).output
    )
