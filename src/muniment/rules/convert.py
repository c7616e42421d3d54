"""Converting amounts whose unit, or whose exchange rate, differs from record to record."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.state import Convention, Mapping
from muniment.rules import dates, types, units
from muniment.rules.arithmetic import Node, calculate
from muniment.rules.rates import Rate, RatesTable
from muniment.store.blobs import Blobs
from muniment.support.columns import Cells, RefusedError, each_distinct, filled, trimmed

_AMOUNT, _RATE = Node("column"), Node("column", number=Fraction(1))


class Converter:
    def __init__(self, blobs: Blobs, mapping: Mapping) -> None:
        self._blobs, self._mapping, self._rule = blobs, mapping, mapping.rule
        self._target = str(mapping.rule.unit)

    @cached_property
    def rates(self) -> RatesTable | None:
        rates = self._rule.rates
        if not rates:
            return None
        name, currency = self._mapping.names[rates.table], str(units.currency_of(self._target))
        return RatesTable(self._blobs, rates, name, currency, self._rule.engine)

    def run(
        self, text: Cells, columns: Sequence[pa.Array], convention: Convention, parse: Callable[[pa.Array, str], Cells]
    ) -> Cells:
        """`parse` reads amounts, given the unit that they are in."""
        written, days = self._units(columns, len(text.values)), self._dates(columns, convention, len(text.values))
        cells, present = text, filled(text.values)
        for unit in pc.unique(written.filter(present)).to_pylist():
            where = pc.and_(present, pc.equal(written, unit))
            try:
                converted = self._convert(unit, text.values.filter(where), days.filter(where), parse)
            except RefusedError as refusal:
                cells = cells.refuse(where, str(refusal))
            else:
                cells = cells.patch(where, converted)
        return cells

    def rate_used(self, columns: Sequence[pa.Array], convention: Convention) -> tuple[str, Rate] | None:
        """For one record that made a claim: its currency, and the row that converted it."""
        currency = self._foreign(self._unit(self._units(columns, 1)[0].as_py()))
        if not (currency and self.rates):
            return None
        return currency, self.rates.find(currency, self._dates(columns, convention, 1)[0].as_py())

    def _units(self, columns: Sequence[pa.Array], rows: int) -> pa.Array:
        column = self._rule.unit_attribute
        return pa.repeat(self._rule.source_unit, rows) if column is None else trimmed(columns[column])

    def _dates(self, columns: Sequence[pa.Array], convention: Convention, rows: int) -> pa.Array:
        rates = self._rule.rates
        if not rates or rates.on is None:
            return pa.repeat(convention.published or "", rows)
        calendar = dates.calendar_of(self._rule.engine, self._rule.pivot_year, convention.zone, convention.wall_clock)
        written = trimmed(columns[rates.on])
        return types.parse(written, "date", convention.rate_dates, rates.format, calendar=calendar).values

    def _unit(self, written: str) -> str:
        return written if self._rule.unit_attribute is None else units.from_cell(written, self._target)

    def _foreign(self, unit: str) -> str | None:
        currency, own = units.currency_of(unit), units.currency_of(self._target)
        return currency if own and currency != own else None

    def _convert(self, written: str, text: pa.Array, days: pa.Array, parse: Callable[[pa.Array, str], Cells]) -> Cells:
        unit = self._unit(written)
        currency, rates, places = self._foreign(unit), self.rates, self._rule.places
        if currency and not rates:
            raise RefusedError(f"it is in {currency}, and the rule has no `rates`")
        factor = units.factor_or_refuse(unit, self._target)
        amounts = parse(text, unit)
        if not (currency and rates):
            return amounts.then(lambda column: calculate(_AMOUNT.times(factor), [column], places))
        rate = each_distinct([days], lambda day: rates.find(currency, day).rate)
        cells = amounts._replace(reasons=pc.coalesce(amounts.reasons, rate.reasons))
        return cells.then(
            lambda column: calculate(Node("*", (_AMOUNT, _RATE)).times(factor), [column, rate.values], places)
        )
