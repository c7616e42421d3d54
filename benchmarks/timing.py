"""Times whole processes, by the clock and by the processor, and notes their peak memory."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

MUNIMENT = str(Path(sys.executable).with_name("muniment"))
HOME = tempfile.TemporaryDirectory(prefix="muniment-home-")
os.environ["MUNIMENT_HOME"] = HOME.name  # so that no key or checkpoint is left behind
PER_MEGABYTE = 1e6 if sys.platform == "darwin" else 1e3


def apart(function, *arguments, **options):
    """In another process, since a child's peak memory would otherwise count this one's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments, **options).result()


class Timer:
    def __init__(self):
        self.seconds, self.processor, self.megabytes = defaultdict(list), defaultdict(list), defaultdict(list)

    def __call__(self, name, *command):
        with tempfile.TemporaryFile() as output:
            os.sync()  # or this process would wait for the last one's writes
            start = time.perf_counter()
            process = subprocess.Popen(command, stdout=output)
            _, status, usage = os.wait4(process.pid, 0)
            self.seconds[name].append(time.perf_counter() - start)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                sys.exit(f"{name} failed with status {process.returncode}")
            self.processor[name].append(usage.ru_utime + usage.ru_stime)
            self.megabytes[name].append(usage.ru_maxrss / PER_MEGABYTE)
            output.seek(0)
            return output.read()

    def median(self, name):
        return statistics.median(self.seconds[name])

    def muniment(self, name, folder, *arguments):
        return json.loads(self(name, MUNIMENT, "-C", folder, "--json", *arguments))

    def table(self, ratios, *, clock=True):
        """Each of `ratios` is a name, and that of what it is compared with."""
        measures = {"Seconds": self.seconds} if clock else {}
        measures["Processor seconds"] = self.processor
        print("| Work | Beside |", *(f"{title} | Ratio |" for title in measures), "Peak MB |")
        print("|---|---|" + "--:|--:|" * len(measures) + "--:|")
        for name, base in ratios:
            cells = [name, base or ""]
            for taken in measures.values():
                own = statistics.median(taken[name])
                cells += [f"{own:.2f}", f"{own / statistics.median(taken[base]):.2f}" if base else ""]
            print("|", " | ".join(cells), f"| {max(self.megabytes[name]):.0f} |", flush=True)
