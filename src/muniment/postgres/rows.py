"""The rows of a published table, as text, and which of them the database already has."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from muniment.deliver.provenance import COLUMNS, OTHERS, Provenance, sourceless_label
from muniment.deliver.touched import Touched
from muniment.deliver.typed import typed_schema
from muniment.deliver.withheld import DeliveredRows, PersonalColumns, with_fields_sharing_cells
from muniment.postgres.connection import Connection, TableName, as_csv, as_text, checked_name, fingerprint
from muniment.resolve.competitors import Competitors
from muniment.resolve.contenders import contenders
from muniment.resolve.settle import Settled
from muniment.resolve.view import StoreView
from muniment.resolve.withheld_columns import as_delivered
from muniment.support.columns import may_hold, texts, whole
from muniment.support.engine import compute
from muniment.support.errors import InputError
from muniment.support.sql import quoted
from muniment.support.work import in_order

T = TypeVar("T")
KEY = ["jurisdiction", "entity"]
_TYPES = {"integer": "bigint", "decimal": "numeric", "float": "double precision", "boolean": "boolean", "date": "date"}
_BATCH_ROWS = 16_384
NEW, ENDED = "pg_temp.muniment_new", "pg_temp.muniment_ended"
"""During a publish: the rows that the table lacks or has otherwise, and the keys of those that it is to lose."""
_TOUCHED = "pg_temp.muniment_touched"


def same_entity(one: str, other: str) -> str:
    """SQL for whether the rows under these two aliases have one key."""
    return f"({one}.jurisdiction, {one}.entity) = ({other}.jurisdiction, {other}.entity)"


def column_types(view: StoreView, fields: Sequence[str], *, postgis: bool) -> dict[str, str]:
    """Each column of a published table, with its type. Raises InputError for a field that cannot be a column."""
    provenance = COLUMNS | {OTHERS: "jsonb"}
    times = typed_schema(view, [name for name in fields if view.fields[name].type == "timestamp"])
    types = dict.fromkeys(KEY, "text")
    for name in fields:
        if name in provenance:
            raise InputError(
                f"A published table has a column {name} of its own.", "Rename that field, or leave it out."
            )
        checked_name(name, "The field")
        kind = view.fields[name].type
        if kind == "geometry" and postgis:
            types[name] = "geometry"
        elif kind == "timestamp":
            types[name] = _time_type(times.field(name).type)
        else:
            types[name] = _TYPES.get(kind, "text")
        types[checked_name(f"{name}_token", "The column")] = "text"
    return types | provenance


def _time_type(exported: pa.DataType) -> str:
    if not pa.types.is_timestamp(exported):  # some of its values have a zone, and some do not
        return "text"
    if exported.tz:
        return "timestamp with time zone"
    return "timestamp without time zone"


def published_rows(
    view: StoreView,
    fields: Sequence[str],
    types: Mapping[str, str],
    personal: PersonalColumns | None,
    then: Callable[[pa.Table], T],
    only: Touched | None = None,
) -> Iterator[T]:
    """Make the table's rows as text, in batches, and yield what `then` gives for each, on the batch's own thread.

    With `only`, they are the rows of just those entities.
    """

    def settle(competitors: Competitors, provenance: Provenance, batch: pa.Table) -> T:
        settled = Settled(competitors, batch)
        size = len(settled.entities)
        cells = {"jurisdiction": pa.repeat(competitors.jurisdiction, size), "entity": settled.entities}
        sourceless = {}
        for field in fields:
            details = settled.details(field)
            value, token = details.field("value"), details.field("token")
            if details.field("source").null_count > value.null_count:
                sourceless[field] = sourceless_label(token)
            value, token = as_delivered(view.blobs, view.fields[field].type, value, token)
            cells[field] = _wkb(value) if types[field] == "geometry" else value
            cells[f"{field}_token"] = token
        _refuse_nul(cells, [*KEY, *fields])
        won = {field: settled.rows(field) for field in fields if field in competitors.stating}
        left_out = [field for field in competitors.stating if field not in won]
        preferred = {field: settled.details(field, tokens=False).field("value") for field in left_out}
        delivered = DeliveredRows(settled.columns, won, preferred)
        return then(pa.table(cells | provenance.of(delivered, sourceless, size)))

    for jurisdiction in view.jurisdictions:
        if only is not None and jurisdiction not in only:
            continue
        competitors = Competitors(view, jurisdiction, with_fields_sharing_cells(view, jurisdiction, fields))
        competitors.expects_tokens = True
        entities = only[jurisdiction] if only else None
        batches = contenders(competitors, links=True, size=_BATCH_ROWS, entities=entities)
        yield from in_order(partial(settle, competitors, Provenance(competitors, fields, personal)), batches)


def _wkb(column: pa.Array) -> pa.Array:
    import shapely

    from muniment.rules import geometry

    shapes = shapely.set_srid(geometry.read(column), 4326)
    return texts(shapely.to_wkb(shapes, hex=True, include_srid=True, byte_order=1, output_dimension=2).tolist())


def _refuse_nul(cells: Mapping[str, pa.Array], names: Sequence[str]) -> None:
    for name in names:
        if not may_hold(cells[name], b"\0"):
            continue
        row = pc.index(pc.match_substring(cells[name], "\0"), True).as_py()
        if row >= 0:
            entity = "/".join(cells[part][row].as_py() for part in KEY)
            raise InputError(
                f"The {name} of {entity!r} holds a NUL, which PostgreSQL cannot store.",
                "Nothing was published. Remove it with a rule or a correction, or leave the field out.",
            )


def server_fingerprint(types: Mapping[str, str], alias: str) -> str:
    """SQL for the fingerprint of the row under this alias."""
    return fingerprint(as_text(f"{alias}.{quoted(name)}", kind) for name, kind in types.items())


def fingerprints(rows: pa.Table) -> np.ndarray:
    """64 bits of a hash over each row of texts, the same as `connection.fingerprint` gives in the database."""
    joined = pc.binary_join_element_wise(*rows.columns, "\x1f", null_handling="replace", null_replacement="\x1e")
    digests = compute({"row": whole(joined)}, "SELECT ('0x' || sha256(row)[:16])::UBIGINT FROM given")
    return np.asarray(whole(digests.column(0))).view(np.int64)


class Fingerprints:
    """A set of fingerprints. `met` marks those that have been asked for, in the order in which they were given."""

    def __init__(self, values: np.ndarray) -> None:
        self._order = np.argsort(values)
        self._sorted = values[self._order]
        self.met = np.zeros(len(values), bool)

    def have(self, values: np.ndarray) -> pa.Array:
        """Whether each of these is in the set."""
        if not len(self._sorted):
            return pa.repeat(False, len(values))
        places = np.searchsorted(self._sorted, values).clip(max=len(self._sorted) - 1)
        found = self._sorted[places] == values
        self.met[self._order[places[found]]] = True
        return pa.array(found)


def _narrowed(db: Connection, query: str, only: Touched) -> str:
    """A query on the table, under the alias `t`, for the rows of some entities."""
    db.run(f"CREATE TEMP TABLE {_TOUCHED} (jurisdiction text, entity text) ON COMMIT DROP")
    chunks = []
    for here, entities in only.items():
        ids = texts([None]) if entities is None else entities  # NULL stands for all
        chunks.append(as_csv(pa.table([pa.repeat(here, len(ids)), ids], KEY)))
    db.copy_in(_TOUCHED, KEY, chunks)
    db.run(f"ANALYZE {_TOUCHED}")
    return f"""{query} JOIN {_TOUCHED} USING (jurisdiction, entity) UNION ALL
        {query} WHERE jurisdiction IN (SELECT jurisdiction FROM {_TOUCHED} WHERE entity IS NULL)"""


class Present:
    """What a table holds now. The fingerprints are taken from its cells, so an edit there cannot hide."""

    def __init__(self, db: Connection, table: TableName, types: Mapping[str, str], only: Touched | None = None) -> None:
        """With `only`, it is what the table holds of just those entities."""
        schema = pa.schema([*((name, pa.string()) for name in KEY), ("print", pa.int64())])
        query = f"SELECT jurisdiction, entity, {server_fingerprint(types, 't')} FROM {table.sql} t"
        if only is not None:
            query = _narrowed(db, query, only)
        self._rows = pa.concat_tables([schema.empty_table(), *db.copy_out(query, schema)])
        self._prints = Fingerprints(self._rows["print"].to_numpy())

    @property
    def count(self) -> int:
        """How many rows those are."""
        return len(self._rows)

    def lacking(self, rows: pa.Table) -> pa.Table:
        """Those of the rows that the table does not have exactly so."""
        return rows.filter(pc.invert(self._prints.have(fingerprints(rows))))

    def unmatched(self) -> pa.Table:
        """The keys of its rows that were like none of those given."""
        return self._rows.select(KEY).filter(pa.array(~self._prints.met))
