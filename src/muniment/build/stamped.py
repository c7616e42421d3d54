"""The steps that differ for a stamped source: its records come from a worker's declarations, not from a reader."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate, pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from muniment.build.claims import confirmable, write_origins
from muniment.build.spool import Keeper, Spool
from muniment.model import stamps
from muniment.model.captures import Stamps
from muniment.model.layout import MEMBER_SPAN, TABLE_SPAN
from muniment.model.state import Source, SourceDefinition
from muniment.read.protocol import Sheet
from muniment.read.reading import Reading
from muniment.resolve.kinds.declared import PagesOfRows
from muniment.resolve.live import latest_rows
from muniment.store.blobs import Blobs
from muniment.store.tables import (
    RECORDS,
    REJECTS,
    Shape,
    get_table,
    put_table,
    raw_columns,
    raw_name,
    read_part,
    read_table,
)
from muniment.support.columns import blanks, in_parts, texts, whole
from muniment.support.engine import Database
from muniment.support.sql import quoted
from muniment.support.work import in_order, in_parallel

_LARGE = 50_000


def stamped_spool(blobs: Blobs, definition: SourceDefinition, declared: Stamps, folder: Path) -> Spool:
    names = [attribute[-1] for attribute in definition.attributes]

    def read(address: str) -> pa.Table:
        part = get_table(blobs, address)
        cells = dict(zip(part.column_names, part.columns, strict=True))
        # On disk a value is null where it is the text of the raw cell before it.
        for before, name in pairwise(part.column_names[len(RECORDS) :]):
            cells[name] = pc.coalesce(cells[name], cells[before]) if cells[name].null_count else cells[name]
        raws = {raw_name(slot): cells.get(name, blanks(len(part))) for slot, name in enumerate(names)}
        return pa.table({name: cells[name] for name in RECORDS.names} | raws)

    keep = Keeper(folder)
    # A worker's row has three cells for each that a file's has.
    parts = [keep(part.combine_chunks()) for part in in_parts(in_order(read, declared.parts), wide=True)]
    positions = pa.chunked_array([whole(part["position"]) for part in parts], pa.int64())
    if not pc.all(pc.less(positions[:-1], positions[1:]), min_count=0).as_py():
        parts = list(in_parts([_taken(parts, pc.sort_indices(positions))], wide=True))

    def nothing(_: Sequence[int]) -> Iterator[pa.Table]:
        return iter(())

    reading = Reading("", stamps.READER, [Sheet(declared.layout, [], nothing)])
    rejects = get_table(blobs, declared.rejects) if declared.rejects else REJECTS.empty_table()
    return Spool(reading, tuple(names), (), parts, rejects, 0)


def _taken(parts: list[pa.Table], order: pa.Array) -> pa.Table:
    """The parts' rows in this order. It empties `parts` and goes a column at a time, so as never to hold two copies."""
    columns = {name: pa.chunked_array([whole(part[name]) for part in parts]) for name in parts[0].column_names}
    parts.clear()
    for name in columns:
        columns[name] = columns[name].take(order)
    return pa.table(columns)


def stamped_origins(blobs: Blobs, source: Source, earlier: Source, fields: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """By field, the blobs of the origins and contexts of the source's last table. `earlier` lacks that table.

    A run that is not complete stores all of its rows, and each is compared with the one before it. To spare memory, a
    large one is taken a field at a time.
    """
    is_large = bool(earlier.tables) and sum(part.rows for part in source.tables[-1].parts) > _LARGE
    groups = [[field] for field in fields] if is_large else [list(fields)]
    found: dict[str, tuple[str, ...]] = {}
    for group in groups:
        if is_large and not source.repeats_keys:
            origins = _origins_by_key(blobs, source, earlier, group[0])
        else:
            origins = write_origins(blobs, source, earlier, group).blobs
        found |= dict.fromkeys(group, _with_contexts(blobs, source, group, origins))
    return found


def _origins_by_key(blobs: Blobs, source: Source, earlier: Source, field: str) -> tuple[str, ...]:
    """What `write_origins` gives where each key has one row, without a join's memory."""
    definition, t, origin = source.definition, len(earlier.tables), f"{field}.origin"
    table, cells = source.tables[t], raw_columns(definition, field)
    with Database() as db:
        rows = latest_rows(db, blobs, earlier, Shape([field], definition.slots(field)))
        columns = ", ".join(map(quoted, ["key", origin, *cells]))
        old = db.table(f"SELECT {columns} FROM {rows} WHERE t IN {confirmable(source, earlier)}::BIGINT[]")
    new = pa.concat_tables(read_table(blobs, definition, table, t, Shape(slots=definition.slots(field))))
    old = old.take(pc.index_in(new["key"], whole(old["key"])))
    same = reduce(pc.and_, (pc.equal(old[name], new[name]) for name in cells))
    origins = pa.table({origin: pc.if_else(same, old[origin], pa.scalar(None, pa.int64()))})
    starts = accumulate((part.rows for part in table.parts), initial=0)
    return tuple(put_table(blobs, origins.slice(start, end - start)) for start, end in pairwise(starts))


def _with_contexts(blobs: Blobs, source: Source, fields: Sequence[str], origins: Sequence[str]) -> tuple[str, ...]:
    """The origins of the source's last table, and beside each the context of the page that it leads to."""
    definition, t, pages = source.definition, len(source.tables) - 1, PagesOfRows(blobs, source)
    table = source.tables[t]
    slots = [definition.attributes.index(stamps.step_cell(field)) for field in fields]

    def context(page: int, step: str) -> str:
        if step in ("", stamps.LEFT_OUT):
            return ""
        return pages.context(page * MEMBER_SPAN, definition.steps_by_id[step])

    def contexts(origins: pa.Array, cells: pa.Array) -> pa.Array:
        places, steps = (pc.dictionary_encode(column) for column in (pc.divide(origins, MEMBER_SPAN), cells))
        ids = pc.dictionary_encode(pc.utf8_slice_codeunits(steps.dictionary, 0, stamps.STEP_ID))
        names, starts = ids.dictionary.to_pylist(), places.dictionary.to_pylist()
        pairs = pc.dictionary_encode(pc.add(pc.multiply(places.indices, len(names)), ids.indices.take(steps.indices)))
        found = ((starts[pair // len(names)], names[pair % len(names)]) for pair in pairs.dictionary.to_pylist())
        made = (context(page, step) for page, step in found)
        return pa.DictionaryArray.from_arrays(pairs.indices, texts(made))

    def write(part: int) -> str:
        rows, columns = read_part(blobs, definition, table, t, part, Shape(slots=slots)), dict[str, pa.Array]()
        moved, own = get_table(blobs, origins[part]) if origins else None, pc.add(rows["position"], t * TABLE_SPAN)
        for field, slot in zip(fields, slots, strict=True):
            origin = pc.coalesce(moved[f"{field}.origin"], own) if moved else own
            columns |= {f"{field}.origin": moved[f"{field}.origin"]} if moved else {}
            columns[f"{field}.context"] = contexts(whole(origin), whole(rows[raw_name(slot)]))
        return put_table(blobs, pa.table(columns))

    return tuple(in_parallel(write, range(len(table.parts))))
