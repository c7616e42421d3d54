"""SQL that tells what a backfill wrote in a row from what the team's own code has written there since.

A row's marks are JSON: a short hash of each token and one of its main record, and that record's source.
"""

from collections.abc import Mapping

from muniment.backfill.applied import MARKS
from muniment.deliver.provenance import COLUMNS
from muniment.support.sql import quoted, single_quoted

_RECORD = "record"


def of(cells: Mapping[str, str]) -> str:
    """The marks of a row, from SQL for each added column."""
    marks = {name: _hash(cell) for name, cell in cells.items() if name.endswith("_token")}
    marks |= {_RECORD: _hash_of_record(cells), "source_key": cells["source_key"]}
    names, values = ", ".join(map(single_quoted, marks)), ", ".join(marks.values())
    return f"jsonb_strip_nulls(jsonb_object(ARRAY[{names}], ARRAY[{values}]))"


def token_is_ours(name: str, token: str) -> str:
    """Whether a token of the row `t` is as a backfill wrote it, from SQL for its column's name and for itself."""
    return f"coalesce(t.{MARKS} ->> ({name}) = {_hash(token)}, false)"


def record_is_ours() -> str:
    """Whether the four columns of the main record of the row `t` are as a backfill wrote them."""
    cells = {name: f"t.{quoted(name)}" for name in COLUMNS}
    return f"coalesce(t.{MARKS} ->> '{_RECORD}' = {_hash_of_record(cells)}, false)"


def _hash_of_record(cells: Mapping[str, str]) -> str:
    # As JSON and in UTC, a time is written alike whatever the session's settings.
    parts = cells["source_key"], cells["source_url"], f"{cells['fetched_at']} AT TIME ZONE 'UTC'", cells["raw_source"]
    return _hash(f"jsonb_build_array({', '.join(parts)})::text")


def _hash(text: str) -> str:
    return f"left(encode(sha256(convert_to({text}, 'UTF8')), 'hex'), 12)"
