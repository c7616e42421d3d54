"""A record's own address at its publisher."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from muniment.model.names import PLACEHOLDER
from muniment.model.state import Definition, Source
from muniment.project.urls import DATASET
from muniment.resolve.records import Record
from muniment.sql import literal, quoted, single_quoted
from muniment.store.tables import raw_name


def link_of(source: Source, record: Record) -> str | None:
    definition = source.definition

    def cell(name: str) -> str:
        own = {"key": record.key, "entity": record.entity}
        return own[name] if name in own else record.raw(definition.attributes.index((name,))).strip()

    if definition.link:
        return PLACEHOLDER.sub(lambda found: quote(cell(found[1]), safe=""), definition.link)
    return service_link(source, record.t, record.cells)


def link_sql(definition: Definition) -> str:
    """The source's `link`, over rows that have `named` for the entity that the record itself names."""

    def cell(name: str) -> str:
        own = {"key": "key", "entity": "named"}
        return (
            own.get(name)
            or f"regexp_replace({quoted(raw_name(definition.attributes.index((name,))))}, '^\\s+|\\s+$', '', 'g')"
        )

    pieces = PLACEHOLDER.split(definition.link or "")
    joined = ", ".join(f"url_encode({cell(piece)})" if n % 2 else literal(piece) for n, piece in enumerate(pieces))
    return f"concat({joined})" if definition.link else literal(None)


def service_link(source: Source, t: int, raw: Mapping[str, Any]) -> str | None:
    definition, origin = source.definition, source.capture_of(t).origin
    if not origin or origin.kind == "url":
        return None
    slots = [
        definition.attributes.index(name) for name in definition.match.identifying if name in definition.attributes
    ]
    cells = {source.column_name(t, slot): raw[raw_name(slot)] for slot in slots}
    numbers = source.tables[t].layouts[0].numbers
    where = " AND ".join(_equals(name, text, name in numbers) for name, text in cells.items())
    if origin.kind == "arcgis":
        query = urlencode({"where": where, "outFields": "*", "f": "html"}, quote_via=quote, safe="*")
        return f"{origin.urls[0].removesuffix('/query')}/query?{query}" if cells else origin.urls[0]
    dataset = DATASET.fullmatch(origin.urls[0])
    assert dataset, "the project file was checked"
    query = urlencode(cells if all(cells.values()) else {"$where": where}, quote_via=quote, safe="$")
    return f"{dataset['site']}/resource/{dataset['id']}.json?{query}".rstrip("?")


def _equals(name: str, text: str, number: bool) -> str:
    if not text:
        return f"{name} IS NULL" if number else f"({name} IS NULL OR {name}='')"
    return f"{name}={text if number else single_quoted(text)}"
