"""Erasing many owners from a roll with a year of releases, beside the build of those releases.

Seconds are the processor's, of the whole command.

Usage: python benchmarks/erasure.py [--rows N] [--releases N] [--owners N]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import roll
from timing import MUNIMENT, PER_MEGABYTE, apart


def run(folder, *arguments):
    """The command's processor seconds, its peak megabytes and its answer."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([MUNIMENT, "-C", folder, "--json", *arguments], stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{arguments[0]} failed with status {process.returncode}")
        output.seek(0)
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / PER_MEGABYTE, json.load(output)


def megabytes(store):
    return sum(path.stat().st_size for path in store.rglob("*") if path.is_file()) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--releases", type=int, default=12)
    parser.add_argument("--owners", type=int, default=1_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="muniment-erasure-") as scratch:
        folder, project = Path(scratch), Path(scratch, "project")
        files = [apart(roll.write, folder / f"{n}.csv", options.rows, changed=n) for n in range(options.releases + 1)]
        chosen = random.Random(1).sample(range(options.rows), options.owners)
        (folder / "requests.csv").write_text("entity\n" + "".join(f"{row * 7 + 1000:010d}\n" for row in chosen))

        roll.project(project, *files[:-1], personal=True)
        work = {f"build of {options.releases} releases": run(project, "build")}
        sizes = [megabytes(project / ".muniment")]
        erasing = run(project, "erase", "--table", folder / "requests.csv", "--reason", "Requests", "--yes")
        work[f"erasure of {options.owners:,} owners"] = erasing
        sizes.append(megabytes(project / ".muniment"))
        if len(erasing[2]["captures"]) != options.releases:
            sys.exit("The erasure passed over a release.")
        roll.project(project, *files, personal=True)
        work["the next release, which names them again"] = run(project, "build")
        sizes.append(megabytes(project / ".muniment"))

    (build, _, _), *_ = work.values()
    print("| Work | Processor seconds | Ratio to the build | Peak MB | Store, MB |\n|---|--:|--:|--:|--:|")
    for (name, (seconds, peak, _)), size in zip(work.items(), sizes, strict=True):
        print(f"| {name} | {seconds:.1f} | {seconds / build:.2f} | {peak:.0f} | {size:.0f} |")


if __name__ == "__main__":
    main()
