"""Decisions on how long evidence is kept. They change no claim."""

from msgspec.structs import replace

from muniment.model.decisions.base import Decision, EntityId, StoreFacts
from muniment.model.state import State
from muniment.support.errors import InputError


class RetainDecision(Decision, frozen=True, kw_only=True, tag="retain"):
    """Agrees to a shorter `retain_years`."""

    years: int | None = None
    """None if the project file no longer sets a time."""

    def check(self, store: StoreFacts) -> None:
        if (store.state.retain_years or 0) <= (self.years or 0):
            raise InputError("muniment.toml does not shorten `retain_years`.", "A longer time needs only a build.")

    def check_revert(self, store: StoreFacts) -> None:
        raise InputError(f"Run {self.run} shortened `retain_years`.", "Raise it in muniment.toml, and build.")

    def amend(self, state: State) -> State:
        return replace(state, retain_years=self.years)

    def describe(self, store: StoreFacts) -> str:
        return "shortened the time for which evidence is kept"

    def ending_reason(self, *, published: bool) -> None:
        return None


class HoldDecision(Decision, frozen=True, kw_only=True, tag="hold"):
    """Keeps evidence from being purged. It has either a source, or a jurisdiction and an entity."""

    source: str | None = None
    jurisdiction: str | None = None
    entity: str | None = None

    @property
    def held(self) -> str:
        """The source's name, or JURISDICTION/ID."""
        return self.source or f"{self.jurisdiction}/{self.entity}"

    def entities(self) -> list[EntityId]:
        if self.jurisdiction and self.entity:
            return [(self.jurisdiction, self.entity)]
        return []

    def source_named(self) -> str | None:
        return self.source

    def describe(self, store: StoreFacts) -> str:
        if self.source:
            return f"put a hold on {self.source}"
        return f"put a hold on {self.kind_in_words(store)}{self.held}"

    def ending_reason(self, *, published: bool) -> None:
        return None
