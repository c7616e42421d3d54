"""A reference that a field map fills by place or address, as in `parcel = { address = "ADDR" }`.

That line is short for two things. The source states the place or address as an ordinary field, and the reference is
derived from that field's preferred value by matching. So the address has a token, competes and can be corrected.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec.structs import asdict, replace

from muniment.model.names import MAIN
from muniment.model.rules import MATCHING, Type, Via
from muniment.project import settings as s
from muniment.support.errors import InputError, suggest

Way = Literal["place", "address"]
WAYS: dict[Way, Type] = {"place": "geometry", "address": "text"}
"""With the type of the fields that each compares."""


class Filling(NamedTuple):
    """One such line of a field map."""

    source: str
    field: str
    by: Way
    given: s.ViaSettings

    @property
    def place(self) -> str:
        """Where the project file has it."""
        return f"sources.{self.source}.fields.{self.field}"

    @property
    def rule(self) -> s.MappingSettings:
        """The part that gives a record's own place or address."""
        given = asdict(self.given)
        return s.MappingSettings(**{name: given[name] for name in s.MappingSettings.__struct_fields__})


class MatchedField(s.FieldSettings, frozen=True, kw_only=True):
    """A reference that is filled by matching the value of `located`, another field of its kind."""

    located: str
    via: Via


def with_filling(project: s.ProjectSettings, filling: Filling, every: list[Filling]) -> s.ProjectSettings:
    """The project, with one of its fillings spelt out. Raises InputError if it cannot be meant."""
    source = project.sources[filling.source]
    fields = dict(project.fields_by_kind[source.kind])
    via, target = _via(project, filling, fields)
    field = fields[filling.field]
    if isinstance(field, MatchedField) and field.via != via:
        advice = "Match in one way in every source, or give this one a reference of another name."
        raise InputError(f"another source fills {filling.field} by a different match.", advice)

    alike = [one for one in every if one.field == filling.field and project.sources[one.source].kind == source.kind]
    located = field.located if isinstance(field, MatchedField) else _located(project, alike, fields)
    own = fields.setdefault(located, s.FieldSettings(type=target.type, personal=target.personal))
    if own.type != target.type or own.derive or own.refers or not _same(source.fields.get(located), filling.rule):
        raise InputError(f"its {filling.by} is kept as the field {located}, which is in other use.", "Rename that.")
    if not isinstance(field, MatchedField):
        fields[filling.field] = MatchedField(**asdict(field), located=located, via=via)

    source = replace(source, fields=source.fields | {located: source.fields.get(located, filling.rule)})
    project = replace(project, sources=project.sources | {filling.source: source})
    if source.kind == MAIN:
        return replace(project, fields=fields)
    return replace(project, kinds=project.kinds | {source.kind: replace(project.kinds[source.kind], fields=fields)})


def _via(
    project: s.ProjectSettings, filling: Filling, fields: Mapping[str, s.FieldSettings]
) -> tuple[Via, s.FieldSettings]:
    """The match, and the field that it is made against."""
    name, by, given = filling.field, filling.by, filling.given
    if name not in fields:
        raise InputError(f'"{name}" is not declared as a field of its kind.', suggest(name, fields))
    kind = fields[name].refers
    if not kind:
        advice = f'Give it `refers = "KIND"`. To read a column, write `{name} = "COLUMN"`.'
        raise InputError(f"only a reference is filled by {by}, and {name} is none.", advice)
    _check_nothing_else_gives(project, filling, fields[name])

    theirs = project.fields_by_kind[kind]
    fitting = [other for other, field in theirs.items() if field.type == WAYS[by]]
    to = given.to or "address"
    if not given.to and by == "place":
        kept = {f"{other}_place" for other, field in theirs.items() if isinstance(field, MatchedField)}
        declared = [other for other in fitting if other not in kept]
        to = declared[0] if len(declared) == 1 else ""
    if to not in fitting:
        held = "shape" if by == "place" else "address"
        problem = f"`to` must name the {WAYS[by]} field that holds each {project.name_of(kind)}'s {held}."
        raise InputError(problem, suggest(to, fitting) if fitting else f"Give {project.name_of(kind)} one.")
    if by == "address":
        via = Via(by, to, "", unit_matches_building=given.unit_matches_building, matching=MATCHING, kind=kind)
    elif given.unit_matches_building:
        raise InputError("`unit_matches_building` is for `address`, not `place`.", "Remove it.")
    else:
        via = Via(by, to, "", min_overlap=given.min_overlap, matching=MATCHING, kind=kind)
    return via, theirs[to]


def _check_nothing_else_gives(project: s.ProjectSettings, filling: Filling, field: s.FieldSettings) -> None:
    name, kind = filling.field, project.sources[filling.source].kind
    for key, is_set in (("derive", field.derive), ("prefer", field.prefer), ("check", field.check)):
        if is_set:
            raise InputError(f"a reference that is filled by {filling.by} has no `{key}`.", f"Remove it from {name}.")
    for other, source in project.sources.items():
        if source.kind == kind and name in source.fields:
            problem = f"{other} states {name} outright, and a reference is either stated or matched."
            raise InputError(problem, f"Declare a second reference, such as {name}_by_{filling.by}, and fill that.")


def _located(project: s.ProjectSettings, alike: list[Filling], fields: Mapping[str, s.FieldSettings]) -> str:
    """A field that all these sources already map by the very same rule, or else a new one."""
    first = alike[0]
    for name, field in fields.items():
        if field.type == WAYS[first.by] and not (field.derive or field.refers):
            mapped = [(project.sources[one.source].fields.get(name), one.rule) for one in alike]
            if all(stated and _same(stated, rule) for stated, rule in mapped):
                return name
    return f"{first.field}_{first.by}"


def _same(stated: s.MappingSettings | None, rule: s.MappingSettings) -> bool:
    return stated is None or replace(stated, notes=None) == replace(rule, notes=None)


def refuse_match_meant_for_reference(project: s.ProjectSettings, source: s.SourceSettings) -> None:
    """Raise InputError for a source's own `place` or `address`, if it has nothing to meet and a reference is empty."""
    given = source.place or source.address
    if not given:
        return
    of_kind = [other for other in project.sources.values() if other.kind == source.kind]
    fields = project.fields_by_kind[source.kind]
    by: Way = "place" if source.place else "address"
    meant = [name for name, field in fields.items() if field.type == WAYS[by]]
    if given.to or by == "address":
        meant = [name for name in meant if name == (given.to or "address")]
    for name in meant:
        stating = [other for other in of_kind if name in other.fields]
        # A field that no source states may be derived, or a worker's.
        if not stating or not all(other.place or other.address for other in stating):
            return
    for name, field in fields.items():
        is_given = field.derive or isinstance(field, MatchedField) or any(name in other.fields for other in of_kind)
        if field.refers and not is_given:
            column = given.column if isinstance(given.column, str) else "COLUMN"
            raise InputError(
                f"`{by}` here looks for another {project.name_of(source.kind)}, and there is none to meet.",
                f"To find each one's {project.name_of(field.refers)}, give the source a `key`, and write "
                f'`{name} = {{ {by} = "{column}" }}` among its fields instead.',
            )
