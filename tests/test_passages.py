"""Finding quotes, reading amounts and following passages, on text alone."""

import random
import re

import pytest

from muniment.model.citations import on_one_line
from muniment.passages.anchors import Anchoring
from muniment.passages.choosing import choose, numbering_of
from muniment.passages.document import Document, PageText
from muniment.passages.quotes import occurrences
from muniment.passages.sentences import marked_passage
from muniment.rules.stated import says_number, says_text


def document(*pages):
    return Document([PageText(page) for page in pages])


def passes(text, quote, number, unit="ft", field="x"):
    found = occurrences(document(text), quote)
    return any(says_number(marked_passage(*place), number, unit, field) for place in found)


SAID = [
    ("shall not exceed thirty-five (35) feet.", "35", "ft"),
    ("shall not exceed thirty-\nfive feet.", "35", "ft"),
    ("shall not exceed thirty-five feet (35').", "35", "ft"),
    ("shall not exceed 35 (thirty-five) feet.", "35", "ft"),
    ("Height: 35'", "35", "ft"),
    ("Height: 35ft", "10.668", "m"),
    ("Height: 35 ft.", "10.7", "m"),
    ("a 35-foot setback", "35", "ft"),
    ("on the property 35 feet from it", "35", "ft"),
    ("no closer than\n300 feet", "300", "ft"),
    ("at least ¼ acre", "0.25", "acre"),
    ("at least ¼ acre", "10890", "ft^2"),
    ("at least 1/8 of an acre", "0.125", "acre"),
    ("at least one-third acre", "0.333", "acre"),
    ("at least half an acre", "0.5", "acre"),
    ("at least two and one-half (2 1/2) acres", "2.5", "acre"),
    ("at least 1-1/2 acres", "1.5", "acre"),
    ("at least 1½ acres", "1.5", "acre"),
    ("at least .5 acre", "0.5", "acre"),
    ("at least 20,000 sq. ft.", "20000", "ft^2"),
    ("at least 20,000 s.f.", "0.459", "acre"),
    ("at least 20,000 ft²", "20000", "ft^2"),
    ("at least twenty thousand five hundred square feet", "20500", "ft^2"),
    ("at least one hundred and fifty (150) feet", "150", "ft"),
    ("at most 5 feet 6 inches", "5.5", "ft"),
    ("a space of 9 by 18 feet", "9", "ft"),
    ("Lot area (acres)2: 0.5", "0.5", "acre"),
    ("Lot area (acres)²\n: 0.5", "0.5", "acre"),
    ("Setback (feet): 50 from Route 100", "50", "ft"),
    ("Front setback in feet: 50", "50", "ft"),
    ("Front yard (feet) 50 25 30", "25", "ft"),
    ("Front yard (feet) ........ 50", "50", "ft"),
    ("District Lot (sq. ft.) Stories Height (ft)\nR-1 20,000 3 35", "35", "ft"),
    ("coverage of twenty-five percent (25%)", "25", "percent"),
    ("at most 4 dwelling units per acre", "4", "1/acre"),
    ("a fee of $150", "150", "USD"),
]
NOT_SAID = [
    ("at most 135 feet", "35", "ft"),
    ("at most 3.5 feet", "35", "ft"),
    ("at most 3.5 feet", "5", "ft"),
    ("at most 35.5 feet", "35", "ft"),
    ("at most 1,350 feet", "350", "ft"),
    ("at most 35 feet", "35", "m"),
    ("at most 35 feet", "11", "m"),
    ("at most 35 square feet", "35", "ft"),
    ("at most 35 cubic feet", "35", "ft"),
    ("at most 35 foot-candles", "35", "ft"),
    ("at most 35 feet per second", "35", "ft"),
    ("at most 35 percent", "35", "ft"),
    ("at most 3 stories or 38 feet", "3", "ft"),
    ("at least 2 acres and 150 feet", "2", "ft"),
    ("at least 2 acres and 150 feet", "150", "acre"),
    ("under Section 35, at most 40 feet", "35", "ft"),
    ("Height (feet): see Section 35", "35", "ft"),
    ("Height (feet): see § 3.5", "3.5", "ft"),
    ("35. Height: 40 feet", "35", "ft"),
    ("Section 2 Acre Lots", "2", "acre"),
    ("in the R-2 acre district", "2", "acre"),
    ("Lot area (acres)2: 0.5", "2", "acre"),
    ("Lot area (acres) 2 : 0.5", "2", "acre"),
    ("Lot area: 5² acres", "52", "acre"),
    ("at most thirty (35) feet", "35", "ft"),
    ("at most thirty (35) feet", "30", "ft"),
    ("at most thirty-five feet", "5", "ft"),
    ("at most thirty-five feet", "30", "ft"),
    ("at most twen-\nty five feet", "5", "ft"),
    ("at least one hundred fifty feet", "50", "ft"),
    ("at least one-half acre", "1", "acre"),
    ("at least one-half of one acre", "1", "acre"),
    ("at least 1/2 acre", "2", "acre"),
    ("at least 2 1/2 acres", "0.5", "acre"),
    ("at least 1/8 acre", "0.13", "acre"),
    ("at least 20,000 sq. ft.", "20", "ft^2"),
    ("at least 20,000 sq. ft.", "0.46", "acre"),
    ("at most 1,5 m", "15", "m"),
    ("at most 5 feet 6 inches", "5", "ft"),
    ("at most 4 units per acre", "4", "acre"),
    ("R-1 20,000 3 35", "35", "ft"),
    ("District Lot (sq. ft.) Stories Height (ft)\nR-1 20,000 3 35", "3", "ft"),
    ("District Lot (sq. ft.) Stories Height (ft)\nR-1 20,000 3 35", "35", "ft^2"),
    ("Setbacks (feet)\nStories 3", "3", "ft"),
    ("Height (feet): amended in 2010", "2010", "ft"),
    ("Height (feet): see Table 4", "4", "ft"),
    ("at least 1, 500 feet", "500", "ft"),
    ("at most 3. 5 feet", "5", "ft"),
    ("at most 30 (40) feet", "40", "ft"),
    ('in the "A 12" area', "1", "ft"),
    ("at most 35 feet", "35", None),
    ("as in Section 3, and on page 3", "3", None),
    ("adopted on March 3, 2010", "3", None),
]


def test_a_passage_says_what_it_says_and_nothing_else():
    def is_said(text, number, unit):
        return passes(text, text.rpartition("R-1")[2] or text, number, unit)

    assert [case for case in SAID if not is_said(*case)] == []
    assert [case for case in NOT_SAID if is_said(*case)] == []


def test_a_value_is_read_from_the_document_and_among_the_quoted_words():
    text = "Lots have 135 feet of frontage, 20 square feet of signs, and twenty-five feet of yard."
    assert passes(text, "have 135", "135")
    for quote, number in (("35 feet", "35"), ("frontage, 20", "20"), ("five feet", "5"), ("feet of frontage", "135")):
        assert not passes(text, quote, number), quote
    assert not passes(text, "Lots have … of frontage", "135")


def test_without_a_unit_the_name_of_the_field_says_what_is_counted():
    text = "At most 3 stories or 38 feet, 25% coverage, and 2 parking spaces."
    numbers = ("3", "38", "25", "0.25", "2")
    for field, expected in (("max_stories", ["3"]), ("coverage", ["25", "0.25"]), ("parking_spaces", ["2"])):
        assert [number for number in numbers if passes(text, text, number, None, field)] == expected


def test_a_text_is_said_by_whole_words():
    passage = "In R-15, ⟦duplexes are not permitted and shops are Conditional⟧ or prohibited."
    values = ("conditional", "permitted", "condition", "prohibited", "R")
    assert [value for value in values if says_text(passage, value)] == ["conditional"]


WORDS = re.findall(
    r"\S+", "the office shall define a flood-proof “yard” of its owner’s first lot, and no fence or wall"
)


def sentence(chance):
    def number():
        return chance.choice(["{}", "{}.5", "1,{}00", "1/{}", "{}0", "1{} 4"]).format(chance.randint(2, 9))

    words = chance.choices(WORDS, k=18)
    for _ in range(3):
        words.insert(chance.randrange(1, len(words)), f"{number()} {chance.choice(['feet', 'acres', 'sq. ft.'])}")
    return " ".join(words) + "."


def typeset(text, chance):
    """As a PDF would give it: with ligatures, hyphens at the ends of lines, and other spaces."""
    text = re.sub("(?<=[a-z]{2})(?=[a-z]{3})", lambda _: chance.choice(["", "", "", "-\n"]), text)
    text = text.replace("fi", "ﬁ").replace("fl", "ﬂ")
    return re.sub(" ", lambda _: chance.choice([" ", " ", "  ", "\n", "\xa0"]), text)


def pasted(text, chance):
    text = re.sub("[“”]", '"', text).replace("’", "'")
    return chance.choice([text, text.upper(), text.replace(" ", "\t"), f"“{text}”", text.replace("-", " ")])


@pytest.mark.parametrize("seed", range(40))
def test_a_quote_is_found_however_it_was_set_and_never_with_a_digit_changed(seed):
    chance = random.Random(seed)
    wanted, *others = (sentence(chance) for _ in range(4))
    before, after = wanted[: wanted.index(" ", 40)], wanted[wanted.index(" ", 40) :]
    pages = [others[0], f"{others[1]} {before}", f"{after} {others[2]}"]
    own = document(*(f"Town Bylaw\n{typeset(page, chance)}\nPage {n}" for n, page in enumerate(pages, 7)))
    [place] = occurrences(own, pasted(wanted, chance))
    assert list(place.pages) == [2, 3]
    for digit in re.finditer(r"\d", wanted):
        start, end = wanted[: digit.start()], wanted[digit.end() :]
        for other in ("", str((int(digit[0]) + chance.randint(1, 9)) % 10), f"{digit[0]}0", f"{digit[0]} 1"):
            assert occurrences(own, start + other + end) == []
    for mark in re.finditer(r"(?<=\d)[., /](?=\d)", wanted):
        assert occurrences(own, wanted[: mark.start()] + wanted[mark.end() :]) == []


@pytest.mark.parametrize("seed", range(40))
def test_of_all_the_numbers_in_a_sentence_only_that_with_the_unit_passes(seed):
    chance = random.Random(seed)
    feet, *others = map(str, chance.sample(range(2, 400), 7))
    parts = [chance.choice(["{} feet", "{} ft.", "{}'", "a {}-foot yard"]).format(feet)]
    decoys = ["{} stories", "Section {}", "{} square feet", "{} acres", "{}%", "R-{}", "§ 4.{}", "{} days", "({})"]
    parts += [decoy.format(other) for decoy, other in zip(chance.sample(decoys, 6), others, strict=True)]
    chance.shuffle(parts)
    text = f"It shall have {chance.choice([', ', ' and ', ' or ', ' with ']).join(parts)} in all."
    rivals = {*others, feet[1:], feet[:-1], f"{feet}0", f"1{feet}", f"{feet}.5", str(int(feet) + 1)} - {feet, ""}
    assert [number for number in (feet, *rivals) if passes(text, text, number)] == [feet], text


def test_glyphs_in_place_of_letters_are_read_by_the_words_around_them():
    own = document("The \ue020ront yard o\ue020 the \ue03crst lot is \ue020orty \ue020eet.")
    for quote in ("the first lot is forty feet", "the rst lot is orty eet", "is \ue020orty \ue020eet"):
        [place] = occurrences(own, quote)
        assert says_number(marked_passage(*place), "40", "ft", "x")
    assert on_one_line(marked_passage(*place)) == "The front yard of the first lot is forty feet."


TWO_DISTRICTS = (
    "Village District\nFront yard: 20 feet\nRear yard: 30 feet\nRural District\nFront yard: 50 feet\nHeight: 35 feet"
)


@pytest.mark.parametrize(
    ("quote", "count"),
    [
        ("Village District … Rear yard: 30 feet", 1),
        ("Rural District [...] Front yard: 50 feet", 1),
        ("Village District … Front yard: 50 feet", 0),
        ("Village District … Height: 35 feet", 0),
        ("Front yard … 30 feet", 0),
        ("Height: 35 feet … Village District", 0),
    ],
)
def test_an_ellipsis_does_not_lead_to_another_district_or_standard(quote, count):
    assert len(occurrences(document(TWO_DISTRICTS), quote)) == count


def test_a_page_may_be_the_printed_one_but_is_never_guessed():
    texts = ["Cover", "Height: 35 feet\nDepth: 90 feet\n1", "Height: 35 feet\nWidth: 80 feet\n2", "Height: 40 feet\n3"]
    own = document(*texts)

    def pages(quote, page, numbering=None):
        return [place.page for place in choose(own, quote, occurrences(own, quote), page, numbering).places]

    assert [pages("Height: 35 feet", page) for page in ("", "1", "2", "PDF 2", "printed 2")] == [
        [2, 3],
        [2],
        [2, 3],
        [2],
        [3],
    ]
    assert (pages("Depth: 90 feet", "1"), pages("Depth: 90 feet", "p. 2"), pages("Depth: 90 feet", "77")) == (
        [2],
        [2],
        [2],
    )
    assert pages("Height: 40 feet", "PDF 2") == []  # that page has another number
    cited = [(occurrences(own, quote), page) for quote, page in (("Depth: 90", "1"), ("Width: 80", "2"))]
    assert pages("Height: 35 feet", "2", numbering_of(own, cited)) == [3]


STYLES = ["§{n}.0{n} {} District", "{} Zone", "Section 30{n} {}", "{}", "B. {} District. Its purpose is to thrive."]
STYLES += ["The following applies in the {} district:"]
NAMES = ["Village", "Rural", "Forest", "Lake", "Mill", "Ridge"]


def bylaw(style, districts):
    pages = []
    for n, (name, lines) in enumerate(districts.items(), 1):
        uses = "Uses are as the board allows from time to time, after a hearing.\n" * 8
        pages.append(f"{style.format(name, n=n)}\n{uses}Dimensional Requirements\n" + "\n".join(lines))
    return Anchoring(document("ARTICLE 3: STANDARDS", *pages))


@pytest.mark.parametrize("seed", range(48))
def test_a_passage_is_confirmed_only_under_its_own_district(seed):
    chance, style = random.Random(seed), STYLES[seed % len(STYLES)]

    def lines():
        return [f"{label}: {chance.choice([20, 30])} feet" for label in ("Front yard", "Rear yard", "Height")]

    old = {name: lines() for name in chance.sample(NAMES, 4)}
    new = {name: chance.choice([old.get(name) or lines(), lines()]) for name in chance.sample(NAMES, 5)}
    was, now = bylaw(style, old), bylaw(style, new)
    for page, (name, own) in enumerate(old.items(), 2):
        for line in own:
            [place] = [place for place in was.occurrences(line) if place.page == page]
            found = was.follow(place, line, now)
            expected = list(new).index(name) + 2 if line in new.get(name, ()) else None
            assert (found and found.page) == expected, (name, line)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("No wall shall exceed 6 feet.", "Except on a farm, no wall shall exceed 6 feet."),
        ("No wall shall exceed 6 feet.", "No wall shall exceed 6 feet\nunless the board allows it."),
        (
            "Front yard:\nHouses 6 feet\nRear yard:\nHouses 9 feet",
            "Front yard:\nHouses 9 feet\nRear yard:\nHouses 6 feet",
        ),
        ("Houses Shops\nYard: 6 feet 9 feet", "Shops Houses\nYard: 6 feet 9 feet"),
        ("Yard: 6 feet 9 feet", "Yard: 9 feet 6 feet"),
        ("Yard: 6 feet", "Yard: 6 feet\nYard: 6 feet"),
    ],
)
def test_the_same_words_in_another_sentence_list_or_column_are_no_confirmation(old, new):
    was, now = (Anchoring(document(f"§301 Village District\n{text}")) for text in (old, new))
    [place] = was.occurrences("6 feet")
    assert (was.follow(place, "6 feet", was), was.follow(place, "6 feet", now)) == (place, None)
