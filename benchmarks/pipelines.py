"""Stamping, publishing and backfilling, each beside what it is compared with. It starts its own PostgreSQL.

Usage: PYTHONPATH=tests python benchmarks/pipelines.py [stamp] [protocol] [publish] [backfill] [--scale X]
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import postgres
import roll
from timing import MUNIMENT, Timer, apart

WORKER = str(Path(__file__).with_name("stamping.py"))
COPY = """
import psycopg, sys
with psycopg.connect(sys.argv[1]) as db, open(sys.argv[2], "rb") as file:
    db.execute("CREATE TABLE bare (LIKE parcel)")
    with db.cursor().copy("COPY bare FROM STDIN (FORMAT csv)") as copy:
        while data := file.read(1 << 20):
            copy.write(data)
"""


def stamp(work, scale, rounds):
    timer, rows = Timer(), int(500_000 * scale)
    file, changed = apart(roll.write, work / "a.csv", rows), apart(roll.write, work / "b.csv", rows, changed=True)
    for _ in range(rounds):
        for name, how, given, folder in (
            ("the worker alone", "none", file, "none"),
            ("usual design", "usual", file, "usual"),
            ("stamping", "muniment", file, "store"),
            ("stamping again, 1% changed", "muniment", changed, "store"),
        ):
            assert int(timer(name, sys.executable, WORKER, how, given, work / folder)) == rows * 15
        shutil.rmtree(work / "store")
    print(f"\n{rows * 15:,} values, median of {rounds} rounds\n")
    timer.table([(name, "the worker alone") for name in timer.seconds])
    usual, ours = (timer.median(name) - timer.median("the worker alone") for name in ("usual design", "stamping"))
    print(
        f"\nProvenance adds {ours / rows / 15 * 1e6:.2f} µs a value; the usual design, {usual / ours:.2f} times that."
    )
    peak = max(timer.megabytes["stamping again, 1% changed"])
    print(f"Stamping {rows:,} rows again peaks at {peak:,.0f} MB. For 500,000 the limit is 1,500.")


def protocol(work, scale, rounds):
    """The same stamps through `muniment stamp`, from its start to the end of its commit. The client's work is apart."""
    timer, rows = Timer(), int(500_000 * scale)
    stamps = int(timer("writing", sys.executable, WORKER, "requests", apart(roll.write, work / "a.csv", rows), work))
    pipeline = 'cat "$1" | "$2" stamp --store "$3" | tail -n 1'
    for _ in range(rounds):
        last = timer("muniment stamp", "sh", "-c", pipeline, "sh", work / "requests.jsonl", MUNIMENT, work / "store")
        assert (json.loads(last)["records"], json.loads(last)["warnings"]) == ({"roll": rows}, [])
        shutil.rmtree(work / "store")
    print(f"\n{stamps:,} stamps of {rows:,} records, median of {rounds} rounds\n")
    timer.table([("muniment stamp", None)])
    print(
        f"\nThe protocol carries {stamps / timer.median('muniment stamp'):,.0f} stamps a second. The least is 100,000."
    )


def publish(work, scale, rounds):
    timer, rows = Timer(), int(1_000_000 * scale)
    files = apart(roll.write, work / "a.csv", rows), apart(roll.write, work / "b.csv", rows, changed=True)
    for number in range(rounds):
        with postgres.Cluster(postgres.programs(), "") as cluster:
            db, folder = cluster.database(), work / f"project{number}"
            roll.project(folder, files[0], link=True)
            timer.muniment("build", folder, "build")
            assert timer.muniment("first publish", folder, "publish", db.dsn, "--table", "parcel")["rows"] == rows
            with (
                (work / "table.csv").open("wb") as file,
                db.connection.cursor().copy("COPY parcel TO STDOUT (FORMAT csv)") as copy,
            ):
                file.writelines(copy)
            db("CHECKPOINT")
            timer("bare COPY", sys.executable, "-c", COPY, db.dsn, work / "table.csv")
            db("DROP TABLE bare; CHECKPOINT")
            first = db.one("SELECT xmin::text FROM parcel LIMIT 1")
            roll.project(folder, *files, link=True)
            timer.muniment("build", folder, "build")
            updated = timer.muniment("publish after a 1% refresh", folder, "publish", db.dsn, "--table", "parcel")[
                "updated"
            ]
            assert db.one("SELECT count(*) FROM parcel WHERE xmin::text <> %s", first) == updated
    print(f"\n{rows:,} rows, {(work / 'table.csv').stat().st_size / 1e6:,.0f} MB as CSV, median of {rounds} rounds\n")
    timer.table([("bare COPY", None), ("first publish", "bare COPY"), ("publish after a 1% refresh", "bare COPY")])
    print(f"\nThe refresh rewrote {updated:,} rows ({updated / rows:.2%}).")


def backfill(work, scale, rounds):
    timer, rows, folder = Timer(), int(5_000_000 * scale), work / "legacy"
    roll.project(folder, file := apart(roll.write, work / "c.csv", rows))
    timer.muniment("build", folder, "build")
    with postgres.Cluster(postgres.programs(), "-c max_wal_size=4GB") as cluster:
        db = cluster.database()
        db(roll.LEGACY)
        with (
            file.open("rb") as data,
            db.connection.cursor().copy("COPY loaded FROM STDIN (FORMAT csv, HEADER)") as copy,
        ):
            while chunk := data.read(1 << 20):
                copy.write(chunk)
        db(roll.LEGACY_TABLE)
        plan = timer.muniment(
            "backfill plan", folder, "backfill", "plan", db.dsn, "--table", "parcel", "--key", "parcel"
        )
        os.environ["MUNIMENT_ACTOR"] = "someone else"
        timer.muniment("approve", folder, "backfill", "approve", plan["plan"])
        assert timer.muniment("backfill apply", folder, "backfill", "apply", plan["plan"], db.dsn)["filled"] == rows
        assert db.one("SELECT count(improvement_value_token) FROM parcel") == rows
    print(f"\n{rows:,} rows with {len(plan['columns'])} graded columns, one run\n")
    timer.table([("backfill plan", None), ("backfill apply", None)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["stamp", "protocol", "publish", "backfill"])
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for part in options.parts:
        with tempfile.TemporaryDirectory() as work:
            globals()[part](Path(work), options.scale, options.rounds)


if __name__ == "__main__":
    main()
