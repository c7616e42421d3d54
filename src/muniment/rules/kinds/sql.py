"""`sql`: an expression over a record's columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from muniment.model.rules import RuleDefinition
from muniment.project.settings import Text
from muniment.rules.kinds.base import RuleKind, TextSample

if TYPE_CHECKING:
    import pyarrow as pa

    from muniment.rules.draft import RuleDraft
    from muniment.rules.expressions import Expression
    from muniment.support.columns import Cells


class SqlKind(RuleKind):
    setting = Text
    reads_columns = True
    replaces_from = True
    changes_text = True

    @staticmethod
    def define(setting: str, draft: RuleDraft) -> None:
        from muniment.rules.expressions import term_of

        term = term_of(setting)
        draft.change(kind="sql", expression=term.expression, attributes=term.attributes)

    def read(self, given: Sequence[pa.Array], columns: Sequence[pa.Array], rows: int) -> Cells:
        return self._expression().run(given, ["text"] * len(given), rows, exact_floats=self.rule.type == "float")

    def sample(self, usual: TextSample) -> TextSample:
        result_type = self._expression().result_type(["text"] * self.rule.arity)
        return usual._replace(numeric=result_type != "VARCHAR")

    @staticmethod
    def steps(rule: RuleDefinition) -> list[str]:
        return [str(rule.expression)]

    def _expression(self) -> Expression:
        from muniment.rules.expressions import parse

        return parse(str(self.rule.expression))
