"""The rules of derived fields, for every kind at once, since a field may follow a reference or aggregate members."""

import re
from collections.abc import Callable
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from muniment.model.canonical import version_of
from muniment.model.rules import NUMERIC, Aggregate, Followed, Function, Input, RuleDefinition
from muniment.model.state import Mapping
from muniment.project.load import within
from muniment.project.matched_references import MatchedField
from muniment.project.settings import FieldSettings, ProjectSettings, place_of_field
from muniment.rules import expressions
from muniment.support.columns import texts
from muniment.support.errors import InputError, suggest

FieldId = tuple[str, str]
"""A kind, and the name of one of its fields."""

_CALL = re.compile(r"(\w+)\s*\(([^()]*)\)\s*(?:filter\s*\((?:\s*where\b)?(.*)\))?", re.IGNORECASE | re.DOTALL)
_FUNCTIONS: dict[str, Function] = {
    "count": "count",
    "sum": "sum",
    "mean": "mean",
    "avg": "mean",
    "min": "min",
    "max": "max",
    "median": "quantile",
    "quantile_cont": "quantile",
    "quantile": "quantile_disc",
    "quantile_disc": "quantile_disc",
    "arg_min": "arg_min",
    "min_by": "arg_min",
    "arg_max": "arg_max",
    "max_by": "arg_max",
}
_ORDERING = ("min", "max", "quantile_disc", "arg_min", "arg_max")
_COLLATE = re.compile(r'\s+collate\s+(?:"C"|C\b)', re.IGNORECASE)
_EXAMPLES = {"date": ["2001-02-03", "2020-11-30"], "integer": ["3", "70"], "decimal": ["3.5", "70"]}
_EXAMPLE = 'Write one call, such as "median(price) FILTER (price > 0)". For a formula, derive another field from it.'


class DerivedRules:
    """Defines them. Raises InputError, naming the field, for one that cannot be meant or is part of a circle."""

    def __init__(
        self,
        project: ProjectSettings,
        plain: Callable[[str, FieldSettings], RuleDefinition],
        measured: Callable[[RuleDefinition], RuleDefinition],
    ) -> None:
        """`plain` gives what every rule for a field has in common, and `measured` adds the factor between units."""
        self._project = project
        self._fields = project.fields_by_kind
        rules: dict[FieldId, RuleDefinition] = {}
        for kind, fields in self._fields.items():
            for name, field in fields.items():
                if field.derive:
                    with within(place_of_field(kind, name)):
                        rules[kind, name] = self._rule(kind, field, plain(name, field))
                elif isinstance(field, MatchedField):
                    located = Input(field.located, fields[field.located].type)
                    rules[kind, name] = replace(plain(name, field), kind="across", inputs=(located,), via=field.via)

        self.by_kind: dict[str, dict[str, Mapping]] = {kind: {} for kind in self._fields}
        """Each comes after those of its kind that it reads."""
        for kind, name in self._in_order(rules):
            with within(place_of_field(kind, name)):
                rule = measured(self._placed(kind, rules[kind, name]))
                self._check_reference(kind, rule)
            if rule.kind == "across":  # it takes an id as it stands
                rule = replace(rule, is_id=False)
            self.by_kind[kind][name] = Mapping(rule, version_of(rule))

    def _rule(self, kind: str, field: FieldSettings, plain: RuleDefinition) -> RuleDefinition:
        text = str(field.derive).strip()
        if field.over:
            return self._aggregate(kind, field.over, replace(plain, kind="across", expression=text))
        call = _CALL.fullmatch(text)
        if call and call[1].lower() in _FUNCTIONS and (members := self._references_to(kind)):
            settings = [f'`over = "{over}"`' for over in members]
            raise InputError(f"`{text}` is an aggregate, and does not say of what.", f"Add {' or '.join(settings)}.")
        expression = expressions.parse(text)
        inputs: set[Input] = set()
        followed: set[Followed] = set()
        types = []
        for used in expression.names:
            reference, dot, theirs = used.partition(".")
            if dot:
                self._refuse_kind_for_reference(kind, reference, theirs, text)
            item = self._input(kind, reference, text)
            inputs.add(item)
            if dot:
                other = self._followed(kind, item.field, theirs, text)
                followed.add(other)
                types.append(other.type)
            else:
                types.append(item.type)
        if "geometry" in types:
            raise InputError(f"`{text}` reads a geometry.", 'For its area, map a field with `measure = "area"`.')
        if not inputs:
            raise InputError(f"`{text}` reads no field, so it would have no evidence.", "Derive it from other fields.")
        expression.result_type(types)
        return replace(
            plain,
            kind="across" if field.across or followed else "derive",
            expression=text,
            inputs=tuple(sorted(inputs, key=lambda item: item.field)),
            followed=tuple(sorted(followed, key=lambda item: item.name)),
        )

    def _references_to(self, kind: str) -> list[str]:
        """Each as KIND.REFERENCE, which is what `over` takes."""
        return [
            f"{self._project.name_of(other)}.{name}"
            for other, fields in self._fields.items()
            for name, field in fields.items()
            if field.refers == kind
        ]

    def _refuse_kind_for_reference(self, kind: str, used: str, theirs: str, text: str) -> None:
        own = self._fields[kind]
        other = next((other for other in self._fields if self._project.name_of(other) == used), None)
        if not other or used in map(str.lower, own):
            return
        problem = f"`{text}` names the kind {used}, where a reference belongs."
        for name, field in own.items():
            if field.refers == other:
                raise InputError(problem, f"Write {name}.{theirs}.")
        for over in self._references_to(kind):
            if over.startswith(f"{used}."):
                raise InputError(problem, f'There may be many. Write `over = "{over}"`, and such as max({theirs}).')

    def _input(self, kind: str, used: str, text: str) -> Input:
        for name, field in self._fields[kind].items():
            if name.lower() == used.lower():
                return Input(name, field.type, field.unit)
        whose = f" of {self._project.name_of(kind)}" if len(self._fields) > 1 else ""
        raise InputError(f'`{text}` reads "{used}", which is no field{whose}.', suggest(used, self._fields[kind]))

    def _followed(self, kind: str, reference: str, theirs: str, text: str) -> Followed:
        target = self._fields[kind][reference].refers
        if not target:
            raise InputError(f"`{text}` follows {reference}, which is no reference.", f"Give {reference} `refers`.")
        if "." in theirs:
            advice = f"Derive {theirs} as a field of {self._project.name_of(target)}, and read that."
            raise InputError(f"`{text}` follows two references at once.", advice)
        item = self._input(target, theirs, text)
        return Followed(reference, target, item.field, item.type, item.unit)

    def _aggregate(self, kind: str, over: str, rule: RuleDefinition) -> RuleDefinition:
        text = str(rule.expression)
        members, _, reference = over.partition(".")
        reference = self._input(members, reference, "over").field
        if self._fields[members][reference].refers != kind:
            own, theirs = self._project.name_of(kind), self._project.name_of(members)
            advice = f'Give it `refers = "{own}"`.'
            if others := [over for over in self._references_to(kind) if over.startswith(f"{theirs}.")]:
                advice = f'Write `over = "{others[0]}"`.'
            elif self._fields[members][reference].refers:
                advice = f'Give {theirs} a field with `refers = "{own}"`, which may be derived through {reference}.'
            raise InputError(f"{theirs}.{reference} does not refer to {own}.", advice)
        self._require_stated(members, reference)
        call = _CALL.fullmatch(text)
        if not call:
            raise InputError(f"`{text}` is not a function of fields of {self._project.name_of(members)}.", _EXAMPLE)
        if call[1].lower() not in _FUNCTIONS:
            raise InputError(f"`{text}` calls {call[1]}(), which is no aggregate.", suggest(call[1], _FUNCTIONS))

        def field_named(word: str) -> Input:
            return self._input(members, word.strip().strip('"'), text)

        arguments, collations = _COLLATE.subn("", call[2])
        function, read, fraction = _arguments(call[1].lower(), arguments, field_named)
        where = call[3] and call[3].strip()
        tested = [field_named(name) for name in expressions.parse(where).names] if where else []
        if any(item.type == "geometry" for item in (*read, *tested)):
            raise InputError(f"`{text}` reads a geometry.", 'For its area, map a field with `measure = "area"`.')
        if where:
            _check_filter(where, tested)
        aggregate = Aggregate(
            kind=members,
            reference=reference,
            function=function,
            inputs=tuple(sorted({*read, *tested}, key=lambda item: item.field)),
            of=read[0].field if read else None,
            by=read[1].field if len(read) > 1 else None,
            fraction=fraction,
            where=where,
        )
        _check_types(rule, function, read)
        if function in _ORDERING and read[-1].type == "text" and not collations:
            # As text, 30-JUN-14 comes after 01-JUL-14, and 9 after 10.
            by = read[-1].field
            raise InputError(
                f"`{text}` would put {by} in alphabetical order, since it is text.",
                f'If it holds dates or amounts, give it that type. If you mean that order, write `{by} COLLATE "C"`.',
            )
        return replace(rule, over=aggregate)

    def _require_stated(self, kind: str, reference: str) -> None:
        """Otherwise every count would be 0. A kind without sources may be a worker's, or not yet added."""
        field = self._fields[kind][reference]
        sources = {name: source for name, source in self._project.sources.items() if source.kind == kind}
        is_filled = field.derive or isinstance(field, MatchedField)
        if sources and not is_filled and not any(reference in source.fields for source in sources.values()):
            problem = f"no source states {self._qualified(kind, reference)}, so nothing would be a member."
            raise InputError(problem, f"Map it in sources.{next(iter(sources))}.fields.")

    def _in_order(self, rules: dict[FieldId, RuleDefinition]) -> list[FieldId]:
        graph = {(kind, name): rule.reads(kind) for (kind, name), rule in rules.items()}
        try:
            return [field for field in TopologicalSorter(graph).static_order() if field in rules]
        except CycleError as error:
            names = [self._qualified(*field) for field in error.args[1]]
            with within("fields"):
                raise InputError(f"{' → '.join(names)} are derived from each other.", "Break the circle.") from None

    def _qualified(self, kind: str, name: str) -> str:
        return f"{self._project.name_of(kind)}.{name}" if self._project.kinds else name

    def _placed(self, kind: str, rule: RuleDefinition) -> RuleDefinition:
        """A rule that reads a followed or aggregated value is derived across records, and need not say so."""
        recordless = [item.field for item in rule.inputs if self._is_across(kind, item.field)]
        if rule.kind == "across" or not recordless:
            return rule
        if any(self._fields[kind][name].across for name in recordless):
            raise InputError("it reads a field that is derived across records.", "Set `across = true` here too.")
        return replace(rule, kind="across")

    def _is_across(self, kind: str, name: str) -> bool:
        return name in self.by_kind[kind] and self.by_kind[kind][name].rule.kind == "across"

    def _check_reference(self, kind: str, rule: RuleDefinition) -> None:
        """Members are found by looking for an id in stored tables, so a reference must be in one, or be a copy."""
        if not self._fields[kind][rule.field].refers:
            return
        while rule.kind == "across" and not rule.via:
            if not rule.copies:
                advice = "Have a source state it, derive it within one record, or copy it as REFERENCE.FIELD."
                raise InputError("a field with `refers` cannot be worked out across records.", advice)
            [item] = rule.followed
            if not self._is_across(item.kind, item.field):
                return
            rule = self.by_kind[item.kind][item.field].rule


def _arguments(
    called: str, written: str, field_named: Callable[[str], Input]
) -> tuple[Function, list[Input], str | None]:
    """The function that a call means, the fields that it is given, and any quantile."""
    function, words = _FUNCTIONS[called], [word.strip() for word in written.split(",")]
    if function == "count" and words in (["*"], [""]):
        return function, [], None
    if function == "count" and (distinct := re.fullmatch(r"distinct\s+(.*)", written.strip(), re.IGNORECASE)):
        function, words = "distinct", [distinct[1]]
    if called == "median":
        words.append("0.5")
    takes_two = function.startswith(("quantile", "arg_"))
    if len(words) != (2 if takes_two else 1):
        raise InputError(f"{called}() is given too many or too few arguments.", _EXAMPLE)
    fraction = None
    if function.startswith("quantile"):
        fraction = words.pop()
        if not re.fullmatch(r"[01]|[01]?\.[0-9]{1,6}", fraction) or Decimal(fraction) > 1:
            raise InputError(f'"{fraction}" is no quantile.', "Give a number from 0 to 1, with at most six places.")
        fraction = f"{Decimal(fraction).normalize():f}"
    for word in words:
        if not re.fullmatch(r'"?\w+"?', word):
            advice = "Derive that as a field of the members' own kind, and name the field here."
            raise InputError(f"{called}() is given `{word}`, where it takes a field.", advice)
    return function, [field_named(word) for word in words], fraction


def _check_filter(where: str, tested: list[Input]) -> None:
    condition, types = expressions.parse(where), [item.type for item in tested]
    advice = "Write a date in quotes, year first, as in sold > '2020-06-01'."
    try:
        expressions.require_condition(condition, types)
    except InputError as error:
        if "date" in types:
            error.advice = advice
        raise
    if "date" in types and re.search(r"'[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{1,2}'", where):  # SQL reads the year 20
        raise InputError(f"`{where}` has a date with a short year.", advice)
    # A text that is compared with a date is cast only once there is a date to compare.
    if tested and set(types) <= _EXAMPLES.keys():
        tried = condition.run([texts(_EXAMPLES[kind]) for kind in types], types, 2)
        if not tried.reasons.null_count and "date" in types:
            raise InputError(f"`{where}` cannot be computed.", advice)


def _check_types(rule: RuleDefinition, function: Function, read: list[Input]) -> None:
    if function in ("count", "distinct"):
        gives = "integer"
    else:
        gives = read[0].type
    if function in ("sum", "mean", "quantile") and gives not in NUMERIC:
        advice = "For the middle date or text, write quantile_disc(FIELD, 0.5)."
        raise InputError(f"`{rule.expression}` needs numbers, and {read[0].field} is a {gives}.", advice)
    if gives != rule.type and not (gives in NUMERIC and rule.type in NUMERIC):
        raise InputError(f"`{rule.expression}` gives a {gives}, not a {rule.type}.", f'Write `type = "{gives}"`.')
