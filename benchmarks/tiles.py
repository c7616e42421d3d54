"""The size of many runs of tiles, a lookup among them, and recording a long list.

Usage: python benchmarks/tiles.py [--runs N]
"""

import argparse
import math
import os
import random
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from timing import Timer

ZOOM, LOOKUPS = 18, 20_000
MADE = ["--source", "osm@1", "--renderer", "mapnik@4"]


def regions(rng, tiles):
    """Eight ragged discs in the United States, as rows: y, and the first and last x."""
    for _ in range(8):
        x, y, radius = rng.randrange(41_000, 82_000), rng.randrange(90_000, 112_000), math.sqrt(tiles / 8 / math.pi)
        for row in range(-int(radius), int(radius) + 1):
            half = math.sqrt(radius**2 - row**2)
            yield y + row, round(x - half + rng.uniform(-2, 2)), round(x + half + rng.uniform(-2, 2))


def listed(rows):
    return np.concatenate([np.column_stack(np.broadcast_arrays(ZOOM, np.arange(a, b), y)) for y, a, b in rows])


def record(folder, rng, runs, tiles):
    """As `tiles record` does once it has read a list. Writes are not synced, which only the making would wait for."""
    from muniment.model import clock
    from muniment.model.tiles import WEB_MERCATOR, Making, TileSource
    from muniment.store import Store, objects_at
    from muniment.tiles import runs as ledger
    from muniment.tiles.coverage import TileCoverage
    from muniment.tiles.grid import grid_of

    store, made, sample = Store(objects_at(folder), create=True), 0, []
    with mock.patch("os.fsync", lambda _: None):
        for number in range(runs):
            own = listed(regions(rng, tiles))
            making = Making("base", (TileSource("osm", str(number)),), "mapnik@4", clock.now())
            made += ledger.record(store, None, making, TileCoverage.of_tiles(grid_of(WEB_MERCATOR), own)).made.tiles
            sample += own[[rng.randrange(len(own)) for _ in range(-(-LOOKUPS // runs))]].tolist()
    rng.shuffle(sample)
    return made, ["{}/{}/{}".format(*tile) for tile in sample]


def main():
    from muniment import Project

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    options, timer, rng = parser.parse_args(), Timer(), random.Random(1)
    print(f"On {os.cpu_count()} cores\n\n| Runs | Tiles | Store MB | Cache MB | Median ms | 99th percentile ms |")
    print("|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for runs, tiles in ((options.runs, 201_000), (options.runs * 10, 20_100)):
            store, took = Path(scratch, str(runs)), []
            made, sample = record(store, rng, runs, tiles)
            for name in ("first", *["later"] * 3):
                timer.muniment(
                    f"{name} why, {runs:,} runs", scratch, "--store", store, "tiles", "why", "base", sample[0]
                )
            project = Project(store=store)
            project.tiles_why("base", sample[0])
            for tile in sample:
                start = time.perf_counter()
                project.tiles_why("base", tile)
                took.append((time.perf_counter() - start) * 1000)
            size = sum(path.stat().st_blocks * 512 for path in store.rglob("*") if path.is_file()) / 1e6
            cache = max(Path(os.environ["MUNIMENT_HOME"]).rglob("*.parquet"), key=os.path.getmtime).stat().st_size / 1e6
            median, slow = np.percentile(took, [50, 99])
            print(f"| {runs:,} | {made:,} | {size:.0f} | {cache:.0f} | {median:.2f} | {slow:.2f} |", flush=True)
        np.savetxt(path := Path(scratch, "list.txt"), listed(regions(rng, 180_000)), "%d", "/")
        for _ in range(5):
            made = timer.muniment("record a list", scratch, "tiles", "record", "base", "--list", path, *MADE)
            rolled = timer.muniment("roll it up", scratch, "tiles", "coverage", made["run"], "--budget", "0.06")
    print(
        f"\nThe list has {made['tiles']:,} tiles, and {rolled['count']:,} prefixes at {rolled['over_coverage']:.2%}.\n"
    )
    timer.table([(name, None) for name in timer.seconds])


if __name__ == "__main__":
    main()
