"""Pieces of SQL. Whatever a user wrote stays a name or a text."""

from collections.abc import Iterable, Sequence


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def single_quoted(text: str) -> str:
    """Also for the SQL of ArcGIS and Socrata."""
    return "'" + text.replace("'", "''") + "'"


def literal(value: str | None) -> str:
    if value is None:
        return "NULL::VARCHAR"
    return "(" + single_quoted(value).replace("\0", "' || chr(0) || '") + ")"


def literals(values: Iterable[str]) -> str:
    return f"([{', '.join(map(literal, values))}]::VARCHAR[])"


def limited(limit: int | None) -> str:
    return "" if limit is None else f"LIMIT {int(limit)}"


def pick(choices: Sequence[str | None], index: str) -> str:
    """The choice at an index that counts from 0."""
    if len(set(choices)) <= 1:
        return literal(choices[0] if choices else None)
    return f"[{', '.join(map(literal, choices))}][{index} + 1]"
