"""`python`: a function of the project's. `python_code` finds what it needs, and `python_rule` runs it apart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from muniment.model.rules import RuleDefinition
from muniment.project.settings import Text
from muniment.rules.kinds.base import RuleKind, TextSample

if TYPE_CHECKING:
    import pyarrow as pa

    from muniment.acquire.replies import Replies
    from muniment.model.state import Mapping
    from muniment.rules.draft import RuleDraft
    from muniment.store.blobs import Blobs
    from muniment.support.columns import Cells


class PythonKind(RuleKind):
    setting = Text
    reads_columns = True
    replaces_from = True
    changes_text = True

    @staticmethod
    def files(setting: str) -> list[str]:
        return [setting.rpartition(":")[0]]

    @staticmethod
    def define(setting: str, draft: RuleDraft) -> None:
        from muniment.rules.python_code import measure

        code, attributes = measure(setting, draft.folder, draft.blobs)
        draft.change(kind="python", code=code, attributes=attributes)
        draft.names.update({address: file for file, address in code.files.items()})

    def __init__(self, blobs: Blobs, mapping: Mapping, replies: Replies) -> None:
        from muniment.rules.python_rule import PythonRule

        super().__init__(blobs, mapping, replies)
        assert self.rule.code
        self._function = PythonRule(blobs, self.rule.code)

    def read(self, given: Sequence[pa.Array], columns: Sequence[pa.Array], rows: int) -> Cells:
        return self._function.run(given)

    def sample(self, usual: TextSample) -> TextSample:
        # Only running it on every record shows whether it returns numbers.
        list(usual.over_column(len))
        return usual._replace(numeric=self._function.gave_numbers)

    @staticmethod
    def steps(rule: RuleDefinition) -> list[str]:
        assert rule.code
        return [f"{rule.code.file}:{rule.code.function}"]
