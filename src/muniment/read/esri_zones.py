"""The time zone in which an ArcGIS layer keeps each of its date fields."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from tzlocal.windows_tz import win_tz

from muniment.read.protocol import ColumnTraits

_UTC = ("UTC", "Etc/UTC", "Coordinated Universal Time")


class _Reference(msgspec.Struct, rename="camel"):
    time_zone: str | None = None
    iana: str | None = msgspec.field(default=None, name="timeZoneIANA")
    respects_daylight_saving: bool | None = None


class _EditFields(msgspec.Struct, rename="camel"):
    creation_date_field: str | None = None
    edit_date_field: str | None = None
    date_fields_time_reference: _Reference | None = None


class _TimeInfo(msgspec.Struct, rename="camel"):
    start_time_field: str | None = None
    end_time_field: str | None = None
    time_reference: _Reference | None = None


class TimeSettings(msgspec.Struct, rename="camel"):
    """The part of a layer's metadata that is about time zones."""

    date_fields_time_reference: _Reference | None = None
    dates_in_unknown_timezone: bool | None = None
    edit_fields_info: _EditFields | None = None
    time_info: _TimeInfo | None = None


def date_traits(layer: TimeSettings, field: str) -> ColumnTraits:
    """How to read the milliseconds of a field of the type esriFieldTypeDate."""
    traits = ColumnTraits(epoch=True, declared="timestamp")
    edits, times = layer.edit_fields_info or _EditFields(), layer.time_info or _TimeInfo()
    tracked = _is_among(field, edits.creation_date_field, edits.edit_date_field)
    if tracked and edits.date_fields_time_reference:
        return traits._replace(zone=_zone(edits.date_fields_time_reference))
    if layer.dates_in_unknown_timezone:
        return traits._replace(wall_clock=True)
    if tracked:
        return traits
    if _is_among(field, times.start_time_field, times.end_time_field) and times.time_reference:
        return traits._replace(zone=_zone(times.time_reference))
    return traits._replace(zone=_zone(layer.date_fields_time_reference or _Reference()))


def _is_among(field: str, *names: str | None) -> bool:
    return field.lower() in {name.lower() for name in names if name}


def _zone(reference: _Reference) -> str | None:
    """An IANA name, or None for UTC. A name that is not known stays, so that its dates are not taken for UTC."""
    name = reference.iana or reference.time_zone
    if not name or name in _UTC:
        return None
    name = win_tz.get(name.replace(" Daylight Time", " Standard Time"), name)
    if reference.respects_daylight_saving is not False:
        return name
    try:
        zone = ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return name
    # A fixed year, so that the answer does not depend on when it is asked.
    standard = min(datetime(2025, month, 1, tzinfo=zone).utcoffset() or timedelta() for month in (1, 7))
    hours, minutes = divmod(standard, timedelta(hours=1))
    if minutes:
        return name  # IANA has no fixed zones between the hours; midnight still falls on the same day
    if not hours:
        return None
    return f"Etc/GMT{-hours:+d}"  # these names have the opposite sign
