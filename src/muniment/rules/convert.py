"""Converting amounts whose unit, or whose exchange rate, differs from record to record."""

from collections.abc import Callable, Sequence
from fractions import Fraction

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.rules import RuleDefinition
from muniment.model.state import Convention
from muniment.rules import types, units
from muniment.rules.arithmetic import Node, calculate
from muniment.rules.nulls import blanked_numbers
from muniment.rules.parsing import as_own_type
from muniment.support.columns import Cells, RefusedError, filled, trimmed

RatesFor = Callable[[str, pa.Array], Cells]
"""Given a currency and a mask of the records that are in it, the rate for each of those."""
_AMOUNT, _RATE = Node("column"), Node("column", number=Fraction(1))


def convert_each(
    rule: RuleDefinition,
    text: Cells,
    columns: Sequence[pa.Array],
    convention: Convention,
    rates_for: RatesFor | None = None,
) -> Cells:
    """Values in the rule's unit. Without `rates_for`, an amount in another currency is refused."""

    def in_one_unit(unit: str, where: pa.Array) -> Cells:
        currency = _foreign(rule, unit)
        if currency and not rates_for:
            raise RefusedError(f"it is in {currency}, and the rule has no `rates`")
        factor = units.factor_or_refuse(unit, str(rule.unit))
        parsed = types.parse(text.values.filter(where), "decimal", convention.values, rule.format, unit)
        amounts = blanked_numbers(rule, parsed)
        if not (currency and rates_for):
            return amounts.then(lambda column: calculate(_AMOUNT.times(factor), [column], rule.places))
        rates, product = rates_for(currency, where), Node("*", (_AMOUNT, _RATE)).times(factor)
        amounts = amounts._replace(reasons=pc.coalesce(amounts.reasons, rates.reasons))
        return amounts.then(lambda column: calculate(product, [column, rates.values], rule.places))

    written = _written_units(rule, columns, len(text.values))
    cells, present = text, filled(text.values)
    for spelling in pc.unique(written.filter(present)).to_pylist():
        where = pc.and_(present, pc.equal(written, spelling))
        try:
            converted = in_one_unit(_unit(rule, spelling), where)
        except RefusedError as refusal:
            cells = cells.refuse(where, str(refusal))
        else:
            cells = cells.patch(where, converted)
    return as_own_type(rule, cells)


def foreign_currency(rule: RuleDefinition, columns: Sequence[pa.Array]) -> str | None:
    """The currency of one record that made a claim, unless it is the field's own."""
    return _foreign(rule, _unit(rule, _written_units(rule, columns, 1)[0].as_py()))


def _written_units(rule: RuleDefinition, columns: Sequence[pa.Array], rows: int) -> pa.Array:
    if rule.unit_attribute is None:
        return pa.repeat(rule.source_unit, rows)
    return trimmed(columns[rule.unit_attribute])


def _unit(rule: RuleDefinition, spelling: str) -> str:
    if rule.unit_attribute is None:
        return spelling
    return units.from_cell(spelling, str(rule.unit))


def _foreign(rule: RuleDefinition, unit: str) -> str | None:
    currency, own = units.currency_of(unit), units.currency_of(str(rule.unit))
    if own and currency != own:
        return currency
    return None
