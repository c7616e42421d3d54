"""Tokens as SQL over rows of the shape that `store.tables` reads."""

from collections.abc import Container, Sequence

from muniment.model import tokens
from muniment.model.layout import TABLE_SPAN
from muniment.model.state import Mapping, Source, SourceDefinition
from muniment.resolve.claims import context_of
from muniment.store.tables import raw_columns
from muniment.support.sql import literal, pick, quoted


def _encoded(items: Sequence[str]) -> str:
    return ", ".join(f"strlen({item}), ':', {item}" for item in items)


ENCODED_KEY = f"concat({_encoded(['key'])})"


def _digest(start: str, items: Sequence[str]) -> str:
    return f"sha256(concat({start}, {_encoded(items)}))"


def _cells(definition: SourceDefinition, field: str) -> list[str]:
    return list(map(quoted, raw_columns(definition, field)))


def stamped_items(definition: SourceDefinition, field: str) -> str:
    value, step, *raw = _cells(definition, field)
    kept = (f"if(concat({', '.join(raw[n:])}) = '', '', concat({_encoded([cell])}))" for n, cell in enumerate(raw))
    return f"concat({', '.join([_encoded(['key', value, step]), *kept])})"


def token_of(source: Source, field: str, known: Container[str] = (), key: str = ENCODED_KEY) -> str:
    """`known` are the inputs whose tokens the rows already have, as `FIELD.token`."""
    definition, tables = source.definition, range(len(source.tables))
    rule, value, origin = definition.fields[field].rule, quoted(f"{field}.value"), quoted(f"{field}.origin")
    t = f"({origin} // {TABLE_SPAN})"
    if definition.stamped:
        context = quoted(f"{field}.context")
        digest = f"sha256(concat({context}, {stamped_items(definition, field)}))"
    else:
        inputs = [
            quoted(f"{one.field}.token") if one.field in known else token_of(source, one.field) for one in rule.inputs
        ]
        context = pick([context_of(source, index, field) for index in tables], t)
        digest = (
            _digest(context, [value, *inputs])
            if rule.derived
            else _digest(f"{context}, {key}", [*_cells(definition, field), value])
        )
    start = pick([f"lin:{source.capture_of(index).prefix}-" for index in tables], t)
    return f"concat({start}, {origin} % {TABLE_SPAN}, '-', {digest})"


def token_across(mapping: Mapping, value: str, inputs: Sequence[str]) -> str:
    context = literal(tokens.derived_context(mapping.version, mapping.rule.field))
    locator = f"regexp_extract({inputs[0]}, '^lin:[0-9a-f]+-[0-9]+')"
    return f"concat({locator}, 'x-', {_digest(context, [value, *inputs])})"
