"""What is sealed of a table, of a rule's table and of corrections, and in which groups. See docs/seals.md."""

from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa

from muniment.model.canonical import version_of
from muniment.model.captures import Capture
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.rules import Lookup, Rates
from muniment.model.seals import ENTITY, KEY, Groups, Seal, SealSubject
from muniment.model.state import SourceDefinition, Table
from muniment.read import versions
from muniment.rules.kinds.base import kinds_in
from muniment.rules.lookup import TableRows
from muniment.store.blobs import Blobs
from muniment.store.seals import POSITION, Sealable, make_seal
from muniment.store.tables import RECORDS, get_table, raw_name
from muniment.support.columns import texts

CORRECTION_GROUPS: Groups = (("jurisdiction", "entity", "field", "value", "unit", "reason", "evidence"),)


def records_to_seal(
    blobs: Blobs, source: SourceDefinition, capture: Capture, table: Table, in_memory: Sequence[pa.Table] | None = None
) -> Sealable:
    """A table's rows, with the publisher's names for its columns. `in_memory` saves reading its parts back."""
    stored_as = {name: raw_name(slot) for slot, name in enumerate(table.found) if name}
    stored_as |= {POSITION: "position", KEY: "key", ENTITY: "entity"}

    def read(part: int, names: Sequence[str]) -> pa.Table:
        columns = [stored_as[name] for name in names]
        if in_memory:
            return in_memory[part].select(columns).rename_columns(names)
        records = get_table(blobs, table.parts[part].records, [name for name in columns if name in RECORDS.names])
        found = dict(zip(records.column_names, records.columns, strict=True))
        if raw_columns := [name for name in columns if name not in RECORDS.names]:
            raw = get_table(blobs, table.parts[part].raw, raw_columns)
            found.update(zip(raw.column_names, raw.columns, strict=True))
        return pa.table([found[name] for name in columns], names)

    subject = SealSubject(
        "records",
        capture.address,
        source=source.name,
        reader=table.reader,
        published=capture.published,
        entity_kind=source.kind,
    )
    return Sealable(subject=subject, version=table.step, sizes=[part.rows for part in table.parts], read=read)


def record_groups(
    definition: SourceDefinition, table: Table, personal: Collection[int], aggregated: Collection[str]
) -> Groups:
    """How a table's columns are grouped, given which of its source's attributes are personal.

    `aggregated` has the fields that any aggregate rests on. Their columns are kept from the rest, since the proof of an
    aggregate opens thousands of records.
    """
    if not definition.traits.runs_rules:
        # A worker's step may cite anyone's tokens, so each field goes only with its own claim.
        return ((KEY, ENTITY), *(column_names(table, definition.slots(field)) for field in definition.fields))
    mapped = column_names(table, sorted(definition.slots(*definition.fields)))
    apart = column_names(table, personal)
    plain = [name for name in mapped if name not in apart]
    needed = column_names(table, definition.slots(*aggregated)) if aggregated else plain
    first = (KEY, ENTITY, *(name for name in plain if name in needed))
    rest = tuple(name for name in plain if name not in needed)
    return tuple(filter(None, (first, rest, *((name,) for name in mapped if name in apart))))


def column_names(table: Table, slots: Collection[int]) -> tuple[str, ...]:
    """What a table's file calls some attributes, each name once. A column that the file lacks is left out."""
    return tuple(dict.fromkeys(filter(None, (table.found[slot] for slot in slots))))


def rows_to_seal(table: Lookup | Rates, rows: TableRows) -> Sealable:
    """The rows of a rule's table, as today's reader gives them."""
    columns = {POSITION: pa.array(rows.positions, pa.int64())}
    for index, name in enumerate(rows.columns):
        columns[name] = texts(row[index] for row in rows.rows)
    return Sealable.of_table(SealSubject("rows", table.table), version_of_rows(table), pa.table(columns))


def row_groups(rows: TableRows) -> Groups:
    """A row of a rule's table is disclosed with all the columns that the rule reads."""
    return (tuple(dict.fromkeys(rows.columns)),)


def version_of_rows(table: Lookup | Rates) -> str:
    """What `Source.rule_seals` calls a rule's table."""
    return version_of(table, versions.current(table.reader))


def seal_rule_tables(blobs: Blobs, definition: SourceDefinition, earlier: Mapping[str, Seal]) -> dict[str, Seal]:
    """A seal for each table that a source's rules consult, for `Source.rule_seals`. `earlier` ones are kept."""
    seals = {}
    for mapping in definition.mappings:
        for kind in kinds_in(mapping.rule):
            table = kind.table(mapping.rule)
            if not table:
                continue
            name = version_of_rows(table)
            if name in earlier:
                seals[name] = earlier[name]
            elif name not in seals and (rows := kind.rows(blobs, mapping)).rows:
                seals[name] = make_seal(blobs, rows_to_seal(table, rows), row_groups(rows))
    return seals


def corrections_to_seal(decision: CorrectDecision) -> Sealable:
    """A row for each of a decision's corrections. It leaves out what the sources said, and any other column."""
    items = decision.corrections
    numbers = range(1, len(items) + 1)
    documents = decision.evidence
    if decision.salt:  # the first is its table, whose hash would confirm a guess at the other rows
        documents = documents[1:]
    evidence = " ".join(file.address for file in documents)
    columns = {
        POSITION: pa.array(numbers, pa.int64()),
        "jurisdiction": texts(item.jurisdiction for item in items),
        "entity": texts(item.entity for item in items),
        "field": texts(item.field for item in items),
        "value": texts(item.value for item in items),
        "unit": texts(item.unit or "" for item in items),
        "reason": texts(decision.reason_for(number) for number in numbers),
        "evidence": texts(evidence for _ in items),
    }
    subject = SealSubject("corrections", decision.act, occurrence=decision.occurrence, entity_kind=decision.entity_kind)
    return Sealable.of_table(subject, decision.act, pa.table(columns))
