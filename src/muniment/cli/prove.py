"""Commands that prove."""

from pathlib import Path
from typing import Annotated

import typer

from muniment import InputError, Project
from muniment.cli import show_reports
from muniment.cli.shell import Fields, Folder, Json, Trust, run
from muniment.model.reports import Audited, Replayed

Sample = Annotated[int | None, typer.Option(min=0, metavar="N", help="Draw this many at random.")]
Seed = Annotated[int | None, typer.Option(metavar="S", help="Draw the same sample again.")]
_REPLAY_STATUS = {"reproduced": 0, "failed": 1, "nothing to replay": 1, "unchecked": 3, "attested": 3}


def verify(folder: Folder = None, json: Json = False) -> None:
    """Check the ledger and every blob that it names."""
    run(folder, json, lambda project: project.verify(), show_reports.verified, lambda result: int(not result.ok))


def replay(
    token: Annotated[str | None, typer.Argument(metavar="[TOKEN]")] = None,
    sample: Sample = None,
    everything: Annotated[bool, typer.Option("--all", help="Every claim ever made.")] = False,
    seed: Seed = None,
    trust: Trust = False,
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Make claims again from the stored bytes and rules alone, and compare."""

    def call(project: Project) -> Replayed:
        if (token is not None) + (sample is not None) + everything != 1:
            raise InputError("`replay` takes a TOKEN, --sample N or --all.", "Give exactly one.")
        if token is not None:
            return project.replay(token, trust=trust)
        return (
            project.replay_all(trust=trust) if sample is None else project.replay_sample(sample, seed=seed, trust=trust)
        )

    run(folder, json, call, show_reports.replayed, lambda result: _REPLAY_STATUS[result.result])


def audit(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="An export. Default: the store.")] = None,
    sample: Sample = None,
    seed: Seed = None,
    minimum: Annotated[
        float, typer.Option("--min", min=0, max=1, help="The least lineage completeness that passes.")
    ] = 1.0,
    field: Fields = None,
    trust: Trust = False,
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Follow required fields all the way to the bytes, and report completeness."""

    def call(project: Project) -> Audited:
        return project.audit(file, sample=sample, seed=seed, minimum=minimum, fields=field or (), trust=trust)

    run(folder, json, call, show_reports.audited, lambda result: 0 if result.ok else 3 if result.unchecked else 1)


def evidence(
    subject: Annotated[str, typer.Argument(metavar="ADDRESS|TOKEN")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write.")],
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Write the original bytes."""
    run(folder, json, lambda project: project.evidence(subject, output), show_reports.written)


def mend(
    files: Annotated[list[Path] | None, typer.Argument(metavar="[FILE]...")] = None,
    trust: Trust = False,
    folder: Folder = None,
    json: Json = False,
) -> None:
    """Restore damaged blobs from the right bytes, and damaged tables from their captures."""
    run(
        folder,
        json,
        lambda project: project.mend(files or (), trust=trust),
        show_reports.mended,
        lambda result: int(bool(result.remaining)),
    )
