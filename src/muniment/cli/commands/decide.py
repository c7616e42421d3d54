"""Commands that record a person's decision."""

import sys
from typing import Any

import click

from muniment import InputError, Project
from muniment.cli import complete
from muniment.cli.options import FILE, reason, trust
from muniment.cli.phrases import decided_lines
from muniment.cli.shell import command
from muniment.cli.text import plain
from muniment.model.reports import Decided

record = click.argument("record", metavar="SOURCE:KEY")


@command(decided_lines, examples=['accept assessor --reason "The town really did shrink"'])
@click.argument("source", shell_complete=complete.sources)
@reason
@click.option("--partial", is_flag=True, help="It is only a part: keys that it lacks do not end.")
@trust
def accept(project: Project, **options: Any) -> Decided:
    """Let a held publication in."""
    return project.accept(**options)


@command(decided_lines, examples=['withdraw assessor@2025-01-14 --reason "Published by mistake"'])
@click.argument("target", metavar="SOURCE|CAPTURE", shell_complete=complete.sources)
@reason
@click.option("--plan", is_flag=True, help="Only say what is meant, and whether a replaced file would come back.")
@trust
def withdraw(project: Project, plan: bool, **options: Any) -> Decided:
    """Stop a source or a capture from contributing.

    Its evidence stays. A capture is an address, SOURCE@DATE or SOURCE#NUMBER.
    """
    planned = project.withdraw(plan=True, **options)
    if plan:
        return planned
    for warning in planned.warnings:
        click.echo(plain(warning), err=True)
    if planned.warnings and sys.stdin.isatty() and not click.confirm("Go ahead?", err=True):
        return planned
    return project.withdraw(**options)


@command(
    decided_lines,
    ignore_unknown_options=True,  # a value may be negative
    kinds=True,
    examples=['correct 01-014 year_built 1876 --reason "The deed says so" --evidence deed.pdf'],
)
@click.argument("words", metavar="[ENTITY FIELD VALUE]", nargs=-1)
@reason
@click.option("--evidence", type=FILE, help="A document to keep with it.")
@click.option("--expect", metavar="VALUE", help="Only if this is the value now.")
@click.option("--table", type=FILE, help="Many at once, in the columns entity, field, value and expected.")
@click.option("--key", metavar="COLUMN", help="The table's column of entities, if it has another name.")
@click.option("--skip-stale", is_flag=True, help="Leave out rows that do not find what they expect.")
def correct(
    project: Project,
    words: tuple[str, ...],
    expect: str | None,
    table: str | None,
    key: str | None,
    skip_stale: bool,
    **options: Any,
) -> Decided:
    """Overrule the sources, for as long as they say what they say now."""
    if table and expect is not None:
        raise InputError("--expect is for one correction, not for --table.", "Give the table a column `expected`.")
    if not table and (key or skip_stale):
        raise InputError("--key and --skip-stale are for --table.", "Leave them out.")
    if table and not words:
        return project.correct_table(table, key=key, skip_stale=skip_stale, **options)
    if table or len(words) != 3 or words[2].startswith("--"):
        raise InputError("`correct` takes ENTITY FIELD VALUE, or --table FILE.", "Give one or the other.")
    return project.correct(*words, expect=expect, **options)


@command(decided_lines, examples=['match listings:L-2207 01-015 --reason "It is the house next door"'], kinds=True)
@record
@click.argument("entity")
@reason
def match(project: Project, **options: Any) -> Decided:
    """Attach a record to an entity, whatever its match rule says."""
    return project.match(**options)


@command(decided_lines, examples=['unmatch listings:L-2231 03-020 --reason "It is in another town"'], kinds=True)
@record
@click.argument("entity", required=False)
@reason
def unmatch(project: Project, **options: Any) -> Decided:
    """Detach a record from its entity, and keep it from going back."""
    return project.unmatch(**options)


@command(decided_lines, examples=['merge 01-012 01-011 --reason "Lots combined" --effective 2025-06-01'], kinds=True)
@click.argument("retired")
@click.argument("survivor")
@reason
@click.option("--effective", metavar="DATE", help="Default: they were always one.")
def merge(project: Project, **options: Any) -> Decided:
    """Merge one entity into another. The retired id still answers."""
    return project.merge(**options)


@command(decided_lines, examples=['split 03-020 03-020A 03-020B --reason "Subdivided"'], kinds=True)
@click.argument("parent")
@click.argument("children", metavar="CHILD...", nargs=-1, required=True)
@reason
@click.option("--effective", metavar="DATE", help="Default: today.")
def split(project: Project, **options: Any) -> Decided:
    """Split an entity into children.

    No value is copied: match each record to its child.
    """
    return project.split(**options)


@command(decided_lines, examples=['revert 6 --reason "It was the wrong lot"'])
@click.argument("run")
@reason
@trust
def revert(project: Project, **options: Any) -> Decided:
    """Undo a decision, by a new one."""
    return project.revert(**options)


@command(decided_lines, examples=['retain --reason "The contract has ended"'])
@reason
def retain(project: Project, **options: Any) -> Decided:
    """Agree to a shorter retain_years in muniment.toml."""
    return project.retain(**options)


@command(decided_lines, examples=['dismiss 12 --reason "That table was a trial"'])
@click.argument("run")
@reason
def dismiss(project: Project, **options: Any) -> Decided:
    """Stop `status` from watching a delivery that no longer matters."""
    return project.dismiss(**options)


@command(decided_lines, examples=['hold 01-014 --reason "Litigation"'], kinds=True)
@click.argument("target", metavar="ENTITY|SOURCE", shell_complete=complete.sources)
@reason
def hold(project: Project, **options: Any) -> Decided:
    """Keep evidence from being purged, until this is reverted."""
    return project.hold(**options)
