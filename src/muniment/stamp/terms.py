"""What a worker describes its fields and rules with."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from muniment.model.rules import Type
from muniment.support.errors import InputError

Code = Callable[..., Any] | str | PathLike[str]


class Field(NamedTuple):
    """A line of a field map. Without a type and a unit, it has those of the store's field, or is text."""

    attribute: str | Sequence[str] = ()
    """What its value is made from, as the publisher names it. None for a value made only from other tokens."""
    type: Type | None = None
    unit: str | None = None
    notes: str | None = None


class Rule:
    """A name for what the worker does to a value. Its version is measured from its code and tables, as they are now.

    `code` is functions, or files such as a dbt model. `tables` are files, or by name any data that JSON can hold.
    """

    def __init__(
        self,
        name: str,
        code: Code | Iterable[Code] = (),
        tables: Iterable[str | PathLike[str]] | Mapping[str, object] = (),
    ) -> None:
        from muniment.stamp import given
        from muniment.stamp.code import source_of

        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise InputError("A rule needs a name.", 'Write it like Rule("tidy_zone", tidy_zone).')
        self.name = name
        self.files: list[tuple[str, bytes]] = []
        for item in [code] if callable(code) or isinstance(code, str | PathLike) else code:
            self.files.append(source_of(item) if callable(item) else (Path(item).name, given.read(item)))
        paths = [tables] if isinstance(tables, str | PathLike) else tables
        for label, table in paths.items() if isinstance(paths, Mapping) else ((Path(p).name, p) for p in paths):
            is_path = isinstance(table, str | PathLike)
            self.files.append((label, given.read(table) if is_path else given.as_json(table, f"The table {label}")))


RuleLike = Rule | Callable[..., Any] | str | None
"""A function is a rule of its own name. A text is only a name. With None, the value is the raw text."""
