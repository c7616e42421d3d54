"""Times whole processes, interleaved in one run, beside the floor: plain DuckDB from the same CSV to typed Parquet.

Usage: python benchmarks/run.py [--rows N] [--rounds N] [--rivals PYTHON]
"""

import argparse
import json
import os
import platform
import shutil
import sys
import tempfile
import time
from pathlib import Path

import roll
from timing import Timer, apart

from muniment.resolve.view import StoreView
from muniment.store import Store, objects_at

FLOOR = "import duckdb, sys; duckdb.connect().read_csv(sys.argv[1]).write_parquet(sys.argv[2])"
RATIOS = [
    ("first build", "floor"),
    ("first build, dirty", "floor, dirty"),
    ("first build, one personal field", "floor"),
    ("build with nothing to do", "floor"),
    ("why, by entity", "floor"),
    ("why, by token", "floor"),
    ("bundle of one value", "floor"),
    ("repair of one lookup rule", "first build"),
    ("refresh, 1% changed", "first build"),
    ("refresh, 1% changed and shuffled", "first build"),
    ("diff of that refresh", "floor"),
    ("replay --all", "first build"),
    ("export as CSV", "floor"),
    ("export as Parquet", "floor"),
    ("refresh, as the 24th release", "first build"),
    ("why, three sources", "floor"),
    ("first build, ten times the rows", "first build"),
]
RIVALS = {
    "dlt, SCD2 into DuckDB": ("rivals.py", "scd2"),
    "followthemoney, JSON lines": ("rivals.py", "statements"),
    "the usual design": ("stamping.py", "usual"),
    "nomenklatura, SQLite, a tenth of the rows": ("rivals.py", "nomenklatura"),
}
RUNNING = """
import json, random, sys, time, muniment
project, rng, took = muniment.Project(sys.argv[1]), random.Random(1), []
for _ in range(300):
    entity, start = f"{rng.randrange(int(sys.argv[2])) * 7 + 1000:010d}", time.perf_counter()
    assert len(project.why(entity, "district").competing) == 2
    took.append((time.perf_counter() - start) * 1000)
print(json.dumps(sorted(took)))
"""


def size(folder, pattern="*"):
    return sum(path.stat().st_size for path in (folder / ".muniment").rglob(pattern) if path.is_file())


def seals_size(folder):
    store = Store(objects_at(folder / ".muniment"))
    seals = StoreView.at(store).source("roll").seals
    keys = [store.blobs.stored_as(address) for seal in seals for address in seal.blobs]
    return sum((folder / ".muniment" / key).stat().st_size for key in keys)


def one_round(timer, work, files, rows):
    muniment = timer.muniment

    def copy(name):
        return shutil.copytree(clean, work / name)

    clean, dirty, sizes = work / "clean", work / "dirty", {}
    for folder, file, suffix in ((clean, files["clean"], ""), (dirty, files["dirty"], ", dirty")):
        roll.project(folder, file)
        timer("floor" + suffix, sys.executable, "-c", FLOOR, file, work / "floor.parquet")
        assert muniment("first build" + suffix, folder, "build")["sources"]["roll"]["records"] == rows
        sizes[f"store{suffix}"] = size(folder) / file.stat().st_size
    roll.project(marked := work / "marked", files["clean"], personal=True)
    assert muniment("first build, one personal field", marked, "build")["sources"]["roll"]["records"] == rows
    sizes["seals, with one personal field"] = seals_size(marked) / files["clean"].stat().st_size
    bundled = muniment(
        "bundle of one value", marked, "bundle", f"{rows // 2 * 7 + 1000:010d}", "district", "-o", work / "b.zip"
    )
    sizes["that bundle"] = bundled["size"] / files["clean"].stat().st_size
    assert muniment("build with nothing to do", clean, "build")["run"] is None
    token = muniment("why, by entity", clean, "why", f"{rows // 2 * 7 + 1000:010d}", "district")["token"]
    assert muniment("why, by token", clean, "why", token)["token"] == token
    roll.districts(repaired := copy("repaired"), "Rural")
    assert muniment("repair of one lookup rule", repaired, "build")["run"]
    for name, label in (("changed", "1% changed"), ("shuffled", "1% changed and shuffled")):
        roll.project(folder := copy(name), files["clean"], files[name])
        muniment(f"refresh, {label}", folder, "build")
        sizes[f"{label}, all told"] = (size(folder) - size(clean)) / files[name].stat().st_size
    assert muniment("diff of that refresh", folder, "diff")["values"]
    assert muniment("replay --all", clean, "replay", "--all")["ok"]
    for kind in ("CSV", "Parquet"):
        path = work / f"export.{kind.lower()}"
        assert muniment(f"export as {kind}", clean, "export", path)["rows"] == rows
        path.unlink()
    months = files["months"]
    shutil.move(months / ".muniment", work / "23 releases")
    shutil.copytree(work / "23 releases", months / ".muniment")
    assert muniment("refresh, as the 24th release", months, "build")["sources"]["roll"]["captures"] == 24
    shutil.rmtree(months / ".muniment")
    shutil.move(work / "23 releases", months / ".muniment")
    assert muniment("why, three sources", files["three"], "why", f"{rows // 2 * 7 + 1000:010d}", "district")[
        "competing"
    ]
    return sizes


def prepare(timer, scratch, files, rows):
    """Two stores that every round starts from: one of three sources, and one that awaits its 24th release."""
    roll.rivals(three := scratch / "three", files["clean"], files["changed"], files["shuffled"])
    releases = [apart(roll.write, scratch / f"month{n}.csv", rows, changed=n) for n in range(24)]
    time.sleep(4)  # a file that has only just been written is not trusted to be unchanged
    roll.project(months := scratch / "months", *releases[:-1])
    for folder in (three, months):
        timer.muniment("preparing", folder, "build")
    roll.project(months, *releases)
    return {"three": three, "months": months}


def once(timer, scratch, files, options):
    """What takes too long to repeat."""
    rows = options.rows
    roll.project(large := scratch / "large", apart(roll.write, scratch / "large.csv", rows * 10))
    assert timer.muniment("first build, ten times the rows", large, "build")["sources"]["roll"]["records"] == rows * 10
    tenth, sizes = apart(roll.write, scratch / "tenth.csv", rows // 10), {}
    for name, (script, way) in RIVALS.items() if options.rivals else ():
        file = tenth if "a tenth" in name else files["clean"]
        with tempfile.TemporaryDirectory() as folder:
            timer(name, options.rivals, Path(__file__).with_name(script), way, file, folder)
            written = (path.stat().st_size for path in Path(folder).iterdir() if path.is_file())
            sizes[name] = sum(written) / file.stat().st_size
    return sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rivals", help="A Python that has the packages of rivals.txt.")
    options, timer = parser.parse_args(), Timer()
    with tempfile.TemporaryDirectory() as scratch:
        kinds = {"clean": {}, "dirty": {"dirty": True}, "changed": {"changed": True}}
        kinds["shuffled"] = {"changed": True, "shuffled": True}
        files = {name: Path(scratch, f"{name}.csv") for name in kinds}
        for name, how in kinds.items():
            apart(roll.write, files[name], options.rows, **how)
        megabytes = files["clean"].stat().st_size / 1e6
        files |= prepare(timer, Path(scratch), files, options.rows)
        for _ in range(options.rounds):
            with tempfile.TemporaryDirectory() as work:
                sizes = one_round(timer, Path(work), files, options.rows)
        running = json.loads(timer("running", sys.executable, "-c", RUNNING, files["three"], str(options.rows)))
        sizes |= once(timer, Path(scratch), files, options)
    print(f"{options.rows:,} rows, {megabytes:.0f} MB, median of {options.rounds} rounds")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    timer.table([("floor", None), ("floor, dirty", None), *RATIOS])
    print(f"\nwhy, three sources, in a running process: median {running[150]:.0f} ms, 95th {running[285]:.0f} ms\n")
    timer.table([(name, "first build") for name in RIVALS if options.rivals])
    print("\n| Size | Share of the CSV |\n|---|--:|")
    for name, share in sizes.items():
        print(f"| {name} | {share:.2%} ({share * megabytes * 1000:,.0f} KB) |")


if __name__ == "__main__":
    main()
