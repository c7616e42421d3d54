"""A Python value as canonical text, one at a time. The common cases are written out, since they are most of a stamp."""

import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import ROUND_HALF_EVEN, Context, Decimal
from functools import lru_cache, partial
from typing import Any

import msgspec

from muniment.columns import RefusedError, texts
from muniment.model.rules import NUMERIC
from muniment.model.state import Field
from muniment.rules import numbers, types

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}").fullmatch
_DECIMAL = re.compile(r"0|-?(?:[1-9][0-9]{0,99}(?:\.[0-9]{0,99}[1-9])?|0\.[0-9]{0,99}[1-9])").fullmatch
_WIDE = Context(2 * numbers.MAX_DIGITS + 40, ROUND_HALF_EVEN)


def text_of(value: Any) -> str:
    """As JSON would have it, without quotes. None, NaN and pandas' NA and NaT are blank."""
    kind = type(value)
    if kind is str:
        return value  # type: ignore[no-any-return]
    if kind is int or kind is float or kind is Decimal:
        return "" if value != value else str(value)
    if value is None or kind.__name__ in ("NAType", "NaTType"):
        return ""
    if kind is bool:
        return "true" if value else "false"
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, str):
        return str.__str__(value)
    if kind.__module__ == "numpy":
        return text_of(value.astype("datetime64[us]").item() if kind.__name__ == "datetime64" else value.tolist())
    if kind.__module__.startswith("shapely"):
        return str(value.wkt)
    if isinstance(value, Mapping | list | tuple):
        try:
            return msgspec.json.encode(value).decode()
        except (TypeError, ValueError, RecursionError):
            pass
    raise RefusedError(f"a {kind.__name__} is not a value")


def converter(field: Field) -> Callable[[Any], str]:
    """It gives "" for a blank, and raises RefusedError for what is no value of the field's type."""
    if field.type == "text":
        return _text
    if field.type in NUMERIC:
        plain = _integer if field.type == "integer" else _float if field.type == "float" else _decimal
        return plain if field.places is None or field.type == "integer" else partial(_rounded, field)
    return partial(_other, field.type)


def _text(value: Any) -> str:
    return (value if type(value) is str else text_of(value)).strip()


def _number(value: Any, kind: Any) -> str:
    text = text_of(value).strip()
    if type(value) is not str and "e" in text.lower() and text[-1].isdigit():
        text = f"{Decimal(text):f}"[: numbers.MAX_DIGITS + 1]
    if "," in text:
        raise RefusedError("a comma could be read two ways")
    return text and numbers.parse_one(text, kind, "point", None)


def _integer(value: Any) -> str:
    if type(value) is int and -(2**63) <= value < 2**63:
        return str(value)
    return value if type(value) is str and _INTEGER(value) else _number(value, "integer")


def _decimal(value: Any) -> str:
    text = str(value)
    text = text.rstrip("0").removesuffix(".") if "." in text and text.count(".") == 1 else text
    return text if _DECIMAL(text) else _number(value, "decimal")


def _float(value: Any) -> str:
    if type(value) is float and 1e-4 <= abs(value) < 1e16:
        return repr(value).removesuffix(".0")
    return _number(value, "float")


def _rounded(field: Field, value: Any) -> str:
    if not (text := _decimal(value)):
        return ""
    rounded = _WIDE.quantize(Decimal(text), Decimal(1).scaleb(-(field.places or 0)))
    written = f"{rounded if rounded else abs(rounded):f}"
    return written if field.type == "decimal" else _number(written, "float")


def _other(kind: Any, value: Any) -> str:
    if kind == "date" and type(value) is date:
        return value.isoformat()
    if kind == "boolean" and type(value) is bool:
        return "true" if value else "false"
    if kind == "geometry":
        return _shape(value.hex() if isinstance(value, bytes) else text_of(value).strip())
    text = value.date().isoformat() if kind == "date" and type(value) is datetime else text_of(value)
    return _parsed(text.strip(), kind)


@lru_cache(maxsize=1 << 16)
def _parsed(text: str, kind: Any) -> str:
    return types.parse_one(text, kind)


def _shape(text: str) -> str:
    from muniment.rules import geometry

    values, reasons = geometry.parse(texts([text]), geometry.DEGREES)
    if reason := reasons[0].as_py():
        raise RefusedError(reason)
    return str(values[0].as_py())
