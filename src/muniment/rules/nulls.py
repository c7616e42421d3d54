"""A rule's `null`: the marks by which a source says that it has no value."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.rules import NUMERIC, RuleDefinition, Type
from muniment.rules.types import DATED
from muniment.support.columns import Cells, texts, trimmed, without_zero_fraction

_ZERO_DATE = "^0[-0/.: ]*$"
_ZERO_AMOUNT = r"^[$€£]? ?[.,]?0[0.,]*$"


def _is_marked(column: pa.Array, field_type: Type, null: Sequence[str]) -> pa.Array:
    # A service writes the same 0 as 0.0 in a column of doubles.
    whole = without_zero_fraction(column) if field_type != "text" else column
    marks = texts(null)
    return pc.or_(pc.is_in(column, marks), pc.is_in(whole, marks))


def says_nothing(raw: pa.Array, field_type: Type, null: Sequence[str]) -> pa.Array:
    """Whether each raw cell is blank or a mark, as far as shows before its column's convention is known."""
    column = trimmed(raw)
    blank = _is_marked(column, field_type, ["", *null])
    if "0" in null and field_type in DATED:
        return pc.or_(blank, pc.match_substring_regex(column, _ZERO_DATE))
    if "0" in null and field_type in NUMERIC:
        return pc.or_(blank, pc.match_substring_regex(column, _ZERO_AMOUNT))
    return blank


def blanked(rule: RuleDefinition, column: pa.Array) -> pa.Array:
    """Trimmed text, with a blank for each mark."""
    if not rule.null:
        return column
    blank = _is_marked(column, rule.type, rule.null)
    if rule.engine > 1 and rule.type in DATED and "0" in rule.null and not rule.lookup:
        blank = pc.or_(blank, pc.match_substring_regex(column, _ZERO_DATE))
    return pc.if_else(blank, "", column)


def blanked_numbers(rule: RuleDefinition, parsed: Cells) -> Cells:
    """A number under `null` is blank however it is written: 0000 and $0.00 are both 0."""
    if rule.engine == 1 or not rule.null or rule.type not in NUMERIC:
        return parsed
    return parsed._replace(values=pc.if_else(pc.is_in(parsed.values, texts(rule.null)), "", parsed.values))
