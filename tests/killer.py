"""Builds a project again and again, and kills each build. Forking saves loading the libraries every time."""

import gc
import itertools
import json
import os
import random
import signal
import sys
import time
from pathlib import Path

import buckets
import cachetools  # noqa: F401
import platformdirs  # noqa: F401

import muniment.build.project
import muniment.explain.build_report
import muniment.read.delimited
import muniment.store.home
from muniment import Project

folder, wanted, rng = Path(sys.argv[1]), int(sys.argv[2]), random.Random(6)
killed, done, longest = 0, [], 0.0
muniment.store.home.signer_of(muniment.store.home.new_key(), "nowhere")  # loads the libraries that sign
if "s3://" in (folder / "muniment.toml").read_text():
    buckets.new_client()
gc.freeze()  # or each child would copy all memory, by looking through it for garbage


def build(last_write, pipe):
    calls = itertools.count(1)

    def deadly(function):
        def call(*arguments):
            if next(calls) == last_write:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments)

        return call

    # What a killed process wrote stays written, synced or not, so there is no need to wait for the disk.
    os.fsync, os.link = deadly(os.fstat), deadly(os.link)
    built = Project(folder).build()
    os.write(pipe, json.dumps([built.run, built.position]).encode())


for number in itertools.count():
    if killed == wanted:
        break
    # A few builds are left to finish, and the first of them shows how long one takes.
    how = "spared" if number % 25 == 2 else rng.choice(["at a write", "at a time"]) if longest else "at a write"
    if number % 10 == 2:
        (folder / "roll.csv").write_text(f"id,zone\n1,R{number}\n")
    last_write, (result, pipe), started = rng.randint(1, 24) * (how == "at a write"), os.pipe(), time.monotonic()
    if not (child := os.fork()):
        try:
            build(last_write, pipe)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(pipe)
    if how == "at a time":
        time.sleep(rng.uniform(0, longest))
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -9), f"build {number} failed"
    longest = longest or (time.monotonic() - started) * (how == "spared")
    killed += status == -9
    if (said := os.read(result, 100)) and json.loads(said)[0]:
        done.append(json.loads(said))
    if not status:
        (folder / "roll.csv").write_text(f"id,zone\n1,C{number}\n")
    os.close(result)
print(json.dumps({"killed": killed, "done": done}))
