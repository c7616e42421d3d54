"""A nation of small counties, beside a project that holds only one of them.

Usage: python benchmarks/nation.py [--counties N] [--rows N]
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import roll
from timing import Timer, apart

WORK = ["plan", "build with nothing to do", "refresh of one county", "why, by entity", "why, by token", "status"]


def write(folder, header, rows, counties):
    roll.project(folder, Path("FILE"))
    fields, _, source = (folder / "muniment.toml").read_text().partition("[sources.roll]")
    source = "[sources.roll]" + source.replace("releases = { 2024-01-01 = 'FILE' }", "path = 'NAME.csv'")
    source = source.replace("sources.roll", "sources.NAME").replace("us-xx-example", "us-NAME")
    names = [f"county{number}" for number in range(counties)]
    (folder / "muniment.toml").write_text(fields + "\n".join(source.replace("NAME", name) for name in names))
    for name in names:
        (folder / f"{name}.csv").write_text(header + rows.replace("Holding company", name))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counties", type=int, default=3000)
    parser.add_argument("--rows", type=int, default=1000)
    options, timer = parser.parse_args(), Timer()
    with tempfile.TemporaryDirectory() as scratch:
        header, *rows = apart(roll.write, Path(scratch, "roll.csv"), options.rows).read_text().splitlines(True)
        for name, counties in (("county", 1), ("nation", options.counties)):
            write(Path(scratch, name), header, "".join(rows), counties)
        time.sleep(4)  # a file that has only just been written is not trusted to be unchanged
        for name in ("county", "nation"):
            folder = Path(scratch, name)
            timer.muniment(f"first build, {name}", folder, "build")
            for number in range(5):
                assert timer.muniment(f"build with nothing to do, {name}", folder, "build")["run"] is None
                file = folder / "county0.csv"
                file.write_text(file.read_text().replace(",county0 ", f",Sold {number} ", options.rows // 100))
                assert timer.muniment(f"plan, {name}", folder, "build", "--plan")["plan"]["values"]
                assert timer.muniment(f"refresh of one county, {name}", folder, "build")["run"]
                token = timer.muniment(f"why, by entity, {name}", folder, "why", "us-county0/0000001000", "owner")[
                    "token"
                ]
                assert timer.muniment(f"why, by token, {name}", folder, "why", token)["value"].startswith("Sold")
                assert timer.muniment(f"status, {name}", folder, "status")["ok"]
        size = sum(path.stat().st_size for path in (folder / ".muniment").rglob("*") if path.is_file())
    print(
        f"{options.counties:,} counties of {options.rows:,} rows on {os.cpu_count()} cores; store {size / 1e6:.0f} MB\n"
    )
    timer.table([(f"{work}, nation", f"{work}, county") for work in ("first build", *WORK)])


if __name__ == "__main__":
    main()
