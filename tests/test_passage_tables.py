"""Passages in tables and sections: whose they are, what their numbers measure, and what an amendment does to them."""

import pytest
from reportlab.pdfgen import canvas
from samples import saved
from test_citations import citing, heights, word
from test_passages import document, passes

from muniment.passages.anchors import Anchoring
from muniment.passages.quotes import occurrences
from muniment.passages.sentences import marked_passage
from muniment.read.documents import read_document
from muniment.rules.stated import says_number

PAGE = """<!doctype html><style>.old { text-decoration: line-through }</style>
<h1>Article 4 Districts</h1>
<h2>4.1 Size, yard and height rules for each of the main buildings</h2>
<p>A. Uses</p><p>Farms are permitted.</p>
<p>B. Dimensions</p><p>These apply in the M-1 district to lots recorded before 2005:</p>
<table><tr><td></td><td>Inner</td><td>Outer</td></tr>
<tr><td>Width (ft.)</td><td>80</td><td>90</td></tr>
<tr><td>Height (ft.)<sup>1</sup></td><td>35</td><td>45</td></tr></table>
<p>Heights are measured from the ground.</p>
<h2>4.2 Signs</h2><p>Signs are small.</p><p><sup>1</sup> Towers may reach 60 feet.</p>"""


def read(tmp_path, data):
    (tmp_path / "bylaw").write_bytes(data)
    return Anchoring(read_document(tmp_path / "bylaw"))


def is_confirmed(tmp_path, old, new, quote):
    was, now = read(tmp_path, old), read(tmp_path, new)
    [place] = was.occurrences(quote)
    return bool(was.follow(place, quote, now))


@pytest.mark.parametrize(
    ("old", "new", "confirmed"),
    [
        ("Inner</td><td>Outer", "Outer</td><td>Inner", False),
        ("main buildings", "other buildings", False),
        ("to lots recorded", "only to lots recorded", False),
        ("2005", "2015", False),
        ("<tr><td>Height", '<tr style="text-decoration: line-through"><td>Height', False),
        ("<td>35", '<td><span class="a old">35</span>', False),
        ("buildings</h2>", "buildings</h2><p>[Repealed by Ord. 2020-4.]</p>", False),
        ("Districts</h1>", "Districts</h1><p>[Repealed by Ord. 2020-4.]</p>", False),
        ("ground.", "ground. This does not apply to barns.", False),
        ("<h2>4.2", "<p>C. Exceptions</p><p>Barns may be higher.</p><h2>4.2", False),
        ("60 feet", "70 feet", False),
        ("<td>80", "<td>85", True),
        ("<td>45", "<td>50", True),
        ("4.1", "4.7", True),
        ("Farms are", "Farms and shops are", True),
        ("Signs are small", "Signs are large", True),
        ("ground.", "ground. (Amended 5-4-2020)", True),
        ("Heights are", '<span class="old">Not <span>at</span> all</span>Heights are', True),
    ],
)
def test_an_amendment_ends_a_passage_if_it_touches_its_section_or_column(tmp_path, old, new, confirmed):
    assert old in PAGE
    assert is_confirmed(tmp_path, PAGE.encode(), PAGE.replace(old, new).encode(), "Height (ft.) 35") == confirmed


def test_a_heading_of_word_is_told_by_its_style(tmp_path):
    def bylaw(title, later):
        heading = '<p><pPr><pStyle val="Heading2"/></pPr><r><t>{}</t></r></p><p><r><t>{}</t></r></p>'
        return word(heading.format(title, "Walls reach 6 feet.") + heading.format("Signs of any kind", later))

    old = bylaw("Rules for main buildings", "None.")
    assert is_confirmed(tmp_path, old, bylaw("Rules for main buildings", "Some."), "6 feet")
    assert not is_confirmed(tmp_path, old, bylaw("Rules for other buildings", "None."), "6 feet")


LIST = """(a) Main buildings. Forty feet maximum.
(b) Sheds. Twelve feet maximum.
R-1 8,000 70 40%
R-2 6,000 60 50%"""


@pytest.mark.parametrize(
    ("quote", "count"),
    [
        ("Forty feet maximum … Twelve feet", 0),
        ("Main buildings … Twelve feet", 0),
        ("R-1 … 6,000", 0),
        ("R-1 … 50%", 0),
        ("R-1 … 40%", 1),
        ("Main buildings … Forty feet", 1),
        ("Main buildings … Sheds. Twelve feet", 1),
    ],
)
def test_an_ellipsis_stays_in_its_row_or_item(quote, count):
    assert len(occurrences(document(LIST), quote)) == count


GROUPS = (
    "Minimum Lot Area (sq. ft.)\nHouse 3 Ac. 8,000 6,000/9,000\nMinimum Setbacks (ft.)\nFront 30 30 20\nRear 50 50 25"
)


@pytest.mark.parametrize(
    ("text", "quote", "said", "not_said"),
    [
        (GROUPS, "Rear 50 50 25", "25 ft", "25 ft^2"),
        (GROUPS, "House 3 Ac. 8,000", "8000 ft^2", "8000 acre"),
        (GROUPS, "6,000/9,000", "9000 ft^2", "9000 ft"),
        (f"{GROUPS}\nMax. Floor Area 900 900 800", "Rear 50 … Max. Floor Area 900", "50 ft", "900 ft"),
        ("Minimum Lot (acres)\nMinimum Width (ft)\nR-1 2 150", "R-1 2 150", "2 acre", "2 ft"),
        ("Height 35/30 feet, or 1/20 mile", "35/30 feet, or 1/20 mile", "30 ft", "20 mile"),
        ("at least 300 mm", "300 mm", "0.3 m", "300 m"),
        ("one-half (1/2) acre", "one-half (1/ 2) acre", "0.5 acre", "2 acre"),
    ],
    ids=range(8),
)
def test_a_number_has_the_unit_of_its_group_or_its_pair(text, quote, said, not_said):
    assert passes(text, quote.partition(" …")[0], *said.split())
    assert not passes(text, quote, *not_said.split())


def drawn(out):
    page = canvas.Canvas(out, invariant=True)
    rows = ["Zoning,,Lot,Side,Height", "District,Area,Width,Yard,(ft.)", ",(s.f.),(ft),,", "R-8,8000,70,5,35"]
    for y, row in enumerate(rows):
        for x, cell in enumerate(row.split(",")):
            page.drawCentredString(90 + 70 * x, 700 - 16 * y, cell)
    page.drawString(72, 500, "Each lot has an area of 371 m")
    page.setFontSize(7)
    page.drawString(231, 506, "2")
    page.setFontSize(12)
    page.drawString(236, 500, ".")
    page.save()


def test_a_pdf_gives_a_cell_the_unit_over_it_and_keeps_a_square(tmp_path):
    text = read(tmp_path, saved(drawn))

    def units(quote, number):
        [place] = text.occurrences(quote)
        return [unit for unit in ("ft", "ft^2", "m", "m^2") if says_number(marked_passage(*place), number, unit, "x")]

    assert [units("R-8 8000 70 5 35", number) for number in ("8000", "70", "5")] == [["ft^2"], ["ft"], []]
    assert units("area of 371 m2", "371") == units("area of 371 m", "371") == ["m^2"]


BYLAW = b"""<!doctype html><h2>2.1 R-1 Rural District</h2><p>Houses reach 30 feet.</p><p>Barns reach 50 feet.</p>
<h2>2.2 R-1B Town District</h2><p>Houses reach 32 feet.</p>
<h2>2.3 Fences</h2><p>Fences reach 6 feet.</p><p>In the R-1 district, hedges reach 8 feet.</p>
<h2>2.4 Table</h2><table><tr><td><td>C-1<td>C-2<td>C-3<tr><td>Height (ft)<td>35<td>45<td>55</table>"""


def test_a_row_cannot_cite_another_districts_section_or_column(town):
    rows = [
        "R-1,30,reach 30 feet,,",
        "R-1B,30,reach 30 feet,,",
        "R-2,30,reach 30 feet,,As for R-1",
        "R-3,6,reach 6 feet,,",
    ]
    rows += ["R-4,8,reach 8 feet,,", "R-5,50,Houses … 50 feet,,"]
    rows += ["C-1,45,Height (ft) 35 45,,", "C-2,45,Height (ft) 35 45,,", "C-3,45,Height (ft) 35 45,,"]
    citing(town, *rows, bylaw=BYLAW).build()
    assert {key for key, value in heights(town).items() if value} == {"R-1", "R-2", "R-3", "C-2"}
    reasons = town.reasons()
    assert reasons["R-1B"].startswith("its quote is of R-1, and not of this row's district")
    assert "but gives 35 ft" in reasons["C-1"] and "its … leads to another" in reasons["R-5"]
    assert all(town.replay(town.why(key, "height").token).result == "reproduced" for key in ("R-2", "C-2"))
