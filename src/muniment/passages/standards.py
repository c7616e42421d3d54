"""Which standard some words are about, so that a lot's width is not taken for a height."""

import re

_NAMES = {
    "height": r"heights?",
    "width": r"widths?",
    "depth": r"depths?",
    "frontage": r"frontages?",
    "area": r"(?:lot|floor) (?:area|size)s?",
    "coverage": r"coverage",
    "front": r"front",
    "side": r"sides?",
    "rear": r"rear",
    "setback": r"setbacks?",
}
_HINTS = {
    "height": r"high(?:er)?|tall(?:er)?|stor(?:y|ies|eys?)|ht",
    "width": r"wide|wider",
    "depth": r"deep(?:er)?",
    "frontage": r"fronting|front(?:s| on| along)",
    "area": r"areas?|sizes?|acres?|acreage|hectares?|square|sq|sf|m[2²]",
    "coverage": r"cover\w*|occup\w+",
    "front": r"frontyards?|street|road|highway",
    "side": r"side(?:yard|line)s?",
    "rear": r"rearyards?|back",
}
"""Words that may mean a standard too. They speak for a passage, and never against one."""
_YARDS = {"front", "side", "rear"}
_NEXT_LABEL = re.compile(
    r"(?<![\w.,-])\d[\d.,/]*(?: ?(?i:ft|feet|sq|sf|m|metres|meters|acres?|stories|[%'’])\.?){0,2}[\s|]+"
    r"(?!Feet|Foot|Acre|Square|Stor|Percent|Met[er])(?=[A-Z][a-z]{2})"
)
_CONDITION = re.compile(r"\b(?:if|where)\b[^,;.\d]{1,100}\bis\s+(?:(?:less|more|greater)\s+than\s+)?\Z", re.IGNORECASE)


def named_in(text: str) -> list[str]:
    """The standards that a text plainly names. A yard's depth is not the lot's."""
    words = re.sub(r"\b(yard|setback) (?:depth|width)", r"\1", _plain(text))
    return [name for name, spelling in _NAMES.items() if re.search(rf"\b(?:{spelling})\b", words)]


def standard_of(field: str) -> str:
    """The standard in a field's name, if it has exactly one."""
    meant = {*named_in(field)} - {"setback"}
    if "area" in _plain(field).split():
        meant.add("area")
    if len(meant) != 1:
        return ""
    return meant.pop()


def other_standard(field: str, text: str, surroundings: str = "") -> str:
    """The standard that a text names instead of the one in a field's name, unless its surroundings name that one."""
    own, whole = standard_of(field), f"{text}\n{surroundings}"
    if not own or own in named_in(whole) or re.search(rf"\b(?:{_HINTS[own]})\b", _plain(whole)):
        return ""
    named = named_in(text)
    if own in _YARDS and _YARDS.isdisjoint(named) and re.search(r"\b(?:setback|yard)", _plain(whole)):
        return ""  # it may be for every yard
    return next(iter(named), "")


def later_labels(text: str) -> list[int]:
    """Where a text goes on from an amount to another label, as it does where two tables stand side by side."""
    return [found.end() for found in _NEXT_LABEL.finditer(text)]


def label_of(text: str, offset: int) -> str:
    """The words that are for the number at an offset alone: its condition, or one of a passage's several labels."""
    if condition := _CONDITION.search(text, 0, offset):  # "1 metre if the frontage is 6 metres"
        return condition[0]
    labels = later_labels(text)
    if not labels:
        return ""
    return text[max(at for at in (0, *labels) if at <= offset) : offset]


def _plain(text: str) -> str:
    return re.sub(r"[\W_]+", " ", text.lower())
