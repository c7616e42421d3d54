"""Pages from templates. Everything that a template prints is escaped."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse

from muniment.explain import words
from muniment.explain.conflicts import dissenters
from muniment.explain.shading import DISPUTED
from muniment.model.answers import Why
from muniment.model.canonical import short
from muniment.model.names import MAIN
from muniment.model.withheld import WITHHELD

_SHAPE = re.compile(r"(MULTI)?(POINT|LINESTRING|POLYGON) \(|GEOMETRYCOLLECTION \(")


def url(path: str, when: Mapping[str, str] | None = None, **query: object) -> str:
    """A link that keeps the visitor's `as_of` and `known_at`. Blank parameters are left out."""
    given = {name: value for name, value in {**(when or {}), **query}.items() if value not in (None, "")}
    if not given:
        return path
    return f"{path}?{urlencode(given, safe=':/')}"


def entity_url(
    entity: str, kind: str | None, when: Mapping[str, str] | None = None, field: str | None = None, **query: object
) -> str:
    """The link to an entity's page or, with `field`, to that value's."""
    start = f"/v/{quote(field, safe='')}" if field else "/e"
    return url(f"{start}/{entity_path(entity)}", when, kind=kind_in_link(kind), **query)


def claim_url(token: str, entity: str | None = None, when: Mapping[str, str] | None = None) -> str:
    """The link to a claim's page. It names the entity, since many may share one token."""
    return url(f"/t/{token}", when, entity=entity)


def entity_path(entity: str) -> str:
    """An entity as the end of a link's path."""
    jurisdiction, _, id = entity.partition("/")
    slash = "%2F" if id in (".", "..") else "/"  # a browser would take such an id for a step in the path
    return f"{quote(jurisdiction, safe='')}{slash}{quote(id, safe='')}"


def kind_in_link(kind: str | None) -> str | None:
    """A link need not name a kind that the project has given no name."""
    return None if kind == MAIN else kind


def noun(kind: str | None, count: int = 1) -> str:
    """What a page calls one entity of a kind, or several. A kind without a name is taken to be parcels."""
    word = (kind_in_link(kind) or "parcel").replace("_", " ")
    if count == 1 or word.endswith("s"):
        return word
    if re.search("[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    return f"{word}es" if word.endswith(("x", "ch", "sh")) else f"{word}s"


def is_aggregate(answer: Why) -> bool:
    """Whether a claim is made from members, even if they are withheld."""
    return bool(answer.rule and answer.rule.name == "aggregate" and not answer.source)


def label_within(claim: Why, answer: Why) -> str:
    """The field of a claim that an answer rests on, with its entity if that is another."""
    if (claim.kind, claim.entity) == (answer.kind, answer.entity) or not claim.entity:
        return words.label(claim.field)
    return f"{words.label(claim.field)} of {noun(claim.kind)} {claim.entity.partition('/')[2]}"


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
_TEMPLATES.globals.update(entity_path=entity_path, claim_url=claim_url, kind_in_link=kind_in_link, noun=noun)
_TEMPLATES.globals.update(is_aggregate=is_aggregate, label_within=label_within)
_TEMPLATES.globals.update(dissenters=dissenters, disputed=DISPUTED, pairs=zip, when={}, WITHHELD=WITHHELD)
_TEMPLATES.filters.update(
    day=words.day,
    label=lambda field: words.label(field.replace(".", " ")),  # another kind's is written sale.price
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
