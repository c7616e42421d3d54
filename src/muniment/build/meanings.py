"""What the cells that identify a record without an id mean, however each release spells them."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.names import Attribute
from muniment.model.rules import RuleDefinition, Type
from muniment.model.state import Convention, SourceDefinition
from muniment.rules import types
from muniment.rules.convention import AmbiguousError
from muniment.rules.evaluate import Evaluator
from muniment.rules.kinds.base import kinds_in
from muniment.rules.kinds.sql import SqlKind
from muniment.store.blobs import Blobs
from muniment.store.tables import raw_columns, raw_name
from muniment.support.columns import filled, null_if_blank, trimmed, whole, without_zero_fraction

_ISO_DAY = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"


def identifying_fields(definition: SourceDefinition) -> dict[Attribute, str]:
    """For each identifying column that has one, the field whose value helps to say what its cell means."""
    found: dict[Attribute, str] = {}
    rules = [mapping.rule for mapping in definition.mappings]
    for rule in sorted(rules, key=lambda rule: (not rule.is_id, rule.kind != "from", rule.type == "text", rule.field)):
        if _only_reads(rule) and set(rule.attributes) <= set(definition.match.content):
            for attribute in rule.attributes:
                found.setdefault(attribute, rule.field)
    return found


def _only_reads(rule: RuleDefinition) -> bool:
    """A lookup, a rounding or an expression that makes a label may give two different cells one value."""
    if rule.kind not in ("from", "sql") or rule.spatial or rule.places is not None or set(kinds_in(rule)) - {SqlKind}:
        return False
    if rule.is_id:
        return True
    return len(rule.attributes) == 1 and (rule.kind == "from" or types.has_convention(rule.type))


def with_values(
    blobs: Blobs, definition: SourceDefinition, part: pa.Table, conventions: Mapping[str, Convention]
) -> pa.Table:
    """A part of a new capture, with the values of its `identifying_fields` as a stored table has them."""
    for field in dict.fromkeys(identifying_fields(definition).values()):
        cells = [whole(part[name]) for name in raw_columns(definition, field)]
        values, reasons = Evaluator(blobs, definition.fields[field]).run(cells, len(part), conventions[field])
        part = part.append_column(f"{field}.value", values).append_column(f"{field}.reason", reasons)
    return part


def meanings(definition: SourceDefinition, rows: pa.Table) -> dict[Attribute, pa.Array]:
    """For each identifying column of some rows, a text that is equal where its cells mean the same."""
    return {
        attribute: without_zero_fraction(_meaning(definition, rows, attribute))
        for attribute in definition.match.content
    }


def _meaning(definition: SourceDefinition, rows: pa.Table, attribute: Attribute) -> pa.Array:
    cells = trimmed(whole(rows[raw_name(definition.attributes.index(attribute))]))
    field, entity = identifying_fields(definition).get(attribute), definition.match.entity
    if entity and attribute in entity.attributes:
        return cells
    if not field:
        return pc.coalesce(_as_number_or_day(cells), _as_words(cells))

    rule = definition.fields[field].rule
    values = whole(pc.if_else(rows[f"{field}.reason"].is_null(), rows[f"{field}.value"], None))
    if rule.kind == "sql":
        values = null_if_blank(pc.fill_null(values, ""))  # an expression may blank several cells that differ
    if rule.is_id or (rule.kind == "from" and rule.type != "text"):
        return pc.coalesce(values, cells)
    if rule.type == "text":
        values = pc.coalesce(values, cells)
        return pc.coalesce(_as_number_or_day(values), _as_words(values))
    # An expression may keep only a part of a cell, such as its year, so it speaks only where the cell is not plain.
    return pc.coalesce(_as_number_or_day(cells), values, _as_words(cells))


def _as_words(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.utf8_upper(cells), r"\s+", " ")


def _as_number_or_day(cells: pa.Array) -> pa.Array:
    """One spelling for all that a field of dates or of decimals would read alike. Null for any other cell."""
    days = pc.replace_substring_regex(_read_as("timestamp", cells), "T00:00:00Z?$", "")
    if mostly_days(pc.coalesce(days, cells)):  # or else 20210115 is a number
        return days
    return pc.coalesce(_read_as("decimal", cells), days)


def _read_as(kind: Type, cells: pa.Array) -> pa.Array:
    try:
        convention = types.settle(lambda look: [look(cells)], kind)
    except AmbiguousError:
        return pa.nulls(len(cells), pa.string())
    return null_if_blank(types.parse(cells, kind, convention).values)


def mostly_days(meaning: pa.Array) -> bool:
    """Whether most of a column's meanings are days."""
    return bool(2 * pc.match_substring_regex(meaning, _ISO_DAY).true_count > filled(meaning).true_count)
