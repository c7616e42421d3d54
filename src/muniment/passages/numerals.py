"""Numbers as ordinances write them: 20,000, 2½, 1-1/2, thirty-five, one and one-half."""

import re
import unicodedata
from fractions import Fraction

from muniment.passages.words import FRACTIONS

_BELOW_TWENTY = re.findall(
    r"\w+",
    """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
    eighteen nineteen""",
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_VALUES = {word: n for n, word in enumerate(_BELOW_TWENTY)} | {word: 20 + 10 * n for n, word in enumerate(_TENS)}
_SCALES = {"thousand": 1000, "million": 10**6}
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "sixth": 6, "eighth": 8, "tenth": 10}

_DENOMINATORS = (*range(2, 11), 12, 16, 32)

_GAP = r"[\s-]+"
_DIGIT = f"(?:{'|'.join(_BELOW_TWENTY[1:10])})\\b"
_SMALL = rf"(?:(?:{'|'.join(_TENS)})(?:[\s-]*{_DIGIT}|\b)|(?:{'|'.join(_BELOW_TWENTY)})\b)"
_PART = f"(?:{'|'.join(_PARTS)})s?\\b"
_AND = rf"{_GAP}(?:and{_GAP})?"
_REST = rf"(?:{_AND}{_SMALL}(?!{_GAP}{_PART}))?"
_HUNDREDS = rf"(?:(?:{_SMALL}|a){_GAP}hundred\b{_REST}|{_SMALL})"
_WHOLE = rf"(?:(?:{_HUNDREDS}|a){_GAP}(?:thousand|million)\b(?:,?{_AND}{_HUNDREDS})?|{_HUNDREDS})"
_FRACTION = rf"(?:(?:{_DIGIT}|an?){_GAP}{_PART}|half\b|quarter\b)"
IN_WORDS = rf"\b(?:{_WHOLE}{_GAP}and{_GAP}{_FRACTION}|{_FRACTION}|{_WHOLE})"
IN_DIGITS = (
    rf"(?:(?:\d+(?: ?-| and |\s)?)?[{FRACTIONS}]|\d+(?: ?-| and |\s)\d{{1,2}}[/⁄]\d{{1,2}}(?!\d)"
    r"|\d+(?:[.,/⁄\u2009\u202f]\d+)*(?: (?:thousand|million)\b)?|(?<![\w.)])\.\d+)"
)
"""It takes all that could be one number. `value_of` says whether it is."""

_DECIMAL = re.compile(r"(?:[1-9]\d{0,2}(?:[,\u2009\u202f]\d{3})+|[1-9]\d{0,17}|0|(?=\.))(?:\.\d{1,18})?")


def value_of(written: str) -> Fraction | None:
    """The number that a match of IN_WORDS or IN_DIGITS gives. None for such as 4.2.1, 1,5, 007 and 12/31/2009."""
    written = written.lower()
    if not re.match(r"[a-z]", written):
        return _of_digits(written)
    words = re.findall("|".join(_TENS) + "|[a-z]+", written)
    parts = _PARTS.get(words[-1].removesuffix("s"))
    if not parts:
        return Fraction(_of_words(words))
    return _of_words(words[:-2]) + Fraction(_of_words(words[-2:-1]) or 1, parts)


def _of_digits(written: str) -> Fraction | None:
    if mixed := re.fullmatch(rf"(?:(\d{{1,9}})\D*?)??(?:([{FRACTIONS}])|(?<!\d)(\d{{1,2}})[/⁄](\d{{1,2}}))", written):
        whole, sign, above, below = mixed.groups()
        if sign:
            above, below = unicodedata.normalize("NFKC", sign).split("⁄")
        if int(above) >= int(below) or int(below) not in _DENOMINATORS:  # 50/25 and 3/35 are two values each
            return None
        return int(whole or 0) + Fraction(int(above), int(below))
    digits, _, scale = written.partition(" ")
    if not _DECIMAL.fullmatch(digits):
        return None
    return Fraction(re.sub(r"[^\d.]", "", digits)) * _SCALES.get(scale, 1)


def _of_words(words: list[str]) -> int:
    total = group = 0
    for word in words:
        if word == "hundred":
            group = (group or 1) * 100
        elif word in _SCALES:
            total, group = total + (group or 1) * _SCALES[word], 0
        else:
            group += _VALUES.get(word, 0)
    return total + group
