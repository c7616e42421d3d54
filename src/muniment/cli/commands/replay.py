"""Following values back to the bytes: `replay` and `audit`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from muniment import InputError, Project
from muniment.cli.options import (
    FILE,
    cluster,
    columns,
    fields,
    jurisdiction,
    jurisdiction_column,
    keys,
    sample,
    seed,
    trust,
)
from muniment.cli.shell import command
from muniment.cli.text import grid, problems
from muniment.explain.words import clipped
from muniment.model.reports import Audited, Completeness, Replayed
from muniment.model.tokens import meant_as_token
from muniment.support.errors import counted

_REPLAY_STATUS = {"reproduced": 0, "failed": 1, "nothing to replay": 1, "unchecked": 3, "declared": 3, "attested": 3}
_VERDICTS = {
    "failed": "FAILED. ",
    "unchecked": "COULD NOT CHECK everything. ",
    "nothing to replay": "Nothing to replay. ",
}


def _replay_lines(result: Replayed) -> Iterator[str]:
    if result.token and result.result == "reproduced":
        yield f"Reproduced from the stored bytes and rules: {clipped(result.value)}, with the same token."
    elif result.token and result.result == "declared":
        yield f"Not replayed: a worker declared {clipped(result.value)}. Its record and bytes are whole."
    elif result.token and result.result == "attested":
        yield f"Not replayed: {clipped(result.value)} rests on a correction, which a person attested."
    else:
        line = _VERDICTS.get(result.result, "")
        line += f"{counted(result.reproduced, 'claim')} reproduced from the stored bytes and rules."
        if result.attested:
            line += f" Attested, not replayed: {counted(result.attested, 'correction')}."
        if result.declared:
            line += f" Declared by a worker, not replayed: {counted(result.declared, 'claim')}."
        yield line
    yield from problems(result.failures, "failed")
    yield from problems(result.unchecked, "unchecked")
    yield from result.notes


@command(_replay_lines, lambda result: _REPLAY_STATUS[result.result], examples=["replay --sample 100", "replay --all"])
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
    if [token is not None, sample is not None, everything].count(True) != 1:
        raise InputError("`replay` takes a TOKEN, a bundle, --sample N or --all.", "Give exactly one.")
    if token is not None and (token.lower().endswith(".zip") or (not meant_as_token(token) and Path(token).exists())):
        return project.replay_bundle(token, keys=keys, trust=trust)
    if token is not None:
        return project.replay(token, trust=trust)
    if sample is not None:
        return project.replay_sample(sample, seed=seed, trust=trust)
    return project.replay_all(trust=trust, cluster=cluster)


def _audit_lines(result: Audited) -> Iterator[str]:
    if result.edited == 1:
        yield "FAILED: 1 row is not as it was published."
    elif result.edited:
        yield f"FAILED: {result.edited:,} rows are not as they were published."
    elif result.edited == 0:
        yield "Every row is as it was published."
    if not result.sampled:
        yield "Nothing was audited, which is not a pass."
        if not result.populated and result.by_field:
            yield f"No cell of {', '.join(result.by_field)} has a value. Name others with --field."
        elif not result.populated:
            yield "No field is `required`. Name others with --field."
        yield from problems(result.erased, "erased")
        yield from problems(result.failures, "failed")
        return
    drawn = ""
    if result.sampled + len(result.erased) < result.populated:
        drawn = f", drawn from {result.populated:,} with seed {result.seed}"
    if result.ok:
        verdict = "Passed"
    elif result.edited:
        verdict = "Of what is there"
    elif result.failures:
        verdict = "FAILED"
    else:
        verdict = "COULD NOT CHECK"
    yield f"{verdict}: {result.with_path:,} of {counted(result.sampled, 'value')} reach their evidence{drawn}."
    yield ""
    groups = [
        ("all", result),
        *result.by_field.items(),
        *((f"from {name}", item) for name, item in result.by_source.items()),
    ]
    header = ["", "field completeness", "lineage completeness", "95% interval"]
    yield from grid([header, *([name, *_shares(item)] for name, item in groups)], "  ")
    if result.outdated:
        yield f"{result.outdated:,} of them are not what the store prefers today."
    if result.declared:
        yield f"{result.declared:,} of them rest on what a worker declared."
    if result.stale:
        yield f"{result.stale:,} of those cite what has since been withdrawn or repaired. See `muniment review`."
    if result.attested:
        yield f"{result.attested:,} of them are corrections: attested, not replayed."
    if result.erased:
        yield f"Beside those, {counted(len(result.erased), 'value')} can no longer be followed, on a recorded order."
    yield from problems(result.erased, "erased")
    yield from problems(result.failures, "failed")
    yield from problems(result.unchecked, "unchecked")


def _audit_status(result: Audited) -> int:
    if result.ok:
        return 0
    if result.unchecked and not result.failures:
        return 3
    return 1


def _shares(item: Completeness) -> list[str]:
    def share(part: int, total: int) -> str:
        if not total:
            return "      —"
        # Rounded down, so that only the whole is ever 100%.
        return f"{part * 10_000 // total / 100:6.2f}%  {part:,}/{total:,}"

    interval = ""
    if item.interval:
        interval = f"{item.interval[0]:.2%} to {item.interval[1]:.2%}"
    return [share(item.populated, item.cells), share(item.with_path, item.sampled), interval]


@command(
    _audit_lines,
    _audit_status,
    examples=["audit parcels.csv --sample 1000"],
    kinds=True,
)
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
