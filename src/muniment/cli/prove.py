"""Commands that prove."""

import re
from typing import Any

import click

from muniment import InputError, Project
from muniment.cli import show_reports
from muniment.cli.deliver import columns, jurisdiction, jurisdiction_column
from muniment.cli.shell import FILE, command, fields, trust
from muniment.model.reports import Audited, Mended, Replayed, Verified, Written

sample = click.option("--sample", type=click.IntRange(0), metavar="N", help="Draw this many at random.")
seed = click.option("--seed", type=int, metavar="S", help="Draw the same sample again.")
_REPLAY_STATUS = {"reproduced": 0, "failed": 1, "nothing to replay": 1, "unchecked": 3, "declared": 3, "attested": 3}


@command(show_reports.verified, lambda result: int(not result.ok))
def verify(project: Project) -> Verified:
    """Check the ledger and every blob that it names."""
    return project.verify()


@command(show_reports.replayed, lambda result: _REPLAY_STATUS[result.result])
@click.argument("token", required=False)
@sample
@click.option("--all", "everything", is_flag=True, help="Every claim ever made.")
@seed
@trust
def replay(
    project: Project, token: str | None, sample: int | None, everything: bool, seed: int | None, trust: bool
) -> Replayed:
    """Make claims again from the stored bytes and rules, and compare."""
    if (token is not None) + (sample is not None) + everything != 1:
        raise InputError("`replay` takes a TOKEN, --sample N or --all.", "Give exactly one.")
    if token is not None:
        return project.replay(token, trust=trust)
    return project.replay_all(trust=trust) if sample is None else project.replay_sample(sample, seed=seed, trust=trust)


@command(show_reports.audited, lambda result: 0 if result.ok else 3 if result.unchecked and not result.failures else 1)
@click.argument("file", metavar="[FILE|DSN]", type=FILE, required=False)
@click.option("--table", metavar="[SCHEMA.]NAME", help="With a DSN: the table in PostgreSQL.")
@click.option("--key", metavar="COLUMN", help="For a table that was not published: its column of ids.")
@jurisdiction
@jurisdiction_column
@columns
@sample
@seed
@click.option("--min", "minimum", type=click.FloatRange(0, 1), default=1.0, help="Least lineage completeness to pass.")
@fields
@trust
def audit(project: Project, file: str | None, table: str | None, **options: Any) -> Audited:
    """Follow required fields to the bytes, and report completeness.

    Of the store; of FILE, an export; or of a table in PostgreSQL, where it also finds what was edited.
    """
    reading = {name: options.pop(name) for name in ("key", "jurisdiction", "jurisdiction_column", "columns")}
    if file is not None and table is not None:
        return project.audit_table(file, table, **options, **reading)
    if table is not None or any(reading.values()) or re.match(r"postgres[\w+]*://", file or ""):
        raise InputError("A table in PostgreSQL is audited with its DSN and --table.", "Give both.")
    return project.audit(file, **options)


@command(show_reports.written)
@click.argument("subject", metavar="ADDRESS|TOKEN")
@click.option("-o", "--output", "file", type=FILE, required=True, help="Where to write.")
def evidence(project: Project, **options: Any) -> Written:
    """Write the original bytes."""
    return project.evidence(**options)


@command(show_reports.mended, lambda result: int(bool(result.remaining)))
@click.argument("files", type=FILE, nargs=-1)
@trust
def mend(project: Project, **options: Any) -> Mended:
    """Restore damaged blobs from the right bytes, and make tables again."""
    return project.mend(**options)
