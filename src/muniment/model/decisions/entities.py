"""Decisions that two entities are one, or that one became several."""

from muniment.model.clock import END_OF_TIME
from muniment.model.decisions.base import EntityId, InForce, RedrawDecision, StoreFacts
from muniment.support.errors import InputError


class MergeDecision(RedrawDecision, frozen=True, kw_only=True, tag="merge"):
    """Retires an entity, and gives its records to its one successor."""

    successors: tuple[str]
    effective: str | None = None
    """None if the two were always one."""

    @property
    def begins(self) -> str | None:
        return self.effective

    def needs_unretired(self) -> list[EntityId]:
        return self.entities()

    def check(self, store: StoreFacts) -> None:
        super().check(store)
        if self.entity == self.successors[0]:
            raise InputError(f"{self.jurisdiction}/{self.entity} cannot be merged into itself.", "Name two entities.")

    def apply(self, in_force: InForce) -> None:
        here = self.jurisdiction
        # Reverting a split can leave two merges that would chase each other.
        if in_force.survivor(here, self.successors[0]) != in_force.survivor(here, self.entity):
            in_force.merged[here, self.entity] = self

    def describe(self, store: StoreFacts) -> str:
        retired = f"{self.kind_in_words(store)}{self.jurisdiction}/{self.entity}"
        return f"merged {retired} into {self.successors[0]}{self.from_day()}"


class SplitDecision(RedrawDecision, frozen=True, kw_only=True, tag="split"):
    """Gives an entity children from a day on. The parent is retired unless it is one of them."""

    effective: str

    @property
    def begins(self) -> str:
        return self.effective

    def new_entities(self) -> set[EntityId]:
        """The children other than the parent itself."""
        return {(self.jurisdiction, child) for child in self.successors if child != self.entity}

    def needs_unretired(self) -> list[EntityId]:
        return [(self.jurisdiction, self.entity)]

    def check(self, store: StoreFacts) -> None:
        super().check(store)
        if not all(self.successors) or not self.new_entities():
            raise InputError("A split needs a child other than its parent.", "Name the new ids.")
        here, in_force = self.jurisdiction, store.on(END_OF_TIME).decisions
        for child in self.successors:
            # An id that was merged into the parent may be split out of it again.
            if in_force.retirement(here, child) and in_force.survivor(here, child) != self.entity:
                raise InputError(
                    f"{here}/{child} is retired.", "Revert the decision that retired it, or choose another id."
                )

    def apply(self, in_force: InForce) -> None:
        here = self.jurisdiction
        for child in self.successors:
            in_force.children[here, child] = self
            if in_force.survivor(here, child) == self.entity:
                in_force.merged.pop((here, child), None)
        if self.entity not in self.successors:
            in_force.split[here, self.entity] = self

    def describe(self, store: StoreFacts) -> str:
        parent = f"{self.kind_in_words(store)}{self.jurisdiction}/{self.entity}"
        return f"split {parent} into {', '.join(self.successors)}{self.from_day()}"
