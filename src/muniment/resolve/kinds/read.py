"""Claims that a rule reads from captured bytes. The source's definition names one rule for each field."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from muniment.model import tokens
from muniment.model.captures import Exchange
from muniment.model.citations import boxes_in
from muniment.model.layout import TABLE_SPAN
from muniment.model.names import BOX
from muniment.model.state import Mapping
from muniment.resolve.kinds.base import (
    Carried,
    ClaimKind,
    Identity,
    Rows,
    Where,
    encoded_columns,
    encoded_sql,
    of_tables,
)
from muniment.resolve.records import Record, raw_of
from muniment.store.blobs import Blobs
from muniment.store.tables import raw_columns
from muniment.support.columns import joined
from muniment.support.sql import literal, literals, pick, quoted


class ReadClaims(ClaimKind):
    """A token covers the key, the raw text and the value; or, for a derived field, the value and its inputs' tokens."""

    def context(self, t: int, field: str) -> str:
        """What every claim of one field that was first stated in one table has in common."""
        mapping = self.definition.fields[field]
        if mapping.rule.derived:
            return tokens.derived_context(mapping.version, field)
        capture, reader = self.source.capture_of(t), self.source.tables[t].reader
        name = self.source.name
        return tokens.claim_context(name, capture.address, capture.occurrence, reader, mapping.version, field)

    def identify(self, record: Record, field: str, inputs: Sequence[str]) -> Identity:
        t, position = self._first_stated(record, field)
        if inputs:
            items = [record.value(field), *inputs]
        else:
            items = [record.key, *self._cells(record, field), record.value(field)]
        token = tokens.make(self.source.capture_of(t).prefix, position, self.context(t, field), items)
        return Identity(token, self.definition.fields[field])

    def raw_text(self, record: Record, field: str, mapping: Mapping) -> dict[str, str]:
        return raw_of(self.source, record, field, *self._first_stated(record, field))

    def locator(self, record: Record) -> Where:
        where, attributes = self.source.locator(record.t, record.position), self.definition.attributes
        if (BOX,) in attributes:
            where["box"], _ = boxes_in(record.raw(attributes.index((BOX,))))
        return where

    def page(self, exchanges: Sequence[Exchange], where: Where, file_name: str) -> Exchange | None:
        # The file may be a member of an archive that was the reply.
        return next((sent for sent in exchanges if f"{file_name}/".startswith(f"{sent.name}/")), None)

    def matched_by(self) -> str:
        rule = self.definition.match
        term = rule.entity or rule.key
        if not term and rule.content:
            return f"cells {', '.join(names[0] for names in rule.content)}"
        if not term:
            return "all of its cells"
        columns = term.expression or ", ".join(names[0] for names in term.attributes)
        return f"key {columns}" if rule.by_key else f"entity {columns}"

    def carry(self, record: Record, field: str, mapping: Mapping) -> Carried:
        return Carried(tuple(self._cells(record, field)))

    def restore(self, blobs: Blobs, field: str, origin: int, value: str, carried: Carried) -> dict[str, str]:
        return self._named_cells(field, carried.raw)

    def hashed_texts(
        self, field: str, rows: Rows, key: pa.Array, tables: pa.DictionaryArray, inputs: Sequence[pa.Array]
    ) -> pa.Array:
        context, values = of_tables(tables, lambda t: self.context(t, field)), rows[f"{field}.value"]
        if inputs:
            return joined(context, *encoded_columns([values, *inputs]))
        cells = [rows[name] for name in raw_columns(self.definition, field)]
        return joined(context, key, *encoded_columns([*cells, values]))

    def digest_sql(self, field: str, inputs: Sequence[str]) -> str:
        value, origin = quoted(f"{field}.value"), quoted(f"{field}.origin")
        contexts = [self.context(t, field) for t in range(len(self.source.tables))]
        context = pick(contexts, f"({origin} // {TABLE_SPAN})")
        if self.definition.fields[field].rule.derived:
            return f"sha256(concat({context}, {encoded_sql([value, *inputs])}))"
        return f"sha256(concat({context}, {encoded_sql(['key', *self._cells_sql(field), value])}))"

    def basis_sql(self, field: str, t: str) -> str:
        usual, notes = literal(self.definition.traits.basis), []
        for mapping in self._used(field):
            cite = mapping.rule.cite
            if cite and cite.note is not None:
                notes.append(self._cells_sql(mapping.rule.field)[cite.note])
        if not notes:
            return usual
        has_note = f"regexp_matches(concat({', '.join(notes)}), '[^\\s\\pZ]')"
        return f"CASE WHEN {has_note} THEN 'interpreted' ELSE {usual} END"

    def rule_sql(self, field: str) -> str:
        mapping = self.definition.fields[field]
        evidence = dict.fromkeys(address for used in self._used(field) for address in used.rule.evidence)
        return f"""{literal(mapping.rule.name)} AS rule, {literal(mapping.version)} AS rule_version,
            {literals(evidence)} AS table_versions"""

    def rests_on_sql(self, field: str, is_meant: Callable[[Mapping], bool]) -> str | None:
        return "true" if any(map(is_meant, self._used(field))) else None

    def _used(self, field: str) -> list[Mapping]:
        return [self.definition.fields[name] for name in self.definition.closure(field)]
