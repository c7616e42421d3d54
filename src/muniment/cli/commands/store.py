"""`store`: testing where it is kept, and copying it."""

from collections.abc import Iterator
from typing import Any

import click

from muniment import Project
from muniment.cli.commands.verify import verify_lines, verify_status
from muniment.cli.options import keys
from muniment.cli.shell import command
from muniment.cli.text import SCREENFUL, grid
from muniment.model.reports import Copied, Probed
from muniment.support.errors import counted


@click.group()
def store() -> None:
    """Test where the store is kept, or copy it: check, copy."""


def _check_lines(result: Probed) -> Iterator[str]:
    words = {"enforced": "yes", "failed": "NO", "absent": "no", "unchecked": "unknown"}
    rows = [[words[probe.result], probe.promise, probe.detail] for probe in result.probes]
    yield from (result.store, "", *grid(rows, "  "))


def _check_status(result: Probed) -> int:
    found = {probe.result for probe in result.probes}
    if "failed" in found:
        return 1
    if "unchecked" in found:
        return 3
    return 0


@command(_check_lines, _check_status, examples=["store check"], group=store)
def check(project: Project) -> Probed:
    """Find out, by trying, what the folder or bucket enforces."""
    return project.store_check()


def _copy_status(result: Copied) -> int:
    if status := verify_status(result.verified):
        return status
    if result.remaining:
        return 3
    return 0


def _copy_lines(result: Copied) -> Iterator[str]:
    counts = f"{counted(result.runs, 'run')} and {counted(result.blobs, 'blob')}"
    yield f"Copied {counts} from {result.source} to {result.target}."
    if result.removed:
        yield f"Removed {counted(result.removed, 'blob')} that had been purged."
    yield from (f"  not removed  {what}" for what in result.remaining[:SCREENFUL])
    yield from verify_lines(result.verified)


@command(
    _copy_lines,
    _copy_status,
    examples=["store copy s3://land/evidence"],
    group=store,
)
@click.argument("places", metavar="[FROM] TO", nargs=-1, required=True)
@keys
def copy(project: Project, places: tuple[str, ...], **options: Any) -> Copied:
    """Bring a copy up to date, and verify it. FROM is this store by default."""
    if len(places) > 2:
        raise click.UsageError("Give TO, or FROM and TO.")
    source = places[0] if len(places) == 2 else None
    return project.store_copy(places[-1], source=source, **options)
