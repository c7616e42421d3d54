"""When a worker's quotation passes for a published cell. A parser writes numbers, times and lists in its own way."""

import math
import re
from datetime import datetime
from decimal import Context, Decimal

import msgspec

from muniment.model.names import fold

_DOUBLE = re.compile(r"-?((0|[1-9][0-9]*)\.0*[1-9][0-9]*|[0-9]+(\.[0-9]+)?[eE][-+]?[0-9]+)")
"""A fraction, or a number with an exponent. A whole number may be an id, whose every digit counts."""
_SURE_DIGITS = 15
"""Those that a double always holds, and to which many programs print it."""


def passes_for(quote: str, cell: str) -> bool:
    """Whether the quotation is a true one of the cell."""
    if is_its_double(quote, cell) or _meaning(quote) == _meaning(cell):
        return True
    return _is_shown_as(quote, cell) or _same_json(quote, cell)


def stands_for(quote: str, cell: str) -> bool:
    """Whether the quotation is written otherwise and has lost nothing, so that values may be made again from it."""
    if is_its_double(quote, cell):
        return Decimal(quote) != Decimal(cell)
    return _same_json(quote, cell)


def is_its_double(quote: str, cell: str) -> bool:
    """Whether a cell is a double as some program prints one, and the quotation is that double."""
    try:
        return _prints_a_double(cell) and float(quote) == float(cell) and has_a_doubles_digits(quote)
    except (ArithmeticError, ValueError):
        return False


def has_a_doubles_digits(number: str) -> bool:
    """Whether they are the fewest that give a double, or else its own as far as they go."""
    written, double = Decimal(number), float(number)
    if written == Decimal(repr(double)):
        return True
    if written.normalize().as_tuple().exponent in range(-4, 0):  # cents may happen to be a double's own digits
        return False
    digits = len(number.lower().partition("e")[0].replace(".", "").strip("-0"))
    return Context(digits).create_decimal(double) == written


def _prints_a_double(cell: str) -> bool:
    return bool(_DOUBLE.fullmatch(cell)) and 0 < abs(float(cell)) < math.inf and has_a_doubles_digits(cell)


def _is_shown_as(quote: str, cell: str) -> bool:
    """Whether the quotation is a double that is no id, and the cell is that double to its sure digits."""
    if not _prints_a_double(quote) or abs(float(quote)) >= 10**_SURE_DIGITS:
        return False
    return Context(_SURE_DIGITS).create_decimal(float(quote)) == _meaning(cell)


def _exactly(number: str) -> float | Decimal:
    return float(number) if _prints_a_double(number) else Decimal(number)


def _same_json(quote: str, cell: str) -> bool:
    if not quote.startswith(("[", "{")):
        return False
    decode = msgspec.json.Decoder(float_hook=_exactly).decode
    try:
        return bool(decode(quote) == decode(cell))
    except (msgspec.DecodeError, ArithmeticError):
        return False


def _meaning(text: str) -> object:
    """A parser gives the worker 1.5 for 1.50, and writes a time or a list in its own way."""
    try:
        number = Decimal(text)
        if re.match(r"\s*0[0-9]", text) or not number.is_finite():  # an id, whose every digit counts
            return fold(text)
        return number
    except (ArithmeticError, ValueError):
        pass
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return fold(text.replace("T00:00:00", ""))
