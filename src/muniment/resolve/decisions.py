"""What the decisions add up to on one date: which are in force, where records attach, and what is corrected."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from muniment.model.clock import START_OF_TIME
from muniment.model.decisions import Correction, Decision, Review, Said
from muniment.model.state import SourceDefinition

Key = tuple[str, str]
"""A source and a record's key, or a jurisdiction and an entity's id."""


class Corrected(NamedTuple):
    decision: Decision
    number: int
    said: Said

    @property
    def correction(self) -> Correction:
        return self.decision.corrections[self.number - 1]


def reverted(decisions: Sequence[Decision]) -> dict[int, Decision]:
    """The runs whose decisions are undone, with what undid them. A revert can itself be reverted."""
    undone: dict[int, Decision] = {}
    for decision in reversed(decisions):
        if decision.reverts and decision.run not in undone:
            undone[decision.reverts] = decision
    return undone


class Decisions:
    def __init__(self, decisions: Sequence[Decision], reviews: Sequence[Review], as_of: str) -> None:
        self.all = list(decisions)
        self.undone = reverted(decisions)
        self.standing = [decision for decision in decisions if decision.run not in self.undone]
        # What a decision or a capture caused goes when it does.
        withdrawn = {(d.source, number) for d in self.standing if d.kind == "withdraw" for number in d.captures}
        kept = (review for review in reviews if review.run not in self.undone and review.capture not in withdrawn)
        self.reviews = {(review.decision, review.number): review for review in kept}
        self.matched: dict[Key, Decision] = {}
        self.unmatched: dict[Key, dict[str, Decision]] = {}
        self.merged: dict[Key, Decision] = {}
        self.split: dict[Key, Decision] = {}
        self.children: dict[Key, Decision] = {}
        self._as_of = as_of
        for decision in self.standing:
            if self._begun(decision, 0) and not self._lapsed(decision, 0):
                self.apply(decision)
        coming = (d for d in self.standing if d.kind == "split" and (d.effective or "") > as_of)
        self.unborn = {(str(d.jurisdiction), child) for d in coming for child in d.successors if child != d.entity}
        """The children of splits that are still to come. Nothing attaches to them by place or address."""
        self.every: dict[tuple[str, str, str], list[Corrected]] = {}
        """The corrections of each jurisdiction, entity and field, oldest first."""
        for decision in self.standing:
            for number, item in enumerate(decision.corrections, 1):
                review = self.reviews.get((decision.run, number))
                place = (item.jurisdiction, self.survivor(item.jurisdiction, item.entity), item.field)
                self.every.setdefault(place, []).append(
                    Corrected(decision, number, (review and review.said) or item.said)
                )
        self.latest = {place: made[-1] for place, made in self.every.items()}
        """The last of each, lapsed or not."""
        self.corrected: dict[tuple[str, str, str], Corrected] = {}
        """The last of each that has begun, unless it has lapsed."""
        for place, made in self.every.items():
            begun = [one for one in made if self._begun(one.decision, one.number)]
            if begun and not self._lapsed(begun[-1].decision, begun[-1].number):
                self.corrected[place] = begun[-1]

    def survivor(self, jurisdiction: str, entity: str) -> str:
        """The id that answers for an entity once merges are followed."""
        while merge := self.merged.get((jurisdiction, entity)):
            entity = merge.successors[0]
        return entity

    def attach(self, source: SourceDefinition, key: str, entity: str) -> str | None:
        """Where a record belongs, given the entity that its match rule finds, which may be empty.

        Both resolvers ask this. Only a record that `movable` names can get another answer than that entity.
        """
        here, manual = source.jurisdiction, self.matched.get((source.name, key))
        target = self.survivor(here, str(manual.entity) if manual else entity)
        if any(self.survivor(here, barred) == target for barred in self.unmatched.get((source.name, key), ())):
            return None
        if source.match.via and (here, target) in self.unborn:
            return None
        return target or None

    def movable(self, source: SourceDefinition) -> tuple[set[str], set[str]]:
        """The keys of a source, and the entities of its jurisdiction, whose records a decision may have moved."""
        keys = {key for name, key in (*self.matched, *self.unmatched) if name == source.name}
        entities = {entity for here, entity in (*self.merged, *self.unborn) if here == source.jurisdiction}
        return keys, entities

    def behind(self, source: str, jurisdiction: str, key: str, entity: str) -> list[Decision]:
        """The decisions that bring a record to where it is attached."""
        manual = self.matched.get((source, key))
        found, entity = ([manual], str(manual.entity)) if manual else ([], entity)
        while merge := self.merged.get((jurisdiction, entity)):
            found.append(merge)
            entity = merge.successors[0]
        return found

    def retirement(self, jurisdiction: str, entity: str) -> Decision | None:
        return self.merged.get((jurisdiction, entity)) or self.split.get((jurisdiction, entity))

    def named(self, jurisdiction: str) -> set[str]:
        """Every entity that any decision speaks of."""
        ids = {name for d in self.all if d.jurisdiction == jurisdiction for name in (d.entity, *d.successors) if name}
        return ids | {item.entity for d in self.all for item in d.corrections if item.jurisdiction == jurisdiction}

    def _begun(self, decision: Decision, number: int) -> bool:
        review = self.reviews.get((decision.run, number))
        return max(decision.effective or "", (review and review.since) or "") <= self._as_of

    def _lapsed(self, decision: Decision, number: int) -> bool:
        review = self.reviews.get((decision.run, number))
        return bool(review and review.lapsed and str(review.date) <= self._as_of)

    def apply(self, decision: Decision) -> None:
        """Add a match, unmatch, merge or split to those that are in force."""
        jurisdiction, entity, record = (
            str(decision.jurisdiction),
            str(decision.entity),
            (str(decision.source), str(decision.key)),
        )
        if decision.kind == "match":
            self.matched[record] = decision
            self.unmatched.pop(record, None)
        elif decision.kind == "unmatch":
            self.unmatched.setdefault(record, {})[entity] = decision
        elif decision.kind == "merge":
            # Reverting a split can leave two merges that would chase each other.
            if self.survivor(jurisdiction, decision.successors[0]) != self.survivor(jurisdiction, entity):
                self.merged[jurisdiction, entity] = decision
        elif decision.kind == "split":
            for child in decision.successors:
                self.children[jurisdiction, child] = decision
                if self.survivor(jurisdiction, child) == entity:
                    self.merged.pop((jurisdiction, child), None)
            if entity not in decision.successors:
                self.split[jurisdiction, entity] = decision


class DecisionsByDay:
    """Adding decisions up is costly, and the sum changes only on the days that they or their reviews name."""

    def __init__(self, decisions: Sequence[Decision], reviews: Sequence[Review]) -> None:
        self._decisions, self._reviews = decisions, reviews
        self._entity_days, self._record_days = defaultdict[Key, set[str]](set), defaultdict[Key, set[str]](set)
        by_run = {decision.run: decision for decision in decisions}
        for decision in decisions:
            self._note(decision, 0, [decision.effective])
        for review in reviews:
            if review.decision in by_run:
                self._note(by_run[review.decision], review.number, [review.since, review.date])
        self._days = sorted(set[str]().union(*self._entity_days.values()))
        self._sums: dict[int, Decisions] = {}

    def _note(self, decision: Decision, number: int, named: Sequence[str | None]) -> None:
        if not (days := {day for day in named if day}):
            return
        if number:
            item = decision.corrections[number - 1]
            self._entity_days[item.jurisdiction, item.entity] |= days
            return
        for entity in (decision.entity, *decision.successors):
            self._entity_days[str(decision.jurisdiction), str(entity)] |= days
        if decision.key:
            self._record_days[str(decision.source), decision.key] |= days

    def of_entity(self, entity: Key) -> set[str]:
        """The days on which a decision that names an entity begins or lapses."""
        return self._entity_days.get(entity, set())

    def of_record(self, record: Key) -> set[str]:
        """The same, for a source's key."""
        return self._record_days.get(record, set())

    def every_sum(self) -> list[Decisions]:
        """One for each period in which the sum stays the same."""
        return [self.on(day) for day in dict.fromkeys([START_OF_TIME, *self._days])]

    def on(self, day: str) -> Decisions:
        period = bisect_right(self._days, day)
        if period not in self._sums:
            self._sums[period] = Decisions(self._decisions, self._reviews, day)
        return self._sums[period]
