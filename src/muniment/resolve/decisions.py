"""What the decisions add up to on one date: which are in force, where records attach, and what is corrected."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from muniment.model.clock import START_OF_TIME
from muniment.model.decisions import Decision
from muniment.model.decisions.base import EntityId, InForce, RecordDecision, RecordId
from muniment.model.decisions.captures import WithdrawDecision
from muniment.model.decisions.corrections import CorrectDecision, Correction, Said
from muniment.model.decisions.entities import SplitDecision
from muniment.model.decisions.reverts import reverted
from muniment.model.decisions.reviews import Review
from muniment.model.state import SourceDefinition

Kind = TypeVar("Kind", bound=Decision)
Cell = tuple[str, str, str]
"""A jurisdiction, an entity's id and a field."""


class Corrected(NamedTuple):
    """One correction of a decision, with what it corrected as today's rules read it."""

    decision: CorrectDecision
    number: int
    said: Said

    @property
    def correction(self) -> Correction:
        """The correction itself."""
        return self.decision.corrections[self.number - 1]


class Decisions(InForce):
    """A decision stands unless it is reverted. It is in force on a date if it also has begun, and has not lapsed."""

    def __init__(self, decisions: Sequence[Decision], reviews: Sequence[Review], as_of: str) -> None:
        super().__init__(decisions)
        self._as_of = as_of
        self.undone = reverted(decisions)
        self.standing = [decision for decision in decisions if decision.run not in self.undone]
        self.reviews = self._reviews_that_stand(reviews)
        """By the run of the decision and the number of the correction."""
        for decision in self.standing:
            if self._begun(decision, 0) and not self._lapsed(decision, 0):
                decision.apply(self)

        self.unborn: set[EntityId] = set()
        """The children of splits that are still to come. Nothing attaches to them by place or address."""
        for split in self.standing_of(SplitDecision):
            if split.effective > as_of:
                self.unborn |= split.new_entities()

        # A correction follows its entity through merges, so these come after all that was applied above.
        self.every = self._corrections_by_cell()
        """The corrections of each cell, oldest first."""
        self.latest = {cell: made[-1] for cell, made in self.every.items()}
        """The last of each, lapsed or not."""
        self.corrected: dict[Cell, Corrected] = {}
        """The last of each that has begun, unless it has lapsed."""
        for cell, made in self.every.items():
            begun = [one for one in made if self._begun(one.decision, one.number)]
            if begun and not self._lapsed(begun[-1].decision, begun[-1].number):
                self.corrected[cell] = begun[-1]

    def all_of(self, kind: type[Kind]) -> list[Kind]:
        """The decisions of one kind or family, oldest first, reverted or not."""
        return [decision for decision in self.all if isinstance(decision, kind)]

    def standing_of(self, kind: type[Kind]) -> list[Kind]:
        """The decisions of one kind or family that are not reverted, oldest first."""
        return [decision for decision in self.standing if isinstance(decision, kind)]

    def attach(self, source: SourceDefinition, key: str, entity: str) -> str | None:
        """Where a record belongs, given the entity that its match rule finds, which may be empty.

        Both resolvers ask this. Only a record that `movable` names can get another answer than that entity.
        """
        here = source.jurisdiction
        manual = self.matched.get((source.name, key))
        target = self.survivor(here, manual.entity if manual else entity)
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
        found: list[Decision] = []
        manual = self.matched.get((source, key))
        if manual:
            found.append(manual)
            entity = manual.entity
        while merge := self.merged.get((jurisdiction, entity)):
            found.append(merge)
            entity = merge.successors[0]
        return found

    def named(self, jurisdiction: str) -> set[str]:
        """Every entity of a jurisdiction that any decision speaks of."""
        return {entity for decision in self.all for here, entity in decision.entities() if here == jurisdiction}

    def existing(self, jurisdiction: str) -> set[str]:
        """A split's children, and entities whose blanks were corrected, exist with or without a record."""
        found = {self.survivor(jurisdiction, child) for here, child in self.children if here == jurisdiction}
        for (here, entity, _), corrected in self.corrected.items():
            if here == jurisdiction and not corrected.said.value:
                found.add(entity)
        return found

    def named_with(self, source: str, key: str) -> set[str]:
        """Every entity that a record was ever matched to, or unmatched from, by a decision."""
        return {one.entity for one in self.all_of(RecordDecision) if (one.source, one.key) == (source, key)}

    def _reviews_that_stand(self, reviews: Sequence[Review]) -> dict[tuple[int, int], Review]:
        """What a decision or a capture caused goes when that is reverted or withdrawn."""
        withdrawn = {(one.source, number) for one in self.standing_of(WithdrawDecision) for number in one.captures}
        return {
            (review.decision, review.number): review
            for review in reviews
            if review.run not in self.undone and review.capture not in withdrawn
        }

    def _corrections_by_cell(self) -> dict[Cell, list[Corrected]]:
        found: dict[Cell, list[Corrected]] = {}
        for decision in self.standing_of(CorrectDecision):
            for number, item in enumerate(decision.corrections, 1):
                if item.is_erased:
                    continue
                review = self.reviews.get((decision.run, number))
                said = review.said if review and review.said else item.said
                cell = (item.jurisdiction, self.survivor(item.jurisdiction, item.entity), item.field)
                found.setdefault(cell, []).append(Corrected(decision, number, said))
        return found

    def _begun(self, decision: Decision, number: int) -> bool:
        review = self.reviews.get((decision.run, number))
        if review and review.since and review.since > self._as_of:
            return False
        return not decision.begins or decision.begins <= self._as_of

    def _lapsed(self, decision: Decision, number: int) -> bool:
        review = self.reviews.get((decision.run, number))
        return bool(review and review.lapsed and str(review.date) <= self._as_of)


class DecisionsByDay:
    """Adding decisions up is costly, and the sum changes only on the days that they or their reviews name."""

    def __init__(self, decisions: Sequence[Decision], reviews: Sequence[Review]) -> None:
        self._decisions, self._reviews = decisions, reviews
        self._entity_days: dict[EntityId, set[str]] = defaultdict(set)
        self._record_days: dict[RecordId, set[str]] = defaultdict(set)
        by_run = {decision.run: decision for decision in decisions}
        for decision in decisions:
            self._note(decision, 0, [decision.begins])
        for review in reviews:
            if review.decision in by_run:
                self._note(by_run[review.decision], review.number, [review.since, review.date])
        self._days = sorted(set[str]().union(*self._entity_days.values()))
        self._sums: dict[int, Decisions] = {}

    def _note(self, decision: Decision, number: int, named: Sequence[str | None]) -> None:
        days = {day for day in named if day}
        if not days:
            return
        if isinstance(decision, CorrectDecision):
            item = decision.corrections[number - 1]
            self._entity_days[item.jurisdiction, item.entity] |= days
            return
        for entity in decision.entities():
            self._entity_days[entity] |= days
        if isinstance(decision, RecordDecision):
            self._record_days[decision.source, decision.key] |= days

    def of_entity(self, entity: EntityId) -> set[str]:
        """The days on which a decision that names an entity begins or lapses."""
        return self._entity_days.get(entity, set())

    def of_record(self, record: RecordId) -> set[str]:
        """The days on which a decision that names a record begins or lapses."""
        return self._record_days.get(record, set())

    def every_sum(self) -> list[Decisions]:
        """One sum for each period in which it stays the same."""
        return [self.on(day) for day in dict.fromkeys([START_OF_TIME, *self._days])]

    def on(self, day: str) -> Decisions:
        """What the decisions add up to on a day."""
        period = bisect_right(self._days, day)
        if period not in self._sums:
            self._sums[period] = Decisions(self._decisions, self._reviews, day)
        return self._sums[period]
