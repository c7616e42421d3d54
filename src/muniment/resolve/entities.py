"""All that is claimed about a few entities of one jurisdiction, ranked."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from muniment.model import state
from muniment.model.captures import ERASED
from muniment.model.clock import START_OF_TIME
from muniment.model.decisions.base import RecordDecision
from muniment.model.decisions.corrections import CorrectDecision, digest
from muniment.model.decisions.entities import MergeDecision
from muniment.model.rules import Aggregate
from muniment.model.state import Source
from muniment.resolve import selection
from muniment.resolve.claims import (
    Claim,
    Membership,
    claim_across,
    claim_aggregated,
    claim_corrected,
    claim_of,
    claim_withheld,
)
from muniment.resolve.records import KeyHistory, Record, date_of, key_history_of
from muniment.resolve.related import Related
from muniment.resolve.row_order import Ranks, ranks_of
from muniment.resolve.selection import StandingRecord
from muniment.resolve.view import StoreView
from muniment.resolve.withheld_columns import without_withheld
from muniment.store.blobs import Blobs
from muniment.support.columns import texts

if TYPE_CHECKING:
    from muniment.rules.aggregates import Aggregated


class Entity(NamedTuple):
    """A thing that values are about, such as a parcel. Its id is unique within its jurisdiction."""

    jurisdiction: str
    id: str

    def __str__(self) -> str:
        return f"{self.jurisdiction}/{self.id}"


class EntityResolver:
    """The records and claims of a few entities. Their history is read once, so other days are quick to ask about.

    With `fields`, only those can be asked for.
    """

    def __init__(
        self, view: StoreView, jurisdiction: str, entities: Collection[str], fields: Collection[str] | None = None
    ) -> None:
        self.view, self.jurisdiction = view, jurisdiction
        self.sources = view.sources(jurisdiction)
        self._merged_with: dict[str, set[str]] = {}
        self._decided_keys: dict[str, set[tuple[str, str]]] = {}
        self._note_decisions()
        self.ids = self._with_merged(entities)
        self.key_histories = self._read_histories(fields)
        self._criteria: dict[str, list[selection.Criterion]] = {}
        self._ranks: dict[int, tuple[Source, Ranks]] = {}
        self._fields = [name for name in (view.fields if fields is None else fields) if name in view.fields]
        self.related = Related(self, EntityResolver)
        self._index()

    def _note_decisions(self) -> None:
        """Note which entities were ever merged with which, and which records a decision has named with each."""
        for decision in self.view.decisions.all:
            if isinstance(decision, MergeDecision) and decision.jurisdiction == self.jurisdiction:
                pair = {decision.entity, *decision.successors}
                for name in pair:
                    self._merged_with.setdefault(name, set()).update(pair)
            elif isinstance(decision, RecordDecision) and decision.jurisdiction == self.jurisdiction:
                self._decided_keys.setdefault(decision.entity, set()).add((decision.source, decision.key))

    def _read_histories(self, fields: Collection[str] | None) -> dict[str, KeyHistory]:
        """By source, the history of each key that has named one of the entities, or that a decision joined to one."""
        view = self.view
        if fields:
            fields = view.closure(*(name for name in fields if name in view.fields))
        decided = {record for name in self.ids for record in self._decided_keys.get(name, ())}
        histories = {}
        for source in view.sources(self.jurisdiction, withdrawn=True):
            keys = {key for name, key in decided if name == source.name}
            histories[source.name] = key_history_of(view.blobs, source, self.ids, keys, fields)
        return histories

    def _with_merged(self, entities: Collection[str]) -> set[str]:
        """Whatever was ever merged with them comes along, so that one resolver serves every date."""
        ids, waiting = set(entities), list(entities)
        while waiting:
            more = self._merged_with.get(waiting.pop(), set()) - ids
            ids |= more
            waiting += more
        return ids

    def on(self, as_of: str, tables: Mapping[str, int] | None = None) -> "EntityResolver":
        """On another day. With `tables`, as if each source named there had only so many of its first tables."""
        other = copy(self)
        other.view = self.view.on(as_of)
        if tables:
            other.key_histories = {
                name: one.narrowed(one.versions, tables.get(name)) for name, one in self.key_histories.items()
            }
        other._index()
        return other

    def about(self, entity: str) -> "EntityResolver":
        """Only what could bear on one of its entities, which is quick to ask about many days."""
        other = copy(self)
        other.ids = self._with_merged([entity])
        keys: set[tuple[str, str]] = set()
        for name in other.ids:
            keys.update(self._naming.get(name, ()), self._decided_keys.get(name, ()))
        other.key_histories = {}
        for name, key_history in self.key_histories.items():
            own = [key for source, key in keys if source == name and key in key_history.versions]
            other.key_histories[name] = key_history.narrowed(sorted(own))
        other._index()
        return other

    def own_days(self) -> set[str]:
        """The days on which any of its records, links or decisions could change."""
        by_day, found = self.view.decisions_by_day, set[str]()
        for name in self.ids:
            found |= by_day.of_entity((self.jurisdiction, name))
        for source, key_history in self.key_histories.items():
            for key in key_history.versions:
                found |= key_history.days(key) | by_day.of_record((source, key))
        return found

    def days(self, fields: Sequence[str] | None = None) -> set[str]:
        """Its own days, and those of the other entities that these fields, or any of its own, rest on."""
        return self.own_days() | self.related.days_of_others(self, self._fields if fields is None else fields)

    def confirmations(self) -> set[str]:
        """The dates of its sources' captures."""
        return {source.capture_of(t).date for source in self.sources for t in range(len(source.tables))}

    def through_time(self, fields: Sequence[str] | None = None) -> Iterator["EntityResolver"]:
        """This resolver, then itself on each date on which these fields, or any, could change, newest first."""
        yield self
        yield from map(self.on, sorted({START_OF_TIME, *self.confirmations(), *self.days(fields)}, reverse=True))

    def would_say_the_same(self, earlier: StoreView) -> bool:
        """Whether an earlier state differs only by corrections of entities that nothing it was asked rests on.

        It lets a walk back through the runs pass over those. It counts only the related entities that have been read.
        """
        now, then = self.view.whole, earlier.whole
        if replace(now, decisions=(), sources=()) != replace(then, decisions=(), sources=()):
            return False
        if now.decisions[: len(then.decisions)] != then.decisions:
            return False
        read = self.related.entities_read()
        here = [
            [ref for ref in state.sources if ref.jurisdiction == self.jurisdiction and ref.kind in read]
            for state in (now, then)
        ]
        if here[0] != here[1]:
            return False
        for decision in map(self.view.store.decision, now.decisions[len(then.decisions) :]):
            if not isinstance(decision, CorrectDecision):
                return False
            ids = read.get(decision.entity_kind, ())
            if any(item.jurisdiction == self.jurisdiction and item.entity in ids for item in decision.corrections):
                return False
        return True

    def exists(self, entity: str) -> bool:
        """Whether the entity is in an export of this day: a record or a decision gives it, and no split retired it."""
        decisions = self.view.decisions
        if (self.jurisdiction, entity) in decisions.split:
            return False
        return any(self.records(entity)) or entity in decisions.existing(self.jurisdiction)

    def knows(self, entity: str) -> bool:
        """Whether any record or decision has ever named the entity."""
        return bool(entity) and (entity in self._naming or self.is_decided(entity))

    def is_decided(self, entity: str) -> bool:
        """Whether any decision names the entity."""
        return entity in self._decided

    @cached_property
    def _decided(self) -> set[str]:
        return self.view.decisions.named(self.jurisdiction)

    @cached_property
    def _naming(self) -> dict[str, set[tuple[str, str]]]:
        """For each entity, the sources and keys whose records named it or were linked to it."""
        found: dict[str, set[tuple[str, str]]] = {}
        for name, key_history in self.key_histories.items():
            for record in key_history.records():
                found.setdefault(record.entity, set()).add((name, record.key))
        return found

    def _index(self) -> None:
        self._keys: dict[str | None, dict[tuple[str, str], None]] = {}
        self._standing: dict[str, dict[str, list[StandingRecord]]] = {}
        self._confirmed: dict[str, str] = {}
        self._across: dict[tuple[str, str], tuple[Claim | None, str | None]] = {}
        for name, key_history in self.key_histories.items():
            for record in key_history.records():
                self._keys.setdefault(self.attached(key_history.source, record), {})[name, record.key] = None

    def attached(self, source: Source, record: Record) -> str | None:
        """The entity that a record belongs to on this day, after any decisions. None if it belongs to none."""
        return self.view.decisions.attach(source.definition, record.key, record.entity)

    def keys(self, entity: str) -> list[tuple[str, str]]:
        """Each source and key that ever had a record attached to the entity."""
        return list(self._keys.get(entity, ()))

    def records(self, entity: str) -> Iterator[tuple[Source, Record]]:
        """The entity's records that stand on this day, each with its source."""
        for name, key in self.keys(entity):
            key_history = self.key_histories[name]
            source = key_history.source
            if source.withdrawn:
                continue
            _, records = key_history.in_force(key, self.view.as_of) or (None, [])
            for record in records:
                if self.attached(source, record) == entity:
                    yield source, record

    def standing(self, entity: str, field: str) -> dict[str, list[StandingRecord]]:
        """For each source that maps a field, its records that stand. The one that leads comes first."""
        stating = {source.name for source in self.sources if field in source.definition.fields}
        known = self._standing.setdefault(entity, {})
        if missing := stating - known.keys():
            known.update(self._standing_in(entity, missing))
        return {name: known[name] for name in self.key_histories if name in stating and known[name]}

    def _standing_in(self, entity: str, sources: set[str]) -> dict[str, list[StandingRecord]]:
        found: dict[str, list[StandingRecord]] = {name: [] for name in sources}
        for name in sources - self._confirmed.keys():
            self._confirmed[name] = self.key_histories[name].source.last_confirmation(self.view.as_of)
        for source, record in self.records(entity):
            if source.name in sources:
                date = date_of(source, record, self._confirmed[source.name])
                found[source.name].append(StandingRecord(source, record, date))
        for name, records in found.items():
            if len(records) > 1:
                found[name] = selection.best_first(records, self.record_order(records[0].source, entity))
        return found

    def record_order(self, source: Source, entity: str) -> list[selection.Criterion]:
        """The order in which a source's records for an entity lead."""
        if id(source) not in self._ranks:  # it is kept, so that its id means no other
            self._ranks[id(source)] = source, ranks_of(self.view.blobs, source)
        return selection.record_order(source, entity, self._ranks[id(source)][1])

    def criteria(self, field: str) -> list[selection.Criterion]:
        """The order in which a field's claims are preferred."""
        if field not in self._criteria:
            self._criteria[field] = selection.criteria(self.view.fields[field], self.sources)
        return self._criteria[field]

    def stated(self, entity: str, field: str) -> list[Claim]:
        """The claims of sources and rules that could be preferred, best first. See `resolve.winners`."""
        wanted = self.view.fields[field]
        if wanted.across:
            claim, _ = self.across(entity, wanted.across)
            return [claim] if claim else []
        return self._ranked(self._eligible(entity, field), field)

    def _eligible(self, entity: str, field: str) -> list[StandingRecord]:
        wanted, partners_record = self.view.fields[field], None
        if wanted.partner:
            of_partner = self.stated(entity, wanted.partner) or self._erased_claims(entity, wanted.partner)
            if of_partner:
                partners_record = of_partner[0].record
        eligible = []
        for records in self.standing(entity, field).values():
            definition = records[0].source.definition
            if wanted.follows_partner(definition):
                eligible += [one for one in records if one.record is partners_record]
            elif definition.combines:
                eligible += records
            else:
                eligible.append(records[0])
        return eligible

    def _erased_claims(self, entity: str, field: str) -> list[Claim]:
        """Best first, stand-ins for a field's claims that were erased. What went with those stays with their record."""
        claims = []
        for source, record, date in self._eligible(entity, field):
            if ERASED in map(record.raw, source.definition.slots(field)):
                claims.append(Claim(field, "", "", source=source, record=record, date=date))
        return selection.best_first(claims, self.criteria(field))

    def passed_over(self, entity: str, field: str) -> list[Claim]:
        """The standing claims that could not be preferred: of other records, or apart from the field's partner."""
        eligible = {claim.token for claim in self.stated(entity, field)}
        every = [one for records in self.standing(entity, field).values() for one in records]
        return [claim for claim in self._ranked(every, field) if claim.token not in eligible]

    def _ranked(self, records: list[StandingRecord], field: str) -> list[Claim]:
        claims = [claim_of(source, record, field, date) for source, record, date in records if record.value(field)]
        return selection.ranked(claims, self.criteria(field))

    def claims(self, entity: str, field: str) -> list[Claim]:
        """The claims that could win, best first. A correction leads while the sources say what it corrected."""
        stated = self.stated(entity, field)
        corrected = self.view.decisions.corrected.get((self.jurisdiction, entity, field))
        if not corrected:
            return stated
        said_now = digest(stated[0].value) if stated else None
        if corrected.said.value != said_now and not self.view.is_withheld(corrected.correction.value):
            return stated
        return [claim_corrected(corrected.decision, corrected.number), *stated]

    def across(self, entity: str, mapping: state.Mapping) -> tuple[Claim | None, str | None]:
        """A field derived across records: its claim, or why it is in quarantine, or neither if an input is blank."""
        if (entity, mapping.version) not in self._across:
            make = self._aggregated if mapping.rule.over else self._calculated
            if self._is_withheld(entity, mapping):
                self._across[entity, mapping.version] = claim_withheld(mapping, self.jurisdiction, entity), None
            else:
                self._across[entity, mapping.version] = make(entity, mapping)
        return self._across[entity, mapping.version]

    def _is_withheld(self, entity: str, mapping: state.Mapping) -> bool:
        """Whether a field that is derived across records is suppressed, or reads a value that is."""
        view, rule = self.view, mapping.rule
        if not view.blobs.mask or not self.exists(entity):
            return False
        if entity in view.blobs.mask.entities(view.kind, self.jurisdiction, rule.field):
            return True
        read: list[Claim | None] = []
        if rule.over:
            read += (claim for one in self.related.members(rule.over).of(entity, view.as_of) for claim in one.claims)
        else:
            read += (claim for item in rule.inputs for claim in self.claims(entity, item.field)[:1])
        for other in rule.followed:
            for reference in self.claims(entity, other.reference)[:1]:
                read.append(self.related.followed(other, reference.value, view.as_of))
        return any(claim and view.is_withheld(claim.value) for claim in read)

    def _calculated(self, entity: str, mapping: state.Mapping) -> tuple[Claim | None, str | None]:
        inputs: list[Claim] = []
        for item in mapping.rule.inputs:
            inputs += self.claims(entity, item.field)[:1]
        if len(inputs) < len(mapping.rule.inputs):
            return None, None
        if mapping.rule.via:
            met = self.related.matched(mapping.rule, inputs[0].value, self.view.as_of)
            return (claim_across(mapping, met.holder.id, [*inputs, met]) if met and met.holder else None), None
        references = {claim.field: claim.value for claim in inputs}
        for other in mapping.rule.followed:
            followed = self.related.followed(other, references[other.reference], self.view.as_of)
            if not followed:
                return None, None
            inputs.append(followed)
        if mapping.rule.copies:
            return claim_across(mapping, inputs[-1].value, inputs), None
        blobs = self.view.blobs
        values = tuple(claim.value for claim in inputs)
        # A walk through time meets the same inputs again and again.
        value, reason = blobs.recent((mapping.version, values), lambda: _derived(blobs, mapping, values))
        if not value:
            return None, reason
        return claim_across(mapping, value, inputs), reason

    def _aggregated(self, entity: str, mapping: state.Mapping) -> tuple[Claim | None, str | None]:
        assert mapping.rule.over
        if not self.exists(entity):  # or a lot that has vanished would go on having 0 sales
            return None, None
        members = self.related.members(mapping.rule.over).of(entity, self.view.as_of)
        result = aggregate_of(self.view.blobs, mapping, members)
        value, reason = (column[0].as_py() for column in result.cells)
        if not value:
            return None, reason
        needed = _as_needed(mapping.rule.over, members, result)
        claim = claim_aggregated(mapping, self.jurisdiction, entity, value, needed)
        return replace(claim, date=_date_of_aggregate(mapping.rule.over, needed, result)), reason


def aggregate_of(blobs: Blobs, mapping: state.Mapping, members: Sequence[Membership]) -> "Aggregated":
    """What an aggregate makes of one entity's members."""
    from muniment.rules.aggregates import aggregate

    assert mapping.rule.over
    values = {}
    for index, item in enumerate(mapping.rule.over.inputs, 1):
        claims = (member.claims[index] for member in members)
        values[item.field] = without_withheld(blobs, texts(claim.value if claim else "" for claim in claims))
    return aggregate(blobs, mapping, pa.repeat(0, len(members)), 1, values)


def _date_of_aggregate(over: Aggregate, members: Sequence[Membership], result: "Aggregated") -> str:
    """That of the member that it takes, or else of the latest that counts. One that is left out dates nothing."""
    if over.by:
        dating = [members[index[0].as_py()] for index in result.deciding]
    else:
        dating = [member for member, counts in zip(members, result.counted.to_pylist(), strict=True) if counts]
    return max((claim.date for member in dating for claim in member.claims if claim), default="")


def _as_needed(over: Aggregate, members: Sequence[Membership], result: "Aggregated") -> Sequence[Membership]:
    """The members, each with only the claims that the result rests on."""
    from muniment.rules.aggregates import needed_of_some

    needed = {field: flags.to_pylist() for field, flags in needed_of_some(over, result).items()}
    if not needed:
        return members
    kept = []
    for index, member in enumerate(members):
        claims = zip(over.fields, member.claims, strict=True)
        own = [claim if field not in needed or needed[field][index] else None for field, claim in claims]
        kept.append(Membership(member.id, own))
    return kept


def _derived(blobs: Blobs, mapping: state.Mapping, values: Sequence[str]) -> tuple[str, str | None]:
    from muniment.rules.evaluate import Evaluator

    cells = Evaluator(blobs, mapping).run([texts([value]) for value in values], 1)
    return cells.values[0].as_py(), cells.reasons[0].as_py()
