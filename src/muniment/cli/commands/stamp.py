"""`stamp`, for workers in other languages."""

import signal
import sys
from io import BufferedIOBase
from typing import cast

from muniment import Project
from muniment.cli.shell import command
from muniment.model.reports import Stamped


def _no_lines(result: Stamped) -> list[str]:
    """The result has gone out already, as the reply to `commit`."""
    return []


@command(_no_lines, lambda result: 3 if result.held else 0, examples=["stamp --store evidence"], kinds=True)
def stamp(project: Project) -> Stamped:
    """Take a worker's run as JSON Lines, on standard input.

    Each request gets one line in reply. The calls are source, rule, capture, record, complete and commit.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the run can still say where its bytes are
    return project.stamp(cast(BufferedIOBase, sys.stdin.buffer), cast(BufferedIOBase, sys.stdout.buffer))
