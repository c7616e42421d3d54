"""The short questions: `search`, `history`, `conflicts`, `quarantine`, `impact` and `log`."""

from collections.abc import Iterator
from typing import Any

import click

from muniment import Project
from muniment.cli import complete
from muniment.cli.commands.deliver import affected
from muniment.cli.commands.status import troubles
from muniment.cli.options import as_of, known_at, limit
from muniment.cli.phrases import cells, decision_in_words, entity_of, of_kind, place, some_names
from muniment.cli.shell import command
from muniment.cli.text import grid, more
from muniment.explain.words import clipped, searched
from muniment.model import clock, tokens
from muniment.model.answers import Conflicts, History, Impact, Quarantine, Rival
from muniment.model.canonical import short
from muniment.model.overviews import Hits
from muniment.model.reports import Log
from muniment.support.errors import counted


def _search_lines(found: Hits) -> Iterator[str]:
    if not found.count:
        yield "Nothing matches."
    for looked in found.searched:
        yield f"{looked.kind}: {searched(looked)}" if looked.kind else searched(looked)
    rows = [
        [of_kind(hit.kind, hit.entity), hit.address, hit.retired, "near" if hit.near else None] for hit in found.hits
    ]
    yield from grid(rows)
    yield from more(len(found.hits), found.count)


@command(_search_lines, lambda found: int(not found.count), examples=['search "10 mill st"'], kinds=True)
@click.argument("text")
@limit
def search(project: Project, **options: Any) -> Hits:
    """Find entities by address, by the start of an id, or by token."""
    return project.search(**options)


def _history_lines(found: History) -> Iterator[str]:
    field = None
    for span in found.history:
        if span.field != field:
            if field is not None:
                yield ""
            field = span.field
            yield f"{found.entity}  {field}"
        mark = "   (preferred)" if span.preferred else ""
        if span.interpreted:
            mark = f" (interpreted){mark}"
        yield f"  {clipped(span.value)}{mark}"
        stated = f"first stated {span.first_stated}, last confirmed {span.last_confirmed}"
        if span.effective != span.first_stated:
            stated += f", effective {span.effective}"
        if span.source:
            stated = f"{span.source}: {stated}"
        yield f"    {stated}"
        if span.ended:
            yield f"    ended {span.ended.date}, {span.ended.reason}: {span.ended.detail}"
        yield f"    {span.token}"
    for name, day in found.cut_short.items():
        yield f"{name} changed too often to list its claims from before {day}. Ask `why` with --as-of."
    if found.purged:
        yield f"Any claims that rested on purged evidence are missing from: {', '.join(found.purged)}."
    if erasure := found.erased:
        yield f"The claims that {erasure.actor} erased on {erasure.time[:10]}, in run {erasure.run}, are missing."
    if not (found.history or found.purged or found.erased):
        yield f"{found.entity}: nothing was ever claimed."


@command(_history_lines, examples=["history 01-014 zoning"], kinds=True)
@click.argument("entity")
@click.argument("field", required=False, shell_complete=complete.fields)
@known_at
def history(project: Project, **options: Any) -> History:
    """Each value: when first stated, last confirmed, and why it ended."""
    return project.history(**options)


def _conflicts_lines(found: Conflicts) -> Iterator[str]:
    yield f"{found.count:,} conflicts" + "".join(f", {count:,} in {field}" for field, count in found.by_field.items())
    if found.conflicts:
        yield ""
        rows = [
            [
                of_kind(item.kind, item.entity),
                item.field,
                _rival(item.winner),
                _losers(item.losers),
                item.selection.explanation,
            ]
            for item in found.conflicts
        ]
        yield from grid([["entity", "field", "won", "lost", "because"], *rows])
    yield from more(len(found.conflicts), found.count)


def _losers(losers: list[Rival]) -> str:
    shown = ", ".join(map(_rival, losers[:3]))
    if len(losers) > 3:
        shown += ", …"
    return shown


def _rival(rival: Rival) -> str:
    sourceless = "a correction" if tokens.parse(rival.token).mark == "c" else "derived"
    return f"{clipped(rival.value, 30)} ({rival.source or sourceless})"


@command(_conflicts_lines, examples=["conflicts floor_area --tolerance 2%"], kinds=True)
@click.argument("field", required=False, shell_complete=complete.fields)
@click.option("--tolerance", metavar="AMOUNT|N%", help="Numbers this close agree.")
@click.option("--other-records", is_flag=True, help="Also a source's earlier records, and a lot's other districts.")
@limit
@as_of
@known_at
def conflicts(project: Project, **options: Any) -> Conflicts:
    """Where sources disagree, who won, and by what criterion."""
    return project.conflicts(**options)


def _quarantine_lines(found: Quarantine) -> Iterator[str]:
    yield f"{found.count:,} in quarantine"
    if found.count:
        yield ""
        counts = sorted(found.by_reason, key=lambda count: -count.count)
        reasons = [
            [count.count, count.source or count.kind, count.field or "(the row)", count.reason] for count in counts[:30]
        ]
        yield from grid(reasons, "  ")
        yield ""
        items = [
            [place(item.file, item.locator), of_kind(item.kind, item.entity), item.field, cells(item.raw), item.reason]
            for item in found.items
        ]
        yield from grid(items, "  ")
        yield from more(len(found.items), found.count)


@command(_quarantine_lines, examples=["quarantine assessor --field year_built"], kinds=True)
@click.argument("source", required=False, shell_complete=complete.sources)
@click.option("--field", shell_complete=complete.fields, help="Only this field.")
@limit
def quarantine(project: Project, **options: Any) -> Quarantine:
    """Rows and cells that were set aside, with place and reason."""
    return project.quarantine(**options)


def _impact_lines(found: Impact) -> Iterator[str]:
    preferred = f"{found.preferred:,} preferred values of {found.entities:,} entities"
    yield f"On the {found.kind} {found.target} rest {counted(found.claims, 'claim')}, and {preferred}."
    if found.by_field:
        yield ""
        fields = [[name, item.claims, item.preferred] for name, item in found.by_field.items()]
        yield from grid([["field", "claims ever", "preferred now"], *fields], "  ")
        yield ""
        values = [[entity_of(item), item.field, clipped(item.value, 40), item.token] for item in found.values]
        yield from grid(values, "  ")
        yield from more(len(found.values), found.preferred)
    yield from affected(found.deliveries)


@command(_impact_lines, kinds=True, examples=["impact districts.csv"])
@click.argument("target", metavar="RULE|TABLE|CAPTURE|SOURCE", shell_complete=complete.sources)
@limit
def impact(project: Project, **options: Any) -> Impact:
    """Everything that rests on a rule, table, capture or source.

    A rule is SOURCE.FIELD or a version; a table is a file name or an address; a capture is an address or SOURCE@DATE.
    """
    return project.impact(**options)


def _log_lines(result: Log) -> Iterator[str]:
    for run in result.runs:
        yield f"{run.position}  {run.id}  {run.kind}  {clock.in_words(run.time)}  {run.actor}"
        yield from (f"     captured  {capture.name}  sha256:{short(capture.address)}…" for capture in run.captures)
        if run.rules:
            yield f"     rules     {some_names([rule.name for rule in run.rules])}"
        if run.about:
            yield f"     of        {run.about}"
        yield from (f"     decided   {decision_in_words(decision)}" for decision in run.decisions)
    yield from troubles(result.ailing)


@command(_log_lines, examples=["log --limit 5"])
@limit
def log(project: Project, **options: Any) -> Log:
    """The runs of the ledger, newest first."""
    return project.log(**options)
