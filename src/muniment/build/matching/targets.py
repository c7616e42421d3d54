"""Each entity's preferred shape or address through time.

Asking the resolver about every day would take too long. So an entity's history is cut at the days on which its value
could change, and the resolver is asked about as few days as leave no such period out.
"""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.clock import END_OF_TIME, START_OF_TIME
from muniment.model.decisions.base import RecordDecision
from muniment.model.decisions.records import MatchDecision
from muniment.model.layout import TABLE_SPAN
from muniment.model.state import Source
from muniment.resolve.competitors import Competitors
from muniment.resolve.contenders import contenders
from muniment.resolve.live import mentions, stored_rows
from muniment.resolve.records import KeyHistory
from muniment.resolve.settle import Settled
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, among
from muniment.support.columns import filled, texts, whole
from muniment.support.engine import Database
from muniment.support.sql import literals, pick, quoted


class Targets(NamedTuple):
    """Columns, with a row for each entity and each period in which it had one value."""

    entity: pa.Array
    value: pa.Array
    since: pa.Array
    until: pa.Array


class TargetHistory:
    """The values that one field of a jurisdiction's entities has had. `batches` gives them."""

    def __init__(self, against: StoreView, jurisdiction: str, field: str, *, dated: bool) -> None:
        """Unless it is `dated`, the latest values are taken to have held on every day."""
        self._against = against
        self._jurisdiction = jurisdiction
        self._field = field
        self._fields = against.closure(field)
        self._sources = [
            source
            for source in against.sources(jurisdiction)
            if source.tables and any(name in source.definition.fields for name in self._fields)
        ]
        self._periods: pa.Table | None = None
        self.first_day: str | None = None
        """The first on which a source gave any entity a value."""
        if dated and self._sources:
            self._find_periods()

    def _find_periods(self) -> None:
        """Cut each entity's history at the days on which its value could change. With one day in all, cut nothing."""
        sources = self._sources
        days = {source.capture_of(t).date for source in sources for t in range(len(source.tables))}
        decided = self._decided_days()
        if len(days) == 1 and not decided and not any(source.definition.match.effective for source in sources):
            [self.first_day] = days
            return
        with Database() as db:
            stated = " UNION ALL ".join(self._stated_days(db, source) for source in sources)
            db.rows(f"CREATE TEMP TABLE stated AS SELECT DISTINCT entity, day FROM ({stated})")
            [(self.first_day,)] = db.rows("SELECT min(day) FROM stated")
            given = pa.table({"entity": texts(name for name, _ in decided), "day": texts(day for _, day in decided)})
            self._periods = db.table(
                f"""SELECT entity, day AS since, lead(day) OVER (PARTITION BY entity ORDER BY day) AS until
                FROM (FROM stated UNION FROM {db.name(given)})"""
            )

    def _stated_days(self, db: Database, source: Source) -> str:
        """SQL for each `entity` and `day` on which one source may change what it says."""
        blobs = self._against.blobs
        tables = range(len(source.tables))
        day = f"coalesce(effective, {pick([source.capture_of(t).date for t in tables], 't')})"
        every = mentions(db, blobs, source, tables)
        changes = f"SELECT key, {day} AS day FROM {every}"
        if len(tables) > 1 and self._changes_only_with_its_cells(source):
            own = [name for name in self._fields if name in source.definition.fields]
            fresh = " OR ".join(f"{quoted(f'{name}.origin')} >= t * {TABLE_SPAN}" for name in own)
            rows = stored_rows(db, blobs, source, tables, Shape(own))
            changes = f"{changes} WHERE gone UNION ALL SELECT key, {day} FROM {rows} WHERE {fresh}"
        # A confirmation renews the date of an undated row, which may then overtake another.
        if source.definition.match.effective or self._dates_decide():
            confirmations = literals(source.capture_of(t).date for t in tables if source.tables[t].complete)
            undated = f"SELECT DISTINCT key FROM {every} WHERE effective IS NULL AND NOT gone"
            changes += f" UNION ALL SELECT key, unnest({confirmations}) FROM ({undated})"
        matched = [d for d in self._against.decisions.standing_of(MatchDecision) if d.source == source.name]
        manual = pa.table({"key": texts(d.key for d in matched), "entity": texts(d.entity for d in matched)})
        records = stored_rows(db, blobs, source, tables, Shape())
        naming = f"SELECT key, entity FROM {records} UNION FROM {db.name(manual)}"
        return f"(SELECT entity, day FROM ({changes}) JOIN ({naming}) USING (key))"

    def _changes_only_with_its_cells(self, source: Source) -> bool:
        match = source.definition.match
        has_more = not match.by_key or match.effective or match.confidence or source.repeats_keys
        return not has_more and not self._dates_decide() and not self._against.decisions.matched

    def _dates_decide(self) -> bool:
        by_date = any(isinstance(self._against.fields[name].prefer, str) for name in self._fields)
        return by_date and len(self._sources) > 1

    def _decided_days(self) -> list[tuple[str, str]]:
        """Each entity and day on which a correction or a manual match begins or lapses."""
        against, here = self._against, self._jurisdiction
        by_day = against.decisions_by_day
        found = []
        for place, entity, field in against.decisions.latest:
            if place == here and field in self._fields:
                found += [(entity, day) for day in (START_OF_TIME, *by_day.of_entity((here, entity)))]
        for source in self._sources:
            own = [d for d in against.decisions.standing_of(RecordDecision) if d.source == source.name]
            key_history = KeyHistory(against.blobs, source, {d.key for d in own}, ())
            for decision in own:
                key = decision.key
                if key not in key_history.versions:
                    continue
                entities = {decision.entity, *(record.entity for record in key_history.records(key))}
                days = {START_OF_TIME, *by_day.of_record((source.name, key))}
                found += [(entity, day) for entity in entities for day in days]
        return found

    def batches(self) -> Iterator[Targets]:
        """Yield each entity's values, with the period of each. Blanks are left out."""
        for settled, since, until in self.settled():
            values = pc.fill_null(settled.values(self._field), "")
            kept = pc.and_(filled(values), since.is_valid())
            columns = settled.entities, values, since, until
            if kept.false_count:
                yield Targets(*(column.filter(kept) for column in columns))
            else:
                yield Targets(*columns)

    def settled(self) -> Iterator[tuple[Settled, pa.Array, pa.Array]]:
        """Yield batches of entities, with `since` and `until` for each. One whose `since` is null is not wanted."""
        if self._periods is None:
            for settled in self._settled_on(END_OF_TIME):
                since = pa.repeat(self.first_day or START_OF_TIME, len(settled.entities))
                yield settled, self._backdated(since), pa.nulls(len(since), pa.string())
            return
        for day, periods in _by_day_to_ask(self._periods):
            wanted = whole(periods["entity"])
            for settled in self._settled_on(day, None if day == END_OF_TIME else wanted):
                own = periods.take(pc.index_in(settled.entities, wanted))
                yield settled, self._backdated(whole(own["since"])), whole(own["until"])

    def _settled_on(self, day: str, entities: pa.Array | None = None) -> Iterator[Settled]:
        competitors = Competitors(self._against.on(day), self._jurisdiction, [self._field])
        only = None
        if entities is not None and not competitors.view.decisions.matched:  # a manual match brings in other rows
            only = {source.name: among("entity", entities) for source in competitors.sources}
        for rows in contenders(competitors, only):
            yield Settled(competitors, rows)

    def _backdated(self, since: pa.Array) -> pa.Array:
        """Nothing says from when a first file without a date holds, so it also serves for the days before it came."""
        firsts = (source.capture_of(0) for source in self._sources)
        if any(not first.published and first.date == self.first_day for first in firsts):
            return pc.if_else(pc.equal(since, self.first_day), START_OF_TIME, since)
        return since


def _by_day_to_ask(periods: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    """The periods in groups, each with one day that all of them have."""
    ended = periods["until"].is_valid()
    yield END_OF_TIME, periods.filter(pc.invert(ended))
    closed = periods.filter(ended)
    days = _fewest_days(closed.group_by(["since", "until"]).aggregate([]).to_pylist())
    if not days:
        return
    asked = pc.search_sorted(texts(days), whole(closed["since"]))
    for index, day in enumerate(days):
        yield day, closed.filter(pc.equal(asked, index))


def _fewest_days(periods: Sequence[dict[str, str]]) -> list[str]:
    """Ascending. The last day of the period that ends first serves every period that has begun by then."""
    days: list[str] = []
    for period in sorted(periods, key=lambda period: period["until"]):
        if not days or days[-1] < period["since"]:
            days.append((date.fromisoformat(period["until"]) - timedelta(days=1)).isoformat())
    return days
