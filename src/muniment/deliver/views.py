"""SQL over the store. The views are computed when asked for, and a query can reach nothing but them."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any

import duckdb
import pyarrow as pa
from msgspec.structs import asdict

from muniment.deliver.typed import delivered, typed_schema
from muniment.explain.dangling import dangling_rows
from muniment.explain.unmatched import unmatched_rows
from muniment.model.attempts import REFRESH
from muniment.model.canonical import canonical
from muniment.model.reports import Rows
from muniment.model.state import FieldDefinition
from muniment.read.header import name_columns
from muniment.resolve.claim_sql import claims_ever, listed, standing_claims, union
from muniment.resolve.view import StoreView
from muniment.support.engine import Database, first_line
from muniment.support.errors import InputError
from muniment.support.sql import literal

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


def as_rows(view: StoreView, table: pa.Table) -> Rows:
    """A query's result as plain Python values. A column that is named after a field has canonical text."""
    names = name_columns(table.column_names)
    columns = [
        [_plain(cell, view.fields.get(name)) for cell in column.to_pylist(maps_as_pydicts="lossy")]
        for name, column in zip(names, table.columns, strict=True)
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


def query(view: StoreView, text: str) -> pa.Table:
    """Run one SELECT over the views. Raises InputError for any other statement, or if it fails."""
    with plain_errors(), Database() as db:
        prepare(db, view, text)
        return db.table(text)


def prepare(db: Database, view: StoreView, text: str) -> None:
    """Refuse anything but one query, and make the views that it may use."""
    statements = db.connection.extract_statements(text)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise InputError("`sql` runs one query, and only reads.", f"Select from {', '.join(VIEWS)}.")
    named = [name for name in VIEWS if name in text.lower()]
    for name in named or VIEWS:
        db.rows(f"CREATE TEMP VIEW {name} AS FROM {VIEWS[name](db, view, text)}")


@contextmanager
def plain_errors() -> Iterator[None]:
    """Whatever DuckDB raises is about the user's query."""
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise InputError(
            f"The query failed. {first_line(error)}", f"The views are {', '.join(VIEWS)}; try DESCRIBE."
        ) from None


def _entities(db: Database, view: StoreView, text: str) -> str:
    # Tokens are most of the cost, so a query that plainly names its columns gets only those.
    used = _columns_named(db, text)
    fields = [name for name in view.fields if used is None or {name.lower(), f"{name.lower()}_token"} & used]
    tokens = used is None or any(name.endswith("_token") for name in used)
    schema = typed_schema(view, fields)
    return db.stream(schema, partial(delivered, view, fields, schema, tokens=tokens))


def _columns_named(db: Database, text: str) -> set[str] | None:
    """Every word of the query, unless it might reach a column that it does not name."""
    [(parsed,)] = db.rows(f"SELECT json_serialize_sql({literal(text)})")
    nodes = list(_nodes(json.loads(parsed)))
    tables = set()
    for node in nodes:
        if node.get("type") == "BASE_TABLE":
            tables |= {str(node.get("table_name")).lower(), str(node.get("alias")).lower()}
    if any(_may_reach_any_column(node, tables) for node in nodes):
        return None
    return set(re.findall(r"\w+", text.lower()))


def _may_reach_any_column(node: dict[str, Any], tables: set[str]) -> bool:
    if node.get("class") == "COLUMN_REF" and node["column_names"][-1].lower() in tables:  # a whole row
        return True
    return bool(
        node.get("error")
        or node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
        or node.get("ref_type") == "NATURAL"
        or node.get("type") in ("PIVOT", "SHOW_REF")
        or node.get("column_name_alias")
    )


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        yield from _nodes(list(tree.values()))
    elif isinstance(tree, list):
        for child in tree:
            yield from _nodes(child)


def _captures(db: Database, view: StoreView, text: str) -> str:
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
                rows.append({name: row[name] for name in _ATTEMPTS})
    return union(_ATTEMPTS, listed(db, rows, _ATTEMPTS))


def _field_map(db: Database, view: StoreView, text: str) -> str:
    mappings = [(source.name, mapping) for source in view.sources() for mapping in source.definition.applied]
    across = [(None, field.across) for field in view.state.fields if field.across]
    rows: list[dict[str, object]] = [
        {
            "source": source,
            "field": item.rule.field,
            "attributes": [name for attribute in item.rule.attributes for name in attribute],
            "inputs": [given.field for given in item.rule.inputs],
            "rule": item.rule.name,
            "version": item.version,
            "table_versions": item.rule.evidence,
            "definition": canonical(item.rule).decode(),
            "notes": item.notes,
        }
        for source, item in [*mappings, *across]
    ]
    return union(_FIELD_MAP, listed(db, rows, _FIELD_MAP))


VIEWS: dict[str, Callable[[Database, StoreView, str], str]] = {
    "entities": _entities,
    "claims": lambda db, view, _: standing_claims(db, view, list(view.fields)),
    "captures": _captures,
    "attempts": _attempts,
    "field_map": _field_map,
    "audit_log": lambda db, view, _: claims_ever(db, view),
    "unmatched": lambda db, view, _: unmatched_rows(db, view),
    "dangling": lambda db, view, _: dangling_rows(db, view),
}
