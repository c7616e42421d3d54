"""Records without an id that the publisher may have amended or deleted. Only a person can tell."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from muniment.explain.every_kind import kind_shown
from muniment.model.reports import Doubt
from muniment.model.state import Source
from muniment.resolve.records import KeyHistory
from muniment.resolve.view import StoreView
from muniment.rules.twins import deed_columns
from muniment.store.tables import get_table
from muniment.support.errors import counted


def doubts(views: Sequence[StoreView]) -> Iterator[Doubt]:
    """Those of these kinds that neither a decision nor a later release has settled."""
    for view in views:
        for ref in view.state.sources:
            if ref.brief and ref.brief.doubts and not ref.brief.withdrawn:
                raised = _Raised(view, view.store.source(ref.address))
                yield from (*raised.amended(), *raised.merged_yet_listed(), *raised.dropped())


def count_doubts(views: Sequence[StoreView]) -> int:
    """How many records are in doubt. One may resemble several earlier ones."""
    return len({(doubt.source, doubt.key) for doubt in doubts(views)})


def warnings_of_doubts(views: Sequence[StoreView]) -> list[str]:
    """For a build or a delivery that rests on these kinds."""
    count = count_doubts(views)
    if not count:
        return []
    return [f"{counted(count, 'record')} may be counted twice, or after being deleted. See `muniment review`."]


def unlisted_keys(view: StoreView, source: Source) -> list[str]:
    """The records that a release dropped although it covered their days, and that none has listed since."""
    return list(_Raised(view, source).unlisted)


class _Raised:
    """The doubts that the releases of one source raised, and what has become of their records."""

    def __init__(self, view: StoreView, source: Source) -> None:
        self._view, self._source, self._decisions = view, source, view.decisions
        tables = [(t, table.doubts) for t, table in enumerate(source.until(view.as_of).tables) if table.doubts]
        rows = [(t, row["key"], row["earlier"]) for t, at in tables for row in get_table(view.blobs, at).to_pylist()]
        self._pairs = {(key, earlier): t for t, key, earlier in rows if key}
        """With the table that raised each."""
        keys = {key for _, *pair in rows for key in pair if key}
        if rows:  # A record that was merged with one of these may have taken its place.
            merges = [merge for merge in self._decisions.merged.values() if merge.jurisdiction == self._place]
            keys.update(entity for merge in merges for entity in (merge.entity, *merge.successors))
        versions = KeyHistory(view.blobs, source, keys).versions
        self._listed_in = {key: set(by_table) for key, by_table in versions.items()}
        self._records = {key: by_table[max(by_table)][0] for key, by_table in versions.items()}
        self._entities = {key: self._decisions.attach(source.definition, key, key) for key in versions}
        self.unlisted = {old: t for t, key, old in rows if not key and self._records[old].t < t}
        """With the table that dropped each."""

    def amended(self) -> Iterator[Doubt]:
        """New records that may be earlier ones."""
        entities = self._entities
        merged = [pair for pair in self._pairs if self._are_merged(*pair)]
        decided = {key for key, _ in merged}
        # Of several new records that one release set against an earlier one, only one can be that record.
        replaced = {(self._pairs[key, earlier], earlier) for key, earlier in merged}
        listing: dict[str | None, set[int]] = defaultdict(set)
        for key, tables in self._listed_in.items():
            listing[entities[key]] |= tables
        resembled: dict[str, list[str]] = defaultdict(list)
        for (key, earlier), t in self._pairs.items():
            if key in decided or (t, earlier) in replaced or (self._source.name, key) in self._decisions.matched:
                continue
            # A release that lists both shows that they are two.
            if entities[key] and entities[earlier] and self._listed_in[key].isdisjoint(listing[entities[earlier]]):
                resembled[key].append(earlier)
        for key, earlier_ones in resembled.items():
            # Of a sale that was amended twice, each form is set against the one before it.
            older = {oldest for earlier in earlier_ones for oldest in resembled.get(earlier, ())}
            forms = sorted(set(earlier_ones) - older, key=lambda form: (self._records[form].t, form))
            last_forms = {entities[form]: form for form in forms}
            yield from (self._doubt(key, earlier) for earlier in last_forms.values())

    def _are_merged(self, key: str, earlier: str) -> bool:
        return self._entities[key] == self._entities[earlier] and not self._listing_both(key, earlier)

    def merged_yet_listed(self) -> Iterator[Doubt]:
        """Pairs that a person took for one, and that a release has since listed side by side."""
        for key, earlier in self._pairs:
            both = self._listing_both(key, earlier)
            if not (both and self._entities[key]) or self._entities[key] != self._entities[earlier]:
                continue
            runs, other_runs = (
                {decision.run for decision in self._decisions.behind(self._source.name, self._place, one, one)}
                for one in (key, earlier)
            )
            if max(runs | other_runs) < self._source.capture_of(min(both)).run:
                yield replace(self._doubt(key, earlier), merged_in=min(other_runs - runs or runs - other_runs))

    def dropped(self) -> Iterator[Doubt]:
        """Records that are no longer listed, and whose entities have no other that is."""
        last_listed: dict[str | None, int] = {}
        for key, record in self._records.items():
            last_listed[self._entities[key]] = max(record.t, last_listed.get(self._entities[key], 0))
        for key, t in self.unlisted.items():
            kept = self._decisions.matched.get((self._source.name, key))
            is_kept = kept and kept.run > self._source.capture_of(t).run
            if self._entities[key] and last_listed[self._entities[key]] == self._records[key].t and not is_kept:
                yield self._doubt(key)

    @property
    def _place(self) -> str:
        return self._source.definition.jurisdiction

    def _listing_both(self, key: str, other: str) -> set[int]:
        return self._listed_in[key] & self._listed_in[other]

    def _doubt(self, key: str, earlier: str | None = None) -> Doubt:
        entity, kind = f"{self._place}/{self._entities[key]}", kind_shown(self._view)
        doubt = Doubt(source=self._source.name, key=key, entity=entity, cells=self._cells(key, earlier), kind=kind)
        if not earlier:
            return doubt
        earlier_entity = f"{self._place}/{self._entities[earlier]}"
        return replace(doubt, earlier=earlier, earlier_entity=earlier_entity, earlier_cells=self._cells(earlier, key))

    def _cells(self, key: str, other: str | None) -> dict[str, str]:
        """Those that identify a record, and the number of any deed that tells it from the other."""
        source, record = self._source, self._records[key]
        shown = list(source.definition.match.content)
        if other:
            shown += deed_columns(source.definition)
        slots = map(source.definition.attributes.index, shown)
        return {source.column_name(record.t, slot, record.position): record.raw(slot) for slot in slots}
