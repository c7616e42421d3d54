"""Tokens as SQL over rows of the shape that `store.tables` reads. `resolve.claims` makes the same ones singly."""

from muniment.model import tokens
from muniment.model.layout import TABLE_SPAN
from muniment.model.state import Mapping, Source
from muniment.resolve.kinds import kind_of
from muniment.resolve.kinds.base import encoded_sql
from muniment.support.sql import literal, pick, quoted


def with_input_tokens(source: Source, rows: str, *fields: str) -> str:
    """The rows, with a column `FIELD.token` for each derived field that any of these is derived from."""
    definition = source.definition
    inputs = [item.field for field in fields for item in definition.fields[field].rule.inputs]
    for name in definition.closure(*inputs):
        if definition.fields[name].rule.derived:
            # Without `unnest`, DuckDB would write this out again wherever it is used, which doubles at every step.
            rows = f"(SELECT *, unnest([{token_of(source, name)}]) AS {quoted(f'{name}.token')} FROM {rows})"
    return rows


def token_of(source: Source, field: str) -> str:
    """The token of each row's claim. If the field may be derived, the rows must be those of `with_input_tokens`."""
    fields, inputs = source.definition.fields, []
    for item in fields[field].rule.inputs:
        if fields[item.field].rule.derived:
            inputs.append(quoted(f"{item.field}.token"))
        else:
            inputs.append(token_of(source, item.field))
    origin = quoted(f"{field}.origin")
    starts = [f"lin:{source.capture_of(t).prefix}-" for t in range(len(source.tables))]
    start = pick(starts, f"({origin} // {TABLE_SPAN})")
    return f"concat({start}, {origin} % {TABLE_SPAN}, '-', {kind_of(source).digest_sql(field, inputs)})"


def id_number(entity: str) -> str:
    """`tokens.id_number`, from SQL for an id."""
    return f"(('0x' || sha256({entity})[:12])::BIGINT % {tokens.ID_NUMBERS} + 1)"


def token_aggregated(mapping: Mapping, jurisdiction: str) -> str:
    """The token of an aggregate, over rows with `entity`, `value`, `members` (a count) and their `digest`."""
    start = literal(f"lin:{tokens.prefix_of(mapping.version)}-")
    position = f"{id_number('entity')} * {tokens.MEMBER_COUNTS} + members % {tokens.MEMBER_COUNTS}"
    context = literal(tokens.aggregate_context(mapping.version, mapping.rule.field))
    items = encoded_sql([literal(jurisdiction), "entity", "value", "digest"])
    return f"concat({start}, {position}, 'x-', sha256(concat({context}, {items})))"
