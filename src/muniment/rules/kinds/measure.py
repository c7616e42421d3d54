"""`measure`: the area of a shape, in the field's own unit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal

from muniment.model.state import Convention
from muniment.rules.kinds.base import RuleKind
from muniment.support.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from muniment.rules.draft import RuleDraft
    from muniment.support.columns import Cells


class MeasureKind(RuleKind):
    setting = Literal["area"]

    @staticmethod
    def define(setting: str, draft: RuleDraft) -> None:
        if not draft.rule.unit or draft.given.unit or draft.given.geocode:
            raise InputError(
                "`measure` gives an area in the field's own `unit`.", "Give the field one, and this rule none."
            )
        draft.change(measure=setting, source_unit="m^2")
        draft.fractional = True

    def convert(self, text: Cells, columns: Sequence[pa.Array], convention: Convention) -> Cells:
        from muniment.rules import geometry, parsing

        areas = text.then(partial(geometry.area, crs=convention.crs, rule=self.rule))
        return parsing.values_of(self.rule, areas, Convention("point"))
