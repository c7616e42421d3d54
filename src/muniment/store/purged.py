"""A source as it is read once some of its captures have been purged. No I/O.

Earlier states cannot be rewritten, so they are read through this. It names no blob that a purge removes, and so
whatever the ledger does not name through it is what a purge has to remove.
"""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from muniment.model.retention import Purge
from muniment.model.state import Source, Table


def without_purged(source: Source, purges: Collection[Purge]) -> Source:
    numbers = {n for purge in purges for name, n in purge.captures if name == source.name and n < len(source.captures)}
    fresh = {number for number in numbers if source.captures[number].status != "purged"}
    if source.links and any(source.links.address in purge.links for purge in purges):
        source = replace(source, links=None)
    if not fresh:
        return source
    lost = [t for t, table in enumerate(source.tables) if table.capture in numbers]
    replies: Mapping[str, str] = next(
        (p.replies.get(source.name, {}) for p in purges if any(name == source.name for name, _ in p.captures)), {}
    )
    return replace(
        source,
        captures=tuple(
            replace(c, status="purged", hold=None, envelope=None, stamps=c.stamps and replace(c.stamps, parts=()))
            if c.number in fresh
            else c
            for c in source.captures
        ),
        tables=tuple(_table(table, t, lost) for t, table in enumerate(source.tables)),
        links=None if lost else source.links,
        replies=dict(replies),
    )


def _table(table: Table, t: int, lost: list[int]) -> Table:
    earlier = tuple(index for index in lost if index <= t)
    if t in lost:
        columns = {field: replace(column, values=(), origins=()) for field, column in table.columns.items()}
        return replace(table, parts=(), vanished=None, rejects=None, columns=columns, lost=earlier)
    # The keys that vanish with a table are those that an earlier one stated.
    return replace(table, vanished=None, lost=earlier) if earlier else table
