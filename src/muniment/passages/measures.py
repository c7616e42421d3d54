"""The amounts that a text states, each with its unit.

A number is an amount only if something shows that: a unit after it, a unit in its label or its column's heading, a
thing that it counts, or its place as the value of a label. The numbers of sections, lists, districts, dates and
footnotes are none. Where that is in doubt there is no amount, since the cost is then only a note from the reader.
"""

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from muniment.passages.numerals import IN_DIGITS, IN_WORDS, value_of
from muniment.passages.words import GLYPHS, RAISED

_NEAR = 100
"""Characters. Nothing that is further from a number bears on it."""
_SQUARE = r"(?:square|sq(?: ?\.)?)[\s-]*"
_FEET = r"(?:feet|foot|ft\b\.?)"
_METRES = r"(?:met(?:er|re)s?|(?-i:m)\b)"
_UNITS = {
    rf"(?:cubic|cu\.?)\s*{_FEET}": "ft^3",
    r"(?:cubic|cu\.?)\s*(?:yards?|yds?\.?)": "yd^3",
    rf"{_SQUARE}{_FEET}|sqft|s\.\s?f\b\.?|sf|(?:ft|feet)\.?[²2](?!\d)": "ft^2",
    rf"{_SQUARE}{_METRES}|(?-i:m)(?:2|\s*²|\s*\n2(?=\s*(?:[\n.,;]|\Z)))(?!\d)": "m^2",
    rf"{_SQUARE}(?:miles?|mi\b\.?)": "mile^2",
    rf"{_SQUARE}inch(?:es)?": "inch^2",
    rf"{_SQUARE}yards?": "yd^2",
    r"acres?|ac\b\.?": "acre",
    r"hectares?|ha": "hectare",
    r"miles\s+(?:per|an)\s+hour|mph": "mile/hour",
    rf"{_FEET}|['’′](?!['’′])": "ft",
    r"inch(?:es)?|(?-i:in\.(?!\s+[A-Z]))|[\"”″]|''|’’": "inch",
    r"(?-i:yards?|yds?\b\.?)": "yd",
    r"miles?": "mile",
    _METRES: "m",
    r"millimet(?:er|re)s?|(?-i:mm)": "mm",
    r"centimet(?:er|re)s?|cm": "cm",
    r"kilomet(?:er|re)s?|km": "km",
    r"per\s?cent|%": "percent",
    r"degrees?|°": "degree",
    r"gallons?": "gallon",
    r"dollars?": "USD",
    r"minutes?": "minute",
    r"hours?": "hour",
    r"days?": "day",
    r"weeks?": "week",
    r"months?": "month",
    r"years?": "year",
}
_ANY_UNIT = f"(?:{'|'.join(_UNITS)})(?!(?<=[a-z])[a-z])"
_UNIT_AFTER = re.compile(
    r"\)?[\s-]*(?:(?:of\s+)?an?\s+|of\s+one\s+)?"
    r"(?:(?:linear|lineal|vertical|horizontal|contiguous|gross|net|total|calendar|consecutive|additional)\s+)?"
    rf"({_ANY_UNIT})",
    re.IGNORECASE,
)
_OTHER_UNIT = re.compile(
    r"[\s-]*(?:candles?|lamberts?|pounds?|square\b(?!\s*f))|-f(?:ee|oo)t|\s*(?:per|/)\s*(?:sec|min|hour|day|mile)",
    re.IGNORECASE,
)
"""What makes another unit of one, as in foot-candles and feet per second."""
_NUMBER = re.compile(f"{IN_DIGITS}|{IN_WORDS}", re.IGNORECASE)
_RESTATED = re.compile(rf"\s*[(\[]\s*\$?({IN_DIGITS}|{IN_WORDS})[\s-]*({_ANY_UNIT})?\s*[)\]]", re.IGNORECASE)
_LABEL = re.compile(rf"[(\[](?:[a-z. ]*[ ,])??({_ANY_UNIT})[)\]]|(?:\bin|,) ({_ANY_UNIT})(?=\S?\s*(?::|\d|$))", re.I)
_PLAIN_COLUMN = r"\b(?:stor(?:y|ies|eys?)|floors|(?-i:FAR)|units|spaces|number|ratio)\b"
_COLUMN = re.compile(rf"(?<![\w'’])(?!yards?|['’\"”])({_ANY_UNIT})|{_PLAIN_COLUMN}", re.IGNORECASE)
_AFTER_LABEL = re.compile(rf"[)\]][*{RAISED}]*[\s:.]+\Z")
_REFERS = (
    r"(?:[§¶#]|\b(?:(?:sub)?sections?|sec\.|articles?|art\.|chapters?|tables?|figures?|fig\.|(?:sub)?paragraphs?"
    r"|appendix|pages?|title|no\.|route))\s*"
)
_REFERENCE = re.compile(rf"{_REFERS}\Z", re.IGNORECASE)
_FURTHER_REFERENCE = re.compile(rf"{_REFERS}(?:[\d.()]+(?:,|,? and|,? or| to| through)\s+)+\Z", re.IGNORECASE)
_JOINED = re.compile(rf"(?:[^\W\d]-?|[{GLYPHS}]|\d[:/]|\w\)|\s[-−])\Z")
"""What comes just before the number in R-1, 7:30 and -90, and before a footnote's mark in "(feet)3"."""
_START_OF_NUMBER = re.compile(
    r"(?:\b(?:twen|thir|for|fif|six|seven|eigh|nine)[\s-]*ty|dred|sand|\bpoint)[\s-]+\Z", re.I
)
_NAME = re.compile(
    r"\b(?:district|zone|class|type|phase|tier|level|act|part|item|note|lot|parcel|ordinance|rule|january|february"
    r"|march|april|may|june|july|august|september|october|november|december)\s+(?:\d+,\s*)?$",
    re.IGNORECASE,
)
_COUNTED = re.compile(r"\)?[ -]*\n?((?-i:[a-z][a-z-]+)|stor(?:y|ies|eys?)|units?|spaces?)\b", re.IGNORECASE)
_NO_NOUN = re.compile(
    r"and|or|of|to|through|the|in|on|for|is|shall|above|below|as|by|at|from|with|each|per|if|unless|except|max|min|maximum|minimum|"
    r"st|nd|rd|th|[ap]m"
)
_PER_AREA = re.compile(r"\)?\s*(?:[a-z]+\s+){0,2}?[a-z]+\s*(?:per|/)\s*(?:net |gross )?(acre|hectare)\b", re.IGNORECASE)
_RATE = re.compile(r"\)?\s+(?:for\s+(?:each|every)|per)\s", re.IGNORECASE)
_KIND_OF_HOME = re.compile(r"[\s-]+(?:family\b|bedroom\s+(?:dwelling|unit|apartment|home|house))", re.IGNORECASE)
_STORIES = r"(?:(?:max|min)\w*\.? )?(?:number of )?stor(?:ies|eys)(?:\s*\([a-z./]+\))?"
_AFTER_STORIES = re.compile(rf"(?:^|[\t|]|(?<!\d)\s(?=number|max|min)){_STORIES}[\s:|]+(?:[\d.]+[\s|]+)?\Z", re.I)
_VALUE_OF = re.compile(r"(?:[:=]|\b(?:of|is|be|than|exceed))\s*$", re.IGNORECASE)
_SHARES_UNIT = re.compile(r"\s*(?:to|by|or|x|×|-|–)\s*", re.IGNORECASE)
_CELL = re.compile(
    rf"(?<![^\s:|])(?:(?:{IN_DIGITS})(?:%(?:/\d+%)?| ac\.| acres?)?|n/?a|none|[-–—]+|(?<=\s\s)\[\d\])"
    rf"(?: ?[*{RAISED}]+| ?\[\d\])?(?:[\s|]+|\.?$)",
    re.IGNORECASE,
)
_PAIR = re.compile(r"([\d,.]+)/([\d,.]+)")
_CAPTION = re.compile(r"\W*(?:table\b.*|(?:min|max|required).*|.*\b(?:setbacks|yards))\s*\([^()]*\)\W*", re.IGNORECASE)
_OWN_STANDARD = re.compile(rf"\b(?:min|max)|{_PLAIN_COLUMN}|cover|density|area|size|%", re.IGNORECASE)
BETWEEN_COLUMNS = " | "
"""In a passage, between the headings of a row's cells."""


class Measure(NamedTuple):
    """An amount that a text states."""

    amount: Fraction
    unit: str | None
    """As `rules.units` spells it. None for a count or a plain number."""
    spans: tuple[tuple[int, int], ...]
    """Where its number is. One that is given in words and again in digits has two."""
    counted: str = ""
    """What it counts, such as "stories"."""


class _Number(NamedTuple):
    amount: Fraction | None
    spans: tuple[tuple[int, int], ...]
    unit: str | None
    end: int
    """Of all that belongs to it, with its unit."""


def measures_in(text: str) -> list[Measure]:
    """Every amount that a text states, in order."""
    text = re.sub("[‐‑]", "-", text).replace("\xa0", " ")
    numbers = _with_inches_added(text, list(_numbers(text)))
    found = []
    for number, following in zip(numbers, [*numbers[1:], None], strict=False):
        start = number.spans[0][0]
        before = text[max(start - 60, 0) : start]
        if number.amount is None or _is_reference(before, text[start]):
            continue
        if re.search(r"(?<![\d.,-])\d{1,2}, \Z", before) and re.match(r"\d{3}\b", text[start:]):  # a broken 1, 500
            continue
        unit = number.unit
        if not unit and (_NAME.search(before) or _FURTHER_REFERENCE.search(before)):
            continue
        if not unit and following and _SHARES_UNIT.fullmatch(text, number.end, following.spans[0][0]):
            unit = following.unit
        if before.endswith(("$", "$ ")):
            unit = "USD"
        if unit:
            found.append(Measure(number.amount, unit, number.spans))
        elif measure := _without_unit(text, number.amount, number):
            found.append(measure)
    return found


def lacks_units(line: str) -> bool:
    """Whether a line ends in plain numbers that no label of its own explains, as a table's row may."""
    cells = cells_of(line)
    has_plain_number = cells and re.search(r"\d(?![\d,./]*(?:%|\]| ac))", line[cells[0] :], re.IGNORECASE)
    return bool(has_plain_number) and not units_of_labels(line)


def unit_of_caption(line: str) -> str | None:
    """The unit that a line such as "Minimum Setbacks (ft.)" gives to all the rows under it."""
    units = units_of_labels(line)
    if len(units) != 1 or not _CAPTION.fullmatch(line) or re.search(r"\t.*\w", line):
        return None
    names_an_area = re.search(r"area|size", line, re.IGNORECASE) and units[0] in ("ft", "m")
    standards = re.findall(rf"\b(?:min|max)|{_PLAIN_COLUMN}", line, re.IGNORECASE)
    if names_an_area or len(standards) > 1:  # it heads several columns
        return None
    return units[0]


def is_own_standard(line: str) -> bool:
    """Whether a line under a caption names something that the caption's unit may not be for."""
    return bool(_OWN_STANDARD.search(line))


def is_label_of_stories(line: str) -> bool:
    """Whether a line only says that the rows under it count stories, as "Number of Stories (max)" does."""
    return bool(re.fullmatch(rf"{_STORIES}[\s|:–—-]*", line, re.IGNORECASE))


def units_of_labels(line: str) -> list[str]:
    """The units that a line gives apart from any number, as in "Lot area (acres)"."""
    return [_unit_named(label[1] or label[2]) for label in _LABEL.finditer(line)]


def units_of_columns(line: str) -> list[str | None]:
    """If a line could head a table: the unit of each column that it names, or None for one of plain numbers."""
    if line.endswith(".") and not re.search(r"\b(?:ft|s\.f)\.$", line, re.IGNORECASE):
        return []
    if re.search(r"(?<![\w)])\d", line) or any(number.unit for number in _numbers(line)):
        return []
    return [_unit_named(column[1]) if column[1] else None for column in _COLUMN.finditer(line)]


def _is_reference(before: str, first: str) -> bool:
    """Whether what comes before a number makes it a name, or only the end of a number."""
    if re.search(r"[\d'’′] ?x\Z", before):  # 9x18
        return False
    if first.isalpha() and _START_OF_NUMBER.search(before):
        return True
    if re.search(r"\d ?\(\Z|\w \d{1,2}\. \Z", before) and first.isdigit():  # 30 (40) and a broken 3. 5
        return True
    return bool(_JOINED.search(before) or _REFERENCE.search(before))


def _unit_named(written: str) -> str:
    return next(unit for spelling, unit in _UNITS.items() if re.fullmatch(spelling, written, re.IGNORECASE))


def _unit_at(text: str, offset: int) -> tuple[str | None, int]:
    """The unit that follows a number, and where it ends."""
    found = _UNIT_AFTER.match(text, offset)
    if not found:
        return None, offset
    is_sign = not found[1][0].isalpha() and found[1] != "%"
    opened = re.search(r"""(?:[“‘]|(?<!\w)["'](?=\w))[^”’"']*\Z""", text[max(offset - _NEAR, 0) : offset])
    if is_sign and (found.start(1) > offset or opened):
        return None, offset  # a quotation mark
    return _unit_named(found[1]), found.end()


def _numbers(text: str) -> Iterator[_Number]:
    at = 0
    while match := _NUMBER.search(text, at):
        amount, spans = value_of(match[0]), [match.span()]
        unit, at = _unit_at(text, match.end())
        again = _RESTATED.match(text, at)
        if again and (match[0][0].isalpha() != again[1][0].isalpha()):
            inner = again[2] and _unit_named(again[2])
            if not (unit and inner and unit != inner):
                if value_of(again[1]) != amount:  # "thirty (35) feet" states neither
                    amount = None
                spans.append(again.span(1))
                unit, at = unit or inner or None, again.end()
                if not unit:
                    unit, at = _unit_at(text, at)
        if unit and _OTHER_UNIT.match(text, at):
            amount = None
        if not unit and re.match(rf"[^\W\d{RAISED}x]|[{GLYPHS}]|[:/]\d|\(\w\)", text[at : at + 3]):
            amount = None
        pair = _PAIR.fullmatch(match[0])
        if pair and not again and (unit or not text[at : at + 1].isalnum()) and _are_two_values(pair[1], pair[2]):
            for written in pair.groups():  # each spans both, as a quote must
                yield _Number(value_of(written), tuple(spans), unit, at)
        else:
            yield _Number(amount, tuple(spans), unit, at)


def _are_two_values(first: str, second: str) -> bool:
    """As 35/30 and 6,000/8,000 are. 1/20 and 25/100 may be fractions, 3/35 is of two kinds, and 2009/2010 is a date."""
    one, other = value_of(first), value_of(second)
    if not (one and other) or value_of(f"{first}/{second}") or _is_year(second):
        return False
    if one < other and other in (64, 100, 1000):
        return False
    return min(one, other) >= 5 and max(one, other) <= 3 * min(one, other)


def _with_inches_added(text: str, numbers: list[_Number]) -> list[_Number]:
    """5 feet 6 inches is one length."""
    found: list[_Number] = []
    for number in numbers:
        feet = found[-1] if found else None
        if feet and feet.amount and number.amount and (feet.unit, number.unit) == ("ft", "inch"):
            between = text[feet.end : number.spans[0][0]]
            if number.amount < 12 and re.fullmatch(r"[\s,-]*(?:and\s+)?", between):
                span = feet.spans[0][0], number.spans[0][1]
                found[-1] = _Number(feet.amount + number.amount / 12, (span,), "ft", number.end)
                continue
        found.append(number)
    return found


def _without_unit(text: str, amount: Fraction, number: _Number) -> Measure | None:
    start = number.spans[0][0]
    line_start = text.rfind("\n", 0, start) + 1
    line = text[line_start:].partition("\n")[0]
    before, plain = text[line_start:start], Measure(amount, None, number.spans)
    wraps = re.match(r" *\nstor(?:y|ies|eys?)\b", text[number.end :])
    if start - line_start in cells_of(line) and not wraps:
        return _of_cell(plain, text[:line_start], line, start - line_start)
    if per_area := _PER_AREA.match(text, number.end):
        return plain._replace(unit=f"1/{per_area[1].lower()}")
    after = text[number.end : number.end + 40]
    is_numbering = not before.strip(" (") and re.match(r"[.)]|\s+[A-Z]", after)
    if is_numbering or re.match(r"\s*:", after):
        return None
    if _KIND_OF_HOME.match(after):
        return None
    if _RATE.match(after):
        return plain._replace(counted=" ".join(re.findall("[a-z]+", after.lower())))
    counted = _COUNTED.match(after)
    if counted and not _NO_NOUN.fullmatch(counted[1]) and not before.endswith("("):
        return plain._replace(counted=" ".join(re.findall("[a-z]+", after[counted.start(1) :].lower())[:2]))
    if _is_year(text[start : number.end]):
        return None
    if _AFTER_STORIES.search(before):
        return plain._replace(counted="stories")
    if _AFTER_LABEL.search(before[-_NEAR:]) and (units := units_of_labels(before[before.rfind("(") :])):
        return plain._replace(unit=units[0])
    if _VALUE_OF.search(before[-_NEAR:]):
        return plain._replace(counted=before[-_NEAR:].lower().strip(" :"))
    return None


def _is_year(written: str) -> bool:
    return bool(re.fullmatch(r"(?:19|20)\d\d", written))


@lru_cache(maxsize=256)
def cells_of(line: str) -> tuple[int, ...]:
    """Where each of the plain numbers and dashes starts with which a line ends."""
    starts, end = [], len(line)
    for cell in reversed(list(_CELL.finditer(line))):
        if cell.end() != end:
            break
        end = cell.start()
        starts.append(end)
    return tuple(reversed(starts))


def _under(plain: Measure, heading: str) -> Measure:
    """A cell's number, with what its own column's heading says of it."""
    units = set(units_of_labels(heading))
    if re.search(r"\barea\b", heading, re.IGNORECASE):
        units -= {"ft", "m"}  # a caption's, which only happens to stand over it
    if len(units) == 1 and not re.search(rf"{_PLAIN_COLUMN}|\bper\b", heading, re.IGNORECASE):
        return plain._replace(unit=units.pop())
    return plain._replace(counted=heading.lower())


def _of_cell(plain: Measure, above: str, line: str, start: int) -> Measure | None:
    """A plain number at the end of a line takes the unit of its label, or else that of its column."""
    cells = cells_of(line)
    label, column, count = line[: cells[0]][-2 * _NEAR :], cells.index(start), len(cells)
    if not label.strip():  # the value of a label on the line before, or a number astray
        above, _, label = above.rstrip("\n").rpartition("\n")
        if not (label.rstrip().endswith(":") or (units_of_labels(label) and not cells_of(label))):
            return None
    elif re.fullmatch(r"\s*(?::|\((?:min|max)[a-z./]*\))\s*", label, re.IGNORECASE):
        label = above.rstrip("\n").rpartition("\n")[2] + label
    if re.search(r":[^:]*\w[^:]*$|\b(?:in|on|see|by|since|per|under)\s*$", label) and not _AFTER_LABEL.search(label):
        return None  # it ends a remark, as in "Height (feet): amended in 2010"
    if own := units_of_labels(label):
        if len(own) == count:
            return plain._replace(unit=own[column])
        return plain._replace(unit=own[0]) if len(own) == 1 else None
    earlier_lines = above.split("\n")
    for earlier in earlier_lines:
        if BETWEEN_COLUMNS in earlier and len(columns := earlier.split(BETWEEN_COLUMNS)) == count:
            return _under(plain, columns[column])
    worded = [earlier for earlier in earlier_lines if re.search(r"\w", earlier)]
    if worded and is_label_of_stories(worded[-1]) and not is_own_standard(label):
        return plain._replace(counted="stories")
    headings = [unit for earlier in earlier_lines for unit in units_of_columns(earlier)]
    captions = list(filter(None, map(unit_of_caption, earlier_lines)))
    if len(captions) == 1 and len(headings) <= 1 and not is_own_standard(label):
        return plain._replace(unit=captions[0])
    if len(headings) == count and not re.search(f"{_PLAIN_COLUMN}|coverage", label, re.IGNORECASE):
        return plain._replace(unit=headings[column])
    if _is_year(line[start:].strip(" .")) or re.search(r"[.;]\s*$", label):
        return None
    return plain._replace(counted=label.lower().strip(" :"))
