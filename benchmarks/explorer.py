"""Pages of the explorer, for entities that are drawn at random from a large roll, from the first request on.

Usage: python benchmarks/explorer.py [--rows N]
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import roll
from timing import MUNIMENT, Timer, apart

REQUESTS, CLIENTS = 500, 20
VALUES = [f"/v/{field}" for field in ("zoning", "district", "lot_area", "improvement_value")]


def measure(client, name, paths, clients=1):
    def timed(path):
        start = time.perf_counter()
        return client.get(path).status_code, (time.perf_counter() - start) * 1000

    with ThreadPoolExecutor(clients) as pool:
        statuses, took = zip(*pool.map(timed, paths), strict=True)
    figures = " | ".join(f"{figure:,.0f}" for figure in (took[0], *np.percentile(took, [50, 95])))
    print(f"| {name} | {len(took):,} | {figures} | {sum(status != 200 for status in statuses)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows, rng = parser.parse_args().rows, random.Random(1)

    def pages(*starts):
        return [f"{rng.choice(starts)}/us-xx-example/{rng.randrange(rows) * 7 + 1000:010d}" for _ in range(REQUESTS)]

    print(f"{rows:,} entities on {os.cpu_count()} cores\n")
    print("| Page | Requests | First ms | Median ms | 95th percentile ms | Errors |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        files = [
            apart(roll.write, Path(scratch, f"roll{n}.csv"), rows, changed=n > 0, shuffled=n > 1) for n in range(3)
        ]
        for name, count in (("one source", 1), ("three sources", 3)):
            roll.rivals(folder := Path(scratch, name), *files[:count])
            Timer().muniment("build", folder, "build")
            command = [MUNIMENT, "-C", folder, "serve", "--port", "0", "--json"]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
                url = json.loads("".join(server.stdout.readline() for _ in range(3)))["url"]
                with httpx.Client(base_url=url, timeout=120, follow_redirects=True) as client:
                    measure(client, f"entity, {name}", pages("/e"))
                    measure(client, f"value, {name}", pages(*VALUES))
                    measure(client, f"both, {name}, {CLIENTS} clients", pages("/e") + pages(*VALUES), CLIENTS)
                    measure(client, f"search, {name}", [f"/?q={rng.randrange(9000)} oak st" for _ in range(40)])
                server.terminate()


if __name__ == "__main__":
    main()
