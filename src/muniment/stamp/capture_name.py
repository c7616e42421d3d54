"""What a worker's capture is called. The ledger keeps that for good, so it must not be a person's name."""

from pathlib import PurePosixPath
from urllib.parse import unquote_plus

import pyarrow.compute as pc

from muniment.model import stamps
from muniment.model.layout import MEMBER_SPAN
from muniment.resolve.telling_words import TellingWords
from muniment.stamp.pending import PendingCapture
from muniment.store.tables import get_table

_MOST_COMPARED = 1000
"""A page that is named after someone has them among its first records."""


def capture_name(one: PendingCapture) -> str:
    """The name of its first page, unless that has a word of a personal cell there, as /owners/jane-quill does."""
    name = one.pages[0].name
    personal = [field for field in one.registered.fields if one.fields[field].personal]
    if not (personal and one.parts):
        return name
    rows = get_table(one.blobs, one.parts[0])
    rows = rows.filter(pc.less(rows["position"], MEMBER_SPAN)).slice(0, _MOST_COMPARED)
    starts = tuple(start for field in personal for start in (stamps.value_cell(field)[0], f"({field} raw "))
    columns = [column for column in rows.column_names if column.startswith(starts)]
    words = TellingWords(cell for column in columns for cell in rows[column].drop_null().to_pylist())
    if not words.are_in_request(name):
        return name
    suffix = PurePosixPath(unquote_plus(name)).suffix
    return "page" if words.are_in_request(suffix) else f"page{suffix}"
