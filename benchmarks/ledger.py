"""`verify` beside unpacking and hashing the same files, and `why` on a ledger of 100,000 runs.

Usage: python benchmarks/ledger.py [--rows N] [--runs N]
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import roll
from msgspec.structs import replace
from timing import Timer, apart

HASH = """
import hashlib, pathlib, sys, zstandard
store = pathlib.Path(sys.argv[1])
for path in store.rglob("*"):
    if path.suffix == ".patch":
        [whole] = store.rglob(path.read_bytes()[-68:-4].decode() + ".zst")
        base = zstandard.ZstdCompressionDict(zstandard.open(whole).read(), dict_type=zstandard.DICT_TYPE_RAWCONTENT)
        unpacker = zstandard.ZstdDecompressor(base, max_window_size=1 << 30)
        hashlib.file_digest(zstandard.open(path, dctx=unpacker), "sha256")
    elif path.is_file():
        hashlib.file_digest(zstandard.open(path) if path.suffix == ".zst" else path.open("rb"), "sha256")
"""


def lengthen(folder, runs):
    """Signed runs like the last, which is a delivery. They are not synced, which only the making would wait for."""
    from muniment.store import Store, home, objects_at

    store = Store(objects_at(folder / ".muniment"))
    head, sign = store.ledger.head(), partial(home.signer().note, store.id)
    with mock.patch("os.fsync", lambda _: None):
        for position in range(head.run.position + 1, runs + 1):
            run = replace(head.run, id=f"{position:016x}", position=position, previous=head.run.latest)
            head = store.ledger.append(run, head, sign)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=100_000)
    options, timer = parser.parse_args(), Timer()
    with tempfile.TemporaryDirectory() as scratch:
        folder, entity = Path(scratch, "project"), f"{options.rows // 2 * 7 + 1000:010d}"
        files = [
            apart(roll.write, Path(scratch, f"{n}.csv"), options.rows, changed=bool(n), shuffled=n > 1)
            for n in range(3)
        ]
        roll.project(folder, *files)
        timer.muniment("build", folder, "build")
        token = timer.muniment("why", folder, "why", entity, "district")["token"]
        for _ in range(5):
            timer("unpack and hash", sys.executable, "-c", HASH, folder / ".muniment")
            assert timer.muniment("verify", folder, "verify")["ok"]
        roll.districts(folder, "Rural")
        timer.muniment("build", folder, "build")
        timer.muniment("export", folder, "export", Path(scratch, "out.csv"), "--field", "units")
        apart(lengthen, folder, options.runs)
        for _ in range(5):
            assert timer.muniment("why, by entity", folder, "why", entity, "district")["token"] != token
            assert timer.muniment("why, by a token of run 1", folder, "why", token)["status"] == "ended"
        assert timer.muniment("verify, all of those runs", folder, "verify")["runs"] == options.runs
    print(f"Three releases of {options.rows:,} rows on {os.cpu_count()} cores, then {options.runs:,} runs\n")
    timer.table(
        [("unpack and hash", None), ("verify", "unpack and hash"), *((name, None) for name in list(timer.seconds)[-3:])]
    )


if __name__ == "__main__":
    main()
