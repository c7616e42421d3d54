"""Listing pages, by their schema.org JSON-LD. Each offer is a record, and its position is its place on the page."""

import html
import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import msgspec

from muniment.model.layout import Layout, ReadOptions
from muniment.read.json_text import MAX_DEPTH, decode_as_written
from muniment.read.protocol import NUMBERS, Member, Row, Sheet, batches_of
from muniment.read.text import detect_encoding, open_text
from muniment.support.errors import UnreadableError
from muniment.support.markup import MAX_HTML, parse_page

_Node = dict[str, Any]
_OF_OFFER = {
    "price": ("price", "priceSpecification.price"),
    "currency": ("priceCurrency", "priceSpecification.priceCurrency"),
    "status": ("availability",),
    "business_function": ("businessFunction",),
}
_OF_ANY = {
    "url": ("url",),
    "identifier": ("identifier.value", "identifier", "sku"),
    "name": ("name",),
    "date_posted": ("datePosted", "validFrom"),
    "year_built": ("yearBuilt",),
    "bedrooms": ("numberOfBedrooms.value", "numberOfBedrooms"),
    "street": ("address.streetAddress", "address"),
    "locality": ("address.addressLocality",),
    "region": ("address.addressRegion",),
    "postal_code": ("address.postalCode",),
    "latitude": ("geo.latitude", "latitude"),
    "longitude": ("geo.longitude", "longitude"),
}
_OF_SIZE = {
    "floor_size": ("floorSize.value", "floorSize"),
    "floor_size_unit": ("floorSize.unitCode", "floorSize.unitText"),
}
_OF_CONTACT = {
    f"contact_{name}": (key, f"contactPoint.{key}")
    for name, key in (("name", "name"), ("phone", "telephone"), ("email", "email"))
}
COLUMNS = [*_OF_OFFER, *_OF_ANY, *_OF_SIZE, *_OF_CONTACT]
_SUBJECTS, _CONTACTS = ("itemOffered", "mainEntity", "about"), ("seller", "offeredBy", "broker", "provider")
_AGENTS = {"RealEstateAgent", "Organization", "Person", "LocalBusiness"}


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    """A page's offers. Raises UnreadableError if a page that stands alone has none."""
    if member.path.stat().st_size > MAX_HTML:
        raise UnreadableError(
            f"it is larger than the limit of {MAX_HTML >> 20} MiB for a page.", "Save the page alone."
        )
    encoding = options.encoding or detect_encoding(member.path)
    with open_text(member.path, encoding) as file:
        page = parse_page(file.read())
    documents, faults = [], []
    for line, script in page.scripts:
        try:
            documents.append(decode_as_written(script.strip().removeprefix("<!--").removesuffix("-->").rstrip("; \n")))
        except (json.JSONDecodeError, RecursionError):
            faults.append(f"the JSON-LD at line {line} is not valid JSON")
    offers = [cells | {"url": cells["url"] or page.canonical or ""} for cells in _Graph(documents).offers()]
    if not offers:
        faults = faults or ["it is a web page without a schema.org offer"]
        if not member.name:  # one page of several only goes to quarantine
            raise UnreadableError(f"{faults[0]}.", "It may be an error page: save it again.")
    rows = [Row(number, [offer[name] for name in COLUMNS]) for number, offer in enumerate(offers, 1)]
    rows += [Row(number, [], fault) for number, fault in enumerate(faults, len(rows) + 1)]
    # schema.org prescribes a decimal point.
    column_traits = {COLUMNS.index(name): NUMBERS for name in ("latitude", "longitude")}
    return Sheet(Layout(encoding=encoding, counts="feature"), COLUMNS, partial(batches_of, rows), column_traits)


def _items(value: Any) -> list[Any]:
    if value is None:
        return []
    if isinstance(value, list):
        return value
    return [value]


def _types(node: _Node) -> set[str]:
    return {name.rpartition("/")[2].rpartition(":")[2] for name in _items(node.get("@type")) if isinstance(name, str)}


class _Graph:
    """A page's JSON-LD objects, which may refer to one another by `@id`."""

    def __init__(self, documents: list[Any]) -> None:
        self._nodes = list(self._walk(documents, 0))
        self._named = {node["@id"]: node for node in self._nodes if isinstance(node.get("@id"), str) and len(node) > 2}

    def offers(self) -> Iterator[dict[str, str]]:
        holders: dict[int, list[_Node]] = {}
        for node in self._nodes:
            for offer in self._linked(node, "offers", *_SUBJECTS[1:]):
                holders.setdefault(id(offer), []).append(node)
        for offer in self._nodes:
            if "Offer" in _types(offer) and self._resolved(offer) is offer:
                owners = holders.get(id(offer), [])
                owners = [*owners, *(outer for owner in owners for outer in holders.get(id(owner), ()))]
                yield self._cells(offer, [owner for owner in owners if not _types(owner) & _AGENTS])

    def _cells(self, offer: _Node, owners: list[_Node]) -> dict[str, str]:
        """An agent's address is not the property's, so only the offer, its subject and what holds it are searched."""
        near = [offer, *self._linked(offer, "itemOffered"), *owners]
        # A page about several properties says nothing of this one.
        for owner in owners:
            subjects = self._linked(owner, *_SUBJECTS)
            if len(subjects) == 1:
                near += subjects
        sized = [node for node in near if "floorSize" in node][:1]
        contacts = [contact for node in near for contact in self._linked(node, *_CONTACTS)][:1]
        groups = ((_OF_OFFER, [offer]), (_OF_ANY, near), (_OF_SIZE, sized), (_OF_CONTACT, contacts))
        cells = {}
        for columns, nodes in groups:
            for name, paths in columns.items():
                found = (self._text(node, path) for node in nodes for path in paths)
                cells[name] = next(filter(None, found), "")
        return cells | {name: cells[name].rpartition("/")[2] for name in ("status", "business_function")}

    def _text(self, node: _Node, path: str) -> str:
        head, _, rest = path.partition(".")
        if rest:
            return next((self._text(inner, rest) for inner in self._linked(node, head)), "")
        value = next(iter(_items(node.get(head))), None)
        if isinstance(value, dict):
            named = value.get("@id") if head == "availability" else None
            value = value.get("@value", named)
        if isinstance(value, msgspec.Raw):
            return str(value, "utf-8")
        if not isinstance(value, str):
            return ""
        text = value.encode(errors="replace").decode()
        # Sites often escape JSON-LD as if it were HTML. Only whole entities, so that a URL's "&copy=1" survives.
        return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)

    def _linked(self, node: _Node, *keys: str) -> list[_Node]:
        return [self._resolved(item) for key in keys for item in _items(node.get(key)) if isinstance(item, dict)]

    def _resolved(self, node: _Node) -> _Node:
        """The object that a bare reference stands for. Any other stands for itself."""
        name = node.get("@id")
        if isinstance(name, str) and len(node) <= 2:
            return self._named.get(name, node)
        return node

    def _walk(self, value: Any, depth: int) -> Iterator[_Node]:
        if depth > MAX_DEPTH:
            raise UnreadableError(
                f"it nests deeper than the limit of {MAX_DEPTH} levels.", "Check that it is the right file."
            )
        if isinstance(value, dict):
            yield value
            value = list(value.values())
        if isinstance(value, list):
            for child in value:
                yield from self._walk(child, depth + 1)
