"""What spreadsheets and reports do to identifiers: they wrap them in formulas, round them, and add totals."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from muniment.columns import Cells, RefusedError, each_distinct, filled, may_hold

TOTALS = "a row of totals, not a record"
_WORD = "(?:grand |sub-? ?)?(?:totals?|totales?|totaux|totaal|totalt|summe|gesamt|gesamtsumme|insgesamt)"
_COUNTED = "accounts|count|lots|parcels|pins|properties|records|rows|sales"
_ONLY_TOTAL = f"(?i)^{_WORD}(?: (?:{_COUNTED}))?[ :]*$"
_TOTAL_IN_PHRASE = f"(?i)^[*= -]*{_WORD}(?:[ :]|$)| {_WORD}[ :*]*$"
_EXPONENT = r"^[1-9](?:(?:\.[0-9]+)?[eE]\+[0-9]{1,3}|\.[0-9]+[eE][0-9]{2})$"


def without_formula(column: pa.Array) -> pa.Array:
    """Exports write ="00123" so that a spreadsheet keeps the zeros. The cell says 00123."""
    if not may_hold(column, b"="):
        return column
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(column, '^="([^"]*)"$', r"\1"))


def refuse_totals(ids: Cells) -> Cells:
    """Refuse "Total PINs". Among ids with digits, refuse any phrase with "total"; among names, it may be a firm."""
    if not may_hold(ids.values, b"t", b"T", b"m", b"M"):
        return ids
    totals = pc.match_substring_regex(ids.values, _TOTAL_IN_PHRASE)
    if not totals.true_count:
        return ids
    others = ids.values.filter(pc.and_not(filled(ids.values), totals))
    if 2 * pc.match_substring_regex(others, "[0-9]").true_count < len(others):
        totals = pc.match_substring_regex(ids.values, _ONLY_TOTAL)
    return ids.refuse(totals, TOTALS)


def refuse_rounded(column: pa.Array) -> Cells:
    """Refuse 1.70413E+13, which stands for millions of ids. A code such as 12E3 is not written so, and stays."""
    cells = Cells.of(column)
    if not may_hold(column, b"+", b"."):
        return cells
    scientific = pc.match_substring_regex(column, _EXPONENT)
    if not scientific.true_count:
        return cells
    return cells.patch(scientific, each_distinct([column.filter(scientific)], _with_all_digits))


def _with_all_digits(text: str) -> str:
    digits, exponent = re.split("[eE]", text)
    if int(exponent) > len(digits.partition(".")[2]):
        raise RefusedError("an id that a spreadsheet has rounded, as in 1.70413E+13; export its column as text")
    return text
