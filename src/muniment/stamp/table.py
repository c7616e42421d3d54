"""Stamping a whole table. Each row's locator and raw text are read from the captured bytes, not taken on trust."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.layout import ReadOptions
from muniment.model.names import find_column
from muniment.read.reading import open_reading
from muniment.stamp.pending import PendingCapture
from muniment.stamp.record import WorkerRecord
from muniment.stamp.terms import RuleLike
from muniment.stamp.values import text_of
from muniment.support import frames
from muniment.support.columns import texts, trimmed, whole, without_zero_fraction
from muniment.support.errors import InputError, suggest
from muniment.support.work import scratch

_ROWS = 16_384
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
    cited = {field: [names] if isinstance(names, str) else list(names) for field, names in inputs.items()}
    for name in frames.names_of(frame):
        if name in _OWN:
            raise InputError(f'The table already has a column "{name}", which stamping adds.', "Rename or drop yours.")
    if not isinstance(rules, Mapping):
        rules = {field: rules for field in source.registered.fields if field in frames.names_of(frame)}
    fields = _fields(source, frames.names_of(frame), rules, cited)
    others = [name for names in cited.values() for name in names if name not in fields]
    named = filter(None, (columns.key, columns.locator, columns.entity, columns.effective))
    given = frames.to_arrow(frame, list(dict.fromkeys([*named, *fields, *others])))
    counts, published = _published(page, source, columns, options)
    published = published.take(_places(page.name, counts, given, published, columns))
    schema = pa.schema([*((f"{field}_token", pa.string()) for field in fields), *_OWN.items()])
    done = [schema.empty_table()]
    for start in range(0, len(given), _ROWS):
        added = []
        for row, raw in zip(_rows(given.slice(start, _ROWS)), _rows(published.slice(start, _ROWS)), strict=True):
            record = page.record(
                row[columns.entity or columns.key],
                raw,
                key=row[columns.key],
                effective=row[columns.effective] if columns.effective else None,
                **{counts: raw["(position)"]},
            )
            for field in fields:
                used = (
                    [record.tokens[n] if n in fields else text_of(row[n]) or None for n in cited[field]]
                    if field in cited
                    else ()
                )
                record.stamp(field, row[field], rules.get(field), used)
            added.append((*record.tokens.values(), *(getattr(record, name) for name in _OWN)))
        done.append(pa.table(list(map(pa.array, zip(*added, strict=True), schema.types)), schema=schema))
    result = pa.concat_tables(done)
    return frames.with_columns(frame, dict(zip(schema.names, result.columns, strict=True)))


def _rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    names = table.column_names
    # Widened as it is, a single-precision 0.1 would gain ten digits.
    columns = (c.cast(pa.string()).cast(pa.float64()) if c.type == pa.float32() else c for c in table.columns)
    return (dict(zip(names, row, strict=True)) for row in zip(*(c.to_pylist() for c in columns), strict=True))


def _fields(
    source: PendingCapture, names: list[str], rules: Mapping[str, RuleLike], cited: dict[str, list[str]]
) -> list[str]:
    """Each after those that are its inputs."""
    fields = [field for field in source.registered.fields if field in names]
    if not fields:
        advice = f"Name its columns after the fields: {', '.join(source.registered.fields)}."
        raise InputError(f"The table has no column for any field of {source.name}.", advice)
    for field in (name for name in (*rules, *cited) if name not in fields):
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
    wanted = list(dict.fromkeys([*[columns.attribute] * (not columns.locator), *page.attributes]))
    with scratch() as folder, source.blobs.as_file(page.address, folder) as path:
        reading = open_reading(path, page.name, msgspec.convert(options, ReadOptions), wanted, folder)
        if len(reading.layouts) > 1 or reading.layouts[0].counts == "match":
            raise InputError(f"{page.name} is not one table.", "Name a `member`, or stamp its records one at a time.")
        found = {name: find_column((name,), reading.columns) for name in wanted}
        for name in (name for name, index in found.items() if index is None):
            advice = suggest(name, reading.columns) + " Name the key's column there with `attribute`." * (
                name == columns.attribute
            )
            raise InputError(f'{page.name} has no column "{name}".', advice)
        schema = pa.schema([("(position)", pa.int64()), *((name, pa.string()) for name in wanted)])
        batches = reading.batches([reading.columns[index or 0] for index in found.values()])
        parts = [pa.table([b.positions, *b.cells], schema=schema).filter(b.faults.is_null()) for b in batches]
    source.layout = reading.layouts[0]
    return reading.layouts[0].counts, pa.concat_tables([schema.empty_table(), *parts])


def _places(name: str, counts: str, given: pa.Table, published: pa.Table, columns: Columns) -> pa.Array:
    if columns.locator:
        ours, theirs, word = _ids(given[columns.locator]), whole(published["(position)"]).cast(pa.string()), counts
    else:
        ours, theirs, word = _ids(given[columns.key]), _ids(published[columns.attribute]), columns.attribute
    places = pc.index_in(ours, theirs)
    if places.null_count:
        example = ours.filter(places.is_null())[0].as_py()
        like = (
            f' Its own are like "{theirs[0].as_py()}": read ids as text, or leading zeros are lost.'
            if len(theirs)
            else ""
        )
        raise InputError(
            f'{places.null_count:,} rows have no record in {name}, such as {word} "{example}".',
            "Leave out the rows that did not come from it." + like,
        )
    for where, ids in (("the table", ours), (name, theirs.filter(pc.is_in(theirs, ours)))):
        repeats = pc.value_counts(ids)
        if len(repeats) < len(ids):
            example = repeats.field("values").filter(pc.greater(repeats.field("counts"), 1))[0].as_py()
            advice = f"Give each row its own {counts} of {name}, in a column that `locator` names."
            raise InputError(f'In {where}, several rows have {word} "{example}".', advice)
    return places


def _ids(column: pa.ChunkedArray) -> pa.Array:
    return without_zero_fraction(trimmed(texts(map(text_of, column.to_pylist()))))
