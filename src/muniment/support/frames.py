"""Tables of pandas, Polars and Arrow: in as Arrow, and out as the kind that came in."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import pyarrow as pa

from muniment.support.errors import InputError, suggest


def is_frame(given: object) -> bool:
    """Whether it is a pandas or Polars DataFrame, or a pyarrow Table."""
    return isinstance(nw.from_native(given, eager_only=True, pass_through=True), nw.DataFrame)


def _open(frame: Any) -> Any:
    try:
        return nw.from_native(frame, eager_only=True)
    except (TypeError, ValueError) as error:
        advice = "Give a pandas or Polars DataFrame or a pyarrow Table, with distinct column names; collect a lazy one."
        raise InputError(f"That {type(frame).__name__} is not a table: {str(error).splitlines()[0]}", advice) from None


def names_of(frame: Any) -> list[str]:
    """The names of a frame's columns, without any that are not text."""
    return [name for name in _open(frame).columns if isinstance(name, str)]


def to_arrow(frame: Any, names: Sequence[str]) -> pa.Table:
    """These columns of a frame. Raises InputError if one is missing or mixes types."""
    opened = _open(frame)
    columns = {}
    for name in names:
        if name not in opened.columns:
            advice = suggest(name, names_of(frame)) + " An index is not a column."
            raise InputError(f'The table has no column "{name}".', advice)
        try:
            columns[name] = opened[name].to_arrow()
        except (pa.ArrowException, OverflowError):
            raise InputError(f'The column "{name}" mixes several types.', "Give it one, such as text.") from None
    return pa.table(columns)


def with_columns(frame: Any, columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> Any:
    """A frame of the same kind with these columns added row for row, whatever index it has."""
    opened = _open(frame)
    added: Any = nw.from_arrow(pa.table(dict(columns)), backend=opened.implementation)
    return opened.with_columns(added[name] for name in columns).to_native()
