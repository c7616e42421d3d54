"""What a release adds to the store as a delta of its predecessor, beside what it takes when it is packed whole.

Seconds are the processor's, and the least of the rounds. A store is opened afresh for each, as a refresh opens it.

Usage: PYTHONPATH=tests python benchmarks/deltas.py [--rows N] [--days N] [--rounds N]
"""

import argparse
import csv
import gzip
import random
import shutil
import tempfile
import time
import zipfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import fetch
import roll
import xlsxwriter
from standin import Layer, Server
from timing import apart

import muniment
from muniment.proof.inventory import Inventory
from muniment.store import Store, objects_at
from muniment.store.blobs import Blobs
from muniment.store.folder import Folder

FEED_ROWS, FEED_CHANGES = 5_000, 10
FEATURES = 20_000


def size(folder, pattern="*"):
    return sum(path.stat().st_size for path in folder.rglob(pattern) if path.is_file())


def timed(work, *arguments, **options):
    start = time.process_time()
    result = work(*arguments, **options)
    return time.process_time() - start, result


def rewritten(source, target, change):
    header, *lines = source.read_bytes().splitlines(keepends=True)
    target.write_bytes(b"".join([header, *change(lines)]))
    return target


def with_inserted(lines):
    for number, line in enumerate(lines):
        yield line
        if number % 100 == 50:
            yield b"9" + lines[-number][1:]


def in_any_order(lines):
    return random.Random(1).sample(lines, len(lines))


def dated(day):
    return lambda lines: (line.replace(b",batch ", b",%s " % day) for line in lines)


def as_zip(source):
    with zipfile.ZipFile(target := source.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(source, "roll.csv")
    return target


def as_gzip(source):
    (target := source.with_suffix(".gz")).write_bytes(gzip.compress(source.read_bytes(), 6, mtime=0))
    return target


def as_workbook(source):
    with xlsxwriter.Workbook(target := source.with_suffix(".xlsx")) as workbook, source.open() as file:
        sheet = workbook.add_worksheet()
        for number, row in enumerate(csv.reader(file)):
            sheet.write_row(number, 0, row)
    return target


def pairs(scratch, rows):
    """Each kind of release, with its predecessor."""

    def two(count):
        return [apart(roll.write, scratch / f"{count}-{n}.csv", count, changed=n) for n in range(2)]

    first, changed = two(rows)
    yield "1% changed in place", first, changed
    yield "1% inserted", first, rewritten(first, scratch / "next.csv", with_inserted)
    yield "1% changed, and shuffled", first, rewritten(changed, scratch / "next.csv", in_any_order)
    monday = rewritten(first, scratch / "monday.csv", dated(b"2024-03-04"))
    yield "a date changed on every row", monday, rewritten(first, scratch / "next.csv", dated(b"2024-03-05"))
    tenths = two(rows // 10)
    yield "1% changed, a tenth of the rows, zipped", *map(as_zip, tenths)
    yield "the same, gzipped", *map(as_gzip, tenths)
    yield "1% changed, a hundredth of the rows, as xlsx", *map(as_workbook, two(rows // 100))


def store_and_read(folder, predecessor, path, *, as_delta):
    """The bytes that a file adds to a store which has its predecessor, and the seconds to store it and to read it."""
    like = Blobs(Folder(folder)).put_file(predecessor, surely_new=True)
    before, blobs = size(folder), Blobs(Folder(folder))
    storing, address = timed(blobs.put_file, path, surely_new=True, like=like if as_delta else None)
    reading, problem = timed(blobs.problem, address)
    assert not problem
    added = size(folder) - before
    shutil.rmtree(folder)
    return added, storing, reading


def releases(scratch, rows, rounds):
    print("| Release | File, KB | Whole, KB | Stored, KB | To store: whole, now | To read: whole, now |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, predecessor, path in pairs(scratch, rows):
        best = []
        for as_delta in (False, True):
            tries = [store_and_read(scratch / "blobs", predecessor, path, as_delta=as_delta) for _ in range(rounds)]
            best.append([min(figures) for figures in zip(*tries, strict=True)])
        sizes, storing, reading = zip(*best, strict=True)
        kilobytes = " | ".join(f"{figure / 1e3:,.0f}" for figure in (path.stat().st_size, *sizes))
        seconds = " | ".join(f"{whole:.2f} s, {now:.2f} s" for whole, now in (storing, reading))
        print(f"| {name} | {kilobytes} | {seconds} |")


def all_told(scratch, rows):
    folder, files = scratch / "project", [scratch / f"{rows}-{n}.csv" for n in range(2)]
    roll.project(folder, files[0])
    muniment.Project(folder).build()
    root = folder / ".muniment"
    before, had = size(root), Inventory(Store(objects_at(root))).blobs
    roll.project(folder, *files)
    muniment.Project(folder).build()
    store, added = Store(objects_at(root)), Counter()
    for address, what in Inventory(store).blobs.items():
        if address not in had:
            added[what] += (root / store.blobs.stored_as(address)).stat().st_size
    total = size(root) - before
    added["the ledger's entry and the attempt"] = total - added.total()
    print("\n| What a build of the release that is changed in place adds | KB | Share of the CSV |\n|---|--:|--:|")
    for what, figure in [*added.most_common(), ("all told", total)]:
        print(f"| {what} | {figure / 1e3:,.0f} | {figure / files[1].stat().st_size:.2%} |")


def seconds_to_read(folder, address):
    return min(timed(Blobs(Folder(folder)).get, address)[0] for _ in range(5))


def feed(scratch, days):
    header, *lines = apart(roll.write, scratch / "feed.csv", FEED_ROWS).read_bytes().splitlines(keepends=True)
    blobs, chance, addresses = Blobs(Folder(scratch / "feed")), random.Random(1), [None]
    for _ in range(days):
        for row in chance.sample(range(FEED_ROWS), FEED_CHANGES):
            cells = lines[row].split(b",")
            cells[8] = b"%d.00" % chance.randrange(100_000, 2_000_000)
            lines[row] = b",".join(cells)
        addresses.append(blobs.put(b"".join([header, *lines]), like=addresses[-1]))
    whole = (scratch / "feed" / blobs.stored_as(addresses[1])).stat().st_size
    longest = max(addresses[1:], key=lambda address: len(blobs.chain(address)))
    slowest, quickest = (seconds_to_read(scratch / "feed", one) for one in (longest, addresses[1]))
    print(f"\nA feed of {FEED_ROWS:,} rows, {FEED_CHANGES} changing, for {days:,} days: ", end="")
    print(f"{size(scratch / 'feed') / days / 1e3:.1f} KB a day, against {whole / 1e3:.0f} KB whole.")
    print(f"The longest chain has {len(blobs.chain(longest)) - 1} deltas. ", end="")
    print(f"It is read in {slowest * 1e3:.1f} ms, and a whole release in {quickest * 1e3:.1f} ms.")


def service(scratch):
    folder = scratch / "service"
    folder.mkdir()
    root = folder / ".muniment"
    with closing(Server()) as server:
        features = list(map(fetch.feature, range(FEATURES)))
        layer = server.routes["/MapServer/0"] = Layer(features, cap=2000, types={"SOLD": "Date"})
        (folder / "muniment.toml").write_text(fetch.PROJECT.format(url=server.url))
        muniment.Project(folder).build()
        layer.run("UPDATE t SET VALUE = VALUE + 1000 WHERE _id % 100 = 0")
        layer.run("DELETE FROM t WHERE _id % 1000 = 1")
        muniment.Project(folder).build(refresh=True)
    store = Store(objects_at(root))
    captures = store.source(store.state(store.ledger.head().run.state).sources[0].address).captures
    keys = [[store.blobs.stored_as(page.address) for page in store.envelope(one.envelope)] for one in captures]
    first = sum((root / key).stat().st_size for key in keys[0])
    second = sum((root / key).stat().st_size for key in keys[1] if key not in keys[0])
    print(f"\nThe pages of a layer of {FEATURES:,} features, with 1% changed and 0.1% deleted: ", end="")
    print(f"{second / 1e3:,.0f} KB, against {first / 1e3:,.0f} KB whole.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--days", type=int, default=3_650)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(f"{options.rows:,} rows\n")
        releases(Path(scratch), options.rows, options.rounds)
        all_told(Path(scratch), options.rows)
        feed(Path(scratch), options.days)
        service(Path(scratch))


if __name__ == "__main__":
    main()
