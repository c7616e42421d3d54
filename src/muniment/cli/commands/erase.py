"""`erase`: destroying what is known of a person."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import click

from muniment import Project
from muniment.cli.shell import command
from muniment.cli.text import SCREENFUL, grid, plain
from muniment.cli.whom import require_entity_or_table, whom_and_why
from muniment.model.canonical import short
from muniment.model.erasure import Erased


def _some(title: str, lines: list[str], more: int = 0) -> Iterator[str]:
    if lines:
        yield from ("", title, *lines[:SCREENFUL])
    if more := more + len(lines[SCREENFUL:]):
        yield f"  … and {more:,} more. --json lists them."


def _plan_lines(result: Erased) -> Iterator[str]:
    if result.entities:
        named, related = result.entities[0], ""
        if len(result.entities) > 1:
            named += f" and {len(result.entities) - 1:,} more"
        if result.related:
            related = f", with {result.related:,} related"
        yield f"{'Erased' if result.run else 'This would erase'} {named}{related}."
        yield f"In all: {result.in_words}."
    rows = [
        [f"{one.source}#{one.number}", one.date, one.name, f"sha256:{short(one.address)}…", _fate(bool(one.copies))]
        for one in result.captures
    ]
    yield from _some("A redacted copy has the other cells of each table that a source reads:", list(grid(rows, "  ")))
    rows = [[one.where, one.column, f"as in {one.same_as}"] for one in result.elsewhere]
    yield from _some("The same text also appears here, and stays:", list(grid(rows, "  ")), result.more_elsewhere)
    yield from _some("Others may hold copies:", [f"  {line}" for line in result.deliveries])
    yield from _some(
        "These files of the project still have the cells, and are yours to delete:",
        [f"  {one}" for one in result.originals],
    )
    if result.owed and result.entities:
        yield ""
    yield from (f"OWED  {why}" for why in result.owed)


def _fate(has_a_copy: bool) -> str:
    return "redacted copy" if has_a_copy else "no reader understands it, so no copy"


def _erase_lines(result: Erased) -> Iterator[str]:
    yield from (*_plan_lines(result), "")
    if result.run:
        yield f"Recorded as run {result.run}. The signed receipt is {result.receipt_file}."
    elif result.suppression:
        yield f"Nothing was erased. Run {result.suppression} suppresses it, and `muniment status` lists it as owed."
    else:
        yield "Nothing was suppressed or erased. To go ahead, add --yes."


def _erase_status(result: Erased) -> int:
    if result.run and not result.owed:
        return 0
    return 3


@command(
    _erase_lines,
    _erase_status,
    kinds=True,
    examples=['erase 01-014 --reason "Request 2025-114"', 'erase --table requests.csv --reason "March requests" --yes'],
)
@whom_and_why
@click.option("--all-text", is_flag=True, help="Erase each reason typed about it, even one that seems to name nobody.")
@click.option("--receipt", metavar="FILE", help="Where the receipt goes. By default, erasure-RUN.txt in the project.")
@click.option("--yes", is_flag=True, help="Do not ask.")
def erase(
    project: Project,
    entity: str | None,
    fields: tuple[str, ...],
    table: str | None,
    key: str | None,
    yes: bool,
    **options: Any,
) -> Erased:
    """Suppress an entity's personal fields, and destroy their cells for good. It shows its plan first.

    With FIELDs, it erases those instead. Everyone else's tokens and proofs stand.
    """
    require_entity_or_table("erase", entity, table, key)
    if table:
        run = partial(project.erase_table, table, key=key, **options)
    else:
        run = partial(project.erase, str(entity), fields, **options)
    if not yes:
        plan = run()
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            return plan
        sys.stderr.writelines(f"{plain(line)}\n" for line in _plan_lines(plan))
        if click.prompt("\nType erase to go ahead", err=True, default="", show_default=False) != "erase":
            return plan
    return run(confirm=True)
