"""`cite`: a value passes only if the passage that its row quotes says it, or a note explains the reading.

A build finds the passage, and adds it to the row as a cell (see `build/citing.py`). This only compares the two.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from muniment.model.citations import PassageCell, passage_column, shortened
from muniment.model.rules import NUMERIC, Cite, RuleDefinition
from muniment.project.settings import Columns, Settings, Text, UnitSettings
from muniment.rules.kinds.base import RuleKind

if TYPE_CHECKING:
    import pyarrow as pa

    from muniment.model.state import Convention
    from muniment.rules.draft import RuleDraft
    from muniment.support.columns import Cells


class CiteSettings(Settings, frozen=True, kw_only=True):
    document: Text
    quote: Columns
    page: Columns | None = None
    note: Columns | None = None
    read_by: Text | UnitSettings | None = None


class CiteKind(RuleKind):
    setting = CiteSettings

    @staticmethod
    def define(setting: CiteSettings, draft: RuleDraft) -> None:
        def column(spellings: str | list[str] | None) -> int | None:
            return draft.add_attribute(spellings) if spellings else None

        read_by = setting.read_by or draft.source.read_by
        cite = Cite(
            document=setting.document,
            quote=draft.add_attribute(setting.quote),
            page=column(setting.page),
            note=column(setting.note),
            read_by=read_by if isinstance(read_by, str) else None,
            reader=column(read_by.column if isinstance(read_by, UnitSettings) else None),
            passage=column(passage_column(draft.rule.field)),
        )
        draft.change(cite=cite)

    def confirm(self, values: Cells, text: Cells, columns: Sequence[pa.Array], convention: Convention) -> Cells:
        import pyarrow.compute as pc

        from muniment.rules import types
        from muniment.support.columns import Cells, texts

        rule, cite = self.rule, self.rule.cite
        assert cite
        if cite.passage is None:
            return values
        written = text.values
        if rule.type in NUMERIC:  # as the row has it, before any conversion or rounding
            unit = None if rule.unit_attribute is not None else rule.source_unit or rule.unit
            written = types.parse(text.values, "decimal", convention.values, rule.format, unit).values
        rows = zip(*(column.to_pylist() for column in (values.values, written, *columns)), strict=True)
        problems = texts([self._problem(own or value, raw) if value else None for value, own, *raw in rows])
        return Cells(pc.if_else(problems.is_valid(), "", values.values), pc.coalesce(values.reasons, problems))

    def _problem(self, value: str, raw: Sequence[str]) -> str | None:
        from muniment.rules import stated, units

        rule, cite = self.rule, self.rule.cite
        assert cite and cite.passage is not None
        passage = PassageCell.parse(raw[cite.passage])
        if not passage.address:
            return passage.text or "it has no quote"
        if cite.reader is not None and not raw[cite.reader].strip():
            return f"nobody is named in {rule.attributes[cite.reader][0]} as having read it"
        if cite.note is not None and raw[cite.note].strip():
            return None
        if passage.other_district:
            problem = f"its quote is of {passage.other_district}, and not of this row's district"
            return f"{problem}; quote this district's own passage, or explain in a note why that one applies"
        if rule.type not in NUMERIC:
            if stated.says_text(passage.text, value):
                return None
            return _not_said(f'"{value}"', passage, [])
        unit = rule.source_unit or rule.unit
        if rule.unit_attribute is not None:
            unit = units.from_cell(raw[rule.unit_attribute].strip(), str(rule.unit))
        if stated.says_number(passage.text, value, unit, rule.field):
            return _of_other_standard(passage, rule.field)
        given = list(dict.fromkeys(map(stated.in_words, stated.quoted_measures(passage.text))))
        wanted = f"{value} {unit or 'without a unit'}"
        if wanted in given:
            return _not_said(f"that its {value} is the {rule.field}", passage, [])
        return _not_said(wanted, passage, given or ["no amount"])

    @staticmethod
    def steps(rule: RuleDefinition) -> list[str]:
        assert rule.cite
        return [f"quoted from {rule.cite.document}"]


def _of_other_standard(passage: PassageCell, field: str) -> str | None:
    if not passage.other_standard:
        return None
    problem = f'its quote is about "{passage.other_standard}", and not {field}'
    return f"{problem}; quote this standard's own passage, or explain in a note why that one applies"


def _not_said(value: str, passage: PassageCell, given: list[str]) -> str:
    problem = f"its quote does not say {value}"
    if given:
        problem += f", but gives {' and '.join(given)}"
    where = f"page {passage.page}" if passage.page else "the document"
    return f'{problem}; {where} has "{shortened(passage.text)}"; correct it, or explain the reading in a note'
