"""A record's own address at its publisher."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote, unquote_plus, urlencode
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from muniment.model.layout import Layout
from muniment.model.names import PLACEHOLDER
from muniment.model.state import Source, SourceDefinition
from muniment.project.urls import DATASET, soql_equals, soql_name
from muniment.resolve.records import Record
from muniment.store.tables import raw_name
from muniment.support.sql import literal, quoted, single_quoted


def link_of(source: Source, record: Record) -> str | None:
    """The URL of a record at its publisher, or None if it has none."""
    definition = source.definition

    def cell(name: str) -> str:
        if name == "key":
            return record.key
        if name == "entity":
            return record.entity
        return record.raw(definition.attributes.index((name,))).strip()

    if definition.link:
        return PLACEHOLDER.sub(lambda found: quote(cell(found[1]), safe=""), definition.link)
    return service_link(source, record.t, record.cells)


def page_link(url: str | None, entity: str) -> str | None:
    """A page's URL as it may go out. Its query may hold a token or a name, so only the entity's own id stays in it."""
    if not url:
        return None
    page, _, query = url.partition("#")[0].partition("?")
    if not query or not entity:
        return page
    kept = [parameter for parameter in query.split("&") if unquote_plus(parameter.partition("=")[2]) == entity]
    return f"{page}?{'&'.join(kept)}" if kept else page


def link_sql(definition: SourceDefinition) -> str:
    """The source's `link`, over rows that have `named` for the entity that the record itself names."""
    if not definition.link:
        return literal(None)

    def cell(name: str) -> str:
        if name == "key":
            return "key"
        if name == "entity":
            return "named"
        column = quoted(raw_name(definition.attributes.index((name,))))
        return f"regexp_replace({column}, '^\\s+|\\s+$', '', 'g')"

    # The split gives text and the names of placeholders by turns.
    start, *rest = PLACEHOLDER.split(definition.link)
    pieces = [literal(start)]
    for name, text in zip(rest[::2], rest[1::2], strict=True):
        pieces += [f"url_encode({cell(name)})", literal(text)]
    return f"concat({', '.join(pieces)})"


def service_link(source: Source, t: int, raw: Mapping[str, Any]) -> str | None:
    """The query that finds a record of table `t` at its service, by the raw cells of its key."""
    definition, origin = source.definition, source.capture_of(t).origin
    if not origin or origin.kind == "url":
        return None
    match = definition.match
    # A record moves from slot to slot, so its row is asked for by the columns that the slots share.
    shared = [name for name in match.identifying if not (match.slots and match.slots.varies(name))]
    slots = [definition.attributes.index(name) for name in shared if name in definition.attributes]
    cells = {source.column_name(t, slot): raw[raw_name(slot)] for slot in slots}
    if origin.kind == "socrata":
        return _socrata_link(origin.urls[0], cells)
    if not cells:
        return origin.urls[0]
    return _arcgis_link(origin.urls[0], cells, source.tables[t].layouts[0])


def _socrata_link(url: str, cells: Mapping[str, str]) -> str:
    dataset = DATASET.fullmatch(url)
    assert dataset, "the project file was checked"
    # As a parameter of its own, a value is read in its column's type. A blank or a system column needs SQL.
    parameters, conditions = {}, []
    for name, text in cells.items():
        if not text:
            conditions.append(f"{soql_name(name)} IS NULL")
        elif name.startswith(":"):
            conditions.append(soql_equals(name, text))
        else:
            parameters[name] = text
    if conditions:
        parameters["$where"] = " AND ".join(conditions)
    query = urlencode(parameters, quote_via=quote, safe="$")
    return f"{dataset['site']}/resource/{dataset['id']}.json?{query}".rstrip("?")


def _arcgis_link(url: str, cells: Mapping[str, str], layout: Layout) -> str:
    where = " AND ".join(_arcgis_condition(name, text, layout) for name, text in cells.items())
    parameters = {"where": where, "outFields": "*", "f": "html"}
    if layout.zoneless:
        parameters["timeReferenceUnknownClient"] = "true"
    layer = url.removesuffix("/").removesuffix("/query")
    return f"{layer}/query?{urlencode(parameters, quote_via=quote, safe='*')}"


def _arcgis_condition(name: str, text: str, layout: Layout) -> str:
    """The server refuses a literal that is not of its column's type."""
    kind, zone = next(((kind, zone) for column, kind, zone in layout.times if column == name), (None, "UTC"))
    if not text:
        if kind or name in layout.numbers:
            return f"{name} IS NULL"
        return f"({name} IS NULL OR {name}='')"
    if name in layout.numbers:
        return f"{name}={text}"
    if kind == "Date":
        with suppress(ValueError, OverflowError, OSError, ZoneInfoNotFoundError):
            return _at_time(name, int(text), ZoneInfo(zone))
    if kind == "DateOnly":
        return f"{name}=DATE {single_quoted(text)}"
    if kind == "TimeOnly":
        return f"{name}=TIME {single_quoted(text)}"
    if kind == "TimestampOffset":
        spaced = re.sub(r"(?=[-+]\d\d:\d\d$)", " ", text.replace("T", " ").replace("Z", "+00:00"))
        return f"{name}=TIMESTAMP {single_quoted(spaced)}"
    return f"{name}={single_quoted(text)}"


def _at_time(name: str, milliseconds: int, zone: ZoneInfo) -> str:
    """A literal is read in the zone in which the layer keeps its dates, and has whole seconds."""

    def timestamp(seconds: int) -> str:
        local = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)).astimezone(zone)
        return f"TIMESTAMP '{local.replace(tzinfo=None)}'"

    seconds, fraction = divmod(milliseconds, 1000)
    if fraction:
        return f"{name}>={timestamp(seconds)} AND {name}<{timestamp(seconds + 1)}"
    return f"{name}={timestamp(seconds)}"
