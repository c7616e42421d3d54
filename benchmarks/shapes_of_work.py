"""Work that is old, deep, crowded or wide, a second publish, and JSON Lines: each beside what it is compared with.

Usage: PYTHONPATH=tests python benchmarks/shapes_of_work.py [past] [depth] [key] [columns] [publish] [lines]

Times are processor seconds. Commands are whole processes, and `why` is asked in a running one, since start-up is most
of a quick answer. A million rows of 300 columns take 11 GB of scratch space.
"""

import argparse
import shutil
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import duckdb
import postgres
import psutil
import roll
from timing import Timer, apart

ASKING = """
import sys, time, muniment
muniment.Project(sys.argv[1]).why("other", sys.argv[2])  # so that all is imported
start = time.process_time()
answer = muniment.Project(sys.argv[1]).why("one", sys.argv[2])
print(time.process_time() - start, len(answer.competing))
"""
FLOOR = "import duckdb, sys; duckdb.connect().read_json(sys.argv[1]).write_parquet(sys.argv[2])"


def project(folder, fields, stated):
    """One source, `roll.csv`, with the key `id`."""
    folder.mkdir()
    source = '[sources.roll]\npath = "roll.csv"\njurisdiction = "us-xx-example"\nkey = "id"\n[sources.roll.fields]'
    mapped = [f'{name} = "{name}"' for name in stated]
    (folder / "muniment.toml").write_text("\n".join(["[fields]", *fields, source, *mapped]))


def past(timer, work, scale):
    """Each release changes two of 20 rows."""
    ratios = []
    for releases in (40, 400):
        project(folder := work / str(releases), ['price = "integer"'], ["price"])
        dated = []
        for night in range(releases):
            rows = "".join(f"p{row},{(night + row // 2) // 10}\n" for row in range(20))
            (folder / f"{night}.csv").write_text(f"id,price\n{rows}")
            dated.append(f'{date(2020, 1, 1) + timedelta(night)} = "{night}.csv"')
        settings = folder / "muniment.toml"
        settings.write_text(settings.read_text().replace('path = "roll.csv"', f"releases = {{ {', '.join(dated)} }}"))
        timer.muniment("preparing", folder, "build")
        why, log, impact = (f"{task}, {releases} releases" for task in ("why", "audit_log", "impact"))
        assert timer.muniment(why, folder, "why", "p1", "price")["token"]
        assert timer.muniment(log, folder, "sql", "SELECT * FROM audit_log")
        assert timer.muniment(impact, folder, "impact", "roll.price")
        ratios += [(why, None), (log, why), (impact, why)]
    return ratios


def chain(folder, steps, *, diamonds, across):
    """Each field is derived from the one before it; with `diamonds`, from the two before it."""
    fields = ['f0 = "integer"', 'f1 = "integer"']
    for n in range(2, steps + 2):
        formula = f"f{n - 1} - f{n - 2}" if diamonds else f"f{n - 1} + 1"
        fields.append(f'f{n} = {{ type = "integer", derive = "{formula}", across = {str(across).lower()} }}')
    project(folder, fields, ["f0", "f1"])
    (folder / "roll.csv").write_text("id,f0,f1\none,1,3\nother,2,7\n")
    return f"f{steps + 1}"


def depth(timer, work, scale):
    ratios = []
    for name, diamonds, across in (
        ("chain", False, False),
        ("chain across", False, True),
        ("diamonds", True, False),
        ("diamonds across", True, True),
    ):
        for steps in (12, 48):
            folder, size = work / f"{name} {steps}", f"{name} of {steps}"
            last = chain(folder, steps, diamonds=diamonds, across=across)
            timer.muniment(f"build, {size}", folder, "build")
            assert timer.muniment(f"export, {size}", folder, "export", work / "deep.csv")["rows"] == 2
            token = timer.muniment(f"why, {size}", folder, "why", "one", last)["token"]
            assert timer.muniment(f"replay, {size}", folder, "replay", token)["result"] == "reproduced"
            timer.muniment(f"bundle, {size}", folder, "bundle", "one", last, "-o", work / f"{size}.zip")
            assert timer.muniment(f"verify the bundle, {size}", folder, "verify", work / f"{size}.zip")["ok"]
        for task in ("build", "export", "why", "replay", "bundle", "verify the bundle"):
            ratios += [(f"{task}, {name} of 12", None), (f"{task}, {name} of 48", f"{task}, {name} of 12")]
    return ratios


def key(timer, work, scale):
    names = []
    for rows in (int(1_000 * scale), int(10_000 * scale)):
        project(folder := work / str(rows), ['price = "integer"'], ["price"])
        (folder / "roll.csv").write_text("id,price\nother,1\n" + "".join(f"one,{n}\n" for n in range(rows)))
        timer.muniment("preparing", folder, "build")
        names.append(name := f"why, {rows:,} rows under one key")
        seconds, rivals = timer(name, sys.executable, "-c", ASKING, folder, "price").split()
        assert int(rivals) == rows - 1
        timer.processor[name][-1] = float(seconds)
    return [(names[0], None), (names[1], names[0])]


def write_wide(path, rows, names):
    cells = ", ".join(f"hash(i, {n}) % 1000 AS {name}" for n, name in enumerate(names))
    db = duckdb.connect().execute("SET enable_progress_bar = false")
    db.sql(f"SELECT 'P' || i AS id, {cells} FROM range({rows}) AS t(i)").write_csv(str(path))


def columns(timer, work, scale):
    names, labels = [f"c{n}" for n in range(300)], []
    for rows in (int(100_000 * scale), int(1_000_000 * scale)):
        project(folder := work / str(rows), [f'{name} = "text"' for name in names], names)
        apart(write_wide, folder / "roll.csv", rows, names)
        timer.muniment("preparing", folder, "build")
        labels.append(label := f"export as Parquet, 300 fields of {rows:,} rows")
        assert timer.muniment(label, folder, "export", folder / "wide.parquet")["rows"] == rows
        shutil.rmtree(folder)
    return [(labels[0], None), (labels[1], labels[0])]


def seconds_of(server):
    time.sleep(1)  # until a session that has ended is counted among its children
    return sum(server.cpu_times()[:4]) + sum(sum(child.cpu_times()[:2]) for child in server.children())


def publish(timer, work, scale):
    """The server's time is counted too."""
    rows, folder = int(1_000_000 * scale), work / "project"
    files = apart(roll.write, work / "a.csv", rows), apart(roll.write, work / "b.csv", rows, changed=True)
    names = "first publish", "publish after a 1% refresh"
    with postgres.Cluster(postgres.programs(), "-c autovacuum=off") as cluster:
        db = cluster.database()
        server = psutil.Process(db.one("SELECT pg_backend_pid()")).parent()
        for releases, name in enumerate(names, 1):
            roll.project(folder, *files[:releases], link=True)
            timer.muniment("preparing", folder, "build")
            db("CHECKPOINT")
            before = seconds_of(server)
            done = timer.muniment(name, folder, "publish", db.dsn, "--table", "parcel")
            timer.processor[name][-1] += seconds_of(server) - before
        assert (done["rows"], round(100 * done["updated"] / rows)) == (rows, 1)
    return [(names[0], None), (names[1], names[0])]


def write_lines(path, rows):
    """The roll, with its numbers and booleans bare."""
    table = roll.write(path.with_suffix(".csv"), rows)
    db = duckdb.connect().execute("SET enable_progress_bar = false")
    db.execute(f"COPY (FROM read_csv('{table}')) TO '{path}' (FORMAT json)")
    return path


def lines(timer, work, scale):
    rows = int(1_000_000 * scale)
    roll.project(folder := work / "lines", file := apart(write_lines, work / "roll.jsonl", rows))
    timer("floor, JSON Lines", sys.executable, "-c", FLOOR, file, work / "floor.parquet")
    assert timer.muniment("first build, JSON Lines", folder, "build")["sources"]["roll"]["records"] == rows
    return [("floor, JSON Lines", None), ("first build, JSON Lines", "floor, JSON Lines")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["past", "depth", "key", "columns", "publish", "lines"])
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    for part in options.parts:
        timer = Timer()
        for _ in range(options.rounds):
            with tempfile.TemporaryDirectory() as work:
                ratios = globals()[part](timer, Path(work), options.scale)
        timer.table(ratios, clock=False)
        print()


if __name__ == "__main__":
    main()
