"""The peak memory of capturing ever larger ArcGIS layers, from the tests' stand-in on loopback.

Usage: PYTHONPATH=tests python benchmarks/fetch.py [FEATURES]...
"""

import sys
import tempfile
from multiprocessing import Pipe, Process
from pathlib import Path

from standin import Layer, Server
from timing import PER_MEGABYTE, Timer

PROJECT = """
[fields]
shape = "geometry"
address = "text"
value = "integer"
sold = "date"

[sources.parcels]
arcgis = "{url}/rest/services/Parcels/MapServer/0"
requests_per_second = 1000
jurisdiction = "j"
key = "PIN"
fields = {{ shape = "geometry", address = "ADDRESS", value = "VALUE", sold = "SOLD" }}
"""
BUILD = """
import resource, sys, muniment
def note(task, done, total):
    if "fetching" in task and done == total:
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
report = muniment.Project(sys.argv[1], progress=note).build().sources["parcels"]
assert (report.records, report.partial) == (int(sys.argv[2]), None)
"""


def feature(number):
    x, y = -87.9 + number % 1000 * 0.0003, 41.7 + number // 1000 * 0.0003
    ring = [[x, y], [x, y + 0.0002], [x + 0.0002, y + 0.0002], [x + 0.0002, y], [x, y]]
    attributes = {"PIN": f"{number:010d}", "ADDRESS": f"{number} Mill Street", "VALUE": number * 37 % 900_000}
    return attributes | {"SOLD": number % 20_000 * 86_400_000, "geometry": {"rings": [ring]}}


def serve(features, pipe):
    server = Server()
    server.routes["/MapServer/0"] = Layer(list(map(feature, range(features))), cap=2000, types={"SOLD": "Date"})
    pipe.send(server.url)
    pipe.recv()


def main():
    timer, sizes = Timer(), list(map(int, sys.argv[1:])) or [125_000, 500_000, 1_000_000]
    print("| Features | Seconds | Peak MB by the last page | Peak MB of the whole build |\n|--:|--:|--:|--:|")
    for features in sizes:
        ours, theirs = Pipe()
        # In a process of its own, or a child's peak memory would count the layer too.
        Process(target=serve, args=(features, theirs), daemon=True).start()
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "muniment.toml").write_text(PROJECT.format(url=ours.recv()))
            fetched = int(timer(features, sys.executable, "-c", BUILD, folder, str(features))) / PER_MEGABYTE
        ours.send("done")
        print(f"| {features:,} | {timer.median(features):.0f} | {fetched:.0f} | {timer.megabytes[features][0]:.0f} |")


if __name__ == "__main__":
    main()
