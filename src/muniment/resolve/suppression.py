"""Who is suppressed, and so which records and cells are withheld.

Invariants:
- The latest run decides, even of a question about the past. What an entity has ever had is withheld with it.
- It may name too much, and never too little.
- It reads the cells as they are stored, so it lifts any mask.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from muniment.model import stamps, tokens
from muniment.model.decisions import Decision
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.decisions.entities import MergeDecision, SplitDecision
from muniment.model.decisions.records import MatchDecision
from muniment.model.decisions.suppressions import SuppressDecision, Suppressed, standing_suppressions
from muniment.model.state import Source, SourceDefinition
from muniment.resolve.links import read_links
from muniment.resolve.marks import KindAndField
from muniment.resolve.matched import reference_links
from muniment.resolve.possibly_the_same import in_doubt, said_to_be_new, successive_twins
from muniment.resolve.referring import referring
from muniment.resolve.suppressed_cells import Spread, SuppressedCells
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, among, raw_name, read_tables
from muniment.support.columns import texts

PERSONAL = "(personal)"
"""Among an entity's suppressed fields, it stands for all that are personal."""
_PART_OF_A_FILE = ("member", "sheet", "layer", "pattern")
Asked = frozenset[str]
"""The names of the fields that are suppressed, before they spread."""


class Place(NamedTuple):
    """Where an id means one entity."""

    kind: str
    jurisdiction: str


class Suppression:
    """What some suppressions withhold. It is false if there are none."""

    def __init__(self, latest: StoreView, decisions: Sequence[SuppressDecision], also: Sequence[Source] = ()) -> None:
        """`also` are sources that no run had, such as one with a held release."""
        self.latest = latest.unmasked()
        self.decisions = decisions
        self._also = also
        self._spreads: dict[tuple[str, Asked], Spread] = {}
        self._keys_by_name: dict[str, dict[str, Asked]] = {}

    def __bool__(self) -> bool:
        return bool(self.decisions)

    def of_source(self, source: Source) -> dict[str, SuppressedCells]:
        """For a source at any run: the key of each record of a suppressed entity, with what is withheld of it."""
        by_key = self.keys_of(source.name)
        cells = {asked: self.cells(source.definition, asked) for asked in set(by_key.values())}
        return {key: cells[asked] for key, asked in by_key.items()}

    def keys_of(self, name: str) -> dict[str, Asked]:
        """The keys that the records of suppressed entities have had in a source, under any of its rules."""
        if name not in self._keys_by_name:
            found: dict[str, Asked] = {}
            for source in self.sources:
                if source.name == name:
                    for key, asked in self._keys(source, self.entities.get(place_of(source.definition), {})).items():
                        _add(found, [key], asked)
            self._keys_by_name[name] = found
        return self._keys_by_name[name]

    def ids(self, place: Place, field: str) -> set[str]:
        """The entities for which a field is withheld. An aggregate is if a member's withheld reference names it."""
        found = self._ids_withholding(place, field)
        for view in self._rule_sets:
            own = view.of_kind(place.kind).fields.get(field)
            if own and own.across and (over := own.across.rule.over):
                named = self._named_in_secret(view, place._replace(kind=over.kind), over.reference)
                found |= self._with_kin(place, named)
        return found

    def is_named_by(self, decision: Decision) -> bool:
        """Whether a decision is about any suppressed entity."""
        kind = decision.entity_kind
        return any(entity in self.entities.get(Place(kind, here), ()) for here, entity in decision.entities())

    def of_entities_in(self, decision: Decision) -> "Suppression":
        """The part of it that is about the entities which a decision names."""
        items = []
        for here, entity in set(decision.entities()):
            asked = self.entities.get(Place(decision.entity_kind, here), {}).get(entity)
            if asked:
                items.append(Suppressed(here, entity, tuple(asked)))
        part = SuppressDecision(reason="", suppressed=tuple(items), entity_kind=decision.entity_kind)
        return Suppression(self.latest, [part], self._also)

    def first_run(self) -> int:
        """The run that first brought a record or a correction of any suppressed entity."""
        runs = [one.run for one in self.latest.every_decision() if self.is_named_by(one)]
        for source in self.sources:
            for rows in self.rows(source, self.keys_of(source.name), Shape()):
                runs += (source.capture_of(t).run for t in rows["t"].unique().to_pylist())
        return min(runs, default=0)

    def _ids_withholding(self, place: Place, field: str) -> set[str]:
        own = self.entities.get(place, {})
        covering = {
            asked for asked in set(own.values()) if (place.kind, field) in self.spread(place.kind, asked).fields
        }
        return {entity for entity, asked in own.items() if asked in covering}

    def _named_in_secret(self, view: StoreView, place: Place, reference: str) -> set[str]:
        """The ids that a reference has held wherever it is withheld."""
        ids = self._ids_withholding(place, reference)
        found = self.referred_to(place, ids, reference) if ids else set()
        across = view.of_kind(place.kind).fields[reference].across
        for item in across.rule.followed if across else ():
            other = place._replace(kind=item.kind)
            holders = self.referred_to(place, ids, item.reference)
            found |= self.referred_to(other, holders, item.field) | self._named_in_secret(view, other, item.field)
        return found

    def cells(self, definition: SourceDefinition, asked: Asked) -> SuppressedCells:
        """What is withheld of a record whose entity has these fields suppressed."""
        return self.spread(definition.kind, asked).in_source(definition)

    def withholds(self, kind: str, jurisdiction: str, entity: str, field: str) -> bool:
        """Whether a field of an entity is suppressed, or goes with one that is."""
        asked = self.entities.get(Place(kind, jurisdiction), {}).get(entity)
        return asked is not None and (kind, field) in self.spread(kind, asked).fields

    def spread(self, kind: str, asked: Asked) -> Spread:
        """All that goes with these fields of a kind."""
        if (kind, asked) not in self._spreads:
            marked = {(kind, field) for field in asked - {PERSONAL}}
            if PERSONAL in asked:
                marked |= self._personal
            self._spreads[kind, asked] = Spread(self._rule_sets, frozenset(marked))
        return self._spreads[kind, asked]

    @cached_property
    def entities(self) -> dict[Place, dict[str, Asked]]:
        """The entities that were named, those that they became or came from, and those that refer to any of them."""
        found: dict[Place, dict[str, Asked]] = defaultdict(dict)
        named: dict[tuple[Place, Asked], set[str]] = defaultdict(set)
        for decision in self.decisions:
            for item in decision.suppressed:
                asked = frozenset(item.fields or [PERSONAL])
                named[Place(decision.entity_kind, item.jurisdiction), asked].add(item.entity)
        waiting = [(place, ids, asked) for (place, asked), ids in named.items()]
        while waiting:
            place, ids, asked = waiting.pop()
            if new := _add(found[place], self._with_kin(place, ids), asked):
                waiting += self._referring(place, new, asked)
                waiting += [(other, same, asked) for other, same in self._renamed(place, new)]
                waiting.append((place, self._possibly_the_same(place, new), asked))
        for (place, asked), ids in named.items():
            for other, referred, fields in self._sharing_rows(place, ids, asked):
                _add(found[other], referred, fields)
        grew = True
        while grew:  # a value that cites a withheld one may be cited in turn
            added = [_add(found[place], ids, frozenset([field])) for place, ids, field in self._citing(found)]
            grew = any(added)
        return dict(found)

    @cached_property
    def states(self) -> list[StoreView]:
        """Views that together hold every claim that was ever made, the latest first."""
        views = list(self.latest.revisions())
        for source in self._also:
            others = [ref for ref in self.latest.whole.sources if ref.name != source.name]
            refs = (*others, self.latest.store.imagine(source))
            views.append(self.latest.with_state(replace(self.latest.whole, sources=refs)))
        distinct: list[StoreView] = []
        for view in views:
            last = distinct[-1].whole if distinct else None
            if not last or (view.whole.sources, view.whole.fields_by_kind) != (last.sources, last.fields_by_kind):
                distinct.append(view)
        return distinct

    @cached_property
    def sources(self) -> list[Source]:
        """The sources of all those states, each once."""
        addresses = dict.fromkeys(ref.address for view in self.states for ref in view.whole.sources)
        return list(map(self.latest.store.source, addresses))

    def referred_to(self, place: Place, ids: Collection[str], reference: str) -> set[str]:
        """The ids that a reference of these entities has ever held."""
        found = set()
        for source in self._sources_in(place):
            if reference in source.definition.fields:
                keys = self._keys(source, dict.fromkeys(ids, frozenset()))
                for rows in self.rows(source, keys, Shape.of(source.definition, reference)):
                    found.update(rows[f"{reference}.value"].to_pylist())
        for view in self.states:
            links = reference_links(view.of_kind(place.kind), place.jurisdiction, reference)
            found.update(links["entity"].filter(among("holder", texts(ids))(links)).to_pylist())
        for decision in self.latest.of_kind(place.kind).decisions.all_of(CorrectDecision):
            found.update(one.value for one in decision.corrections if one.field == reference and one.entity in ids)
        return found - {"", None}

    def rows(self, source: Source, keys: Collection[str], shape: Shape) -> Iterable[pa.Table]:
        """Every stored row of some keys, with nothing withheld."""
        if not keys:
            return []
        wanted = dict.fromkeys(range(len(source.tables)), among("key", texts(keys)))
        return read_tables(self.latest.blobs, source, wanted, shape)

    @cached_property
    def _rule_sets(self) -> list[StoreView]:
        found, seen = [], []
        for view in self.states:
            rules = view.whole.fields_by_kind, [view.store.source(ref.address).definition for ref in view.whole.sources]
            if rules not in seen:
                seen.append(rules)
                found.append(view)
        return found

    @cached_property
    def _personal(self) -> set[KindAndField]:
        """A field that has been removed stays as it last was."""
        marks: dict[KindAndField, bool] = {}
        for view in reversed(self._rule_sets):
            for kind, fields in view.whole.fields_by_kind.items():
                marks |= {(kind, field.name): field.personal for field in fields}
        return {field for field, personal in marks.items() if personal}

    def _sources_in(self, place: Place) -> list[Source]:
        return [source for source in self.sources if place_of(source.definition) == place]

    def _keys(self, source: Source, entities: dict[str, Asked]) -> dict[str, Asked]:
        """The records that ever named these entities, were linked to them, or are matched to them by a decision."""
        definition, pairs = source.definition, set[tuple[str, str]]()
        if not entities:
            return {}
        naming = among("entity", texts(entities))
        parts: Iterable[pa.Table] = []
        if definition.match.via:
            links = read_links(self.latest.blobs, source)
            parts = [links.filter(naming(links))]
        elif definition.match.by_key:
            pairs.update((entity, entity) for entity in entities)
        else:
            parts = read_tables(self.latest.blobs, source, dict.fromkeys(range(len(source.tables)), naming), Shape())
        for rows in parts:
            pairs.update(zip(rows["key"].to_pylist(), rows["entity"].to_pylist(), strict=True))
        for match in self.latest.of_kind(definition.kind).decisions.standing_of(MatchDecision):
            if match.source == source.name and match.entity in entities:
                pairs.add((match.key, match.entity))
        found: dict[str, Asked] = {}
        for key, entity in pairs:
            _add(found, [key], entities[entity])
        return found

    def _with_kin(self, place: Place, ids: set[str]) -> set[str]:
        """With their ancestors and descendants, and all that is merged with those. A split's siblings are not kin."""
        decisions = self.latest.of_kind(place.kind).decisions
        merges = [one for one in decisions.standing_of(MergeDecision) if one.jurisdiction == place.jurisdiction]
        splits = [one for one in decisions.standing_of(SplitDecision) if one.jurisdiction == place.jurisdiction]
        same = [pair for one in merges for pair in ((one.entity, *one.successors), (*one.successors, one.entity))]
        down = [(one.entity, child) for one in splits for child in one.successors]
        up = [(child, parent) for parent, child in down]
        return _reached(ids, [*same, *down]) | _reached(ids, [*same, *up])

    def _possibly_the_same(self, place: Place, ids: set[str]) -> set[str]:
        """With the records that these may have become, or may have been, unless a person has said that they are two."""
        found, compared = set[str](), set[tuple[str, str]]()
        for source in self._sources_in(place):
            definition = source.definition
            if not (definition.match.by_row and definition.match.content):
                continue
            pairs = set(in_doubt(self.latest, source))
            if (source.name, definition.match_version) not in compared:  # its latest state has all of its releases
                compared.add((source.name, definition.match_version))
                pairs.update(successive_twins(self.latest, source, ids))
            settled = said_to_be_new(self.latest, source)
            found.update(key for pair in pairs if pair[0] not in settled and ids.intersection(pair) for key in pair)
        return found

    def _referring(self, place: Place, ids: set[str], asked: Asked) -> Iterator[tuple[Place, set[str], Asked]]:
        """With their personal fields, and any place or address by which they met one that is withheld."""
        for state in self.states:
            for view in state.kinds():
                for name, field in view.fields.items():
                    if field.refers != place.kind:
                        continue
                    fields = {PERSONAL}
                    via = field.across and field.across.rule.via
                    if field.across and via and (via.kind, via.to) in self.spread(place.kind, asked).fields:
                        fields.add(field.across.rule.inputs[0].field)
                    members = referring(view, place.jurisdiction, name, ids, withdrawn=True)
                    yield Place(view.kind, place.jurisdiction), members - {""}, frozenset(fields)

    def _renamed(self, place: Place, ids: set[str]) -> Iterator[tuple[Place, set[str]]]:
        """The ids that the same rows have had under another key, or in another jurisdiction or kind."""
        latest: dict[tuple[str, Place, str], Source] = {}
        for source in self.sources:
            if not source.definition.match.via:
                latest.setdefault((source.name, place_of(source.definition), source.definition.match_version), source)
        for one, other in permutations(latest.values(), 2):
            if place_of(one.definition) != place or not _read_the_same_rows(one, other, self.latest):
                continue
            positions = defaultdict[str, list[int]](list)
            for rows in self.rows(one, self._keys(one, dict.fromkeys(ids, frozenset())), Shape()):
                for t, position in zip(rows["t"].to_pylist(), rows["position"].to_pylist(), strict=True):
                    positions[one.capture_of(t).address].append(position)
            wanted = {}
            for t in range(len(other.tables)):
                if there := positions.get(other.capture_of(t).address):
                    wanted[t] = among("position", pa.array(there, pa.int64()))
            parts = read_tables(self.latest.blobs, other, wanted, Shape())
            yield place_of(other.definition), {entity for rows in parts for entity in rows["entity"].to_pylist()} - {""}

    def _sharing_rows(self, place: Place, ids: set[str], asked: Asked) -> Iterator[tuple[Place, set[str], Asked]]:
        """A sale that is read from its parcel's row may have its buyer's cell in a field of that parcel too."""
        view = self.latest.of_kind(place.kind)
        references = {name: field.refers for name, field in view.fields.items() if field.refers}
        if not references:
            return
        own = {field for kind, field in self.spread(place.kind, asked).fields if kind == place.kind}
        of_own_fields = self.spread(place.kind, frozenset(own))
        for name, kind in references.items():
            other = Place(kind, place.jurisdiction)
            stated = {field for source in self._sources_in(other) for field in source.definition.fields}
            shared = frozenset(field for field in stated if (kind, field) in of_own_fields.fields)
            if shared and kind != place.kind:
                yield other, self.referred_to(place, ids, name), shared

    def _citing(self, entities: dict[Place, dict[str, Asked]]) -> list[tuple[Place, set[str], str]]:
        """The entities and fields for which a worker gave a claim of a suppressed record as an input."""
        secret = set[KindAndField]()
        for place, own in entities.items():
            for asked in set(own.values()):
                secret |= self.spread(place.kind, asked).fields
        citing = []
        for source in self.sources:
            fields = {step.rule.field for step in source.definition.steps if secret.intersection(step.cites)}
            citing += [(source, field) for field in fields & source.definition.fields.keys()]
        if not citing:
            return []
        locators, found = self.locators(entities), []
        for source, field in citing:
            slot, ids = source.definition.attributes.index(stamps.step_cell(field)), set()
            every = dict.fromkeys(range(len(source.tables)))
            for rows in read_tables(self.latest.blobs, source, every, Shape(slots=[slot])):
                for entity, step in zip(rows["entity"].to_pylist(), rows[raw_name(slot)].to_pylist(), strict=True):
                    cited = map(tokens.parse, stamps.inputs_of(step))
                    if any((token.prefix, token.position) in locators for token in cited):
                        ids.add(entity)
            found.append((place_of(source.definition), ids, field))
        return found

    def locators(self, entities: dict[Place, dict[str, Asked]]) -> set[tuple[str, int]]:
        """The prefix and position with which the tokens of these entities' records and corrections begin."""
        found = set()
        for source in self.sources:
            for rows in self.rows(source, self._keys(source, entities.get(place_of(source.definition), {})), Shape()):
                for t, position in zip(rows["t"].to_pylist(), rows["position"].to_pylist(), strict=True):
                    found.add((source.capture_of(t).prefix, position))
        for decision in self.latest.every_decision():
            if isinstance(decision, CorrectDecision):
                for number, item in enumerate(decision.corrections, 1):
                    if item.entity in entities.get(Place(decision.entity_kind, item.jurisdiction), {}):
                        found.add((tokens.prefix_of(decision.act), number))
        return found


def suppression_of(latest: StoreView) -> Suppression:
    """What all the suppressions that stand at a view's run withhold."""
    return Suppression(latest, standing_suppressions(latest.every_decision()))


def place_of(definition: SourceDefinition) -> Place:
    """That of the entities which a source's records are about."""
    return Place(definition.kind, definition.jurisdiction)


def _read_the_same_rows(one: Source, other: Source, latest: StoreView) -> bool:
    """Whether they are one source under two rules, or one took the other's place, and they number rows alike."""
    if one.name != other.name:
        withdrawn = (latest.source(source.name).withdrawn for source in (one, other))
        if one.definition.kind != other.definition.kind or not any(withdrawn):
            return False
    first, second = one.definition, other.definition
    same_part = all(getattr(first.options, name) == getattr(second.options, name) for name in _PART_OF_A_FILE)
    return same_part and bool(first.match.slots) == bool(second.match.slots)


def _add(found: dict[str, Asked], names: Iterable[str], asked: Asked) -> set[str]:
    """Add these fields for each name. Returns the names that lacked any of them."""
    new = {name for name in names if name not in found or not asked <= found[name]}
    for name in new:
        found[name] = asked.union(found.get(name, ()))
    return new


def _reached(start: set[str], steps: Sequence[tuple[str, str]]) -> set[str]:
    found = set(start)
    while more := {end for beginning, end in steps if beginning in found} - found:
        found |= more
    return found
