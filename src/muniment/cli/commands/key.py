"""`key`: the keys that sign the ledger."""

from collections.abc import Iterator
from typing import Any

import click

from muniment import Project
from muniment.cli.options import reason
from muniment.cli.shell import command
from muniment.model.reports import KeyInfo


@click.group()
def key() -> None:
    """The keys that sign the ledger: show, add, retire, rotate."""


def _key_lines(result: KeyInfo) -> Iterator[str]:
    yield result.key
    yield from (f"Recorded as run {run}." for run in result.runs)


@command(_key_lines, examples=["key show"], group=key)
def show(project: Project) -> KeyInfo:
    """Your verifier key, for whoever is to check your runs."""
    return project.key_show()


@command(_key_lines, examples=['key add "$THEIR_KEY" --reason "The night job"'], group=key)
@click.argument("key")
@reason
def add(project: Project, **options: Any) -> KeyInfo:
    """Vouch for another writer's key."""
    return project.key_add(**options)


@command(_key_lines, examples=['key retire "$THEIR_KEY" --reason "The laptop was lost"'], group=key)
@click.argument("key")
@reason
def retire(project: Project, **options: Any) -> KeyInfo:
    """Vouch for a key's runs so far, and refuse any later one."""
    return project.key_retire(**options)


@command(_key_lines, examples=['key rotate --reason "Yearly"'], group=key)
@reason
def rotate(project: Project, **options: Any) -> KeyInfo:
    """Replace your key with a new one."""
    return project.key_rotate(**options)
