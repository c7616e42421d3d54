"""Dates and times as people write them, to ISO 8601. A time with a zone becomes UTC; one without stays without."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.rules import Type
from muniment.rules.convention import Choice, Votes
from muniment.support.columns import Cells, RefusedError, each_distinct, null_if_blank
from muniment.support.errors import InputError

CHOICE = Choice(
    "month first",
    "day first",
    'Say which with `format = "%m/%d/%Y"` (month first) or `format = "%d/%m/%Y"` (day first).',
)
SERIAL, EPOCH = "serial", "epoch"
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {"sept": 9} | {
    spelling: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for spelling in (name, name[:3])
}
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r" ?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?[0-5]\d)?)?)?"
)
_DAY, _NAME, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})\.?", r"(?P<year>\d{4})"
_COMPACT_DAY = r"(?P<year>(?:1[6-9]|2[01])\d\d)(?P<month>\d\d)(?P<day>\d\d)"
_COMPACT_TIME = (
    r"T(?P<hour>\d\d)(?P<minute>\d\d)(?:(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r"(?P<zone>Z|[-+]\d\d(?:[0-5]\d)?)?"
)
_SHAPES = [
    re.compile(shape + _TIME, re.ASCII | re.IGNORECASE)
    for shape in (
        rf"{_YEAR}(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<next>\d\d?)(?P=mark){_YEAR}",
        _COMPACT_DAY,
        rf"{_DAY}[- ]{_NAME},?[- ]{_YEAR}",
        rf"{_NAME} {_DAY},? {_YEAR}",
        rf"{_YEAR}[- ]{_NAME}[- ]{_DAY}",
    )
]
_SHAPES.append(re.compile(_COMPACT_DAY + _COMPACT_TIME, re.ASCII | re.IGNORECASE))
_YEAR_ONE = (datetime.min - datetime(1970, 1, 1)).days
_ISO = _SHAPES[:1]
_EITHER_ORDER = _SHAPES[1]
_STRPTIME_PIVOT = 1969
_FIRST_DOUBTFUL_YEAR = 2040


class Calendar(NamedTuple):
    """What a date's text leaves open: the century of a two-digit year, and whose clock an epoch counts by."""

    pivot_year: int | None = None
    zone: str | None = None
    wall_clock: bool = False


PLAIN = Calendar()


def calendar_of(engine: int, pivot_year: int | None, zone: str | None, wall_clock: bool) -> Calendar:
    """The calendar by which a rule of this version reads dates."""
    if engine == 1:
        return Calendar(_STRPTIME_PIVOT)
    return Calendar(pivot_year, zone, wall_clock)


def has_short_year(pattern: str) -> bool:
    """Whether a strptime pattern writes the year in two digits."""
    return "%y" in pattern or "%x" in pattern


def pattern_of(format_: str) -> str:
    """A strptime pattern, from one or from a spelling such as MM/DD/YYYY."""
    if format_ in (SERIAL, EPOCH):
        return format_
    pattern = format_
    if "%" not in pattern:
        for word, code in (("YYYY", "%Y"), ("YY", "%y"), ("MMM", "%b"), ("MM?", "%m"), ("DD?", "%d")):
            pattern = re.sub(f"(?<!%){word}", code, pattern, flags=re.IGNORECASE)
    sample = datetime(2003, 11, 25, tzinfo=UTC)
    with suppress(ValueError, re.error):
        if datetime.strptime(sample.strftime(pattern), pattern).year == sample.year:
            return pattern
    raise InputError(f'format "{format_}" is not a date format with a year.', CHOICE.advice)


def formats_for(example: str) -> str:
    """Advice: the settings that would read a date which starts with its day or its month, and is written like this."""
    found = re.match(r"(\d\d?)([-/.])(\w+)[-/.](\d+)(.*)", example, re.DOTALL)
    if not found:
        return "a `format`"
    first, mark, second, year, time = found.groups()
    orders = [("%d", "%b")]
    if second.isdecimal():
        orders = []
        if int(first) <= 12:
            orders.append(("%m", "%d"))
        if int(second) <= 12 or int(first) > 12:
            orders.append(("%d", "%m"))
    clock = _clock_pattern(time)
    year_code = "%Y" if len(year) > 2 else "%y"
    formats = (f"{mark.join([*order, year_code])} {clock}".strip() for order in orders)
    return " or ".join(f'format = "{format_}"' for format_ in formats)


def _clock_pattern(time: str) -> str:
    """The strptime pattern of a time such as `2:30 PM`. Blank if the text is no time."""
    if ":" not in time:
        return ""
    clock = "%H:%M"
    if time.count(":") > 1:
        clock += ":%S"
    if time.upper().endswith("M"):
        return clock.replace("%H", "%I") + " %p"
    return clock


def survey(column: pa.Array) -> Votes:
    """How many days can only be month first, how many only day first, and how many either."""
    days = pc.unique(pc.utf8_slice_codeunits(pc.unique(column), 0, 10))
    parts = pc.extract_regex(days, r"^(?P<day>(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]\d{4})").drop_null()
    first, second = (parts.field(name).cast(pa.int64()) for name in ("first", "second"))
    usual = pc.and_(_between(first, 1, 12), _between(second, 13, 31))
    other = pc.and_(_between(first, 13, 31), _between(second, 1, 12))
    either = pc.and_(_between(first, 1, 12), _between(second, 1, 12))
    doubtful = parts.field("day").filter(pc.and_(either, pc.not_equal(first, second)))
    return Votes(usual.true_count, other.true_count, len(doubtful), pc.min(doubtful).as_py())


def _between(numbers: pa.Array, least: int, most: int) -> pa.Array:
    return pc.and_(pc.greater_equal(numbers, least), pc.less_equal(numbers, most))


def parse(
    column: pa.Array, kind: Type, convention: str | None, format_: str | None, calendar: Calendar = PLAIN
) -> Cells:
    """Each cell as an ISO date or time, or the reason why it is none."""
    pattern = pattern_of(format_) if format_ else None
    if kind == "date" and not pattern and _already_canonical(column):
        return Cells.of(column)
    return each_distinct([column], lambda text: text and parse_one(text, kind, convention, pattern, calendar))


def _already_canonical(column: pa.Array) -> bool:
    try:
        days = pc.drop_null(null_if_blank(pc.unique(column))).cast(pa.date32())
    except pa.ArrowInvalid:
        return False
    return not len(days) or pc.min(days.cast(pa.int32())).as_py() >= _YEAR_ONE


@lru_cache(maxsize=1 << 17)
def parse_one(text: str, kind: Type, convention: str | None, pattern: str | None, calendar: Calendar = PLAIN) -> str:
    """One date or time as ISO text, in UTC if it has a zone. Raises RefusedError if it is none."""
    try:
        moment = _moment(" ".join(text.split()), convention, pattern, calendar)
        if kind == "date":
            return moment.date().isoformat()
        if moment.tzinfo:
            written = moment.astimezone(UTC).replace(tzinfo=None).isoformat()
        else:
            written = moment.isoformat()
    except (ValueError, OverflowError, KeyError):
        reason = "no such date or time"
        if convention and _EITHER_ORDER.match(text):
            reason += f", read {convention} like the rest of its column"
        raise RefusedError(reason) from None
    if "." in written:
        written = written.rstrip("0")
    if moment.tzinfo:
        written += "Z"
    return written


def _moment(text: str, convention: str | None, pattern: str | None, calendar: Calendar) -> datetime:
    if EPOCH in (convention, pattern) and re.fullmatch(r"-?[0-9]{1,15}", text):
        return _from_epoch(int(text), calendar)
    # Spreadsheets count a 29 February 1900 that never was, so earlier numbers are a day out.
    if pattern == SERIAL and re.fullmatch(r"[0-9]{2,7}(\.[0-9]+)?", text) and float(text) >= 61:
        return datetime(1899, 12, 30) + timedelta(seconds=round(float(text) * 86_400))
    if pattern:
        with suppress(ValueError):
            moment = datetime.strptime(text, pattern)
            if has_short_year(pattern):
                return _in_its_century(moment, calendar.pivot_year)
            return moment
    shapes = _ISO if pattern else _SHAPES
    for shape in shapes:
        if found := shape.fullmatch(text):
            return _from_parts(found.groupdict(), convention)
    raise RefusedError(_why_not(text, pattern))


def _from_parts(parts: dict[str, str], convention: str | None) -> datetime:
    """The moment that the groups of one of `_SHAPES` spell."""
    if "first" not in parts:
        month, day = parts["month"], parts["day"]
    elif convention == CHOICE.other:
        day, month = parts["first"], parts["next"]
    else:
        month, day = parts["first"], parts["next"]
    hour, minute, second = (int(parts[name] or 0) for name in ("hour", "minute", "second"))
    if parts.get("half") and hour <= 12:
        hour %= 12
        if parts["half"].upper() == "PM":
            hour += 12
    micro = int((parts["fraction"] or "").ljust(6, "0")[:6])
    moment = datetime(int(parts["year"]), _month_number(month), int(day), hour, minute, second, micro)
    if parts["zone"]:
        return moment.replace(tzinfo=_zone(parts["zone"]))
    return moment


def _month_number(month: str) -> int:
    if month.isdigit():
        return int(month)
    return _MONTHS[month.lower()]


def _from_epoch(milliseconds: int, calendar: Calendar) -> datetime:
    moment = datetime(1970, 1, 1) + timedelta(milliseconds=milliseconds)
    if calendar.wall_clock:
        return moment
    moment = moment.replace(tzinfo=UTC)
    if calendar.zone:
        return moment.astimezone(ZoneInfo(calendar.zone))
    return moment


def _in_its_century(moment: datetime, pivot_year: int | None) -> datetime:
    if pivot_year is not None:
        return moment.replace(year=pivot_year + (moment.year - pivot_year) % 100)
    if moment.year >= _FIRST_DOUBTFUL_YEAR:
        raise RefusedError(
            "a year from 40 to 68 may be in either century; give the earliest year meant, as in `pivot_year = 1940`"
        )
    return moment


def _zone(text: str) -> timezone:
    if text[0] not in "+-":
        return UTC
    offset = timedelta(hours=int(text[1:3]), minutes=int(text[3:].lstrip(":") or 0))
    if text[0] == "-":
        return timezone(-offset)
    return timezone(offset)


def _why_not(text: str, pattern: str | None) -> str:
    if pattern:
        return f"not a date in the format {pattern}"
    if re.match(r"\d\d?[-/. ]\w+[-/. ]\d\d\b", text):
        return "a two-digit year leaves the century open; set `format`, with %y"
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return f'not a date; for the day numbers of a spreadsheet, set `format = "{SERIAL}"`'
    return "not a date"
