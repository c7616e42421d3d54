"""Writes a project whose rows format 1 got wrong, with its store and what that answers, for test_released.py.

Usage, with the release that writes format 1: python tests/released/make_rows.py
"""

import json
import os
import tempfile
import zipfile
from pathlib import Path

from shapely import box

from muniment import Project

DAYS = ["2019-06-01", "2021-06-01", "2024-03-01", "2024-07-01", "2026-01-01"]
PROJECT = """
[fields]
shape = "geometry"
address = "text"
zone = "text"
price = "integer"
sold = "date"
area = "integer"
rate = { type = "decimal", derive = "price / area" }
asking = "integer"
use = "text"

[sources.lots]
releases = { 2019-01-01 = "lots_2019.csv", 2025-01-01 = "lots_2025.csv" }
jurisdiction = "j"
key = "id"
fields = { shape = { from = "wkt", crs = "EPSG:4326" }, address = "address" }

[sources.map]
releases = { 2020-01-01 = "map.csv" }
jurisdiction = "j"
key = "id"
place = { from = "wkt", crs = "EPSG:4326" }
fields = { zone = "zone" }

[sources.sales]
releases = { 2020-01-01 = "sales.csv" }
jurisdiction = "j"
key = "id"
entity = "lot"
effective = "sold"
fields = { price = "price", sold = "sold", area = "area" }

[sources.listings]
releases = { 2024-01-01 = "listings.csv" }
jurisdiction = "j"
key = "id"
address = "address"
fields = { asking = "asking" }

[sources.uses]
releases = { 2024-06-05 = "june.csv", 2024-06-20 = "january.csv" }
jurisdiction = "j"
mode = "updates"
key = "lot"
effective = "seen"
fields = { use = "use" }
"""


def table(header, *rows):
    return "\n".join([header, *(",".join(f'"{cell}"' for cell in row) for row in rows)]) + "\n"


def stretch(start, end):
    return box(start, 0, end, 1).wkt


FILES = {
    "muniment.toml": PROJECT,
    "lots_2019.csv": table("id,wkt,address", ("1", stretch(0, 1), "5 Oak St"), ("2", stretch(1, 2), "7 Oak St")),
    "lots_2025.csv": table("id,wkt,address", ("1", stretch(0, 1), "5 Oak St"), ("2", stretch(2, 3), "7 Oak St")),
    "map.csv": table(
        "id,wkt,zone",
        ("a", stretch(0, 0.4), "C2"),
        ("b", stretch(0.4, 0.7), "R1"),
        ("c", stretch(0.7, 2), "R1"),
        ("d", stretch(2, 3), "M1"),
    ),
    "sales.csv": "id,lot,price,sold,area\na,1,260000,1989-05-01,100\nb,1,,2017-03-01,\nc,2,9,2001-01-01,3\n",
    "listings.csv": "id,address,asking\nx,5 Oak St Apt 4B,300\ny,7 Oak Street,400\n",
    "june.csv": "lot,use,seen\n1,shop,2024-06-01\n",
    "january.csv": "lot,use,seen\n1,house,2024-01-01\n",
}


def main():
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MUNIMENT_HOME"] = f"{scratch}/home"
        (folder := Path(scratch, "town")).mkdir()
        for name, text in FILES.items():
            (folder / name).write_text(text)
        town = Project(folder, actor="demo")
        town.build()
        town.correct("2", "price", "10", reason="The deed says so")
        with town.run() as run:
            page = run.source("permits", jurisdiction="j", fields={"kind": "K", "fee": "F"}).capture(b"permits")
            page.record("1", {"K": "roof"}, line=1, effective="2020-01-01").stamp("kind", "roof")
            page.record("1", {"F": "50"}, line=2, effective="2021-01-01").stamp("fee", "50")
        town.export(Path(scratch, "rows.csv"), recipient="A lender")
        said = [
            [run, day, town.sql_rows("FROM entities", known_at=run, as_of=day).rows] for run in (1, 4) for day in DAYS
        ]
        with zipfile.ZipFile(Path(__file__).with_name("format-1-rows.zip"), "x", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("said.json", json.dumps(said))
            for path in sorted(path for path in folder.rglob("*") if path.is_file()):
                archive.write(path, path.relative_to(folder))


if __name__ == "__main__":
    main()
