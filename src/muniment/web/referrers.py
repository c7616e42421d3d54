"""An entity's related things: those that name it, such as a parcel's sales, and those that it names."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from muniment.explain.citations import rests_on_a_note
from muniment.model.answers import Answer
from muniment.model.rules import Aggregate
from muniment.model.state import FieldDefinition
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.find import find_entity
from muniment.resolve.view import StoreView

_COLUMNS, _NAMED_VALUES = 4, 12
_MOST_BY_DATE = 100
"""To order by date takes reading them all, so longer lists are in order of id."""
Shows = Callable[[str, str], bool]
"""Says of a kind and one of its fields whether the visitor may see the values."""


class ReferringEntity(Answer, frozen=True):
    """An entity that refers to another, with a few of its own values."""

    entity: str
    values: dict[str, str | None]


class Referrers(Answer, frozen=True):
    """The entities of one `kind` whose `field` leads to an entity. All are counted, however few are listed."""

    kind: str
    field: str
    count: int
    units: dict[str, str | None]
    """Of the fields whose values are given."""
    listed: list[ReferringEntity]
    dated_by: str | None = None
    """The field by which they are listed, latest first. Without one, they are in order of id."""
    amount: str | None = None
    """The first of the fields that holds money."""


class NamedValue(NamedTuple):
    """One value of an entity that another names."""

    field: str
    value: str | None
    unit: str | None
    source: str | None = None
    interpreted: bool = False


class NamedEntity(NamedTuple):
    """An entity that another names, such as a parcel's district, with the values that sources state of it."""

    kind: str
    entity: str
    values: list[NamedValue]


def named(view: StoreView, entity: str, shows: Shows) -> NamedEntity:
    """An entity of the view's kind. Its aggregates are left to its own page, since they may take long."""
    here, _, id = entity.partition("/")
    fields = _stated_fields(view, here, shows)[:_NAMED_VALUES]
    names = [field.name for field in fields]
    resolver = EntityResolver(view.about(*names), here, [id], names)
    values = []
    for field in fields:
        value = NamedValue(field.name, None, field.unit)
        for claim in resolver.claims(id, field.name)[:1]:
            source = claim.source_name or "a correction"
            value = value._replace(value=claim.value, source=source, interpreted=rests_on_a_note(claim))
        values.append(value)
    return NamedEntity(view.kind_name, entity, values)


def referrers(view: StoreView, given: str, by: str | None, window: slice, shows: Shows) -> list[Referrers]:
    """For each reference to the view's kind, or only for `by`, which is KIND.FIELD. `window` picks those to list."""
    references = [(own, field) for own, field in _references_to(view) if by in (None, f"{own.kind_name}.{field}")]
    if not references:
        return []
    asked, resolver = find_entity(view.about(), given, [])
    entity = asked._replace(id=view.decisions.survivor(*asked))
    found = []
    for own, field in references:
        if shows(own.kind, field) and field not in own.unknown_fields(entity.jurisdiction):
            ids = _ids(resolver, entity, own.kind, field)
            found.append(_listed(own, entity.jurisdiction, field, ids, window, shows))
    return found


def _references_to(view: StoreView) -> Iterator[tuple[StoreView, str]]:
    for own in view.kinds():
        yield from ((own, field.name) for field in own.state.fields if field.refers == view.kind)


def _ids(resolver: EntityResolver, entity: Entity, kind: str, field: str) -> list[str]:
    """They are the members that an aggregate over this reference would have."""
    view = resolver.view
    if entity in view.decisions.split:
        return []

    def find() -> list[str]:
        members = resolver.related.members(Aggregate(kind, field, "count"))
        return [member.id for member in members.of(entity.id, view.as_of)]

    return view.recent(("referrers", entity, kind, field), find)


def _stated_fields(view: StoreView, here: str, shows: Shows) -> list[FieldDefinition]:
    unknown = view.unknown_fields(here)
    stated = [field for field in view.state.fields if not (field.across or field.type == "geometry")]
    return [field for field in stated if field.name not in unknown and shows(view.kind, field.name)]


def _listed(view: StoreView, here: str, reference: str, ids: list[str], window: slice, shows: Shows) -> Referrers:
    fields = [field for field in _stated_fields(view, here, shows) if field.name != reference]
    dates = [field for field in fields if field.type in ("date", "timestamp")][:1]
    amounts = [field for field in fields if re.fullmatch("[A-Z]{3}", field.unit or "")][:1]
    if dates:
        fields = [*dates, *amounts, *(field for field in fields if field not in (*dates, *amounts))]
    units = {field.name: field.unit for field in fields[:_COLUMNS]}
    if not dates or len(ids) > _MOST_BY_DATE:
        return Referrers(view.kind_name, reference, len(ids), units, _with_values(view, here, ids[window], list(units)))

    dated_by = dates[0].name
    listed = _with_values(view, here, ids, list(units))
    listed.sort(key=lambda one: one.values[dated_by] or "", reverse=True)
    amount = next((field.name for field in amounts), None)
    return Referrers(view.kind_name, reference, len(ids), units, listed[window], dated_by=dated_by, amount=amount)


def _with_values(view: StoreView, here: str, ids: list[str], names: list[str]) -> list[ReferringEntity]:
    resolver = EntityResolver(view.about(*names), here, ids, names)
    listed = []
    for id in ids:
        values = {name: next((claim.value for claim in resolver.claims(id, name)), None) for name in names}
        listed.append(ReferringEntity(f"{here}/{id}", values))
    return listed
