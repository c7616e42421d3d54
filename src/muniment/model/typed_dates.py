"""Dates and runs as people type them into a question: "1 April 2026", "04/30/2026" or "run 3"."""

import re
from contextlib import suppress
from datetime import datetime

from muniment.support.errors import InputError

_RUN = re.compile(r"(?:run\s*#?|#)\s*([0-9a-f]+)", re.IGNORECASE)
_FORMATS = ("%Y %m %d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%m %d %Y", "%d %m %Y")


def days_meant(text: str) -> list[str]:
    """Each day that some text could mean, as in "2024-03-14". "04/01/2026" could mean two."""
    spaced = re.sub(r"(?<=\d)(st|nd|rd|th)\b|[\s,./-]+", " ", text.lower()).strip()
    spaced = re.sub(r"\bsept\b", "sep", spaced)
    days = []
    for written in _FORMATS:
        with suppress(ValueError):
            days.append(datetime.strptime(spaced, written).date().isoformat())
    return list(dict.fromkeys(days))


def usual_form(text: str) -> str:
    """A run as its number or id, a day as in "2024-03-14", and any other text as it is.

    Raises InputError for a date that could be either of two days.
    """
    text = text.strip()
    if run := _RUN.fullmatch(text):
        return run[1]
    if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}.*|\w*", text):  # most questions, which so need not load `strptime`
        return text
    days = days_meant(text)
    if len(days) > 1:
        raise InputError(f'"{text}" could be either of two days.', f"Write {' or '.join(days)}.")
    if days:
        return days[0]
    return text
