"""Merged copies of small tables. With them, years of nightly changes are read from a handful of blobs.

Every 8th table gets a copy of the rows of the last 8, every 64th of the last 64, and every 512th of the last 512. A
copy adds nothing to what the tables say, and whoever reads a source gets the same rows with it as without.
"""

from collections.abc import Sequence
from itertools import groupby

import pyarrow as pa
from msgspec.structs import replace

from muniment.model.canonical import version_of
from muniment.model.state import Merged, Source, Table
from muniment.store.blobs import Blobs
from muniment.store.stretches import stretches
from muniment.store.tables import RECORDS, Shape, as_stored, put_table, vanished_keys

SPANS: tuple[int, ...] = (512, 64, 8)
SMALL = 2_000
"""A table with more rows takes longer to read than to open, so a copy of it would save little."""
_MOST_ROWS = 65_536


def is_due(tables: Sequence[Table]) -> bool:
    """Whether the last of these tables should have a merged copy."""
    return _planned(tables) is not None


def merged_copy(blobs: Blobs, source: Source, done: Merged | None) -> Merged | None:
    """The copy that the source's last table should have, if any. `done` is kept if it is of the same tables."""
    planned = _planned(source.tables)
    if not planned:
        return None
    # A field's chain takes in its values and origins in every table so far.
    chains = {field: column.chain for field, column in source.tables[-1].columns.items()}
    step = version_of(planned, [table.step for table in source.tables[planned.first :]], chains)
    if done and done.step == step:
        return done
    return copy_again(blobs, source, replace(planned, step=step))


def _planned(tables: Sequence[Table]) -> Merged | None:
    """The longest span that ends with these tables, and whose copy would be of use and not too large."""
    count = len(tables)
    for span in SPANS:
        if count % span:
            continue
        sizes = {t: _rows(tables[t]) for t in range(count - span, count)}
        copied = [rows for rows in sizes.values() if rows <= SMALL]
        if len(copied) > 1 and sum(copied) <= _MOST_ROWS:
            apart = tuple(t for t, rows in sizes.items() if rows > SMALL)
            return Merged(step="", first=count - span, rows="", apart=apart)
    return None


def copy_again(blobs: Blobs, source: Source, merged: Merged) -> Merged:
    """Store the copy that ends with the source's last table, from the tables and smaller copies of its span."""
    source = replace(source, tables=(*source.tables[:-1], replace(source.tables[-1], merged=None)))
    every = Shape.whole(source.definition).schema
    rows, vanished = [every.empty_table()], [vanished_keys(blobs, source, ())]
    for is_apart, neighbours in groupby(range(merged.first, len(source.tables)), merged.apart.__contains__):
        if is_apart:
            continue
        tables = list(neighbours)
        vanished.append(vanished_keys(blobs, source, tables))
        for stretch in stretches(source, tables):
            rows += as_stored(blobs, source, stretch)
    copy = pa.concat_tables(rows, promote_options="default").combine_chunks()
    names = [name for name in every.names if name in ("t", *RECORDS.names) or copy[name].null_count < len(copy)]
    gone = pa.concat_tables(vanished).combine_chunks()
    return replace(
        merged, rows=put_table(blobs, copy.select(names)), vanished=put_table(blobs, gone) if len(gone) else None
    )


def _rows(table: Table) -> int:
    return sum(part.rows for part in table.parts) + table.counts.vanished
