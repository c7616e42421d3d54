"""Matching parcels to districts by place, beside a bare shapely overlay of the same shapes.

Usage: python benchmarks/overlay.py [--parcels N] [--districts N] [--rounds N]
"""

import argparse
import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from timing import Timer

FLOOR = """
import sys, pyarrow.parquet as pq, shapely
parcels, districts = (shapely.from_wkb(pq.read_table(path)["geometry"].to_numpy()) for path in sys.argv[1:])
lot, zone = shapely.STRtree(districts).query(parcels, predicate="intersects")
shares = shapely.area(shapely.intersection(parcels[lot], districts[zone])) / shapely.area(parcels[lot])
print((shares.round(4) >= 0.05).sum())
"""
PARCELS = """
[fields]
shape = "geometry"
zone = "text"

[sources.parcels]
path = "../parcels.parquet"
jurisdiction = "j"
key = "id"
fields = { shape = "geometry" }
"""
DISTRICTS = """
[sources.districts]
path = "../districts.parquet"
jurisdiction = "j"
key = "id"
place = { from = "geometry", min_overlap = 0.06 }
fields = { zone = "id" }
"""
AGAIN = "matching them again, with another threshold"
LOT = 0.0003
"""Degrees between the centres of neighbouring lots."""


def write(folder, parcels, districts):
    """Uneven four-sided lots on a grid, under Voronoi districts whose edges cut through them."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq
    import shapely

    random, side = np.random.default_rng(1), round(parcels**0.5)
    centres = np.stack(np.divmod(np.arange(parcels), side), axis=1)[:, None]
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * random.uniform(0.35, 0.5, (parcels, 4, 2))
    town = shapely.box(-1, -1, side + 1, side + 1)
    cells = shapely.voronoi_polygons(shapely.multipoints(random.uniform(0, side, (districts, 2))), extend_to=town)
    zones = shapely.segmentize(shapely.intersection(shapely.get_parts(cells), town), 1)
    geo = {"primary_column": "geometry", "columns": {"geometry": {"encoding": "WKB", "geometry_types": []}}}
    for name, shapes in (("parcels", shapely.polygons(centres + corners)), ("districts", zones)):
        placed = shapely.transform(shapes, lambda points: points * LOT + (-87.9, 41.7))
        table = pa.table({"id": [f"{n:07d}" for n in range(len(shapes))], "geometry": shapely.to_wkb(placed)})
        metadata = {"geo": json.dumps({"version": "1.1.0", **geo})}
        pq.write_table(table.replace_schema_metadata(metadata), folder / f"{name}.parquet")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parcels", type=int, default=1_000_000)
    parser.add_argument("--districts", type=int, default=15_000)
    parser.add_argument("--rounds", type=int, default=3)
    options, timer = parser.parse_args(), Timer()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory would otherwise count this process's
            pool.submit(write, folder, options.parcels, options.districts).result()
        files = folder / "parcels.parquet", folder / "districts.parquet"
        for number in range(options.rounds):
            pairs = int(timer("bare overlay", sys.executable, "-c", FLOOR, *files))
            (project := folder / str(number)).mkdir()
            (project / "muniment.toml").write_text(PARCELS + DISTRICTS)
            timer.muniment("first build of parcels and districts, matched", project, "build")
            (project / "muniment.toml").write_text(PARCELS + DISTRICTS.replace("0.06", "0.05"))
            timer.muniment(AGAIN, project, "build")
        query = "SELECT count(*) AS n FROM claims WHERE field = 'zone'"
        [[claims]] = (row.values() for row in timer.muniment("count", project, "sql", query)["rows"])
    print(f"{options.parcels:,} parcels, {options.districts:,} districts, median of {options.rounds} rounds")
    print(f"The bare overlay finds {pairs:,} pairs, and Muniment {int(claims):,}.\n")
    timer.table(
        [
            ("bare overlay", None),
            ("first build of parcels and districts, matched", "bare overlay"),
            (AGAIN, "bare overlay"),
        ]
    )


if __name__ == "__main__":
    main()
