"""A Python value as canonical text, one at a time. The common cases are written out, since they are most of a stamp."""

import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import ROUND_HALF_EVEN, Context, Decimal
from functools import lru_cache, partial
from typing import Any

import msgspec

from muniment.model.state import FieldDefinition
from muniment.rules import keys, numbers, types
from muniment.support.columns import RefusedError, texts

Convert = Callable[[Any], str]
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}").fullmatch
_DECIMAL = re.compile(r"0|-?(?:[1-9][0-9]{0,99}(?:\.[0-9]{0,99}[1-9])?|0\.[0-9]{0,99}[1-9])").fullmatch
_encode = msgspec.json.Encoder(decimal_format="number").encode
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
    if kind is msgspec.Raw:  # a number as the protocol was sent it
        return str(value, "utf-8")
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, str):
        return str.__str__(value)
    if kind.__name__ == "float32":
        return text_of(float(str(value)))
    if kind.__module__ == "numpy":
        if kind.__name__ == "datetime64":
            return text_of(value.astype("datetime64[us]").item())
        return text_of(value.tolist())
    if kind.__module__.startswith("shapely"):
        return str(value.wkt)
    if isinstance(value, Mapping | list | tuple):
        try:
            return _encode(value).decode()
        except (TypeError, ValueError, RecursionError):
            pass
    raise RefusedError(f"a {kind.__name__} is not a value")


def converters(field: FieldDefinition) -> tuple[dict[type, Convert], Convert]:
    """The quickest for each common type of value, and one for any. A blank gives "", and a non-value is refused."""
    kind = field.type
    if field.refers:
        return {}, _reference
    if field.places is not None and kind != "integer":
        return {}, partial(_rounded, field)
    quickest: dict[str, dict[type, Convert]] = {
        "text": {str: str.strip},
        "decimal": {int: _whole, float: _float},
        "boolean": {bool: {True: "true", False: "false"}.__getitem__},
        "date": {date: date.isoformat, str: _date},
    }
    general: dict[str, Convert] = {"text": _text, "integer": _integer, "float": _float, "decimal": _decimal}
    return quickest.get(kind, {}), general.get(kind, partial(_other, kind))


def _text(value: Any) -> str:
    return text_of(value).strip()


def _reference(value: Any) -> str:
    return keys.as_id(_text(value))


def _number(value: Any, kind: Any) -> str:
    text = text_of(value).strip()
    if type(value) is not str and "e" in text.lower() and text[-1].isdigit():
        text = f"{Decimal(text):f}"[: numbers.MAX_DIGITS + 1]
    if "," in text:
        raise RefusedError("a comma could be read two ways")
    if not text:
        return ""
    return numbers.parse_one(text, kind, "point", None)


def _integer(value: Any) -> str:
    if type(value) is int and -(2**63) <= value < 2**63:
        return f"{value}"
    if type(value) is str and _INTEGER(value):
        return value
    return _number(value, "integer")


def _whole(value: int) -> str:
    if -(2**63) <= value < 2**63:
        return f"{value}"
    return _number(value, "decimal")


def _decimal(value: Any) -> str:
    text = str(value)
    if "." in text and text.count(".") == 1:
        text = text.rstrip("0").removesuffix(".")
    if _DECIMAL(text):
        return text
    return _number(value, "decimal")


def _float(value: Any) -> str:
    if type(value) is float and 1e-4 <= abs(value) < 1e16:
        return repr(value).removesuffix(".0")
    return _number(value, "float")


def _rounded(field: FieldDefinition, value: Any) -> str:
    text = _decimal(value)
    if not text:
        return ""
    rounded = _WIDE.quantize(Decimal(text), Decimal(1).scaleb(-(field.places or 0)))
    if not rounded:
        rounded = abs(rounded)  # never -0.00
    if field.type == "decimal":
        return f"{rounded:f}"
    return _number(f"{rounded:f}", "float")


def _other(kind: Any, value: Any) -> str:
    if kind == "geometry":
        if isinstance(value, bytes):
            return _shape(value.hex())
        return _shape(text_of(value).strip())
    if kind == "date" and type(value) is datetime:
        value = value.date()
    return types.parse_one(text_of(value).strip(), kind)


@lru_cache(maxsize=1 << 16)
def _date(text: str) -> str:
    return _other("date", text)


def _shape(text: str) -> str:
    from muniment.rules import geometry

    values, reasons = geometry.parse(texts([text]), geometry.DEGREES)
    if reason := reasons[0].as_py():
        raise RefusedError(reason)
    return str(values[0].as_py())
