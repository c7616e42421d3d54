"""Units, through pint, as exact factors. Each currency is a dimension of its own, so that two never mix."""

import re
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from muniment.rules.arithmetic import Node
from muniment.support.columns import RefusedError
from muniment.support.errors import InputError

_CURRENCY = re.compile(r"\b[A-Z]{3}\b")
SYMBOLS = {
    "$": ("USD", "CAD", "AUD", "NZD", "MXN", "SGD", "HKD"),
    "US$": ("USD",),
    "€": ("EUR",),
    "£": ("GBP",),
    "¥": ("JPY", "CNY"),
}
_REGISTRY_IN_USE = Lock()
# pint's acre is the retired US survey acre, which is not 43,560 square feet. It stays available as survey_acre.
_SPELLINGS = {
    r"acres?|ac|acr": "(43560*ft**2)",
    r"survey_acres?": "acre",
    r"sq\.? ?f(?:ee)?t\.?|sf|ft2|ftk": "(ft**2)",
    r"sq\.? ?m|m2|mtk": "(m**2)",
}


@cache
def _registry() -> Any:
    import pint

    # Loaded this way, pint does not work out all of its thousand units in advance.
    registry: Any = pint.UnitRegistry(None, non_int_type=Fraction)
    registry.load_definitions(Path(pint.__file__).with_name("default_en.txt"))
    return registry


def _quantity(unit: str) -> Any:
    with _REGISTRY_IN_USE:
        return _parse(unit)


def _spelled(unit: str) -> str:
    """The unit as pint spells it."""
    spellings = list(_SPELLINGS.values())
    pattern = "|".join(rf"\b({spelling})(?!\w)" for spelling in _SPELLINGS)
    return re.sub(pattern, lambda found: spellings[(found.lastindex or 1) - 1], unit, flags=re.IGNORECASE)


def currency_of(unit: str) -> str | None:
    """The code of the currency in a unit, such as USD in `USD/ft^2`."""
    found = _CURRENCY.search(_spelled(unit))
    return found[0] if found else None


def from_cell(text: str, target: str) -> str:
    """The unit that a record's own cell names."""
    if not text:
        raise RefusedError("its unit is blank")
    if _CURRENCY.fullmatch(target):
        text = _currency_code(text, target)
    if not re.fullmatch(r"(?:[^\W\d_]|[ ./_²]|\^?2(?!\d))+", text) or text[0] == "2":
        raise RefusedError("its unit is not one that converts")
    if _CURRENCY.search(text) and currency_of(target):
        return text
    return text.lower()


def _currency_code(text: str, target: str) -> str:
    """The code that a cell's sign or code means. A sign that several currencies share may mean the field's own."""
    codes = SYMBOLS.get(text, ())
    if len(codes) == 1:
        return codes[0]
    if target in SYMBOLS.get(text.upper(), ()):
        return target
    return text.upper()


def factor_or_refuse(source: str, target: str) -> Fraction:
    """`factor` for a record's own unit, leaving currencies aside. Raises RefusedError if there is none."""
    try:
        return factor(source, target, exchanged=True)
    except InputError:
        raise RefusedError(f"its unit is not one that converts to {target}") from None


def _parse(unit: str) -> Any:
    registry, spelled = _registry(), _spelled(unit)
    for code in _CURRENCY.findall(spelled):
        if code not in registry:
            registry.define(f"{code} = [currency_{code}]")
    try:
        if _is_costly(unit):
            raise ValueError
        quantity = registry.Quantity(Fraction(1)) * registry.parse_expression(spelled)
        has_offset = (quantity * 0).to_root_units().magnitude  # as degrees Celsius have
        if has_offset or not quantity.magnitude:
            raise ValueError
    except Exception:  # pint evaluates the text, and passes on whatever its parser or Python raises
        advice = 'Write it like "m^2", "ft^2", "acre", "USD" or "USD/m^2".'
        raise InputError(f'"{unit}" is not a unit that converts by a factor.', advice) from None
    return quantity.to_root_units()


def _is_costly(unit: str) -> bool:
    """pint would work out any power, however large. A real unit is short, with a few exponents of one digit."""
    if len(unit) > 60 or len(re.findall(r"\^|\*\*", unit)) > 3 or re.search("[0-9][eE]", unit):
        return True
    return bool(re.search(r"(\^|\*\*)(?!\s*-?[0-9](?![0-9.]|\s*(\^|\*\*)))", unit))


def factor(source: str, target: str, *, exchanged: bool = False) -> Fraction:
    """What an amount in one unit is multiplied by to be in another. Raises InputError if nothing converts them.

    With `exchanged`, it is what is left to convert once a rate has changed the currency.
    """
    if exchanged:
        foreign, own = currency_of(source), currency_of(target)
        if foreign and own:
            source = source.replace(foreign, own)
    return _ratio(_quantity(source), _quantity(target), source, target)


def _ratio(source: Any, target: Any, source_name: str, target_name: str) -> Fraction:
    if source.dimensionality != target.dimensionality:
        advice = "Check both units."
        if _CURRENCY.search(source_name) and _CURRENCY.search(target_name):
            advice = "Currencies convert only through `rates`."
        raise InputError(f"{source_name} cannot be converted to {target_name}.", advice)
    return Fraction(source.magnitude) / Fraction(target.magnitude)


class _Measure(NamedTuple):
    quantity: Any
    name: str
    scaled: bool = False
    """Changed by a constant or a function, which may be a rate or a conversion of the user's own."""


def derived_factor(tree: Node, inputs: Sequence[str | None], target: str | None) -> Fraction:
    """Check that an expression combines its inputs' units soundly, and convert its result to the field's."""
    wanted = _quantity(target) if target else None  # a faulty unit is refused even if no input has one
    result = _measure(tree, inputs) if any(inputs) else None
    if target is None or wanted is None or result is None:
        return Fraction(1)
    if result.scaled and result.quantity.dimensionality != wanted.dimensionality:
        return Fraction(1)
    try:
        ratio = _ratio(result.quantity, wanted, result.name, target)
    except InputError:
        advice = "Give every input its `unit`, or correct this field's."
        raise InputError(f"the result is in {result.name}, which is not {target}.", advice) from None
    if result.scaled and ratio != 1:
        advice = "Leave out a constant that converts, as that is done for you, or give the inputs this field's unit."
        raise InputError(f"the result is in {result.name} times a constant, and the field is in {target}.", advice)
    return ratio


def _measure(node: Node, inputs: Sequence[str | None]) -> _Measure | None:
    """None for a plain number, a text or a condition."""
    if node.kind == "column":
        unit = inputs[int(node.number)]
        return _Measure(_quantity(unit), unit) if unit else None
    children = [_measure(child, inputs) for child in node.children]
    known = [child for child in children if child]
    if not known or node.kind == "unitless":
        return None
    if node.kind in ("*", "/"):
        left, right = (child or _Measure(1, "a plain number") for child in children)
        if node.kind == "*":
            quantity = left.quantity * right.quantity
        else:
            quantity = left.quantity / right.quantity
        scaled = left.scaled or right.scaled or any(child.kind == "constant" for child in node.children)
        return _Measure(quantity, f"{left.name} {node.kind} {right.name}", scaled)
    first = known[0]
    for other in known[1:]:
        if other.quantity != first.quantity:
            advice = "Convert them to one unit in their own fields first."
            raise InputError(f"it adds, subtracts or compares {first.name} and {other.name}.", advice)
    if node.kind == "power":
        exact = first.quantity**node.number
        magnitude = Fraction(exact.magnitude).limit_denominator(10**12)  # a root comes back as a float
        return _Measure(_registry().Quantity(magnitude, exact.units), f"({first.name})^{node.number}", first.scaled)
    return first._replace(scaled=node.kind == "other" or any(child.scaled for child in known))
