"""What ArcGIS and Socrata have in common: pages, and a count of the distinct records in them."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from muniment.acquire.plan import Fetched
from muniment.model.captures import Exchange, page_name
from muniment.model.layout import MAX_PAGES
from muniment.support.work import Progress


class FetchedPages:
    """The pages that one fetch has kept, out of `count` records. Close it when done."""

    def __init__(self, task: str, count: int, limit: int | None, progress: Progress) -> None:
        self.count = count
        self._limit = limit
        self._task = task
        self._progress = progress
        self.exchanges: list[Exchange] = []
        self.distinct = 0
        # On disk, so that memory does not grow with the layer.
        self._ids = sqlite3.connect("")
        self._ids.execute("CREATE TABLE ids (id PRIMARY KEY) WITHOUT ROWID")

    def close(self) -> None:
        """Let go of the ids."""
        self._ids.close()

    def size(self, most: int) -> int:
        """How many to ask for next; none once the limit is reached."""
        if len(self.exchanges) >= MAX_PAGES:
            return 0
        if self._limit is not None:
            most = min(most, self._limit - self.distinct)
        return max(0, most)

    def add(self, exchange: Exchange, ids: Sequence[Any]) -> int:
        """Keep a page if it brings a new id, and say how many it brought."""
        rows = ((name if isinstance(name, str) else repr(name),) for name in ids if name is not None)
        new = self._ids.executemany("INSERT OR IGNORE INTO ids VALUES (?)", rows).rowcount
        if new > 0:
            self.distinct += new
            self.exchanges.append(replace(exchange, name=page_name(len(self.exchanges) + 1)))
            self._progress(self._task, self.distinct, min(self.count, self._limit or self.count))
        return max(new, 0)

    def holds_any(self, ids: Iterable[str]) -> bool:
        """Whether one of these came on a page that was kept."""
        return any(self._ids.execute("SELECT 1 FROM ids WHERE id = ?", (name,)).fetchone() for name in ids)

    def fetched(self, metadata: Exchange, before: Exchange, after: Exchange, shortfall: str | None) -> Fetched:
        """The metadata and the pages, with the counts that were asked for before and after them."""
        counts = [replace(before, name="count"), replace(after, name="count again")]
        return Fetched([replace(metadata, name="metadata.json"), *self.exchanges], counts, shortfall)

    def shortfall(self, count_after: int) -> str | None:
        """Complete means that the distinct records are as many as the server counts, both before and after."""
        if self._limit is not None:
            return f"a trial of {self.distinct:,} of {self.count:,} records"
        if self.count != count_after:
            return f"the server counted {self.count:,} records before the fetch and {count_after:,} after it"
        if self.distinct != self.count:
            return f"{self.distinct:,} distinct records came, of the server's {self.count:,}"
        return None
