"""Links by address."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import pyarrow as pa

from muniment.build.matching.found import FoundLink, Survivor, as_table, of_one_entity
from muniment.build.matching.targets import Targets
from muniment.model.periods import Period
from muniment.model.rules import Via
from muniment.rules.address_book import AddressBook, Known


def by_address(written: pa.Array, batches: Iterable[Targets], via: Via, survivor: Survivor) -> pa.Table:
    """Link each of the `written` addresses to the entities that have it. Returns a table of `found.FOUND`."""
    book = AddressBook(written.to_pylist(), via)
    near = defaultdict[int, list[tuple[Known, Period]]](list)
    for batch in batches:
        for row, text in enumerate(batch.value.to_pylist()):
            if records := book.records_near(text):
                period = Period(batch.since[row].as_py(), batch.until[row].as_py())
                known = book.known(batch.entity[row].as_py(), text)
                for record in records:
                    near[record].append((known, period))
    links: list[tuple[FoundLink, Period]] = []
    for record, candidates in near.items():
        links += of_one_entity(record, candidates, partial(book.judge, record), survivor)
    return as_table(links)
