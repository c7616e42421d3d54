"""Every record that a source ever had for a few keys. `resolve.live` answers for a whole source at once."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from muniment.columns import texts
from muniment.model.rules import MATCHED
from muniment.model.state import Source
from muniment.resolve.links import read_links
from muniment.store.blobs import Blobs
from muniment.store.tables import Filter, Shape, among, kept_table, raw_name, read_table

_FEW = 100
_ORIGIN = f"{MATCHED}.origin"


@dataclass(frozen=True, slots=True)
class Record:
    t: int
    position: int
    key: str
    entity: str
    effective: str | None
    confidence: str | None
    cells: dict[str, Any]

    def raw(self, slot: int) -> str:
        return str(self.cells[raw_name(slot)])

    def value(self, field: str) -> str:
        return str(self.cells[f"{field}.value"])

    def reason(self, field: str) -> str | None:
        reason: str | None = self.cells[f"{field}.reason"]
        return reason

    def origin(self, field: str) -> int:
        return int(self.cells[f"{field}.origin"])


def record_of(row: dict[str, Any], entity: str | None = None, share: str | None = None) -> Record:
    named = row["entity"] if entity is None else entity
    return Record(row["t"], row["position"], row["key"], named, row["effective"], share or row["confidence"], row)


def _links(
    blobs: Blobs, source: Source, keys: Filter, entities: Collection[str] | None
) -> dict[int, list[tuple[str, str | None]]]:
    links, found = read_links(blobs, source), dict[int, list[tuple[str, str | None]]]()
    links = links if entities is None else links.filter(among("entity", texts(entities))(links))
    # The largest share first, since the first stands in for all where only a token is given.
    for link in sorted(links.filter(keys(links)).to_pylist(), key=lambda link: -float(link["share"] or 1)):
        found.setdefault(link["origin"], []).append((link["entity"], link["share"]))
    return found


class Reject(NamedTuple):
    t: int
    position: int
    key: str | None
    entity: str | None
    reason: str


class Trail:
    """For each key, its rows in each table that mentions it. No rows means that it vanished there."""

    def __init__(
        self,
        blobs: Blobs,
        source: Source,
        keys: Collection[str],
        fields: Collection[str] | None = None,
        entities: Collection[str] | None = None,
    ) -> None:
        """A record matched by place or address comes once for each of `entities` that it is linked to, or with none."""
        self.source = source
        self.versions: dict[str, dict[int, list[Record]]] = {}
        definition, wanted = source.definition, among("key", texts(keys))
        shape = Shape.whole(definition) if fields is None else Shape.of(definition, MATCHED, *fields)
        links = _links(blobs, source, wanted, entities) if source.links and keys else {}
        for t, table in enumerate(source.tables if keys else ()):
            for part in read_table(blobs, definition, table, t, shape, wanted):
                for row in part.to_pylist():
                    records = self.versions.setdefault(row["key"], {}).setdefault(t, [])
                    for entity, share in (
                        links.get(row[_ORIGIN], [("", None)]) if definition.match.via else [(row["entity"], None)]
                    ):
                        records.append(record_of(row, entity, share))
            if table.vanished:
                gone = kept_table(blobs, table.vanished)
                for key in gone["key"].filter(wanted(gone)).to_pylist():
                    self.versions.setdefault(key, {})[t] = []

    def in_force(self, key: str, as_of: str) -> tuple[int, list[Record]] | None:
        """The last table in force for a key, and its rows whose date has come."""
        for t, records in reversed(self.versions[key].items()):
            date = self.source.capture_of(t).date
            due = [record for record in records if (record.effective or date) <= as_of]
            if due or (not records and date <= as_of):
                return t, due
        return None

    def records(self, key: str | None = None) -> Iterator[Record]:
        for versions in self.versions.values() if key is None else [self.versions[key]]:
            for records in versions.values():
                yield from records


def trail_of(
    blobs: Blobs, source: Source, entities: Collection[str], keys: Collection[str], fields: Collection[str] | None
) -> Trail:
    """Of these keys, and of any that named these entities. A walk through past runs meets the same source often."""

    def read() -> Trail:
        return Trail(blobs, source, {*keys, *_keys_naming(blobs, source, entities)}, fields, entities)

    # The trail keeps its source alive, so the id cannot come to mean another.
    asked = id(source), frozenset(entities), frozenset(keys), None if fields is None else frozenset(fields)
    return blobs.recent(asked, read) if len(entities) <= _FEW else read()


def _keys_naming(blobs: Blobs, source: Source, entities: Collection[str]) -> set[str]:
    """The keys whose records ever named one of these entities. For a source matched by key, the ids themselves."""
    if source.definition.match.by_key:
        return set(entities)
    if source.definition.match.via:
        links = read_links(blobs, source)
        return set(links["key"].filter(among("entity", texts(entities))(links)).to_pylist())
    naming, tables = among("entity", texts(entities)), enumerate(source.tables)
    parts = (part for t, table in tables for part in read_table(blobs, source.definition, table, t, Shape(), naming))
    return {key for part in parts for key in part["key"].to_pylist()}


def rejects(blobs: Blobs, source: Source, entity: str) -> list[Reject]:
    """Rows that seem to be about this entity, and went to quarantine whole."""
    found = []
    wanted = among("key" if source.definition.match.by_key else "entity", texts([entity]))
    for t, table in enumerate(source.tables):
        if table.rejects:
            rows = kept_table(blobs, table.rejects)
            found += [Reject(t, **row) for row in rows.filter(wanted(rows)).to_pylist()]
    return found
