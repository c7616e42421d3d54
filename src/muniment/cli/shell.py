"""What every command shares: the project, the output, the exit status."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import wraps
from importlib import import_module
from json import dumps
from typing import Any, NoReturn, TypeVar

import click
import msgspec

from muniment import InputError, MunimentError, Project
from muniment.cli import complete
from muniment.model.reports import Problem
from muniment.support.errors import OutOfMemoryError
from muniment.support.extras import MissingExtraError
from muniment.support.work import Progress, quietly

T = TypeVar("T")
SCREENFUL = 20
FILE = click.Path(readable=False)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")

folder_option = click.option("-C", "folder", metavar="DIR", type=FILE, help="The project's folder.")
store_option = click.option("--store", metavar="DIR|URL", help="A store that has no project file.")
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


def command(
    render: Callable[[T], Iterable[str]],
    status: Callable[[T], int] = lambda _: 0,
    *,
    formats: Mapping[str, Callable[[T], Iterable[str]]] | None = None,
    quick: bool | Callable[[Mapping[str, Any]], bool] = False,
    exact: bool = False,
    **settings: Any,
) -> Callable[[Callable[..., T]], click.Command]:
    """Make a command of a function that takes the project and returns a result.

    With `exact`, what it prints is a file format, and so is the same bytes on every system when it is redirected.
    `formats` are the other ways to print it, for `--format`. `quick` may depend on its arguments.
    """

    def decorate(function: Callable[..., T]) -> click.Command:
        @wraps(function)
        def run(folder: str | None, store: str | None, json: bool, **given: Any) -> None:
            before = click.get_current_context().find_root().params
            json = json or before["json"]
            written = formats.get(given.pop("format")) if formats else None
            if written and json:
                fail(InputError("--json and --format ask for different things.", "Leave out one."), json)
            if given.get("limit", 0) is None and not json:
                given["limit"] = SCREENFUL
            if quick(given) if callable(quick) else quick:
                _load_arrow_alone()
            try:
                with _progress_bars() as progress:
                    result = function(
                        Project(folder or before["folder"] or ".", store=store or before["store"], progress=progress),
                        **given,
                    )
            except OSError as error:
                problem = f"{error.filename or 'A file'}: {error.strerror or error}."
                fail(MunimentError(problem, "Mend that and try again."), json)
            except MissingExtraError as error:
                fail(MunimentError(error.problem, error.advice), json)
            except MemoryError:
                fail(OutOfMemoryError.of_machine(), json)
            except MunimentError as error:
                fail(error, json)
            if json:
                print_json(result)
            elif written:
                _print_lines(written(result), exact=True)
            else:
                _print_lines(render(result), exact)
            sys.stdout.flush()
            sys.exit(status(result))

        made = click.command(context_settings=settings)(run)
        if formats:
            choice = click.Choice(["text", *formats])
            made = click.option("--format", type=choice, default="text", help="How to print it.")(made)
        return json_option(folder_option(store_option(made)))

    return decorate


def _load_arrow_alone() -> None:
    """pyarrow loads NumPy if it can, which is a quarter of a `why`. A command that touches no shape does without."""
    if "numpy" not in sys.modules and "pyarrow" not in sys.modules:
        sys.modules["numpy"] = None  # type: ignore[assignment]
        try:
            import_module("pyarrow.compute")
            import_module("pyarrow.parquet")
        finally:
            del sys.modules["numpy"]


def fail(error: MunimentError, json: bool) -> NoReturn:
    lines = [*f"error: {error.problem}".split("\n"), *filter(None, [error.advice])]
    sys.stderr.writelines(f"{plain(line)}\n" for line in lines)
    if json:
        print_json({"error": error.problem, "advice": error.advice})
    sys.exit(error.exit_status)


def _print_lines(lines: Iterable[str], exact: bool) -> None:
    """A file or a pipe gets UTF-8. Windows would give it a code page, which lacks most letters."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        if exact:
            sys.stdout.reconfigure(encoding="utf-8", newline="\n")
        elif not os.environ.get("PYTHONIOENCODING"):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.stdout.writelines(f"{plain(line).rstrip()}\n" for line in lines)


def print_json(result: object) -> None:
    """In UTF-8. Where the system's encoding is another, in ASCII with escapes, which no shell can misread."""
    document = msgspec.json.format(msgspec.json.encode(result, enc_hook=str), indent=2)
    if sys.stdout.encoding.lower() != "utf-8":
        document = _BEYOND_ASCII.sub(lambda found: dumps(found[0]).strip('"'), document.decode()).encode()
    sys.stdout.buffer.write(document + b"\n")


def plain(text: str) -> str:
    """Published text must not steer the terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def time(moment: str) -> str:
    return f"{moment[:10]} {moment[11:16]} UTC"


def problems(found: Sequence[Problem], label: str) -> Iterator[str]:
    yield from (f"  {label}  {item.what}: {item.problem}" for item in found[:SCREENFUL])
    if found[SCREENFUL:]:
        yield "  … and more; --json lists them."


def grid(rows: Sequence[Sequence[object]], indent: str = "") -> Iterator[str]:
    """Aligned columns, numbers to the right. Nothing is cut, so that a token can always be copied."""
    cells = [
        [f"{cell:,}" if type(cell) is int else plain("" if cell is None else str(cell)) for cell in row] for row in rows
    ]
    numeric = [any(type(cell) is int for cell in column) for column in zip(*rows, strict=True)]
    widths = [min(max(map(len, column)), 100) for column in zip(*cells, strict=True)]
    for row in cells:
        yield indent + "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        )


def sections(parts: Mapping[str, Iterable[str | None]]) -> Iterator[str]:
    for label, lines in parts.items():
        for index, line in enumerate(filter(None, lines)):
            yield f"  {'' if index else label:<10} {line}"


def more(shown: int, total: int) -> Iterator[str]:
    if shown < total:
        yield f"… and {total - shown:,} more. Raise --limit, or use --json."


@contextmanager
def _progress_bars() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield quietly
        return
    from muniment.cli.bars import Bars

    with Bars() as bars:
        yield bars.update
