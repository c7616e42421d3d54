"""What every kind of decision has, what it may ask of the store, and the tables that it may add itself to."""

from collections.abc import Collection, Hashable, Sequence
from typing import Protocol

from muniment.model.canonical import Frozen
from muniment.model.captures import Hold
from muniment.model.clock import END_OF_TIME
from muniment.model.names import MAIN
from muniment.model.runs import Named, Run
from muniment.model.seals import Seal
from muniment.model.state import Source, State
from muniment.support.errors import InputError

EntityId = tuple[str, str]
"""A jurisdiction and an entity's id."""
RecordId = tuple[str, str]
"""A source and a record's key."""


class StoreFacts(Protocol):
    """What a decision may ask of the store. `StoreView` gives the answers, and says what each one means."""

    state: State
    whole: State
    position: int

    @property
    def decisions(self) -> "InForce": ...
    def on(self, as_of: str) -> "StoreFacts": ...
    def earlier(self, position: int) -> "StoreFacts": ...
    def run(self, position: int) -> Run: ...
    def source(self, name: str) -> Source: ...
    def why_held(self, hold: Hold) -> list[str]: ...


class Decision(Frozen, frozen=True, kw_only=True, tag_field="kind"):
    """A kind gives its `tag`, its own members and `describe`, and overrides whichever defaults do not fit it.

    The run, the actor and the time are filled in when the decision is recorded.
    """

    reason: str
    run: int = 0
    run_id: str = ""
    actor: str = ""
    time: str = ""
    entity_kind: str = MAIN
    """The kind of the entities that it names. Ids of different kinds have nothing to do with each other."""

    @property
    def kind(self) -> str:
        """The stored name of its kind, such as "merge"."""
        return str(self.__struct_config__.tag)

    @property
    def begins(self) -> str | None:
        """The first day on which it applies. None if it applies to all dates."""
        return None

    def describe(self, store: StoreFacts) -> str:
        """What was done, as the log words it: "merged town/1 into 2"."""
        raise NotImplementedError

    def check(self, store: StoreFacts) -> None:
        """Raise InputError if it cannot be recorded as the store's next run."""
        for jurisdiction, entity in self.needs_unretired():
            retirement = store.on(END_OF_TIME).decisions.retirement(jurisdiction, entity)
            if retirement:
                raise InputError(
                    f"{jurisdiction}/{entity} was retired{retirement.from_day()} by run {retirement.run}.",
                    f"Use {' or '.join(retirement.successors)}.",
                )

    def check_revert(self, store: StoreFacts) -> None:
        """Raise InputError if it can no longer be undone."""

    def apply(self, in_force: "InForce") -> None:
        """Add it to the tables that say where records attach. Called oldest first, for each that is in force."""

    def amend(self, state: State) -> State:
        """The state with any setting that the decision changes."""
        return state

    def entities(self) -> list[EntityId]:
        """Every entity that it names."""
        return []

    def is_about(self, kind: str) -> bool:
        """Whether it may bear on entities of a kind. One that names no entity, such as a revert, bears on all."""
        return self.entity_kind == kind or not self.entities()

    def needs_unretired(self) -> list[EntityId]:
        """The entities that no earlier merge or split may have retired."""
        return []

    def source_named(self) -> str | None:
        """The source that it is about, if there is one."""
        return None

    def files(self) -> tuple[Named, ...]:
        """The documents that were filed with it."""
        return ()

    def seals(self) -> list[Seal]:
        """The seals by which a part of it can be disclosed."""
        return []

    def tokens(self) -> list[str]:
        """The tokens of the claims that it makes."""
        return []

    def bears_on(self, fields: Collection[str]) -> bool:
        """Whether matches that were made against these fields must be made again once it is recorded."""
        return bool(self.entities())

    def subjects(self) -> list[Hashable]:
        """What it settles, indexed by `Review.number`. A later decision on the same subject clears its lapse."""
        return [self.run]

    def ending_reason(self, *, published: bool) -> str | None:
        """The reason that `history` gives for a claim that ended in its run. None if it was not the cause.

        `published` says whether that claim came from a source's record.
        """
        return "decision"

    def kind_in_words(self, store: StoreFacts) -> str:
        """The name of its entities' kind and a space, to go before an id. Nothing where there is only one kind."""
        if self.entity_kind != MAIN:
            return f"{self.entity_kind} "
        if store.whole.kinds:
            return f"{store.whole.kind} "
        return ""

    def from_day(self) -> str:
        """The words " from DAY", or none if it applies to all dates."""
        if self.begins:
            return f" from {self.begins}"
        return ""


class RecordDecision(Decision, frozen=True, kw_only=True):
    """A decision on whether one record belongs to one entity."""

    source: str
    key: str
    jurisdiction: str
    entity: str

    def entities(self) -> list[EntityId]:
        return [(self.jurisdiction, self.entity)]

    def source_named(self) -> str:
        return self.source

    def subjects(self) -> list[Hashable]:
        return [(self.source, self.key)]

    def ending_reason(self, *, published: bool) -> str:
        return "match"


class RedrawDecision(Decision, frozen=True, kw_only=True):
    """A decision that other ids succeed an entity."""

    jurisdiction: str
    entity: str
    successors: tuple[str, ...]

    def entities(self) -> list[EntityId]:
        return [(self.jurisdiction, name) for name in (self.entity, *self.successors)]


class InForce:
    """The tables that `Decision.apply` fills. They start empty."""

    def __init__(self, recorded: Sequence[Decision] = ()) -> None:
        self.all = list(recorded)
        """Every recorded decision, oldest first, whether or not it is in force."""
        self.matched: dict[RecordId, RecordDecision] = {}
        self.unmatched: dict[RecordId, dict[str, RecordDecision]] = {}
        """For each record, the entities that it is barred from."""
        self.merged: dict[EntityId, RedrawDecision] = {}
        self.split: dict[EntityId, RedrawDecision] = {}
        """The parents that a split retired."""
        self.children: dict[EntityId, RedrawDecision] = {}

    def survivor(self, jurisdiction: str, entity: str) -> str:
        """The id that answers for an entity once merges are followed."""
        while merge := self.merged.get((jurisdiction, entity)):
            entity = merge.successors[0]
        return entity

    def retirement(self, jurisdiction: str, entity: str) -> RedrawDecision | None:
        """The merge or split that retired an entity, if one did."""
        return self.merged.get((jurisdiction, entity)) or self.split.get((jurisdiction, entity))
