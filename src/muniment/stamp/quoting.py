"""Before a run commits, its quotations are compared with its pages."""

from functools import lru_cache

from muniment.model import stamps
from muniment.proof.quotes import Misquote, PublishedPage, by_page
from muniment.stamp.pending import PendingCapture
from muniment.store.tables import get_table
from muniment.support.columns import filled, whole
from muniment.support.errors import InputError
from muniment.support.extras import MissingExtraError


def require_true_quotes(one: PendingCapture) -> None:
    """Raise InputError if a value, a blank or a reason for quarantine rests on text that its page lacks there."""
    quotes = [
        (field, stamps.raw_cell(field, index)[0], name)
        for field, line in one.registered.fields.items()
        for index, name in enumerate(line.attribute)
    ]
    if not quotes or one.layout.counts == "record":
        return
    columns = ["position", *(cell for _, cell, _ in quotes)]
    stamped = {field for field, _ in one.steps}

    @lru_cache(maxsize=2)  # a large page's rows fill many parts
    def published(index: int) -> PublishedPage:
        try:
            return PublishedPage(one.blobs, one.pages[index], one.layout, one.sheet.attributes)
        except MissingExtraError:  # a worker need not install a reader for what it parses itself
            return PublishedPage(one.blobs, one.pages[index], one.layout, ())

    first: Misquote | None = None
    records: set[int] = set()
    for part in one.parts:
        for index, rows in by_page(get_table(one.blobs, part, columns)):
            if not one.blobs.exists(one.pages[index].address):  # a purge ran meanwhile, and the commit will say so
                return
            for field, cell, name in quotes:
                positions, quoted = whole(rows["position"]), whole(rows[cell])
                if field not in stamped:  # a map keeps the fields that its worker has stopped giving
                    positions, quoted = positions.filter(filled(quoted)), quoted.filter(filled(quoted))
                if misquotes := published(index).compare(name, positions, quoted).misquotes:
                    first = first or misquotes[0]
                    records.update(positions[misquote.row].as_py() for misquote in misquotes)
    if first:
        raise InputError(
            f"{one.name}: {len(records):,} of its records are not as its pages have them. {first.problem}",
            "Nothing was recorded. Give each record its attributes as published, and its locator counted from 1. "
            "If your parser is right to read the page otherwise, locate the records by `place`.",
        )
