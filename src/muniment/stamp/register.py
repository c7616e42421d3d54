"""A stamped source's definition: from a worker's field map, and merged with what the store already has."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, get_args

from msgspec.structs import replace

from muniment.model import stamps, state
from muniment.model.attempts import interval_of
from muniment.model.canonical import version_of
from muniment.model.names import PLACEHOLDER
from muniment.model.rules import SELECTION, STAMP_ENGINE, MatchRule, RuleDefinition, Term, Type
from muniment.project import load, settings
from muniment.project.urls import check_url
from muniment.stamp.terms import Field
from muniment.support.errors import InputError, MunimentError, suggest

FieldMap = Mapping[str, str | Sequence[str] | Field]


class Registered(NamedTuple):
    name: str
    jurisdiction: str
    fields: dict[str, Field]
    """Each with its type, and its attributes as a tuple."""
    link: str | None
    licence: str | None
    combine: bool
    expect: str | None


def register(
    name: str,
    before: state.Source | None,
    known: Mapping[str, state.FieldDefinition],
    jurisdiction: str | None,
    fields: FieldMap | None,
    link: str | None,
    licence: str | None,
    combine: bool | None,
    expect: str | None,
) -> Registered:
    """What is not given stays as it was registered."""
    old = before.definition if before else None
    try:
        if not load.SOURCE_NAME.fullmatch(name):
            raise InputError("a source's name is letters, digits, _ and -.", "Rename it.")
        if not (old or (jurisdiction and fields)):
            raise InputError("it is not registered yet.", "Give its `jurisdiction` and `fields` this once.")
        lines = {field: _as_registered(mapping) for field, mapping in old.fields.items()} if old else {}
        lines |= {field: _line(field, given, known) for field, given in (fields or {}).items()}
        found = Registered(
            name,
            jurisdiction or (old.jurisdiction if old else ""),
            lines,
            link or (old.link if old else None),
            licence or (old.licence if old else None),
            bool(old and old.combine) if combine is None else combine,
            expect or (old.expect if old else None),
        )
        if expect:
            interval_of(expect)
        load.check_jurisdiction(found.jurisdiction)
        if link:
            check_url(link)
            if set(PLACEHOLDER.findall(link)) - {"key", "entity"}:
                raise InputError("its `link` can hold only {key} and {entity}.", "Give the record a `key`.")
    except MunimentError as error:
        raise error.at(f"The source {name}") from None
    fields_with(found, before, known.values())
    return found


def _as_registered(mapping: state.Mapping) -> Field:
    rule = mapping.rule
    return Field(
        tuple(cell[0] for cell in rule.attributes if not stamps.is_own(cell)), rule.type, rule.unit, mapping.notes
    )


def _line(name: str, given: str | Sequence[str] | Field, known: Mapping[str, state.FieldDefinition]) -> Field:
    line = given if isinstance(given, Field) else Field(given)
    names = (line.attribute,) if isinstance(line.attribute, str) else tuple(line.attribute or ())
    if not all(isinstance(attribute, str) and attribute.strip() for attribute in names):
        raise InputError(f"the attributes of {name} are not names.", 'Write it like "zoning": "ZONE".')
    if line.type not in (None, *get_args(Type)):
        raise InputError(f'{name} has the unknown type "{line.type}".', suggest(str(line.type), get_args(Type)))
    field = known.get(name)
    return Field(
        names, line.type or (field.type if field else "text"), line.unit or (field.unit if field else None), line.notes
    )


def fields_with(
    source: Registered, before: state.Source | None, known: Iterable[state.FieldDefinition]
) -> tuple[state.FieldDefinition, ...]:
    """The store's fields and the source's new ones, if the source fits the store."""
    place, fields = f"The source {source.name}", {field.name: field for field in known}
    if before and not before.definition.stamped:
        raise InputError(f"{place} is built from {load.FILE}.", "Give the worker's source another name.")
    if before and before.withdrawn:
        raise InputError(f"{place} was withdrawn.", "Revert that decision, or use another name.")
    if before and before.definition.jurisdiction != source.jurisdiction:
        raise InputError(f"{place} is of {before.definition.jurisdiction}.", "Register one for each jurisdiction.")
    for name, line in source.fields.items():
        assert line.type
        field = fields.setdefault(name, state.FieldDefinition(name, line.type, line.unit))
        if (field.type, field.unit, field.across) != (line.type, line.unit, None):
            kind = (
                "derived across records" if field.across else f"a {field.type}{f' in {field.unit}' * bool(field.unit)}"
            )
            raise InputError(f"{place}: in this store, {name} is {kind}.", "Stamp it as that, or under another name.")
    project = settings.ProjectSettings(
        fields={name: settings.FieldSettings(type=f.type, unit=f.unit) for name, f in fields.items()}
    )
    for name in source.fields:
        try:
            load.check_field(name, project.fields[name], project)
        except MunimentError as error:
            raise error.at(f"{place}, field {name}") from None
    return tuple(fields.values())


def definition_of(
    source: Registered, old: state.SourceDefinition | None, steps: Iterable[state.Mapping], *, keyed: bool, dated: bool
) -> state.SourceDefinition:
    """It only ever grows, so that every earlier declaration keeps its cells."""
    mappings = dict(old.fields) if old else {}
    for field, line in source.fields.items():
        assert line.type
        width = max(len(line.attribute), len(mappings[field].rule.attributes) - 2 if field in mappings else 0)
        names = [*line.attribute, *[None] * width]
        raws = (stamps.raw_cell(field, index, names[index]) for index in range(width))
        cells = (stamps.value_cell(field), stamps.step_cell(field), *raws)
        rule = RuleDefinition(STAMP_ENGINE, "stamp", field, line.type, cells, unit=line.unit)
        mappings[field] = state.Mapping(rule, version_of(rule), notes=line.notes)
    match = old.match if old else MatchRule(STAMP_ENGINE, key=Term((("(key)",),)))
    match = replace(match, entity=Term((("(entity)",),))) if keyed else match
    match = replace(match, effective=Term((("(effective)",),))) if dated else match
    known = {step.version: step for step in (*(old.steps if old else ()), *steps)}
    return state.SourceDefinition(
        source.name,
        source.jurisdiction,
        "snapshot",
        match,
        version_of(match),
        (stamps.INTERIM, stamps.PLACE, *(cell for mapping in mappings.values() for cell in mapping.rule.attributes)),
        tuple(mappings.values()),
        link=source.link,
        licence=source.licence,
        stamped=True,
        steps=tuple(known.values()),
        combine=source.combine,
        selection=SELECTION,
        expect=source.expect,
    )
