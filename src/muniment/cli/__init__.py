"""The command line: parse, call the API, show.

A command is a function in `commands/` under `shell.command`, and a name in `COMMANDS` here. It calls `Project` and
returns the result, which is printed as lines or as JSON. Published text never reaches a terminal unescaped.
Start at `shell.command`, and then at a short module such as `commands/key.py`.
"""

import io
import sys

import click

from muniment import InputError, __version__
from muniment.cli import startup
from muniment.cli.commands import (
    add,
    ask,
    build,
    decide,
    deliver,
    diff,
    erase,
    evidence,
    grade,
    key,
    purge,
    replay,
    review,
    serve,
    sources,
    stamp,
    status,
    store,
    suppress,
    tiles,
    verify,
    why,
)
from muniment.cli.options import folder_option, json_option, store_option
from muniment.cli.shell import fail
from muniment.support.errors import without_passwords

COMMANDS: dict[str, list[click.Command]] = {
    "Build": [add.demo, add.add, build.build, status.status, sources.sources, add.recipes, stamp.stamp],
    "Deliver": [deliver.export, deliver.publish, deliver.deliveries, deliver.sql, grade.attest, grade.backfill],
    "Explain": [
        why.why,
        why.show,
        ask.search,
        ask.history,
        diff.diff,
        ask.conflicts,
        ask.quarantine,
        ask.impact,
        review.review,
        ask.log,
        serve.serve,
    ],
    "Prove": [verify.verify, replay.replay, replay.audit, evidence.bundle, evidence.evidence, evidence.checkpoint],
    "Decide": [
        decide.accept,
        decide.withdraw,
        decide.correct,
        decide.match,
        decide.unmatch,
        decide.merge,
        decide.split,
        suppress.suppress,
        erase.erase,
        decide.revert,
        decide.retain,
        decide.dismiss,
    ],
    "Map": [tiles.tiles],
    "Keep": [store.store, key.key, decide.hold, purge.purge, verify.mend],
}


class _ByTask(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:  # it repeats a misplaced argument, which may be a connection string
            said = error.format_message()
            if without_passwords(said) == said:
                raise
            raise click.UsageError(without_passwords(said), error.ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for task, commands in COMMANDS.items():
            with formatter.section(task):
                formatter.write_dl([(f"{command.name:10}", command.get_short_help_str(80)) for command in commands])


@click.group(
    cls=_ByTask,
    commands=[command for commands in COMMANDS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@folder_option
@store_option
@json_option
@click.version_option(__version__, message="%(prog)s %(version)s")
def app(folder: str | None, store: str | None, json: bool) -> None:
    """For any value: which published bytes said it, when, through which rule, and who disagreed.

    \b
      muniment add parcels.csv
      muniment why 0785-14 zoning
    """


def main() -> None:
    """Run the command that the process was given."""
    startup.prepare()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        "".join(sys.argv).encode()
    except UnicodeEncodeError:
        fail(InputError("An argument is not valid text.", "Use a UTF-8 terminal and file names."), "--json" in sys.argv)
    try:
        app(prog_name="muniment", windows_expand_args=False)  # or a query's * and %X% would be expanded
    finally:
        startup.prepare_to_exit()
