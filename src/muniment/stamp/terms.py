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
    personal: bool | None = None
    """True makes the field personal, and later runs need not repeat it. False takes back only this source's word."""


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
        from muniment.stamp.program import files_to_run

        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise InputError("A rule needs a name.", 'Write it like Rule("tidy_zone", tidy_zone).')
        self.name = name
        self.files: list[tuple[str, bytes]] = []
        if callable(code) or isinstance(code, str | PathLike):
            code = [code]
        code = list(code)
        for item in code:
            if callable(item):
                self.files.append(source_of(item))
            else:
                self.files.append((Path(item).name, given.read(item)))
        for label, table in _labelled(tables):
            if isinstance(table, str | PathLike):
                self.files.append((label, given.read(table)))
            else:
                self.files.append((label, given.as_json(table, f"The table {label}")))
        self.program: dict[str, bytes] = {}
        if len(code) == 1 and callable(code[0]):
            self.program = files_to_run(code[0], self.files[1:])


def _labelled(tables: Iterable[str | PathLike[str]] | Mapping[str, object]) -> list[tuple[str, object]]:
    if isinstance(tables, Mapping):
        return list(tables.items())
    if isinstance(tables, str | PathLike):
        return [(Path(tables).name, tables)]
    return [(Path(path).name, path) for path in tables]


RuleLike = Rule | Callable[..., Any] | str | None
"""A function is a rule of its own name. A text is only a name. With None, the value is the raw text."""
