"""A nation of unequal counties, beside a project that holds only the largest of them.

Usage: python benchmarks/nation.py [--counties N] [--parcels N] [--folder DIR]

With the default sizes it needs about 35 GB of disk.
"""

import argparse
import math
import os
import tempfile
import time
from pathlib import Path
from statistics import NormalDist, median

import roll
from timing import Timer, apart

WORK = ["plan", "build with nothing to do", "refresh of one county", "why, by entity", "why, by token", "status"]
SPREAD = 1.3
"""Of the log sizes. The largest of 3,000 counties then has 1.5% of the parcels, much like Los Angeles."""


def sizes(counties, parcels):
    """Log-normal, largest first."""
    weights = [math.exp(-SPREAD * NormalDist().inv_cdf((rank + 0.5) / counties)) for rank in range(counties)]
    scale = parcels / sum(weights)
    return [max(100, round(weight * scale)) for weight in weights]


def write_rolls(folder, counts):
    """Each is a slice of one roll, with owners of its own, so that no two counties share a blob."""
    folder.mkdir()
    header, *rows = roll.write(folder / "all.csv", counts[0]).read_bytes().splitlines(True)
    for number, count in enumerate(counts):
        text = b"".join(rows[:count]).replace(b"Holding company", b"Holding %07d" % number)
        (folder / f"county{number}.csv").write_bytes(header + text)
    (folder / "all.csv").unlink()


def write_project(folder, counties):
    roll.project(folder, Path("FILE"))
    fields, _, source = (folder / "muniment.toml").read_text().partition("[sources.roll]")
    source = "[sources.roll]" + source.replace("releases = { 2024-01-01 = 'FILE' }", "path = '../rolls/NAME.csv'")
    source = source.replace("sources.roll", "sources.NAME").replace("us-xx-example", "us-NAME")
    sources = (source.replace("NAME", f"county{number}") for number in range(counties))
    (folder / "muniment.toml").write_text(fields + "\n".join(sources))


def sell(file, count, buyer):
    file.write_bytes(file.read_bytes().replace(b",Holding 0000000", b",Sold to %07d" % buyer, count))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counties", type=int, default=3000)
    parser.add_argument("--parcels", type=int, default=150_000_000)
    parser.add_argument("--folder", help="where to work, if the system's scratch folder is too small")
    options, timer = parser.parse_args(), Timer()
    counts = sizes(options.counties, options.parcels)
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        apart(write_rolls, Path(scratch, "rolls"), counts)
        projects = {"county": Path(scratch, "county"), "nation": Path(scratch, "nation")}
        write_project(projects["county"], 1)
        write_project(projects["nation"], options.counties)
        time.sleep(4)  # a file that has only just been written is not trusted to be unchanged
        for name, folder in projects.items():
            timer.muniment(f"first build, {name}", folder, "build")
        size = sum(path.stat().st_size for path in (projects["nation"] / ".muniment").rglob("*") if path.is_file())

        for buyer in range(3):
            for name, folder in projects.items():
                assert timer.muniment(f"build with nothing to do, {name}", folder, "build")["run"] is None
            apart(sell, Path(scratch, "rolls/county0.csv"), counts[0] // 100, buyer)
            for name, folder in projects.items():
                assert timer.muniment(f"plan, {name}", folder, "build", "--plan")["plan"]["values"]
                assert timer.muniment(f"refresh of one county, {name}", folder, "build")["run"]
                answer = timer.muniment(f"why, by entity, {name}", folder, "why", "us-county0/0000001000", "owner")
                assert timer.muniment(f"why, by token, {name}", folder, "why", answer["token"])["value"][:4] == "Sold"
                assert timer.muniment(f"status, {name}", folder, "status")["ok"]
        for name, folder in projects.items():
            assert timer.muniment(f"verify, {name}", folder, "verify")["ok"]
        published = sum(path.stat().st_size for path in Path(scratch, "rolls").iterdir())

    print(f"{sum(counts):,} parcels in {options.counties:,} counties, on {os.cpu_count()} cores.")
    print(f"The largest has {counts[0]:,}, the median {median(counts):,.0f} and the smallest {counts[-1]:,}.")
    print(f"The rolls are {published / 1e9:.2f} GB, and the store after the first build {size / 1e9:.2f} GB.\n")
    timer.table([(f"{work}, nation", f"{work}, county") for work in ("first build", *WORK, "verify")])


if __name__ == "__main__":
    main()
