"""A reference followed backwards: the entities that name one, such as a parcel's sales."""

from collections.abc import Callable, Iterator

from muniment.model.answers import Answer
from muniment.model.rules import Aggregate
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.find import find_entity
from muniment.resolve.view import StoreView

_COLUMNS = 4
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


def _listed(view: StoreView, here: str, reference: str, ids: list[str], window: slice, shows: Shows) -> Referrers:
    left_out = {reference, *view.unknown_fields(here)}
    stated = [field for field in view.state.fields if not (field.across or field.type == "geometry")]
    columns = [field for field in stated if field.name not in left_out and shows(view.kind, field.name)][:_COLUMNS]
    names = [field.name for field in columns]
    resolver = EntityResolver(view.about(*names), here, ids[window], names)
    listed = []
    for id in ids[window]:
        values = {name: next((claim.value for claim in resolver.claims(id, name)), None) for name in names}
        listed.append(ReferringEntity(f"{here}/{id}", values))
    units = {field.name: field.unit for field in columns}
    return Referrers(view.kind_name, reference, len(ids), units, listed)
