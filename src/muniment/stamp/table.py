"""Stamping a whole table. Each row's locator and raw text are read from the captured bytes, not taken on trust."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.layout import ReadOptions
from muniment.model.names import find_column
from muniment.proof.sameness import stands_for
from muniment.read.reading import open_reading
from muniment.rules.stamped_values import text_of
from muniment.stamp.pending import PendingCapture
from muniment.stamp.record import WorkerRecord
from muniment.stamp.rounding import is_rounded
from muniment.stamp.sheet import RAW
from muniment.stamp.terms import RuleLike
from muniment.support import frames
from muniment.support.columns import texts, trimmed, whole, without_zero_fraction
from muniment.support.errors import InputError, suggest
from muniment.support.work import scratch

_ROWS = 16_384
_SHORT = 15
"""A double holds every digit of a number with no more characters."""
_OWN = {
    "source_key": pa.string(),
    "source_url": pa.string(),
    "fetched_at": pa.timestamp("us", "UTC"),
    "raw_source": pa.string(),
}


class TablePage(NamedTuple):
    """The captured page that a table came from, and the way to begin a record on it."""

    name: str
    address: str
    attributes: list[str]
    record: Callable[..., WorkerRecord]


class Columns(NamedTuple):
    """The table's columns that say which record a row is of. `attribute` is the key's column in the page."""

    key: str
    attribute: str
    locator: str | None
    entity: str | None
    effective: str | None


def stamp_table(
    page: TablePage,
    source: PendingCapture,
    frame: Any,
    columns: Columns,
    rules: Mapping[str, RuleLike] | RuleLike,
    inputs: Mapping[str, Iterable[str]],
    options: Mapping[str, Any],
) -> Any:
    """Find each row's record in the page, stamp its fields, and return the frame with its provenance columns."""
    names = frames.names_of(frame)
    for name in names:
        if name in _OWN:
            raise InputError(f'The table already has a column "{name}", which stamping adds.', "Rename or drop yours.")
    if not isinstance(rules, Mapping):
        rules = {field: rules for field in source.registered.fields if field in names}
    cited = {field: [used] if isinstance(used, str) else list(used) for field, used in inputs.items()}
    fields = _fields(source, names, rules, cited)

    token_columns = [name for used in cited.values() for name in used if name not in fields]
    id_columns = filter(None, (columns.key, columns.locator, columns.entity, columns.effective))
    given = frames.to_arrow(frame, list(dict.fromkeys([*id_columns, *fields, *token_columns])))
    counts, published = _published(page, source, columns, options)
    published = published.take(_places(page.name, counts, given, published, columns))

    schema = pa.schema([*((f"{field}_token", pa.string()) for field in fields), *_OWN.items()])
    done = [schema.empty_table()]
    refused: set[str] = set()
    stored: dict[str, list[str | None]] = {
        field: [] for field in fields if _may_change(source, field, given[field].type)
    }
    doubles = _given_as_doubles(source, given, [field for field in fields if not rules.get(field)])
    for start in range(0, len(given), _ROWS):
        added = []
        for field in fields:
            if source.fields[field].check:
                source.foresee(field, rules.get(field), given[field].slice(start, _ROWS).to_pylist())
        for row, raw in zip(_rows(given.slice(start, _ROWS)), _rows(published.slice(start, _ROWS)), strict=True):
            for field, name in doubles.items():
                if _is_spelt_otherwise(row[field], raw[name]):
                    raw[name] = row[field]  # as a worker that had parsed the page itself would quote it
            record = page.record(
                row[columns.entity or columns.key],
                raw,
                key=row[columns.key],
                effective=row[columns.effective] if columns.effective else None,
                **{counts: raw["(position)"]},
            )
            for field in fields:
                used = _input_tokens(record, row, cited[field], fields) if field in cited else ()
                record.stamp(field, row[field], rules.get(field), used)
            refused.update(record.quarantined)
            values = record.values
            for field, column in stored.items():
                column.append(values[field])
            added.append((*record.tokens.values(), *(getattr(record, name) for name in _OWN)))
        arrays = [pa.array(cells, kind) for cells, kind in zip(zip(*added, strict=True), schema.types, strict=True)]
        done.append(pa.table(arrays, schema=schema))
    result = pa.concat_tables(done)
    new = dict(zip(schema.names, result.columns, strict=True))
    for field in refused:  # no value leaves without a token
        new[field] = pc.if_else(result[f"{field}_token"].is_valid(), given[field], pa.scalar(None, given[field].type))
    for field, column in stored.items():  # nor does one leave that its token does not say
        kept = texts(column).cast(given[field].type)
        if not kept.equals(whole(given[field])):
            new[field] = kept
    return frames.with_columns(frame, new)


def _given_as_doubles(source: PendingCapture, given: pa.Table, fields: list[str]) -> dict[str, str]:
    """The attribute of each of these fields that has just one, and whose column holds doubles."""
    found = {}
    for field in fields:
        cells = source.sheet.raws[field]
        if len(cells) == 1 and given[field].type == pa.float64():
            found[field] = source.sheet.attributes[cells[0] - RAW]
    return found


def _is_spelt_otherwise(value: float | None, cell: object) -> bool:
    """Whether the page has this double with other digits, as 9.4299999999999997 for 9.43."""
    if value is None or not isinstance(cell, str) or len(cell) <= _SHORT:
        return False
    return stands_for(repr(value), cell.strip()) or is_rounded(repr(value), cell.strip())


def _may_change(source: PendingCapture, field: str, given: pa.DataType) -> bool:
    """Whether the store may round or trim a value of this column."""
    definition = source.fields[field]
    if pa.types.is_string(given) or pa.types.is_large_string(given):
        return definition.type == "text" or definition.places is not None
    return definition.places is not None and (pa.types.is_floating(given) or pa.types.is_decimal(given))


def _input_tokens(record: WorkerRecord, row: dict[str, Any], names: list[str], fields: list[str]) -> list[str | None]:
    """Each name is a field that was just stamped, or a column of tokens."""
    found = []
    for name in names:
        if name in fields:
            found.append(record.tokens[name])
        else:
            found.append(text_of(row[name]) or None)
    return found


def _rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    names = table.column_names
    columns = []
    for column in table.columns:
        if column.type == pa.float32():  # widened as it is, a single-precision 0.1 would gain ten digits
            column = column.cast(pa.string()).cast(pa.float64())
        columns.append(column.to_pylist())
    return (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))


def _fields(
    source: PendingCapture, names: list[str], rules: Mapping[str, RuleLike], cited: dict[str, list[str]]
) -> list[str]:
    """The fields that the table has, each after those that are its inputs."""
    fields = [field for field in source.registered.fields if field in names]
    if not fields:
        advice = f"Name its columns after the fields: {', '.join(source.registered.fields)}."
        raise InputError(f"The table has no column for any field of {source.name}.", advice)
    for field in (*rules, *cited):
        if field not in fields:
            raise InputError(f'"{field}" is not both a column of the table and a field.', suggest(field, fields))
    graph = {field: [name for name in cited.get(field, ()) if name in fields] for field in fields}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise InputError(f"{' → '.join(error.args[1])} are each other's inputs.", "Break the circle.") from None


def _published(
    page: TablePage, source: PendingCapture, columns: Columns, options: Mapping[str, Any]
) -> tuple[str, pa.Table]:
    """The word for its positions, and the page's sound records."""
    for name in options:
        if name not in ReadOptions.__struct_fields__:
            raise InputError(f'`stamp_table` has no setting "{name}".', suggest(name, ReadOptions.__struct_fields__))
    wanted = page.attributes
    if not columns.locator:
        wanted = list(dict.fromkeys([columns.attribute, *wanted]))
    with scratch() as folder, source.blobs.as_file(page.address, folder) as path:
        reading = open_reading(path, page.name, msgspec.convert(options, ReadOptions), wanted, folder)
        if len(reading.layouts) > 1 or reading.layouts[0].counts == "match":
            raise InputError(f"{page.name} is not one table.", "Name a `member`, or stamp its records one at a time.")
        found = []
        for name in wanted:
            index = find_column((name,), reading.columns)
            if index is None:
                advice = suggest(name, reading.columns)
                if name == columns.attribute:
                    advice += " Name the key's column there with `attribute`."
                raise InputError(f'{page.name} has no column "{name}".', advice)
            found.append(reading.columns[index])
        schema = pa.schema([("(position)", pa.int64()), *((name, pa.string()) for name in wanted)])
        parts = [
            pa.table([batch.positions, *batch.cells], schema=schema).filter(batch.faults.is_null())
            for batch in reading.batches(found)
        ]
    source.layout = reading.layouts[0]
    return reading.layouts[0].counts, pa.concat_tables([schema.empty_table(), *parts])


def _places(name: str, counts: str, given: pa.Table, published: pa.Table, columns: Columns) -> pa.Array:
    """For each given row, the index of its published record. Refuses a row that has none, or has several."""
    if columns.locator:
        ours, theirs, word = _ids(given[columns.locator]), whole(published["(position)"]).cast(pa.string()), counts
    else:
        ours, theirs, word = _ids(given[columns.key]), _ids(published[columns.attribute]), columns.attribute
    places = pc.index_in(ours, theirs)
    if places.null_count:
        example = ours.filter(places.is_null())[0].as_py()
        advice = "Leave out the rows that did not come from it."
        if len(theirs):
            advice += f' Its own are like "{theirs[0].as_py()}": read ids as text, or leading zeros are lost.'
        raise InputError(f'{places.null_count:,} rows have no record in {name}, such as {word} "{example}".', advice)
    for where, ids in (("the table", ours), (name, theirs.filter(pc.is_in(theirs, ours)))):
        repeats = pc.value_counts(ids)
        if len(repeats) < len(ids):
            example = repeats.field("values").filter(pc.greater(repeats.field("counts"), 1))[0].as_py()
            advice = f"Give each row its own {counts} of {name}, in a column that `locator` names."
            raise InputError(f'In {where}, several rows have {word} "{example}".', advice)
    return places


def _ids(column: pa.ChunkedArray) -> pa.Array:
    return without_zero_fraction(trimmed(texts(map(text_of, column.to_pylist()))))
