"""Cells that an earlier backfill quoted, and that have since been marked personal."""

import msgspec

from muniment.backfill.applied import BASIS
from muniment.deliver.provenance import OTHERS
from muniment.deliver.withheld import personal_columns
from muniment.postgres.connection import Connection, Relation, TableName
from muniment.resolve.view import StoreView

# As when a row is filled, a cell is no leak if the row has that very text as a value of its own.
_ROWS = r"""
    SELECT count(*) FROM {table} t CROSS JOIN to_jsonb(t.*) r (cells)
    WHERE t.{basis} IS NOT NULL AND EXISTS (
        SELECT FROM (SELECT r.cells UNION ALL SELECT value FROM jsonb_each(nullif(r.cells -> '{others}', 'null')))
            own (record)
        CROSS JOIN jsonb_each_text(nullif(own.record -> 'raw_source', 'null')) quoted
        WHERE jsonb_exists($1::jsonb -> (own.record ->> 'source_key'), lower(regexp_replace(quoted.key, '\s', '', 'g')))
            AND NOT EXISTS (SELECT FROM jsonb_each_text(r.cells) cell WHERE trim(cell.value) = trim(quoted.value)))"""


def warnings(db: Connection, view: StoreView, table: TableName, relation: Relation) -> list[str]:
    """One, if any filled row of the table still quotes such a cell."""
    personal = personal_columns(view)
    if not personal or BASIS not in relation.columns:
        return []
    count = db.one(_ROWS.format(table=table.sql, basis=BASIS, others=OTHERS), msgspec.json.encode(personal).decode())
    if not count:
        return []
    problem = f"Cells that are now personal are quoted in {count:,} of the rows of {table} that a backfill filled."
    return [f"{problem} To take them out, `backfill undo` it and plan again."]
