"""`domain`: a code becomes the label that its layer's metadata gives it. The reader offers labels as a column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from muniment.model.names import LABEL
from muniment.project.settings import MappingSettings
from muniment.rules.kinds.base import RuleKind
from muniment.support.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from muniment.rules.draft import RuleDraft
    from muniment.support.columns import Cells


class DomainKind(RuleKind):
    setting = bool
    reads_columns = True
    changes_text = True

    @staticmethod
    def check(setting: bool, given: MappingSettings) -> None:
        if not given.column:
            raise InputError("`domain` decodes one column.", "Name it with `from`.")

    @staticmethod
    def define(setting: bool, draft: RuleDraft) -> None:
        [code] = draft.rule.attributes
        label = tuple(spelling + LABEL for spelling in code)
        draft.change(domain=True, attributes=(label, code))

    def read(self, given: Sequence[pa.Array], columns: Sequence[pa.Array], rows: int) -> Cells:
        import pyarrow.compute as pc

        from muniment.rules.nulls import blanked
        from muniment.support.columns import Cells, filled, trimmed

        labels, codes = given[0], blanked(self.rule, trimmed(columns[1]))
        unlisted = pc.and_not(filled(codes), filled(labels))
        return Cells.of(labels).refuse(unlisted, "its code is not in the layer's domain")
