"""When a worker's quotation passes for a published cell. A parser writes numbers, times and lists in its own way."""

import math
import re
from collections.abc import Callable
from datetime import datetime
from decimal import Context, Decimal

import msgspec

from muniment.model.names import fold

_DOUBLE = re.compile(r"-?((0|[1-9][0-9]*)\.0*[1-9][0-9]*|[0-9]+(\.[0-9]+)?[eE][-+]?[0-9]+)")
"""A fraction, or a number with an exponent. A whole number may be an id, whose every digit counts."""
_DIGITS_OF_A_DOUBLE = 17


def passes_for(quote: str, cell: str) -> bool:
    """Whether the quotation is a true one of the cell."""
    return is_its_double(quote, cell) or _meaning(quote) == _meaning(cell) or _same_json(quote, cell, float)


def stands_for(quote: str, cell: str) -> bool:
    """Whether the quotation is written otherwise and has lost nothing, so that values may be made again from it."""
    if is_its_double(quote, cell):
        return Decimal(quote) != Decimal(cell)
    return _same_json(quote, cell, _exactly)


def is_its_double(quote: str, cell: str) -> bool:
    """Whether a cell is a double as some program prints one, and the quotation is that double."""
    try:
        return _prints_a_double(cell) and float(quote) == float(cell)
    except ValueError:
        return False


def is_rounded(quote: str, cell: str) -> bool:
    """Whether a cell is a number that no double holds, and the quotation is what a double kept of it."""
    try:
        if _prints_a_double(cell) or Decimal(cell) in (Decimal(quote), Decimal(repr(float(cell)))):
            return False
        return math.isclose(float(quote), float(cell), rel_tol=1e-15) and Decimal(quote) == Decimal(repr(float(quote)))
    except (ArithmeticError, ValueError):
        return False


def _prints_a_double(cell: str) -> bool:
    """Some programs print more digits than a double needs, and then they are the double's own."""
    if not _DOUBLE.fullmatch(cell) or not 0 < abs(float(cell)) < math.inf:
        return False
    digits = len(cell.lower().partition("e")[0].replace(".", "").strip("-0"))
    return digits <= _DIGITS_OF_A_DOUBLE or Context(digits).create_decimal(float(cell)) == Decimal(cell)


def _exactly(number: str) -> float | Decimal:
    return float(number) if _prints_a_double(number) else Decimal(number)


def _same_json(quote: str, cell: str, read_fraction: Callable[[str], object]) -> bool:
    if not quote.startswith(("[", "{")):
        return False
    decode = msgspec.json.Decoder(float_hook=read_fraction).decode
    try:
        return bool(decode(quote) == decode(cell))
    except (msgspec.DecodeError, ArithmeticError):
        return False


def _meaning(text: str) -> object:
    """A parser gives the worker 1.5 for 1.50, and writes a time or a list in its own way."""
    try:
        number = Decimal(text)
        if re.match(r"\s*0[0-9]|\s*[0-9]{16}", text) or not number.is_finite():  # an id, whose every digit counts
            return fold(text)
        return number.normalize(Context(15))
    except (ArithmeticError, ValueError):
        pass
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return fold(text.replace("T00:00:00", ""))
