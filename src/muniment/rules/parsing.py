"""From a rule's text to its values: parse, unit, places."""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial

import pyarrow as pa
from msgspec.structs import replace

from muniment.model.rules import RuleDefinition
from muniment.model.state import Convention
from muniment.read.protocol import ColumnTraits
from muniment.rules import arithmetic, dates, types
from muniment.rules.nulls import blanked_numbers
from muniment.support.columns import Cells


def values_of(rule: RuleDefinition, text: Cells, convention: Convention) -> Cells:
    """Values of the rule's type and unit, from text that is all in one unit."""
    scaled = bool(rule.factor) or rule.places is not None
    parse = partial(
        types.parse,
        kind="decimal" if scaled else rule.type,
        convention=convention.values,
        format_=rule.format,
        unit=rule.source_unit or rule.unit,
        calendar=calendar_of(rule, convention),
    )
    cells = blanked_numbers(rule, text.then(parse))
    if not scaled:
        return cells
    return cells.then(lambda column: calculated(rule, arithmetic.Node("column"), [column]))


def calculated(rule: RuleDefinition, tree: arithmetic.Node, columns: Sequence[pa.Array]) -> Cells:
    """Exact arithmetic on decimals, times the rule's factor, rounded to its places and in its type."""
    factor = Fraction(rule.factor or 1)
    return as_own_type(rule, arithmetic.calculate(tree.times(factor), columns, rule.places))


def as_own_type(rule: RuleDefinition, decimals: Cells) -> Cells:
    """Decimals as the rule's type of number."""
    if rule.type == "decimal":
        return decimals
    return decimals.then(partial(types.parse, kind=rule.type))


def calendar_of(rule: RuleDefinition, convention: Convention) -> dates.Calendar:
    """How this rule reads two-digit years and counts days in this capture."""
    return dates.calendar_of(rule.engine, rule.pivot_year, convention.zone, convention.wall_clock)


def allows_epoch(rule: RuleDefinition, date_format: str | None) -> bool:
    """Whether a format leaves a column of epochs to be read as its service describes it."""
    return not date_format or (date_format == dates.EPOCH and rule.engine > 1)


def with_clock(rule: RuleDefinition, convention: Convention, traits: ColumnTraits) -> Convention:
    """The convention, with the time zone of a column of epochs."""
    if rule.engine == 1:
        return convention
    return replace(convention, zone=traits.zone, wall_clock=traits.wall_clock)
