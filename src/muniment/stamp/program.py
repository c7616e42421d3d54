"""A worker's function as a module that runs by itself, so that a replay can call it.

It holds nothing that the rule's version does not: the source of the worker's own functions, imports of libraries, and
the rule's tables. Any other data may be a password, so a function that needs some gets no module.
"""

import builtins
import inspect
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import PurePath
from textwrap import dedent
from types import FunctionType, ModuleType
from typing import Any

from muniment.model import stamps
from muniment.stamp.code import is_library, names_in

FILE, FUNCTION = "replay.py", "_replay"
_START = "from __future__ import annotations\n\nimport json as _json\n"
_END = f"""
def _parsed(cell):
    try:
        return _json.loads(cell)
    except (TypeError, ValueError):
        return cell


def {FUNCTION}(how, *cells):
    if how == "{stamps.AS_PARSED}":
        return _rule(*map(_parsed, cells))
    return _rule(*(cell or "" for cell in cells))
"""


class _NotStoredError(Exception):
    """The function needs something that is neither its own code, a library nor one of its tables."""


def files_to_run(function: Callable[..., Any], tables: Sequence[tuple[str, bytes]]) -> dict[str, bytes]:
    """By name, the module and the tables that it reads. Empty if the function cannot run from those alone."""
    module = _Module(function, tables)
    try:
        module.bind("_rule", function)
    except (_NotStoredError, OSError):
        return {}
    # The function may open a table by its name.
    files = {name: data for name, data in tables if PurePath(name).name == name and name.strip(".")}
    return files | module.files | {FILE: "\n".join([_START, *module.lines, _END]).encode()}


class _Module:
    def __init__(self, function: Callable[..., Any], tables: Sequence[tuple[str, bytes]]) -> None:
        self._tables = tables
        self._home = getattr(function, "__globals__", None)
        self._bound: dict[str, object] = {}
        self.lines: list[str] = []
        self.files: dict[str, bytes] = {}

    def bind(self, name: str, thing: Any) -> None:
        """Add the lines that give a name this meaning, after those that it needs."""
        if name in self._bound:
            if self._bound[name] is not thing:  # two of the worker's modules use one name for different things
                raise _NotStoredError
            return
        self._bound[name] = thing
        if isinstance(thing, FunctionType) and (thing.__globals__ is self._home or not is_library(thing)):
            self._define(name, thing)
        elif isinstance(thing, ModuleType):
            self._import(name, thing)
        elif callable(thing):
            self._import_from(name, thing)
        else:
            self._load(name, thing)

    def _define(self, name: str, function: FunctionType) -> None:
        if not function.__name__.isidentifier():  # a lambda's source is the whole of its line
            raise _NotStoredError
        if name != function.__name__:
            self.bind(function.__name__, function)
            self.lines.append(f"{name} = {function.__name__}")
            return
        source = dedent(inspect.getsource(function))
        if not source.startswith("def "):  # it has a decorator
            raise _NotStoredError
        names = sorted(set(names_in(function.__code__)))
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        for inner, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                used[inner] = cell.cell_contents
        for inner, thing in used.items():
            self.bind(inner, thing)
        self.lines.append(f"\n{source}")

    def _import(self, name: str, module: ModuleType) -> None:
        if not is_library(module):
            raise _NotStoredError
        self.lines.append(f"import {module.__name__} as {name}")

    def _import_from(self, name: str, thing: Any) -> None:
        """A library's function or class, such as `Decimal` or `str.upper`."""
        owner = getattr(thing, "__objclass__", thing)
        module = sys.modules.get(getattr(owner, "__module__", None) or "", builtins)
        path = getattr(thing, "__qualname__", "")
        found: object = module
        for part in path.split("."):
            found = getattr(found, part, None)
        if found is not thing or not is_library(module):
            raise _NotStoredError
        self.lines += [f"import {module.__name__} as _library", f"{name} = _library.{path}"]

    def _load(self, name: str, data: Any) -> None:
        """Plain data, if it is what one of the rule's tables holds."""
        if not isinstance(data, dict | list | str | int | float):
            raise _NotStoredError
        for number, (_, content) in enumerate(self._tables):
            with suppress(ValueError, RecursionError):
                if json.loads(content) == data:
                    self.files[f"table-{number}.json"] = content
                    self.lines.append(f'{name} = _json.load(open("table-{number}.json", "rb"))')
                    return
        raise _NotStoredError
