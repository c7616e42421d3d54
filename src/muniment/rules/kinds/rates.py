"""`rates`: an amount changes currency by a dated table. A row says that one `currency` was worth `rate` of `to`."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from datetime import date
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, NamedTuple

from msgspec import Meta
from msgspec.structs import replace

from muniment.model.answers import TableInfo
from muniment.model.layout import ReadOptions
from muniment.model.names import Attribute
from muniment.model.rules import Rates, RuleDefinition, Type
from muniment.project.settings import Columns, DateSettings, Settings, Text
from muniment.rules.kinds.base import CaptureFacts, RuleKind, RuleOnRecord
from muniment.support.errors import InputError, MunimentError

if TYPE_CHECKING:
    import pyarrow as pa

    from muniment.model.state import Convention, Mapping
    from muniment.rules.draft import RuleDraft
    from muniment.rules.lookup import TableRows
    from muniment.store.blobs import Blobs
    from muniment.support.columns import Cells

_COLUMNS: tuple[Attribute, ...] = (("date",), ("currency", "from"), ("rate",))
_TO = ("to",)


class RatesSettings(Settings, frozen=True, kw_only=True):
    table: Text
    on: Columns | None = None
    format: Text | None = None
    max_age_days: Annotated[int, Meta(ge=0, le=10**6)] = 35


class RatesKind(RuleKind):
    setting = RatesSettings
    shown_as = "rate"

    @staticmethod
    def files(setting: RatesSettings) -> list[str]:
        return [setting.table]

    @staticmethod
    def define(setting: RatesSettings, draft: RuleDraft) -> None:
        from muniment.rules import dates, units

        if not (draft.given.unit and units.currency_of(draft.rule.unit or "")):
            advice = 'Give the field a `unit` such as "USD", and this rule the `unit` that the source uses.'
            raise InputError("`rates` converts from one currency to another.", advice)
        column, date_format = _dated_by(setting, draft)
        if date_format:
            dates.pattern_of(date_format)
        address, reader = draft.store_table(setting.table, ReadOptions(), _COLUMNS)
        on = draft.add_attribute(column) if column else None
        draft.change(rates=Rates(address, reader, setting.max_age_days, on=on, format=date_format))
        draft.date_format = date_format
        draft.exchanged = draft.fractional = True

    def convention(self, found: Convention, capture: CaptureFacts) -> Convention:
        """Adds how the dates of the amounts are written."""
        from muniment.rules import dates, parsing, types
        from muniment.support.columns import trimmed

        on, date_format = self._rates.on, self._rates.format
        if on is None:
            return replace(found, published=capture.published)
        if parsing.allows_epoch(self.rule, date_format) and capture.traits(on).epoch:
            return parsing.with_clock(self.rule, replace(found, rate_dates=dates.EPOCH), capture.traits(on))
        if date_format:
            return found
        order = types.settle(lambda look: capture.scan(lambda columns, _: look(trimmed(columns[on]))), "date")
        return replace(found, rate_dates=order)

    def convert(self, text: Cells, columns: Sequence[pa.Array], convention: Convention) -> Cells:
        from muniment.rules.convert import convert_each
        from muniment.support.columns import each_distinct, filled

        if not filled(text.values).true_count:
            return text
        table, days = self._table, self._days(columns, convention, len(text.values))

        def rates_for(currency: str, where: pa.Array) -> Cells:
            return each_distinct([days.filter(where)], lambda day: table.find(currency, day).rate)

        return convert_each(self.rule, text, columns, convention, rates_for)

    @staticmethod
    def consulted(record: RuleOnRecord) -> TableInfo | None:
        used = RatesKind._rate_used(record)
        if not used:
            return None
        currency, found = used
        assert record.mapping.rule.rates
        rows, detail = RatesKind.rows(record.blobs, record.mapping), f"1 {currency} = {found.rate} on {found.date}"
        return TableInfo(rows.name, record.mapping.rule.rates.table, rows.locator(found.row), detail)

    @staticmethod
    def table(rule: RuleDefinition) -> Rates | None:
        return rule.rates

    @staticmethod
    def rows(blobs: Blobs, mapping: Mapping) -> TableRows:
        return _kept_table(blobs, mapping).table

    @staticmethod
    def row_used(record: RuleOnRecord) -> int | None:
        used = RatesKind._rate_used(record)
        return used[1].row if used else None

    @staticmethod
    def _rate_used(record: RuleOnRecord) -> tuple[str, Rate] | None:
        """A record's currency and its rate, unless that is the field's own currency."""
        from muniment.rules.convert import foreign_currency
        from muniment.support.columns import texts

        columns = [texts([cell]) for cell in record.raw]
        currency = foreign_currency(record.mapping.rule, columns)
        if not currency:
            return None
        kind = RatesKind(record.blobs, record.mapping, record.replies)
        return currency, kind._table.find(currency, kind._days(columns, record.convention, 1)[0].as_py())

    @property
    def _rates(self) -> Rates:
        assert self.rule.rates
        return self.rule.rates

    @cached_property
    def _table(self) -> RatesTable:
        return _kept_table(self.blobs, self.mapping)

    def _days(self, columns: Sequence[pa.Array], convention: Convention, rows: int) -> pa.Array:
        """The date on which each record is converted, or a blank."""
        import pyarrow as pa

        from muniment.rules import parsing, types
        from muniment.support.columns import trimmed

        if self._rates.on is None:
            return pa.repeat(convention.published or "", rows)
        written, calendar = trimmed(columns[self._rates.on]), parsing.calendar_of(self.rule, convention)
        return types.parse(written, "date", convention.rate_dates, self._rates.format, calendar=calendar).values


def _kept_table(blobs: Blobs, mapping: Mapping) -> RatesTable:
    from muniment.rules.units import currency_of

    rule, rates = mapping.rule, mapping.rule.rates
    assert rates
    name, target = mapping.names[rates.table], str(currency_of(str(rule.unit)))
    read = partial(RatesTable, blobs, rates, name, target=target, engine=rule.engine)
    return blobs.recent((rates, name, target, rule.engine), read)


def _dated_by(setting: RatesSettings, draft: RuleDraft) -> tuple[Columns | None, str | None]:
    """The column that dates an amount, and its format. With no column, the date of its release does."""
    effective = draft.source.effective
    if setting.on:
        return setting.on, setting.format
    if isinstance(effective, str):
        return effective, None
    if isinstance(effective, DateSettings) and effective.column:
        draft.change(pivot_year=draft.rule.pivot_year or effective.pivot_year)
        return effective.column, effective.format
    if effective or not draft.source.releases:
        advice = 'Name a column of dates with `on = "COLUMN"`, or give the source dated `releases`.'
        raise InputError("nothing says on which date to convert.", advice)
    return None, None


class Rate(NamedTuple):
    date: str
    rate: str
    row: int


class RatesTable:
    """A stored table's rates into one currency. Raises InputError for a row that is unsound or contradicts another."""

    def __init__(self, blobs: Blobs, rates: Rates, name: str, *, target: str, engine: int) -> None:
        from muniment.rules.lookup import read_rows

        self.table = table = read_rows(blobs, rates.table, name, ReadOptions(), _COLUMNS, optional=[_TO])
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
        """The latest rate on or before the day. Raises RefusedError if none is recent enough."""
        from muniment.support.columns import RefusedError

        if not day:
            raise RefusedError(f"there is no usable date on which to convert {currency}")
        rates = self._rates.get(currency, [])
        index = bisect_right(rates, day, key=lambda rate: rate.date)
        if not index or (date.fromisoformat(day) - date.fromisoformat(rates[index - 1].date)).days > self._max_age:
            raise RefusedError(f"no rate from {currency} to {self._target} in the {self._max_age} days up to its date")
        return rates[index - 1]


def _parsed(table: TableRows, index: int, kind: Type, *, semicolons: bool = False) -> list[str]:
    """One column of the table as canonical text, with a blank for what does not parse."""
    from muniment.rules import types
    from muniment.support.columns import texts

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
