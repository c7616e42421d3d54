"""Making a worker's values again from published cells: by the field's type alone, or by its stored function."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model import stamps
from muniment.model.canonical import short
from muniment.model.rules import Code, Step
from muniment.model.state import FieldDefinition, Mapping
from muniment.proof.findings import Findings, Trust
from muniment.rules.python_rule import PythonRule
from muniment.rules.stamped_values import converters
from muniment.store.blobs import Blobs
from muniment.support.columns import each_distinct, trimmed
from muniment.support.errors import InputError


class Remaker:
    """Of one rule that a worker named. Why a value is not made again is noted in `findings`."""

    def __init__(self, blobs: Blobs, source: str, step: Mapping, trust: Trust, findings: Findings) -> None:
        self._blobs, self._step, self._trust, self._findings = blobs, step, trust, findings
        rule = step.rule
        self._name = f"{source}.{rule.field}"
        _, self._convert = converters(FieldDefinition(rule.field, rule.type, places=rule.places))

    def gives(self, values: pa.Array, cells: Sequence[pa.Array]) -> pa.Array:
        """For each value, whether the rule makes it of that row's cells."""
        rule, program = self._step.rule, self._step.program
        made = pa.repeat(False, len(values))
        if not len(values):
            return made
        if rule.step == Step(stamps.AS_GIVEN):
            if len(cells) == 1:
                made = self._same(values, cells[0])
            if made.false_count:
                self._note("a value has no rule, and yet is not its raw text")
        elif program is None:
            self._note(f"its rule {rule.name} is not a stored function of its raw cells and tables")
        elif not self._trust(program):
            address = short(program.files[program.file], 12)
            advice = f"Read it with `muniment evidence {address} -o FILE`, then pass --trust."
            self._note(f"its stored function {rule.name} was not run", advice)
        else:
            try:
                made = self._run(program, values, cells)
            except InputError as error:
                self._note(f"its rule {rule.name} cannot run by itself ({error.problem.rstrip('.')})")
        return made

    def _run(self, program: Code, values: pa.Array, cells: Sequence[pa.Array]) -> pa.Array:
        """A cell is stored as text, and the worker's parser may have given its function a number, so both are tried."""
        function = PythonRule(self._blobs, program)
        results = function.run([pa.repeat(stamps.AS_TEXT, len(values)), *cells]).values
        made = self._same(values, results)
        if made.false_count:
            as_parsed = function.run([pa.repeat(stamps.AS_PARSED, len(values)), *cells]).values
            made = pc.or_(made, self._same(values, as_parsed))
        if made.false_count:  # no value is quoted, since one may be personal
            self._note(f"given only its raw cells, {self._step.rule.name} makes another value than was stamped")
        return made

    def _same(self, values: pa.Array, results: pa.Array) -> pa.Array:
        """Whether each result is the value, once it is written as its field's values are."""
        same = pc.equal(values, trimmed(results))
        if not same.false_count:
            return same
        others = pc.invert(same)
        written = each_distinct([results.filter(others)], self._convert).values
        return pc.replace_with_mask(same, others, pc.equal(values.filter(others), written))

    def _note(self, problem: str, advice: str = "") -> None:
        self._findings.note(f"{self._name}: {problem}, so that stays declared. {advice}".strip())
