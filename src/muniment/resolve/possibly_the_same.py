"""Records without an id that may be one record, though the store counts them as two. Only a person can tell."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sized
from itertools import combinations

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.decisions.records import MatchDecision
from muniment.model.state import Source
from muniment.resolve.records import KeyHistory
from muniment.resolve.view import StoreView
from muniment.rules.keys import without_numbers
from muniment.store.tables import Shape, kept_table, read_tables
from muniment.support.columns import texts

Pair = tuple[str, str]
"""The keys of a later record and an earlier one."""


def in_doubt(view: StoreView, source: Source) -> Iterator[Pair]:
    """The new records that may be earlier ones, amended."""
    for table in source.tables:
        if table.doubts:
            rows = kept_table(view.blobs, table.doubts).to_pylist()
            yield from ((row["key"], row["earlier"]) for row in rows if row["key"])


def successive_twins(view: StoreView, source: Source, keys: Collection[str]) -> Iterator[Pair]:
    """Among these records and their twins, those that no release lists together, as when a name was respelled."""
    if len(source.tables) < 2 or not keys:
        return
    hashes = without_numbers(texts(keys))

    def is_twin(records: pa.Table) -> pa.Array:
        return pc.is_in(without_numbers(records["key"]), hashes)

    families = defaultdict[str, set[str]](set)
    for rows in read_tables(view.blobs, source, dict.fromkeys(range(len(source.tables)), is_twin), Shape()):
        for key in rows["key"].to_pylist():
            families[key.partition("-")[0]].add(key)
    twins = [family for family in families.values() if len(family) > 1]
    versions = KeyHistory(view.blobs, source, set[str]().union(*twins), fields=()).versions
    listing = {key: _tables_listing(source, by_table) for key, by_table in versions.items()}
    for family in twins:
        for earlier, later in combinations(sorted(family, key=lambda key: min(listing[key])), 2):
            if listing[earlier].isdisjoint(listing[later]):
                yield later, earlier


def _tables_listing(source: Source, rows_by_table: Mapping[int, Sized]) -> set[int]:
    found = set()
    for t, table in enumerate(source.tables):
        if t in rows_by_table:
            if rows_by_table[t]:
                found.add(t)
        elif not table.full and t - 1 in found:  # a table of changes leaves out a row that is as it was
            found.add(t)
    return found


def said_to_be_new(view: StoreView, source: Source) -> set[str]:
    """The records that a person has matched to themselves, which says that each is no earlier one."""
    matches = view.of_kind(source.definition.kind).decisions.standing_of(MatchDecision)
    return {match.key for match in matches if match.source == source.name and match.entity == match.key}
