"""Runs one Python rule, as a script, in a folder that holds the stored code and nothing else.

This keeps a rule to the evidence that its version measures. It is no defence against hostile code.
"""

import importlib
import json
import os
import sys
import traceback
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

_SYSTEM = ("/usr", "/etc", "/lib", "/proc", "/sys", "/dev", "/System")


class UnmeasuredError(BaseException):
    """Not an Exception, so that a rule's own `except` does not hide it."""


def _guard(here: Path) -> None:
    libraries = (sys.prefix, sys.base_prefix, *filter(None, sys.path), *_SYSTEM)
    allowed = [here, *(Path(folder).resolve() for folder in libraries)]

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.connect":
            raise UnmeasuredError("it uses the network")
        if event == "open" and isinstance(arguments[0], str | os.PathLike):
            path = Path(arguments[0]).resolve()
            if not any(map(path.is_relative_to, allowed)):
                raise UnmeasuredError(f"it opens {path}, which its version does not cover")

    sys.addaudithook(audit)


def _text(value: object) -> tuple[str, bool]:
    """A result as text, and whether it was a number."""
    if value is None or value != value:  # NaN is how dataframes say blank
        return "", False
    if isinstance(value, bool):
        return str(value).lower(), False
    if isinstance(value, str | date):
        return str(value).encode().decode(), False
    if isinstance(value, list | tuple | dict | set | bytes):
        raise TypeError(f"a rule returns one value, not a {type(value).__name__}")
    return f"{Decimal(str(value)):f}", True


def _call(function: Any, keys: list[str] | None, row: list[str]) -> tuple[str, bool, str | None]:
    """One row's result as text, whether it was a number, and the reason if there is none."""
    cells = [cell or None for cell in row]
    try:
        if keys:
            result = function(dict(zip(keys, cells, strict=True)))
        else:
            result = function(*cells)
        return *_text(result), None
    except (ImportError, OSError, NameError, MemoryError):  # faults of the rule or the machine, not of the record
        raise
    except Exception as error:
        return "", False, f"{type(error).__name__}: {error}"[:300].encode(errors="replace").decode()


def _described(error: BaseException, here: Path) -> str:
    """An error, with the last line of the rule's own code that led to it."""
    text = str(error)
    if not isinstance(error, UnmeasuredError):
        text = f"{type(error).__name__}: {text}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if str(here) in frame.filename]
    if frames:
        text = f"{Path(frames[-1].filename).relative_to(here)} line {frames[-1].lineno}: {text}"
    return text


def main() -> None:
    """Read a request from standard input, run its function on each row, and write the results as JSON."""
    request, here = json.load(sys.stdin), Path.cwd().resolve()
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # a rule may print
        file = Path(request["file"])
        sys.path[:0] = [str(here), str(here / file.parent)]
        _guard(here)
        try:
            # A private name for the folder, so that a file called json.py or code.py is still the rule's own.
            package = sys.modules["_rule"] = type(sys)("_rule")
            package.__path__ = [str(here / file.parent)]
            function = getattr(importlib.import_module(f"_rule.{file.stem}"), request["function"])
            json.dump({"results": [_call(function, request["keys"], row) for row in request["rows"]]}, answer)
        except BaseException as error:
            json.dump({"error": _described(error, here)}, answer)


if __name__ == "__main__":
    main()
