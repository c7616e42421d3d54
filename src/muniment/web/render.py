"""Pages from templates. Everything that a template prints is escaped."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse

from muniment.explain import words
from muniment.explain.conflicts import dissenters
from muniment.explain.secrecy import WITHHELD
from muniment.explain.shading import DISPUTED
from muniment.model.answers import Why
from muniment.model.canonical import short

_SHAPE = re.compile(r"(MULTI)?(POINT|LINESTRING|POLYGON) \(|GEOMETRYCOLLECTION \(")


def url(path: str, when: Mapping[str, str] | None = None, **query: object) -> str:
    """A link that keeps the visitor's `as_of` and `known_at`. Blank parameters are left out."""
    given = {name: value for name, value in {**(when or {}), **query}.items() if value not in (None, "")}
    if not given:
        return path
    return f"{path}?{urlencode(given, safe=':/')}"


def entity_url(entity: str, when: Mapping[str, str] | None = None, field: str | None = None, **query: object) -> str:
    """The link to an entity's page or, with `field`, to that value's."""
    jurisdiction, _, id = entity.partition("/")
    start = f"/v/{quote(field, safe='')}" if field else "/e"
    slash = "%2F" if id in (".", "..") else "/"  # a browser would take such an id for a step in the path
    return url(f"{start}/{quote(jurisdiction, safe='')}{slash}{quote(id, safe='')}", when, **query)


def is_shape(value: str | None) -> bool:
    """Whether a value looks like WKT."""
    return bool(value and _SHAPE.match(value))


def amount(value: str | None, unit: str | None = None, length: int = 120) -> str:
    """The canonical digits, grouped only where a unit shows that they are a quantity and not a year or a code."""
    if value and is_shape(value):
        kind = value.partition(" ")[0].removeprefix("MULTI")
        return {"POINT": "A point", "LINESTRING": "A line"}.get(kind, "An outline")
    if value and unit and value != WITHHELD:
        whole, point, fraction = value.partition(".")
        return re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole[:length]) + f"{point}{fraction}\u00a0{words.unit(unit)}"
    return words.clipped(value, length)


def speaker(answer: Why) -> str:
    """Who made a claim: a source's name, "a correction" or "a calculation"."""
    if answer.source:
        return answer.source
    if answer.rule and answer.rule.name == "correction":
        return "a correction"
    return "a calculation"


def _percent(share: float | None) -> str:
    """Rounded down, so that 100% means all."""
    if share is None:
        return "—"
    return f"{int(share * 1000 + 1e-9) / 10:g}%"


_TEMPLATES = Environment(
    loader=PackageLoader("muniment.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(words=words, url=url, entity_url=entity_url, amount=amount, speaker=speaker)
_TEMPLATES.globals.update(dissenters=dissenters, disputed=DISPUTED, pairs=zip, when={}, WITHHELD=WITHHELD)
_TEMPLATES.filters.update(
    day=words.day,
    label=words.label,
    short=short,
    number="{:,}".format,
    id=lambda entity: entity.partition("/")[2],
    time=lambda moment: f"{words.day(moment)}, {moment[11:16]} UTC",
    percent=_percent,
)
_TEMPLATES.tests["web"] = lambda link: bool(link and re.match(r"https?://", link, re.IGNORECASE))


def render(name: str, status: int = 200, /, **given: Any) -> HTMLResponse:
    """A page from the template of this name."""
    return HTMLResponse(_TEMPLATES.get_template(f"{name}.html").render(given), status)
