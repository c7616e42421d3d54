"""Decisions on which entity a record belongs to."""

from muniment.model.decisions.base import EntityId, InForce, RecordDecision, StoreFacts


class MatchDecision(RecordDecision, frozen=True, kw_only=True, tag="match"):
    """Attaches a record to an entity, whatever its match rule says."""

    effective: str | None = None
    """The day of the split, if it takes the record from a parent to its child."""

    @property
    def begins(self) -> str | None:
        return self.effective

    def needs_unretired(self) -> list[EntityId]:
        return self.entities()

    def apply(self, in_force: InForce) -> None:
        in_force.matched[self.source, self.key] = self
        in_force.unmatched.pop((self.source, self.key), None)

    def describe(self, store: StoreFacts) -> str:
        entity = f"{self.kind_in_words(store)}{self.jurisdiction}/{self.entity}"
        return f"matched {self.source}:{self.key} to {entity}{self.from_day()}"


class UnmatchDecision(RecordDecision, frozen=True, kw_only=True, tag="unmatch"):
    """Bars a record from one entity."""

    def apply(self, in_force: InForce) -> None:
        barred = in_force.unmatched.setdefault((self.source, self.key), {})
        barred[self.entity] = self

    def describe(self, store: StoreFacts) -> str:
        return f"unmatched {self.source}:{self.key} from {self.kind_in_words(store)}{self.jurisdiction}/{self.entity}"
