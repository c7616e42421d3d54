"""From settings to definitions. Versions are measured here, and every table and file that a rule reads is stored."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from msgspec.structs import asdict, replace

from muniment.model.canonical import version_of
from muniment.model.captures import Guards
from muniment.model.layout import ReadOptions
from muniment.model.names import BOX, LABEL, PLACEHOLDER, Attribute
from muniment.model.rules import (
    ENGINE,
    MATCHED,
    MATCHING,
    NUMERIC,
    SELECTION,
    Geocode,
    Input,
    Lookup,
    MatchRule,
    Rates,
    RuleDefinition,
    Term,
    Type,
    Via,
)
from muniment.model.state import FieldDefinition, Mapping, SourceDefinition
from muniment.project import settings as s
from muniment.project.load import within
from muniment.rules import dates, expressions, lookup, numbers, python_code, rates, types, units
from muniment.store.blobs import Blobs
from muniment.support.errors import InputError, suggest
from muniment.support.work import scratch


class Definer:
    def __init__(self, project: s.ProjectSettings, folder: Path, blobs: Blobs, earlier: Iterable[Mapping]) -> None:
        self._project, self._folder, self._blobs = project, folder, blobs
        # Loading pint takes longer than a build with nothing to do, and a factor once measured does not change.
        self._factors = {version_of(replace(item.rule, factor=None)): item.rule.factor for item in earlier}
        self._derived = self._derived_rules()

    def fields(self, sources: Iterable[SourceDefinition]) -> tuple[FieldDefinition, ...]:
        stated = {field for source in sources for field in source.fields}
        for name, mapping in self._derived.items():
            inputs = [item.field for item in mapping.rule.inputs]
            if mapping.rule.kind == "derive" and name not in stated and stated.issuperset(inputs):
                with within(f"fields.{name}"):
                    raise InputError(
                        f"no one source states all of {', '.join(inputs)}.",
                        "To mix preferred values from different records, set `across = true`.",
                    )
        fields = tuple(self._field(name, field) for name, field in self._project.fields.items())
        _refuse_circle_of_partners(fields)
        return fields

    def _field(self, name: str, field: s.FieldSettings) -> FieldDefinition:
        derived_with = None
        if field.derive and not (field.across or field.prefer or field.goes_with):
            derived_with = self._inputs(expressions.parse(field.derive.strip()))[0].field
        return FieldDefinition(
            name,
            field.type,
            unit=field.unit,
            places=field.places,
            required=field.required,
            prefer=field.prefer if isinstance(field.prefer, str) else tuple(field.prefer),  # type: ignore[arg-type]
            across=self._derived[name] if field.across else None,
            check=field.check,
            goes_with=field.goes_with,
            derived_with=derived_with,
        )

    def source(self, name: str) -> SourceDefinition:
        source = self._project.sources[name]
        mappings = {}
        for field, given in source.fields.items():
            with within(f"sources.{name}.fields.{field}"):
                mappings[field] = self._mapping(field, given, source)
        for field, mapping in self._derived.items():
            if mapping.rule.kind == "derive" and all(item.field in mappings for item in mapping.rule.inputs):
                mappings.setdefault(field, mapping)
        with within(f"sources.{name}"):
            match = _match_rule(source)
            if via := source.place or source.address:
                mappings[MATCHED] = self._mapping(MATCHED, via, source)
                match = replace(match, via=self._via(source, via, mappings[MATCHED].version))
        linked = [(column,) for column in PLACEHOLDER.findall(source.link or "") if column not in ("key", "entity")]
        attributes = {*linked, *(attribute for mapping in mappings.values() for attribute in mapping.rule.attributes)}
        attributes.update(
            match.identifying if source.arcgis or source.socrata else (), [(BOX,)] if source.pattern else ()
        )
        return SourceDefinition(
            name,
            source.jurisdiction,
            source.mode,
            match,
            version_of(match),
            tuple(sorted(attributes)),
            tuple(mappings.values()),
            source.options,
            source.link,
            source.licence,
            Guards(**asdict(source.guards)),
            source.origin,
            combine=source.combine,
            selection=SELECTION,
            expect=source.expect,
        )

    def _via(self, source: s.SourceSettings, given: s.ViaSettings, version: str) -> Via:
        kind = "geometry" if source.place else "text"
        fitting = [name for name, field in self._project.fields.items() if field.type == kind]
        to = given.to or (fitting[0] if source.place and len(fitting) == 1 else "address")
        if to not in fitting:
            problem = (
                f"`to` must name the {kind} field that holds each entity's {'shape' if source.place else 'address'}."
            )
            raise InputError(problem, suggest(to, fitting))
        if source.place:
            return Via("place", to, version, min_overlap=given.min_overlap, matching=MATCHING)
        return Via("address", to, version, unit_matches_building=given.unit_matches_building, matching=MATCHING)

    def _rule(self, name: str) -> RuleDefinition:
        field = self._project.fields[name]
        if field.check:
            check = expressions.parse(field.check)
            if [used.lower() for used in check.names] != ["value"]:
                raise InputError(
                    f"`{field.check}` must speak of `value`, and of nothing else.", 'Write it like "value > 0".'
                )
            _require_condition(check, [field.type])
        return RuleDefinition(ENGINE, "from", name, field.type, unit=field.unit, places=field.places, check=field.check)

    def _mapping(self, name: str, given: s.MappingSettings, source: s.SourceSettings) -> Mapping:
        nulls = given.null if isinstance(given.null, list) else [given.null]
        base = (
            RuleDefinition(ENGINE, "from", name, "geometry" if source.place else "text")
            if name == MATCHED
            else self._rule(name)
        )
        rule = replace(base, null=tuple(sorted({str(text).strip() for text in nulls})), format=given.format)
        names: dict[str, str] = {}
        if given.format:
            if not types.has_convention(rule.type):
                raise InputError(f"a {rule.type} has no `format`.", "Remove it, or change the field's type.")
            (numbers.convention_of if rule.type in NUMERIC else dates.pattern_of)(given.format)
        if given.python:
            code, attributes = python_code.measure(given.python, self._folder, self._blobs)
            rule = replace(rule, kind="python", code=code, attributes=attributes)
            names = {address: file for file, address in code.files.items()}
        elif given.sql:
            term = _expression(given.sql)
            rule = replace(rule, kind="sql", expression=term.expression, attributes=term.attributes)
        else:
            column = _attribute(given.column or "")
            labels = [tuple(spelling + LABEL for spelling in column)] * given.domain
            rule = replace(rule, attributes=(*labels, column), domain=given.domain)
        rule = _with_shapes(rule, given)
        if table := given.lookup:
            options = ReadOptions(encoding=table.encoding, sheet=table.sheet, quote=table.quote)
            stored = self._table(table.table, options, [(table.match,), (table.take,)], names)
            found = Lookup(
                *stored, table.match, table.take, encoding=table.encoding, sheet=table.sheet, quote=table.quote
            )
            rule = replace(rule, lookup=found)
        if isinstance(given.unit, s.UnitSettings):
            attributes = (*rule.attributes, _attribute(given.unit.column))
            rule = replace(rule, attributes=attributes, unit_attribute=len(rule.attributes))
        else:
            rule = replace(rule, source_unit="m^2" if given.measure else given.unit)
        rule = self._with_rates(replace(rule, pivot_year=given.pivot_year), given, source, names)
        date_format = rule.format if rule.type in types.DATED else None
        _check_pivot(given.pivot_year, rule.rates.format if rule.rates else date_format)
        return self._measured(rule, names, given.notes)

    def _with_rates(
        self, rule: RuleDefinition, given: s.MappingSettings, source: s.SourceSettings, names: dict[str, str]
    ) -> RuleDefinition:
        if not given.rates:
            return rule
        if not (given.unit and units.currency_of(rule.unit or "")):
            advice = 'Give the field a `unit` such as "USD", and this rule the `unit` that the source uses.'
            raise InputError("`rates` converts from one currency to another.", advice)
        on, format_, effective = given.rates.on, given.rates.format, source.effective
        if not on and effective:
            on, format_ = (effective, None) if isinstance(effective, str) else (effective.column, effective.format)
            if isinstance(effective, s.DateSettings):
                rule = replace(rule, pivot_year=rule.pivot_year or effective.pivot_year)
        if not on and (effective or not source.releases):
            advice = 'Name a column of dates with `on = "COLUMN"`, or give the source dated `releases`.'
            raise InputError("nothing says on which date to convert.", advice)
        if format_ and on:
            dates.pattern_of(format_)
        stored = self._table(given.rates.table, ReadOptions(), rates.COLUMNS, names)
        found = Rates(*stored, given.rates.max_age_days, *((len(rule.attributes), format_) if on else (None, None)))
        return replace(rule, rates=found, attributes=(*rule.attributes, _attribute(on)) if on else rule.attributes)

    def _table(
        self, name: str, options: ReadOptions, columns: Sequence[Attribute], names: dict[str, str]
    ) -> tuple[str, str]:
        """Store a table, and give its address and its reader."""
        path = s.resolve(self._folder, name)
        if not path.is_file():
            raise InputError(f"there is no table {name}.", f"Paths start at {self._folder}.")
        address = self._blobs.put(path.read_bytes())
        names[address] = name
        with scratch() as folder:
            return address, lookup.open_table(path, name, options, columns, folder).reader

    def _derived_rules(self) -> dict[str, Mapping]:
        """Each after those that it reads."""
        rules = {}
        for name, field in self._project.fields.items():
            if field.derive:
                with within(f"fields.{name}"):
                    rules[name] = self._measured(self._derivation(name, field.derive.strip(), field.across))
        graph = {name: [item.field for item in mapping.rule.inputs] for name, mapping in rules.items()}
        try:
            return {name: rules[name] for name in TopologicalSorter(graph).static_order() if name in rules}
        except CycleError as error:
            with within("fields"):
                raise InputError(
                    f"{' → '.join(error.args[1])} are derived from each other.", "Break the circle."
                ) from None

    def _derivation(self, name: str, text: str, across: bool) -> RuleDefinition:
        expression = expressions.parse(text)
        inputs = self._inputs(expression)
        if any(item.type == "geometry" for item in inputs):
            raise InputError(f"`{text}` reads a geometry.", 'For its area, map a field with `measure = "area"`.')
        if not inputs:
            raise InputError(f"`{text}` reads no field, so it would have no evidence.", "Derive it from other fields.")
        if not across and any(self._project.fields[item.field].across for item in inputs):
            raise InputError("it reads a field that is derived across records.", "Set `across = true` here too.")
        expression.result_type([item.type for item in inputs])
        ordered = tuple(sorted(set(inputs), key=lambda item: item.field))
        return replace(self._rule(name), kind="across" if across else "derive", expression=text, inputs=ordered)

    def _inputs(self, expression: expressions.Expression) -> list[Input]:
        known = {name.lower(): Input(name, field.type, field.unit) for name, field in self._project.fields.items()}
        for used in expression.names:
            if used.lower() not in known:
                raise InputError(
                    f'`{expression.text}` reads "{used}", which is no field.', suggest(used, self._project.fields)
                )
        return [known[used.lower()] for used in expression.names]

    def _measured(self, rule: RuleDefinition, names: dict[str, str] | None = None, notes: str | None = None) -> Mapping:
        unmeasured = version_of(rule)
        if unmeasured not in self._factors:
            factor = Fraction(1)
            if rule.derived:
                expression = expressions.parse(str(rule.expression))
                factor = units.derived_factor(
                    expression.tree, [item.unit for item in self._inputs(expression)], rule.unit
                )
            elif rule.unit:
                # With `rates` this only checks the units: the factor is found with each record's rate.
                factor = units.factor(rule.source_unit or rule.unit, rule.unit, exchanged=bool(rule.rates))
                factor = Fraction(1) if rule.rates else factor
            self._factors[unmeasured] = None if factor == 1 else str(factor)
        rule = replace(rule, factor=self._factors[unmeasured])
        # A measured or converted amount is hardly ever whole, so an integer field would quarantine all of them.
        converted = rule.measure or rule.rates or rule.unit_attribute is not None or "/" in (rule.factor or "")
        if rule.type == "integer" and rule.places is None and converted and not rule.derived:
            rule = replace(rule, places=0)
        return Mapping(rule, version_of(rule), names or {}, notes)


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


def _with_shapes(rule: RuleDefinition, given: s.MappingSettings) -> RuleDefinition:
    if given.measure and (not rule.unit or given.unit or given.geocode):
        raise InputError(
            "`measure` gives an area in the field's own `unit`.", "Give the field one, and this rule none."
        )
    if (given.geocode and rule.type != "geometry") or (given.crs and rule.type != "geometry" and not given.measure):
        raise InputError("`crs` and `geocode` are for shapes.", 'Give the field `type = "geometry"`, or remove them.')
    service = Geocode(given.geocode.url, given.geocode.x, given.geocode.y) if given.geocode else None
    return replace(rule, crs=given.crs, measure=given.measure, geocode=service)


def _attribute(names: str | list[str]) -> Attribute:
    return (names,) if isinstance(names, str) else tuple(names)


def _expression(text: str) -> Term:
    expression = expressions.parse(text.strip())
    expression.result_type(["text"] * len(expression.names))
    return Term(tuple((name,) for name in expression.names), expression.text)


def _require_condition(expression: expressions.Expression, kinds: list[Type]) -> None:
    if expression.result_type(kinds) != "BOOLEAN":
        raise InputError(f"`{expression.text}` is not a condition.", "It must be true or false, as a comparison is.")


def _term(given: str | list[str] | s.TermSettings | None) -> Term | None:
    if isinstance(given, s.TermSettings):
        return _expression(given.sql) if given.sql else Term((_attribute(given.column or ""),))
    return None if not given else Term(tuple((name,) for name in _attribute(given)))


def _match_rule(source: s.SourceSettings) -> MatchRule:
    where = _expression(source.where) if source.where else None
    if where:
        _require_condition(expressions.parse(str(where.expression)), ["text"] * len(where.attributes))
    dated = source.effective if isinstance(source.effective, s.DateSettings) else s.DateSettings()
    if dated.format:
        dates.pattern_of(dated.format)
    _check_pivot(dated.pivot_year, dated.format)
    key, entity, effective, confidence = map(_term, (source.key, source.entity, source.effective, source.confidence))
    return MatchRule(ENGINE, where, key, entity, effective, dated.format, confidence, pivot_year=dated.pivot_year)
