"""Times whole processes, interleaved in one run, beside the floor: plain DuckDB from the same CSV to typed Parquet.

Usage: python benchmarks/run.py [--rows N] [--rounds N]
"""

import argparse
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

import roll
from timing import Timer, apart

FLOOR = "import duckdb, sys; duckdb.connect().read_csv(sys.argv[1]).write_parquet(sys.argv[2])"
RATIOS = [
    ("first build", "floor"),
    ("first build, dirty", "floor, dirty"),
    ("build with nothing to do", "floor"),
    ("why, by entity", "floor"),
    ("why, by token", "floor"),
    ("repair of one lookup rule", "first build"),
    ("refresh, 1% changed", "first build"),
    ("refresh, 1% changed and shuffled", "first build"),
    ("diff of that refresh", "floor"),
    ("replay --all", "first build"),
    ("export as CSV", "floor"),
]


def size(folder, pattern="*"):
    return sum(path.stat().st_size for path in (folder / ".muniment").rglob(pattern) if path.is_file())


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
    assert muniment("build with nothing to do", clean, "build")["run"] is None
    token = muniment("why, by entity", clean, "why", f"{rows // 2 * 7 + 1000:010d}", "district")["token"]
    assert muniment("why, by token", clean, "why", token)["token"] == token
    roll.districts(repaired := copy("repaired"), "Rural")
    assert muniment("repair of one lookup rule", repaired, "build")["run"]
    for name, label in (("changed", "1% changed"), ("shuffled", "1% changed and shuffled")):
        roll.project(folder := copy(name), files["clean"], files[name])
        before = set((folder / ".muniment").rglob("*.zst"))
        muniment(f"refresh, {label}", folder, "build")
        capture = max(path.stat().st_size for path in set((folder / ".muniment").rglob("*.zst")) - before)
        sizes[f"{label}, beyond its compressed bytes"] = (size(folder) - size(clean) - capture) / files[
            name
        ].stat().st_size
    assert muniment("diff of that refresh", folder, "diff")["values"]
    assert muniment("replay --all", clean, "replay", "--all")["ok"]
    assert muniment("export as CSV", clean, "export", work / "export.csv")["rows"] == rows
    return sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options, timer = parser.parse_args(), Timer()
    with tempfile.TemporaryDirectory() as scratch:
        kinds = {"clean": {}, "dirty": {"dirty": True}, "changed": {"changed": True}}
        kinds["shuffled"] = {"changed": True, "shuffled": True}
        files = {name: Path(scratch, f"{name}.csv") for name in kinds}
        for name, how in kinds.items():
            apart(roll.write, files[name], options.rows, **how)
        megabytes = files["clean"].stat().st_size / 1e6
        for _ in range(options.rounds):
            with tempfile.TemporaryDirectory() as work:
                sizes = one_round(timer, Path(work), files, options.rows)
    print(f"{options.rows:,} rows, {megabytes:.0f} MB, median of {options.rounds} rounds")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    timer.table([("floor", None), ("floor, dirty", None), *RATIOS])
    print("\n| Size | Share of the CSV |\n|---|--:|")
    for name, share in sizes.items():
        print(f"| {name} | {share:.1%} |")


if __name__ == "__main__":
    main()
