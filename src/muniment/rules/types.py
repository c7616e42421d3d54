"""Trimmed text to the canonical text of a type."""

from collections.abc import Sequence

import pyarrow as pa

from muniment.columns import Cells, RefusedError, each_distinct
from muniment.model.rules import NUMERIC, Type
from muniment.rules import dates, numbers
from muniment.rules.convention import Votes, decide

_BOOLEANS = (
    {"": ""}
    | dict.fromkeys("true t yes y 1 1.0".split(), "true")
    | dict.fromkeys("false f no n 0 0.0".split(), "false")
)
DATED = ("date", "timestamp")


def has_convention(kind: Type) -> bool:
    return kind in NUMERIC or kind in DATED


def survey(column: pa.Array, kind: Type, unit: str | None) -> Votes:
    return dates.survey(column) if kind in DATED else numbers.survey(column, kind, unit)


def settle(votes: Sequence[Votes], kind: Type) -> str:
    return decide(votes, dates.CHOICE if kind in DATED else numbers.CHOICE)


def parse(
    column: pa.Array, kind: Type, convention: str | None = None, format_: str | None = None, unit: str | None = None
) -> Cells:
    if kind in NUMERIC:
        return numbers.parse(column, kind, convention or numbers.convention_of(format_ or "1.5"), unit)
    if kind in DATED:
        return dates.parse(column, kind, convention, format_)
    return each_distinct([column], _boolean) if kind == "boolean" else Cells.of(column)


def _boolean(text: str) -> str:
    if text.lower() not in _BOOLEANS:
        raise RefusedError("not true or false")
    return _BOOLEANS[text.lower()]
