"""From settings to definitions. Versions are measured here, and every table and file that a rule reads is stored."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from msgspec.structs import asdict, replace

from muniment.model.canonical import version_of
from muniment.model.captures import Guards
from muniment.model.citations import finding_column
from muniment.model.names import BOX, PLACEHOLDER, Attribute
from muniment.model.rules import (
    ENGINE,
    MATCHED,
    MATCHING,
    NUMERIC,
    SELECTION,
    Input,
    MatchRule,
    RuleDefinition,
    Term,
    Type,
    Via,
)
from muniment.model.state import FieldDefinition, Mapping, SourceDefinition
from muniment.project import settings as s
from muniment.project.load import within
from muniment.rules import dates, expressions, numbers, types, units
from muniment.rules.aggregated_fields import AggregatedFields
from muniment.rules.arithmetic import Node
from muniment.rules.derived import DerivedRules
from muniment.rules.draft import RuleDraft, attribute_of
from muniment.rules.identity import with_identity
from muniment.rules.kinds.base import rule_kind
from muniment.store.blobs import Blobs
from muniment.support.errors import InputError, suggest


class Definer:
    """Defines one project's fields and sources. Errors name their place in the project file."""

    def __init__(self, project: s.ProjectSettings, folder: Path, blobs: Blobs, earlier: Iterable[Mapping]) -> None:
        self._project = project
        self._folder = folder
        self._blobs = blobs
        # Loading pint takes longer than a build with nothing to do, and a factor once measured does not change.
        self._factors = {version_of(replace(item.rule, factor=None)): item.rule.factor for item in earlier}
        self._derived = DerivedRules(project, _rule_for, self._with_factor).by_kind
        self._fields = project.fields_by_kind

    def fields(self, kind: str, sources: Iterable[SourceDefinition]) -> tuple[FieldDefinition, ...]:
        """The definitions of a kind's fields. Raises InputError for a derived one whose inputs no one source states."""
        stated = {field for source in sources if source.kind == kind for field in source.fields}
        for name, mapping in self._derived[kind].items():
            inputs = [item.field for item in mapping.rule.inputs]
            if (via := mapping.rule.via) and self._rests_on_others(via.kind, via.to):
                with within(s.place_of_field(kind, name)):
                    problem = f"it is matched to {via.to}, which is taken from other entities."
                    raise InputError(problem, "Match by one that is stated.")
            if mapping.rule.kind == "derive" and name not in stated and stated.issuperset(inputs):
                with within(s.place_of_field(kind, name)):
                    raise InputError(
                        f"no one source states all of {', '.join(inputs)}.",
                        "To mix preferred values from different records, set `across = true`.",
                    )
        fields = {name: self._field(kind, name) for name in self._fields[kind]}
        for name, field in fields.items():
            if field.goes_with and (field.across or fields[field.goes_with].across):
                with within(s.place_of_field(kind, name)):
                    problem = "`with` joins two fields of one record, and a value from another entity has no record."
                    raise InputError(problem, "Remove `with`.")
        _refuse_circle_of_partners(list(fields.values()))
        return tuple(fields.values())

    def _field(self, kind: str, name: str) -> FieldDefinition:
        field, derived = self._fields[kind][name], self._derived[kind].get(name)
        across = derived_with = None
        if derived and derived.rule.kind == "across":
            across = derived
        elif derived and not (field.prefer or field.goes_with):
            derived_with = _in_order_of_use(derived.rule)[0].field
        return FieldDefinition(
            name,
            field.type,
            unit=field.unit,
            places=field.places,
            required=field.required,
            prefer=field.prefer if isinstance(field.prefer, str) else tuple(field.prefer),  # type: ignore[arg-type]
            across=across,
            check=field.check,
            goes_with=field.goes_with,
            derived_with=derived_with,
            personal=field.personal,
            refers=field.refers,
        )

    def source(self, name: str) -> SourceDefinition:
        """A source's definition, with the derived fields whose inputs it states. Stores what its rules read."""
        source = self._project.sources[name]
        mappings = {}
        for field, given in source.fields.items():
            with within(f"sources.{name}.fields.{field}"):
                if self._is_across(source.kind, field):
                    raise InputError(
                        "this field is derived from other entities, so no source states it.", "Map another field."
                    )
                mappings[field] = self._mapping(field, given, source)
        for field, mapping in self._derived[source.kind].items():
            if mapping.rule.kind == "derive" and all(item.field in mappings for item in mapping.rule.inputs):
                mappings.setdefault(field, mapping)
        marked = {name for name, field in self._fields[source.kind].items() if field.personal}
        personal = marked.intersection(mappings)
        with within(f"sources.{name}"):
            match = _match_rule(source)
            if via := source.place or source.address:
                mappings[MATCHED] = self._mapping(MATCHED, via, source)
                match = replace(match, via=self._via(source, via, mappings[MATCHED].version))
                if match.via and match.via.to in marked:
                    personal.add(MATCHED)
            match = with_identity(match, source, mappings, personal)
        return SourceDefinition(
            name=name,
            jurisdiction=source.jurisdiction,
            mode=source.mode,
            match=match,
            match_version=version_of(match),
            attributes=_attributes(source, match, mappings.values()),
            mappings=tuple(mappings.values()),
            options=source.options,
            link=source.link,
            licence=source.licence,
            guards=Guards(**asdict(source.guards)),
            origin=source.origin,
            combine=source.combine,
            selection=SELECTION,
            expect=source.expect,
            public=source.public,
            personal=tuple(sorted(personal)),
            kind=source.kind,
            aggregated=self._aggregated.among(source.kind, mappings),
        )

    @cached_property
    def _aggregated(self) -> AggregatedFields:
        matched_to = []
        for name, source in self._project.sources.items():
            if via := source.place or source.address:
                with within(f"sources.{name}"):
                    to = self._via(source, via, "").to
                matched_to += [((source.kind, field), to) for field in source.fields]
        return AggregatedFields(self._derived, matched_to)

    def _is_across(self, kind: str, field: str) -> bool:
        return field in self._derived[kind] and self._derived[kind][field].rule.kind == "across"

    def _rests_on_others(self, kind: str, field: str) -> bool:
        if field not in self._derived[kind]:
            return False
        rule = self._derived[kind][field].rule
        return rule.joins or any(self._rests_on_others(kind, item.field) for item in rule.inputs)

    def _via(self, source: s.SourceSettings, given: s.ViaSettings, version: str) -> Via:
        field_type = "geometry" if source.place else "text"
        fitting = [name for name, field in self._fields[source.kind].items() if field.type == field_type]
        if given.to:
            to = given.to
        elif source.place and len(fitting) == 1:
            to = fitting[0]
        else:
            to = "address"
        if to not in fitting:
            held = "shape" if source.place else "address"
            problem = f"`to` must name the {field_type} field that holds each entity's {held}."
            raise InputError(problem, suggest(to, fitting))
        if self._rests_on_others(source.kind, to):
            raise InputError(f"`to` names {to}, which is taken from other entities.", "Match by one that is stated.")
        if source.place:
            return Via("place", to, version, min_overlap=given.min_overlap, matching=MATCHING)
        return Via("address", to, version, unit_matches_building=given.unit_matches_building, matching=MATCHING)

    def _mapping(self, name: str, given: s.MappingSettings, source: s.SourceSettings) -> Mapping:
        rule = self._plain_rule(name, given, source)
        draft = RuleDraft(rule=rule, given=given, source=source, folder=self._folder, blobs=self._blobs)
        if rule.type in types.DATED:
            draft.date_format = rule.format
        # The columns that make the value come first among a rule's attributes, then its unit's, then any others.
        kinds = [(rule_kind(key), setting) for key, setting in given.kinds.items()]
        for kind, setting in kinds:
            if kind.reads_columns:
                kind.define(setting, draft)
        if isinstance(given.unit, s.UnitSettings):
            draft.change(unit_attribute=draft.add_attribute(given.unit.column))
            draft.fractional = True
        else:
            draft.change(source_unit=given.unit)
        for kind, setting in kinds:
            if not kind.reads_columns:
                kind.define(setting, draft)
        if given.crs:
            draft.require_shapes()
        _check_pivot(given.pivot_year, draft.date_format)

        rule = self._with_factor(draft.rule, exchanged=draft.exchanged)
        # A measured or converted amount is hardly ever whole, so an integer field would quarantine all of them.
        fractional = draft.fractional or "/" in (rule.factor or "")
        if rule.type == "integer" and rule.places is None and fractional:
            rule = replace(rule, places=0)
        return Mapping(rule, version_of(rule), draft.names, given.notes)

    def _plain_rule(self, name: str, given: s.MappingSettings, source: s.SourceSettings) -> RuleDefinition:
        """The rule before its unit and its kinds."""
        if name == MATCHED:
            rule = RuleDefinition(ENGINE, "from", name, "geometry" if source.place else "text")
        else:
            rule = _rule_for(name, self._fields[source.kind][name])
        if given.format:
            _check_format(given.format, rule.type)
        nulls = given.null if isinstance(given.null, list) else [given.null]
        return replace(
            rule,
            attributes=(attribute_of(given.column),) if given.column else (),
            null=tuple(sorted({str(text).strip() for text in nulls})),
            format=given.format,
            crs=given.crs,
            pivot_year=given.pivot_year,
        )

    def _with_factor(self, rule: RuleDefinition, *, exchanged: bool = False) -> RuleDefinition:
        unmeasured = version_of(rule)
        if unmeasured not in self._factors:
            factor = self._factor(rule, exchanged=exchanged)
            self._factors[unmeasured] = None if factor == 1 else str(factor)
        rule = replace(rule, factor=self._factors[unmeasured])
        # A mean, a median or a converted amount is seldom whole, so an integer field would quarantine most of them.
        averages = rule.over and rule.over.function in ("mean", "quantile")
        if rule.joins and rule.type == "integer" and rule.places is None and (averages or "/" in (rule.factor or "")):
            return replace(rule, places=0)
        return rule

    def _factor(self, rule: RuleDefinition, *, exchanged: bool) -> Fraction:
        """What brings the rule's amounts into its field's unit. Raises InputError if nothing can."""
        if rule.via:
            return Fraction(1)
        if over := rule.over:
            counts = over.function in ("count", "distinct")
            unit = next((item.unit for item in over.inputs if item.field == over.of and not counts), None)
            return units.derived_factor(Node("column"), [unit], rule.unit)
        if rule.derived:
            tree = expressions.parse(str(rule.expression)).tree
            return units.derived_factor(tree, [item.unit for item in _in_order_of_use(rule)], rule.unit)
        if not rule.unit:
            return Fraction(1)
        factor = units.factor(rule.source_unit or rule.unit, rule.unit, exchanged=exchanged)
        # With an exchange that only checked the units: the factor is found with each record's rate.
        if exchanged:
            return Fraction(1)
        return factor


def _rule_for(name: str, field: s.FieldSettings) -> RuleDefinition:
    """What every rule for a field has in common."""
    if field.check:
        check = expressions.parse(field.check)
        if [used.lower() for used in check.names] != ["value"]:
            raise InputError(
                f"`{field.check}` must speak of `value`, and of nothing else.", 'Write it like "value > 0".'
            )
        expressions.require_condition(check, [field.type])
    rule = RuleDefinition(ENGINE, "from", name, field.type, unit=field.unit, places=field.places, check=field.check)
    return replace(rule, is_id=bool(field.refers))


def _in_order_of_use(rule: RuleDefinition) -> list[Input]:
    """What a derived rule's expression reads, as it first names each."""
    known = {item.field.lower(): item for item in rule.operands}
    return [known[used.lower()] for used in expressions.parse(str(rule.expression)).names]


def _refuse_circle_of_partners(fields: Sequence[FieldDefinition]) -> None:
    try:
        TopologicalSorter({field.name: [field.partner] for field in fields if field.partner}).prepare()
    except CycleError as error:
        with within("fields"):
            raise InputError(
                f"{' → '.join(error.args[1])} go with each other.",
                "Remove a `with`. A derived field goes with the first field that it names, unless it has `prefer`.",
            ) from None


def _check_pivot(pivot_year: int | None, date_format: str | None) -> None:
    if pivot_year and not (date_format and dates.has_short_year(dates.pattern_of(date_format))):
        raise InputError("`pivot_year` is for two-digit years.", 'Give a `format` such as "%m/%d/%y", or remove it.')


def _check_format(written: str, field_type: Type) -> None:
    if not types.has_convention(field_type):
        raise InputError(f"a {field_type} has no `format`.", "Remove it, or change the field's type.")
    if field_type in NUMERIC:
        numbers.convention_of(written)
    else:
        dates.pattern_of(written)


def _term(given: str | list[str] | s.TermSettings | None) -> Term | None:
    if not given or (isinstance(given, s.KeySettings) and given.repeats):
        return None
    if not isinstance(given, s.TermSettings):
        return Term(tuple((name,) for name in attribute_of(given)))  # here a list is several columns
    if given.sql:
        return expressions.term_of(given.sql)
    return Term((attribute_of(given.column or ""),))


def _match_rule(source: s.SourceSettings) -> MatchRule:
    where = None
    if source.where:
        where = expressions.term_of(source.where)
        expressions.require_condition(expressions.parse(str(where.expression)), ["text"] * len(where.attributes))
    dated = source.effective if isinstance(source.effective, s.DateSettings) else s.DateSettings()
    if dated.format:
        dates.pattern_of(dated.format)
    _check_pivot(dated.pivot_year, dated.format)
    return MatchRule(
        engine=ENGINE,
        where=where,
        key=_term(source.key),
        entity=_term(source.entity),
        effective=_term(source.effective),
        effective_format=dated.format,
        confidence=_term(source.confidence),
        pivot_year=dated.pivot_year,
    )


def _attributes(source: s.SourceSettings, match: MatchRule, mappings: Iterable[Mapping]) -> tuple[Attribute, ...]:
    """The columns whose raw text is kept with each record."""
    kept = {attribute for mapping in mappings for attribute in mapping.rule.attributes}
    kept.update((column,) for column in PLACEHOLDER.findall(source.link or "") if column not in ("key", "entity"))
    kept.update(match.content)  # the next release is compared with them
    if source.arcgis or source.socrata:
        kept.update(match.identifying)
    if source.pattern:
        kept.add((BOX,))
    kept.update((finding_column(field),) for field, given in source.fields.items() if "cite" in given.kinds)
    return tuple(sorted(kept))
