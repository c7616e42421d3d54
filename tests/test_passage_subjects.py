"""Which district and which standard a passage is about, and what changes it from outside its section."""

import pytest
from test_citations import citing, heights
from test_passage_tables import is_confirmed, read
from test_passages import document, passes

from muniment.passages.quotes import occurrences
from muniment.passages.subjects import other_subject

BYLAW = """R-6 GARDEN DISTRICT
12.1 Applicability
These rules are for all lots over 2 acres.
12.2 Bulk Rules
1. A height of 55 feet.
2. A fence of 6 feet.
3. A lot width of 90 feet.
R-7 TOWER DISTRICT
13.1 Applicability
These rules are for every lot.
13.2 Bulk Rules
1. A height of 70 feet.
2. A fence of 6 feet.
14.1 Signs
Signs reach 9 feet.
"""


def test_a_row_is_held_to_its_own_district_and_standard(town):
    def built(*rows):
        citing(town, *rows, bylaw=BYLAW.encode()).build()
        return {key for key, value in heights(town).items() if value}

    assert built("R-6,70,height of 70 feet,,", "R-7,6,fence of 6 feet,,", "R-8,6,fence of 6 feet,,") == {"R-7"}
    assert "is of R-7" in town.reasons()["R-6"] and "fits 2 places" in town.reasons()["R-8"]
    assert "R-6" not in built("R-6,90,90 feet,,", "R-7,90,90 feet,,As wide as high", "R-8,9,reach 9 feet,,")
    assert 'is about "width", and not height' in town.reasons()["R-6"]
    assert all(town.replay(town.why(key, "height").token).result == "reproduced" for key in ("R-7", "R-8"))


@pytest.mark.parametrize(
    ("text", "field", "other"),
    [
        ("The rear setback is 30 feet.", "front_setback", "rear"),
        ("The front and rear setbacks are 30 feet.", "front_setback", ""),
        ("All setbacks are 30 feet, whatever the height.", "front_setback", ""),
        ("A front yard depth of 30 feet.", "min_lot_depth", "front"),
        ("Front Yard\nIts depth is 30 feet.", "front_setback", ""),
        ("4. A minimum lot width.\na. For barns: 50 feet.\nb. For houses: 30 feet.", "max_height", "width"),
        ("4. A minimum lot width.\na. For barns: 50 feet.\n5. No house exceeds 30 feet.", "max_height", ""),
        ("2.1 Lot Width\nIt is 30 feet.", "max_height", "width"),
        ("The lot width is 30 feet.", "limit", ""),
    ],
)
def test_a_passage_that_names_only_another_standard_is_told(tmp_path, text, field, other):
    bylaw = read(tmp_path, text.encode())
    [place] = bylaw.occurrences("30 feet")
    assert other_subject(bylaw, place, field) == other


SIDE_BY_SIDE = "Height (max)\t52 ft\tShop Depth (min)\t30 ft\nNumber of Stories (max)\t4\tBlank Wall (max)\t20 ft"
GROUPS = "Number of Stories (max)\t--\t--\nBy a park\t4\t4\nElsewhere\t7\t7\nSheds\nBy a road\t2\t2"
RATE = "(i) 0.5 for each one bedroom dwelling unit."


@pytest.mark.parametrize(
    ("text", "quote", "unit", "field", "said", "not_said"),
    [
        (SIDE_BY_SIDE, "52 ft Shop Depth (min) 30 ft", "ft", "height", "52", "30"),
        (SIDE_BY_SIDE.replace("\t", "\n"), "52 ft Shop Depth (min) 30 ft", "ft", "height", "52", "30"),
        (SIDE_BY_SIDE, "(max) 4 Blank Wall (max) 20 ft", None, "max_stories", "4", "20"),
        ("A side yard of 1 m if the frontage is 6 m.", "1 m if the frontage is 6 m", "m", "side", "1", "6"),
        (RATE, "0.5 for each one bedroom", None, "parking", "0.5", "1"),
        ("Lots have 10,000 sq . ft. or more.", "10,000 sq. ft.", "ft^2", "area", "10000", "10"),
    ],
    ids=range(6),
)
def test_a_number_goes_with_its_own_label(text, quote, unit, field, said, not_said):
    assert passes(text, quote, said, unit, field)
    assert not passes(text, quote, not_said, unit, field)


def test_rows_count_stories_only_under_that_label():
    assert passes(GROUPS, "Elsewhere 7", "7", None, "max_stories")
    assert not passes(GROUPS, "By a road 2", "2", None, "max_stories")


GREATER = "The yard is the greater of:\n(A) 7 metres; or\n(B) 25% of the depth.\n(3) Cover\n(A) 40% of the lot."


@pytest.mark.parametrize(
    ("text", "quote", "count"),
    [
        (SIDE_BY_SIDE, "Height (max) … 30 ft", 0),
        (SIDE_BY_SIDE, "Height (max) 52 … 30 ft", 0),
        (SIDE_BY_SIDE, "Height … 52 ft", 1),
        (SIDE_BY_SIDE, "Height … Shop Depth (min) 30 ft", 1),
        (GREATER, "the greater of: … 25% of the depth", 1),
        (GREATER, "the greater of: … 40% of the lot", 0),
    ],
    ids=range(6),
)
def test_an_ellipsis_stays_with_its_label_or_its_list(text, quote, count):
    assert len(occurrences(document(text), quote)) == count


@pytest.mark.parametrize(
    ("old", "new", "confirmed"),
    [
        ("9 feet.", "9 feet.\nSection 12.2 does not apply after 2021.", False),
        ("9 feet.", "9 feet.\nBarns are exempt from sections 13.2 and 12.2(1).", False),
        ("9 feet.", "9 feet.\nSection 13.2 does not apply after 2021.", True),
        ("90 feet.", "90 feet.\n12.3 Exceptions\nBarns may be higher.", False),
        ("all lots", "corner lots", False),
        ("2 acres", "5 acres", False),
        ("every lot", "corner lots", True),
        ("12.", "11.", True),
    ],
)
def test_an_amendment_elsewhere_ends_the_passages_that_it_reaches(tmp_path, old, new, confirmed):
    assert is_confirmed(tmp_path, BYLAW.encode(), BYLAW.replace(old, new).encode(), "55 feet") == confirmed
