"""How the cost of everyday work grows: each axis at one size, and at ten times that.

Usage: python benchmarks/growth.py [AXIS]...

Times are processor seconds within this process, so that starting Python hides nothing. A ratio near 1 is flat, one
near 10 is linear, and one far above 10 is a fault.
"""

import os
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

import timing  # noqa: F401  (it keeps keys out of the user's home)

from muniment import Project

LONG_AGO = 1_600_000_000


@dataclass(frozen=True)
class Size:
    rows: int = 200
    columns: int = 4
    releases: int = 1
    sources: int = 1
    decisions: int = 0
    deliveries: int = 1
    depth: int = 1


AXES = {"rows": 20_000, "columns": 20, "releases": 10, "sources": 10, "decisions": 15, "deliveries": 10, "depth": 3}


class Town:
    """Each source is a county of its own, and the first of them gets a release every night."""

    def __init__(self, folder, size):
        self.folder, self.size, self.nights = folder, size, 0
        folder.mkdir()
        for source in range(size.sources):
            self.write_release(source, 0)
        self.write_settings()

    @property
    def project(self):
        """Opened afresh, as each command would, with nothing in memory."""
        return Project(self.folder)

    def write_release(self, source, night):
        """Each night revalues two more rows."""
        lines = [",".join(["id", *(f"c{column}" for column in range(self.size.columns))])]
        for row in range(self.size.rows):
            value = row * 7 + source + (row < 2 * night)
            lines.append(",".join([f"p{row}", *(str(value + column) for column in range(self.size.columns))]))
        path = self.folder / f"{source}-{night}.csv"
        path.write_text("\n".join(lines))
        os.utime(path, (LONG_AGO, LONG_AGO))  # a file that has only just been written is hashed at every build

    def write_settings(self):
        columns = [f"c{column}" for column in range(self.size.columns)]
        lines = ["[fields]", *(f'{column} = "integer"' for column in columns)]
        for level in range(self.size.depth):
            before = f"d{level - 1}" if level else "c0"
            lines.append(f'd{level} = {{ type = "integer", derive = "{before} + 1" }}')
        for source in range(self.size.sources):
            nights = range(self.nights + 1) if source == 0 else [0]
            releases = ", ".join(f'{date(2010, 1, 1) + timedelta(night)} = "{source}-{night}.csv"' for night in nights)
            lines += [f"[sources.s{source}]", f"releases = {{ {releases} }}", f'jurisdiction = "j{source}"']
            lines += ['key = "id"', f"[sources.s{source}.fields]", *(f'{column} = "{column}"' for column in columns)]
        (self.folder / "muniment.toml").write_text("\n".join(lines))

    def next_night(self):
        self.nights += 1
        self.write_release(0, self.nights)
        self.write_settings()

    def live_its_past(self):
        self.project.build()
        for _ in range(self.size.releases - 1):
            self.next_night()
            self.project.build()
        for number in range(self.size.decisions):
            self.project.correct(f"j0/p{number + 20}", "c1", str(number), reason="Seen on site")
        for number in range(self.size.deliveries):
            if number:
                self.next_night()
                self.project.build()
            self.project.export(self.folder / "out.csv", recipient=f"client {number % 5}")

    def stored_bytes(self):
        return sum(path.stat().st_size for path in (self.folder / ".muniment").rglob("*") if path.is_file())


def seconds(work, rounds=2):
    """The best of some rounds."""
    taken = []
    for _ in range(rounds):
        start = time.process_time()
        work()
        taken.append(time.process_time() - start)
    return min(taken)


def measure(folder, size):
    town, deepest = Town(folder, size), f"d{size.depth - 1}"
    costs = {"its past": seconds(town.live_its_past, 1)}
    town.next_night()
    costs["plan"] = seconds(lambda: town.project.build(plan=True))
    before = town.stored_bytes()
    costs["next build"] = seconds(town.project.build, 1)
    costs["its bytes"] = town.stored_bytes() - before
    costs["why"] = seconds(lambda: town.project.why("j0/p1", deepest))
    costs["status"] = seconds(lambda: town.project.status())
    costs["deliveries"] = seconds(lambda: town.project.deliveries(limit=5))
    costs["audit_log"] = seconds(lambda: town.project.sql_rows("SELECT max(token), max(run) FROM audit_log"))
    costs["impact"] = seconds(lambda: town.project.impact("s0.c0", limit=5))
    costs["export"] = seconds(lambda: town.project.export(folder / "out.parquet"))
    return costs


def main():
    with tempfile.TemporaryDirectory() as scratch:
        works = list(measure(Path(scratch, "warm-up"), Size()))
        print(f"| Axis | {' | '.join(works)} |\n|---|{'--:|' * len(works)}")
        for axis in sys.argv[1:] or AXES:
            small, large = (
                measure(Path(scratch, f"{axis}-{times}"), replace(Size(), **{axis: AXES[axis] * times}))
                for times in (1, 10)
            )
            ratios = " | ".join(f"{large[work] / small[work]:.1f}" for work in works)
            print(f"| {axis}, {AXES[axis]:,} to {AXES[axis] * 10:,} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
