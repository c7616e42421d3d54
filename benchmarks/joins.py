"""Parcels, their sales and their districts: a build, a median and its token, beside the floor.

Usage: python benchmarks/joins.py [--rows N] [--rounds N] [--against REVISION]

`--against` names a git revision. A project without kinds is then timed with that revision's code too.
"""

import argparse
import compileall
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import roll
from run import FLOOR
from timing import Timer, apart

import muniment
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
LATER = f"why, its token after {LATER_RUNS} more runs"
ENDED = f"why, that token once a price is corrected, and {LATER_RUNS} runs later"
RATIOS = [
    ("floor, parcels", None),
    ("floor, both files", None),
    ("first build", "floor, both files"),
    ("why, a median", "floor, parcels"),
    ("why, its token", "floor, parcels"),
    (LATER, "why, its token"),
    (ENDED, "why, its token"),
    ("history of that median", "why, its token"),
    ("why, a count of sales", "floor, parcels"),
    ("export of the districts", "floor, both files"),
    ("first build, without kinds", "floor, parcels"),
    ("why, without kinds", "floor, parcels"),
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


def source_at(revision, folder):
    """The package as it was at a git revision."""
    archive = folder / "earlier.zip"
    subprocess.run(["git", "archive", "-o", archive, revision, "src"], cwd=Path(__file__).parent.parent, check=True)
    shutil.unpack_archive(archive, folder / "earlier")
    return folder / "earlier/src"


def without_kinds(timer, files, label, source):
    """The usual roll, with the package in `source`."""
    shutil.rmtree(folder := files / "plain", ignore_errors=True)
    roll.project(folder, files / "usual.csv")
    command = "env", f"PYTHONPATH={source}", sys.executable, "-m", "muniment", "-C", folder
    timer(f"first build, {label}", *command, "build")
    for _ in range(3):
        timer(f"why, {label}", *command, "why", "0000001007", "district")


def with_kinds(timer, files, folder):
    """Returns the answer of `why` for a median."""
    floor = sys.executable, "-c", FLOOR, files / "parcels.csv", files / "floor.parquet"
    both = FLOOR + "; duckdb.connect().read_csv(sys.argv[3]).write_parquet(sys.argv[2])"
    timer("floor, parcels", *floor)
    timer("floor, both files", *floor[:2], both, *floor[3:], files / "sales.csv")
    shutil.rmtree(folder, ignore_errors=True)
    project(folder, files)
    timer.muniment("first build", folder, "build")
    median = timer.muniment("why, a median", folder, "why", "R7", "median_price")
    timer.muniment("why, its token", folder, "why", median["token"])
    timer.muniment("why, a count of sales", folder, "why", "0000001007", "sales")
    timer.muniment("export of the districts", folder, "export", files / "districts.parquet", "--kind", "district")
    return median


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--against", metavar="REVISION")
    options, timer, ratios = parser.parse_args(), Timer(), list(RATIOS)
    with tempfile.TemporaryDirectory() as scratch:
        files, folder = Path(scratch), Path(scratch, "town")
        sources = {"without kinds": Path(muniment.__file__).parent.parent}
        if options.against:
            sources[f"at {options.against}"] = source_at(options.against, files)
            ratios += [(f"{work}, without kinds", f"{work}, at {options.against}") for work in ("first build", "why")]
        for source in sources.values():
            compileall.compile_dir(source / "muniment", quiet=1)
        apart(write, files, options.rows)
        time.sleep(4)  # a file that has only just been written is not trusted to be unchanged
        for _ in range(options.rounds):
            median = with_kinds(timer, files, folder)
            for label, source in sources.items():
                without_kinds(timer, files, label, source)
        members = {member["entity"].partition("/")[2] for member in median["over"]["members"]}
        apart(correct_others, folder, members)
        for _ in range(options.rounds):
            assert timer.muniment(LATER, folder, "why", median["token"])["status"] == "preferred"
        timer.muniment("correcting", folder, "correct", min(members), "price", "1", "--reason", "A slip")
        apart(correct_others, folder, members)
        for _ in range(options.rounds):
            assert timer.muniment(ENDED, folder, "why", median["token"])["status"] == "ended"
            assert len(timer.muniment("history of that median", folder, "history", "R7", "median_price")["history"]) > 1
    print(f"{options.rows:,} parcels, {3 * options.rows:,} sales, and a median of {len(members):,}\n")
    timer.table(ratios)


if __name__ == "__main__":
    main()
