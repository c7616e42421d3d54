"""Commands that explain."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import click

from muniment import Project
from muniment.cli import complete, show_claims, show_markdown, show_releases, show_reports
from muniment.cli.shell import as_of, command, known_at, limit, trust
from muniment.model.answers import Conflicts, Diff, History, Impact, Quarantine, Shown, Why
from muniment.model.comparisons import ReleaseDiff
from muniment.model.overviews import Hits
from muniment.model.reports import Log, Pending


@command(show_claims.why, lambda answer: int(answer.value is None), quick=True)
@click.argument("subject", metavar="ENTITY|TOKEN")
@click.argument("field", required=False, shell_complete=complete.fields)
@as_of
@known_at
def why(project: Project, **options: Any) -> Why:
    """Which bytes said this, when, by which rule, and who disagreed.

    ENTITY is JURISDICTION/ID, or the id alone where only one jurisdiction has it.
    """
    return project.why(**options)


@command(show_claims.show, quick=True)
@click.argument("entity")
@as_of
@known_at
def show(project: Project, **options: Any) -> Shown:
    """Every field of one entity."""
    return project.show(**options)


@command(show_reports.hits, lambda found: int(not found.count))
@click.argument("text")
@limit
def search(project: Project, **options: Any) -> Hits:
    """Find entities by address, by the start of an id, or by token."""
    return project.search(**options)


@command(show_claims.history)
@click.argument("entity")
@click.argument("field", required=False, shell_complete=complete.fields)
@known_at
def history(project: Project, **options: Any) -> History:
    """Each value: when first stated, last confirmed, and why it ended."""
    return project.history(**options)


def _show_diff(found: Diff | ReleaseDiff) -> Iterator[str]:
    return show_releases.diff(found) if isinstance(found, ReleaseDiff) else show_claims.diff(found)


def _of_numbered_runs(given: Mapping[str, Any]) -> bool:
    """Anything else may name a release, and reading one needs NumPy. Six digits may start an address."""
    return all(re.fullmatch("[0-9]{0,5}", given[side] or "") for side in ("before", "after"))


@command(_show_diff, formats={"markdown": show_markdown.diff}, quick=_of_numbered_runs)
@click.argument("before", metavar="[RUN|RELEASE", required=False, shell_complete=complete.sources)
@click.argument("after", metavar="[RUN|RELEASE]]", required=False, shell_complete=complete.sources)
@limit
@trust
def diff(project: Project, **options: Any) -> Diff | ReleaseDiff:
    """What changed between two runs, or two releases of a source.

    Of runs: each value that changed, and whether a source or a rule did it. With one, what that run changed; by
    default, the last run that changed a value or a token.

    Of releases: the records added, gone and changed, and the columns that came or went. With one, even a held one, it
    is compared with the one before it. A release is SOURCE@DATE, SOURCE#NUMBER, an address or a file's name, or SOURCE
    for its newest.
    """
    return project.diff(**options)


@command(show_claims.conflicts)
@click.argument("field", required=False, shell_complete=complete.fields)
@click.option("--tolerance", metavar="AMOUNT|N%", help="Numbers this close agree.")
@click.option("--other-records", is_flag=True, help="Also a source's earlier records, and a lot's other districts.")
@limit
@as_of
@known_at
def conflicts(project: Project, **options: Any) -> Conflicts:
    """Where sources disagree, who won, and by what criterion."""
    return project.conflicts(**options)


@command(show_claims.quarantine)
@click.argument("source", required=False, shell_complete=complete.sources)
@click.option("--field", help="Only this field.")
@limit
def quarantine(project: Project, **options: Any) -> Quarantine:
    """Rows and cells that were set aside, with place and reason."""
    return project.quarantine(**options)


@command(show_claims.impact)
@click.argument("target", metavar="RULE|TABLE|CAPTURE|SOURCE", shell_complete=complete.sources)
@limit
def impact(project: Project, **options: Any) -> Impact:
    """Everything that rests on a rule, table, capture or source.

    A rule is SOURCE.FIELD or a version; a table is a file name or an address; a capture is an address or SOURCE@DATE.
    """
    return project.impact(**options)


@command(show_reports.pending)
@limit
def review(project: Project, **options: Any) -> Pending:
    """Held publications, lapsed decisions, and records without an entity."""
    return project.review(**options)


@command(show_reports.log)
@limit
def log(project: Project, **options: Any) -> Log:
    """The runs of the ledger, newest first."""
    return project.log(**options)
