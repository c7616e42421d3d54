"""Telling a download that was cut inside a row, where 400091 would be read as 40, from a file saved without a line end.

A missing line end alone means nothing. It takes two of three signs: the line end is newly missing, keys vanish, or the
last row is damaged. A proxy may put an error page after the cut, so the last two count even with a line end.
"""

import pyarrow as pa

from muniment.model.clock import END_OF_TIME
from muniment.model.layout import in_words, locate
from muniment.model.state import Source, Table
from muniment.resolve.records import KeyHistory, Record, record_of
from muniment.store.blobs import Blobs
from muniment.store.tables import Shape, among, kept_table, read_table


def cut_short(blobs: Blobs, earlier: Source, before: Table, table: Table) -> str | None:
    """Why a new table's capture seems to have been cut, if it does. `before` is the one of `earlier` to compare."""
    for position in table.unended:
        signs = []
        if len(table.unended) > len(before.unended):
            signs.append("the one before it did not")
        if vanished := table.counts.vanished:
            signs.append("1 key vanishes" if vanished == 1 else f"{vanished:,} keys vanish")
        if damage := _damage(blobs, earlier, before, table, position):
            signs.append(damage)
        if len(signs) >= 2:
            place = in_words(locate(table.layouts, position))
            return f"it looks cut short: it stops in the middle of {place}; {'; '.join(signs)}"
    # A row in quarantine takes its own key away, which is no sign.
    newly_rejected = max(0, table.counts.rejected - before.counts.rejected)
    if table.broken_end and not before.broken_end and table.counts.vanished > newly_rejected:
        place = in_words(locate(table.layouts, table.broken_end))
        return f"it looks cut short: {place}, its last, is not a whole record; {table.counts.vanished:,} keys vanish"
    return None


def _damage(blobs: Blobs, earlier: Source, before: Table, table: Table, position: int) -> str | None:
    here = among("position", pa.array([position]))
    if table.rejects and table.counts.rejected > before.counts.rejected:
        rejects = kept_table(blobs, table.rejects)
        if len(rejects.filter(here(rejects))):
            return "that row is not a whole record"
    definition = earlier.definition
    for part in read_table(blobs, definition, table, len(earlier.tables), Shape.whole(definition), here):
        for row in map(record_of, part.to_pylist()):
            if any(_is_start_of(row, old, len(definition.attributes)) for old in _last_said(blobs, earlier, row.key)):
                return "that row is only the start of what it was"
    return None


def _last_said(blobs: Blobs, source: Source, key: str) -> list[Record]:
    key_history = KeyHistory(blobs, source, [key])
    standing = key_history.in_force(key, END_OF_TIME) if key in key_history.versions else None
    return standing[1] if standing else []


def _is_start_of(new: Record, old: Record, slots: int) -> bool:
    cells = [(new.raw(slot), old.raw(slot)) for slot in range(slots)]
    return all(was.startswith(now) for now, was in cells) and any(was != now for now, was in cells)
