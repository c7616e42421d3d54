"""SQL over the store. The views are computed when asked for, and a query can reach nothing but them."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from functools import partial

import duckdb
import pyarrow as pa
from msgspec.structs import asdict

from muniment.deliver.query_text import QueryText
from muniment.deliver.tile_runs import tile_run_rows
from muniment.deliver.typed import delivered, typed_schema
from muniment.explain.dangling import dangling_rows
from muniment.explain.unmatched import unmatched_rows
from muniment.model.attempts import REFRESH
from muniment.model.canonical import canonical
from muniment.model.names import MAIN
from muniment.model.reports import Rows
from muniment.model.rules import RuleDefinition
from muniment.model.state import FieldDefinition
from muniment.model.withheld import WITHHELD
from muniment.read.header import name_columns
from muniment.resolve.claim_sql import listed, of_every_kind, standing_claims, union
from muniment.resolve.ever import claims_ever
from muniment.resolve.view import StoreView
from muniment.support.engine import Database, first_line
from muniment.support.errors import InputError
from muniment.support.sql import literal, quoted

_CAPTURES = {
    "source": "VARCHAR",
    "number": "BIGINT",
    "address": "VARCHAR",
    "name": "VARCHAR",
    "size": "BIGINT",
    "published": "DATE",
    "collected": "TIMESTAMP",
    "status": "VARCHAR",
    "complete": "BOOLEAN",
    "occurrence": "BIGINT",
    "run": "BIGINT",
    "records": "BIGINT",
    "reader": "VARCHAR",
    "encoding": "VARCHAR",
    "separator": "VARCHAR",
    "licence": "VARCHAR",
}
_ATTEMPTS = {
    "number": "BIGINT",
    "source": "VARCHAR",
    "time": "TIMESTAMP",
    "actor": "VARCHAR",
    "outcome": "VARCHAR",
    "problem": "VARCHAR",
    "run": "BIGINT",
}
_FIELD_MAP = {
    "source": "VARCHAR",
    "field": "VARCHAR",
    "attributes": "VARCHAR[]",
    "inputs": "VARCHAR[]",
    "rule": "VARCHAR",
    "version": "VARCHAR",
    "table_versions": "VARCHAR[]",
    "definition": "VARCHAR",
    "notes": "VARCHAR",
}


def as_rows(view: StoreView, text: str, table: pa.Table) -> Rows:
    """A query's result as plain Python values. A column that is named after a field has canonical text."""
    names = name_columns(table.column_names)
    columns = [
        [_plain(cell, field) for cell in column.to_pylist(maps_as_pydicts="lossy")]
        for field, column in zip(fields_of_result(view, text, names), table.columns, strict=True)
    ]
    return Rows(names, [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)])


def _plain(cell: object, field: FieldDefinition | None) -> object:
    if isinstance(cell, Decimal) and not field and cell.as_tuple().exponent == 0:
        return int(cell)
    if isinstance(cell, date):
        return re.sub(r"(\.\d*?[1-9])0+(?!\d)", r"\1", cell.isoformat().replace("+00:00", "Z"))
    if isinstance(cell, Decimal) or (field and type(cell) in (int, float)):
        text = f"{Decimal(str(cell)):f}"
        keeps_zeros = field and field.places
        if "." in text and not keeps_zeros:
            return text.rstrip("0").rstrip(".")
        return text
    if field and isinstance(cell, bool):
        return str(cell).lower()
    return cell


def fields_of_result(view: StoreView, text: str, names: Sequence[str]) -> list[FieldDefinition | None]:
    """For each column of a query's result, the field that it is named after, among the kinds that the query reads."""
    if not view.whole.kinds:
        return [view.fields.get(name) for name in names]
    with Database() as db:
        parsed = QueryText(db, text)
    tables = {"entities": view} | _kinds_by_name(view)
    read = {name: own for name, own in tables.items() if parsed.may_read(name)}
    by_name: dict[str, FieldDefinition] = {}
    for own in read.values() or [view]:
        by_name = own.fields | by_name
    found = [by_name.get(name) for name in names]
    # Two kinds may each have a field of one name.
    for index, (table, name) in parsed.qualified_columns().items():
        if table in read:
            found[index] = read[table].fields.get(name, found[index])
    return found


def query(view: StoreView, text: str) -> pa.Table:
    """Run one SELECT over the views. Raises InputError for any other statement, or if it fails."""
    with plain_errors(view), Database() as db:
        prepare(db, view, text)
        return db.table(text)


def prepare(db: Database, view: StoreView, text: str) -> None:
    """Refuse anything but one query, and make the views that it may use."""
    statements = db.connection.extract_statements(text)
    kinds = _kinds_by_name(view)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise InputError("`sql` runs one query, and only reads.", f"Select from {', '.join([*kinds, *VIEWS])}.")
    named = [name for name in VIEWS if name in text.lower()]
    if kinds:
        named += filter(QueryText(db, text).may_read, kinds)
    for name in named or [*kinds, *VIEWS]:
        rows = _entities(db, kinds[name], text) if name in kinds else VIEWS[name](db, view, text)
        if view.blobs.mask and name in ("claims", "audit_log"):
            withheld = literal(WITHHELD)
            rows = f"(SELECT * REPLACE (if(value = {withheld}, {withheld}, token) AS token) FROM {rows})"
        db.rows(f"CREATE TEMP VIEW {quoted(name)} AS FROM {rows}")


def _kinds_by_name(view: StoreView) -> dict[str, StoreView]:
    """A project that names no kind has only `entities`."""
    if not view.whole.kinds and view.kind_name == MAIN:
        return {}
    return {own.kind_name: own for own in view.kinds()}


@contextmanager
def plain_errors(view: StoreView) -> Iterator[None]:
    """Whatever DuckDB raises is about the user's query."""
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        kinds = _kinds_by_name(view)
        advice = f"The views are {', '.join([*kinds, *VIEWS])}; try DESCRIBE."
        if kinds and isinstance(error, duckdb.ParserException):
            advice += ' A name that is also a word of SQL goes in double quotes, as in FROM "order".'
        raise InputError(f"The query failed. {first_line(error)}", advice) from None


def _entities(db: Database, view: StoreView, text: str) -> str:
    # Tokens are most of the cost, so a query that plainly names its columns gets only those.
    used = QueryText(db, text).columns_named()
    fields = [name for name in view.fields if used is None or {name.lower(), f"{name.lower()}_token"} & used]
    tokens = used is None or any(f"{name.lower()}_token" in used for name in fields)
    schema = typed_schema(view, fields)
    return db.stream(schema, partial(delivered, view, fields, schema, tokens=tokens))


def _captures(db: Database, view: StoreView) -> str:
    rows: list[dict[str, object]] = []
    for source in view.sources(withdrawn=True):
        tables = {table.capture: table for table in source.tables}
        for capture in source.captures:
            table = tables.get(capture.number)
            row = {name: getattr(capture, name, None) for name in _CAPTURES}
            row |= {"source": source.name, "number": capture.number + 1, "licence": source.definition.licence}
            if source.withdrawn:
                row["status"] = "withdrawn"
            if table:
                layout = table.layouts[0]
                row |= {
                    "complete": capture.complete and not table.truncated,
                    "records": table.counts.records,
                    "reader": table.reader,
                    "encoding": layout.encoding,
                    "separator": layout.separator,
                }
            rows.append(row)
    return union(_CAPTURES, listed(db, rows, _CAPTURES))


def _attempts(db: Database, view: StoreView, text: str) -> str:
    rows: list[dict[str, object]] = []
    for number, attempt in enumerate(view.store.attempts.every(), 1):
        if attempt.run > view.position:
            continue
        for source in attempt.sources:
            if source != REFRESH:
                row = asdict(attempt) | {"number": number, "source": source}
                row["problem"] = attempt.problem and view.scrubbed(attempt.problem)
                rows.append({name: row[name] for name in _ATTEMPTS})
    return union(_ATTEMPTS, listed(db, rows, _ATTEMPTS))


def _field_map(db: Database, view: StoreView) -> str:
    mappings = [(source.name, mapping) for source in view.sources() for mapping in source.definition.applied]
    matches = {source.name: source.definition.match for source in view.sources()}
    across = [(None, field.across) for field in view.state.fields if field.across]
    rows: list[dict[str, object]] = [
        {
            "source": source,
            "field": item.rule.field,
            "attributes": matches[source].published_names(item.rule.attributes) if source else [],
            "inputs": _inputs(view, item.rule),
            "rule": item.rule.name,
            "version": item.version,
            "table_versions": item.rule.evidence,
            "definition": canonical(item.rule).decode(),
            "notes": item.notes,
        }
        for source, item in [*mappings, *across]
    ]
    return union(_FIELD_MAP, listed(db, rows, _FIELD_MAP))


def _inputs(view: StoreView, rule: RuleDefinition) -> list[str]:
    """Its own entity's fields, then REFERENCE.FIELD for what it follows, or KIND.FIELD for what it meets or gathers."""
    names = [given.field for given in rule.operands]
    if rule.via:
        names.append(f"{view.of_kind(rule.via.kind).kind_name}.{rule.via.to}")
    if rule.over:
        kind = view.of_kind(rule.over.kind).kind_name
        names += [f"{kind}.{field}" for field in dict.fromkeys(rule.over.fields)]
    return names


def _unmatched(db: Database, view: StoreView) -> str:
    return unmatched_rows(db, view, view.sources())


VIEWS: dict[str, Callable[[Database, StoreView, str], str]] = {
    "entities": _entities,
    "claims": lambda db, view, _: standing_claims(db, view),
    "captures": lambda db, view, _: of_every_kind(view, partial(_captures, db)),
    "attempts": _attempts,
    "field_map": lambda db, view, _: of_every_kind(view, partial(_field_map, db)),
    "audit_log": lambda db, view, _: claims_ever(db, view),
    "unmatched": lambda db, view, _: of_every_kind(view, partial(_unmatched, db)),
    "dangling": lambda db, view, _: dangling_rows(db, view),
    "tile_runs": lambda db, view, _: tile_run_rows(db, view),
}
