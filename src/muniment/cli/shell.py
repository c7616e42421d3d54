"""What every command shares: the project, the output, the exit status."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from json import dumps
from typing import Any, NoReturn, TypeVar

import click
import msgspec

from muniment import InputError, MunimentError, Project
from muniment.cli import startup
from muniment.cli.options import folder_option, json_option, kind_option, store_option
from muniment.cli.text import SCREENFUL, plain
from muniment.support.errors import OutOfMemoryError
from muniment.support.extras import MissingExtraError
from muniment.support.work import Progress, quietly

T = TypeVar("T")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")


def command(
    render: Callable[[T], Iterable[str]],
    status: Callable[[T], int] = lambda _: 0,
    *,
    examples: Sequence[str],
    group: click.Group | None = None,
    name: str | None = None,
    formats: Mapping[str, Callable[[T], Iterable[str]]] | None = None,
    quick: Callable[[Mapping[str, Any]], bool] = lambda given: False,
    exact: bool = False,
    kinds: bool = False,
    **settings: Any,
) -> Callable[[Callable[..., T]], click.Command]:
    """Make a command of a function that takes the project and returns a result.

    `render` makes lines of the result, and `status` the exit status. `formats` are the other ways to print it, for
    `--format`. `examples` end its --help. With `group`, it is a step of that command, as `key show` is of `key`.
    `quick` says whether these arguments can do without NumPy. With `exact`, what it prints is a file format, and so is
    the same bytes on every system when it is redirected. With `kinds` it takes `--kind`.
    """

    def decorate(function: Callable[..., T]) -> click.Command:
        @wraps(function)
        def run(folder: str | None, store: str | None, json: bool, kind: str | None = None, **given: Any) -> None:
            before = click.get_current_context().find_root().params
            json = json or before["json"]
            written = formats.get(given.pop("format")) if formats else None
            if written and json:
                fail(InputError("--json and --format ask for different things.", "Leave out one."), json)
            if given.get("limit", 0) is None and not json:
                given["limit"] = SCREENFUL
            if quick(given):
                startup.load_arrow_alone()
            with _errors_reported(json), _progress_bars() as progress:
                project = Project(
                    folder or before["folder"] or ".", store=store or before["store"], kind=kind, progress=progress
                )
                result = function(project, **given)
            if json:
                print_json(result)
            elif written:
                _print_lines(written(result), exact=True)
            else:
                _print_lines(render(result), exact)
            sys.stdout.flush()
            sys.exit(status(result))

        epilog = "\n".join(["\b", "For example:", *(f"  muniment {line}" for line in examples)])
        made = click.command(name, epilog=epilog, context_settings=settings)(run)
        if formats:
            choice = click.Choice(["text", *formats])
            made = click.option("--format", type=choice, default="text", help="How to print it.")(made)
        if kinds:
            made = kind_option(made)
        if group:
            group.add_command(made)
        return json_option(folder_option(store_option(made)))

    return decorate


@contextmanager
def _errors_reported(json: bool) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"{error.filename or 'A file'}: {error.strerror or error}."
        fail(MunimentError(problem, "Mend that and try again."), json)
    except MissingExtraError as error:
        fail(MunimentError(error.problem, error.advice), json)
    except MemoryError:
        fail(OutOfMemoryError.of_machine(), json)
    except MunimentError as error:
        fail(error, json)


def fail(error: MunimentError, json: bool) -> NoReturn:
    """Print an error with its advice, and exit with its status."""
    lines = f"error: {error.problem}".split("\n")
    if error.advice:
        lines.append(error.advice)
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


@contextmanager
def _progress_bars() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield quietly
        return
    from muniment.cli.bars import Bars

    with Bars() as bars:
        yield bars.update
