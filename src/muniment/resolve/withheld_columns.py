"""WITHHELD in a column of values. It is no number, date or shape, so it must not reach a rule or a typed column."""

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.withheld import WITHHELD
from muniment.store.blobs import Blobs


def are_withheld(values: pa.Array) -> pa.Array:
    """Which values of a masked store stand for one that is suppressed."""
    return pc.fill_null(pc.equal(values, WITHHELD), False)


def without_withheld(blobs: Blobs, values: pa.Array, instead: str | None = "") -> pa.Array:
    """The values, with a blank or a null in place of each that is withheld."""
    if not blobs.mask:
        return values
    return pc.if_else(are_withheld(values), pa.scalar(instead, values.type), values)


def as_delivered(blobs: Blobs, type: str, values: pa.Array, tokens: pa.Array) -> tuple[pa.Array, pa.Array]:
    """A field's two columns. A withheld value says so in its token's, and in its own too if that holds text."""
    if not blobs.mask:
        return values, tokens
    tokens = pc.if_else(are_withheld(values), WITHHELD, tokens)
    if type == "text":
        return values, tokens
    return without_withheld(blobs, values, None), tokens
