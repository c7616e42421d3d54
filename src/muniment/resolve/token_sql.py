"""Tokens as SQL over rows of the shape that `store.tables` reads."""

from collections.abc import Sequence

from muniment.model import tokens
from muniment.model.layout import TABLE_SPAN
from muniment.model.state import Mapping, Source
from muniment.resolve.claims import context_of
from muniment.sql import literal, pick, quoted
from muniment.store.tables import raw_name


def _digest(context: str, items: Sequence[str]) -> str:
    encoded = ", ".join(f"strlen({item}), ':', {item}" for item in items)
    return f"sha256(concat({context}, {encoded}))"


def token_of(source: Source, field: str) -> str:
    definition, tables = source.definition, range(len(source.tables))
    rule, value, origin = definition.fields[field].rule, quoted(f"{field}.value"), quoted(f"{field}.origin")
    if rule.derived:
        items = [value, *(token_of(source, item.field) for item in rule.inputs)]
    else:
        items = ["key", *(quoted(raw_name(definition.attributes.index(name))) for name in rule.attributes), value]
    t = f"({origin} // {TABLE_SPAN})"
    start = pick([f"lin:{tokens.prefix_of(source.capture_of(index).address)}-" for index in tables], t)
    context = pick([context_of(source, index, field) for index in tables], t)
    return f"concat({start}, {origin} % {TABLE_SPAN}, '-', {_digest(context, items)})"


def token_across(mapping: Mapping, value: str, inputs: Sequence[str]) -> str:
    context = literal(tokens.derived_context(mapping.version, mapping.rule.field))
    locator = f"regexp_extract({inputs[0]}, '^lin:[0-9a-f]+-[0-9]+')"
    return f"concat({locator}, 'x-', {_digest(context, [value, *inputs])})"
