"""`sources`: what each source covers, and whether its field map still fits."""

from collections.abc import Iterator
from typing import Any

import click

from muniment import Project
from muniment.cli.commands.status import troubles
from muniment.cli.options import trust
from muniment.cli.shell import command
from muniment.cli.text import grid
from muniment.explain.words import clipped
from muniment.model.reports import Coverage, Sources


def _sources_lines(result: Sources) -> Iterator[str]:
    rows = [
        [
            _with_kind(one),
            one.status and one.status.state,
            len(one.fields),
            one.records,
            one.last_capture or "never",
            one.link,
        ]
        for one in result.sources
    ]
    yield from grid([["source", "state", "fields mapped", "records", "last capture", "link"], *rows])
    yield from troubles([one.status for one in result.sources if one.status and one.status.state != "ok"])
    for item in result.sources:
        if not item.check:
            continue
        verdict = "could not check" if item.check == "unchecked" else item.check
        yield from ("", f"{item.source}: {verdict}")
        yield from (f'  missing   "{column.what}". {column.problem}' for column in item.missing)
        if item.unmapped:
            yield f"  unmapped  {', '.join(item.unmapped)}"
        if traced := item.traced:
            value = clipped(traced.value, 40)
            yield f"  traced    {traced.entity} {traced.field} = {value}  {traced.token}"
        if item.problem:
            yield f"  {item.problem}"


def _with_kind(one: Coverage) -> str:
    return f"{one.source} ({one.kind})" if one.kind else one.source


def _sources_status(result: Sources) -> int:
    checks = {source.check for source in result.sources}
    if "failed" in checks:
        return 1
    if "unchecked" in checks:
        return 3
    return 0


@command(_sources_lines, _sources_status, examples=["sources --check"])
@click.option("--check", is_flag=True, help="Compare each field map with what its source offers, and trace a value.")
@trust
def sources(project: Project, **options: Any) -> Sources:
    """Each source, with its link, its fields and its last capture."""
    return project.sources(**options)
