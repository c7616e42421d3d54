"""Whether a JSON document is one page of several, and where it says the next one is.

Feeds say so beside their records, never inside them, so the records are skipped without being decoded.
"""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

_ENVELOPES = {
    *("links", "link", "paging", "pagination", "pager", "page", "pages", "pageinfo", "cursor", "cursors"),
    *("meta", "metadata", "responsemetadata", "info", "d", "result", "data", "response", "view", "hydraview"),
}
"""The members in which feeds keep their paging, without punctuation or capitals."""
_LINK = re.compile(r"(odata|iot|hydra)?next(page|records)?(link|url|uri|href)")
_LINK_OR_CURSOR = re.compile(r"(hydra)?next(page)?(token|cursor|offset)?|continuationtoken")
_MORE = re.compile(r"has(more|next)(page|pages|results)?")
_ADDRESS = re.compile(r"https?://|\.{0,2}/|[^\s?]*\?\S+$|\S+\.(geo)?json$")
_TOTALS = (("features", "numberMatched"), ("features", "totalFeatures"), ("value", "@odata.count"))
"""Where WFS, GeoServer and OData keep a page's records, and their count of all that match."""
_DEEPEST = 3
_LARGEST_ENVELOPE = 1 << 16


class Paging(NamedTuple):
    """What a document says of the answer that it is part of."""

    continues: bool = False
    """More follows, as it says by an address, or by a cursor or flag that cannot be followed."""
    held: int = 0
    total: int = 0
    """How many records all the pages have, and `held` how many of them are in this one. 0 if it does not say."""


def next_link(path: Path) -> str | None:
    """The address of the next page, possibly relative. None if the file is not JSON, or names no address."""
    return next(filter(None, _signs(_outline_of(path), 0)), None)


def paging_of(path: Path) -> Paging:
    """A server that caps its replies need not link to the rest, so its count matters too."""
    page = _outline_of(path)
    continues = bool(list(_signs(page, 0)))
    for records, total in _TOTALS:
        if isinstance(page.get(records), list) and isinstance(page.get(total), int):
            return Paging(continues, len(page[records]), page[total])
    return Paging(continues)


def _outline_of(path: Path) -> dict[str, Any]:
    """Empty if the file is not a JSON object."""
    with path.open("rb") as file:
        if not file.read(4096).lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n").startswith(b"{"):
            return {}
    try:
        return dict(_outline(path.read_bytes().removeprefix(codecs.BOM_UTF8)))
    except (ValueError, RecursionError):
        return {}


def _outline(data: bytes) -> Any:
    try:
        return _shallow(msgspec.Raw(data), 0)
    except msgspec.DecodeError:
        return json.loads(data, strict=False)  # slower, but it accepts NaN and UTF-16


def _shallow(raw: msgspec.Raw, depth: int) -> Any:
    """A JSON value, with the items of its large lists left undecoded."""
    if len(raw) <= _LARGEST_ENVELOPE:
        return json.loads(bytes(raw), strict=False)
    value = msgspec.json.decode(raw, type=dict[str, msgspec.Raw] | list[msgspec.Raw] | str)
    if isinstance(value, dict) and depth < _DEEPEST:
        return {name: _shallow(member, depth + 1) for name, member in value.items()}
    return value


def _signs(value: object, depth: int) -> Iterator[str]:
    """Each sign of a next page: its address, or an empty text where there is none to follow."""
    if not isinstance(value, dict) or depth > _DEEPEST or _holds_everything(value):
        return
    for written, member in value.items():
        name = re.sub("[^a-z]", "", written.lower())
        if not member:
            continue
        if _LINK.fullmatch(name) and isinstance(member, str):
            yield member
        elif _LINK.fullmatch(name) or _LINK_OR_CURSOR.fullmatch(name):
            yield _address(member)
        elif _MORE.fullmatch(name) and member is True:
            yield ""
        elif name in ("links", "link") and isinstance(member, list):
            yield from (_address(link) for link in member if _is_next(link))
        elif name in _ENVELOPES:
            yield from _signs(member, depth + 1)


def _holds_everything(page: dict[str, Any]) -> bool:
    """CKAN, and some servers of OGC API Features, name a next page even when there is nothing on it."""
    for records, total in (("records", "total"), ("features", "numberMatched")):
        if isinstance(page.get(records), list) and isinstance(page.get(total), int):
            return not page[records] or len(page[records]) == page[total]
    return False


def _is_next(link: object) -> bool:
    return isinstance(link, dict) and link.get("rel", link.get("relation")) in ("next", ["next"])


def _address(link: object) -> str:
    if isinstance(link, dict) and str(link.get("method", "GET")).upper() == "GET":
        return str(link.get("href") or link.get("url") or link.get("uri") or "")
    if isinstance(link, str) and _ADDRESS.match(link):
        return link
    return ""
