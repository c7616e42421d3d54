"""The options that commands of several modules take."""

from contextlib import suppress
from importlib import import_module

import click

from muniment.cli import complete
from muniment.cli.text import SCREENFUL

FILE = click.Path(readable=False)
folder_option = click.option("-C", "folder", metavar="DIR", type=FILE, help="The project's folder.")
store_option = click.option("--store", metavar="DIR|URL", help="A store that has no project file.")
kind_option = click.option(
    "--kind",
    metavar="KIND",
    shell_complete=complete.kinds,
    help="The kind of entity, such as sale, where there is doubt.",
)
json_option = click.option("--json", is_flag=True, help="Print one JSON document.")
as_of = click.option("--as-of", metavar="DATE", help="Ask about the world on this date, with today's rules.")
known_at = click.option("--known-at", metavar="TIME|RUN", help="Ask what was said at this time or run.")
limit = click.option(
    "--limit", type=click.IntRange(0, 2**62), metavar="N", help=f"Default: {SCREENFUL}; all with --json."
)


def _without_dasks_log(context: click.Context, option: click.Parameter, address: str | None) -> str | None:
    """It prints tracebacks for what is then reported in a line."""
    if address is not None:
        import logging

        with suppress(ImportError):  # the command will name the missing extra
            import_module("distributed")  # which sets the levels of its loggers
        for name in ("asyncio", "distributed", "distributed.client", "tornado", "tornado.application"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    return address


cluster = click.option(
    "--cluster", metavar="ADDRESS", callback=_without_dasks_log, help="Do the work on this Dask scheduler's workers."
)
trust = click.option("--trust", is_flag=True, help="Run stored Python that differs from the project's files.")
fields = click.option(
    "--field",
    "fields",
    metavar="FIELD",
    multiple=True,
    shell_complete=complete.fields,
    help="Only this field. Repeatable.",
)
reason = click.option("--reason", required=True, help="Why. It is recorded, with your name.")
keys = click.option("--key", "keys", metavar="KEY", multiple=True, help="Trust this signer, and no other. Repeatable.")
sample = click.option("--sample", type=click.IntRange(0), metavar="N", help="Draw this many at random.")
seed = click.option("--seed", type=int, metavar="S", help="Draw the same sample again.")


def _pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in given):
        raise click.BadParameter("Write COLUMN=FIELD.")
    return dict(pair.rsplit("=", 1) for pair in given)


recipient = click.option("--recipient", metavar="NAME", help="Who gets it. It is recorded.")
columns = click.option(
    "--column",
    "columns",
    metavar="COLUMN=FIELD",
    multiple=True,
    callback=_pairs,
    help="A column that is not named after its field. Repeatable.",
)
jurisdiction = click.option("--jurisdiction", metavar="J", help="Whose ids these are, if the store has several.")
jurisdiction_column = click.option("--jurisdiction-column", metavar="COLUMN", help="Or the column that says so.")
trial = click.option("--limit", "trial", type=click.IntRange(1), metavar="N", help="Fetch only N records, as a trial.")
