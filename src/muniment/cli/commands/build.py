"""`build`, for a terminal and as Markdown for a pull request."""

from collections.abc import Iterator, Sequence
from typing import Any

import click

from muniment import Project
from muniment.cli import complete
from muniment.cli.commands.deliver import affected
from muniment.cli.commands.diff import changes_lines, changes_sections, extent
from muniment.cli.markdown import (
    MOST_ROWS,
    Section,
    bullets,
    code,
    code_names,
    code_value,
    document,
    prose,
    table,
)
from muniment.cli.options import cluster, trial
from muniment.cli.phrases import aggregates_in_quarantine, dangling_in_words, held_lines, some_names
from muniment.cli.shell import command
from muniment.cli.text import SCREENFUL, grid
from muniment.model.answers import Delivered
from muniment.model.reports import Built, Held, SourceReport
from muniment.support.errors import counted, some

_REASONS_SHOWN = 5
_AMONG_SEVERAL = {
    "key": (
        "Only one speaks for each, and nothing dates them, so which is arbitrary.",
        "Date them with `effective`, leave some out with `where`, or set `combine = true` if each has some fields.",
    ),
    "date": (
        "Only the newest speaks for each, even where it is blank.",
        "Leave some out with `where`, such as rows without a value, or set `combine = true` if each has some fields.",
    ),
    "share": ("The one that covers most of each speaks for it.",),
    "field": ("Each field picks among them all, as `combine` asks.",),
}


def build_lines(result: Built) -> Iterator[str]:
    """Each source's counts, what needs attention, and the run or the plan."""
    if result.held and not (result.sources or result.passed or result.plan):
        yield "Nothing was built."
        yield from (f"warning: {warning}" for warning in result.warnings)
        yield from held_lines(result.held)
        return
    rows = [
        [
            name,
            source.records,
            source.claims,
            source.quarantined,
            source.repeated_keys,
            len(source.unmapped_columns),
            "withdrawn" if source.withdrawn else source.read_as,
        ]
        for name, source in result.sources.items()
    ]
    header = ["source", "records", "claims", "quarantined", "repeated keys", "unmapped", "read as"]
    if rows or not result.passed:
        yield from grid([header, *rows])
    if result.passed:
        yield f"It passed over {counted(result.passed, 'jurisdiction')}."
    if notes := list(_notes(result)):
        yield from ["", *notes]
    yield from held_lines(result.held)
    yield ""
    if result.plan:
        yield from changes_lines(result.plan, plan=True)
        yield from affected(result.deliveries)
        yield from ("", "Nothing was written.")
    elif result.run:
        yield f"Recorded as run {result.position} ({result.run})."
    else:
        yield "Nothing to do."


def _notes(result: Built) -> Iterator[str]:
    """What deserves a look in the sources that changed, and then the warnings."""
    changed = {name: source for name, source in result.sources.items() if source.changed}
    for name, source in changed.items():
        if source.unmapped_columns:
            yield f"{name} leaves unmapped: {some_names(source.unmapped_columns)}"
    yield from aggregates_in_quarantine(result.quarantined_aggregates)
    if result.quarantined_aggregates or any(source.quarantined for source in changed.values()):
        yield "`muniment quarantine` says what was set aside, and why."
    for name, source in changed.items():
        by_name = {name: source.matches} | {f"{name}.{field}": links for field, links in source.references.items()}
        for what, links in by_name.items():
            if links:
                counts = f"{links.matched:,} matched, {links.unmatched:,} not, {links.ambiguous:,} ambiguous"
                yield f"{what}, by {links.by}: {counts}"
    for name, source in changed.items():
        yield from _several_records(name, source)
    yield from result.suggestions
    yield from (f"{dangling_in_words(one)}." for one in result.dangling[:SCREENFUL])
    if result.dangling and not result.plan:
        yield "They are kept, and `muniment review` lists them."
    yield from result.privacy
    for warning in result.warnings:
        yield f"warning: {warning}"


def _several_records(name: str, source: SourceReport) -> Iterator[str]:
    if not source.several_records:
        return
    entities = "1 entity has" if source.several_records == 1 else f"{source.several_records:,} entities have"
    outcome, *advice = _AMONG_SEVERAL[source.chosen_by]
    yield f"{name}: {entities} several records. {outcome}"
    yield from (f"  {line}" for line in advice)


def _build_markdown(result: Built) -> Iterator[str]:
    if result.plan:
        headline = f"This would change {extent(result.plan)}"
        outcome = "This is a plan. Nothing was written."
    elif result.run:
        headline, outcome = f"Recorded as run {result.position}", f"Its id is {code(result.run)}."
    else:
        headline, outcome = "Nothing to do", "Nothing was recorded."
    troubles = []
    if result.held:
        troubles.append(f"{len(result.held):,} held")
    if result.deliveries:
        noun = "delivery" if len(result.deliveries) == 1 else "deliveries"
        troubles.append(f"{len(result.deliveries):,} {noun} to repair")
    if result.warnings:
        troubles.append(counted(len(result.warnings), "warning"))
    if troubles:
        outcome = f"**{', '.join(troubles)}.** {outcome}"
    if result.passed:
        outcome += f" It passed over {counted(result.passed, 'jurisdiction')}."
    sections = [
        bullets("Held", [_held(item) for item in result.held], most=MOST_ROWS),
        bullets("Warnings", [prose(warning) for warning in result.warnings], most=MOST_ROWS),
        bullets("Privacy", [prose(change) for change in result.privacy], most=MOST_ROWS),
        bullets("References", [prose(dangling_in_words(one)) for one in result.dangling], most=MOST_ROWS),
        bullets(
            "Quarantine", list(map(prose, aggregates_in_quarantine(result.quarantined_aggregates))), most=MOST_ROWS
        ),
        _deliveries(result.deliveries),
    ]
    if result.plan:
        sections += changes_sections(result.plan, most=MOST_ROWS)
    sections.append(_sources(result))
    return document([f"## {headline}", "", outcome], sections)


def _held(item: Held) -> str:
    named = code(item.source)
    if item.name:
        named += f", {code(item.name)}"
    reasons = some([prose(reason) for reason in item.reasons], _REASONS_SHOWN, "; ")
    return f"{named}: {reasons}. {prose(item.advice)}"


def _deliveries(deliveries: Sequence[Delivered]) -> Section:
    rows: list[list[str | int]] = []
    for one in deliveries:
        example = ""
        if one.samples:
            cell = one.samples[0]
            example = f"{code(cell.entity)} {code(cell.field)}: {code_value(cell.was)} → {code_value(cell.now)}"
        target = f"{one.kind} {code(one.target)}"
        if one.superseded_by:
            target += f", superseded by run {one.superseded_by}"
        rows.append([one.run, one.time[:10], target, code(one.recipient or ""), one.repaired or 0, example])
    header = ["Run", "Date", "Delivery", "Recipient", "Values", "For example"]
    return table("Deliveries that need repair", header, rows, most=MOST_ROWS)


def _sources(result: Built) -> Section:
    rows: list[list[str | int]] = [
        [code(name), own.records, own.claims, own.quarantined, own.repeated_keys, code_names(own.unmapped_columns)]
        for name, own in result.sources.items()
        if own.changed
    ]
    header = ["Source", "Records", "Claims", "Quarantined", "Repeated keys", "Unmapped columns"]
    return table("Sources that change", header, rows, most=MOST_ROWS)


def build_status(result: Built) -> int:
    """3 if anything was held, and otherwise 0."""
    return 3 if result.held else 0


@command(
    build_lines,
    build_status,
    formats={"markdown": _build_markdown},
    examples=["build --plan", "build --plan --format markdown", "build wake_nc --refresh"],
)
@click.argument("names", metavar="[SOURCE|JURISDICTION]...", nargs=-1, shell_complete=complete.sources)
@click.option("--plan", is_flag=True, help="Show what would change, and write nothing.")
@click.option("--refresh", is_flag=True, help="Fetch the network sources again.")
@click.option(
    "--undo", type=click.IntRange(0), default=0, metavar="RUN", help="Go ahead although that undoes a colleague's run."
)
@trial
@cluster
def build(project: Project, names: tuple[str, ...], trial: int | None, **options: Any) -> Built:
    """Store new publications, and do whatever is out of date.

    With names, only in their jurisdictions; and only they are refreshed.
    """
    return project.build(*names, limit=trial, **options)
