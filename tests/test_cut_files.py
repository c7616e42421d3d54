"""A download that stops inside a row."""

import gzip

import pytest

from muniment import InputError

LINES = ["id,zone,value", *(f"P{number},R1,{400_000 + number}" for number in range(1, 101))]
WHOLE = "\n".join(LINES) + "\n"


def roll(town, content, settings="", **options):
    return town.roll(content, 'value = "decimal"', 'value = "value"', settings, **options).build()


def cut_in(row, lost=4, whole=WHOLE):
    return whole[: whole.index(LINES[row]) + len(LINES[row]) - lost]


SAVED = {
    "plain": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "packed afterwards": lambda text: gzip.compress(text.encode(), mtime=0),
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_file_cut_inside_a_row_is_held(town, saved):
    roll(town, saved(WHOLE))
    [held] = roll(town, saved(cut_in(91))).held
    assert held.reasons == [
        "it looks cut short: it stops in the middle of line 92; the one before it did not; 9 keys vanish; "
        "that row is only the start of what it was"
    ]
    assert held.advice.startswith("Get the file again")
    values = town.column("value")
    assert (len(values), values["P91"]) == (100, "400091")
    assert roll(town, saved(WHOLE)).held == []
    assert town.sql_rows("SELECT list(status ORDER BY number) AS s FROM captures").rows == [
        {"s": ["accepted", "dropped"]}
    ]


@pytest.mark.parametrize("mode", ["snapshot", "updates"])
@pytest.mark.parametrize("row", [95, 100])
def test_no_cut_within_a_row_changes_a_value(town, mode, row):
    roll(town, WHOLE, f'mode = "{mode}"')
    before = town.column("value")
    for lost in range(1, len(LINES[row])):
        assert roll(town, cut_in(row, lost), f'mode = "{mode}"').held, lost
    assert town.column("value") == before


def test_a_publisher_that_never_ends_its_last_line_is_held_only_for_a_damaged_row(town):
    roll(town, WHOLE.rstrip())
    assert roll(town, cut_in(99, lost=0)).held == []
    assert roll(town, cut_in(95)).held


def test_a_missing_line_end_alone_holds_nothing(town):
    roll(town, WHOLE)
    assert roll(town, WHOLE.replace("400007", "7").rstrip()).held == []


def test_a_whole_file_can_be_accepted_but_a_cut_row_is_not_let_in_as_a_part(town):
    roll(town, WHOLE)
    roll(town, cut_in(99, lost=0))
    with pytest.raises(InputError, match="its last row may have lost its end"):
        town.accept("roll", reason="A part", partial=True)
    town.accept("roll", reason="P100 was demolished")
    assert len(town.column("value")) == 99


def test_a_held_file_gives_every_reason(town):
    # Only the later rows show that the comma marks thousands.
    rows = [f'P{number},"{number},250{".5" * (number > 50)}",R1' for number in range(1, 101)]
    whole = "\n".join(["id,value,zone", *rows, ""])
    roll(town, whole, "guards = { min_records = 1 }")
    [held] = roll(town, whole[: whole.index("P51") - 2]).held
    cut, number_format, vanished = held.reasons
    assert "cut short" in cut and "`format = " in number_format and "50 of 100 keys vanish" in vanished
    with pytest.raises(InputError, match="cannot be accepted"):
        town.accept("roll", reason="Fine")


@pytest.mark.parametrize(
    "content",
    [
        cut_in(91, 9) + "<html>\n<h1>502 Bad Gateway</h1>\n</html>\n",
        cut_in(91) + '\n{"error": true}\n',
        cut_in(91, 0).replace("\n", "\r\n") + "\r",
        cut_in(91) + "<html><body>502 Bad Gateway</body></html>\n",
        cut_in(91) + '{"error":"timeout"}\n',
    ],
    ids=["an error page", "an error in JSON", "half a line end", "a page in the last cell", "JSON in the last cell"],
)
def test_a_cut_is_seen_through_what_follows_it(town, content):
    roll(town, WHOLE.encode())
    assert "cut short" in roll(town, content.encode()).held[0].reasons[0]


def test_a_ragged_last_row_alone_goes_to_quarantine(town):
    roll(town, WHOLE)
    assert roll(town, WHOLE.replace("P100,R1,", "P100,")).held == []
