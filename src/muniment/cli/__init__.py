"""The command line: parse, call the API, show."""

import gc
import io
import os
import sys

import click

from muniment import InputError, __version__
from muniment.cli import ask, build, decide, deliver, examples, keep, prove, serve, status, tiles
from muniment.cli.shell import fail, folder_option, json_option, store_option
from muniment.support.errors import without_passwords

COMMANDS: dict[str, list[click.Command]] = {
    "Build": [build.demo, build.add, build.build, status.status, build.sources, build.recipes],
    "Deliver": [deliver.export, deliver.publish, deliver.deliveries, deliver.sql, deliver.attest, deliver.backfill],
    "Explain": [
        ask.why,
        ask.show,
        ask.search,
        ask.history,
        ask.diff,
        ask.conflicts,
        ask.quarantine,
        ask.impact,
        ask.review,
        ask.log,
        serve.serve,
    ],
    "Prove": [prove.verify, prove.replay, prove.audit, prove.bundle, prove.evidence, keep.checkpoint],
    "Decide": [
        *(decide.accept, decide.withdraw, decide.correct, decide.match, decide.unmatch),
        *(decide.merge, decide.split, decide.revert, decide.retain, decide.dismiss),
    ],
    "Map": [tiles.tiles],
    "Keep": [keep.store, keep.key, keep.hold, keep.purge, prove.mend],
}


class _ByTask(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:  # it repeats a misplaced argument, which may be a connection string
            said = error.format_message()
            raise (
                error if without_passwords(said) == said else click.UsageError(without_passwords(said), error.ctx)
            ) from None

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


examples.attach(app)


class _WithoutPandas:
    """pyarrow loads pandas wherever it is installed, which doubles a `why`. No command uses it."""

    def find_spec(self, fullname: str, path: object, target: object = None) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError(name=fullname)


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here multiplies matrices
    sys.meta_path.insert(0, _WithoutPandas())
    if not any(word.startswith("--cluster") for word in sys.argv):
        sys.modules["dask"] = None  # type: ignore[assignment]  # or pint would load it
    gc.set_threshold(100_000)  # most of a short command is imports, which make objects and no garbage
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
        gc.freeze()  # nor is there any worth collecting on the way out
