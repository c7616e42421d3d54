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
_DAY_AND_MONTH = r"^([0-9]{1,2}[-/.](?:[0-9]{1,2}|[A-Za-z]{3})[-/.])"
_EITHER_ORDER = r"^[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}"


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


def meanings(definition: SourceDefinition, rows: pa.Table, other: pa.Table) -> dict[Attribute, pa.Array]:
    """For each identifying column of some rows, a text that is equal where its cells mean the same.

    The `other` rows, which these are compared with, say whether the day or the month comes first if these do not.
    """
    return {
        attribute: without_zero_fraction(_meaning(definition, rows, other, attribute))
        for attribute in definition.match.content
    }


def cells_of(definition: SourceDefinition, rows: pa.Table, attribute: Attribute) -> pa.Array:
    """One column as it was published, without padding."""
    return trimmed(whole(rows[raw_name(definition.attributes.index(attribute))]))


def _meaning(definition: SourceDefinition, rows: pa.Table, other: pa.Table, attribute: Attribute) -> pa.Array:
    def as_number_or_day(own: pa.Array) -> pa.Array:
        return _as_number_or_day(own, cells_of(definition, other, attribute))

    cells = cells_of(definition, rows, attribute)
    field, entity = identifying_fields(definition).get(attribute), definition.match.entity
    if entity and attribute in entity.attributes:
        return cells
    if not field:
        return pc.coalesce(as_number_or_day(cells), _as_words(cells))

    rule = definition.fields[field].rule
    values = whole(pc.if_else(rows[f"{field}.reason"].is_null(), rows[f"{field}.value"], None))
    if rule.kind == "sql":
        values = null_if_blank(pc.fill_null(values, ""))  # an expression may blank several cells that differ
    if rule.is_id or (rule.kind == "from" and rule.type != "text"):
        return pc.coalesce(values, cells)
    if rule.type == "text":
        values = pc.coalesce(values, cells)
        return pc.coalesce(as_number_or_day(values), _as_words(values))
    # An expression may keep only a part of a cell, such as its year, so it speaks only where the cell is not plain.
    return pc.coalesce(as_number_or_day(cells), values, _as_words(cells))


def _as_words(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.utf8_upper(cells), r"\s+", " ")


def _as_number_or_day(cells: pa.Array, others: pa.Array) -> pa.Array:
    """One spelling for all that a field of dates or of decimals would read alike. Null for any other cell."""
    dated = _with_centuries(cells)
    moments = _read_as("timestamp", dated, dated)
    if moments.null_count == len(moments) and pc.match_substring_regex(dated, _EITHER_ORDER).true_count:
        moments = _read_as("timestamp", dated, _with_centuries(others))
    days = pc.replace_substring_regex(moments, "T00:00:00Z?$", "")
    if mostly_days(pc.coalesce(days, cells)):  # or else 20210115 is a number
        return days
    return pc.coalesce(_read_as("decimal", cells, cells), pc.if_else(pc.equal(dated, cells), days, None))


def _with_centuries(cells: pa.Array) -> pa.Array:
    """No value is made from this guess. It only lets 09-Apr-13 be compared with other days."""
    recent = pc.replace_substring_regex(cells, rf"{_DAY_AND_MONTH}([0-4][0-9](?: |$))", r"\120\2")
    return pc.replace_substring_regex(recent, rf"{_DAY_AND_MONTH}([5-9][0-9](?: |$))", r"\119\2")


def _read_as(kind: Type, cells: pa.Array, written_like: pa.Array) -> pa.Array:
    try:
        convention = types.settle(lambda look: [look(written_like)], kind)
    except AmbiguousError:
        return pa.nulls(len(cells), pa.string())
    return null_if_blank(types.parse(cells, kind, convention).values)


def mostly_days(meaning: pa.Array) -> bool:
    """Whether most of a column's meanings are days."""
    return mostly_like(meaning, _ISO_DAY)


def mostly_like(meaning: pa.Array, pattern: str) -> bool:
    """Whether most of a column's meanings match a regular expression. Blanks do not count."""
    return bool(2 * pc.match_substring_regex(meaning, pattern).true_count > filled(meaning).true_count)
