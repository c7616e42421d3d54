"""The decision that withholds what is known of a person. It changes no claim, only what is shown."""

from collections.abc import Collection, Sequence

from muniment.model.canonical import Frozen
from muniment.model.decisions.base import Decision, EntityId, StoreFacts
from muniment.model.decisions.reverts import reverted


class Suppressed(Frozen, frozen=True):
    """One entity of a suppression."""

    jurisdiction: str
    entity: str
    fields: tuple[str, ...] = ()
    """With none, its personal fields: those of today, and any that are marked later."""


class SuppressDecision(Decision, frozen=True, kw_only=True, tag="suppress"):
    """Withholds fields of some entities, on every date and at every run, until it is reverted."""

    suppressed: tuple[Suppressed, ...]
    reason_is_personal: bool = False
    """Its reason shares a word with a withheld value, and so is withheld too."""
    to_erase: bool = False
    """It is the first step of an erasure, which is owed from then on."""

    def entities(self) -> list[EntityId]:
        return [(item.jurisdiction, item.entity) for item in self.suppressed]

    def bears_on(self, fields: Collection[str]) -> bool:
        return False

    def describe(self, store: StoreFacts) -> str:
        count = len(set(self.entities()))
        if count > 1:
            return f"suppressed fields of {count:,} {self.kind_in_words(store)}ids"
        fields = ", ".join(", ".join(item.fields) or "the personal fields" for item in self.suppressed)
        first = self.suppressed[0]
        return f"suppressed {fields} of {self.kind_in_words(store)}{first.jurisdiction}/{first.entity}"

    def ending_reason(self, *, published: bool) -> None:
        return None


def standing_suppressions(decisions: Sequence[Decision]) -> list[SuppressDecision]:
    """Among all of a store's decisions, the suppressions that are not reverted."""
    undone = reverted(decisions)
    return [one for one in decisions if isinstance(one, SuppressDecision) and one.run not in undone]
