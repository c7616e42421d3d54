"""The command line: parse, call the API, show."""

import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from muniment import InputError, __version__
from muniment.cli import ask, build, decide, prove
from muniment.cli.shell import Defaults, Folder, Json, fail

COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Build and deliver": [build.add, build.build, build.export, build.sql],
    "Explain": [
        ask.why,
        ask.show,
        ask.history,
        ask.diff,
        ask.conflicts,
        ask.quarantine,
        ask.impact,
        ask.review,
        ask.log,
    ],
    "Prove": [prove.verify, prove.replay, prove.audit, prove.evidence, prove.mend],
    "Decide": [
        decide.accept,
        decide.withdraw,
        decide.correct,
        decide.match,
        decide.unmatch,
        decide.merge,
        decide.split,
        decide.revert,
        decide.retain,
    ],
}
app = typer.Typer(
    no_args_is_help=True, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)
for group, commands in COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=group)(command)


def _version(asked: bool) -> None:
    if asked:
        print(f"muniment {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    folder: Folder = None,
    json: Json = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """For any value: which published bytes said it, when, through which rule, and who disagreed.

    Start with: muniment add parcels.csv --key PIN --jurisdiction us-nc-wake
    """
    Defaults.folder, Defaults.json = folder or Path(), json


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        "".join(sys.argv).encode()
    except UnicodeEncodeError:
        sys.exit(
            fail(InputError("An argument is not valid text.", "Use a UTF-8 terminal and file names."), False).exit_code
        )
    app(prog_name="muniment")
