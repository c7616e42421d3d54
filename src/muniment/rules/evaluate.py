"""Running a rule on columns. The order is: trim, read, null, each kind's translation, parse, unit, places, checks."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from muniment.acquire.replies import Replies
from muniment.model import stamps
from muniment.model.rules import NUMERIC, RuleDefinition, Type
from muniment.model.state import Convention, Mapping
from muniment.read.protocol import ColumnTraits
from muniment.rules import arithmetic, dates, expressions, keys, parsing, types
from muniment.rules.convert import convert_each
from muniment.rules.kinds.base import CaptureFacts, ColumnScan, RuleKind, TextSample, kinds_in
from muniment.rules.nulls import blanked
from muniment.store.blobs import Blobs
from muniment.support.columns import Cells, blanks, filled, trimmed, without_zero_fraction

T = TypeVar("T")
NO_CONVENTION = Convention()


class Evaluator:
    """A rule, ready to run. Its tables and code come from the store, never from the project."""

    def __init__(self, blobs: Blobs, mapping: Mapping, replies: Replies | None = None) -> None:
        self.rule = mapping.rule
        replies = replies or Replies(blobs, {})
        self._kinds = [kind(blobs, mapping, replies) for kind in kinds_in(self.rule)]
        self._reader = next((kind for kind in self._kinds if kind.reads_columns), None)
        # The kind whose text is parsed. None if that is the text that was published.
        self._author = next((kind for kind in reversed(self._kinds) if kind.changes_text), None)

    def convention(
        self, survey: ColumnScan, traits: Callable[[int], ColumnTraits], published: str | None = None
    ) -> Convention:
        """What the rule takes from a capture as a whole. Raises AmbiguousError if its cells leave that open.

        `traits` gives what the capture's format says of one of the rule's attributes.
        """
        if self.rule.kind == "stamp" or self.rule.derived:
            return NO_CONVENTION
        capture = CaptureFacts(survey, traits, published)
        found = self._convention_of_text(capture)
        for kind in self._kinds:
            found = kind.convention(found, capture)
        return found

    def text(self, columns: Sequence[pa.Array], rows: int, before: type[RuleKind] | None = None) -> Cells:
        """What is about to be parsed or, with `before`, what reaches that kind."""
        cells = self._read(columns, rows)
        for kind in self._kinds:
            if type(kind) is before:
                break
            cells = kind.translate(cells, columns)
        return cells

    def run(self, columns: Sequence[pa.Array], rows: int, convention: Convention = NO_CONVENTION) -> Cells:
        """Values, or reasons for quarantine, from raw attributes or, for a derived rule, from its inputs' values."""
        if self.rule.kind == "stamp":
            cells = _declared(*columns[:2])
        elif self.rule.derived:
            cells = self._derive(columns)
        else:
            text = self.text(columns, rows)
            cells = self._convert(text, columns, convention)
            for kind in self._kinds:
                cells = kind.confirm(cells, text, columns, convention)
        if self.rule.is_id:
            cells = cells.then(_as_ids)
        if self.rule.check:
            return cells.then(self._check)
        return cells

    def _convention_of_text(self, capture: CaptureFacts) -> Convention:
        rule = self.rule
        if rule.spatial:
            return Convention(crs=rule.crs or self._traits_of_text(capture).crs)
        if not types.has_convention(rule.type):
            return NO_CONVENTION
        if rule.type in types.DATED and parsing.allows_epoch(rule, rule.format):
            traits = self._traits_of_text(capture)
            if traits.epoch:
                return parsing.with_clock(rule, Convention(dates.EPOCH), traits)
        sample = self._sample(capture)
        if sample.numeric and rule.type in NUMERIC:
            return Convention("point")
        if rule.format:
            return NO_CONVENTION
        unit = rule.source_unit or rule.unit
        if rule.unit_attribute is not None:  # each record names its own
            unit = None
        semicolons = sample.semicolons and rule.engine > 1
        return Convention(types.settle(sample.over_column, rule.type, unit, semicolons=semicolons))

    def _traits_of_text(self, capture: CaptureFacts) -> ColumnTraits:
        if self._author:
            return ColumnTraits(crs=self._author.crs)
        return capture.traits(0)

    def _sample(self, capture: CaptureFacts) -> TextSample:
        def over_column(look: Callable[[pa.Array], T]) -> Iterable[T]:
            return capture.scan(lambda columns, rows: look(self.text(columns, rows).values))

        traits = ColumnTraits()
        if self.rule.type in NUMERIC and self.rule.attributes:  # an expression may read no column at all
            traits = capture.traits(0)
        if self._author:
            return self._author.sample(TextSample(over_column, numeric=False, semicolons=traits.semicolons))
        return TextSample(over_column, numeric=traits.numeric, semicolons=traits.semicolons)

    def _read(self, columns: Sequence[pa.Array], rows: int) -> Cells:
        rule = self.rule
        given = [trimmed(column) for column in columns[: rule.arity]]
        if rule.engine > 1 and rule.kind == "from":
            given = [keys.without_formula(column) for column in given]
        if self._reader:
            cells = self._reader.read(given, columns, rows)
        else:
            cells = Cells.of(given[0])
        values = cells.values
        if rule.kind != "from":
            values = trimmed(values)
        return cells._replace(values=blanked(rule, values))

    def _convert(self, text: Cells, columns: Sequence[pa.Array], convention: Convention) -> Cells:
        rule = self.rule
        for kind in self._kinds:
            converted = kind.convert(text, columns, convention)
            if converted is not None:
                return converted
        if rule.type == "geometry":
            from muniment.rules import geometry

            return text.then(partial(geometry.parse, crs=convention.crs, rule=rule))
        if rule.unit_attribute is not None:
            return convert_each(rule, text, columns, convention)
        return parsing.values_of(rule, text, convention)

    def _derive(self, columns: Sequence[pa.Array]) -> Cells:
        rule = self.rule
        if rule.copies:
            return Cells.of(columns[-1])
        expression = expressions.parse(str(rule.expression))
        ordered, input_types = _in_order_of_use(rule, expression.names, columns)
        if expression.tree.is_arithmetic and {rule.type, *input_types} <= {"integer", "decimal"}:
            return parsing.calculated(rule, expression.tree, ordered)
        present = reduce(pc.and_, map(filled, columns))
        given = [arithmetic.only(column, present) for column in ordered]
        cells = expression.run(given, input_types, present.true_count, exact_floats=rule.type == "float")
        cells = parsing.values_of(rule, cells._replace(values=trimmed(cells.values)), NO_CONVENTION)
        return Cells.of(blanks(len(present))).patch(present, cells)

    def _check(self, values: pa.Array) -> Cells:
        check = expressions.parse(str(self.rule.check))
        # Values repeat far more often than not, and a condition costs far more than finding them.
        coded = pc.dictionary_encode(values)
        passed = check.run([coded.dictionary], [self.rule.type], len(coded.dictionary)).values
        failed = pc.and_(pc.not_equal(passed, "true"), filled(coded.dictionary)).take(coded.indices)
        return Cells.of(values).refuse(failed, f"fails the check: {self.rule.check}")


def _as_ids(values: pa.Array) -> Cells:
    """As `rules.match` reads a key: 12.00 is 12, and an id that a spreadsheet has rounded is refused."""
    return keys.refuse_rounded(without_zero_fraction(values))


def _declared(values: pa.Array, steps: pa.Array) -> Cells:
    """A worker's values. The step of one that went to quarantine says why."""
    refused = pc.and_not(pc.match_substring(steps, stamps.REFUSED), filled(values))
    if not refused.true_count:
        return Cells.of(values)
    return Cells.of(values).refuse(refused, pc.utf8_slice_codeunits(steps, stamps.STEP_ID + len(stamps.REFUSED)))


def _in_order_of_use(
    rule: RuleDefinition, names: Sequence[str], columns: Sequence[pa.Array]
) -> tuple[list[pa.Array], list[Type]]:
    """A derived rule's columns and their types, in the order in which its expression names them."""
    fields = [item.field.lower() for item in rule.operands]
    places = [fields.index(name.lower()) for name in names]
    return [columns[place] for place in places], [rule.operands[place].type for place in places]
