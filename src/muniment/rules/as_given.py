"""The value that a published cell gives a worker's field when there is no rule."""

import re

from muniment.model.captures import ComparedColumn
from muniment.model.rules import RuleDefinition
from muniment.model.state import FieldDefinition
from muniment.rules import dates, types
from muniment.rules.stamped_values import Convert, converters

_MILLISECONDS = re.compile(r"(-?[0-9]{1,15})(\.0)?")
"""A dataframe makes a fraction of a whole number whose column has blanks."""


def milliseconds(text: str) -> str | None:
    """The whole number, if the text could count milliseconds from 1970."""
    found = _MILLISECONDS.fullmatch(text.strip())
    return found[1] if found else None


def reading_of(rule: RuleDefinition, column: ComparedColumn) -> Convert:
    """From a cell of this column to the value of the rule's field. It raises RefusedError for a cell that has none."""
    _, convert = converters(FieldDefinition(rule.field, rule.type, places=rule.places))
    if not (column.epoch and rule.type in types.DATED):
        return convert
    calendar = dates.Calendar(zone=column.zone, wall_clock=column.wall_clock)

    def from_epoch(cell: str) -> str:
        if number := milliseconds(cell):
            return dates.parse_one(number, rule.type, dates.EPOCH, None, calendar)
        return convert(cell)

    return from_epoch
