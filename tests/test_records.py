"""A row is true, and not only its cells: one record speaks for a source, at the right date."""

import random
import zipfile

import pytest
from conftest import Town
from samples import delimited

from muniment import InputError

FIELDS = """
[fields]
price = "integer"
sold = "date"
area = "integer"
"""
SALES = """
[sources.sales]
path = "sales.csv"
jurisdiction = "j"
key = "id"
entity = "lot"
effective = "sold"
fields = { price = "price", sold = "sold" }
"""
ROLL = """
[sources.roll]
path = "roll.csv"
jurisdiction = "j"
key = "lot"
fields = { price = "price", sold = "sold", area = "area" }
"""


def row(town, lot, *fields, **when):
    """From both resolvers, which must agree."""
    values = tuple(town.column(field, **when)[lot] for field in fields)
    assert tuple(town.why(lot, field, **when).value for field in fields) == values
    return values


@pytest.fixture
def deeds(town):
    town.write(
        "sales.csv", "id,lot,price,sold\na,1,260000,1989-05-01\nb,1,,2017-03-01\nc,2,5,2001-01-01\nd,2,7,2002-01-01\n"
    )
    town.write("roll.csv", "lot,price,sold,area\n1,250000,1990-01-01,100\n")
    town.write("muniment.toml", FIELDS + SALES)
    return town


def test_an_unpriced_deed_does_not_borrow_an_earlier_sales_price(deeds):
    assert "sales: 2 entities have several records" in deeds.cli("build").stdout
    assert row(deeds, "1", "price", "sold") == (None, "2017-03-01")
    assert row(deeds, "1", "price", "sold", as_of="2000-01-01") == ("260000", "1989-05-01")
    answer = deeds.why("1", "price")
    assert (answer.reason, answer.silent[0].locator) == ("blank", {"line": 3})
    [earlier] = answer.competing
    assert (earlier.value, earlier.other_record, deeds.why(earlier.token).status) == ("260000", True, "competing")
    assert "other records of sales" in deeds.cli("why", "1", "price", status=1).stdout


def test_an_earlier_sale_is_another_record_and_no_dispute(deeds):
    deeds.build()
    said = deeds.cli("why", "2", "price").stdout
    assert "other records" in said and "disagree" not in said + deeds.cli("show", "2").stdout
    assert (deeds.conflicts().count, deeds.json("conflicts", "price", "--other-records")["count"]) == (0, 1)
    for lot in "12":
        path = deeds.bundle(lot, file=deeds.folder / "b.zip").path
        report = zipfile.ZipFile(path).read("report.html").decode()
        assert "Other record" in report and "Disagrees" not in report and deeds.verify_bundle(path).ok


def test_two_live_offers_that_differ_are_a_conflict(town):
    offers = "id,lot,price\na,1,100\nb,1,120\nc,2,5\nd,2,5\n"
    town.roll(offers, 'price = "integer"', 'price = "price"', 'entity = "lot"').build()
    [conflict] = town.conflicts().conflicts
    assert (conflict.entity, conflict.winner.value, [rival.value for rival in conflict.losers]) == (
        "j/1",
        "100",
        ["120"],
    )


def test_the_next_source_gets_its_turn_and_with_keeps_a_pair_together(deeds):
    deeds.write("muniment.toml", FIELDS + SALES + ROLL)
    deeds.build()
    assert row(deeds, "1", "price", "sold") == ("250000", "2017-03-01")
    deeds.edit('sold = "date"', 'sold = { type = "date", with = "price" }')
    deeds.build()
    assert row(deeds, "1", "price", "sold") == ("250000", "1990-01-01")
    assert (deeds.diff().by_cause, deeds.why("1", "sold").selection.criterion) == ({"selection": 1}, "with")
    assert deeds.verify_bundle(deeds.bundle("1", file=deeds.folder / "b.zip").path).ok
    deeds.edit("1990-01-01", "", "roll.csv")
    deeds.edit('key = "lot"', 'key = "lot"\nguards = { blank_rise = 2 }')
    deeds.build()
    assert row(deeds, "1", "price", "sold") == ("250000", None)
    assert "it goes with price" in deeds.why("1", "sold").silent[0].detail


def test_a_field_goes_with_a_blank_even_where_an_entity_has_one_record(town):
    fields = 'price = "integer"\nsold = { type = "text", with = "price" }'
    town.roll("id,price,sold\n1,,x\n2,5,y\n", fields, 'price = "price"\nsold = "sold"').build()
    assert (row(town, "1", "sold"), row(town, "2", "sold"), town.tokens("sold")["1"]) == ((None,), ("y",), None)


@pytest.mark.parametrize(("prefer", "rate"), [("", None), (', prefer = "newest"', "2500")])
def test_a_derived_field_goes_with_the_first_field_that_it_names(deeds, prefer, rate):
    derived = f'rate = {{ type = "integer", derive = "price / area"{prefer} }}\n'
    deeds.edit("b,1,,", "b,1,9,", "sales.csv")
    deeds.write("muniment.toml", FIELDS + derived + SALES + ROLL)
    deeds.build()
    assert row(deeds, "1", "price", "area", "rate") == ("9", "100", rate)


def test_a_source_that_states_a_derived_field_outright_still_competes(deeds):
    derived = 'rate = { type = "integer", derive = "price / area" }\n'
    deeds.edit("b,1,,", "b,1,9,", "sales.csv")
    deeds.write("muniment.toml", FIELDS + derived + SALES + ROLL.replace('area = "area"', 'rate = "area"'))
    deeds.build()
    assert row(deeds, "1", "price", "rate") == ("9", "100")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ('a = { type = "text", with = "bb" }\nb = "text"', 'names "bb", which is no field'),
        ('a = { type = "text", with = "b", prefer = "newest" }\nb = "text"', "Move `prefer` to b"),
        ('a = { type = "text", with = "b" }\nb = { type = "text", with = "a" }', "go with each other"),
        ('a = { type = "text", with = "a" }', "go with each other"),
        ('a = { type = "text", with = "b" }\nb = { type = "text", derive = "a" }', "go with each other"),
        ('a = { type = "text", with = "b" }\nb = { type = "text", derive = "a", across = true }', "has no record"),
    ],
)
def test_a_with_that_cannot_be_meant_is_refused(town, fields, message):
    with pytest.raises(InputError, match=message):
        town.roll("id,a\n1,x\n", fields, 'a = "a"').build()


def test_combine_lets_rows_that_each_state_some_fields_make_one_row(town):
    town.roll("id,a,b\n1,x,\n1,,y\n", 'a = "text"\nb = "text"', 'a = "a"\nb = "b"').build()
    assert row(town, "1", "a", "b") == ("x", None)
    town.edit('key = "id"', 'key = "id"\ncombine = true')
    town.build()
    assert (row(town, "1", "a", "b"), town.diff().by_cause) == (("x", "y"), {"selection": 1})


@pytest.mark.parametrize(("combine", "expected"), [(None, ("x", None)), (True, ("x", "y"))])
def test_a_workers_records_speak_as_any_others_do(town, combine, expected):
    with town.run() as run:
        page = run.source("w", jurisdiction="j", fields={"a": "A", "b": "B"}, combine=combine).capture(b"page")
        page.record("1", {"A": "x"}, line=1).stamp("a", "x")
        page.record("1", {"B": "y"}, line=2).stamp("b", "y")
    assert row(town, "1", "a", "b") == expected


@pytest.mark.parametrize("seed", range(4))
def test_the_values_that_a_source_gives_a_row_occur_together_in_one_of_its_records(tmp_path, seed):
    rng, names, town = random.Random(seed), ["x", "y", "z"], Town(tmp_path)
    settings = ['key = "e"', 'key = "k"\nentity = "e"\neffective = "d"', 'entity = "e"\nconfidence = "c"']
    prefers = ['"newest"', '"confidence"', '["c"]', "[]"]
    text = "[fields]\n" + "".join(
        f'{name} = {{ type = "integer", prefer = {rng.choice(prefers)} }}\n' for name in names
    )
    choices = ["pqr", "123456789", ["2020-01-01", "2021-01-01", ""], ["0.5", "1"], *[["1", "2", "10", "", "?"]] * 3]
    rows = {source: [list(map(rng.choice, choices)) for _ in range(30)] for source in "abc"}
    for source, setting in zip("abc", settings, strict=True):
        town.write(f"{source}.csv", delimited([["k", "e", "d", "c", *names], *rows[source]]))
        text += f'[sources.{source}]\npath = "{source}.csv"\njurisdiction = "j"\n{setting}\n'
        text += 'fields = { x = "x", y = "y", z = "z" }\n'
    town.write("muniment.toml", text)
    town.build()
    town.merge("1", "2", reason="one lot")
    together, alone = town.sql_rows("FROM entities").rows, {name: town.tokens(name) for name in names}
    for found in together:
        lots = ["1", "2"] if found["entity"] == "2" else [found["entity"]]
        answers = town.show(found["entity"]).fields
        for name in names:
            assert answers[name].token == found[f"{name}_token"] == alone[name][found["entity"]]
        for source in rows:
            given = {(name, answer.value) for name, answer in answers.items() if answer.source == source}
            records = [set(zip(names, record[4:], strict=True)) for record in rows[source] if record[1] in lots]
            assert not given or any(given <= record for record in records)


def released(town, settings, *releases):
    """A source `roll` with the field `zone`, and these dated releases."""
    town.roll("", settings=f"guards = {{ vanished = 1, blank_rise = 2 }}\n{settings}")
    for day, content in releases:
        town.write(f"{day}.csv", content)
    town.edit('path = "roll.csv"', "releases = { " + ", ".join(f'{day} = "{day}.csv"' for day, _ in releases) + " }")
    town.build()
    return town


def test_an_older_observation_in_a_later_file_goes_into_history(town):
    june, january = "id,zone,on\n1,June,2024-06-01\n", "id,zone,on\n1,January,2024-01-01\n"
    released(town, 'mode = "updates"\neffective = "on"', ("2024-06-05", june), ("2024-06-20", january))
    assert [row(town, "1", "zone", as_of=day) for day in ("2024-03-01", "2024-07-01")] == [("January",), ("June",)]
    spans = {span.value: span for span in town.history("1", "zone").history}
    assert (spans["January"].ended.date, spans["June"].ended, spans["June"].preferred) == ("2024-06-01", None, True)


def test_a_workers_older_observation_does_too_unless_it_is_a_repair(town):
    for page, zone, day in (
        (b"one", "June", "2024-06-01"),
        (b"two", "January", "2024-01-01"),
        (b"one", "May", "2024-05-01"),
    ):
        with town.run() as run:
            record = (
                run.source("w", jurisdiction="j", fields={"zone": "Z"})
                .capture(page)
                .record("1", {}, line=1, effective=day)
            )
            record.stamp("zone", zone)
        assert row(town, "1", "zone") == ("May" if zone == "May" else "June",)


@pytest.mark.parametrize("others", ["same", "changed"])
def test_the_past_does_not_depend_on_how_a_table_is_stored(town, others):
    first = "id,zone,on\nk,old,2019-01-01\nk,new,\n" + "".join(f"{n},same,\n" for n in range(9))
    released(town, 'effective = "on"', ("2020-01-01", first), ("2022-01-01", first.replace("same", others) + "z,z,\n"))
    days = ("2019-06-01", "2021-01-01", "2023-01-01")
    assert [row(town, "k", "zone", as_of=day) for day in days] == [("old",), ("new",), ("new",)]


def test_an_id_is_found_as_it_was_published(town):
    town.roll("id,part,zone\n7.00,1.0,R1\n8,2,R2\n").build()
    assert town.why("7.00", "zone").value == town.why("j/7.0", "zone").value == "R1"
    town.correct("7.00", "zone", "R3", reason="x")
    town.match("roll:8.0", "7.00", reason="x")
    town.unmatch("roll:8.0", "7.00", reason="x")
    town.edit('key = "id"', 'key = ["id", "part"]')
    town.build()
    assert town.why("7.00:1.0", "zone").entity == "j/7:1"
