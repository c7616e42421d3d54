"""What a source already says of a key, so that an unchanged value is handed the token that it has."""

from array import array
from collections.abc import Callable, Iterator
from functools import cache
from hashlib import sha256
from itertools import accumulate, count, islice
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from muniment.model import stamps, tokens
from muniment.model.layout import MEMBER_SPAN, TABLE_SPAN
from muniment.model.state import Source
from muniment.resolve.kinds.declared import DeclaredClaims, PagesOfRows, read_interim
from muniment.resolve.live import latest_rows
from muniment.store.blobs import Blobs
from muniment.store.tables import Filter, Shape, among, raw_name
from muniment.support.columns import texts
from muniment.support.engine import Database
from muniment.support.recent import Recent
from muniment.support.sql import quoted

Known = dict[str, int | str]
"""From a claim's encoded items to its origin; or for an interim one, to its token."""
_ROWS_PER_LOOKUP = 20_000
"""Reading one key costs about as much as loading this many."""
_BATCH_ROWS = 8192
_decode = msgspec.json.Decoder(list[tuple[list[str], list[int], str]]).decode


class Standing:
    """A source's latest claims, by key. The first few keys are read one by one, and then all go to a scratch file."""

    def __init__(self, blobs: Blobs, source: Source, scratch: Path) -> None:
        self._blobs = blobs
        self._source = source
        self._lookups = min(source.summary.records // _ROWS_PER_LOOKUP, 50)
        self._places: dict[str, int] | None = None
        self._file = (scratch / "standing").open("w+b")
        self._ends = array("q", [0])
        """A key's rows lie in the file between the end at its place and the next."""
        pages = PagesOfRows(blobs, source)

        @cache
        def start_of_page(page: int, step: str) -> tuple[str, Callable[[], Any]]:
            origin = page * MEMBER_SPAN
            context = pages.context(origin, source.definition.steps_by_id[step])
            return f"lin:{source.capture_of(origin // TABLE_SPAN).prefix}-", sha256(context.encode()).copy

        self._start = start_of_page

    def of(self, key: str) -> Known:
        """The claims that the source makes under a key. Only one thread may ask at a time."""
        if self._places is None and self._lookups:
            self._lookups -= 1
            found = [rows for batch in self._load(among("key", texts([key]))) for rows in batch["rows"].to_pylist()]
            return self._known(key, found[0]) if found else {}
        if self._places is None:
            self._places = self._write_all()
        place = self._places.get(key)
        if place is None:
            return {}
        self._file.seek(self._ends[place])
        return self._known(key, self._file.read(self._ends[place + 1] - self._ends[place]))

    def close(self) -> None:
        """Free what `of` needs, since the commit that follows needs the memory."""
        self._file.close()
        self._places, self._ends = None, array("q")
        pa.default_memory_pool().release_unused()

    def _write_all(self) -> dict[str, int]:
        """Write every key's rows to the file, and return the place of each key."""
        places: dict[str, int] = {}
        self._blobs.recent = Recent()  # what was unpacked to read single keys is of no more use
        for batch in self._load(None):
            places.update(zip(batch["key"].to_pylist(), count(len(places))))
            rows = batch["rows"].cast(pa.binary()).to_pylist()
            self._ends.extend(islice(accumulate(map(len, rows), initial=self._ends[-1]), 1, None))
            self._file.write(b"".join(rows))
        return places

    def start(self, origin: int, step: str) -> tuple[str, Callable[[], Any]]:
        """How the token of a claim that was first stated there begins, and a hash that has taken in its context."""
        prefix, hasher = self._start(origin // MEMBER_SPAN, step[: stamps.STEP_ID])
        return f"{prefix}{origin % TABLE_SPAN}-", hasher

    def _known(self, key: str, rows: str | bytes) -> Known:
        known: Known = {}
        for items, origins, interim in _decode(rows):
            known.update(zip(items, origins, strict=True))
            for field, value, step, token in read_interim(interim):
                # Its raw text is that of the value that replaced it.
                final = items[list(self._source.definition.fields).index(field)]
                known.setdefault(tokens.encode([key, value, step]).decode() + _raw_of(final), token)
        return known

    def _load(self, where: Filter | None) -> Iterator[pa.Table]:
        """Tables of `key` and `rows`: JSON of each of its rows' encoded items, origins and interim values."""
        definition = self._source.definition
        items = ", ".join(DeclaredClaims(self._source).items_sql(field) for field in definition.fields)
        origins = ", ".join(quoted(f"{field}.origin") for field in definition.fields)
        row = f"json_array([{items}], [{origins}], {quoted(raw_name(definition.attributes.index(stamps.INTERIM)))})"
        with Database() as db:
            rows = latest_rows(
                db, self._blobs, self._source, Shape.whole(definition)._replace(contexts=False), where=where
            )
            query = f"SELECT key, '[' || {row}::VARCHAR || ']' AS rows FROM {rows}"
            if self._source.summary.repeated_keys or self._source.repeats_keys:
                query = f"SELECT key, '[' || string_agg({row}::VARCHAR, ',') || ']' AS rows FROM {rows} GROUP BY key"
            yield from db.batches(query, _BATCH_ROWS)


def _raw_of(encoded: str) -> str:
    """What follows the key, the value and the step in a claim's encoded items."""
    data = encoded.encode()
    for _ in range(3):
        length, _, rest = data.partition(b":")
        data = rest[int(length) :]
    return data.decode()
