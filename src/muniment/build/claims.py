"""The steps from a table's records to its claims: values, then origins, then a tally."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.layout import TABLE_SPAN
from muniment.model.state import Convention, Source, SourceDefinition, Tally
from muniment.resolve.live import latest_rows, stored_rows
from muniment.rules.evaluate import Evaluator
from muniment.store.blobs import Blobs
from muniment.store.tables import Shape, among, get_table, put_table, raw_columns, raw_name, stands_for_raw
from muniment.support.columns import NO_TEXT, PART_ROWS, Cells, filled, whole
from muniment.support.engine import Database
from muniment.support.errors import MunimentError
from muniment.support.sql import quoted
from muniment.support.work import in_parallel


def evaluate(
    definition: SourceDefinition,
    evaluators: Mapping[str, Evaluator],
    conventions: Mapping[str, Convention],
    rows: pa.Table,
) -> dict[str, Cells]:
    """Run the rules of the fields in `conventions`. Any other input's value must be among the rows' columns."""
    done: dict[str, Cells] = {}
    for field, mapping in definition.fields.items():
        if field in conventions:
            columns = [whole(rows[name]) for name in raw_columns(definition, field)]
            for item in mapping.rule.inputs:
                columns.append(done[item.field].values if item.field in done else whole(rows[f"{item.field}.value"]))
            try:
                done[field] = evaluators[field].run(columns, len(rows), conventions[field])
            except MunimentError as error:
                raise error.at(f"the rule for {definition.name}.{field}") from None
    return done


def write_values(blobs: Blobs, definition: SourceDefinition, rows: pa.Table, done: Mapping[str, Cells]) -> str:
    columns: dict[str, pa.Array] = {}
    for field, (values, reasons) in done.items():
        if name := stands_for_raw(definition, field):
            same = pc.and_(pc.equal(values, whole(rows[name])), filled(values))
            values = pc.if_else(same, NO_TEXT, values) if same.false_count else pa.nulls(len(same), pa.string())
        columns |= {f"{field}.value": values, f"{field}.reason": reasons}
    return put_table(blobs, pa.table(columns), sparse=True)


def tally_cells(cells: Cells) -> Tally:
    """For records whose keys all differ."""
    claims, quarantined = filled(cells.values).true_count, cells.reasons.is_valid().true_count
    return Tally(claims, len(cells.values) - claims - quarantined, quarantined)


class Origins(NamedTuple):
    blobs: tuple[str, ...] = ()
    """Empty if each claim was first stated in its own row."""
    tallies: dict[str, Tally] | None = None
    """Of the whole capture, where they follow from the last one's and from the rows that were read anyway."""


def write_origins(blobs: Blobs, source: Source, earlier: Source, fields: Sequence[str]) -> Origins:
    """Where each claim of the source's last table was first stated.

    Rows of one key that have the same raw inputs and values hold one claim, and its origin is the least of theirs.
    """
    t, definition = len(earlier.tables), source.definition
    table, shape = source.tables[t], Shape.of(definition, *fields)._replace(contexts=False)
    if not table.parts or not (t or table.counts.repeated):
        return Origins()
    follows = definition.traits.runs_rules and not (
        table.full or table.counts.repeated or earlier.tables[-1].counts.repeated
    )
    with Database() as db:
        listed = stored_rows(db, blobs, source, [t], Shape())
        keys = whole(db.table(f"SELECT key FROM {listed} GROUP BY key HAVING count(*) > {0 if t else 1}")["key"])
        if follows and table.vanished:
            keys = pa.concat_arrays([keys, whole(get_table(blobs, table.vanished)["key"])])
        where = among("key", keys) if len(keys) <= PART_ROWS else None
        origins = [f"t * {TABLE_SPAN} + position AS {quoted(f'{field}.origin')}" for field in shape.fields]
        own = stored_rows(db, blobs, source, [t], shape._replace(origins=False), where)
        confirmable = [
            index
            for index, other in enumerate(earlier.tables)
            if other.reader == table.reader and source.capture_of(t).could_confirm(other.capture)
        ]
        db.rows(
            f"""CREATE TEMP TABLE touched AS FROM (
                SELECT *, {", ".join(origins)} FROM {own} UNION ALL BY NAME
                FROM {latest_rows(db, blobs, earlier, shape, where=where)} WHERE t IN {confirmable}::BIGINT[]
            ) SEMI JOIN {db.name(pa.table({"key": keys}))} USING (key)"""
        )
        db.rows(f"CREATE TEMP TABLE crowded AS SELECT key FROM touched GROUP BY key, t = {t} HAVING count(*) > 1")
        moved, tallies = db.table(_origins(definition, fields, t)), None
        if follows:
            old, new = (tally(db, f"touched WHERE t {side} {t}", fields, repeats=False) for side in "<=")
            tallies = {field: earlier.tables[-1].columns[field].tally - old[field] + new[field] for field in fields}
    if not len(moved):
        return Origins((), tallies)
    moved = moved.combine_chunks()

    def align(address: str) -> str:
        positions = whole(get_table(blobs, address, ["position"])["position"])
        inside = pc.and_(
            pc.greater_equal(moved["position"], positions[0]), pc.less_equal(moved["position"], positions[-1])
        )
        near = moved.filter(inside)
        return put_table(blobs, near.drop_columns(["position"]).take(pc.index_in(positions, whole(near["position"]))))

    return Origins(tuple(in_parallel(align, [part.records for part in table.parts])), tallies)


def _origins(definition: SourceDefinition, fields: Sequence[str], t: int) -> str:
    """A join serves the keys with one row on each side; windows, which cost a sort per field, serve the rest."""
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
    """Rows that agree make one claim, and they share an origin."""
    counts = []
    for field in fields:
        value, reason, origin = (quoted(f"{field}.{name}") for name in ("value", "reason", "origin"))
        claims = f"count({f'DISTINCT {origin}' if repeats else '*'}) FILTER ({value} IS DISTINCT FROM '')"
        counts.append(f"[{claims}, count(*) FILTER ({value} = '') - count({reason}), count({reason})]")
    found = db.rows(f"SELECT {', '.join(counts)} FROM {rows}")[0] if fields else ()
    return {field: Tally(*numbers) for field, numbers in zip(fields, found, strict=True)}


def tally_last(blobs: Blobs, source: Source, fields: Sequence[str]) -> dict[str, Tally]:
    """Of the whole of the source's last capture."""
    t = len(source.tables) - 1
    table = source.tables[t]
    shape = Shape(fields, origins=bool(table.counts.repeated))
    with Database() as db:
        rows = stored_rows(db, blobs, source, [t], shape) if table.full else latest_rows(db, blobs, source, shape)
        return tally(db, rows, fields, repeats=bool(table.counts.repeated))
