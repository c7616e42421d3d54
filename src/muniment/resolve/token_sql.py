"""Tokens as SQL over rows of the shape that `store.tables` reads. `resolve.claims` makes the same ones singly."""

from collections.abc import Container, Sequence

from muniment.model import tokens
from muniment.model.layout import TABLE_SPAN
from muniment.model.state import Mapping, Source
from muniment.resolve.kinds import kind_of
from muniment.resolve.kinds.base import encoded_sql
from muniment.support.sql import literal, pick, quoted

ENCODED_KEY = f"concat({encoded_sql(['key'])})"


def token_of(source: Source, field: str, known: Container[str] = (), key: str = ENCODED_KEY) -> str:
    """The token of each row's claim. `known` are the inputs whose tokens the rows already have, as `FIELD.token`."""
    inputs = []
    for item in source.definition.fields[field].rule.inputs:
        if item.field in known:
            inputs.append(quoted(f"{item.field}.token"))
        else:
            inputs.append(token_of(source, item.field))
    origin = quoted(f"{field}.origin")
    starts = [f"lin:{source.capture_of(t).prefix}-" for t in range(len(source.tables))]
    start = pick(starts, f"({origin} // {TABLE_SPAN})")
    return f"concat({start}, {origin} % {TABLE_SPAN}, '-', {kind_of(source).digest_sql(field, inputs, key)})"


def token_across(mapping: Mapping, value: str, inputs: Sequence[str]) -> str:
    """The token of a value that is derived across an entity's records, from SQL for it and for its inputs' tokens."""
    context = literal(tokens.derived_context(mapping.version, mapping.rule.field))
    locator = f"regexp_extract({inputs[0]}, '^lin:[0-9a-f]+-[0-9]+')"
    return f"concat({locator}, 'x-', sha256(concat({context}, {encoded_sql([value, *inputs])})))"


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
