"""`lookup`: a code becomes what a table of the project's gives for it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from muniment.model.answers import TableInfo
from muniment.model.layout import ReadOptions
from muniment.model.rules import Lookup, RuleDefinition
from muniment.project.settings import MappingSettings, Quote, Settings, Text, check_encoding, check_pattern
from muniment.rules.kinds.base import RuleKind, RuleOnRecord, TextSample
from muniment.support.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from muniment.model.state import Mapping
    from muniment.rules.draft import RuleDraft
    from muniment.rules.lookup import TableRows
    from muniment.store.blobs import Blobs
    from muniment.support.columns import Cells


class LookupSettings(Settings, frozen=True, kw_only=True):
    table: Text
    match: Text
    take: Text
    encoding: Text | None = None
    sheet: Text | None = None
    quote: Quote | None = None
    pattern: Text | None = None


class LookupKind(RuleKind):
    setting = LookupSettings
    changes_text = True
    shown_as = "table"

    @staticmethod
    def check(setting: LookupSettings, given: MappingSettings) -> None:
        if setting.encoding:
            check_encoding(setting.encoding)
        if setting.pattern:
            check_pattern(setting.pattern)

    @staticmethod
    def files(setting: LookupSettings) -> list[str]:
        return [setting.table]

    @staticmethod
    def define(setting: LookupSettings, draft: RuleDraft) -> None:
        options = ReadOptions(
            encoding=setting.encoding, sheet=setting.sheet, quote=setting.quote, pattern=setting.pattern
        )
        advice = "Give the lookup a `pattern` whose named groups are its columns."
        address, reader = draft.store_table(setting.table, options, [(setting.match,), (setting.take,)], advice)
        lookup = Lookup(
            table=address,
            reader=reader,
            match=setting.match,
            take=setting.take,
            encoding=setting.encoding,
            sheet=setting.sheet,
            quote=setting.quote,
            pattern=setting.pattern,
        )
        draft.change(lookup=lookup)

    def translate(self, text: Cells, columns: Sequence[pa.Array]) -> Cells:
        from muniment.rules.nulls import blanked

        taken = text.then(self._lookup.take)
        return taken._replace(values=blanked(self.rule, taken.values))

    def sample(self, usual: TextSample) -> TextSample:
        """The table settles how its own numbers and dates are written."""
        from muniment.rules.nulls import blanked

        taken, table = blanked(self.rule, self._lookup.taken), self._lookup.table
        return TextSample(lambda look: [look(taken)], numeric=table.numeric[-1], semicolons=table.semicolons)

    @staticmethod
    def steps(rule: RuleDefinition) -> list[str]:
        assert rule.lookup
        return [f"{rule.lookup.match} to {rule.lookup.take}"]

    @staticmethod
    def consulted(record: RuleOnRecord) -> TableInfo:
        assert record.mapping.rule.lookup
        rows, row = LookupKind.rows(record.blobs, record.mapping), LookupKind.row_used(record)
        return TableInfo(rows.name, record.mapping.rule.lookup.table, None if row is None else rows.locator(row))

    @staticmethod
    def table(rule: RuleDefinition) -> Lookup | None:
        return rule.lookup

    @staticmethod
    def rows(blobs: Blobs, mapping: Mapping) -> TableRows:
        return _kept_table(blobs, mapping).table

    @staticmethod
    def row_used(record: RuleOnRecord) -> int | None:
        from muniment.support.columns import texts, trimmed

        is_plain = record.mapping.rule.kind == "from" and "=" not in record.raw[0]
        if is_plain:  # the usual case need not wait for the evaluator to load
            code = trimmed(texts(record.raw))[0].as_py()
        else:
            code = record.text_before(LookupKind)
        return _kept_table(record.blobs, record.mapping).rows.get(code or "")

    @cached_property
    def _lookup(self) -> LookupTable:
        assert self.rule.lookup
        return LookupTable(self.blobs, self.rule.lookup, self.mapping.names[self.rule.lookup.table])


def _kept_table(blobs: Blobs, mapping: Mapping) -> LookupTable:
    lookup = mapping.rule.lookup
    assert lookup
    name = mapping.names[lookup.table]
    return blobs.recent((lookup, name), partial(LookupTable, blobs, lookup, name))


class LookupTable:
    """A stored table, by code. Raises InputError if it gives a code two values."""

    def __init__(self, blobs: Blobs, lookup: Lookup, name: str) -> None:
        from muniment.rules.keys import without_formula
        from muniment.rules.lookup import options_of, read_rows
        from muniment.support.columns import texts

        self.table = read_rows(blobs, lookup.table, name, options_of(lookup), [(lookup.match,), (lookup.take,)])
        self.rows: dict[str, int] = {}
        for index, (code, taken) in enumerate(self.table.rows):
            if not code:
                continue
            first = self.rows.setdefault(code, index)
            earlier = self.table.rows[first][1]
            if earlier != taken:
                raise InputError(
                    f'{name} gives "{code}" two values of {lookup.take}: "{earlier}" at {self.table.place(first)} and '
                    f'"{taken}" at {self.table.place(index)}.',
                    "Remove one of those rows.",
                )
        if lookup.reader != "delimited/1":
            # A source's ="007" is looked up as 007, which its table may well write in the same way.
            bare = without_formula(texts(self.rows)).to_pylist()
            self.rows = dict(zip(bare, self.rows.values(), strict=True)) | self.rows
        self._codes = texts(self.rows)
        self.taken = texts(self.table.rows[index][1] for index in self.rows.values())

    def take(self, codes: pa.Array) -> Cells:
        """What the table gives for each code. A code that it lacks is refused."""
        import pyarrow.compute as pc

        from muniment.support.columns import Cells, filled

        found = pc.index_in(codes, self._codes)
        cells = Cells.of(pc.fill_null(self.taken.take(found), ""))
        return cells.refuse(pc.and_(found.is_null(), filled(codes)), "not in the lookup table")
