"""Times are UTC text with a fixed width, so that text order is time order."""

from datetime import UTC, date, datetime, time, timedelta

from muniment.support.errors import InputError

START_OF_TIME, END_OF_TIME = "0001-01-01", "9999-12-31"
_SKEW = timedelta(minutes=5)
"""How far two sound clocks may differ."""


def stamp(moment: datetime) -> str:
    """A time as stored text. One without a zone is taken for UTC."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return aware.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def now() -> str:
    """The time by this machine's clock."""
    return stamp(datetime.now(UTC))


def is_ahead(moment: str) -> bool:
    """Whether a recorded time lies in this machine's future."""
    return moment > stamp(datetime.fromisoformat(now()) + _SKEW)


def day_of(moment: str) -> str:
    """The day of a time, as in "2024-03-14"."""
    return moment[:10]


def between(earlier: str, later: str) -> timedelta:
    """How long it is from one time to another."""
    return datetime.fromisoformat(later) - datetime.fromisoformat(earlier)


def in_words(moment: str) -> str:
    """A time as messages give it: "2024-03-14 09:00 UTC"."""
    return f"{moment[:10]} {moment[11:16]} UTC"


def parse_day(given: str | date) -> str:
    """A day that a user gave, as stored text. Raises InputError if it is no date."""
    try:
        day = date.fromisoformat(given) if isinstance(given, str) else given
        return day.isoformat()[:10]
    except ValueError:
        raise InputError(f'"{given}" is not a date.', "Write it as 2024-03-14.") from None


def parse_moment(given: str) -> str | None:
    """A time, or None if the text is not one. A bare date means the end of that day."""
    if given[4:5] != "-":
        return None
    try:
        if len(given) == len("2024-03-14"):
            return stamp(datetime.combine(date.fromisoformat(given), time.max))
        return stamp(datetime.fromisoformat(given))
    except (ValueError, OverflowError):
        return None
