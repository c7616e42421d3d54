"""The steps from a table's records to its claims: values, then origins, then a tally."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.captures import ERASED
from muniment.model.clock import END_OF_TIME
from muniment.model.layout import TABLE_SPAN
from muniment.model.state import Convention, Part, Source, SourceDefinition, Tally
from muniment.resolve.live import latest_rows, stored_rows, tables_in_play
from muniment.rules.evaluate import Evaluator
from muniment.store.blobs import Blobs
from muniment.store.tables import Shape, among, get_table, put_table, raw_columns, raw_name, stands_for_raw
from muniment.support.columns import NO_TEXT, PART_ROWS, Cells, blanks, filled, whole
from muniment.support.engine import Database
from muniment.support.errors import MunimentError
from muniment.support.sql import quoted
from muniment.support.work import in_parallel


def evaluate(
    definition: SourceDefinition,
    evaluators: Mapping[str, Evaluator],
    conventions: Mapping[str, Convention],
    rows: pa.Table,
    *,
    redacted: bool = False,
) -> dict[str, Cells]:
    """Run the rules of the fields in `conventions`. Any other input's value must be among the rows' columns.

    If the rows are `redacted`, a field that rests on an erased cell is blank, whatever its rule makes of a blank.
    """
    done: dict[str, Cells] = {}
    for field, mapping in definition.fields.items():
        if field not in conventions:
            continue
        columns = [whole(rows[name]) for name in raw_columns(definition, field)]
        for item in mapping.rule.inputs:
            if item.field in done:
                columns.append(done[item.field].values)
            else:
                columns.append(whole(rows[f"{item.field}.value"]))
        try:
            if redacted:
                erased = _rests_on_erased(definition, field, rows)
                done[field] = _run_on_the_rest(evaluators[field], columns, erased, conventions[field])
            else:
                done[field] = evaluators[field].run(columns, len(rows), conventions[field])
        except MunimentError as error:
            raise error.at(f"the rule for {definition.name}.{field}") from None
    return done


def _rests_on_erased(definition: SourceDefinition, field: str, rows: pa.Table) -> pa.Array:
    cells = (whole(rows[raw_name(slot)]) for slot in definition.slots(field))
    return reduce(pc.or_, (pc.equal(column, ERASED) for column in cells), pa.repeat(False, len(rows)))


def _run_on_the_rest(evaluator: Evaluator, columns: list[pa.Array], erased: pa.Array, convention: Convention) -> Cells:
    rest = pc.invert(erased)
    results = Cells.of(blanks(len(rest)))
    if not rest.true_count:
        return results
    return results.patch(rest, evaluator.run([column.filter(rest) for column in columns], rest.true_count, convention))


def write_values(blobs: Blobs, definition: SourceDefinition, rows: pa.Table, done: Mapping[str, Cells]) -> str:
    """Store one part's values and reasons for quarantine, and return the blob's address."""
    columns: dict[str, pa.Array] = {}
    for field, (values, reasons) in done.items():
        raw_column = stands_for_raw(definition, field)
        if raw_column:
            values = _null_where_raw(values, whole(rows[raw_column]))
        columns[f"{field}.value"] = values
        columns[f"{field}.reason"] = reasons
    return put_table(blobs, pa.table(columns), sparse=True)


def _null_where_raw(values: pa.Array, raw: pa.Array) -> pa.Array:
    """A value that is the same as its raw text is not stored a second time."""
    same = pc.and_(pc.equal(values, raw), filled(values))
    if same.false_count:
        return pc.if_else(same, NO_TEXT, values)
    return pa.nulls(len(same), pa.string())


def tally_cells(cells: Cells) -> Tally:
    """Count the claims, blanks and quarantined cells of records whose keys all differ."""
    claims = filled(cells.values).true_count
    quarantined = cells.reasons.is_valid().true_count
    return Tally(claims, len(cells.values) - claims - quarantined, quarantined)


class Origins(NamedTuple):
    blobs: tuple[str, ...] = ()
    """Empty if each claim was first stated in its own row."""
    tallies: dict[str, Tally] | None = None
    """Of the whole capture, where they follow from the last one's and from the rows that were read anyway."""


def write_origins(blobs: Blobs, source: Source, earlier: Source, fields: Sequence[str]) -> Origins:
    """Find and store where each claim of the source's last table was first stated. `earlier` lacks that table.

    Rows of one key that have the same raw inputs and values hold one claim, and its origin is the least of theirs.
    """
    t = len(earlier.tables)
    table = source.tables[t]
    is_first = t == 0
    if not table.parts or (is_first and not table.counts.repeated):
        return Origins()
    # With one row to a key, a table of changes has the last table's tally, less what it replaces, plus its own.
    # An erasure has blanked cells that the last tally counts as claims.
    was_redacted = any(capture.redacted for capture in source.captures)
    tally_follows = source.definition.traits.runs_rules and not (
        table.full or table.counts.repeated or earlier.tables[-1].counts.repeated or was_redacted
    )
    tallies = None
    with Database() as db:
        keys = _keys_to_compare(db, blobs, source, t)
        if tally_follows and table.vanished:
            keys = pa.concat_arrays([keys, whole(get_table(blobs, table.vanished)["key"])])
        _create_touched(db, blobs, source, earlier, fields, keys)
        db.rows(f"CREATE TEMP TABLE crowded AS SELECT key FROM touched GROUP BY key, t = {t} HAVING count(*) > 1")
        moved = db.table(_origins(source.definition, fields, t))
        if tally_follows:
            old = tally(db, f"touched WHERE t < {t}", fields, repeats=False)
            new = tally(db, f"touched WHERE t = {t}", fields, repeats=False)
            tallies = {field: earlier.tables[-1].columns[field].tally - old[field] + new[field] for field in fields}
    if not len(moved):
        return Origins((), tallies)
    moved = moved.combine_chunks()
    addresses = in_parallel(lambda part: _put_aligned(blobs, moved, part), table.parts)
    return Origins(tuple(addresses), tallies)


def confirmable(source: Source, earlier: Source) -> list[int]:
    """The indexes of the earlier tables whose claims the source's next table can confirm."""
    t = len(earlier.tables)
    reader, capture = source.tables[t].reader, source.capture_of(t)
    return [
        index
        for index in tables_in_play(earlier, END_OF_TIME)
        if earlier.tables[index].reader == reader and capture.could_confirm(earlier.tables[index].capture)
    ]


def _keys_to_compare(db: Database, blobs: Blobs, source: Source, t: int) -> pa.Array:
    """The keys of table `t` that may have a claim from another row. In the first table, only repeated ones can."""
    rows = stored_rows(db, blobs, source, [t], Shape())
    more_than = 1 if t == 0 else 0
    return whole(db.table(f"SELECT key FROM {rows} GROUP BY key HAVING count(*) > {more_than}")["key"])


def _create_touched(
    db: Database, blobs: Blobs, source: Source, earlier: Source, fields: Sequence[str], keys: pa.Array
) -> None:
    """Make the table `touched`: these keys' new rows, each as its own origin, and the rows that they could confirm."""
    t = len(earlier.tables)
    shape = Shape.of(source.definition, *fields)._replace(contexts=False)
    where = among("key", keys) if len(keys) <= PART_ROWS else None
    own_origins = [f"t * {TABLE_SPAN} + position AS {quoted(f'{field}.origin')}" for field in shape.fields]
    new_rows = stored_rows(db, blobs, source, [t], shape._replace(origins=False), where)
    old_rows = latest_rows(db, blobs, earlier, shape, where=where)
    db.rows(
        f"""CREATE TEMP TABLE touched AS FROM (
            SELECT *, {", ".join(own_origins)} FROM {new_rows} UNION ALL BY NAME
            FROM {old_rows} WHERE t IN {confirmable(source, earlier)}::BIGINT[]
        ) SEMI JOIN {db.name(pa.table({"key": keys}))} USING (key)"""
    )


def _put_aligned(blobs: Blobs, moved: pa.Table, part: Part) -> str:
    """Store the origins of one part, row for row with its records. A row that `moved` lacks gets nulls."""
    positions = whole(get_table(blobs, part.records, ["position"])["position"])
    inside = pc.and_(pc.greater_equal(moved["position"], positions[0]), pc.less_equal(moved["position"], positions[-1]))
    near = moved.filter(inside)
    rows = pc.index_in(positions, whole(near["position"]))
    return put_table(blobs, near.drop_columns(["position"]).take(rows))


def _origins(definition: SourceDefinition, fields: Sequence[str], t: int) -> str:
    """SQL for the `position` of each new row of `touched`, and each field's origin if that is another row.

    A join serves the keys with one row on each side. Windows, which cost a sort per field, serve the `crowded` rest.
    """
    paired, windowed = [], []
    for field in fields:
        origin = quoted(f"{field}.origin")
        inputs = [*map(raw_name, definition.slots(field)), *(f"{name}.value" for name in definition.closure(field))]
        same = " AND ".join(f"a.{quoted(name)} = b.{quoted(name)}" for name in inputs)
        paired.append(f"CASE WHEN {same} THEN a.{origin} END AS {origin}")
        least = f"min({origin}) OVER (PARTITION BY key, {', '.join(map(quoted, inputs))})"
        windowed.append(f"nullif({least}, {origin}) AS {origin}")
    return f"""
        SELECT b.position, {", ".join(paired)} FROM touched a JOIN touched b USING (key) ANTI JOIN crowded USING (key)
        WHERE a.t < {t} AND b.t = {t}
        UNION ALL
        SELECT * EXCLUDE (t) FROM (SELECT t, position, {", ".join(windowed)} FROM touched SEMI JOIN crowded USING (key))
        WHERE t = {t}"""


def tally(db: Database, rows: str, fields: Sequence[str], *, repeats: bool) -> dict[str, Tally]:
    """Count each field's claims, blanks and quarantined cells in `rows`, which is SQL.

    Where a key `repeats`, its rows that agree share an origin and make one claim.
    """
    if not fields:
        return {}
    counts = []
    for field in fields:
        value, reason, origin = (quoted(f"{field}.{name}") for name in ("value", "reason", "origin"))
        counted = f"DISTINCT {origin}" if repeats else "*"
        claims = f"count({counted}) FILTER ({value} IS DISTINCT FROM '')"
        blanks = f"count(*) FILTER ({value} = '') - count({reason})"
        counts.append(f"[{claims}, {blanks}, count({reason})]")
    [found] = db.rows(f"SELECT {', '.join(counts)} FROM {rows}")
    return {field: Tally(*numbers) for field, numbers in zip(fields, found, strict=True)}


def tally_last(blobs: Blobs, source: Source, fields: Sequence[str]) -> dict[str, Tally]:
    """Tally the whole of the source's last capture, with its rows that stay in earlier tables."""
    t = len(source.tables) - 1
    table = source.tables[t]
    shape = Shape(fields, origins=bool(table.counts.repeated))
    with Database() as db:
        rows = stored_rows(db, blobs, source, [t], shape) if table.full else latest_rows(db, blobs, source, shape)
        return tally(db, rows, fields, repeats=bool(table.counts.repeated))
