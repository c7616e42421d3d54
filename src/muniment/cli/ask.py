"""Commands that explain."""

from typing import Annotated

import typer

from muniment.cli import show_claims, show_reports
from muniment.cli.shell import AsOf, Entity, Folder, Json, KnownAt, Limit, OptionalField, listing, run

Run = Annotated[str | None, typer.Argument(metavar="[RUN]", help="A run's number or id, or a time.")]


def why(
    subject: Annotated[str, typer.Argument(metavar="ENTITY|TOKEN")],
    field: OptionalField = None,
    as_of: AsOf = None,
    known_at: KnownAt = None,
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Which published bytes said this, when, through which rule, and who disagreed."""
    run(
        folder,
        json,
        lambda project: project.why(subject, field, as_of=as_of, known_at=known_at),
        show_claims.why,
        lambda answer: int(answer.value is None),
    )


def show(
    entity: Entity, as_of: AsOf = None, known_at: KnownAt = None, folder: Folder = None, json: Json = False
) -> None:
    """Every field of one entity."""
    run(folder, json, lambda project: project.show(entity, as_of=as_of, known_at=known_at), show_claims.show)


def history(
    entity: Entity, field: OptionalField = None, known_at: KnownAt = None, folder: Folder = None, json: Json = False
) -> None:
    """Each value an entity has had: when first stated, when last confirmed, and why it ended."""
    run(folder, json, lambda project: project.history(entity, field, known_at=known_at), show_claims.history)


def diff(before: Run = None, after: Run = None, limit: Limit = None, folder: Folder = None, json: Json = False) -> None:
    """What changed between two runs, or in one, and whether a source or a rule did it."""
    run(folder, json, lambda project: project.diff(before, after, limit=listing(limit, json)), show_claims.diff)


def conflicts(
    field: OptionalField = None,
    tolerance: Annotated[str | None, typer.Option(metavar="AMOUNT|N%", help="Numbers this close agree.")] = None,
    limit: Limit = None,
    as_of: AsOf = None,
    known_at: KnownAt = None,
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Where sources disagree, who won, and by what criterion."""
    run(
        folder,
        json,
        lambda project: project.conflicts(
            field, tolerance=tolerance, limit=listing(limit, json), as_of=as_of, known_at=known_at
        ),
        show_claims.conflicts,
    )


def quarantine(
    source: Annotated[str | None, typer.Argument(metavar="[SOURCE]")] = None,
    field: Annotated[str | None, typer.Option(help="Only this field.")] = None,
    limit: Limit = None,
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Rows and cells that were set aside, with their place and reason."""
    run(
        folder,
        json,
        lambda project: project.quarantine(source, field, limit=listing(limit, json)),
        show_claims.quarantine,
    )


def impact(
    target: Annotated[str, typer.Argument(metavar="RULE|TABLE|CAPTURE|SOURCE")],
    limit: Limit = None,
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Everything that rests on a rule, a table, a capture or a source."""
    run(folder, json, lambda project: project.impact(target, limit=listing(limit, json)), show_claims.impact)


def review(folder: Folder = None, json: Json = False) -> None:
    """What waits for a person: held publications, lapsed decisions, unassigned records."""
    run(folder, json, lambda project: project.review(), show_reports.pending)


def log(limit: Limit = None, folder: Folder = None, json: Json = False) -> None:
    """The runs of the ledger, newest first."""
    run(folder, json, lambda project: project.log(limit=listing(limit, json)), show_reports.log)
