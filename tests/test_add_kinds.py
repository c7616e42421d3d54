"""`add --kind`: the kind, its key, and the references that it finds by their values."""

import re
import tomllib

import pytest

from muniment import InputError

ROLL = "PIN,Zone,Rooms\n1,R1,2\n2,R1,3\n3,C1,1\n4,X9,2\n"
SALES = "Bedrooms,PARID,Sale Date,Price,Use\n1,1,2021-01-01,100,a\n2,2,2022-01-01,250,b\n3,99,2022-02-01,70,c\n"


@pytest.fixture
def roll(town):
    town.write("roll.csv", ROLL)
    town.add("roll.csv", kind="parcel")
    return town


def settings(town):
    return tomllib.loads((town.folder / "muniment.toml").read_text("utf-8-sig"))


def paste(town, screen):
    heading = re.search(r"under (\[\S+\])", screen)[1]
    lines = re.findall(r"^  (\w+ = \{.*)", screen, re.MULTILINE)
    text = (town.folder / "muniment.toml").read_text()
    town.write("muniment.toml", text.replace(heading, "\n".join([heading, *lines])))
    town.build()


def test_sales_refer_to_parcels_and_outlast_their_file(roll):
    roll.write("sales.csv", SALES)
    screen = roll.cli("add", "sales.csv", "--kind", "sale").stdout
    assert "sale.parid to parcel: 1 of 3 name nothing" in screen
    assert (settings(roll)["kind"], settings(roll)["sources"]["sales"]["effective"]) == ("parcel", "Sale Date")
    paste(roll, screen)
    # One sale again with another use, and a second sale of a parcel that was unique in the first file.
    roll.write("next.csv", "Bedrooms,PARID,Sale Date,Price,Use\n2,2,2022-01-01,250,z\n1,1,2023-01-01,300,a\n")
    roll.add("next.csv", name="sales", kind="sale")
    rows = roll.sql_rows("SELECT sale_count, last_price FROM entities ORDER BY entity").rows
    assert [list(row.values()) for row in rows] == [["2", "300"], ["1", "250"], ["0", None], ["0", None]]
    with pytest.raises(InputError, match="is of the kind sale"):
        roll.add("next.csv", name="sales", kind="parcel")


def test_a_reference_is_found_though_it_passed_through_a_float(roll):
    roll.write("sales.csv", SALES.replace(",1,", ",1.00,").replace(",2,", ",2.00,"))
    assert "sale.parid to parcel: 1 of 3 name nothing" in roll.cli("add", "sales.csv", "--kind", "sale").stdout


def test_a_second_source_joins_the_kinds_fields_whatever_it_calls_the_parcel(roll):
    roll.write("sales.csv", SALES)
    roll.write("deeds.csv", "Deed,APN,Price\nA7,3,900\nA8,3,950\n")
    roll.add("sales.csv", kind="sale")
    choices = roll.of_kind("sale").add("deeds.csv").choices
    assert [name for name, one in choices.fields.items() if one.joined] == ["parid", "price"]
    # A8 is amended, and A9 covers two parcels.
    roll.write("next.csv", "Deed,APN,Price\nA8,3,960\nA9,3,500\nA9,4,500\n")
    roll.add("next.csv", name="deeds")
    assert roll.status().ok
    rows = roll.sql_rows("SELECT deed, parid, price FROM sale WHERE deed NOT NULL ORDER BY ALL").rows
    assert [" ".join(row.values()) for row in rows] == ["A7 3 900", "A8 3 960", "A9 3 500", "A9 4 500"]


@pytest.mark.parametrize("column", ["id", "PIN"])
def test_sales_may_be_a_projects_first_source_and_their_parcels_id_is_no_key(town, column):
    town.write("sales.csv", f"{column},date,price\n71,20141013T000000,500\n72,20141209T000000,600\n")
    assert town.add("sales.csv", kind="sale").choices.effective == "date"
    town.write("next.csv", f"{column},date,price\n71,20150225T000000,900\n")
    town.add("next.csv", name="sales")
    rows = town.sql_rows("SELECT date, price FROM sale ORDER BY ALL").rows
    assert [" ".join(row.values()) for row in rows] == ["2014-10-13 500", "2014-12-09 600", "2015-02-25 900"]
    assert town.status().ok


def test_a_deed_that_comes_again_for_another_lot_is_in_doubt_and_as_another_sale_is_held(roll):
    roll.add(roll.write("deeds.csv", "Deed,APN,Price,Sold\nA7,3,900,2020-01-02\nA8,4,950,2020-03-04\n"), kind="sale")
    roll.add(roll.write("b.csv", "Deed,APN,Price,Sold\nA8,2,950,2020-03-04\n"), name="deeds")
    assert [(one.earlier_cells["APN"], one.cells["APN"]) for one in roll.review().doubts] == [("4", "2")]
    [held] = roll.add(roll.write("c.csv", "Deed,APN,Price,Sold\nA7,3,990,2024-01-05\n"), name="deeds").held
    assert "one sale may overwrite another" in held.reasons[0]


def test_a_dropped_deed_is_missed_though_its_day_is_left_as_text(roll):
    rows = ["Deed,APN,Price,Sold", "A7,2,900,9-Apr-13", "A8,3,950,19-Apr-13", "A9,4,990,29-Apr-13", ""]
    roll.add(roll.write("deeds.csv", "\n".join(rows)), kind="sale")
    roll.add(roll.write("b.csv", "\n".join(rows[:2] + rows[3:])), name="deeds")
    assert [doubt.cells["APN"] for doubt in roll.review().doubts] == ["3"]


def test_footnotes_change_no_choice_and_a_price_that_is_left_as_text_can_be_amended(town):
    rows = "id,date,price\n71,20141013T000000,500\n72,20141109T000000,2.15E+06\n73,20141209T000000,700\n"
    town.write("sales.csv", rows + "Source: the county's assessor,,\n")
    assert town.add("sales.csv", kind="sale").choices.effective == "date"
    town.add(town.write("next.csv", rows.replace(",700", ",750")), name="sales")
    assert list(town.column("price").values()).count("750") == 1
    assert (len(town.column("price")), town.status().ok) == (3, True)


def test_a_district_is_keyed_by_the_column_that_parcels_have_though_it_is_named_like_a_tax(town):
    town.add(town.write("roll.csv", "PIN,TaxDistrict\n1,URBAN\n2,URBAN\n3,RURAL\n"), kind="parcel")
    town.write("rates.csv", "TaxDistrict,Label\nURBAN,Town\nRURAL,Country\n")
    assert town.add("rates.csv", kind="district").choices.key == ["TaxDistrict"]


def test_districts_are_found_in_a_field_and_the_file_keeps_its_comments_and_line_ends(roll):
    path = roll.folder / "muniment.toml"
    before = "# Ours\n" + path.read_text().replace('zone = "text"', 'zone = "text" # as rolled')
    path.write_bytes(before.replace("\n", "\r\n").encode())
    roll.write("bylaw.csv", "Name,Code,Height\nHomes,R1,35\nShops,C1,50\nFarms,AG,20\n")
    screen = roll.cli("add", "bylaw.csv", "--kind", "district").stdout
    assert "parcel.zone to district: 1 of 4 name nothing" in screen
    written = path.read_bytes()
    assert (
        written.startswith(b"# Ours") and b"# as rolled" in written and written.count(b"\n") == written.count(b"\r\n")
    )
    assert "mode" not in settings(roll)["sources"]["bylaw"]
    paste(roll, screen)
    assert roll.why("3", "zone_height").value == "50"


@pytest.mark.parametrize("written", ["1{:05}{:04}", "1-{:03}-{}"])
def test_an_id_is_put_together_from_its_parts(town, written):
    lots = [(block, lot) for block in range(1, 13) for lot in range(1, 6)]
    town.write("roll.csv", "BBL\n" + "".join(written.format(*one) + "\n" for one in lots))
    town.add("roll.csv")
    rows = [f"1,{1 + (block + lot) % 4},{block},{lot},S{block}x{lot}\n" for block, lot in lots]
    town.write("sales.csv", "BOROUGH,TAX CLASS,BLOCK,LOT,SALE ID\n" + "".join(rows))
    [reference] = town.add("sales.csv", kind="sale").choices.references
    [row] = town.sql_rows(f"SELECT {reference.field} AS lot FROM sale WHERE sale_id = 'S11x2'").rows
    assert (reference.dangling, row["lot"]) == (0, written.format(11, 2))


def test_small_numbers_are_no_reference_and_slots_are_pointed_out(roll):
    roll.write("old.csv", "Storeys,PRICE_1,DATE_1,PRICE_2,DATE_2\n1,5,2020-01-01,6,2019-01-01\n2,7,2021-01-01,,\n")
    screen = roll.cli("add", "old.csv", "--kind", "sale").stdout
    assert "to nothing" in screen and "PRICE_{slot}, DATE_{slot}" in screen


def test_numbered_prices_are_prices_wherever_the_number_is(town):
    header = "PIN,ID1 Prior Sale Price,ID1 Prior Sale Date,ID2 Prior Sale Price,ID2 Prior Sale Date\n"
    town.write("roll.csv", header + "1,500,2020-01-01,60,2019-01-01\n2,70,2021-01-01,,\n")
    choices = town.add("roll.csv").choices
    assert choices.fields["id1_prior_sale_price"].type == "integer"
    assert choices.slots == ["ID{slot} Prior Sale Price", "ID{slot} Prior Sale Date"]


def test_tables_are_not_joined_by_their_row_numbers(town):
    town.write("roll.csv", "PIN,cartodb_id,record_id\n" + "".join(f"P{n},{n},{n}\n" for n in range(1, 9)))
    town.add("roll.csv", kind="parcel")
    town.write("hoods.csv", "cartodb_id,record_id,Name\n1,1,Hill\n2,2,Dale\n3,3,Ford\n")
    assert town.add("hoods.csv", kind="hood").choices.references == []


def test_sales_that_are_keyed_by_their_parcel_are_told_of_repeats(roll):
    roll.write("sales.csv", SALES)
    [said] = roll.add("sales.csv", kind="sale", key="PARID").suggestions
    assert 'key = { columns = ["PARID", …], repeats = true }' in said


@pytest.mark.parametrize(
    ("kind", "problem"), [("claims", "already a view"), ("a b", "small letters"), ("parcel", "as its main kind")]
)
def test_a_kind_that_cannot_be_meant_changes_nothing(town, kind, problem):
    town.write("roll.csv", ROLL)
    town.write("more.csv", "PIN,Built\n1,1900\n2,1950\n")
    town.add("roll.csv")
    before = settings(town)
    assert problem in town.cli("add", "more.csv", "--kind", kind, status=2).stderr
    assert settings(town) == before


def test_a_build_suggests_a_kind_once(town):
    rows = "".join(f"{number % 12},{number}\n" for number in range(30))
    town.write("sales.csv", "PIN,Price\n" + rows)
    assert "--kind sale" in town.cli("add", "sales.csv", "--key", "PIN").stdout
    town.write("sales.csv", "PIN,Price\n" + rows + "1,77\n")
    built = town.build()
    assert (built.sources["sales"].several_records, built.suggestions) == (12, [])


def test_new_yorks_sales_find_their_lots_in_three_columns(town, shared):
    town.add(shared / "data/nyc/pluto_15v1.csv", kind="parcel")
    [zone] = town.add(shared / "data/nyc/districts_2023.csv", kind="district").choices.references
    [lot] = town.add(shared / "data/nyc/sales_2023.xlsx", kind="sale").choices.references
    assert (zone.field, lot.sql) == ("zonedist1", "BOROUGH || lpad(BLOCK, 5, '0') || lpad(LOT, 4, '0')")


def test_a_price_that_cannot_join_the_one_with_a_unit_is_pointed_out(demo):
    demo.write("more.csv", "Lot,Parcel,Sold,Price\n01-011,a,2025-02-03,500000\n01-012,b,2025-02-04,400000\n")
    screen = demo.cli("add", "more.csv", "--kind", "sale", "--name", "more").stdout
    assert '"Price" is price_2, so whatever reads price leaves it out' in screen
    mapped = settings(demo)["sources"]["more"]["fields"]
    assert mapped == {"parcel": "Lot", "parcel_2": "Parcel", "sold": "Sold", "price_2": "Price"}


@pytest.mark.parametrize("header", ["Sale Date", "Note"])
def test_the_day_on_which_a_file_was_collected_is_not_the_day_of_its_sales(roll, header):
    rows = "1,spring,100,2023-05-02\n1,07/23/0987,250,2023-05-02\n2,fall,100,2023-05-02\n"
    roll.write("sales.csv", f"PARID,{header},Price,CollectedOn\n{rows}")
    choices = roll.add("sales.csv", kind="sale").choices
    assert (choices.key, choices.effective) == (["PARID", header, "Price"], None)
    assert "arg_max" not in str(choices)


def test_neither_a_count_of_the_rows_nor_a_date_that_all_share_identifies_a_sale(roll):
    rows = "".join(f"{n + 1},{n % 4 + 1},{n * 10 + 500},2024-05-02\n" for n in range(30))
    choices = roll.add(roll.write("sales.csv", f"ID,PARID,Price,FileDate\n{rows}"), kind="sale").choices
    assert (choices.key, choices.effective) == (["PARID", "Price"], None)
    assert "arg_max" not in str(choices)
