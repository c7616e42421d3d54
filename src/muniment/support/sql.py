"""Pieces of SQL. Whatever a user wrote stays a name or a text."""

from collections.abc import Iterable, Sequence


def quoted(name: str) -> str:
    """A name, as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def single_quoted(text: str) -> str:
    """A text in standard SQL, as ArcGIS and Socrata take it too."""
    return "'" + text.replace("'", "''") + "'"


def literal(value: str | None) -> str:
    """A text or NULL for DuckDB. The text may hold a NUL."""
    if value is None:
        return "NULL::VARCHAR"
    return "(" + single_quoted(value).replace("\0", "' || chr(0) || '") + ")"


def literals(values: Iterable[str]) -> str:
    """A list of texts for DuckDB."""
    return f"([{', '.join(map(literal, values))}]::VARCHAR[])"


def limited(limit: int | None) -> str:
    """A LIMIT clause, or nothing for None."""
    return "" if limit is None else f"LIMIT {int(limit)}"


def pick(choices: Sequence[str | None], index: str) -> str:
    """SQL for the choice at `index`, which is an expression that counts from 0."""
    if not choices:
        return literal(None)
    if len(set(choices)) == 1:
        return literal(choices[0])
    return f"[{', '.join(map(literal, choices))}][{index} + 1]"
