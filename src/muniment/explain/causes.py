"""What differs between two views, and so where a preferred value can have changed, and why."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.model.decisions.base import InForce, RecordDecision, RedrawDecision
from muniment.model.layout import TABLE_SPAN
from muniment.model.state import Source, Table
from muniment.resolve.links import read_links
from muniment.resolve.misread import Read, keys_read_otherwise
from muniment.resolve.view import StoreView
from muniment.store.blobs import Blobs
from muniment.store.tables import Shape, among, get_table, read_table
from muniment.support.columns import texts, whole

ORDER = ("source", "reader", "rule", "drift", "selection", "match", "decision")
OF_SERIES = {"source", "decision"}
"""The causes that bear only on the keys that the differing captures mention."""


RESTATED = pa.schema([("field", pa.string()), ("key", pa.string())])


def _restated(field: str, keys: pa.Array) -> pa.Table:
    return pa.table([pa.repeat(field, len(keys)), keys], schema=RESTATED)


def _made_from(source: Source, t: int) -> tuple[int, bool, int, str | None]:
    table = source.tables[t]
    passages = table.reading if table.cited else None  # a capture that cites has a table under each edition
    return table.capture, table.complete, source.capture_of(t).occurrence, passages


class SourceDifference:
    """How one source differs between two views. `old` or `new` is None if that side's jurisdiction lacks it."""

    def __init__(self, before: StoreView, old: Source | None, after: StoreView, new: Source | None) -> None:
        self._blobs: Blobs = after.blobs
        self.old, self.new = old, new
        name = self.sides[0].name
        self._moved = all(any(ref.name == name for ref in side.state.sources) for side in (before, after))
        """If it is on one side only, whether that is because its jurisdiction changed."""
        self._dates = sorted((before.as_of, after.as_of))
        self.confirmed_anew = bool(
            old and new and old.last_confirmation(before.as_of) != new.last_confirmation(after.as_of)
        )
        self.causes = cache(self._causes)

    @property
    def sides(self) -> list[Source]:
        """The source as it is on each side that has it, the old one first."""
        return [side for side in (self.old, self.new) if side]

    def states(self, field: str) -> bool:
        """Whether it maps the field on either side."""
        return any(field in side.definition.fields for side in self.sides)

    def rereads(self, field: str) -> bool:
        """Whether the field's claims may differ even where the captures do not."""
        return self.upgraded or bool(self.causes(field) - OF_SERIES)

    @cached_property
    def upgraded(self) -> bool:
        """Whether other versions of the readers or built-in rules read it. That alone changes its tokens."""
        if not (self.old and self.new) or not self.new.definition.traits.runs_rules:
            return False
        if self.old.definition.match.engine != self.new.definition.match.engine:
            return True
        return any(was.reader != now.reader for was, now in self._of_same_captures)

    @cached_property
    def _of_same_captures(self) -> list[tuple[Table, Table]]:
        assert self.old and self.new
        old = {table.capture: table for table in self.old.tables}
        return [(old[table.capture], table) for table in self.new.tables if table.capture in old]

    def misread(self, fields: Sequence[str]) -> Iterator[pa.Table]:
        """The fields and keys for which an upgrade found something else in the same bytes."""
        if not (self.upgraded and self.old and self.new):
            return
        was, now = self.old.definition, self.new.definition
        for field in fields:
            if field not in now.fields or was.rules(field) != now.rules(field):
                continue
            for old, new in self._of_same_captures:
                yield _restated(field, keys_read_otherwise(self._blobs, Read(was, old), Read(now, new), field))

    def _causes(self, field: str) -> set[str]:
        """Every cause that could have changed its claims of a field."""
        old, new = self.old, self.new
        if not (old and new):
            return {"match"} if self._moved else {"source"}
        was, now = old.definition, new.definition
        if not now.traits.runs_rules:  # whatever its definition becomes, its values stay
            return self._series
        causes = set(self._series)
        if was.rules(field) != now.rules(field):
            causes.add("rule")
        elif was.versions(field) != now.versions(field) and not self.upgraded:  # a lookup table's reader
            causes.add("reader")
        if was.options != now.options:
            causes.add("reader")
        other_targets = len({side.links and side.links.targets for side in self.sides}) > 1
        if not was.matches_as(now) or other_targets or self._links_come_due:
            causes.add("match")
        return causes

    @cached_property
    def _links_come_due(self) -> bool:
        """Whether an entity's own shape or address changes between the two days."""
        start, end = self._dates
        links = read_links(self._blobs, self.sides[-1])
        days = pa.chunked_array([*links["since"].chunks, *links["until"].chunks], pa.string())
        return start < end and bool(pc.any(pc.and_(pc.greater(days, start), pc.less_equal(days, end))).as_py())

    @cached_property
    def reordered(self) -> set[str]:
        """The causes that may have made another of an entity's records lead, although none of them changed."""
        if not (self.old and self.new):
            return set()
        was, now = self.old.definition, self.new.definition
        if was.competing != now.competing:
            return {"selection"}
        if not (self.new.repeats_keys and now.traits.runs_rules):
            return set()
        # The rows of one key are ordered by their values, field by field.
        if any(was.rules(field) != now.rules(field) for field in was.fields | now.fields):
            return {"rule"}
        return {"selection"} if was.stated != now.stated else set()

    @cached_property
    def _series(self) -> set[str]:
        """Why its series of captures differs: the source published, a person decided, or both."""
        assert self.old and self.new
        first, last = sorted(self.sides, key=lambda side: len(side.captures))
        causes = set()
        if self.old.withdrawn != self.new.withdrawn:
            causes.add("decision")
        earlier_status = {capture.number: capture.status for capture in first.captures}
        for capture in last.captures:
            statuses = (earlier_status.get(capture.number, "new"), capture.status)
            if statuses.count("accepted") == 1:
                undone = "withdrawn" in statuses or statuses == ("accepted", "held")
                causes.add("decision" if undone else "source")
        # A capture that steps aside or back because of a withdrawal is not the source's doing.
        if "decision" in causes and len(first.captures) == len(last.captures):
            causes.discard("source")
        if len(self._come_due) or self._tables_come_due:
            causes.add("source")
        was, now = (set(side.editions) for side in (self.old, self.new))
        if was != now:  # an edition goes only by a withdrawal, or when a reissue takes its place
            causes.add("source" if now - was else "decision")
        return causes

    @cached_property
    def restamped(self) -> set[str] | None:
        """If a worker has only stamped the same bytes again, the fields whose rules then differed. Otherwise None."""
        if not (self.old and self.new and self.new.definition.traits.repairs_by_capture):
            return None
        if self._tables_come_due or len(self._come_due):
            return None
        first, last = sorted(self.sides, key=lambda side: len(side.captures))
        known = {table.capture for table in first.tables}
        versions: set[str] = set()
        for t, table in enumerate(last.tables):
            if table.capture in known:
                continue
            again = last.capture_of(t).stamps
            earlier = last.capture_of(t - 1) if t else None
            if not (again and earlier and earlier.stamps and earlier.address == last.capture_of(t).address):
                return None
            if again.whole and not earlier.stamps.whole:  # it ends keys that other bytes stated
                return None
            versions |= set(again.steps) ^ set(earlier.stamps.steps)
        return {step.rule.field for step in last.definition.steps if step.version in versions}

    @cached_property
    def _tables_come_due(self) -> list[int]:
        """Of the new side, if the two views are on different days."""
        start, end = self._dates
        shared = min(len(side.captures) for side in self.sides)
        side = self.sides[-1]
        return [
            t
            for t, table in enumerate(side.tables)
            if table.capture < shared and start < side.capture_of(t).date <= end
        ]

    @cached_property
    def _come_due(self) -> pa.Array:
        """The keys of the records whose own effective date falls between the two days."""
        start, end = self._dates
        side = self.sides[-1]

        def falls_between(rows: pa.Table) -> pa.Array:
            return pc.and_(pc.greater(rows["effective"], start), pc.less_equal(rows["effective"], end))

        keys = [texts([])]
        if side.definition.match.effective and start < end:
            for t, table in enumerate(side.tables):
                due = read_table(self._blobs, side.definition, table, t, Shape(), falls_between)
                keys += [whole(part["key"]) for part in due]
        return pa.concat_arrays(keys)

    @cached_property
    def shared(self) -> int:
        """How many of the first tables come from the same captures on both sides."""
        if not (self.old and self.new) or self.old.withdrawn != self.new.withdrawn:
            return 0
        fewer = min(len(self.old.tables), len(self.new.tables))
        for t in range(fewer):
            if _made_from(self.old, t) != _made_from(self.new, t):
                return t
        return fewer

    @property
    def _first_differing(self) -> int:
        """The first table that is not shared, or that comes due between the two days."""
        return min([self.shared, *self._tables_come_due])

    @cached_property
    def keys(self) -> pa.Array:
        """Those that the captures which differ, or that have come due, say anything about."""
        keys = [self._come_due]
        for side in self.sides:
            for table in side.tables[self._first_differing :]:
                addresses = [*(part.records for part in table.parts), *filter(None, [table.vanished])]
                keys += [whole(get_table(self._blobs, address, ["key"])["key"]) for address in addresses]
        return pc.unique(pa.concat_arrays(keys))

    def restated(self, fields: Sequence[str]) -> Iterator[pa.Table]:
        """The fields and keys of which the differing captures say something new: not merely a neighbouring cell."""
        for side in self.sides:
            own = [field for field in fields if field in side.definition.fields]
            for t in range(self._first_differing, len(side.tables)):
                yield from self._restated_in(side, t, own)
        for field in fields:
            yield _restated(field, self._come_due)

    def _restated_in(self, side: Source, t: int, fields: Sequence[str]) -> Iterator[pa.Table]:
        table, match = side.tables[t], side.definition.match
        # Where a record can move, be redated or lose a twin, any change to it may change the winner.
        any_change = not match.by_key or match.effective or match.confidence or not table.complete or side.repeats_keys
        shape = Shape() if any_change else Shape(fields)
        for rows in read_table(self._blobs, side.definition, table, t, shape):
            for field in fields:
                keys = rows["key"]
                if not any_change:
                    keys = keys.filter(pc.greater_equal(rows[f"{field}.origin"], t * TABLE_SPAN))
                yield _restated(field, keys)
        if table.vanished:
            gone = get_table(self._blobs, table.vanished)["key"]
            for field in fields:
                yield _restated(field, gone)

    def entities(self, keys: pa.Array) -> pa.Array:
        """Those that these keys' records have named."""
        found = [texts([])]
        if not len(keys):
            return found[0]
        for side in self.sides:
            if side.definition.match.via:
                links = read_links(self._blobs, side)
                found.append(whole(links["entity"].filter(among("key", keys)(links))))
                continue
            if side.definition.match.by_key:
                found.append(keys)
                continue
            for t, table in enumerate(side.tables):
                parts = read_table(self._blobs, side.definition, table, t, Shape(), among("key", keys))
                found += [whole(part["entity"]) for part in parts]
        return pa.concat_arrays(found)


def _moving_decisions(in_force: InForce) -> dict[int, RecordDecision | RedrawDecision]:
    """The matches, unmatches, merges and splits that are in force, by run."""
    found: list[RecordDecision | RedrawDecision] = [*in_force.matched.values()]
    found += [*in_force.merged.values(), *in_force.split.values()]
    for barred in in_force.unmatched.values():
        found += barred.values()
    return {decision.run: decision for decision in found}


class Difference:
    """How one jurisdiction differs between two views."""

    def __init__(self, before: StoreView, after: StoreView, jurisdiction: str) -> None:
        self.before, self.after, self.jurisdiction = before, after, jurisdiction
        old = {source.name: source for source in before.sources(jurisdiction, withdrawn=True)}
        new = {source.name: source for source in after.sources(jurisdiction, withdrawn=True)}
        self._orders = list(old), list(new)
        self.sources = {name: SourceDifference(before, old.get(name), after, new.get(name)) for name in old | new}
        decided = [*before.decisions.all_of(RecordDecision), *after.decisions.all_of(RecordDecision)]
        self.manual = {(decision.source, decision.key) for decision in decided if decision.source in self.sources}
        """The records that a decision has matched or detached, by source and key."""

    def having(self, field: str) -> list[StoreView]:
        """The sides whose project has this field."""
        return [side for side in (self.before, self.after) if field in side.fields]

    def stating(self, field: str) -> list[SourceDifference]:
        """The sources that state this field on either side."""
        return [source for source in self.sources.values() if source.states(field)]

    @property
    def possible(self) -> bool:
        """Whether anything could differ at all."""
        before, after = self.before, self.after
        if before.as_of != after.as_of or replace(before.state, sources=()) != replace(after.state, sources=()):
            return True
        old_order, new_order = self._orders
        return old_order != new_order or any(source.old is not source.new for source in self.sources.values())

    def selection_changed(self, field: str) -> bool:
        """Whether the field's claims are ranked in another way, or its sources in another order."""
        if field not in self.before.fields or field not in self.after.fields:
            return False
        stating = [name for name, source in self.sources.items() if source.states(field) and source.old and source.new]
        old, new = ([name for name in order if name in stating] for order in self._orders)
        was, now = self.before.fields[field], self.after.fields[field]
        if (was.prefer, was.goes_with, was.derived_with) != (now.prefer, now.goes_with, now.derived_with):
            return True
        return old != new and not isinstance(now.prefer, str)

    def partners(self, field: str) -> list[str]:
        """The fields whose winners decide which record gives this one, on either side."""
        sides = [side for side in self.having(field) if side.fields[field].partner]
        return [name for side in sides for name in side.closure(field)[:-1]]

    def across_changed(self, field: str) -> bool:
        """Whether the rule that derives the field across records was added, changed or removed."""
        old, new = self.before.fields.get(field), self.after.fields.get(field)
        return (old and old.across) != (new and new.across)

    def reaches_everywhere(self, field: str) -> bool:
        """Whether the field may have changed for entities that no differing capture or decision mentions."""
        bearing = {name for side in self.having(field) for name in side.closure(field)}
        return any(map(self._differs_everywhere, bearing))

    def by_place(self, field: str) -> bool:
        """Whether a source that states the field is matched by place or address."""
        return any(side.definition.match.via for source in self.stating(field) for side in source.sides)

    def _differs_everywhere(self, field: str) -> bool:
        stating = self.stating(field)
        if self.by_place(field) and len(self.entities):
            return True
        if self.selection_changed(field) or self.across_changed(field):
            return True
        if any(source.rereads(field) or source.reordered for source in stating):
            return True
        # A new confirmation matters wherever claims can compete by their dates.
        by_date = len(stating) > 1 and any(isinstance(side.fields[field].prefer, str) for side in self.having(field))
        for source in stating:
            if source.confirmed_anew:
                match = source.sides[-1].definition.match
                if by_date or not match.by_key or match.effective or self.manual or self.after.decisions.merged:
                    return True
        return False

    @cached_property
    def moved(self) -> set[str]:
        """The entities that gained or lost a record, or their id, by a decision."""
        sides, here = (self.before.decisions, self.after.decisions), self.jurisdiction
        old, new = map(_moving_decisions, sides)
        ids: set[str] = set()
        for run, decision in (old | new).items():
            if (run in old and run in new) or decision.jurisdiction != here:
                continue
            ids |= {name for _, name in decision.entities()}
            if isinstance(decision, RecordDecision):
                ids |= set(self.sources[decision.source].entities(texts([decision.key])).to_pylist())
        return ids | {side.survivor(here, name) for side in sides for name in ids}

    @cached_property
    def decided(self) -> pa.Array:
        """The entities that any decision bears on."""
        named = self.before.decisions.named(self.jurisdiction) | self.after.decisions.named(self.jurisdiction)
        found = [texts(named)]
        for name, source in self.sources.items():
            found.append(source.entities(texts(key for owner, key in self.manual if owner == name)))
        return pa.concat_arrays(found)

    @cached_property
    def entities(self) -> pa.Array:
        """Where any other field may have changed."""
        mentioned = [source.entities(source.keys) for source in self.sources.values()]
        return pc.unique(pa.concat_arrays([self.decided, *mentioned]))
