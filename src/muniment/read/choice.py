"""Telling a file's real tables from the styles, links and notes that come with them."""

from collections.abc import Iterable, Sequence

from muniment.read.protocol import hits


def without_helpers(
    candidates: dict[str, Sequence[str]], hints: Sequence[str], helpers: Iterable[str]
) -> dict[str, Sequence[str]]:
    """Each candidate's columns, less the helpers'. A helper stays if it fits the project better than any real table."""
    aside = set(helpers)
    best = max((hits(columns, hints) for name, columns in candidates.items() if name not in aside), default=-1)
    return {name: columns for name, columns in candidates.items() if name not in aside or hits(columns, hints) > best}
