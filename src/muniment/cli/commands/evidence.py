"""Proof for someone else to keep: `bundle`, `evidence` and `checkpoint`."""

from collections.abc import Iterator
from typing import Any

import click

from muniment import Project
from muniment.cli import complete
from muniment.cli.options import FILE, as_of, known_at, recipient
from muniment.cli.phrases import written_lines
from muniment.cli.shell import command
from muniment.cli.text import grid, recorded
from muniment.explain.words import clipped, enclosure
from muniment.model import clock
from muniment.model.erasure import REDACTED_FILES
from muniment.model.reports import Bundled, Kept, Written
from muniment.support.errors import counted

_include_withheld = click.option(
    "--include-withheld", is_flag=True, help="Even files with the cells of someone who is suppressed. It is recorded."
)


def _size_in_words(size: int) -> str:
    if size < 50_000:  # it would be rounded to nothing
        return "under 0.1 MB"
    return f"{size / 1e6:,.1f} MB"


def _bundle_lines(result: Bundled) -> Iterator[str]:
    values = counted(result.values, "value")
    if result.size is None:
        yield f"A bundle of {values} would hold their rules, entries of the ledger, and:"
    else:
        yield f"Wrote the evidence for {values} to {result.path} ({_size_in_words(result.size)})."
        yield from ("", "It holds their rules, entries of the ledger, and:")
    yield from (f"  {enclosure(item)}" for item in result.contents)
    if result.values_left_out:
        names = ", ".join(result.values_left_out)
        yield f"It leaves out these fields, which rest on personal cells: {names}. To include one, name it."
    if result.withheld:
        yield f"It leaves out {counted(result.withheld, 'withheld value')}."
    if REDACTED_FILES in result.left_out:
        yield f"It leaves out {REDACTED_FILES}."
    if optional := [item for item in result.left_out if item != REDACTED_FILES]:
        yield f"It leaves out {', '.join(optional)}. To enclose whole files, use --whole-files."
    if result.discloses:
        others = counted(sum(one.other_records for one in result.discloses), "other record")
        rows = [
            [one.source, one.file, one.other_records, one.licence or "no licence is stated"] for one in result.discloses
        ]
        yield from ("", f"Its source files also disclose {others}:", *grid(rows, "  "))
    unmapped = dict.fromkeys(name for one in result.discloses for name in one.unmapped_columns)
    if unmapped:
        yield f"And these unmapped columns: {clipped(', '.join(unmapped), 400)}"
    if result.key:
        yield from ("", "Its reader opens report.html, and checks it with:", f"  python3 verify.py --key {result.key}")
        yield from recorded(result.delivery, result.warnings)


@command(_bundle_lines, examples=["bundle 01-014 year_built -o evidence.zip", "bundle 01-014 --plan"], kinds=True)
@click.argument("subject", metavar="TOKEN|ENTITY", required=False)
@click.argument("field", nargs=-1, shell_complete=complete.fields)
@click.option("-o", "--output", "file", type=FILE, help="The zip file to write.")
@click.option("--entity", metavar="ENTITY", help="Which of the entities that share a token is meant.")
@click.option("--plan", is_flag=True, help="List what it would hold, and write nothing.")
@click.option("--whole-files", is_flag=True, help="Enclose the files too, with everyone else's records.")
@_include_withheld
@click.option("--delivery", metavar="RUN", help="The values of an export or a publish, or only of the FIELDs.")
@recipient
@as_of
@known_at
def bundle(project: Project, **options: Any) -> Bundled:
    """Evidence for an outsider: a report, the records, and a script that checks them."""
    return project.bundle(**options)


@command(written_lines, examples=["evidence assessor@2025-01-14 -o roll.csv", "evidence bylaw --text -o bylaw.txt"])
@click.argument("subject", metavar="ADDRESS|TOKEN")
@click.option("-o", "--output", "file", type=FILE, required=True, help="Where to write.")
@_include_withheld
@click.option("--text", is_flag=True, help="Write a document's text by page, in place of its bytes.")
def evidence(project: Project, **options: Any) -> Written:
    """Write the original bytes, or the redacted copy that an erasure left of them."""
    return project.evidence(**options)


def _checkpoint_lines(result: Kept) -> Iterator[str]:
    if not result.path:
        yield from result.checkpoint.splitlines()
        return
    yield f"Wrote the checkpoint of run {result.size} to {result.path}. Keep it out of the writers' reach."
    if result.timestamp:
        yield f"Its timestamp, of {clock.in_words(result.timestamp)}, is {result.path}.tsr."
    yield f"Signed by {result.key}"


@command(_checkpoint_lines, exact=True, examples=["checkpoint -o kept.checkpoint"])
@click.option("-o", "--output", "file", type=FILE, help="Where to write it. Default: print it.")
@click.option("--timestamp", metavar="URL", help="Ask this RFC 3161 authority to date it, in FILE.tsr.")
@click.option("--reset", is_flag=True, help="Forget what this machine saw of the store before.")
def checkpoint(project: Project, **options: Any) -> Kept:
    """The signed head of the ledger, to keep elsewhere."""
    return project.checkpoint(**options)
