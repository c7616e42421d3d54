"""Numbers as people write them, to canonical text: plain digits, a point, no needless zeros."""

import re
from decimal import Decimal
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.rules import Type
from muniment.rules.arithmetic import only, without_trailing_zeros
from muniment.rules.convention import Choice, Votes
from muniment.rules.units import SYMBOLS
from muniment.support.columns import Cells, RefusedError, at_most, each_distinct, filled, may_hold
from muniment.support.errors import InputError

MAX_DIGITS = 400
CHOICE = Choice(
    "point", "comma", 'Say which with `format = "1,234.5"` (decimal point) or `format = "1.234,5"` (decimal comma).'
)
_MARKS = {"point": (".", ","), "comma": (",", ".")}
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_PLAIN = str.maketrans(_FULL_WIDTH) | str.maketrans("\u00a0\u202f\u2009\u2212\u2019", "   -'")
"""Full-width characters, typographic spaces, the minus and the apostrophe, to ASCII."""
_SPACES = "[ '\u2019\u00a0\u202f\u2009]"
_SAFE_LENGTH = 15
"""Text this short is within range of every numeric type, and is its own shortest form as a float."""


def convention_of(format_: str) -> str:
    """Which convention an example such as `1.234,5` shows."""
    marks = re.findall(r"[.,]", format_)
    may_be_thousands = len(set(marks)) == 1 and re.search(r"[.,][0-9#]{3}$", format_)
    if not marks or may_be_thousands or "%" in format_:
        raise InputError(f'format "{format_}" does not show a decimal mark.', CHOICE.advice)
    return "point" if marks[-1] == "." else "comma"


def _digits(convention: str) -> str:
    mark, group = map(re.escape, _MARKS[convention])
    groups = "|".join(f"(?:{between}[0-9]{{3}})+" for between in (group, _SPACES))
    return f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{groups}))(?:{mark}[0-9]*)?|{mark}[0-9]+"


def _grouped(kind: Type, unit: str | None) -> bool:
    """Nobody gives dollars or a whole number three places after a decimal comma."""
    return kind == "integer" or unit == "USD"


def may_dissent(column: pa.Array, kind: Type, unit: str | None) -> bool:
    """False only if `survey` would find no cell in doubt and none for a decimal comma. It is much quicker."""
    signs = []
    if may_hold(column, b"."):
        signs.append(r"\.[0-9]{3}(?:[^0-9]|$)")
    if may_hold(column, b","):
        not_three_after = r",(?:[0-9]{0,2}(?:[^0-9]|$)|[0-9]{4})"
        no_group_before = f"(?:^[^0-9]*(?:0[0-9]*)?|[0-9]{{4}}|{_SPACES}[0-9]{{3}}),"
        signs += [not_three_after, no_group_before]
        if not _grouped(kind, unit):
            signs.append("^[^$£]*,")
    return bool(signs and pc.match_substring_regex(column, "|".join(signs)).true_count)


def survey(column: pa.Array, kind: Type, unit: str | None) -> Votes:
    """How many cells can only have a decimal point, how many only a comma, and how many either."""
    marked = only(column, pc.or_(pc.match_substring(column, "."), pc.match_substring(column, ",")))
    by_comma, by_point = _valid(marked, "comma"), _valid(marked, "point")
    both = pc.and_(by_point, by_comma)
    doubtful = marked.filter(both)
    surely_grouped = "," if _grouped(kind, unit) else "[$£].*,"
    doubtful = doubtful.filter(pc.invert(pc.match_substring_regex(doubtful, surely_grouped)))
    return Votes(
        usual=by_point.true_count - len(doubtful),
        other=by_comma.true_count - both.true_count,
        doubtful=len(doubtful),
        example=pc.min(doubtful).as_py(),
        leaning=0 if pc.match_substring(doubtful, ".").true_count else _hundreds(column),
    )


def _hundreds(column: pa.Array) -> int:
    """950 beside 1,477 shows that the comma groups thousands."""
    return int(pc.and_(pc.ascii_is_decimal(column), pc.equal(pc.binary_length(column), 3)).true_count)


def _valid(column: pa.Array, convention: str) -> pa.Array:
    around = "[^0-9.,]{0,6}"
    return pc.match_substring_regex(column, f"^{around}(?:{_digits(convention)})(?:[eE][-+]?[0-9]+)?{around}$")


def parse(column: pa.Array, kind: Type, convention: str, unit: str | None) -> Cells:
    """Canonical text for each cell. The commonest shapes are done a column at a time, and the rest by `parse_one`."""
    longest = MAX_DIGITS if kind == "decimal" else _SAFE_LENGTH
    brief = at_most(column, longest)
    unpadded = pc.or_(pc.invert(pc.starts_with(column, "0")), at_most(column, 1))
    canonical = pc.and_(pc.and_(pc.ascii_is_decimal(column), unpadded), brief)
    rest = pc.and_not(filled(column), canonical)
    if not rest.true_count:
        return Cells.of(column)
    written = only(column, rest)
    common = pc.match_substring_regex(written, _common_shape(kind, convention, unit))
    odd = pc.invert(pc.and_(common, only(brief, rest)))
    _, group = _MARKS[convention]
    plain = written
    for old, new in (("$", ""), (group, ""), (",", ".")):
        if may_hold(plain, old.encode()):
            plain = pc.replace_substring(plain, old, new)
    cells = Cells.of(without_trailing_zeros(plain))
    if odd.true_count:
        cells = cells.patch(odd, each_distinct([written.filter(odd)], lambda t: parse_one(t, kind, convention, unit)))
    return Cells.of(column).patch(rest, cells)


def _common_shape(kind: Type, convention: str, unit: str | None) -> str:
    """A pattern for numbers such as -$1,200.50, which need only lose their dollar sign, groups and last zeros."""
    mark, group = _MARKS[convention]
    dollar = r"\$?" if _may_be("$", unit) else ""
    decimals = "0+" if kind == "integer" else "[0-9]+"
    units = rf"[1-9][0-9]{{0,2}}(?:\{group}[0-9]{{3}})+|[1-9][0-9]*"
    return rf"^(?:-?{dollar}(?:{units})|{dollar}0)(?:\{mark}{decimals})?$"


@cache
def _pattern(convention: str) -> re.Pattern[str]:
    money = r"US\$|[$€£¥]|[A-Z]{3}"
    return re.compile(
        rf"(?P<sign>[-+])? ?(?P<before>{money})? ?(?(sign)|(?P<inner>[-+])?)(?P<digits>{_digits(convention)})"
        rf"(?:[eE](?P<exponent>[-+]?[0-9]{{1,3}}))? ?(?(before)|(?P<after>{money})?)"
    )


def _may_be(symbol: str, unit: str | None) -> bool:
    """Whether a field of this unit may be written with this sign or code of a currency."""
    if unit is None:
        return symbol in SYMBOLS
    return any(code in unit for code in SYMBOLS.get(symbol, (symbol,)))


def _pieces(text: str, convention: str) -> re.Match[str]:
    """A number's sign, currency, digits and exponent. Raises RefusedError if it is no number."""
    if len(text) <= MAX_DIGITS:
        owed = re.fullmatch(r"(\$?) ?\(([^-+]*)\)", text)  # accounts write -12 as (12)
        signed = f"-{owed[1]}{owed[2]}" if owed else text
        found = _pattern(convention).fullmatch(signed)
        if found:
            return found
    other = "comma" if convention == "point" else "point"
    if _pattern(other).fullmatch(text[:MAX_DIGITS]):
        raise RefusedError(f"not a number with a decimal {convention}, as its column has")
    raise RefusedError("not a number")


def parse_one(text: str, kind: Type, convention: str, unit: str | None) -> str:
    """One number's canonical text. Raises RefusedError, with the reason, if it has none."""
    found = _pieces(text.translate(_PLAIN), convention)
    symbol = found["before"] or found["after"]
    if symbol and not _may_be(symbol, unit):
        expected = f"in {unit}" if unit else "a plain number"
        raise RefusedError(f"marked {symbol}, but the field is {expected}")
    mark, _ = _MARKS[convention]
    digits = re.sub(f"[^0-9{mark}]", "", found["digits"]).replace(",", ".")
    sign = found["sign"] or found["inner"] or ""
    exponent = found["exponent"] or "0"
    number = Decimal(f"{sign}{digits}E{exponent}")
    if kind == "float":
        number = Decimal(repr(float(number)))
    if not number.is_finite() or abs(number.adjusted()) > MAX_DIGITS:
        raise RefusedError(f"beyond the range of a {kind}")
    plain = f"{number:f}"
    if not number:
        plain = "0"
    elif "." in plain:
        plain = plain.rstrip("0").rstrip(".")
    if kind == "integer":
        if "." in plain:
            raise RefusedError("not a whole number")
        if int(exponent) > len(digits.partition(".")[2]):
            raise RefusedError("written with an exponent that hides its last digits")
        if not -(2**63) <= int(plain) < 2**63:
            raise RefusedError("beyond the range of an integer; use a decimal or text")
    return plain
