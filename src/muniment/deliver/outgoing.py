"""A table on its way to a file. The writers know only this, so exports and query results share them."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, Protocol

import pyarrow as pa

from muniment.model.rules import Type

Kind = Type | Literal["token", "double", "json"]
"""A field's type; or a token, a computed number that was never exact, or a list or struct as JSON."""


class OutgoingColumn(NamedTuple):
    name: str
    kind: Kind
    bare: bool = False
    """Its text is JSON, and in a file of JSON it stands without quotes."""


class Typed(NamedTuple):
    schema: pa.Schema
    batches: Iterator[pa.Table]


class Outgoing(Protocol):
    name: str
    """Of its layer or sheet."""
    noun: str
    """What its rows are, in the plural."""
    columns: Sequence[OutgoingColumn]
    keys: int
    """How many of the first columns identify a row."""
    canonical: bool
    """Whether every cell is a value of its column's type. A query can also give -inf, or call any text a shape."""
    without_shapes: str
    """The advice if a format needs a geometry, and it has none."""

    def text(self) -> Iterator[pa.Table]:
        """Its rows, with every cell as text. No batch is empty."""

    def typed(self) -> Typed:
        """Its rows for Parquet. A geometry stays text."""

    def plainly_typed(self) -> Typed:
        """Its rows for a map layer, which has only integers, doubles, booleans, dates and text."""
