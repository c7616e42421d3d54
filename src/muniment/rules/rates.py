"""Dated rates tables. A row says that on its date one `currency` was worth `rate` of `to`."""

from bisect import bisect_right
from datetime import date
from typing import NamedTuple

from muniment.model.layout import ReadOptions
from muniment.model.names import Attribute
from muniment.model.rules import Rates, Type
from muniment.rules import types
from muniment.rules.lookup import TableRows, read_rows
from muniment.store.blobs import Blobs
from muniment.support.columns import RefusedError, texts
from muniment.support.errors import InputError, MunimentError

COLUMNS: tuple[Attribute, ...] = (("date",), ("currency", "from"), ("rate",))
_TO = ("to",)


class Rate(NamedTuple):
    date: str
    rate: str
    row: int


class RatesTable:
    def __init__(self, blobs: Blobs, rates: Rates, name: str, target: str, engine: int) -> None:
        self.table = table = read_rows(blobs, rates.table, name, ReadOptions(), COLUMNS, optional=[_TO])
        self._max_age, self._target = rates.max_age_days, target
        found: dict[str, dict[str, Rate]] = {}
        amounts = _parsed(table, 2, "decimal", semicolons=table.semicolons and engine > 1)
        parsed = zip(table.rows, _parsed(table, 0, "date"), amounts, strict=True)
        for row, ((_, currency, _, to), day, rate) in enumerate(parsed):
            if not (day and currency and rate and float(rate) > 0):
                problem = f"{name}, {table.place(row)}: a rate needs a date, a currency and a number above zero."
                raise InputError(problem, "Mend that row.")
            if to.upper() in ("", target):
                first = found.setdefault(currency.upper(), {}).setdefault(day, Rate(day, rate, row))
                if first.rate != rate:
                    places = f"{table.place(first.row)} and {table.place(row)}"
                    raise InputError(f"{name} gives {currency} two rates on {day}, at {places}.", "Remove one.")
        self._rates = {currency: sorted(rates.values()) for currency, rates in found.items()}

    def find(self, currency: str, day: str) -> Rate:
        """The latest on or before the day, if it is recent enough."""
        if not day:
            raise RefusedError(f"there is no usable date on which to convert {currency}")
        rates = self._rates.get(currency, [])
        index = bisect_right(rates, day, key=lambda rate: rate.date)
        if not index or (date.fromisoformat(day) - date.fromisoformat(rates[index - 1].date)).days > self._max_age:
            raise RefusedError(f"no rate from {currency} to {self._target} in the {self._max_age} days up to its date")
        return rates[index - 1]


def _parsed(table: TableRows, index: int, kind: Type, *, semicolons: bool = False) -> list[str]:
    column = texts(row[index] for row in table.rows)
    try:
        convention = "point"
        if not table.numeric[index]:
            convention = types.settle(lambda look: [look(column)], kind, semicolons=semicolons)
    except MunimentError as error:
        error.advice = "Write dates like 2024-03-14, and give a rate four places, like 1.0850."
        raise error.at(table.name) from None
    values: list[str] = types.parse(column, kind, convention).values.to_pylist()
    return values
