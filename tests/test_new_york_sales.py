"""Real data: Manhattan's sales, joined to lots and districts, beside the same figures worked out in plain Python."""

import csv
import re
import zipfile
from collections import Counter, defaultdict
from datetime import date, timedelta
from decimal import Decimal
from statistics import median
from xml.etree import ElementTree

from lots import SALES

PROJECT = """
kind = "parcel"

[fields]
zone = { type = "text", refers = "district" }
sales = { type = "integer", over = "sale.parcel", derive = "count(*)" }
last_price = { type = "decimal", over = "sale.parcel", derive = "arg_max(price, sold) FILTER (price > 0)" }

[kinds.district.fields]
type = "text"
sales = { type = "integer", over = "sale.zone", derive = "count(*)" }
median_price = { type = "decimal", over = "sale.zone", derive = "median(price) FILTER (price > 0)" }

[sources.rezoned]
releases = { 2019-02-01 = 'NYC/zoning_changes_2019.csv' }
jurisdiction = "nyc"
key = "bbl"
fields.zone = "zoningdistrict1"

[sources.pluto]
releases = { 2015-06-01 = 'NYC/pluto_15v1.csv' }
jurisdiction = "nyc"
key = "bbl"
fields.zone = "zonedist1"

[sources.districts]
kind = "district"
releases = { 2023-01-01 = 'NYC/districts_2023.csv' }
jurisdiction = "nyc"
key = "zonedist"
fields.type = "zoningdistricttype"

[sources.sales]
kind = "sale"
releases = { 2023-04-01 = 'NYC/sales_2023.xlsx', 2024-03-12 = 'NYC/sales_2024.xlsx' }
jurisdiction = "nyc"
mode = "updates"
key = { columns = ["BOROUGH", "BLOCK", "LOT", "SALE DATE", "SALE PRICE"], repeats = true }
fields.parcel = { sql = "BOROUGH || lpad(BLOCK, 5, '0') || lpad(LOT, 4, '0')" }
fields.price = "SALE PRICE"
fields.sold = "SALE DATE"
"""
CELL = re.compile(r'<c r="([AEFTU])\d+"(?: s="\d+")?( t="s")?><v>(.*?)</v>')


def sales_in(workbook):
    """Each sale's lot, day and price, read without any library that Muniment reads with."""
    with zipfile.ZipFile(workbook) as parts:
        words = ["".join(word.itertext()) for word in ElementTree.fromstring(parts.read("xl/sharedStrings.xml"))]
        sheet = parts.read("xl/worksheets/sheet1.xml").decode()
    for row in sheet.split("<row "):
        cells = {column: words[int(text)] if is_word else text for column, is_word, text in CELL.findall(row)}
        if cells.get("A", "").isdigit():
            lot = f"{cells['A']}{cells['E']:0>5}{cells['F']:0>4}"
            yield lot, date(1899, 12, 30) + timedelta(int(cells["U"])), Decimal(cells["T"])


def column_by_key(path, key, column):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return {row[key].strip().partition(".0")[0]: row[column].strip() or None for row in csv.DictReader(file)}


def rows(town, query):
    return [tuple(row.values()) for row in town.sql(query).to_pylist()]


def test_sales_last_prices_and_medians_equal_plain_pythons_and_follow_a_correction(town, shared, tmp_path):
    nyc = shared / "data/nyc"
    town.write("muniment.toml", PROJECT.replace("NYC", nyc.as_posix()) + SALES)
    town.build()

    # A sale that both releases list counts once. Two alike in one release count twice.
    sales = Counter(sales_in(nyc / "sales_2023.xlsx")) | Counter(sales_in(nyc / "sales_2024.xlsx"))
    zones = column_by_key(nyc / "pluto_15v1.csv", "bbl", "zonedist1")
    for lot, zone in column_by_key(nyc / "zoning_changes_2019.csv", "bbl", "zoningdistrict1").items():
        zones[lot] = zone or zones.get(lot)
    of_lot, of_zone = defaultdict(list), defaultdict(list)
    for lot, day, price in sales.elements():
        of_lot[lot].append((day, price))
        of_zone[zones.get(lot)].append(price)

    found = rows(town, "SELECT entity, parcel, sold, price, zone FROM sale")
    assert Counter(row[1:] for row in found) == {(*sale, zones.get(sale[0])): n for sale, n in sales.items()}
    assert len(found) == 35_138

    ids = {row[1:4]: row[0] for row in sorted(found, reverse=True)}  # a tie falls to the id that sorts first

    def last_price(lot):
        paid = [(-day.toordinal(), ids[lot, day, price], price) for day, price in of_lot[lot] if price > 0]
        return min(paid)[2] if paid else None

    def median_of(prices):
        paid = [price for price in prices if price > 0]
        return median(paid) if paid else None

    lots = [(lot, zones[lot], len(of_lot[lot]), last_price(lot)) for lot in sorted(zones)]
    assert sorted(rows(town, "SELECT entity, zone, sales, last_price FROM parcel")) == lots
    names = sorted(column_by_key(nyc / "districts_2023.csv", "zonedist", "zonedist").keys() - {""})
    districts = [(name, len(of_zone[name]), median_of(of_zone[name])) for name in names]
    assert sorted(rows(town, "SELECT entity, sales, median_price FROM district")) == districts
    assert (len(lots), sum(lot[2] for lot in lots), sum(district[1] > 0 for district in districts)) == (1_744, 230, 8)

    largest = town.why("R8", "median_price")
    assert (len(largest.over.members), Decimal(largest.value)) == (len(of_zone["R8"]), median_of(of_zone["R8"]))

    # Say that one price has a zero too many.
    delivered = town.why("C6-2A", "median_price")
    town.of_kind("district").export(tmp_path / "districts.csv", recipient="bank")
    [wrong] = [row[0] for row in found if row[3:] == (5_400_000, "C6-2A")]
    town.correct(wrong, "price", "540000", reason="The deed says 540,000")
    repaired = median_of(Decimal(540_000) if price == 5_400_000 else price for price in of_zone["C6-2A"])
    assert (delivered.value, town.why("C6-2A", "median_price").value, repaired) == ("5700000", "3712500", 3_712_500)
    assert [(one.field, one.before.value, one.after.value, one.causes) for one in town.diff().changes] == [
        ("last_price", "5400000", "540000", ["decision"]),
        ("median_price", "5700000", "3712500", ["decision"]),
        ("price", "5400000", "540000", ["decision"]),
    ]
    [delivery] = town.deliveries().deliveries
    assert (delivery.recipient, delivery.repaired) == ("bank", 1)
    assert [(one.entity, one.was, one.now) for one in delivery.samples] == [("nyc/C6-2A", "5700000", "3712500")]
    assert town.why(delivered.token).ended.reason == "decision"
