"""Commands that look after a store: checkpoints, keys, copies, holds and purges."""

import sys
from typing import Any

import click

from muniment import Project
from muniment.cli import complete, show_proofs, show_reports
from muniment.cli.decide import reason
from muniment.cli.shell import FILE, command, plain, trust
from muniment.model.reports import Copied, Decided, Kept, KeyInfo, Probed, Purged

keys = click.option("--key", "keys", metavar="KEY", multiple=True, help="Trust this signer, and no other. Repeatable.")


@command(show_proofs.kept, exact=True)
@click.option("-o", "--output", "file", type=FILE, help="Where to write it. Default: print it.")
@click.option("--timestamp", metavar="URL", help="Ask this RFC 3161 authority to date it, in FILE.tsr.")
@click.option("--reset", is_flag=True, help="Forget what this machine saw of the store before.")
def checkpoint(project: Project, **options: Any) -> Kept:
    """The signed head of the ledger, to keep elsewhere."""
    return project.checkpoint(**options)


@click.group()
def key() -> None:
    """The keys that sign the ledger: show, add, retire, rotate."""


@command(show_proofs.key)
def show(project: Project) -> KeyInfo:
    """Your verifier key, for whoever is to check your runs."""
    return project.key_show()


@command(show_proofs.key)
@click.argument("key")
@reason
def add(project: Project, **options: Any) -> KeyInfo:
    """Vouch for another writer's key."""
    return project.key_add(**options)


@command(show_proofs.key)
@click.argument("key")
@reason
def retire(project: Project, **options: Any) -> KeyInfo:
    """Vouch for a key's runs so far, and refuse any later one."""
    return project.key_retire(**options)


@command(show_proofs.key)
@reason
def rotate(project: Project, **options: Any) -> KeyInfo:
    """Replace your key with a new one."""
    return project.key_rotate(**options)


@click.group()
def store() -> None:
    """Test where the store is kept, or copy it: check, copy."""


def _enforced(result: Probed) -> int:
    found = {probe.result for probe in result.probes}
    return 1 if "failed" in found else 3 if "unchecked" in found else 0


@command(show_proofs.probed, _enforced)
def check(project: Project) -> Probed:
    """Find out, by trying, what the folder or bucket enforces."""
    return project.store_check()


@command(show_proofs.copied, lambda result: show_proofs.status(result.verified) or 3 * bool(result.remaining))
@click.argument("places", metavar="[FROM] TO", nargs=-1, required=True)
@keys
def copy(project: Project, places: tuple[str, ...], **options: Any) -> Copied:
    """Bring a copy up to date, and verify it. FROM is this store by default."""
    if len(places) > 2:
        raise click.UsageError("Give TO, or FROM and TO.")
    return project.store_copy(places[-1], source=places[0] if places[1:] else None, **options)


@command(show_reports.decided)
@click.argument("target", metavar="ENTITY|SOURCE", shell_complete=complete.sources)
@reason
def hold(project: Project, **options: Any) -> Decided:
    """Keep evidence from being purged, until this is reverted."""
    return project.hold(**options)


@command(show_proofs.purged, lambda result: 0 if result.run and not result.remaining else 3)
@click.argument("targets", metavar="SOURCE|CAPTURE...", nargs=-1, required=True, shell_complete=complete.sources)
@reason
@click.option("--yes", is_flag=True, help="Do not ask.")
@trust
def purge(project: Project, yes: bool, **options: Any) -> Purged:
    """Destroy withdrawn evidence, for good. It shows its plan first."""
    if not yes:
        plan = project.purge(**options)
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            return plan
        sys.stderr.writelines(f"{plain(line)}\n" for line in show_proofs.purge_plan(plan))
        if click.prompt("\nType purge to go ahead", err=True, default="", show_default=False) != "purge":
            return plan
    return project.purge(confirm=True, **options)


for _group, _commands in ((key, (show, add, retire, rotate)), (store, (check, copy))):
    for _command in _commands:
        _group.add_command(_command)
