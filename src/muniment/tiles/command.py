"""A run of tiles around another program."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from muniment.support.errors import InputError
from muniment.tiles import intervals
from muniment.tiles.archives import fingerprints, written_since
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.grid import grid_of
from muniment.tiles.journal import OpenTileRun
from muniment.tiles.lists import Which, only, parse_zooms

JOURNAL, RUN = "MUNIMENT_TILES_DONE", "MUNIMENT_RUN"


def run_command(
    run: OpenTileRun, command: Sequence[str], given: Which, output: IO[Any] | None, *, everything: bool
) -> tuple[int, list[str]]:
    """Its exit status, and warnings. Where it is unclear whether it made a tile, it is taken not to have."""
    grid = grid_of(run.making.grid)
    warnings = []

    def listed(path: str | os.PathLike[str]) -> TileCoverage:
        return Which(lists=[path], meaning=given.meaning, zoom=given.zoom, of_a_pass=bool(run.expiry)).coverage(grid)

    # An expiry list grows while the command runs, so one that is there already is read now.
    early = {path: listed(path) for path in given.lists if path == "-" or Path(path).exists()}
    planned = replace(given, lists=(), archive=None).coverage(grid)
    archive = Path(given.archive) if given.archive else None
    before = fingerprints(archive) if archive and not everything else intervals.NOTHING
    with run:
        try:
            environment = os.environ | {JOURNAL: str(run.journal), RUN: run.id}
            status = subprocess.run(command, env=environment, stdout=output, check=False).returncode
        except (OSError, IndexError) as error:
            run.abandon()
            raise InputError(f"The command cannot be started: {error}.", "Give it after --.") from None
        if status:
            run.failure = f"its command ended with status {status}"
            return status, []
        if not (given or run.journal.stat().st_size):  # it may not know of the journal
            run.expiry = None
        run.cover(planned)
        for path in given.lists:
            was = early.get(path) or listed(path)
            now = was
            if path in early and Path(path).is_file():
                now = listed(path)
            both = TileCoverage(grid, {z: intervals.combine(was[z], now[z], np.logical_and) for z in was.zooms})
            if not now.zooms or both.counts == was.counts:
                run.cover(was)
            else:
                run.cover(both)
                run.expiry = None
                warnings.append(f"{path} was rewritten, so only tiles in both versions count. Remove it first.")
        if archive:
            run.cover(only(written_since(before, archive, grid), parse_zooms(given.zoom)))
            if len(before) and archive.is_file():
                warnings.append(f"Of {archive}, only the tiles that changed count. If all were made again, give --all.")
    if run.result and not (run.result.tiles or given):
        warnings.append(f"It named no tile. Have it list them in ${JOURNAL}, or give --list.")
    return 0, warnings
