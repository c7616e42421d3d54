"""The unbroken stretch of captures through which a claim stands."""

from itertools import takewhile

from muniment.model.layout import TABLE_SPAN
from muniment.resolve.records import KeyHistory, Record


def stretch_end(key_history: KeyHistory, record: Record, field: str) -> int | None:
    """The first table in which the record's key no longer makes this claim."""
    later = ((t, rows) for t, rows in key_history.versions[record.key].items() if t > record.t)
    return next((t for t, rows in later if not _restates(key_history, rows, record, field)), None)


def first_stated(key_history: KeyHistory, record: Record, field: str) -> str:
    """A district that is redrawn keeps its claims, but says them of a lot only from when it meets that lot."""
    start = record.origin(field) // TABLE_SPAN
    if key_history.source.links:
        earlier = (item for item in reversed(key_history.versions[record.key].items()) if item[0] <= record.t)
        unbroken = takewhile(lambda item: _restates(key_history, item[1], record, field), earlier)
        start = min((t for t, _ in unbroken), default=start)
    return max(key_history.source.capture_of(start).date, _redrawn_into(key_history, record))


def _redrawn_into(key_history: KeyHistory, record: Record) -> str:
    """The day from which an entity has met the record, if that is because its own shape or address changed."""
    if not (record.link and key_history.source.links):
        return ""
    rows = key_history.versions[record.key][record.t]
    starts = {row.link.period.until: row.link.period.since for row in rows if row.link and row.entity == record.entity}
    since = record.link.period.since
    while since in starts:
        since = starts[since]
    return since if since != key_history.source.links.first_day else ""


def link_end(key_history: KeyHistory, record: Record) -> str | None:
    """The day from which an entity no longer meets the record, if it has one."""
    rows = key_history.versions[record.key][record.t]
    ends = {row.link.period.since: row.link.period.until for row in rows if row.link and row.entity == record.entity}
    until = record.link.period.until if record.link else None
    while until in ends:
        until = ends[str(until)]
    return until


def _restates(key_history: KeyHistory, rows: list[Record], record: Record, field: str) -> bool:
    same = key_history.stating(rows, record, field)
    if key_history.source.links:
        return any(row.entity == record.entity for row in same)
    return bool(same)


def last_confirmed(key_history: KeyHistory, record: Record, field: str, as_of: str) -> str:
    """The date of the last capture, up to `as_of`, that stated or confirmed a claim."""
    source = key_history.source
    tables = range(record.t, stretch_end(key_history, record, field) or len(source.tables))
    mentions = key_history.versions[record.key]
    dates = [source.dates[t] for t in tables if source.tables[t].complete or t in mentions]
    last = max((date for date in dates if date <= as_of), default=dates[0])
    return max(last, _redrawn_into(key_history, record))
