"""`purge`: destroying withdrawn evidence."""

import sys
from collections.abc import Iterator
from typing import Any

import click

from muniment import Project
from muniment.cli import complete
from muniment.cli.options import reason, trust
from muniment.cli.shell import command
from muniment.cli.text import SCREENFUL, grid, plain
from muniment.model.canonical import short
from muniment.model.reports import Purged
from muniment.support.errors import counted


def _plan_lines(result: Purged) -> Iterator[str]:
    verb = "Purged" if result.run else "This would destroy"
    yield f"{verb} {counted(len(result.captures), 'capture')}:"
    rows = [
        [f"{one.source}#{one.number}", one.date, one.name, one.size, f"sha256:{short(one.address)}…"]
        for one in result.captures
    ]
    yield from grid(rows, "  ")
    yield f"In all {counted(result.blobs, 'blob')}: their bytes, the tables made from them, and whatever no run names."
    if result.shared_pages:
        yield f"{result.shared_pages:,} pages stay, since surviving captures have the same bytes."
    if result.unanswered:
        yield f"What earlier runs said of these can no longer be asked or bundled: {', '.join(result.unanswered)}."
    if result.deliveries:
        yield from ["", "Others may hold copies:", *(f"  {one}" for one in result.deliveries)]


def _purge_lines(result: Purged) -> Iterator[str]:
    yield from (*_plan_lines(result), "")
    if result.run:
        yield f"Recorded as run {result.run}."
    else:
        yield "Nothing was removed. To go ahead, add --yes."
    if result.remaining:
        yield f"NOT REMOVED: {counted(len(result.remaining), 'blob')}. Run this again when their locks have ended."
        yield from (f"  {what}" for what in result.remaining[:SCREENFUL])


def _purge_status(result: Purged) -> int:
    if result.run and not result.remaining:
        return 0
    return 3


@command(
    _purge_lines,
    _purge_status,
    examples=['purge listings --reason "The licence has ended"'],
)
@click.argument("targets", metavar="SOURCE|CAPTURE...", nargs=-1, required=True, shell_complete=complete.sources)
@reason
@click.option("--yes", is_flag=True, help="Do not ask.")
@trust
def purge(project: Project, yes: bool, **options: Any) -> Purged:
    """Destroy withdrawn evidence, for good. It shows its plan first."""
    if not yes:
        plan = project.purge(**options)
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            return plan
        sys.stderr.writelines(f"{plain(line)}\n" for line in _plan_lines(plan))
        if click.prompt("\nType purge to go ahead", err=True, default="", show_default=False) != "purge":
            return plan
    return project.purge(confirm=True, **options)
