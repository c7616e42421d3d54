"""A target table's rows, read and graded. The plan and the apply both do it, by this same code."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from muniment.backfill.applied import added_columns
from muniment.deliver.columns_of import as_canonical, as_ids
from muniment.deliver.grade import CONTRADICTED, Theirs, graded
from muniment.deliver.provenance import COLUMNS, OTHERS, Provenance, sourceless_label
from muniment.deliver.withheld import personal_columns, with_fields_sharing_cells
from muniment.model.deliveries import GradedColumns, Target
from muniment.postgres.connection import Connection, Relation, TableName, fingerprint
from muniment.postgres.reread import cell
from muniment.resolve.competitors import Competitors
from muniment.resolve.view import StoreView
from muniment.support.columns import NO_TEXT, trimmed, whole
from muniment.support.engine import compute
from muniment.support.sql import literal, quoted
from muniment.support.work import Progress, in_order

_TIME = """to_char({}::timestamptz, 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')"""
_MAIN_RECORD = """json_object(
    'source_key', source_key, 'source_url', source_url, 'fetched_at', fetched_at, 'raw_source', raw_source::JSON)"""


def target_of(db: Connection, table: TableName, relation: Relation) -> Target:
    """What identifies a table, so that a plan is never applied to another of the same name."""
    return Target(db.server, db.database, *table, db.cluster(), relation.oid)


def row_fingerprint(reading: GradedColumns) -> str:
    """SQL for a hash of the cells that a row's grade depends on."""
    return fingerprint(f"t.{quoted(name)}::text" for name in reading.row)


def has_provenance(reading: GradedColumns, relation: Relation) -> str:
    """SQL for whether any of a row's added columns is filled already."""
    present = [f"t.{quoted(name)} IS NOT NULL" for name in added_columns(reading.columns) if name in relation.columns]
    return f"({' OR '.join(present) or 'false'})"


class TableCopy:
    """Read once into a scratch file, so that the table's snapshot is held no longer than the reading takes."""

    def __init__(self, view: StoreView, reading: GradedColumns, scratch: Path, progress: Progress) -> None:
        self._view, self._reading, self._path, self._progress = view, reading, str(scratch / "rows"), progress
        values = [(str(index), pa.string()) for index in range(len(reading.columns))]
        names = [(name, pa.string()) for name in ("ctid", "here", "id", "written")]
        self._schema = pa.schema([*names, ("print", pa.int64()), ("done", pa.bool_()), *values])
        self._parts: dict[str, list[int]] = {}
        self.total = 0

    def read(self, db: Connection, table: TableName, relation: Relation, keep: Callable[[pa.Table], pa.Array]) -> None:
        """Copy the cells that grading needs out of the database, for the rows that `keep` picks."""
        reading = self._reading
        cells = [
            "t.ctid::text",
            cell(db, relation, reading.jurisdiction_column) if reading.jurisdiction_column else "NULL",
            cell(db, relation, reading.key),
            _TIME.format(f"t.{quoted(reading.written)}") if reading.written else "NULL",
            row_fingerprint(reading),
            has_provenance(reading, relation),
            *(cell(db, relation, column) for column in reading.columns),
        ]
        chunks, written = db.copy_out(f"SELECT {', '.join(cells)} FROM {table.sql} t", self._schema), 0

        def kept() -> Iterator[pa.Table]:
            for rows in chunks:
                self.total += len(rows)
                self._progress(f"{table}: reading", self.total, None)
                yield rows.filter(keep(rows))

        with pa.ipc.new_file(self._path, self._schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as file:
            for rows in filter(None, in_order(self._canonical, kept())):
                for here in pc.unique(rows["here"]).to_pylist():
                    file.write_batch(rows.filter(pc.equal(rows["here"], here)).combine_chunks().to_batches()[0])
                    self._parts.setdefault(here, []).append(written)
                    written += 1

    def graded(self) -> Iterator[pa.Table]:
        """With `supported`, and the cells of `added_columns` under their names."""
        fields, done = list(dict.fromkeys(self._reading.columns.values())), 0
        personal = personal_columns(self._view)
        for here in self._parts:
            theirs = Theirs(self._schema, partial(self._of, here), self._reading.columns)
            competitors = Competitors(self._view, here, with_fields_sharing_cells(self._view, here, fields))
            for rows in graded(competitors, theirs, ended=True, provenance=Provenance(competitors, fields, personal)):
                self._progress("grading", done := done + len(rows), None)
                yield self._filled(rows)

    def _of(self, here: str) -> Iterator[pa.Table]:
        with pa.OSFile(self._path) as file:
            reader = pa.ipc.open_file(file)
            yield from (pa.Table.from_batches([reader.get_batch(part)]) for part in self._parts[here])

    def _canonical(self, rows: pa.Table) -> pa.Table:
        cells, reading = {name: whole(rows[name]) for name in self._schema.names}, self._reading
        cells |= {"id": as_ids(cells["id"]), "here": pc.fill_null(cells["here"], reading.jurisdiction or "")}
        for index, field in enumerate(reading.columns.values()):
            cells[str(index)] = as_canonical(trimmed(pc.fill_null(cells[str(index)], "")), self._view.fields[field])
        return pa.table(cells, schema=self._schema)

    def _filled(self, rows: pa.Table) -> pa.Table:
        cells, indexes = dict(zip(rows.column_names, rows.columns, strict=True)), range(len(self._reading.columns))
        supported = reduce(pc.or_, (rows[f"{index}.token"].is_valid() for index in indexes))
        # The row as a whole is not said to come from a record that disagrees with part of it.
        disputed = reduce(pc.or_, (pc.fill_null(pc.equal(rows[f"{i}.grade"], CONTRADICTED), False) for i in indexes))
        earlier = pc.fill_null(pc.less_equal(rows["collected"], rows["written"]), False)
        added = [rows[f"{index}.token"] for index in indexes]
        added += [pc.if_else(disputed, NO_TEXT, rows[name]) for name in COLUMNS]
        added += [self._other_sources(rows, disputed)]
        added += [pc.if_else(supported, pc.if_else(earlier, "origin", "corroboration"), NO_TEXT)]
        added += [pa.nulls(len(rows), pa.string())]  # the database makes the marks as it writes
        names = (f"new {name}" for name in added_columns(self._reading.columns))
        return pa.table(cells | dict(zip(names, added, strict=True)) | {"supported": supported})

    def _other_sources(self, rows: pa.Table, disputed: pa.ChunkedArray) -> pa.Array:
        """JSON of the token and the record of each column that the row's own provenance does not speak for."""
        given = {name: whole(rows[name]) for name in (*COLUMNS, OTHERS)} | {"disputed": whole(disputed)}
        members = []
        for index, (column, field) in enumerate(self._reading.columns.items()):
            given[f"token{index}"] = whole(rows[f"{index}.token"])
            given[f"label{index}"] = sourceless_label(given[f"token{index}"])
            record = f"""CASE WHEN label{index} IS NOT NULL THEN json_object('source_key', label{index})
                ELSE coalesce({OTHERS}::JSON -> {literal(f'$."{field}"')}, if(disputed, {_MAIN_RECORD}, NULL)) END"""
            start = literal(msgspec.json.encode(column).decode() + ': {"token": "')
            members.append(f"""{start} || token{index} || '", ' || substr(({record})::VARCHAR, 2)""")
        listed = f"'{{' || concat_ws(', ', NULL, {', '.join(members)}) || '}}'"
        return whole(compute(given, f"SELECT nullif({listed}, '{{}}') FROM given").column(0))
