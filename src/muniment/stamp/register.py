"""A stamped source's definition: from a worker's field map, and merged with what the store already has."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, get_args

import msgspec
from msgspec.structs import asdict, replace

from muniment.model import stamps, state
from muniment.model.attempts import interval_of
from muniment.model.canonical import version_of
from muniment.model.captures import Guards
from muniment.model.names import MAIN, PLACEHOLDER
from muniment.model.rules import SELECTION, STAMP_ENGINE, MatchRule, RuleDefinition, Term, Type
from muniment.project import load, settings
from muniment.project.entity_kinds import check_kind_name
from muniment.project.urls import check_url
from muniment.stamp.terms import Field
from muniment.support.errors import InputError, MunimentError, suggest

FieldMap = Mapping[str, str | Sequence[str] | Field]


class Registered(NamedTuple):
    """How a worker describes its source."""

    name: str
    jurisdiction: str = ""
    fields: Mapping[str, Field] = {}
    """Each with its type, and its attributes as a tuple."""
    link: str | None = None
    licence: str | None = None
    combine: bool = False
    expect: str | None = None
    kind: str = MAIN
    guards: Guards = Guards()


def stored_kind(given: str, whole: state.State, *, declared: bool) -> str:
    """What the store calls a worker's kind. Where a project file has `declared` the kinds, it cannot add one."""
    if given in (MAIN, whole.kind):
        return MAIN
    if given in whole.kinds:
        return given
    if declared:
        advice = f"{suggest(given, [whole.kind, *whole.kinds])} Declare a new one in {load.FILE}, and build."
        raise InputError(f'The store has no kind "{given}".', advice)
    try:
        check_kind_name(given, settings.ProjectSettings(kind=whole.kind), is_main=False)
    except InputError as error:
        raise error.at(f'The kind "{given}"') from None
    return given


def register(
    name: str,
    before: state.Source | None,
    known: Mapping[str, state.FieldDefinition],
    *,
    jurisdiction: str | None,
    fields: FieldMap | None,
    link: str | None,
    licence: str | None,
    combine: bool | None,
    expect: str | None,
    kind: str,
    guards: Mapping[str, float] | None,
) -> Registered:
    """Check a worker's description of a source, and fill in what it leaves out from the store's."""
    try:
        if not load.SOURCE_NAME.fullmatch(name):
            raise InputError("a source's name is letters, digits, _ and -.", "Rename it.")
        if not (before or (jurisdiction and fields)):
            raise InputError("it is not registered yet.", "Give its `jurisdiction` and `fields` this once.")
        old = _as_stored(before.definition) if before else Registered(name)
        lines = {field: _line(field, given, known, old) for field, given in (fields or {}).items()}
        found = Registered(
            name=name,
            jurisdiction=jurisdiction or old.jurisdiction,
            fields={**old.fields, **lines},
            link=link or old.link,
            licence=licence or old.licence,
            combine=old.combine if combine is None else combine,
            expect=expect or old.expect,
            kind=kind,
            guards=_guards(guards or {}, old.guards),
        )
        if expect:
            interval_of(expect)  # raises if it is not one
        load.check_jurisdiction(found.jurisdiction)
        if link:
            check_url(link)
            if set(PLACEHOLDER.findall(link)) - {"key", "entity"}:
                raise InputError("its `link` can hold only {key} and {entity}.", "Give the record a `key`.")
    except MunimentError as error:
        raise error.at(f"The source {name}") from None
    fields_with(found, before, known.values())  # raises if it does not fit the store
    return found


def _as_stored(definition: state.SourceDefinition) -> Registered:
    fields = {}
    for field, mapping in definition.fields.items():
        rule = mapping.rule
        attributes = tuple(cell[0] for cell in rule.attributes if not stamps.is_own(cell))
        fields[field] = Field(attributes, rule.type, rule.unit, mapping.notes, mapping.personal)
    return Registered(
        name=definition.name,
        jurisdiction=definition.jurisdiction,
        fields=fields,
        link=definition.link,
        licence=definition.licence,
        combine=definition.combine,
        expect=definition.expect,
        kind=definition.kind,
        guards=definition.guards,
    )


def _guards(given: Mapping[str, float], old: Guards) -> Guards:
    try:
        checked = msgspec.convert(asdict(old) | dict(given), settings.GuardSettings)
    except msgspec.ValidationError as error:
        raise InputError(f"its `guards` are wrong: {error}.", 'Write them like {"vanished": 0.3}.') from None
    return Guards(**asdict(checked))


def _line(
    name: str, given: str | Sequence[str] | Field, known: Mapping[str, state.FieldDefinition], old: Registered
) -> Field:
    """One line of a field map, checked, and with what it leaves out filled in."""
    line = given if isinstance(given, Field) else Field(given)
    names = (line.attribute,) if isinstance(line.attribute, str) else tuple(line.attribute or ())
    if not all(isinstance(attribute, str) and attribute.strip() for attribute in names):
        raise InputError(f"the attributes of {name} are not names.", 'Write it like "zoning": "ZONE".')
    if line.type not in (None, *get_args(Type)):
        raise InputError(f'{name} has the unknown type "{line.type}".', suggest(str(line.type), get_args(Type)))
    field = known.get(name) or state.FieldDefinition(name, "text", None)
    personal = line.personal
    if personal is None:
        personal = name in old.fields and old.fields[name].personal
    return Field(names, line.type or field.type, line.unit or field.unit, line.notes, bool(personal))


def fields_with(
    source: Registered, before: state.Source | None, known: Iterable[state.FieldDefinition]
) -> tuple[state.FieldDefinition, ...]:
    """Return its kind's fields and the source's new ones. Raises InputError if the source does not fit the store."""
    place = f"The source {source.name}"
    fields = {field.name: field for field in known}
    if before and not before.definition.stamped:
        raise InputError(f"{place} is built from {load.FILE}.", "Give the worker's source another name.")
    if before and before.withdrawn:
        raise InputError(f"{place} was withdrawn.", "Revert that decision, or use another name.")
    if before and before.definition.jurisdiction != source.jurisdiction:
        raise InputError(f"{place} is of {before.definition.jurisdiction}.", "Register one for each jurisdiction.")
    if before and before.definition.kind != source.kind:
        raise InputError(f"{place} is of another kind.", "Leave out `kind`, or register one for each kind.")
    for name, line in source.fields.items():
        assert line.type
        field = fields.setdefault(name, state.FieldDefinition(name, line.type, line.unit))
        if (field.type, field.unit, field.across) != (line.type, line.unit, None):
            problem = f"{place}: in this store, {name} is {_kind_in_words(field)}."
            raise InputError(problem, "Stamp it as that, or under another name.")
        if line.personal:
            fields[name] = replace(field, personal=True)
    project = settings.ProjectSettings(
        fields={name: settings.FieldSettings(type=f.type, unit=f.unit) for name, f in fields.items()}
    )
    for name in source.fields:
        try:
            load.check_field(name, project.fields[name], project)
        except MunimentError as error:
            raise error.at(f"{place}, field {name}") from None
    return tuple(fields.values())


def _kind_in_words(field: state.FieldDefinition) -> str:
    if field.across:
        return "derived across records"
    if field.unit:
        return f"a {field.type} in {field.unit}"
    return f"a {field.type}"


def definition_of(
    source: Registered,
    old: state.SourceDefinition | None,
    steps: Iterable[state.Mapping],
    fields: Iterable[state.FieldDefinition],
    *,
    keyed: bool,
    dated: bool,
) -> state.SourceDefinition:
    """The source's definition after this run. It only ever grows, so that every earlier declaration keeps its cells."""
    mappings: dict[str, state.Mapping] = {}
    match = MatchRule(STAMP_ENGINE, key=Term((("(key)",),)))
    if old:
        mappings = dict(old.fields)
        match = old.match
        steps = (*old.steps, *steps)
    for field, line in source.fields.items():
        mappings[field] = _mapping(field, line, mappings.get(field))
    if keyed:
        match = replace(match, entity=Term((("(entity)",),)))
    if dated:
        match = replace(match, effective=Term((("(effective)",),)))
    cells = [cell for mapping in mappings.values() for cell in mapping.rule.attributes]
    cites = {step.version: step.cites for step in old.steps} if old else {}
    distinct_steps = {step.version: replace(step, cites=cites.get(step.version, ())) for step in steps}
    return state.SourceDefinition(
        name=source.name,
        jurisdiction=source.jurisdiction,
        mode="snapshot",
        match=match,
        match_version=version_of(match),
        attributes=(stamps.INTERIM, stamps.PLACE, *cells),
        mappings=tuple(mappings.values()),
        link=source.link,
        licence=source.licence,
        guards=source.guards,
        stamped=True,
        steps=tuple(distinct_steps.values()),
        combine=source.combine,
        selection=SELECTION,
        expect=source.expect,
        personal=tuple(sorted(field.name for field in fields if field.personal and field.name in mappings)),
        kind=source.kind,
    )


def _mapping(field: str, line: Field, old: state.Mapping | None) -> state.Mapping:
    """A field's cells are its value, its step, and as many raw cells as it has ever had."""
    assert line.type
    cells = [stamps.value_cell(field), stamps.step_cell(field)]
    names: list[str | None] = list(line.attribute)
    if old:
        dropped = len(old.rule.attributes) - len(cells) - len(names)
        names += [None] * dropped
    cells += [stamps.raw_cell(field, index, name) for index, name in enumerate(names)]
    rule = RuleDefinition(STAMP_ENGINE, "stamp", field, line.type, attributes=tuple(cells), unit=line.unit)
    return state.Mapping(rule, version_of(rule), notes=line.notes, personal=bool(line.personal))
