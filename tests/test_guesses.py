"""What a cell's text leaves open is settled by a setting or by its format, and never guessed."""

import pytest

from muniment import InputError
from muniment.read.protocol import ColumnTraits
from muniment.read.reading import Reading

SALES = "id,x\n1,06/15/65\n2,03/20/99\n3,01/02/24\n"
NOON_UTC = "id,x\n1,1719748800000\n"
"""On 30 June 2024, which is midnight on 1 July in Auckland."""


@pytest.fixture(params=[1, 2])
def engine(request, monkeypatch):
    """Rules are defined under this version, as those in an earlier release's store were under the first."""
    monkeypatch.setattr("muniment.rules.define.ENGINE", request.param)
    return request.param


def build(town, rows, kind, more="", settings=""):
    town.roll(rows, f"x = {kind}", f'x = {{ from = "x"{more} }}', settings).build()
    return town.column("x")


def test_a_year_in_either_century_is_quarantined_with_advice(town):
    days = build(town, SALES, '"date"', ', format = "%m/%d/%y"')
    assert days == {"1": None, "2": "1999-03-20", "3": "2024-01-02"}
    assert "`pivot_year" in town.reasons()["1"]


@pytest.mark.parametrize(("pivot", "years"), [(1940, [1965, 1999, 2024]), (1900, [1965, 1999, 1924])])
def test_the_pivot_year_settles_the_century(town, pivot, years):
    days = build(town, SALES, '"date"', f', format = "MM/DD/YY", pivot_year = {pivot}')
    assert [int(days[key][:4]) for key in "123"] == years


def test_an_effective_date_has_a_pivot_year_too(town):
    build(town, SALES, '"text"', settings='effective = { from = "x", format = "%m/%d/%y" }')
    assert "`pivot_year" in town.reasons()["1"]
    build(town, SALES, '"text"', settings='effective = { from = "x", format = "%m/%d/%y", pivot_year = 1940 }')
    assert town.column("x", as_of="1970-01-01") == {"1": "06/15/65"}


def test_a_pivot_year_needs_a_two_digit_year(town):
    with pytest.raises(InputError, match="`pivot_year` is for two-digit years"):
        build(town, SALES, '"date"', ", pivot_year = 1940")


def test_a_comma_in_a_semicolon_file_is_in_doubt(town):
    rows = "id;x\n1;1,250\n2;120\n"
    with pytest.raises(InputError, match=r'line 2: "1,250" can be read two ways.*`format'):
        build(town, rows, '"decimal"')
    assert build(town, rows, '"decimal"', ', format = "1.234,5"')["1"] == "1.25"


def test_another_cell_settles_the_comma_of_a_semicolon_file(town):
    assert build(town, "id;x\n1;1,250\n2;120\n3;7,5\n", '"decimal"')["1"] == "1.25"


@pytest.mark.parametrize("kind", ['"integer"', '"decimal"', '{ type = "decimal", places = 0 }'])
def test_a_number_under_null_is_blank_however_it_is_written(town, kind):
    found = build(town, 'id,x\n1,0000\n2,$0.00\n3,"9,999"\n4,010\n5,2.0\n', kind, ', null = ["0", "9999"]')
    assert found == {"1": None, "2": None, "3": None, "4": "10", "5": "2"}
    assert town.reasons() == {}


def test_zeros_under_null_blank_a_date_but_not_a_text(town):
    assert build(town, "id,x\n1,00000000\n", '"text"', ', null = ["0"]') == {"1": "00000000"}
    assert build(town, "id,x\n1,00000000\n", '"date"', ', null = ["0"]') == {"1": None}
    assert town.reasons() == {}


@pytest.mark.parametrize(
    ("clock", "day", "time"),
    [
        ({}, "2024-06-30", "2024-06-30T12:00:00Z"),
        ({"zone": "Pacific/Auckland"}, "2024-07-01", "2024-06-30T12:00:00Z"),
        ({"wall_clock": True}, "2024-06-30", "2024-06-30T12:00:00"),
    ],
)
def test_epochs_are_read_by_their_publishers_clock(town, monkeypatch, engine, clock, day, time):
    monkeypatch.setattr(Reading, "traits", lambda *_: ColumnTraits(epoch=True, **clock))
    if engine == 1:
        day, time = "2024-06-30", "2024-06-30T12:00:00Z"
    town.roll(NOON_UTC, 'day = "date"\ntime = "timestamp"', 'day = "x"\ntime = "x"', 'effective = "x"').build()
    assert (town.why("1", "day").value, town.why("1", "time").value) == (day, time)
    assert bool(town.column("day", as_of="2024-06-30")) == (day == "2024-06-30")
    assert town.replay(town.why("1", "day").token).ok


@pytest.mark.parametrize(
    ("rows", "kind", "more", "first", "second"),
    [
        ("id,x\n1,06/15/65\n", '"date"', ', format = "%m/%d/%y"', {"1": "2065-06-15"}, {"1": None}),
        ("id,x\n1,0000\n", '"integer"', ', null = "0"', {"1": "0"}, {"1": None}),
        ('id,x\n="01",="02"\n', '"text"', "", {'="01"': '="02"'}, {"01": "02"}),
        ("id,x\n1,5\nTOTAL PINS,5\n", '"text"', "", {"1": "5", "TOTAL PINS": "5"}, {"1": "5"}),
    ],
)
def test_a_rule_replays_as_its_own_version_read(town, engine, rows, kind, more, first, second):
    assert build(town, rows, kind, more) == {1: first, 2: second}[engine]
    assert town.replay_all().failures == []


def test_a_code_in_a_formula_is_found_in_a_table_that_writes_it_so(town):
    town.write("uses.csv", 'code,name\n="01",farm\n02,shop\n')
    lookup = ', lookup = { table = "uses.csv", match = "code", take = "name" }'
    assert build(town, 'id,x\n1,="01"\n2,="02"\n', '"text"', lookup) == {"1": "farm", "2": "shop"}
