"""A worker may quote an object whole, where the reader of JSON gives a column for each of its members."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
import pyarrow as pa

from muniment.model.names import fold
from muniment.model.stamps import WRAPPERS
from muniment.proof.sameness import is_its_double, passes_for, stands_for
from muniment.read.json_text import decode_as_written, encoded
from muniment.support.columns import texts


def member_columns(name: str, own: str | None, columns: Sequence[str]) -> dict[str, str]:
    """By its path within an attribute, the column of each member. `own` is the attribute's column, if it has one."""
    for path in [own] if own else [wrapper + name for wrapper in WRAPPERS]:
        within = [column for column in columns if fold(column).startswith(fold(f"{path}."))]
        if within:
            return {column.split(".", path.count(".") + 1)[-1]: column for column in within}
    return {}


def as_objects(own: pa.Array, members: Mapping[str, pa.Array]) -> pa.Array:
    """An attribute's own cell, or where it has members, JSON of their texts by path."""
    cells = []
    for cell, row in zip(own.to_pylist(), pa.table(members).to_pylist(), strict=True):
        filled = {path: text for path, text in row.items() if text}
        cells.append(msgspec.json.encode(filled).decode() if filled else cell)
    return texts(cells)


def object_passes_for(quote: str, cell: str) -> bool:
    """Whether a quoted object has just the members of a cell of `as_objects`, each quoted truly."""
    pairs = _paired(quote, cell)
    return pairs is not None and all(passes_for(ours, theirs) for ours, theirs in pairs)


def object_stands_for(quote: str, cell: str) -> bool:
    """Whether it has also lost nothing of any member."""
    pairs = _paired(quote, cell)
    return bool(pairs) and all(_is_whole(ours, theirs) for ours, theirs in pairs or ())


def _is_whole(quote: str, cell: str) -> bool:
    return quote == cell or is_its_double(quote, cell) or stands_for(f"[{quote}]", f"[{cell}]")


def _paired(quote: str, cell: str) -> list[tuple[str, str]] | None:
    """The texts of each member in both. None if they are not objects with the same members."""
    try:
        ours, theirs = (dict(_members(decode_as_written(text), "")) for text in (quote, cell or "{}"))
    except (ValueError, RecursionError):
        return None
    if not quote.startswith("{") or ours.keys() != theirs.keys():
        return None
    return [(ours[path], theirs[path]) for path in ours]


def _members(value: object, path: str) -> Iterator[tuple[str, str]]:
    """Those that are not blank, since the reader does not tell a blank one from one that is absent."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _members(item, f"{path}.{name}")
    elif text := (value if isinstance(value, str) else encoded(value)).strip():
        yield path, text
