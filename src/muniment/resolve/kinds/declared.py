"""Claims that a worker declares. Each names its own page and rule.

A field's cells are its value, its step, and then its raw inputs: see `model.stamps`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from muniment.model import stamps, tokens
from muniment.model.captures import Exchange
from muniment.model.layout import MEMBER_SPAN, TABLE_SPAN
from muniment.model.stamps import has_no_rule
from muniment.model.state import Mapping, Source
from muniment.resolve.kinds.base import Carried, ClaimKind, Identity, Rows, Where, Wording, encoded_columns, encoded_sql
from muniment.resolve.records import Record
from muniment.store.blobs import Blobs
from muniment.store.tables import Filter, Shape, raw_columns, raw_name, read_table
from muniment.support.columns import blanks, filled, joined
from muniment.support.sql import literal, literals, pick, quoted


class PagesOfRows:
    """The page that holds each row of a source's tables."""

    def __init__(self, blobs: Blobs, source: Source) -> None:
        self._source = source
        self.of = cache(lambda t: blobs.get_json(str(source.capture_of(t).envelope), list[Exchange]))

    def context(self, origin: int, step: Mapping) -> str:
        """What the tokens that one rule gave on this row's page have in common."""
        t, position = divmod(origin, TABLE_SPAN)
        declared, page = self._source.capture_of(t).stamps, self.of(t)[position // MEMBER_SPAN]
        assert declared
        return tokens.stamp_context(self._source.name, page.address, declared.occurrence, step.version, step.rule.field)


def read_interim(cell: str) -> list[stamps.Interim]:
    """The values that a record's cell of interim values lists."""
    return msgspec.json.decode(cell, type=list[stamps.Interim]) if cell else []


def _is_plainly_sql(value: str, raw: str, type_: str) -> str:
    """Whether a value is its raw text, but for spacing and a number's last zeros."""
    texts = [f"trim({value})", f"trim({raw})"]
    if type_ in ("integer", "decimal", "float"):
        texts = [f"if(contains({text}, '.'), rtrim(rtrim({text}, '0'), '.'), {text})" for text in texts]
    return " = ".join(texts)


class DeclaredClaims(ClaimKind):
    """A token covers the key, the value, the step with the tokens that it cites, and the raw text."""

    def identify(self, record: Record, field: str, inputs: Sequence[str]) -> Identity:
        value, step, *raw = self._cells(record, field)
        t, position = self._first_stated(record, field)
        items = stamps.items(record.key, value, step, *raw)
        token = tokens.make(self.source.capture_of(t).prefix, position, record.cells[f"{field}.context"], items)
        return Identity(token, self._rule_named(step), stamps.inputs_of(step))

    def raw_text(self, record: Record, field: str, mapping: Mapping) -> dict[str, str]:
        # The rule has the names that the field map had when the claim was stamped.
        _, _, *raw = self._cells(record, field)
        return {names[0]: text for names, text in zip(mapping.rule.attributes, raw, strict=False)}

    def locator(self, record: Record) -> Where:
        where = self.source.locator(record.t, record.position)
        if place := record.raw(self.definition.attributes.index(stamps.PLACE)):
            where["place"] = place
        return where

    def page(self, exchanges: Sequence[Exchange], where: Where, file_name: str) -> Exchange | None:
        # A worker's pages may all have one name.
        return next((sent for number, sent in enumerate(exchanges, 1) if number == where.get("page", 1)), None)

    def matched_by(self) -> str:
        return "the worker's word"

    def carry(self, record: Record, field: str, mapping: Mapping) -> Carried:
        _, step, *raw = self._cells(record, field)
        return Carried(tuple(raw[: len(mapping.rule.attributes)]), step)

    def restore(self, blobs: Blobs, field: str, origin: int, value: str, carried: Carried) -> dict[str, str]:
        step = str(carried.step)
        added = [""] * len(self.definition.fields[field].rule.attributes)  # the field map may have grown since
        cells = self._named_cells(field, [value, step, *carried.raw, *added])
        cells[f"{field}.context"] = PagesOfRows(blobs, self.source).context(origin, self._rule_named(step))
        return cells

    def items_sql(self, field: str) -> str:
        """`stamps.items`, encoded."""
        value, step, *raw = self._cells_sql(field)
        pieces = [encoded_sql(["key", value, step])]
        for index, cell in enumerate(raw):
            rest_is_blank = f"concat({', '.join(raw[index:])}) = ''"
            pieces.append(f"if({rest_is_blank}, '', concat({encoded_sql([cell])}))")
        return f"concat({', '.join(pieces)})"

    def hashed_texts(
        self, field: str, rows: Rows, key: pa.Array, tables: pa.DictionaryArray, inputs: Sequence[pa.Array]
    ) -> pa.Array:
        value, step, *raw = (rows[name] for name in raw_columns(self.definition, field))
        rest = blanks(len(value))
        for cell in reversed(raw):  # blank ones at the end are left out
            rest = pc.if_else(pc.or_(filled(cell), filled(rest)), joined(*encoded_columns([cell]), rest), "")
        return joined(rows[f"{field}.context"], key, *encoded_columns([value, step]), rest)

    def digest_sql(self, field: str, inputs: Sequence[str]) -> str:
        return f"sha256(concat({quoted(f'{field}.context')}, {self.items_sql(field)}))"

    def basis_sql(self, field: str, t: str) -> str:
        value, step, *raw = self._cells_sql(field)
        cases = [f"WHEN {self.citing_sql(field)} THEN false"]
        for mapping in self._rules(field):
            if has_no_rule(mapping.rule):
                follows = _is_plainly_sql(value, raw[0], mapping.rule.type)
            elif mapping.program:
                follows = "true"
            else:
                continue
            compared = [str(self._was_compared(index, mapping)) for index in range(len(self.source.tables))]
            is_its_step = f"starts_with({step}, {literal(stamps.step_id(mapping.version))})"
            cases.append(f"WHEN {is_its_step} THEN {pick(compared, t)}::BOOLEAN AND {follows}")
        return f"if(CASE {' '.join(cases)} END, 'replayable', 'declared')"

    def _was_compared(self, t: int, mapping: Mapping) -> bool:
        """Whether the commit of a table found all of a rule's attributes in the pages."""
        declared = self.source.capture_of(t).stamps
        compared = {column.attribute for column in (declared.compared if declared else ())}
        return all(name in compared for name, *_ in mapping.rule.attributes)

    def rule_sql(self, field: str) -> str:
        steps, cell = self._rules(field), self._step_sql(field)
        ids = literals(stamps.step_id(step.version) for step in steps)
        at = f"list_position({ids}, {cell}[:{stamps.STEP_ID}])"
        evidence = ", ".join(literals(step.rule.evidence) for step in steps)
        return f"""{literals(step.rule.name for step in steps)}[{at}] AS rule,
            {literals(step.version for step in steps)}[{at}] AS rule_version,
            ([{evidence}]::VARCHAR[][])[{at}] AS table_versions, regexp_extract_all({cell}, 'lin:[^ ]+') AS cited"""

    def rests_on_sql(self, field: str, is_meant: Callable[[Mapping], bool]) -> str | None:
        ids = [stamps.step_id(step.version) for step in self._rules(field) if is_meant(step)]
        if not ids:
            return None
        # A value that replaced an interim one is taken to rest on it.
        step, interim = self._step_sql(field), quoted(raw_name(self._interim_slot))
        tests = [f"starts_with({step}, '{one}') OR contains({interim}, '\"{one}')" for one in ids]
        return f"({' OR '.join(tests)})"

    def wording(self, field: str, column: Callable[[str], pa.Array]) -> Wording:
        _, step, *raw = map(column, raw_columns(self.definition, field))
        return Wording(step, pc.binary_join_element_wise(*raw, "\x1f") if raw else blanks(len(step)))

    def citing_sql(self, field: str) -> str:
        return f"contains({self._step_sql(field)}, 'lin:')"

    def cited_by(self, record: Record) -> Iterator[str]:
        for field in self.definition.fields:
            yield from stamps.inputs_of(record.raw(self._step_slot(field)))

    def ever_cited(self, blobs: Blobs) -> Iterator[str]:
        slots = [self._step_slot(field) for field in self.definition.fields]
        for t in range(len(self.source.tables)):
            for step in self._distinct_cells(blobs, t, slots):
                yield from stamps.inputs_of(step)

    def interim_slots(self) -> list[int]:
        return [self._interim_slot]

    def interim_records(self, blobs: Blobs, record: Record) -> Iterator[tuple[str, Record]]:
        # Each is taken to be first stated in this row. One that was not has another token, and is found where it was.
        origin, pages = record.t * TABLE_SPAN + record.position, PagesOfRows(blobs, self.source)
        for field, value, step, _ in read_interim(record.raw(self._interim_slot)):
            cells = {
                f"{field}.value": value,
                f"{field}.origin": origin,
                f"{field}.context": pages.context(origin, self._rule_named(step)),
                **self._named_cells(field, [value, step]),
            }
            yield field, replace(record, cells={**record.cells, **cells})

    def interim_tokens(self, blobs: Blobs, t: int, where: Filter) -> Iterator[tuple[str, str]]:
        for cell in self._distinct_cells(blobs, t, [self._interim_slot], where):
            yield from ((interim.field, interim.token) for interim in read_interim(cell))

    @property
    def _interim_slot(self) -> int:
        return self.definition.attributes.index(stamps.INTERIM)

    def _step_slot(self, field: str) -> int:
        return self.definition.attributes.index(stamps.step_cell(field))

    def _step_sql(self, field: str) -> str:
        return quoted(raw_name(self._step_slot(field)))

    def _rules(self, field: str) -> list[Mapping]:
        return [step for step in self.definition.steps if step.rule.field == field]

    def _rule_named(self, step: str) -> Mapping:
        return self.definition.steps_by_id[step[: stamps.STEP_ID]]

    def _distinct_cells(self, blobs: Blobs, t: int, slots: list[int], where: Filter | None = None) -> Iterator[str]:
        for part in read_table(blobs, self.definition, self.source.tables[t], t, Shape(slots=slots), where):
            for slot in slots:
                yield from part[raw_name(slot)].unique().to_pylist()
