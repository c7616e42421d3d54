"""The code of a worker's function: its own source, and that of whatever of the worker's own it refers to.

Whole files are not taken, because a worker's file holds its connection strings too. For the same reason, data that
the code refers to counts toward the version only by its hash.
"""

import inspect
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from datetime import date, timedelta
from functools import partial
from numbers import Number
from pathlib import Path, PurePath
from textwrap import dedent
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from muniment.model.canonical import address_of
from muniment.support.errors import InputError

_MAX_DEPTH = 50


def source_of(function: Callable[..., Any]) -> tuple[str, bytes]:
    """A file name, and the text from which the function's version is measured."""
    gathered = _Gathered()
    given = gathered.describe(function, 0, chosen=True)
    return f"{name_of(function)}.py", "\n".join([*gathered.pieces, f"# runs {given}\n"]).encode()


def name_of(function: Any) -> str:
    """What to call a rule that is given as a bare function."""
    named = function.func if isinstance(function, partial) else function
    return str(getattr(named, "__name__", type(named).__name__)).strip("<>")


def _module_name(thing: Any) -> str:
    if isinstance(thing, ModuleType):
        return thing.__name__
    return getattr(thing, "__module__", None) or ""


def is_library(thing: Any) -> bool:
    """Whether a module, function or class is Python's own or was installed."""
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(_module_name(thing))
    if module and (module.__name__ in sys.builtin_module_names or module.__name__.partition(".")[0] == "muniment"):
        return True
    path = Path(getattr(module, "__file__", None) or ".")
    is_installed = "site-packages" in path.parts or "dist-packages" in path.parts
    return is_installed or path.is_relative_to(sysconfig.get_path("stdlib"))


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that some code names."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from names_in(inner)


class _Gathered:
    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._seen: set[int] = set()
        self._package = ""

    def describe(self, thing: Any, depth: int, *, chosen: bool = False) -> str:
        """A text that changes when the thing does. Code met on the way is kept."""
        deeper = partial(self.describe, depth=depth + 1)
        if depth > _MAX_DEPTH:
            return "…"
        if isinstance(thing, partial):
            return f"{deeper(thing.func, chosen=chosen)} with {self._digest([thing.args, thing.keywords], depth)}"
        if isinstance(thing, MethodType):
            return f"{deeper(thing.__func__, chosen=chosen)} of {self._digest(thing.__self__, depth)}"
        if callable(thing) and hasattr(thing, "__wrapped__") and not isinstance(thing, type):
            return deeper(inspect.unwrap(thing), chosen=chosen)
        if inspect.isroutine(thing) or isinstance(thing, type):
            return self._describe_code(thing, depth, chosen)
        if isinstance(thing, Mapping):
            return "{" + ",".join(sorted(f"{deeper(key)}:{deeper(item)}" for key, item in thing.items())) + "}"
        if isinstance(thing, Set | list | tuple):
            items = [deeper(item) for item in thing]
            if isinstance(thing, Set):
                items.sort()
            return "[" + ",".join(items) + "]"
        if isinstance(thing, re.Pattern):
            return repr((thing.pattern, thing.flags))
        if thing is None or isinstance(thing, str | bytes | Number | date | timedelta):
            return repr(thing)
        if isinstance(thing, PurePath):
            return thing.name
        if self._is_own(type(thing)) and id(thing) not in self._seen:
            self._seen.add(id(thing))
            return f"{deeper(type(thing))} of {self._digest(getattr(thing, '__dict__', {}), depth)}"
        return type(thing).__qualname__

    def _describe_code(self, thing: Any, depth: int, chosen: bool) -> str:
        """Of a function or class. The one that was `chosen` as the rule says which package is the worker's own."""
        if chosen and isinstance(thing, FunctionType):
            package = thing.__module__.partition(".")[0]
            if package not in sys.stdlib_module_names:
                self._package = package  # a worker may be installed like any library
        if isinstance(thing, FunctionType | type) and self._is_own(thing):
            self._keep(thing, depth)
        owner = getattr(thing, "__self__", None)
        if isinstance(owner, Mapping | re.Pattern):  # such as ZONES.get
            return f"{thing.__qualname__} of {self._digest(owner, depth)}"
        return str(thing.__qualname__)

    def _digest(self, thing: Any, depth: int) -> str:
        return address_of(self.describe(thing, depth + 1).encode(errors="backslashreplace"))

    def _is_own(self, thing: Any) -> bool:
        return _module_name(thing).partition(".")[0] == self._package or not is_library(thing)

    def _keep(self, thing: FunctionType | type, depth: int) -> None:
        if id(thing) in self._seen:
            return
        self._seen.add(id(thing))
        try:
            self.pieces.append(dedent(inspect.getsource(thing)))
        except (OSError, TypeError):
            if depth > 1:  # made by a decorator or a factory, whose own source is kept
                return
            advice = "Define it in a file, or give the rule that file's path as its code."
            raise InputError(f"The source of {thing.__qualname__} cannot be read.", advice) from None
        if isinstance(thing, FunctionType):
            self._keep_uses(thing, depth)
            return
        members = [getattr(member, "__func__", member) for member in vars(thing).values()]
        for member in members:
            if isinstance(member, FunctionType):
                self._keep_uses(member, depth)
        for base in thing.__bases__:
            self.describe(base, depth + 1)

    def _keep_uses(self, function: FunctionType, depth: int) -> None:
        for name, used in self._used_by(function):
            self.pieces.append(f"# {name} = {self._digest(used, depth)}")

    def _used_by(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        """The globals, closed-over values and defaults that a function names, and what it names in its own modules."""
        names = sorted(set(names_in(function.__code__)))
        found = {name: function.__globals__[name] for name in names if name in function.__globals__}
        for name in names:  # a module may be imported inside the function
            if name not in found and name in sys.modules and self._is_own(sys.modules[name]):
                found[name] = sys.modules[name]
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                found[name] = cell.cell_contents
        if function.__defaults__ or function.__kwdefaults__:
            found["(defaults)"] = function.__defaults__, function.__kwdefaults__
        waiting, modules = list(found.items()), set()
        while waiting:
            name, used = waiting.pop(0)
            if not isinstance(used, ModuleType):
                yield name, used
            elif self._is_own(used) and used not in modules:
                modules.add(used)
                waiting += [(f"{name}.{inner}", vars(used)[inner]) for inner in names if inner in vars(used)]
