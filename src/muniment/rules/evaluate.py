"""Running a rule on columns. The order is: trim, null, lookup, trim and null again, parse, unit, places, check."""

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cache, cached_property, partial, reduce
from typing import Protocol, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.acquire.replies import Replies
from muniment.model.rules import NUMERIC, RuleDefinition, Type
from muniment.model.state import Convention, Mapping
from muniment.read.protocol import ColumnTraits
from muniment.rules import arithmetic, dates, expressions, keys, types
from muniment.rules.convert import Converter
from muniment.rules.geocode import geocode
from muniment.rules.lookup import LookupTable
from muniment.rules.python_rule import PythonRule
from muniment.store.blobs import Blobs
from muniment.support.columns import Cells, blanks, filled, texts, trimmed, without_zero_fraction

T = TypeVar("T")
NO_CONVENTION = Convention()


class ColumnScan(Protocol):
    def __call__(self, look: Callable[[Sequence[pa.Array], int], T], /) -> Iterable[T]:
        """Apply a function to the rule's raw columns, and their length, in every part of a capture."""


class Evaluator:
    """A rule, ready to run. Its tables and code come from the store, never from the project."""

    def __init__(self, blobs: Blobs, mapping: Mapping, replies: Replies | None = None) -> None:
        self.rule, self._blobs, self._names = mapping.rule, blobs, mapping.names
        self._replies = replies or Replies(blobs, {})
        self._python = PythonRule(blobs, self.rule.code) if self.rule.code else None
        self.converter = Converter(blobs, mapping) if self.rule.rates or self.rule.unit_attribute is not None else None

    @cached_property
    def lookup(self) -> LookupTable | None:
        lookup = self.rule.lookup
        return LookupTable(self._blobs, lookup, self._names[lookup.table]) if lookup else None

    def convention(
        self, survey: ColumnScan, traits: Callable[[int], ColumnTraits], published: str | None = None
    ) -> Convention:
        """`traits` gives what the capture's format says of one of the rule's attributes."""
        rule, rates = self.rule, self.rule.rates
        if rule.kind == "stamp":
            return NO_CONVENTION
        own = cache(lambda: traits(0) if rule.kind == "from" and not (rule.lookup or rule.domain) else ColumnTraits())
        if rule.spatial:
            return Convention(crs=rule.crs or ("EPSG:4326" if rule.geocode else own().crs))
        if rule.type in types.DATED and self._counts_epoch(rule.format) and own().epoch:
            return self._by_clock(Convention(dates.EPOCH), own())
        semicolons = rule.type in NUMERIC and bool(rule.attributes) and traits(0).semicolons
        values = self._convention_of_values(survey, rule.type in NUMERIC and own().numeric, semicolons)
        if not rates:
            return Convention(values)
        if (on := rates.on) is None:
            return Convention(values, published=published)
        if self._counts_epoch(rates.format) and traits(on).epoch:
            return self._by_clock(Convention(values, dates.EPOCH), traits(on))
        if rates.format:
            return Convention(values)

        def over_dates(look: Callable[[pa.Array], T]) -> Iterable[T]:
            return survey(lambda columns, _: look(trimmed(columns[on])))

        return Convention(values, types.settle(over_dates, "date"))

    def _counts_epoch(self, format_: str | None) -> bool:
        """Whether a format leaves a column of epochs to be read as its service describes it."""
        return not format_ or (format_ == dates.EPOCH and self.rule.engine > 1)

    def _by_clock(self, convention: Convention, traits: ColumnTraits) -> Convention:
        if self.rule.engine == 1:
            return convention
        return replace(convention, zone=traits.zone, wall_clock=traits.wall_clock)

    def _convention_of_values(self, survey: ColumnScan, numeric: bool, semicolons: bool) -> str | None:
        rule = self.rule
        if not types.has_convention(rule.type) or rule.derived:
            return None

        def over_column(look: Callable[[pa.Array], T]) -> Iterable[T]:
            if self.lookup:
                return [look(self._blanked(self.lookup.taken))]
            return survey(lambda columns, rows: look(self.text(columns, rows).values))

        if self.lookup:
            numeric, semicolons = self.lookup.table.numeric[-1], self.lookup.table.semicolons
        elif self._python:
            list(over_column(len))
            numeric = self._python.gave_numbers
        elif rule.kind == "sql":
            numeric = self._expression.result_type(["text"] * rule.arity) != "VARCHAR"
        if numeric and rule.type in NUMERIC:
            return "point"
        unit = None if rule.unit_attribute is not None else rule.source_unit or rule.unit
        if rule.format:
            return None
        return types.settle(over_column, rule.type, unit, semicolons=semicolons and rule.engine > 1)

    def stated(self, columns: Sequence[pa.Array], rows: int) -> Cells:
        """What is about to be looked up."""
        given = [trimmed(column) for column in columns[: self.rule.arity]]
        if self.rule.engine > 1 and self.rule.kind == "from":
            given = [keys.without_formula(column) for column in given]
        if self._python:
            cells = self._python.run(given)
        elif self.rule.kind == "sql":
            cells = self._expression.run(given, ["text"] * len(given), rows, exact_floats=self.rule.type == "float")
        elif self.rule.domain:
            unlisted = pc.and_not(filled(self._blanked(trimmed(columns[1]))), filled(given[0]))
            cells = Cells.of(given[0]).refuse(unlisted, "its code is not in the layer's domain")
        else:
            cells = Cells.of(given[0])
        return cells._replace(values=self._blanked(cells.values if self.rule.kind == "from" else trimmed(cells.values)))

    def looked_up(self, columns: Sequence[pa.Array], rows: int) -> Cells:
        cells = self.stated(columns, rows)
        if self.lookup:
            cells = cells.then(self.lookup.take)
            cells = cells._replace(values=self._blanked(cells.values))
        return cells

    def text(self, columns: Sequence[pa.Array], rows: int) -> Cells:
        """What is about to be parsed."""
        cells, service = self.looked_up(columns, rows), self.rule.geocode
        return cells.then(partial(geocode, self._blobs, self._replies, service)) if service else cells

    def run(self, columns: Sequence[pa.Array], rows: int, convention: Convention = NO_CONVENTION) -> Cells:
        """From raw attributes, or for a derived rule from its inputs' values."""
        rule = self.rule
        if rule.kind == "stamp":
            cells = Cells.of(columns[0])
        elif rule.derived:
            cells = self._derive(columns)
        elif rule.spatial:
            cells = self._spatial(self.text(columns, rows), convention.crs)
        elif self.converter:

            def parse(column: pa.Array, unit: str) -> Cells:
                return self._blanked_numbers(types.parse(column, "decimal", convention.values, rule.format, unit))

            cells = self._typed(self.converter.run(self.text(columns, rows), columns, convention, parse))
        else:
            cells = self._convert(self.text(columns, rows), convention)
        return cells.then(self._check) if rule.check else cells

    @property
    def _expression(self) -> expressions.Expression:
        return expressions.parse(str(self.rule.expression))

    def _blanked(self, column: pa.Array) -> pa.Array:
        if not self.rule.null:
            return column
        # A service writes the same 0 as 0.0 in a column of doubles.
        whole = without_zero_fraction(column) if self.rule.type != "text" else column
        marks = texts(self.rule.null)
        blank = pc.or_(pc.is_in(column, marks), pc.is_in(whole, marks))
        if self.rule.engine > 1 and self.rule.type in types.DATED and "0" in self.rule.null and not self.rule.lookup:
            blank = pc.or_(blank, pc.match_substring_regex(column, "^0[-0/.: ]*$"))
        return pc.if_else(blank, "", column)

    def _blanked_numbers(self, parsed: Cells) -> Cells:
        """A number under `null` is blank however it is written: 0000 and $0.00 are both 0."""
        rule = self.rule
        if rule.engine == 1 or not rule.null or rule.type not in NUMERIC:
            return parsed
        return parsed._replace(values=pc.if_else(pc.is_in(parsed.values, texts(rule.null)), "", parsed.values))

    def _convert(self, cells: Cells, convention: Convention) -> Cells:
        rule = self.rule
        rounded = rule.factor or rule.places is not None
        parse = partial(
            types.parse,
            kind="decimal" if rounded else rule.type,
            convention=convention.values,
            format_=rule.format,
            unit=rule.source_unit or rule.unit,
            calendar=dates.calendar_of(rule.engine, rule.pivot_year, convention.zone, convention.wall_clock),
        )
        cells = self._blanked_numbers(cells.then(parse))
        return cells.then(lambda column: self._calculate(arithmetic.Node("column"), [column])) if rounded else cells

    def _spatial(self, cells: Cells, crs: str | None) -> Cells:
        from muniment.rules import geometry

        if self.rule.measure:
            return self._convert(cells.then(partial(geometry.area, crs=crs, rule=self.rule)), Convention("point"))
        return cells.then(partial(geometry.parse, crs=crs, rule=self.rule))

    def _calculate(self, tree: arithmetic.Node, columns: Sequence[pa.Array]) -> Cells:
        factor = Fraction(self.rule.factor or 1)
        return self._typed(arithmetic.calculate(tree.times(factor), columns, self.rule.places))

    def _typed(self, decimals: Cells) -> Cells:
        return decimals if self.rule.type == "decimal" else decimals.then(partial(types.parse, kind=self.rule.type))

    def _derive(self, columns: Sequence[pa.Array]) -> Cells:
        rule, expression = self.rule, self._expression
        ordered, kinds = _in_order_of_use(rule, expression.names, columns)
        exact = ("integer", "decimal")
        if expression.tree.is_arithmetic and rule.type in exact and all(kind in exact for kind in kinds):
            return self._calculate(expression.tree, ordered)
        present = reduce(pc.and_, map(filled, columns))
        given = [arithmetic.only(column, present) for column in ordered]
        cells = expression.run(given, kinds, present.true_count, exact_floats=rule.type == "float")
        cells = self._convert(cells._replace(values=trimmed(cells.values)), NO_CONVENTION)
        return Cells.of(blanks(len(present))).patch(present, cells)

    def _check(self, values: pa.Array) -> Cells:
        check = expressions.parse(str(self.rule.check))
        # Values repeat far more often than not, and a condition costs far more than finding them.
        coded = pc.dictionary_encode(values)
        passed = check.run([coded.dictionary], [self.rule.type], len(coded.dictionary)).values
        failed = pc.and_(pc.not_equal(passed, "true"), filled(coded.dictionary)).take(coded.indices)
        return Cells.of(values).refuse(failed, f"fails the check: {self.rule.check}")


def _in_order_of_use(
    rule: RuleDefinition, names: Sequence[str], columns: Sequence[pa.Array]
) -> tuple[list[pa.Array], list[Type]]:
    places = [[item.field.lower() for item in rule.inputs].index(name.lower()) for name in names]
    return [columns[place] for place in places], [rule.inputs[place].type for place in places]
