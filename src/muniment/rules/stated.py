"""Whether a passage says a value. No I/O."""

import re
from decimal import Decimal
from fractions import Fraction
from functools import cache

from muniment.model.citations import unmarked
from muniment.passages.measures import Measure, measures_in
from muniment.passages.standards import label_of, other_standard
from muniment.passages.words import WORD, key_of
from muniment.rules import units
from muniment.support.errors import InputError

_FEWEST_DIGITS = 3
"""Of a number that rounds what the passage says: 35 feet may be given as 10.7 m, but not as 11."""
_OF_A_SHARE = re.compile(r"percent|pct|cover|slope|share|ratio|impervious|open_space|grade", re.IGNORECASE)
_STORIES = re.compile(r"stor(?:y|ie|ey)|floors", re.IGNORECASE)


def quoted_measures(passage: str) -> list[Measure]:
    """The amounts whose numbers are wholly among a passage's marked words. Their units may be in the rest of it."""
    text, marked = unmarked(passage)

    def is_marked(span: tuple[int, int]) -> bool:
        return any(start <= span[0] and span[1] <= end for start, end in marked)

    return [measure for measure in measures_in(text) if any(map(is_marked, measure.spans))]


def says_number(passage: str, number: str, unit: str | None, field: str) -> bool:
    """Whether a passage's marked words state a number, in this unit or in one that converts to it.

    Where there is no unit, the `field`'s name tells which of several things that are counted is meant.
    """
    text, _ = unmarked(passage)
    measures = [one for one in quoted_measures(passage) if not other_standard(field, label_of(text, one.spans[0][0]))]
    if not unit:
        return any(_is_written_as(amount, number, converted=False) for amount in _plain_amounts(measures, field))
    for measure in measures:
        factor = measure.unit and _factor(measure.unit, unit)
        if factor and _is_written_as(measure.amount * factor, number, converted=factor != 1):
            return True
    return False


def says_text(passage: str, value: str) -> bool:
    """Whether a passage's marked words include a text, as whole words that no "not" comes before."""
    text, marked = unmarked(passage)
    wanted = [key_of(word) for word in WORD.findall(value)]
    words = list(WORD.finditer(text))
    keys = [key_of(word[0]) for word in words]
    for at in range(len(keys) - len(wanted) + 1):
        if not wanted or keys[at : at + len(wanted)] != wanted or {"no", "non", "not"} & {*keys[max(at - 2, 0) : at]}:
            continue
        first, last = words[at].start(), words[at + len(wanted) - 1].end()
        is_part_of_code = re.match(r"-\w", text[last:]) or re.search(r"\w-\Z", text[:first])
        if not is_part_of_code and any(start <= first and last <= end for start, end in marked):
            return True
    return False


def in_words(measure: Measure) -> str:
    """An amount for a message, such as "0.125 acre" or "3 stories"."""
    amount = str(measure.amount)
    if _ends(measure.amount):
        amount = f"{Decimal(measure.amount.numerator) / measure.amount.denominator:f}"
    if measure.unit:
        return f"{amount} {measure.unit}"
    if stories := re.search(r"\bstor(?:y|ies|eys?)\b", measure.counted):
        return f"{amount} {stories[0]}"
    return f"{amount} without a unit"


def _plain_amounts(measures: list[Measure], field: str) -> list[Fraction]:
    if _OF_A_SHARE.search(field):
        percentages = [measure.amount for measure in measures if measure.unit == "percent"]
        if percentages:
            return [*percentages, *(amount / 100 for amount in percentages)]
    plain = [measure for measure in measures if not measure.unit]
    if _STORIES.search(field):
        return [measure.amount for measure in plain if _STORIES.search(measure.counted)]
    plain = [measure for measure in plain if not _STORIES.search(measure.counted) or "height" in field.lower()]
    stems = [word[:4] for word in re.findall("[a-z]{4,}", field.lower())]
    named = [measure for measure in plain if any(stem in measure.counted for stem in stems)]
    return [measure.amount for measure in named or plain]


@cache
def _factor(source: str, target: str) -> Fraction | None:
    if source == target:
        return Fraction(1)
    if {source, target} & {"degree", "month", "year"}:  # an angle is no percentage, and months differ in their days
        return {("year", "month"): Fraction(12), ("month", "year"): Fraction(1, 12)}.get((source, target))
    try:
        return units.factor(source, target)
    except InputError:
        return None


def _ends(amount: Fraction) -> bool:
    return 10**30 % amount.denominator == 0


def _is_written_as(amount: Fraction, number: str, *, converted: bool) -> bool:
    """Exactly or, where it was converted or has no last digit, rounded to the places that are written."""
    if Fraction(number) == amount:
        return True
    if _ends(amount) and not converted:
        return False
    digits = number.replace(".", "").lstrip("-0")
    half_of_last_place = Fraction(1, 2 * 10 ** len(number.partition(".")[2]))
    return len(digits) >= _FEWEST_DIGITS and abs(Fraction(number) - amount) <= half_of_last_place
