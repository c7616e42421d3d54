"""Sales without an id, rows with several slots, and one file that feeds several kinds."""

import hashlib
import shlex
from datetime import date, timedelta

import pytest
from bundles import both_pass, outsider
from conftest import Town
from standin import Layer

from muniment import InputError, MunimentError
from muniment.explain.excerpt import excerpt_of

FIELDS = """
kind = "parcel"
[fields]
zone = "text"
[kinds.sale.fields]
parcel = { type = "text", refers = "parcel" }
price = "integer"
sold = "date"
note = "text"
"""
WINDOW = """
[sources.sales]
kind = "sale"
jurisdiction = "j"
releases = { 2024-01-01 = "a.csv" }
mode = "updates"
key = []
fields = { parcel = "lot", price = "price", sold = "day" }
"""
NAMED = 'key = { columns = ["lot", "day", "price"], repeats = true }'
SLOTS = """
[sources.roll]
jurisdiction = "j"
releases = { 2024-01-01 = "a.csv" }
key = "LOT"
fields.zone = "ZONE"

[sources.sales]
kind = "sale"
jurisdiction = "j"
releases = { 2024-01-01 = "a.csv" }
mode = "updates"
slots = [1, 2]
key = []
fields.parcel = "LOT"
fields.price = { from = "PRICE_{slot}", null = 0 }
fields.sold = "DATE_{slot}"
"""
HEADER = "LOT,ZONE,PRICE_1,DATE_1,PRICE_2,DATE_2,CLERK\n"
ROLL = HEADER + "1,R1,200,2020-01-02,100,2010-01-02,x\n2,R1,$0.00,,0,,x\n3,C1,,,300,2015-01-02,x\n"
NEXT_ROLL = HEADER + "1,R1,400,2024-06-02,200,2020-01-02,y\n2,R1,0,,0,,y\n3,C1,,,300,2015-01-02,y\n"


def sales(town):
    """Each sale's parcel and price, in order."""
    rows = town.of_kind("sale").sql_rows("SELECT parcel, price FROM entities").rows
    return sorted((row["parcel"], int(row["price"])) for row in rows)


def tokens(town):
    """By id, the tokens of each sale."""
    rows = town.of_kind("sale").sql_rows("SELECT entity, parcel_token, price_token, sold_token FROM entities").rows
    return {row.pop("entity"): row for row in rows}


def token_of(town, price):
    [row] = town.of_kind("sale").sql_rows(f"SELECT price_token FROM entities WHERE price = {price}").rows
    return row["price_token"]


def release(town, content):
    town.write("b.csv", content)
    town.edit('"a.csv" }', '"a.csv", 2025-01-01 = "b.csv" }')
    return town.build()


@pytest.fixture
def window(town):
    town.write("muniment.toml", FIELDS + WINDOW)
    town.write("a.csv", "lot,price,day,class\n1,5,2023-01-02,A\n2,7,2023-09-02,A\n2,7,2023-09-02,B\n,,,footnote\n")
    return town


@pytest.fixture
def roll(town):
    town.write("muniment.toml", FIELDS + SLOTS)
    town.write("a.csv", ROLL)
    return town


def test_overlapping_releases_give_each_sale_once(window):
    window.build()
    before = tokens(window)
    assert [item.reason for item in window.of_kind("sale").quarantine().items] == [
        "the columns that identify it are all blank"
    ]
    release(window, "lot,price,day,class\n3,9,2024-02-02,C\n2,7,2023-09-02,C\n2,7,2023-09-02,C\n")
    assert sales(window) == [("1", 5), ("2", 7), ("2", 7), ("3", 9)]
    assert before.items() < tokens(window).items()


def test_new_yorks_rolling_sales_overlap(town, shared):
    old, new = (shared / f"data/nyc/sales_{year}.xlsx" for year in (2023, 2024))
    town.write("muniment.toml", FIELDS + WINDOW)
    town.edit('"a.csv"', f"'{old}', 2025-01-01 = '{new}'")
    town.edit('"lot", price = "price", sold = "day"', '"LOT", note = "BLOCK", price = "SALE PRICE", sold = "SALE DATE"')
    assert town.build().sources["sales"].records == 19_929 + 16_784 - 1_575


def test_ids_outlast_a_named_key_a_further_column_and_a_new_name(window):
    window.build()
    before = tokens(window)
    window.edit("key = []", NAMED.replace('"lot"', '["pin", "lot"]'))
    window.edit('parcel = "lot"', 'note = "class", parcel = ["pin", "lot"]')
    release(window, "pin,price,day,class\n1,5.0,2023-01-02,Z\n")
    assert tokens(window).keys() == before.keys()
    assert sorted(window.of_kind("sale").sql_rows("FROM entities").rows, key=lambda row: row["note"])[-1]["note"] == "Z"


@pytest.mark.parametrize("mode", ["updates", "snapshot"])
def test_a_sale_that_is_spelled_otherwise_stays_one_sale(window, mode):
    window.edit('"updates"', f'"{mode}"')
    window.edit("key = []", NAMED)
    if mode == "snapshot":  # and no field says what these columns are
        window.edit('parcel = "lot"', """parcel = { sql = "ltrim(lot, '0')" }""")
        window.edit(', sold = "day"', "")
    window.build()
    before = tokens(window).keys()
    release(window, "lot,price,day\n2,$7,9/2/2023\n2,7.00,9/2/2023\n1,$5,1/2/2023\n1,$5,1/20/2023\n")
    assert sales(window) == [("1", 5), ("1", 5), ("2", 7), ("2", 7)]
    assert before < tokens(window).keys()
    if mode == "snapshot":
        window.write("c.csv", "lot,price,day\n02,7,2023-09-02\n02,7,2023-09-02\n01,5,2023-01-02\n")
        window.add("c.csv", name="sales", published="2025-06-01")
        assert tokens(window).keys() == before
        return
    token = tokens(window)[min(before)]["price_token"]
    assert window.why(token).raw["price"] in ("$5", "$7", "7.00")
    assert window.replay(token).result == "reproduced"
    window.cli("replay", "--all")
    both_pass(window, token, "--whole-files")


def test_a_repaired_rule_joins_the_sales_that_it_misread_and_renames_no_others(window):
    window.edit('sold = "day"', 'sold = { from = "day", format = "%Y-%m-%d" }')
    window.build()
    before = tokens(window).keys()
    release(window, "lot,price,day\n1,5,2 Jan 2023\n2,7,2023-09-02\n2,7,2023-09-02\n")
    window.edit(', format = "%Y-%m-%d"', "")
    window.build()
    assert tokens(window).keys() == before


def test_twins_keep_their_ids_and_corrections(window):
    def ids():
        return {row["note"]: row["entity"] for row in window.of_kind("sale").sql_rows("FROM entities").rows}

    def deeds(*books, clerk="x"):
        return "lot,price,day,agent,class,clerk\n" + "".join(f"1,5,2023-01-02,{-n},B{n},{clerk}\n" for n in books)

    window.edit("key = []", NAMED)
    window.edit('parcel = "lot"', 'note = "class", parcel = "lot"')
    window.write("a.csv", deeds(5, 6, 7, 8, 9))
    window.build()
    first = ids()
    assert sorted(first, key=first.get) != sorted(first)
    window.of_kind("sale").correct(first["B7"], "price", "6", reason="The deed says 6.")
    window.edit('note = "text"', 'note = "text"\nagent = "text"\nclerk = "text"')
    window.edit('note = "class"', 'agent = "agent", clerk = "clerk", note = "class"')
    release(window, deeds(9, 8, 7, 6, 5, 2, 1, clerk="y"))
    second = ids()
    assert first.items() < second.items()
    window.write("c.csv", deeds(8, 1))
    window.add("c.csv", name="sales", published="2025-06-01")
    assert ids() == second
    assert window.sql_rows("SELECT note FROM sale WHERE price = 6").rows == [{"note": "B7"}]

    # The same ids come of one build, from rows in another order.
    window.write("a.csv", deeds(8, 9, 5, 7, 6))
    window.write("b.csv", deeds(1, 2, 5, 6, 7, 8, 9, clerk="y"))
    other = Town(window.folder / "again")
    other.folder.mkdir()
    for name in ("muniment.toml", "a.csv", "b.csv", "c.csv"):
        other.write(name, (window.folder / name).read_text())
    other.build()
    assert {row["note"]: row["entity"] for row in other.sql_rows("FROM sale").rows} == second


def test_a_release_is_added_to_each_source_that_shares_the_file(roll):
    roll.edit('releases = { 2024-01-01 = "a.csv" }\nkey = "LOT"', 'path = "./a.csv"\nkey = "LOT"')
    roll.build()
    roll.write("b.csv", NEXT_ROLL.replace("3,C1", "3,C2"))
    with pytest.raises(InputError, match="sales shares the file"):
        roll.add("b.csv", name="roll")
    assert "also a release of roll" in roll.cli("add", "b.csv", "--name", "sales", "--published", "2025-01-01").stdout
    assert (len(sales(roll)), roll.why("3", "zone").value) == (4, "C2")


@pytest.fixture
def twins(window):
    """Two deeds of one lot, day and price, each with a correction. A row's number is mapped, as `add` would."""
    window.edit("key = []", NAMED)
    window.edit('note = "text"', 'note = "text"\nrow = "integer"')
    window.edit('parcel = "lot"', 'note = "class", row = "OBJECTID", parcel = "lot"')
    window.write("a.csv", deeds_of("B2", "B3"))
    window.build()
    for row in window.sql_rows("FROM sale").rows:
        window.of_kind("sale").correct(row["entity"], "price", f"10{row['note'][1]}", reason="The deed says so.")
    return window


def deeds_of(*books):
    return "OBJECTID,lot,price,day,class\n" + "".join(f"{n},1,5,2023-01-02,{one}\n" for n, one in enumerate(books, 1))


def prices(town):
    return [(row["note"], row["price"]) for row in town.sql_rows("SELECT note, price FROM sale ORDER BY 1").rows]


@pytest.mark.parametrize(("books", "new"), [(["B3", "B2"], []), (["B3"], []), (["B9", "B3"], [("B9", "5")])])
def test_a_twin_is_told_by_its_deed_and_not_by_its_row_number_or_by_being_left_over(twins, books, new):
    release(twins, deeds_of(*books))
    assert prices(twins) == [("B2", "102"), ("B3", "103"), *new]


def test_a_correction_lapses_and_does_not_move_when_twins_are_numbered_anew(twins):
    twins.write("early.csv", deeds_of("B0", "B1", "B2", "B3"))
    twins.add("early.csv", name="sales", published="2023-06-01")
    wrong = [book for book, price in prices(twins) if price not in ("5", f"10{book[1]}")]
    kept = [book for book, price in prices(twins) if price != "5"]
    assert not wrong and len(twins.review().lapsed) == 2 - len(kept) > 0


FIRST = "1,5000,2023-01-02,A\n2,7000,2023-03-14,B\n3,0,2023-05-20,C\n4,9000,2023-07-25,D\n"


@pytest.fixture
def dated(window):
    """As `add --kind sale` writes it."""
    window.edit("key = []", NAMED + '\neffective = "day"')
    window.edit('parcel = "lot"', 'note = "class", parcel = "lot"')
    window.write("a.csv", "lot,price,day,class\n" + FIRST)
    window.build()
    return window


def rows_of(town):
    rows = town.sql_rows("SELECT entity, parcel, price, sold, note FROM sale").rows
    return {row.pop("entity"): ",".join(map(str, row.values())) for row in rows}


def follow(town, advice):
    """Run each command that `review` gives after these words."""
    lines = [line for line in town.cli("review").stdout.splitlines() if advice in line]
    assert lines
    for line in lines:
        town.cli(*shlex.split(line.partition("muniment ")[2]))


def later(town, year, rows, header="lot,price,day,class", month=1):
    town.write(f"{year}-{month}.csv", "\n".join([header, *rows.split(), ""]))
    return town.add(f"{year}-{month}.csv", name="sales", published=f"{year}-{month:02}-01")


def test_a_sale_that_the_county_amends_stays_one_sale(dated):
    before = rows_of(dated)
    amended = "1,5500,2023-01-02,A\n2,7000,2022-03-14,B\n3,0,2023-05-20,C\n44,9000,2023-07-25,D\n"
    built = release(dated, "lot,price,day,class\n" + "".join(reversed(amended.splitlines(True))))
    after = rows_of(dated)
    assert {before[id_]: row for id_, row in after.items()} == dict(zip(FIRST.split(), amended.split(), strict=True))
    assert not built.warnings and dated.status().ok
    assert "5000 → 5500" in dated.cli("diff").stdout
    assert dated.why(min(after, key=after.get), "price").value == "5500"
    assert dated.why(next(id_ for id_, row in after.items() if row.endswith("B")), "sold").value == "2022-03-14"
    dated.cli("replay", "--all")


@pytest.mark.parametrize(
    ("listed", "ended", "doubts"),
    [
        # A second deed of that day, beside the first.
        (FIRST + "2,1,2023-03-14,E", [], 0),
        # The window has moved on, and lots 1 and 3 have been sold again for as much.
        ("2,7000,2023-03-14,B 3,0,2023-05-20,C 4,9000,2023-07-25,D 1,5000,2024-01-02,E 3,0,2023-08-01,F", [], 0),
        # The next year's file.
        ("4,9000,2023-08-01,E 3,0,2024-05-20,F", [], 0),
        # A roll of last sales.
        ("1,6000,2023-10-02,E 2,8000,2023-11-14,F 3,0,2023-12-20,G 4,9000,2023-07-25,D", [], 0),
        # Of two new rows, the one that is most like it is the amended sale.
        (FIRST.replace("2,7000,2023-03-14,B", "2,1,2023-03-14,E 2,7500,2023-03-14,B"), ["2,7000,2023-03-14,B"], 0),
        # One lot's resale does not make it a roll of last sales.
        (
            FIRST.replace("7000", "7500").replace("05-20", "05-21") + "1,1,2023-09-09,E 2,1,2023-09-09,F",
            ["2,7000,2023-03-14,B", "3,0,2023-05-20,C"],
            0,
        ),
        # Files of changes alone.
        ("3,0,2023-05-21,C", [], 1),
        ("2,7500,2023-03-14,B", [], 1),
        ("2,7000,2023-03-15,B 5,100,2023-01-01,E", [], 1),
        # It may have been sold again for as much, a year later.
        (FIRST.replace("7000,2023", "7000,2024"), [], 1),
        # Both its price and its day differ.
        (FIRST.replace("7000,2023-03-14", "7500,2023-03-15"), [], 1),
    ],
)
def test_only_a_release_that_covers_its_day_amends_a_sale(dated, listed, ended, doubts):
    before = rows_of(dated)
    release(dated, "\n".join(["lot,price,day,class", *listed.split(), ""]))
    after = rows_of(dated)
    assert sorted(after.values()) == sorted({*FIRST.split(), *listed.split()} - {*ended})
    assert all(after[id_][-1] == row[-1] for id_, row in before.items())
    assert len(dated.review().doubts) == doubts


@pytest.mark.parametrize(("answer", "prices_of_2"), [("one", [7000]), ("two", [7000, 7000]), ("both", [7000, 7000])])
def test_a_sale_in_doubt_waits_for_a_person(dated, answer, prices_of_2):
    [warning] = release(dated, "lot,price,day,class\n2,7000,2023-03-13,B\n").warnings
    assert "counted twice" in warning
    assert (dated.status().ok, dated.status().doubts) == (False, 1)
    if answer == "both":
        dated.write("c.csv", "lot,price,day,class\n2,7000,2023-03-13,B\n" + FIRST)
        dated.add("c.csv", name="sales", published="2025-06-01")
    else:
        follow(dated, f"If they are {answer}")
    assert dated.status().ok
    assert [price for lot, price in sales(dated) if lot == "2"] == prices_of_2
    assert "2,7000,2023-03-13,B" in rows_of(dated).values()


def test_a_sale_amended_twice_is_merged_in_turn_and_doubted_if_both_forms_are_listed(dated):
    later(dated, 2025, "2,7100,2023-03-14,B")
    later(dated, 2026, "2,7200,2023-03-14,B")
    few = dated.review(limit=1)
    assert (len(few.doubts), few.doubt_count) == (1, 2)
    follow(dated, "If they are one")
    assert ([price for lot, price in sales(dated) if lot == "2"], dated.status().ok) == ([7200], True)
    dated.write("both.csv", "lot,price,day,class\n2,7200,2023-03-14,B\n" + FIRST)
    dated.add("both.csv", name="sales", published="2026-06-01")
    assert dated.status().doubts == 1
    follow(dated, "If they are two")
    assert [price for lot, price in sales(dated) if lot == "2"] == [7000, 7200]


@pytest.mark.parametrize(
    ("listed", "price"), [("2,7000,2023-03-14,B", 7000), (FIRST.replace("7000,2023-03-14", "7200,2023-03-14"), 7200)]
)
def test_after_a_merge_the_countys_later_word_leads(dated, listed, price):
    later(dated, 2025, "2,7100,2023-03-14,B")
    follow(dated, "If they are one")
    later(dated, 2026, listed)
    [sale] = [id_ for id_, row in rows_of(dated).items() if row.endswith("B")]
    assert (dict(sales(dated))["2"], dated.why(sale, "price").value, dated.status().ok) == (price, str(price), True)
    assert f"7100 → {price}" in dated.cli("diff").stdout
    both_pass(dated, dated.why(sale, "price").token)


@pytest.mark.parametrize(("advice", "lots"), [("If it was deleted", "134"), ("If it stands", "1234")])
def test_a_sale_that_a_covering_release_drops_is_in_doubt_once(dated, advice, lots):
    without = FIRST.replace("2,7000,2023-03-14,B\n", "")
    later(dated, 2025, without)
    assert (dated.status().doubts, len(sales(dated))) == (1, 4)
    follow(dated, advice)
    later(dated, 2026, without.replace("D", "E"))
    assert ("".join(lot for lot, _ in sales(dated)), dated.status().ok) == (lots, True)


def test_a_deleted_sale_is_missed_even_at_either_end_of_the_days_that_two_releases_share(window):
    def rows(days):
        return [f"{day},{day}000,2023-03-{day:02},A" for day in days]

    window.edit("key = []", NAMED)
    window.write("a.csv", "\n".join(["lot,price,day,class", *rows(range(1, 21)), ""]))
    window.build()
    later(window, 2025, " ".join(rows(day for day in range(11, 26) if day not in (13, 20))))
    assert sorted(doubt.cells["lot"] for doubt in window.review().doubts) == ["13", "20"]


DAILY = [f"{lot},{lot}000,{date(2023, 3, 1) + timedelta(lot)},A" for lot in range(100)]


@pytest.fixture
def daily(window):
    """Lot 50 was sold on 20 April."""
    window.edit("key = []", NAMED)
    window.write("a.csv", "\n".join(["lot,price,day,class", *DAILY, ""]))
    window.build()
    return window


@pytest.mark.parametrize(
    "listed",
    [
        [*DAILY[51:], "50,50000,2023-05-10,B"],  # the window starts the day after, and it is sold again for as much
        [DAILY[51], "10,50000,2023-04-20,B"],  # a file of changes lists a neighbour again
        [DAILY[49], DAILY[51], "50,50500,2023-04-20,B"],
    ],
)
def test_a_release_that_only_touches_a_sales_day_raises_a_doubt_and_replaces_nothing(daily, listed):
    later(daily, 2025, " ".join(listed))
    assert (len(sales(daily)), daily.status().doubts) == (101, 1)


@pytest.mark.parametrize("changed", ["999,5000,2023-04-20,B", "50,50500,2023-04-20,B"])
def test_a_sale_from_a_file_of_changes_is_missed_once_when_a_full_file_lacks_it(daily, changed):
    later(daily, 2025, changed)
    lot, others = changed.partition(",")[0], DAILY
    if lot == "50":
        follow(daily, "If they are one")
        others = DAILY[:50] + DAILY[51:]
    later(daily, 2026, " ".join(others))
    assert [doubt.cells["lot"] for doubt in daily.review().doubts] == [lot]
    follow(daily, "If it stands")
    later(daily, 2026, " ".join(others).replace("A", "C"), month=2)
    assert daily.status().ok


def test_one_resale_does_not_hide_a_deletion(daily):
    later(daily, 2025, " ".join([*DAILY[:50], *DAILY[51:], "50,70000,2023-07-20,B"]))
    assert [doubt.cells["price"] for doubt in daily.review().doubts] == ["50000"]


def test_a_merged_sale_that_is_amended_back_and_then_again_is_one_doubt(daily):
    later(daily, 2025, "50,50000,2023-04-21,A")
    follow(daily, "If they are one")
    later(daily, 2026, DAILY[50])
    later(daily, 2026, "50,50500,2023-04-20,A", month=2)
    assert len(daily.review().doubts) == 1
    follow(daily, "If they are one")
    later(daily, 2026, "50,50700,2023-04-20,A", month=3)
    assert len(daily.review().doubts) == 1


@pytest.mark.parametrize(
    ("columns", "month"),
    [
        ("SaleDate", "%Y-%m"),
        ("SaleDate", "%m/%Y"),
        ("YrBuilt,MoSold,YrSold", "1950,%m,%Y"),
        ("Mo Sold,Yr Sold", "%bt.,%Y"),
        ("YrBuilt,YrSold", "1950,20%m"),
    ],
)
def test_sales_that_are_dated_by_month_are_amended_and_missed(town, columns, month):
    def rows(lots):
        return " ".join(f"P{lot},{lot}000,{date(2023, 1 + lot // 10, 1):{month}}" for lot in lots)

    header = f"PID,price,{columns}"
    town.write("a.csv", "\n".join([header, *rows(range(1, 60)).split(), ""]))
    town.add("a.csv", name="sales", kind="sale", published="2024-01-01")
    second = rows(lot for lot in range(1, 60) if lot not in (5, 25, 55)).replace("35,35000", "35,35500")
    later(town, 2025, second.replace("1950", "1951"), header)
    prices = dict(map(dict.values, town.sql_rows("SELECT pid[2:]::INT, price::INT FROM sale").rows))
    assert prices == {lot: lot * 1000 for lot in range(1, 60)} | {35: 35500}
    assert sorted(doubt.cells["PID"] for doubt in town.review().doubts) == ["P25", "P5", "P55"]


def test_a_small_towns_sales_are_not_missed_in_a_large_towns_file(daily):
    later(daily, 2025, " ".join(f"90{n},{n}500,{date(2023, 3, 5) + timedelta(n * 19)},B" for n in range(1, 5)))
    later(daily, 2026, " ".join(DAILY).replace("A", "C"))
    assert daily.status().ok


@pytest.mark.parametrize("changed", ["2,7500,2023-09-03,77-2", "22,7000,2023-03-14,77-2"])
def test_the_same_deed_in_a_file_of_changes_is_a_doubt(window, changed):
    window.edit("key = []", NAMED)
    window.edit('parcel = "lot"', 'note = "deed", parcel = "lot"')
    window.write("a.csv", "lot,price,day,deed\n" + "".join(f"{row[:-1]}77-{row[0]}\n" for row in FIRST.split()))
    window.build()
    later(window, 2025, changed, "lot,price,day,deed")
    assert [doubt.earlier_cells["lot"] for doubt in window.review().doubts] == ["2"]


def test_review_lists_as_many_doubts_as_are_asked_for(window):
    window.edit("key = []", NAMED)
    rows = " ".join(f"{lot},{lot}000,2023-03-14,A" for lot in range(1, 31))
    window.write("a.csv", "\n".join(["lot,price,day,class", *rows.split(), ""]))
    window.build()
    later(window, 2025, rows.replace("000,", "500,").split(" ", 1)[1] + " 99,1,2023-04-01,A")
    assert window.cli("review", "--limit", 25).stdout.count("IN DOUBT") == 25


@pytest.mark.parametrize(
    ("listed", "count", "doubts"),
    [
        ("2,7000,2023-03-14,77-9", 5, 1),
        ("2,7000,2023-03-14,77/002", 4, 0),
        ("1,5000,2023-01-02,77-1 2,7000,2023-03-14,77-9 3,0,2023-05-20,77-3", 4, 0),
    ],
)
def test_another_deed_number_in_a_file_of_changes_is_a_doubt(window, listed, count, doubts):
    window.edit("key = []", NAMED)
    window.edit('parcel = "lot"', 'note = "deed", parcel = "lot"')
    window.write("a.csv", "lot,price,day,deed\n" + "".join(f"{row[:-1]}77-{row[0]}\n" for row in FIRST.split()))
    window.build()
    later(window, 2025, listed, "lot,price,day,deed")
    assert (len(sales(window)), window.status().doubts) == (count, doubts)


@pytest.mark.parametrize(
    ("days", "count", "doubts"),
    [
        ("02-Jan-23 14-Mar-23 20-May-23", 3, 0),
        ("01/02/23 03/14/23 05/20/23", 3, 0),
        ("20230102T000000 20230314T000000 20230520T000000", 3, 0),
        ("winter spring summer", 4, 1),
    ],
)
def test_an_amendment_is_noticed_though_no_field_reads_the_day(window, days, count, doubts):
    window.edit("key = []", NAMED)
    window.edit('sold = "day"', 'note = "day"')
    rows = " ".join(f"{lot},{lot}000,{day}" for lot, day in enumerate(days.split(), 1))
    window.write("a.csv", "\n".join(["lot,price,day", *rows.split(), ""]))
    window.build()
    later(window, 2025, rows.replace(",2000,", ",2500,"), "lot,price,day")
    assert (len(sales(window)), window.status().doubts) == (count, doubts)


def test_a_deed_with_an_id_can_be_dated_earlier_but_is_held_if_its_price_changes_too(dated):
    dated.edit(NAMED, 'key = "class"')
    [held] = release(dated, "lot,price,day,class\n2,7500,2023-03-13,B\n3,1,2023-05-20,C\n").held
    assert "both sold and price change for 1 key, such as B" in held.reasons[0]
    dated.accept("sales", reason="The deed was recorded anew.")
    assert rows_of(dated)["B"] == "2,7500,2023-03-13,B"
    assert dated.why("B", "sold").value == "2023-03-13"


def test_a_price_is_amended_in_a_slot_and_a_sale_that_left_the_last_stays(roll):
    roll.write("a.csv", HEADER + "1,R1,500,2020-01-02,500,2010-01-02,x\n3,C1,700,2021-01-02,300,2005-01-02,x\n")
    roll.build()
    release(roll, HEADER + "1,R1,500,2020-09-02,500,2020-01-02,x\n3,C1,750,2021-01-02,300,2005-01-02,x\n")
    assert sales(roll) == [("1", 500), ("1", 500), ("1", 500), ("3", 300), ("3", 750)]
    assert roll.status().ok


@pytest.mark.parametrize(
    ("fields", "row"),
    [
        ('parcel = "lot"', '2,"$7,000.00",20230314'),
        ('parcel = "lot"', '2,7e3,"March 14, 2023 12:00 AM"'),
        ("""parcel = { sql = "replace(lot, 'no. ', '')" }""", "no. 2,7000,2023-03-14"),
        ("""parcel = "lot", price = { sql = "replace(price, ' net', '')" }""", "2,7000 net,14-Mar-2023"),
    ],
)
def test_a_respelling_doubles_no_sale_where_no_plain_rule_reads_the_column(window, fields, row):
    window.edit("key = []", NAMED)
    window.edit('parcel = "lot", price = "price", sold = "day"', fields)
    window.write("a.csv", "lot,price,day,class\n" + FIRST)
    assert release(window, f"lot,price,day,class\n{row},B\n").sources["sales"].records == 4
    assert not window.review().doubts


def test_a_row_of_units_or_a_footnote_is_no_sale(window):
    notes = ",$,,\n(number),USD,yyyy-mm-dd,\nSource: county assessor 2024,,,\n"
    footer = "Page 1 of 6,,,\n296 records,,,\nMedian,6000,,\nAverage,5250,,\n"
    more = "".join(f"{lot},{lot}00,2023-08-01,F\n" for lot in range(6, 10))
    window.write("a.csv", "lot,price,day,class\n" + notes + FIRST + "5,n/a,,E\n" + more + footer)
    window.build()
    assert [row["parcel"] for row in window.sql_rows("FROM sale ORDER BY parcel").rows] == list("123456789")
    assert sum("row of units" in item.reason for item in window.quarantine().items) == 5


def test_a_lapse_names_the_id_that_its_sale_has_now(dated):
    release(dated, "lot,price,day,class\n" + FIRST.replace("7000", "7500"))
    [old] = [id_ for id_, row in rows_of(dated).items() if row.endswith("B")]
    dated.of_kind("sale").correct(old, "price", "7600", reason="The deed says so.")
    dated.withdraw("a.csv", reason="It was a draft.")
    [new] = [id_ for id_, row in rows_of(dated).items() if row.endswith("B")]
    [lapse] = dated.review().lapsed
    assert new != old and lapse.why.endswith(f"is now j/{new}")


def test_a_published_sale_names_the_columns_of_its_own_slot(roll, db):
    roll.build()
    roll.of_kind("sale").publish(db.dsn, "sale")
    [(sale, raw)] = db("SELECT entity, raw_source FROM sale WHERE price = 300")
    assert raw == {"LOT": "3", "PRICE_2": "300", "DATE_2": "2015-01-02"}
    mapped = db("SELECT source_attr FROM source_field_map WHERE our_field = 'price' ORDER BY 1")
    assert mapped == [("PRICE_1",), ("PRICE_2",)]
    assert db("SELECT source_attr, raw_value FROM muniment_why('sale', %s, 'price')", sale) == [("PRICE_2", "300")]
    cells = db("SELECT source_attr, raw_value FROM sale_provenance WHERE our_field = 'price' ORDER BY 2")
    assert cells == [("PRICE_2", "100"), ("PRICE_1", "200"), ("PRICE_2", "300")]
    listed = roll.sql_rows("SELECT attributes FROM field_map WHERE field = 'price'").rows
    assert listed == [{"attributes": ["PRICE_1", "PRICE_2"]}]


def test_a_row_of_totals_is_no_sale(window):
    window.build()
    release(window, "lot,price,day,class\n1,5,2023-01-02,Total\nTotal,5,,\n")
    assert len(sales(window)) == 3
    assert "a row of totals, not a record" in [item.reason for item in window.quarantine().items]


def test_updates_that_lack_an_identifying_column_cannot_double_the_sales(window):
    window.build()
    [held] = release(window, "lot,amount,day\n1,5,2023-01-02\n").held
    assert 'no column "price"' in held.reasons[0]
    assert len(sales(window)) == 3


def test_a_sale_keeps_its_tokens_as_it_moves_through_the_slots(roll):
    built = roll.build()
    assert sales(roll) == [("1", 100), ("1", 200), ("3", 300)]
    assert built.sources["sales"].quarantined == built.sources["sales"].filtered == 0
    assert [source.unmapped_columns for source in built.sources.values()] == [["CLERK"], ["CLERK"]]
    assert [(row.unmapped, row.missing) for row in roll.sources(check=True).sources] == [(["CLERK"], [])] * 2
    before = tokens(roll)
    roll.write("b.csv", NEXT_ROLL)
    built = roll.add("b.csv", name="roll", published="2025-01-01")
    assert (built.also_added_to, built.sources["sales"].captures) == (["sales"], 2)
    assert sales(roll) == [("1", 100), ("1", 200), ("1", 400), ("3", 300)]
    assert before.items() < tokens(roll).items()

    moved, second = roll.why(token_of(roll, 200)), roll.why(token_of(roll, 300))
    assert (moved.locator, moved.raw) == ({"line": 2, "slot": 1}, {"PRICE_1": "200"})
    assert (second.locator, second.raw) == ({"line": 4, "slot": 2}, {"PRICE_2": "300"})
    lines = roll.of_kind("sale").sql_rows("SELECT line, raw FROM claims WHERE value = '300'").rows
    assert lines == [{"line": 4, "raw": {"PRICE_2": "300"}}]
    excerpt = excerpt_of(roll._workspace.view(), second)
    assert (excerpt.number, [cell.column for cell in excerpt.cells if cell.used]) == (4, ["PRICE_2"])
    counts = roll.json("diff", "sales#1", "sales#2")["counts"]
    assert (counts["added"], counts["absent"], counts["unchanged"]) == (1, 1, 2)
    assert roll.json("diff", "sales")["counts"] == counts
    assert "is another, unless it was plainly amended" in roll.cli("diff", "sales").stdout
    assert roll.verify().ok
    assert roll.replay(second.token).result == "reproduced"


def test_irregular_slots_with_a_key_a_date_and_a_filter(roll):
    roll.write(
        "a.csv", "LOT,ZONE,SALE,ON,PRIOR,DAY2\n1,R1,200,2020-01-02,1,2010-01-02\n2,R1,9,2021-01-02,n/a,2001-01-02\n3\n"
    )
    roll.edit("[1, 2]", '[{ amount = "SALE", day = "ON" }, { amount = "PRIOR", day = "DAY2" }]')
    roll.edit("key = []", """key = ["LOT", "{day}"]\neffective = "{day}"\nwhere = '''"{amount}" <> '1' '''""")
    roll.edit("PRICE_{slot}", "{amount}")
    roll.edit('"DATE_{slot}"', """{ sql = 'trim("{day}")' }""")
    assert roll.build().sources["sales"].filtered == 1
    assert sorted(tokens(roll)) == ["1:2020-01-02", "2:2001-01-02", "2:2021-01-02"]
    items = [item for item in roll.of_kind("sale").quarantine().items if item.source == "sales"]
    assert [(item.locator["line"], item.raw) for item in items] == [(4, {}), (3, {"PRIOR": "n/a"})]


def test_a_release_that_loses_a_slot_is_held_and_named_by_its_file(roll):
    roll.build()
    [held] = release(roll, "LOT,ZONE,PRICE_1,DATE_1\n1,R1,200,2020-01-02\n2,R1,,\n3,C1,,\n").held
    assert roll.build().held == [held]
    assert (held.source, sorted(held.reasons)) == (
        "sales",
        ['the mapped column "DATE_2" is gone', 'the mapped column "PRICE_2" is gone'],
    )
    roll.accept("b.csv", reason="The county dropped it.")
    assert roll.build().sources["sales"].captures == 2
    assert len(sales(roll)) == 3


def test_a_slot_that_no_column_fits_is_reported(roll):
    roll.edit("[1, 2]", "[1, 2, 4]")
    assert any('no column "DATE_4" or "PRICE_4"' in warning for warning in roll.build().warnings)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("key = []", 'key = "LOT"', "the same in every slot"),
        ("[1, 2]", '[1, "1"]', "a slot twice"),
        ("_{slot}", "_1", "no column's name has a placeholder"),
        ("key = []", 'key = { from = ["LOT", "DATE_{slot}"], repeats = true }', "`columns` and `repeats = true`"),
        ("[1, 2]", "[1, 3]", 'no column "DATE_3" for slot 2'),
    ],
)
def test_slots_that_cannot_be_meant_are_refused(roll, old, new, message):
    roll.write("a.csv", ROLL.replace("CLERK", "PRICE_3"))
    roll.edit(old, new)
    with pytest.raises(InputError, match=message):
        roll.build()


def test_one_file_of_two_kinds_is_withdrawn_and_purged_for_both(roll):
    roll.build()
    release(roll, NEXT_ROLL)
    assert (
        hashlib.sha256(ROLL.encode()).hexdigest()
        in roll.cli("evidence", "a.csv", "-o", roll.folder / "e", "--json").stdout
    )
    with pytest.raises(InputError, match="roll#1, sales#1"):
        roll.withdraw("a.csv", reason="Wrong.")
    roll.withdraw("roll#1", reason="Wrong.")
    with pytest.raises(MunimentError, match="sales#1 has not been withdrawn"):
        roll.purge("a.csv", reason="Wrong.")
    roll.withdraw("sales#1", reason="Wrong.")
    roll.cli("purge", "a.csv", "--reason", "Wrong.", "--yes")
    assert not [path for path in roll.files() if hashlib.sha256(ROLL.encode()).hexdigest()[2:] in path.name]
    assert sales(roll) == [("1", 200), ("1", 400), ("3", 300)]


def test_a_service_is_fetched_once_for_both_kinds(town, server):
    rows = [
        {"LOT": f"p{n}", "ZONE": "R1", "PRICE_1": n, "DATE_1": n * 86_400_000, "PRICE_2": 0, "DATE_2": None}
        for n in (1, 2, 3)
    ]
    rows[2] |= {"PRICE_2": 50, "DATE_2": 864_000_000}
    server.routes["FeatureServer/0"] = Layer(rows, cap=2, types={"DATE_1": "Date", "DATE_2": "Date"})
    service = f'arcgis = "{server.url}/rest/services/Roll/FeatureServer/0"\nrequests_per_second = 1000'
    town.write("muniment.toml", FIELDS + SLOTS.replace('releases = { 2024-01-01 = "a.csv" }', service))
    town.build()
    asked = [str(request.query) for request in server.pages()]
    assert len(asked) == len(set(asked)) > 1
    assert sales(town) == [("p1", 1), ("p2", 2), ("p3", 3), ("p3", 50)]
    answer = town.why(token_of(town, 50))
    assert (answer.locator, answer.raw) == ({"page": 2, "feature": 1, "slot": 2}, {"PRICE_2": "50"})
    assert (
        str(town.of_kind("sale").sql_rows("SELECT sold FROM entities WHERE price = 50").rows[0]["sold"]) == "1970-01-11"
    )
    assert town.replay(answer.token).result == "reproduced"


@pytest.mark.parametrize(("key", "claims"), [("[]", 18), ('"DATE_{slot}"', 12)])
def test_a_bundle_proves_a_record_of_a_slot(town, key, claims):
    fields = '[fields]\nparcel = "text"\nprice = "integer"\nsold = "date"\nbuyer = { type = "text", personal = true }\n'
    source = SLOTS[SLOTS.index("[sources.sales]") :].replace('kind = "sale"\n', "").replace("[]", key)
    town.write("muniment.toml", fields + source + 'fields.buyer = "BUYER_{slot}"\n')
    town.write(
        "a.csv",
        ROLL.replace("CLERK", "BUYER_2").replace(",x", ",Nobody,Zebedee").replace(",BUYER_2", ",BUYER_1,BUYER_2"),
    )
    town.build()
    [row] = town.sql_rows("SELECT price_token FROM entities WHERE price = 300").rows
    assert f"{claims} claims reproduced" in town.cli("replay", "--all").stdout
    _, folder, _ = both_pass(town, row["price_token"])
    assert not [path for path in folder.rglob("*") if path.is_file() and b"Zebedee" in path.read_bytes()]
    assert "Cells read again: 1" in outsider(folder, "--with", town.folder / "a.csv")
    assert town.json("verify", town.folder / "b.zip", "--with", town.folder / "a.csv")["ok"]

    town.edit(", personal = true", "")
    town.build()
    _, _, said = both_pass(town, row["price_token"], "--whole-files")
    assert "Cells read again: 1" in said
