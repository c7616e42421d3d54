import hashlib
import json
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import delimited, xlsx

from muniment import InputError
from muniment.model.rules import ENGINE
from muniment.rules import arithmetic, expressions, numbers
from muniment.support.columns import RefusedError, texts


def values(town, field, cells, mapping=""):
    """What a rule makes of each cell: its value, or its reason after a `!`."""
    rows = [["id", "x"], *([f"{number:03d}", cell] for number, cell in enumerate(cells))]
    town.roll(delimited(rows), f"x = {field}", f'x = {{ from = "x"{mapping and ", "}{mapping} }}').build()
    town.export(town.folder / "out.jsonl")
    rows, reasons = map(json.loads, (town.folder / "out.jsonl").read_text().splitlines()), town.reasons()
    return [f"!{reasons[row['entity']]}" if row["entity"] in reasons else row["x"] for row in rows]


CASES = {
    '"text"': {"001": "001", " \ta  b\u00a0": "a  b", "NA": "NA", "  ": None, '="007"': "007"},
    '"integer"': {
        **{"$1,477": "1477", "1010070061.0": "1010070061", "-5": "-5", "007": "7", "(12)": "-12", "-0": "0"},
        **{"1.477E+03": "1477", "１２": "12", "1 477": "1477", "1.5": "!not a whole number", "0x1F": "!not a number"},
        **{"1_000": "!not a number", "12E3": "!written with an exponent that hides its last digits"},
        "9223372036854775808": "!beyond the range of an integer; use a decimal or text",
    },
    '"decimal"': {
        **{"1.50": "1.5", "$1,234.50": "1234.5", ".5": "0.5", "100": "100", "-0.00": "0", "1e-7": "0.0000001"},
        **{"1" * 45 + ".25": "1" * 45 + ".25", "NaN": "!not a number", "10²": "!not a number", "5%": "!not a number"},
        "12,5": "!not a number with a decimal point, as its column has",
    },
    '{ type = "decimal", unit = "USD", places = 2 }': {
        **{"2.675": "2.68", "2.665": "2.66", "-0.004": "0.00", "5": "5.00", "0.5": "0.50", "USD 7": "7.00"},
        "€5": "!marked €, but the field is in USD",
    },
    '"float"': {"1.0": "1", "0.1000000000000000055511": "0.1", "1e3": "1000", "1e999": "!beyond the range of a float"},
    '"boolean"': {"TRUE": "true", "n": "false", "1": "true", "maybe": "!not true or false"},
    '"date"': {
        **dict.fromkeys(("3/14/2024", "2024/03/14", "14 Mar 2024", "March 14, 2024", "20240314"), "2024-03-14"),
        **{"3/14/2024 12:00:00 AM": "2024-03-14", "01/02/2024": "2024-01-02", "epoch": "!not a date"},
        **{"2023-02-29": "!no such date or time"},
        "3/14/24": "!a two-digit year leaves the century open; set `format`, with %y",
    },
    '"timestamp"': {
        "2024-03-14T01:00:00+02:00": "2024-03-13T23:00:00Z",
        "3/14/2024 12:05 PM": "2024-03-14T12:05:00",
        "2024-03-14 10:00:00.120": "2024-03-14T10:00:00.12",
    },
    '{ type = "decimal", check = "value between 1 and 10" }': {
        **{"9.99999999999": "9.99999999999", "": None},
        "10.00000000001": "!fails the check: value between 1 and 10",
    },
}


@pytest.mark.parametrize("field", CASES)
def test_values_as_people_write_them(town, field):
    assert values(town, field, CASES[field]) == list(CASES[field].values())


def test_built_in_rules_whose_output_changes_have_a_new_version():
    """The cases above pin the output, so changing one means a new version."""
    assert hashlib.sha256(json.dumps(CASES).encode()).hexdigest()[:16] == {2: "d836d472fbfcc02c"}[ENGINE]


@pytest.mark.parametrize(
    ("field", "cells", "expected"),
    [
        ('"decimal"', ["132.500", "12,5"], ["132500", "12.5"]),
        ('"decimal"', ["132.500", "12.5"], ["132.5", "12.5"]),
        ('"decimal"', ["1 234,5", "1,250"], ["1234.5", "1.25"]),
        ('"decimal"', ["1,477", "950"], ["1477", "950"]),
        ('"decimal"', ["$1,477"], ["1477"]),
        ('"integer"', ["1,477"], ["1477"]),
        ('"date"', ["01/02/2024", "31/01/2024"], ["2024-02-01", "2024-01-31"]),
        ('"date"', ["01/01/2024"], ["2024-01-01"]),
    ],
)
def test_a_column_settles_its_own_convention(town, field, cells, expected):
    assert values(town, field, cells) == expected


@pytest.mark.parametrize(
    ("field", "cells", "format_", "expected"),
    [
        ('"date"', ["01/02/2024", "03/04/2024"], "%d/%m/%Y", "2024-02-01"),
        ('"date"', ["01/02/2024", "13/01/2024", "01/13/2024"], "MM/DD/YYYY", "2024-01-02"),
        ('"date"', ["01/02/2024"], "DD/MM/YYYY", "2024-02-01"),
        ('"decimal"', ["132.500", "7.250"], "1.234,5", "132500"),
        ('"decimal"', ["1,477", "2,300"], "1,234.5", "1477"),
        ('"decimal"', [*["1,477"] * 30, "12,5"], "1,234.5", "1477"),
    ],
)
def test_a_column_that_can_be_read_two_ways_stops_until_it_has_a_format(town, field, cells, format_, expected):
    with pytest.raises(InputError, match=r"roll\.fields\.x: roll\.csv line 2: .* two ways.*`format"):
        values(town, field, cells)
    assert values(town, field, cells, f'format = "{format_}"')[0] == expected


@pytest.mark.parametrize("odd", ["0000-01-01", "2023-02-29", "2024-13-01"])
def test_one_impossible_day_among_iso_dates_is_quarantined(town, odd):
    town.roll(f"id,day\n1,2024-02-29\n2,{odd}\n3,\n", 'day = "date"', 'day = "day"').build()
    assert (town.column("day"), list(town.reasons())) == ({"1": "2024-02-29", "2": None, "3": None}, ["2"])


def test_a_column_of_serial_dates_is_reported_and_can_be_read(town):
    assert 'format = "serial"' in values(town, '"timestamp"', ["45365.5"])[0]
    town.write("roll.csv", "id,x\n000,45366\n")
    assert "most of what it says of x is in quarantine" in town.build().warnings[0]
    assert values(town, '"timestamp"', ["45365.5"], 'format = "serial"') == ["2024-03-14T12:00:00"]


@pytest.mark.parametrize("data", [xlsx(a=[["id", "x"], [1, 1.125]]), b'[{"id": 1, "x": 1.125}]'])
def test_a_number_that_the_format_holds_as_a_number_is_not_in_doubt(town, data):
    town.roll(data, 'x = "decimal"', 'x = "x"').build()
    assert town.column("x") == {"1": "1.125"}


WRITTEN = st.from_regex(r"[-$(]{0,2}[0-9]{0,4}([., ][0-9]{1,4}){0,3}\)?", fullmatch=True).filter(str.strip)


@given(st.lists(WRITTEN, min_size=1), st.sampled_from(["integer", "decimal", "float"]), st.sampled_from([None, "USD"]))
def test_the_quick_ways_through_numbers_agree_with_the_definition(cells, kind, unit):
    def one(text, convention):
        try:
            return numbers.parse_one(text, kind, convention, unit)
        except RefusedError:
            return ""

    for convention in ("point", "comma"):
        assert numbers.parse(texts(cells), kind, convention, unit).values.to_pylist() == [
            one(c, convention) for c in cells
        ]
    for cell in cells:
        votes = numbers.survey(texts([cell]), kind, unit)
        assert numbers.may_dissent(texts([cell]), kind, unit) or not (votes.other or votes.doubtful)


NUMBER = st.from_regex(r"-?[1-9][0-9]{0,4}(\.[0-9]{0,2}5)?|0|[1-9][0-9]{8,22}\.[0-9]{0,12}1", fullmatch=True)


@given(
    st.lists(st.tuples(NUMBER, NUMBER), min_size=1, max_size=5),
    st.sampled_from(["a - b", "a * b", "a / b", "(a + b) / 2", "-a / (b / 3) + 0.5", "a * 0.09290304 - b / -8"]),
    st.sampled_from([None, 0, 2]),
)
def test_arithmetic_is_exact_and_rounds_once_half_to_even(rows, text, places):
    columns = [texts(column) for column in zip(*rows, strict=True)]
    cells = arithmetic.calculate(expressions.parse(text).tree, columns, places)
    exact = text.replace("0.5", "F('0.5')").replace("0.09290304", "F('0.09290304')")
    for (a, b), value in zip(rows, cells.values.to_pylist(), strict=True):
        try:
            result = eval(exact, {"a": Fraction(a), "b": Fraction(b), "F": Fraction})
        except ZeroDivisionError:
            assert value == ""
            continue
        cut = places if places is not None else 18 if text in ("a / b", "-a / (b / 3) + 0.5") else 60
        assert Fraction(value) == round(result, cut)
        assert (
            len(value.partition(".")[2]) == places if places is not None else not value.partition(".")[2].endswith("0")
        )


@pytest.mark.parametrize(
    ("source", "target", "cell", "expected"),
    [("ft^2", "m^2", "1271", "118.07976384"), ("acres", "ft^2", "1", "43560"), ("m^2", "sq ft", "0.09290304", "1")],
)
def test_units_convert_by_exact_factors(town, source, target, cell, expected):
    assert values(town, f'{{ type = "decimal", unit = "{target}" }}', [cell], f'unit = "{source}"') == [expected]


LOOKUP = 'null = ["-"], lookup = { table = "codes.csv", match = "code", take = "far" }'


def test_lookup_order_and_repeated_rows(town):
    town.write("codes.csv", "Code,FAR\nR1, 0.50 \nPARK,-\nR1,0.50\n,9\n")
    found = values(town, '"decimal"', [" R1", "PARK", "-", "", "R9"], LOOKUP)
    assert found == ["0.5", None, None, None, "!not in the lookup table"]
    assert town.why("000", "x").rule.table.locator == {"line": 2}


def test_conflicting_lookup_rows_are_an_error(town):
    town.write("codes.csv", "code,far\nR1,1\nR2,2\nR1,3\n")
    with pytest.raises(InputError, match='gives "R1" two values of far: "1" at line 2 and "3" at line 4'):
        values(town, '"decimal"', ["R2"], LOOKUP)


def test_sql_reads_its_own_inputs_and_quarantines_what_fails(town):
    mapping = """x = { sql = '"lot  SIZE"::INT * 1.1::DOUBLE + coalesce(b::INT, 0)' }"""
    town.roll("id,Lot Size,b,c\n1,100,,x\n2,abc,1,x\n3,,1,x\n", 'x = "decimal"', mapping).build()
    assert town.column("x") == {"1": "110", "2": None, "3": None}
    assert list(town.reasons()) == ["2"]
    assert town.why("1", "x").raw == {"Lot Size": "100", "b": ""}


@pytest.mark.parametrize(
    "text",
    [
        *("now()", "current_date", "random()", "getenv('HOME')", "zone.upper()", "(SELECT 1)", "*", "COLUMNS('z')"),
        *("zone FROM read_csv('x')", "zone; SELECT 1", "zone, zone", "max(zone)", "row_number() OVER ()", "zone + 1"),
        *("list_transform([1], lambda v: v)", "?", "zone AS z", "(" * 3000 + "1" + ")" * 3000, "zone UNION SELECT 1"),
    ],
    ids=lambda text: text[:30],
)
def test_sql_is_one_deterministic_expression(town, text):
    with pytest.raises(InputError, match=r"sources\.roll\.fields\.zone"):
        town.roll("id,zone\n1,R1\n", mapping=f'zone = {{ sql = "{text}" }}').build()


SALES = """
price = { type = "decimal", unit = "USD", prefer = "newest" }
area = { type = "decimal", unit = "m^2", prefer = "newest" }
rate = { type = "decimal", places = 2, derive = "price / area", prefer = "newest" }
mixed = { type = "decimal", places = 2, derive = "price / area", across = true }
band = { type = "text", derive = "CASE WHEN mixed > 15 THEN 'high' ELSE 'low' END", across = true }
"""


def test_derivation_stays_within_one_record_unless_asked(town):
    rows = "id,lot,day,price,area\na,1,2020-01-01,100,10\nb,1,2021-01-01,200,\nc,2,2021-01-01,5,0\n"
    town.roll(
        rows, SALES, 'price = "price"\narea = "area"', 'entity = "lot"\neffective = "day"\ncombine = true'
    ).build()
    assert town.column("rate") == {"1": "10.00", "2": None}
    assert {item.match.key for item in town.why("1", "rate").inputs} == {"a"}
    assert (town.column("mixed")["1"], town.column("band")["1"]) == ("20.00", "high")
    assert [(item.field, item.reason) for item in town.quarantine().items] == [
        ("rate", "division by zero"),
        ("mixed", "division by zero"),
    ]
    earlier, token = town.why("1", "band", as_of="2020-06-01"), town.tokens("band")["1"]
    assert (earlier.value, town.why(earlier.token).status, town.why(token).status) == ("low", "ended", "preferred")
    assert town.replay(token).ok


@pytest.mark.parametrize(
    ("a", "b", "derived", "outcome"),
    [
        ("EUR", "USD", 'derive = "a - b"', "subtracts or compares EUR and USD"),
        ("EUR", "USD", 'derive = "greatest(a, b)"', "subtracts or compares EUR and USD"),
        ("EUR", "USD", 'derive = "a - b * 1.2"', "subtracts or compares EUR and USD"),
        ("m", "ft", 'derive = "a + b / 2"', "subtracts or compares m and ft"),
        ("m", "ft", 'derive = "if(a > 0, a, b)"', "subtracts or compares m and ft"),
        ("m", "ft", 'derive = "a % b"', "subtracts or compares m and ft"),
        ("ft", "ft", 'derive = "sqrt(a * a)", unit = "m"', 3.048),
        ("ft", "ft", 'derive = "pow(a, 2)", unit = "m^2"', 9.290304),
        ("USD", None, 'derive = "a / b", unit = "USD/m^2"', "USD / a plain number, which is not USD/m"),
        ("ft", "ft", 'derive = "a * b * 0.0929", unit = "m^2"', "times a constant"),
        ("ft", "ft", 'derive = "a * b", unit = "m^2"', 1.8580608),
        ("USD", None, 'derive = "a / b", unit = "USD"', 5),
    ],
)
def test_derivations_respect_units(town, a, b, derived, outcome):
    units = {name: f', unit = "{unit}"' if unit else "" for name, unit in (("a", a), ("b", b))} | {"c": f", {derived}"}
    fields = "\n".join(f'{name} = {{ type = "decimal"{rest} }}' for name, rest in units.items())
    town.roll("id,a,b\n1,10,2\n", fields, 'a = "a"\nb = "b"')
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            town.build()
    else:
        town.build()
        assert town.column("c") == {"1": str(outcome)}


def test_a_null_number_is_blank_however_many_zeros_follow_it(town):
    assert values(town, '"decimal"', ["0", "0.0", "0.00", "0.5"], 'null = ["0"]') == [None, None, None, "0.5"]
