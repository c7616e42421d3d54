"""What every command shares: the project, the output, the exit status."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
import typer

from muniment import MunimentError, Project
from muniment.work import Progress, quietly

T = TypeVar("T")
SCREENFUL = 20
Folder = Annotated[Path | None, typer.Option("-C", metavar="DIR", help="The project's folder.", show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
AsOf = Annotated[str | None, typer.Option(metavar="DATE", help="Ask about the world on this date, with today's rules.")]
KnownAt = Annotated[str | None, typer.Option(metavar="TIME|RUN", help="Ask what was said at this time or run.")]
Limit = Annotated[
    int | None, typer.Option(min=0, metavar="N", help=f"List at most N. Default: {SCREENFUL}, or all with --json.")
]
Trust = Annotated[bool, typer.Option("--trust", help="Run stored Python that differs from the project's files.")]
Fields = Annotated[list[str] | None, typer.Option("--field", metavar="FIELD", help="Only this field. Repeat for more.")]
Entity = Annotated[str, typer.Argument(metavar="ENTITY", help="JURISDICTION/ID, or the id alone.")]
OptionalField = Annotated[str | None, typer.Argument(metavar="[FIELD]")]
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


class Defaults:
    """Options given before the command's name."""

    folder = Path()
    json = False


def run(
    folder: Path | None,
    json: bool,
    call: Callable[[Project], T],
    render: Callable[[T], Iterable[str]],
    status: Callable[[T], int] = lambda _: 0,
) -> None:
    json = json or Defaults.json
    try:
        with _progress_bars() as progress:
            result = call(Project(folder or Defaults.folder, progress=progress))
    except OSError as error:
        raise fail(
            MunimentError(f"{error.filename or 'A file'}: {error.strerror or error}.", "Mend that and try again."), json
        ) from None
    except MunimentError as error:
        raise fail(error, json) from None
    if json:
        print_json(result)
    else:
        sys.stdout.writelines(f"{plain(line).rstrip()}\n" for line in render(result))
    raise typer.Exit(status(result))


def fail(error: MunimentError, json: bool) -> typer.Exit:
    lines = [*f"error: {error.problem}".split("\n"), *filter(None, [error.advice])]
    sys.stderr.writelines(f"{plain(line)}\n" for line in lines)
    if json:
        print_json({"error": error.problem, "advice": error.advice})
    return typer.Exit(error.exit_status)


def print_json(result: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(result, enc_hook=str), indent=2) + b"\n")


def listing(limit: int | None, json: bool) -> int | None:
    return limit if limit is not None or json or Defaults.json else SCREENFUL


def plain(text: str) -> str:
    """Published text must not steer the terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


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
