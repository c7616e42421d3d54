"""`verify`, and `mend` for what it finds."""

from collections.abc import Iterator
from typing import Any

import click

from muniment import InputError, Project
from muniment.cli.options import FILE, cluster, keys, trust
from muniment.cli.shell import command
from muniment.cli.text import SCREENFUL, grid, problems
from muniment.model import clock
from muniment.model.reports import Mended, Verified
from muniment.support.errors import counted


def verify_lines(result: Verified) -> Iterator[str]:
    """The verdict, and then the problems or, without any, what was and was not proven."""
    objects = "blobs" if result.root else "files"
    counts = f"{counted(result.runs, 'run')} and {result.blobs:,} {objects}"
    if result.problems:
        yield f"FAILED: {counted(len(result.problems), 'problem')} in {counts}."
    elif result.unchecked:
        yield f"COULD NOT CHECK everything in {counts}."
    else:
        yield f"Verified {counts}."
    if behind := result.behind:
        yield f"This copy is {counted(behind.runs, 'run')} behind {behind.place}. Write nothing to it, or it will fork."
        yield f'To bring it up to date: muniment store copy "{behind.place}" "{behind.copy}"'
    yield from problems(result.problems, "failed")
    yield from problems(result.unchecked, "unchecked")
    damaged = [item.what for item in result.problems if item.problem.startswith("sha256:")]
    redacted = [what for what in damaged if what.startswith("the redacted copy of")]
    if redacted:
        yield "`muniment mend FOLDER` restores a redacted copy from a copy of the store. The original file cannot."
    if len(damaged) > len(redacted):
        yield "`muniment mend FILE...` restores a capture from its original file, and makes tables again."
    if not result.problems:
        yield from ("", *grid(list(_what_held(result)), "  "))
        yield from ("", "This does not prove:", *(f"  - {limit}" for limit in result.not_proven))


def _what_held(result: Verified) -> Iterator[list[str]]:
    if result.root:
        yield ["root", result.root]
    for signer in result.signers:
        retired = f"  (retired in run {signer.retired})" if signer.retired else ""
        yield ["signed by", signer.key + retired]
    for kept in result.compared:
        stamp = f", timestamped {clock.in_words(kept.timestamp)}" if kept.timestamp else ""
        yield ["extends", f"{kept.name}, of run {kept.size}{stamp}"]
    if result.root and not result.compared:
        yield ["extends", "nothing: no checkpoint was given, and this machine had seen none that it extends"]


def verify_status(result: Verified) -> int:
    """1 if a check failed, 3 if one could not be made, and otherwise 0."""
    if result.problems:
        return 1
    if result.unchecked:
        return 3
    return 0


@command(verify_lines, verify_status, examples=["verify --against kept.checkpoint", "verify evidence.zip"])
@click.argument("bundle", metavar="[BUNDLE]", type=FILE, required=False)
@click.option(
    "--against", metavar="FILE", type=FILE, multiple=True, help="A kept checkpoint that the ledger must extend."
)
@click.option("--authority", metavar="PEM", type=FILE, help="The root certificate of a checkpoint's timestamp.")
@click.option(
    "--with", "published", metavar="FILE", type=FILE, multiple=True, help="A published file to compare a bundle with."
)
@keys
@trust
@cluster
def verify(project: Project, bundle: str | None, published: tuple[str, ...], trust: bool, **options: Any) -> Verified:
    """Check the ledger, its signatures and every blob; or a bundle."""
    if not bundle and published:
        raise InputError("--with is for checking a bundle.", "Name the bundle too.")
    if not bundle:
        return project.verify(**options)
    if options["authority"] or options["cluster"]:
        raise InputError("A bundle is checked with no authority or cluster.", "Pin its signer with --key.")
    return project.verify_bundle(
        bundle, keys=options["keys"], trust=trust, published=published, checkpoints=options["against"]
    )


def _mend_lines(result: Mended) -> Iterator[str]:
    yield f"Mended {len(result.mended):,}; {len(result.remaining):,} problems remain."
    yield from (f"  mended  {item.what}" for item in result.mended[:SCREENFUL])
    yield from problems(result.remaining, "remains")


@command(
    _mend_lines, lambda result: int(bool(result.remaining)), examples=["mend roll_2025.csv", "mend /mnt/backup/store"]
)
@click.argument("files", type=FILE, nargs=-1)
@trust
def mend(project: Project, **options: Any) -> Mended:
    """Restore damaged blobs from the right bytes, and make tables again."""
    return project.mend(**options)
