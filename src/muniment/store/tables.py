"""Tables as Parquet blobs, and a part's aligned blobs read side by side as rows.

Rows have `t` (the table's index), the columns of RECORDS, `raw.N` for attribute N, and `FIELD.value`, `FIELD.reason`
and `FIELD.origin`. On disk a value is null where it is the raw text, and an origin is null where it is the row itself.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import call
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from muniment.model.layout import TABLE_SPAN
from muniment.model.state import Source, SourceDefinition, Table
from muniment.store.blobs import Blobs
from muniment.store.gone import left_of_rows
from muniment.store.stretches import Stretch, stretches
from muniment.support.work import in_order

RECORDS = pa.schema(
    [("position", pa.int64()), *((name, pa.string()) for name in ("key", "entity", "effective", "confidence"))]
)
REJECTS = pa.schema([("position", pa.int64()), *((name, pa.string()) for name in ("key", "entity", "reason"))])
_VANISHED = pa.schema([("t", pa.int64()), ("key", pa.string())])
_GROUP_ROWS, _FEW = 32_768, 100
Filter = Callable[[pa.Table], pa.Array]


def put_table(blobs: Blobs, table: pa.Table, *, sparse: bool = False) -> str:
    """Store a table as Parquet, and return its address. A `sparse` one omits its all-null columns, but keeps one."""
    if sparse:
        table = table.select([name for name in table.column_names if table[name].null_count < len(table)] or [0])
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        row_group_size=_GROUP_ROWS,
        compression="zstd",
        compression_level=1,
        use_dictionary=[
            field.name for field in table.schema if field.type == pa.string() or pa.types.is_dictionary(field.type)
        ],
        dictionary_pagesize_limit=4096,
        column_encoding={field.name: "DELTA_BINARY_PACKED" for field in table.schema if field.type == pa.int64()},
        write_statistics=False,
        store_schema=False,
    )
    return blobs.put(sink.getvalue().to_pybytes(), compress=False)


def get_table(
    blobs: Blobs, address: str, columns: Sequence[str] | None = None, rows: pa.Array | None = None
) -> pa.Table:
    """Read a stored table. `rows` are ascending indexes, and only the row groups that they span are unpacked."""

    def read(groups: range | None = None) -> pa.Table:
        file = pq.ParquetFile(pa.BufferReader(blobs.get(address)))
        if columns and not set(columns).intersection(file.schema.names):
            return pa.table({})
        if groups is None:
            return file.read(columns, use_threads=False)
        return file.read_row_groups(groups, columns, use_threads=False)

    if rows is None:
        return read()
    groups = _groups_with(rows)
    if len(rows) < _FEW:
        found = blobs.recent((address, groups, *(columns or ())), lambda: read(groups))
    else:
        found = read(groups)
    if not found.num_columns:
        return found
    return found.take(pc.subtract(rows, groups.start * _GROUP_ROWS))


def _kept_columns(blobs: Blobs, address: str, names: Sequence[str], rows: pa.Array | None = None) -> pa.Table:
    """As `get_table`, for a question that searches one column of a blob, and then comes back for some of its rows."""
    content = blobs.recent((address, "content"), lambda: memoryview(blobs.get(address)))
    file = pq.ParquetFile(pa.BufferReader(content))
    groups = range(file.num_row_groups) if rows is None else _groups_with(rows)
    found = {}
    for name in filter(set(file.schema.names).__contains__, names):
        read = partial(file.read_row_groups, groups, [name], use_threads=False)
        found[name] = blobs.recent((address, groups, name), read)[name]
    if rows is None or not found:
        return pa.table(found)
    return pa.table(found).take(pc.subtract(rows, groups.start * _GROUP_ROWS))


def _groups_with(rows: pa.Array) -> range:
    return range(rows[0].as_py() // _GROUP_ROWS, rows[-1].as_py() // _GROUP_ROWS + 1)


def kept_table(blobs: Blobs, address: str) -> pa.Table:
    """Read a stored table and keep it in memory, since it will be searched again and again."""
    return blobs.recent(address, lambda: get_table(blobs, address))


def raw_name(slot: int) -> str:
    """The name of the column that holds a source's attribute with this index."""
    return f"raw.{slot}"


def raw_columns(definition: SourceDefinition, field: str) -> list[str]:
    """The names of the raw columns that a field's rule reads."""
    return [raw_name(definition.attributes.index(attribute)) for attribute in definition.fields[field].rule.attributes]


def stands_for_raw(definition: SourceDefinition, field: str) -> str | None:
    """The raw column that gives this field's value wherever none is stored."""
    if definition.fields[field].rule.kind not in ("from", "stamp"):
        return None
    return raw_columns(definition, field)[0]


class Shape(NamedTuple):
    """Which columns to read. Without its raw column, a value that equals it stays null."""

    fields: Sequence[str] = ()
    slots: Sequence[int] = ()
    origins: bool = True
    contexts: bool = False
    """`FIELD.context`, where each claim has its own: see `SourceTraits.stores_contexts`."""

    @classmethod
    def of(cls, definition: SourceDefinition, *fields: str) -> "Shape":
        """All that these fields' tokens need."""
        return cls(definition.closure(*fields), definition.slots(*fields), contexts=definition.traits.stores_contexts)

    @classmethod
    def whole(cls, definition: SourceDefinition) -> "Shape":
        """Every field and raw column of a source."""
        return cls(
            list(definition.fields), range(len(definition.attributes)), contexts=definition.traits.stores_contexts
        )

    @property
    def schema(self) -> pa.Schema:
        """The columns of rows that are read in this shape."""
        kinds = {"value": pa.string(), "reason": pa.string()}
        if self.origins:
            kinds["origin"] = pa.int64()
            if self.contexts:
                kinds["context"] = pa.string()
        raw = [(raw_name(slot), pa.string()) for slot in self.slots]
        claims = [(f"{field}.{name}", kind) for field in self.fields for name, kind in kinds.items()]
        return pa.schema([("t", pa.int64()), *RECORDS, *raw, *claims])


def read_records(blobs: Blobs, address: str, *, keep: bool = False) -> pa.Table:
    """A part's records, with the key as the entity wherever none is stored. `keep` caches the blob."""
    return _with_entities(kept_table(blobs, address) if keep else get_table(blobs, address))


def _with_entities(records: pa.Table) -> pa.Table:
    entity = records["entity"]
    whole = records["key"] if entity.null_count == len(entity) else pc.coalesce(entity, records["key"])
    return records.set_column(RECORDS.get_field_index("entity"), "entity", whole)


def read_part(
    blobs: Blobs,
    definition: SourceDefinition,
    table: Table,
    t: int,
    part: int,
    shape: Shape,
    where: Filter | None = None,
) -> pa.Table:
    """The rows of one part of table `t`, in the columns of `shape`. `where` picks rows by their records."""
    records = read_records(blobs, table.parts[part].records, keep=isinstance(where, Few))
    rows = None
    if where:
        rows = pc.indices_nonzero(where(records)).cast(pa.int64())
        if not len(rows):
            return pa.Table.from_batches([], shape.schema)
        records = records.take(rows)
    # So many keys are mostly an aggregate's members, which `records_with_value` has just found in these blobs.
    get = _kept_columns if isinstance(where, Few) and len(where.values) >= _FEW else get_table
    aligned = [get(blobs, address, names, rows) for address, names in _columns_by_blob(table, part, shape)]
    found = {"t": pa.repeat(t, len(records))} | _by_name(records, *aligned)
    return _shown(blobs, left_of_rows(_filled(found, definition, shape), definition, table), definition)


def _shown(blobs: Blobs, rows: pa.Table, definition: SourceDefinition) -> pa.Table:
    """Every row with a cell leaves this module through here, unless it is asked for `as_stored`."""
    if blobs.mask:
        return blobs.mask.rows(rows, definition)
    return rows


def _by_name(*aligned: pa.Table) -> dict[str, pa.ChunkedArray]:
    return {name: column for read in aligned for name, column in zip(read.column_names, read.columns, strict=True)}


def _filled(found: dict[str, pa.ChunkedArray], definition: SourceDefinition, shape: Shape) -> pa.Table:
    """Rows in a shape, from their stored columns, with what is left out on disk filled in."""
    own_origin = pc.add(found["position"], pc.multiply(found["t"], TABLE_SPAN)) if shape.fields else None
    nulls = pa.nulls(len(found["t"]), pa.string())
    for field in shape.fields:
        value, origin, raw = f"{field}.value", f"{field}.origin", stands_for_raw(definition, field)
        found.setdefault(value, nulls)
        found.setdefault(f"{field}.reason", nulls)
        if raw in found:
            found[value] = pc.coalesce(found[value], found[raw])
        if origin in found:
            found[origin] = pc.coalesce(found[origin], own_origin)
        else:
            found[origin] = own_origin
    schema = shape.schema
    return pa.table([found.get(name, nulls) for name in schema.names], schema=schema)


def as_stored(blobs: Blobs, source: Source, stretch: Stretch) -> Iterator[pa.Table]:
    """All the rows of a stretch, with `t`, and with nothing filled in."""
    if stretch.merged:
        yield stretch.own(get_table(blobs, stretch.merged.rows))
        return
    [t], shape = stretch.tables, Shape.whole(source.definition)
    table = source.tables[t]
    for index, part in enumerate(table.parts):
        aligned = [get_table(blobs, address, names) for address, names in _columns_by_blob(table, index, shape)]
        yield pa.table({"t": pa.repeat(t, part.rows)} | _by_name(get_table(blobs, part.records), *aligned))


def _columns_by_blob(table: Table, part: int, shape: Shape) -> Iterable[tuple[str, list[str]]]:
    """The address of each blob that a shape needs of a part, with the columns to read from it."""
    wanted = defaultdict[str, list[str]](list)
    for slot in shape.slots:
        wanted[table.parts[part].raw].append(raw_name(slot))
    for field in shape.fields:
        column = table.columns[field]
        wanted[column.values[part]] += [f"{field}.value", f"{field}.reason"]
        if column.origins and shape.origins:
            wanted[column.origins[part]].append(f"{field}.origin")
            if shape.contexts:
                wanted[column.origins[part]].append(f"{field}.context")
    return wanted.items()


def read_table(
    blobs: Blobs, definition: SourceDefinition, table: Table, t: int, shape: Shape, where: Filter | None = None
) -> Iterator[pa.Table]:
    """The rows of table `t`, a part at a time and in order."""
    return in_order(lambda part: read_part(blobs, definition, table, t, part, shape, where), range(len(table.parts)))


def read_tables(blobs: Blobs, source: Source, wanted: Mapping[int, Filter | None], shape: Shape) -> Iterator[pa.Table]:
    """The rows of each table by its index, through its own filter, and in order.

    Neighbours that have the same filter may come in one piece.
    """
    reads: list[Callable[[], pa.Table]] = []
    for where, tables in groupby(wanted, wanted.__getitem__):
        reads += _reads(blobs, source, stretches(source, list(tables)), shape, where)
    return in_order(call, reads)


def read_stretches(
    blobs: Blobs, source: Source, some: Iterable[Stretch], shape: Shape, where: Filter | None
) -> Iterator[pa.Table]:
    """The rows of these stretches of a source's tables, in order."""
    return in_order(call, list(_reads(blobs, source, some, shape, where)))


def _reads(
    blobs: Blobs, source: Source, some: Iterable[Stretch], shape: Shape, where: Filter | None
) -> Iterator[Callable[[], pa.Table]]:
    for stretch in some:
        if stretch.merged:
            yield partial(_read_merged, blobs, source.definition, stretch, shape, where)
            continue
        [t] = stretch.tables
        for part in range(len(source.tables[t].parts)):
            yield partial(read_part, blobs, source.definition, source.tables[t], t, part, shape, where)


def _read_merged(
    blobs: Blobs, definition: SourceDefinition, stretch: Stretch, shape: Shape, where: Filter | None
) -> pa.Table:
    """Several stretches may share the blob, so its columns are kept."""
    assert stretch.merged
    address = stretch.merged.rows
    records = blobs.recent(
        (address, "records"), lambda: _with_entities(_kept_columns(blobs, address, [*RECORDS.names, "t"]))
    )
    schema, wanted = shape.schema, stretch.has(records)
    if where and len(records):
        wanted = pc.and_(wanted, where(records))
    if not pc.any(wanted).as_py():
        return pa.Table.from_batches([], schema)
    rows = pc.indices_nonzero(wanted).cast(pa.int64())
    others = [name for name in schema.names if name not in records.column_names]
    found = _by_name(records.take(rows), _kept_columns(blobs, address, others, rows))
    return _shown(blobs, _filled(found, definition, shape), definition)


def vanished_keys(blobs: Blobs, source: Source, tables: Sequence[int]) -> pa.Table:
    """`t` and `key` of each key that vanishes with one of these tables, in order of `t`."""
    found = [_VANISHED.empty_table()]
    for stretch in stretches(source, tables):
        t = stretch.tables[0]
        if stretch.merged:
            if stretch.merged.vanished:
                found.append(stretch.own(kept_table(blobs, stretch.merged.vanished)))
        elif address := source.tables[t].vanished:
            keys = kept_table(blobs, address)["key"]
            found.append(pa.table([pa.repeat(t, len(keys)), keys], schema=_VANISHED))
    return pa.concat_tables(found)


@dataclass(frozen=True)
class Few:
    """The filter of a question about an entity or a token. Another such question is likely to follow."""

    column: str
    values: pa.Array

    def __call__(self, records: pa.Table) -> pa.Array:
        cells = records[self.column]
        return pc.equal(cells, self.values[0]) if len(self.values) == 1 else pc.is_in(cells, self.values)


def among(column: str, values: pa.Array) -> Filter:
    """A filter for the records that have one of these values in a column."""
    if len(values) < _FEW:
        return Few(column, values)
    return lambda records: pc.is_in(records[column], values)


def records_with_value(
    blobs: Blobs, definition: SourceDefinition, table: Table, part: int, field: str, wanted: pa.Array
) -> pa.Table:
    """The records of one part that have one of these values for a field. Keys are read only if any has."""
    name, raw_column = f"{field}.value", stands_for_raw(definition, field)
    stored = _kept_columns(blobs, table.columns[field].values[part], [name])
    values = stored[name] if stored.num_columns else pa.nulls(table.parts[part].rows, pa.string())
    if raw_column and values.null_count:
        raw = _kept_columns(blobs, table.parts[part].raw, [raw_column])[raw_column]
        values = raw if values.null_count == len(values) else pc.coalesce(values, raw)
    found = pc.is_in(values, wanted)
    if not pc.any(found).as_py():
        return RECORDS.empty_table()
    return read_records(blobs, table.parts[part].records, keep=True).filter(found)
