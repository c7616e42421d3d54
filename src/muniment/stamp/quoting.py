"""Before a run commits, its quotations are compared with its pages."""

from functools import lru_cache

import pyarrow.compute as pc

from muniment.model import stamps
from muniment.model.captures import ComparedColumn
from muniment.proof.quotes import Misquote, by_page
from muniment.stamp.pending import PendingCapture
from muniment.store.tables import get_table
from muniment.support.columns import filled, whole
from muniment.support.errors import InputError


def require_true_quotes(one: PendingCapture) -> None:
    """Raise InputError if a value, a blank or a reason for quarantine rests on text that its page lacks there.

    It sets `one.compared`: the attributes that a reader found wherever they were quoted, and all pages describe alike.
    """
    quotes = [
        (field, stamps.raw_cell(field, index)[0], stamps.step_cell(field)[0], name)
        for field, line in one.registered.fields.items()
        for index, name in enumerate(line.attribute)
    ]
    if not quotes or one.layout.counts == "record":
        return
    columns = list(dict.fromkeys(["position", *(column for _, cell, step, _ in quotes for column in (cell, step))]))
    stamped = {field for field, _ in one.steps}
    published = lru_cache(maxsize=2)(one.read_page)  # a large page's rows fill many parts

    first: Misquote | None = None
    records: set[int] = set()
    found: dict[str, ComparedColumn] = {}
    unread: set[str] = set()
    for part in one.parts:
        for index, rows in by_page(get_table(one.blobs, part, columns)):
            if not one.blobs.exists(one.pages[index].address):  # a purge ran meanwhile, and the commit will say so
                return
            page = published(index)
            for field, cell, step, name in quotes:
                positions, quoted = whole(rows["position"]), whole(rows[cell])
                is_quoted = filled(quoted)
                if field in stamped:  # a map keeps the fields that its worker has stopped giving
                    is_quoted = pc.or_(is_quoted, pc.not_equal(whole(rows[step]), stamps.LEFT_OUT))
                if is_quoted.false_count:
                    positions, quoted = positions.filter(is_quoted), quoted.filter(is_quoted)
                cells, misquotes = page.compare(name, positions, quoted)
                if misquotes:
                    first = first or misquotes[0]
                    records.update(positions[misquote.row].as_py() for misquote in misquotes)
                column = page.columns.get(name)
                if cells.null_count or (column and found.setdefault(name, column) != column):
                    unread.add(name)
    if first:
        raise InputError(
            f"{one.name}: {len(records):,} of its records are not as its pages have them. {first.problem}",
            "Nothing was recorded. Give each record its attributes as published, and its locator counted from 1. "
            "If your parser is right to read the page otherwise, locate the records by `place`.",
        )
    one.compared = tuple(found[name] for name in sorted(found.keys() - unread))
