"""Decisions about what leaves the store. They change no claim."""

from muniment.model.canonical import short
from muniment.model.decisions.base import Decision, StoreFacts
from muniment.model.deliveries import DELIVERY
from muniment.support.errors import InputError


class ApproveDecision(Decision, frozen=True, kw_only=True, tag="approve"):
    """Allows one backfill plan to be applied to one table."""

    plan: str
    """The address of the plan."""
    target: str

    def describe(self, store: StoreFacts) -> str:
        return f"approved backfill plan {short(self.plan)} for {self.target}"

    def ending_reason(self, *, published: bool) -> None:
        return None


class DismissDecision(Decision, frozen=True, kw_only=True, tag="dismiss"):
    """Stops `status` from watching a delivery."""

    delivery: int
    """The run that recorded it."""

    def check(self, store: StoreFacts) -> None:
        run = store.run(self.delivery)
        if run.topic != DELIVERY:
            problem = f"Run {run.position} is a {run.kind}, not a delivery."
            raise InputError(problem, "`muniment deliveries` lists them.")

    def describe(self, store: StoreFacts) -> str:
        return f"dismissed the delivery of run {self.delivery}"

    def ending_reason(self, *, published: bool) -> None:
        return None
