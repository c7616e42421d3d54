"""Where two readings of the same bytes differ, as they do once a reader has been mended."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.state import SourceDefinition, Table
from muniment.store.blobs import Blobs
from muniment.store.tables import Shape, raw_name, read_table
from muniment.support.columns import whole


class Read(NamedTuple):
    """A capture's table, with the definition that it was made under."""

    definition: SourceDefinition
    table: Table


def keys_read_otherwise(blobs: Blobs, one: Read, other: Read, field: str) -> pa.Array:
    """The keys of the records that only one reading has, or of whose field the two say different things."""
    rows = [_rows(blobs, side, field) for side in (one, other)]
    keys = []
    for own, theirs in (rows, rows[::-1]):
        alike = pc.is_in(own["said"], whole(theirs["said"]))
        keys.append(whole(own["key"].filter(pc.invert(alike))))
    return pc.unique(pa.concat_arrays(keys))


def _rows(blobs: Blobs, read: Read, field: str) -> pa.Table:
    """Each record's key, and as one text all that its claim rests on."""
    slots = read.definition.slots(field)
    shape = Shape([field], slots, origins=False)
    rows = pa.concat_tables([shape.schema.empty_table(), *read_table(blobs, *read, 0, shape)])
    names = ["position", "key", "entity", "effective", f"{field}.value", *map(raw_name, slots)]
    cells = [rows[name].cast(pa.large_string()) for name in names]
    said = pc.binary_join_element_wise(*cells, pa.scalar("\0", pa.large_string()), null_handling="replace")
    return pa.table({"key": rows["key"], "said": said})
