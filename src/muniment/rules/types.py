"""Trimmed text to the canonical text of a type."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol, TypeVar

import pyarrow as pa

from muniment.model.rules import NUMERIC, Type
from muniment.rules import dates, numbers
from muniment.rules.convention import AmbiguousError, decide
from muniment.support.columns import Cells, RefusedError, each_distinct

_TRUE, _FALSE = ("true", "t", "yes", "y", "1", "1.0"), ("false", "f", "no", "n", "0", "0.0")
_BOOLEANS = {"": ""} | dict.fromkeys(_TRUE, "true") | dict.fromkeys(_FALSE, "false")
T = TypeVar("T")
DATED = ("date", "timestamp")


def has_convention(kind: Type) -> bool:
    """Whether text of this type can be written in ways that a column must choose between."""
    return kind in NUMERIC or kind in DATED


class OverColumn(Protocol):
    def __call__(self, look: Callable[[pa.Array], T], /) -> Iterable[T]:
        """Apply a function to every part of a column."""


def settle(over_column: OverColumn, kind: Type, unit: str | None = None, *, semicolons: bool = False) -> str:
    """The convention that a column's cells show. Raises AmbiguousError if they leave it open.

    `semicolons` says that they separate the cells of its file, where 1,250 may well be one and a quarter.
    """
    if kind in DATED:
        try:
            return decide(over_column(dates.survey), dates.CHOICE)
        except AmbiguousError as error:
            error.advice = error.advice.replace("/", error.example[-5])  # the mark before its year
            raise
    if not any(over_column(partial(numbers.may_dissent, kind=kind, unit=unit))):
        return numbers.CHOICE.usual
    ballots = over_column(partial(numbers.survey, kind=kind, unit=unit))
    if semicolons:
        ballots = [votes._replace(leaning=0) for votes in ballots]
    return decide(ballots, numbers.CHOICE)


def parse(
    column: pa.Array,
    kind: Type,
    convention: str | None = None,
    format_: str | None = None,
    unit: str | None = None,
    calendar: dates.Calendar = dates.PLAIN,
) -> Cells:
    """Each cell as its type's canonical text, or the reason why it has none."""
    if kind in NUMERIC:
        return numbers.parse(column, kind, convention or numbers.convention_of(format_ or "1.5"), unit)
    if kind in DATED:
        return dates.parse(column, kind, convention, format_, calendar)
    if kind == "boolean":
        return each_distinct([column], _boolean)
    return Cells.of(column)


def parse_one(text: str, kind: Type) -> str:
    """The canonical text of a boolean, or of a date or time in ISO order. Raises RefusedError if it has none."""
    if kind == "boolean":
        return _boolean(text)
    if not text:
        return ""
    return dates.parse_one(text, kind, None, "%Y-%m-%d")


def _boolean(text: str) -> str:
    if text.lower() not in _BOOLEANS:
        raise RefusedError("not true or false")
    return _BOOLEANS[text.lower()]
