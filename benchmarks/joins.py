"""Parcels, their sales and their districts: a build, a median and its token, beside the floor.

Usage: python benchmarks/joins.py [--rows N] [--rounds N]
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import roll
from run import FLOOR
from timing import Timer, apart

from muniment import Project

DISTRICTS, LATER_RUNS = 1000, 100
JOINED = """
zoning = { type = "text", required = true, refers = "district" }
max_height = { type = "decimal", unit = "m", derive = "zoning.max_height" }
sales = { type = "integer", over = "sale.parcel", derive = "count(*)" }
last_price = { type = "decimal", over = "sale.parcel", derive = "arg_max(price, sold) FILTER (price > 0)" }
"""
KINDS = """
[kinds.sale.fields]
parcel = { type = "text", refers = "parcel" }
zone = { type = "text", refers = "district", derive = "parcel.zoning" }
price = "decimal"
sold = "date"
deed_type = "text"

[kinds.district.fields]
max_height = { type = "decimal", unit = "ft" }
median_price = { type = "decimal", over = "sale.zone", derive = "median(price)" }

[sources.deeds]
kind = "sale"
path = 'FILES/sales.csv'
jurisdiction = "us-xx-example"
key = "deed"
fields = { parcel = "parcel", price = "price", sold = "sold", deed_type = "type" }

[sources.bylaw]
kind = "district"
path = 'FILES/standards.csv'
jurisdiction = "us-xx-example"
key = "zone"
fields.max_height = "feet"
"""
RATIOS = [
    ("floor, parcels", None),
    ("floor, both files", None),
    ("first build", "floor, both files"),
    ("why, a median", "floor, parcels"),
    ("why, its token", "floor, parcels"),
    ("why, its token after 100 more runs", "why, its token"),
    ("why, that token once a price is corrected, and 100 runs later", "why, its token"),
    ("why, a count of sales", "floor, parcels"),
    ("export of the districts", "floor, both files"),
]


def write(folder, rows):
    """The usual roll with 1,000 zones, and three sales for each parcel, in no order of parcel."""
    roll.write(folder / "usual.csv", rows)
    zone = f"'R' || (hash(parcel) % {DISTRICTS})"
    usual = f"read_csv('{folder}/usual.csv', all_varchar = true)"
    duckdb.sql(f"COPY (SELECT * REPLACE ({zone} AS zone) FROM {usual}) TO '{folder}/parcels.csv'")
    duckdb.sql(f"""COPY (SELECT printf('D%09d', i) AS deed,
        printf('%010d', (hash(i) % {rows})::BIGINT * 7 + 1000) AS parcel,
        (hash(i, 1) % 90000000 / 100)::DECIMAL(12, 2) AS price, DATE '2000-01-01' + (hash(i, 2) % 9000)::INT AS sold,
        ['warranty', 'quitclaim', 'trustee'][1 + (hash(i, 3) % 3)::INT] AS type, 'Clerk ' || hash(i, 4) % 40 AS recorder
        FROM range({3 * rows}) r(i)) TO '{folder}/sales.csv'""")
    duckdb.sql(
        f"COPY (SELECT 'R' || i AS zone, 20 + i % 80 AS feet FROM range({DISTRICTS}) r(i)) TO '{folder}/standards.csv'"
    )


def project(folder, files):
    roll.project(folder, files / "parcels.csv")
    text = (folder / "muniment.toml").read_text().replace('zoning = { type = "text", required = true }', JOINED.strip())
    (folder / "muniment.toml").write_text(f'kind = "parcel"\n{text}{KINDS.replace("FILES", str(files))}')
    (folder / "districts.csv").write_text("zone,name\n" + "".join(f"R{n},District {n}\n" for n in range(DISTRICTS)))


def correct_others(folder, members):
    """Runs that correct sales of other districts."""
    town = Project(folder)
    others = (deed for deed in (f"D{n:09d}" for n in range(10**6)) if deed not in members)
    for _ in range(LATER_RUNS):
        town.correct(next(others), "price", str(time.time_ns()), reason="A later run")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options, timer = parser.parse_args(), Timer()
    with tempfile.TemporaryDirectory() as scratch:
        files, folder = Path(scratch), Path(scratch, "town")
        apart(write, files, options.rows)
        time.sleep(4)  # a file that has only just been written is not trusted to be unchanged
        both = FLOOR + "; duckdb.connect().read_csv(sys.argv[3]).write_parquet(sys.argv[2])"
        for _ in range(options.rounds):
            floor = sys.executable, "-c", FLOOR, files / "parcels.csv", files / "floor.parquet"
            timer("floor, parcels", *floor)
            timer("floor, both files", *floor[:2], both, *floor[3:], files / "sales.csv")
            shutil.rmtree(folder, ignore_errors=True)
            project(folder, files)
            timer.muniment("first build", folder, "build")
            median = timer.muniment("why, a median", folder, "why", "R7", "median_price")
            timer.muniment("why, its token", folder, "why", median["token"])
            timer.muniment("why, a count of sales", folder, "why", "0000001007", "sales")
            timer.muniment(
                "export of the districts", folder, "export", files / "districts.parquet", "--kind", "district"
            )
        members = {member["entity"].partition("/")[2] for member in median["over"]["members"]}
        apart(correct_others, folder, members)
        for _ in range(options.rounds):
            assert timer.muniment(RATIOS[5][0], folder, "why", median["token"])["status"] == "preferred"
        timer.muniment("correcting", folder, "correct", min(members), "price", "1", "--reason", "A slip")
        apart(correct_others, folder, members)
        for _ in range(options.rounds):
            assert timer.muniment(RATIOS[6][0], folder, "why", median["token"])["status"] == "ended"
    print(f"{options.rows:,} parcels, {3 * options.rows:,} sales, and a median of {len(members):,}\n")
    timer.table(RATIOS)


if __name__ == "__main__":
    main()
