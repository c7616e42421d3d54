"""The unbroken stretch of captures through which a claim stands."""

from itertools import takewhile

from muniment.model.layout import TABLE_SPAN
from muniment.resolve.records import Record, Trail


def stretch_end(trail: Trail, record: Record, field: str) -> int | None:
    """The first table in which the record's key no longer makes this claim."""
    later = ((t, rows) for t, rows in trail.versions[record.key].items() if t > record.t)
    return next((t for t, rows in later if not _restates(trail, rows, record, field)), None)


def first_stated(trail: Trail, record: Record, field: str) -> str:
    """A district that is redrawn keeps its claims, but says them of a lot only from when it meets that lot."""
    start = record.origin(field) // TABLE_SPAN
    if trail.source.links:
        earlier = (item for item in reversed(trail.versions[record.key].items()) if item[0] <= record.t)
        unbroken = takewhile(lambda item: _restates(trail, item[1], record, field), earlier)
        start = min((t for t, _ in unbroken), default=start)
    return max(trail.source.capture_of(start).date, _redrawn_into(trail, record))


def _redrawn_into(trail: Trail, record: Record) -> str:
    """The day from which an entity has met the record, if that is because its own shape or address changed."""
    if not (record.link and trail.source.links):
        return ""
    rows = trail.versions[record.key][record.t]
    starts = {row.link.period.until: row.link.period.since for row in rows if row.link and row.entity == record.entity}
    since = record.link.period.since
    while since in starts:
        since = starts[since]
    return since if since != trail.source.links.first_day else ""


def link_end(trail: Trail, record: Record) -> str | None:
    """The day from which an entity no longer meets the record, if it has one."""
    rows = trail.versions[record.key][record.t]
    ends = {row.link.period.since: row.link.period.until for row in rows if row.link and row.entity == record.entity}
    until = record.link.period.until if record.link else None
    while until in ends:
        until = ends[str(until)]
    return until


def _restates(trail: Trail, rows: list[Record], record: Record, field: str) -> bool:
    own = [row for row in rows if row.entity == record.entity] if trail.source.links else rows
    return any(row.origin(field) == record.origin(field) for row in own)


def last_confirmed(trail: Trail, record: Record, field: str, as_of: str) -> str:
    source = trail.source
    tables = range(record.t, stretch_end(trail, record, field) or len(source.tables))
    dates = [source.capture_of(t).date for t in tables if source.tables[t].complete or t in trail.versions[record.key]]
    return max(max((date for date in dates if date <= as_of), default=dates[0]), _redrawn_into(trail, record))
