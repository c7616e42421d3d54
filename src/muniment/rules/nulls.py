"""A rule's `null`: the marks by which a source says that it has no value."""

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.rules import NUMERIC, RuleDefinition
from muniment.rules.types import DATED
from muniment.support.columns import Cells, texts, without_zero_fraction


def blanked(rule: RuleDefinition, column: pa.Array) -> pa.Array:
    """Trimmed text, with a blank for each mark."""
    if not rule.null:
        return column
    # A service writes the same 0 as 0.0 in a column of doubles.
    whole = without_zero_fraction(column) if rule.type != "text" else column
    marks = texts(rule.null)
    blank = pc.or_(pc.is_in(column, marks), pc.is_in(whole, marks))
    if rule.engine > 1 and rule.type in DATED and "0" in rule.null and not rule.lookup:
        blank = pc.or_(blank, pc.match_substring_regex(column, "^0[-0/.: ]*$"))
    return pc.if_else(blank, "", column)


def blanked_numbers(rule: RuleDefinition, parsed: Cells) -> Cells:
    """A number under `null` is blank however it is written: 0000 and $0.00 are both 0."""
    if rule.engine == 1 or not rule.null or rule.type not in NUMERIC:
        return parsed
    return parsed._replace(values=pc.if_else(pc.is_in(parsed.values, texts(rule.null)), "", parsed.values))
