"""Whether cost follows change: a daily feed built night after night, and single corrections one after another.

Each night overwrites one file and is a real run, with the clock set to that night. The nights run in one process and
are not synced to disk. What is timed is whole processes, on copies of the store, in processor seconds.

Usage: python benchmarks/nights.py [--days N] [--releases N] [--corrections N] [--rounds N] [--keep FOLDER]
"""

import argparse
import gc
import json
import os
import random
import resource
import shutil
import statistics
import subprocess
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

from timing import MUNIMENT

import muniment
from muniment.model import clock

ROWS, CHANGING, EARLY = 5_000, 10, 10
PROJECT = """
[fields]
address = "text"
status = "text"
price = { type = "decimal", unit = "USD" }
beds = "integer"
listed = "date"

[sources.feed]
FILES
jurisdiction = "us-xx-example"
key = "id"
fields = { address = "address", status = "status", price = "price", beds = "beds", listed = "listed" }
"""


class Feed:
    """An invented file of listings, in which a few prices change each day."""

    def __init__(self):
        self._random = random.Random(1)
        self._prices = [self._price() for _ in range(ROWS)]
        self._lines = [self._line(row) for row in range(ROWS)]

    def _price(self):
        return self._random.randrange(90_000, 2_000_000)

    def _line(self, row):
        own = random.Random(row)
        address = f"{own.randrange(1, 9000)} {own.choice(['Oak', 'Elm', 'Main', 'Harbor'])} Street"
        status, listed = (
            own.choice(["active", "pending", "sold"]),
            f"2015-{own.randint(1, 12):02}-{own.randint(1, 28):02}",
        )
        return f"L{row:06},{address},{status},{self._prices[row]},{own.randint(1, 6)},{listed}\n"

    def write_next(self, path):
        """Write the next day's file."""
        for row in self._random.sample(range(ROWS), CHANGING):
            self._prices[row] = self._price()
            self._lines[row] = self._line(row)
        path.write_text("id,address,status,price,beds,listed\n" + "".join(self._lines))


def start(folder, files='path = "feed.csv"'):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "muniment.toml").write_text(PROJECT.replace("FILES", files))
    return muniment.Project(folder)


def size(folder):
    return sum(path.stat().st_size for path in (folder / ".muniment").rglob("*") if path.is_file())


def seconds(folder, *arguments):
    """The processor time of one command."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([MUNIMENT, "-C", folder, "--json", *arguments], capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert json.loads(done.stdout)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def copy(folder, target):
    """A store's objects are never rewritten, so links to them will do. A copy is another store to this machine."""
    shutil.copytree(folder, target, ignore=shutil.ignore_patterns(".muniment"))
    shutil.copytree(folder / ".muniment", target / ".muniment", copy_function=os.link)
    return target


def compare(title, folders, commands, rounds):
    """Time each command on a fresh copy of an early store and of a late one, in turns."""
    print(f"\n| {title} | Early, seconds | Late, seconds | Ratio |\n|---|--:|--:|--:|")
    for name, arguments in commands.items():
        took = {folder: [] for folder in folders}
        for _ in range(rounds):
            for folder in folders:
                with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                    is_write = arguments[0] in ("build", "correct")
                    own = copy(folder, Path(scratch, "project")) if is_write else folder
                    with mock.patch.dict(os.environ, MUNIMENT_HOME=str(copy_of_home(scratch))):
                        took[folder].append(seconds(own, *arguments))
        early, late = (statistics.median(own) for own in took.values())
        print(f"| {name} | {early:.2f} | {late:.2f} | {late / early:.2f} |", flush=True)


def copy_of_home(scratch):
    """It has the signing key, and has seen no run that a copy lacks."""
    home = Path(scratch, "home")
    home.mkdir()
    shutil.copy(Path(os.environ["MUNIMENT_HOME"], "signing-key.pem"), home)
    return home


def nights(work, days, rounds):
    folder, feed, sizes = work / "late", Feed(), {}
    project, first = start(folder), datetime.now(UTC) - timedelta(days=days + 1)
    window = min(256, days // 3)
    marks = {1, 1 + window, days // 2, days // 2 + window, days - window, days}
    feed.write_next(folder / "feed.csv")
    for day in range(1, days + 1):
        with mock.patch.object(clock, "now", return_value=clock.stamp(first + timedelta(days=day))):
            assert project.build().position == day
        if day in marks:
            sizes[day] = size(folder)
        feed.write_next(folder / "feed.csv")
        if day == EARLY - 1:
            copy(folder, work / "early")
    print("| Days | KB added each day |\n|---|--:|")
    for day in (1, days // 2, days - window):
        print(f"| {day + 1:,} to {day + window:,} | {(sizes[day + window] - sizes[day]) / window / 1000:.1f} |")
    questions(work, days, rounds)


def questions(work, days, rounds):
    early = muniment.Project(work / "early")
    replaced = early.diff(1, 2).changes[0]
    commands = {
        "the next night's build": ["build"],
        "why": ["why", "L002500", "price"],
        "why, by a token of day 1 that day 2 ended": ["why", replaced.before.token],
        "status": ["status"],
    }
    compare(f"After {EARLY - 1} nights and after {days:,}", [work / "early", work / "late"], commands, rounds)


def first_build(work, releases):
    took = {}
    for count in (releases // 10, releases):
        folder, feed = work / f"{count} releases", Feed()
        dates = [(datetime(2020, 1, 1) + timedelta(days=n)).date() for n in range(count)]
        start(folder, "releases = { " + ", ".join(f'{date} = "{date}.csv"' for date in dates) + " }")
        for date in dates:
            feed.write_next(folder / f"{date}.csv")
        took[count] = seconds(folder, "build")
    print("\n| First build | Seconds | Ratio |\n|---|--:|--:|")
    for count, own in took.items():
        print(f"| {count:,} releases | {own:.1f} | {own / took[releases // 10]:.1f} |")


def corrections(work, count, rounds):
    project = start(folder := work / "corrected")
    Feed().write_next(folder / "feed.csv")
    project.build()
    copy(folder, work / "uncorrected")
    built = size(folder)
    print("\n| Single corrections | KB added | KB each |\n|---|--:|--:|")
    for number in range(1, count + 1):
        project.correct(f"L{number:06}", "beds", "9", reason=f"Counted on visit {number}")
        if number in (count // 10, count):
            added = (size(folder) - built) / 1000
            print(f"| {number:,} | {added:,.0f} | {added / number:.1f} |")
    commands = {
        "one more correction": ["correct", "L000000", "beds", "9", "--reason", "Counted"],
        "why": ["why", "L000001", "beds"],
    }
    compare(f"After no correction and after {count:,}", [work / "uncorrected", folder], commands, rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=3_650)
    parser.add_argument("--releases", type=int, default=365)
    parser.add_argument("--corrections", type=int, default=1_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="A new folder in which to leave the projects and the signing key.")
    options = parser.parse_args()
    gc.set_threshold(100_000)  # as on the command line
    with tempfile.TemporaryDirectory() as scratch, mock.patch("os.fsync", lambda _: None):
        work = options.keep or Path(scratch)
        os.environ["MUNIMENT_HOME"] = str(work / "home")
        if options.days:
            nights(work, options.days, options.rounds)
        if options.releases:
            first_build(work, options.releases)
        if options.corrections:
            corrections(work, options.corrections, options.rounds)


if __name__ == "__main__":
    main()
