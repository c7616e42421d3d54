"""A record's own address at its publisher."""

from urllib.parse import quote, urlencode

from muniment.model.names import PLACEHOLDER
from muniment.model.state import Source
from muniment.project.urls import DATASET
from muniment.resolve.records import Record
from muniment.sql import single_quoted


def link_of(source: Source, record: Record) -> str | None:
    definition = source.definition

    def cell(name: str) -> str:
        own = {"key": record.key, "entity": record.entity}
        return own[name] if name in own else record.raw(definition.attributes.index((name,))).strip()

    if definition.link:
        return PLACEHOLDER.sub(lambda found: quote(cell(found[1]), safe=""), definition.link)
    origin = source.capture_of(record.t).origin
    if not origin or origin.kind == "url":
        return None
    slots = [
        definition.attributes.index(name) for name in definition.match.identifying if name in definition.attributes
    ]
    cells = {source.column_name(record.t, slot): record.raw(slot) for slot in slots}
    numbers = source.tables[record.t].layouts[0].numbers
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
