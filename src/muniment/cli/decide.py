"""Commands that record a person's decision."""

from pathlib import Path
from typing import Annotated

import typer

from muniment import InputError, Project
from muniment.cli.shell import Entity, Folder, Json, OptionalField, Trust, run
from muniment.cli.show_reports import decided
from muniment.model.reports import Decided

Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. It is recorded, with your name.")]
Record = Annotated[str, typer.Argument(metavar="SOURCE:KEY", help="A record, as `show` lists it.")]
OptionalEntity = Annotated[str | None, typer.Argument(metavar="[ENTITY]")]


def accept(
    source: str,
    reason: Reason,
    partial: Annotated[
        bool, typer.Option("--partial", help="It is only a part: keys that it lacks do not end.")
    ] = False,
    trust: Trust = False,
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Let a held publication in."""
    run(folder, json, lambda project: project.accept(source, reason=reason, partial=partial, trust=trust), decided)


def withdraw(
    target: Annotated[str, typer.Argument(metavar="SOURCE|CAPTURE", help="A capture is an address, or SOURCE@DATE.")],
    reason: Reason,
    trust: Trust = False,
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Stop a source or a capture from contributing. Its evidence stays."""
    run(folder, json, lambda project: project.withdraw(target, reason=reason, trust=trust), decided)


def correct(
    reason: Reason,
    entity: OptionalEntity = None,
    field: OptionalField = None,
    value: Annotated[str | None, typer.Argument(metavar="[VALUE]", help="In the field's own unit.")] = None,
    evidence: Annotated[Path | None, typer.Option(metavar="FILE", help="A document to keep with it.")] = None,
    expect: Annotated[str | None, typer.Option(metavar="VALUE", help="Only if this is the value now.")] = None,
    table: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Many at once: entity, field, value, expected.")
    ] = None,
    key: Annotated[str | None, typer.Option(metavar="COLUMN", help="The table's column of entities.")] = None,
    skip_stale: Annotated[
        bool, typer.Option("--skip-stale", help="Leave out rows that do not find what they expect.")
    ] = False,
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Overrule the sources, for as long as they keep saying what they say now."""

    def call(project: Project) -> Decided:
        if table and entity is None:
            return project.correct_table(table, reason=reason, key=key, evidence=evidence, skip_stale=skip_stale)
        if table or entity is None or field is None or value is None:
            raise InputError("`correct` takes ENTITY FIELD VALUE, or --table FILE.", "Give one or the other.")
        return project.correct(entity, field, value, reason=reason, evidence=evidence, expect=expect)

    run(folder, json, call, decided)


def match(record: Record, entity: Entity, reason: Reason, folder: Folder = None, json: Json = False) -> None:
    """Attach a record to an entity, whatever its match rule says."""
    run(folder, json, lambda project: project.match(record, entity, reason=reason), decided)


def unmatch(
    record: Record, reason: Reason, entity: OptionalEntity = None, folder: Folder = None, json: Json = False
) -> None:
    """Detach a record from its entity, and keep it from going back."""
    run(folder, json, lambda project: project.unmatch(record, entity, reason=reason), decided)


def merge(
    retired: str,
    survivor: str,
    reason: Reason,
    effective: Annotated[str | None, typer.Option(metavar="DATE", help="Default: they were always one.")] = None,
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Merge the first entity into the second. The retired id still answers."""
    run(folder, json, lambda project: project.merge(retired, survivor, reason=reason, effective=effective), decided)


def split(
    parent: str,
    children: list[str],
    reason: Reason,
    effective: Annotated[str | None, typer.Option(metavar="DATE", help="Default: today.")] = None,
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Split an entity into children. No value is copied: match each record to its child."""
    run(folder, json, lambda project: project.split(parent, children, reason=reason, effective=effective), decided)


def revert(
    target: Annotated[str, typer.Argument(metavar="RUN")],
    reason: Reason,
    trust: Trust = False,
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Undo a decision, by a new one."""
    run(folder, json, lambda project: project.revert(target, reason=reason, trust=trust), decided)


def retain(reason: Reason, folder: Folder = None, json: Json = False) -> None:
    """Agree to the shorter retain_years in muniment.toml."""
    run(folder, json, lambda project: project.retain(reason=reason), decided)
