"""Commands that prove."""

import re
from pathlib import Path
from typing import Any

import click

from muniment import InputError, Project
from muniment.cli import complete, show_proofs, show_reports
from muniment.cli.deliver import columns, jurisdiction, jurisdiction_column, recipient
from muniment.cli.keep import keys
from muniment.cli.shell import FILE, as_of, cluster, command, fields, known_at, trust
from muniment.model.reports import Audited, Bundled, Mended, Replayed, Verified, Written
from muniment.model.tokens import meant_as_token

sample = click.option("--sample", type=click.IntRange(0), metavar="N", help="Draw this many at random.")
seed = click.option("--seed", type=int, metavar="S", help="Draw the same sample again.")
_REPLAY_STATUS = {"reproduced": 0, "failed": 1, "nothing to replay": 1, "unchecked": 3, "declared": 3, "attested": 3}


@command(show_proofs.verified, show_proofs.status)
@click.argument("bundle", metavar="[BUNDLE]", type=FILE, required=False)
@click.option(
    "--against", metavar="FILE", type=FILE, multiple=True, help="A kept checkpoint that the ledger must extend."
)
@click.option("--authority", metavar="PEM", type=FILE, help="The root certificate of a checkpoint's timestamp.")
@keys
@trust
@cluster
def verify(project: Project, bundle: str | None, keys: tuple[str, ...], trust: bool, **options: Any) -> Verified:
    """Check the ledger, its signatures and every blob; or a bundle."""
    if bundle and any(options.values()):
        raise InputError("A bundle is checked by itself, with no checkpoint or cluster.", "Pin its signer with --key.")
    return project.verify_bundle(bundle, keys=keys, trust=trust) if bundle else project.verify(keys=keys, **options)


@command(show_proofs.bundled)
@click.argument("subject", metavar="TOKEN|ENTITY", required=False)
@click.argument("field", required=False, shell_complete=complete.fields)
@click.option("-o", "--output", "file", type=FILE, required=True, help="The zip file to write.")
@click.option("--delivery", metavar="RUN", help="Every value of an export or a publish.")
@recipient
@as_of
@known_at
def bundle(project: Project, **options: Any) -> Bundled:
    """Evidence for an outsider: a report, the files, and a script that checks them."""
    return project.bundle(**options)


@command(show_reports.replayed, lambda result: _REPLAY_STATUS[result.result])
@click.argument("token", metavar="[TOKEN|BUNDLE]", required=False)
@sample
@click.option("--all", "everything", is_flag=True, help="Every claim ever made.")
@seed
@keys
@trust
@cluster
def replay(
    project: Project,
    token: str | None,
    sample: int | None,
    everything: bool,
    seed: int | None,
    keys: tuple[str, ...],
    trust: bool,
    cluster: str | None,
) -> Replayed:
    """Make claims again from the stored bytes and rules, and compare."""
    if cluster is not None and not everything:
        raise InputError("Only `replay --all` runs on a cluster.", "Add --all, or leave out --cluster.")
    if (token is not None) + (sample is not None) + everything != 1:
        raise InputError("`replay` takes a TOKEN, a bundle, --sample N or --all.", "Give exactly one.")
    if token is not None and (token.lower().endswith(".zip") or (not meant_as_token(token) and Path(token).exists())):
        return project.replay_bundle(token, keys=keys, trust=trust)
    if token is not None:
        return project.replay(token, trust=trust)
    return (
        project.replay_all(trust=trust, cluster=cluster)
        if sample is None
        else project.replay_sample(sample, seed=seed, trust=trust)
    )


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
