"""All that is claimed about a few entities of one jurisdiction, ranked."""

from collections.abc import Collection, Iterator
from copy import copy
from functools import cached_property
from typing import NamedTuple

from muniment.columns import texts
from muniment.model.clock import START_OF_TIME
from muniment.model.decisions import digest
from muniment.model.state import Mapping, Source
from muniment.resolve import selection
from muniment.resolve.claims import Claim, claim_across, claim_corrected, claim_of
from muniment.resolve.moment import Moment
from muniment.resolve.records import Record, Trail, trail_of


class Entity(NamedTuple):
    jurisdiction: str
    id: str

    def __str__(self) -> str:
        return f"{self.jurisdiction}/{self.id}"


class Dossier:
    def __init__(
        self, moment: Moment, jurisdiction: str, entities: Collection[str], fields: Collection[str] | None = None
    ) -> None:
        self.moment, self.jurisdiction = moment, jurisdiction
        self.sources = moment.sources(jurisdiction)
        decisions = [decision for decision in moment.decisions.all if decision.jurisdiction == jurisdiction]
        # Whatever was ever merged with them comes along, so that one dossier serves every date.
        ids, links = set(entities), [{str(d.entity), *d.successors} for d in decisions if d.kind == "merge"]
        while more := {name for link in links if link & ids for name in link} - ids:
            ids |= more
        self.ids = ids
        self.trails: dict[str, Trail] = {}
        for source in moment.sources(jurisdiction, withdrawn=True):
            manual = {d.key for d in decisions if d.source == source.name and d.key and d.entity in ids}
            wanted = fields and moment.closure(*(name for name in fields if name in moment.fields))
            self.trails[source.name] = trail_of(moment.blobs, source, ids, manual, wanted)
        self._index()

    def on(self, as_of: str) -> "Dossier":
        other = copy(self)
        other.moment = self.moment.on(as_of)
        other._index()
        return other

    def through_time(self) -> Iterator["Dossier"]:
        """This dossier, then itself on each date on which anything in it could change, newest first."""
        dates = {source.capture_of(t).date for source in self.sources for t in range(len(source.tables))}
        dates |= {record.effective for trail in self.trails.values() for record in trail.records() if record.effective}
        dates |= {decision.effective for decision in self.moment.decisions.all if decision.effective}
        dates |= {review.date for review in self.moment.decisions.reviews.values() if review.date}
        yield self
        yield from map(self.on, [*sorted(dates, reverse=True), START_OF_TIME])

    def knows(self, entity: str) -> bool:
        return entity in self._named

    @cached_property
    def _named(self) -> set[str]:
        named = {record.entity for trail in self.trails.values() for record in trail.records()}
        return named | self.moment.decisions.named(self.jurisdiction)

    def _index(self) -> None:
        self._keys: dict[str | None, dict[tuple[str, str], None]] = {}
        self._criteria: dict[str, list[selection.Criterion]] = {}
        for name, trail in self.trails.items():
            for record in trail.records():
                self._keys.setdefault(self.attached(trail.source, record), {})[name, record.key] = None

    def attached(self, source: Source, record: Record) -> str | None:
        decisions = self.moment.decisions
        target = decisions.attach(source.name, self.jurisdiction, record.key, record.entity)
        return None if source.links and (self.jurisdiction, target) in decisions.unborn else target

    def keys(self, entity: str) -> list[tuple[str, str]]:
        """Each source and key that ever had a record attached to the entity."""
        return list(self._keys.get(entity, ()))

    def records(self, entity: str) -> Iterator[tuple[Source, Record]]:
        """Those that stand."""
        for name, key in self.keys(entity):
            trail = self.trails[name]
            if not trail.source.withdrawn and (found := trail.in_force(key, self.moment.as_of)):
                yield from (
                    (trail.source, record) for record in found[1] if self.attached(trail.source, record) == entity
                )

    def criteria(self, field: str) -> list[selection.Criterion]:
        if field not in self._criteria:
            self._criteria[field] = selection.criteria(self.moment.fields[field], self.sources)
        return self._criteria[field]

    def stated(self, entity: str, field: str) -> list[Claim]:
        """What sources and rules say, best first."""
        if mapping := self.moment.fields[field].across:
            claim, _ = self.across(entity, mapping)
            return [claim] if claim else []
        claims = [
            claim_of(source, record, field, source.last_confirmation(self.moment.as_of))
            for source, record in self.records(entity)
            if field in source.definition.fields and record.value(field)
        ]
        return selection.ranked(claims, self.criteria(field))

    def claims(self, entity: str, field: str) -> list[Claim]:
        """Best first. A correction leads while the sources still say what it corrected."""
        stated = self.stated(entity, field)
        corrected = self.moment.decisions.corrected.get((self.jurisdiction, entity, field))
        if corrected and corrected.said.value == (digest(stated[0].value) if stated else None):
            return [claim_corrected(corrected.decision, corrected.number), *stated]
        return stated

    def across(self, entity: str, mapping: Mapping) -> tuple[Claim | None, str | None]:
        """The claim, or the reason for its quarantine, or neither when an input is blank."""
        from muniment.rules.evaluate import Evaluator

        found = [self.claims(entity, item.field) for item in mapping.rule.inputs]
        if not all(found):
            return None, None
        inputs = [claims[0] for claims in found]
        cells = Evaluator(self.moment.blobs, mapping).run([texts([claim.value]) for claim in inputs], 1)
        value, reason = (column[0].as_py() for column in cells)
        return claim_across(mapping, value, inputs) if value else None, reason
