"""Every record that a source ever had for a few keys. `resolve.live` answers for a whole source at once."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

from muniment.model.citations import is_added
from muniment.model.clock import START_OF_TIME
from muniment.model.names import BOX
from muniment.model.periods import Period
from muniment.model.rules import MATCHED
from muniment.model.state import Source
from muniment.resolve.key_rows import Row, rows_of_keys
from muniment.resolve.links import read_links
from muniment.store.blobs import Blobs
from muniment.store.tables import Few, Filter, Shape, among, kept_table, raw_name, read_tables, vanished_keys
from muniment.support.columns import texts

_MOST_KEPT = 50_000
"""The entities of one history that is kept."""
_RECORD_BYTES = 2_000
_ORIGIN = f"{MATCHED}.origin"


class Link(NamedTuple):
    """How a record that is matched by place or address meets one entity. See `resolve.links`."""

    entity: str
    share: str | None = None
    own_share: str | None = None
    period: Period = Period()


_NO_LINK = Link("")


@dataclass(frozen=True, slots=True)
class Record:
    """One stored row of a source: `t` is the index of its table, and `position` its place in that capture."""

    t: int
    position: int
    key: str
    entity: str
    """The one that it names or is linked to, before any decision. Empty if there is none."""
    effective: str | None
    confidence: str | None
    cells: Row
    link: Link | None = None

    def raw(self, slot: int) -> str:
        """The stored text of one of the source's attributes."""
        return str(self.cells[raw_name(slot)])

    def value(self, field: str) -> str:
        """A field's value, which is empty if it is blank or in quarantine."""
        return str(self.cells[f"{field}.value"])

    def reason(self, field: str) -> str | None:
        """Why a field's value is in quarantine, if it is."""
        reason: str | None = self.cells[f"{field}.reason"]
        return reason

    def origin(self, field: str) -> int:
        """Where its claim for a field was first stated: see `model.layout.TABLE_SPAN`."""
        return int(self.cells[f"{field}.origin"])


def record_of(row: Row, link: Link | None = None) -> Record:
    """The record in a row that `store.tables` read. With a link, it is about that link's entity."""
    record = Record(
        t=row["t"],
        position=row["position"],
        key=row["key"],
        entity=row["entity"],
        effective=row["effective"],
        confidence=row["confidence"],
        cells=row,
    )
    if link is None:
        return record
    return replace(record, entity=link.entity, confidence=link.share or record.confidence, link=link)


def date_of(source: Source, record: Record, confirmed: str = "") -> str:
    """A record's own date, or else that of its capture or of a later one that `confirmed` it."""
    return record.effective or max(source.capture_of(record.t).date, confirmed)


def raw_of(source: Source, record: Record, field: str, t: int, position: int) -> dict[str, str]:
    """The published text that a record has for a field, by the names that its columns have at a position of `t`."""
    return {source.column_name(t, slot, position): record.raw(slot) for slot in source.definition.quoted(field)}


def has_text(source: Source, record: Record, field: str) -> bool:
    """Whether the publisher wrote anything in the cells that make a field's value, other than its unit or date."""
    definition = source.definition
    slots = definition.quoted(field)
    if definition.traits.runs_rules:
        rules = [definition.fields[name].rule for name in definition.closure(field)]
        slots = [definition.attributes.index(name) for rule in rules for name in rule.attributes[: rule.arity]]
    return any(record.raw(slot).strip() for slot in slots)


def day_linked(record: Record, as_of: str) -> str:
    """A day on which a record's link holds: the one asked about, if it can be."""
    if record.link and not record.link.period.has(as_of):
        return record.link.period.since
    return as_of


def shape_to_select(source: Source, fields: Collection[str]) -> Shape:
    """All that is needed to choose among a source's records, and to make the tokens of these fields."""
    definition = source.definition
    if source.repeats_keys and definition.selection > 1 and any(field in definition.stated for field in fields):
        # Only their content tells the rows of one key apart, and the same one must lead whichever fields are asked.
        return Shape.of(definition, *fields, *definition.stated)
    return Shape.of(definition, *fields)


def with_link_cells(source: Source, shape: Shape) -> Shape:
    """A shape that also has the cells from which a record's URL is made."""
    return shape._replace(slots=list(dict.fromkeys([*shape.slots, *source.definition.linking])))


def _links(blobs: Blobs, source: Source, keys: Filter, entities: Collection[str] | None) -> dict[int, list[Link]]:
    """By the origin of a place or address, its links to these entities, or to any."""
    links = read_links(blobs, source)
    found: dict[int, list[Link]] = {}
    if entities is not None:
        links = links.filter(among("entity", texts(entities))(links))
    rows = links.filter(keys(links)).to_pylist()
    # The first stands in for all where only a token is given: one that still holds, and the largest share.
    rows.sort(key=lambda row: (row["until"] is not None, -float(row["own_share"] or row["share"] or 1)))
    for row in rows:
        link = Link(row["entity"], row["share"], row["own_share"], Period(row["since"], row["until"]))
        found.setdefault(row["origin"], []).append(link)
    return found


def _as_linked_on(records: list[Record], day: str) -> list[Record]:
    """A row comes once for each of its links that holds on the day, or once without an entity if none does."""
    holding = [record for record in records if not record.link or record.link.period.has(day)]
    if len(holding) == len(records):
        return records
    linked = {(record.t, record.position) for record in holding}
    others = {(one.t, one.position): one.cells for one in records if (one.t, one.position) not in linked}
    return [*holding, *(record_of(row, _NO_LINK) for row in others.values())]


class Reject(NamedTuple):
    """A row that went to quarantine whole, and why."""

    t: int
    position: int
    key: str | None
    entity: str | None
    reason: str


class KeyHistory:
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
        self._by_origin: dict[tuple[int, str], tuple[list[Record], dict[int, list[Record]]]] = {}
        self._in_force: dict[str, tuple[str, tuple[int, list[Record]] | None]] = {}
        self._starts: dict[tuple[str, int], str] = {}
        self._successions: dict[str, list[int]] = {}
        """These four are asked for again by each of a key's rows, and one key may have thousands."""
        if not keys:
            return
        definition, wanted = source.definition, among("key", texts(keys))
        shape = Shape.whole(definition)
        if fields is not None:
            wanted = Few("key", texts(keys))  # however many they are, so that the columns which found them are reused
            shape = with_link_cells(source, shape_to_select(source, [MATCHED, *fields]))
        if (BOX,) in definition.attributes:  # a passage's place on its page is a part of its locator
            shape = shape._replace(slots=sorted({*shape.slots, definition.attributes.index((BOX,))}))
        if definition.cites:
            added = (slot for slot, names in enumerate(definition.attributes) if is_added(names[0]))
            shape = shape._replace(slots=sorted({*shape.slots, *added}))
        links = _links(blobs, source, wanted, entities) if source.links else {}
        for row in rows_of_keys(blobs, source, keys, wanted, shape):
            records = self.versions.setdefault(row["key"], {}).setdefault(row["t"], [])
            if definition.match.via:
                records += (record_of(row, link) for link in links.get(row[_ORIGIN], [_NO_LINK]))
            else:
                records.append(record_of(row))
        if gone := vanished_keys(blobs, source, range(len(source.tables))):
            for row in gone.filter(wanted(gone)).to_pylist():
                self.versions.setdefault(row["key"], {})[row["t"]] = []
            self.versions = {key: dict(sorted(versions.items())) for key, versions in self.versions.items()}

    @property
    def nbytes(self) -> int:
        """Roughly how much memory it takes, by which it is weighed in a cache."""
        return _RECORD_BYTES * sum(map(len, self.versions.values()))

    def stating(self, rows: list[Record], record: Record, field: str) -> list[Record]:
        """Those that make the same claim as a record. The rows are a list from `versions` or `in_force`."""
        if (id(rows), field) not in self._by_origin:
            found: dict[int, list[Record]] = {}
            for row in rows:
                found.setdefault(row.origin(field), []).append(row)
            self._by_origin[id(rows), field] = rows, found  # the list is kept, so that its id means no other
        return self._by_origin[id(rows), field][1].get(record.origin(field), [])

    def in_force(self, key: str, as_of: str) -> tuple[int, list[Record]] | None:
        """The table that speaks for a key on a day, and the rows that stand. `resolve.live` gives the rules."""
        known = self._in_force.get(key)
        if not known or known[0] != as_of:
            known = self._in_force[key] = as_of, self._find_in_force(key, as_of)
        return known[1]

    def _find_in_force(self, key: str, as_of: str) -> tuple[int, list[Record]] | None:
        versions, source = self.versions[key], self.source
        chosen: tuple[str, int, list[Record]] | None = None
        confirmed = source.last_confirmation(as_of) if source.definition.match.effective else ""
        for t, records in reversed(versions.items()):
            published = source.capture_of(t).date
            due = [record for record in records if (record.effective or published) <= as_of]
            if not due and (records or published > as_of):
                continue
            date = max((date_of(source, record, confirmed) for record in due), default=START_OF_TIME)
            if chosen is None or date > chosen[0]:
                chosen = date, t, due
            if not source.yields_to_later_dates(t):
                break
        if chosen is None:
            return None
        _, t, due = chosen
        return t, _as_linked_on([*due, *self._undated_stand_ins(versions, t, as_of)], as_of)

    def _undated_stand_ins(self, versions: Mapping[int, list[Record]], t: int, as_of: str) -> list[Record]:
        """The undated rows that had been published by the day, if those of table `t` are not yet due."""
        source = self.source
        waiting = source.capture_of(t).date > as_of and any(not record.effective for record in versions[t])
        if not waiting or source.definition.selection == 1:
            return []
        published = [index for index in versions if source.capture_of(index).date <= as_of]
        if not published:
            return []
        return [record for record in versions[published[-1]] if not record.effective]

    def start(self, key: str, t: int) -> str:
        """The first day on which a table could speak for a key."""
        if (key, t) not in self._starts:
            published = self.source.capture_of(t).date
            dates = (record.effective or published for record in self.versions[key][t])
            self._starts[key, t] = min(dates, default=published)
        return self._starts[key, t]

    def succession(self, key: str) -> list[int]:
        """The tables that mention a key, in the order in which each takes the place of those before it."""
        if key not in self._successions:
            self._successions[key] = self._find_succession(key)
        return self._successions[key]

    def _find_succession(self, key: str) -> list[int]:
        source, places, fresh_start = self.source, {}, -1
        for t, records in self.versions[key].items():
            if not source.yields_to_later_dates(t):
                fresh_start = t
            date = max((date_of(source, record) for record in records), default=START_OF_TIME)
            places[t] = fresh_start, date, t
        return sorted(places, key=places.__getitem__)

    def days(self, key: str) -> set[str]:
        """The days on which the rows that stand for a key, or their links, could change."""
        found = {self.source.capture_of(t).date for t in self.versions[key]}
        for record in self.records(key):
            if record.effective:
                found.add(record.effective)
            if record.link:
                found.update(day for day in record.link.period if day)
        return found

    def narrowed(self, keys: Collection[str], tables: int | None = None) -> "KeyHistory":
        """Only these of its keys, and perhaps only so many of the source's first tables."""
        other = copy(self)
        other._in_force, other._successions = {}, {}
        other.versions = {key: self.versions[key] for key in keys}
        if tables is not None and tables < len(self.source.tables):
            other.source = self.source.first(tables)
            for key in keys:
                other.versions[key] = {t: records for t, records in self.versions[key].items() if t < tables}
        return other

    def records(self, key: str | None = None) -> Iterator[Record]:
        """Every record that one key, or any of its keys, has had."""
        keys = self.versions if key is None else [key]
        for one in keys:
            for records in self.versions[one].values():
                yield from records


def key_history_of(
    blobs: Blobs, source: Source, entities: Collection[str], keys: Collection[str], fields: Collection[str] | None
) -> KeyHistory:
    """The history of these keys, and of any that named these entities. It is kept, since most runs share it."""

    def read() -> KeyHistory:
        return KeyHistory(blobs, source, {*keys, *_keys_naming(blobs, source, entities)}, fields, entities)

    if len(entities) > _MOST_KEPT:
        return read()
    # The history keeps its source alive, so the id cannot come to mean another.
    asked_fields = None if fields is None else frozenset(fields)
    return blobs.recent((id(source), frozenset(entities), frozenset(keys), asked_fields), read)


def _keys_naming(blobs: Blobs, source: Source, entities: Collection[str]) -> set[str]:
    """The keys whose records ever named one of these entities. For a source matched by key, the ids themselves."""
    if source.definition.match.by_key:
        return set(entities)
    if source.definition.match.via:
        links = read_links(blobs, source)
        return set(links["key"].filter(among("entity", texts(entities))(links)).to_pylist())
    naming, keys = among("entity", texts(entities)), set[str]()
    for part in read_tables(blobs, source, dict.fromkeys(range(len(source.tables)), naming), Shape()):
        keys.update(part["key"].to_pylist())
    return keys


def rejects(blobs: Blobs, source: Source, entity: str, tables: Iterable[int] | None = None) -> list[Reject]:
    """Rows of these tables, or of any, that seem to be about this entity, and went to quarantine whole."""
    found = []
    wanted = among("key" if source.definition.match.by_key else "entity", texts([entity]))
    for t in range(len(source.tables)) if tables is None else tables:
        if address := source.tables[t].rejects:
            rows = kept_table(blobs, address)
            found += [Reject(t, **row) for row in rows.filter(wanted(rows)).to_pylist()]
    return found
