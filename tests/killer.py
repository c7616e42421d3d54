"""Builds a project again and again, and kills each build. Forking saves loading the libraries every time."""

import itertools
import json
import os
import random
import signal
import sys
import time
from pathlib import Path

from muniment import Project

folder, wanted, rng = Path(sys.argv[1]), int(sys.argv[2]), random.Random(6)
killed, done, longest = 0, [], 0.0


def build(last_write, pipe):
    calls = itertools.count(1)

    def deadly(function):
        def call(*arguments):
            if next(calls) == last_write:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments)

        return call

    os.fsync, os.link = deadly(os.fsync), deadly(os.link)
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
