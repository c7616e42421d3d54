"""The order that the rows of one key keep once some of their cells are withheld or erased.

Rows that share a key are told apart by their values. Without some of those another row could lead, and the entity's
other values would change. So such rows are ranked while all of their cells can be read, and keep that rank.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping

from muniment.model.state import Source
from muniment.resolve import selection
from muniment.resolve.records import record_of
from muniment.store.blobs import Blobs
from muniment.store.tables import Shape, among, read_tables
from muniment.support.columns import texts

Ranks = Mapping[tuple[int, int], int]
"""By a row's table and position, its place among the rows of its key in that table, from 1."""


def ranks_of(blobs: Blobs, source: Source) -> Ranks:
    """Those of a source's rows that have lost cells, to an erasure or to the mask."""
    if not source.repeats_keys:
        return {}
    ranks: dict[tuple[int, int], int] = {}
    for t in range(len(source.tables)):
        if redaction := source.capture_of(t).redacted:
            ranks |= {(t, position): rank for position, rank in redaction.ranks}
    if blobs.mask:
        ranks |= blobs.mask.ranks(source)
    return ranks


def rank_rows(blobs: Blobs, source: Source, keys: Collection[str], tables: Collection[int]) -> Ranks:
    """Rank the rows of these keys in these tables, by the cells that are stored. A key's only row needs no rank."""
    repeating = [t for t in tables if source.tables[t].counts.repeated]
    if not (keys and repeating):
        return {}
    groups = defaultdict[tuple[int, str], list[selection.StandingRecord]](list)
    wanted = dict.fromkeys(repeating, among("key", texts(keys)))
    for rows in read_tables(blobs.unmasked, source, wanted, Shape.whole(source.definition)):
        for record in map(record_of, rows.to_pylist()):
            groups[record.t, record.key].append(selection.StandingRecord(source, record, date=""))
    order, ranks = selection.inward_order(source, ranks_of(blobs.unmasked, source)), {}
    for rivals in groups.values():
        if len(rivals) > 1:
            for rank, one in enumerate(selection.best_first(rivals, order), 1):
                ranks[one.record.t, one.record.position] = rank
    return ranks
